// The plan as a graph of what needs what.

import { activityList } from "./activity.js";
import { fill, h, svg } from "./dom.js";
import { number, progressOf } from "./format.js";
import { button, buttons, modal } from "./forms.js";
import { BOX_HEIGHT, layOut } from "./plan_layout.js";
import { block, visible } from "./text.js";
import { badge, facts, icon, part } from "./widgets.js";

/** @import { Slot } from "./plan_layout.js" */
/** @import { Activity, Step } from "./types.js" */

const PAGE = 100; // Lanes grow with the square of the steps.
const GAP = 26;
const PADDING = 28;

/**
 * @param {Step} step
 * @param {Activity[]} activity
 */
function showStep(step, activity) {
  const own = activity.filter((one) => one.step === step.id);
  const dialog = modal(
    "Step",
    h("div", { class: "line" }, h("code", {}, visible(step.id)), badge(step.status)),
    step.goal && part("Goal", block(step.goal)),
    facts([
      ["Needs", step.needs.join(", ")],
      ["Progress", progressOf(step).join(", ")],
    ]),
    own.length > 0 && part("Open", activityList(own)),
    step.result && part("Result", block(step.result)),
    buttons(button("Close", () => dialog.close())),
  );
}

/**
 * @param {Step} step
 * @param {(step: Step) => void} onChoose
 */
function box(step, onChoose) {
  const { status } = step;
  const needs = step.needs.length ? `, needs ${step.needs.join(" and ")}` : "";
  const isPlain = ["done", "ready", "blocked"].includes(status);
  const progress = progressOf(step).join(", ");
  return h(
    "button",
    {
      class: `box ${status}`,
      "data-step": step.id,
      "aria-description": status + needs,
      onclick: () => onChoose(step),
    },
    h(
      "span",
      { class: "line" },
      h("b", { class: "clip" }, visible(step.id)),
      status === "done" && icon("step"),
    ),
    h(
      "span",
      { class: "goal" },
      !isPlain && [badge(status), " "],
      progress || visible(step.goal.slice(0, 200)),
    ),
  );
}

/**
 * @param {Step[]} steps
 * @param {Set<string>} done
 * @param {number} room
 * @param {(step: Step) => void} onChoose
 */
function graph(steps, done, room, onChoose) {
  const { slots, columns, height } = layOut(steps);
  // Narrow boxes keep more steps in view, but have room only for short ids.
  const least = steps.every((step) => step.id.length <= 6) ? 100 : 150;
  const width = Math.max(least, Math.min(220, Math.floor((room + GAP) / columns - GAP)));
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
      Object.assign(element.appendChild(box(slot.step, onChoose)).style, {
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
  /** @type {Activity[]} */
  let activity = [];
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
    /** @param {string} status */
    const howMany = (status) => steps.filter((step) => step.status === status).length;
    const others = ["skipped", "undone"]
      .filter(howMany)
      .map((status) => `, ${number(howMany(status))} ${status}`);
    const tally = `${number(howMany("done"))} of ${number(steps.length)} done${others.join("")}`;
    fill(progress, steps.length > 0 && tally + range);
    pager.hidden = lastPage() === 0;
    const wanted = JSON.stringify([shown, done.size, body.offsetWidth]);
    if (wanted !== drawn) {
      const isFirst = body.querySelector(".graph") === null;
      drawn = wanted;
      const focused = body.querySelector(":focus")?.getAttribute("data-step");
      const room = body.clientWidth - PADDING;
      fill(body, shown.length > 0 && graph(shown, done, room, (step) => showStep(step, activity)));
      const next = body.querySelector(".box:not(.done, .skipped, .undone, .blocked)");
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
    /** @param {{steps: Step[], activity: Activity[]}} session */
    show(session) {
      ({ steps, activity } = session);
      element.hidden = steps.length === 0;
      draw();
    },
  };
}
