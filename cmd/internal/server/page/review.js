/** @import {Mark, Page, Recording, Span} from "./api.js" */
/** @import {Source} from "./viewer.js" */
import { bindButton, bindKey, enqueueAction } from "./actions.js";
import { fetchJSON, encodeQuery, RequestError } from "./api.js";
import { formatTime, formatCount, getTypedElement, getElement, formatPercent, showToast } from "./dom.js";
import { decideGrid, loadGrid } from "./grid.js";
import { promptForLabel } from "./labeller.js";
import { filters, Queue } from "./queue.js";
import { createEmptyState, listRecordings } from "./recordings.js";
import { centreInterval, createFetcher, getMaxViewSeconds, getPlaybackSpan } from "./spectrogram.js";
import { sendCommand, createJobView, refreshStatus, status, onStatusChange } from "./status.js";
import { Viewer } from "./viewer.js";

const queue = new Queue((mark) => enqueueAction(() => openMark(mark)));
const viewer = new Viewer(getElement("review-viewer"), (span) => enqueueAction(() => drawMark(span)));
const showJob = createJobView("scan");

/** The displayed recording. @type {{id: number, file: string} | undefined} */
let recording;
let isGridShown = false;

/** @param {{id: number, file: string}} displayed @returns {Source} */
const createSource = ({ id, file }) => ({
  name: file,
  fetch: createFetcher(id),
  async getBoxes({ start, end }) {
    /** @type {Page<Mark>} */
    const page = await fetchJSON("GET", `marks?${encodeQuery({ recording: id, start, end, limit: 2000 })}`);
    return page.items.map((mark) => ({
      ...mark,
      text: mark.label,
      className: `${mark.status} ${mark.id === queue.current?.id ? "current" : ""}`,
      onSelect: () => enqueueAction(() => selectMark(queue.update(mark), viewer.span)),
    }));
  },
});

/**
 * @param {Mark | undefined} mark or undefined to clear the selection
 * @param {Span} [view] the interval to display; by default the mark and a margin
 */
function selectMark(mark, view) {
  queue.current = mark;
  if (mark) recording = { id: mark.recording, file: mark.file };
  else if (!view) recording = undefined;
  render();
  const interval = view ?? (mark && centreInterval(mark, getViewSeconds(mark)));
  if (recording && interval && !isGridShown) viewer.show(createSource(recording), interval);
  viewer.focus = mark;
  const isAutoplaying = getTypedElement("autoplay", HTMLInputElement).checked && document.hasFocus();
  if (mark && !view && isAutoplaying && getElement("review-viewer").checkVisibility())
    viewer.play(getPlaybackSpan(mark));
}

/** Returns the user's zoom if the span fits in it, or else a length with some context. @param {Span} span */
function getViewSeconds({ start, end }) {
  const seconds = end - start;
  const context = Math.max(seconds, Math.min(10 * seconds, getMaxViewSeconds() / 20));
  return viewer.zoomSeconds ? Math.max(viewer.zoomSeconds, 1.1 * seconds) : seconds + context;
}

/** @param {Mark | undefined} mark */
function openMark(mark) {
  isGridShown = false;
  selectMark(mark);
}

/** @param {Recording} selected */
function openRecording(selected) {
  const callSteps = 2000; // that the first view of a call detector holds
  const seconds = Math.min(getMaxViewSeconds() / 4, callSteps * (status?.review?.call_hop ?? Infinity));
  isGridShown = false;
  recording = selected;
  selectMark(undefined, { start: 0, end: viewer.zoomSeconds ?? seconds });
}

function render() {
  const mark = queue.current;
  const hasDecisions = status?.review?.accepted || status?.review?.rejected;
  queue.render();
  getElement("grid").hidden = !isGridShown;
  getElement("show-grid").ariaPressed = String(isGridShown);
  getElement("review-viewer").hidden = isGridShown || !recording;
  getElement("review-empty").hidden = isGridShown || Boolean(recording);
  getElement("decision").hidden = isGridShown || (!recording && !hasDecisions);
  for (const id of ["accept", "reject", "relabel", "similar"]) getTypedElement(id, HTMLButtonElement).disabled = !mark;
  getTypedElement("clear", HTMLButtonElement).disabled = !mark || mark.status === "pending";
  getElement("question").textContent = mark
    ? ({ accepted: mark.label, rejected: `Not ${mark.label}` }[mark.status] ?? `${mark.label}?`)
    : "";
  getElement("question-note").textContent = mark ? `${describeSpan(mark)} · ${describeOrigin(mark)}` : "";
  if (status?.review) getElement("review-empty").replaceChildren(...createEmptyState(status.review));
}

