// The list of chips. Only a stretch of it is in the page, so that a very long list stays quick.

import { captionOf } from "report/data.js";
import { encoded } from "report/decisions.js";
import { add, byId } from "report/dom.js";
import { outlineColour, paintChip } from "report/drawing.js";

const PAGE = 120;

class Chip {
  button = Object.assign(document.createElement("button"), { className: "chip" });
  #canvas = add(this.button, "canvas", { width: 168, height: 168 });
  #caption = add(this.button, "span", { className: "caption" });
  #painted = "";
  #object;

  /** @param {Item} object @param {(object: Item) => void} onPick */
  constructor(object, onPick) {
    this.#object = object;
    this.button.onclick = () => onPick(object);
    this.paint();
  }

  paint() {
    const object = this.#object;
    const state = `${encoded(object)} ${object.corners}`;
    if (state === this.#painted) return;
    this.#painted = state;
    this.button.dataset.review = object.review;
    this.button.title = this.button.ariaLabel = `${captionOf(object)}, ${object.review}`;
    this.#caption.textContent = captionOf(object);
    this.#caption.style.color = outlineColour(object);
    paintChip(this.#canvas, object);
  }
}

export class Gallery {
  /** @type {Item[]} */
  #listed = [];
  #first = 0;
  #end = 0;
  /** @type {Map<Item, Chip>} */
  #chips = new Map();
  #onPick;

  /** @param {(object: Item) => void} onPick */
  constructor(onPick) {
    this.#onPick = onPick;
    // The focus moves to the nearest new chip, as Tab would otherwise pass them all by.
    byId("more").onclick = () => {
      const nearest = this.#listed[this.#end];
      this.#cover(this.#first, this.#end + PAGE);
      this.#chips.get(nearest)?.button.focus();
    };
    byId("earlier").onclick = () => {
      const nearest = this.#listed[this.#first - 1];
      this.#cover(this.#first - PAGE, this.#end);
      this.#chips.get(nearest)?.button.focus();
    };
  }

  /** @param {Item[]} listed */
  show(listed) {
    this.#listed = listed;
    this.#startAt(0);
    byId("list").scrollTop = 0;
  }

  /** @param {Item | null} picked */
  update(picked) {
    for (const [object, chip] of this.#chips) {
      chip.button.ariaCurrent = String(object === picked);
      chip.paint();
    }
  }

  /** @param {Item} object */
  reveal(object) {
    const index = this.#listed.indexOf(object);
    const hasFocus = byId("gallery").contains(document.activeElement);
    if (index === this.#end) this.#cover(this.#first, this.#end + PAGE);
    else if (!this.#chips.has(object)) this.#startAt(index - (index % PAGE));
    const chip = this.#chips.get(object)?.button;
    if (hasFocus) chip?.focus({ preventScroll: true });
    chip?.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} index */
  #startAt(index) {
    byId("gallery").replaceChildren();
    this.#chips.clear();
    this.#first = this.#end = index;
    this.#cover(index, index + PAGE);
  }

  /** @param {number} from @param {number} to */
  #cover(from, to) {
    const [first, end] = [Math.max(from, 0), Math.min(to, this.#listed.length)];
    /** @param {Item} object */
    const buttonOf = object => {
      const chip = new Chip(object, this.#onPick);
      this.#chips.set(object, chip);
      return chip.button;
    };
    byId("gallery").prepend(...this.#listed.slice(first, this.#first).map(buttonOf));
    byId("gallery").append(...this.#listed.slice(this.#end, end).map(buttonOf));
    [this.#first, this.#end] = [first, end];
    byId("earlier").hidden = first === 0;
    byId("more").hidden = end === this.#listed.length;
  }
}
