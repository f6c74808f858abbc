// Numbers, times and messages, as people read them.

const plain = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** By the age that the server takes as `since`. */
export const PERIODS = {
  "": "Any time",
  "1h": "Last hour",
  "1d": "Last day",
  "7d": "Last 7 days",
  "30d": "Last 30 days",
};

/** @param {number} value */
export const number = (value) => plain.format(value);

/** @param {number} value */
export const short = (value) => compact.format(value).replace("K", "k");

/**
 * @param {number} value
 * @param {string} noun
 */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {string | number} time */
export const moment = (time) => clock.format(new Date(time));

/** @param {string} time */
export function age(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 60) {
    return minutes < 1 ? "now" : `${minutes} min`;
  }
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 24 / 60)} d`;
}

/** @param {{awaits?: string[], wake_at?: string | null}} session */
export const waits = ({ awaits, wake_at }) =>
  [awaits?.length && `for ${awaits.join(", ")}`, wake_at && `until ${moment(wake_at)}`]
    .filter(Boolean)
    .join(" ");

/**
 * A session that has no process is "interrupted" to the API, whatever the cause.
 * @param {{status: string, interruption?: string}} session
 */
export const stateOf = ({ status, interruption }) =>
  interruption && interruption !== "crash" ? interruption : status;

/** @param {import("./types.js").Decision} decision */
export function decisionText({ decision, tool, happened, by, time }) {
  const verdict = happened !== undefined && `as ${happened ? "" : "not "}having happened`;
  return `${[decision, tool, verdict, by && `by ${by}`].filter(Boolean).join(" ")}, ${moment(time)}`;
}

/**
 * How far a step has come, in parts such as "2 skipped". There are none if its status says all.
 * @param {import("./types.js").Step} step
 */
export const progressOf = ({ items, attempts }) =>
  [
    items && `${number(items.done)} of ${number(items.total)} done`,
    items?.undone && `${number(items.undone)} undone`,
    items?.failed && `${number(items.failed)} failed`,
    items?.skipped && `${number(items.skipped)} skipped`,
    attempts > (items?.done ?? 1) && count(attempts, "attempt"),
  ].flatMap((part) => part || []);

/**
 * The server's messages are clauses, made to follow a colon.
 * @param {string} clause
 */
export const sentence = (clause) =>
  clause.charAt(0).toUpperCase() + clause.slice(1) + (/[.!?]$/.test(clause) ? "" : ".");

/** @param {unknown} error */
export const problem = (error) => sentence(error instanceof Error ? error.message : String(error));
