"""A user with one session after another. It also plays that session's model and HTTP tools.

So it knows whose move it is. From each thing that it hands to the server until the server's next
message, the time is the server's. The sum of those times over a turn is the turn's added latency.
"""

import asyncio
import itertools
import json
import random
import re
import time
import traceback
from array import array
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from excerpts import excerpt_path

from soak.agents import USER_DIGITS, USER_MARK
from soak.wire import Answer, Client, Request, response

MODEL_SECONDS = 2
PAUSE_SECONDS = 2  # Of a timer, and of a person before a decision, a signal or a message.
CALLS = (4, 20)  # The least and the most in a session.
EXCHANGES = 3  # In a chat.
FORKED = 0.05  # The share of sessions.
REPEATED = 0.1  # The share of payments that the model asks for twice.
ANSWER = "That is done, and the order is on its way to you."


class SoakError(Exception):
    """A session did not go as its script says."""


@dataclass
class Soak:
    """What the users share."""

    client: Client
    files: list[bytes]
    ends: float  # By time.time(). After it each session answers at its next turn.
    latencies: "dict[str, array[float]]" = field(
        default_factory=lambda: defaultdict(lambda: array("d"))
    )
    ordered: set[str] = field(default_factory=set)  # The invoices that are to be paid, once each.
    paid: Counter[str] = field(default_factory=Counter)
    failures: dict[str, str] = field(default_factory=dict)  # By session.
    sessions: int = 0

    @property
    def turns(self) -> int:
        return sum(map(len, self.latencies.values()))


def event_stream(request: Request, finish: str, *deltas: dict[str, Any]) -> bytes:
    tokens = len(request.body) // 4
    chunks: list[dict[str, Any]] = [{"choices": [{"index": 0, "delta": each}]} for each in deltas]
    chunks[-1]["choices"][0]["finish_reason"] = finish
    chunks[-1]["usage"] = {"prompt_tokens": tokens, "completion_tokens": 20}
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    return response(events.encode(), b"text/event-stream")


def require(answer: Answer, text: bytes = b"") -> Answer:
    if answer.status not in (200, 201) or text not in answer.body:
        raise SoakError(f"expected {text!r}, and got {answer.status}: {answer.body[-400:]!r}")
    return answer


