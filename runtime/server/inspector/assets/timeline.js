// The turns, one row each. Only the rows in view exist, so its cost does not grow with the session.

import { sizeOf } from "./chart.js";
import { fill, h, keyed, set } from "./dom.js";
import { number, short } from "./format.js";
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
  fold: "Folds",
  snapshot: "Snapshots",
  step: "Completed steps",
  approval: "Decisions",
  failure: "Failures",
};

/** @param {Turn} turn */
function kindsOf({ marks, calls }) {
  const failed = calls.some(({ outcome }) => outcome === "failed" || outcome === "unknown");
  return [...new Set([...marks.map((mark) => mark.kind), ...(failed ? ["failure"] : [])])];
}

/**
 * @param {Turn} turn
 * @param {string} kind
 * @param {string} words In lower case.
 */
function matches(turn, kind, words) {
  if (kind && !(kind === "message" ? turn.input : kindsOf(turn).includes(kind))) {
    return false;
  }
  if (!words || words === String(turn.turn)) {
    return true;
  }
  const calls = turn.calls.flatMap((call) => [call.tool, call.arguments, call.result ?? ""]);
  return [turn.input, turn.text, ...calls].some((text) => text.toLowerCase().includes(words));
}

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
  const pending = mode && open ? "No reply yet" : marks.at(-1)?.detail;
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

/** @param {(turn: number) => void} onChoose */
export function timeline(onChoose) {
  /** @type {Turn[]} */
  let turns = [];
  /** @type {Turn[]} */
  let matching = [];
  /** @type {Turn | undefined} */
  let chosen;
  let isAtEnd = true; // As of the last scroll, so that a list that shrinks goes on following.

  const search = h("input", { type: "search", placeholder: "Find", "aria-label": "Find in turns" });
  const options = Object.entries(FILTERS).map(([value, name]) => h("option", { value }, name));
  const kind = h("select", { "aria-label": "Kind of turn" }, options);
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
    const words = search.value.trim().toLowerCase();
    matching = turns.filter((turn) => matches(turn, kind.value, words));
    rows.style.height = `${matching.length * ROW_HEIGHT}px`;
    state.hidden = matching.length > 0;
    fill(state, turns.length ? "No turn matches." : "No turns yet.");
    fill(tally, matching.length < turns.length && number(matching.length));
  }

  function reveal() {
    const top = position() * ROW_HEIGHT;
    if (top < list.scrollTop - ROW_HEIGHT || top > list.scrollTop + list.clientHeight) {
      list.scrollTop = top - (list.clientHeight - ROW_HEIGHT) / 2;
    }
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
  }

  const filters = h("div", { class: "filters" }, search, kind);
  filters.addEventListener("input", () => {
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
    /** @type {(latest: Turn[], turn: Turn | undefined) => void} */
    show(latest, turn) {
      // New turns do not pull the list away from someone who has scrolled up to read.

      const mayScroll = latest === turns || !chosen || (isAtEnd && turn === latest.at(-1));
      chosen = turn;
      if (latest !== turns) {
        turns = latest;
        filter();
      }
      if (mayScroll && position() >= 0) {
        reveal();
      }
      draw();
    },
  };
}
