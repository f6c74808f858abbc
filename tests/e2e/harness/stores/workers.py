"""Machines that share one PostgreSQL store, and the workers on them."""

import subprocess
from contextlib import ExitStack
from pathlib import Path
from unittest import SkipTest

from harness.gate import until
from harness.machine import Machine, Process
from harness.stores.postgres import Database

SHORT_LEASE = {"PERDURE_LEASE_SECONDS": "3"}


class SharedMachine(Machine):
    """For running any test on PostgreSQL. One that reaches for the store's directory is skipped."""

    def __init__(self, home: Path, model_settings: dict, database: Database):
        super().__init__(home, model_settings)
        self.database = self.enter_context(database)
        self.env["PERDURE_STORE"] = database.url
        del self.store

    def await_last_writes(self):
        """PostgreSQL finishes a statement though its client has gone."""
        clients = (
            "select count(*) from pg_stat_activity "
            "where datname = current_database() and application_name = 'perdure'"
        )
        until(lambda: self.database.number(clients) == 0, "the end of Perdure's connections")

    def __getattr__(self, name: str):
        if name == "store":
            raise SkipTest("it looks into LMDB's directory")
        raise AttributeError(name)


class Site(ExitStack):
    """Calling it gives a machine. Each has its own home, and so sees no other's locks."""

    def __init__(self, folder: Path, database: Database, model_settings: dict | None = None):
        super().__init__()
        self.folder = folder
        self.database = database
        self.model_settings = model_settings

    def __call__(self, name: str, url: str = "", **env: str) -> Machine:
        machine = self.enter_context(Machine(self.folder / name, self.model_settings))
        machine.env |= {"PERDURE_STORE": url or self.database.url} | env
        return machine


def start_worker(machine: Machine, *arguments, namespace: str = "") -> Process:
    """What it prints goes to worker.log in its home."""
    enter = ["ip", "netns", "exec", namespace] if namespace else []
    command = [*enter, machine.binary, "worker", *map(str, arguments)]
    with (machine.home / "worker.log").open("ab") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        worker = Process(command, cwd=machine.work, env=machine.env, **streams)
    machine.enter_context(worker)
    machine.callback(worker.kill)
    return worker


def await_status(machine: Machine, status: str, session: str = "job") -> dict:
    def reached():
        shown = machine.json("show", session)
        return shown["status"] == status and shown

    return until(reached, f"{session} to be {status}", interval=0.1)
