"""The same operations by each way in. An operation has a name and fields, and gives JSON."""

import json
import os
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import all_processor_seconds
from peers.contenders import ENVIRONMENT
from scripted import served

Fields = dict[str, Any]


class LackingError(Exception):
    """The interface has no such operation."""


class Interface(ABC):
    name: str
    goes_on = False  # Whether a decision or a signal is enough to carry a session on.

    def __init__(self, machine: Any) -> None:
        self.machine = machine
        self.agent = machine.home / "agent.toml"
        self.brings = ""  # A program's own: "act", a function, or "workflow", which calls it.

    @abstractmethod
    def open(self) -> None:
        """Starts what lasts from one operation to the next, unless that has been done."""

    @abstractmethod
    def call(self, operation: str, fields: Fields) -> Any: ...

    @abstractmethod
    def processor_seconds(self) -> float:
        """So far, over all threads. A tool's own processes do not count."""


COMMANDS = {
    "run": "run {agent} --id {id}",
    "resume": "resume {id}",
    "approve": "approve {id} {call}",
    "signal": "signal {id} {name}",
    "show": "show {id}",
    "log": "log {id}",
    "explain": "explain {id}",
    "diff": "diff {id} 1 {turn} --patch",
    "tune": "tune {id}",
    "compare": "compare {id} --agent {agent}",
    "fork": "fork {id} --turn {turn}",
    "export": "export {id} -o {path}",
    "import": "import {path} --id {id}",
    "move": "move {id} {url}",
    "delete": "delete {id}",
    "list": "list --limit 1000",
    "usage": "usage --by user",
    "erase": "erase --user {user}",
    "verify": "verify",
    "gc": "gc",
    "add_notes": "memory add {path} --scope notes",
    "add_folder": "memory add {path} --scope notes",
    "search_notes": "memory search {query} --scope notes",
    "forget_notes": "memory forget --scope notes --all",
}


class CommandLine(Interface):
    name = "Command line"
    spent = 0.0

    def open(self) -> None:
        pass

    def call(self, operation: str, fields: Fields) -> Any:
        if operation not in COMMANDS:
            raise LackingError
        words = [word.format(agent=self.agent, **fields) for word in COMMANDS[operation].split()]
        message = fields.get("message", "")
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
            given.write(message.encode())
            given.seek(0)
            words += ["-", "--json"] if message else ["--json"]
            process = self.machine.spawn(*words, stdin=given, stdout=printed)
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # Its clock is still there.
            self.spent += all_processor_seconds(process.pid)
            if (ended := process.finish(None)).status not in (0, 3):
                sys.exit(f"bench: perdure {words[0]} exited with {ended.status}: {ended.err}")
            printed.seek(0)
            return json.load(printed)

    def processor_seconds(self) -> float:
        return self.spent


def notes_in(path: str) -> list[Any]:
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


SESSION = "/v1/sessions/{id}"
WAIT = {"wait": True}

# A path alone is a GET. A POST has the function that makes its body from the fields.
ROUTES: dict[str, str | tuple[str, Callable[[Fields], Fields]]] = {
    "run": ("/v1/sessions", lambda fields: {"agent": "agent"} | WAIT | fields),
    "resume": (f"{SESSION}/resume", lambda fields: WAIT | {"message": fields.get("message", "")}),
    "approve": (f"{SESSION}/calls/{{call}}/approve", lambda _: WAIT),
    "signal": (f"{SESSION}/signals", lambda fields: WAIT | {"name": fields["name"]}),
    "show": SESSION,
    "explain": f"{SESSION}/explain",
    "diff": f"{SESSION}/diff?from=1&to={{turn}}&patch=true",
    "find": f"{SESSION}/search?text={{query}}",
    "agents": f"{SESSION}/agents",
    "tune": (f"{SESSION}/tune", lambda _: {}),
    "compare": (f"{SESSION}/compare", lambda _: {"agent": "agent"}),
    "fork": (f"{SESSION}/fork", lambda fields: {"turn": fields["turn"]}),
    "list": "/v1/sessions?limit=1000",
    "usage": "/v1/usage?by=user",
    "verify": ("/v1/verify", lambda _: {}),
    "gc": ("/v1/gc", lambda _: {}),
    "add_notes": (
        "/v1/notes",
        lambda fields: {"scope": "notes", "notes": notes_in(fields["path"])},
    ),
    "search_notes": ("/v1/notes/search", lambda it: {"scopes": ["notes"], "query": it["query"]}),
    "forget_notes": ("/v1/notes/forget", lambda _: {"scope": "notes", "all": True}),
}


