// The scene's picture: moving it, zooming it, and clicking or dragging in it.

import { windowOf } from "report/data.js";
import { canvas, penOf } from "report/dom.js";
import { dragFrom, isDeliberate } from "report/editor.js";
import { paint } from "report/painting.js";
import { boxHolds, centreOf, distance } from "report/shapes.js";

// A pointer that moves fewer of the screen's pixels than this has clicked.
const CLICK = 5;

/** @type {(value: number, most: number) => number} */
const within = (value, most) => Math.min(Math.max(value, 0), most);

export class Viewer {
  /** The scene's point at the centre, and the screen's pixels for each of its own. */
  view = { x: 0, y: 0, zoom: 1 };
  #canvas = canvas("map");
  #shown;
  /** @type {Point[] | null} */
  #dragged = null;
  #isFitted = true;
  #isDrawPending = false;

  /**
   * @param {import("report/painting.js").Shown} shown
   * @param {(object: Item) => void} onPick
   * @param {(corners: Point[]) => void} onBox Gets the box that a tool has made.
   */
  constructor(shown, onPick, onBox) {
    this.#shown = shown;
    this.#followPointers(onPick, onBox);
    /** @param {WheelEvent} event */
    const onWheel = event => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), this.#pointAt(event));
    };
    this.#canvas.addEventListener("wheel", onWheel, { passive: false });
    new ResizeObserver(() => (this.#isFitted ? this.fit() : this.redraw())).observe(this.#canvas);
  }

  /** @param {import("report/painting.js").Shown} shown */
  show(shown) {
    const isNewScene = shown.scene !== this.#shown.scene;
    this.#shown = shown;
    this.#canvas.dataset.tool = shown.tool;
    if (isNewScene) this.fit();
    this.redraw();
  }

  fit() {
    const [x, y, width, height] = this.#shown.scene.view;
    this.#moveTo(x + width / 2, y + height / 2, this.#fittingZoom);
    this.#isFitted = true;
  }

  /** @param {Item} object */
  goTo(object) {
    const [x, y, side] = windowOf(object);
    const filling = Math.min(this.#canvas.clientWidth, this.#canvas.clientHeight) / side;
    const zoom = Math.max(filling / 2.2, Math.min(this.#fittingZoom, filling));
    this.#moveTo(x + side / 2, y + side / 2, zoom);
  }

  /** In pixels of the screen. @param {number} right @param {number} down */
  panBy(right, down) {
    const { x, y, zoom } = this.view;
    this.#moveTo(x + right / zoom, y + down / zoom, zoom);
  }

  /** @param {number} factor @param {Point} about */
  zoomBy(factor, about = [this.view.x, this.view.y]) {
    const [x, y] = about;
    const zoom = Math.min(32, Math.max(this.#fittingZoom / 2, this.view.zoom * factor));
    const kept = this.view.zoom / zoom;
    this.#moveTo(x + (this.view.x - x) * kept, y + (this.view.y - y) * kept, zoom);
  }

  /** What is in view. @returns {Bounds} */
  get bounds() {
    const { clientWidth, clientHeight } = this.#canvas;
    const end = this.#pointAt({ offsetX: clientWidth, offsetY: clientHeight });
    return [...this.#pointAt({ offsetX: 0, offsetY: 0 }), ...end];
  }

  redraw = () => {
    if (this.#isDrawPending) return;
    this.#isDrawPending = true;
    requestAnimationFrame(() => {
      this.#isDrawPending = false;
      this.#draw();
    });
  };

  get #fittingZoom() {
    const [, , width, height] = this.#shown.scene.view;
    return Math.min(this.#canvas.clientWidth / width, this.#canvas.clientHeight / height);
  }

  /** @param {number} x @param {number} y @param {number} zoom */
  #moveTo(x, y, zoom) {
    const { width, height } = this.#shown.scene;
    this.view = { x: within(x, width), y: within(y, height), zoom };
    this.#isFitted = false;
    this.redraw();
  }

  /** @param {{offsetX: number, offsetY: number}} event @returns {Point} */
  #pointAt({ offsetX, offsetY }) {
    const { x, y, zoom } = this.view;
    const { clientWidth, clientHeight } = this.#canvas;
    return [x + (offsetX - clientWidth / 2) / zoom, y + (offsetY - clientHeight / 2) / zoom];
  }

  /**
   * One pointer uses the tool or drags the picture, two pinch it, and a click picks.
   * @param {(object: Item) => void} onPick @param {(corners: Point[]) => void} onBox
   */
  #followPointers(onPick, onBox) {
    const element = this.#canvas;
    /** @type {Map<number, Point>} */
    const pointers = new Map();
    /** @type {import("report/editor.js").Drag | null} */
    let drag = null;
    let travelled = 0;
    element.onpointerdown = event => {
      const { tool, picked } = this.#shown;
      const usesTool = !pointers.size && event.button === 0;
      drag = usesTool ? dragFrom(tool, picked, this.#pointAt(event), 1 / this.view.zoom) : null;
      this.#dragged = null;
      travelled = 0;
      pointers.set(event.pointerId, [event.clientX, event.clientY]);
      element.setPointerCapture(event.pointerId);
    };
    element.onpointermove = event => {
      const before = pointers.get(event.pointerId);
      if (!before) return;
      const other = [...pointers.values()].find(each => each !== before);
      /** @type {Point} */
      const now = [event.clientX, event.clientY];
      pointers.set(event.pointerId, now);
      travelled += distance(now, before);
      if (drag) {
        this.#dragged = drag(this.#pointAt(event));
        return this.redraw();
      }
      this.panBy((before[0] - now[0]) / pointers.size, (before[1] - now[1]) / pointers.size);
      if (other) this.zoomBy(distance(now, other) / (distance(before, other) || 1));
    };
    element.onpointerup = element.onpointercancel = event => {
      const corners = event.type === "pointerup" && travelled >= CLICK ? this.#dragged : null;
      pointers.delete(event.pointerId);
      drag = this.#dragged = null;
      if (corners && isDeliberate(corners, 1 / this.view.zoom)) onBox(corners);
      this.redraw();
    };
    element.onclick = event => {
      const hit = travelled < CLICK && this.#objectAt(this.#pointAt(event));
      if (hit) onPick(hit);
    };
  }

  /**
   * Of the boxes at a point, the one with the nearest centre, so that one within another is found.
   * @param {Point} point
   */
  #objectAt(point) {
    /** @param {Item} object */
    const gap = object => distance(centreOf(object.corners), point);
    return this.#shown.objects
      .filter(object => boxHolds(object.corners, point, CLICK / this.view.zoom))
      .sort((first, second) => gap(first) - gap(second))[0];
  }

  #draw() {
    const element = this.#canvas;
    const [pen, { zoom }, { bounds, redraw }] = [penOf(element), this.view, this];
    element.width = element.clientWidth * devicePixelRatio;
    element.height = element.clientHeight * devicePixelRatio;
    pen.scale(zoom * devicePixelRatio, zoom * devicePixelRatio);
    pen.translate(-bounds[0], -bounds[1]);
    paint(this.#shown, { pen, bounds, pixel: 1 / zoom, dragged: this.#dragged, redraw });
  }
}
