// Reads a request of any wire protocol as one list of messages. Whatever it does not know is kept
// as JSON, so that nothing that was sent goes unseen.

import { parseOrKeep } from "./json.js";

/**
 * @typedef {{kind: "text", text: string}
 *   | {kind: "call", id: string, tool: string, arguments: unknown}
 *   | {kind: "result", id: string, failed: boolean, parts: Part[]}
 *   | {kind: "other", name: string, value: unknown}} Part
 * @typedef {{role: string, parts: Part[]}} Message
 * @typedef {{name: string, description?: string, schema: unknown}} Tool
 */

/**
 * @param {any} content A string, or a list of blocks.
 * @returns {Part[]}
 */
function partsOf(content) {
  if (Array.isArray(content)) {
    return content.map(partOf);
  }
  return content ? [{ kind: "text", text: String(content) }] : [];
}

/**
 * @param {any} block A block of content, an entry of `tool_calls`, or an item of `input`.
 * @returns {Part}
 */
function partOf(block) {
  switch (block.type) {
    case "text":
    case "input_text":
    case "output_text":
      return { kind: "text", text: block.text };
    case "tool_use":
      return { kind: "call", id: block.id, tool: block.name, arguments: block.input };
    case "function":
      return partOf({ ...block.function, type: "function_call", call_id: block.id });
    case "function_call":
      return {
        kind: "call",
        id: block.call_id,
        tool: block.name,
        arguments: parseOrKeep(block.arguments),
      };
    case "tool_result":
      return {
        kind: "result",
        id: block.tool_use_id,
        failed: block.is_error === true,
        parts: partsOf(block.content),
      };
    case "function_call_output":
      return { kind: "result", id: block.call_id, failed: false, parts: partsOf(block.output) };
    default:
      return { kind: "other", name: String(block.type), value: block };
  }
}

/**
 * @param {any} item
 * @returns {Message}
 */
function messageOf(item) {
  const { role, content, tool_calls, tool_call_id, type, id, status, ...others } = item;
  if (role === undefined) {
    return { role: type === "function_call_output" ? "tool" : "assistant", parts: [partOf(item)] };
  }
  if (role === "tool") {
    return { role, parts: [partOf({ type: "tool_result", tool_use_id: tool_call_id, content })] };
  }
  /** @type {Part[]} */
  const extras = Object.entries(others).map(([name, value]) => ({ kind: "other", name, value }));
  return { role, parts: [...extras, ...partsOf(content), ...partsOf(tool_calls)] };
}

/**
 * @param {any} tool
 * @returns {Tool}
 */
function toolOf(tool) {
  const { name, description, parameters, input_schema } = tool.function ?? tool;
  return { name: name ?? tool.type, description, schema: parameters ?? input_schema ?? tool };
}

/**
 * @param {any} request
 * @returns {{settings: Record<string, unknown>, tools: Tool[], messages: Message[]}}
 */
export function readRequest(request) {
  const { system, instructions, messages, input, tools = [], ...settings } = request;
  const role = system ?? instructions;
  const opening = role ? [{ role: "system", content: role }] : [];
  return {
    settings,
    tools: tools.map(toolOf),
    messages: [...opening, ...(messages ?? input)].map(messageOf),
  };
}
