"""Durable calls for a loop that is not Perdure's, such as another framework's agent."""

import asyncio
import collections
import contextvars
import functools
import hashlib
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from perdure import blocking, calling, values
from perdure.async_client import AsyncClient
from perdure.attempts import Hold
from perdure.attendant import Order
from perdure.branches import BRANCH, NESTED, Branch
from perdure.calling import Result
from perdure.client import Client
from perdure.context import CURRENT_CALL, CurrentCall
from perdure.doubt import with_causes
from perdure.errors import (
    CallFailedError,
    ConflictError,
    MismatchError,
    ToolError,
    UnavailableError,
    WaitingError,
)
from perdure.link import HOLDS, Answer, Call, Link
from perdure.records import Session
from perdure.stand_ins import hide
from perdure.tools import Policy, Rules

__all__ = [
    "CallFailedError",
    "MismatchError",
    "Program",
    "Reply",
    "Rules",
    "WaitingError",
    "current_program",
    "durable",
    "shared_client",
]

R = TypeVar("R")
Store = str | os.PathLike[str] | None

REPLY_TOOL = "model_reply"
REPLY_TIMEOUT = 3600

PROGRAM: contextvars.ContextVar["Program | None"] = contextvars.ContextVar("program", default=None)

_clients: dict[object, AsyncClient] = {}
_making = threading.Lock()


def current_program() -> "Program | None":
    """That of the `durable` block or the workflow that this code runs in."""
    program = PROGRAM.get()
    return program if program is not None and program.session is None else None


def shared_client(store: Store, url: str | None, token: str | None) -> AsyncClient:
    """One for each store or server, on the loop of `blocking`. It lasts as long as the process."""
    where = [os.environ.get(name) for name in ("PERDURE_STORE", "XDG_DATA_HOME", "HOME")]
    key = (os.getpid(), os.getcwd(), store and os.fspath(store), url, token, *where)
    with _making:
        if key not in _clients:
            _clients[key] = AsyncClient(store=store, url=url, token=token)
        return _clients[key]


@dataclass
class Attempt:
    """Leave to run a call. Its lock is held until `end`, whatever becomes of the session."""

    arguments: Any
    call: CurrentCall
    end: Callable[[str | BaseException], None]


@dataclass
class Exchange:
    """One call, for a caller that runs it in its own task or thread. It lives on the link's loop.

    `advance` gives the caller each attempt in turn, and then the last answer.
    """

    program: "Program"
    route: str
    body: dict[str, Any]
    waits: bool
    policy: Policy | None = None
    encode: Callable[[object], str] = calling.as_text
    usage: dict[str, Any] | None = None
    failure: Exception | None = None  # What the latest attempt raised.
    home: asyncio.AbstractEventLoop | None = None  # The caller's, for its async checks.
    _call: Call | None = None
    _attempt: Attempt | None = None
    _attempts: asyncio.Queue[Attempt | None] = field(default_factory=asyncio.Queue)

    async def advance(self, outcome: str | BaseException | None = None) -> Attempt | Answer:
        if self._call is None:
            link = self.program._link
            self._call = Call(link, self.route, self.body, self._serve, waits=self.waits)
            self._call.on_end = lambda: self._attempts.put_nowait(None)
        if outcome is not None:
            self._end_attempt(outcome)
        with self._call.awaited():
            self._attempt = await self._attempts.get()
            return self._attempt or await self.program._link.outcome_of(self._call)

    def abandon(self, cause: BaseException) -> None:
        if self._call:
            self._call.abandon()
        self._end_attempt(cause)
        while not self._attempts.empty():
            self._attempt = self._attempts.get_nowait()
            self._end_attempt(ToolError("Its program no longer wanted it."))

    def _end_attempt(self, outcome: str | BaseException) -> None:
        if self._attempt:
            self._attempt.end(outcome)
            self._attempt = None

    async def _serve(self, order: Order) -> None:
        policy, attendant = self.policy, self.program._link.attendant
        assert policy
        CURRENT_CALL.set(attendant.current_call(order))
        result: Result | None
        if order.kind == "review":
            result = await self._at_home(calling.review(policy, order.arguments))
        else:
            result = await attendant.carry_out(
                order,
                policy,
                functools.partial(self._hand_over, policy, order),
                lambda hold: self._at_home(
                    calling.check(policy, order.arguments, hold, self.encode)
                ),
            )
        if result:
            attendant.report(order, result, usage=self.usage)

    def _at_home(self, work: Coroutine[Any, Any, R]) -> Awaitable[R]:
        if self.home in (None, asyncio.get_running_loop()):
            return work
        assert self.home
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.home))

    async def _hand_over(
        self, policy: Policy, order: Order, lock: Hold | None, keep: Callable[[Result], None]
    ) -> Result:
        assert self._call
        if self._call.is_abandoned:
            return Result("failed", "Its program no longer wanted it.")
        hold = lock.share() if lock else None
        ended: asyncio.Future[Result] = asyncio.Future()

        def end(outcome: str | BaseException) -> None:
            self.failure = outcome if isinstance(outcome, Exception) else None
            if isinstance(outcome, str):
                keep(result := Result("succeeded", outcome))
            elif isinstance(outcome, Exception):
                result = calling.result_of_raising(policy, outcome, hold)
            else:
                result = Result("unknown", "its caller was cancelled")
                if hold:  # A thread of the caller's may still be at work.
                    hold.note_loss()
            if hold:
                hold.release()
            if not ended.done():
                ended.set_result(result)

        self._attempts.put_nowait(Attempt(order.arguments, CURRENT_CALL.get(), end))
        return await ended

    def text_in(self, answer: Answer) -> str:
        """Raises unless the call has succeeded."""
        if answer["state"] == "succeeded":
            return str(answer["output"])
        if answer["state"] in HOLDS:
            tool = self.policy.name if self.policy else self.route
            in_doubt = answer["state"] == "in_doubt"
            raise WaitingError(self.program.id, answer["call"], tool, answer["reason"], in_doubt)
        if self.failure and answer["state"] == "failed":
            raise self.failure
        raise CallFailedError(answer.get("output", ""), answer["call"], answer["state"] == "failed")


