"""DBOS: a session is a workflow, and each message, reply and call is a step."""

import importlib
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from players.playing import Play, play_work
from players.script import Call, Reply, Script

dbos = importlib.import_module("dbos")

Message = dict[str, Any]


def hear(text: str) -> Message:
    return {"role": "user", "content": text}


def ask(reply: Reply) -> Message:
    calls = [(call["id"], call["name"], call["arguments"]) for call in reply["calls"]]
    return {"role": "assistant", "content": reply["text"], "tool_calls": calls}


def act(call: Call) -> Message:
    return {"role": "tool", "content": call["result"], "tool_call_id": call["id"]}


def launch(url: str, executor: str) -> Play:
    runtime = dbos.DBOS
    settings = {"name": "bench", "system_database_url": url, "log_level": "ERROR"}
    runtime(config=settings | {"executor_id": executor})
    hear_step, ask_step, act_step = (runtime.step()(function) for function in (hear, ask, act))
    scripts: dict[str, Script] = {}  # A workflow's arguments are stored, and those of steps not.

    def converse(name: str) -> int:
        messages = []
        for exchange in scripts.pop(name)["exchanges"]:
            messages.append(hear_step(exchange["message"]))
            for reply in exchange["replies"]:
                messages.append(ask_step(reply))
                messages += map(act_step, reply["calls"])
        return sum(message["role"] == "tool" for message in messages)

    workflow = runtime.workflow()(converse)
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
