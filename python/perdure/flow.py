"""Workflows as ordinary async functions, whose calls are stored and made only once."""

import asyncio
import functools
import inspect
import logging
import re
import time
import typing
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, Concatenate, Generic, NoReturn, ParamSpec, TypeVar, overload

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from perdure import branches, calling, values
from perdure.agent import Agent, plain
from perdure.async_client import AsyncClient
from perdure.attempts import Hold
from perdure.attendant import Attendant, Order
from perdure.branches import BRANCH, Activity, Branch
from perdure.calling import Result
from perdure.context import CURRENT_CALL, OpenDeps
from perdure.errors import (
    BadInputError,
    CallFailedError,
    ConflictError,
    DeadlineError,
    MismatchError,
    PerdureError,
    UnavailableError,
)
from perdure.link import Answer, Call, Link, Serve
from perdure.outside import PROGRAM, Program
from perdure.records import Session
from perdure.replay import Replay, settle
from perdure.schema import Parameters, is_context, parameters_of
from perdure.tools import Tool

P = ParamSpec("P")
R = TypeVar("R")
Duration = float | timedelta

SHORT_SLEEP = 1.0  # It is not worth leaving memory for, and running the code again.
FIRST_LOOK = 0.02
LAST_LOOK = 0.5
# For how long all calls must have waited, by what the workflow's tasks are doing meanwhile.
PATIENCE = {Activity.AT_REST: 0.0, Activity.UNCLEAR: 5.0}
REPLAY_PATIENCE = 60.0
# A workflow stays in memory for this long for each call that it has made, which is more than a
# replay takes. So a long one that wakes often spends less time on replays than it waits.
STAY_PER_CALL = 0.002
SOME_FIRING = {"scheduled_at": "2027-01-02T02:00:00+01:00"}
OPTIONAL_VARIABLES = ("user", "scheduled_at")  # A workflow needs no parameter for these.

log = logging.getLogger("perdure")


def seconds_in(duration: Duration) -> float:
    return max(duration.total_seconds() if isinstance(duration, timedelta) else duration, 0)


def in_order(value: Any) -> Any:
    """A set of strings has another order in each process."""
    if isinstance(value, set | frozenset):
        return sorted((in_order(item) for item in value), key=repr)
    if isinstance(value, dict):
        return {name: in_order(item) for name, item in value.items()}
    return [in_order(item) for item in value] if type(value) in (list, tuple) else value


