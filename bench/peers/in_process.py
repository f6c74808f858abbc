"""Durable turns with the model and the tools in process: their time and their store."""

import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from excerpts import RESULT_BYTES, source_excerpts
from measure import Bench, bytes_on_disk

from peers.contenders import (
    CONTENDERS,
    ENVIRONMENT,
    PERDURE,
    PYTHON,
    WITH_SERVERS,
    chosen,
    player,
)
from peers.rounds import empty_store, interleaved
from peers.table import Table
from peers.work import Work, reading_script, recorded_script, text_bytes, write_work


@dataclass(frozen=True)
class Played:
    milliseconds_a_turn: float
    store_bytes: int


@dataclass(frozen=True)
class Running:
    name: str
    process: subprocess.Popen[bytes]
    store: Path
    work: Work

    def finish(self) -> Played:
        output, _ = self.process.communicate()
        if self.process.returncode != 0:
            sys.exit(f"bench: {self.name} exited with {self.process.returncode}")
        seconds, calls = output.split()
        if int(calls) != self.work.calls:
            sys.exit(f"bench: {self.name} made {int(calls)} calls of {self.work.calls}")
        return Played(1000 * float(seconds) / self.work.turns, bytes_on_disk(self.store))


@contextmanager
def started(
    bench: Bench,
    name: str,
    work: Work,
    under: Sequence[str | Path] = (),
    model: socket.socket | None = None,
) -> Iterator[Running]:
    with empty_store(bench) as store:
        command = [*under, *player(bench, name), work.folder, store]
        environment = ENVIRONMENT | work.environment
        stdin = model.fileno() if model else None
        with subprocess.Popen(
            command, env=environment, stdin=stdin, stdout=subprocess.PIPE
        ) as process:
            if model:
                model.close()  # So that the stub notices the player's end.
            try:
                yield Running(name, process, store, work)
            finally:
                process.send_signal(signal.SIGINT)  # After a failure: it stops its own servers.


def play(bench: Bench, name: str, work: Work) -> Played:
    with started(bench, name, work) as running:
        return running.finish()


def compare(
    bench: Bench, work: Work, payload: int, what: str, least: dict[str, float]
) -> Iterator[Table]:
    names = chosen(bench, CONTENDERS.values())
    played = interleaved(bench, names, lambda name: play(bench, name, work))

    times = Table(f"A durable turn, {what}", "ms", plotted=True)
    times.fill(played, lambda each: each.milliseconds_a_turn)
    yield times.lead(PERDURE, least.get(PERDURE)).lead(PYTHON, least.get(PYTHON))

    sizes = Table(f"Store against payload, {what}", "x payload", plotted=True)
    in_files = {name: played[name] for name in names if name not in WITH_SERVERS}
    yield sizes.fill(in_files, lambda each: each.store_bytes / payload)


def turn(bench: Bench) -> Iterator[Table]:
    turns = bench.scope.turns
    work = write_work(bench.folder / "work", [reading_script(source_excerpts(turns))])
    what = f"{turns:,} results of 2 KB"
    yield from compare(bench, work, turns * RESULT_BYTES, what, least={PERDURE: 3.5, PYTHON: 2})


def recordings(bench: Bench) -> Iterator[Table]:
    if not bench.recordings:
        print("  the recordings are not played: that needs --recordings")
        return
    files = sorted(bench.recordings.glob("*.json"))
    if not files:
        sys.exit(f"bench: {bench.recordings} has no .json file")
    scripts = [recorded_script(file, f"recording-{number}") for number, file in enumerate(files)]
    work = write_work(bench.folder / "work", scripts)
    what = f"{work.turns:,} recorded turns"
    yield from compare(bench, work, text_bytes(scripts), what, least={PERDURE: 2.5})