class Rest(Interface):
    name = "REST"
    goes_on = True
    server: Any = None

    def open(self) -> None:
        if not self.server:
            others = sorted(set(self.machine.home.glob("*.toml")) - {self.agent})
            self.server = served.Served(self.machine, self.agent, *others)

    def request(self, method: str, path: str, body: Any = None, **headers: str) -> bytes:
        self.open()
        answer = self.server.request(method, path, body, headers)
        if answer.status not in (200, 201):
            sys.exit(f"bench: {method} {path} got {answer.status}: {answer.data[:2000]}")
        return bytes(answer.data)

    def call(self, operation: str, fields: Fields) -> Any:
        self.open()
        session = SESSION.format(**fields)
        match operation, ROUTES.get(operation):
            case _, str(path):
                return json.loads(self.request("GET", path.format(**fields)))
            case _, (path, body):
                return json.loads(self.request("POST", path.format(**fields), body(fields)))
            case "run_all", _:
                starts = [{"id": id, "message": fields["message"]} for id in fields["ids"]]
                for start in starts:
                    self.call("run", start | {"wait": False})
                return [self.call("run", start)["status"] for start in starts]
            case "log", _:
                return self.server.all_pages(f"{session}/events", 1000)
            case "export", _:
                return Path(fields["path"]).write_bytes(self.request("POST", f"{session}/export"))
            case "import", _:
                upload = Path(fields["path"]).read_bytes()
                return self.request("POST", f"/v1/imports?id={fields['id']}", upload)
            case "delete", _:
                return self.request("DELETE", session)
            case "erase", _:
                return self.request("DELETE", f"/v1/users/{fields['user']}")
        raise LackingError

    def processor_seconds(self) -> float:
        return all_processor_seconds(self.server.process.pid)


class Program(Interface):
    """A program that reads an operation from each line, and answers it on one."""

    process: Any = None

    @abstractmethod
    def command(self) -> list[str | Path]: ...

    def open(self) -> None:
        if self.process:
            return
        arguments = [self.agent, self.machine.store, self.brings]
        self.process = subprocess.Popen(
            [*self.command(), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self.machine.work,
            env=self.machine.env | ENVIRONMENT | {"PERDURE_BINARY": str(self.machine.binary)},
        )
        self.machine.enter_context(self.process)
        self.answer()

    def answer(self) -> Any:
        return json.loads(self.process.stdout.readline() or sys.exit(f"bench: {self.name} failed"))

    def call(self, operation: str, fields: Fields) -> Any:
        self.open()
        self.process.stdin.write(json.dumps([operation, fields]).encode() + b"\n")
        self.process.stdin.flush()
        if (answer := self.answer()) == "lacking":
            raise LackingError
        return answer

    def processor_seconds(self) -> float:
        return all_processor_seconds(self.process.pid)


class Python(Program):
    name = "Python"

    def command(self) -> list[str | Path]:
        return [sys.executable, "-m", "players.operations"]

    def processor_seconds(self) -> float:
        """With those of its private server."""
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        servers = [int(child) for each in lists for child in each.read_text().split()]
        return super().processor_seconds() + sum(map(all_processor_seconds, servers))


class Cpp(Program):
    name = "C++"

    def command(self) -> list[str | Path]:
        return [self.machine.binary.with_name("bench_operations")]


INTERFACES: dict[str, type[Interface]] = {
    "cli": CommandLine,
    "rest": Rest,
    "python": Python,
    "cpp": Cpp,
}
