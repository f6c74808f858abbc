"""What is done with a long session, and with a store of many."""

import functools
import json
import sys
from collections.abc import Callable

from scripted import harness, machine, served

from features import inputs
from features.running import GO, reader
from features.trial import Feature, Trial, feature


def long_session(trial: Trial, turns: int) -> None:
    """Ten thousand turns have 30 MB of results."""
    reader(trial)
    trial.script(inputs.reads(turns))
    trial("run", message=GO)


def many_sessions(trial: Trial, count: int) -> None:
    for number in range(count):
        user = {"user": f"user-{number % 10}"}
        trial("run", id=f"session-{number}", message=inputs.text(2000, number), variables=user)


def on_store(
    fill: Callable[[Trial, int], None], usual: int, operation: str, title: str, **fields: str
) -> Feature:
    """A row of one operation, on the store that `fill` makes."""

    def play(trial: Trial, size: int) -> None:
        trial.restore(fill, size)
        with trial.timed():
            trial(operation, **fields)

    play.__name__, play.__doc__ = operation, title
    return feature(usual)(play)


on_long_session = functools.partial(on_store, long_session, 1000)
on_many_sessions = functools.partial(on_store, many_sessions, 100)


resume = on_long_session("resume", "A message after {} turns", message="Thank you.")
show = on_long_session("show", "`show` of that session")
explain = on_long_session("explain", "`explain`")
log = on_long_session("log", "`log`")
find = on_long_session("find", "Finding the turns with a word", query="nowhere-to-be-found")
agents = on_long_session("agents", "The agents that fit it")
verify = on_long_session("verify", "`verify`")
delete = on_long_session("delete", "`delete`")


@feature(1000)
def recall(trial: Trial, turns: int) -> None:
    """The first `recall` after {} turns."""
    trial.restore(long_session, turns)
    trial.script([harness.call("recall", query=inputs.QUERY)])
    with trial.timed():
        trial("resume", message="Go on.")


@feature(1000)
def fork(trial: Trial, turns: int) -> None:
    """`fork` after {} turns."""
    trial.restore(long_session, turns)
    with trial.timed():
        trial("fork", turn=turns)


@feature(1000)
def export(trial: Trial, turns: int) -> None:
    """`export` of {} turns."""
    trial.restore(long_session, turns)
    with trial.timed():
        trial("export", path=str(trial.home / "job.perdure"))


@feature(300)
def bundle(trial: Trial, turns: int) -> None:
    """`import` of a bundle of {} turns."""
    trial.restore(long_session, turns)
    path = trial.machine.export()
    trial.machine.store.rename(trial.home / "old-store")
    with trial.timed():
        trial("import", path=str(path))


@feature(100)
def transcript(trial: Trial, count: int) -> None:
    """`import` of a transcript of {} messages."""
    roles = ["user", "assistant"]
    messages = [{"role": roles[n % 2], "content": inputs.text(2000, n)} for n in range(count)]
    path = trial.machine.write("transcript.json", json.dumps(messages))
    with trial.timed():
        trial("import", path=str(path))


@feature(100, "cli")
def move(trial: Trial, turns: int) -> None:
    """`move` of {} turns."""
    trial.restore(long_session, turns)
    there = trial.enter_context(machine(trial.lab.bench, f"{trial.home.name}/there"))
    target = served.Served(there, trial.interface.agent)
    trial.machine.env["PERDURE_TARGET_TOKEN"] = served.TOKEN
    with trial.timed():
        trial("move", url=target.url)
    if target.get(served.JOB)["turn"] <= turns:
        sys.exit("bench: the session has not arrived whole")


@feature(30)
def compare(trial: Trial, turns: int) -> None:
    """`compare` of {} turns."""
    trial.restore(long_session, turns)
    trial.script(inputs.reads(turns))
    with trial.timed():
        trial("compare")


tune = on_store(long_session, 30, "tune", "`tune` of {} turns")
listing = on_many_sessions("list", "`list` of {} sessions")
usage = on_many_sessions("usage", "`usage`")
erase = on_many_sessions("erase", "`erase` of one user in ten", user="user-0")
gc = on_many_sessions("gc", "`gc`")
