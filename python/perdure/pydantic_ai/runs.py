"""One run of an agent in a session: the keys of what it stores, and its waits."""

import asyncio
import hashlib
import json
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from pydantic_ai.durable_exec import ExternalEventError, ExternalEventWaiter, durable_unit_scope
from pydantic_core import to_json

from perdure.outside import CallFailedError, Program, Reply, WaitingError


@dataclass
class Run(ExternalEventWaiter):
    """No key depends on the order in which parallel work ends, or on an id that may be random."""

    program: Program
    key: str
    prompt: object = None
    replies: int = 0  # A request that fails has none, so it takes no place in the record.
    tool_names: set[str] = field(default_factory=set)  # All that its toolsets have had so far.
    has_checked_tools: bool = False
    _uses: Counter[str] = field(default_factory=Counter)
    _calls: set[asyncio.Future[None]] = field(default_factory=set)

    def next_key(self, *parts: object) -> str:
        label = "/".join(map(str, (self.key, *parts)))
        self._uses[label] += 1
        return f"{label}/{self._uses[label]}"

    def next_reply(self) -> Reply:
        """Only the prompt is compared. The rest may hold the time, or what a deploy has changed."""
        return self.program.reply(f"{self.key}/reply/{self.replies + 1}", digest(self.prompt))

    async def has_next_reply(self) -> bool:
        async with self.next_reply() as reply:
            return reply.stored is not None

    @asynccontextmanager
    async def calling(self) -> AsyncIterator[None]:
        """Holds a WaitingError back until the calls beside it have ended or wait too. Pydantic AI
        would cancel them, and so leave them in doubt."""
        self._calls.add(ended := asyncio.Future[None]())
        try:
            try:
                yield
            finally:
                self._calls.remove(ended)
                ended.set_result(None)
        except WaitingError:
            while self._calls:
                await asyncio.wait(self._calls)
            raise

    async def remember(self, key: str, work: Callable[[], Awaitable[object]]) -> Any:
        """Gives the stored JSON value, or else does the work, which a crash may repeat."""
        async with self.program.reply(key) as reply:
            if (text := reply.stored) is None:
                with durable_unit_scope():
                    reply.keep(text := json.dumps(await work()))
        return json.loads(text)

    async def wait(
        self, name: str, *, ask: Callable[[str], Awaitable[Any]], timeout: timedelta | None
    ) -> Any:
        """The token is the name of a signal to this session."""
        key = self.next_key("event", name)
        token = f"event-{digest(key)}"
        if (answer := await self.remember(f"{key}/ask", lambda: ask(token))) is not None:
            return answer
        deadline = None if timeout is None else timeout.total_seconds()
        try:
            return await self.program.wait_for(key, token, deadline=deadline)
        except CallFailedError as error:
            raise ExternalEventError(error.output) from error


def digest(value: object) -> str:
    return hashlib.sha256(to_json(value, fallback=str, bytes_mode="base64")).hexdigest()[:16]
