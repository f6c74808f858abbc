"""Absurd on a PostgreSQL server of its own: a session is a task, with the steps of steps.py."""

import importlib
import os
import queue
import subprocess
import sys
from pathlib import Path
from typing import Any

from scripted import postgres

from players.playing import THREADS, play_work, read_scripts
from players.script import Script
from players.steps import converse

absurd = importlib.import_module("absurd_sdk")


def play_on(url: str, work: Path) -> None:
    scripts = {script["name"]: script for script in read_scripts(work)}
    calls: dict[str, int] = {}

    def session(name: str, context: Any) -> None:
        def step(function: Any, argument: Any) -> Any:
            return context.step(function.__name__, lambda: function(argument))

        calls[name] = converse(scripts[name], step)

    # A worker's tasks share its connection, so each thread has a worker. Each has a queue too, so
    # that it claims its own task at once, and never polls.
    workers: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for number in range(THREADS):
        worker = absurd.Absurd(url, queue_name=f"queue{number}")
        worker.create_queue()
        worker.register_task("session")(session)
        workers.put(worker)

    def play(script: Script) -> int:
        worker = workers.get()
        worker.spawn("session", script["name"])
        worker.work_batch()
        workers.put(worker)
        return calls[script["name"]]

    os.sync()
    play_work(work, play)


def main(work: str, store: str) -> None:
    # Its default settings sync every commit.
    # For root the server runs as another user, who may not enter the store's folder.
    with postgres.Cluster(settings=[], under=store if os.geteuid() else "/var/tmp") as cluster:
        # By its Unix socket, which is faster than TCP.
        url = f"postgresql://perdure@/postgres?host={cluster.folder}&port={cluster.port}"
        control = Path(sys.executable).with_name("absurdctl")
        path = {"PATH": str(postgres.PROGRAMS)}  # For psql.
        subprocess.run(
            [control, "init", "-d", url], env=path, stdout=subprocess.DEVNULL, check=True
        )
        play_on(url, Path(work))


if __name__ == "__main__":
    main(*sys.argv[1:])
