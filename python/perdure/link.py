"""One session of an outside program, as the server's /v1/programs routes offer it.

All of it belongs to the event loop of its client.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from perdure.attendant import ORDERS, Attendant, Order
from perdure.branches import BRANCH, Branch, start_apart
from perdure.calling import Result
from perdure.connection import Connection
from perdure.context import OpenDeps
from perdure.errors import ConflictError, PerdureError, UnavailableError
from perdure.records import Session
from perdure.replay import Replay
from perdure.stand_ins import changed_secret_in, hide, reveal

if TYPE_CHECKING:
    from perdure.async_client import AsyncClient

# After a crash, the server takes a moment to notice, and owns the session until then.
HANDOVER_SECONDS = 2.0
RETRY_INTERVAL = 0.05
MAX_ACTIVE_CALLS = 64  # Those that wait do not count. Others take their turn.

HOLDS = ("waiting", "in_doubt")

Answer = dict[str, Any]
Serve = Callable[[Order], Coroutine[Any, Any, None]]


class ProgramAttendant(Attendant):
    def report(self, order: Order, result: Result, **more: Any) -> None:
        super().report(order, replace(result, output=hide(result.output)), **more)


class Link:
    """It holds the session from `open` until `stopped` is done. What the program's own calls take
    and give passes it with stand-ins for secrets."""

    id: str
    variables: dict[str, Any]
    attendant: Attendant
    connection: Connection

    def __init__(self, client: "AsyncClient", deps: OpenDeps | None = None) -> None:
        self.client = client
        self._deps = deps
        self.token = ""  # Empty if the session was over already.
        self.recorded_calls = 0
        self.calls: set[Call] = set()
        self.replay = Replay()
        self.room = asyncio.Semaphore(MAX_ACTIVE_CALLS)
        self.on_idle: Callable[[], object] = lambda: None  # A call has begun, waits or has ended.
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self, body: Mapping[str, Any], patience: float = HANDOVER_SECONDS) -> None:
        self.connection = await self.client._connect()
        deadline = time.monotonic() + patience
        while True:
            started: asyncio.Future[None] = asyncio.Future()
            self.stopped = start_apart(self._follow(body, started))
            endings: list[asyncio.Future[Any]] = [started, self.stopped]
            try:
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
                if not started.done():
                    self.id = self.stopped.result().id
                return
            except ConflictError as error:
                if error.code != "session_busy" or time.monotonic() > deadline:
                    raise
            except asyncio.CancelledError:
                self.stopped.cancel()
                raise
            await asyncio.sleep(RETRY_INTERVAL)

    async def _follow(self, body: Mapping[str, Any], started: asyncio.Future[None]) -> Session:
        async with aclosing(self.connection.events("POST", "/v1/programs", body)) as events:
            async for name, data in events:
                if name == "start":
                    self.id, self.token = data["id"], data["program"]
                    self.variables, self.recorded_calls = data["variables"], data["calls"]
                    self.attendant = ProgramAttendant(self.connection, self.id, deps=self._deps)
                    started.set_result(None)
                elif name == "stop":
                    return self.client._session_of(data)
        raise UnavailableError("the server left before the session had stopped")

    async def post(self, route: str, body: Mapping[str, Any]) -> Any:
        return await self.connection.post(f"/v1/programs/{self.token}/{route}", body)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = start_apart(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def outcome_of(self, call: "Call") -> Answer:
        """For a call that has ended. One that the link's end cut short raises ConflictError."""
        if call.was_cut_short():
            raise ConflictError(f"the program no longer has session {self.id}")
        return await call.answer()

    async def pause(self) -> bool:
        """Leaves the session waiting, unless one of the calls that wait has news."""
        body = {"status": "waiting", "awaited": [call.key for call in self.calls]}
        try:
            await self.post("stop", body)
        except ConflictError:
            return False
        return True

    async def stop(self, status: str, output: str = "") -> Session:
        """Calls that have begun finish first. Those that wait keep their timers and approvals."""
        for call in list(self.calls):
            call.waits = False
            call.abandon()
        while not self.stopped.done():
            if active := [call.task for call in self.calls if not call.is_held]:
                endings: list[asyncio.Future[Any]] = [*active, self.stopped]
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
                continue
            with suppress(ConflictError):
                await self.post("stop", {"status": status, "output": hide(output)})
                break
            await asyncio.wait([self.stopped], timeout=RETRY_INTERVAL)
        return await self.stopped

    async def close(self) -> None:
        """To a session that has not stopped, this is a crash."""
        tasks: list[asyncio.Task[Any]] = [self.stopped, *self._tasks]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self.token:
            await self.attendant.close()


