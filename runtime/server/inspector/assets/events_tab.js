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

/** @type {(session: Session, id: string) => boolean} */
const hasItems = ({ steps }, id) => steps.some((step) => step.id === id && step.items);

/**
 * @param {string} kind
 * @param {string} text
 */
const remark = (kind, text) =>
  h("li", { class: "remark" }, markChip(kind), h("span", {}, visible(text)));

/** @param {Turn["marks"][number]} mark */
function markText({ kind, detail }) {
  const words = { step: `completed ${detail}`, fork: `forked from ${detail}` }[kind] ?? detail;
  return sentence(words || "the whole working state was saved");
}

/**
 * A turn as a list, in the order of the log. What becomes of a call is put under that call, since
 * calls that run side by side end in any order.
 * @param {Session} session
 * @param {Turn[]} turns
 */
function story(session, turns) {
  const element = h("ol", { class: "stack" });
  /** @type {Map<string, HTMLElement>} */
  const sequels = new Map();

  /**
   * @param {string} id
   * @param {string} tool
   * @param {string} given
   * @param {(string | false | undefined)[]} [about]
   */
  function addCall(id, tool, given, about = []) {
    const remarks = h("span", { class: "muted" }, visible(about.filter(Boolean).join(" · ")));
    const heading = ["Call", h("code", {}, visible(tool)), remarks];
    const sequel = h("ol", { class: "stack" });
    sequels.set(id, sequel);
    element.append(entry("call", heading, members(parseOrKeep(given)), sequel));
  }

  /** @param {string | undefined} id A call, which may be from an earlier turn. */
  function listFor(id) {
    /** @param {{call: string}} made */
    const isIt = (made) => made.call === id;
    const earlier = id && !sequels.has(id) && turns.findLast(({ calls }) => calls.some(isIt));
    const call = earlier && earlier.calls.find(isIt);
    if (call) {
      addCall(call.call, call.tool, call.arguments, [`made in turn ${earlier.turn}`]);
    }
    return sequels.get(id ?? "") ?? element;
  }

  /** @param {Entry["event"]} event */
  function addResult({ call, outcome = "succeeded", output, earlier }) {
    const child = session.children.find((summary) => summary.id === `${session.id}:${call}`);
    const subagent = child && h("a", { href: link({ session: child.id }) }, "Open the subagent");
    const reused = earlier && h("span", {}, "of an earlier call, which was not repeated");
    const heading = ["Result", badge(outcome), reused, subagent];
    listFor(call).append(entry("result", heading, block(textOf(output) || "(no output)", "mono")));
  }

  /** @type {(style: string, heading: Content, text: any, font?: string) => void} */
  const say = (style, heading, text, font) =>
    element.append(entry(style, heading, block(textOf(text), font)));

  /**
   * Bookkeeping, such as the start of a call, is only in the raw events.
   * @param {Entry["event"]} event
   */
  function addEvent(event) {
    const item = hasItems(session, event.step) && `item ${event.item ?? 0}`;
    switch (event.type) {
      case "spoke":
        return say("user", event.speaker === "runtime" ? "Runtime" : "User", event.text);
      case "model_replied":
        if (event.text) {
          say("assistant", "Model", event.text);
        }
        for (const call of event.calls ?? []) {
          addCall(call.id, textOf(call.tool), textOf(call.arguments));
        }
        return;
      case "step_called":
        return addCall(event.call, event.undo ?? event.step, textOf(event.arguments), [
          event.undo && `undoes ${event.step}`,
          item,
          event.attempt > 1 && `attempt ${event.attempt}`,
        ]);
      case "item_skipped":
        return element.append(remark("step", `Skipped ${item ? `${item} of ` : ""}${event.step}.`));
      case "program_opened":
        return say("user", "User", event.message);
      case "program_called":
        return addCall(event.call, textOf(event.tool), textOf(event.arguments), [event.call_key]);
      case "program_returned":
        return say("assistant", "Returned", event.output, "mono");
      case "signalled":
        return say("user", ["Event", h("code", {}, visible(event.name))], event.value, "mono");
      case "approved":
        // A mark has only the start of a text, and these are what the call ran with.
        return (
          event.arguments &&
          listFor(event.call).append(
            entry("user", "Edited arguments", members(parseOrKeep(event.arguments))),
          )
        );
      case "call_finished":
        return addResult(event);
    }
  }

  /** @param {Turn["marks"][number]} mark */
  const addMark = (mark) => listFor(mark.call).append(remark(mark.kind, markText(mark)));

  /** @param {Turn["calls"][number]} call */
  function addLaterResult({ call, outcome, result = "" }) {
    const list = sequels.get(call);
    if (outcome && list && !list.querySelector(".result")) {
      list.append(
        entry("result", ["Result", badge(outcome), "in a later turn"], block(result, "mono")),
      );
    }
  }

  return { element, addEvent, addMark, addLaterResult };
}

/** @type {import("./turn_panel.js").Tab} */
export async function eventsTab(session, turn, signal, turns) {
  const entries = await readEntries(session.id, turn, signal);
  const unread = turn.last_seq - turn.first_seq + 1 - entries.length;
  const told = story(session, turns);
  const marks = Map.groupBy(turn.marks, (mark) => Math.min(mark.seq, turn.last_seq + 1));
  for (const { seq, event } of entries) {
    // The mark of a call that is made goes under it. Any other explains what comes next.
    const makesCall = event.type === "step_called";
    (makesCall ? [] : marks.get(seq))?.forEach(told.addMark);
    told.addEvent(event);
    (makesCall ? marks.get(seq) : [])?.forEach(told.addMark);
  }
  turn.calls.forEach(told.addLaterResult);
  marks.get(turn.last_seq + 1)?.forEach(told.addMark); // These are not in the log yet.
  return [
    told.element,
    unread > 0 && empty(`${count(unread, "more event")} can be read with perdure log.`),
    entries.length > 0 &&
      disclosure(`${count(entries.length, "raw event")}, up to ${moment(turn.time)}`, () =>
        block(stringify(entries), "mono"),
      ),
  ];
}
