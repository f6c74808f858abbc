"""One row at one size through one interface, on a store of its own."""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import Bench
from peers.contenders import ENVIRONMENT
from replay_file import REPLIES, saying, write_replies
from scripted import harness, machine, served

from features.interfaces import Interface, Rest

MOST_GROWTH = 12
ANSWER = "This sentence stands for what a model says, and is about as long."


class Lab(ExitStack):
    """What trials share: a model on loopback, and the inputs that take long to make."""

    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.bench = bench
        self.replies: deque[Any] = deque()
        self.asked_at: list[float] = []
        self.server = self.enter_context(harness.Server(self.respond))

    def respond(self, post: Any) -> Any:
        """It has no context to keep, so it reports no usage. Any other path is an HTTP tool."""
        self.server.posts.clear()
        if not post.path.endswith("/chat/completions"):
            return harness.Response("Done.")
        self.asked_at.append(time.perf_counter())
        reply = self.replies.popleft() if self.replies else harness.Reply(ANSWER)
        return reply.whole({}) if isinstance(reply, harness.Reply) else reply

    def made(self, make: Callable[[Path, int], None], size: int) -> Path:
        """The folder that `make` fills for this size, the first time that it is wanted."""
        folder = self.bench.folder / f"{make.__name__}-{size}"
        if not folder.exists():
            folder.mkdir()
            make(folder, size)
        return folder


class Trial(ExitStack):
    """Calling it carries out an operation, on the session "job" unless `id` names another."""

    def __init__(self, lab: Lab, interface: type[Interface], is_probed: bool = False) -> None:
        super().__init__()
        self.lab = lab
        self.is_probed = is_probed
        self.seconds = 0.0
        self.waits: dict[str, float] = {}
        # All trials have one path, so that a stored session finds its agent file in each.
        self.home = lab.bench.folder / "trial"
        self.callback(shutil.rmtree, self.home)
        self.machine = self.enter_context(machine(lab.bench, self.home.name))
        self.interface = interface(self.machine)
        lab.replies.clear()
        lab.asked_at.clear()
        write_replies(self.home, [saying(ANSWER)])
        self.machine.workflow("neighbour.toml", model={"provider": "replay", "file": REPLIES})
        self.agent()

    def agent(self, file: str = "agent.toml", **keys: Any) -> None:
        """Writes the agent file. One with `model=None` has no model."""
        model = {"name": "stub", "base_url": f"{self.lab.server.url}/v1", "stream": False}
        if (settings := keys.pop("model", {})) is not None:
            keys["model"] = model | {"context_window": 128_000} | settings
            keys["context"] = {"summarizer": "extract"}  # A summary would take a scripted reply.
        keys["limits"] = {"turns": 1_000_000} | keys.get("limits", {})
        self.machine.workflow(file, **keys)

    def script(self, replies: Iterable[Any]) -> None:
        """The model gives these first, and then always the same answer."""
        self.lab.replies.extend(replies)

    def __call__(self, operation: str, expected: str = "done", **fields: Any) -> Any:
        result = self.interface.call(operation, {"id": "job"} | fields)
        if operation in ("run", "resume") and result["status"] != expected:
            sys.exit(f"bench: a session is not {expected}: {json.dumps(result)[:2000]}")
        return result

    def restore(self, fill: Callable[["Trial", int], None], size: int) -> None:
        """Gives it the store and the agent file that `fill` leaves. That runs once a size."""

        @functools.wraps(fill)
        def keep(folder: Path, _: int) -> None:
            with ExitStack() as stack:
                stack.callback(self.home.rename(self.home.with_name("aside")).rename, self.home)
                in_memory = stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
                filling = stack.enter_context(Trial(self.lab, Rest))
                filling.machine.env["PERDURE_STORE"] = in_memory  # Where a sync is free.
                fill(filling, size)
                filling.require_success()
                filling.machine.close()
                shutil.copytree(in_memory, folder / "store")
                shutil.copy2(filling.home / "agent.toml", folder)

        shutil.copytree(self.lab.made(keep, size), self.home, dirs_exist_ok=True)
        with (self.machine.store / "data.mdb").open("rb") as copy:
            os.fsync(copy.fileno())  # Or the first commit would wait for all of it.

    def require_success(self) -> None:
        """A session ends as done even if all of its calls have failed."""
        if self.lab.replies:
            sys.exit("bench: the model has replies left")
        log = self.machine("log", "job", "--json", status=None).data or b"[]"
        for event in (entry["event"] for entry in json.loads(log)):
            if event["type"] == "call_finished" and event.get("outcome") not in (None, "succeeded"):
                sys.exit(f"bench: a call has failed: {json.dumps(event)[:2000]}")

    @contextmanager
    def timed(self) -> Iterator[None]:
        self.interface.open()
        has_calls = bool(self.lab.replies)
        with self.probed() if self.is_probed else ExitStack():
            before = self.interface.processor_seconds()
            yield
            self.seconds = self.interface.processor_seconds() - before
        if has_calls:
            self.require_success()

    @contextmanager
    def probed(self) -> Iterator[None]:
        assert isinstance(self.interface, Rest)
        script = str(Path(__file__).with_name("probe.py"))
        command = [sys.executable, "-IS", script, str(self.interface.server.port), served.TOKEN]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=ENVIRONMENT) as probe:
            assert probe.stdout
            probe.stdout.readline()
            yield
            self.waits = json.loads(probe.communicate()[0])


@dataclass(frozen=True)
class Feature:
    name: str
    title: str
    size: int
    play: Callable[[Trial, int], None]
    only: tuple[str, ...]
    most_growth: float | None


def feature(
    size: int, *only: str, most_growth: float | None = MOST_GROWTH
) -> Callable[[Callable[[Trial, int], None]], Feature]:
    """Makes a row of a function whose docstring is its title, with `{}` for the usual size.

    It goes through the interfaces in `only`, or else through all that have its operations.
    """

    def make(play: Callable[[Trial, int], None]) -> Feature:
        title = (play.__doc__ or "").format(f"{size:,}").removesuffix(".")
        return Feature(play.__name__, title, size, play, only, most_growth)

    return make
