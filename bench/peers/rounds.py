"""Trials that take turns, so that a slow minute of the machine falls on all contenders alike."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from measure import Bench

LONG_TRIAL = 40  # Seconds. One that takes longer is not repeated.

Outcome = TypeVar("Outcome")


def interleaved(
    bench: Bench, names: Iterable[str], trial: Callable[[str], Outcome]
) -> dict[str, list[Outcome]]:
    """Each round has a trial of every name, in the opposite order to the round before."""
    outcomes: dict[str, list[Outcome]] = {name: [] for name in names}
    playing = list(outcomes)
    for _ in range(bench.scope.rounds):
        for name in playing.copy():
            os.sync()  # Or this trial's syncs would wait for what the last one left unwritten.
            start = time.perf_counter()
            outcomes[name].append(trial(name))
            if time.perf_counter() - start > LONG_TRIAL:
                playing.remove(name)
        playing.reverse()
    return outcomes


@contextmanager
def empty_store(bench: Bench) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="store-", dir=bench.folder) as folder:
        yield Path(folder)
