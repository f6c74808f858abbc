"""A page of `list` under each filter, in a store of few sessions and in one of many."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from excerpts import write_agent
from measure import Bench, Cost
from scripted import postgres

from peers.contenders import PERDURE, chosen
from peers.rounds import interleaved
from peers.table import Table

FEW = 1000
PAGE = 10
STARTS = 15  # In a round.
AS_FAST = 1.1  # Which leaves room for the noise of starting a process.

# Each fills a page, but for the last.
FILTERS = [
    "",
    "--status failed",
    "--user user3",
    "--since 1d",
    "--search review",
    "--search oldest",
    "--status failed --agent agent --user user3 --since 1d",
    "--status failed --search fix",
    "--user user3 --search oldest",
    "--search absent",
]


@dataclass(frozen=True)
class OnDatabase(Bench):
    url: str = ""

    @property
    def store(self) -> Any:
        return self.url


def page_cost(stores: dict[str, Bench], words: list[str], name: str) -> Cost:
    return stores[name].repeat(STARTS, *words)


def compare(stores: dict[int, Bench], agent: Path, where: str) -> Iterator[Table]:
    for count, there in stores.items():
        fill = there.binary.with_name("bench_fill")
        subprocess.run([fill, there.store, agent, str(count), "stopped"], check=True)
    named = {f"{count:,} sessions": there for count, there in stores.items()}
    few, many = named
    for options in FILTERS:
        words = ["list", "--limit", str(PAGE), *options.split()]
        expected = 0 if options == FILTERS[-1] else PAGE
        if any(len(there.report(*words)) != expected for there in named.values()):
            sys.exit(f"bench: list {options} does not give {expected} sessions")
        costs = interleaved(named[few], named, partial(page_cost, named, words))
        table = Table(f"A page of list {options} on {where}", "ms", digits=1)
        yield table.fill(costs, lambda cost: 1000 * cost.seconds).ratio(many, few, most=AS_FAST)


def listing(bench: Bench) -> Iterator[Table]:
    if not chosen(bench, [PERDURE]):
        return
    agent = write_agent(bench.folder, [], "auto")
    counts = [FEW, max(100 * bench.scope.turns, 2 * FEW)]
    local = {count: replace(bench, folder=bench.folder / str(count)) for count in counts}
    for there in local.values():
        there.folder.mkdir()
    yield from compare(local, agent, "LMDB")
    if postgres.PROGRAMS:
        with postgres.Cluster() as cluster:
            shared: dict[int, Bench] = {
                count: OnDatabase(bench.binary, bench.folder, url=cluster.new_database().url)
                for count in counts
            }
            yield from compare(shared, agent, "PostgreSQL")
