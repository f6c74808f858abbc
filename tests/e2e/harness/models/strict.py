"""The rules for a Chat Completions request: those of all the strict providers together."""

import json
import re
from itertools import pairwise

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
CALL_ID = re.compile(r"[A-Za-z0-9]{9}")
MOST = 128  # Tools in a request, and calls in a message.


class RejectedError(Exception):
    pass


def require(holds, rule):
    if not holds:
        raise RejectedError(rule)


def parse(text: str, what: str):
    """Python's parser alone would let NaN and half a surrogate pair through."""
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError as error:
        raise RejectedError(f"{what} must be valid JSON: {error}") from error
    return value


def check_tools(tools):
    names = [tool["function"]["name"] for tool in tools]
    require(0 < len(names) <= MOST, f"there must be 1 to {MOST} tools")
    require(all(map(NAME.fullmatch, names)), f"a tool's name is invalid: {names}")
    require(len(set(names)) == len(names), "the names of tools must differ")


def check_roles(messages):
    roles = [message["role"] for message in messages]
    roles = roles[1:] if roles[:1] == ["system"] else roles
    require(set(roles) <= {"user", "assistant", "tool"}, "a system message must be the first")
    require(roles[:1] == ["user"], "the conversation must start with a user message")
    require(all(a != b or a == "tool" for a, b in pairwise(roles)), "roles must alternate")
    require(roles[-1] != "assistant", "the last message must not be the assistant's")


def check_content(message):
    if "tool_calls" in message:
        require(0 < len(message["tool_calls"]) <= MOST, f"there must be 1 to {MOST} calls")
    else:
        content = message["content"] or ""
        if isinstance(content, list):
            content = "".join(part.get("text", part["type"]) for part in content)
        require(content if message["role"] == "tool" else content.strip(), "a message is empty")


def check_call(call):
    require(CALL_ID.fullmatch(call["id"]), f"the id {call['id']!r} is invalid")
    require(NAME.fullmatch(call["function"]["name"]), f"the name in {call} is invalid")
    arguments = parse(call["function"]["arguments"], "past arguments")
    require(isinstance(arguments, dict), "past arguments must be an object")


def check_pairing(messages):
    seen, unanswered = set(), []
    for message in messages:
        if message["role"] == "tool":
            require(unanswered[:1] == [message["tool_call_id"]], "a result is out of place")
            del unanswered[0]
        else:
            require(not unanswered, "a call has no result")
        for call in message.get("tool_calls", []):
            check_call(call)
            require(call["id"] not in seen, "the ids of calls must differ")
            seen.add(call["id"])
            unanswered.append(call["id"])
    require(not unanswered, "a call has no result")


def accept(body: bytes) -> dict:
    """Returns the parsed request, or raises RejectedError with the rule that it breaks."""
    try:
        request = parse(body.decode(), "the request")
    except UnicodeDecodeError as error:
        raise RejectedError("the request must be UTF-8") from error
    require(request.get("model"), "the request must name a model")
    if "tools" in request:
        check_tools(request["tools"])
    check_roles(request["messages"])
    for message in request["messages"]:
        check_content(message)
    check_pairing(request["messages"])
    return request
