"""Notes and knowledge."""

from pathlib import Path

from features import inputs
from features.trial import Trial, feature


def large_notes(folder: Path, count: int) -> None:
    inputs.write_notes(folder / "all.jsonl", count, 15_000)


def with_notes(trial: Trial, count: int) -> None:
    trial("add_notes", path=str(trial.lab.made(large_notes, count) / "all.jsonl"))


@feature(200)
def add_notes(trial: Trial, count: int) -> None:
    """Adding {} notes of 15 kB."""
    path = trial.lab.made(large_notes, count) / "all.jsonl"
    with trial.timed():
        trial("add_notes", path=str(path))


@feature(200)
def search_notes(trial: Trial, count: int) -> None:
    """Searching them."""
    trial.restore(with_notes, count)
    with trial.timed():
        trial("search_notes", query=inputs.QUERY)


@feature(200)
def forget_notes(trial: Trial, count: int) -> None:
    """Forgetting them all."""
    trial.restore(with_notes, count)
    with trial.timed():
        trial("forget_notes")


@feature(1000, "cli")
def add_folder(trial: Trial, count: int) -> None:
    """`memory add` of a folder of {} files."""
    path = trial.lab.made(inputs.documents, count) / "files"
    with trial.timed():
        trial("add_folder", path=str(path))


@feature(100)
def knowledge(trial: Trial, count: int) -> None:
    """The first session with {} files as `knowledge`."""
    trial.agent(knowledge=[str(trial.lab.made(inputs.documents, count) / "files")])
    with trial.timed():
        trial("run", message=inputs.QUERY)
