"""Python functions as tools."""

import enum
import functools
import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import (
    Any,
    Final,
    Generic,
    Literal,
    ParamSpec,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)

from perdure.schema import Binding, Parameters, is_context, parameters_of

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., object])
Effect = Literal["none", "idempotent", "once"]


class Verdict(enum.Enum):
    NOT_HAPPENED = enum.auto()


# Not None, which a check also returns when it merely falls off its end.
NOT_HAPPENED: Final = Verdict.NOT_HAPPENED


class Rules(TypedDict, total=False):
    name: str
    description: str
    effect: Effect
    check: Callable[..., object]
    key: Sequence[str]
    approval: bool | Callable[..., object] | Mapping[str, Any]
    approval_deadline: float | str
    timeout: float


def rules(**given: Unpack[Rules]) -> Callable[[F], F]:
    """Gives rules to a function that is another framework's tool. It goes under that framework's
    decorator, and leaves the function as it is."""

    def mark(function: F) -> F:
        if not inspect.isfunction(function):
            raise TypeError("put @perdure.rules directly above `def`, under the other decorators")
        Policy(function.__name__, inspect.signature(function).parameters.keys() | {"ctx"}, **given)
        function.__dict__["_perdure_rules"] = given
        return function

    return mark


def rules_of(function: object) -> Rules:
    """Those that `rules` gave it, also through wrappers and as a bound method."""
    while isinstance(function, functools.partial):
        function = function.func
    return cast(Rules, dict(getattr(function, "_perdure_rules", {})))


class Policy:
    """The rules of one tool. `arguments` has the names of its parameters, if they are known.

    Mistakes are refused now, since a check or a key is otherwise first used after a crash.
    """

    def __init__(
        self, name: str, arguments: Collection[str] | None, /, **rules: Unpack[Rules]
    ) -> None:
        if unknown := rules.keys() - Rules.__optional_keys__:
            raise TypeError(f"a tool has no setting named {', '.join(sorted(unknown))}")
        self.name = name
        self.effect = rules.get("effect", "once")
        key = rules.get("key", ())
        self.key = [key] if isinstance(key, str) else list(key)
        self.approval = rules.get("approval", False)
        self.approval_deadline = rules.get("approval_deadline")
        self.timeout = rules.get("timeout", 120)
        self._arguments = arguments
        self.check = self._binding("check", rules.get("check"))
        self.review = self._binding("approval", self.approval if callable(self.approval) else None)
        if self.effect not in ("none", "idempotent", "once"):
            raise ValueError(f"the effect of {name} must be 'none', 'idempotent' or 'once'")
        if strange := [
            each for each in self.key if arguments is not None and each not in arguments
        ]:
            raise ValueError(f"the key {strange[0]!r} is not a parameter of {name}")
        if not (self.review or isinstance(self.approval, bool | Mapping)):
            raise TypeError(f"the approval of {name} must be a bool, a function or a condition")

    def _binding(self, role: str, function: Callable[..., object] | None) -> Binding | None:
        try:
            return None if function is None else Binding(function, self._arguments)
        except TypeError as error:
            raise TypeError(f"the {role} of {self.name} must take its arguments: {error}") from None

    def read(self, arguments: Any) -> dict[str, Any]:
        """A call's stored arguments, as its functions get them."""
        return dict(arguments)

    def declaration(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "effect": self.effect,
            "key": self.key,
            "approval": False if self.review else self.approval,
            "approval_deadline": self.approval_deadline,
            "review": self.review is not None,
            "check": self.check is not None,
            "timeout": self.timeout,
        }


class Tool(Policy, Generic[P, R]):
    """A function with its rules. Calling it calls the function, and no session is involved."""

    def __init__(self, function: Callable[P, R], /, **rules: Unpack[Rules]) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a tool returns its result; calling a generator would do nothing")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.parameters = Parameters(function)
        name = rules.get("name") or str(getattr(function, "__name__", ""))
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise ValueError(f"give {name!r} a name of 1 to 64 ASCII letters, digits, _ and -")
        super().__init__(name, self.parameters.names, **rules)
        self.description = rules.get("description", inspect.getdoc(function) or "")
        self.body = Binding(function, self.parameters.names)
        self._is_faked = False

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if not self._is_faked:
            return self.function(*args, **kwargs)
        call = inspect.signature(self.function).bind(*args, **kwargs)
        call.apply_defaults()
        contexts = [call.arguments[e.name] for e in parameters_of(self.function) if is_context(e)]
        values = {name: call.arguments[name] for name in self.parameters.names}
        return cast(R, self.body.bind_to(values, next(iter(contexts), None))())

    @contextmanager
    def faked(
        self, function: Callable[..., object], *, check: Callable[..., object] | None = None
    ) -> Iterator[None]:
        """Has `function` run in this tool's place, wherever this process calls it.

        The schema and the rules stay. The real check does not run either: without `check`, an
        interrupted call is left in doubt.
        """
        real = self.body, self.check, self._is_faked
        fakes = self._binding("fake", function), self._binding("check", check)
        self.body, self.check, self._is_faked = cast(Binding, fakes[0]), fakes[1], True
        try:
            yield
        finally:
            self.body, self.check, self._is_faked = real

    def read(self, arguments: Any) -> dict[str, Any]:
        return self.parameters.read(arguments)

    def declaration(self) -> dict[str, Any]:
        return super().declaration() | {
            "description": self.description,
            "parameters": self.parameters.schema,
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
    `approval` can be a function of the arguments, which says whether a call needs a person.
    """
    return functools.partial(Tool, **rules) if function is None else Tool(function, **rules)
