// Requests to the server.

import { parse } from "./json.js";
import { currentToken, forgetToken } from "./token.js";

/** Tells when the server is "lost", and when it is "restored". */
export const connection = new EventTarget();
let isLost = false;

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {boolean} lost */
function noteConnection(lost) {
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
]);

/** @param {Response} response */
async function refusalOf(response) {
  const body = await response.json().catch(() => null); // A proxy's error is not JSON.
  const message = body?.error?.message ?? `error ${response.status}`;
  const advice = ADVICE.get(body?.error?.code);
  return new Refusal(response.status, advice ? `${message}; ${advice}` : message);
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
  const response = await fetch(path, { ...options, headers }).catch(() => {
    options.signal?.throwIfAborted();
    noteConnection(true);
    throw new Error("the server cannot be reached");
  });
  noteConnection([502, 503, 504].includes(response.status));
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

/**
 * @param {string} id
 * @param {string} [rest]
 * @param {Record<string, string | number>} [query]
 */
export function sessionPath(id, rest = "", query = {}) {
  const pairs = Object.entries(query).map(([key, value]) => `${key}=${encodeURIComponent(value)}`);
  return `/v1/sessions/${encodeURIComponent(id)}${rest}${pairs.length ? "?" : ""}${pairs.join("&")}`;
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export const get = async (path, signal) => parse(await (await request(path, { signal })).text());

// The key of the latest POST, if it got no answer. Pressing its button again then does no harm.
let unanswered = { request: "", key: "" };

/**
 * @param {string} path
 * @param {object} [fields]
 */
export async function post(path, fields = {}) {
  const body = JSON.stringify(fields);
  if (unanswered.request !== path + body) {
    unanswered = {
      request: path + body,
      key: crypto.getRandomValues(new Uint32Array(4)).join("-"),
    };
  }
  const headers = { "Content-Type": "application/json", "Idempotency-Key": unanswered.key };
  try {
    const answer = parse(await (await request(path, { method: "POST", headers, body })).text());
    unanswered.request = "";
    return answer;
  } catch (error) {
    unanswered.request = error instanceof Refusal ? "" : unanswered.request;
    throw error;
  }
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
