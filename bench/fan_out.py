"""One step over 1,000 and 10,000 items, five at a time, beside the same fan-out on DBOS."""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from measure import MB, Bench, Figure, bytes_on_disk
from peers.contenders import BENCH, DBOS, ENVIRONMENT, PERDURE, chosen
from scripted import postgres

MOST_GROWTH = 12  # For ten times the items.
LEAST_LEAD = 2
PLAYERS = {PERDURE: "perdure", DBOS: "dbos"}


class Cost(NamedTuple):
    seconds: float
    stored_bytes: int


def play(bench: Bench, name: str, items: int, cluster: Any) -> Cost:
    """On a new store: in a database of `cluster`, or without one in a folder."""
    home = bench.folder / str(len(list(bench.folder.iterdir())))
    (home / "store").mkdir(parents=True)
    environment = ENVIRONMENT | {
        "HOME": str(home),
        "PERDURE_BINARY": str(bench.binary),
        "PYTHONPATH": f"{BENCH}:{BENCH.parent / 'python'}",
    }
    with ExitStack() as stack:
        database = stack.enter_context(cluster.new_database()) if cluster else None
        size = "select pg_database_size(current_database())"
        empty = database.number(size) if database else 0
        store = database.url if database else home / "store"
        command = [sys.executable, "-m", "players.fan_out", PLAYERS[name], store, str(items)]
        seconds = float(subprocess.check_output(command, cwd=home, env=environment))
        stored = database.number(size) - empty if database else bytes_on_disk(home / "store")
    return Cost(seconds, stored)


def compare(bench: Bench, store: str, cluster: Any) -> Iterator[Figure]:
    few, many = bench.scope.turns, 10 * bench.scope.turns
    runs = [(PERDURE, few), (PERDURE, many)] + [(name, many) for name in chosen(bench, [DBOS])]
    costs: dict[tuple[str, int], list[Cost]] = {run: [] for run in runs}
    for _ in range(bench.scope.rounds):
        for run in runs:
            costs[run].append(play(bench, *run, cluster))

    seconds, stored = {}, {}
    for (name, items), rounds in costs.items():
        times = tuple(cost.seconds for cost in rounds)
        seconds[name, items] = statistics.median(times)
        stored[name, items] = statistics.median(cost.stored_bytes for cost in rounds)
        yield Figure(f"{store}: {name}, {items:,} items", seconds[name, items], "s", rounds=times)
        yield Figure("... its store", stored[name, items] / MB, "MB")
    for what, figures in [("time", seconds), ("store", stored)]:
        growth = figures[PERDURE, many] / figures[PERDURE, few]
        yield Figure(f"{store}: ten times the items, {what}", growth, "times", limit=MOST_GROWTH)
    if (DBOS, many) in seconds:
        lead = seconds[DBOS, many] / seconds[PERDURE, many]
        yield Figure(f"{store}: as fast as DBOS", lead, "times", least=LEAST_LEAD)


def measure(bench: Bench) -> Iterator[Figure]:
    yield from compare(bench, "On disk", None)
    with postgres.Cluster(settings=[], under="/var/tmp") as cluster:
        yield from compare(bench, "PostgreSQL", cluster)
