// What the page says of the run, and of how far the review has come.

import { objects, run, scenes, thresholdText } from "report/data.js";
import { add, byId, counted, number } from "report/dom.js";

export function showRun() {
  const subject = scenes.length > 1 ? counted(scenes.length, "scene") : scenes[0].name;
  document.title = `Detections: ${subject}`;
  const found = objects.filter(object => object.found).length;
  byId("run").textContent = [
    `${counted(found, "object")} in ${counted(scenes.length, "scene")}`,
    run.model && `model ${run.model}`,
    thresholdText && `threshold ${thresholdText}`,
  ]
    .filter(Boolean)
    .join(" · ");
  Object.assign(byId("notice"), { textContent: run.notice, hidden: !run.notice });

  const count = run.failures.length;
  Object.assign(byId("failures"), { hidden: !count, open: count <= 3 });
  const [summary, list] = byId("failures").children;
  const are = count > 1 ? "are" : "is";
  summary.textContent = `${counted(count, "scene")} failed, and ${are} not in this report`;
  for (const [name, message] of run.failures) {
    add(list, "li", { textContent: message.includes(name) ? message : `${name}: ${message}` });
  }
}

/** @param {boolean} isStored */
export function showProgress(isStored) {
  const counts = { accepted: 0, rejected: 0, unreviewed: 0, deleted: 0 };
  for (const object of objects) counts[object.review] += 1;
  const { deleted, ...shown } = counts;
  const parts = Object.entries(shown).map(([review, count]) => `${number(count)} ${review}`);
  byId("progress").textContent = byId("download-summary").textContent = parts.join(" · ");
  [counts.accepted, counts.rejected].forEach((count, index) => {
    const share = count / (objects.length - deleted || 1);
    byId("bar").children[index].setAttribute("style", `width: ${100 * share}%`);
  });
  const marked = scenes.filter(scene => scene.marks.length).length;
  byId("marks-note").textContent = marked
    ? `Training uses only the ground marked as fully reviewed, in ${counted(marked, "scene")}.`
    : "No ground is marked as fully reviewed, so training takes what was missed for background.";
  byId("unsaved").hidden = isStored;
}
