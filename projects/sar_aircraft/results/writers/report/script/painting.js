// One frame of the scene's picture: its pixels, its ground and its boxes.

import { captionOf, shownBounds, windowOf } from "report/data.js";
import { number } from "report/dom.js";
import { imageOf, outlineColour, traceOutline } from "report/drawing.js";
import { handlesOf } from "report/editor.js";
import { between, boundsOf, cornersOfBounds, pathOf, polygonsOf } from "report/shapes.js";

/**
 * @typedef {object} Shown
 * @property {Scene} scene
 * @property {Item[]} objects
 * @property {Item | null} picked
 * @property {import("report/editor.js").Tool} tool
 * @property {Map<string | null, number>} counts Of each area.
 */

/**
 * @typedef {object} Frame
 * @property {CanvasRenderingContext2D} pen It draws in the scene's pixels.
 * @property {Bounds} bounds What is in view.
 * @property {number} pixel The scene's pixels in one of the screen's.
 * @property {Point[] | null} dragged The box that a drag is making.
 * @property {() => void} redraw
 */

const [AREA_COLOUR, MARK_COLOUR] = ["#6cb6ff", "#46c98b"];

/** @param {Shown} shown @param {Frame} frame */
export function paint(shown, frame) {
  const [left, top, right, bottom] = frame.bounds;
  const inView = shown.objects.filter(object => {
    const [x, y, side] = windowOf(object);
    return x < right && y < bottom && x + side > left && y + side > top;
  });
  paintPixels(shown.scene, inView, frame);
  paintGround(shown, frame);
  paintOutlines(shown, inView, frame);
  paintPicked(shown, frame);
  for (const object of shown.picked ? [] : inView) {
    const [x1, y1, x2] = boundsOf(object.corners);
    if (x2 - x1 >= 44 * frame.pixel)
      write(frame, captionOf(object), [x1, y1], outlineColour(object));
  }
}

/**
 * A large scene's overview is coarse, so chips are laid over it once the zoom shows that.
 * @param {Scene} scene @param {Item[]} inView @param {Frame} frame
 */
function paintPixels(scene, inView, { pen, pixel, redraw }) {
  const overview = imageOf(scene, scene.overview, redraw);
  if (!overview) return;
  pen.drawImage(overview, ...scene.view);
  const detail = overview.width / scene.view[2];
  if (detail === 1 || 1 / pixel < 1.5 * detail) return;
  for (const object of inView) {
    const { found } = object;
    const chip = found?.chip && imageOf(object, found.chip, redraw);
    if (chip && chip.width / found.window[2] > detail) {
      pen.drawImage(chip, ...found.window, found.window[2]);
    }
  }
}

/**
 * Ground that was not searched is dimmed and hatched.
 * @param {Shown} shown @param {Frame} frame
 */
function paintGround({ scene, counts }, frame) {
  const { pen, pixel, bounds } = frame;
  if (scene.searched_area) {
    const rings = [cornersOfBounds(shownBounds(scene)), ...polygonsOf(scene.searched_area).flat()];
    const [left, top, right, bottom] = bounds;
    const height = bottom - top;
    pen.save();
    pen.clip(pathOf(rings), "evenodd");
    pen.fillStyle = "#14171caa";
    pen.fillRect(left, top, right - left, height);
    pen.beginPath();
    for (let x = left - height; x < right; x += 14 * pixel) {
      pen.moveTo(x, bottom);
      pen.lineTo(x + height, top);
    }
    stroke(frame, "#9aa4b244", 1);
    pen.restore();
  }
  for (const [name, outline] of scene.areas) {
    const rings = polygonsOf(outline).flat();
    if (!rings.length) continue;
    stroke(frame, AREA_COLOUR, 1.5, pathOf(rings));
    const [x, y] = rings[0].reduce((best, each) =>
      each[0] + each[1] < best[0] + best[1] ? each : best,
    );
    const text = `${name}: ${number(counts.get(name) ?? 0)}`;
    write(frame, text, [x + 6 * pixel, y + 22 * pixel], AREA_COLOUR);
  }
  for (const mark of scene.marks) {
    stroke(frame, MARK_COLOUR, 3, pathOf([cornersOfBounds(mark)]));
    write(frame, "✓ fully reviewed", [mark[0] + 6 * pixel, mark[3] - 2 * pixel], MARK_COLOUR);
  }
}

/**
 * Boxes are stroked a colour at a time, which keeps a hundred thousand of them quick.
 * @param {Shown} shown @param {Item[]} inView @param {Frame} frame
 */
function paintOutlines({ scene, picked }, inView, frame) {
  const { pen, pixel } = frame;
  /** @type {Map<string, Path2D>} */
  const paths = new Map();
  pen.globalAlpha = picked ? 0.6 : 1;
  for (const object of inView.filter(each => each !== picked)) {
    const colour = outlineColour(object);
    const [x, y, side] = windowOf(object);
    const path = paths.get(colour) ?? new Path2D();
    paths.set(colour, path);
    // A box that would be too small to see is drawn as a dot.
    if (side < 6 * pixel) {
      pen.fillStyle = colour;
      pen.fillRect(x + side / 2 - 2 * pixel, y + side / 2 - 2 * pixel, 4 * pixel, 4 * pixel);
    } else traceOutline(path, object.corners, Boolean(scene.corners));
  }
  for (const [colour, path] of paths) stroke(frame, colour, 1.5, path);
  pen.globalAlpha = 1;
}

/** @param {Shown} shown @param {Frame} frame */
function paintPicked({ scene, picked, tool }, frame) {
  const { pen, pixel, dragged } = frame;
  if (dragged && tool !== "edit") {
    stroke(frame, tool === "mark" ? MARK_COLOUR : "#fff", 2, pathOf([dragged]));
  }
  if (!picked) return;
  const corners = (tool === "edit" && dragged) || picked.corners;
  pen.beginPath();
  traceOutline(pen, corners, Boolean(scene.corners));
  stroke(frame, "#fff", tool === "edit" ? 1.5 : 2.5);
  const [x1, y1] = boundsOf(corners);
  if (tool !== "edit") return write(frame, captionOf(picked), [x1, y1], "#fff");
  const handles = handlesOf(corners, pixel);
  stroke(frame, "#fff", 1, pathOf([[between(corners[0], corners[1]), handles[4]]]));
  pen.fillStyle = "#fff";
  for (const handle of handles) {
    pen.beginPath();
    pen.arc(...handle, 5 * pixel, 0, 2 * Math.PI);
    pen.fill();
    stroke(frame, "#000", 1);
  }
}

/** @type {(frame: Frame, colour: string, width: number, path?: Path2D) => void} */
function stroke({ pen, pixel }, colour, width, path) {
  pen.strokeStyle = colour;
  pen.lineWidth = width * pixel;
  if (path) pen.stroke(path);
  else pen.stroke();
}

/**
 * Text just above a point, whose size does not follow the zoom.
 * @type {(frame: Frame, text: string, point: Point, colour: string) => void}
 */
function write({ pen, pixel }, text, point, colour) {
  pen.save();
  pen.translate(...point);
  pen.scale(pixel, pixel);
  Object.assign(pen, { font: "12px system-ui", lineWidth: 3, lineJoin: "round" });
  Object.assign(pen, { strokeStyle: "#000", fillStyle: colour });
  pen.strokeText(text, 0, -6);
  pen.fillText(text, 0, -6);
  pen.restore();
}
