"""Carries out the server's orders for one session: `run`, `check` and `review`."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from perdure import calling
from perdure.agent import Agent
from perdure.attempts import Hold
from perdure.calling import Result
from perdure.connection import Connection
from perdure.context import CURRENT_CALL, CurrentCall, OpenDeps, Scope
from perdure.errors import PerdureError
from perdure.tools import Policy

ORDERS = ("run", "check", "review")
LOCK_INTERVAL = 0.02
MAX_PROGRESS_CHARACTERS = 10_000

log = logging.getLogger("perdure")

Attempt = Callable[[Hold | None, Callable[[Result], None]], Awaitable[Result]]
Check = Callable[[Hold], Awaitable[Result]]


@dataclass(slots=True)
class Order:
    kind: str
    ticket: str
    session: str  # The call's own, which may be a subagent's.
    call: str
    tool: str  # Empty for the review of an answer.
    arguments: Any
    user: str | None
    settles_at: float  # When the timeout of the call's last attempt passes, by time.monotonic().
    losses: int  # The attempts that ended without a verdict, not counting crashes.

    @classmethod
    def of(cls, kind: str, data: Mapping[str, Any]) -> Self:
        return cls(
            kind,
            data["ticket"],
            data["session"],
            data["call"],
            data["tool"],
            data["arguments"],
            data["user"],
            time.monotonic() + data["settles_in_ms"] / 1000,
            data["losses"],
        )


class Attendant:
    """It lasts for as long as its session runs in this process, and belongs to one event loop.

    `crash` gets what a function raises that says nothing of its effect, such as KeyboardInterrupt.
    If it `survives`, that only leaves the call without a verdict.
    """

    def __init__(
        self,
        connection: Connection,
        session: str,
        agent: Agent | None = None,
        *,
        survives: bool = False,
        deps: OpenDeps | None = None,
    ) -> None:
        self.session = session
        self.tools: dict[str, Any] = {**agent.tools, "": agent} if agent else {}
        self.crash: asyncio.Future[BaseException] = asyncio.Future()
        self._connection = connection
        self._survives = survives
        self._deps = agent.deps if agent else deps
        self._scopes: dict[int, Scope] = {}  # By the identity of the function that opens them.
        self._name = os.urandom(8)
        self._tickets: dict[str, str] = {}  # By open call: the only one that still counts.
        self._tasks: set[asyncio.Task[None]] = set()
        self._thread = threading.get_ident()
        self._is_closed = False

    def take(self, kind: str, data: Mapping[str, Any]) -> None:
        async def serve() -> None:
            try:
                await self.serve(order)
            finally:
                self._tasks.discard(task)  # A callback would take another round of the loop.

        order = Order.of(kind, data)
        task = asyncio.create_task(serve())
        self._tasks.add(task)

    def tool_for(self, order: Order) -> Any:
        """The agent, for the review of an answer."""
        if order.tool not in self.tools:
            raise PerdureError(f"session {self.session} needs a function named {order.tool}")
        return self.tools[order.tool]

    def cancel(self) -> None:
        """Cancels async functions. A plain one keeps its call's lock until it returns."""
        if not self._is_closed:
            self._is_closed = True
            for task in self._tasks:
                task.cancel()

    async def close(self) -> None:
        self.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
        for scope in list(self._scopes.values()):
            await scope.close()

    def current_call(self, order: Order, deps: OpenDeps | None = None) -> CurrentCall:
        """`deps` apply if the session has none of its own."""

        def send(text: str) -> None:
            path = f"/v1/runs/progress/{order.ticket}"
            self._connection.tell(path, {"text": calling.as_text(text[:MAX_PROGRESS_CHARACTERS])})

        def report(text: str) -> None:
            if threading.get_ident() == self._thread:
                send(text)
            elif not self._is_closed:
                self.crash.get_loop().call_soon_threadsafe(send, text)

        deps = self._deps or deps
        if id(deps) not in self._scopes:
            self._scopes[id(deps)] = Scope(self.session, deps=deps)
        return CurrentCall(order.call, order.session, order.user, self._scopes[id(deps)], report)

    def report(self, order: Order, result: Result, **more: Any) -> None:
        """If it comes too late, the next order for the call gets a success from memory."""
        body = {"outcome": result.outcome, "output": result.output, **more}
        self._connection.tell(f"/v1/runs/results/{order.ticket}", body)

    async def serve(self, order: Order) -> None:
        CURRENT_CALL.set(self.current_call(order))
        try:
            tool, arguments = self.tool_for(order), order.arguments
            result: Result | None
            if order.kind == "review":
                result = await calling.review(tool, arguments)
            else:
                result = await self.carry_out(
                    order,
                    tool,
                    lambda hold, keep: calling.attempt(tool, arguments, hold, keep),
                    lambda hold: calling.check(tool, arguments, hold),
                )
            if result:
                self.report(order, result)
        except BaseException as error:
            if self._survives and not self._is_closed:
                log.error("call %s of session %s ended", order.call, self.session, exc_info=True)
                self.report(order, Result("unknown", calling.as_text(repr(error))))
            elif not self.crash.done():
                self.crash.set_result(error)

    async def carry_out(
        self, order: Order, tool: Policy, attempt: Attempt, check: Check
    ) -> Result | None:
        """Runs a `run` or a `check` order under its call's lock, and reports nothing.

        It gives nothing if the server has given the order up meanwhile, and sent the next.
        """
        if tool.effect == "none" and order.kind == "run":
            return await attempt(None, lambda _: None)
        self._tickets[order.call] = order.ticket
        try:
            while not (hold := self._connection.attempts.try_to_hold(order.call)):
                await asyncio.sleep(LOCK_INTERVAL)
                if self._tickets.get(order.call) != order.ticket:
                    return None
        finally:
            if self._tickets.get(order.call) == order.ticket:
                del self._tickets[order.call]
        try:
            output = self._connection.successes.find(order.session, order.call)
            if output is not None:
                return Result("succeeded", output)
            if order.kind == "run":
                return await self._attempt(order, hold, attempt)
            return await self._check(order, tool, hold, check)
        finally:
            hold.release()

    async def _attempt(self, order: Order, hold: Hold, attempt: Attempt) -> Result:
        if not hold.admits(self._name):
            return Result("unknown", "another run has taken the call over")
        hold.note_attempt()
        keep = self._connection.successes.keep
        return await attempt(hold, lambda result: keep(order.session, order.call, result.output))

    async def _check(self, order: Order, tool: Policy, hold: Hold, check: Check) -> Result:
        may_still_act = not self._last_attempt_is_over(order, tool.timeout, hold)
        result = await check(hold)
        if result.outcome == "not_happened" and may_still_act:
            await asyncio.sleep(order.settles_at - time.monotonic())
            result = await check(hold)
        if result.outcome == "not_happened":
            hold.reserve_for(self._name)
        return result

    def _last_attempt_is_over(self, order: Order, timeout: float, hold: Hold) -> bool:
        """With the lock taken, it is if it ran here. One elsewhere has until its timeout."""
        remaining = order.settles_at - time.monotonic()
        if remaining <= 0:
            return True
        if (noted := hold.last_attempt()) is None:
            return self._connection.is_private and order.losses == 0
        age, was_lost = noted
        # Another machine would have waited out the timeout of our attempt before making its own,
        # so ours is the last one unless it is older than that by about a timeout.
        is_last = self._connection.is_private or 0 <= age < (timeout - remaining) + timeout / 2
        return is_last and not was_lost
