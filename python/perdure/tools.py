"""Python functions as tools."""

import enum
import functools
import inspect
import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Final, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack, overload

from perdure.schema import Parameters

P = ParamSpec("P")
R = TypeVar("R")
Effect = Literal["none", "idempotent", "once"]


class Verdict(enum.Enum):
    NOT_HAPPENED = enum.auto()


# Not None, which a check also returns when it merely falls off its end.
NOT_HAPPENED: Final = Verdict.NOT_HAPPENED


@dataclass(frozen=True)
class CurrentCall:
    id: str  # The same for every attempt and check, and unique across sessions.
    session: str
    user: str | None = None  # The session's, as its caller gave it. No model can choose it.


CURRENT_CALL: ContextVar[CurrentCall] = ContextVar("perdure_call")


def current_call() -> CurrentCall:
    """The call that the running tool or check is for."""
    if (call := CURRENT_CALL.get(None)) is None:
        raise LookupError(
            "current_call() works only in a tool or a check that a session has called"
        )
    return call


class Rules(TypedDict, total=False):
    name: str
    description: str
    effect: Effect
    check: Callable[..., object]
    key: Sequence[str]
    approval: bool
    timeout: float


class Tool(Generic[P, R]):
    """A function with its rules. Calling it calls the function, and no session is involved."""

    def __init__(self, function: Callable[P, R], /, **rules: Unpack[Rules]) -> None:
        if unknown := rules.keys() - Rules.__optional_keys__:
            raise TypeError(f"a tool has no setting named {', '.join(sorted(unknown))}")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a tool returns its result; calling a generator would do nothing")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.parameters = Parameters(function)
        self.name: str = rules.get("name") or str(getattr(function, "__name__", ""))
        self.description = rules.get("description", inspect.getdoc(function) or "")
        self.effect = rules.get("effect", "once")
        self.check = rules.get("check")
        key = rules.get("key", ())
        self.key = [key] if isinstance(key, str) else list(key)
        self.approval = rules.get("approval", False)
        self.timeout = rules.get("timeout", 120)
        self._refuse_mistakes()

    def _refuse_mistakes(self) -> None:
        """Now, since a check or a key is otherwise first used after a crash."""
        names = self.parameters.names
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ValueError(f"give {self.name!r} a name of 1 to 64 ASCII letters, digits, _ and -")
        if self.effect not in ("none", "idempotent", "once"):
            raise ValueError(f"the effect of {self.name} must be 'none', 'idempotent' or 'once'")
        if strange := [name for name in self.key if name not in names]:
            raise ValueError(f"the key {strange[0]!r} is not a parameter of {self.name}")
        if self.check is not None:
            try:
                inspect.signature(self.check).bind(**dict.fromkeys(names))
            except TypeError as error:
                raise TypeError(
                    f"the check of {self.name} must take its arguments: {error}"
                ) from None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def declaration(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters.schema,
            "effect": self.effect,
            "key": self.key,
            "approval": self.approval,
            "check": self.check is not None,
            "timeout": self.timeout,
        }


@overload
def tool(function: Callable[P, R], /, **rules: Unpack[Rules]) -> Tool[P, R]: ...
@overload
def tool(**rules: Unpack[Rules]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **rules: Unpack[Rules]) -> Any:
    """Makes a tool of a plain or async function. Its hints and docstring describe it to the model.

    `effect` says what a second run would do: nothing ("none"), the same ("idempotent"), or harm
    ("once", the default). `check` gets the arguments of an interrupted call, and returns its
    result or NOT_HAPPENED. `key` names the parameters that make two calls the same effect.
    """
    return functools.partial(Tool, **rules) if function is None else Tool(function, **rules)
