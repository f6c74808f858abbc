// A turn's request: as messages, and byte for byte.

import { request, sessionPath } from "./api.js";
import { fill, h, set } from "./dom.js";
import { entry } from "./events_tab.js";
import { count } from "./format.js";
import { button, buttons, download } from "./forms.js";
import { parse, stringify } from "./json.js";
import { readRequest } from "./protocols.js";
import { block, members, visible } from "./text.js";
import { badge, disclosure, empty } from "./widgets.js";

/** @import { Message, Part, Tool } from "./protocols.js" */

let isRaw = false; // It holds from turn to turn.

/**
 * @param {Part} part
 * @param {string} [style]
 * @returns {HTMLElement}
 */
function partElement(part, style) {
  /** @type {(word: string, id: string, extra: HTMLElement | false) => HTMLElement} */
  const label = (word, id, extra) =>
    h("div", { class: "who" }, word, extra, h("code", { class: "muted" }, visible(id)));
  switch (part.kind) {
    case "text":
      return block(part.text, style);
    case "call":
      return h(
        "div",
        {},
        label("Call", part.id, h("code", {}, visible(part.tool))),
        members(part.arguments),
      );
    case "result":
      return h(
        "div",
        {},
        label("Result", part.id, part.failed && badge("failed")),
        part.parts.map((inner) => partElement(inner, "mono")),
      );
    case "other":
      return disclosure(visible(part.name), () => block(stringify(part.value), "mono"));
  }
}

/** @param {Message} message */
const messageElement = ({ role, parts }) =>
  entry(
    role,
    visible(role),
    parts.map((part) => partElement(part)),
  );

/** @param {Tool} tool */
const toolElement = ({ name, description = "", schema }) =>
  entry(
    "call",
    h("code", {}, visible(name)),
    block(description),
    disclosure("Parameters", () => block(stringify(schema), "mono")),
  );

/** @param {string} body */
function readable(body) {
  const { settings, tools, messages } = readRequest(parse(body));
  return [
    disclosure("Settings", () => members(settings)),
    tools.length > 0 &&
      disclosure(count(tools.length, "tool"), () =>
        h("ul", { class: "stack" }, tools.map(toolElement)),
      ),
    h("ol", { class: "stack messages", "aria-label": "Messages" }, messages.map(messageElement)),
  ];
}

/** @type {import("./turn_panel.js").Tab} */
export async function promptTab({ id }, { turn, mode }, signal) {
  if (!mode) {
    return empty("This turn has made no request.");
  }
  const bytes = await (await request(sessionPath(id, "/request", { turn }), { signal })).blob();
  const body = await bytes.text();
  const view = h("div");
  const toggle = button("Raw", () => {
    isRaw = !isRaw;
    draw();
  });
  function draw() {
    set(toggle, { "aria-pressed": isRaw });
    fill(view, isRaw ? block(body, "mono raw") : readable(body));
  }
  draw();
  const save = button("Download", () => download(bytes, `${id}-turn-${turn}.json`));
  const about = `${count(bytes.size, "byte")}, exactly as sent`;
  return [
    h("div", { class: "line tools" }, h("span", { class: "muted" }, about), buttons(toggle, save)),
    view,
  ];
}
