"""Plays a recorded run of another agent through the loop.

The recording's replies come from the scripted model, and its results from an HTTP server, so no
command in it is ever run.
"""

import json
import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from harness.machine import Machine
from harness.models.chat_completions import Reply, ScriptedModel
from harness.server import Post, Response, Server

UNLIMITED = 1_000_000


@dataclass
class Exchange:
    """A user's message, and the replies to it. Only the last of those has no calls."""

    message: str
    replies: list[Reply] = field(default_factory=list)


@dataclass
class Recording:
    role: str
    tools: list[dict]
    exchanges: list[Exchange]
    results: dict[str, str]  # By the id of the call.

    @property
    def replies(self) -> list[Reply]:
        return [reply for exchange in self.exchanges for reply in exchange.replies]

    @property
    def calls(self) -> list[dict]:
        return [call for reply in self.replies for call in reply.calls]


def recording_files() -> list[Path]:
    """Those in the folder that PERDURE_TRAJECTORIES names, or none if it is not set."""
    folder = os.environ.get("PERDURE_TRAJECTORIES")
    files = sorted(Path(folder).glob("*.json")) if folder else []
    assert files or not folder, f"PERDURE_TRAJECTORIES names {folder}, which has no recordings"
    return files


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))


def exchanges_in(messages: list[dict]) -> list[Exchange]:
    """Joins neighbours of one role, and adds an answer where the user did not wait for one."""
    exchanges = []
    for message in messages:
        text = message.get("content")
        if message["role"] == "user":
            if not exchanges or exchanges[-1].replies:
                exchanges.append(Exchange(""))
            exchanges[-1].message = paragraphs(exchanges[-1].message, text)
        elif message["role"] == "assistant":
            replies = exchanges[-1].replies
            if replies and not replies[-1].calls:
                text = paragraphs(replies.pop().text, text)
            replies.append(Reply(text, message.get("tool_calls") or []))
    for exchange in exchanges:
        if not exchange.replies or exchange.replies[-1].calls:
            exchange.replies.append(Reply("(The recording has no answer here.)"))
    return exchanges


def read_recording(path: Path) -> Recording:
    file = json.loads(path.read_text())
    messages = file["messages"]
    return Recording(
        role=paragraphs(*(each["content"] for each in messages if each["role"] == "system")),
        tools=[tool["function"] for tool in file["tools"]],
        exchanges=exchanges_in(messages),
        results={m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"},
    )


def replay(
    recording: Recording, perdure: Machine, model: ScriptedModel, mode: str | None, /, **keys
):
    """Runs it as the session "job", and requires that each call is made as it was recorded.

    `mode` is the context mode, or None for the default, and `keys` go into the agent file.
    `before_input` among them is called before each result, and each message but the first, with
    whether it is a message. Afterwards, `model.requests` holds all that the model was sent.
    """
    expected = deque(recording.calls)
    before_input = keys.pop("before_input", lambda _is_message: None)

    def answer(post: Post) -> Response:
        call = expected.popleft()
        assert post.path == "/" + call["function"]["name"]
        assert post.body.decode() == call["function"]["arguments"]
        before_input(False)
        return Response(recording.results[call["id"]])

    with Server(answer) as server:
        tools = {
            tool["name"]: {
                "description": tool.get("description", ""),
                "parameters": json.dumps(tool["parameters"]),
                "url": f"{server.url}/{tool['name']}",
            }
            for tool in recording.tools
        }
        agent = perdure.agent(
            tools=tools,
            role={"template": recording.role.replace("{{", r"\{{")},
            limits={"turns": UNLIMITED, "repeats": UNLIMITED} | keys.pop("limits", {}),
            context=keys.pop("context", {}) | ({"mode": mode} if mode else {}),
            **keys,
        )
        model.replies(*recording.replies)
        first, *rest = recording.exchanges
        perdure.run(agent, "-", stdin=first.message.encode())
        for exchange in rest:
            before_input(True)
            perdure.resume("-", stdin=exchange.message.encode())
    assert not expected, f"{len(expected)} calls were not made"
