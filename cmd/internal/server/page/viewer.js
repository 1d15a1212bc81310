/** @import {Spectrogram, Span} from "./api.js" */
/** @import {Fetcher} from "./spectrogram.js" */
import { encodeQuery } from "./api.js";
import { createButton, formatTime, createElement, getErrorMessage } from "./dom.js";
import { playSound, stopPlayback } from "./player.js";
import { clampToUnit, fetchSpectrogram, getFrequency, getMaxViewSeconds, positionElement } from "./spectrogram.js";

/** @typedef {Span & {text: string, className: string, onSelect: () => unknown}} Box */
/**
 * @typedef {object} Source A recording, on the server or in the browser.
 * @property {string} name
 * @property {Fetcher} fetch
 * @property {(span: Span) => Promise<Box[]>} getBoxes
 */

const DEFAULT_WIDTH_PX = 1000; // while the viewer is hidden
const MIN_DRAG_PX = 6; // a shorter drag is a click
const MIN_BAND_PX = 24; // a drag of less height has no frequency bounds
const MIN_TICK_SPACING_PX = 90;
const TICK_STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300]; // seconds
const HEIGHT_PER_LANE_PX = 100; // so that the rows of tags cover a quarter of the picture at most

/** A Viewer shows and plays a segment of a recording. It fetches only that segment. */
export class Viewer {
  /** @type {Source | undefined} */
  #source;
  /** @type {Spectrogram | undefined} */
  #spectrogram;
  /** The event on which zooming centres. @type {Span | undefined} */
  focus;
  /** The length to which the user last zoomed. @type {number | undefined} */
  zoomSeconds;
  /** The displayed interval. @type {Span} */
  span = { start: 0, end: 0 };
  /** The interval that was last requested. @type {Span} */
  #requestedSpan = this.span;
  #recordingSeconds = Infinity;
  #abortController = new AbortController();
  #playbackId = 0;
  #updateLayout = () => {};

