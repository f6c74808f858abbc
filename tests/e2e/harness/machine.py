"""Runs the real binary, with a store, a home and a working directory of its own."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness.gate import PATIENCE, Gate, await_exit, await_readable
from harness.models.chat_completions import Reply

BINARY = Path(os.environ.get("PERDURE_BINARY", Path(__file__).parents[3] / "build/release/perdure"))

# Set by ./dev test --sanitize, which collects the reports of every process.
SANITIZERS = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}

# A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def toml(value) -> str:
    """All on one line, so that a test knows the line of each key."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


@dataclass
class Result:
    status: int  # Negative after death by a signal.
    data: bytes  # Standard output.
    err: str

    @property
    def out(self) -> str:
        return self.data.decode()


class Process(subprocess.Popen):
    def finish(self, status: int | None = 0, stdin: bytes | None = None) -> Result:
        """Waits for the end, and requires this exit status unless it is None."""
        out, err = self.communicate(stdin, PATIENCE)
        result = Result(self.returncode, out or b"", (err or b"").decode())
        assert status in (None, result.status), (
            f"{self.args[1:4]} exited with {result.status}, not {status}:\n{result.err}"
        )
        return result

    def await_error(self, text: str) -> str:
        """Reads standard error until it has held `text`, and returns what it has read."""
        seen = b""
        while text.encode() not in seen:
            await_readable(self.stderr, repr(text))
            more = os.read(self.stderr.fileno(), 4096)
            assert more, f"standard error ended without {text!r}: {seen!r}"
            seen += more
        return seen.decode(errors="replace")

    def freeze(self):
        """Sends SIGSTOP, and waits until it has taken effect."""
        self.send_signal(signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)

    def thaw(self):
        self.send_signal(signal.SIGCONT)

    def crash(self):
        """Sends SIGKILL, and requires that the process was still running."""
        self.kill()
        self.finish(-signal.SIGKILL)

    def crash_at(self, gate: Gate):
        """Crashes while something waits at the gate, and leaves that open for the next attempt."""
        waiter = gate.wait()
        self.crash()
        if waiter:
            await_exit(waiter)
        gate.open()


class Machine(ExitStack):
    """Calling it runs any command. The named methods are shorthand for the session "job"."""

    def __init__(self, home: Path, model_settings: dict | None = None):
        super().__init__()
        self.binary = BINARY
        self.home = home
        self.store = home / "store"
        self.work = home / "work"
        self.work.mkdir(parents=True)
        self.model_settings = model_settings
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "PERDURE_STORE": str(self.store)}
        self.env |= SANITIZERS

    def write(self, name: str, text: str) -> Path:
        """Writes a file beside the agent file; one that starts with #! is executable."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        path.chmod(0o755 if text.startswith("#!") else 0o644)
        return path

    def write_replies(self, *replies: Reply, file: str = "replies.jsonl") -> dict:
        """Writes a script for the replay provider, and returns the [model] that plays it."""
        messages = [{"content": reply.text, "tool_calls": reply.calls} for reply in replies]
        self.write(file, "\n".join(map(json.dumps, messages)))
        return {"provider": "replay", "file": file}

    def workflow(self, file: str = "agent.toml", **keys) -> Path:
        """Writes an agent file with just these keys."""
        return self.write(file, "".join(f"{key} = {toml(item)}\n" for key, item in keys.items()))

    def agent(self, file: str = "agent.toml", **keys) -> Path:
        """Writes an agent file that has a role, and talks to this machine's model."""
        keys["model"] = self.model_settings | keys.get("model", {})
        return self.workflow(file, **{"role": {"template": "You are being tested."}} | keys)

    def spawn(self, *arguments, **options) -> Process:
        """Starts a command. The options are those of subprocess.Popen."""
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [self.binary, *map(str, arguments)]
        process = Process(command, **{"cwd": self.work, "env": self.env} | pipes | options)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def await_last_writes(self):
        """Of processes that were killed. Those on LMDB end with them."""

    def __call__(self, *arguments, status=0, stdin: bytes = b"", **options) -> Result:
        return self.spawn(*arguments, **options).finish(status, stdin)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).data)

    def start(self, agent: Path, *arguments, **options) -> Process:
        return self.spawn("run", agent, "--id", "job", *arguments, **options)

    def run(self, agent: Path, *arguments, **options) -> Result:
        return self("run", agent, "--id", "job", *arguments, **options)

    def resume(self, *arguments, **options) -> Result:
        return self("resume", "job", *arguments, **options)

    def chat(self, agent: Path, *lines: str, **options) -> Result:
        return self("chat", agent, "--id", "job", stdin="\n".join(lines).encode(), **options)

    def explain(self, *arguments) -> dict:
        return self.json("explain", "job", *arguments)

    def show(self, *arguments) -> dict:
        return self.json("show", "job", *arguments)

    def waiting(self) -> list[str]:
        """The ids of the calls that wait for a person."""
        return [entry["call"] for entry in self.show()["waiting"]]

    def events(self, kind: str) -> list[dict]:
        events = [entry["event"] for entry in self.json("log", "job")]
        return [event for event in events if event["type"] == kind]

    def accounts(self) -> list[dict]:
        """The stored account of each request, with the `total` of its zones."""
        accounts = [event["account"] for event in self.events("model_asked")]
        zones = ["role", "knowledge", "history"]
        return [each | {"total": sum(each.get(zone, 0) for zone in zones)} for each in accounts]

    def export(self, *arguments) -> Path:
        bundle = self.home / "job.perdure"
        self("export", "job", "-o", bundle, *arguments)
        return bundle
