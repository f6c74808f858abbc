"""What a running function is told about its call, and the dependencies of a session."""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

Deps = TypeVar("Deps", covariant=True)

# Takes a session's user. It is a plain or async function, or a generator of either kind.
OpenDeps = Callable[[Any], object]

log = logging.getLogger("perdure")


def _ignore(_text: str) -> None:
    pass


@dataclass(frozen=True)
class Context(Generic[Deps]):
    """A parameter of this type is filled in by Perdure, and no model sees it.

    A test can make one, to call a tool without a session.
    """

    deps: Deps
    user: str | None = None  # The session's, as its caller gave it.
    session: str = ""
    call: str = ""  # The same for every attempt and check, and unique across sessions.
    on_progress: Callable[[str], object] = field(default=_ignore, repr=False)

    def progress(self, text: str) -> None:
        """Tells those who stream the session, from any thread. It is not stored."""
        self.on_progress(str(text))


class Scope:
    """The dependencies of one session while it runs in this process. They are never stored.

    They are opened when a function first needs them, and again if that raised.
    """

    def __init__(self, session: str, *, deps: OpenDeps | None = None) -> None:
        self._session = session
        self._open = deps
        self._opened: dict[str | None, asyncio.Future[object]] = {}  # An operator can hand it on.
        self._holders: list[asyncio.Task[None]] = []
        self._closing = asyncio.Event()

    async def deps(self, user: str | None) -> object:
        if self._open is None:
            return None
        if user not in self._opened:
            self._opened[user] = asyncio.Future()
            self._holders.append(asyncio.create_task(self._hold(self._open, user)))
        return await asyncio.shield(self._opened[user])

    async def close(self) -> None:
        self._closing.set()
        await asyncio.gather(*self._holders)

    async def _hold(self, open_deps: OpenDeps, user: str | None) -> None:
        """One task opens and closes them, as libraries with cancel scopes require."""
        opened = self._opened[user]
        try:
            async with contextlib.AsyncExitStack() as stack:
                opened.set_result(await _enter(open_deps, user, stack))
                await self._closing.wait()
        except Exception as error:
            log.warning("the dependencies of session %s raised", self._session, exc_info=True)
            if not opened.done():
                self._opened.pop(user).set_exception(error)
        finally:
            opened.cancel()


async def _enter(open_deps: OpenDeps, user: str | None, stack: contextlib.AsyncExitStack) -> object:
    """Only a generator's value is closed. A plain function may return what others share."""
    bare = inspect.unwrap(open_deps)  # It may have contextlib's decorator already.
    made: Any
    if inspect.isasyncgenfunction(bare):
        made = open_deps(user)
        manager = (
            contextlib.asynccontextmanager(lambda: made)() if inspect.isasyncgen(made) else made
        )
        return await stack.enter_async_context(manager)
    if inspect.isgeneratorfunction(bare):
        made = open_deps(user)
        blocking = contextlib.contextmanager(lambda: made)() if inspect.isgenerator(made) else made
        value = await asyncio.to_thread(blocking.__enter__)
        stack.push_async_callback(asyncio.to_thread, blocking.__exit__, None, None, None)
        return value
    is_async = inspect.iscoroutinefunction(open_deps)
    made = open_deps(user) if is_async else await asyncio.to_thread(open_deps, user)
    return await made if inspect.isawaitable(made) else made


@dataclass(frozen=True)
class CurrentCall:
    id: str  # The same for every attempt and check, and unique across sessions.
    session: str
    user: str | None = None  # The session's, as its caller gave it. No model can choose it.
    scope: Scope | None = field(default=None, repr=False, compare=False)
    report: Callable[[str], object] = field(default=_ignore, repr=False, compare=False)


CURRENT_CALL: ContextVar[CurrentCall] = ContextVar("perdure_call")


def current_call() -> CurrentCall:
    """The call that the running tool or check is for."""
    if (call := CURRENT_CALL.get(None)) is None:
        raise LookupError(
            "current_call() works only in a tool or a check that a session has called"
        )
    return call


async def current_context() -> Context[Any]:
    """Raises whatever opening the dependencies does."""
    call = current_call()
    deps = await call.scope.deps(call.user) if call.scope else None
    return Context(deps, call.user, call.session, call.id, call.report)
