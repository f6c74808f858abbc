// Requests to the server.

import { parse } from "./json.js";
import { tabStorage } from "./storage.js";
import { currentToken, forgetToken } from "./token.js";

/** Tells when the server is "lost", and when it is "restored". */
export const connection = new EventTarget();
let isLost = false;
let heardAt = 0;

const PATIENCE = 4000; // A server that is frozen takes requests, and answers none.

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} code
   * @param {string} message
   */
  constructor(status, code, message) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** @param {boolean} lost */
function noteConnection(lost) {
  if (!lost) {
    heardAt = performance.now();
  }
  if (lost !== isLost) {
    isLost = lost;
    connection.dispatchEvent(new Event(lost ? "lost" : "restored"));
  }
}

/** What to do next on this page, by an error's code. */
const ADVICE = new Map([
  ["no_task", "type one under Task"],
  ["another_task", "type another id, or leave it empty"],
  ["session_exists", "type another id, or leave it empty"],
  ["missing_variable", "give it under Variables"],
]);

/** @param {Response} response */
async function refusalOf(response) {
  const body = await response.json().catch(() => null); // A proxy's error is not JSON.
  const message = body?.error?.message ?? `error ${response.status}`;
  const code = body?.error?.code ?? "";
  const advice = ADVICE.get(code);
  return new Refusal(response.status, code, advice ? `${message}; ${advice}` : message);
}

/**
 * Waits for a token that the server takes, so that no caller has to handle a change of token.
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<Response>}
 */
export async function request(path, options) {
  const token = await currentToken();
  const headers = { ...options.headers, Authorization: `Bearer ${encodeHeader(token)}` };
  const sentAt = performance.now();
  const timer = setTimeout(() => heardAt < sentAt && noteConnection(true), PATIENCE);
  const response = await fetch(path, { ...options, headers }).catch(() => undefined);
  clearTimeout(timer);
  options.signal?.throwIfAborted();
  const isAway = !response || [502, 503, 504].includes(response.status);
  noteConnection(isAway);
  if (isAway) {
    throw new Error("the server cannot be reached");
  }
  if (response.status === 401) {
    forgetToken(token);
    return request(path, options);
  }
  if (!response.ok) {
    throw await refusalOf(response);
  }
  return response;
}

/**
 * A header is bytes. Without this, fetch would refuse a token that is not Latin-1.
 * @param {string} text
 */
const encodeHeader = (text) =>
  String.fromCharCode(...new TextEncoder().encode(text.replace(/[\0\r\n]/g, "")));

/** @typedef {Record<string, string | number>} Query Empty values are left out. */

/**
 * @param {string} path
 * @param {Query} query
 */
export function withQuery(path, query) {
  const pairs = Object.entries(query)
    .filter(([, value]) => value !== "")
    .map(([key, value]) => `${key}=${encodeURIComponent(String(value).toWellFormed())}`);
  return pairs.length ? `${path}?${pairs.join("&")}` : path;
}

/**
 * @param {string} id
 * @param {string} [rest]
 * @param {Query} [query]
 */
export const sessionPath = (id, rest = "", query = {}) =>
  withQuery(`/v1/sessions/${encodeURIComponent(id)}${rest}`, query);

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export const get = async (path, signal) => parse(await (await request(path, { signal })).text());

/**
 * The first `wanted` rows of a list that comes in pages.
 * @param {string} path
 * @param {Query} query
 * @param {number} wanted
 */
export async function getLatest(path, query, wanted) {
  /** @type {any[]} */
  const rows = [];
  let after = "";
  do {
    const limit = Math.min(wanted - rows.length, 1000);
    const page = await get(withQuery(path, { ...query, limit, after }));
    rows.push(...page.data);
    after = page.next;
  } while (after && rows.length < wanted);
  return { rows, hasMore: Boolean(after) };
}

const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** @param {string} name That of a sender. */
export const forgetRequest = (name) => tabStorage.remove(`request ${name}`);

/**
 * Gives a function that posts for one form. Until a request has succeeded, the same request goes
 * with the same idempotency key, so pressing a button again does no harm, whatever other forms have
 * sent meanwhile.
 * @param {string} [name] With one, that also holds across a reload.
 */
export function sender(name = randomKey()) {
  /** @type {(path: string, fields?: object) => Promise<any>} */
  return async (path, fields = {}) => {
    const body = JSON.stringify(fields);
    const last = JSON.parse(tabStorage.get(`request ${name}`) ?? "{}");
    const key = last.request === path + body ? last.key : randomKey();
    tabStorage.set(`request ${name}`, JSON.stringify({ request: path + body, key }));
    const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
    const answer = parse(await (await request(path, { method: "POST", headers, body })).text());
    forgetRequest(name);
    return answer;
  };
}

/**
 * Server-sent events, until the stream ends. EventSource cannot send the token as a header.
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<{name: string, data: any}>}
 */
export async function* events(path, signal) {
  const response = await request(path, { signal, headers: { Accept: "text/event-stream" } });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; (piece = (await reader?.read())?.value) !== undefined;) {
    if (!piece.includes("\n")) {
      rest += piece; // Splitting all of a long event for each piece would take quadratic time.
      continue;
    }
    const blocks = (rest + piece).split("\n\n");
    rest = blocks.pop() ?? "";
    for (const lines of blocks.map((block) => block.split("\n"))) {
      /** @param {string} name */
      const value = (name) => lines.find((line) => line.startsWith(name))?.slice(name.length);
      const data = value("data: ");
      if (data) {
        yield { name: value("event: ") ?? "entry", data: parse(data) };
      }
    }
  }
}
