"""What the players in Python share."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from players.script import Script

Play = Callable[[Script], int]  # Runs a script as a new session, and gives its number of calls.


def play_work(folder: Path, play: Play) -> None:
    scripts = json.loads((folder / "scripts.json").read_text())
    start = time.perf_counter()
    calls = sum(map(play, scripts))
    print(time.perf_counter() - start, calls)
