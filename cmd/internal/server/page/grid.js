// Small spectrograms of many pending marks of one label, which are decided together.

/** @import {Mark, Page} from "./api.js" */
import { encodeQuery, fetchJSON } from "./api.js";
import {
  createButton,
  createElement,
  formatPercent,
  formatTime,
  getElement,
  getErrorMessage,
  getTypedElement,
} from "./dom.js";
import { playSound } from "./player.js";
import { filters } from "./queue.js";
import { centreInterval, createFetcher, fetchSpectrogram, getPlaybackSpan, positionElement } from "./spectrogram.js";

const TILE_COUNT = 24;
const TILE_WIDTH_PX = 160;

/** The tiles whose spectrogram is visible. No other mark is decided. @type {{mark: Mark, toggle: HTMLElement}[]} */
let tiles = [];
let listedMarks = "";
let abortController = new AbortController();

/** Shows the next marks of a label, unless they are shown already. @param {string} label */
export async function loadGrid(label) {
  const query = encodeQuery({ status: "pending", label, order: filters.order.value, limit: TILE_COUNT });
  /** @type {Page<Mark>} */
  const { items, total } = await fetchJSON("GET", `marks?${query}&${filters.status.value}`);
  getElement("grid-question").textContent = total > 0 ? `Which are not ${label}?` : "Nothing to review here";
  getElement("grid-note").textContent =
    total > 0 ? `${items.length} of ${total.toLocaleString()} · click each wrong one` : "";
  if (JSON.stringify(items) === listedMarks) return;
  listedMarks = JSON.stringify(items);
  abortController.abort();
  abortController = new AbortController();
  void loadTiles(items, abortController.signal);
}

/** @param {Mark[]} marks @param {AbortSignal} signal */
async function loadTiles(marks, signal) {
  const wrongIds = tiles.filter(isWrong).map(({ mark }) => mark.id);
  const durations = marks.map(({ start, end }) => end - start).sort((a, b) => a - b);
  const commonLength = 2.5 * (durations[Math.floor(durations.length / 2)] ?? 0); // so that the tiles share a scale
  const views = marks.map((mark) => ({ mark, ...createTile(mark, wrongIds.includes(mark.id)) }));
  tiles = [];
  getElement("tiles").replaceChildren(...views.map(({ root }) => root));
  getElement("tiles").ariaBusy = "true";
  renderButtons();
  for (const { mark, toggle } of views) {
    const interval = centreInterval(mark, Math.max(commonLength, 1.2 * (mark.end - mark.start)));
    try {
      const spectrogram = await fetchSpectrogram(createFetcher(mark.recording), interval, TILE_WIDTH_PX, signal);
      signal.throwIfAborted();
      const image = Object.assign(createElement("img", ""), {
        src: `data:image/png;base64,${spectrogram.png}`,
        alt: "",
      });
      toggle.replaceChildren(image, positionElement(createElement("span", "box"), spectrogram, mark));
      toggle.disabled = false;
      tiles.push({ mark, toggle });
    } catch (error) {
      if (signal.aborted) return;
      toggle.textContent = getErrorMessage(error);
    }
  }
  getElement("tiles").ariaBusy = "false";
  renderButtons();
}

/** @param {{toggle: HTMLElement}} tile */
const isWrong = ({ toggle }) => toggle.ariaPressed === "true";

/** @param {{toggle: HTMLElement}} tile */
function invertTile(tile) {
  tile.toggle.ariaPressed = String(!isWrong(tile));
  renderButtons();
}

/** @param {Mark} mark @param {boolean} isPressed */
function createTile(mark, isPressed) {
  const name = `${mark.file} at ${formatTime(mark.start, 2)}`;
  /** @type {HTMLButtonElement} */
  const toggle = createButton("stage", () => invertTile({ toggle }));
  Object.assign(toggle, { title: name, ariaLabel: `Reject ${name}`, ariaPressed: String(isPressed), disabled: true });
  const play = () => playSound(createFetcher(mark.recording)("sound", encodeQuery(getPlaybackSpan(mark))), () => {});
  const playButton = createButton("play", play, "▶ ", createElement("span", "muted", formatPercent(mark.score)));
  playButton.ariaLabel = `Play ${name}`;
  return { root: createElement("div", "tile", toggle, playButton), toggle };
}

function renderButtons() {
  const wrongCount = tiles.filter(isWrong).length;
  const isReady = tiles.length > 0 && getElement("tiles").ariaBusy === "false";
  getElement("grid-decide").textContent = isReady
    ? `Accept ${tiles.length - wrongCount}, reject ${wrongCount}`
    : "Accept";
  for (const id of ["grid-decide", "grid-invert"]) getTypedElement(id, HTMLButtonElement).disabled = !isReady;
}

/** Sends the decisions that the tiles show. */
export const decideGrid = () =>
  fetchJSON(
    "PUT",
    "marks",
    tiles.map((tile) => ({ id: tile.mark.id, status: isWrong(tile) ? "rejected" : "accepted", expected: "pending" })),
  );

getElement("grid-invert").onclick = () => tiles.forEach(invertTile);
