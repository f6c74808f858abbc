"""The clients of Vercel's AI SDK and of AG-UI, in one process of Node."""

import json
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import playwright

from harness.gate import await_readable, until

CLIENTS = Path(__file__).parents[4] / "build/stream-clients"
NODE = Path(playwright.__file__).parent / "driver/node"  # Debian's is too old for `ai`.


@contextmanager
def node() -> Iterator[subprocess.Popen]:
    command = [NODE, Path(__file__).with_suffix(".js"), CLIENTS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process
        process.kill()


class ChatPage:
    """A page with the chat "job". What it shows has `texts`, `calls`, `asks` and `error`."""

    def __init__(self, process, protocol: str, url: str, token: str, messages=()):
        self.process, self.name = process, uuid.uuid4().hex
        self.begin(protocol, url, {"Authorization": f"Bearer {token}"}, "job", messages)

    def begin(self, method: str, *values):
        self.process.stdin.write(json.dumps([self.name, method, *values]).encode() + b"\n")
        self.process.stdin.flush()
        await_readable(self.process.stdout, f"the page's {method}")
        return SimpleNamespace(**{"error": None} | json.loads(self.process.stdout.readline()))

    def finish(self):
        return self.begin("finish")

    def do(self, method: str, *values):
        self.begin(method, *values)
        return self.finish()

    def await_text(self, text: str):
        until(lambda: self.begin("look").texts[-1:] == [text], f"the text {text!r}")
        return self.begin("look")

    def respond(self, response: dict | None):
        """Gives this response to all that the page asks."""
        return self.do("respond", {ask["id"]: response for ask in self.begin("look").asks})
