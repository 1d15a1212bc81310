/** @import {Job, Status} from "./api.js" */
import { fetchJSON, RequestError } from "./api.js";
import { createButton, formatCount, createElement, getElement } from "./dom.js";

/** The server's latest status. @type {Status | undefined} */
export let status;

/** @type {((current: Status, previous?: Status) => unknown)[]} */
const listeners = [];
const JOB_POLL_MS = 300;
const IDLE_POLL_MS = 4000;
let pollTimer = 0;
let latestRequestId = 0;

/** Registers a listener for changes of the status. @param {(typeof listeners)[number]} listener */
export const onStatusChange = (listener) => listeners.push(listener);

/** Fetches the status, and schedules the next poll. */
export async function refreshStatus() {
  const previous = status;
  const requestId = ++latestRequestId;
  /** @type {Status | RequestError} */
  const result = await fetchJSON("GET", "status").catch((error) => error);
  if (requestId !== latestRequestId) return;
  const failed = result instanceof Error;
  getElement("sign-in").hidden = !(result instanceof RequestError && result.status === 401);
  getElement("offline").hidden = !failed || !getElement("sign-in").hidden;
  if (!failed && JSON.stringify(result) !== JSON.stringify(previous)) {
    status = result;
    for (const listener of listeners) listener(result, previous);
  }
  clearTimeout(pollTimer);
  pollTimer = setTimeout(refreshStatus, status?.review?.job.running ? JOB_POLL_MS : IDLE_POLL_MS);
}

/** Sends a request that changes the status. @param {string} method @param {string} path */
export async function sendCommand(method, path) {
  await fetchJSON(method, path);
  await refreshStatus();
}

/** @param {string[]} warnings */
export function createWarningList(warnings = []) {
  const notices = warnings.map((warning) => createElement("p", "notice", warning));
  return notices.length > 2
    ? [createElement("details", "", createElement("summary", "", formatCount(notices.length, "warning")), ...notices)]
    : notices;
}

/** Returns a function that shows the progress or the errors of jobs of one kind. @param {string} kind */
export function createJobView(kind) {
  const [stage, bar] = [createElement("span", ""), createElement("progress", "")];
  const running = createElement(
    "div",
    "card",
    createElement(
      "div",
      "row",
      stage,
      createButton("last", () => sendCommand("DELETE", "job"), "Stop"),
    ),
    bar,
  );
  const root = getElement(`${kind}-job`);
  return (/** @type {Job} */ job, /** @type {string[] | undefined} */ warnings) => {
    stage.textContent = `${job.stage.charAt(0).toUpperCase()}${job.stage.slice(1)}…`;
    bar.value = job.done;
    if (job.kind !== kind) root.replaceChildren();
    else if (!job.running)
      root.replaceChildren(
        ...(job.error ? [createElement("p", "notice bad", job.error)] : createWarningList(warnings)),
      );
    else if (!running.isConnected) root.replaceChildren(running);
  };
}
