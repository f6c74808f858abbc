"""A client that also carries on every session of its agents and workflows by itself."""

import asyncio
import contextvars
import logging
import os
import signal
import time
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any, Self, Unpack

from perdure.agent import Agent
from perdure.async_client import AsyncClient
from perdure.connection import Connection
from perdure.errors import BadInputError, UnavailableError
from perdure.private_server import LONGEST_GRACE
from perdure.records import Inputs, Session
from perdure.registration import Registration, Workflow
from perdure.updates import OnEvent

GRACE_SECONDS = 25.0  # Kubernetes allows 30.
FIRST_PAUSE = 0.05
LONGEST_PAUSE = 2.0
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

log = logging.getLogger("perdure")


def goes_on(session: Session) -> bool:
    """Whether it needs only time or an event."""
    if session.status == "waiting":
        return bool(session.awaits) and not (session.waiting or session.unknown)
    return session.status in ("running", "sleeping")


class AsyncWorker(AsyncClient):
    """From `async with` or its first use until it is closed, it runs whichever session of these
    agents and workflows can go on: after a restart, a decision, a signal, a timer or a schedule.

    `store`, `url` and `token` are as for a client. `grace` is how many seconds calls with effects
    have to finish when it is closed.
    """

    def __init__(
        self,
        *agents: Agent | Workflow,
        store: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
        grace: float = GRACE_SECONDS,
    ) -> None:
        if strange := [each for each in agents if not isinstance(each, Agent | Workflow)]:
            raise TypeError(f"{strange[0]!r} is neither an Agent nor a @perdure.workflow")
        if not agents or len({each.name for each in agents}) < len(agents):
            raise ValueError("give the worker agents or workflows, each with a name of its own")
        if not 0 <= grace <= LONGEST_GRACE:
            raise ValueError(f"`grace` is from 0 to {LONGEST_GRACE} seconds")
        own = [each for each in agents if isinstance(each, Agent)]
        super().__init__(*own, store=store, url=url, token=token)
        self._workflows = {each.name: each for each in agents if not isinstance(each, Agent)}
        self._grace = grace
        # Its functions must not see the variables of whichever request happens to open it.
        self._context = contextvars.copy_context()
        self._registration: Registration | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._is_draining = False

    async def __aenter__(self) -> Self:
        self._is_draining = False
        return await super().__aenter__()

    async def _connect(self) -> Connection:
        """Every request waits for the registration, so that no session lacks its functions."""
        if self._is_draining and self._connection and not self._closed:
            return self._connection  # A server that has drained is not started again.
        connection = await super()._connect()
        if self._is_draining:
            return connection
        if self._registration is None or self._registration.has_ended:
            self._registration = self._context.copy().run(
                Registration, self, connection, self._agents, self._workflows
            )
        await self._registration.wait_until_ready()
        if self._keeper is None and not self._is_draining:
            self._keeper = asyncio.create_task(self._stay_registered())
        return connection

    async def _stay_registered(self) -> None:
        pause, complaint = FIRST_PAUSE, ""
        while True:
            began = time.monotonic()
            try:
                await self._connect()
                assert self._registration
                complaint = ""
                await self._registration.wait_until_ended()
                log.warning("the worker has lost its server, and connects again")
            except Exception as error:
                if complaint != str(error):
                    complaint = str(error)
                    log.warning("the worker cannot register, and keeps trying: %s", error)
            lasted = time.monotonic() - began > LONGEST_PAUSE
            pause = FIRST_PAUSE if lasted else min(2 * pause, LONGEST_PAUSE)
            await asyncio.sleep(pause)

    async def close(self) -> None:
        """Takes no more sessions, and lets calls with effects finish. The next worker goes on."""
        self._is_draining = True
        keeper, registration = self._keeper, self._registration
        self._keeper = self._registration = None
        deadline = time.monotonic() + self._grace
        try:
            if keeper:
                keeper.cancel()
                await asyncio.wait([keeper])
            if self._server:  # At once, as sessions without functions would start more commands.
                self._server.wind_down()
            if registration:
                await registration.drain(self._grace)
            if self._server:  # It may be running commands.
                await asyncio.to_thread(self._server.wait, deadline - time.monotonic())
        finally:
            await super().close()

    async def serve(self) -> None:
        """Works until SIGTERM or Ctrl-C, and then closes. It is for the main thread."""
        loop, stopped = asyncio.get_running_loop(), asyncio.Event()
        async with self:
            for number in STOP_SIGNALS:
                loop.add_signal_handler(number, stopped.set)
            try:
                await stopped.wait()
            finally:
                for number in STOP_SIGNALS:
                    loop.remove_signal_handler(number)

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
        """Stores a session of an agent or a workflow, which some worker then runs.

        If `id` exists with the same task and variables, that session is resumed.
        """
        name = agent or await self._only_agent()
        body = {"agent": name, "id": id, "message": task, **inputs}
        if name not in self._workflows:
            return await self._patiently(id, lambda: self._create(body, wait, idempotency_key))
        session = await self._begin_workflow(body, idempotency_key)
        return await self._follow(session.id, None) if wait else session

    async def wait(self, id: str, *, timeout: float | None = None) -> Session:
        """Returns once the session is over, or needs a person. It waits through sleeps, waits for
        events and restarts of the server. After `timeout` seconds it raises TimeoutError."""
        async with asyncio.timeout(timeout):
            while True:
                try:
                    session = await self._follow(id, None)
                    if session.status == "interrupted":
                        await self.health()  # A server that is stopping leaves it so.
                    if not goes_on(session):
                        return session
                    async with aclosing(self.follow(id, after=session.seq)) as events:
                        await anext(events)
                except UnavailableError:
                    if self._is_draining:
                        raise
                    await asyncio.sleep(LONGEST_PAUSE / 8)

    async def _only_agent(self) -> str:
        names = [*self._agents, *self._workflows]
        if len(names) != 1:
            raise BadInputError(f"choose an agent: pass one of {names} as `agent`")
        return names[0]

    async def _begin_workflow(self, body: Mapping[str, Any], key: str | None) -> Session:
        given = {name for name, value in body.items() if value} - {"agent", "id", "variables"}
        if given or key:
            raise BadInputError("a workflow takes only an `id`, and its arguments as `variables`")
        workflow, id = self._workflows[body["agent"]], body["id"]
        variables = body.get("variables") or {}
        return await self._patiently(id, lambda: workflow.begin(self, id, variables))

    async def _attend(
        self, body: dict[str, Any], key: str | None, on_event: OnEvent | None
    ) -> Session:
        """It only follows the session, which goes on if the caller leaves."""
        if body["agent"] in self._workflows:
            if body.pop("resume", False):
                is_foreign = not (await self.show(body["id"])).trusted
                await self.restart(body["id"], agent=body["agent"] if is_foreign else None)
            else:
                body["id"] = (await self._begin_workflow(body, key)).id
            return await self._follow(body["id"], on_event)
        body |= {"attend": False, "quiet": on_event is None}
        session = await self._patiently(
            body["id"], lambda: self._read_to_stop("POST", "/v1/runs", body, key, on_event)
        )
        return self._unless_interrupted(session)
