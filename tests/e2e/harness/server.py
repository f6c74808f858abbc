"""An HTTP server on loopback that answers each POST with what a function returns."""

import json
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EVENT_STREAM = {"Content-Type": "text/event-stream"}


@dataclass
class Post:
    path: str
    headers: Message
    body: bytes


@dataclass
class Response:
    """A body that is not one string is sent piece by piece, and `cut` then leaves out its end."""

    body: str | Iterable[bytes] = ""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    cut: bool = False


# Closes the connection without a word.
HANG_UP = Response(status=0)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Clients get killed.
            super().handle()

    def do_GET(self):
        page = self.server.pages.get(self.path)
        self.send(Response(status=404) if page is None else Response(json.dumps(page)))

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        whole = len(body) == length
        response = self.server.answer(Post(self.path, self.headers, body)) if whole else HANG_UP
        self.close_connection = response is HANG_UP or response.cut
        if response is not HANG_UP:
            self.send(response)

    def send(self, response):
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        if isinstance(response.body, str):
            body = response.body.encode()
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in response.body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        if not response.cut:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Serves inside a `with` block, and fails at its end if `respond` ever raised."""

    request_queue_size = 128

    def __init__(self, respond: Callable[[Post], Response]):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.respond = respond
        self.pages: dict[str, dict] = {}  # What a GET of each path returns, as JSON.
        self.posts: list[Post] = []
        self.faults: list[str] = []

    def answer(self, post: Post) -> Response:
        self.posts.append(post)
        try:
            return self.respond(post)
        except Exception as fault:
            self.faults.append(traceback.format_exc())
            return Response(f"the test's server rejects this: {fault!r}", status=400)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        assert not self.faults, "\n".join(self.faults)
