// How two models did on held-out recordings.

/** @import {ClassComparison, Comparison, DetectionCounts} from "./api.js" */
import { createButton, createElement, formatCount } from "./dom.js";

/** Each count's title, and the sign of a change for the better. @type {[keyof DetectionCounts, string, number][]} */
const COLUMNS = [
  ["found", "True events found", 1],
  ["misaligned", "With other bounds", 0],
  ["false_alarms", "Known false alarms", -1],
  ["unjudged", "Not judged yet", 0],
];

/** @param {ClassComparison} counts @param {(typeof COLUMNS)[number]} column @param {boolean} isColoured */
function createChange(counts, [key, , sign], isColoured) {
  const gain = isColoured ? sign * (counts.new[key] - counts.old[key]) : 0;
  return [
    `${counts.old[key]} → `,
    createElement("span", gain > 0 ? "good" : gain < 0 ? "bad" : "", String(counts.new[key])),
    key === "found" ? createElement("span", "muted", ` of ${counts.accepted}`) : "",
  ];
}

/** @param {ClassComparison[]} classes @param {boolean} isColoured */
function createTable(classes, isColoured) {
  const titles = ["Class", ...COLUMNS.map(([, title]) => title)].map((title) => createElement("th", "", title));
  const rows = classes.map((counts) => {
    const cells = COLUMNS.map((column) => createElement("td", "", ...createChange(counts, column, isColoured)));
    return createElement("tr", "", createElement("td", "", counts.label ?? ""), ...cells);
  });
  return createElement("table", "", createElement("tr", "", ...titles), ...rows);
}

/** @param {Comparison} comparison @param {string} oldName @param {() => unknown} reviewUnjudged */
export function createComparisonView(comparison, oldName, reviewUnjudged) {
  const { total, all, classes = [], inconclusive, refitted, recordings, in_dataset } = comparison;
  if (all)
    return [createElement("p", "muted", `Right for ${all.new} of ${all.items} items; ${oldName} for ${all.old}.`)];
  const tooLittle = createElement(
    "p",
    "notice",
    "There is too little to tell which model is better. Judge more detections, and retrain.",
  );
  if (!total) return [tooLittle];
  const figures = COLUMNS.map((column) =>
    createElement(
      "div",
      "",
      createElement("dt", "", column[1]),
      createElement("dd", "", ...createChange(total, column, !inconclusive)),
    ),
  );
  const method = [
    `${oldName} → this model, on ${formatCount(recordings, "whole recording")}.`,
    `For this test, ${refitted ? "both were" : "this model was"} trained without the marks there.`,
    in_dataset ? "Both have heard some of that audio before, which may flatter them." : "",
  ];
  const reviewButton = createButton("", reviewUnjudged, `Review the ${total.new.unjudged} not judged yet`);
  return [
    ...(inconclusive ? [tooLittle] : []),
    createElement("dl", "figures comparison", ...figures),
    createElement("p", "muted", method.join(" ")),
    createElement("details", "", createElement("summary", "", "By class"), createTable(classes, !inconclusive)),
    ...(total.new.unjudged > 0 ? [createElement("div", "row", reviewButton)] : []),
  ];
}
