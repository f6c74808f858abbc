"""A bar for each contender, in the terminal and in a file."""

import importlib
import math
import sys
from pathlib import Path

from peers.contenders import PERDURE
from peers.table import Table

COLUMNS = 2
OURS, THEIRS = "#1f6feb", "#9aa4af"


def terminal_plot(table: Table) -> str:
    plotext = importlib.import_module("plotext")
    figures = list(reversed(table.medians.values()))
    plot = plotext.figure
    plot.clear()
    plot.plot_size(80, len(figures) + 4)
    plot.title(table.label)
    labels = [f"{figure.name} {figure.show(figure.value):>8}" for figure in figures]
    plot.draw(plot.bar(labels, [each.value for each in figures], orientation="h", width=0.1))
    plot.ruler("x").lim(0, max(each.value for each in figures))
    return str(plot.build().string(colorless=not sys.stdout.isatty()))


def save_plots(tables: list[Table], file: Path) -> None:
    """On logarithmic scales, with a whisker from the least round to the greatest."""
    rows = math.ceil(len(tables) / COLUMNS)
    page = importlib.import_module("matplotlib.figure").Figure((11, 2 * rows), layout="constrained")
    for number, table in enumerate(tables, start=1):
        axes = page.add_subplot(rows, COLUMNS, number)
        figures = list(table.medians.values())
        bars = axes.barh(
            list(table.medians),
            [each.value for each in figures],
            xerr=[
                [each.value - min(each.rounds) for each in figures],
                [max(each.rounds) - each.value for each in figures],
            ],
            color=[OURS if each.name == PERDURE else THEIRS for each in figures],
            log=True,
        )
        axes.bar_label(bars, [each.show(each.value) for each in figures], padding=4)
        rounds = [value for each in figures for value in each.rounds]
        axes.set_xlim(10 ** math.floor(math.log10(min(rounds) / 2)), 4 * max(rounds))
        axes.set_title(table.label, fontsize=10, loc="right")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    # Text stays text, which keeps the file small.
    with importlib.import_module("matplotlib").rc_context({"svg.fonttype": "none"}):
        page.savefig(file, metadata={"Date": None})
