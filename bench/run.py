"""Runs benchmarks against the real binary. Exits with 1 if a figure misses its target."""

import argparse
import sys
import tempfile
from dataclasses import fields
from pathlib import Path

import fan_out
import features
import inspector
import long_session
import many_notes
import moving
import note_recall
import outage
import peers
import recordings
import sleeping
import small_window
import soak
import tool_search
import waiting
import workers
from features.interfaces import INTERFACES
from measure import BUILD, Bench, Figure, Scope
from peers.contenders import CONTENDERS

# A benchmark is a module with a one-line docstring and `measure(Bench) -> Iterable[Figure]`.
BENCHMARKS = {
    module.__name__: module
    for module in [
        peers,
        features,
        soak,
        long_session,
        small_window,
        recordings,
        tool_search,
        moving,
        many_notes,
        note_recall,
        fan_out,
        waiting,
        sleeping,
        outage,
        workers,
        inspector,
    ]
}


def row(figure: Figure) -> str:
    text = f"  {figure.name:<52}{figure.show(figure.value):>9} {figure.unit:<11}"
    text += f"{figure.spread:<20}" if figure.rounds else ""
    if figure.target:
        text += f"{figure.target:<14}{'MISSED' if figure.missed else 'met'}"
    return text.rstrip()


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--binary", type=Path, default=BUILD / "release" / "perdure")
    # Not the system's temporary folder, which may be in memory, where a sync costs nothing.
    parser.add_argument("--under", type=Path, default=BUILD, help="a folder on the disk to measure")
    parser.add_argument("--recordings", type=Path, help="a folder of OpenAI-format transcripts")
    parser.add_argument("--vocabulary", type=Path, help="o200k_base.tiktoken, or cl100k_base's")
    parser.add_argument(
        "--conversations", type=Path, help="NAME.notes.jsonl and NAME.questions.jsonl"
    )
    parser.add_argument(
        "--models", type=Path, metavar="FILE", help="use real models, and keep their outputs here"
    )
    part = parser.add_argument_group("a part of peers, or of fan_out")
    part.add_argument("--rows", nargs="+", choices=peers.ROWS, default=())
    part.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=())
    part.add_argument("--turns", type=positive, default=Scope.turns, help="scales every row")
    part.add_argument("--rounds", type=positive, default=Scope.rounds)
    load = parser.add_argument_group("the size of soak")
    load.add_argument("--sessions", type=positive, default=Scope.sessions, help="at once")
    load.add_argument("--seconds", type=positive, default=Scope.seconds)
    part = parser.add_argument_group("a part of features")
    part.add_argument("--features", nargs="+", choices=features.NAMES, default=())
    part.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=())
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    if not options.under.is_dir():
        parser.error(f"{options.under} is not a folder")

    missed = False
    for name in options.names or BENCHMARKS:
        print(f"{name}: {BENCHMARKS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix="bench-", dir=options.under.resolve()) as folder:
            bench = Bench(
                options.binary.resolve(),
                Path(folder),
                options.recordings,
                options.vocabulary,
                options.conversations,
                options.models,
                Scope(**{each.name: getattr(options, each.name) for each in fields(Scope)}),
            )
            for figure in BENCHMARKS[name].measure(bench):
                print(row(figure), flush=True)
                missed |= figure.missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
