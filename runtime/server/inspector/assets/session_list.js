// The sessions, latest first, with the subagents of the open one under it.

import { startSession } from "./actions.js";
import { get, Refusal, sessionPath } from "./api.js";
import { fill, h, keyed } from "./dom.js";
import { age, count, problem, waits } from "./format.js";
import { coalesced, pause, untilVisible } from "./pacing.js";
import { link, parentOf } from "./route.js";
import { visible } from "./text.js";
import { badge, empty, icon } from "./widgets.js";

/** @import { Session, Summary } from "./types.js" */
/** @typedef {Summary & {depth: number, age: string, isChosen: boolean}} Row */

const PAGE = 50;
const POLL_INTERVAL = 1500; // Only single sessions have a stream of events.

/** @param {number} wanted */
async function fetchLatest(wanted) {
  /** @type {Map<string, Summary>} */
  const found = new Map();
  let after = "";
  do {
    const limit = Math.min(wanted - found.size, 1000);
    const page = await get(`/v1/sessions?limit=${limit}&after=${encodeURIComponent(after)}`);
    page.data.forEach((/** @type {Summary} */ summary) => found.set(summary.id, summary));
    after = page.next;
  } while (after && found.size < wanted);
  return { found, hasMore: Boolean(after) };
}

/**
 * Only a session's own report names its subagents, so just the open family is read.
 * @param {Map<string, Summary>} found
 * @param {string[]} parents
 */
async function addChildren(found, parents) {
  for (const id of parents) {
    /** @type {Session | undefined} */
    const session = await get(sessionPath(id)).catch(() => undefined); // Its page says why not.
    if (session) {
      const { status, turn, agent, task, updated, wake_at, awaits } = session;
      found.set(id, { id, status, turn, agent, task, updated, wake_at, awaits });
      session.children.forEach((child) => found.set(child.id, child));
    }
  }
}

/** @param {Summary[]} summaries */
function inFamilies(summaries) {
  const children = Map.groupBy(summaries, (summary) => parentOf(summary.id));
  /** @type {(id: string) => Summary[]} */
  const under = (id) => (children.get(id) ?? []).flatMap((child) => [child, ...under(child.id)]);
  return under("");
}

/** @param {Row} row */
function rowElement(row) {
  const name = row.depth ? (row.agent ?? row.id) : row.id;
  const about = [!row.depth && row.agent, count(row.turn ?? 0, "turn"), row.age];
  const element = h(
    "li",
    { class: row.depth ? "child" : undefined, "aria-level": row.depth + 1 },
    h(
      "a",
      { href: link({ session: row.id }), "aria-current": row.isChosen ? "page" : undefined },
      h("span", { class: "line" }, h("b", { class: "clip" }, visible(name)), badge(row.status)),
      h("span", { class: "clip" }, visible(row.task ?? row.reason ?? "")),
      waits(row) && h("span", { class: "muted" }, visible(`Waits ${waits(row)}`)),
      h("span", { class: "clip muted" }, visible(about.filter(Boolean).join(" · "))),
    ),
  );
  element.style.setProperty("--depth", String(row.depth));
  return element;
}

/**
 * @param {(summaries: Summary[]) => void} onRead
 * @param {() => string[]} openParents
 */
export function sessionList(onRead, openParents) {
  /** @type {Summary[]} */
  let summaries = [];
  /** @type {string | undefined} */
  let chosen;
  let wanted = PAGE;

  const rows = h("ul", { tabindex: -1 });
  const showRows = keyed(rows, (/** @type {Row} */ row) => row.id, rowElement);
  const state = h("div", {}, empty("Loading…"));
  const more = h("button", { hidden: true }, "Show older sessions");

  const draw = () =>
    showRows(
      summaries.map((summary) => ({
        ...summary,
        depth: summary.id.split(":").length - 1,
        age: summary.updated ? age(summary.updated) : "",
        isChosen: summary.id === chosen,
      })),
    );

  const refresh = coalesced(async () => {
    try {
      const { found, hasMore } = await fetchLatest(wanted);
      await addChildren(found, openParents());
      summaries = inFamilies([...found.values()]);
      more.hidden = !hasMore;
      fill(state, summaries.length === 0 && empty("No sessions yet."));
      draw();
      onRead(summaries);
    } catch (error) {
      const isNews = error instanceof Refusal || summaries.length === 0;
      fill(state, isNews && empty(visible(problem(error))));
    }
  });

  more.addEventListener("click", () => {
    wanted += PAGE;
    refresh();
  });

  const element = h(
    "nav",
    { class: "sessions", "aria-label": "Sessions" },
    h(
      "div",
      { class: "line" },
      h(
        "a",
        { class: "brand", href: "#" },
        h("img", { src: "/assets/icon.svg", alt: "" }),
        "Perdure",
      ),
      h("button", { onclick: startSession, "aria-label": "New session" }, icon("plus"), "New"),
    ),
    h("div", { class: "scroll" }, state, rows, more),
  );

  return {
    element,
    refresh,
    /** @param {string | undefined} id */
    choose(id) {
      chosen = id;
      draw();
    },
    async watch() {
      for (;;) {
        refresh();
        await pause(POLL_INTERVAL);
        await untilVisible();
      }
    },
  };
}
