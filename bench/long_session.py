"""1,000 turns, each with one call and a distinct 2 KB result: in mode full, then by default."""

import sys
import zlib
from dataclasses import replace

from excerpts import TASK, source_excerpts, write_agent
from measure import MB, Bench, Figure, bytes_on_disk

RESULTS = 1000
SHOWS = 51


def measure_mode(bench: Bench, results: list[bytes], mode: str) -> list[Figure]:
    turns = RESULTS + 1  # The last one answers.
    agent = write_agent(bench.folder, results, mode)
    run = bench.run("run", agent, TASK, "--id", "long")
    events = [entry["event"] for entry in bench.report("log", "long")]
    stored = [event["output"].encode() for event in events if event["type"] == "call_finished"]
    if stored != results:
        sys.exit("bench: the store does not hold the results")
    show = bench.repeat(SHOWS, "show", "long")
    store = bytes_on_disk(bench.store) / sum(map(len, results))
    figures = [
        Figure("store on disk", store, "x payload", limit=0.75),
        Figure("commits", bench.commits() / turns, "a turn", limit=2, digits=3),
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
