// The calls that need a person, as cards: to approve, to answer, or to settle.
//
// A decision names the version of the call that its card shows, and the server takes it for no
// other. A card whose call no longer waits keeps its place and says what became of it, so that the
// next one does not slide under the pointer. One that is new or has moved ignores clicks at first.

import { get, Refusal, sender, sessionPath } from "./api.js";
import { fill, h, set } from "./dom.js";
import { decisionText, moment, problem } from "./format.js";
import { ask, button, buttons, field, form, keepDraft, submit } from "./forms.js";
import { parseObject } from "./json.js";
import { link } from "./route.js";
import { editable, exact, members, visible } from "./text.js";

/** @import { Content } from "./dom.js" */
/** @import { Call, OpenCalls, Session } from "./types.js" */
/** @typedef {Call & {root: string, kind: keyof typeof KINDS}} Need */
/** @typedef {(verb: string, outcome: string, fields?: object) => Promise<void>} Decide */

const TIME_TO_SEE = 500;
const TIME_TO_READ_OUTCOME = 5000;

/**
 * Never shortened: what is cut off would be approved unseen.
 * @param {string} text
 * @param {string} style
 */
const whole = (text, style) => h("div", { class: `block ${style}` }, exact(text));

/** @param {Call} call */
const reasonOf = (call) => h("p", { class: "muted" }, exact(call.reason));

/** @param {Call} call */
const argumentsOf = (call) => h("div", { class: "arguments" }, members(call.arguments, whole));

/** @param {Need} need */
const nameOf = ({ tool, call, root }) =>
  h("p", {}, h("code", {}, exact(tool)), `, call ${call} of session ${root}`);

/**
 * @param {Need} need
 * @param {Decide} decide
 */
const denyButton = (need, decide) =>
  button("Deny", () =>
    ask(
      "Deny the call",
      submit("Deny", { class: "danger" }),
      ({ reason }) => decide("deny", "You denied it.", { reason }),
      nameOf(need),
      argumentsOf(need),
      field("Reason, for the model (optional)", h("textarea", { name: "reason" })),
    ),
  );

/** @type {(need: Need, decide: Decide) => Content[]} */
function approval(need, decide) {
  const editor = () =>
    h(
      "textarea",
      { name: "text", class: "mono", rows: 8, spellcheck: "false" },
      editable(need.arguments),
    );
  const edit = () =>
    ask(
      "Approve with other arguments",
      submit("Approve as edited"),
      async ({ text }) =>
        decide("approve", `You approved it with other arguments: ${text}`, {
          arguments: parseObject(text, "the arguments"),
        }),
      nameOf(need),
      field("Arguments", editor()),
    );
  const choices = buttons(submit("Approve"), button("Edit", edit), denyButton(need, decide));
  return [
    reasonOf(need),
    argumentsOf(need),
    form(() => decide("approve", "You approved it."), choices),
  ];
}

/** @type {(need: Need, decide: Decide) => Content[]} */
const login = (need, decide) => [
  whole(need.reason, "prose"),
  argumentsOf(need),
  form(
    () => decide("approve", "You let it try again."),
    buttons(submit("Try again"), denyButton(need, decide)),
  ),
];

/** @type {(need: Need, decide: Decide) => Content[]} */
function question(need, decide) {
  const asked = need.tool === "ask_user" ? need.arguments?.question : undefined;
  const answer = h("textarea", { name: "text", required: true });
  const forget = keepDraft(answer, `answer ${need.version}`);
  return [
    typeof asked === "string"
      ? whole(asked, "prose")
      : [whole(need.reason, "prose"), argumentsOf(need)],
    form(
      ({ text }) => decide("answer", "You answered it.", { text }).then(forget),
      field("Your answer", answer),
      buttons(submit("Answer"), denyButton(need, decide)),
    ),
  ];
}

/** @type {(need: Need, decide: Decide) => Content[]} */
const doubt = (need, decide) => [
  reasonOf(need),
  argumentsOf(need),
  form(
    ({ happened, result }) =>
      happened
        ? decide("settle", "You settled it: it happened.", { happened: true, result })
        : decide("settle", "You settled it: it did not happen.", { happened: false }),
    field("Its result, if it happened (optional)", h("textarea", { name: "result", rows: 1 })),
    buttons(
      h("button", { name: "happened", value: "yes" }, "It happened"),
      h("button", {}, "It did not happen"),
    ),
  ),
];

