"""A worker's stream from the server, which hands it sessions and their orders."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol, runtime_checkable

from perdure.agent import Agent
from perdure.attendant import ORDERS, Attendant
from perdure.connection import Connection, path_of
from perdure.errors import PerdureError, UnavailableError
from perdure.records import Session

LINGER_SECONDS = 5.0  # What a workflow has to end by itself, once its session has stopped.

log = logging.getLogger("perdure")


@runtime_checkable
class Workflow(Protocol):
    name: str
    settings: dict[str, Any]  # Its schedules, limits and webhooks.

    async def begin(self, client: Any, id: str | None, variables: Mapping[str, Any]) -> Session:
        """Stores a session, and leaves it to a worker."""

    async def carry_on(self, client: Any, attendant: Attendant) -> object:
        """Runs the code of a session that the server has handed over, until that stops."""


class Registration:
    """It begins when it is made. However it ends, that is a crash of the sessions that it has."""

    def __init__(
        self,
        client: object,
        connection: Connection,
        agents: Mapping[str, Agent],
        workflows: Mapping[str, Workflow],
    ) -> None:
        self._client = client
        self._connection = connection
        self._agents = agents
        self._workflows = workflows
        self._ready: asyncio.Future[str | Exception] = asyncio.Future()  # Its id, or why not.
        self._attendants: dict[str, Attendant] = {}  # By session, as are the next.
        self._programs: dict[str, asyncio.Task[None]] = {}
        self._leaving: set[asyncio.Task[None]] = set()
        self.has_ended = False
        self._stream = asyncio.create_task(self._read())

    async def wait_until_ready(self) -> str:
        ready = self._ready.result() if self._ready.done() else await asyncio.shield(self._ready)
        if isinstance(ready, Exception):
            raise ready
        return ready

    async def wait_until_ended(self) -> None:
        await asyncio.wait([self._stream])

    async def drain(self, seconds: float) -> None:
        """The server ends the stream when the last call with an effect has finished."""
        try:
            with suppress(PerdureError, TimeoutError):
                async with asyncio.timeout(seconds):
                    if not self.has_ended:
                        id = await self.wait_until_ready()
                        await self._connection.post(path_of("workers", id, "drain"))
                    await self.wait_until_ended()
        finally:
            self._stream.cancel()
            await self.wait_until_ended()

    async def _read(self) -> None:
        body = {
            "agents": [{"name": name, **each.declaration()} for name, each in self._agents.items()],
            "workflows": [
                {"name": name, "settings": each.settings} for name, each in self._workflows.items()
            ],
        }
        failure: Exception = UnavailableError("the server left before the worker had registered")
        try:
            await self._connection.read("POST", "/v1/workers", body, on_event=self._take)
        except Exception as error:
            failure = error
        finally:
            self.has_ended = True
            if not self._ready.done():
                self._ready.set_result(failure)
            for session in list(self._attendants):
                self._leave(session, 0)
            if self._leaving:
                await asyncio.wait(self._leaving, timeout=LINGER_SECONDS)

    def _take(self, name: str, data: Any) -> None:
        if name in ORDERS:
            self._attendants[data["session"].partition(":")[0]].take(name, data)
        elif name == "start":
            self._enter(data["session"], data["agent"])
        elif name == "stop":
            self._leave(data["session"], LINGER_SECONDS)
        elif name == "ready":
            self._ready.set_result(data["worker"])

    def _enter(self, session: str, name: str) -> None:
        attendant = Attendant(self._connection, session, self._agents.get(name), survives=True)
        self._attendants[session] = attendant
        if workflow := self._workflows.get(name):
            self._programs[session] = asyncio.create_task(self._carry_on(workflow, attendant))

    async def _carry_on(self, workflow: Workflow, attendant: Attendant) -> None:
        try:
            await workflow.carry_on(self._client, attendant)
        except Exception:
            log.warning("the workflow of session %s has left", attendant.session, exc_info=True)

    def _leave(self, session: str, linger: float) -> None:
        attendant, program = self._attendants.pop(session), self._programs.pop(session, None)
        attendant.cancel()

        async def close() -> None:
            if program:
                await asyncio.wait([program], timeout=linger)
                program.cancel()
                await asyncio.wait([program])
            await attendant.close()

        task = asyncio.create_task(close())
        self._leaving.add(task)
        task.add_done_callback(self._leaving.discard)
