"""How much of each question's evidence `memory search` finds in labelled conversations."""

import json
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import minilm
from measure import Bench, Figure
from scripted import harness

TOP = 10


def scope_of(notes: Path) -> str:
    return notes.name.removesuffix(".notes.jsonl")


def questions_of(notes: Path) -> list[Any]:
    lines = notes.with_name(f"{scope_of(notes)}.questions.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def search(bench: Bench, notes: Path, questions: list[Any], *options: str) -> list[list[str]]:
    """The ids that are found for each question."""
    command = [bench.binary, "memory", "search", "-", "--json", "--store", bench.store]
    queries = "\n".join(" ".join(each["question"].split()) for each in questions)
    done = subprocess.run(
        [*map(str, command), "--scope", scope_of(notes), *options],
        input=queries,
        capture_output=True,
        text=True,
        check=True,
    )
    assert not done.stderr, done.stderr  # It would have done without a model.
    return [[note["id"] for note in json.loads(line)] for line in done.stdout.splitlines()]


def recall(
    bench: Bench, files: list[Path], name: str, target: float | None, *options: str
) -> Iterator[Figure]:
    shares: dict[str, list[float]] = {}
    for notes in files:
        questions = questions_of(notes)
        found = search(bench, notes, questions, "--top", str(TOP), *options)
        evidence = [set(each["evidence"]) for each in questions]
        shares[scope_of(notes)] = [
            len(wanted & set(ids)) / len(wanted)
            for wanted, ids in zip(evidence, found, strict=True)
        ]
    overall = statistics.mean(share for each in shares.values() for share in each)
    yield Figure(f"recall@{TOP}, {name}", overall, digits=3, least=target)
    for scope, each in shares.items():
        yield Figure(f"  {scope}", statistics.mean(each), digits=3)


def floor(bench: Bench, files: list[Path], *options: str) -> Iterator[Figure]:
    """What a session would be shown: for its own questions, and for another conversation's."""
    helped: list[bool] = []
    misled: list[bool] = []
    for notes, other in zip(files, files[1:] + files[:1], strict=True):
        questions = questions_of(notes)
        found = search(bench, notes, questions, "--floor", *options)
        helped += [
            bool(set(each["evidence"]) & set(ids))
            for each, ids in zip(questions, found, strict=True)
        ]
        misled += map(bool, search(bench, notes, questions_of(other), "--floor", *options))
    yield Figure("  with the floor: shown some evidence", statistics.mean(helped), digits=3)
    if len(files) > 1:
        yield Figure("  another's questions: shown any note", statistics.mean(misled), digits=3)


def measure(bench: Bench) -> Iterator[Figure]:
    if bench.conversations is None:
        print("  not run: it needs --conversations")
        return
    files = sorted(bench.conversations.resolve().glob("*.notes.jsonl"))
    for notes in files:
        bench.run("memory", "add", notes, "--scope", scope_of(notes))
    yield from recall(bench, files, "keywords", 0.70)
    yield from floor(bench, files)
    if bench.model_cache is None:
        print("  skipped the real models: pass --models FILE")
        return

    with minilm.serve(bench.model_cache) as url, harness.Machine(bench.folder / "agents") as agents:
        embedder = {"embedding_model": {"name": minilm.EMBEDDER, "base_url": url, "timeout": 600}}
        reranker = {"rerank_model": {"name": minilm.RERANKER, "base_url": url, "timeout": 600}}
        hybrid = str(agents.workflow("hybrid.toml", **embedder))
        reranked = str(agents.workflow("reranked.toml", **embedder, **reranker))
        for notes in files:
            bench.run("memory", "embed", "--scope", scope_of(notes), "--agent", hybrid)
        yield from recall(bench, files, "with vectors", None, "--agent", hybrid)
        yield from floor(bench, files, "--agent", hybrid)
        yield from recall(bench, files, "with a reranker too", 0.78, "--agent", reranked)
        yield from floor(bench, files, "--agent", reranked)
