// Builds elements. Strings only ever become text nodes, so no name can become markup.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @typedef {Record<string, string | number | boolean>} Attributes */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function fill(element, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: (Node | string)[]) => HTMLElement} */
export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Attributes, ...children: (Node | string)[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** As replaceChildren, for lists too long to be arguments. @type {(parent: Element, children: Node[]) => void} */
export function setChildren(parent, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
}

/** @param {number} fraction */
export const cssPercent = (fraction) => `${fraction * 100}%`;

/** A scroll bar changes a width with no event of the window's. @type {(element: Element, draw: () => void) => void} */
export function onNewWidth(element, draw) {
  let width = element.clientWidth;
  new ResizeObserver(() => {
    if (width !== element.clientWidth) requestAnimationFrame(draw);
    width = element.clientWidth;
  }).observe(element);
}
