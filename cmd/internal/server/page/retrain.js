/** @import {Page, Summary, Version} from "./api.js" */
import { fetchJSON, sendRequest } from "./api.js";
import { createComparisonView } from "./comparison.js";
import { createButton, formatCount, createStatistics, getTypedElement, createElement, getElement } from "./dom.js";
import { reviewUnjudged } from "./review.js";
import { sendCommand, createJobView, createWarningList, onStatusChange } from "./status.js";

const showJob = createJobView("retrain");

/** @param {number} id */
const getVersionName = (id) => (id === 0 ? "Starting model" : `Model ${id}`);

/** @param {number} id @param {Summary} summary @param {string} note */
function createHeading(id, { in_use }, note) {
  const control =
    id === in_use
      ? createElement("span", "count last", "In use")
      : createButton("primary last", () => sendCommand("POST", `models/${id}/use`), "Use this model");
  return createElement(
    "div",
    "row",
    createElement("h2", "", getVersionName(id)),
    createElement("span", "muted", note),
    control,
  );
}

/** @param {Summary} summary */
async function listVersions(summary) {
  /** @type {Page<Version>} */
  const { items } = await fetchJSON("GET", "models");
  const cards = items.map((v) => {
    const created = new Date(v.created).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    const classes = formatCount(v.classes.length, "class", "classes");
    const marks = `${formatCount(v.accepted, "label")} and ${formatCount(v.rejected, "rejection")}`;
    return createElement(
      "div",
      "card",
      createHeading(v.id, summary, `${created} · ${classes} · ${marks}`),
      ...(v.comparison
        ? createComparisonView(v.comparison, getVersionName(v.comparison.against), () => reviewUnjudged(v.id))
        : []),
      ...createWarningList(v.warnings),
      createElement("code", "muted", v.file),
    );
  });
  getElement("versions").replaceChildren(
    ...cards,
    createElement("div", "card", createHeading(0, summary, "the one that the server was started with")),
  );
}

/** @param {boolean} includeDataset */
async function downloadLabels(includeDataset) {
  const href = URL.createObjectURL(await (await sendRequest("GET", `labels.csv?dataset=${includeDataset}`)).blob());
  Object.assign(createElement("a", ""), { href, download: "labels.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

getElement("retrain").onclick = () => sendCommand("POST", "retrain");
getElement("export").onclick = () => downloadLabels(false);
getElement("export-all").onclick = () => downloadLabels(true);

onStatusChange(({ review }, previous) => {
  if (!review) return;
  const { dataset_items, accepted, rejected, job } = review;
  getElement("training-set").replaceChildren(
    ...createStatistics([
      ["In the dataset", dataset_items.toLocaleString()],
      ["Accepted", accepted.toLocaleString()],
      ["Rejected", rejected.toLocaleString()],
    ]),
  );

  getElement("export-all").hidden = dataset_items === 0;
  getTypedElement("retrain", HTMLButtonElement).disabled = job.running || accepted + rejected === 0;
  getTypedElement("export", HTMLButtonElement).disabled = accepted + rejected === 0;
  showJob(job, []); // each version's card shows its own warnings
  const hasJobChanged = JSON.stringify(job) !== JSON.stringify(previous?.review?.job);
  const mayHaveNewVersion = !job.running && (hasJobChanged || review.revision !== previous?.review?.revision);
  if (mayHaveNewVersion || review.in_use !== previous?.review?.in_use) listVersions(review);
});
