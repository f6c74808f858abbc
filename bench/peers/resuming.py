"""From the start of a process to its first request, for a session that was killed as it asked."""

import statistics
import time
from collections.abc import Iterator

from excerpts import source_excerpts, write_excerpts
from measure import Bench

from peers.contenders import (
    LANGGRAPH_BEST,
    PERDURE,
    Command,
    chosen,
    langgraph_over_http,
)
from peers.over_http import require_history
from peers.rounds import interleaved
from peers.served_session import SESSION, take_turns, write_served_agent
from peers.stub import Stub
from peers.table import Table

PERDURE_STARTS = 5  # In a round, as one is over too soon to even out the noise.


def interrupt(bench: Bench, stub: Stub, name: str, turns: int) -> Command:
    """Leaves a killed session of so many turns, and gives the command that resumes it."""
    store = bench.folder / f"{name}-{turns}"
    if name == PERDURE:
        agent = write_served_agent(bench, stub, full_history=False)
        for _ in take_turns(bench, stub, agent, store, turns):
            pass
        return [bench.binary, "resume", SESSION, "--store", store]
    store.mkdir()
    command = langgraph_over_http(name, stub.url, store, [turns])
    with stub.client(command, bench.folder) as process:
        require_history(name, stub.receive(process), turns)
    return [*command, "--seeded"]


def milliseconds_to_ask(bench: Bench, stub: Stub, command: Command) -> float:
    start = time.perf_counter()
    with stub.client(command, bench.folder) as process:
        return 1000 * (stub.receive(process).begun - start)


def resuming_at(bench: Bench, stub: Stub, turns: int) -> Table:
    names = chosen(bench, [PERDURE, LANGGRAPH_BEST])
    commands = {name: interrupt(bench, stub, name, turns) for name in names}

    def trial(name: str) -> float:
        starts = range(PERDURE_STARTS if name == PERDURE else 1)
        return statistics.median(milliseconds_to_ask(bench, stub, commands[name]) for _ in starts)

    table = Table(f"Resuming at turn {turns:,}, to the first request", "ms", 1, plotted=True)
    table.fill(interleaved(bench, names, trial), float)
    return table.ratio(LANGGRAPH_BEST, PERDURE, least=30)


def resuming(bench: Bench) -> Iterator[Table]:
    lengths = [bench.scope.turns, 10 * bench.scope.turns]
    write_excerpts(bench.folder, source_excerpts(max(lengths)))
    with Stub() as stub:
        for turns in lengths:
            yield resuming_at(bench, stub, turns)
