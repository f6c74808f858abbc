// What was said and done in a turn, in full and in the order of the log.

import { get, sessionPath } from "./api.js";
import { h } from "./dom.js";
import { count, moment, sentence } from "./format.js";
import { parseOrKeep, stringify } from "./json.js";
import { link } from "./route.js";
import { block, members, visible } from "./text.js";
import { badge, disclosure, empty, markChip } from "./widgets.js";

/** @import { Content } from "./dom.js" */
/** @import { Entry, Session, Turn } from "./types.js" */

const MOST_EVENTS = 2000;

/**
 * @param {string} id
 * @param {Turn} turn
 * @param {AbortSignal} signal
 */
async function readEntries(id, { first_seq, last_seq }, signal) {
  const last = Math.min(last_seq, first_seq + MOST_EVENTS - 1);
  /** @type {Entry[]} */
  const entries = [];
  for (let after = first_seq - 1; after !== null && after < last;) {
    const limit = Math.min(last - after, 1000);
    const page = await get(sessionPath(id, "/events", { after, limit }), signal);
    entries.push(...page.data);
    after = page.next;
  }
  return entries;
}

/**
 * The log leaves out an empty string, and has one that is not UTF-8 in hexadecimal.
 * @param {string | {hex: string}} [value]
 */
const textOf = (value = "") =>
  typeof value === "string" ? value : `(${count(value.hex.length / 2, "byte")} that are not text)`;

/**
 * @param {string} style
 * @param {Content} heading
 * @param {...Content} content
 */
export const entry = (style, heading, ...content) =>
  h("li", { class: `entry ${style}` }, h("div", { class: "who" }, heading), ...content);

/**
 * @param {string} tool
 * @param {string} given
 * @param {(string | false | undefined)[]} [about]
 */
function callEntry(tool, given, about = []) {
  const remarks = h("span", { class: "muted" }, visible(about.filter(Boolean).join(" · ")));
  return entry(
    "call",
    ["Call", h("code", {}, visible(tool)), remarks],
    members(parseOrKeep(given)),
  );
}

/** @type {(session: Session, id: string) => boolean} */
const hasItems = ({ steps }, id) => steps.some((step) => step.id === id && step.items);

/**
 * @param {string} kind
 * @param {string} text
 */
const remark = (kind, text) =>
  h("li", { class: "remark" }, markChip(kind), h("span", {}, visible(text)));

/**
 * @param {Entry["event"]} event
 * @param {Session} session
 * @param {Turn} turn
 */
function resultEntry({ call, outcome = "succeeded", output }, { id, children }, { calls }) {
  const tool = calls.find((made) => made.call === call)?.tool ?? "";
  const child = children.find((summary) => summary.id === `${id}:${call}`);
  const subagent = child && h("a", { href: link({ session: child.id }) }, "Open the subagent");
  const heading = ["Result", h("code", {}, visible(tool)), badge(outcome), subagent];
  return entry("result", heading, block(textOf(output) || "(no output)", "mono"));
}

/**
 * Bookkeeping, such as the start of a call, is only in the raw events.
 * @param {Entry["event"]} event
 * @param {Session} session
 * @param {Turn} turn
 * @returns {HTMLElement | HTMLElement[]}
 */
function describe(event, session, turn) {
  switch (event.type) {
    case "spoke":
      return entry(
        "user",
        event.speaker === "runtime" ? "Runtime" : "User",
        block(textOf(event.text)),
      );
    case "model_replied":
      return [
        ...(event.text ? [entry("assistant", "Model", block(textOf(event.text)))] : []),
        ...(event.calls ?? []).map((/** @type {any} */ call) =>
          callEntry(textOf(call.tool), textOf(call.arguments)),
        ),
      ];
    case "step_called":
      return callEntry(event.undo ?? event.step, textOf(event.arguments), [
        event.undo && `undoes ${event.step}`,
        hasItems(session, event.step) && `item ${event.item ?? 0}`,
        event.attempt > 1 && `attempt ${event.attempt}`,
      ]);
    case "item_skipped":
      return remark(
        "step",
        `Skipped ${event.step}${hasItems(session, event.step) ? `[${event.item ?? 0}]` : ""}.`,
      );
    case "program_opened":
      return entry("user", "User", block(textOf(event.message)));
    case "program_called":
      return callEntry(textOf(event.tool), textOf(event.arguments), [event.call_key]);
    case "program_returned":
      return entry("assistant", "Returned", block(textOf(event.output), "mono"));
    case "signalled":
      return entry(
        "user",
        ["Event", h("code", {}, visible(event.name))],
        block(textOf(event.value), "mono"),
      );
    case "call_finished":
      return resultEntry(event, session, turn);
    case "approved":
      return remark("approval", event.arguments ? `Approved as ${event.arguments}` : "Approved.");
    case "denied":
      return remark("approval", event.reason ? `Denied: ${event.reason}` : "Denied.");
    case "settled":
      return remark("approval", `Settled: it ${event.happened ? "happened" : "did not happen"}.`);
    case "investigation_began":
      return remark("recovery", "Looked into what became of the interrupted call.");
    case "call_cleared":
      return remark("recovery", "It was safe to run the call again.");
    default:
      return [];
  }
}

/** @param {Turn["marks"][number]} mark */
function markText({ kind, detail }) {
  const words = { step: `completed ${detail}`, fork: `forked from ${detail}` }[kind] ?? detail;
  // The reason for an approval starts with the name of a tool.
  return kind === "approval" ? words : sentence(words || "the whole working state was saved");
}

/** @type {import("./turn_panel.js").Tab} */
export async function eventsTab(session, turn, signal) {
  const entries = await readEntries(session.id, turn, signal);
  const unread = turn.last_seq - turn.first_seq + 1 - entries.length;
  const story = entries.flatMap(({ seq, event }) => [
    ...turn.marks
      .filter((mark) => mark.seq === seq)
      .map((mark) => remark(mark.kind, markText(mark))),
    describe(event, session, turn),
  ]);
  return [
    h("ol", { class: "stack" }, story),
    unread > 0 && empty(`${count(unread, "more event")} can be read with perdure log.`),
    disclosure(`${count(entries.length, "raw event")}, up to ${moment(turn.time)}`, () =>
      block(stringify(entries), "mono"),
    ),
  ];
}
