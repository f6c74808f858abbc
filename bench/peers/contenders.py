"""Who is measured, and how each is started."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from measure import BUILD, Bench

Command = list[str | Path]

PERDURE = "Perdure"
PYTHON = "Perdure from Python"
LMDB = "Bare LMDB commits"
LANGGRAPH_BEST = "LangGraph at its best"
LANGGRAPH_DEFAULT = "LangGraph by default"
DBOS = "DBOS"
PI = "pi-durable"

# By their names on the command line.
CONTENDERS = {
    "perdure": PERDURE,
    "python": PYTHON,
    "lmdb": LMDB,
    "langgraph-best": LANGGRAPH_BEST,
    "langgraph-default": LANGGRAPH_DEFAULT,
    "dbos": DBOS,
    "pi": PI,
}

BENCH = Path(__file__).resolve().parents[1]
PI_PLAYER = BUILD / "pi-durable" / "on_pi.mjs"

# Without the user's own variables, which could name a proxy or turn on a peer's tracing.
ENVIRONMENT = {"PATH": os.environ["PATH"], "PYTHONPATH": f"{BENCH}:{BENCH.parent / 'python'}"}


def chosen(bench: Bench, among: Iterable[str]) -> list[str]:
    wanted = [CONTENDERS[key] for key in bench.scope.contenders or CONTENDERS]
    return [name for name in among if name in wanted and (name != PI or PI_PLAYER.exists())]


def player(bench: Bench, name: str, copies: int = 1) -> Command:
    """Only the player in Python can play several copies of a script at once."""
    commands: dict[str, Command] = {
        PERDURE: [bench.binary.with_name("bench_perdure")],
        PYTHON: [sys.executable, "-m", "players.on_worker", bench.binary, str(copies)],
        LMDB: [bench.binary.with_name("bench_lmdb")],
        LANGGRAPH_BEST: [sys.executable, "-m", "players.on_langgraph", "best"],
        LANGGRAPH_DEFAULT: [sys.executable, "-m", "players.on_langgraph", "default"],
        DBOS: [sys.executable, "-m", "players.on_dbos"],
        PI: ["node", PI_PLAYER],
    }
    return commands[name]


def langgraph_over_http(url: str, store: Path, histories: list[int]) -> Command:
    return [sys.executable, "-m", "players.langgraph_over_http", url, store, *map(str, histories)]
