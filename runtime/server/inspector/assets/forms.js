// Forms and dialogs that do something on the server, and say so in place if it refuses.

import { fill, h, set } from "./dom.js";
import { problem } from "./format.js";
import { visible } from "./text.js";

/** @import { Attributes, Content } from "./dom.js" */
/** @typedef {(values: Record<string, string>) => Promise<unknown>} Action */

/**
 * The values that `act` gets include the name and value of the button that was pressed.
 * @param {Action} act
 * @param {...Content} content
 */
export function form(act, ...content) {
  const refusal = h("p", { class: "refusal", role: "alert" });
  const element = h("form", {}, ...content, refusal);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy === "true") {
      return;
    }
    const values = [...new FormData(element, event.submitter)];
    set(element, { "aria-busy": true });
    fill(refusal);
    try {
      await act(Object.fromEntries(values.map(([name, value]) => [name, String(value)])));
    } catch (error) {
      fill(refusal, visible(problem(error)));
    }
    set(element, { "aria-busy": false });
  });
  return element;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const field = (label, control) =>
  h("label", { class: "field" }, h("span", {}, label), control);

/**
 * @param {string} label
 * @param {Attributes} [attributes]
 */
export const submit = (label, attributes = {}) =>
  h("button", { class: "primary", ...attributes }, label);

/**
 * @param {string} label
 * @param {() => unknown} onclick
 */
export const button = (label, onclick) => h("button", { type: "button", onclick }, label);

/** @param {...Content} content */
export const buttons = (...content) => h("div", { class: "buttons" }, ...content);

/**
 * @param {string} title
 * @param {...Content} content
 */
export function modal(title, ...content) {
  const element = h("dialog", { "aria-label": title }, h("h2", {}, title), ...content);
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * A form in a dialog, which closes once `act` has succeeded.
 * @param {string} title
 * @param {HTMLElement} confirm
 * @param {Action} act
 * @param {...Content} content
 */
export function ask(title, confirm, act, ...content) {
  const close = () => dialog.close();
  const choices = buttons(confirm, button("Close", close));
  const dialog = modal(
    title,
    form((values) => act(values).then(close), ...content, choices),
  );
}

/**
 * @param {Blob} content
 * @param {string} name
 */
export function download(content, name) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
