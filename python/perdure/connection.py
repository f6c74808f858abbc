"""Requests to one server: JSON, files and event streams."""

import asyncio
import json
import os
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2
from pydantic_core import to_jsonable_python

from perdure.errors import BadInputError, UnavailableError, error_for

Fields = Mapping[str, Any]

PIECE_BYTES = 1 << 20
CONNECT_TIMEOUT = 10
SILENCE_TIMEOUT = 90  # A live stream has a heartbeat every 15 seconds.
IDLE_TIMEOUT = 5  # Well before the server closes an idle connection.


def path_of(*parts: str) -> str:
    if any(part in ("", ".", "..") for part in parts):
        raise BadInputError("an id cannot be empty, '.' or '..'")
    return "/v1/" + "/".join(quote(part, safe=":") for part in parts)


def given(fields: Fields | None) -> dict[str, Any]:
    return {name: value for name, value in (fields or {}).items() if value is not None}


def encode(body: Fields | None) -> bytes | None:
    if body is None:
        return None
    text = json.dumps(given(body), default=to_jsonable_python, allow_nan=False, ensure_ascii=False)
    return text.encode(errors="backslashreplace")  # A lone surrogate becomes JSON's escape for it.


async def refusal(response: httpx2.Response) -> Exception:
    await response.aread()
    try:
        return error_for(response.status_code, response.json()["error"])
    except (ValueError, KeyError, TypeError):  # A proxy's page.
        message = f"HTTP {response.status_code}: {response.text[:200]}"
        return error_for(response.status_code, {"message": message})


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
    """`is_private` says that every attempt at a call in its store ran on this machine."""

    def __init__(self, url: str, token: str, *, is_private: bool = False) -> None:
        self.url = url
        self.token = token
        self.is_private = is_private
        self.was_lost = False
        self._http = httpx2.AsyncClient(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
            # Each run holds a connection, and needs another for its results.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=IDLE_TIMEOUT),
            # A proxy cannot reach our loopback, and must not see its token.
            trust_env=urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"),
        )

    def move_to(self, url: str) -> None:
        self.url = url
        self._http.base_url = url
        self.was_lost = False

    async def close(self) -> None:
        await self._http.aclose()

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, headers: Fields | None = None, **options: Any
    ) -> AsyncIterator[httpx2.Response]:
        headers = given({"Content-Type": "application/json", **(headers or {})})
        try:
            async with self._http.stream(method, path, headers=headers, **options) as response:
                if not response.is_success:
                    raise await refusal(response)
                yield response
        except httpx2.TransportError as error:
            self.was_lost = True
            raise UnavailableError(f"no answer from the server at {self.url}: {error!r}") from error

    async def read(self, method: str, path: str, **options: Any) -> bytes:
        async with self._open(method, path, **options) as response:
            return await response.aread()

    async def get(self, path: str, query: Fields | None = None) -> Any:
        return json.loads(await self.read("GET", path, params=given(query)))

    async def post(self, path: str, body: Fields | None = None, key: str | None = None) -> Any:
        headers = {"Idempotency-Key": key}
        return json.loads(await self.read("POST", path, content=encode(body), headers=headers))

    async def delete(self, path: str) -> Any:
        return json.loads(await self.read("DELETE", path))

    async def events(
        self, method: str, path: str, body: Fields | None = None, key: str | None = None
    ) -> AsyncGenerator[httpx2.ServerSentEvent]:
        headers = {"Accept": "text/event-stream", "Idempotency-Key": key}
        timeout = httpx2.Timeout(SILENCE_TIMEOUT, connect=CONNECT_TIMEOUT)
        async with self._open(
            method, path, headers, content=encode(body), timeout=timeout
        ) as reply:
            async for event in httpx2.EventSource(reply, max_event_size=None):
                yield event

    async def download(self, path: str, body: Fields, target: Path) -> None:
        """Whole or not at all, and for its owner alone. A target that cannot be written is found
        out before the request, which may move a session away."""
        if target.is_dir():
            raise IsADirectoryError(target)
        with tempfile.NamedTemporaryFile(dir=target.parent, delete=False) as draft:
            try:
                async with self._open("POST", path, content=encode(body)) as response:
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
        options = {"params": given(query), "content": pieces_of(source), "headers": headers}
        return json.loads(await self.read("POST", path, **options))
