// Keeps one session and its turns up to date. An event only says that there is something to read,
// so the page never has to work out a state by itself, and a gap in the stream loses nothing.

import { connection, events, get, Refusal, sessionPath } from "./api.js";
import { coalesced, pause, untilVisible } from "./pacing.js";

/** @import { Session, Turn } from "./types.js" */

/**
 * @typedef {object} Listeners
 * @property {(session: Session) => void} onSession
 * @property {(turns: Turn[], damage?: Refusal) => void} onTurns
 * @property {(text: string) => void} onDraft The end of the reply that the model is writing.
 * @property {(error: Refusal) => void} onRefusal
 */

const RETRY_INTERVAL = 1000;
const DRAFT_LENGTH = 2000;

/**
 * A finished turn never changes, so only those after the last one are read.
 * @param {string} id
 * @param {Turn[]} known
 * @param {AbortSignal} signal
 */
async function readTurns(id, known, signal) {
  const turns = known.filter((turn) => !turn.open);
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
 * Returns a function that reads the session again, for changes that are not events yet.
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {Listeners} listeners
 */
export function followSession(id, signal, { onSession, onTurns, onDraft, onRefusal }) {
  /** @type {Turn[]} */
  let turns = [];
  let seq = 0;
  let isFollowing = false;

  const refresh = coalesced(async () => {
    try {
      const session = await get(sessionPath(id), signal);
      onSession(session);
      const read = await readTurns(id, turns, signal);
      turns = read.turns;
      onTurns(turns, read.damage);
      // The session's own `seq` counts what is still in its inbox, which the stream would skip.
      seq = Math.max(seq, turns.at(-1)?.last_seq ?? 0);
      if (!isFollowing && !read.damage) {
        follow();
      }
    } catch (error) {
      if (error instanceof Refusal && error.status !== 503) {
        turns = []; // Another session may take its id.
        seq = 0;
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
    await pause(RETRY_INTERVAL);
    isFollowing = false;
    refresh();
  }

  async function listen() {
    let draft = "";
    const path = sessionPath(id, "/events", { after: seq });
    for await (const { name, data } of events(path, whileVisible(signal))) {
      if (name === "text") {
        draft = (draft + data.text).slice(-DRAFT_LENGTH);
      } else if (name === "entry") {
        draft = ["model_replied", "stopped", "cancelled"].includes(data.event.type) ? "" : draft;
        seq = Math.max(seq, data.seq);
        refresh();
      }
      onDraft(draft);
    }
  }

  connection.addEventListener("restored", refresh, { signal });
  refresh();
  return refresh;
}
