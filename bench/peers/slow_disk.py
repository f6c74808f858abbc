"""What a runtime adds to a turn with a model of 20 ms, on this disk and on a slower one."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from excerpts import source_excerpts
from measure import Bench
from players.script import replies_of

from peers.contenders import EQUALLY_DURABLE, PERDURE, PYTHON, Command, chosen
from peers.in_process import started
from peers.rounds import interleaved
from peers.stub import Stub
from peers.table import Table
from peers.work import mixed_script, write_work

MODEL_SECONDS = 0.020
DELAY_MS = 2
WARM_UP = 4  # Turns that are not counted. An even number, as reads and effects alternate.
NOISE = 0.25  # Of a sync: what the count, which is a difference of two times, may be off by.


@dataclass(frozen=True)
class Gaps:
    """Milliseconds from each answer of the model to the next request, by the call in between."""

    reads: list[float]
    effects: list[float]

    @property
    def mean(self) -> float:
        return statistics.mean(self.reads + self.effects)


@dataclass(frozen=True)
class Trial:
    usual: Gaps
    slow: Gaps


def syncs_waited_for(usual: list[float], slow: list[float]) -> float:
    """By the lower quartiles, which other work on the machine disturbs least."""
    return max(statistics.quantiles(slow)[0] - statistics.quantiles(usual)[0], 0) / DELAY_MS


def slow_disk(bench: Bench) -> Iterator[Table]:
    script = mixed_script(source_excerpts(WARM_UP + 2 * max(bench.scope.turns // 50, 5)))

    def gaps(stub: Stub, name: str, delay_ms: int) -> Gaps:
        slowed: Command = [bench.binary.with_name("bench_slow_disk"), str(1000 * delay_ms)]
        asked, answered = [], []
        model = None if name in (PERDURE, PYTHON) else stub.connect()
        with started(bench, name, work, under=slowed, model=model) as running:
            for reply in replies_of(script):
                request = stub.receive(running.process)
                time.sleep(MODEL_SECONDS)
                asked.append(request.begun)
                answered.append(stub.answer(request, reply))
            running.finish()
        stub.hang_up()
        between = [1000 * (end - start) for start, end in zip(answered, asked[1:], strict=False)]
        return Gaps(reads=between[WARM_UP::2], effects=between[WARM_UP + 1 :: 2])

    def trial(stub: Stub, name: str) -> Trial:
        return Trial(usual=gaps(stub, name, 0), slow=gaps(stub, name, DELAY_MS))

    with Stub() as stub:
        work = write_work(bench.folder / "work", [script], model_url=stub.url)
        names = chosen(bench, [PERDURE, PYTHON, *EQUALLY_DURABLE])
        trials = interleaved(bench, names, partial(trial, stub))

    table = Table("Time added to a turn with a model of 20 ms", "ms")
    yield table.fill(trials, lambda each: each.usual.mean).lead(PERDURE).lead(PYTHON)
    table = Table(f"Time added to that turn with {DELAY_MS} ms more for a sync", "ms", plotted=True)
    yield table.fill(trials, lambda each: each.slow.mean).lead(PERDURE, least=2).lead(PYTHON)

    table = Table("Syncs that a turn with an effect waits for", "syncs", digits=1)
    table.fill(trials, lambda each: syncs_waited_for(each.usual.effects, each.slow.effects))
    for peer in EQUALLY_DURABLE:
        table.target(peer, least=1)  # Or else its syncs are not caught, or it is not durable.
    yield table.target(PERDURE, most=2 + NOISE).target(PYTHON, most=2 + NOISE)
    table = Table("Syncs that a turn with a read waits for", "syncs", digits=1)
    table.fill(trials, lambda each: syncs_waited_for(each.usual.reads, each.slow.reads))
    yield table.target(PERDURE, most=NOISE).target(PYTHON, most=NOISE)
