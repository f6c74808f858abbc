// The variables, pins, files and decisions as they were when a turn ended.

import { get, sessionPath } from "./api.js";
import { h } from "./dom.js";
import { count, decisionText } from "./format.js";
import { block, members, visible } from "./text.js";
import { part } from "./widgets.js";

/** @import { Session } from "./types.js" */

/** @param {string} text */
const remark = (text) => h("p", { class: "muted" }, text);

/** @param {Session["files"]} files */
function filesOf(files) {
  if (!files) {
    return remark("No workspace was named, so no files are kept.");
  }
  const missing = files.left_out.map(({ path, reason }) =>
    h("li", {}, h("code", {}, visible(path)), " is left out: ", visible(reason)),
  );
  return [
    h("p", {}, `${count(files.count, "file")}, ${count(files.bytes, "byte")}`),
    h("ul", { class: "bullets" }, missing),
    ...(files.left_out_total > missing.length
      ? [remark(`${files.left_out_total} files and folders are left out in all.`)]
      : []),
  ];
}

/** @type {import("./turn_panel.js").Tab} */
export async function stateTab(session, { turn, open }, signal) {
  /** @type {Session} */
  const { variables, pins, files, decisions } = open
    ? session
    : await get(sessionPath(session.id, "", { turn }), signal);
  const pinned = pins.map((pin) => h("li", {}, block(pin)));
  const decided = decisions.map((decision) => h("li", {}, visible(decisionText(decision))));
  return [
    part("Variables", Object.keys(variables).length ? members(variables) : remark("None.")),
    part("Pins", pinned.length ? h("ul", { class: "bullets" }, pinned) : remark("None.")),
    part("Files", filesOf(files)),
    part("Decisions", decided.length ? h("ul", { class: "bullets" }, decided) : remark("None.")),
  ];
}
