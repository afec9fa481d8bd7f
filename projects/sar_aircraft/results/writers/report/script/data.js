// The report's data, as scenes and objects.

import { byId } from "report/dom.js";
import { boundsOf, centreOf, cornersOfBounds, holds } from "report/shapes.js";

/** @type {Content} */
const content = JSON.parse(byId("data").textContent ?? "");
export const { run, classes, colours, columns, members, guardedCells, scenes } = content;
export const digest = byId("data").dataset.digest ?? "";

for (const scene of scenes) {
  scene.marks = [];
  scene.objects = scene.rows.map((values, index) => {
    /** @type {Row} */
    const row = Object.fromEntries(columns.map((name, column) => [name, values[column]]));
    const label = classes.indexOf(row.class);
    const corners = scene.corners?.[index] ?? cornersOfBounds([row.x1, row.y1, row.x2, row.y2]);
    const [window, chip] = [scene.windows[index], scene.chips[index]];
    const found = { row, label, corners, window, chip, geometry: scene.geometries?.[index] };
    return { scene, review: "unreviewed", label, corners, found };
  });
}

/** Those that the model found, and then those that were drawn. */
export const objects = scenes.flatMap(scene => scene.objects);

/**
 * It stays deleted until a change accepts it, so that drawing is undone as any change is.
 * @type {(scene: Scene, corners: Point[]) => Item}
 */
export function addObject(scene, corners) {
  /** @type {Item} */
  const object = { scene, review: "deleted", label: 0, corners };
  scene.objects.push(object);
  objects.push(object);
  return object;
}

/** @param {Item} object */
export const exists = object => object.review !== "deleted";

/** @param {Item} object */
export const isUnreviewed = object => object.review === "unreviewed";

/** @param {Item} object */
export const isKept = object => exists(object) && object.review !== "rejected";

/** @param {Item} object */
export const isEdited = object => object.corners !== object.found?.corners;

/** @type {(object: Item) => number} */
export const scoreOf = object => object.found?.row.score ?? 1;

/** @type {(object: Item) => string | null} */
export function areaOf(object) {
  if (!isEdited(object)) return object.found?.row.area ?? null;
  const centre = centreOf(object.corners);
  return object.scene.areas.find(([, outline]) => holds(outline, centre))?.[0] ?? null;
}

/**
 * The (x, y, side) of a square around an object, with some of its surroundings.
 * @type {(object: Item) => [number, number, number]}
 */
export function windowOf(object) {
  if (object.found && !isEdited(object)) return object.found.window;
  const [x1, y1, x2, y2] = boundsOf(object.corners);
  const side = Math.max(1.5 * (x2 - x1), 1.5 * (y2 - y1), 40);
  return [(x1 + x2 - side) / 2, (y1 + y2 - side) / 2, side];
}

/** @type {(scene: Scene) => Bounds} */
export const shownBounds = ({ view: [x, y, width, height] }) => [x, y, x + width, y + height];

/**
 * Captions and the filter both use whole hundredths, rounded down, so that they always agree.
 * @param {number} score
 */
export const hundredths = score => Math.floor(100 * score + 1e-6);

/** @param {number} steps */
export const scoreText = steps => (steps / 100).toFixed(2);

export const thresholdText =
  run.threshold === null ? "" : String(Number(run.threshold.toPrecision(3)));

/** @param {number} label */
export const colourOf = label => colours[label % colours.length];

/** @param {Item} object */
export const captionOf = object =>
  `${object.found ? scoreText(hundredths(scoreOf(object))) : "Drawn"} ${classes[object.label]}`;
