"""Lets a workflow's calls through in the order in which they finished before.

So code that goes by which call finishes first takes the same path again. No new call goes through
until the code has asked for every call of its record, so changed code repeats no effect.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Self

from perdure.branches import NESTED
from perdure.records import Event


async def settle() -> None:
    """Lets the tasks that a result has woken run, and those that they wake or cancel."""
    for _ in range(6):
        await asyncio.sleep(0)


class Replay:
    def __init__(self) -> None:
        # What the code has yet to ask for, as the tool's name by key.
        self.finished: dict[str, str] = {}  # In order.
        self.open: dict[str, str] = {}
        self._asked: set[str] = set()  # The rest of the record.
        self._dropped: set[str] = set()  # What the code gave up, such as the loser of a race.
        self.held: dict[str, asyncio.Future[None]] = {}

    @classmethod
    async def of(cls, log: AsyncIterator[Event]) -> Self:
        replay = cls()
        calls: dict[str, tuple[str, str]] = {}
        async for entry in log:
            event = entry.event
            if entry.type == "program_called" and not event["call_key"].startswith(NESTED):
                calls[event["call"]] = event["call_key"], event["tool"]
            if event.get("call") not in calls:
                continue
            key, tool = calls[event["call"]]
            if entry.type in ("program_called", "program_asked"):
                replay._forget(key)
                if event.get("dropped"):
                    replay._dropped.add(key)
                else:
                    replay._dropped.discard(key)
                    replay.open[key] = tool
            elif (entry.type == "call_finished" and event.get("outcome") != "unknown") or (
                entry.type == "settled" and event.get("happened")
            ):
                replay._finish(key)
        return replay

    def _forget(self, key: str) -> None:
        self.finished.pop(key, None)
        self.open.pop(key, None)

    def _finish(self, key: str) -> None:
        if key in self.open:
            self.finished[key] = self.open.pop(key)

    def _is_due(self, key: str) -> bool:
        if key in self._asked or key.startswith(NESTED):
            return True
        if self.finished:
            return key == next(iter(self.finished))
        return key in self.open or not self.open

    async def admit(self, key: str) -> None:
        if not self._is_due(key):
            self.held[key] = asyncio.Future()
            try:
                await self.held[key]
                await settle()
            finally:
                self.held.pop(key, None)

    def note_asked(self, key: str) -> None:
        """The server has answered for it, or the code has given it up."""
        if key in self.finished or key in self.open:
            self._forget(key)
            self._asked.add(key)
            first = next(iter(self.finished), None)
            for each in [first] if first else list(self.held):
                if self._is_due(each):
                    self._release(each)

    def _release(self, key: str) -> None:
        if (waiter := self.held.pop(key, None)) and not waiter.done():
            waiter.set_result(None)

    def awaits_a_drop(self) -> bool:
        """Whether the code waits for a call that it gave up before."""
        return not self._dropped.isdisjoint(self.held)

    def skip_ahead(self) -> bool:
        """For a workflow that is stuck: lets a call of the record go out of turn, if any waits."""
        key = next((key for key in (*self.finished, *self.open) if key in self.held), None)
        if key:
            self._release(key)
        return key is not None

    def first_missing(self) -> str:
        key, tool = next(iter((self.finished or self.open).items()))
        return (
            f"the program no longer matches its record: under the key '{key}' it called {tool}, "
            "and now does not"
        )
