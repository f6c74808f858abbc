"""The same sessions through one server, one at a time and all at once."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from excerpts import TASK, source_excerpts, write_agent
from measure import Bench
from scripted import harness, served

from peers.contenders import PERDURE, chosen
from peers.rounds import empty_store, interleaved
from peers.table import Table

SESSIONS = 64
ALONE, TOGETHER = "One session", f"{SESSIONS} sessions"


def side_by_side(bench: Bench) -> Iterator[Table]:
    if not chosen(bench, [PERDURE]):
        return
    results = source_excerpts(max(bench.scope.turns // 10, 1))
    turns = len(results) + 1

    def turns_a_second(name: str) -> float:
        with empty_store(bench) as home, harness.Machine(home) as machine:
            machine.binary = bench.binary
            server = served.Served(machine, write_agent(machine.work, results, "auto"))

            def run(number: int) -> tuple[str, int]:
                session = server.start(TASK, id=f"s{number}", wait=True)
                return session["status"], session["turn"]

            with ThreadPoolExecutor(SESSIONS if name == TOGETHER else 1) as pool:
                start = time.perf_counter()
                if set(pool.map(run, range(SESSIONS))) != {("done", turns)}:
                    sys.exit("bench: Perdure did not take every turn")
                return SESSIONS * turns / (time.perf_counter() - start)

    table = Table("Sessions at once", "turns/s", digits=0)
    table.fill(interleaved(bench, [ALONE, TOGETHER], turns_a_second), float)
    yield table.ratio(TOGETHER, ALONE, least=5)
