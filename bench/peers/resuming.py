"""From the start of a process to its first request, for a session that was killed as it asked."""

import shutil
import statistics
import time
from collections.abc import Iterator

from excerpts import source_excerpts, write_excerpts
from measure import Bench

from peers.contenders import LANGGRAPH_BEST, PERDURE, Command, chosen, langgraph_over_http
from peers.over_http import require_history
from peers.rounds import interleaved
from peers.served_session import SESSION, take_turns, write_served_agent
from peers.stub import Stub
from peers.table import Table
from peers.work import reading_reply

PERDURE_IN_FULL = "Perdure in mode full"
PERDURE_STARTS = 5  # In a round, as one is over too soon to even out the noise.

# These two leave killed sessions of so many turns, and give the commands that resume them.


def interrupt_perdure(bench: Bench, stub: Stub, turns: int) -> dict[str, Command]:
    folded, full = bench.folder / f"folded-{turns}", bench.folder / f"full-{turns}"
    agent = write_served_agent(bench, stub, full_history=False)
    for _ in take_turns(bench, stub, agent, folded, turns):
        pass
    # Taking the turns in mode full would send 100 GB. A change of mode brings the history back.
    shutil.copytree(folded, full)
    resume: Command = [bench.binary, "resume", SESSION, "--store"]
    agent = write_served_agent(bench, stub, full_history=True)
    with stub.client([*resume, full, "--agent", agent], bench.folder) as process:
        stub.answer(stub.receive(process), reading_reply(turns))
        require_history(PERDURE_IN_FULL, stub.receive(process), turns)
    return {PERDURE: [*resume, folded], PERDURE_IN_FULL: [*resume, full]}


def interrupt_langgraph(bench: Bench, stub: Stub, turns: int) -> dict[str, Command]:
    store = bench.folder / f"langgraph-{turns}"
    store.mkdir()
    command = langgraph_over_http(stub.url, store, [turns])
    with stub.client(command, bench.folder) as process:
        stub.receive(process)
    return {LANGGRAPH_BEST: [*command, "--resume"]}


def resuming_at(bench: Bench, stub: Stub, turns: int) -> Iterator[Table]:
    interrupters = {PERDURE: interrupt_perdure, LANGGRAPH_BEST: interrupt_langgraph}
    commands: dict[str, Command] = {}
    for name in chosen(bench, interrupters):
        commands |= interrupters[name](bench, stub, turns)

    def milliseconds_to_ask(name: str) -> float:
        start = time.perf_counter()
        with stub.client(commands[name], bench.folder) as process:
            request = stub.receive(process)
        if name != PERDURE:
            require_history(name, request, turns)
        return 1000 * (request.begun - start)

    def trial(name: str) -> float:
        starts = 1 if name == LANGGRAPH_BEST else PERDURE_STARTS
        return statistics.median(milliseconds_to_ask(name) for _ in range(starts))

    times = interleaved(bench, commands, trial)
    in_full = times.pop(PERDURE_IN_FULL, None)
    table = Table(f"Resuming at turn {turns:,}", "ms", digits=1, plotted=turns > 1)
    yield table.fill(times, float).lead(PERDURE, least=30 if turns > 1 else None)
    if in_full and turns > 1:
        table = Table(f"{table.title}, Perdure in mode full", "ms", digits=1)
        yield table.fill(times | {PERDURE: in_full}, float).lead(PERDURE)


def resuming(bench: Bench) -> Iterator[Table]:
    # The first shows what each spends on starting, whatever the history.
    lengths = [1, bench.scope.turns, 10 * bench.scope.turns]
    write_excerpts(bench.folder, source_excerpts(max(lengths) + 1))
    with Stub() as stub:
        for turns in dict.fromkeys(lengths):
            yield from resuming_at(bench, stub, turns)
