"""The time and the memory that moving a gigabyte takes."""

import filecmp
import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from measure import MB, Bench, Cost, Figure
from replay_file import REPLIES, saying, write_replies

LARGE_FILES = 10  # Of 100 MB each, which do not compress.


def write_agent(folder: Path) -> Path:
    write_replies(folder, [saying("Ready.")])
    agent = folder / "agent.toml"
    agent.write_text(f'[model]\nprovider = "replay"\nfile = "{REPLIES}"\n')
    return agent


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


def measure(bench: Bench) -> Iterator[Figure]:
    agent = write_agent(bench.folder)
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
