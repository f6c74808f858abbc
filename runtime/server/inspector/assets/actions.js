// The dialogs that start, resume, signal, cancel, fork and export a session.

import { get, Refusal, request, sender, sessionPath } from "./api.js";
import { fill, h } from "./dom.js";
import { count, problem } from "./format.js";
import {
  ask,
  button,
  buttons,
  choice,
  download,
  field,
  keepDraft,
  modal,
  submit,
} from "./forms.js";
import { parse, parseObject } from "./json.js";
import { go } from "./route.js";
import { exact, members } from "./text.js";
import { badge } from "./widgets.js";

/** @import { Session } from "./types.js" */

const FORMATS = {
  bundle: "Bundle: the whole session, with its files",
  messages: "Messages, in OpenAI's format",
  atif: "ATIF trajectory",
  replay: "Replies, for the replay provider",
};

/** @param {string} path Of a list of agents. */
function agentField(path) {
  const select = h("select", { name: "agent", required: true });
  get(path).then(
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
  const post = sender();
  const task = h("textarea", { name: "message", rows: 4, autofocus: true });
  const example = '{"name": "value"}';
  const given = h("textarea", { name: "variables", class: "mono", placeholder: example });
  const drafts = [keepDraft(task, "task"), keepDraft(given, "variables")];
  /** @param {Record<string, string>} values */
  async function start({ agent, id, message, variables }) {
    const session = await post("/v1/sessions", {
      agent,
      message,
      id: id || undefined,
      variables: variables.trim() ? parseObject(variables, "the variables") : undefined,
    });
    drafts.forEach((forget) => forget());
    go({ session: session.id });
  }
  ask(
    "New session",
    submit("Start"),
    start,
    agentField("/v1/agents"),
    field("Task", task),
    field("Variables (optional)", given),
    idField(),
  );
}

/**
 * Does `act` with the session's own agent. If this server cannot run that, it asks for another.
 * @param {string} id
 * @param {string} verb
 * @param {(agent?: string) => Promise<unknown>} act
 */
export async function withAgent(id, verb, act) {
  try {
    await act();
  } catch (error) {
    if (!(error instanceof Refusal && ["needs_agent", "session_untrusted"].includes(error.code))) {
      throw error;
    }
    const why = `Session ${id} has no agent that this server may run. The one that you choose takes
      that place, and the best match is first.`;
    ask(
      "Choose a served agent",
      submit(verb),
      ({ agent }) => act(agent),
      h("p", {}, why),
      agentField(sessionPath(id, "/agents")),
    );
  }
}

/** @typedef {(session: Session, onChange: () => void) => void} Dialog */

/** @type {Dialog} */
export function signalSession({ id, awaits }, onChange) {
  const post = sender();
  /** @param {string} text */
  function valueOf(text) {
    try {
      return text.trim() ? parse(text) : undefined;
    } catch {
      throw new Error("the value is not JSON, in which a text needs double quotes");
    }
  }
  const awaited = awaits.map((value) => h("option", { value }));
  const name = { name: "name", value: awaits[0], list: "awaited", autocomplete: "off" };
  ask(
    `Send an event to ${id}`,
    submit("Send the event"),
    async ({ name, value }) =>
      post(sessionPath(id, "/signals"), { name, value: valueOf(value) }).then(onChange),
    h("p", {}, "It is kept until the session waits for an event of that name."),
    field("Name", h("input", { ...name, required: true })),
    h("datalist", { id: "awaited" }, awaited),
    field("Value, as JSON (optional)", h("textarea", { name: "value", class: "mono" })),
  );
}

/** @type {Dialog} */
export function cancelSession({ id, can_undo }, onChange) {
  const post = sender();
  const box = h("input", { type: "checkbox", name: "undo" });
  ask(
    `Cancel ${id}?`,
    submit("Cancel the session", { class: "danger" }),
    ({ undo }) => post(sessionPath(id, "/cancel"), { undo: undo !== undefined }).then(onChange),
    h("p", {}, "Running calls are killed, waiting ones will not run, and queued messages go."),
    can_undo && h("label", { class: "check" }, box, "Also undo what its steps did, latest first"),
  );
}

/** @type {Dialog} */
export function undoSession({ id }, onChange) {
  const post = sender();
  ask(
    `Undo ${id}?`,
    submit("Undo its steps", { class: "danger" }),
    () => post(sessionPath(id, "/cancel"), { undo: true }).then(onChange),
    h("p", {}, "The undo of each step that has one runs, latest first. Then it is cancelled."),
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
  const post = sender();
  /** @param {Record<string, string>} values */
  async function fork({ turn, id }) {
    const fields = { turn: Number(turn), id: id || undefined };
    const made = await post(sessionPath(session.id, "/fork"), fields);
    go({ session: made.id });
    if (made.later_effects?.length) {
      warnOfEffects(made.later_effects);
    }
  }
  const limits = { min: 0, max: session.turn, required: true };
  const has = session.files
    ? "The fork has the plan, variables and files of that turn."
    : "The fork has the plan and variables of that turn. No workspace was named, so no files are kept.";
  ask(
    `Fork ${session.id}`,
    submit("Fork"),
    fork,
    h("p", {}, `${has} It runs once resumed.`),
    field("After turn", h("input", { name: "turn", type: "number", value: suggested, ...limits })),
    idField(),
  );
}

/** @type {Dialog} */
export function exportSession({ id }, onChange) {
  /** @param {Record<string, string>} values */
  async function save({ format, move }) {
    const body = JSON.stringify({ format, move: move !== undefined });
    const response = await request(sessionPath(id, "/export"), { method: "POST", body });
    const extension = { bundle: "perdure", replay: "jsonl" }[format] ?? "json";
    download(await response.blob(), `${id}.${extension}`);
    onChange();
  }
  const format = choice({ name: "format" }, FORMATS);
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
