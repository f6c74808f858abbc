"""The tasks of a workflow, each with a name that is the same whenever the workflow runs.

A call's key is its task's name and its number within that task, so the order in which tasks finish
changes no key. A task is named as it is created, which takes a task factory on the loop. That
leaves all other tasks as they are.
"""

import asyncio
import contextvars
import enum
import gc
import sysconfig
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from types import FrameType, MethodType
from typing import Any, TypeVar

R = TypeVar("R")

LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
# Where asyncio waits for another task to finish, or to let go of something.
WAITING_MODULES = ("asyncio.locks", "asyncio.queues", "asyncio.taskgroups")
WAITING_FUNCTIONS = ("wait", "_wait", "wait_for", "_wait_for_one")
# Starts the key of a call that is made inside another. A replay that has the outer call's result
# does not ask for it.
NESTED = "~"

BRANCH: contextvars.ContextVar["Branch | None"] = contextvars.ContextVar("branch", default=None)


class Activity(enum.IntEnum):
    AT_REST = 0
    UNCLEAR = 1  # It waits inside a library, perhaps for other tasks.
    BUSY = 2


def waits_for_tasks(frame: FrameType) -> bool:
    """Whether this function of asyncio's returns only once another task has done something."""
    if frame.f_code.co_name in WAITING_FUNCTIONS and frame.f_locals.get("timeout") is not None:
        return False
    return (
        frame.f_globals["__name__"] in WAITING_MODULES or frame.f_code.co_name in WAITING_FUNCTIONS
    )


class Branch:
    def __init__(self, name: str = "", parent: "Branch | None" = None) -> None:
        self.name = name
        self.root: Branch = parent.root if parent else self
        self.family: set[Branch] = parent.family if parent else set()  # Those that live.
        self.calls: set[asyncio.Future[Any]] = set()  # That it waits for.
        self._parent = parent
        self._children = 0
        self._task: asyncio.Future[Any] | None = None
        self._keys = 0
        self._spawned = 0  # Since its last key.

    def next_key(self) -> str:
        self._keys += 1
        self._spawned = 0
        return f"{self.name}{self._keys}"

    def child(self) -> "Branch":
        self._spawned += 1
        return Branch(f"{self.name}{self._keys}.{self._spawned}/", self)

    @contextmanager
    def inside(self, key: str) -> Iterator[None]:
        """For the body of a call. A replay skips it, so it names its own calls and tasks."""
        body = Branch(f"{NESTED}{key.removeprefix(NESTED)}/")
        body.root = self.root
        before = BRANCH.set(body)
        try:
            yield
        finally:
            BRANCH.reset(before)

    def adopt(self, task: asyncio.Future[Any]) -> None:
        def note(change: int) -> None:
            (self.family.add if change > 0 else self.family.discard)(self)
            if self._parent:
                self._parent._children += change

        self._task = task
        note(1)
        task.add_done_callback(lambda _task: note(-1))

    def _coroutines(self) -> Iterator[Any]:
        """Its task's, and those that this awaits, from the outside in."""
        awaited: Any = self._task.get_coro() if isinstance(self._task, asyncio.Task) else None
        while getattr(awaited, "cr_frame", None):
            yield awaited
            awaited = awaited.cr_await

    def timeouts(self) -> list[asyncio.Timeout]:
        """The `asyncio.timeout` blocks that it is in. A coroutine holds the exit method of each."""
        held = gc.get_referents(*self._coroutines())
        blocks = [each.__self__ for each in held if isinstance(each, MethodType)]
        timeouts = [each for each in blocks if isinstance(each, asyncio.Timeout)]
        return [each for each in timeouts if each.when() is not None and not each.expired()]

    def activity(self) -> Activity:
        """Whether it can go on by itself. What its open calls do is for the caller to judge."""
        if self.calls:
            return Activity.BUSY if any(call.done() for call in self.calls) else Activity.AT_REST
        coroutines = list(self._coroutines())
        if not coroutines or coroutines[-1].cr_await is None:
            return Activity.BUSY
        frames = [each.cr_frame for each in coroutines]
        waits = self._children > 0
        while frames and frames[-1].f_globals.get("__name__", "").startswith("asyncio."):
            if not waits_for_tasks(frames.pop()):
                return Activity.BUSY
            waits = True
        if not waits:
            return Activity.BUSY
        in_library = frames and frames[-1].f_code.co_filename.startswith(LIBRARIES)
        return Activity.UNCLEAR if in_library else Activity.AT_REST


class _Factory:
    def __init__(self, previous: Any) -> None:
        self._previous = previous

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
        given = options.get("context")
        parent = BRANCH.get() if given is None else given.get(BRANCH)
        if parent:
            options["context"] = contextvars.copy_context() if given is None else given.copy()
            options["context"].run(BRANCH.set, branch := parent.child())
        if self._previous:
            task = self._previous(loop, work, **options)
        else:
            task = asyncio.Task(work, loop=loop, **options)
        if parent:
            branch.adopt(task)
        return task


def start(root: Branch, work: Coroutine[Any, Any, R]) -> asyncio.Task[R]:
    loop = asyncio.get_running_loop()
    if not isinstance(previous := loop.get_task_factory(), _Factory):
        loop.set_task_factory(_Factory(previous))
    context = contextvars.copy_context()
    context.run(BRANCH.set, root)
    task = asyncio.Task(work, loop=loop, context=context)
    root.adopt(task)
    return task


def start_apart(work: Coroutine[Any, Any, R]) -> asyncio.Task[R]:
    """A task that is no branch, whoever starts it."""
    context = contextvars.copy_context()
    context.run(BRANCH.set, None)
    return asyncio.get_running_loop().create_task(work, context=context)
