"""Perdure beside LangGraph, DBOS, Absurd, Restate, pi-durable and bare LMDB."""

from collections.abc import Iterator
from dataclasses import replace

from measure import BUILD, Bench, Figure

from peers import growth, in_process, listing, over_http, resuming, side_by_side, slow_disk
from peers.contenders import PEERS, is_installed
from peers.markdown import markdown
from peers.plots import save_plots, terminal_plot
from peers.table import Table

ROWS = {
    "turn": in_process.turn,
    "recordings": in_process.recordings,
    "slow_disk": slow_disk.slow_disk,
    "growth": growth.growth,
    "http": over_http.over_http,
    "resume": resuming.resuming,
    "sessions": side_by_side.side_by_side,
    "list": listing.listing,
}


def measure_rows(bench: Bench) -> Iterator[Table]:
    for row in dict.fromkeys(bench.scope.rows or ROWS):
        folder = bench.folder / row
        folder.mkdir()
        yield from (each for each in ROWS[row](replace(bench, folder=folder)) if each.medians)


def measure(bench: Bench) -> Iterator[Figure]:
    if missing := [name for name in PEERS if not is_installed(name)]:
        print(f"  Left out for want of Node 22.19 or micromamba: {', '.join(missing)}")
    tables = []
    for table in measure_rows(bench):
        tables.append(table)
        print(f"\n  {table.title}")
        yield from (replace(figure, name=f"  {figure.name}") for figure in table.figures)

    (BUILD / "peers.md").write_text(markdown(tables))
    print(f"\n  The tables are in {BUILD / 'peers.md'}")
    if plotted := [table for table in tables if table.plotted and len(table.medians) > 1]:
        save_plots(plotted, BUILD / "peers.svg")
        print(f"  The plots are in {BUILD / 'peers.svg'}\n")
        print(*map(terminal_plot, plotted), sep="\n")
