/** @import {Result, SoundEvent} from "./api.js" */
/** @import {Source} from "./viewer.js" */
import { fetchJSON, encodeQuery, sendRequest } from "./api.js";
import {
  createButton,
  formatTime,
  getTypedElement,
  createElement,
  getErrorMessage,
  getElement,
  formatPercent,
} from "./dom.js";
import { stopPlayback } from "./player.js";
import { startRecording } from "./recorder.js";
import { centreInterval, getMaxViewSeconds } from "./spectrogram.js";
import { status, createWarningList, onStatusChange } from "./status.js";
import { Viewer } from "./viewer.js";

/** @type {Viewer} */
const viewer = new Viewer(getElement("try-viewer"), (span) => viewer.play(span));
const dropZone = getElement("drop");
const notices = getElement("try-notices");
const picker = getTypedElement("file", HTMLInputElement);

/** @type {File | undefined} */
let latestFile;
let abortController = new AbortController();

/** Stops the analysis and the sound of the previous file, and hides its result. */
function clearResult() {
  abortController.abort();
  abortController = new AbortController();
  latestFile = undefined;
  stopPlayback();
  viewer.clear();
  getElement("try-result").hidden = true;
  dropZone.classList.add("used");
}

/** @param {string} text */
const showError = (text) => notices.replaceChildren(createElement("p", "notice bad", text));

/** Analyses the first file, and offers the others. @param {File[]} files */
function offerFiles(files) {
  const buttons = files.map((file) => createButton("", () => selectFile(file), file.name));
  const selectFile = (/** @type {File} */ file) => {
    for (const [i, button] of buttons.entries()) button.className = files[i] === file ? "primary" : "";
    return analyzeFile(file);
  };
  getElement("try-files").replaceChildren(...(files.length > 1 ? buttons : []));
  if (files[0]) selectFile(files[0]);
}

/** @param {File} file */
async function analyzeFile(file) {
  clearResult();
  const { signal } = abortController;
  latestFile = file;
  notices.replaceChildren(createElement("div", "card", `Listening to ${file.name}…`, createElement("progress", "")));
  try {
    const limit = status?.max_upload_bytes ?? Infinity;
    if (file.size > limit)
      throw new Error(
        `${file.name} is larger than the limit of ${limit / 2 ** 20} MiB.` + " Review opens files of any length.",
      );
    const parameters = encodeQuery({ name: file.name, top: 4 });
    /** @type {[Result, {seconds: number, events: SoundEvent[]}]} */
    const [result, detection] = await Promise.all([
      fetchJSON("POST", `classify?${parameters}`, file, signal),
      fetchJSON("POST", `detect?${parameters}`, file, signal),
    ]);
    notices.replaceChildren(...createWarningList(result.warnings));
    getElement("try-result").hidden = false;
    showResult(result);
    await showEvents(file, detection.events, detection.seconds);
  } catch (error) {
    if (!signal.aborted) showError(getErrorMessage(error));
  }
}

/** @param {Result} result */
function showResult({ label, rejected, top, causes = [] }) {
  getElement("prediction").textContent = label;
  getElement("prediction-note").textContent =
    rejected && top.length > 0
      ? "It is like none of the model's classes. The nearest are:"
      : causes.map((cause) => cause.description).join("; ");
  getElement("candidates").replaceChildren(
    ...top.map((candidate) =>
      createElement(
        "div",
        "candidate",
        createElement("span", "", candidate.label),
        createElement("span", "muted", formatPercent(candidate.probability)),
        Object.assign(createElement("progress", ""), { value: candidate.probability }),
      ),
    ),
  );
}

/** @param {File} file @param {SoundEvent[]} events @param {number} seconds */
function showEvents(file, events, seconds) {
  const duration = Math.min(seconds, getMaxViewSeconds() / 2);
  /** @type {Source} */
  const source = {
    name: file.name,
    fetch: (resource, parameters, signal) => sendRequest("POST", `${resource}?${parameters}`, file, signal),
    getBoxes: async ({ start, end }) =>
      events
        .filter((event) => event.end > start && event.start < end)
        .map((event) => ({ ...event, text: event.label, className: "", onSelect: () => viewer.play(event) })),
  };
  const playEvent = async (/** @type {SoundEvent} */ event) => {
    if (event.start < viewer.span.start || event.end > viewer.span.end)
      await viewer.show(source, centreInterval(event, viewer.span.end - viewer.span.start));
    viewer.focus = event;
    await viewer.play(event);
  };
  getElement("events").replaceChildren(
    ...events.map((event) =>
      createButton(
        "item",
        () => playEvent(event),
        createElement("span", "", event.label),
        createElement("span", "muted", formatPercent(event.probability)),
        createElement("span", "muted", `${formatTime(event.start, 1)} to ${formatTime(event.end, 1)}`),
      ),
    ),
  );
  if (events.length === 0) getElement("events").append(createElement("p", "muted", "The model found none."));
  return viewer.show(source, { start: 0, end: duration });
}

getElement("choose").onclick = () => picker.click();
picker.onchange = () => {
  if (picker.files?.[0]) offerFiles([...picker.files]);
  picker.value = "";
};

addEventListener("dragover", (event) => {
  event.preventDefault();
  dropZone.classList.add("over");
});
addEventListener("dragleave", () => dropZone.classList.remove("over"));
addEventListener("drop", (event) => {
  event.preventDefault();
  dropZone.classList.remove("over");
  if (!event.dataTransfer?.files[0]) return;
  location.hash = "try";
  const directory = [...event.dataTransfer.items]
    .map((item) => item.webkitGetAsEntry())
    .find((entry) => entry?.isDirectory);
  offerFiles(directory ? [] : [...event.dataTransfer.files]);
  if (!directory) return;
  clearResult();
  showError(`${directory.name} is a folder. Drop its recordings, or review it with: earshot serve FOLDER`);
});

const recordButton = getTypedElement("record", HTMLButtonElement);

async function recordOnce() {
  recordButton.onclick = null;
  try {
    const stopRecording = await startRecording();
    Object.assign(recordButton, { textContent: "Stop recording", className: "bad" });
    await new Promise((resolve) => {
      recordButton.onclick = resolve;
      addEventListener("hashchange", resolve, { once: true }); // the microphone is never on unseen
      if (!recordButton.checkVisibility()) resolve(undefined);
    });
    offerFiles([await stopRecording()]);
  } catch (error) {
    showError(`Nothing could be recorded. ${getErrorMessage(error)}`);
  }
  Object.assign(recordButton, { textContent: "Record", className: "", onclick: recordOnce });
}
recordButton.onclick = recordOnce;

onStatusChange(({ model, review }, previous) => {
  getElement("classes").replaceChildren(...model.classes.map((name) => createElement("span", "", name)));
  getElement("credit").textContent = model.credit ?? "";
  if (latestFile && review?.in_use !== previous?.review?.in_use) analyzeFile(latestFile);
});
