// The list of recordings, and what to say when none is open.

/** @import {Page, Recording, Summary} from "./api.js" */
import { encodeQuery, fetchJSON } from "./api.js";
import { createButton, createElement, createListNote, formatCount, getElement, getTypedElement } from "./dom.js";
import { filters } from "./queue.js";
import { sendCommand } from "./status.js";

/** @param {(recording: Recording) => unknown} onSelect */
export async function listRecordings(onSelect) {
  const query = encodeQuery({ name: getTypedElement("name", HTMLInputElement).value });
  /** @type {Page<Recording>} */
  const { items, total } = await fetchJSON("GET", `recordings?${query}`);
  const rows = items.map((item) =>
    createButton(
      "item",
      () => onSelect(item),
      createElement("span", "", item.file),
      createElement("span", "muted", formatCount(item.marks, "mark")),
    ),
  );
  getElement("recordings").replaceChildren(...rows, createListNote("recordings", rows.length, total - rows.length));
}

/** @param {Summary} summary */
export function createEmptyState({ folder, recordings, unscanned, pending, accepted, rejected, job }) {
  const createMessage = (/** @type {string} */ title, /** @type {string} */ text) => [
    createElement("h2", "", title),
    createElement("p", "", text),
  ];
  if (job.running && job.kind === "scan") return createMessage("Listening…", "Marks appear as each recording is done.");
  if (recordings === 0)
    return createMessage("No recordings", `There are none in ${folder}. Add some, and press Find sounds.`);
  if (pending > 0 || !filters.status.value.includes("pending"))
    return createMessage("No mark is open", "Choose one from the list, or change its filters.");
  if (unscanned > 0) {
    return [
      ...createMessage(
        `${formatCount(unscanned, "recording")} to listen through`,
        "The model marks what it hears, and you say where it is right.",
      ),
      createButton("primary", () => sendCommand("POST", "scan"), "Find sounds"),
    ];
  }
  if (accepted + rejected === 0)
    return createMessage(
      "The model found nothing",
      "Open a recording and drag on its spectrogram to label a sound yourself.",
    );
  return [
    ...createMessage("All reviewed", `You have accepted ${accepted} and rejected ${rejected}.`),
    createButton("primary", () => (location.hash = "retrain"), "Go on to retrain"),
  ];
}
