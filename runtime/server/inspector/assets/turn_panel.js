// The chosen turn, under one of several tabs.

import { changesTab } from "./changes_tab.js";
import { contextTab } from "./context_tab.js";
import { fill, h, set } from "./dom.js";
import { eventsTab } from "./events_tab.js";
import { pause } from "./pacing.js";
import { promptTab } from "./prompt_tab.js";
import { link } from "./route.js";
import { stateTab } from "./state_tab.js";
import { empty, loader, moved } from "./widgets.js";

/** @import { Content } from "./dom.js" */
/** @import { Session, Turn } from "./types.js" */
/** @typedef {(session: Session, turn: Turn, signal: AbortSignal, turns: Turn[]) => Promise<Content>} Tab */

/** @type {{name: string, label: string, content: Tab}[]} */
const TABS = [
  { name: "events", label: "Events", content: eventsTab },
  { name: "prompt", label: "Prompt", content: promptTab },
  { name: "context", label: "Context", content: contextTab },
  { name: "changes", label: "Changes", content: changesTab },
  { name: "state", label: "State", content: stateTab },
];

const SETTLING_TIME = 40; // A held key passes over turns faster than this, and fetches none of them.

/**
 * @param {(tab: string) => void} onChoose
 * @param {AbortSignal} closing
 */
export function turnPanel(onChoose, closing) {
  let current = TABS[0];
  let shown = { place: "", version: "" };

  const title = h("h2", {}, "Turn");
  const permalink = h("a", { title: "A link to this turn" });
  const body = h("div", { id: "turn-body", class: "turn-body", role: "tabpanel", tabindex: 0 });
  const load = loader(fill(body, empty("Loading…")));
  const tabs = TABS.map(({ name, label }) =>
    h(
      "button",
      { id: `tab-${name}`, role: "tab", "aria-controls": body.id, onclick: () => onChoose(name) },
      label,
    ),
  );
  const tabList = h("div", { role: "tablist", "aria-label": "About the turn" }, tabs);
  tabList.addEventListener("keydown", (event) => {
    const steps = { ArrowLeft: -1, ArrowRight: 1 };
    const index = moved(event, TABS.indexOf(current), TABS.length - 1, steps);
    if (index !== undefined) {
      onChoose(TABS[index].name);
      tabs[index].focus();
    }
  });
  closing.addEventListener("abort", () => load(async () => null));

  /** @type {(session: Session, turns: Turn[], turn: Turn | undefined, name: string | undefined) => Promise<void>} */
  async function show(session, turns, turn, name) {
    current = TABS.find((tab) => tab.name === name) ?? TABS[0];
    TABS.forEach((tab, index) =>
      set(tabs[index], { "aria-selected": tab === current, tabindex: tab === current ? 0 : -1 }),
    );
    set(body, { "aria-labelledby": `tab-${current.name}` });
    if (title.contains(permalink) !== Boolean(turn)) {
      fill(title, turn ? permalink : "Turn");
    }
    if (turn) {
      const href = link({ session: session.id, turn: turn.turn, tab: name });
      set(fill(permalink, `Turn ${turn.turn}`), { href });
    }

    const before = shown;
    shown = { place: `${turn?.turn} ${current.name}`, version: JSON.stringify(turn) ?? "" };
    if (shown.place === before.place && shown.version === before.version) {
      return;
    }
    const { content } = current;
    await load(async (signal) => {
      await pause(SETTLING_TIME);
      return turn ? content(session, turn, signal, turns) : empty("Nothing has happened yet.");
    });
    if (shown.place !== before.place) {
      body.scrollTop = 0;
    }
  }

  const heading = h("div", { class: "title" }, title, tabList);
  return {
    element: h("section", { class: "card turn", "aria-label": "Turn" }, heading, body),
    show,
  };
}
