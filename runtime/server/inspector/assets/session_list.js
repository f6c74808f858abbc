// The side bar: links to the overviews, and the sessions that match its filters, latest first. The
// open one has its subagents under it.

import { startSession } from "./actions.js";
import { get, getLatest, Refusal, sessionPath } from "./api.js";
import { fill, h, keyed, set } from "./dom.js";
import { age, count, PERIODS, problem, stateOf, waits } from "./format.js";
import { choice } from "./forms.js";
import { OVERVIEWS } from "./overviews.js";
import { polling } from "./pacing.js";
import { link, parentOf } from "./route.js";
import { visible } from "./text.js";
import { badge, empty, icon } from "./widgets.js";

/** @import { Route } from "./route.js" */
/** @import { Session, Summary } from "./types.js" */
/** @typedef {Summary & {depth: number, age: string, isChosen: boolean}} Row */

const PAGE = 50;
const MOST_COUNTED = 9;
const STATUSES = [
  "waiting",
  "running",
  "sleeping",
  "interrupted",
  "failed",
  "done",
  "cancelled",
  "moved",
  "damaged",
];

/** @type {Record<string, string>} */
const NEEDS = {
  approval: "Needs an approval",
  answer: "Needs an answer",
  login: "Needs a login",
  settle: "Has a call in doubt",
  subagent: "Its subagent needs a person",
  resume: "Needs to be resumed",
};

/** The server applies these to the whole store. Their names are its parameters. */
function filterForm() {
  /** @type {(name: string, label: string) => HTMLElement} */
  const input = (name, label) =>
    h("input", { name, type: "search", placeholder: label, "aria-label": `Only this ${name}` });
  const statuses = Object.fromEntries(STATUSES.map((status) => [status, status]));
  const summary = h("summary", {}, "Filters");
  const element = h(
    "form",
    { role: "search", autocomplete: "off", onsubmit: (event) => event.preventDefault() },
    h("input", {
      name: "search",
      type: "search",
      placeholder: "Words of a task, or an id",
      "aria-label": "Search sessions",
    }),
    h(
      "details",
      {},
      summary,
      h(
        "div",
        {},
        choice(
          { name: "status", "aria-label": "Only this status" },
          { "": "Any status", ...statuses },
        ),
        choice({ name: "since", "aria-label": "Only this period" }, PERIODS),
        input("agent", "Any agent"),
        input("user", "Any user"),
      ),
    ),
  );
  const values = () =>
    Object.fromEntries(
      [...new FormData(element)].map(([name, value]) => [name, String(value).trim()]),
    );
  element.addEventListener("input", () => {
    const inUse = Object.entries(values()).filter(([name, value]) => value && name !== "search");
    fill(summary, inUse.length ? `Filters (${inUse.length})` : "Filters");
  });
  return { element, values };
}

/** @type {(session: Session) => Summary} */
const summaryOf = ({ id, status, interruption, turn, agent, task, updated, wake_at, awaits }) => ({
  id,
  status,
  interruption,
  turn,
  agent,
  task,
  updated,
  wake_at,
  awaits,
});

/**
 * @param {Record<string, string>} filters
 * @param {number} wanted
 */
async function findSessions(filters, wanted) {
  const { rows, hasMore } = await getLatest("/v1/sessions", filters, wanted);
  const mayBeId = /^\w[\w.-]{0,127}$/.test(filters.search);
  const named = mayBeId && (await get(sessionPath(filters.search)).catch(() => undefined));
  /** @type {Summary[]} */
  const all = named ? [summaryOf(named), ...rows] : rows;
  return { found: new Map(all.map((summary) => [summary.id, summary])), hasMore };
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
      found.set(id, found.get(id) ?? summaryOf(session));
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
      h("span", { class: "line" }, h("b", { class: "clip" }, visible(name)), badge(stateOf(row))),
      h("span", { class: "clip" }, visible(row.task ?? row.reason ?? "")),
      row.needs && h("span", { class: "needs" }, NEEDS[row.needs]),
      waits(row) && h("span", { class: "muted" }, visible(`Waits ${waits(row)}`)),
      h("span", { class: "clip muted" }, visible(about.filter(Boolean).join(" · "))),
    ),
  );
  element.style.setProperty("--depth", String(row.depth));
  return element;
}

/**
 * @param {() => void} onRead
 * @param {() => string[]} openParents
 */
export function sessionList(onRead, openParents) {
  /** @type {Summary[]} */
  let summaries = [];
  /** @type {string | undefined} */
  let chosen;
  let wanted = PAGE;

  const filters = filterForm();
  const rows = h("ul", { tabindex: -1 });
  const showRows = keyed(rows, (/** @type {Row} */ row) => row.id, rowElement);
  const state = h("div", {}, empty("Loading…"));
  const more = h("button", { hidden: true }, "Show older sessions");
  const waiting = h("span", { class: "badge waiting", hidden: true });
  const views = [...OVERVIEWS].map(([view, { name }]) =>
    h("a", { href: link({ view }) }, name, view === "waiting" && waiting),
  );

  const draw = () =>
    showRows(
      summaries.map((summary) => ({
        ...summary,
        depth: summary.id.split(":").length - 1,
        age: summary.updated ? age(summary.updated) : "",
        isChosen: summary.id === chosen,
      })),
    );

  async function read() {
    const query = filters.values();
    const isFiltered = Object.values(query).some(Boolean);
    const { found, hasMore } = await findSessions(query, wanted);
    const parents = openParents();
    await addChildren(found, isFiltered && !found.has(parents[0]) ? [] : parents);
    summaries = inFamilies([...found.values()]);
    more.hidden = !hasMore;
    const none = isFiltered ? "No session matches." : "No sessions yet.";
    fill(state, summaries.length === 0 && empty(none));
    draw();
    onRead();
    const { length } = (await getLatest("/v1/waiting", {}, MOST_COUNTED + 1)).rows;
    fill(waiting, length > MOST_COUNTED ? `${MOST_COUNTED}+` : length).hidden = length === 0;
  }

  const refresh = polling(undefined, () =>
    read().catch((error) => {
      if (error instanceof Refusal) {
        summaries = []; // They are not what the filters ask for.
        more.hidden = true;
        draw();
      }
      fill(state, summaries.length === 0 && empty(visible(problem(error))));
    }),
  );

  more.addEventListener("click", () => {
    wanted += PAGE;
    refresh();
  });
  filters.element.addEventListener("input", () => {
    wanted = PAGE;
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
    h("div", { class: "views" }, views),
    filters.element,
    h("div", { class: "scroll" }, state, rows, more),
  );

  return {
    element,
    refresh,
    /** @param {Route} route */
    choose({ session, view }) {
      chosen = session;
      for (const each of views) {
        set(each, { "aria-current": each.hash === link({ view }) ? "page" : undefined });
      }
      draw();
    },
  };
}
