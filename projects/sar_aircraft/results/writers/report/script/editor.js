// The tools that a drag on the picture can be: drawing a box, changing one, and marking ground.

import {
  boundsOf,
  boxHolds,
  boxOf,
  cornersOf,
  cornersOfBounds,
  distance,
  fromBox,
  inBox,
} from "report/shapes.js";

// These are in pixels of the screen. A finger needs the reach.
const REACH = 14;
const TURNING_ARM = 28;
const LEAST_DRAG = 4;

/** @typedef {"pan" | "draw" | "edit" | "mark"} Tool */
/** @typedef {(point: Point) => Point[]} Drag The corners, for where the pointer is now. */

/**
 * The four corners, and then the handle that turns the box.
 * @type {(corners: Point[], pixel: number) => Point[]}
 */
export function handlesOf(corners, pixel) {
  const box = boxOf(corners);
  return [...corners, fromBox(box, [0, -box.h / 2 - TURNING_ARM * pixel])];
}

/**
 * What a drag from `start` does, or null if it moves the picture.
 * @param {Tool} tool
 * @param {Item | null} picked
 * @param {Point} start
 * @param {number} pixel The scene's pixels in one of the screen's.
 * @returns {Drag | null}
 */
export function dragFrom(tool, picked, start, pixel) {
  if (tool === "draw" || tool === "mark") {
    return point => cornersOf(boxOf(cornersOfBounds(boundsOf([start, point]))));
  }
  if (tool !== "edit" || !picked) return null;
  const box = boxOf(picked.corners);
  const gaps = handlesOf(picked.corners, pixel).map(handle => distance(handle, start));
  const nearest = gaps.indexOf(Math.min(...gaps));
  // A small box lies wholly within reach of its corners, and must still be movable.
  if (gaps[nearest] > Math.min(REACH * pixel, distance(start, [box.cx, box.cy]))) {
    if (!boxHolds(picked.corners, start)) return null;
    return ([x, y]) => cornersOf({ ...box, cx: box.cx + x - start[0], cy: box.cy + y - start[1] });
  }
  if (nearest === 4) {
    return ([x, y]) => cornersOf({ ...box, angle: Math.atan2(x - box.cx, box.cy - y) });
  }
  const fixed = inBox(box, picked.corners[(nearest + 2) % 4]);
  return point => {
    const [x1, y1, x2, y2] = boundsOf([fixed, inBox(box, point)]);
    const [cx, cy] = fromBox(box, [(x1 + x2) / 2, (y1 + y2) / 2]);
    return cornersOf({ ...box, cx, cy, w: Math.max(x2 - x1, 1), h: Math.max(y2 - y1, 1) });
  };
}

/**
 * Whether a drag has made a box, and was no slip of a click.
 * @type {(corners: Point[], pixel: number) => boolean}
 */
export function isDeliberate(corners, pixel) {
  const { w, h } = boxOf(corners);
  return Math.min(w, h) >= 1 && Math.max(w, h) >= LEAST_DRAG * pixel;
}

/**
 * A box after a key: arrows move it by a pixel, with Shift they resize it, and brackets turn it.
 * @type {(corners: Point[], event: KeyboardEvent) => Point[] | null}
 */
export function nudged(corners, { key, shiftKey }) {
  const box = boxOf(corners);
  /** @type {Record<string, Point | undefined>} */
  const arrows = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  const step = arrows[key];
  if (step && shiftKey) {
    return cornersOf({ ...box, w: Math.max(box.w + step[0], 1), h: Math.max(box.h - step[1], 1) });
  }
  if (step) return cornersOf({ ...box, cx: box.cx + step[0], cy: box.cy + step[1] });
  const degrees = { "[": -2, "]": 2 }[key];
  return degrees ? cornersOf({ ...box, angle: box.angle + (degrees * Math.PI) / 180 }) : null;
}
