"""The first page of `list`, in a store of few sessions and in one of many."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace

from excerpts import write_agent
from measure import Bench

from peers.contenders import PERDURE, chosen
from peers.rounds import interleaved
from peers.table import Table

FEW = 100
PAGE = ["list", "--limit", str(FEW)]
STARTS = 15  # In a round.
AS_FAST = 1.1  # Which leaves room for the noise of starting a process.


def listing(bench: Bench) -> Iterator[Table]:
    if not chosen(bench, [PERDURE]):
        return
    agent = write_agent(bench.folder, [], "auto")

    def filled(count: int) -> Bench:
        there = replace(bench, folder=bench.folder / str(count))
        there.folder.mkdir()
        fill = bench.binary.with_name("bench_fill")
        subprocess.run([fill, there.store, agent, str(count)], check=True)
        if len(there.report(*PAGE)) != FEW:
            sys.exit("bench: the first page is not full")
        return there

    counts = [FEW, FEW * max(bench.scope.turns, 2)]
    stores = {f"{count:,} sessions": filled(count) for count in counts}
    costs = interleaved(bench, stores, lambda name: stores[name].repeat(STARTS, *PAGE))
    few, many = stores
    table = Table("The first page of list", "ms", digits=1)
    yield table.fill(costs, lambda cost: 1000 * cost.seconds).ratio(many, few, most=AS_FAST)
