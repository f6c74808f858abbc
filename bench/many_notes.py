"""A search of 100,000 notes with vectors of 384 dimensions: time, accuracy and size."""

import json
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from measure import MB, Bench, Figure, bytes_on_disk, processor_seconds
from scripted import harness, machine

np = import_module("numpy")

NOTES, DIMENSIONS, QUERIES, TOP = 100_000, 384, 200, 10
WORDS, WORDS_A_NOTE, WORDS_A_QUERY = 30_000, 20, 6
TOPICS = 500


@dataclass(frozen=True)
class Searches:
    ids: list[list[int]]
    milliseconds: float  # Medians.
    processor_milliseconds: float
    resident_bytes: int


def texts(random: Any, count: int, length: int) -> list[str]:
    """Words by Zipf's law, so that a query has some that most notes have."""
    shares = 1 / np.arange(1, WORDS + 1)
    drawn = random.choice(WORDS, (count, length), p=shares / shares.sum())
    return [" ".join(f"word{word}" for word in row) for row in drawn.tolist()]


def vectors(random: Any, topics: Any, count: int) -> Any:
    """Around topics and a common direction, so that the nearest are close together, as in life."""
    noise = random.standard_normal((count, DIMENSIONS), np.float32)
    return (1000 * (topics[random.integers(TOPICS, size=count)] + noise)).astype(np.int16)


def nearest_by_cosine(stored: Any, asked: Any) -> Any:
    """For each of `asked`, the numbers of its TOP nearest, in any order."""
    stored, asked = stored.astype(np.float32), asked.astype(np.float32)
    unit = stored / np.linalg.norm(stored, axis=1, keepdims=True)
    return np.argpartition(-(asked @ unit.T), TOP)[:, :TOP].tolist()


def search(perdure: Any, queries: list[str], *options: str | Path) -> Searches:
    """One process answers all, a line each."""
    process = perdure.spawn(
        "memory", "search", "-", "--scope", "all", "--top", TOP, "--json", *options
    )
    ids, elapsed, used = [], [], []
    for query in queries:
        start, before = time.perf_counter(), processor_seconds(process.pid)
        process.stdin.write(f"{query}\n".encode())
        process.stdin.flush()
        line = process.stdout.readline()
        elapsed.append(time.perf_counter() - start)
        time.sleep(0.005)  # The kernel counts a process's time once that has stopped running.
        used.append(processor_seconds(process.pid) - before)
        ids.append([int(note["id"]) for note in json.loads(line)])
    status = Path(f"/proc/{process.pid}/status").read_text()
    resident = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    assert not process.finish().err
    return Searches(
        ids, 1000 * statistics.median(elapsed), 1000 * statistics.median(used), resident
    )


def measure(bench: Bench) -> Iterator[Figure]:
    random = np.random.default_rng(1)
    topics = random.standard_normal((TOPICS, DIMENSIONS), np.float32) + 0.5
    notes, queries = texts(random, NOTES, WORDS_A_NOTE), texts(random, QUERIES, WORDS_A_QUERY)
    stored, asked = vectors(random, topics, NOTES), vectors(random, topics, QUERIES)
    by_text = dict(zip(notes + queries, [*stored, *asked], strict=True))

    def respond(post: Any) -> Any:
        server.posts.clear()
        data = [{"embedding": by_text[text].tolist()} for text in json.loads(post.body)["input"]]
        return harness.Response(json.dumps({"data": data}))

    file = bench.folder / "notes.jsonl"
    rows = ({"id": i, "text": text, "source": f"page {i // 10}"} for i, text in enumerate(notes))
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    with harness.Server(respond) as server, machine(bench) as perdure:
        model = {"name": "drawn", "base_url": f"{server.url}/v1"}
        hybrid = perdure.workflow("hybrid.toml", embedding_model=model)
        alone = perdure.workflow("alone.toml", embedding_model=model, memory={"vector_weight": 1})

        yield Figure("text of the notes", sum(map(len, notes)) / MB, "MB")
        yield Figure("adding them", bench.run("memory", "add", file, "--scope", "all").seconds, "s")
        yield Figure("store", bytes_on_disk(bench.store) / MB, "MB")
        bench.run("memory", "embed", "--scope", "all", "--agent", hybrid)
        yield Figure("  with vectors", bytes_on_disk(bench.store) / MB, "MB")

        yield Figure("query by keywords, median", search(perdure, queries).milliseconds, "ms")
        both = search(perdure, queries, "--agent", hybrid)
        yield Figure("query by both, median", both.milliseconds, "ms", limit=10)
        yield Figure("  processor time", both.processor_milliseconds, "ms")
        yield Figure("  resident, with the store's map", both.resident_bytes / MB, "MB")
        found = search(perdure, queries, "--agent", alone).ids
        once = bench.repeat(11, "memory", "search", queries[0], "--scope", "all", "--agent", hybrid)
        yield Figure("  with process start", 1000 * once.seconds, "ms")

    exact = nearest_by_cosine(stored, asked)
    shares = [len(set(ids) & set(best)) / TOP for ids, best in zip(found, exact, strict=True)]
    yield Figure(
        f"share of the exact top {TOP} by cosine", statistics.mean(shares), digits=3, least=0.95
    )
