// The analyst's changes: making them, undoing them, and keeping them in the browser's storage.

import { addObject, digest, isEdited, objects, scenes } from "report/data.js";

const STORAGE_KEY = `sar-aircraft-review:2:${digest}`;
/** @type {Review[]} */
const REVIEWS = ["unreviewed", "accepted", "rejected", "deleted"];

/**
 * @typedef {object} Stored
 * @property {number[]} codes Each object's type and review, as one number.
 * @property {[index: number, scene: number, corners: Point[]][]} boxes Those drawn or changed.
 * @property {Bounds[][]} marks Each scene's.
 */

/**
 * @typedef {object} Step
 * @property {[Item, State][]} states
 * @property {[Scene, Bounds[]]} [marks]
 * @property {string} [gesture] Steps of one gesture on one object are undone together.
 */

/** @param {State} state */
export const encoded = ({ review, label }) => REVIEWS.length * label + REVIEWS.indexOf(review);

/** @type {(object: Item) => State} */
const stateOf = ({ review, label, corners }) => ({ review, label, corners });

export class Decisions {
  /** @type {Step[]} */
  #history = [];
  #onChange;
  isStored = true;

  /** @param {() => void} onChange @param {() => void} onLoad */
  constructor(onChange, onLoad) {
    this.#onChange = onChange;
    this.#load();
    this.#usingStorage(() => {
      localStorage.setItem(`${STORAGE_KEY}:trial`, "1");
      localStorage.removeItem(`${STORAGE_KEY}:trial`);
    });
    // The report may be open in a second tab, whose decisions this one must not write over.
    const reload = () => {
      this.#load();
      onLoad();
    };
    addEventListener("storage", event => event.key === STORAGE_KEY && reload());
    addEventListener("pageshow", event => event.persisted && this.isStored && reload());
    addEventListener("beforeunload", event => {
      if (!this.isStored && this.canUndo) event.preventDefault();
    });
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  /**
   * However many objects it covers, this is one step to undo.
   * @param {Item[]} some
   * @param {Partial<State>} change
   * @param {Omit<Step, "states">} more
   */
  set(some, change, { marks, gesture } = {}) {
    const isSame = some.every(
      object => !change.corners && encoded({ ...object, ...change }) === encoded(object),
    );
    if (isSame && !marks) return;
    const last = this.#history.at(-1);
    if (!(gesture && last?.gesture === gesture && last.states[0][0] === some[0])) {
      this.#history.push({
        states: some.map(object => [object, stateOf(object)]),
        marks: marks && [marks[0], marks[0].marks],
        gesture,
      });
    }
    this.#apply({ states: some.map(object => [object, { ...stateOf(object), ...change }]), marks });
  }

  /** Returns the step that was taken back. */
  undo() {
    const step = this.#history.pop();
    if (step) this.#apply(step);
    return step;
  }

  /** @param {Step} step */
  #apply({ states, marks }) {
    for (const [object, state] of states) Object.assign(object, state);
    if (marks) marks[0].marks = marks[1];
    /** @type {Stored} */
    const stored = { codes: objects.map(encoded), boxes: [], marks: scenes.map(s => s.marks) };
    objects.forEach((object, index) => {
      if (isEdited(object))
        stored.boxes.push([index, scenes.indexOf(object.scene), object.corners]);
    });
    this.#usingStorage(() => localStorage.setItem(STORAGE_KEY, JSON.stringify(stored)));
    this.#onChange();
  }

  #load() {
    this.#usingStorage(() => {
      /** @type {Stored | null} */
      const stored = JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "null");
      if (!stored) return;
      for (const object of objects) object.corners = object.found?.corners ?? object.corners;
      for (const [index, scene, corners] of stored.boxes) {
        (objects[index] ?? addObject(scenes[scene], corners)).corners = corners;
      }
      stored.codes.forEach((code, index) => {
        objects[index].review = REVIEWS[code % REVIEWS.length];
        objects[index].label = Math.floor(code / REVIEWS.length);
      });
      scenes.forEach((scene, index) => {
        scene.marks = stored.marks[index];
      });
    });
  }

  /** @param {() => void} action */
  #usingStorage(action) {
    try {
      action();
      this.isStored = true;
    } catch {
      this.isStored = false;
    }
  }
}
