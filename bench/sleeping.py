"""What 100,000 sleeping sessions add to a server's memory and idle processor time."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from measure import MB, Bench, Figure, usage_of
from scripted import machine, served

SESSIONS = 100_000
IDLE_SECONDS = 30
MOST_MB = 10
MOST_IDLE_PERCENT = 0.1  # Of one core. Processor time is counted in hundredths of a second.


def idle_percent(pid: int) -> float:
    before = usage_of(pid).processor_seconds
    time.sleep(IDLE_SECONDS)
    return 100 * (usage_of(pid).processor_seconds - before) / IDLE_SECONDS


def measure(bench: Bench) -> Iterator[Figure]:
    with machine(bench) as perdure:
        agent = perdure.workflow(steps=[{"id": "pause", "sleep": "30d"}])
        server = served.Served(perdure, agent)
        pid = server.process.pid
        fresh = usage_of(pid)

        def start(number: int) -> str:
            return str(server.start("", id=f"s{number}", wait=True)["status"])

        start(SESSIONS)
        before, idle_before = usage_of(pid), idle_percent(pid)
        with ThreadPoolExecutor(8) as pool:
            if set(pool.map(start, range(SESSIONS))) != {"sleeping"}:
                sys.exit("bench: not every session sleeps")
        added = idle_percent(pid) - idle_before
        after = usage_of(pid)
        resident = after.resident_bytes - before.resident_bytes
        yield Figure("Added to the resident set", resident / MB, "MB", limit=MOST_MB)
        yield Figure(
            "... of that, heap and stack", (after.heap_bytes - before.heap_bytes) / MB, "MB"
        )
        yield Figure("Added idle processor time", added, "% of a CPU", limit=MOST_IDLE_PERCENT)

        server.process.crash()
        pid = served.Served(perdure, agent).process.pid
        time.sleep(1)  # Its first claim.
        resident = usage_of(pid).resident_bytes - fresh.resident_bytes
        yield Figure("Added after a restart", resident / MB, "MB", limit=MOST_MB)
