// Keeps one session and its turns up to date. While it runs, its public events bring the reply so
// far. Any other event only says that there is something to read, so the page never has to work out
// a state by itself, and a gap in the stream loses nothing.

import { connection, events, get, Refusal, sessionPath } from "./api.js";
import { coalesced, pause, untilVisible } from "./pacing.js";

/** @import { Session, Turn } from "./types.js" */

/**
 * @typedef {object} Listeners
 * @property {(session: Session) => void} onSession
 * @property {(turns: Turn[], damage?: Refusal) => void} onTurns
 * @property {(text: string) => void} onDraft The reply that the model is writing, or else what
 *   running calls say of their progress.
 * @property {(error: Refusal) => void} onRefusal
 */

const RETRY_INTERVAL = 1000;
const DRAFT_LENGTH = 20_000;

/**
 * A finished turn changes only by the result of a call that was still open, so those before the first
 * such turn are not read again.
 * @param {string} id
 * @param {Turn[]} known
 * @param {AbortSignal} signal
 */
async function readTurns(id, known, signal) {
  const firstOpen = known.findIndex(
    ({ open, calls }) => open || calls.some((call) => !call.outcome),
  );
  const turns = firstOpen < 0 ? [...known] : known.slice(0, firstOpen);
  try {
    for (let after = turns.at(-1)?.turn ?? 0; after !== null;) {
      const page = await get(sessionPath(id, "/turns", { after, limit: 1000 }), signal);
      turns.push(...page.data);
      after = page.next;
    }
  } catch (error) {
    if (error instanceof Refusal && error.status === 500) {
      return { turns, damage: error }; // The rest of the page stays, as a fork can rescue it.
    }
    throw error;
  }
  return { turns };
}

/** @type {(a: Turn[], b: Turn[]) => boolean} */
const isSame = (a, b) =>
  a.length === b.length &&
  a.every((turn, index) => turn === b[index] || JSON.stringify(turn) === JSON.stringify(b[index]));

/**
 * A browser opens six connections to a server, so a hidden tab gives up its own.
 * @param {AbortSignal} signal
 */
function whileVisible(signal) {
  const hiding = new AbortController();
  document.addEventListener("visibilitychange", () => hiding.abort(), { once: true, signal });
  return AbortSignal.any([signal, hiding.signal]);
}

/**
 * Returns a function that reads the session again, for changes that no event tells of.
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {Listeners} listeners
 */
export function followSession(id, signal, { onSession, onTurns, onDraft, onRefusal }) {
  /** @type {Turn[]} */
  let turns = [];
  let isFollowing = false;

  const refresh = coalesced(async () => {
    try {
      const session = await get(sessionPath(id), signal);
      onSession(session);
      const read = await readTurns(id, turns, signal);
      turns = isSame(turns, read.turns) ? turns : read.turns;
      onTurns(turns, read.damage);
      if (!isFollowing && !read.damage && session.status === "running") {
        follow();
      }
    } catch (error) {
      if (error instanceof Refusal) {
        turns = []; // Another session may take its id.
        onRefusal(error);
      } else if (!signal.aborted) {
        pause(RETRY_INTERVAL).then(refresh);
      }
    }
  });

  async function follow() {
    isFollowing = true;
    await untilVisible();
    await listen().catch(() => {}); // Reading again tells a lost server from a lost session.
    onDraft("");
    refresh();
    await pause(RETRY_INTERVAL);
    isFollowing = false;
    refresh();
  }

  async function listen() {
    let draft = "";
    /** @type {Map<string, string>} */
    const progress = new Map();
    for await (const { name, data } of events(sessionPath(id, "/updates"), whileVisible(signal))) {
      if (name === "text" || name === "reset") {
        draft = ((name === "text" ? draft : "") + data.text).slice(-DRAFT_LENGTH);
      } else if (name === "progress") {
        progress.set(data.call, data.text);
      } else {
        draft = ["reply_start", "reply_end"].includes(name) ? "" : draft;
        if (name === "call_end") {
          progress.delete(data.call);
        }
        refresh();
      }
      onDraft(draft || [...progress.values()].join("\n").slice(-DRAFT_LENGTH));
    }
  }

  connection.addEventListener("restored", refresh, { signal });
  refresh();
  return refresh;
}
