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
ABSURD = "Absurd"
RESTATE = "Restate"
PI = "pi-durable"

# By their names on the command line.
CONTENDERS = {
    "perdure": PERDURE,
    "python": PYTHON,
    "lmdb": LMDB,
    "langgraph-best": LANGGRAPH_BEST,
    "langgraph-default": LANGGRAPH_DEFAULT,
    "dbos": DBOS,
    "absurd": ABSURD,
    "restate": RESTATE,
    "pi": PI,
}

# They sync each reply and each result before they go on.
EQUALLY_DURABLE = [LANGGRAPH_BEST, DBOS, ABSURD, RESTATE, PI]
PEERS = [*EQUALLY_DURABLE, LANGGRAPH_DEFAULT]
WITH_SERVERS = [ABSURD, RESTATE]

BENCH = Path(__file__).resolve().parents[1]
# `./dev bench` copies each beside its packages, if it finds a Node that can run it.
NODE_PLAYERS = {PI: BUILD / "pi-durable/on_pi.mjs", RESTATE: BUILD / "restate/on_restate.mjs"}

# Without the user's own variables, which could name a proxy or turn on a peer's tracing.
ENVIRONMENT = {"PATH": os.environ["PATH"], "PYTHONPATH": f"{BENCH}:{BENCH.parent / 'python'}"}

# Restate's server asks GitHub for its latest release at each start, and no setting turns that off.
# So it runs in a network of its own, which has only loopback. All of its processes end together.
OFFLINE = ["bwrap", "--dev-bind", "/", "/", "--proc", "/proc", "--unshare-net", "--unshare-pid"]
OFFLINE += ["--die-with-parent"]


def is_installed(name: str) -> bool:
    return name not in NODE_PLAYERS or NODE_PLAYERS[name].exists()


def chosen(bench: Bench, among: Iterable[str]) -> list[str]:
    wanted = [CONTENDERS[key] for key in bench.scope.contenders or CONTENDERS]
    return [name for name in among if name in wanted and is_installed(name)]


def player(bench: Bench, name: str) -> Command:
    commands: dict[str, Command] = {
        PERDURE: [bench.binary.with_name("bench_perdure")],
        PYTHON: [sys.executable, "-m", "players.on_worker", bench.binary],
        LMDB: [bench.binary.with_name("bench_lmdb")],
        LANGGRAPH_BEST: [sys.executable, "-m", "players.on_langgraph", "best"],
        LANGGRAPH_DEFAULT: [sys.executable, "-m", "players.on_langgraph", "default"],
        DBOS: [sys.executable, "-m", "players.on_dbos"],
        ABSURD: [sys.executable, "-m", "players.on_absurd"],
        RESTATE: [*OFFLINE, "node", NODE_PLAYERS[RESTATE]],
        PI: ["node", NODE_PLAYERS[PI]],
    }
    return commands[name]


def langgraph_over_http(url: str, store: Path, histories: list[int]) -> Command:
    return [sys.executable, "-m", "players.langgraph_over_http", url, store, *map(str, histories)]
