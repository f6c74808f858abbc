// What a session is, how it stands, and what can be done with it as a whole.

import {
  cancelSession,
  exportSession,
  forkSession,
  signalSession,
  undoSession,
  withAgent,
} from "./actions.js";
import { sender, sessionPath } from "./api.js";
import { fill, h, keyed } from "./dom.js";
import { count, sentence, short, stateOf, waits } from "./format.js";
import { button, form, submit } from "./forms.js";
import { stringify } from "./json.js";
import { link, parentOf } from "./route.js";
import { block, visible } from "./text.js";
import { badge, icon } from "./widgets.js";

/** @import { Session } from "./types.js" */

export const backLink = () => h("a", { class: "back", href: "#" }, icon("back"), "Sessions");

/** @param {Session} session */
function figures(session) {
  const { agent, user, model, turn, usage, program, queue } = session;
  const { input_tokens: input, cached_tokens: cached, output_tokens: output, cost } = usage;
  return [
    agent,
    user && `for ${user}`,
    model,
    program && "driven by a program",
    count(turn, "turn"),
    input > 0 && `${short(input)} tokens in, ${short(output)} out`,
    cached > 0 && `${Math.round((100 * cached) / input)}% cached`,
    cost !== null && `cost ${stringify(cost)}`,
    queue?.length && `${count(queue.length, "message")} queued`,
    waits(session) && `waits ${waits(session)}`,
  ].flatMap((figure) => (figure ? [h("li", {}, visible(figure))] : []));
}

/** @param {Session} session */
function relatives({ id, parent }) {
  /** @type {(words: string, other: string | null) => HTMLElement | false} */
  const relative = (words, other) =>
    other ? h("li", {}, words, h("a", { href: link({ session: other }) }, other)) : false;
  return [relative("subagent of ", parentOf(id)), relative("forked from ", parent)];
}

/**
 * A subagent is run, forked and exported through the session at the top.
 * @param {Session} session
 */
function offers({ id, status, waiting, undone, can_undo, needs_agent, model, awaits, activity }) {
  // Resuming does nothing for a session that waits only for an event.
  const awaitsOnlyEvents = awaits.length > 0 && !activity.some((work) => work.status === "failed");
  const canResume =
    (needs_agent && status !== "moved") ||
    ["interrupted", "sleeping", "failed"].includes(status) ||
    (status === "waiting" && !waiting.length && !awaitsOnlyEvents);
  const canCancel = ["running", "interrupted", "waiting", "sleeping"].includes(status);
  const canSignal = canCancel || (model !== null && ["done", "failed"].includes(status));
  const all = [
    canResume && !undone && "Resume",
    canSignal && "Signal",
    canCancel && "Cancel",
    !canCancel && can_undo && status !== "moved" && "Undo",
    "Fork",
    "Export",
  ];
  return parentOf(id) ? [] : all.flatMap((name) => name || []);
}

/**
 * @param {Session} session
 * @returns {{title: string, tone: string, text: string}[]}
 */
function notices(session) {
  const { status, reason, answer, trusted, waiting, unknown, signals = [] } = session;
  const hasAnswered = status === "done" || (status === "waiting" && unknown.length > 0);
  const hasReason = reason && (!waiting.length || status === "moved");
  const untrusted = "It came from elsewhere. It runs here only with one of this server's agents.";
  return [
    { title: "Not trusted", tone: "waiting", text: trusted ? "" : untrusted },
    { title: "Answer", tone: "done", text: (hasAnswered && answer) || "" },
    { title: "Reason", tone: stateOf(session), text: hasReason ? sentence(reason) : "" },
    { title: "Events kept", tone: "ready", text: signals.join(", ") },
  ].filter((notice) => notice.text);
}

/** @param {{title: string, tone: string, text: string}} notice */
const noticeElement = ({ title, tone, text }) =>
  h(
    "div",
    { class: `notice ${tone}`, role: "group", "aria-label": title, tabindex: 0 },
    h("b", {}, title),
    block(text),
  );

/**
 * @param {() => void} onChange
 * @param {() => number} turnToFork
 */
export function sessionHeader(onChange, turnToFork) {
  /** @type {Session} */
  let session;
  /** @type {Record<string, () => HTMLElement>} */
  const controls = {
    Resume() {
      const post = sender();
      /** @param {string} [agent] */
      const resume = (agent) => post(sessionPath(session.id, "/resume"), { agent }).then(onChange);
      return form(() => withAgent(session.id, "Resume", resume), submit("Resume"));
    },
    Signal: () => button("Signal", () => signalSession(session, onChange)),
    Undo: () => button("Undo", () => undoSession(session, onChange)),
    Cancel: () => button("Cancel", () => cancelSession(session, onChange)),
    Fork: () => button("Fork", () => forkSession(session, turnToFork())),
    Export: () => button("Export", () => exportSession(session, onChange)),
  };
  const title = h("h1", { class: "clip" });
  const status = h("span", { role: "status", "aria-label": "Status" });
  const task = h("p", { class: "task clip" });
  const about = h("ul", { class: "about muted" });
  const family = h("ul", { class: "about muted" });
  const actions = h("div", { class: "buttons", tabindex: -1 });
  const remarks = h("div", { class: "notices" });
  const showStatus = keyed(status, String, badge);
  const showActions = keyed(actions, String, (/** @type {string} */ name) => controls[name]());
  const showNotices = keyed(remarks, (notice) => notice.title, noticeElement);

  const element = h(
    "header",
    {},
    backLink(),
    h("div", { class: "heading" }, h("div", { class: "name" }, title, status, task), actions),
    h("div", { class: "abouts" }, about, family),
  );

  return {
    element,
    notices: remarks,
    /** @param {Session} latest */
    show(latest) {
      if (!session) {
        fill(title, latest.id);
        fill(family, relatives(latest));
      }
      session = latest;
      fill(task, visible(session.task));
      fill(about, figures(session));
      showStatus([stateOf(session)]);
      showActions(offers(session));
      showNotices(notices(session));
    },
  };
}
