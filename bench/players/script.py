"""What a user, a model and the tools say in one session."""

from typing import Any, TypedDict


class Call(TypedDict):
    id: str
    name: str
    arguments: str
    result: str


class Reply(TypedDict):
    text: str
    calls: list[Call]


class Exchange(TypedDict):
    message: str
    replies: list[Reply]  # Only the last has no calls.


class Script(TypedDict):
    name: str
    role: str
    tools: list[dict[str, Any]]  # Each has a name, a description, parameters, and maybe an effect.
    exchanges: list[Exchange]


def replies_of(*scripts: Script) -> list[Reply]:
    return [reply for each in scripts for part in each["exchanges"] for reply in part["replies"]]


def calls_of(*scripts: Script) -> list[Call]:
    return [call for reply in replies_of(*scripts) for call in reply["calls"]]
