import { createButton, getTypedElement, getElement } from "./dom.js";
import { status } from "./status.js";

const dialog = getTypedElement("labeller", HTMLDialogElement);
const input = getTypedElement("label", HTMLInputElement);

/** Returns the known labels with a word that begins with the typed text, best first, and then that text if it is new. */
function listSuggestions() {
  const typed = input.value.trim();
  const toWords = (/** @type {string} */ label) => ` ${label.toLowerCase().replaceAll(/[_-]/g, " ")}`;
  const getRank = (/** @type {string} */ label) =>
    toWords(label) === toWords(typed) ? 0 : toWords(label).startsWith(toWords(typed)) ? 1 : 2;
  const known = (status?.review?.labels ?? []).filter((label) => toWords(label).includes(toWords(typed)));
  known.sort((a, b) => getRank(a) - getRank(b));
  const suggestions = known.map((label) => ({ label, text: label }));
  const isNew = typed !== "" && !known.some((label) => getRank(label) === 0);
  return isNew ? [...suggestions, { label: typed, text: `New class: ${typed}` }] : suggestions;
}

function showSuggestions() {
  const buttons = listSuggestions().map(({ label, text }, i) =>
    createButton(i === 0 && input.value.trim() ? "primary" : "", () => dialog.close(label), text),
  );
  getElement("suggestions").replaceChildren(...buttons);
  getTypedElement("save-label", HTMLButtonElement).value = (input.value.trim() && listSuggestions()[0]?.label) ?? "";
}
input.oninput = showSuggestions;

/** Resolves to the label that the user enters, or to "" on cancellation. @returns {Promise<string>} */
export function promptForLabel() {
  input.value = dialog.returnValue = "";
  showSuggestions();
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}
