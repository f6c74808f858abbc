// The calls that are open and the items that have failed, with what each waits for.

import { fill, h } from "./dom.js";
import { moment, number } from "./format.js";
import { visible } from "./text.js";
import { badge, empty } from "./widgets.js";

/** @import { Activity } from "./types.js" */

const MOST = 100;

/** @param {Activity} activity */
function row({ step, item, attempt, undo, tool, status, reason, until }) {
  const name = (step ?? tool) + (item === null ? "" : `[${item}]`);
  const about = [
    undo ? `undo by ${tool}` : step && step !== tool && tool,
    attempt > 1 && `attempt ${attempt}`,
    until && `until ${moment(until)}`,
  ];
  return h(
    "li",
    {},
    h(
      "span",
      { class: "line" },
      h("b", { class: "clip mono" }, visible(name)),
      h("span", { class: "clip muted" }, visible(about.filter(Boolean).join(" · "))),
      badge(status),
    ),
    // The reason of one that sleeps is only its time again.
    reason && status !== "sleeping" && h("span", { class: "muted" }, visible(reason)),
  );
}

/** @param {Activity[]} all */
export const activityList = (all) =>
  h(
    "ul",
    { class: "activity" },
    all.slice(0, MOST).map(row),
    all.length > MOST && h("li", { class: "muted" }, `${number(all.length - MOST)} more`),
  );

export function activityCard() {
  let drawn = "";
  const body = h("div", { class: "activity-body", tabindex: 0 });
  return {
    element: h(
      "section",
      { class: "card open-work", "aria-label": "Open" },
      h("div", { class: "title" }, h("h2", {}, "Open")),
      body,
    ),
    /** @param {Activity[]} all */
    show(all) {
      if (drawn !== JSON.stringify(all)) {
        drawn = JSON.stringify(all);
        fill(body, all.length ? activityList(all) : empty("Nothing is under way."));
      }
    },
  };
}
