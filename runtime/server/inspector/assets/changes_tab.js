// How the steps, variables and files differ between two turns.

import { get, sessionPath } from "./api.js";
import { fill, h } from "./dom.js";
import { count, progressOf } from "./format.js";
import { download, form } from "./forms.js";
import { stringify } from "./json.js";
import { hunks } from "./line_diff.js";
import { visible } from "./text.js";
import { badge, disclosure, empty, loader, part } from "./widgets.js";

/** @import { Line } from "./line_diff.js" */
/** @typedef {{id: string, name: string, path: string, change: string, from: any, to: any}} Change */

const FIRST_LINES = 400;
const OPEN_AT_FIRST = 5;

/** @param {Line | undefined} line Nothing stands for the lines between two hunks. */
function lineElement(line) {
  if (!line) {
    return h("tr", { class: "gap" }, h("td", { colspan: 4 }, "⋯"));
  }
  const { sign, text, before, after } = line;
  const ending = !text.endsWith("\n") && h("span", { class: "muted" }, " (no line end)");
  // Alone, a carriage return is shown, and a change of line ends would otherwise look like none.
  const cells = [before, after, sign, [...visible(text.replace(/\n$/, "")), ending]];
  const style = { "+": "added", "-": "removed", " ": undefined }[sign];
  return h(
    "tr",
    { class: style },
    cells.map((cell) => h("td", {}, cell)),
  );
}

/**
 * @param {string} before
 * @param {string} after
 */
function diffElement(before, after) {
  const lines = hunks(before, after)
    .flatMap((hunk) => [undefined, ...hunk])
    .slice(1);
  if (lines.length === 0) {
    return h("p", { class: "muted" }, "No line differs.");
  }
  const body = h("tbody", {}, lines.slice(0, FIRST_LINES).map(lineElement));
  const more = h("button", { class: "more" }, `Show all ${count(lines.length, "line")}`);
  more.addEventListener("click", () => {
    fill(body, lines.map(lineElement));
    more.remove();
  });
  return h("div", {}, h("table", { class: "diff mono" }, body), lines.length > FIRST_LINES && more);
}

/**
 * @param {Change} change
 * @param {(value: any) => string} write
 */
const valueDiff = ({ change, from, to }, write) =>
  diffElement(
    change === "added" ? "" : `${write(from)}\n`,
    change === "removed" ? "" : `${write(to)}\n`,
  );

/** @param {import("./types.js").Step} step */
const stepText = (step) =>
  [
    `goal: ${step.goal}`,
    step.needs.length && `needs: ${step.needs.join(", ")}`,
    progressOf(step).join(", "),
    step.done ? `${step.status}: ${step.result}` : "open",
  ]
    .filter(Boolean)
    .join("\n");

/**
 * A text of several lines is compared as those, and not as one line of JSON.
 * @param {unknown} value
 */
const variableText = (value) =>
  typeof value === "string" && value.includes("\n") ? value : stringify(value);

/**
 * @param {string} id
 * @param {string} path
 * @param {number[]} turns
 */
function fileDiff(id, path, turns) {
  const element = h("div");
  loader(element)(async (signal) => {
    const versions = await Promise.all(
      turns.map((turn) => get(sessionPath(id, "/file", { turn, path }), signal)),
    );
    if (versions.some(({ size, text }) => size !== null && text === null)) {
      const sizes = versions.map(({ size }) => (size === null ? "absent" : count(size, "byte")));
      return h(
        "p",
        { class: "muted" },
        `Binary or too large to compare: ${sizes.join(", then ")}.`,
      );
    }
    return diffElement(versions[0].text ?? "", versions[1].text ?? "");
  });
  return element;
}

/**
 * @param {string} title
 * @param {Change[]} changes
 * @param {(change: Change) => HTMLElement} compare
 */
function group(title, changes, compare) {
  const items = changes.map((change, index) => {
    const name = h("code", {}, visible(change.id ?? change.name ?? change.path));
    return disclosure(
      [name, " ", badge(change.change)],
      () => compare(change),
      index < OPEN_AT_FIRST,
    );
  });
  return items.length > 0 && part(title, items);
}

/**
 * @param {import("./types.js").Session} session
 * @param {number} from
 * @param {number} to
 * @param {AbortSignal} signal
 */
async function differences({ id, files: kept }, from, to, signal) {
  const { steps, variables, files } = await get(sessionPath(id, "/diff", { from, to }), signal);
  async function savePatch() {
    const { patch } = await get(sessionPath(id, "/diff", { from, to, patch: "true" }));
    download(new Blob([patch]), `${id}-${from}-${to}.patch`);
  }
  const groups = [
    group("Files", files, ({ path }) => fileDiff(id, path, [from, to])),
    group("Variables", variables, (change) => valueDiff(change, variableText)),
    group("Steps", steps, (change) => valueDiff(change, stepText)),
  ];
  const none = `No ${kept ? "step, variable or file" : "step or variable"} has changed.`;
  const unnamed = "No workspace was named, so no files are kept.";
  return [
    ...groups,
    files.length > 0 && part("Patch", form(savePatch, h("button", {}, "Download, for git apply"))),
    !groups.some(Boolean) && empty(none),
    !kept && empty(unnamed),
  ];
}

/** @type {import("./turn_panel.js").Tab} */
export async function changesTab(session, { turn, open }, signal) {
  if (open) {
    return empty("Changes are shown once a turn has ended.");
  }
  const view = h("div", {}, await differences(session, turn - 1, turn, signal));
  const load = loader(view);
  const from = h("input", {
    type: "number",
    min: 0,
    max: turn - 1,
    value: turn - 1,
    required: true,
  });
  const advice = `Give a whole number from 0 to ${turn - 1}.`;
  from.addEventListener("input", () =>
    load(async (again) =>
      from.checkValidity()
        ? differences(session, from.valueAsNumber, turn, again)
        : h("p", { class: "empty error", role: "alert" }, advice),
    ),
  );
  const start = h("span", { class: "muted" }, "0 is the start");
  return [
    h("div", { class: "since" }, h("label", {}, "Since the end of turn ", from), start),
    view,
  ];
}
