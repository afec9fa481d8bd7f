// Connects the controls and the keys to the review.

import { classes, scenes } from "report/data.js";
import { add, byId, number, select } from "report/dom.js";
import { setUpDownloads } from "report/downloads.js";
import { nudged } from "report/editor.js";
import { showRun } from "report/header.js";
import { Review } from "report/review.js";

for (const name of classes) add(select("type"), "option", { textContent: name });
for (const { name, rows } of scenes) {
  add(select("scene"), "option", { textContent: `${name} (${number(rows.length)})` });
}
showRun();
setUpDownloads();

export const review = new Review();
const { viewer } = review;
/** @param {number} steps */
const turnScenes = steps => review.open(scenes[scenes.indexOf(review.scene) + steps]);

/** @type {Record<string, () => void>} */
const actions = {
  accept: () => review.decideAndGoOn("accepted"),
  reject: () => review.decideAndGoOn("rejected"),
  clear: () => review.clear(),
  undo: () => review.undo(),
  next: () => review.step(1),
  "accept-shown": () => review.acceptShown(),
  "reject-below": () => review.rejectBelow(),
  draw: () => takeTool("draw"),
  edit: () => takeTool("edit"),
  mark: () => takeTool("mark"),
  complete: () => review.toggleComplete(),
  in: () => viewer.zoomBy(1.5),
  out: () => viewer.zoomBy(1 / 1.5),
  fit: () => viewer.fit(),
};
// Holding one of these down does not repeat it.
/** @type {Record<string, () => void>} */
const singleKeys = {
  ...{ a: actions.accept, r: actions.reject, delete: actions.reject, c: actions.clear },
  ...{ d: actions.draw, e: actions.edit, m: actions.mark, s: actions.complete },
  ...Object.fromEntries(
    classes
      .slice(0, 9)
      .map((_, label) => [label + 1, () => review.decideAndGoOn("accepted", label)]),
  ),
};
/** @type {Record<string, () => void>} */
const repeatingKeys = {
  ...{ u: actions.undo, j: actions.next, k: () => review.step(-1), t: () => byId("type").focus() },
  ...{ n: () => turnScenes(1), p: () => turnScenes(-1) },
  ...{ "+": actions.in, "=": actions.in, "-": actions.out, f: actions.fit },
  arrowleft: () => viewer.panBy(-80, 0),
  arrowright: () => viewer.panBy(80, 0),
  arrowup: () => viewer.panBy(0, -80),
  arrowdown: () => viewer.panBy(0, 80),
};

const focusPicture = () => byId("map").focus({ preventScroll: true });

/** @param {import("report/editor.js").Tool} tool */
function takeTool(tool) {
  review.toggle(tool);
  focusPicture();
}

/**
 * In a list, letters choose an entry and are no commands. Enter and Escape leave it.
 * @type {(list: HTMLSelectElement, key: string) => (() => void) | undefined}
 */
function actionInList(list, key) {
  if (key === "escape") return focusPicture;
  if (key !== "enter") return undefined;
  return () => {
    focusPicture();
    if (list.id === "type") actions.accept();
  };
}

/** @type {(event: KeyboardEvent) => (() => void) | undefined} */
function actionOf(event) {
  const [key, target] = [event.key.toLowerCase(), /** @type {HTMLElement} */ (event.target)];
  if (document.querySelector("#downloads:popover-open")) return undefined;
  if (event.ctrlKey || event.metaKey)
    return key === "z" && !event.shiftKey ? actions.undo : undefined;
  if (event.altKey) return undefined;
  if (target instanceof HTMLSelectElement) return actionInList(target, key);
  if (key.startsWith("arrow") && target.matches("[type=range]")) return undefined;
  if (key === "escape" && review.tool !== "pan") return () => review.toggle("pan");
  if (key === "enter" && target.id === "map") return () => review.useToolOnView();
  const corners = review.tool === "edit" && review.picked && nudged(review.picked.corners, event);
  if (corners) return () => review.useTool(corners, "keys");
  if (key in singleKeys) return event.repeat ? () => {} : singleKeys[key];
  return repeatingKeys[key];
}

let isUsingKeys = false;
addEventListener("pointerdown", () => {
  isUsingKeys = false;
});
addEventListener("keydown", event => {
  isUsingKeys = true;
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
});
// After a choice with the pointer, the keys should be commands again.
addEventListener("change", event => {
  if (event.target instanceof HTMLSelectElement && !isUsingKeys) focusPicture();
});
for (const [id, action] of Object.entries(actions)) {
  // The second click of a double-click would judge the next object unseen.
  const judges = id === "accept" || id === "reject";
  byId(id).onclick = event => (judges && event.detail > 1 ? undefined : action());
}
select("type").onchange = () => review.setType(select("type").selectedIndex);
select("scene").onchange = () => review.open(scenes[select("scene").selectedIndex]);
