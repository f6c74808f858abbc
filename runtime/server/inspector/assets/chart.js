// The size of each request by zone, and how much of it a cache could and did hold.

import { fill, h, set, svg } from "./dom.js";
import { number, short } from "./format.js";
import { empty, moved } from "./widgets.js";

/** @import { Turn } from "./types.js" */

/**
 * Where there are more turns than room, a bar stands for several and shows the largest.
 * @typedef {{turns: Turn[], largest: Turn}} Bar
 * @typedef {{bars: Bar[], top: number, step: number, x: (bar: number) => number, y: (tokens: number) => number}} Plot
 */

export const ZONES = /** @type {const} */ (["role", "knowledge", "history"]);

const MARGIN = { left: 46, right: 14, top: 12, bottom: 22 };
const BAR_WIDTH = { least: 3, most: 36 };

/** @param {Turn} turn */
export const sizeOf = ({ tokens }) => tokens.role + tokens.knowledge + tokens.history;

/**
 * @param {number} value
 * @param {number[]} factors Of a power of ten.
 */
function roundUp(value, factors) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return (factors.find((factor) => factor * unit >= value) ?? 10) * unit;
}

/**
 * @param {Turn[]} turns
 * @param {number} width
 * @param {number} height
 * @returns {Plot}
 */
function plotOf(turns, width, height) {
  const room = Math.max(BAR_WIDTH.least, width - MARGIN.left - MARGIN.right);
  const each = roundUp(Math.max(1, (turns.length * BAR_WIDTH.least) / room), [1, 2, 5]);
  const bars = [...Map.groupBy(turns, (_, index) => Math.floor(index / each)).values()].map(
    (group) => ({ turns: group, largest: group.reduce((a, b) => (sizeOf(b) > sizeOf(a) ? b : a)) }),
  );
  const heights = bars.map(({ largest }) => Math.max(sizeOf(largest), largest.usage.cached_tokens));
  const top = roundUp(Math.max(10, ...heights), [1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8]);
  const step = Math.min(BAR_WIDTH.most, room / bars.length);
  const floor = height - MARGIN.bottom;
  return {
    bars,
    top,
    step,
    x: (bar) => MARGIN.left + bar * step,
    y: (tokens) => floor - (tokens / top) * (floor - MARGIN.top),
  };
}

/** @param {Plot} plot */
function axes({ bars, top, step, x, y }) {
  const every = roundUp(Math.max(1, 48 / step), [1, 2, 5]);
  const levels = [0, top / 2, top].map((tokens) => [
    svg("path", { class: "grid", d: `M${x(0)} ${y(tokens)}H${x(bars.length)}` }),
    svg("text", { x: x(0) - 7, y: y(tokens) + 4, "text-anchor": "end" }, short(tokens)),
  ]);
  const labels = bars.map(({ turns }, index) => {
    const place = { x: x(index + 0.5), y: y(0) + 16, "text-anchor": "middle" };
    return (index + 1) % every === 0 && svg("text", place, turns[turns.length - 1].turn);
  });
  return svg("g", {}, levels, labels);
}

/** @param {Plot} plot */
function zones({ bars, step, x, y }) {
  const gap = step > 7 ? 2 : 0;
  return ZONES.map((zone, level) => {
    const shapes = bars.map(({ largest: { tokens } }, index) => {
      const base = ZONES.slice(0, level).reduce((sum, lower) => sum + tokens[lower], 0);
      return `M${x(index) + gap / 2} ${y(base)}V${y(base + tokens[zone])}h${step - gap}V${y(base)}z`;
    });
    return svg("path", { class: `zone ${zone}`, d: shapes.join("") });
  });
}

/**
 * @param {Plot} plot
 * @param {string} style
 * @param {(turn: Turn) => number} valueOf
 */
function line({ bars, top, step, x, y }, style, valueOf) {
  const values = bars.map(({ largest }) => valueOf(largest));
  const parts = values.map((value, index) => `${x(index)} ${y(Math.min(value, top))}h${step}`);
  const isInView = values.some((value) => value > 0 && value <= top);
  return isInView && svg("path", { class: `series ${style}`, d: `M${parts.join("L")}` });
}

