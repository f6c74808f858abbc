"""Whether a turn late in a long session costs more time or memory than an early one."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from excerpts import source_excerpts, write_excerpts
from measure import MB, Bench, Usage, usage_of

from peers.contenders import PERDURE, chosen
from peers.rounds import empty_store, interleaved
from peers.served_session import take_turns, write_served_agent
from peers.stub import Stub
from peers.table import Table

EARLY = 100
REACH = 50  # A window has this many turns on either side of its middle.
FLAT = 1.2


@dataclass(frozen=True)
class Sample:
    """The process, as a request arrives."""

    waited: float  # Since the last was answered.
    usage: Usage


def elapsed(window: list[Sample]) -> float:
    return 1000 * sum(sample.waited for sample in window[1:]) / (2 * REACH)


def processor(window: list[Sample]) -> float:
    seconds = window[-1].usage.processor_seconds - window[0].usage.processor_seconds
    return 1000 * seconds / (2 * REACH)


def heap(window: list[Sample]) -> float:
    return max(sample.usage.heap_bytes for sample in window) / MB


def resident(window: list[Sample]) -> float:
    return max(sample.usage.resident_bytes for sample in window) / MB


QUANTITIES: list[tuple[str, str, Callable[[list[Sample]], float]]] = [
    ("elapsed time a turn", "ms", elapsed),
    ("processor time a turn", "ms", processor),
    ("heap and stack", "MB", heap),
    ("resident, with the store's map", "MB", resident),
]


def growth(bench: Bench) -> Iterator[Table]:
    if not chosen(bench, [PERDURE]):
        return
    late = max(10 * bench.scope.turns, 2 * EARLY)
    write_excerpts(bench.folder, source_excerpts(late + REACH))

    def trial(_name: str) -> list[Sample]:
        samples = []
        with Stub() as stub, empty_store(bench) as store:
            agent = write_served_agent(bench, stub, full_history=False)
            answered = time.perf_counter()
            for pid, request in take_turns(bench, stub, agent, store, late + REACH):
                samples.append(Sample(request.begun - answered, usage_of(pid)))
                answered = time.perf_counter()
        return samples

    sessions = interleaved(bench, [PERDURE], trial)[PERDURE]
    windows = {
        f"Turn {middle:,}": [samples[middle - REACH : middle + REACH + 1] for samples in sessions]
        for middle in (EARLY, late)
    }
    first, last = windows
    for name, unit, quantity in QUANTITIES:
        table = Table(f"Early and late: {name}", unit).fill(windows, quantity)
        yield table.ratio(last, first, most=FLAT)
