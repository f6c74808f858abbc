// Builds elements. A string only ever becomes a text node or the value of an attribute.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Content */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @param {Element} element
 * @param {Attributes} attributes A function is a listener, under "on" and the event's name.
 */
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name.slice(2), value);
    } else if (value === undefined || (value === false && !name.startsWith("aria-"))) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, String(value));
    }
  }
}

/**
 * Replaces what an element holds. False, null and empty strings are left out.
 * @template {Element} T
 * @param {T} element
 * @param {...Content} content
 */
export function fill(element, ...content) {
  const nodes = document.createDocumentFragment();
  for (const leaf of content.flat(2)) {
    if (leaf || leaf === 0) {
      nodes.append(leaf instanceof Node ? leaf : String(leaf));
    }
  }
  element.replaceChildren(nodes);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Content} content
 */
export function h(tag, attributes = {}, ...content) {
  const element = document.createElement(tag);
  set(element, attributes);
  return fill(element, ...content);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...Content} content
 */
export function svg(tag, attributes = {}, ...content) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  set(element, attributes);
  return fill(element, ...content);
}

/**
 * Gives a function that shows a list in `parent`. An item that has not changed keeps its element,
 * and so its focus, its selection and what was typed into it.
 * @template Item
 * @param {HTMLElement} parent
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => HTMLElement} render
 * @returns {(items: Item[]) => void}
 */
export function keyed(parent, keyOf, render) {
  /** @type {Map<string, {value: string, element: HTMLElement}>} */
  let shown = new Map();
  return (items) => {
    const focus = document.activeElement;
    const focused = [...shown].find(([, old]) => old.element.contains(focus))?.[0];
    const before = shown;
    shown = new Map();
    for (const item of items) {
      const old = before.get(keyOf(item));
      const value = JSON.stringify(item);
      shown.set(keyOf(item), old?.value === value ? old : { value, element: render(item) });
    }
    before.forEach((old, key) => shown.get(key) !== old && old.element.remove());
    let next = parent.firstChild;
    for (const { element } of shown.values()) {
      if (element === next) {
        next = element.nextSibling;
      } else {
        parent.insertBefore(element, next);
      }
    }
    if (focused !== undefined && document.activeElement !== focus) {
      // Where the item has gone, the keyboard goes on from its list.
      const control = shown.get(focused)?.element.querySelector("a, button");
      (control instanceof HTMLElement ? control : parent).focus({ preventScroll: true });
    }
  };
}
