"""A turn whose request carries the whole history to a server on loopback."""

import statistics
import sys
from collections.abc import Iterator

from excerpts import RESULT_BYTES, source_excerpts, write_excerpts
from measure import Bench

from peers.contenders import LANGGRAPH_BEST, PERDURE, chosen, langgraph_over_http
from peers.rounds import empty_store, interleaved
from peers.served_session import take_turns, write_served_agent
from peers.stub import Request, Stub
from peers.table import Table
from peers.work import ANSWERING, reading_reply

WINDOWS = 5
WINDOW_TURNS = 10


def require_history(name: str, request: Request, turns: int) -> None:
    if request.size < turns * RESULT_BYTES:
        sys.exit(f"bench: {name} did not send all of {turns} turns")


def perdure_turn(bench: Bench, stub: Stub) -> float:
    turns = bench.scope.turns
    agent = write_served_agent(bench, stub, full_history=True)
    with empty_store(bench) as store:
        requests = [request for _, request in take_turns(bench, stub, agent, store, turns)]
    require_history(PERDURE, requests[-1], turns)
    return (requests[-1].begun - requests[0].begun) / turns


def langgraph_turn(bench: Bench, stub: Stub) -> float:
    """A whole session would take minutes. A turn's cost grows in step with the history, so the mean
    is taken over a window in the middle of each fifth."""
    middles = [bench.scope.turns * (2 * part + 1) // (2 * WINDOWS) for part in range(WINDOWS)]
    starts = [max(middle - WINDOW_TURNS // 2, 0) for middle in middles]
    means = []
    with empty_store(bench) as store:
        command = langgraph_over_http(stub.url, store, starts)
        with stub.client(command, bench.folder) as process:
            for start in starts:
                first = request = stub.receive(process)
                for number in range(start, start + WINDOW_TURNS):
                    stub.answer(request, reading_reply(number))
                    request = stub.receive(process)
                stub.answer(request, ANSWERING)
                require_history(LANGGRAPH_BEST, request, start + WINDOW_TURNS)
                means.append((request.begun - first.begun) / WINDOW_TURNS)
    return statistics.mean(means)


def over_http(bench: Bench) -> Iterator[Table]:
    write_excerpts(bench.folder, source_excerpts(bench.scope.turns + WINDOW_TURNS))
    trials = {PERDURE: perdure_turn, LANGGRAPH_BEST: langgraph_turn}
    with Stub() as stub:
        seconds = interleaved(bench, chosen(bench, trials), lambda name: trials[name](bench, stub))
    title = f"A turn over HTTP, full history, {bench.scope.turns:,} turns"
    table = Table(title, "ms", plotted=True).fill(seconds, lambda each: 1000 * each)
    yield table.lead(PERDURE, least=30)
