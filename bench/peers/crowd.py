"""A hundred and a thousand short sessions at once, from one worker in Python."""

from collections.abc import Iterator

from excerpts import source_excerpts
from measure import Bench

from peers.contenders import PYTHON, chosen
from peers.in_process import play
from peers.rounds import interleaved
from peers.table import Table
from peers.work import reading_script, write_work

CALLS = 5


def crowd(bench: Bench) -> Iterator[Table]:
    if not chosen(bench, [PYTHON]):
        return
    work = write_work(bench.folder / "work", [reading_script(source_excerpts(CALLS))])
    few = max(bench.scope.turns // 10, 1)
    sizes = {f"{count:,} sessions": count for count in (few, 10 * few)}
    played = interleaved(bench, sizes, lambda name: play(bench, PYTHON, work, copies=sizes[name]))
    table = Table(f"Sessions of {CALLS} function calls, all at once from Python", "s")
    table.fill(played, lambda each: each.milliseconds_a_turn * work.turns / 1000)
    smaller, larger = sizes
    yield table.ratio(larger, smaller, most=12)
