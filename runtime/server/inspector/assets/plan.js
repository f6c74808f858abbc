// The plan as a graph of what needs what.

import { fill, h, svg } from "./dom.js";
import { number } from "./format.js";
import { button, buttons, modal } from "./forms.js";
import { BOX_HEIGHT, layOut } from "./plan_layout.js";
import { block, visible } from "./text.js";
import { badge, facts, icon, part } from "./widgets.js";

/** @import { Slot } from "./plan_layout.js" */
/** @import { Step } from "./types.js" */

const PAGE = 100; // Lanes grow with the square of the steps.
const GAP = 26;
const PADDING = 28;

/**
 * @param {Step} step
 * @param {string} state
 */
function showStep(step, state) {
  const dialog = modal(
    "Step",
    h("div", { class: "line" }, h("code", {}, visible(step.id)), badge(state)),
    part("Goal", block(step.goal)),
    facts([["Needs", step.needs.join(", ")]]),
    step.result && part("Result", block(step.result)),
    buttons(button("Close", () => dialog.close())),
  );
}

/**
 * @param {Step} step
 * @param {Set<string>} done
 */
function box(step, done) {
  const state = step.done ? "done" : step.needs.every((id) => done.has(id)) ? "ready" : "blocked";
  const needs = step.needs.length ? `, needs ${step.needs.join(" and ")}` : "";
  return h(
    "button",
    {
      class: `box ${state}`,
      "data-step": step.id,
      "aria-description": state + needs,
      onclick: () => showStep(step, state),
    },
    h(
      "span",
      { class: "line" },
      h("b", { class: "clip" }, visible(step.id)),
      step.done && icon("step"),
    ),
    h("span", { class: "goal" }, visible(step.goal.slice(0, 200))),
  );
}

/**
 * @param {Step[]} steps
 * @param {Set<string>} done
 * @param {number} room
 */
function graph(steps, done, room) {
  const { slots, columns, height } = layOut(steps);
  const width = Math.max(96, Math.min(220, Math.floor((room + GAP) / columns - GAP)));
  /** @param {Slot} slot */
  const left = (slot) => slot.column * (width + GAP);
  /** @type {(from: Slot, to: Slot) => SVGElement} */
  const edge = (from, to) => {
    const x = left(to);
    const curve = `M${x - GAP} ${from.y}C${x - GAP / 2} ${from.y} ${x - GAP * 0.7} ${to.y} ${x - 4} ${to.y}`;
    const end = to.step ? "h3m-4 -3.5l4 3.5l-4 3.5" : `h${width + 4}`;
    return svg("path", { d: curve + end, class: done.has(from.id) ? "met" : undefined });
  };
  const size = { width: columns * (width + GAP) - GAP, height };
  const edges = slots.flatMap((slot) => slot.from.map((from) => edge(from, slot)));
  const element = h("div", { class: "graph" }, svg("svg", { ...size, "aria-hidden": true }, edges));
  for (const slot of slots) {
    if (slot.step) {
      Object.assign(element.appendChild(box(slot.step, done)).style, {
        left: `${left(slot)}px`,
        top: `${slot.y - BOX_HEIGHT / 2}px`,
        width: `${width}px`,
        height: `${BOX_HEIGHT}px`,
      });
    }
  }
  return element;
}

export function planGraph() {
  /** @type {Step[]} */
  let steps = [];
  /** @type {number | undefined} Until one is chosen, the page with the first open step. */
  let chosenPage;
  let page = 0;
  let drawn = "";

  const progress = h("span", { class: "muted" });
  const body = h("div", { class: "plan-body" });
  const lastPage = () => Math.max(0, Math.ceil(steps.length / PAGE) - 1);
  /** @param {number} by */
  const turnPage = (by) => {
    chosenPage = Math.max(0, Math.min(lastPage(), page + by));
    draw();
  };
  const pager = buttons(
    button("Earlier", () => turnPage(-1)),
    button("Later", () => turnPage(1)),
  );

  function draw() {
    const firstOpen = steps.findIndex((step) => !step.done);
    page = chosenPage ?? (firstOpen < 0 ? lastPage() : Math.floor(firstOpen / PAGE));
    const shown = steps.slice(page * PAGE, (page + 1) * PAGE);
    const done = new Set(steps.filter((step) => step.done).map((step) => step.id));
    const range = lastPage() ? `, showing ${page * PAGE + 1}–${page * PAGE + shown.length}` : "";
    fill(
      progress,
      steps.length > 0 && `${number(done.size)} of ${number(steps.length)} done${range}`,
    );
    pager.hidden = lastPage() === 0;
    const wanted = JSON.stringify([shown, done.size, body.offsetWidth]);
    if (wanted !== drawn) {
      const isFirst = body.querySelector(".graph") === null;
      drawn = wanted;
      const focused = body.querySelector(":focus")?.getAttribute("data-step");
      const room = body.clientWidth - PADDING;
      fill(body, shown.length > 0 && graph(shown, done, room));
      const next = body.querySelector(".ready");
      if (isFirst && next instanceof HTMLElement) {
        body.scrollTo(next.offsetLeft - (room - next.offsetWidth) / 2, next.offsetTop);
      }
      if (focused) {
        /** @type {HTMLElement | null} */ (
          body.querySelector(`[data-step="${CSS.escape(focused)}"]`)
        )?.focus();
      }
    }
  }

  const element = h(
    "section",
    { class: "card plan", "aria-label": "Plan" },
    h("div", { class: "title" }, h("h2", {}, "Plan"), progress, pager),
    body,
  );
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(element);

  return {
    element,
    /** @param {Step[]} latest */
    show(latest) {
      steps = latest;
      element.hidden = steps.length === 0;
      draw();
    },
  };
}
