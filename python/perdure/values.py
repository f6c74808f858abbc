"""Python values and exceptions as JSON, so that they come back with their types.

Plain JSON stays as it is. Anything else is an object with its kind under "$". Reading imports
nothing and calls no constructor of the program's, since a session can come from another machine.
"""

import base64
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import json
import math
import pathlib
import sys
import uuid
import zoneinfo
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

MAX_CHARACTERS = 5_000_000


class MissingClassError(LookupError):
    """A stored value is of a class that this program no longer has."""


def _moment(value: Any) -> list[Any]:
    return [value.isoformat(), getattr(value.tzinfo, "key", None), value.fold]


def _from_moment(kind: Any) -> Callable[[Any], Any]:
    def read(parts: list[Any]) -> Any:
        value = kind.fromisoformat(parts[0]).replace(fold=parts[2])
        return value.replace(tzinfo=zoneinfo.ZoneInfo(parts[1])) if parts[1] else value

    return read


def _pairs(value: Any) -> list[list[Any]]:
    return [list(pair) for pair in value.items()]


def _base64(value: Any) -> str:
    return base64.b64encode(value).decode()


# How to write and to read each type of the standard library.
_STANDARD: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    tuple: (list, tuple),
    set: (list, set),
    frozenset: (list, frozenset),
    dict: (_pairs, dict),
    float: (repr, float),
    complex: (repr, complex),
    bytes: (_base64, base64.b64decode),
    bytearray: (_base64, lambda text: bytearray(base64.b64decode(text))),
    range: (lambda span: [span.start, span.stop, span.step], lambda parts: range(*parts)),
    collections.deque: (lambda d: [list(d), d.maxlen], lambda parts: collections.deque(*parts)),
    collections.OrderedDict: (_pairs, collections.OrderedDict),
    collections.Counter: (_pairs, lambda pairs: collections.Counter(dict(pairs))),
    datetime.datetime: (_moment, _from_moment(datetime.datetime)),
    datetime.time: (_moment, _from_moment(datetime.time)),
    datetime.date: (str, datetime.date.fromisoformat),
    datetime.timedelta: (
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    decimal.Decimal: (str, decimal.Decimal),
    fractions.Fraction: (str, fractions.Fraction),
    uuid.UUID: (str, uuid.UUID),
    pathlib.PosixPath: (str, pathlib.PosixPath),
    pathlib.PurePosixPath: (str, pathlib.PurePosixPath),
}
_READERS = {kind.__name__: read for kind, (_, read) in _STANDARD.items()}

_classes: dict[str, type] = {}  # By name: those that were written, or were hard to find.


def _name_of(kind: type) -> str:
    name = f"{kind.__module__}:{kind.__qualname__}"
    _classes[name] = kind
    return name


