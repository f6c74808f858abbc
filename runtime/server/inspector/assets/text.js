// Shows what came from a session. A character that would hide, or reorder its neighbours, is
// replaced by its code.

import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { isObject, stringify } from "./json.js";

// Prose keeps the joiners and spaces that scripts and emoji need.
const OBEYED = /((?:(?![\n\t]|\r\n)[\p{Cc}\p{Bidi_Control}\u2028\u2029\u{e0000}-\u{e007f}])+)/u;
const UNSEEN = /((?:(?![\n ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}])+)/u;

const PREVIEW_LENGTH = 3000;

/** @param {string} characters */
const escapes = (characters) =>
  characters.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

/**
 * @param {string} text
 * @param {RegExp} pattern
 */
const reveal = (text, pattern) =>
  text
    .split(pattern)
    .map((part, index) => (index % 2 ? h("mark", { class: "code" }, escapes(part)) : part));

/** @param {string} text */
export const visible = (text) => reveal(text, OBEYED);

/**
 * For what a person approves: nothing in it is invisible but spaces and line ends.
 * @param {string} text
 */
export const exact = (text) => reveal(text, UNSEEN);

/**
 * JSON for an editor, which cannot mark a character. The escapes mean the same to a parser.
 * @param {unknown} value
 */
export const editable = (value) => stringify(value).replace(new RegExp(UNSEEN, "gu"), escapes);

/**
 * Only the start of a long text is laid out until the rest is asked for.
 * @param {string} text
 * @param {string} [style]
 */
export function block(text, style = "prose") {
  const element = h("div", { class: `block ${style}` });
  if (text.length <= PREVIEW_LENGTH * 1.5) {
    return fill(element, visible(text));
  }
  const expand = () => {
    fill(element, visible(text)).tabIndex = -1;
    element.focus({ preventScroll: true });
  };
  const label = `Show all ${count(text.length, "character")}`;
  const more = h("button", { class: "more", onclick: expand }, label);
  return fill(element, visible(text.slice(0, PREVIEW_LENGTH)), "…", more);
}

/**
 * Arguments or variables, by name. Strings are as they read, and other values are JSON.
 * @param {unknown} value
 * @param {(text: string, style: string) => Node} [show]
 */
export function members(value, show = block) {
  /** @param {unknown} item */
  const shown = (item) =>
    typeof item === "string" ? show(item, "mono string") : show(stringify(item), "mono literal");
  if (!isObject(value) || Object.keys(value).length === 0) {
    return shown(value);
  }
  const rows = Object.entries(value).map(([name, item]) => [
    h("dt", { class: "mono" }, exact(name)),
    h("dd", {}, shown(item)),
  ]);
  return h("dl", { class: "facts" }, rows);
}
