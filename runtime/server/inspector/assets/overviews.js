// The pages about the whole store: what waits for a person, what is timed, and what was spent.

import { get, getLatest, Refusal, withQuery } from "./api.js";
import { decisionBoard, needsOf } from "./decisions.js";
import { fill, h, keyed } from "./dom.js";
import { age, moment, number, PERIODS, problem, sentence } from "./format.js";
import { button, choice } from "./forms.js";
import { backLink } from "./header.js";
import { stringify } from "./json.js";
import { polling } from "./pacing.js";
import { link } from "./route.js";
import { block, visible } from "./text.js";
import { empty, table } from "./widgets.js";

/** @import { Content } from "./dom.js" */
/** @import { Schedule, Summary, UsageRow, Waiting, Webhook } from "./types.js" */
/** @typedef {(signal: AbortSignal) => HTMLElement} Overview */

const PAGE = 50;
const USAGE_INTERVAL = 30_000; // Adding it up reads a row for each session and day.

/**
 * A page that `read` keeps up to date, until `signal` ends it.
 * @param {string} title
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} read
 * @param {Content[]} content
 * @param {number} [interval]
 */
function overview(title, signal, read, content, interval) {
  const trouble = h("p", { class: "refusal", role: "alert" });
  const refresh = polling(
    signal,
    () =>
      read().then(
        () => void fill(trouble),
        (error) => void fill(trouble, error instanceof Refusal && visible(problem(error))),
      ),
    interval,
  );
  const heading = h("header", {}, backLink(), h("h1", {}, title));
  return { element: h("div", { class: "overview" }, heading, ...content, trouble), refresh };
}

/**
 * A card with a table, which is drawn again only when its rows have changed.
 * @template Row
 * @param {string} title
 * @param {string} none
 * @param {(rows: Row[]) => HTMLElement} draw
 */
function tableCard(title, none, draw) {
  const body = h("div", { class: "table-body", tabindex: 0 });
  const show = keyed(
    body,
    () => title,
    (/** @type {Row[]} */ rows) => (rows.length ? draw(rows) : empty(none)),
  );
  return {
    element: h("section", { class: "card", "aria-label": title }, h("h2", {}, title), body),
    show: (/** @type {Row[]} */ rows) => show([rows]),
  };
}

/** @param {string} id */
const sessionLink = (id) => h("a", { href: link({ session: id }) }, id);

/** @param {Waiting} session */
const contextOf = ({ id, agent, user, task, updated }) =>
  h(
    "div",
    { class: "context" },
    h(
      "div",
      { class: "line" },
      h("b", { class: "clip" }, sessionLink(id)),
      h(
        "span",
        { class: "clip muted" },
        visible(
          [agent, user && `for ${user}`, updated && age(updated)].filter(Boolean).join(" · "),
        ),
      ),
    ),
    task && h("span", { class: "clip muted" }, visible(task)),
  );

/** @type {Overview} */
function waitingPage(signal) {
  let wanted = PAGE;
  const board = decisionBoard(() => refresh());
  const stopped = h("div", { class: "decisions", tabindex: -1 });
  const none = empty("Nothing waits for a person.");
  const more = button("Show more", () => {
    wanted += PAGE;
    refresh();
  });
  none.hidden = more.hidden = true;

  // Resuming is left to the session's own page, where the person sees what it would try again.
  const showStopped = keyed(
    stopped,
    (/** @type {Waiting} */ { id }) => id,
    (session) =>
      h(
        "section",
        { class: "card decision", "aria-label": "Stopped" },
        contextOf(session),
        h("h2", {}, "Stopped until it is resumed"),
        block(sentence(session.reason ?? "")),
      ),
  );

  async function read() {
    /** @type {{rows: Waiting[], hasMore: boolean}} */
    const { rows, hasMore } = await getLatest("/v1/waiting", {}, wanted);
    const byId = new Map(rows.map((row) => [row.id, contextOf.bind(null, row)]));
    board.show(rows.flatMap(needsOf), (need) => byId.get(need.root)?.());
    showStopped(rows.filter((row) => needsOf(row).length === 0));
    none.hidden = rows.length > 0;
    more.hidden = !hasMore;
  }

  const title = "Waiting for a person";
  const { element, refresh } = overview(title, signal, read, [board.element, stopped, none, more]);
  return element;
}

/** @param {Summary[]} sessions */
const sleepersTable = (sessions) =>
  table(
    ["Session", "Wakes", "Agent", "Task"],
    sessions
      .toSorted((a, b) => (a.wake_at ?? "").localeCompare(b.wake_at ?? ""))
      .map(({ id, wake_at, agent, task }) => [
        [sessionLink(id)],
        [wake_at && moment(wake_at)],
        visible(agent ?? ""),
        visible(task ?? ""),
      ]),
  );

