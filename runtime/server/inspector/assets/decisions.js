// The calls that need a person: to approve, to answer, or to settle.

import { post, sessionPath } from "./api.js";
import { h, keyed } from "./dom.js";

import { ask, button, buttons, field, form, submit } from "./forms.js";
import { parseObject } from "./json.js";
import { editable, exact, members } from "./text.js";

/** @import { Content } from "./dom.js" */
/** @import { Call, Session } from "./types.js" */
/** @typedef {(verb: string, fields?: object) => Promise<void>} Decide */

/**
 * Never shortened: what is cut off would be approved unseen.
 * @param {string} text
 * @param {string} style
 */
const whole = (text, style) => h("div", { class: `block ${style}` }, exact(text));

/**
 * @param {string} title
 * @param {Call} call
 * @param {...Content} content
 */
const card = (title, call, ...content) =>
  h(
    "section",
    { class: "card decision", "aria-label": title },
    h(
      "div",
      { class: "line" },
      h("h2", {}, title, ": ", h("code", {}, exact(call.tool))),
      h("code", { class: "muted clip" }, call.call),
    ),
    ...content,
  );

/** @param {Call} call */
const particulars = (call) => [
  h("p", { class: "muted" }, exact(call.reason)),
  h("div", { class: "arguments" }, members(call.arguments, whole)),
];

/**
 * @param {Call} call
 * @param {Decide} decide
 */
function approval(call, decide) {
  const edit = () =>
    ask(
      "Approve with other arguments",
      submit("Approve as edited"),
      async ({ text }) => decide("approve", { arguments: parseObject(text, "the arguments") }),
      field(
        "Arguments",
        h(
          "textarea",
          { name: "text", class: "mono", rows: 8, spellcheck: "false" },
          editable(call.arguments),
        ),
      ),
    );
  const deny = () =>
    ask(
      "Deny the call",
      submit("Deny", { class: "danger" }),
      ({ reason }) => decide("deny", { reason }),
      field("Reason, for the model (optional)", h("textarea", { name: "reason" })),
    );
  const choices = buttons(submit("Approve"), button("Edit", edit), button("Deny", deny));
  return card(
    "Approval",
    call,
    particulars(call),
    form(() => decide("approve"), choices),
  );
}

/**
 * @param {Call} call
 * @param {Decide} decide
 */
function question(call, decide) {
  const asked = call.tool === "ask_user" ? call.arguments?.question : undefined;
  return card(
    "Question",
    call,
    typeof asked === "string"
      ? whole(asked, "prose")
      : [whole(call.reason, "prose"), particulars(call)[1]],
    form(
      ({ text }) => decide("answer", { text }),
      field("Your answer", h("textarea", { name: "text", required: true })),
      buttons(submit("Answer")),
    ),
  );
}

/**
 * @param {Call} call
 * @param {Decide} decide
 */
function doubt(call, decide) {
  return card(
    "In doubt",
    call,
    particulars(call),
    form(
      ({ happened, result }) =>
        decide("settle", happened ? { happened: true, result } : { happened: false }),
      field("Its result, if it happened (optional)", h("textarea", { name: "result", rows: 1 })),
      buttons(
        h("button", { name: "happened", value: "yes" }, "It happened"),
        h("button", {}, "It did not happen"),
      ),
    ),
  );
}

const CARDS = { approval, question, doubt };

/**
 * While a session runs, it settles its interrupted calls by itself.
 * @param {Session} session
 * @returns {(Call & {kind: keyof typeof CARDS})[]}
 */
function openCalls({ status, waiting, unknown, interrupted }) {
  const doubts = [...unknown, ...(status === "running" ? [] : interrupted)];
  const held = waiting.filter(({ call }) => !doubts.some((other) => other.call === call));
  const calls = status === "moved" ? [] : [...doubts, ...held];
  return calls.map((call) => ({
    ...call,
    kind: doubts.includes(call) ? "doubt" : call.question ? "question" : "approval",
  }));
}

/**
 * @param {string} id
 * @param {() => void} onChange
 */
export function decisions(id, onChange) {
  const element = h("div", { class: "decisions", tabindex: -1 });
  /** @param {ReturnType<typeof openCalls>[number]} call */
  const render = (call) =>
    CARDS[call.kind](call, async (verb, fields) => {
      await post(sessionPath(id, `/calls/${encodeURIComponent(call.call)}/${verb}`), fields);
      onChange();
    });
  // The next call moves under the pointer, where the second half of a double click would decide it.
  element.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  const showCalls = keyed(element, (call) => call.call, render);
  return { element, show: (/** @type {Session} */ session) => showCalls(openCalls(session)) };
}
