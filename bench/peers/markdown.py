"""The results as the tables of docs/benchmarks.md."""

from measure import Figure, as_table

from peers.contenders import CONTENDERS, PERDURE, PYTHON
from peers.table import Table


def with_spread(figure: Figure) -> str:
    """A size or a count that every round agrees on needs none."""
    same = len(figure.rounds) > 1 and len(set(map(figure.show, figure.rounds))) == 1
    return figure.show(figure.value) + ("" if same or not figure.rounds else f" ({figure.spread})")


def markdown(tables: list[Table]) -> str:
    names = [name for name in CONTENDERS.values() if any(name in each.medians for each in tables)]
    leads, compared, alone = [], [], []
    for table in tables:
        if table.leads:
            ratios = {name: figure.show(figure.value) for name, figure in table.leads.items()}
            leads.append([table.title, ratios.get(PERDURE, ""), ratios.get(PYTHON, "")])
        cells = {name: with_spread(figure) for name, figure in table.medians.items()}
        if cells.keys() <= set(names):
            compared.append([table.label, *(cells.get(name, "") for name in names)])
        else:
            alone.append([table.label, *(f"{name}: {cell}" for name, cell in cells.items())])
    parts = [
        (leads, ["Times as fast as the best peer", PERDURE, PYTHON]),
        (compared, ["Median (range)", *names]),
        (alone, ["Median (range)", "Small", "Large"]),
    ]
    return "\n".join(as_table(heads, rows) for rows, heads in parts if rows)