def as_outcome(text: object) -> str:
    """The function has acted by now, so no result is refused."""
    if isinstance(text, str) and len(text) <= calling.MAX_OUTPUT_CHARACTERS:
        return text.encode(errors="replace").decode()
    return calling.as_text(text)


class Reply:
    """A model's reply. In the block, `stored` is its text if it has come before."""

    def __init__(self, exchange: Exchange) -> None:
        self.stored: str | None = None
        self._exchange = exchange
        self._program = exchange.program
        self._text: str | None = None

    def keep(
        self,
        text: str,
        *,
        input_tokens: int = 0,
        cached_tokens: int = 0,
        output_tokens: int = 0,
        cost: float | None = None,
    ) -> None:
        """It is stored as the block ends. Without this, or after an exception, nothing is."""
        if len(text) > calling.MAX_OUTPUT_CHARACTERS:
            raise ValueError(f"a reply has at most {calling.MAX_OUTPUT_CHARACTERS} characters")
        self._text = as_outcome(text)
        self._exchange.usage = {
            "input_tokens": input_tokens,
            "cached_tokens": cached_tokens,
            "output_tokens": output_tokens,
            "cost": cost or 0,
        }

    async def _enter(self) -> None:
        step = await self._exchange.advance()
        self.stored = None if isinstance(step, Attempt) else self._exchange.text_in(step)

    async def _exit(self, error: BaseException | None) -> None:
        if self.stored is not None:
            return
        if error is not None and not isinstance(error, Exception):
            self._exchange.abandon(error)
        elif error or self._text is None:
            await self._exchange.advance(
                ToolError(calling.describe(error) if error else "No reply.")
            )
        elif not isinstance(step := await self._exchange.advance(self._text), Attempt):
            self._exchange.text_in(step)

    async def __aenter__(self) -> Self:
        await self._program._take_part(self._exchange, self._enter())
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        await self._program._take_part(self._exchange, self._exit(error))
        # A request may start tasks that a stored reply does not. They must not shift later names.
        if error is None and (branch := self._program._branch()):
            branch.next_key()

    def __enter__(self) -> Self:
        self._program._take_part_sync(self._exchange, self._enter())
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._program._take_part_sync(self._exchange, self._exit(error))


