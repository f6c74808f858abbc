"""A Chat Completions server that replies from a script, and rejects what a strict one would."""

import json
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from email.message import Message

from harness.gate import Gate
from harness.models import strict
from harness.server import EVENT_STREAM, Post, Response, Server

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}
# Perdure reads none of these, but Pydantic AI requires them.
COMPLETION = {"id": "scripted", "object": "chat.completion", "created": 1, "model": "scripted"}
DONE = "data: [DONE]\n\n"


@dataclass
class Request:
    body: bytes
    headers: Message
    json: dict

    @property
    def messages(self) -> list[dict]:
        return self.json["messages"]

    @property
    def tools(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.json.get("tools", [])]

    @property
    def text(self) -> str:
        """The content of all messages."""
        return "\n".join(message["content"] or "" for message in self.messages)

    @property
    def conversation(self) -> list[str | None]:
        """The content of each message after the role."""
        return [message["content"] for message in self.messages[1:]]

    @property
    def last(self) -> str:
        """The content of the last message."""
        return self.messages[-1]["content"]

    @property
    def results(self) -> list[str]:
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    def extends(self, earlier: "Request") -> bool:
        """Whether this starts with all bytes of `earlier` but its closing brackets."""
        return self.body.startswith(earlier.body.removesuffix(b"]}"))


@dataclass
class Reply:
    """An assistant message. `call("a") + call("b")` is one with both calls."""

    text: str | None = None
    calls: list[dict] = field(default_factory=list)
    finish: str | None = None
    fields: dict = field(default_factory=dict)  # Further members of the message.

    def __add__(self, other: "Reply") -> "Reply":
        return Reply(
            self.text or other.text,
            self.calls + other.calls,
            self.finish or other.finish,
            self.fields | other.fields,
        )

    @property
    def finish_reason(self) -> str:
        return self.finish or ("tool_calls" if self.calls else "stop")

    def whole(self, usage: dict = USAGE) -> Response:
        message = {"role": "assistant", "content": self.text, **self.fields}
        if self.calls:
            message["tool_calls"] = self.calls
        choice = {"index": 0, "message": message, "finish_reason": self.finish_reason}
        body = json.dumps(COMPLETION | {"choices": [choice], "usage": usage})
        return Response(body, headers={"Content-Type": "application/json"})

    def streamed(self, usage: dict = USAGE) -> Response:
        chunks = [chunk(role="assistant", **self.fields)]
        chunks += [chunk(content=half) for half in halves(self.text or "")]
        for index, made in enumerate(self.calls):
            first, second = halves(made["function"]["arguments"])
            opening = made | {"index": index, "function": made["function"] | {"arguments": first}}
            rest = {"index": index, "function": {"arguments": second}}
            chunks += [chunk(tool_calls=[opening]), chunk(tool_calls=[rest])]
        last = {"choices": [], "usage": usage}
        return stream(*chunks, chunk(finish=self.finish_reason), last, DONE)


def halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def call(tool: str, raw: str | None = None, /, **arguments) -> Reply:
    """A reply with one call. `raw` is the exact text of its arguments."""
    function = {"name": tool, "arguments": json.dumps(arguments) if raw is None else raw}
    return Reply(calls=[{"id": "call_0", "type": "function", "function": function}])


def together(replies: Iterable[Reply]) -> Reply:
    """One reply with the calls of all."""
    return sum(replies, Reply())


def chunk(finish: str | None = None, **delta) -> dict:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def stream(*events: dict | str, cut: bool = False) -> Response:
    """Server-sent events: a dictionary is sent as data, and a string as it is."""
    texts = [text if isinstance(text, str) else f"data: {json.dumps(text)}\n\n" for text in events]
    pieces = [text.encode() for text in texts]
    return Response(pieces, headers=dict(EVENT_STREAM), cut=cut)


def held_stream(first: str, gate: Gate, rest: str) -> Response:
    """A streamed answer that waits at the gate between its two parts."""

    def pieces():
        yield from stream(chunk(content=first)).body
        gate.hold()
        yield from stream(chunk("stop", content=rest), DONE).body

    return Response(pieces(), headers=EVENT_STREAM)


def error(status: int, message: str, code: str | None = None) -> Response:
    """An error as OpenAI words it. It asks that any retry be made at once."""
    body = json.dumps({"error": {"message": message, "code": code}})
    return Response(body, status, {"retry-after-ms": "1"})


class ScriptedServer(Server):
    """A reply in a script is a text, a Reply, a Response, or a function from a request to one."""

    def __init__(self, respond):
        super().__init__(respond)
        self.settings = {"name": "scripted", "base_url": f"{self.url}/v1"}
        self.script = deque()
        self.fallback = None
        self.standing = []

    def options(self, prefix: str = "") -> list[str]:
        """What `settings` is to an agent file, these are to the command line."""
        return ["--model", prefix + self.settings["name"], "--base-url", self.settings["base_url"]]

    def replies(self, *replies):
        """Adds replies that are given once each, in this order."""
        self.script.extend(replies)

    def always(self, reply):
        """Sets the reply that is given when no other is left."""
        self.fallback = reply

    def whenever(self, matches, reply):
        """Sets the reply to each request that matches, which then takes none from the script."""
        self.standing.append((matches, reply))

    def next_reply(self, request) -> Reply | Response:
        reply = next((reply for matches, reply in self.standing if matches(request)), None)
        if reply is None:
            reply = self.script.popleft() if self.script else self.fallback
        assert reply is not None, f"the script has no reply to ...{str(request.json)[-300:]}"
        reply = reply(request) if callable(reply) else reply
        return Reply(reply) if isinstance(reply, str) else reply


class ScriptedModel(ScriptedServer):
    def __init__(self):
        super().__init__(self.complete)
        self.requests: list[Request] = []
        self.count = lambda _request: USAGE["prompt_tokens"]  # What it reports as usage.

    def complete(self, post: Post) -> Response:
        assert post.path == "/v1/chat/completions"
        request = Request(post.body, post.headers, strict.accept(post.body))
        self.requests.append(request)
        reply = self.next_reply(request)
        if isinstance(reply, Response):
            return reply
        usage = USAGE | {"prompt_tokens": self.count(request)}
        usage["total_tokens"] = sum(usage.values())
        return reply.streamed(usage) if request.json.get("stream") else reply.whole(usage)