def arguments_for(tool: Tool[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    given = [each for each in parameters_of(tool.function) if not is_context(each)]
    bound = inspect.Signature(given).bind(*args, **kwargs).arguments
    as_python = TypeAdapter(Any).dump_python(bound, by_alias=True, round_trip=True)
    arguments: dict[str, Any] = to_jsonable_python(in_order(as_python))
    tool.parameters.read(arguments)
    return arguments


def result_in(tool: Tool[..., Any], text: str) -> Any:
    """What a person or another agent of the family gave is read as the tool's return type."""
    value = values.decode(text)
    with suppress(Exception):
        hint = typing.get_type_hints(tool.function)["return"]
        if hint is str and value is not None and not isinstance(value, str):
            return text
        if isinstance(hint, type) and not isinstance(value, hint) and value is not None:
            return TypeAdapter(hint).validate_json(text)
    return value


class Flow:
    """A workflow's first argument. Whatever has an effect, or can differ from one run of the code
    to the next, goes through it."""

    def __init__(self, link: Link, root: Branch) -> None:
        self.id = link.id
        user = link.variables.get("user")
        self.user: str | None = None if user is None else str(user)
        self._link = link
        self._halt: asyncio.Future[BaseException] = asyncio.Future()
        self._root = root
        self._stay = 0.0
        self._delivering = asyncio.Lock()
        self._is_over = False

    @overload
    async def call(self, tool: Callable[..., Awaitable[R]], /, *args: Any, **kwargs: Any) -> R: ...
    @overload
    async def call(self, tool: Callable[..., R], /, *args: Any, **kwargs: Any) -> R: ...
    def call(self, tool: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Gives the result of a tool, or raises its exception. A plain function counts as a tool
        with the default rules. A call that is denied raises CallFailedError."""
        made = tool if isinstance(tool, Tool) else Tool(tool)
        body = {"tool": made.declaration(), "arguments": arguments_for(made, args, kwargs)}
        return self._call(made, body)

    async def _call(self, tool: Tool[..., Any], body: dict[str, Any]) -> Any:
        raised: list[Exception] = []
        answer = await self._ask("begin", body, functools.partial(self._serve, tool, raised))
        try:
            if answer["state"] == "succeeded":
                return result_in(tool, answer["output"])
            error = values.decode_error(answer["output"]) if answer["state"] == "failed" else None
        except values.MissingClassError as missing:
            await self._stop(MismatchError(f"call {answer['call']} of {tool.name}: {missing}"))
        raise error or self._failure(answer) from (raised[-1] if raised else None)

    async def _serve(self, tool: Tool[..., Any], raised: list[Exception], order: Order) -> None:
        attendant, arguments = self._link.attendant, order.arguments
        agents = self._link.client._agents.values()
        deps = [each.deps for each in agents if each.tools.get(tool.name) is tool and each.deps]
        agreed = deps[0] if deps and deps.count(deps[0]) == len(deps) else None
        CURRENT_CALL.set(attendant.current_call(order, agreed))
        PROGRAM.set(None)

        def word(error: Exception) -> str:
            raised.append(error)
            return values.encode_error(error)

        def attempt(hold: Hold | None, keep: Callable[[Result], None]) -> Awaitable[Result]:
            return calling.attempt(tool, arguments, hold, keep, values.encode, word)

        def check(hold: Hold) -> Awaitable[Result]:
            return calling.check(tool, arguments, hold, values.encode)

        result: Result | None
        try:
            if order.kind == "review":
                result = await calling.review(tool, arguments)
            else:
                result = await attendant.carry_out(order, tool, attempt, check)
        except (SystemExit, KeyboardInterrupt) as error:  # As for any tool of a worker.
            result = Result("unknown", calling.as_text(repr(error)))
        if result:
            attendant.report(order, result)

    async def run(self, agent: Agent | str, task: str) -> Any:
        """Hands a task to one of the worker's agents, as a subagent, and gives its answer."""
        if isinstance(agent, str):
            agent = self._link.client._agents.get(agent) or Agent.served(agent)
        attendant = Attendant(self._link.connection, self.id, agent, survives=True)
        body = {"agent": agent.name, "task": task, **agent.declaration()}

        async def serve(order: Order) -> None:
            PROGRAM.set(None)
            await attendant.serve(order)

        answer = await self._ask("run", body, serve, attendant.close)
        if answer["state"] != "succeeded":
            raise self._failure(answer)
        if agent.answer_type is None:
            return answer["output"]
        return TypeAdapter(agent.answer_type).validate_json(answer["output"])

    async def sleep(self, duration: Duration) -> None:
        """For that many seconds from when the code first came here."""
        answer = await self._ask("sleep", {"seconds": seconds_in(duration)})
        if answer["state"] != "succeeded":
            raise self._failure(answer)

    async def wait_for(self, name: str, deadline: Duration | None = None) -> Any:
        """The value of a signal, also one that came earlier. After `deadline` seconds without one
        it raises DeadlineError, which is a TimeoutError."""
        seconds = None if deadline is None else seconds_in(deadline)
        answer = await self._ask("wait", {"event": name, "deadline": seconds})
        if answer["state"] != "succeeded":
            raise DeadlineError(answer["output"], answer["call"], ran=True)
        return values.plain(answer["output"])

    @staticmethod
    def _failure(answer: Answer) -> CallFailedError:
        return CallFailedError(
            answer.get("output", ""), answer["call"], answer["state"] == "failed"
        )

    async def _stop(self, cause: BaseException) -> NoReturn:
        """For what is no outcome of a call, and so must not reach the workflow's own handlers."""
        if not self._halt.done():
            self._halt.set_result(cause)
        await asyncio.wait([self._link.stopped])
        raise asyncio.CancelledError

    async def _ask(
        self,
        route: str,
        body: dict[str, Any],
        serve: Serve | None = None,
        clean_up: Callable[[], Coroutine[Any, Any, None]] | None = None,
    ) -> Answer:
        branch, link = BRANCH.get(), self._link
        if branch is None or branch.root is not self._root:
            raise RuntimeError("only the workflow's own code and tasks can use its flow")
        if self._is_over or self._halt.done():
            raise asyncio.CancelledError  # As in a `finally` of code that is leaving memory.
        call = Call(link, route, body | {"key": branch.next_key()}, serve)
        self._stay += STAY_PER_CALL
        call.is_brief = body.get("seconds", SHORT_SLEEP + 1) <= SHORT_SLEEP
        if clean_up:
            call.on_end = lambda: link.spawn(clean_up())
        try:
            with call.awaited():
                answer = await call.answer()
        except asyncio.CancelledError:
            if not self._is_over:
                call.abandon()
            raise
        except BaseException as error:
            await self._stop(error)
        if len(self._root.family) > 1:
            async with self._delivering:
                await settle()
        return answer

    async def _watch(self, main: asyncio.Task[Any]) -> None:
        """Returns once the session is left waiting, or the code has ended as its record allows."""
        link, replay = self._link, self._link.replay
        news = asyncio.Event()
        link.on_idle = news.set
        main.add_done_callback(lambda _: news.set())
        while not main.done() or (
            replay.finished and not main.cancelled() and not main.exception()
        ):
            news.clear()
            since, pause = time.monotonic(), FIRST_LOOK
            while not news.is_set() and self._is_idle(main):
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), pause)
                pause = min(2 * pause, LAST_LOOK)
                if news.is_set() or not await self._is_stuck(main, since) or news.is_set():
                    continue
                if replay.skip_ahead():
                    break
                if await self._come_to_rest(main, since):
                    return
            await news.wait()

    async def _come_to_rest(self, main: asyncio.Task[Any], since: float) -> bool:
        """An `asyncio.timeout` lives only in memory, so the workflow stays there until it fires.
        In a replay, one that has fired before does so at once."""
        replay = self._link.replay
        timeouts = [each for branch in self._root.family for each in branch.timeouts()]
        if timeouts and replay.awaits_a_drop():
            min(timeouts, key=lambda each: each.when() or 0).reschedule(0)
            return False
        if replay.held or main.done():
            raise MismatchError(replay.first_missing())
        return not timeouts and time.monotonic() - since >= self._stay and await self._link.pause()

    def _is_idle(self, main: asyncio.Task[Any]) -> bool:
        calls, held = self._link.calls, self._link.replay.held
        return (bool(calls) or main.done()) and all(c.is_idle or c.key in held for c in calls)

    async def _is_stuck(self, main: asyncio.Task[Any], since: float) -> bool:
        """It looks twice, as a task that has just been woken still seems to wait."""
        family, replay = self._root.family, self._link.replay
        longest = REPLAY_PATIENCE if replay.held and not replay.awaits_a_drop() else float("inf")

        def seems_so() -> bool:
            activity = max((each.activity() for each in family), default=Activity.AT_REST)
            return self._is_idle(main) and time.monotonic() - since >= PATIENCE.get(
                activity, longest
            )

        before = len(family)
        if not seems_so():
            return False
        await settle()
        return seems_so() and len(family) == before

    async def _drive(self, code: Coroutine[Any, Any, object]) -> Session:
        link = self._link
        main = branches.start(self._root, code)
        watch = branches.start_apart(self._watch(main))
        endings: list[asyncio.Future[Any]] = [watch, self._halt, link.stopped]
        try:
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            self._is_over = True
            if link.stopped.done():
                return link.stopped.result()
            if self._halt.done():
                raise self._halt.result()
            watch.result()
            if not main.done():
                return await link.stopped
            if main.cancelled():
                raise RuntimeError("the workflow's code was cancelled")
            output = values.encode_strictly(main.result())
        except Exception as error:
            if link.stopped.done() or (self._halt.done() and is_loss(error)):
                return await link.stopped
            log.warning("the workflow of session %s has failed", self.id, exc_info=True)
            said = str(error) if isinstance(error, MismatchError) else calling.describe(error)
            return await link.stop("failed", said)
        else:
            return await link.stop("done", output)
        finally:
            self._is_over = True
            for task in (watch, main):
                task.cancel()
                task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())


