// The page's elements. Users' text only ever enters the page as text.

/**
 * @template {HTMLElement} T
 * @param {new () => T} type
 * @returns {(id: string) => T}
 */
const finder = type => id => {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new TypeError(`The page lacks #${id}.`);
  return element;
};

export const byId = finder(HTMLElement);
export const button = finder(HTMLButtonElement);
export const canvas = finder(HTMLCanvasElement);
export const input = finder(HTMLInputElement);
export const select = finder(HTMLSelectElement);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent
 * @param {Tag} tag
 * @param {object} properties
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/** @param {HTMLCanvasElement} element */
export const penOf = element => /** @type {CanvasRenderingContext2D} */ (element.getContext("2d"));

/** @param {number} count */
export const number = count => count.toLocaleString("en");

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
