// Restate, on a server of its own: a session is a handler's invocation, and each message, reply and
// call is a `run`. Like on_pi.mjs, this runs from a copy in the folder of its packages.
// It has to be run without a network: see OFFLINE in peers/contenders.py.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import http2 from "node:http2";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

import { awaitModel } from "./playing.mjs";

process.env.RESTATE_LOGGING = "ERROR"; // It is read on import.
const restate = await import("@restatedev/restate-sdk");

const SERVER = `node_modules/@restatedev/restate-server-linux-${process.arch}/bin/restate-server`;

const [work, store] = process.argv.slice(2);
const scripts = JSON.parse(readFileSync(`${work}/scripts.json`, "utf8"));

async function ask(reply) {
  await awaitModel();
  const calls = reply.calls.map((call) => [call.id, call.name, call.arguments]);
  return { role: "assistant", content: reply.text, tool_calls: calls };
}

async function converse(context, number) {
  const messages = [];
  for (const { message, replies } of scripts[number].exchanges) {
    messages.push(await context.run(() => ({ role: "user", content: message })));
    for (const reply of replies) {
      messages.push(await context.run(() => ask(reply)));
      for (const { id, result } of reply.calls) {
        messages.push(await context.run(() => ({ role: "tool", content: result, id })));
      }
    }
  }
  return messages.filter((message) => message.role === "tool").length;
}

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

async function freeAddresses(count) {
  const probes = Array.from({ length: count }, () => net.createServer());
  const ports = await Promise.all(probes.map(listen));
  await Promise.all(probes.map((probe) => once(probe.close(), "close")));
  return ports.map((port) => `127.0.0.1:${port}`);
}

async function post(url, body) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function whenUp(attempt) {
  for (let left = 600; ; left -= 1) {
    try {
      return await attempt();
    } catch (error) {
      if (left === 0 || server.exitCode !== null) throw error;
      await sleep(50);
    }
  }
}

// By default it syncs its log before a `run` completes. On two cores, one partition is faster
// than the default of 24.
const [node, admin, ingress] = await freeAddresses(3);
const settings = `
  disable-telemetry = true
  listen-mode = "tcp"
  bind-ip = "127.0.0.1"
  advertised-host = "127.0.0.1"
  bind-address = "${node}"
  admin.bind-address = "${admin}"
  ingress.bind-address = "${ingress}"
  log-filter = "error,octocrab=off"
  default-num-partitions = 1
`;
writeFileSync(`${store}/restate.toml`, settings);
const server = spawn(
  new URL(SERVER, import.meta.url).pathname,
  ["--no-logo", "-c", "restate.toml"],
  {
    cwd: store,
    env: { RESTATE_DISABLE_TELEMETRY: "true" },
    stdio: ["ignore", "ignore", "inherit"],
  },
);

const warm = (context) => context.run(() => 0);
const services = [restate.service({ name: "agent", handlers: { converse, warm } })];
const port = await listen(http2.createServer(restate.createEndpointHandler({ services })));
await whenUp(() => post(`http://${admin}/deployments`, { uri: `http://127.0.0.1:${port}` }));
await whenUp(() => post(`http://${ingress}/agent/warm`, 0)); // Until the partition has a leader.
execFileSync("sync");

const play = (number) => post(`http://${ingress}/agent/converse`, number);
const start = performance.now();
const calls = [];
for (const number of scripts.keys()) {
  calls.push(process.env.BENCH_AT_ONCE ? play(number) : await play(number));
}
const total = (await Promise.all(calls)).reduce((sum, each) => sum + each);
console.log((performance.now() - start) / 1000, total);
server.kill("SIGKILL");
await once(server, "exit");
process.exit(0);
