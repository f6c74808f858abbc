"""What the players in Python share."""

import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from players.script import Script

Play = Callable[[Script], int]  # Runs a script as a new session, and gives its number of calls.

AT_ONCE = "BENCH_AT_ONCE" in os.environ
# Nothing in these sessions waits but for the disk, so more threads would only contend.
THREADS = 4 if AT_ONCE else 1
HAS_MODEL = "BENCH_MODEL" in os.environ


def await_model() -> None:
    """At the least cost: the request is empty, and the answer, one small packet, is not parsed."""
    if HAS_MODEL:
        os.write(0, b"POST /v1/chat/completions HTTP/1.1\r\n\r\n")
        os.read(0, 1 << 16)


def read_scripts(folder: Path) -> list[Script]:
    return list(json.loads((folder / "scripts.json").read_text()))


def play_work(folder: Path, play: Play) -> None:
    scripts = read_scripts(folder)
    with ThreadPoolExecutor(THREADS) as pool:
        start = time.perf_counter()
        calls = sum(pool.map(play, scripts) if AT_ONCE else map(play, scripts))
        print(time.perf_counter() - start, calls)
