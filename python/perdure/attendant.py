"""Carries out the `run` and `check` events of one attended run."""

import asyncio
import json
import secrets
import time
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import asdict, dataclass
from typing import Any

from perdure import calling
from perdure.agent import Agent
from perdure.call_lock import CallLock
from perdure.calling import Result
from perdure.connection import Connection, path_of
from perdure.context import CURRENT_CALL, CurrentCall, Scope
from perdure.errors import NotFoundError, PerdureError, UnavailableError, error_for
from perdure.tools import Tool
from perdure.updates import OnEvent

LOCK_INTERVAL = 0.02


@dataclass(frozen=True)
class Order:
    """One `run` or `check` event. The times are those of time.monotonic()."""

    ticket: str
    call: str
    tool: Any  # The agent, for the review of an answer.
    arguments: object
    user: str | None
    settles_at: float  # When the timeout of the call's last attempt passes.


class Attendant:
    def __init__(
        self,
        connection: Connection,
        agent: Agent,
        unreported: dict[str, Result],
    ) -> None:
        self._connection = connection
        self._tools: Mapping[str, Tool[..., Any] | Agent] = agent.tools | {"": agent}
        self._deps = agent.deps
        self._scope = Scope("")
        self._on_event: OnEvent | None = None
        self._unreported = unreported  # By call id: successes that the server has not taken.
        self._name = secrets.token_hex(8)
        self._session = ""
        self._tickets: dict[str, str] = {}  # By call id: the only one that still counts.
        self._tasks: set[asyncio.Task[None]] = set()
        self._crash: asyncio.Future[BaseException] = asyncio.Future()

    @property
    def has_started(self) -> bool:
        return bool(self._session)

    async def attend(self, body: dict[str, Any], key: str | None, on_event: OnEvent | None) -> Any:
        """However this is left, the stream closes, which to an unfinished session is a crash."""
        following = asyncio.create_task(self._follow(body, key, on_event))
        endings: list[asyncio.Future[Any]] = [following, self._crash]
        try:
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            if self._crash.done():
                raise self._crash.result()
            return following.result()
        finally:
            for task in [following, *self._tasks]:
                task.cancel()
            await asyncio.gather(following, *self._tasks, return_exceptions=True)
            await self._scope.close()

    async def _follow(self, body: dict[str, Any], key: str | None, on_event: OnEvent | None) -> Any:
        self._on_event = on_event
        async with aclosing(self._connection.events("POST", "/v1/runs", body, key)) as events:
            async for event in events:
                data = json.loads(event.data)
                if on_event:
                    on_event(event.event, data)
                match event.event:
                    case "start":
                        self._session = data["id"]
                        self._scope = Scope(self._session, deps=self._deps)
                    case "run" | "check" | "review":
                        self._begin(event.event, data)
                    case "stop" if data["status"] != "interrupted":
                        return data
                    case "error":
                        raise error_for(500, data["error"])
        raise UnavailableError(f"the server left before session {self._session} had stopped")

    def _begin(self, kind: str, data: dict[str, Any]) -> None:
        if data["tool"] not in self._tools:
            raise PerdureError(f"session {self._session} needs a function named {data['tool']}")
        settles_at = time.monotonic() + data["settles_in_ms"] / 1000
        tool = self._tools[data["tool"]]
        order = Order(
            data["ticket"], data["call"], tool, data["arguments"], data.get("user"), settles_at
        )
        self._tickets[order.call] = order.ticket
        task = asyncio.create_task(self._serve(kind, order))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, kind: str, order: Order) -> None:
        loop = asyncio.get_running_loop()

        def report(text: str) -> None:
            if self._on_event:
                data = {"call": order.call, "text": text}
                loop.call_soon_threadsafe(self._on_event, "progress", data)

        CURRENT_CALL.set(CurrentCall(order.call, self._session, order.user, self._scope, report))
        try:
            if kind == "review":
                await self._report(order, await calling.review(order.tool, order.arguments))
            elif order.tool.effect == "none":
                result = await calling.attempt(order.tool, order.arguments, None, lambda _: None)
                await self._report(order, result)
            elif lock := await self._take_lock(order):
                try:
                    await self._serve_locked(kind, order, lock)
                finally:
                    lock.release()
        except BaseException as error:
            # KeyboardInterrupt and its like say nothing of the effect, so nothing is reported.
            if not self._crash.done():
                self._crash.set_result(error)

    async def _take_lock(self, order: Order) -> CallLock | None:
        """Nothing if the server has given the order up meanwhile, and sent the next."""
        while self._tickets[order.call] == order.ticket:
            if lock := CallLock.try_to_take(order.call):
                return lock
            await asyncio.sleep(LOCK_INTERVAL)
        return None

    async def _serve_locked(self, kind: str, order: Order, lock: CallLock) -> None:
        result = self._unreported.get(order.call)
        if result is None:
            result = await (self._attempt if kind == "run" else self._check)(order, lock)
        if await self._report(order, result) and result.outcome in ("succeeded", "failed"):
            self._unreported.pop(order.call, None)
            lock.remove()

    async def _attempt(self, order: Order, lock: CallLock) -> Result:
        if not lock.admits(self._name):
            return Result("unknown", "another run has taken the call over")
        lock.note_attempt()
        return await calling.attempt(
            order.tool,
            order.arguments,
            lock,
            lambda success: self._unreported.update({order.call: success}),
        )

    async def _check(self, order: Order, lock: CallLock) -> Result:
        may_still_act = not self._last_attempt_is_over(order, lock)
        result = await calling.check(order.tool, order.arguments, lock)
        if result.outcome == "not_happened" and may_still_act:
            await asyncio.sleep(order.settles_at - time.monotonic())
            result = await calling.check(order.tool, order.arguments, lock)
        if result.outcome == "not_happened":
            lock.reserve_for(self._name)
        return result

    def _last_attempt_is_over(self, order: Order, lock: CallLock) -> bool:
        """With the lock taken, it is if it ran here. One elsewhere has until its timeout."""
        remaining = order.settles_at - time.monotonic()
        if remaining <= 0 or lock.was_lost():
            return remaining <= 0
        if self._connection.is_private:
            return True
        # Another machine would have waited out the timeout of our attempt before making its own,
        # so ours is the last one unless it is older than that by about a timeout.
        age = lock.attempt_age()
        timeout = order.tool.timeout
        return age is not None and 0 <= age < (timeout - remaining) + timeout / 2

    async def _report(self, order: Order, result: Result) -> bool:
        """False if it came too late."""
        try:
            await self._connection.post(path_of("runs", "results", order.ticket), asdict(result))
        except NotFoundError:
            return False
        return True