class User:
    def __init__(self, soak: Soak, number: int) -> None:
        self.soak = soak
        self.name = f"{USER_MARK}{number:0{USER_DIGITS}}"
        self.random = random.Random(number)
        self.serials = itertools.count()
        self.requests: asyncio.Queue[Request] = asyncio.Queue()  # To the model and the tools.
        self.session = ""
        self.asking: Request  # The model's open request.
        self.handed = 0.0  # When it last became the server's move.
        self.added = 0.0  # In this turn so far.

    # The clock

    def take_over(self, arrived: float) -> None:
        self.added += arrived - self.handed

    def end_turn(self, kind: str) -> None:
        self.soak.latencies[kind].append(self.added)
        self.added = 0

    async def send(self, path: str, body: Any, headers: str = "") -> Awaitable[Answer]:
        self.handed, answer = await self.soak.client.send(path, body, headers)
        return answer

    async def receive(self, path: bytes) -> Request:
        request = await self.requests.get()
        if not request.path.startswith(path):
            raise SoakError(f"expected a request to {path!r}, and got one to {request.path!r}")
        self.take_over(request.arrived)
        return request

    async def comes_to_rest(self, stream: Awaitable[Answer], text: bytes) -> Answer:
        answer = require(await stream, text)
        self.take_over(answer.arrived)
        return answer

    # The model

    async def is_asked(self, kind: str) -> None:
        self.asking = await self.receive(b"/model/")
        self.end_turn(kind)

    async def think(self, share: float = 1) -> None:
        await asyncio.sleep(self.asking.arrived + share * MODEL_SECONDS - time.time())

    async def call(self, tool: str, **arguments: Any) -> None:
        function = {"name": tool, "arguments": json.dumps(arguments)}
        calls = [{"index": 0, "id": "call", "type": "function", "function": function}]
        reply = event_stream(self.asking, "tool_calls", {"tool_calls": calls})
        await self.think()
        self.handed = self.asking.peer.send(reply)

    async def answer(self) -> None:
        """Half of the text comes halfway, so that the server keeps a draft of it."""
        reply = event_stream(self.asking, "stop", {"content": "Thank you. "}, {"content": ANSWER})
        half = reply.index(b"\n\ndata: ") + 2
        await self.think(0.5)
        self.asking.peer.send(reply[:half])
        await self.think()
        self.handed = self.asking.peer.send(reply[half:])

    # Turns. Each begins and ends with a request to the model open.

    async def follow(self) -> Awaitable[Answer]:
        _, stream = await self.soak.client.send(f"/v1/sessions/{self.session}/updates")
        return stream

    def new_invoice(self) -> str:
        invoice = f"{self.name}-{next(self.serials)}"
        self.soak.ordered.add(invoice)
        return invoice

    async def be_paid(self) -> None:
        request = await self.receive(b"/pay")
        self.handed = request.peer.send(response(b'{"paid": true}'))

    async def read(self) -> None:
        await self.call("read_file", path=excerpt_path(self.random.randrange(len(self.soak.files))))
        await self.is_asked("A file is read")

    async def look_up(self) -> None:
        await self.call("look_up", customer=self.name, page=next(self.serials))
        request = await self.receive(b"/look_up")
        page = b"%d\n%b" % (self.random.getrandbits(64), self.random.choice(self.soak.files))
        self.handed = request.peer.send(response(page, b"text/plain"))
        await self.is_asked("An HTTP call without an effect")

    async def pay(self) -> None:
        invoice = self.new_invoice()
        await self.call("pay", invoice=invoice)
        await self.be_paid()
        await self.is_asked("An HTTP call with an effect")
        if self.random.random() < REPEATED:
            await self.call("pay", invoice=invoice)
            await self.is_asked("A repeat that the ledger answers")

    async def command(self) -> None:
        await self.call("record", invoice=self.new_invoice())
        await self.is_asked("A command")

    async def note(self) -> None:
        await self.call("remember", text=f"They want order {next(self.serials)} sent by rail.")
        await self.is_asked("A note")

    async def subagent(self) -> None:
        await self.call("reader", task=f"Read a file for {self.name}.")
        await self.is_asked("A subagent starts or ends")
        await self.read()
        await self.answer()
        await self.is_asked("A subagent starts or ends")

    async def timer(self) -> None:
        await self.call("sleep", seconds=PAUSE_SECONDS)
        self.handed += PAUSE_SECONDS
        await self.is_asked("A timer")

    async def approval(self) -> None:
        stream = await self.follow()
        await self.call("refund", invoice=self.new_invoice())
        updates = await self.comes_to_rest(stream, b"event: decision")
        call = json.loads(re.findall(rb"event: decision\ndata: (.*)", updates.body)[0])["call"]
        await asyncio.sleep(PAUSE_SECONDS)
        approved = await self.send(f"/v1/sessions/{self.session}/calls/{call}/approve", {})
        await self.be_paid()
        await self.is_asked("An approval")
        require(await approved)

    async def signal(self) -> None:
        stream = await self.follow()
        await self.call("wait_for_event", name="shipped")
        await self.comes_to_rest(stream, b'"status":"waiting"')
        await asyncio.sleep(PAUSE_SECONDS)
        sent = await self.send(f"/v1/sessions/{self.session}/signals", {"name": "shipped"})
        await self.is_asked("A signal")
        require(await sent)

    async def write(self) -> None:
        content = self.random.choice(self.soak.files).decode()
        await self.call("write_file", path=f"{next(self.serials)}.py", content=content)
        await self.is_asked("A file is written")

    async def take_turns(self, count: int, mix: "Mix") -> None:
        for turn in self.random.choices(list(mix), list(mix.values()), k=count):
            if time.time() < self.soak.ends:
                await turn(self)

    # Sessions

    async def finish(self, stream: Awaitable[Answer], text: bytes) -> None:
        await self.answer()
        await self.comes_to_rest(stream, text)
        self.end_turn("The answer")

    def message(self) -> str:
        return f"Please see to order {next(self.serials)}, and send it as I like."

    async def task(self, agent: str, mix: "Mix") -> None:
        body = {"agent": agent, "id": self.session, "variables": {"user": self.name}}
        started = await self.send("/v1/sessions", body | {"message": self.message()})
        await self.is_asked("A session starts")
        require(await started)
        await self.take_turns(self.random.randint(*CALLS), mix)
        await self.finish(await self.follow(), b'"status":"done"')
        if self.random.random() < FORKED and time.time() < self.soak.ends:
            await self.fork(mix)

    async def fork(self, mix: "Mix") -> None:
        origin, self.session = self.session, f"{self.session}-fork"
        forked = await self.send(f"/v1/sessions/{origin}/fork", {"turn": 2, "id": self.session})
        await self.comes_to_rest(forked, self.session.encode())
        resumed = await self.send(
            f"/v1/sessions/{self.session}/resume", {"message": self.message()}
        )
        await self.is_asked("A fork starts")
        require(await resumed)
        await self.take_turns(CALLS[0], mix)
        await self.finish(await self.follow(), b'"status":"done"')

    async def chat(self, as_page: bool) -> None:
        """Streamed, by Chat Completions or by the UI message stream."""
        history: list[dict[str, Any]] = []
        for number in range(EXCHANGES):
            text = self.message()
            if as_page:
                parts = [{"type": "text", "text": text}]
                said = {"id": f"m{number}", "role": "user", "parts": parts}
                page = {"id": self.session, "messages": [said], "variables": {"user": self.name}}
                stream = await self.send("/v1/ui/shop", page)
            else:
                history.append({"role": "user", "content": text})
                body = {"model": "shop", "messages": history, "user": self.name, "stream": True}
                header = f"X-Perdure-Session: {self.session}\r\n"
                stream = await self.send("/v1/chat/completions", body, header)
                history.append({"role": "assistant", "content": f"Thank you. {ANSWER}"})
            await self.is_asked("A chat's message")
            await self.take_turns(CALLS[0], CHAT_TURNS)
            await self.finish(stream, ANSWER.encode())
            if time.time() > self.soak.ends:
                return
            await asyncio.sleep(PAUSE_SECONDS)

    async def work(self, begins: float) -> None:
        """Until the soak ends, or until a session fails."""
        await asyncio.sleep(begins - time.time())
        try:
            while time.time() < self.soak.ends:
                self.session = f"{self.name}-{next(self.serials)}"
                self.soak.sessions += 1
                await self.random.choices(list(SESSIONS), list(SESSIONS.values()))[0](self)
        except (SoakError, OSError) as error:
            self.soak.failures[self.session] = str(error)
        except asyncio.CancelledError as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = " > ".join(frame.name for frame in frames if frame.filename == __file__)
            self.soak.failures[self.session] = f"it hangs in {place}"


# Each with its share, in percent.
Mix = dict[Callable[[User], Awaitable[None]], int]

CHAT_TURNS: Mix = {User.read: 50, User.look_up: 25, User.pay: 20, User.note: 5}
TASK_TURNS: Mix = {
    User.read: 40,
    User.look_up: 22,
    User.pay: 20,
    User.command: 3,
    User.note: 3,
    User.subagent: 3,
    User.timer: 3,
    User.approval: 3,
    User.signal: 3,
}
SESSIONS: Mix = {
    lambda user: user.task("shop", TASK_TURNS): 75,
    lambda user: user.task("writer", {User.write: 100}): 5,
    lambda user: user.chat(as_page=False): 10,
    lambda user: user.chat(as_page=True): 10,
}