class Call:
    """Follows one key to its result, and has `serve` carry out each order on the way.

    Unless it `waits`, it also ends at an answer that says what the call waits for.
    """

    def __init__(
        self,
        link: Link,
        route: str,
        body: Mapping[str, Any],
        serve: Serve | None = None,
        *,
        waits: bool = True,
    ) -> None:
        self.key: str = body["key"]
        self.is_held = False  # It waits for a person, a time or an event.
        self.is_brief = False  # No wait of its own takes long.
        self.is_abandoned = False
        self.on_end: Callable[[], object] = lambda: None
        self._link = link
        self._serve = serve
        self.waits = waits
        self._has_begun = False
        self._is_running = False
        self._answer: asyncio.Future[Answer] = asyncio.Future()
        link.calls.add(self)
        self.task = link.spawn(self._run(route, body))
        self.task.add_done_callback(self._end)

    @property
    def is_idle(self) -> bool:
        """Whether it waits for something that may take long."""
        return self.is_held and not self.is_brief

    def _end(self, _task: object) -> None:
        self._link.calls.discard(self)
        self._answer.cancel()
        self._link.on_idle()
        self.on_end()

    def was_cut_short(self) -> bool:
        return self._answer.cancelled()

    @contextmanager
    def awaited(self) -> Iterator[None]:
        """Says that the workflow's task, if this is one, does nothing but wait for the call."""
        branch = BRANCH.get() or Branch()
        branch.calls.add(self._answer)
        try:
            yield
        finally:
            branch.calls.discard(self._answer)

    def answer(self) -> Awaitable[Answer]:
        return asyncio.shield(self._answer)

    def abandon(self) -> None:
        """A function that has begun goes on, and any other does not begin."""
        if not self.is_abandoned and not self.task.done():
            self.is_abandoned = True
            if not self._has_begun:
                self.task.cancel()
            elif self.waits or self._is_running:
                self._drop()
            self._link.replay.note_asked(self.key)

    def _drop(self) -> None:
        self._link.connection.tell(f"/v1/programs/{self._link.token}/drop", {"key": self.key})

    def fail(self, error: BaseException) -> None:
        if not self._answer.done() and not self.is_abandoned:
            self._answer.set_exception(error)
            self.task.cancel()

    async def _run(self, route: str, body: Mapping[str, Any]) -> None:
        link = self._link
        try:
            link.on_idle()
            await link.replay.admit(self.key)
            async with link.room:
                self._has_begun = True
                if route == "begin":
                    body = {**body, "arguments": hide(body["arguments"])}
                answer = await link.post(route, body)
                link.replay.note_asked(self.key)
                while (goes_on := self._take(answer)) and answer["state"] not in HOLDS:
                    answer = await self._next(answer)
            while goes_on:
                goes_on = self._take(answer := await self._next(answer))
            # Other outputs have words of people or agents, who must not be able to name a secret.
            if route == "begin" and answer["state"] in ("succeeded", "failed"):
                answer["output"] = reveal(answer.get("output", ""))
            if not self._answer.done():
                self._answer.set_result(answer)
        except Exception as error:
            self.fail(error)

    async def _next(self, last: Answer) -> Any:
        return await self._link.post("next", {"key": self.key, "block": last["state"] in HOLDS})

    def _take(self, answer: Answer) -> bool:
        """Returns whether there is more to come."""
        state, link = answer["state"], self._link
        self.is_held = state in HOLDS
        if self.is_held:
            if self.is_abandoned and self.waits:
                self._drop()
            link.on_idle()
            return self.waits
        if state not in ORDERS:
            return False
        order = Order.of(state, answer["order"])
        changed = None
        if order.session == link.id:
            changed, order.arguments = changed_secret_in(order.arguments), reveal(order.arguments)
        self._is_running = state == "run"
        if self.is_abandoned and state == "run" and order.session == link.id:
            self._drop()
            link.attendant.report(order, Result("failed", "Its program no longer wanted it."))
        elif changed and state != "review":
            # A check with other arguments could miss the effect, so it gives no verdict.
            reason = f"Its arguments need a value that {changed} no longer has."
            link.attendant.report(order, Result("failed" if state == "run" else "unknown", reason))
        elif self._serve is None:
            raise PerdureError(f"nothing can carry out {order.tool} under the key {self.key!r}")
        else:
            link.spawn(self._carry_out(self._serve, order))
        return True

    async def _carry_out(self, serve: Serve, order: Order) -> None:
        try:
            await serve(order)
        except asyncio.CancelledError:
            raise
        except (
            BaseException
        ) as error:  # Such as KeyboardInterrupt, which says nothing of the effect.
            self.fail(error)
