"""Keeps the secrets of this process's environment out of what a program stores.

A program is replayed from its record, so it has to read back what it wrote. `hide` therefore puts a
stand-in such as "[secret BANK_TOKEN as text 5f0c2a9be1d47c36]" in the place of each value, and
`reveal` puts the value back.

A stand-in ends in a digest, and gives back only the value that it replaced. So nobody can make one
up, and whoever has learned an old key does not get its successor. Once the variable has another
value, the stand-in is outdated and stays as it is. Any other stand-in that the program writes gains
a "!" on the way in and loses it on the way out, so a copy from the record is only text.
"""

import base64
import functools
import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote

from perdure.errors import PerdureError

_START = "[secret "
_STAND_IN = re.compile(
    r"\[secret (?P<name>\w+) as (?P<part>(?:password )?)(?P<form>[a-z0-9 ]{1,12})"
    r" (?P<digest>[0-9a-f]{16})(?P<marks>!*)\]"
)

# These follow the tests by name and by password of support/secret_rule.cpp.
_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|PASS|PWD|CREDENTIALS|AUTHORIZATION|COOKIE)"
    r"(?![A-Z])|(?<![A-Z])(AUTH|PAT)$"
)
_ABOUT_A_SECRET = re.compile(
    r"_(NAME|USER|ID|URL|DOMAIN|FILE|PATH|TYPE|HEADER|PREFIX|LENGTH|LIMIT)$"
)
_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@|\b(?:password|pwd)=([^\s;&]+)", re.IGNORECASE)
_ORDINARY = re.compile(r".{0,5}|[A-Za-z-]{0,11}|[\d.]{0,11}|~?(/[\w.-]{0,19})+")


def _in_json(text: str, only_ascii: bool = False) -> str:
    return json.dumps(text, ensure_ascii=only_ascii)[1:-1]


def _in_base64(text: str, offset: int) -> str:
    """The characters that depend on nothing else, after that many bytes of a group of three."""
    data = bytes(offset) + os.fsencode(text)
    return base64.b64encode(data).decode()[(offset * 4 + 2) // 3 : len(data) * 4 // 3]


_ENCODINGS: dict[str, Callable[[str], str]] = {
    "text": str,
    "json": _in_json,
    "ascii json": lambda text: _in_json(text, True),
    "json in json": lambda text: _in_json(_in_json(text)),
    "url": lambda text: quote(os.fsencode(text), safe=""),
    "base64": lambda text: _in_base64(text, 0),
    "base64 at 1": lambda text: _in_base64(text, 1),
    "base64 at 2": lambda text: _in_base64(text, 2),
}


def _password_in(value: str) -> str:
    found = _PASSWORD.search(value)
    return unquote(found[1] or found[2]) if found else ""


def _is_secret(name: str, value: str) -> bool:
    name = name.upper()
    is_named = "WEBHOOK" in name or (_SECRET_NAME.search(name) and not _ABOUT_A_SECRET.search(name))
    return bool(_password_in(value) or (is_named and not _ORDINARY.fullmatch(value)))


@functools.cache
def _digest(name: str, text: str) -> str:
    """It is slow to make, against the guessing of passwords."""
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(text), name.encode(), 50_000, 8).hex()


def _value_of(name: str, part: str) -> str:
    value = os.environ.get(name, "").strip()
    return _password_in(value) if part else value


def _is_outdated(found: re.Match[str]) -> bool:
    text = _value_of(found["name"], found["part"])
    return bool(text) and not found["marks"] and found["digest"] != _digest(found["name"], text)


@functools.lru_cache(maxsize=1)
def _spellings(environment: tuple[tuple[str, str], ...]) -> dict[str, tuple[str, str, str]]:
    """The variable, part and form of each way to write a secret, with the longest first."""
    said = dict(environment).get("PERDURE_SECRETS", "").replace(",", " ").split()
    found: dict[str, tuple[str, str, str]] = {}
    for name, value in sorted(environment):
        if name == "PERDURE_SECRETS" or f"-{name}" in said or not re.fullmatch(r"\w+", name):
            continue
        if value.strip() and (name in said or _is_secret(name, value)):
            parts = {"": value.strip()}
            if not _ORDINARY.fullmatch(password := _password_in(value)):
                parts["password "] = password
            for part, text in parts.items():
                for form, encode in _ENCODINGS.items():
                    if len(spelling := encode(text)) >= len(text):
                        found.setdefault(spelling, (name, part, form))
    return dict(sorted(found.items(), key=lambda pair: -len(pair[0])))


def hide(value: Any) -> Any:
    """Takes text, or JSON's values. It returns text itself if there is nothing to hide."""
    spellings = _spellings(tuple(os.environ.items()))

    def replace(found: re.Match[str]) -> str:
        if found[0] not in spellings:
            return found[0] if _is_outdated(found) else found[0][:-1] + "!]"
        name, part, form = spellings[found[0]]
        return f"{_START}{name} as {part}{form} {_digest(name, _value_of(name, part))}]"

    def in_text(text: str) -> str:
        present = [re.escape(spelling) for spelling in spellings if spelling in text]
        if not present and _START not in text:
            return text
        return re.sub("|".join([_STAND_IN.pattern, *present]), replace, text)

    return _in_each_text(value, in_text)


def reveal(value: Any) -> Any:
    """Undoes `hide`. Raises PerdureError if a variable is not set."""

    def replace(found: re.Match[str]) -> str:
        if found["marks"]:
            return found[0][:-2] + "]"
        if found["form"] not in _ENCODINGS or _is_outdated(found):
            return found[0]
        if not (text := _value_of(found["name"], found["part"])):
            raise PerdureError(
                f"this session needs a secret that was not stored; set {found['name']}"
            )
        return _ENCODINGS[found["form"]](text)

    return _in_each_text(value, lambda text: _STAND_IN.sub(replace, text))


def changed_secret_in(stored: Any) -> str | None:
    """The variable of the first outdated stand-in among JSON's values."""
    outdated = filter(_is_outdated, _STAND_IN.finditer(json.dumps(stored)))
    return next((found["name"] for found in outdated), None)


def _in_each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, bytes):
        return change(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if isinstance(value, Mapping):
        return {_in_each_text(key, change): _in_each_text(it, change) for key, it in value.items()}
    if isinstance(value, list | tuple):
        items = [_in_each_text(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value
