// Text enters the page only as text nodes, so labels and file names are never parsed as HTML.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function getTypedElement(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

/** @param {string} id */
export const getElement = (id) => getTypedElement(id, HTMLElement);

/** @param {string} className @param {() => unknown} action @param {...(Node | string)} children */
export function createButton(className, action, ...children) {
  const element = createElement("button", className, ...children);
  element.type = "button";
  element.onclick = action;
  return element;
}

/** @param {[name: string, value: string][]} pairs */
export const createStatistics = (pairs) =>
  pairs.map(([name, value]) => createElement("div", "", createElement("dt", "", name), createElement("dd", "", value)));

/** Returns the line that ends a list. @param {string} noun @param {number} listedCount @param {number} unlistedCount */
export function createListNote(noun, listedCount, unlistedCount) {
  if (listedCount === 0) return createElement("p", "muted", `No ${noun} here.`);
  return createElement("p", "muted", unlistedCount > 0 ? `and ${unlistedCount.toLocaleString()} more` : "");
}

/** @param {unknown} error */
export const getErrorMessage = (error) => (error instanceof Error ? error.message : String(error));

const TOAST_MS = 2500;
const ERROR_TOAST_MS = 8000;
let toastTimer = 0;

/** @param {string} text */
export function showToast(text, isError = false) {
  const element = getElement("toast");
  Object.assign(element, { textContent: text, hidden: false, className: isError ? "failure" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), isError ? ERROR_TOAST_MS : TOAST_MS);
}

/** Formats seconds as 1:02:03 or 2:03.4. @param {number} seconds */
export function formatTime(seconds, digits = 0) {
  const [whole = "0", fraction] = seconds.toFixed(digits).split(".");
  const [hours, minutes] = [Math.floor(+whole / 3600), Math.floor(+whole / 60) % 60];
  const pad = (/** @type {number} */ n) => String(n).padStart(2, "0");
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(+whole % 60)}${fraction ? `.${fraction}` : ""}`;
}

/** @param {number} fraction */
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

/** @param {number} count @param {string} singular */
export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${count.toLocaleString()} ${count === 1 ? singular : plural}`;
