"""Chooses or starts the server, and runs this program's agents on it."""

import asyncio
import math
import os
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, Self, Unpack

from perdure.agent import Agent
from perdure.api import Api
from perdure.attendant import ORDERS, Attendant
from perdure.connection import Connection, path_of
from perdure.errors import (
    BadInputError,
    ConflictError,
    NotFoundError,
    PerdureError,
    UnavailableError,
)
from perdure.private_server import PrivateServer
from perdure.records import Inputs, Session
from perdure.updates import Bookmark, OnEvent, OnText, Update, text_to, updates_of

# After a crash, the server takes a moment to notice, and owns the session until then.
HANDOVER_SECONDS = 5.0
HANDOVER_INTERVAL = 0.05
REJOIN_SECONDS = 60
REJOIN_INTERVAL = 0.25


class AsyncClient(Api):
    """Without `url`, it starts a private server for its agents at first use, on `store`.

    With one, the agents are those of that server, and `token` defaults to PERDURE_TOKEN.
    A client belongs to one event loop. Close it, or use it in `async with`.
    """

    def __init__(
        self,
        *agents: Agent,
        store: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        if len({agent.name for agent in agents}) < len(agents):
            raise ValueError("two agents have one name")
        if url is None and (token or any(agent.is_served for agent in agents)):
            raise ValueError("give the client agents of your own, or the url of a server")
        if url is not None and (store or not all(agent.is_served for agent in agents)):
            raise ValueError("a server has its own store and agents; name one with Agent.served")
        self._agents = {agent.name: agent for agent in agents}
        self._store = os.fspath(store or os.environ.get("PERDURE_STORE", ""))
        self._url = url
        self._token = token or os.environ.get("PERDURE_TOKEN", "")
        if url is not None and not self._token:
            raise ValueError("give the server's token, as `token` or in PERDURE_TOKEN")
        self._server: PrivateServer | None = None
        self._connection: Connection | None = None
        self._opening: asyncio.Task[Connection] | None = None
        self._closed = False

    async def __aenter__(self) -> Self:
        """One that was closed opens again, as an application's does in each of its tests."""
        if self._closed:
            self._server = self._connection = self._opening = None
            self._closed = False
        try:
            await self._connect()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Ends the private server. Sessions that were running on it can be resumed."""
        self._closed = True
        if self._opening:
            await asyncio.gather(self._opening, return_exceptions=True)
        if self._connection:
            await self._connection.close()
        if self._server:
            await asyncio.to_thread(self._server.close)

    async def _connect(self) -> Connection:
        if self._closed:
            raise PerdureError("the client is closed")
        if self._opening is None or self._opening.done():
            connection, server = self._connection, self._server
            if connection and (not server or (connection.is_open and not server.has_ended)):
                return connection
            self._opening = asyncio.create_task(self._open())
        return await asyncio.shield(self._opening)  # Other callers may be waiting for it too.

    async def _open(self) -> Connection:
        if self._url is not None:
            self._connection = Connection(self._url, self._token)
        elif self._server and self._connection:
            await asyncio.to_thread(self._server.restart_if_ending)
            self._connection.url = self._server.url
            await self._connection.open()
        else:
            files = [agent.file() for agent in self._agents.values()]
            self._server = await asyncio.to_thread(PrivateServer, files, self._store)
            is_private = "://" not in self._store  # Other machines can share a store with a URL.
            self._connection = Connection(
                self._server.url, self._server.token, is_private=is_private
            )
            await self._connection.open()
        return self._connection

    async def run(
        self,
        task: str = "",
        *,
        id: str | None = None,
        agent: str | None = None,
        on_text: OnText | None = None,
        **inputs: Unpack[Inputs],
    ) -> Session:
        """Runs a task until it is done, fails or waits for a person.

        If `id` exists with the same task, that session is resumed. `agent` is a name, and is needed
        only if there are several. `on_text` gets a streaming model's text as it is written.
        """
        body = {"agent": agent or await self._only_agent(), "id": id, "message": task, **inputs}
        return await self._attend(body, None, text_to(on_text))

    async def resume(
        self,
        id: str,
        message: str = "",
        *,
        agent: str | None = None,
        on_text: OnText | None = None,
        idempotency_key: str | None = None,
        **inputs: Unpack[Inputs],
    ) -> Session:
        """Carries a session on, with the agent of the name that it has unless `agent` is given.

        With `idempotency_key`, making this call again after a crash does not repeat the message.
        """
        agent = agent or (await self.show(id)).agent
        body = {"agent": agent, "id": id, "message": message, "resume": True, **inputs}
        return await self._attend(body, idempotency_key, text_to(on_text))

    def stream(
        self,
        message: str = "",
        *,
        id: str | None = None,
        agent: str | None = None,
        resume: bool = False,
        idempotency_key: str | None = None,
        **inputs: Unpack[Inputs],
    ) -> AsyncGenerator[Update]:
        """As `run`, or with `resume` as that, but yields what happens. The last is `Stopped`."""

        async def work(on_event: OnEvent) -> Session:
            name = agent or (
                (await self.show(id or "")).agent if resume else await self._only_agent()
            )
            body = {"agent": name, "id": id, "message": message, "resume": resume, **inputs}
            return await self._attend(body, idempotency_key, on_event)

        return updates_of(work)

    def watch(self, id: str) -> AsyncGenerator[Update]:
        """Yields the reply so far and then what happens, whoever runs the session.

        It rejoins a server that comes back within a minute. The last update is `Stopped`.
        """

        async def work(on_event: OnEvent) -> Session:
            bookmark, deadline = Bookmark(on_event), 0.0

            def take(name: str, data: Any) -> None:
                nonlocal deadline
                deadline = math.inf
                bookmark.take(name, data)

            left_at = None
            while True:
                try:
                    session = await self._follow(id, take, bookmark.after)
                    # A server that shuts down stops its streams so too. Only one that gives the
                    # same stop again means that nobody takes the session up.
                    is_left = session.status in ("interrupted", "running")
                    if not is_left or left_at == bookmark.after:
                        return session
                    left_at = bookmark.after
                except UnavailableError:
                    deadline = min(deadline, time.monotonic() + REJOIN_SECONDS)
                    if self._server or time.monotonic() > deadline:
                        raise
                await asyncio.sleep(REJOIN_INTERVAL)

        return updates_of(work)

    async def start(
        self,
        task: str = "",
        *,
        id: str | None = None,
        agent: str | None = None,
        wait: bool = False,
        idempotency_key: str | None = None,
        **inputs: Unpack[Inputs],
    ) -> Session:
        """Leaves a task to the server, which needs no client for an agent without functions."""
        agent = agent or await self._only_agent()
        if agent in self._agents and self._agents[agent].has_functions:
            raise BadInputError(f"the tools of {agent} are functions, which only `run` can call")
        body = {"agent": agent, "id": id, "message": task, **inputs}
        return await self._create(body, wait, idempotency_key)

    async def _create(self, body: dict[str, Any], wait: bool, key: str | None) -> Session:
        return self._session_of(await self._post("/v1/sessions", key, wait=wait, **body))

    async def _only_agent(self) -> str:
        names = list(self._agents) or await self.agents()
        if len(names) != 1:
            raise BadInputError(f"choose an agent: pass one of {names} as `agent`")
        return names[0]

    async def _attend(
        self, body: dict[str, Any], key: str | None, on_event: OnEvent | None
    ) -> Session:
        agent = self._agents.get(body["agent"]) or Agent.served(body["agent"])
        body |= agent.declaration() | {"quiet": on_event is None}
        return await self._patiently(body["id"], lambda: self._run(agent, body, key, on_event))

    async def _run(
        self, agent: Agent, body: dict[str, Any], key: str | None, on_event: OnEvent | None
    ) -> Session:
        """However this is left, the stream closes, which to an unfinished session is a crash."""
        connection = await self._connect()
        attendant: Attendant | None = None

        def take(name: str, data: Any) -> None:
            nonlocal attendant
            if name == "start":
                attendant = Attendant(connection, data["id"], agent)
                attendant.crash.add_done_callback(lambda _: reading.cancel())
            if attendant and name in ORDERS:
                attendant.take(name, data)
            elif on_event:
                on_event(name, data)

        reading = asyncio.create_task(self._read_to_stop("POST", "/v1/runs", body, key, take))
        try:
            return self._unless_interrupted(await reading)
        except asyncio.CancelledError:
            if attendant and attendant.crash.done():
                raise attendant.crash.result() from None
            raise
        finally:
            if attendant:
                await attendant.close()

    async def _follow(self, id: str, on_event: OnEvent | None, after: int | None = None) -> Session:
        """Until nothing more happens in it by itself."""
        path = path_of("sessions", id, "updates") + f"?quiet={'false' if on_event else 'true'}"
        if after is not None:
            path += f"&after={after:d}"
        return await self._read_to_stop("GET", path, None, None, on_event)

    async def _read_to_stop(
        self,
        method: str,
        path: str,
        body: dict[str, Any] | None,
        key: str | None,
        on_event: OnEvent | None,
    ) -> Session:
        stops = []

        def take(name: str, data: Any) -> None:
            if name == "stop":
                stops.append(data)
            if on_event:
                on_event(name, data)

        await (await self._connect()).read(method, path, body, key, on_event=take)
        if not stops:
            raise UnavailableError("the server left before the session had stopped")
        return self._session_of(stops[0])

    @staticmethod
    def _unless_interrupted(session: Session) -> Session:
        if session.status == "interrupted":
            raise UnavailableError(f"the server left before session {session.id} had stopped")
        return session

    async def _patiently(self, id: str | None, work: Callable[[], Awaitable[Session]]) -> Session:
        """Tries again while another owns the session. Such a refusal comes before any event."""
        deadline = time.monotonic() + HANDOVER_SECONDS
        while True:
            try:
                return await work()
            except ConflictError as error:
                is_final = error.code == "needs_functions" or time.monotonic() > deadline
                if is_final or (id and await self._has_moved(id)):
                    raise
            await asyncio.sleep(HANDOVER_INTERVAL)

    async def _has_moved(self, id: str) -> bool:
        try:
            return (await self.show(id)).status == "moved"
        except NotFoundError:  # Its owner has yet to commit.
            return False
