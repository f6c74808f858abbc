"""What a stream tells of a running session. Only text and progress come before they are durable."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from perdure.connection import MOST_UNREAD_EVENTS
from perdure.records import Session

# Takes the name and the data of one of the server's events.
OnEvent = Callable[[str, Any], object]
OnText = Callable[[str], object]


@dataclass(frozen=True)
class Text:
    """The next words of the model's reply."""

    text: str


@dataclass(frozen=True)
class TextReset:
    """Replaces the reply's text so far, as after a retry, a repair or a lost connection."""

    text: str


@dataclass(frozen=True)
class TextEnded:
    """The reply's text stands. Any more belongs to another reply."""


@dataclass(frozen=True)
class CallStarted:
    call: str
    tool: str
    arguments: Any
    is_check: bool = False  # The call was interrupted, and this finds out what became of it.


@dataclass(frozen=True)
class Progress:
    call: str
    text: str


@dataclass(frozen=True)
class CallEnded:
    call: str
    tool: str  # Empty for a call that never started.
    outcome: Literal["succeeded", "failed", "unknown", "not_run"]
    output: str


@dataclass(frozen=True)
class DecisionNeeded:
    """A call waits for a person to approve, answer or settle it."""

    call: str
    tool: str
    arguments: Any
    reason: str
    question: bool = False
    kind: Literal["approval", "question", "doubt"] = "approval"
    version: str = ""  # A decision that is given this applies only to the call as it is here.


@dataclass(frozen=True)
class Stopped:
    """The last update."""

    session: Session


Update = (
    Text | TextReset | TextEnded | CallStarted | Progress | CallEnded | DecisionNeeded | Stopped
)

_KINDS: dict[str, Any] = {
    "text": Text,
    "reset": TextReset,
    "reply_end": TextEnded,
    "call_start": CallStarted,
    "progress": Progress,
    "call_end": CallEnded,
    "decision": DecisionNeeded,
}
_TEXT_EVENTS = ("text", "reset", "reply_end")


def update_of(name: str, data: Any) -> Update | None:
    """A newer server may send other events and fields, which are left out."""
    if (kind := _KINDS.get(name)) is None:
        return None
    fields = {key: data[key] for key in kind.__dataclass_fields__ if key in data}
    if kind is CallStarted:
        fields["arguments"] = json.loads(fields["arguments"] or "null")
    update: Update = kind(**fields)
    return update


class Bookmark:
    """Passes a session's events on, and knows where to take them up after a lost connection."""

    def __init__(self, on_event: OnEvent) -> None:
        self.after: int | None = None
        self._on_event = on_event
        self._has_text = False  # Of a reply that has not ended, and so will be sent again.
        self._held: list[tuple[str, Any]] = []

    def take(self, name: str, data: Any) -> None:
        # If the connection ends between one of these and its position, it is sent again.
        if name in ("reply_end", "call", "call_start", "call_end"):
            self._held.append((name, data))
            return
        held, self._held = self._held, []
        if name == "start":
            held = [("reset", {"text": ""})] if self._has_text else []
        elif name == "position":
            self.after = data["seq"]
        for each in [*held, (name, data)]:
            self._pass_on(*each)

    def _pass_on(self, name: str, data: Any) -> None:
        if name in _TEXT_EVENTS:
            self._has_text = bool(data.get("text"))
        self._on_event(name, data)


def text_to(on_text: OnText | None) -> OnEvent | None:
    if on_text is None:
        return None
    return lambda name, data: on_text(data["text"]) if name == "text" else None


async def updates_of(work: Callable[[OnEvent], Awaitable[Session]]) -> AsyncGenerator[Update]:
    """The work does not wait for the reader, and is cancelled if that leaves."""
    queue: asyncio.Queue[Update | None] = asyncio.Queue()
    has_text = False

    def take(name: str, data: Any) -> None:
        nonlocal has_text
        if name == "reply_end" and not has_text:
            return
        if name in _TEXT_EVENTS:
            has_text = bool(data.get("text"))
        # The rest grows only as the session's log does.
        is_spare = name == "progress" and queue.qsize() >= MOST_UNREAD_EVENTS
        if not is_spare and (update := update_of(name, data)):
            queue.put_nowait(update)

    task = asyncio.ensure_future(work(take))
    task.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while update := await queue.get():
            yield update
        yield Stopped(task.result())
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
