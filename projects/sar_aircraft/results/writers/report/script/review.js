// What is on show, and all that the analyst can do to it.

import {
  addObject,
  exists,
  isUnreviewed,
  scenes,
  scoreText,
  shownBounds,
  thresholdText,
} from "report/data.js";
import { Decisions } from "report/decisions.js";
import { showDetails } from "report/details.js";
import { button, byId, counted, number, select } from "report/dom.js";
import { Filters } from "report/filters.js";
import { Gallery } from "report/gallery.js";
import { showProgress } from "report/header.js";
import {
  boundsOf,
  boxHolds,
  centreOf,
  clipped,
  cornersOf,
  cornersOfBounds,
  isTurned,
} from "report/shapes.js";
import { Viewer } from "report/viewer.js";

/** @typedef {import("report/editor.js").Tool} Tool */

const HINTS = {
  pan: "",
  draw: "Drag a box around the object that was missed.",
  edit: "Drag the box, a corner, or the handle that turns it.",
  mark: "Drag around ground on which every object has a right box.",
};

export class Review {
  scene = scenes.find(each => each.name === history.state?.scene) ?? scenes[0];
  /** @type {Item[]} */
  listed = [];
  /** @type {Item | null} */
  picked = null;
  /** @type {Tool} */
  tool = "pan";
  #drawnLabel = 0;
  decisions = new Decisions(
    () => this.#update(),
    () => this.#relist(),
  );
  #filters = new Filters(() => this.#relist());
  #gallery = new Gallery(object => this.#pick(object));
  viewer = new Viewer(
    this.#shown,
    object => this.#pick(object, { move: false }),
    corners => this.useTool(corners),
  );

  constructor() {
    this.#relist();
  }

  get #shown() {
    const { scene, picked, tool } = this;
    const objects = this.listed.filter(object => object.scene === scene);
    return { scene, objects, picked, tool, counts: this.#filters.countsByArea(scene.objects) };
  }

  /** Everything on the page is written from the state, so no part of it can go stale. */
  #update() {
    const { scene, listed, picked } = this;
    select("scene").selectedIndex = scenes.indexOf(scene);
    const size = `${number(scene.width)} × ${number(scene.height)} px`;
    byId("note").textContent = byId("note").title = [scene.time, size, scene.note]
      .filter(Boolean)
      .join(", ");
    const total = this.#filters.candidates(scene).length;
    byId("shown").textContent = total
      ? `${number(listed.length)} of ${number(total)} shown`
      : `Nothing was found${thresholdText && ` with a score of ${thresholdText} or more`}.`;
    const unreviewed = listed.filter(isUnreviewed).length;
    Object.assign(byId("accept-shown"), {
      textContent: unreviewed
        ? `Accept the ${number(unreviewed)} unreviewed`
        : "All shown are reviewed",
      disabled: !unreviewed,
      hidden: !listed.length,
    });
    const below = this.#filters.below(scene).length;
    Object.assign(byId("reject-below"), {
      textContent: `Reject the ${number(below)} under ${scoreText(this.#filters.lowest)}`,
      hidden: !below,
    });
    for (const id of ["draw", "edit", "mark"]) byId(id).ariaPressed = String(this.tool === id);
    byId("complete").ariaPressed = String(this.#isComplete);
    const needsPick = this.tool === "edit" && !picked;
    byId("hint").textContent = needsPick ? "Pick the box to change." : HINTS[this.tool];
    button("undo").disabled = !this.decisions.canUndo;
    this.#filters.showCounts(scene);
    showProgress(this.decisions.isStored);
    showDetails(picked, listed, Boolean(this.#nextScene));
    this.#gallery.update(picked);
    this.viewer.show(this.#shown);
  }

  /**
   * A decision does not call this, so that chips stay in their places while they are reviewed.
   * @param {Item} [also] An object to list, whatever the filters say.
   */
  #relist(also) {
    this.listed = this.#filters.list(this.scene);
    if (also && exists(also) && !this.listed.includes(also)) this.listed.push(also);
    const { picked } = this;
    if (picked?.scene !== this.scene || !this.listed.includes(picked)) this.picked = null;
    this.#gallery.show(this.listed);
    this.#update();
  }

  /** @param {Scene | undefined} scene */
  open(scene) {
    if (!scene) return;
    this.scene = scene;
    this.#relist();
    history.replaceState({ scene: scene.name }, "");
  }

  /** @param {Item | undefined} object */
  #pick(object, { move = true } = {}) {
    if (!object) return;
    [this.picked, this.scene] = [object, object.scene];
    this.#gallery.reveal(object);
    this.#update();
    if (move) this.viewer.goTo(object);
  }

  /** Where Next leads once this scene's list is at its end. An empty scene is not passed over. */
  get #nextScene() {
    const { listed, picked } = this;
    const isAtEnd = picked ? picked === listed.at(-1) : !listed.some(isUnreviewed);
    const listsOneScene = select("scope").value === "scene";
    return isAtEnd && listsOneScene ? scenes[scenes.indexOf(this.scene) + 1] : undefined;
  }

