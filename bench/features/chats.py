"""The chat endpoints. A client that sends its whole history sends a hundred times the bytes."""

import json
from typing import Any

from features.interfaces import Rest
from features.trial import ANSWER, Trial, feature

NAMED = {"X-Perdure-Session": "job"}


def words(number: int) -> str:
    return f"{number}: This sentence stands for what a person says, and is about as long."


def post(trial: Trial, path: str, body: dict[str, Any], **headers: str) -> bytes:
    assert isinstance(trial.interface, Rest)
    return trial.interface.request("POST", path, body, **headers)


def history(count: int) -> list[dict[str, str]]:
    """It ends with the user's message after `count` exchanges."""
    messages = []
    for number in range(count + 1):
        messages.append({"role": "user", "content": words(number)})
        messages.append({"role": "assistant", "content": ANSWER})
    return messages[:-1]


def chatter(trial: Trial) -> None:
    trial.agent(model={"context_window": 8000})


def complete(
    trial: Trial, count: int, headers: dict[str, str], keep: int = 0, **fields: str
) -> None:
    chatter(trial)
    with trial.timed():
        for number in range(count):
            body = {"model": "agent", "messages": history(number)[-keep:]} | fields
            post(trial, "/v1/chat/completions", body, **headers)


def long_chat(trial: Trial, count: int) -> None:
    complete(trial, count, NAMED, keep=21)


@feature(100, "rest")
def chat_trimmed(trial: Trial, count: int) -> None:
    """A chat of {} exchanges, with the session's header and the last 21 messages."""
    long_chat(trial, count)


@feature(100, "rest", most_growth=None)
def chat_named(trial: Trial, count: int) -> None:
    """The same with the whole history."""
    complete(trial, count, NAMED)


@feature(100, "rest", most_growth=None)
def chat_unnamed(trial: Trial, count: int) -> None:
    """The same with the whole history, and no header."""
    complete(trial, count, {})


@feature(100, "rest")
def chat_edit(trial: Trial, count: int) -> None:
    """An edit of its last message."""
    trial.restore(long_chat, count)
    messages = [*history(count - 1)[:-1], {"role": "user", "content": "Something else."}]
    with trial.timed():
        post(trial, "/v1/chat/completions", {"model": "agent", "messages": messages}, **NAMED)


@feature(50, "rest")
def responses(trial: Trial, count: int) -> None:
    """{} Responses, by `previous_response_id`."""
    chatter(trial)
    previous = None
    with trial.timed():
        for number in range(count):
            body = {"model": "agent", "input": words(number), "previous_response_id": previous}
            previous = json.loads(post(trial, "/v1/responses", body))["id"]


@feature(50, "rest")
def ui_messages(trial: Trial, count: int) -> None:
    """{} exchanges by Vercel's UI messages."""
    chatter(trial)
    with trial.timed():
        for number in range(count):
            parts = [{"type": "text", "text": words(number)}]
            message = {"id": f"m{number}", "role": "user", "parts": parts}
            post(trial, "/v1/ui/agent", {"id": "job", "messages": [message]})


@feature(50, "rest")
def ag_ui(trial: Trial, count: int) -> None:
    """{} exchanges by AG-UI."""
    chatter(trial)
    with trial.timed():
        for number in range(count):
            message = {"id": f"m{number}", "role": "user", "content": words(number)}
            body = {"threadId": "job", "runId": f"r{number}", "messages": [message]}
            post(trial, "/v1/ag-ui/agent", body)