/** @param {Span} span */
function describeSpan({ start, end, low_hz = 0, high_hz }) {
  const digits = end - start < 0.3 ? 3 : 1;
  const band = high_hz ? ` · ${(low_hz / 1000).toFixed(1)} to ${(high_hz / 1000).toFixed(1)} kHz` : "";
  return `${formatTime(start, digits)} to ${formatTime(end, digits)}${band}`;
}

/** @param {Mark} mark */
function describeOrigin({ origin, proposed, label, score }) {
  if (origin === "drawn") return "drawn by you";
  if (proposed !== label) return `was ${proposed}`;
  return origin === "search"
    ? `a search hit, ${formatPercent(score)} alike`
    : `the model is ${formatPercent(score)} sure`;
}

/** @param {string} newStatus @param {string} [label] */
async function decideMark(newStatus, label) {
  if (!queue.current || isGridShown) return;
  const decision = { status: newStatus, label, expected: queue.current.status };
  /** @type {Mark} */
  const mark = await fetchJSON("PUT", `marks/${queue.current.id}`, decision).catch(synchronizeAfterError);
  queue.current = queue.update(mark);
  refreshStatus();
  // When browsing one recording, the selection does not advance.
  if (newStatus === "pending" || getElement("queue").hidden) selectMark(queue.current, viewer.span);
  else selectMark(await queue.findNext());
}

async function relabelMark() {
  const label = queue.current && (await promptForLabel());
  if (label) await decideMark("accepted", label);
}

/** @param {Span} span */
async function drawMark(span) {
  const label = await promptForLabel();
  if (!label) return;
  selectMark(queue.update(await fetchJSON("POST", "marks", { recording: recording?.id, label, ...span })), viewer.span);
  refreshStatus();
}

async function undoDecision() {
  /** @type {Mark & {count: number}} */
  const { count, ...mark } = await fetchJSON("POST", "undo");
  const subject = count > 1 ? formatCount(count, "mark") : `${mark.label} at ${formatTime(mark.start)}`;
  showToast(`Undone: ${subject}`);
  if (mark.status === "removed") {
    await queue.synchronize();
    selectMark(queue.marks.find(({ id }) => id === proposalSourceId) ?? (await queue.findNext()));
  } else {
    const restored = queue.update(mark);
    selectMark(restored, !restored && mark.recording === recording?.id ? viewer.span : undefined);
  }
  refreshStatus();
}

/** The mark that last had similar ones proposed, to which undoing that returns. */
let proposalSourceId = 0;

async function findSimilar() {
  if (!queue.current) return;
  /** @type {Page<Mark>} */
  const { items } = await fetchJSON("POST", `marks/${queue.current.id}/similar`);
  showToast(
    items.length > 0
      ? `${formatCount(items.length, "similar sound")} added to the list`
      : "The index has nothing new like this",
  );
  proposalSourceId = queue.current.id;
  queue.insert(items);
  showList("marks");
  if (items[0]) selectMark(items[0]);
  refreshStatus();
}

/** Lists the detections that nobody had judged in a model's comparison. @param {number} modelId */
export const reviewUnjudged = (modelId) =>
  enqueueAction(async () => {
    await sendCommand("POST", `models/${modelId}/unjudged`);
    location.hash = "review";
    filters.status.value = "status=pending&origin=comparison";
    filters.label.value = "";
    isGridShown = false;
    showList("marks");
    await reloadQueue();
  });

async function reloadQueue() {
  await queue.load();
  selectMark(queue.marks[0]);
  await refreshGrid();
}

const refreshGrid = async () => isGridShown && loadGrid(filters.label.value || (queue.current?.label ?? ""));

async function toggleGrid() {
  isGridShown = !isGridShown;
  selectMark(queue.current ?? queue.marks[0]);
  await refreshGrid();
}

async function submitGrid() {
  await decideGrid().catch(synchronizeAfterError);
  await synchronize();
  refreshStatus();
}

