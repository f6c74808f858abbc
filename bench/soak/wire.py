"""HTTP on loopback at little cost, with the kernel's time of each arrival.

The load generator shares the processors with the server, and may read a message late. The kernel's
timestamp says when the server really sent it.
"""

import asyncio
import json
import socket
import struct
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

SO_TIMESTAMPNS = 35
TIMESPEC = struct.Struct("ll")
CONNECTIONS = 4000  # A server takes 4,096 at once.
HEAD_END = b"\r\n\r\n"


class Peer:
    """A connection that collects what arrives, and calls `on_data` each time and at its end."""

    def __init__(self, connection: socket.socket, on_data: Callable[["Peer"], None]) -> None:
        self.connection = connection
        self.on_data = on_data
        self.data = b""
        self.arrived = 0.0  # When the latest bytes did, by time.time().
        self.is_closed = False
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        asyncio.get_running_loop().add_reader(connection.fileno(), self.read)

    def read(self) -> None:
        try:
            data, stamps, _, _ = self.connection.recvmsg(1 << 16, socket.CMSG_SPACE(TIMESPEC.size))
        except ConnectionError:
            data = b""
        if data:
            seconds, nanoseconds = TIMESPEC.unpack(stamps[0][2]) if stamps else (time.time(), 0)
            self.arrived = seconds + nanoseconds / 1e9
            self.data += data
        else:
            self.is_closed = True
            asyncio.get_running_loop().remove_reader(self.connection.fileno())
            self.connection.close()
        self.on_data(self)

    def send(self, data: bytes) -> float:
        """Returns the time just before. Every message fits the socket's buffer."""
        sent = time.time()
        self.connection.sendall(data)
        return sent


def stamped_socket() -> socket.socket:
    made = socket.socket()
    made.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    return made


@dataclass(frozen=True)
class Request:
    peer: Peer
    path: bytes
    body: bytes
    arrived: float


def response(body: bytes, kind: bytes = b"application/json") -> bytes:
    head = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nContent-Length: %d" % (kind, len(body))
    return head + HEAD_END + body


def serve(listener: socket.socket, handle: Callable[[Request], None]) -> None:
    """Calls `handle` with each whole request that comes to a stamped, listening socket."""

    def on_data(peer: Peer) -> None:
        head, found, body = peer.data.partition(HEAD_END)
        length = head.lower().partition(b"content-length:")[2].partition(b"\r")[0]
        if found and len(body) >= int(length or 0):
            peer.data = b""
            handle(Request(peer, head.split(b" ", 2)[1], body, peer.arrived))

    def accept() -> None:
        try:
            while True:
                Peer(listener.accept()[0], on_data)
        except BlockingIOError:
            pass

    listener.setblocking(False)
    asyncio.get_running_loop().add_reader(listener, accept)


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes
    arrived: float  # Of its end.


def without_chunks(data: bytes) -> bytes:
    pieces, at = [], 0
    while (end := data.find(b"\r\n", at)) > 0 and (size := int(data[at:end], 16)):
        pieces.append(data[end + 2 : end + 2 + size])
        at = end + size + 4
    return b"".join(pieces)


@dataclass(frozen=True)
class Client:
    port: int
    token: str
    places: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(CONNECTIONS))

    async def send(
        self, path: str, body: Any = None, headers: str = ""
    ) -> tuple[float, asyncio.Future[Answer]]:
        """A POST, or without a body a GET. Returns when it began, and its answer to come."""
        await self.places.acquire()
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()

        def on_data(peer: Peer) -> None:
            if peer.is_closed and not answer.done():
                self.places.release()
                head, _, rest = peer.data.partition(HEAD_END)
                content = without_chunks(rest) if b"chunked" in head else rest
                answer.set_result(Answer(int(head[9:12] or 0), content, peer.arrived))

        content = "" if body is None else json.dumps(body)
        message = (
            f"{'POST' if content else 'GET'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Authorization: Bearer {self.token}\r\nConnection: close\r\n{headers}"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}"
        )
        connection = stamped_socket()
        peer = Peer(connection, on_data)
        connection.connect(("127.0.0.1", self.port))
        return peer.send(message.encode()), answer