def is_loss(error: Exception) -> bool:
    """Whether it only says that the session is no longer here."""
    return isinstance(error, ConflictError | UnavailableError)


class Workflow(Generic[P, R]):
    """A Worker runs it. Calling it calls the function, as another workflow may with its flow."""

    def __init__(
        self,
        function: Callable[Concatenate[Flow, P], Coroutine[Any, Any, R]],
        *,
        name: str | None = None,
        deps: OpenDeps | None = None,
        schedules: Sequence[Mapping[str, Any]] = (),
        limits: Mapping[str, int] | None = None,
        notify: Mapping[str, Any] | None = None,
    ) -> None:
        if not inspect.iscoroutinefunction(function) or not inspect.signature(function).parameters:
            raise TypeError("a workflow is an async function whose first parameter is its Flow")
        functools.update_wrapper(self, function, updated=())
        self.function: Callable[..., Coroutine[Any, Any, R]] = function
        self.name = name or function.__name__
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ValueError(f"give {self.name!r} a name of 1 to 64 ASCII letters, digits, _ and -")
        self._deps = deps
        self._parameters = Parameters(functools.partial(self.function, typing.cast(Flow, None)))
        settings = {"schedules": schedules, "limits": limits, "notify": notify}
        self.settings: dict[str, Any] = to_jsonable_python(plain(settings))
        for schedule in self.settings["schedules"]:  # Or each firing would fail.
            task = {"task": schedule["task"]} if "task" in schedule else {}
            self._arguments_in(SOME_FIRING | task | schedule.get("variables", {}))

    def __call__(self, flow: Flow, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        return self.function(flow, *args, **kwargs)

    def _arguments_in(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        names = self._parameters.names
        unwanted = set(OPTIONAL_VARIABLES).difference(names)
        given = {name: value for name, value in variables.items() if name not in unwanted}
        try:
            return self._parameters.read(to_jsonable_python(given))
        except ValidationError as error:
            faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
            raise BadInputError(f"the variables of {self.name}: {'; '.join(faults)}") from None

    async def begin(
        self, client: AsyncClient, id: str | None, variables: Mapping[str, Any]
    ) -> Session:
        self._arguments_in(variables)
        body = {"agent": self.name, "id": id, "variables": in_order(dict(variables))}
        return await client._create(body, False, None)

    async def carry_on(self, client: AsyncClient, attendant: Attendant) -> Session | None:
        """Runs the code from its start, until the session stops or waits for long."""
        program = Program(self.name, attendant.session, client=client)
        program._loop, program._is_workflow = asyncio.get_running_loop(), True
        link = program._link = Link(client, self._deps)
        try:
            await link.open({"name": self.name, "id": program.id, "resume": True}, patience=0)
        except PerdureError as error:
            if error.code == "session_busy":
                return None
            raise
        try:
            if not link.token:
                return link.stopped.result()
            if link.recorded_calls:
                link.replay = await Replay.of(client.events(program.id))
            flow = Flow(link, program._root)

            async def code() -> R:
                PROGRAM.set(program)
                try:
                    return await self.function(flow, **self._arguments_in(link.variables))
                except SystemExit as error:  # It would end each worker that took the session.
                    raise RuntimeError(f"the workflow raised {error!r}") from error

            return await flow._drive(code())
        finally:
            await link.close()


@overload
def workflow(
    function: Callable[Concatenate[Flow, P], Coroutine[Any, Any, R]], /
) -> Workflow[P, R]: ...
@overload
def workflow(
    *,
    name: str | None = None,
    deps: OpenDeps | None = None,
    schedules: Sequence[Mapping[str, Any]] = (),
    limits: Mapping[str, int] | None = None,
    notify: Mapping[str, Any] | None = None,
) -> Callable[[Callable[Concatenate[Flow, P], Coroutine[Any, Any, R]]], Workflow[P, R]]: ...
def workflow(function: Any = None, /, **settings: Any) -> Any:
    """Makes a workflow of an async function. Its other parameters are the session's variables.

    `deps` makes what its tools find in their Context, as for an agent. `schedules`, `notify` and
    the `limits` on sessions at once are as in an agent file.
    """
    if function is None:
        return functools.partial(Workflow, **settings)
    return Workflow(function, **settings)