class Program:
    """A session whose calls this program makes itself, each under a key of its choice.

    Entering it takes the session, or raises ConflictError if another process has that. Leaving it
    ends the session as `done`, with `output`. After WaitingError or `pause` it is left `waiting`,
    and after another exception `failed`. Entering it again carries it on, however it was left.

    Its methods work from any loop or thread, and side by side.
    """

    def __init__(
        self,
        name: str,
        id: str | None = None,
        *,
        client: Client | AsyncClient | None = None,
        store: Store = None,
        url: str | None = None,
        token: str | None = None,
        task: str = "",
        user: str | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        if client and (store or url or token):
            raise ValueError("a client has its own store or server")
        self.id = id or ""
        self.output = ""
        self.session: Session | None = None  # As it was left.
        given = client._client if isinstance(client, Client) else client
        self.client = given or shared_client(store, url, token)
        self._loop = None if isinstance(client, AsyncClient) else blocking.shared_loop()
        self._link = Link(self.client)
        variables = {**(variables or {}), **({} if user is None else {"user": user})}
        self._request = {"name": name, "id": id} | hide({"message": task, "variables": variables})
        self._is_paused = False
        self._is_workflow = False
        self._root = Branch()
        self._uses: collections.Counter[str] = collections.Counter()
        self._numbering = threading.Lock()

    async def _on_loop(self, work: Coroutine[Any, Any, R]) -> R:
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is asyncio.get_running_loop():
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    def _on_loop_sync(self, work: Coroutine[Any, Any, R]) -> R:
        if self._loop is None:
            work.close()
            raise RuntimeError("with an AsyncClient, enter the program with `async with`")
        return blocking.wait_for(work, self._loop)

    def _abandon(self, exchange: Exchange, cause: BaseException) -> None:
        assert self._loop
        self._loop.call_soon_threadsafe(exchange.abandon, cause)

    async def _take_part(self, exchange: Exchange, work: Coroutine[Any, Any, R]) -> R:
        exchange.home = asyncio.get_running_loop()
        try:
            return await self._on_loop(work)
        except BaseException as error:
            self._abandon(exchange, error)
            raise

    def _take_part_sync(self, exchange: Exchange, work: Coroutine[Any, Any, R]) -> R:
        try:
            return self._on_loop_sync(work)
        except BaseException as error:
            self._abandon(exchange, error)
            raise

    async def _open(self) -> None:
        self.session, self._is_paused = None, False
        self._link = Link(self._link.client)
        self._uses.clear()
        await self._link.open(self._request | {"id": self.id or None, "reopen": True})
        self.id = self._link.id
        if not self._link.token:
            self.session = self._link.stopped.result()
            raise ConflictError(f"session {self.id} is {self.session.status}")

    async def _close(self, error: BaseException | None) -> None:
        try:
            if error is not None and not isinstance(error, Exception):
                return
            causes = with_causes(error) if error else []
            if any(isinstance(e, WaitingError) for e in causes) or (self._is_paused and not error):
                self.session = await self._link.stop("waiting")
            elif error:
                self.session = await self._link.stop("failed", calling.describe(error))
            else:
                self.session = await self._link.stop("done", calling.as_text(self.output))
        except UnavailableError:
            if error is None:
                raise
        finally:
            await self._link.close()
        if self.session and self.session.status in ("interrupted", "running") and error is None:
            raise UnavailableError(f"the server left before session {self.id} had stopped")

    async def __aenter__(self) -> Self:
        await self._on_loop(self._open())
        self._outer = PROGRAM.get()
        PROGRAM.set(self)
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        PROGRAM.set(self._outer)
        await self._on_loop(self._close(error))

    def __enter__(self) -> Self:
        self._on_loop_sync(self._open())
        self._outer = PROGRAM.get()
        PROGRAM.set(self)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        PROGRAM.set(self._outer)
        self._on_loop_sync(self._close(error))

    def pause(self) -> None:
        """Leaves the session `waiting` at the end, as for a framework's own interrupt."""
        self._is_paused = True

    def _branch(self) -> Branch | None:
        """There is one in a workflow's tasks, and inside a call."""
        branch = BRANCH.get()
        return branch if branch and branch.root is self._root else None

    def next_key(self, label: str) -> str:
        """One that is the same when the code runs again. The body of a call has its own, and so
        has each task of a workflow."""
        with self._numbering:
            if branch := self._branch():
                return f"{branch.next_key()}:{label}"
            self._uses[label] += 1
            return f"{label}/{self._uses[label]}"

    def _placed(self, key: str) -> str:
        is_nested = (branch := self._branch()) and branch.name.startswith(NESTED)
        return NESTED + key.removeprefix(NESTED) if self._is_workflow and is_nested else key

    def _exchange(
        self,
        key: str,
        tool: str,
        arguments: Mapping[str, Any],
        rules: Mapping[str, Any] | None,
        again: bool,
        wait: bool,
    ) -> Exchange:
        key = self._placed(key)
        given = dict(rules or {})
        encode = given.pop("encode", calling.as_text)
        policy = Policy(tool, None, **given)
        body = {"key": key, "tool": policy.declaration(), "arguments": arguments, "again": again}
        return Exchange(self, "begin", body, wait or self._is_workflow, policy, encode)

    async def call(
        self,
        key: str,
        tool: str,
        arguments: Mapping[str, Any],
        run: Callable[[Any], Awaitable[str] | str],
        *,
        rules: Mapping[str, Any] | None = None,
        again: bool = False,
        wait: bool = False,
    ) -> str:
        """Gives the result that is stored under `key`, after having `run` make it if need be.

        `run` gets the stored arguments, which an approver may have changed. `rules` are those of
        a tool, and `encode`, which makes text of what a check returns. With `again`, a call that
        has failed is made anew. Unless `wait`, one that needs a person raises WaitingError.
        """
        exchange = self._exchange(key, tool, arguments, rules, again, wait)
        step = await self._take_part(exchange, exchange.advance())
        while isinstance(step, Attempt):
            outcome: str | Exception
            before = CURRENT_CALL.set(step.call)
            try:
                with self._root.inside(key):
                    text = run(step.arguments)
                    outcome = as_outcome(await text if inspect.isawaitable(text) else text)
            except Exception as error:
                outcome = error
            except BaseException as error:
                self._abandon(exchange, error)
                raise
            finally:
                CURRENT_CALL.reset(before)
            step = await self._take_part(exchange, exchange.advance(outcome))
        return exchange.text_in(step)

    def call_sync(
        self,
        key: str,
        tool: str,
        arguments: Mapping[str, Any],
        run: Callable[[Any], str],
        *,
        rules: Mapping[str, Any] | None = None,
        again: bool = False,
        wait: bool = False,
    ) -> str:
        """As `call`, for code that blocks."""
        exchange = self._exchange(key, tool, arguments, rules, again, wait)
        step = self._take_part_sync(exchange, exchange.advance())
        while isinstance(step, Attempt):
            outcome: str | Exception
            before = CURRENT_CALL.set(step.call)
            try:
                with self._root.inside(key):
                    outcome = as_outcome(run(step.arguments))
            except Exception as error:
                outcome = error
            except BaseException as error:
                self._abandon(exchange, error)
                raise
            finally:
                CURRENT_CALL.reset(before)
            step = self._take_part_sync(exchange, exchange.advance(outcome))
        return exchange.text_in(step)

    def reply(self, key: str, request: str | bytes | None = None) -> Reply:
        """For `with` or `async with` around a request to a model, which is compared by its hash."""
        if isinstance(request, str):
            request = request.encode(errors="backslashreplace")
        arguments = {} if request is None else {"request": hashlib.sha256(request).hexdigest()[:32]}
        rules = {"effect": "none", "timeout": REPLY_TIMEOUT}
        return Reply(self._exchange(key, REPLY_TOOL, arguments, rules, again=True, wait=False))

    async def _wait(self, route: str, body: dict[str, Any]) -> str:
        exchange = Exchange(self, route, body | {"key": self._placed(body["key"])}, waits=True)
        answer = await self._take_part(exchange, exchange.advance())
        assert not isinstance(answer, Attempt)
        return exchange.text_in(answer)

    async def sleep(self, key: str, seconds: float) -> None:
        """Until that long after the key was first used."""
        await self._wait("sleep", {"key": key, "seconds": max(seconds, 0)})

    async def wait_for(self, key: str, name: str, deadline: float | None = None) -> Any:
        """The value of a signal. After `deadline` seconds, it raises CallFailedError."""
        body = {"key": key, "event": name, "deadline": deadline and max(deadline, 0)}
        return values.plain(await self._wait("wait", body))


def durable(id: str | None = None, *, name: str = "program", **settings: Any) -> Program:
    """For `with` or `async with` around a run of another framework's agent. See Program."""
    return Program(name, id, **settings)
