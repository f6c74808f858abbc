"""What workspace checkpoints add to a turn, and the memory that moving a gigabyte takes."""

import filecmp
import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from measure import MB, Bench, Cost, Figure
from replay_file import REPLIES, calling, saying, write_replies

FILES = 10_000
TURNS = 50
LARGE_FILES = 10  # Of 100 MB each, which do not compress.
IGNORED = "*.o\n*.log\n/build/\nnode_modules/\n**/cache/**\n!keep.log\n"


def write_agent(folder: Path) -> Path:
    """It answers once, and to the next message it rewrites one file in each turn."""
    writes = [calling("write_file", path="0/0/0.txt", content=f"Turn {n}.") for n in range(TURNS)]
    write_replies(folder, [saying("Ready."), *writes, saying("Done.")])
    agent = folder / "agent.toml"
    agent.write_text(
        f'builtin = ["write_file"]\n[model]\nprovider = "replay"\nfile = "{REPLIES}"\n'
    )
    return agent


def seconds_a_turn(bench: Bench, session: str) -> float:
    """Process start and the first look at every file are counted too."""
    seconds = bench.run("resume", session, "Write.").seconds
    if bench.report("show", session)["turn"] != TURNS + 2:
        sys.exit(f"bench: session {session} did not take its turns")
    return seconds / TURNS


def checkpoints(bench: Bench, agent: Path) -> Iterator[Figure]:
    many, empty = bench.folder / "many", bench.folder / "empty"
    for number in range(FILES):
        file = many / str(number // 1000) / str(number // 10 % 100) / f"{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(os.urandom(1000).hex())
    (many / ".gitignore").write_text(IGNORED)
    bench.run("run", agent, "Hello.", "--id", "empty", "--workspace", empty)
    first = bench.run("run", agent, "Hello.", "--id", "many", "--workspace", many)
    yield Figure("first checkpoint of 10,000 files", first.seconds, "s")
    added = seconds_a_turn(bench, "many") - seconds_a_turn(bench, "empty")
    yield Figure("added to a turn that changes one", added * 1000, "ms", limit=100, digits=1)


def figures(name: str, cost: Cost) -> Iterator[Figure]:
    yield Figure(f"{name}, time", cost.seconds, "s", digits=1)
    yield Figure(f"{name}, resident", cost.resident_bytes / MB, "MB", limit=100, digits=1)


def arrive(bench: Bench, source: Path, original: Path) -> Cost:
    """Imports into a new store and workspace, compares the files, and removes both."""
    there = replace(bench, folder=bench.folder / "there")
    there.folder.mkdir()
    workspace = there.folder / "work"
    cost = there.run("import", source, "--workspace", workspace)
    if not all(filecmp.cmp(file, workspace / file.name, False) for file in original.iterdir()):
        sys.exit("bench: the files that arrived differ")
    shutil.rmtree(there.folder)
    return cost


def gigabyte(bench: Bench, agent: Path) -> Iterator[Figure]:
    large, bundle, pipe = (bench.folder / name for name in ["large", "bundle", "pipe"])
    large.mkdir()
    for number in range(LARGE_FILES):
        (large / str(number)).write_bytes(os.urandom(100 * MB))
    first = bench.run("run", agent, "Hello.", "--id", "large", "--workspace", large)
    yield from figures("first checkpoint of 1 GB", first)
    yield from figures("export to a file", bench.run("export", "large", "-o", bundle))
    yield Figure("the bundle", bundle.stat().st_size / MB, "MB", digits=0)
    yield from figures("import from a file", arrive(bench, bundle, large))
    bundle.unlink()

    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(bench.run, "export", "large", "-o", pipe)
        yield from figures("import from a pipe", arrive(bench, pipe, large))
        yield from figures("export to that pipe", sent.result())


def measure(bench: Bench) -> Iterator[Figure]:
    agent = write_agent(bench.folder)
    yield from checkpoints(bench, agent)
    yield from gigabyte(bench, agent)
