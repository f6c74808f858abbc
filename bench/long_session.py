"""1,000 turns, each with one call and a distinct 2 KB result: in mode full, then by default."""

import struct
import sys
import zlib
from dataclasses import replace
from pathlib import Path

from excerpts import TASK, require_results, source_excerpts, write_agent
from measure import MB, Bench, Figure, bytes_on_disk

RESULTS = 1000
SHOWS = 51


def commits(store: Path) -> int:
    """LMDB's own count: the higher transaction id in the data file's two meta pages."""
    meta = struct.Struct("=16x I 20x I 100x Q")  # On a 64-bit machine: magic, page size, id.
    with (store / "data.mdb").open("rb") as data:
        magic, page_size, first = meta.unpack(data.read(meta.size))
        data.seek(page_size)
        second_magic, _, second = meta.unpack(data.read(meta.size))
    if {magic, second_magic} != {0xBEEFC0DE}:
        sys.exit("bench: data.mdb does not have the layout of 64-bit LMDB")
    return int(max(first, second))


def measure_mode(bench: Bench, results: list[bytes], mode: str) -> list[Figure]:
    turns = RESULTS + 1  # The last one answers.
    agent = write_agent(bench.folder, results, mode)
    run = bench.run("run", agent, TASK, "--id", "long")
    require_results(bench.report("log", "long"), results)
    show = bench.repeat(SHOWS, "show", "long")
    store = bytes_on_disk(bench.store) / sum(map(len, results))
    figures = [
        Figure("store on disk", store, "x payload", limit=0.75),
        Figure("commits", commits(bench.store) / turns, "a turn", limit=2, digits=3),
        Figure("run, time", 1000 * run.seconds / turns, "ms a turn", digits=1),
        Figure("run, peak resident", run.resident_bytes / MB, "MB", limit=40, digits=1),
        Figure(f"show, median of {SHOWS}", 1000 * show.seconds, "ms", limit=25, digits=1),
        Figure("show, peak resident", show.resident_bytes / MB, "MB", limit=40, digits=1),
    ]
    return [replace(figure, name=f"{mode}: {figure.name}") for figure in figures]


def measure(bench: Bench) -> list[Figure]:
    results = source_excerpts(RESULTS)
    payload = b"".join(results)
    zlib_each = sum(len(zlib.compress(result)) for result in results)
    figures = [
        Figure("payload", len(payload) / MB, "MB"),
        Figure("  under zlib, result by result", zlib_each / len(payload), "x payload"),
        Figure(
            "  under zlib, as one stream", len(zlib.compress(payload)) / len(payload), "x payload"
        ),
    ]
    for mode in ["full", "auto"]:
        figures += measure_mode(replace(bench, folder=bench.folder / mode), results, mode)
    return figures
