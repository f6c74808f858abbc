"""Durable turns with the model and the tools in process: their time, store and syncs."""

import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from excerpts import RESULT_BYTES, source_excerpts
from measure import Bench, bytes_on_disk

from peers.contenders import (
    CONTENDERS,
    DBOS,
    ENVIRONMENT,
    LANGGRAPH_BEST,
    LANGGRAPH_DEFAULT,
    LMDB,
    PERDURE,
    PI,
    PYTHON,
    chosen,
    player,
)
from peers.rounds import empty_store, in_memory, interleaved
from peers.table import Table
from peers.work import Work, reading_script, recorded_script, text_bytes, write_work

SYNC_CALLS = ["fsync", "fdatasync", "msync", "sync_file_range"]
TRACED_TURNS = (10, 110)  # Their difference leaves out what is done once.
SPEED_TARGETS = {LANGGRAPH_BEST: 3, LANGGRAPH_DEFAULT: 40, DBOS: None, PI: None}


@dataclass(frozen=True)
class Played:
    milliseconds_a_turn: float
    store_bytes: int


def play(
    bench: Bench, name: str, work: Work, under: Sequence[str | Path] = (), copies: int = 1
) -> Played:
    with empty_store(bench) as store:
        command = [*under, *player(bench, name, copies), work.folder, store]
        played = subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.PIPE, check=False)
        if played.returncode != 0:
            sys.exit(f"bench: {name} exited with {played.returncode}")
        seconds, calls = played.stdout.split()
        if int(calls) != copies * work.calls:
            sys.exit(f"bench: {name} made {int(calls)} calls of {copies * work.calls}")
        return Played(1000 * float(seconds) / work.turns, bytes_on_disk(store))


def compare(bench: Bench, work: Work, payload: int, what: str, targets: bool) -> Iterator[Table]:
    names = chosen(bench, CONTENDERS.values())
    played = interleaved(bench, names, lambda name: play(bench, name, work))

    times = Table(f"A durable turn, {what}", "ms", plotted=True)
    times.fill(played, lambda each: each.milliseconds_a_turn)
    times.ratio(PERDURE, LMDB, most=1.25 if targets else None)
    for peer, least in SPEED_TARGETS.items():
        times.ratio(peer, PERDURE, least=least if targets else None)
        if targets and least:
            times.ratio(peer, LMDB)  # What Perdure would reach if it did nothing but commit.
    yield times.ratio(LANGGRAPH_BEST, PYTHON, least=2 if targets else None)

    sizes = Table(f"Store against payload, {what}", "x payload", digits=3, plotted=True)
    sizes.fill(played, lambda each: each.store_bytes / payload)
    yield sizes.limit(PERDURE, 0.70 if targets else None)


def turn(bench: Bench) -> Iterator[Table]:
    turns = bench.scope.turns
    work = write_work(bench.folder / "work", [reading_script(source_excerpts(turns))])
    what = f"{turns:,} results of 2 KB"
    yield from compare(bench, work, turns * RESULT_BYTES, what, targets=True)
    with in_memory(bench) as diskless:
        names = chosen(bench, [PERDURE, PYTHON, LMDB, LANGGRAPH_BEST])
        played = interleaved(bench, names, lambda name: play(diskless, name, work))
    table = Table("The same turn with the store in memory", "ms")
    yield table.fill(played, lambda each: each.milliseconds_a_turn).ratio(LANGGRAPH_BEST, PERDURE)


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
    yield from compare(bench, work, text_bytes(scripts), what, targets=False)


def count_syncs(trace: str) -> int:
    """With the writes to a file that is open with O_DSYNC, as LMDB's is for its meta pages."""
    synced = re.findall(r"O_DSYNC.* = (\d+)$", trace, re.MULTILINE)
    calls = re.findall(r"^\d+ +(\w+)\((\w+)", trace, re.MULTILINE)
    return sum(name in SYNC_CALLS or file in synced for name, file in calls)


def syncs(bench: Bench) -> Iterator[Table]:
    trace = bench.folder / "trace"
    traced = ",".join([*SYNC_CALLS, "openat", "pwrite64"])
    strace: list[str | Path] = ["strace", "-f", "--seccomp-bpf", "-e", traced, "-o", trace]
    results = source_excerpts(max(TRACED_TURNS))
    short, long = (
        write_work(bench.folder / str(turns), [reading_script(results[:turns])])
        for turns in TRACED_TURNS
    )

    def count(name: str, work: Work) -> int:
        play(bench, name, work, under=strace)
        return count_syncs(trace.read_text())

    counts = {
        name: [count(name, long) - count(name, short)]
        for name in chosen(bench, CONTENDERS.values())
    }
    turns = long.turns - short.turns
    yield Table("Calls that sync the disk", "a turn").fill(counts, lambda calls: calls / turns)
