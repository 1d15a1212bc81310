// The types mirror the schemas in openapi.json.

/** @typedef {{start: number, end: number, low_hz?: number, high_hz?: number}} Span */
/** @typedef {Span & {label: string, probability: number}} SoundEvent */
/**
 * @typedef {{label: string, rejected: boolean, top: {label: string, probability: number}[], warnings?: string[],
 *   causes?: {description: string}[]}} Result
 */
/**
 * @typedef {Span & {png: string, seconds: number, ticks: {hz: number, height: number}[], frequencies: number[]}}
 *   Spectrogram
 */
/** @typedef {{id: number, file: string, marks: number}} Recording */
/**
 * @typedef {Span & {id: number, recording: number, file: string, label: string, proposed: string, origin: string,
 *   score: number, status: string}} Mark
 */
/** @typedef {{found: number, misaligned: number, false_alarms: number, unjudged: number}} DetectionCounts */
/** @typedef {{label?: string, accepted: number, old: DetectionCounts, new: DetectionCounts}} ClassComparison */
/**
 * @typedef {{against: number, refitted: boolean, recordings: number, in_dataset?: boolean, inconclusive?: boolean,
 *   total?: ClassComparison, classes?: ClassComparison[], all?: {items: number, old: number, new: number}}} Comparison
 */
/**
 * @typedef {{id: number, file: string, created: string, classes: string[], accepted: number, rejected: number,
 *   comparison?: Comparison, warnings?: string[]}} Version
 */
/** @typedef {{kind: string, running: boolean, stage: string, done: number, error?: string, warnings?: string[]}} Job */
/**
 * @typedef {{folder: string, recordings: number, unscanned: number, pending: number, accepted: number,
 *   rejected: number, dataset_items: number, labels: string[], in_use: number, revision: number, call_hop?: number,
 *   job: Job}} Summary
 */
/**
 * @typedef {{model: {detector: boolean, classes: string[], credit?: string}, index: boolean,
 *   max_upload_bytes: number, max_view_seconds: number, review?: Summary}} Status
 */
/** @template T @typedef {{items: T[], total: number}} Page */

/** A failed request. Its status is 0 if there was no response. */
export class RequestError extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {string} token */
export const setToken = (token) => sessionStorage.setItem("token", token);

/** @param {string} method @param {string} path @param {Blob | object} [body] @param {AbortSignal} [signal] */
export async function sendRequest(method, path, body, signal) {
  const token = sessionStorage.getItem("token");
  // A header value is a byte string, and the server expects the token in UTF-8.
  const tokenBytes = String.fromCharCode(...new TextEncoder().encode(token ?? ""));
  const headers = new Headers(token ? { Authorization: `Bearer ${tokenBytes}` } : {});
  const encodedBody = body instanceof Blob ? body : JSON.stringify(body);
  const response = await fetch(`v1/${path}`, { method, headers, signal, body: encodedBody }).catch(() => {
    throw new RequestError("The server does not answer.", 0);
  });
  if (response.ok) return response;
  const payload = await response.json().catch(() => ({ error: response.statusText }));
  throw new RequestError(payload.error, response.status);
}

/** @param {Parameters<typeof sendRequest>} request */
export const fetchJSON = async (...request) => (await sendRequest(...request)).json();

/** @param {Record<string, string | number>} values */
export const encodeQuery = (values) =>
  new URLSearchParams(Object.entries(values).map(([name, value]) => [name, String(value)]));
