"""Checks a request against the types of its provider's official SDK, unknown fields included.

The SDKs take seconds to import, so that waits until a request needs one.
"""

import collections.abc
import importlib
import types
import typing
from functools import cache

from harness.models.strict import RejectedError, require

REQUESTS = {
    "anthropic": ("anthropic.types.message_create_params", "MessageCreateParams"),
    "openai-responses": ("openai.types.responses.response_create_params", "ResponseCreateParams"),
    "openai-chat": ("openai.types.chat.completion_create_params", "CompletionCreateParams"),
}


@cache
def fields_of(kind) -> tuple[dict, set]:
    """The type of each field, and the names of the required ones."""
    hints = typing.get_type_hints(kind, include_extras=True)
    required = {name for name, hint in hints.items() if typing.get_origin(hint) is typing.Required}
    return hints, required


def check_object(value, kind, where: str):
    require(isinstance(value, dict), f"{where} must be an object")
    hints, required = fields_of(kind)
    # The tags come first, so that a union's other members are ruled out at once.
    for name in sorted(value, key=lambda name: name not in ("type", "role", "stream")):
        require(name in hints, f"{where}.{name} is unknown to {kind.__name__}")
        check(value[name], hints[name], f"{where}.{name}")
    require(required <= value.keys(), f"{where} lacks {required - value.keys()}")


def check_union(value, members, where: str):
    faults = []
    for member in members:
        try:
            return check(value, member, where)
        except RejectedError as fault:
            faults.append(str(fault))
    raise RejectedError(max(faults, key=lambda fault: (".type " not in fault, fault.find(" "))))


def check(value, kind, where: str):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        check(value, arguments[0], where)
    elif origin in (typing.Union, types.UnionType):
        check_union(value, arguments, where)
    elif origin is typing.Literal:
        require(value in arguments, f"{where} cannot be {value!r}")
    elif origin in (dict, collections.abc.Mapping):
        require(isinstance(value, dict), f"{where} must be an object")
        for name, item in value.items():
            check(item, arguments[1], f"{where}.{name}")
    elif origin is not None:
        require(isinstance(value, list), f"{where} must be a list")
        for index, item in enumerate(value):
            check(item, arguments[0], f"{where}[{index}]")
    elif hasattr(kind, "__total__"):
        check_object(value, kind, where)
    elif kind is not object:
        allowed = (int, float) if kind is float else (kind,)
        require(type(value) in allowed, f"{where} must be {kind}")


def validate(provider: str, request: dict):
    """Raises RejectedError, with the place of the fault."""
    module, name = REQUESTS[provider]
    if provider == "anthropic":
        # The SDK's MIGRATION.md: these left its types, and the API takes them for older models.
        request = {key: request[key] for key in request.keys() - {"temperature", "top_p"}}
    check(request, getattr(importlib.import_module(module), name), "request")
