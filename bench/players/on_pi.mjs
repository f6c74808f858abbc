// pi-durable on SQLite. Node finds packages from a script's own place, so this runs from a copy
// in the folder where they are installed.

import { readFileSync } from "node:fs";

import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { createAssistantMessageEventStream } from "@earendil-works/pi-ai";
import { createModels } from "@earendil-works/pi-ai/models";
import { fauxAssistantMessage, fauxProvider } from "@earendil-works/pi-ai/providers/faux";
import { createRegistry, defineExtension, defineTool, Harness } from "@earendil-works/pi-durable";
import { SqliteStorage } from "@earendil-works/pi-durable/storage/sqlite";
import { openNodeSqliteDatabase } from "@earendil-works/pi-durable/storage/sqlite/node";

import { awaitModel } from "./playing.mjs";

let replies; // What is left of the script that is being played.
let results;
let calls = 0;

// The faux provider's own answer would measure the whole prompt, and come in small pieces.
function answer(model) {
  const reply = replies.next().value;
  const content = reply.text ? [{ type: "text", text: reply.text }] : [];
  for (const { id, name, arguments: json } of reply.calls) {
    content.push({ type: "toolCall", id, name, arguments: JSON.parse(json) });
  }
  const stopReason = reply.calls.length ? "toolUse" : "stop";
  const origin = { api: model.api, provider: model.provider, model: model.id };
  const message = { ...fauxAssistantMessage(content, { stopReason }), ...origin };
  const stream = createAssistantMessageEventStream();
  awaitModel().then(() => {
    stream.push({ type: "done", reason: stopReason, message });
    stream.end(message);
  });
  return stream;
}

async function execute(_arguments, call) {
  calls += 1;
  return { output: [{ type: "text", text: results.get(call.callId) }] };
}

async function play(harness, registry, model, script) {
  const all = script.exchanges.flatMap((exchange) => exchange.replies);
  replies = all.values();
  results = new Map(all.flatMap((reply) => reply.calls).map((call) => [call.id, call.result]));
  const tools = script.tools.map((tool) => defineTool({ ...tool, execute }));
  const extension = defineExtension({ name: script.name, tools });
  registry.install(extension);
  const agent = { model, extensions: [extension], instructions: script.role };
  const ownership = { kind: "ownerless" };
  const conversation = await harness.createConversation({ ownership, agent }, context);
  for (const { message } of script.exchanges) {
    const submission = await conversation.submit({ type: "input", content: message }, context);
    const settled = await submission.wait(context);
    if (settled.status !== "done") throw new Error(JSON.stringify(settled));
  }
}

const [work, store] = process.argv.slice(2);
const scripts = JSON.parse(readFileSync(`${work}/scripts.json`, "utf8"));

const database = await openNodeSqliteDatabase(`${store}/pi.sqlite`);
// It sets NORMAL, under which a commit is not synced, and a power failure can undo it.
await database.exec("PRAGMA synchronous = FULL");

const faux = fauxProvider({ models: [{ id: "script", contextWindow: 10_000_000 }] });
const models = createModels();
models.setProvider({ ...faux.provider, stream: answer, streamSimple: answer });
const registry = createRegistry();
const settings = { compaction: { enabled: false } };
const storage = await SqliteStorage.open(database);
const harness = await Harness.open(storage, { models, registry, settings }, context);

const start = performance.now();
for (const script of scripts) {
  await play(harness, registry, { provider: faux.provider.id, modelId: "script" }, script);
}
console.log((performance.now() - start) / 1000, calls);
await harness.close(context);
