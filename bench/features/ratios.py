"""Costs that should not depend on what is around them. Times here are elapsed."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import MB, Figure, usage_of
from scripted import harness

from features import files, inputs, running
from features.interfaces import CommandLine, Rest
from features.trial import Lab, Trial

LARGE_SERVER_BYTES = 600 * MB


def seconds_a_turn(trial: Trial, operation: str, id: str = "job") -> float:
    """The mean from one request of the script to the next, so without the start of the run."""
    trial.lab.asked_at.clear()
    trial(operation, id=id, message=running.GO)
    trial.require_success()
    times = trial.lab.asked_at
    return (times[-1] - times[0]) / (len(times) - 1)


def resident_bytes(trial: Trial) -> int:
    assert isinstance(trial.interface, Rest)
    trial.interface.open()
    return usage_of(trial.interface.server.process.pid).resident_bytes


def large_server(lab: Lab) -> Iterator[Figure]:
    """Its memory is filled with the vocabularies of other agents."""

    def command_turn(id: str) -> float:
        trial.script(harness.call("act", number=number) for number in range(100))
        return seconds_a_turn(trial, "run", id)

    def median_turn(name: str) -> float:
        return statistics.median(command_turn(f"{name}-{number}") for number in range(5))

    with Trial(lab, Rest) as trial:
        trial.agent(tools={"act": {"command": ["true"]}})
        fillers = [f"filler-{number}" for number in range(20)]
        for name in fillers:
            file = trial.home / f"{name}.tiktoken"
            file.hardlink_to(lab.made(running.vocabulary, 1_000_000) / "words.tiktoken")
            trial.agent(f"{name}.toml", model={"tokenizer": str(file)})
        small = median_turn("small")
        while resident_bytes(trial) < LARGE_SERVER_BYTES:
            name = fillers.pop()
            trial("run", id=name, agent=name, message=running.GO)
        ratio = median_turn("large") / small
    yield Figure("A command's turn in a small server", small * 1000, "ms")
    yield Figure("... in one of 600 MB", ratio, "times", limit=1.2)


def large_workspace(lab: Lab) -> Iterator[Figure]:
    """There are enough turns to include the whole walk that comes now and then."""

    def turn(count: int, script: Callable[[Trial], None]) -> float:
        with Trial(lab, Rest) as trial:
            trial.restore(files.checkpointed, count)
            script(trial)
            return seconds_a_turn(trial, "resume")

    def writes(trial: Trial) -> None:
        files.writes(trial, 400)

    def commands(trial: Trial) -> None:
        trial.script(harness.call("act", number=number) for number in range(400))

    for tool, script in [("`write_file`", writes), ("a command", commands)]:
        small = turn(100, script)
        yield Figure(f"A turn with {tool} among 100 files", small * 1000, "ms")
        yield Figure("... among 100,000", turn(100_000, script) / small, "times", limit=2)


def bytes_written() -> int:
    """By this process, and by the children that it has waited for."""
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def folder_writes(lab: Lab) -> Iterator[Figure]:
    def written(name: str) -> int:
        path = lab.made(inputs.documents, 10_000) / name
        with Trial(lab, CommandLine) as trial:
            before = bytes_written()
            trial("add_folder", path=str(path))
            return bytes_written() - before

    as_one = written("all.jsonl")
    yield Figure("Written by `memory add` of 20 MB in one file", as_one / MB, "MB", digits=0)
    yield Figure("... in 10,000 files", written("files") / as_one, "times", limit=2)


def shared_tokenizer(lab: Lab) -> Iterator[Figure]:
    with Trial(lab, Rest) as trial:
        running.counting_agent(trial)
        trial("run", message=running.GO)
        one = resident_bytes(trial)
        running.run_all(trial, 100)
        added = resident_bytes(trial) - one
    yield Figure("A server after a session with a tokenizer", one / MB, "MB", digits=0)
    yield Figure("... added by 100 more", added / MB, "MB", digits=0)


RATIOS = {
    each.__name__: each for each in [large_server, large_workspace, folder_writes, shared_tokenizer]
}
