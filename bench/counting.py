"""Counts requests as a provider would, with OpenAI's tiktoken and none of Perdure's code."""

import base64
import functools
import importlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

tiktoken = importlib.import_module("tiktoken")
public = importlib.import_module("tiktoken_ext.openai_public")

Tokens = tuple[int, ...]

WORD = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_./@#-]+[A-Za-z0-9_]")
ID_PATH_OR_NUMBER = re.compile(r"[0-9/@]|\.[A-Za-z]{1,4}$|^[A-Z]{5,}$")
# Mostly line numbers, and code such as f.read or s/old/new that looks like a path.
GUESSABLE = re.compile(r"^[0-9]{3}$|^[a-z][./]")
CODE_NAME = re.compile(r"_|[a-z][A-Z]")


class Counter:
    def __init__(self, vocabulary: Path) -> None:
        pairs = map(bytes.split, vocabulary.read_bytes().splitlines())
        ranks = {base64.b64decode(token): int(rank) for token, rank in pairs}
        # tiktoken's own definition of the encoding, with this file in place of its download.
        with mock.patch.object(public, "load_tiktoken_bpe", return_value=ranks):
            self.encoding = tiktoken.Encoding(**getattr(public, vocabulary.stem)())
        self.encode = functools.lru_cache(maxsize=4096)(self.encode_once)

    def encode_once(self, text: str) -> Tokens:
        return tuple(self.encoding.encode_ordinary(text))

    def parts(self, request: dict[str, Any]) -> list[Tokens]:
        """The tools, then each message, with negative numbers for a chat template's markers."""
        tools = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in request.get("tools", []))
        parts = [self.encode(tools)]
        for message in request["messages"]:
            part = (-1, *self.encode(message["role"]), -2, *self.encode(message["content"] or ""))
            for call in message.get("tool_calls", []):
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                part += (-3, *self.encode(name), -2, *self.encode(arguments), -4)
            parts.append((*part, -5))
        return parts

    def output(self, text: str | None, calls: list[dict[str, Any]]) -> int:
        """Of a reply."""
        texts = [call["function"][key] for call in calls for key in ["name", "arguments"]]
        return sum(len(self.encode(each)) for each in [text or "", *texts])

    def size(self, request: dict[str, Any]) -> int:
        return sum(map(len, self.parts(request)))


def shared_prefix(last: list[Tokens], parts: list[Tokens]) -> tuple[int, int]:
    """How many tokens two requests share: token by token, and in whole messages."""
    whole = 0
    for before, now in zip(last, parts, strict=False):
        if before != now:
            differing = (i for i, (a, b) in enumerate(zip(before, now, strict=False)) if a != b)
            return whole + next(differing, 0), whole
        whole += len(now)
    return whole, whole


def values_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from values_in(item)
    else:
        yield str(value)


def argument_text(call: dict[str, Any]) -> str:
    """Without JSON's escapes, which would join the n of a line break to the word after it."""
    return "\n".join(values_in(json.loads(call["function"]["arguments"])))


def message_text(message: dict[str, Any]) -> str:
    return "\n".join([message["content"] or "", *map(argument_text, message.get("tool_calls", []))])


def words_in(text: str) -> set[str]:
    return set(WORD.findall(text))
