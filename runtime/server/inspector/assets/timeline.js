// The turns, one row each. Only the rows in view exist, so its cost does not grow with the session.

import { get, sessionPath } from "./api.js";
import { sizeOf } from "./chart.js";
import { fill, h, keyed, set } from "./dom.js";
import { number, problem, short } from "./format.js";
import { button, choice } from "./forms.js";
import { coalesced } from "./pacing.js";
import { visible } from "./text.js";
import { empty, markChip, moved } from "./widgets.js";

/** @import { Turn } from "./types.js" */
/** @typedef {{turn: Turn, index: number, total: number, isChosen: boolean}} Row */

const ROW_HEIGHT = 48;
const SPARE_ROWS = 6;
const FILTERS = {
  "": "All turns",
  message: "Messages",
  crash: "Crashes",
  recovery: "Recoveries",
  fold: "Folds",
  snapshot: "Snapshots",
  step: "Completed steps",
  approval: "Decisions",
  failure: "Failures",
  retry: "Retries",
  wait: "Waits and timers",
  signal: "Signals",
  undo: "Undos",
  cancel: "Cancellations",
};

/**
 * A call that did not run has failed too, as for a tool that is unknown, unless a person stopped it.
 * @param {Turn} turn
 */
function kindsOf({ marks, calls }) {
  /** @param {string} call */
  const wasStopped = (call) =>
    marks.some(
      (mark) => mark.kind === "cancel" || (mark.kind === "approval" && mark.call === call),
    );
  const failed = calls.some(({ call, outcome = "succeeded" }) =>
    outcome === "not_run" ? !wasStopped(call) : outcome !== "succeeded",
  );
  return [...new Set([...marks.map((mark) => mark.kind), ...(failed ? ["failure"] : [])])];
}

/** @type {(turn: Turn, kind: string) => boolean} */
const isOfKind = (turn, kind) =>
  !kind || (kind === "message" ? turn.input !== "" : kindsOf(turn).includes(kind));

/**
 * The arguments of a row are cut short, so they are thinned out as text and not parsed.
 * @param {string} given
 */
const gist = (given) => given.replace(/^\{|\}$/g, "").replace(/"(\w+)":\s*/g, " $1: ");

/**
 * What led to the turn or what it did, then what came of it.
 * @param {Turn} turn
 */
function linesOf({ input, text, calls, marks, mode, open }) {
  const [first] = calls;
  const others = calls.length > 1 ? ` +${calls.length - 1}` : "";
  const called = first && [
    h("b", { class: "mono" }, visible(first.tool), others),
    h("span", { class: "muted" }, " ", visible(gist(first.arguments))),
  ];
  const said = text && [h("b", {}, "Reply "), ...visible(text)];
  const isCut = marks.some((mark) => ["cancel", "failure"].includes(mark.kind));
  const pending = mode && open && !isCut ? "No reply yet" : marks.at(-1)?.detail;
  const did = called || said || visible(pending ?? (mode || input ? "" : "An earlier call ended"));
  return input
    ? [[h("b", {}, "User "), ...visible(input)], did]
    : [did, first ? visible(first.result ?? "No result yet") : []];
}