  /** @param {1 | -1} direction */
  step(direction) {
    const { listed, picked } = this;
    if (direction > 0 && this.#nextScene) {
      this.open(this.#nextScene);
      this.#pick(this.listed.find(isUnreviewed));
    } else if (picked) this.#pick(listed[listed.indexOf(picked) + direction]);
    else this.#pick(listed.find(isUnreviewed) ?? listed.at(direction > 0 ? 0 : -1));
  }

  /**
   * With nothing picked, a key only leads on to what is unreviewed: no object is judged unseen.
   * @param {"accepted" | "rejected"} review @param {number} [label]
   */
  decideAndGoOn(review, label) {
    const { listed, picked } = this;
    if (!picked) {
      if (this.#nextScene || listed.some(isUnreviewed)) this.step(1);
    } else if (picked.found) {
      this.picked = null;
      this.decisions.set([picked], { review, label: label ?? picked.label });
      this.#pick(
        listed.slice(listed.indexOf(picked)).find(isUnreviewed) ?? listed.find(isUnreviewed),
      );
    } else if (review === "accepted") {
      this.setType(label ?? picked.label);
    } else {
      this.decisions.set([picked], { review: "deleted" });
      this.#relist();
    }
  }

  /** @param {number} label */
  setType(label) {
    if (!this.picked) return;
    if (!this.picked.found) this.#drawnLabel = label;
    // Typing a name passes through the types that start like it.
    this.decisions.set([this.picked], { review: "accepted", label }, { gesture: "type" });
  }

  clear() {
    const found = this.picked?.found;
    if (!this.picked || !found || isUnreviewed(this.picked)) return;
    const { label, corners } = found;
    this.decisions.set([this.picked], { review: "unreviewed", label, corners });
  }

  acceptShown() {
    this.decisions.set(this.listed.filter(isUnreviewed), { review: "accepted" });
  }

  rejectBelow() {
    this.decisions.set(this.#filters.below(this.scene), { review: "rejected" });
  }

  undo() {
    const step = this.decisions.undo();
    if (!step) return;
    const object = step.marks ? undefined : step.states[0][0];
    const scene = step.marks?.[0] ?? object?.scene ?? this.scene;
    if (!(object && exists(object) && this.listed.includes(object))) this.open(scene);
    if (object && this.listed.includes(object))
      this.#pick(object, { move: object !== this.picked });
  }

  /** A tool that is in use is put down instead. @param {Tool} tool */
  toggle(tool) {
    this.tool = this.tool === tool ? "pan" : tool;
    this.#update();
  }

  /** @param {Point[]} corners @param {string} [gesture] */
  useTool(corners, gesture) {
    const { scene, picked, tool } = this;
    const inside = clipped(corners, shownBounds(scene));
    if (!inside.length) return;
    const bounds = boundsOf(inside);
    if (bounds[2] - bounds[0] < 1 || bounds[3] - bounds[1] < 1) return;
    const box = isTurned(corners) ? corners : cornersOfBounds(bounds);
    if (tool === "mark") this.#mark(bounds);
    else if (tool === "edit" && picked) {
      this.decisions.set([picked], { review: "accepted", corners: box }, { gesture });
    } else if (tool === "draw") {
      const drawn = addObject(scene, box);
      this.tool = "edit";
      this.decisions.set([drawn], { review: "accepted", label: this.#drawnLabel });
      this.#relist(drawn);
      this.#pick(drawn, { move: false });
    }
  }

  /** For the keyboard: a box in the middle of the picture, or a mark on all that is in view. */
  useToolOnView() {
    const { x: cx, y: cy, zoom } = this.viewer.view;
    const side = Math.max(4, Math.round(48 / zoom));
    if (this.tool === "mark") this.useTool(cornersOfBounds(this.viewer.bounds));
    else if (this.tool === "draw") this.useTool(cornersOf({ cx, cy, w: side, h: side, angle: 0 }));
  }

  get #isComplete() {
    return this.scene.marks.some(mark => `${mark}` === `${shownBounds(this.scene)}`);
  }

  toggleComplete() {
    if (this.#isComplete) this.decisions.set([], {}, { marks: [this.scene, []] });
    else this.#mark(shownBounds(this.scene));
  }

  /** The mark accepts what is unreviewed in it, so all of that must be on show. @param {Bounds} mark */
  #mark(mark) {
    const { scene } = this;
    const [corners, shown] = [cornersOfBounds(mark), new Set(this.listed)];
    const open = scene.objects.filter(
      object => isUnreviewed(object) && boxHolds(corners, centreOf(object.corners)),
    );
    const hidden = open.filter(object => !shown.has(object)).length;
    if (hidden) {
      const what = counted(hidden, "unreviewed object");
      byId("hint").textContent = `Not marked: the filters hide ${what} here. Show or reject them.`;
      return;
    }
    this.tool = "pan";
    this.decisions.set(open, { review: "accepted" }, { marks: [scene, [...scene.marks, mark]] });
  }
}
