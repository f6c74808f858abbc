"""What 10,000 sessions that wait for approval add to a server's memory."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from measure import MB, Bench, Figure, usage_of
from replay_file import REPLIES, calling, write_replies
from scripted import machine, served

SESSIONS = 10_000
MOST_MB = 50


def measure(bench: Bench) -> Iterator[Figure]:
    with machine(bench) as perdure:
        write_replies(perdure.home, [calling("pay")])
        agent = perdure.workflow(
            model={"provider": "replay", "file": REPLIES},
            tools={"pay": {"command": ["true"], "approval": True}},
        )
        server = served.Served(perdure, agent)
        fresh = usage_of(server.process.pid)
        server.start(wait=True)
        before = usage_of(server.process.pid)

        def start(number: int) -> str:
            return str(server.start(id=f"s{number}", wait=True)["status"])

        with ThreadPoolExecutor(8) as pool:
            if set(pool.map(start, range(SESSIONS))) != {"waiting"}:
                sys.exit("bench: not every session waits")
        after = usage_of(server.process.pid)
        added = after.resident_bytes - before.resident_bytes
        yield Figure("Added to the resident set", added / MB, "MB", limit=MOST_MB)
        heap = after.heap_bytes - before.heap_bytes
        yield Figure("... of that, heap and stack", heap / MB, "MB")

        server.process.crash()
        restarted = usage_of(served.Served(perdure, agent).process.pid)
        added = restarted.resident_bytes - fresh.resident_bytes
        yield Figure("Added after a restart", added / MB, "MB", limit=MOST_MB)