const KINDS = {
  approval: { title: "Approval", content: approval, endedBy: ["approved", "denied"] },
  login: { title: "Login", content: login, endedBy: ["approved", "denied"] },
  question: { title: "Question", content: question, endedBy: ["answered", "denied"] },
  doubt: { title: "In doubt", content: doubt, endedBy: ["settled"] },
};

/**
 * While a session runs, it settles its interrupted calls by itself.
 * @param {OpenCalls & {id: string, status: string}} session
 * @returns {Need[]}
 */
export function needsOf({ id, status, waiting, unknown, interrupted }) {
  const doubts = [...unknown, ...(status === "running" ? [] : interrupted)];
  const held = waiting.filter(({ call }) => !doubts.some((other) => other.call === call));
  /** @param {Call} call */
  const kindOfHeld = (call) => (call.question ? "question" : call.login ? "login" : "approval");
  return (status === "moved" ? [] : [...doubts, ...held]).map((call) => ({
    ...call,
    root: id,
    kind: doubts.includes(call) ? "doubt" : kindOfHeld(call),
  }));
}

/**
 * What became of a call that is no longer listed. Nothing if it still waits as it did.
 * @param {Need} need
 */
async function fateOf(need) {
  /** @type {Session} */
  const root = await get(sessionPath(need.root));
  const now = needsOf(root).find((other) => other.call === need.call);
  if (now) {
    return now.version === need.version ? undefined : "This call has changed, and has a new card.";
  }
  /** @type {Session} */
  const holder = need.subagent ? await get(sessionPath(need.subagent)) : root;
  const decision = holder.decisions.findLast(
    ({ call, decision }) => call === need.call && KINDS[need.kind].endedBy.includes(decision),
  );
  if (decision) {
    return `Already decided: ${decisionText({ ...decision, tool: null })}.`;
  }
  const isOver = ["cancelled", "moved"].includes(root.status);
  return isOver
    ? `It no longer waits: the session was ${root.status}.`
    : "It no longer waits. The session's timeline says what became of it.";
}

/**
 * @param {Need} need
 * @param {Content} context
 * @param {() => void} onChange
 * @param {() => void} onDismiss
 */
function card(need, context, onChange, onDismiss) {
  const { title, content } = KINDS[need.kind];
  const post = sender();
  let isDeciding = false;
  let isClosed = false;
  let takenAt = Infinity;

  const outcome = h("p", { class: "outcome", role: "status" });
  const corner = h("div", { class: "corner" }, h("code", { class: "muted clip" }, need.call));
  const element = h(
    "section",
    { class: "card decision", "aria-label": title, tabindex: -1 },
    context,
    h("div", { class: "line" }, h("h2", {}, title, ": ", h("code", {}, exact(need.tool))), corner),
    need.subagent &&
      h("p", {}, "From ", h("a", { href: link({ session: need.subagent }) }, "a subagent")),
    need.until && h("p", { class: "muted" }, `It waits until ${moment(need.until)}.`),
    ...content(need, decide),
  );
  element.querySelector(".buttons")?.after(outcome);

  /**
   * @param {string} words
   * @param {string} tone
   */
  function close(words, tone) {
    if (!isClosed) {
      isClosed = true;
      element.style.minHeight = `${element.offsetHeight}px`;
      if (element.contains(document.activeElement)) {
        element.focus({ preventScroll: true });
      }
      element.querySelector(".buttons")?.remove();
      element.querySelectorAll("textarea").forEach((typed) => (typed.readOnly = true));
      fill(corner, button("Dismiss", onDismiss));
      set(element, { class: "card decision closed", "aria-label": `${title}, closed` });
    }
    set(fill(outcome, visible(words)), { class: `outcome ${tone}` });
  }

  /** @type {Decide} */
  async function decide(verb, words, fields) {
    const path = sessionPath(need.root, `/calls/${encodeURIComponent(need.call)}/${verb}`);
    isDeciding = true;
    try {
      await post(path, { ...fields, version: need.version });
      close(words, "done");
      takenAt = performance.now();
    } catch (error) {
      if (!(error instanceof Refusal && ["not_waiting", "call_changed"].includes(error.code))) {
        throw error;
      }
      close(`Your decision was not taken. ${problem(error)}`, "failed");
    } finally {
      isDeciding = false;
      onChange();
    }
  }

  return {
    element,
    isClosed: () => isClosed,
    /** Whether it tells only of this page's own decision, and has done so for a while. */
    isStale: () => performance.now() > takenAt + TIME_TO_READ_OUTCOME,
    async noteAbsence() {
      const isOpen = () => !isClosed && !isDeciding;
      const gone = (/** @type {unknown} */ error) =>
        error instanceof Refusal && error.status === 404 ? problem(error) : undefined;
      const fate = isOpen() && (await fateOf(need).catch(gone));
      if (fate && isOpen()) {
        close(fate, "waiting");
      }
    },
  };
}

