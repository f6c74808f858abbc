"""The results as the tables of docs/benchmarks.md."""

import importlib
from collections.abc import Iterator

from measure import Figure

from peers.contenders import CONTENDERS
from peers.table import Table


def with_spread(figure: Figure) -> str:
    """A size or a count that every round agrees on needs none."""
    same = len(figure.rounds) > 1 and len(set(map(figure.show, figure.rounds))) == 1
    return figure.show(figure.value) + ("" if same or not figure.rounds else f" ({figure.spread})")


def verdict(figure: Figure) -> str:
    value = figure.show(figure.value)
    return f"**{value}, missed**" if figure.missed else value


def target_rows(table: Table) -> Iterator[list[str]]:
    for figure in table.figures:
        if figure.target:
            yield [table.title, figure.name, verdict(figure), figure.target]


def markdown(tables: list[Table]) -> str:
    tabulate = importlib.import_module("tabulate").tabulate
    names = [name for name in CONTENDERS.values() if any(name in each.medians for each in tables)]
    targets = [row for table in tables for row in target_rows(table)]
    compared, alone = [], []
    for table in tables:
        cells = {name: with_spread(figure) for name, figure in table.medians.items()}
        if cells.keys() <= set(names):
            compared.append([table.label, *(cells.get(name, "") for name in names)])
        else:
            alone.append([table.label, *(f"{name}: {cell}" for name, cell in cells.items())])
    parts = [
        (targets, ["Figure", "Of", "Measured", "Target"]),
        (compared, ["Median (range)", *names]),
        (alone, ["Median (range)", "Small", "Large"]),
    ]
    return "\n".join(
        tabulate(rows, heads, "github", disable_numparse=True) + "\n"
        for rows, heads in parts
        if rows
    )
