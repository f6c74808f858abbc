"""Requests to one server. All but those with a file go over one lasting channel."""

import asyncio
import functools
import json
import os
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import httpx2
from pydantic_core import to_jsonable_python

from perdure.attempts import Attempts, Successes
from perdure.channel import CONNECT_TIMEOUT, Channel, refusal
from perdure.errors import BadInputError, UnavailableError

Fields = Mapping[str, Any]

PIECE_BYTES = 1 << 20
MOST_UNREAD_EVENTS = 1000

_encoder = json.JSONEncoder(default=to_jsonable_python, allow_nan=False, ensure_ascii=False)


class FellBehindError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("a stream was not read, and has been closed")


def path_of(*parts: str) -> str:
    if any(part in ("", ".", "..") for part in parts):
        raise BadInputError("an id cannot be empty, '.' or '..'")
    return "/v1/" + "/".join(quote(part, safe=":") for part in parts)


def given(fields: Fields | None) -> dict[str, Any]:
    return {name: value for name, value in (fields or {}).items() if value is not None}


def encode(body: Fields | None) -> bytes:
    text = "" if body is None else _encoder.encode(given(body))
    return text.encode(errors="backslashreplace")  # A lone surrogate becomes JSON's escape for it.


async def pieces_of(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while piece := await asyncio.to_thread(file.read, PIECE_BYTES):
            yield piece


def sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class Connection:
    """`is_private` says that every attempt at a call in its store ran on this machine.

    A channel that was lost is opened again by the next request.
    """

    def __init__(self, url: str, token: str, *, is_private: bool = False) -> None:
        self.url = url
        self.token = token
        self.is_private = is_private
        self.successes = Successes()
        # A proxy cannot reach our loopback, and must not see its token.
        self._use_proxy = urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1")
        self._channel: Channel | None = None
        self._opening: asyncio.Task[Channel] | None = None
        self._is_closed = False

    @functools.cached_property
    def attempts(self) -> Attempts:
        return Attempts.here()

    @property
    def is_open(self) -> bool:
        return self._channel is not None and self._channel.is_open

    async def open(self) -> Channel:
        if self._is_closed:
            raise UnavailableError("the client is closed")
        if self._channel and self._channel.is_open:
            return self._channel
        if self._opening is None or self._opening.done():
            self._opening = asyncio.create_task(self._open_channel())
        return await asyncio.shield(self._opening)  # Other callers may be waiting for it too.

    async def _open_channel(self) -> Channel:
        self._channel = await Channel.open(self.url, self.token, use_proxy=self._use_proxy)
        return self._channel

    async def close(self) -> None:
        self._is_closed = True
        if self._opening:
            await asyncio.gather(self._opening, return_exceptions=True)
        if self._channel:
            await self._channel.close()

    async def read(
        self,
        method: str,
        path: str,
        body: Fields | None = None,
        key: str | None = None,
        *,
        params: Fields | None = None,
        on_event: Callable[[str, Any], object] | None = None,
    ) -> bytes:
        """With `on_event` it asks for a stream, as `Channel.request` describes."""
        query = {k: json.dumps(v) if isinstance(v, bool) else v for k, v in given(params).items()}
        head = {
            "method": method,
            "path": f"{path}?{urlencode(query, errors='replace')}" if query else path,
            "headers": given({"Idempotency-Key": key, "Accept": on_event and "text/event-stream"}),
        }
        return await (await self.open()).request(head, encode(body), on_event)

    async def get(self, path: str, query: Fields | None = None) -> Any:
        return json.loads(await self.read("GET", path, params=query))

    async def post(self, path: str, body: Fields | None = None, key: str | None = None) -> Any:
        return json.loads(await self.read("POST", path, body, key))

    async def delete(self, path: str) -> Any:
        return json.loads(await self.read("DELETE", path))

    def tell(self, path: str, body: Fields) -> None:
        """A POST that gets no response, and is dropped if the channel has closed."""
        if self._channel:
            self._channel.tell({"method": "POST", "path": path}, encode(body))

    async def events(
        self, method: str, path: str, body: Fields | None = None
    ) -> AsyncGenerator[tuple[str, Any]]:
        """The name and the data of each event of a stream.

        If too many wait to be taken, it hangs up, and raises FellBehindError after the last.
        """
        queue: asyncio.Queue[tuple[str, Any] | None] = asyncio.Queue()

        def keep(name: str, data: Any) -> None:
            if queue.qsize() >= MOST_UNREAD_EVENTS:
                raise FellBehindError
            queue.put_nowait((name, data))

        reading = asyncio.create_task(self.read(method, path, body, on_event=keep))
        reading.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
            reading.result()
        finally:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)

    @asynccontextmanager
    async def _transfer(
        self, path: str, headers: Fields, **options: Any
    ) -> AsyncIterator[httpx2.Response]:
        """A file has a request of its own, so that no call waits behind it."""
        try:
            async with (
                httpx2.AsyncClient(
                    base_url=self.url,
                    headers={"Authorization": f"Bearer {self.token}", **headers},
                    timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
                    trust_env=self._use_proxy,
                ) as http,
                http.stream("POST", path, **options) as response,
            ):
                if not response.is_success:
                    raise refusal(response.status_code, await response.aread())
                yield response
        except httpx2.TransportError as error:
            raise UnavailableError(f"no answer from the server at {self.url}: {error!r}") from error

    async def download(self, path: str, body: Fields, target: Path) -> None:
        """Whole or not at all, and for its owner alone. A target that cannot be written is found
        out before the request, which may move a session away."""
        if target.is_dir():
            raise IsADirectoryError(target)
        with tempfile.NamedTemporaryFile(dir=target.parent, delete=False) as draft:
            try:
                headers = {"Content-Type": "application/json"}
                async with self._transfer(path, headers, content=encode(body)) as response:
                    async for piece in response.aiter_bytes(PIECE_BYTES):
                        await asyncio.to_thread(draft.write, piece)
                draft.flush()
                await asyncio.to_thread(os.fsync, draft.fileno())
                os.replace(draft.name, target)
            except BaseException:
                os.unlink(draft.name)
                raise
        await asyncio.to_thread(sync_folder, target.parent)

    async def upload(self, path: str, query: Fields, source: Path) -> Any:
        size = source.stat().st_size
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
        content = pieces_of(source)
        async with self._transfer(path, headers, params=given(query), content=content) as response:
            return json.loads(await response.aread())
