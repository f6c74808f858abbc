"""Runs coroutines for callers that block, on one event loop in a thread of its own.

The caller's thread may have a loop running already, as a notebook's has.
"""

import asyncio
import functools
import os
import threading
from collections.abc import AsyncGenerator, Coroutine, Generator
from contextlib import suppress
from typing import Any, TypeVar

R = TypeVar("R")

THREAD_NAME = "perdure-client"

_starting = threading.Lock()


@functools.cache
def _start_loop(_process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork has no threads."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            # These leave the loop as well as their task, and its caller gets them from that.
            with suppress(KeyboardInterrupt, SystemExit):
                loop.run_forever()

    threading.Thread(target=serve, name=THREAD_NAME, daemon=True).start()
    return loop


def shared_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _start_loop(os.getpid())


def is_running_here(loop: asyncio.AbstractEventLoop) -> bool:
    try:
        return asyncio.get_running_loop() is loop
    except RuntimeError:
        return False


def wait_for(work: Coroutine[Any, Any, R], loop: asyncio.AbstractEventLoop | None = None) -> R:
    """KeyboardInterrupt cancels the work."""
    loop = loop or shared_loop()
    if is_running_here(loop):
        work.close()
        raise RuntimeError("a Client would wait for itself here; use asyncio.to_thread")
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        future.cancel()


def iterate(items: AsyncGenerator[R]) -> Generator[R]:
    """If it is dropped before its end, the loop closes `items` as it does any such generator."""

    async def take() -> list[R]:
        async for item in items:
            return [item]
        return []

    while taken := wait_for(take()):
        yield taken[0]
