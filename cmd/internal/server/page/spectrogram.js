// The sources of spectrograms, and the geometry of boxes on them.

/** @import {Spectrogram, Span} from "./api.js" */
import { encodeQuery, sendRequest } from "./api.js";
import { status } from "./status.js";

/** @typedef {(resource: string, parameters: URLSearchParams, signal?: AbortSignal) => Promise<Response>} Fetcher */

export const getMaxViewSeconds = () => status?.max_view_seconds ?? 60;

/** @param {number} id of a recording on the server @returns {Fetcher} */
export const createFetcher = (id) => (resource, parameters, signal) =>
  sendRequest("GET", `recordings/${id}/${resource}?${parameters}`, undefined, signal);

/**
 * @param {Fetcher} fetcher @param {Span} span @param {number} cssWidth @param {AbortSignal} signal
 * @returns {Promise<Spectrogram>}
 */
export async function fetchSpectrogram(fetcher, { start, end }, cssWidth, signal) {
  const maxWidth = 2000;
  const width = Math.min(maxWidth, Math.round(cssWidth * devicePixelRatio));
  return (await fetcher("spectrogram", encodeQuery({ start, end, width }), signal)).json();
}

/** @param {Span} span @param {number} length in seconds */
export function centreInterval({ start, end }, length) {
  const centredStart = Math.max(0, (start + end - length) / 2);
  return { start: centredStart, end: centredStart + length };
}

/** Returns a span with a margin, which for a call is too short to include its neighbours. @param {Span} span */
export function getPlaybackSpan(span) {
  const seconds = span.end - span.start;
  return centreInterval(span, seconds + 2 * Math.min(seconds, getMaxViewSeconds() / 500));
}

/** @param {number} value */
export const clampToUnit = (value) => Math.min(1, Math.max(0, value));

/** @param {Spectrogram} spectrogram @param {number} height from 0 at the bottom to 1 */
export function getFrequency({ frequencies }, height) {
  const position = clampToUnit(height) * (frequencies.length - 1);
  const [below = 0, above = below] = frequencies.slice(Math.floor(position));
  return Math.round(below + (position % 1) * (above - below));
}

/** The inverse of getFrequency. @param {Spectrogram} spectrogram @param {number} hz */
function getHeight({ frequencies }, hz) {
  const index = Math.max(
    0,
    frequencies.slice(0, -1).findLastIndex((frequency) => frequency <= hz),
  );
  const [below = 0, above = Infinity] = frequencies.slice(index);
  return clampToUnit((index + (hz - below) / (above - below)) / (frequencies.length - 1));
}

/** @param {HTMLElement} element @param {Spectrogram} spectrogram @param {Span} span */
export function positionElement(element, spectrogram, { start, end, low_hz = 0, high_hz }) {
  const toPercent = (/** @type {number} */ time) =>
    100 * clampToUnit((time - spectrogram.start) / (spectrogram.end - spectrogram.start));
  element.style.left = `${toPercent(start)}%`;
  if (end > start) element.style.width = `${toPercent(end) - toPercent(start)}%`;
  const [bottom, top] = high_hz ? [getHeight(spectrogram, low_hz), getHeight(spectrogram, high_hz)] : [0, 1];
  element.style.setProperty("--band", `${100 * (1 - top)}% ${100 * bottom}%`);
  element.classList.toggle("bounded", Boolean(high_hz));
  return element;
}