/** @param {Schedule[]} schedules */
const schedulesTable = (schedules) =>
  table(
    ["Agent", "When", "Next", "Latest session", "Task"],
    schedules.map(({ agent, cron, timezone, next, session, task }) => [
      visible(agent),
      [h("code", {}, visible(cron)), " ", h("span", { class: "muted" }, visible(timezone))],
      [moment(next)],
      [session ? sessionLink(session) : "None yet"],
      visible(task),
    ]),
  );

/** @param {Webhook[]} webhooks */
const webhooksTable = (webhooks) =>
  table(
    ["Session", "Event", "Receiver", "Last attempt"],
    webhooks.map(({ session, event, url, problem }) => [
      [sessionLink(session)],
      event,
      visible(url),
      visible(problem ?? ""),
    ]),
  );

/** @type {Overview} */
function timersPage(signal) {
  let wanted = PAGE;
  const sleepers = tableCard("Sleeping sessions", "No session sleeps.", sleepersTable);
  const schedules = tableCard("Schedules", "No served agent has a schedule.", schedulesTable);
  const webhooks = tableCard("Webhooks not yet delivered", "", webhooksTable);
  const more = button("Show those that fell asleep earlier", () => {
    wanted += PAGE;
    refresh();
  });
  sleepers.element.append(more);
  more.hidden = webhooks.element.hidden = true;

  /** @param {string} path It gives nothing to the holder of a user's token. */
  const ofOperator = (path) =>
    get(path, signal).then(
      (page) => page.data,
      (error) => (error instanceof Refusal && error.status === 403 ? null : Promise.reject(error)),
    );

  async function read() {
    const [{ rows, hasMore }, timetable, undelivered] = await Promise.all([
      getLatest("/v1/sessions", { status: "sleeping" }, wanted),
      ofOperator("/v1/schedules"),
      ofOperator("/v1/webhooks"),
    ]);
    sleepers.show(rows);
    more.hidden = !hasMore;
    schedules.element.hidden = !timetable;
    schedules.show(timetable ?? []);
    webhooks.element.hidden = !undelivered?.length;
    webhooks.show(undelivered ?? []);
  }

  const cards = [schedules, sleepers, webhooks].map((card) => card.element);
  const { element, refresh } = overview("Timers", signal, read, cards);
  return element;
}

/**
 * @param {string} heading
 * @param {UsageRow[]} rows The last is the total.
 */
function usageTable(heading, rows) {
  /** @param {UsageRow} row */
  const tokensOf = (row) => row.input_tokens + row.output_tokens;
  const most = Math.max(1, ...rows.slice(0, -1).map(tokensOf));
  const cells = rows.map((row, index) => {
    const bar = h("i", { class: "swatch history bar" });
    bar.style.width = `${(100 * tokensOf(row)) / most}%`;
    const name = row.agent ?? row.user ?? row.day;
    return [
      index === rows.length - 1 ? "Total" : [...visible(name || "(no user)"), bar],
      number(row.input_tokens),
      number(row.cached_tokens),
      number(row.output_tokens),
      row.cost === null ? "–" : stringify(row.cost),
    ];
  });
  const element = table([heading, "Input", "Cached", "Output", "Cost"], cells);
  element.classList.add("figures");
  return element;
}

/** @type {Overview} */
function usagePage(signal) {
  const since = choice({ "aria-label": "Period" }, PERIODS);
  since.value = "30d";
  const groups = Object.entries({ agent: "Agent", user: "User", day: "Day (UTC)" }).map(
    ([by, heading]) => ({
      by,
      card: tableCard(`By ${by}`, "No model was asked.", (/** @type {UsageRow[]} */ rows) =>
        usageTable(heading, rows),
      ),
    }),
  );

  async function read() {
    for (const { by, card } of groups) {
      const { data, total } = await get(withQuery("/v1/usage", { by, since: since.value }), signal);
      card.show(data.length ? [...(by === "day" ? data.toReversed() : data), total] : []);
    }
  }

  const about = h("span", { class: "muted" }, "Tokens, and cost where the prices are known");
  const cards = groups.map(({ card }) => card.element);
  const controls = h("div", { class: "line" }, about, since);
  const { element, refresh } = overview("Usage", signal, read, [controls, cards], USAGE_INTERVAL);
  since.addEventListener("input", refresh);
  return element;
}

/** @type {Map<string | undefined, {name: string, page: Overview}>} */
export const OVERVIEWS = new Map([
  ["waiting", { name: "Waiting", page: waitingPage }],
  ["timers", { name: "Timers", page: timersPage }],
  ["usage", { name: "Usage", page: usagePage }],
]);
