// What the API sends, as far as the inspector reads it. /openapi.json is the reference.

/**
 * @typedef {object} Summary
 * @property {string} id
 * @property {string} status
 * @property {number} [turn] A damaged session has only a `reason`.
 * @property {string} [agent]
 * @property {string} [task]
 * @property {string} [updated]
 * @property {string | null} [reason]
 * @property {string | null} [wake_at]
 * @property {string[]} [awaits]
 * @property {string} [needs]
 * @property {string} [interruption]
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string} status
 * @property {string} [interruption]
 * @property {string | null} reason
 * @property {number} turn
 * @property {number} seq
 * @property {string} agent
 * @property {string} task
 * @property {string} updated
 * @property {string | null} model
 * @property {string | null} parent What a fork was made from.
 * @property {string | null} user
 * @property {Decision[]} decisions
 * @property {string | null} answer
 * @property {Record<string, unknown>} variables
 * @property {string[]} pins
 * @property {Step[]} steps
 * @property {Activity[]} activity
 * @property {boolean} [undone]
 * @property {string | null} wake_at
 * @property {string[]} awaits
 * @property {Call[]} waiting
 * @property {Call[]} unknown
 * @property {Call[]} interrupted
 * @property {Summary[]} children
 * @property {Queued[]} [queue]
 * @property {string[]} [signals]
 * @property {boolean} [can_undo]
 * @property {boolean} [program]
 * @property {Usage & {cost: unknown}} usage
 * @property {{count: number, bytes: number, left_out: {path: string, reason: string}[], left_out_total: number} | null} files
 * @property {boolean} trusted
 * @property {boolean} needs_agent
 */

/**
 * @typedef {object} Turn
 * @property {number} turn
 * @property {boolean} [open]
 * @property {string} time
 * @property {number} first_seq
 * @property {number} last_seq
 * @property {string} mode Empty if it made no request.
 * @property {number} budget
 * @property {Zones} tokens
 * @property {number} shared_tokens
 * @property {Usage} usage
 * @property {string} input
 * @property {string} text
 * @property {{call: string, tool: string, arguments: string, outcome?: string, result?: string}[]} calls
 * @property {{kind: string, detail: string, seq: number, call?: string}[]} marks
 */

/**
 * @typedef {object} Account
 * @property {string} mode
 * @property {string} reason
 * @property {number} window
 * @property {number} budget
 * @property {number} bytes
 * @property {Zones & {total: number, reported: number | null}} tokens
 * @property {{shared_tokens: number, broke_at: string | null}} cache
 * @property {string[]} changes
 * @property {{first: number, last: number}[]} folded
 * @property {{turn: number, tokens: number, items: {ref: number, kind: string, text: string}[]}[]} turns
 * @property {{id: string, scope: string, source: string, score: unknown, new: boolean}[]} [notes]
 * @property {{count: number, deferred: number, loaded: string[]}} tools
 * @property {{name: string, version: string, loaded: boolean}[]} [skills]
 * @property {{version: string, bytes: number} | null} agents_md
 * @property {Record<string, string>} versions
 * @property {string} role_version
 * @property {string} request_hash
 */

/** @typedef {{role: number, knowledge: number, history: number}} Zones */
/** @typedef {{input_tokens: number, cached_tokens: number, output_tokens: number}} Usage */
/** @typedef {{id: string, goal: string, needs: string[], done: boolean, result: string | null, status: string, attempts: number, items: Items | null}} Step */
/** @typedef {{total: number, done: number, skipped: number, failed: number, undone: number}} Items */
/** @typedef {{step: string | null, item: number | null, attempt: number, undo: boolean, tool: string, status: string, reason: string | null, until: string | null}} Activity */
/** @typedef {{call: string, tool: string, arguments: any, reason: string, version: string, question?: boolean, login?: boolean, until?: string, subagent?: string}} Call */
/** @typedef {{waiting: Call[], unknown: Call[], interrupted: Call[]}} OpenCalls */
/** @typedef {Summary & OpenCalls & {user: string | null}} Waiting */
/** @typedef {{decision: string, call: string | null, tool: string | null, happened?: boolean, by: string | null, time: string}} Decision */
/** @typedef {{id: string, text: string}} Queued */
/** @typedef {Usage & {cost: unknown, agent?: string, user?: string, day?: string}} UsageRow */
/** @typedef {{agent: string, cron: string, timezone: string, task: string, next: string, session: string | null}} Schedule */
/** @typedef {{session: string, event: string, url: string, problem: string | null}} Webhook */
/** @typedef {{seq: number, turn: number, time: number, event: {type: string, [member: string]: any}}} Entry */

export {};
