// What the players in JavaScript share. See playing.py.

import { once } from "node:events";
import net from "node:net";

const connection = process.env.BENCH_MODEL && new net.Socket({ fd: 0 }).unref();

export async function awaitModel() {
  if (!connection) return;
  connection.ref().write("POST /v1/chat/completions HTTP/1.1\r\n\r\n");
  await once(connection, "data");
  connection.unref(); // It keeps no process from ending.
}
