"""Turns a second of 64 sessions at once, each with results of its own."""

import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from excerpts import TASK, require_results, source_excerpts, write_excerpts
from measure import Bench
from players.script import Script, calls_of, replies_of
from scripted import machine, served

from peers.contenders import EQUALLY_DURABLE, PERDURE, PI, PYTHON, chosen
from peers.in_process import play
from peers.rounds import empty_store, interleaved
from peers.table import Table
from peers.work import reading_script, write_agent_for, write_work

SESSIONS = 64


def served_rate(bench: Bench, scripts: list[Script]) -> float:
    """The C++ library runs one session at a time, so a server runs these. It reads real files."""
    results = [call["result"].encode() for call in calls_of(*scripts)]
    with empty_store(bench) as home, machine(replace(bench, folder=home)) as perdure:
        write_excerpts(perdure.work, results)
        keys = {"builtin": ["read_file"], "share_workspace": True}
        server = served.Served(perdure, *(write_agent_for(home, each, **keys) for each in scripts))
        os.sync()

        def run(script: Script) -> int:
            session = server.start(TASK, agent=script["name"], id=script["name"], wait=True)
            return int(session["turn"]) if session["status"] == "done" else 0

        with ThreadPoolExecutor(SESSIONS) as pool:
            start = time.perf_counter()
            turns = sum(pool.map(run, scripts))
            seconds = time.perf_counter() - start
        if turns != len(replies_of(*scripts)):
            sys.exit("bench: Perdure did not take every turn")
        logs = [perdure.json("log", script["name"]) for script in scripts]
        require_results([entry for log in logs for entry in log], results)
    return turns / seconds


def side_by_side(bench: Bench) -> Iterator[Table]:
    calls = max(bench.scope.turns // 20, 1)
    results = source_excerpts(SESSIONS * calls)
    scripts = [
        reading_script(results[first : first + calls], f"reading-{first}", first)
        for first in range(0, len(results), calls)
    ]
    work = write_work(bench.folder / "work", scripts, at_once=True)

    def rate(name: str) -> float:
        if name == PERDURE:
            return served_rate(bench, scripts)
        return 1000 / play(bench, name, work).milliseconds_a_turn

    # The player for pi-durable takes one script at a time.
    names = [name for name in [PERDURE, PYTHON, *EQUALLY_DURABLE] if name != PI]
    rates = interleaved(bench, chosen(bench, names), rate)
    table = Table(f"{SESSIONS} sessions at once", "turns/s", 0, plotted=True, more_is_better=True)
    yield table.fill(rates, float).lead(PERDURE, least=5).lead(PYTHON)
