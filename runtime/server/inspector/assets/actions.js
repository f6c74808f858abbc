// The dialogs that start, resume, cancel, fork and export a session.

import { get, post, request, sessionPath } from "./api.js";
import { fill, h } from "./dom.js";
import { count, problem } from "./format.js";
import { ask, button, buttons, download, field, modal, submit } from "./forms.js";
import { parseObject } from "./json.js";
import { link } from "./route.js";
import { exact, members } from "./text.js";
import { badge } from "./widgets.js";

/** @import { Session } from "./types.js" */

const FORMATS = {
  bundle: "Bundle: the whole session, with its files",
  messages: "Messages, in OpenAI's format",
  atif: "ATIF trajectory",
  replay: "Replies, for the replay provider",
};

function agentField() {
  const select = h("select", { name: "agent", required: true });
  get("/v1/agents").then(
    (/** @type {{data: {name: string}[]}} */ { data }) =>
      fill(
        select,
        data.map(({ name }) => h("option", { value: name }, name)),
      ),
    (error) => fill(select, h("option", { value: "" }, problem(error))),
  );
  return field("Agent", select);
}

const idField = () =>
  field(
    "Id (optional)",
    h("input", {
      name: "id",
      pattern: "\\w[\\w.\\-]{0,127}",
      title: "Letters, digits, _, - and .",
      autocomplete: "off",
    }),
  );

export function startSession() {
  /** @param {Record<string, string>} values */
  async function start({ agent, id, message, variables }) {
    const session = await post("/v1/sessions", {
      agent,
      message,
      id: id || undefined,
      variables: variables.trim() ? parseObject(variables, "the variables") : undefined,
    });
    location.hash = link({ session: session.id });
  }
  const example = '{"name": "value"}';
  ask(
    "New session",
    submit("Start"),
    start,
    agentField(),
    field("Task", h("textarea", { name: "message", rows: 4, autofocus: true })),
    field(
      "Variables (optional)",
      h("textarea", { name: "variables", class: "mono", placeholder: example }),
    ),
    idField(),
  );
}

/**
 * @param {Session} session
 * @param {() => void} onChange
 */
export async function resumeSession({ id, trusted, needs_agent }, onChange) {
  /** @param {object} fields */
  const resume = (fields) => post(sessionPath(id, "/resume"), fields).then(onChange);
  if (trusted && !needs_agent) {
    return resume({});
  }
  const why = "The agent that you choose takes the place of the one that the session came with.";
  ask("Resume with a served agent", submit("Resume"), resume, h("p", {}, why), agentField());
}

/**
 * @param {Session} session
 * @param {() => void} onChange
 */
export function cancelSession({ id }, onChange) {
  ask(
    `Cancel ${id}?`,
    submit("Cancel the session", { class: "danger" }),
    () => post(sessionPath(id, "/cancel")).then(onChange),
    h("p", {}, "Running calls are killed, and waiting ones will not run."),
  );
}

/**
 * A fork goes back in the log, but not in the world.
 * @param {{turn: number, tool: string, arguments: unknown, outcome: string}[]} effects
 */
function warnOfEffects(effects) {
  const warning = `After that turn the parent made ${count(effects.length, "call")} with effects.
    They are not undone, and the fork's model does not know of them. If it repeats a
    "once" call, that waits for your approval.`;
  const items = effects.map(({ turn, tool, arguments: given, outcome }) =>
    h(
      "li",
      { class: "entry" },
      h("div", { class: "line" }, h("b", {}, `Turn ${turn}: `, exact(tool)), badge(outcome)),
      members(given),
    ),
  );
  const dialog = modal(
    "The fork may repeat effects",
    h("p", {}, warning),
    h("ul", { class: "stack" }, items),
    buttons(button("Close", () => dialog.close())),
  );
}

/**
 * @param {Session} session
 * @param {number} suggested
 */
export function forkSession(session, suggested) {
  /** @param {Record<string, string>} values */
  async function fork({ turn, id }) {
    const fields = { turn: Number(turn), id: id || undefined };
    const made = await post(sessionPath(session.id, "/fork"), fields);
    location.hash = link({ session: made.id });
    if (made.later_effects?.length) {
      warnOfEffects(made.later_effects);
    }
  }
  const limits = { min: 0, max: session.turn, required: true };
  ask(
    `Fork ${session.id}`,
    submit("Fork"),
    fork,
    h("p", {}, "The fork has the plan, variables and files of that turn. It runs once resumed."),
    field("After turn", h("input", { name: "turn", type: "number", value: suggested, ...limits })),
    idField(),
  );
}

/**
 * @param {Session} session
 * @param {() => void} onChange
 */
export function exportSession({ id }, onChange) {
  /** @param {Record<string, string>} values */
  async function save({ format, move }) {
    const body = JSON.stringify({ format, move: move !== undefined });
    const response = await request(sessionPath(id, "/export"), { method: "POST", body });
    const extension = { bundle: "perdure", replay: "jsonl" }[format] ?? "json";
    download(await response.blob(), `${id}.${extension}`);
    onChange();
  }
  const options = Object.entries(FORMATS).map(([value, label]) => h("option", { value }, label));
  const format = h("select", { name: "format" }, options);
  const move = h("input", { type: "checkbox", name: "move" });
  format.addEventListener("change", () => (move.disabled = format.value !== "bundle"));
  ask(
    `Export ${id}`,
    submit("Download"),
    save,
    field("Format", format),
    h("label", { class: "check" }, move, "Move it: the session will not run here again"),
  );
}