/** @param {Row} row */
function rowElement({ turn, index, total, isChosen }) {
  const [upper, lower] = linesOf(turn);
  const element = h(
    "div",
    {
      id: `turn-${turn.turn}`,
      class: turn.open ? "row open" : "row",
      role: "option",
      "data-turn": turn.turn,
      "aria-selected": isChosen,
      "aria-posinset": index + 1,
      "aria-setsize": total,
    },
    h("span", { class: "number" }, turn.turn),
    h(
      "span",
      { class: "lines" },
      h("span", { class: "clip" }, upper),
      h("span", { class: "clip muted" }, lower),
    ),
    h("span", { class: "chips" }, kindsOf(turn).map(markChip)),
    h("span", { class: "size muted" }, turn.mode && short(sizeOf(turn))),
  );
  Object.assign(element.style, { top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` });
  return element;
}

/**
 * @param {string} id
 * @param {(turn: number | undefined) => void} onChoose No turn stands for whichever is the latest.
 * @param {AbortSignal} closing
 */
export function timeline(id, onChoose, closing) {
  /** @type {Set<number> | undefined} The turns that have the text of the Find box, if it has any. */
  let found;
  let trouble = "";
  /** @type {Turn[]} */
  let turns = [];
  /** @type {Turn[]} */
  let matching = [];
  /** @type {Turn | undefined} */
  let chosen;
  let isAtEnd = true; // As of the last scroll, so that a list that shrinks goes on following.

  const search = h("input", { type: "search", placeholder: "Find", "aria-label": "Find in turns" });
  const kind = choice({ "aria-label": "Kind of turn" }, FILTERS);
  const follow = button("Follow", () => {
    isAtEnd = true;
    onChoose(undefined);
    list.focus();
  });
  set(follow, { title: "Show the latest turn, and each new one", hidden: true });
  const tally = h("span", { class: "muted" });
  const state = empty("Loading…");
  const rows = h("div", { class: "rows" });
  const list = h(
    "div",
    { class: "turns", role: "listbox", tabindex: 0, "aria-label": "Turns" },
    rows,
  );
  const showRows = keyed(rows, (/** @type {Row} */ row) => String(row.turn.turn), rowElement);
  const position = () => (chosen ? matching.indexOf(chosen) : -1);

  function draw() {
    const first = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const end = first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    const inView = matching.slice(first, end).map((turn, offset) => ({
      turn,
      index: first + offset,
      total: matching.length,
      isChosen: turn === chosen,
    }));
    showRows(inView);
    const active = inView.find((row) => row.isChosen);
    set(list, { "aria-activedescendant": active && `turn-${active.turn.turn}` });
  }

  function filter() {
    matching = turns.filter(
      (turn) => isOfKind(turn, kind.value) && (found?.has(turn.turn) ?? true),
    );
    rows.style.height = `${matching.length * ROW_HEIGHT}px`;
    state.hidden = matching.length > 0;
    fill(state, visible(trouble || (turns.length ? "No turn matches." : "No turns yet.")));
    fill(tally, matching.length < turns.length && number(matching.length));
  }

  function reveal() {
    const top = position() * ROW_HEIGHT;
    if (top < list.scrollTop - ROW_HEIGHT || top > list.scrollTop + list.clientHeight) {
      list.scrollTop = top - (list.clientHeight - ROW_HEIGHT) / 2;
    }
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
  }

  // The rows have only the start of each text, so the server searches the log.
  const find = coalesced(async () => {
    const text = search.value.trim();
    try {
      const hits = text && (await get(sessionPath(id, "/search", { text }), closing));
      found = hits ? new Set([...hits.turns, Number(text)]) : undefined;
      trouble = "";
    } catch (error) {
      found = new Set();
      trouble = problem(error);
    }
    filter();
    reveal();
    draw();
  });

  const filters = h("div", { class: "filters" }, follow, search, kind);
  search.addEventListener("input", find);
  kind.addEventListener("input", () => {
    filter();
    reveal();
    draw();
  });
  list.addEventListener("scroll", () => {
    isAtEnd = list.scrollTop + list.clientHeight >= list.scrollHeight - ROW_HEIGHT;
    draw();
  });
  list.addEventListener("click", (event) => {
    const row = /** @type {Element} */ (event.target).closest("[data-turn]");
    if (row) {
      onChoose(Number(row.getAttribute("data-turn")));
    }
  });
  list.addEventListener("keydown", (event) => {
    const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10 };
    const index = moved(event, position(), matching.length - 1, steps);
    if (index !== undefined) {
      onChoose(matching[index].turn);
    }
  });
  new ResizeObserver(() => {
    if (isAtEnd && chosen === matching.at(-1)) {
      reveal();
    }
    draw();
  }).observe(list);

  return {
    element: h(
      "section",
      { class: "card timeline", "aria-label": "Timeline" },
      h("div", { class: "title" }, h("h2", {}, "Timeline"), tally, filters),
      state,
      list,
    ),
    /** @type {(latest: Turn[], turn: Turn | undefined, isFollowing: boolean) => void} */
    show(latest, turn, isFollowing) {
      // New turns do not pull the list away from someone who has scrolled up to read.
      const mayScroll = isFollowing && chosen ? isAtEnd : turn?.turn !== chosen?.turn;
      follow.hidden = isFollowing;
      chosen = turn;
      if (latest !== turns) {
        turns = latest;
        filter();
        if (found) {
          find();
        }
      }
      if (mayScroll && position() >= 0) {
        reveal();
      }
      draw();
    },
  };
}
