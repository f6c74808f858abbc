// The small parts that several panels use.

import { connection } from "./api.js";
import { fill, h, set, svg } from "./dom.js";
import { problem } from "./format.js";
import { visible } from "./text.js";

/** @import { Content } from "./dom.js" */

/** @type {Record<string, string>} */
const ICONS = {
  approval: "M8 2l5 2v4c0 3-2 5-5 6-3-1-5-3-5-6V4z",
  back: "M10 3L5 8l5 5",
  cancel: "M4 4l8 8M12 4l-8 8",
  crash: "M9 1.5L3.5 9H8l-1 5.5L12.5 7H8z",
  failure: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  fallback: "M2 5h11l-2.5-2.5M14 11H3l2.5 2.5",
  fold: "M5 2.5l3 3 3-3M2.5 8h11M5 13.5l3-3 3 3",
  fork: "M5 14V2M5 10.5c0-3 6-1.5 6-5V2",
  import: "M8 2v8M5 7l3 3 3-3M3 13.5h10",
  move: "M8 10V2M5 5l3-3 3 3M3 13.5h10",
  pause: "M6 3.5v9M10 3.5v9",
  plus: "M8 3v10M3 8h10",
  recovery: "M13.5 8A5.5 5.5 0 1111.8 4M12.5 1.5v3h-3",
  retry: "M13.5 8A5.5 5.5 0 1111.8 4M12.5 1.5v3h-3",
  signal: "M4 14V2.5h8.5l-2 3 2 3H4",
  snapshot: "M2 5h3l1-2h4l1 2h3v8H2zM8 7a1.8 1.8 0 100 3.6A1.8 1.8 0 008 7",
  step: "M3 8.5l3.5 3.5L13 4.5",
  undo: "M5.5 3L2.5 6l3 3M3 6h7a3.5 3.5 0 010 7H7",
  wait: "M8 2a6 6 0 100 12A6 6 0 008 2M8 5v3l2 1.5",
  withdrawal: "M3 8h10",
};

/** @param {string} name */
export const icon = (name) =>
  svg(
    "svg",
    { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true },
    svg("path", { d: ICONS[name] }),
  );

/** @param {string} status Of a session, or the outcome of a call. */
export const badge = (status) => h("span", { class: `badge ${status}` }, status.replace("_", " "));

/** @param {string} kind */
export function markChip(kind) {
  const name = kind === "approval" ? "decision" : kind; // Questions have this mark too.
  return h("span", { class: `chip ${kind}`, title: name }, icon(kind), h("span", {}, name));
}

/** @param {...Content} content */
export const empty = (...content) => h("p", { class: "empty" }, ...content);

/**
 * @param {string} title
 * @param {...Content} content
 */
export const part = (title, ...content) =>
  h("div", { class: "part" }, h("h3", {}, title), ...content);

/** @param {[string, string | null | false | undefined][]} rows Those with no value are left out. */
export const facts = (rows) =>
  h(
    "dl",
    { class: "facts" },
    rows.map(([name, value]) =>
      value ? [h("dt", {}, visible(name)), h("dd", {}, visible(value))] : [],
    ),
  );

/**
 * @param {string[]} headings
 * @param {Content[][]} rows A cell that is a list is text that may wrap. Any other stays whole.
 */
export function table(headings, rows) {
  const head = headings.map((heading) => h("th", { scope: "col" }, heading));
  /** @type {(cell: Content, column: number) => HTMLElement} */
  const data = (cell, column) =>
    h(
      "td",
      { class: Array.isArray(cell) ? undefined : "whole", "data-heading": headings[column] },
      cell,
    );
  const body = rows.map((cells) => h("tr", {}, cells.map(data)));
  return h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
}

/**
 * What it holds is made when it is first opened.
 * @param {Content} summary
 * @param {() => Content} content
 * @param {boolean} [open]
 */
export function disclosure(summary, content, open = false) {
  const body = h("div");
  const element = h("details", { open }, h("summary", {}, summary), body);
  element.addEventListener("toggle", () => fill(body, content()), { once: true });
  return element;
}

/**
 * Gives a function that fills `element` with what has to be fetched. The latest call wins, and what
 * was there stays until then, so that stepping through turns does not flicker.
 * @param {HTMLElement} element
 */
export function loader(element) {
  let latest = new AbortController();
  /** @param {(signal: AbortSignal) => Promise<Content>} make */
  return async function load(make) {
    latest.abort();
    latest = new AbortController();
    const { signal } = latest;
    set(element, { "aria-busy": true });
    if (!element.hasChildNodes()) {
      fill(element, empty("Loading…"));
    }
    const content = await make(signal).catch((error) => {
      const retry = () => load(make);
      connection.addEventListener("restored", retry, { signal });
      const button = h("button", { onclick: retry }, "Try again");
      return h("p", { class: "empty error", role: "alert" }, visible(problem(error)), button);
    });
    if (!signal.aborted) {
      set(fill(element, content), { "aria-busy": false });
    }
  };
}

/**
 * Where a key moves a position from 0 to `last`, if it does.
 * @param {KeyboardEvent} event
 * @param {number} position
 * @param {number} last
 * @param {Record<string, number>} steps By the name of the key.
 */
export function moved(event, position, last, steps) {
  const step = { Home: -Infinity, End: Infinity, ...steps }[event.key];
  if (step === undefined || last < 0 || event.altKey || event.ctrlKey || event.metaKey) {
    return undefined;
  }
  event.preventDefault();
  return Math.max(0, Math.min(last, position + step));
}
