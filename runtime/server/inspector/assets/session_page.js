// One session: its panels, and the turn that they have in common.

import { activityCard } from "./activity.js";
import { tokenChart } from "./chart.js";
import { composer } from "./composer.js";
import { decisionBoard, needsOf } from "./decisions.js";
import { fill, h } from "./dom.js";
import { followSession } from "./feed.js";
import { problem } from "./format.js";
import { backLink, sessionHeader } from "./header.js";
import { planGraph } from "./plan.js";
import { ancestorsOf, rewrite } from "./route.js";
import { visible } from "./text.js";
import { timeline } from "./timeline.js";
import { turnPanel } from "./turn_panel.js";
import { empty } from "./widgets.js";

/** @import { Route } from "./route.js" */
/** @import { Session, Turn } from "./types.js" */

/**
 * @param {string} id
 * @param {AbortSignal} closing
 * @param {() => void} onNews Called when the list of sessions has fallen behind.
 */
export function sessionPage(id, closing, onNews) {
  /** @type {Session | undefined} */
  let session;
  /** @type {Turn[] | undefined} */
  let turns;
  /** @type {Route} */
  let route = { session: id };

  const chosenTurn = () => turns?.find((turn) => turn.turn === route.turn) ?? turns?.at(-1);
  const lastFinished = () => turns?.findLast((turn) => !turn.open)?.turn ?? 0;
  /** @param {number | undefined} turn */
  const chooseTurn = (turn) => choose({ turn });
  const changed = () => refresh();

  const header = sessionHeader(changed, () => Math.min(chosenTurn()?.turn ?? 0, lastFinished()));
  const calls = decisionBoard(changed);
  const plan = planGraph();
  const open = activityCard();
  const chart = tokenChart(chooseTurn);
  const list = timeline(id, chooseTurn, closing);
  const panel = turnPanel((tab) => choose({ tab }), closing);
  const draft = h("div", { class: "draft", role: "group", "aria-label": "Reply so far" });
  const message = composer(id, changed, () => {
    chooseTurn(undefined);
    changed();
  });
  const damage = h("p", { class: "refusal", role: "alert" });
  list.element.append(damage, draft, ...message.elements);

  const panels = h(
    "div",
    { class: "panels" },
    [plan, open, chart, list, panel].map((each) => each.element),
  );
  // Notices come and go, so they are below the cards, which must stay where they are.
  const content = h(
    "div",
    { class: "session" },
    header.element,
    calls.element,
    header.notices,
    panels,
  );
  const element = h("div", { class: "page" }, empty("Loading…"));

  /** @param {Route} change */
  function choose(change) {
    route = { ...route, ...change };
    rewrite(route);
    showTurns();
  }

  function showTurns() {
    if (session && turns) {
      const chosen = chosenTurn();
      chart.show(turns, chosen);
      list.show(turns, chosen, route.turn === undefined);
      panel.show(session, turns, chosen, route.tab);
    }
  }

  /** @param {Session} latest */
  function onSession(latest) {
    if (!content.isConnected) {
      fill(element, content);
    }
    const isNews =
      latest.status !== session?.status || latest.children.length !== session.children.length;
    session = latest;
    if (isNews) {
      onNews();
    }
    header.show(session);
    calls.show(needsOf(session));
    plan.show(session);
    open.show(session.activity);
    // A session without a model has no tokens to chart. An imported transcript has.
    chart.element.hidden = session.model === null && !session.needs_agent;
    panels.classList.toggle("no-model", chart.element.hidden);
    open.element.classList.toggle("is-busy", session.status === "running");
    const isIdle = session.status !== "running" && session.activity.length === 0;
    open.element.hidden = !chart.element.hidden || isIdle;
    message.show(session);
  }

  const refresh = followSession(id, closing, {
    onSession,
    onTurns(latest, error) {
      fill(damage, error && visible(problem(error)));
      turns = latest;
      showTurns();
    },
    onDraft: (text) => fill(draft, text && h("p", {}, visible(text))),
    onRefusal(error) {
      if (element.textContent?.includes(problem(error)) && !session) {
        return; // A screen reader would say it again.
      }
      session = undefined;
      const why = h("p", { class: "muted", role: "alert" }, visible(problem(error)));
      const title = h("h1", {}, "This session cannot be shown");
      fill(element, h("div", { class: "welcome" }, title, why, backLink()));
    },
  });

  return {
    element,
    parents: () => [...ancestorsOf(id), ...(session?.children.length ? [id] : [])],
    /** @param {Route} wanted */
    show(wanted) {
      route = wanted;
      showTurns();
    },
    /** No event tells of a process that dies, or of a session at rest that is set going. */
    refresh,
  };
}