/** Shows what other tabs, scans and changes to the directory have done. */
async function synchronize() {
  const previous = queue.current;
  const hasChanged = await queue.synchronize();
  const current = queue.marks.find(({ id }) => id === previous?.id);
  if (previous && (!current || (previous.status === "pending" && current.status !== "pending"))) {
    if (current && !isGridShown) showToast(`That ${current.label} was ${current.status} elsewhere`);
    selectMark(await queue.findNext());
  } else if (hasChanged && (!recording || (current && JSON.stringify(current) !== JSON.stringify(previous)))) {
    selectMark(current ?? queue.marks.find((mark) => mark.status === "pending"));
  } else if (hasChanged) {
    render();
    if (!isGridShown) viewer.reload();
  }
  await refreshGrid();
  if (!getElement("recordings").hidden) await listRecordings(openRecording);
}

/** @param {unknown} error @returns {Promise<never>} */
async function synchronizeAfterError(error) {
  if (error instanceof RequestError && [404, 409].includes(error.status)) await synchronize();
  throw error;
}

/** @param {"marks" | "recordings"} list */
function showList(list) {
  getElement("queue").hidden = getElement("mark-filters").hidden = list !== "marks";
  getElement("recordings").hidden = getElement("name").hidden = list !== "recordings";
  for (const name of ["marks", "recordings"]) getElement(`show-${name}`).ariaPressed = String(name === list);
  return list === "recordings" && listRecordings(openRecording);
}

/** @param {number} offset */
const moveSelection = (offset) => queue.getNeighbour(offset) && selectMark(queue.getNeighbour(offset));

bindKey("arrowdown", getElement("decision"), () => moveSelection(1));
bindKey("arrowup", getElement("decision"), () => moveSelection(-1));
bindKey("+", getElement("review-viewer"), () => void viewer.zoom(0.5));
bindKey("-", getElement("review-viewer"), () => void viewer.zoom(2));
bindKey(" ", getElement("review-viewer"), () => {
  viewer.togglePlayback(queue.current ? getPlaybackSpan(queue.current) : viewer.span);
});
bindButton("accept", () => decideMark("accepted"));
bindButton("reject", () => decideMark("rejected"));
bindButton("clear", () => decideMark("pending"));
bindButton("relabel", relabelMark);
bindButton("similar", findSimilar);
bindButton("undo", undoDecision);
bindButton("show-grid", toggleGrid);
bindButton("grid-decide", submitGrid);
bindButton("grid-undo", undoDecision);

for (const filter of Object.values(filters)) filter.onchange = () => enqueueAction(reloadQueue);
getElement("name").oninput = () => enqueueAction(() => listRecordings(openRecording));
getElement("show-marks").onclick = () => showList("marks");
getElement("show-recordings").onclick = () => showList("recordings");
getElement("scan").onclick = () => sendCommand("POST", "scan");

onStatusChange(({ review, index }, previous) => {
  if (!review) return;
  showJob(review.job, review.job.warnings);
  getElement("similar").title = index ? "" : "This needs an index: start the server with -i INDEX";
  const scannedCount = (review.recordings - review.unscanned).toLocaleString();
  getElement("unscanned").textContent = `${scannedCount} of ${formatCount(review.recordings, "recording")} done`;
  getTypedElement("scan", HTMLButtonElement).disabled = review.job.running;
  if (String(review.labels) !== String(previous?.review?.labels) || !previous) {
    const selected = filters.label.value;
    filters.label.replaceChildren(
      new Option("All labels", ""),
      ...review.labels.map((label) => new Option(label, label, false, label === selected)),
    );
  }
  // Rendering at each progress update would replace the list under the pointer.
  const hasJobChanged = review.job.running !== previous?.review?.job.running;
  if (!hasJobChanged && review.revision === previous?.review?.revision) return;
  enqueueAction(async () => {
    if (!previous) return reloadQueue();
    if (hasJobChanged && review.job.kind === "scan" && !review.job.running) await reloadKeepingSelection();
    await synchronize();
    if (hasJobChanged || !recording) render();
  });
});

/** Sorts the list after a scan, which may have replaced the selected mark. */
async function reloadKeepingSelection() {
  await queue.load();
  const selected = queue.current;
  if (selected && !queue.marks.some(({ id }) => id === selected.id)) queue.marks.unshift(selected);
  if (!recording) selectMark(queue.marks[0]);
}
