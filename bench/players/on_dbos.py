"""DBOS: a session is a workflow, with the steps of steps.py."""

import importlib
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from players.playing import Play, play_work
from players.script import Script
from players.steps import act, ask, converse, hear

dbos = importlib.import_module("dbos")


def launch(url: str, executor: str) -> Play:
    runtime = dbos.DBOS
    settings = {"name": "bench", "system_database_url": url, "log_level": "ERROR"}
    runtime(config=settings | {"executor_id": executor})
    steps: dict[Any, Any] = {each: runtime.step()(each) for each in (hear, ask, act)}
    scripts: dict[str, Script] = {}  # A workflow's arguments are stored, and those of steps not.

    def session(name: str) -> int:
        return converse(scripts.pop(name), lambda function, argument: steps[function](argument))

    workflow = runtime.workflow()(session)
    runtime.launch()

    def play(script: Script) -> int:
        scripts[script["name"]] = script
        with dbos.SetWorkflowID(script["name"]):
            return int(workflow(script["name"]))

    return play


def main(work: str, store: str) -> None:
    file = Path(store, "dbos.sqlite")
    # DBOS leaves SQLite its rollback journal, which takes four syncs a commit where this takes one.
    with closing(sqlite3.connect(file)) as database:
        database.execute("pragma journal_mode = wal")
    play_work(Path(work), launch(f"sqlite:///{file}", "player"))
    dbos.DBOS.destroy()


if __name__ == "__main__":
    main(*sys.argv[1:])
