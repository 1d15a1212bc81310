// How input becomes a review action, so that none applies twice or to an unintended mark.

import { getElement, getErrorMessage, showToast } from "./dom.js";

/** @typedef {() => unknown} Action */

let actionChain = Promise.resolve();

/** Serialises actions, so that each of several rapid key presses applies to the intended mark. @param {Action} action */
export function enqueueAction(action) {
  actionChain = actionChain.then(action).then(
    () => {},
    (error) => showToast(getErrorMessage(error), true),
  );
  return actionChain;
}

/** @type {{key: string, element: HTMLElement, action: Action}[]} */
const keyBindings = [];

/** Binds a key, while element is visible. @param {string} key @param {HTMLElement} element @param {Action} action */
export const bindKey = (key, element, action) => keyBindings.push({ key, element, action });

/** Binds a button, and its shortcut if it has one. @param {string} id @param {Action} action */
export function bindButton(id, action) {
  const button = getElement(id);
  button.onclick = (event) => event.detail < 2 && enqueueAction(action); // not the second click of a double-click
  if (button.ariaKeyShortcuts) bindKey(button.ariaKeyShortcuts, button, action);
}

/** Whether the label dialog is opening or open. Keys are then text, not shortcuts. */
let isLabelling = false;

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const shortcut = hasModifier ? key === "z" && !event.shiftKey && "u" : key;
  const binding = keyBindings.find((candidate) => candidate.key === shortcut && candidate.element.checkVisibility());
  const consumers = `dialog[open], select, input[type=search]${key === " " ? ", button, input, summary" : ""}`;
  if (!binding || (event.target instanceof Element && event.target.closest(consumers))) return;
  event.preventDefault();
  // Auto-repeat must not decide marks before they have been played.
  if (isLabelling || (event.repeat && !key.startsWith("arrow"))) return;
  const done = enqueueAction(binding.action);
  if (binding.element.ariaHasPopup) {
    isLabelling = true;
    done.then(() => (isLabelling = false));
  }
});

// A control that was used with the pointer loses the focus, or else Space would press it again instead of playing.
// One that was used with the keyboard keeps it, or else the rest of a typed word would run as shortcuts.
const view = getElement("view-review");
let isUsingPointer = false;
view.addEventListener("pointerdown", () => (isUsingPointer = true));
addEventListener("keydown", () => (isUsingPointer = false));
for (const [type, selector] of Object.entries({ click: "button, [type=checkbox]", change: "select, [type=range]" })) {
  view.addEventListener(type, ({ target }) => {
    const control = target instanceof Element && target.closest(selector);
    if (isUsingPointer && control instanceof HTMLElement) control.blur();
  });
}
