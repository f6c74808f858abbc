// The box for a message, and the messages that the model has not been given yet.

import { withAgent } from "./actions.js";
import { forgetRequest, sender, sessionPath } from "./api.js";
import { h, keyed } from "./dom.js";
import { form, keepDraft, submit } from "./forms.js";
import { parentOf } from "./route.js";
import { block } from "./text.js";

/** @import { Queued, Session } from "./types.js" */

/**
 * @param {string} id
 * @param {() => void} onChange
 */
function queue(id, onChange) {
  const element = h("ul", { class: "queue", "aria-label": "Queued messages", tabindex: -1 });
  /** @param {Queued} message */
  function row({ id: queued, text }) {
    const post = sender();
    const withdraw = () => post(sessionPath(id, "/withdraw"), { queued }).finally(onChange);
    return h(
      "li",
      {},
      h("b", { class: "muted" }, "Queued"),
      block(text),
      form(withdraw, h("button", {}, "Withdraw")),
    );
  }
  // Equal messages have the same id.
  const show = keyed(element, (/** @type {Queued & {key: string}} */ { key }) => key, row);
  return {
    element,
    /** @param {Queued[]} messages */
    show: (messages) =>
      show(
        [...Map.groupBy(messages, (message) => message.id).values()]
          .flatMap((equal) => equal.map((one, n) => ({ one, key: `${one.id} ${n}` })))
          .sort((a, b) => messages.indexOf(a.one) - messages.indexOf(b.one))
          .map(({ one, key }) => ({ ...one, key })),
      ),
  };
}

/**
 * @param {string} id
 * @param {() => void} onChange
 * @param {() => void} onSent
 */
export function composer(id, onChange, onSent) {
  const name = `message to ${id}`;
  const post = sender(name);
  const queued = queue(id, onChange);
  const text = h("textarea", {
    name: "message",
    rows: 1,
    required: true,
    placeholder: "Send a message",
    "aria-label": "Message",
  });
  const forgetDraft = keepDraft(text, name);

  /** @param {Record<string, string>} values */
  const send = ({ message }) =>
    withAgent(id, "Send", async (agent) => {
      // A question that the agent has asked meanwhile is answered only on its own card.
      await post(sessionPath(id, "/messages"), { message, agent, queue: true });
      if (text.value === message) {
        text.value = "";
        forgetDraft();
      }
      onSent();
    });
  const box = form(send, text, submit("Send"));
  box.classList.add("composer");
  // The same words, typed anew, are another message.
  text.addEventListener("input", () => text.value === "" && forgetRequest(name));
  text.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      box.requestSubmit();
    }
  });

  return {
    elements: [queued.element, box],
    /** @param {Session} session */
    show({ model, needs_agent, status, queue: messages = [] }) {
      queued.show(messages);
      box.hidden = (model === null && !needs_agent) || status === "moved" || parentOf(id) !== "";
    },
  };
}
