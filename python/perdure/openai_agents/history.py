"""A Session of the SDK, which keeps a conversation between runs, as one run sees it.

A run that starts again must find the history as it first was, and must not add its items twice.
"""

import functools
import json
from typing import Any

from agents import Session

from perdure.openai_agents.scope import Scope
from perdure.tools import NOT_HAPPENED


class StoredSession:
    def __init__(self, session: Session, run: Scope) -> None:
        # The SDK reads their signatures, to tell whether they take its context.
        @functools.wraps(session.get_items)
        async def get_items(*arguments: Any, **options: Any) -> Any:
            async with run.program.reply(run.take_key("history")) as reply:
                if (text := reply.stored) is None:
                    reply.keep(text := json.dumps(await session.get_items(*arguments, **options)))
            return json.loads(text)

        @functools.wraps(session.add_items)
        async def add_items(items: Any, **options: Any) -> None:
            async def add(_arguments: object) -> str:
                await session.add_items(items, **options)
                return "Added."

            async def check() -> object:
                is_there = await session.get_items(len(items), **options) == items
                return "Added." if is_there else NOT_HAPPENED

            key = run.take_key("add")
            await run.program.call(key, "add_items", {}, add, rules={"check": check}, again=True)

        self._session, self.get_items, self.add_items = session, get_items, add_items

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)
