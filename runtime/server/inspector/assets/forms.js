// Forms and dialogs that do something on the server, and say so in place if it refuses.

import { fill, h, set } from "./dom.js";
import { problem } from "./format.js";
import { tabStorage } from "./storage.js";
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
  // The first click of a double click may have closed a dialog, opened one or removed a row, and
  // so have brought this form under the pointer.
  element.addEventListener("click", (event) => {
    if (event.detail > 1 && /** @type {Element} */ (event.target).closest("button")) {
      event.preventDefault();
    }
  });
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

/**
 * @param {Attributes} attributes
 * @param {Record<string, string>} labels By value.
 */
export const choice = (attributes, labels) =>
  h(
    "select",
    attributes,
    Object.entries(labels).map(([value, label]) => h("option", { value }, label)),
  );

/** @param {...Content} content */
export const buttons = (...content) => h("div", { class: "buttons" }, ...content);

/**
 * @param {string} title
 * @param {...Content} content
 */
export function modal(title, ...content) {
  const heading = h("h2", { tabindex: -1 }, title);
  const element = h("dialog", { class: "modal", "aria-label": title }, heading, ...content);
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  // The first control may be far below the start of what has to be read.
  if (element.scrollTop > 0) {
    heading.focus();
    element.scrollTop = 0;
  }
  return element;
}

/** A dialog is about the page that opened it, and must not outlast that. */
export const closeModals = () =>
  document.querySelectorAll("dialog").forEach((each) => each.matches(".modal") && each.close());

/**
 * Keeps what is typed into a control across a reload. Gives a function that forgets it.
 * @param {HTMLTextAreaElement} control
 * @param {string} name
 */
export function keepDraft(control, name) {
  control.value = tabStorage.get(`draft ${name}`) ?? "";
  control.addEventListener("input", () => tabStorage.set(`draft ${name}`, control.value));
  return () => tabStorage.remove(`draft ${name}`);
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
