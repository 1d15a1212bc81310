// The list of marks under review. A decided mark keeps its position until the list is reloaded.

/** @import {Mark, Page} from "./api.js" */
import { fetchJSON, encodeQuery } from "./api.js";
import {
  createButton,
  createElement,
  createListNote,
  formatPercent,
  formatTime,
  getElement,
  getTypedElement,
} from "./dom.js";

const PAGE_SIZE = 200;

export const filters = {
  status: getTypedElement("which", HTMLSelectElement),
  label: getTypedElement("only", HTMLSelectElement),
  order: getTypedElement("order", HTMLSelectElement),
};

export class Queue {
  /** @type {Mark[]} */
  marks = [];
  /** @type {Mark | undefined} */
  current;
  #unlistedCount = 0;
  #root = getElement("queue");

  /** @param {(mark: Mark) => unknown} onSelect */
  constructor(onSelect) {
    this.onSelect = onSelect;
  }

  /** @returns {Promise<Page<Mark>>} */
  #fetchFirstPage() {
    const query = encodeQuery({ label: filters.label.value, order: filters.order.value, limit: PAGE_SIZE });
    return fetchJSON("GET", `marks?${filters.status.value}&${query}`);
  }

  async load() {
    const page = await this.#fetchFirstPage();
    this.marks = page.items;
    this.#unlistedCount = page.total - page.items.length;
  }

  /** Brings the listed marks up to date, in their order, and reports whether any changed. */
  async synchronize() {
    const before = JSON.stringify([this.marks, this.#unlistedCount]);
    const ids = this.marks.map(({ id }) => id);
    /** @type {[Page<Mark>, Page<Mark>]} */
    const [firstPage, listed] = await Promise.all([
      this.#fetchFirstPage(),
      fetchJSON("GET", `marks?limit=${ids.length + 1}&id=${[0, ...ids].join("&id=")}`), // no mark has the ID 0
    ]);
    const listedById = new Map(listed.items.map((mark) => [mark.id, mark]));
    const added = firstPage.items
      .filter(({ id }) => !listedById.has(id))
      .slice(0, Math.max(0, PAGE_SIZE - listed.total));
    this.marks = [...ids.flatMap((id) => listedById.get(id) ?? []), ...added];
    this.#unlistedCount = firstPage.total - this.marks.filter(matchesFilters).length;
    return JSON.stringify([this.marks, this.#unlistedCount]) !== before;
  }

  get #currentIndex() {
    return this.marks.findIndex((mark) => mark.id === this.current?.id);
  }

  /** Replaces the mark with the same ID, or else inserts it after the current one. @param {Mark} mark */
  update(mark) {
    const index = this.marks.findIndex(({ id }) => id === mark.id);
    const isDeleted = mark.status === "removed" || (mark.origin === "drawn" && mark.status === "pending");
    this.marks.splice(index < 0 ? this.#currentIndex + 1 : index, index < 0 ? 0 : 1, ...(isDeleted ? [] : [mark]));
    return isDeleted ? undefined : mark;
  }

  /** Inserts marks after the current one. @param {Mark[]} marks */
  insert(marks) {
    this.marks.splice(this.#currentIndex + 1, 0, ...marks);
  }

  /** @param {number} offset */
  getNeighbour(offset) {
    return this.marks[this.#currentIndex + offset];
  }

  /** Returns the next pending mark, reloading the list if none follows. */
  async findNext() {
    const nextPending = this.marks.slice(this.#currentIndex + 1).find((mark) => mark.status === "pending");
    if (nextPending) return nextPending;
    if (!filters.status.value.includes("pending")) return this.getNeighbour(1) ?? this.current;
    await this.load();
    return this.marks[0];
  }

  render() {
    const rows = this.marks.map((mark) => {
      const row = createButton(
        "item",
        () => this.onSelect(mark),
        createElement("span", "", mark.label),
        createBadge(mark),
        createElement("span", "muted", mark.file),
        createElement("span", "muted", formatTime(mark.start)),
      );
      row.ariaCurrent = String(mark.id === this.current?.id);
      return row;
    });
    this.#root.replaceChildren(...rows, createListNote("marks", rows.length, this.#unlistedCount));
    // scrollIntoView would also scroll the page, away from the spectrogram on a phone.
    const row = rows[this.#currentIndex]?.getBoundingClientRect();
    const list = this.#root.getBoundingClientRect();
    if (row)
      this.#root.scrollTop += Math.min(0, row.top - list.top) + Math.max(0, row.bottom + row.height - list.bottom);
  }
}

/** @param {Mark} mark */
function matchesFilters({ status, origin, label }) {
  const query = new URLSearchParams(filters.status.value);
  return (
    status === query.get("status") &&
    origin === (query.get("origin") ?? origin) &&
    label === (filters.label.value || label)
  );
}

/** @param {Mark} mark */
function createBadge({ status, score, origin }) {
  if (status === "pending")
    return createElement("span", "muted", origin === "search" ? `${formatPercent(score)} alike` : formatPercent(score));
  return createElement("span", `muted ${status === "accepted" ? "good" : "bad"}`, status);
}
