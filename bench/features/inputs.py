"""Text and files for the rows, all cut from the source code of Python's library."""

import functools
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from excerpts import RESULT_BYTES, source_excerpts
from scripted import harness

SOURCE_FILES = 200
EXCERPTS_A_FILE = 20
QUERY = "socket timeout while reading the header"


@functools.cache
def excerpts() -> list[str]:
    return [each.decode() for each in source_excerpts(SOURCE_FILES * EXCERPTS_A_FILE)]


def text(size: int, number: int = 0) -> str:
    """So many bytes, which differ for each number."""
    pieces = random.Random(number).choices(excerpts(), k=size // RESULT_BYTES + 1)
    return f"# {number}\n{''.join(pieces)}"[:size]


def sources(folder: Path, count: int) -> None:
    """Files of 40 kB."""
    for number in range(count):
        own = excerpts()[number * EXCERPTS_A_FILE : (number + 1) * EXCERPTS_A_FILE]
        (folder / f"{number}.py").write_text("".join(own))


def reads(count: int) -> Iterator[Any]:
    """Calls that each read about 3 kB of the sources."""
    dice = random.Random(count)
    for _ in range(count):
        path = f"{dice.randrange(SOURCE_FILES)}.py"
        yield harness.call("read_file", path=path, offset=dice.randrange(1, 700), limit=80)


def tree(folder: Path, count: int, size: int = 200) -> None:
    """Small files, twenty to a folder."""
    for number in range(count):
        file = folder / str(number // 1000) / str(number // 20 % 50) / f"{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text(size, number))
    (folder / ".gitignore").write_text("*.o\n*.log\n/build/\n**/cache/**\n!keep.log\n")


def documents(folder: Path, count: int) -> None:
    """The folder `files` of 2 kB each, and `all.jsonl` with the same texts."""
    tree(folder / "files", count, 2000)
    write_notes(folder / "all.jsonl", count, 2000)


def write_notes(file: Path, count: int, size: int) -> None:
    lines = (json.dumps({"text": text(size, number)}) + "\n" for number in range(count))
    file.write_text("".join(lines))