/** @param {Plot} plot */
function crashes({ bars, x, y }) {
  const shapes = bars.map(({ turns }, index) =>
    turns.some((turn) => turn.marks.some((mark) => mark.kind === "crash"))
      ? `M${x(index + 0.5)} ${y(0)}V8l-3.5 -6h7l-3.5 6`
      : "",
  );
  return svg("path", { class: "crashes", d: shapes.join("") });
}

/**
 * @param {string} style
 * @param {string} name
 * @param {number} tokens
 */
export const key = (style, name, tokens) =>
  h("li", {}, h("i", { class: `swatch ${style}` }), `${name} `, h("b", {}, number(tokens)));

/** @param {Turn} turn */
const legendOf = ({ tokens, shared_tokens, usage, budget }) => [
  ...ZONES.map((zone) => key(zone, zone, tokens[zone])),
  key("shared", "same prefix", shared_tokens),
  usage.input_tokens > 0 && key("cached", "cache hit", usage.cached_tokens),
  budget > 0 && key("budget", "budget", budget),
];

/** @param {(turn: number) => void} onChoose */
export function tokenChart(onChoose) {
  /** @type {Turn[]} */
  let turns = [];
  /** @type {Turn | undefined} */
  let chosen;
  /** @type {Plot | undefined} */
  let plot;

  const caption = h("span", { class: "muted" });
  const legend = h("ul", { class: "legend" });
  const cursor = svg("rect", { class: "cursor", rx: 3 });
  const slider = h("div", { class: "plot", role: "slider", tabindex: 0, "aria-label": "Turn" });
  const state = empty("Loading…");

  /** @param {Turn | undefined} turn */
  function point(turn) {
    if (plot && turn) {
      const index = plot.bars.findIndex((bar) => bar.turns.includes(turn));
      set(cursor, { x: plot.x(index) - 1, width: plot.step + 2, y: 2, height: plot.y(0) });
      fill(caption, `${number(sizeOf(turn))} in turn ${turn.turn}`);
      fill(legend, legendOf(turn));
    }
  }

  function draw() {
    const { clientWidth: width, clientHeight: height } = slider;
    plot = height === 0 || !turns.length ? undefined : plotOf(turns, width, height);
    if (plot) {
      const series = [
        line(plot, "budget", (turn) => turn.budget),
        line(plot, "shared", (turn) => turn.shared_tokens),
        line(plot, "cached", (turn) => turn.usage.cached_tokens),
      ];
      const layers = [axes(plot), zones(plot), series, crashes(plot), cursor];
      fill(slider, svg("svg", { width, height, "aria-hidden": true }, layers));
      point(chosen);
    }
  }

  /** @param {MouseEvent} event */
  function turnAt(event) {
    const x = event.clientX - slider.getBoundingClientRect().left - MARGIN.left;
    return plot?.bars[Math.floor(x / plot.step)]?.largest ?? chosen;
  }

  slider.addEventListener("pointermove", (event) => point(turnAt(event)));
  slider.addEventListener("pointerleave", () => point(chosen));
  slider.addEventListener("click", (event) => onChoose(turnAt(event)?.turn ?? 1));
  slider.addEventListener("keydown", (event) => {
    // As in the timeline, down is later.
    const steps = {
      ArrowLeft: -1,
      ArrowUp: -1,
      ArrowRight: 1,
      ArrowDown: 1,
      PageDown: 10,
      PageUp: -10,
    };
    const index = moved(event, chosen ? turns.indexOf(chosen) : 0, turns.length - 1, steps);
    if (index !== undefined) {
      onChoose(turns[index].turn);
    }
  });
  slider.hidden = true;
  new ResizeObserver(draw).observe(slider);

  return {
    element: h(
      "section",
      { class: "card chart", "aria-label": "Tokens" },
      h("div", { class: "title" }, h("h2", {}, "Tokens"), caption),
      state,
      slider,
      legend,
    ),
    /** @type {(latest: Turn[], turn: Turn | undefined) => void} */
    show(latest, turn) {
      chosen = turn;
      if (latest !== turns) {
        turns = latest;
        state.hidden = turns.some(sizeOf);
        slider.hidden = !state.hidden;
        fill(state, "No request has gone to a model.");
        draw();
      }
      point(turn);
      set(slider, {
        "aria-valuemin": 1,
        "aria-valuemax": turns.length,
        "aria-valuenow": turn?.turn,
        "aria-valuetext": turn && `Turn ${turn.turn}, ${sizeOf(turn)} tokens`,
      });
    },
  };
}
