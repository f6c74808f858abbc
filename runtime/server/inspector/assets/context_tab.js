// Why a turn's request held what it did: its budget, what was left out, and what was fetched.

import { get, sessionPath } from "./api.js";
import { key, ZONES } from "./chart.js";
import { h } from "./dom.js";
import { count, number, sentence } from "./format.js";
import { stringify } from "./json.js";
import { link } from "./route.js";
import { visible } from "./text.js";
import { disclosure, empty, facts, part, table } from "./widgets.js";

/** @import { Account, Turn } from "./types.js" */

/** @param {Account} account */
function budget({ tokens, budget: most, window, mode, reason, cache }) {
  const shares = ZONES.map((zone) => {
    const share = h("i", { class: `swatch ${zone}` });
    share.style.flexGrow = String(tokens[zone]);
    return share;
  });
  const broke = cache.broke_at ? `; it changed in the ${cache.broke_at}` : "";
  return [
    h("div", { class: "meter" }, shares),
    h(
      "ul",
      { class: "legend" },
      ZONES.map((zone) => key(zone, zone, tokens[zone])),
    ),
    facts([
      [
        "Size",
        `${count(tokens.total, "token")} of a budget of ${number(most)}, in a window of ${number(window)}`,
      ],
      [
        "Reported",
        tokens.reported !== null && `${count(tokens.reported, "token")}, by the provider`,
      ],
      ["Mode", reason ? `${mode}: ${reason}` : mode],
      ["Prefix", `${count(cache.shared_tokens, "token")} as in the request before${broke}`],
    ]),
  ];
}

/**
 * @param {string} session
 * @param {number} turn
 */
const turnLink = (session, turn) => h("a", { href: link({ session, turn }) }, turn);

/**
 * The account gives folded spans as events. The folds that made them are marks of later turns.
 * @param {string} id
 * @param {Account} account
 * @param {Turn[]} before The turns up to the one that is explained.
 */
function leftOut(id, { folded }, before) {
  const MOST_FOLDS = 5;
  if (folded.length === 0) {
    return h("p", { class: "muted" }, "Nothing was folded.");
  }
  const spans = folded.map(({ first, last }) => {
    const within = before.filter((turn) => turn.last_seq > first && turn.first_seq < last);
    const ends = [...new Set([within[0], within.at(-1)])].flatMap((turn) => turn?.turn ?? []);
    const links = ends.flatMap((turn, index) => [index > 0 && "–", turnLink(id, turn)]);
    return h("li", {}, ends.length > 1 ? "Turns " : "Turn ", links, ` (refs ${first}–${last})`);
  });
  const folds = before.flatMap(({ turn, marks }) =>
    marks.filter((mark) => mark.kind === "fold").map(({ detail }) => ({ turn, detail })),
  );
  const latest = folds.slice(-MOST_FOLDS);
  const heading =
    latest.length < folds.length ? `Why (the latest of ${number(folds.length)} folds)` : "Why";
  return [
    h("ul", { class: "bullets" }, spans),
    table(
      ["Folded in", heading],
      latest.map(({ turn, detail }) => [turnLink(id, turn), visible(sentence(detail))]),
    ),
  ];
}

/** @param {NonNullable<Account["notes"]>} notes */
const notesTable = (notes) =>
  table(
    ["Note", "Scope", "Source", "Score", "Added"],
    notes.map((note) => [
      h("code", {}, visible(note.id)),
      visible(note.scope),
      visible(note.source),
      stringify(note.score),
      note.new ? "now" : "earlier",
    ]),
  );

/**
 * @param {string} id
 * @param {Account} account
 */
const keptTable = (id, { turns }) =>
  table(
    ["Turn", "Tokens", "Holds"],
    turns.map(({ turn, tokens, items }) => [
      turnLink(id, turn),
      number(tokens),
      items.map(({ ref, kind, text }) =>
        h("div", {}, h("span", { class: "muted" }, `${kind}, ref ${ref} `), visible(text)),
      ),
    ]),
  );

/** @param {Account} account */
function offered({ tools, skills = [], agents_md }) {
  const { deferred } = tools;
  /** @param {boolean} loaded */
  const skillNames = (loaded) =>
    skills.flatMap((skill) => (skill.loaded === loaded ? skill.name : [])).join(", ");
  return part(
    "Tools and skills",
    facts([
      [
        "Tools",
        `${number(tools.count - deferred)} in the request${deferred > 0 ? `, and ${number(deferred)} to search for` : ""}`,
      ],
      ["Tools loaded", tools.loaded.join(", ")],
      ["Skills read", skillNames(true)],
      ["Skills listed", skillNames(false)],
      ["AGENTS.md", agents_md && count(agents_md.bytes, "byte")],
    ]),
  );
}

/** @type {import("./turn_panel.js").Tab} */
export async function contextTab({ id }, { turn, mode }, signal, turns) {
  if (!mode) {
    return empty("This turn has made no request.");
  }
  /** @type {Account} */
  const account = await get(sessionPath(id, "/explain", { turn }), signal);
  const { changes, notes = [], skills = [], versions } = account;
  const changed = changes.map((change) => h("li", {}, visible(sentence(change))));
  return [
    budget(account),
    part(
      "Left out",
      leftOut(
        id,
        account,
        turns.filter((other) => other.turn <= turn),
      ),
    ),
    changed.length > 0 && part("Since the request before", h("ul", { class: "bullets" }, changed)),
    notes.length > 0 && part("Notes from memory", notesTable(notes)),
    offered(account),
    disclosure(`${count(account.turns.length, "turn")} kept word for word`, () =>
      keptTable(id, account),
    ),
    disclosure("Versions", () =>
      facts([
        ["role", account.role_version],
        ...Object.entries(versions),
        ["AGENTS.md", account.agents_md?.version],
        ...skills.map(({ name, version }) => /** @type {[string, string]} */ ([name, version])),
        ["request", account.request_hash],
      ]),
    ),
  ];
}