/**
 * Has the buttons of a card ignore clicks for a moment after it has appeared or moved. They are not
 * `disabled`, which would take the focus from them.
 * @param {HTMLElement} board
 */
function clickGuard(board) {
  /** @type {WeakMap<Element, {place: string, timer: number}>} */
  const seen = new WeakMap();
  const sizes = new ResizeObserver(look);
  let pageHeight = 0;
  let slides = 0;
  function look() {
    // A page that is scrolled to its end slides down when it loses something below the cards.
    const { scrollTop = 0, clientHeight = 0, scrollHeight = 0 } = board.closest("main") ?? {};
    if (scrollHeight < pageHeight && scrollTop + clientHeight >= scrollHeight - 1) {
      slides += 1;
    }
    pageHeight = scrollHeight;
    for (const choices of board.querySelectorAll("form > .buttons")) {
      const { offsetLeft, offsetTop } = /** @type {HTMLElement} */ (choices);
      const place = `${offsetLeft} ${offsetTop} ${slides}`;
      if (seen.get(choices)?.place !== place) {
        /** @param {true | undefined} value */
        const mark = (value) =>
          [...choices.children].forEach((each) => set(each, { "aria-disabled": value }));
        clearTimeout(seen.get(choices)?.timer);
        seen.set(choices, { place, timer: setTimeout(() => mark(undefined), TIME_TO_SEE) });
        mark(true);
      }
    }
  }
  board.addEventListener(
    "click",
    (event) => {
      if (/** @type {Element} */ (event.target).closest("[aria-disabled]")) {
        event.preventDefault();
        event.stopPropagation();
      }
    },
    { capture: true },
  );
  sizes.observe(board);
  return () => {
    sizes.observe(board.parentElement ?? board);
    look();
  };
}

/** @param {() => void} onChange */
export function decisionBoard(onChange) {
  /** @type {Map<string, ReturnType<typeof card>>} */
  const cards = new Map();
  /** @type {Set<string>} A list that was read before a decision must not bring its card back. */
  const removed = new Set();
  /** @type {Set<string>} The cards whose calls the last list lacked. Such a call may wait again. */
  let absent = new Set();
  const element = h("div", { class: "decisions", tabindex: -1 });
  const guard = clickGuard(element);

  /** @param {string} key */
  function remove(key) {
    cards.get(key)?.element.remove();
    cards.delete(key);
    removed.add(key);
  }

  /** @param {string} key */
  function dismiss(key) {
    remove(key);
    element.focus({ preventScroll: true });
    guard();
  }

  return {
    element,
    /**
     * Call it after whatever is above the board has been drawn.
     * @param {Need[]} needs
     * @param {(need: Need) => Content} [contextOf]
     */
    show(needs, contextOf = () => null) {
      const listed = new Map(needs.map((need) => [`${need.root} ${need.version}`, need]));
      removed.forEach((key) => listed.has(key) || removed.delete(key));
      for (const key of absent) {
        if (listed.has(key) && cards.get(key)?.isClosed()) {
          remove(key);
          removed.delete(key);
        }
      }
      absent = new Set([...cards.keys()].filter((key) => !listed.has(key)));
      const fresh = [...listed].filter(([key]) => !cards.has(key) && !removed.has(key));
      for (const [key, old] of cards) {
        if (fresh.length > 0 && old.isStale()) {
          remove(key);
        } else if (!listed.has(key)) {
          old.noteAbsence().then(guard);
        }
      }
      for (const [key, need] of fresh) {
        const made = card(need, contextOf(need), onChange, () => dismiss(key));
        cards.set(key, made);
        element.append(made.element);
      }
      guard();
    },
  };
}
