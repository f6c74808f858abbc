"""Every feature through each interface that has it, at a usual size and at ten times that."""

from collections.abc import Iterator
from dataclasses import dataclass

from measure import BUILD, Bench, Figure, as_table

from features import chats, files, notes, ratios, running, stored
from features.interfaces import INTERFACES, Interface, LackingError, Rest
from features.trial import Feature, Lab, Trial

LONGEST_WAIT_MS = 50

FEATURES = {
    row.name: row
    for module in [running, stored, files, notes, chats]
    for row in vars(module).values()
    if isinstance(row, Feature)
}
NAMES = [*FEATURES, *ratios.RATIOS]


@dataclass(frozen=True)
class Cell:
    usual: Figure
    growth: Figure
    waits: tuple[Figure, ...] = ()


def measure_cell(lab: Lab, row: Feature, interface: type[Interface]) -> Cell:
    """The waits come from a trial of their own, as asking takes the server's processor time too."""

    def trial(size: int, is_probed: bool = False) -> Trial:
        with Trial(lab, interface, is_probed) as each:
            row.play(each, size)
        return each

    name = f"{row.name}: {interface.name}"
    usual, tenfold = trial(row.size).seconds, trial(10 * row.size).seconds
    waits = trial(10 * row.size, True).waits if interface is Rest else {}
    return Cell(
        Figure(name, usual * 1000, "ms of CPU", digits=0),
        Figure("... ten times the work", tenfold / usual, "times", digits=1, limit=row.most_growth),
        tuple(
            Figure(
                f"... the worst wait of {who}", wait * 1000, "ms", digits=0, limit=LONGEST_WAIT_MS
            )
            for who, wait in waits.items()
        ),
    )


def shown(figure: Figure) -> str:
    return f"**{figure.show(figure.value)}**" if figure.missed else figure.show(figure.value)


def markdown(table: dict[str, dict[type[Interface], Cell]], others: list[Figure]) -> str:
    """A cell has the milliseconds of processor time, and in brackets the growth."""
    rows = []
    for name, cells in table.items():
        costs = {key: f"{shown(cell.usual)} ({shown(cell.growth)})" for key, cell in cells.items()}
        waits = [shown(wait) for wait in cells[Rest].waits] if Rest in cells else ["", ""]
        title = FEATURES[name].title
        rows.append([title, *(costs.get(each, "") for each in INTERFACES.values()), *waits])
    heads = ["Work", *(each.name for each in INTERFACES.values()), "`/healthz`", "Another session"]
    alone = [[figure.name, f"{shown(figure)} {figure.unit}"] for figure in others]
    return f"{as_table(heads, rows)}\n{as_table(['Figure', 'Measured'], alone)}"


def measure(bench: Bench) -> Iterator[Figure]:
    table: dict[str, dict[type[Interface], Cell]] = {}
    others: list[Figure] = []
    file = BUILD / "features.md"
    with Lab(bench) as lab:
        lab.callback(lambda: file.write_text(markdown(table, others)))  # Also if a row fails.
        for name in bench.scope.features or NAMES:
            if name in ratios.RATIOS:
                figures = list(ratios.RATIOS[name](lab))
                others += figures
                yield from figures
                continue
            row = FEATURES[name]
            for key in bench.scope.interfaces or INTERFACES:
                if row.only and key not in row.only:
                    continue
                try:
                    cell = measure_cell(lab, row, INTERFACES[key])
                except LackingError:
                    continue
                table.setdefault(name, {})[INTERFACES[key]] = cell
                yield from (cell.usual, cell.growth, *cell.waits)
    print(f"\n  The tables are in {file}")