def _class_named(name: str) -> Any:
    """A class inside a function has no path, and a script's module is `__main__` only when run."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        return found
    if name not in _classes:
        every: dict[int, type] = {}
        pending: list[type] = [object]
        while pending:
            below: list[type] = type.__subclasses__(pending.pop())
            fresh = [kind for kind in below if id(kind) not in every]
            every |= {id(kind): kind for kind in fresh}
            pending += fresh
        alike = [kind for kind in every.values() if kind.__qualname__ == path]
        exact = [kind for kind in alike if kind.__module__ == module]
        scripts = [kind for kind in alike if "__main__" in (module, kind.__module__)]
        if not exact and len(scripts) != 1:
            raise MissingClassError(f"it needs the class {module}.{path}, which is not imported")
        _classes[name] = (exact or scripts)[-1]
    return _classes[name]


def _is_plain_class(kind: type) -> bool:
    """Whether its attributes are all that there is to an instance."""
    return dataclasses.is_dataclass(kind) or not any(
        base.__module__.partition(".")[0] in sys.stdlib_module_names - {"abc", "typing"}
        or vars(base).get("__slots__")
        or vars(base).keys() & {"__del__", "__new__", "__reduce__", "__getstate__"}
        for base in kind.__mro__[:-1]
    )


def _state_of(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, BaseModel):
        given = value.model_fields_set
        more = {
            "@set": None if given == vars(value).keys() else sorted(given),
            "@extra": value.__pydantic_extra__,
            "@private": value.__pydantic_private__,
        }
        return vars(value) | {name: part for name, part in more.items() if part is not None}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(value)
    if not _is_plain_class(type(value)):
        raise TypeError(f"a {type(value).__qualname__} cannot be stored")
    names = [each.name for each in dataclasses.fields(value)] if _is_dataclass(value) else []
    return {name: getattr(value, name) for name in names} | getattr(value, "__dict__", {})


def _is_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value))


def _instance(kind: Any, state: Any) -> Any:
    if issubclass(kind, enum.Enum):
        return kind(state)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return tuple.__new__(kind, state)
    if not issubclass(kind, BaseModel) and not _is_plain_class(kind):
        raise MissingClassError(f"the class {kind.__qualname__} can no longer be stored")
    value = object.__new__(kind)
    if issubclass(kind, BaseModel):
        fields = {name: part for name, part in state.items() if not name.startswith("@")}
        state = {
            "__dict__": fields,
            "__pydantic_fields_set__": set(state.get("@set", fields)),
            "__pydantic_extra__": state.get("@extra"),
            "__pydantic_private__": state.get("@private"),
        }
    for name, part in state.items():
        object.__setattr__(value, name, part)
    return value


def _write(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [_write(item) for item in value]
    if kind is dict and all(type(name) is str and name != "$" for name in value):
        return {name: _write(item) for name, item in value.items()}
    if kind is collections.defaultdict:  # Its factory is code.
        return _write(dict(value))
    if kind in _STANDARD:
        return {"$": kind.__name__, "value": _write(_STANDARD[kind][0](value))}
    return {"$": _name_of(kind), "value": _write(_state_of(value))}


def _read(members: dict[str, Any]) -> Any:
    kind = members.get("$")
    if not isinstance(kind, str) or members.keys() != {"$", "value"}:
        return members
    if kind == "lost":
        raise TypeError(members["value"])
    if kind in _READERS:
        return _READERS[kind](members["value"])
    return _instance(_class_named(kind), members["value"])


def _dump(data: Any) -> str:
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"it has {len(text)} characters as JSON, and the limit is {MAX_CHARACTERS}"
        )
    return text.encode(errors="backslashreplace").decode()  # JSON's escape for a lone surrogate.


def encode_strictly(value: object) -> str:
    return _dump(_write(value))


def encode(value: object) -> str:
    """Never refuses, since the function has acted by now. What cannot be kept makes `decode` raise
    TypeError."""
    try:
        return encode_strictly(value)
    except Exception as error:
        return _dump({"$": "lost", "value": f"the call succeeded, but its result is lost: {error}"})


def decode(text: str) -> Any:
    """A person who settles a call may give plain text, or nothing."""
    try:
        return json.loads(text, object_hook=_read)
    except json.JSONDecodeError:
        return text or None


def plain(text: str) -> Any:
    """For JSON from outside, such as a signal's, which names no class whatever it holds."""
    return json.loads(text) if text else None


def _kept(value: object, otherwise: object) -> Any:
    try:
        return _write(value)
    except Exception:
        return otherwise


def encode_error(error: BaseException) -> str:
    """Text for people, and then one line of JSON. An attribute that cannot be kept becomes None."""
    arguments = error.__reduce__()[1] if isinstance(error, OSError) else error.args
    data = {
        "classes": [_name_of(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)],
        "message": str(error)[:10_000],
        "args": [_kept(each, repr(each)) for each in arguments],
        "state": {name: _kept(part, None) for name, part in vars(error).items()},
    }
    head = f"{type(error).__name__}: {data['message']}\n".encode(errors="replace").decode()
    try:
        return head + _dump(data)
    except ValueError:
        return head + _dump(data | {"args": [data["message"]], "state": {}})


def decode_error(text: str) -> Exception | None:
    """Nothing if no exception was stored. A class that cannot be made gives way to its base."""
    data = decode(text.rpartition("\n")[2])
    if not isinstance(data, dict) or data.keys() != {"classes", "message", "args", "state"}:
        return None
    for name in data["classes"]:
        kind = _class_named(name)
        builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        for arguments in (data["args"], [data["message"]]):
            with suppress(Exception):
                error = builtin.__new__(kind, *arguments)
                builtin.__init__(error, *arguments)
                vars(error).update(data["state"])
                if isinstance(error, Exception) and str(error) is not None:
                    return error
    return None
