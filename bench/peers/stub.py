"""A Chat Completions server that costs next to nothing: it reads a request, and never parses it."""

import http.client
import io
import json
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from players.script import Reply

from peers.contenders import ENVIRONMENT, Command
from peers.work import chat_message

BYTES_A_TOKEN = 4


@dataclass(frozen=True)
class Request:
    begun: float  # When its first line arrived, by perf_counter().
    size: int


class Stub(ExitStack):
    """Serves one client at a time, in the caller's thread: `receive`, `answer`, and so on."""

    def __init__(self) -> None:
        super().__init__()
        self.listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/v1"
        self.connection: io.BufferedRWPair | None = None
        self.discarded = memoryview(bytearray(1 << 20))

    @contextmanager
    def client(self, command: Command, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
        """Starts a process, and kills it at the end."""
        log = folder / "client.log"
        with (
            log.open("wb") as out,
            subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=out, stderr=out) as child,
        ):
            try:
                yield child
            except ConnectionError as error:
                sys.exit(f"bench: {error}:\n{log.read_text()[-2000:]}")
            finally:
                child.kill()
                self.hang_up()

    def connect(self) -> socket.socket:
        return socket.create_connection(self.listener.getsockname())

    def hang_up(self) -> None:
        if self.connection:
            self.connection.close()
        self.connection = None

    def accept(self, client: subprocess.Popen[bytes]) -> io.BufferedRWPair:
        while not select.select([self.listener], [], [], 0.2)[0]:
            if client.poll() is not None:
                raise ConnectionError(f"a contender exited with {client.returncode}")
        with self.listener.accept()[0] as accepted:  # It stays open until its file is closed.
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return accepted.makefile("rwb")

    def receive(self, client: subprocess.Popen[bytes]) -> Request:
        while not (self.connection and (line := self.connection.readline())):
            self.hang_up()
            self.connection = self.accept(client)
        begun = time.perf_counter()
        size = left = int(http.client.parse_headers(self.connection).get("Content-Length", 0))
        while left:
            if not (read := self.connection.readinto(self.discarded[:left])):
                raise ConnectionError("a request was cut short")
            left -= read
        if line.startswith(b"POST /v1/chat/completions "):
            return Request(begun, size)
        self.respond("404 Not Found", "{}")  # Such as to a question about the model's window.
        return self.receive(client)

    def respond(self, status: str, body: str) -> float:
        assert self.connection
        headers = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
        self.connection.write(f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}".encode())
        sent = time.perf_counter()
        self.connection.flush()
        return sent

    def answer(self, request: Request, reply: Reply) -> float:
        """Returns when it was sent, by perf_counter()."""
        finish = "tool_calls" if reply["calls"] else "stop"
        tokens = request.size // BYTES_A_TOKEN
        completion = {
            "id": f"completion-{request.begun}",
            "object": "chat.completion",
            "model": "stub",
            "choices": [{"index": 0, "message": chat_message(reply), "finish_reason": finish}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9},
        }
        return self.respond("200 OK", json.dumps(completion))
