import { setToken } from "./api.js";
import { formatCount, getTypedElement, getErrorMessage, getElement, showToast } from "./dom.js";
import { stopPlayback } from "./player.js";
import { refreshStatus, status, onStatusChange } from "./status.js";
import "./try.js";
import "./review.js";
import "./retrain.js";

// The address that earshot prints holds the token, which must not stay in the history.
const addressToken = new URLSearchParams(location.search).get("token");
if (addressToken) {
  setToken(addressToken);
  history.replaceState(null, "", location.pathname + location.hash);
}

function showCurrentView() {
  const tab = ["#review", "#retrain"].includes(location.hash) ? location.hash : "#try";
  const view = tab === "#try" || status?.review ? tab.slice(1) : "no-workspace";
  for (const section of document.querySelectorAll("section")) section.hidden = !status || section.id !== `view-${view}`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = String(link.getAttribute("href") === tab);
}

onStatusChange(({ model, review }) => {
  const name = review?.in_use ? `Model ${review.in_use}` : "Starting model";
  getElement("model").textContent =
    `${review ? `${name} · ` : ""}${formatCount(model.classes.length, "class", "classes")}`;
  Object.assign(getElement("pending"), { textContent: review?.pending.toLocaleString(), hidden: !review?.pending });
  showCurrentView();
});

getElement("sign-in").onsubmit = async (event) => {
  event.preventDefault();
  setToken(getTypedElement("token", HTMLInputElement).value.trim());
  await refreshStatus();
  if (getElement("sign-in").hidden) getElement("toast").hidden = true;
  else showToast("That is not the token.", true);
};

addEventListener("hashchange", () => {
  stopPlayback();
  showCurrentView();
});
addEventListener("focus", refreshStatus); // another tab may have made decisions
// Report the error of any action that does not handle it.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showToast(getErrorMessage(event.reason), true);
});
refreshStatus();
