"""What 10,000 sessions that wait for approval add to a server's memory."""

import json
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from measure import MB, Bench, Figure, usage_of
from scripted import harness, served

SESSIONS = 10_000


def measure(bench: Bench) -> Iterator[Figure]:
    with harness.Machine(bench.folder / "here") as machine:
        machine.binary = bench.binary
        reply = {"tool_calls": [{"function": {"name": "pay", "arguments": {}}}]}
        machine.write("replies.jsonl", json.dumps(reply))
        agent = machine.workflow(
            model={"provider": "replay", "file": "replies.jsonl"},
            tools={"pay": {"command": ["true"], "approval": True}},
        )
        server = served.Served(machine, agent)
        server.start(wait=True)
        before = usage_of(server.process.pid)

        def start(number: int) -> str:
            return str(server.start(id=f"s{number}", wait=True)["status"])

        with ThreadPoolExecutor(8) as pool:
            if set(pool.map(start, range(SESSIONS))) != {"waiting"}:
                sys.exit("bench: not every session waits")
        after = usage_of(server.process.pid)
        added = after.resident_bytes - before.resident_bytes
        yield Figure("Added to the resident set", added / MB, "MB", 50)
        heap = after.heap_bytes - before.heap_bytes
        yield Figure("... of that, heap and stack", heap / MB, "MB")

        server.process.crash()
        restarted = usage_of(served.Served(machine, agent).process.pid)
        added = restarted.resident_bytes - before.resident_bytes
        yield Figure("Added after a restart", added / MB, "MB", 50)
