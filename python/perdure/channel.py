"""One WebSocket for many requests at once. docs/internals/client-protocol.md has its frames."""

import asyncio
import contextvars
import functools
import itertools
import json
import os
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from pydantic_core import from_json
from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.connection import broadcast
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from perdure.errors import BadInputError, PerdureError, UnavailableError, error_for

CONNECT_TIMEOUT = 10
CLOSE_TIMEOUT = 2
SILENCE_TIMEOUT = 90
READ_BYTES = 64 << 10
MAX_HEAD_BYTES = 16 << 10
MAX_BODY_BYTES = 32 << 20

_channels: "weakref.WeakSet[Channel]" = weakref.WeakSet()


def _let_go() -> None:
    """A forked child would otherwise keep the connection, and so its sessions, after we die."""
    with open(os.devnull, "rb") as nothing:
        for channel in _channels:
            if (socket := channel._socket.transport.get_extra_info("socket")) and channel.is_open:
                with suppress(OSError):
                    os.dup2(nothing.fileno(), socket.fileno(), inheritable=False)


os.register_at_fork(after_in_child=_let_go)


def refusal(status: int, body: bytes) -> PerdureError:
    try:
        return error_for(status, json.loads(body)["error"])
    except (ValueError, KeyError, TypeError):  # A proxy's page.
        text = body[:200].decode(errors="replace")
        return error_for(status, {"message": f"HTTP {status}: {text}"})


def frame_of(head: Mapping[str, Any], body: bytes = b"") -> bytes:
    """The server would close the connection at a larger one, and all other requests with it."""
    line = json.dumps(head).encode()
    if len(line) > MAX_HEAD_BYTES or len(body) > MAX_BODY_BYTES:
        raise BadInputError("a request's head holds at most 16 KiB, and its body 32 MiB", 413)
    return line + b"\n" + body


class BufferedSocket(ClientConnection, asyncio.BufferedProtocol):
    """It reads into one buffer. Otherwise asyncio maps and unmaps 256 KiB for each read."""

    @functools.cached_property
    def _read_buffer(self) -> memoryview:
        return memoryview(bytearray(READ_BYTES))

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._read_buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(bytes(self._read_buffer[:nbytes]))


@dataclass(slots=True)
class Exchange:
    response: asyncio.Future[bytes]
    on_event: Callable[[str, Any], object] | None
    context: contextvars.Context


class Channel:
    """It belongs to one event loop, and does not open again once it has closed."""

    def __init__(self, socket: ClientConnection, url: str) -> None:
        self._socket = socket
        self._url = url
        self._ids = itertools.count()
        self._open: dict[int, Exchange] = {}
        self._reader = asyncio.create_task(self._read())
        _channels.add(self)

    @classmethod
    async def open(cls, url: str, token: str, *, use_proxy: bool) -> Self:
        scheme, _, rest = url.partition("://")
        address = f"{scheme.lower().replace('http', 'ws')}://{rest.rstrip('/')}/v1/connection"
        try:
            socket = await connect(
                address,
                additional_headers={"Authorization": f"Bearer {token}"},
                proxy=use_proxy or None,
                create_connection=BufferedSocket,
                compression=None,
                max_size=None,
                open_timeout=CONNECT_TIMEOUT,
                close_timeout=CLOSE_TIMEOUT,
                ping_timeout=SILENCE_TIMEOUT,
            )
        except InvalidStatus as error:
            raise refusal(error.response.status_code, bytes(error.response.body)) from None
        except (OSError, EOFError, WebSocketException) as error:
            raise UnavailableError(f"no answer from the server at {url}: {error!r}") from error
        return cls(socket, url)

    @property
    def is_open(self) -> bool:
        return not self._reader.done()

    async def close(self) -> None:
        await self._socket.close()
        await asyncio.wait([self._reader])

    def tell(self, head: Mapping[str, Any], body: bytes = b"") -> None:
        """Sends a frame that gets no response, at once. A closed channel drops it."""
        broadcast([self._socket], frame_of(head, body))

    async def request(
        self,
        head: Mapping[str, Any],
        body: bytes,
        on_event: Callable[[str, Any], object] | None = None,
    ) -> bytes:
        """Gives the response's body, or nothing at the end of a stream.

        `on_event` gets a stream's events as they are read, with the caller's context variables.
        What it raises is raised here. To the server, leaving early is the client's hanging up.
        """
        if not self.is_open:
            raise self._loss()
        id = next(self._ids)
        frame = frame_of({"id": id, **head}, body)
        response: asyncio.Future[bytes] = asyncio.Future()
        self._open[id] = Exchange(response, on_event, contextvars.copy_context())
        try:
            with suppress(ConnectionClosed):  # The reader says so.
                await self._socket.send(frame)
            return await response
        finally:
            if self._open.pop(id, None):
                self.tell({"id": id, "cancel": True})

    def _loss(self) -> UnavailableError:
        return UnavailableError(f"the connection to the server at {self._url} has ended")

    async def _read(self) -> None:
        try:
            with suppress(ConnectionClosed):
                while True:
                    line, _, body = (await self._socket.recv(decode=False)).partition(b"\n")
                    self._take(from_json(line), body)
        finally:
            self._socket.transport.abort()
            for exchange in self._open.values():
                if not exchange.response.done():
                    exchange.response.set_exception(self._loss())
            self._open.clear()

    def _take(self, head: Mapping[str, Any], body: bytes) -> None:
        exchange = self._open.get(head["id"])
        if exchange is None or exchange.response.done():
            return
        try:
            if "status" in head:
                del self._open[head["id"]]
                if head["status"] >= 300:
                    raise refusal(head["status"], body)
                exchange.response.set_result(body)
            elif head["event"] == "error":
                raise refusal(500, body)
            elif exchange.on_event:
                exchange.context.run(exchange.on_event, head["event"], json.loads(body.decode()))
        except StopIteration as error:  # An asyncio future cannot hold this one.
            exchange.response.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            exchange.response.set_exception(error)
