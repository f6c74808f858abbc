"""Perdure beside LangGraph, DBOS, pi-durable and bare LMDB, in rounds that alternate."""

from collections.abc import Iterator
from dataclasses import replace

from measure import Bench, Figure

from peers import growth, in_process, listing, over_http, resuming, side_by_side

ROWS = {
    "turn": in_process.turn,
    "recordings": in_process.recordings,
    "syncs": in_process.syncs,
    "growth": growth.growth,
    "http": over_http.over_http,
    "resume": resuming.resuming,
    "sessions": side_by_side.side_by_side,
    "list": listing.listing,
}


def measure(bench: Bench) -> Iterator[Figure]:
    for row in dict.fromkeys(bench.scope.rows or ROWS):
        folder = bench.folder / row
        folder.mkdir()
        for table in ROWS[row](replace(bench, folder=folder)):
            if table.medians:
                print(f"\n  {table.title}")
                yield from (replace(figure, name=f"  {figure.name}") for figure in table.figures)
