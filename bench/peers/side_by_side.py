"""The same sessions one at a time and all at once, and the most that the machine could give."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from excerpts import TASK, require_results, source_excerpts, write_agent
from measure import Bench
from scripted import machine, served

from peers.contenders import PERDURE, chosen
from peers.rounds import empty_store, in_memory, interleaved
from peers.table import Table

SESSIONS = 64
ALONE, TOGETHER = "One session", f"{SESSIONS} sessions"


def turns_a_second(bench: Bench, results: list[bytes], at_once: int, servers: int = 1) -> float:
    turns = len(results) + 1
    with ExitStack() as stack:

        def serve() -> tuple[Any, Any]:
            home = stack.enter_context(empty_store(bench))
            perdure = stack.enter_context(machine(replace(bench, folder=home)))
            return perdure, served.Served(perdure, write_agent(perdure.work, results, "auto"))

        machines, serving = zip(*(serve() for _ in range(servers)), strict=True)

        def run(number: int) -> tuple[str, int]:
            session = serving[number % servers].start(TASK, id=f"s{number}", wait=True)
            return session["status"], session["turn"]

        with ThreadPoolExecutor(at_once) as pool:
            start = time.perf_counter()
            if set(pool.map(run, range(SESSIONS))) != {("done", turns)}:
                sys.exit("bench: Perdure did not take every turn")
            seconds = time.perf_counter() - start
        require_results(machines[0].json("log", "s0"), results)
        return SESSIONS * turns / seconds


def side_by_side(bench: Bench) -> Iterator[Table]:
    if not chosen(bench, [PERDURE]):
        return
    results = source_excerpts(max(bench.scope.turns // 10, 1))
    with in_memory(bench) as diskless:
        trials = {
            ALONE: lambda: turns_a_second(bench, results, 1),
            TOGETHER: lambda: turns_a_second(bench, results, SESSIONS),
            # These have no target. They show what a free disk and a second core would each give.
            "In memory": lambda: turns_a_second(diskless, results, SESSIONS),
            "On two servers": lambda: turns_a_second(bench, results, SESSIONS, servers=2),
            "On two servers in memory": lambda: turns_a_second(diskless, results, SESSIONS, 2),
        }
        rates = interleaved(bench, trials, lambda name: trials[name]())
    for name in list(trials)[1:]:
        title = "Sessions at once" if name == TOGETHER else f"{TOGETHER}, {name.lower()}"
        table = Table(title, "turns/s", digits=0)
        table.fill({ALONE: rates[ALONE], TOGETHER: rates[name]}, float)
        yield table.ratio(TOGETHER, ALONE, least=5 if name == TOGETHER else None)
