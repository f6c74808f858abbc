"""Scripted MCP servers on stdio and over HTTP, and what they have seen."""

import json
import queue
import sys
import threading
from pathlib import Path

from harness.mcp import mcp_core
from harness.mcp.mcp_core import LEGACY, MODERN, Core, tool
from harness.server import EVENT_STREAM, HANG_UP, Handler, Post, Response, Server

KINDS = [(way, revision) for way in ["stdio", "http"] for revision in [LEGACY, MODERN]]


class Mcp:
    """A server on stdio. `entry` is its table in an agent file. mcp_core has the settings."""

    def __init__(self, folder: Path, revision: str = LEGACY, **settings):
        folder.mkdir()
        self.folder = folder
        self.modern = revision == MODERN
        self.settings = {"folder": str(folder), "revision": revision} | settings
        arguments = ["-IS", mcp_core.__file__, json.dumps(self.settings)]
        self.entry = {"command": sys.executable, "args": arguments}
        self.offer(tool("act"), tool("look"))

    def offer(self, *tools: dict):
        (self.folder / "tools").write_text(json.dumps(tools))

    def notes(self, file: str) -> list:
        """The `messages`, `marks`, `processes` or `farewells` so far."""
        path = self.folder / file
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []

    def received(self, method: str) -> list[dict]:
        return [message for message in self.notes("messages") if message.get("method") == method]

    @property
    def check(self) -> list[str]:
        """A `check` that looks for any mark."""
        return ["sh", "-c", f"test -s {self.folder}/marks || exit 10; printf 'found the mark'"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


class McpHandler(Handler):
    def do_GET(self):  # noqa: N802
        self.send(self.server.mcp.resumed(self.headers))

    def do_DELETE(self):  # noqa: N802
        self.server.mcp.ended.append(self.headers["Mcp-Session-Id"])
        self.send(Response())


class HttpMcp(Mcp):
    """Calls are answered as event streams, and the rest as JSON. Three more arguments act here:

    `status` is the call's response, `cut` breaks the stream before the reply, and `forget` ends the
    session after it.
    """

    def __init__(self, folder: Path, revision: str = LEGACY, **settings):
        super().__init__(folder, revision, **settings)
        self.core = Core(self.settings)
        self.server = Server(self.respond)
        self.server.RequestHandlerClass = McpHandler
        self.server.mcp = self
        self.entry = {"type": "http", "url": f"{self.server.url}/mcp"}
        self.sessions = 0
        self.session = None
        self.ended: list[str] = []
        self.kept = None

    def respond(self, post: Post) -> Response:
        message = json.loads(post.body)
        method = message.get("method")
        assert post.headers["Accept"] == "application/json, text/event-stream"
        if self.modern:
            assert post.headers["Mcp-Method"] == method
        elif method == "initialize":
            self.sessions += 1
            self.session = f"session-{self.sessions}"
        elif "Mcp-Session-Id" not in post.headers:
            return Response("no session", 400)
        elif post.headers["Mcp-Session-Id"] != self.session:
            return Response("no such session", 404)
        if method != "initialize":
            assert post.headers["MCP-Protocol-Version"] == self.settings["revision"]
        if not self.core.take(message):
            return Response(status=202)
        if method == "tools/call":
            return self.call(message)
        reply = json.dumps(self.core.answer(message, None, None))
        session = {"Mcp-Session-Id": self.session} if self.session else {}
        return Response(reply, headers={"Content-Type": "application/json"} | session)

    def call(self, request: dict) -> Response:
        orders = request["params"]["arguments"]
        if orders.keys() & {"crash", "status", "cut"}:
            self.kept = self.core.answer(request, None, lambda: None)
            if "cut" in orders:
                return Response(
                    [b"id: 1\nretry: 1\ndata:\n\ndata: {"], headers=EVENT_STREAM, cut=True
                )
            return Response("no good", orders["status"]) if "status" in orders else HANG_UP
        if "forget" in orders:
            self.session = None
        messages = queue.Queue()

        def events():
            yield b": hello\r\n\r\n"
            while "method" in (message := messages.get()):
                yield event(message)
            yield event(message)

        def work():
            messages.put(self.core.answer(request, messages.put, None))

        threading.Thread(target=work, daemon=True).start()
        return Response(events(), headers=EVENT_STREAM)

    def resumed(self, headers) -> Response:
        if headers["Last-Event-ID"] != "1":
            return Response(status=405)
        return Response([event(self.kept)], headers=EVENT_STREAM)

    def __enter__(self):
        self.server.__enter__()
        return self

    def __exit__(self, *_):
        self.core.cancelled.set()
        self.server.__exit__()


def event(message: dict) -> bytes:
    return f"event: message\r\ndata: {json.dumps(message)}\r\n\r\n".encode()


def serve(folder: Path, way: str, revision: str) -> Mcp:
    return (HttpMcp if way == "http" else Mcp)(folder, revision)
