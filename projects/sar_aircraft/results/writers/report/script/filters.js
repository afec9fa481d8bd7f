// The filters by type, area, score and review state, and the counts that follow them.

import {
  areaOf,
  classes,
  colourOf,
  exists,
  hundredths,
  isKept,
  isUnreviewed,
  objects,
  scenes,
  scoreOf,
  scoreText,
  thresholdText,
} from "report/data.js";
import { add, byId, input, number, select } from "report/dom.js";

const areas = [...new Set(scenes.flatMap(scene => scene.areas.map(([name]) => name)))].sort();

export class Filters {
  /** @type {Set<number>} */
  #hidden = new Set();

  /** @param {() => void} onChange */
  constructor(onChange) {
    classes.forEach((name, label) => {
      const row = add(byId("types"), "tr");
      const cell = add(row, "td");
      const text = add(cell, "label");
      text.style.color = colourOf(label);
      const box = add(text, "input", { type: "checkbox", checked: true, autocomplete: "off" });
      box.onchange = () => {
        this.#hidden[box.checked ? "delete" : "add"](label);
        onChange();
      };
      text.append(" ", name, " ");
      if (classes.length > 1 && label < 9) add(cell, "kbd", { textContent: String(label + 1) });
      add(row, "td");
      add(row, "td");
    });
    for (const _ of areas) add(select("area"), "option");
    select("area").hidden = !areas.length;
    const lowest = objects.reduce(
      (least, object) => Math.min(least, scoreOf(object)),
      Number(thresholdText || 1),
    );
    input("score").min = input("score").value = scoreText(hundredths(lowest));
    input("score").oninput = onChange;
    for (const id of ["order", "state", "scope", "area"]) byId(id).onchange = onChange;
    byId("filters").hidden = !objects.length;
    document.body.classList.toggle("one-scene", scenes.length === 1);
  }

  /** In hundredths. */
  get lowest() {
    return Math.round(100 * input("score").valueAsNumber);
  }

  /** @returns {string | undefined} */
  get area() {
    return areas[select("area").selectedIndex - 1];
  }

  /** @param {Item[]} some */
  #ofShownTypes(some) {
    return some.filter(object => exists(object) && !this.#hidden.has(object.label));
  }

  /** @param {Item[]} some */
  #inArea(some) {
    const { area } = this;
    return area === undefined ? some : some.filter(object => areaOf(object) === area);
  }

  /** @param {Item[]} some */
  #passing(some) {
    const { lowest } = this;
    return this.#ofShownTypes(some).filter(object => hundredths(scoreOf(object)) >= lowest);
  }

  /**
   * The objects that the list is drawn from.
   * @param {Scene} scene
   */
  candidates(scene) {
    return (select("scope").value === "all" ? objects : scene.objects).filter(exists);
  }

  /**
   * The unreviewed objects that only the score filter hides.
   * @param {Scene} scene
   */
  below(scene) {
    const { lowest } = this;
    return this.#inArea(this.#ofShownTypes(this.candidates(scene))).filter(
      object => isUnreviewed(object) && hundredths(scoreOf(object)) < lowest,
    );
  }

  /** @param {Scene} scene */
  list(scene) {
    const state = select("state").value;
    const direction = Number(select("order").value);
    return this.#inArea(this.#passing(this.candidates(scene)))
      .filter(object => !state || object.review === state)
      .sort((first, second) => direction * (scoreOf(first) - scoreOf(second)));
  }

  /**
   * The count in each area, by the filters of type and score.
   * @param {Item[]} some
   */
  countsByArea(some) {
    /** @type {Map<string | null, number>} */
    const counts = new Map();
    for (const area of this.#passing(some).filter(isKept).map(areaOf)) {
      counts.set(area, (counts.get(area) ?? 0) + 1);
    }
    return counts;
  }

  /** @param {Scene} scene */
  showCounts(scene) {
    byId("score-text").textContent = scoreText(this.lowest);
    [scene.objects, objects].forEach((some, column) => {
      const kept = this.#inArea(this.#passing(some)).filter(isKept);
      const counts = classes.map(() => 0);
      for (const object of kept) counts[object.label] += 1;
      counts.forEach((count, label) => {
        const cell = byId("types").children[label].children[column + 1];
        cell.textContent = this.#hidden.has(label) ? "hidden" : number(count);
      });
      byId("total").children[column + 1].textContent = number(kept.length);
    });
    if (!areas.length) return;
    const byArea = this.countsByArea(this.candidates(scene));
    const inScope = select("scope").value === "all" ? areas : scene.areas.map(([name]) => name);
    areas.forEach((name, index) => {
      const count = inScope.includes(name) ? number(byArea.get(name) ?? 0) : "not searched";
      select("area").options[index + 1].textContent = `${name} (${count})`;
    });
  }
}
