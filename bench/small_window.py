"""5,000 turns of one chat in an 8,000-token window: time and memory, early against late."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from excerpts import source_excerpts
from measure import MB, Bench, Figure, Usage, usage_of
from scripted import context, harness, machine, stand_in_summary

TURNS = 5000
WINDOW = 8000
TURNS_A_MESSAGE = 50
EARLY = range(500, 1000)
LATE = range(TURNS - 501, TURNS - 1)
FLAT = 1.25  # Late over early.
RULE = "You must never change setup.py."


@dataclass(frozen=True)
class Sample:
    """The process and its request, as that arrives."""

    seconds: float
    usage: Usage
    tokens: int


def sample(pid: int, request: Any) -> Sample:
    return Sample(time.perf_counter(), usage_of(pid), context.size(request))


def messages() -> list[str]:
    """Every other one is a question, which makes `auto` search all that was folded."""
    kinds = ["Review the next files.", "Which of the files earlier had a parser?"]
    return [f"Review the files. {RULE}"] + [
        kinds[number % 2] for number in range(1, TURNS // TURNS_A_MESSAGE)
    ]


def is_question(turn: int) -> bool:
    return turn % (2 * TURNS_A_MESSAGE) == TURNS_A_MESSAGE


def chat(bench: Bench) -> list[Sample]:
    excerpts = source_excerpts(1000)
    samples: list[Sample] = []

    def reply(request: Any) -> Any:
        assert RULE in request.text
        samples.append(sample(process.pid, request))
        model.requests.clear()  # They would slow this process down.
        model.posts.clear()
        if len(samples) % TURNS_A_MESSAGE == 0:
            return "I have read those."
        return harness.call("read_file", path=f"excerpt-{len(samples) % len(excerpts)}.py")

    with (
        harness.ScriptedModel() as model,
        harness.ScriptedModel() as writer,
        machine(bench, "chat", model) as perdure,
    ):
        for number, excerpt in enumerate(excerpts):
            (perdure.work / f"excerpt-{number}.py").write_bytes(excerpt)
        model.always(reply)
        model.count = lambda _request: samples[-1].tokens
        writer.always(stand_in_summary)
        agent = perdure.agent(
            builtin=["read_file"],
            model={"context_window": WINDOW},
            summary_model=writer.settings | {"context_window": WINDOW},
        )
        process = perdure.spawn("chat", agent, stdout=subprocess.DEVNULL)
        _, errors = process.communicate("\n".join(messages()).encode())
    if process.returncode != 0 or len(samples) != TURNS:
        sys.exit(f"bench: the chat ended after {len(samples)} turns: {errors[-500:].decode()}")
    return samples


def mean_step(
    clock: list[float], chosen: Callable[[int], bool] = lambda _: True
) -> tuple[float, float]:
    """The milliseconds that a chosen turn adds to the clock, early and late."""
    early, late = (
        statistics.mean(1000 * (clock[turn] - clock[turn - 1]) for turn in filter(chosen, turns))
        for turns in (EARLY, LATE)
    )
    return early, late


def peak(sizes: list[int]) -> tuple[float, float]:
    """In MB, early and late."""
    early, late = (max(sizes[turn] for turn in turns) / MB for turns in (EARLY, LATE))
    return early, late


def compare(name: str, early: float, late: float, unit: str, limit: float | None) -> list[Figure]:
    return [
        Figure(f"{name}, early", early, unit),
        Figure("  late", late, unit),
        Figure("  late over early", late / early, limit=limit),
    ]


def measure(bench: Bench) -> list[Figure]:
    samples = chat(bench)
    seconds = [each.seconds for each in samples]
    processor = [each.usage.processor_seconds for each in samples]
    heap = [each.usage.heap_bytes for each in samples]
    resident = [each.usage.resident_bytes for each in samples]
    questions = mean_step(processor, is_question)
    others = mean_step(processor, lambda turn: not is_question(turn))
    largest = max(each.tokens for each in samples) / WINDOW
    return [
        *compare("processor time a turn", *mean_step(processor), "ms", FLAT),
        *compare("processor time for a question", *questions, "ms", FLAT),
        *compare("processor time for other turns", *others, "ms", FLAT),
        *compare("elapsed time a turn", *mean_step(seconds), "ms", None),
        *compare("heap and stack", *peak(heap), "MB", FLAT),
        *compare("resident, with the store's map", *peak(resident), "MB", None),
        Figure("largest request", largest, "x window", limit=1),
    ]
