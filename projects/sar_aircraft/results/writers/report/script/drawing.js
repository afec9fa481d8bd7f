// Drawing that the scene's picture and the chips share.

import { colourOf, isEdited, windowOf } from "report/data.js";
import { penOf } from "report/dom.js";
import { boxOf, fromBox } from "report/shapes.js";

/** @type {WeakMap<object, HTMLImageElement>} */
const images = new WeakMap();
/** @type {WeakMap<HTMLCanvasElement, Item | null>} */
const painted = new WeakMap();

/**
 * The picture of a scene or of an object. If it is not loaded yet, `whenLoaded` is called later.
 * @type {(owner: object, src: string, whenLoaded: () => void) => HTMLImageElement | null}
 */
export function imageOf(owner, src, whenLoaded) {
  const image = images.get(owner) ?? Object.assign(new Image(), { src });
  images.set(owner, image);
  if (image.complete) return image;
  image.addEventListener("load", whenLoaded, { once: true });
  return null;
}

/** @type {(path: CanvasPath, corners: Point[], withAxis: boolean) => void} */
export function traceOutline(path, corners, withAxis) {
  path.moveTo(...corners[0]);
  for (const index of [1, 2, 3, 0, 1]) path.lineTo(...corners[index]);
  if (!withAxis) return;
  // Ticks at both ends of a rotated box show its axis without hiding the object.
  const box = boxOf(corners);
  const [along, across] = box.w < box.h ? [0, box.h] : [box.w, 0];
  for (const end of [-1, 1]) {
    path.moveTo(...fromBox(box, [0.5 * end * along, 0.5 * end * across]));
    path.lineTo(...fromBox(box, [0.6 * end * along, 0.6 * end * across]));
  }
}

/** @param {Item} object */
export const outlineColour = object =>
  object.review === "rejected" ? "#8b95a3" : colourOf(object.label);

/**
 * What an object's own chip does not show is cut from the scene's overview.
 * @type {(canvas: HTMLCanvasElement, object: Item | null) => void}
 */
export function paintChip(canvas, object) {
  const pen = penOf(canvas);
  painted.set(canvas, object);
  pen.reset();
  if (!object) return;
  const { scene, found } = object;
  const [x, y, side] = windowOf(object);
  const again = () => paintChip(canvas, painted.get(canvas) ?? null);
  pen.scale(canvas.width / side, canvas.width / side);
  pen.translate(-x, -y);
  const overview = (!found?.chip || isEdited(object)) && imageOf(scene, scene.overview, again);
  if (overview) pen.drawImage(overview, ...scene.view);
  const chip = found?.chip && imageOf(object, found.chip, again);
  if (chip) pen.drawImage(chip, ...found.window, found.window[2]);
  pen.strokeStyle = outlineColour(object);
  pen.lineWidth = side / 112;
  traceOutline(pen, object.corners, Boolean(scene.corners));
  pen.stroke();
}
