"""The same sessions one at a time and all at once, and the processor time that they take."""

import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from excerpts import TASK, require_results, source_excerpts, write_agent
from measure import Bench, processor_seconds
from scripted import machine, served

from peers.contenders import PERDURE, chosen
from peers.rounds import empty_store, interleaved
from peers.table import Table

SESSIONS = 64
ALONE, TOGETHER = "One session", f"{SESSIONS} sessions"
AT_ONCE = {ALONE: 1, TOGETHER: SESSIONS}


@dataclass(frozen=True)
class SecondsATurn:
    elapsed: float
    of_the_loop: float
    of_all_threads: float


def serve_all(bench: Bench, results: list[bytes], at_once: int) -> SecondsATurn:
    turns = len(results) + 1
    with empty_store(bench) as home, machine(replace(bench, folder=home)) as perdure:
        server = served.Served(perdure, write_agent(perdure.work, results, "auto"))
        pid = server.process.pid

        def clocks() -> list[float]:
            threads = map(int, os.listdir(f"/proc/{pid}/task"))
            return [
                time.perf_counter(),
                processor_seconds(pid),
                sum(map(processor_seconds, threads)),
            ]

        def run(number: int) -> tuple[str, int]:
            session = server.start(TASK, id=f"s{number}", wait=True)
            return session["status"], session["turn"]

        with ThreadPoolExecutor(at_once) as pool:
            before = clocks()
            if set(pool.map(run, range(SESSIONS))) != {("done", turns)}:
                sys.exit("bench: Perdure did not take every turn")
            spent = [end - start for start, end in zip(before, clocks(), strict=True)]
        require_results(perdure.json("log", "s0"), results)
    return SecondsATurn(*(seconds / (SESSIONS * turns) for seconds in spent))


def side_by_side(bench: Bench) -> Iterator[Table]:
    if not chosen(bench, [PERDURE]):
        return
    results = source_excerpts(max(bench.scope.turns // 10, 1))
    trials = interleaved(bench, AT_ONCE, lambda name: serve_all(bench, results, AT_ONCE[name]))
    rates = Table("Sessions at once", "turns/s", digits=0)
    yield rates.fill(trials, lambda each: 1 / each.elapsed).ratio(TOGETHER, ALONE, least=5)
    yield Table("Sessions at once: processor time a turn", "ms").fill(
        trials, lambda each: 1000 * each.of_all_threads
    )
    yield Table("Sessions at once: the event loop's part of that", "ms").fill(
        trials, lambda each: 1000 * each.of_the_loop
    )