  #title = createElement("strong", "");
  #image = createElement("img", "");
  #ticks = createElement("div", "layer");
  #boxes = createElement("div", "layer");
  #selection = createElement("div", "box current");
  #playhead = createElement("div", "playhead");
  #error = createElement("div", "error");
  #stage = createElement(
    "div",
    "stage",
    this.#image,
    this.#ticks,
    this.#boxes,
    this.#selection,
    this.#playhead,
    this.#error,
  );
  #axis = createElement("div", "axis");
  #slider = createElement("input", "");
  #durationLabel = createElement("span", "muted");
  #playButton = createButton("primary", () => this.togglePlayback(this.span), "Play");

  /** @param {HTMLElement} root @param {(span: Span) => Promise<unknown>} onDrag */
  constructor(root, onDrag) {
    const createTool = (
      /** @type {string} */ symbol,
      /** @type {string} */ name,
      /** @type {() => unknown} */ action,
    ) => Object.assign(createButton("", action, symbol), { title: name, ariaLabel: name });
    root.append(
      createElement(
        "div",
        "row tools",
        this.#playButton,
        this.#title,
        createTool("‹", "Earlier", () => this.#pan(-0.8)),
        createTool("›", "Later", () => this.#pan(0.8)),
        createTool("−", "Zoom out", () => this.zoom(2)),
        createTool("+", "Zoom in", () => this.zoom(0.5)),
      ),
      this.#stage,
      this.#axis,
      createElement("div", "row position", this.#slider, this.#durationLabel),
    );
    this.#selection.hidden = this.#playhead.hidden = true;
    this.#image.alt = "Spectrogram";
    Object.assign(this.#slider, { type: "range", step: "any", ariaLabel: "Position in the recording" });
    this.#slider.oninput = () =>
      this.#loadSegment(this.#slider.valueAsNumber, this.#requestedSpan.end - this.#requestedSpan.start);
    new ResizeObserver(() => this.#updateLayout()).observe(this.#stage);
    this.#stage.onpointerdown = (down) =>
      down.target === this.#stage && down.button === 0 && this.#startDrag(down, onDrag);
  }

  get #width() {
    return this.#stage.clientWidth || DEFAULT_WIDTH_PX;
  }

  /** Forgets the recording, so that its picture never shows under another's name. */
  clear() {
    this.#abortController.abort();
    this.#source = this.#spectrogram = this.focus = undefined;
    this.#recordingSeconds = Infinity;
    this.#durationLabel.textContent = "";
    this.#hidePicture("");
  }

  /** @param {Source} source @param {Span} interval */
  show(source, { start, end }) {
    if (source.name !== this.#source?.name) this.clear();
    this.#source = source;
    this.#title.textContent = this.#title.title = source.name;
    stopPlayback();
    return this.reload({ start, end });
  }

  /** Fetches the picture and its boxes again, without stopping the sound. */
  reload({ start, end } = this.#requestedSpan) {
    return this.#loadSegment(start + Math.max(0, end - start - getMaxViewSeconds()) / 2, end - start);
  }

  /** @param {number} shift as a fraction of the view */
  #pan(shift) {
    const { start, end } = this.#requestedSpan;
    return this.#loadSegment(start + shift * (end - start), end - start);
  }

  /** @param {number} scale of the view's length */
  zoom(scale) {
    const { start, end } = this.#requestedSpan;
    const centred = this.focus && this.focus.start < end && this.focus.end > start ? this.focus : this.#requestedSpan;
    const maxSeconds = getMaxViewSeconds();
    this.zoomSeconds = Math.min(Math.max((end - start) * scale, maxSeconds / 2000), maxSeconds);
    return this.#loadSegment((centred.start + centred.end - this.zoomSeconds) / 2, this.zoomSeconds);
  }

  /** @param {number} start @param {number} length */
  async #loadSegment(start, length) {
    const source = this.#source;
    if (!source) return;
    length = Math.min(length, getMaxViewSeconds(), this.#recordingSeconds);
    start = Math.max(0, Math.min(start, this.#recordingSeconds - length));
    this.#requestedSpan = { start, end: start + length };
    this.#abortController.abort();
    this.#abortController = new AbortController();
    const { signal } = this.#abortController;
    this.#stage.ariaBusy = "true";
    try {
      const spectrogram = await fetchSpectrogram(source.fetch, this.#requestedSpan, this.#width, signal);
      const boxes = await source.getBoxes(spectrogram);
      if (!signal.aborted) this.#render(spectrogram, boxes);
    } catch (error) {
      if (!signal.aborted) this.#hidePicture(getErrorMessage(error));
    }
    if (!signal.aborted) this.#stage.ariaBusy = "false";
  }

  /** @param {string} message */
  #hidePicture(message) {
    this.#spectrogram = undefined;
    this.#updateLayout = () => {};
    this.#error.textContent = message;
    this.#image.hidden = true;
    for (const layer of [this.#ticks, this.#boxes, this.#axis]) layer.replaceChildren();
  }

  /** @param {Spectrogram} spectrogram @param {Box[]} boxes */
  #render(spectrogram, boxes) {
    const { start, end, seconds } = spectrogram;
    this.span = { start, end };
    this.#recordingSeconds = seconds < 0 ? Infinity : seconds;
    this.#spectrogram = spectrogram;
    this.#error.textContent = "";
    this.#image.hidden = false;
    this.#image.src = `data:image/png;base64,${spectrogram.png}`;
    this.#ticks.replaceChildren(
      ...spectrogram.ticks.map(({ hz, height }) => {
        const tick = createElement("span", "hz", hz < 1000 ? `${hz} Hz` : `${hz / 1000} kHz`);
        tick.style.bottom = `${100 * height}%`;
        return tick;
      }),
    );
    this.#slider.max = String(Math.max(0, seconds - (end - start)));
    this.#slider.value = String(start);
    this.#slider.disabled = seconds <= end - start + 1e-3;
    this.#durationLabel.textContent = seconds < 0 ? "" : formatTime(seconds, seconds < 60 ? 1 : 0);
    this.#updateLayout = () => {
      this.#renderAxis();
      this.#renderBoxes(boxes);
    };
    this.#updateLayout();
  }

  #renderAxis() {
    const { start, end } = this.span;
    const minStep = ((end - start) * MIN_TICK_SPACING_PX) / this.#width;
    const step = TICK_STEPS.find((seconds) => seconds >= minStep) ?? minStep;
    this.#axis.replaceChildren();
    for (let time = Math.ceil((start + minStep / 4) / step) * step; time < end - minStep / 4; time += step) {
      const label = createElement("span", "", formatTime(time, Math.max(0, -Math.floor(Math.log10(step)))));
      this.#axis.append(this.#positionElement(label, { start: time, end: time }));
    }
  }

  /** @param {Box[]} boxes sorted by start */
  #renderBoxes(boxes) {
    const tags = boxes.map((box) => createButton("", box.onSelect, box.text));
    const elements = boxes.map((box, i) =>
      this.#positionElement(createElement("div", `box ${box.className}`, tags[i] ?? ""), box),
    );
    this.#boxes.replaceChildren(...elements);
    arrangeTags(tags, this.#stage.getBoundingClientRect());
  }

  /** @param {HTMLElement} element @param {Span} span */
  #positionElement(element, span) {
    return this.#spectrogram ? positionElement(element, this.#spectrogram, span) : element;
  }

  /**
   * A click plays from its position, and a drag selects a span.
   * @param {PointerEvent} down
   * @param {(span: Span) => Promise<unknown>} onDrag
   */
  #startDrag(down, onDrag) {
    const [stage, spectrogram] = [this.#stage, this.#spectrogram];
    if (!spectrogram) return;
    const { left, width, bottom, height } = stage.getBoundingClientRect();
    const toTime = (/** @type {number} */ x) =>
      spectrogram.start + clampToUnit((x - left) / width) * (spectrogram.end - spectrogram.start);
    const toFrequency = (/** @type {number} */ y) => getFrequency(spectrogram, (bottom - y) / height);
    const getDragSpan = (/** @type {PointerEvent} */ { clientX, clientY }) => ({
      start: toTime(Math.min(down.clientX, clientX)),
      end: toTime(Math.max(down.clientX, clientX)),
      ...(Math.abs(clientY - down.clientY) >= MIN_BAND_PX && {
        low_hz: toFrequency(Math.max(down.clientY, clientY)),
        high_hz: toFrequency(Math.min(down.clientY, clientY)),
      }),
    });
    stage.setPointerCapture(down.pointerId);
    stage.onpointermove = (move) =>
      (this.#positionElement(this.#selection, getDragSpan(move)).hidden =
        Math.abs(move.clientX - down.clientX) < MIN_DRAG_PX);
    stage.onpointerup = stage.onpointercancel = async (up) => {
      stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
      try {
        if (up.type === "pointercancel") return;
        if (this.#selection.hidden) this.play({ start: toTime(down.clientX), end: this.span.end });
        else await onDrag(getDragSpan(up));
      } finally {
        this.#selection.hidden = true;
      }
    };
  }

  /** @param {Span} span */
  togglePlayback(span) {
    return this.#playButton.textContent === "Stop" ? stopPlayback() : this.play(span);
  }

  /** @param {Span} span */
  async play({ start, end }) {
    if (!this.#source) return;
    const playbackId = ++this.#playbackId;
    end = Math.min(end, start + getMaxViewSeconds());
    this.#playButton.textContent = "Stop";
    try {
      await playSound(this.#source.fetch("sound", encodeQuery({ start, end })), (fraction) => {
        const time = start + fraction * (end - start);
        this.#positionElement(this.#playhead, { start: time, end: time }).hidden = false;
      });
    } finally {
      if (playbackId === this.#playbackId) {
        this.#playButton.textContent = "Play";
        this.#playhead.hidden = true;
      }
    }
  }
}

/**
 * Puts each tag in the first lane that has room, the current box's first, and hides those that fit in none.
 * @param {HTMLElement[]} tags @param {DOMRect} stage
 */
function arrangeTags(tags, stage) {
  const isCurrent = (/** @type {HTMLElement} */ tag) => Number(tag.matches(".current > *"));
  const measured = tags.map((tag) => ({ tag, bounds: tag.getBoundingClientRect() })); // before any layout changes
  /** @type {{left: number, right: number}[][]} */
  const lanes = Array.from({ length: Math.max(1, Math.floor(stage.height / HEIGHT_PER_LANE_PX)) }, () => []);
  for (const { tag, bounds } of measured.sort((a, b) => isCurrent(b.tag) - isCurrent(a.tag))) {
    const shift = Math.min(0, stage.right - bounds.right);
    const [left, right] = [bounds.left + shift, bounds.right + shift];
    const lane = lanes.findIndex((others) => others.every((other) => other.right < left || right < other.left));
    lanes[lane]?.push({ left, right });
    tag.hidden = lane < 0;
    tag.style.translate = `${shift}px ${100 * lane}%`;
  }
}
