"""A function's parameters as a JSON Schema, and a call's arguments as Python values."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema

from perdure.context import Context, current_context

# What agent frameworks fill in themselves. Most are dataclasses, so they would have a schema.
INJECTED_NAME = re.compile(
    r"RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig|Injected[A-Z]\w*"
)
FRAMEWORK = re.compile(
    r"(agents|pydantic_ai|langchain\w*|langgraph|mcp|fastmcp|llama_index|google\.adk|crewai|strands"
    r"|perdure|fastapi)(\.|$)"
)
FRAMEWORK_CONTEXT = re.compile(r"Context$|Runtime$|Store$|CallbackManager|^Depends$")
CONTEXT_HINT = re.compile(r"(?P<head>(\w+\.)*Context)\[.*\]", re.DOTALL)


class WithoutTitles(GenerateJsonSchema):
    """A title only repeats a name, and costs tokens in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class ParameterSchema(WithoutTitles):
    """Refuses a context that is deep in a parameter, such as a field of its class."""

    def generate_inner(self, schema: Any) -> Any:
        if name := injected_type(schema.get("cls")):
            raise TypeError(f"a parameter holds a {name}, which a model must not choose")
        return super().generate_inner(schema)


def injected_type(hint: Any, depth: int = 0) -> str | None:
    """The name of another framework's context in `hint`, under any union, alias or annotation."""
    origin = get_origin(hint) or hint
    for kind in (origin if isinstance(origin, type) else type(origin)).__mro__:
        name = kind.__name__.partition("[")[0]
        if INJECTED_NAME.fullmatch(name) or (
            FRAMEWORK.match(kind.__module__) and FRAMEWORK_CONTEXT.search(name)
        ):
            return name
    inner = [*get_args(hint), *([origin.__value__] if hasattr(origin, "__value__") else [])]
    # An alias can refer to itself.
    names = (injected_type(each, depth + 1) for each in inner if depth < 6)
    return next(filter(None, names), None)


def is_context(parameter: inspect.Parameter) -> bool:
    """Whether it takes our Context: by its type, or by its name if it has none."""
    hint = parameter.annotation
    if hint is parameter.empty:
        return parameter.name == "ctx"
    if get_origin(hint) in (Annotated, Union, UnionType):
        return any(is_context(parameter.replace(annotation=each)) for each in get_args(hint))
    return (get_origin(hint) or hint) is Context


def parameters_of(function: Callable[..., object]) -> list[inspect.Parameter]:
    """Those that are left to fill in. What `functools.partial` has bound stays as it is."""
    bound: set[str] = set()
    inner = inspect.unwrap(function)
    while isinstance(inner, functools.partial):
        bound |= inner.keywords.keys()
        inner = inspect.unwrap(inner.func)
    names = getattr(inner, "__globals__", None) or vars(inspect.getmodule(inner) or inspect)

    def resolved(parameter: inspect.Parameter) -> inspect.Parameter:
        hint = parameter.annotation
        if isinstance(hint, str):
            # The type of the dependencies may be imported only for type checkers.
            context = CONTEXT_HINT.fullmatch(hint)
            with suppress(NameError):  # So may others, which matters only for a schema.
                hint = eval(context["head"] if context else hint, names)
        return parameter.replace(annotation=hint)

    given = inspect.signature(function).parameters.values()
    return [resolved(each) for each in given if each.name not in bound]


class Binding:
    """Calls a function with those of a call's arguments that it names, and a Context if it takes
    one. `arguments` has the names of all, or is None if they are not known beforehand."""

    def __init__(self, function: Callable[..., object], arguments: Collection[str] | None) -> None:
        given = parameters_of(function)
        self._function = function
        self._takes_all = any(each.kind is each.VAR_KEYWORD for each in given)
        given = [each for each in given if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        self._contexts = [
            e.name for e in given if is_context(e) and e.name not in (arguments or ())
        ]
        self._names = {each.name for each in given}.difference(self._contexts)
        for each in given:
            is_known = arguments is None or each.name in (*arguments, *self._contexts)
            if each.default is each.empty and (each.kind is each.POSITIONAL_ONLY or not is_known):
                raise TypeError(f"no argument can be passed by the name {each.name!r}")

    async def bind(self, values: Mapping[str, Any]) -> Callable[[], object]:
        """Raises whatever opening the session's dependencies does."""
        return self.bind_to(values, await current_context() if self._contexts else None)

    def bind_to(self, values: Mapping[str, Any], context: object) -> Callable[[], object]:
        named = {name: values[name] for name in values if self._takes_all or name in self._names}
        return functools.partial(self._function, **named | dict.fromkeys(self._contexts, context))


def field_for(parameter: inspect.Parameter) -> tuple[Any, Any]:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"a model cannot pass the parameter {parameter} by name")
    if parameter.name in ("self", "cls") and parameter.annotation is parameter.empty:
        raise TypeError(
            f"a model must not choose {parameter.name!r}; make the tool of a bound method, as in "
            "perdure.tool(shop.refund)"
        )
    if name := injected_type(parameter.annotation) or injected_type(parameter.default):
        raise TypeError(
            f"the parameter {parameter.name!r} is another framework's {name}, which Perdure does "
            "not fill in and a model must not choose; take a perdure.Context in its place"
        )
    hint = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[hint, Field(alias=parameter.name)], default


class Parameters:
    """Those of a function that a model chooses."""

    def __init__(self, function: Callable[..., object]) -> None:
        given = [each for each in parameters_of(function) if not is_context(each)]
        self.names = [each.name for each in given]
        # Under aliases, since pydantic keeps names such as `json` and `_id` to itself.
        fields: dict[str, Any] = {f"p{i}": field_for(each) for i, each in enumerate(given)}
        try:
            self._model: type[BaseModel] = create_model(
                "arguments", __config__=ConfigDict(extra="forbid"), **fields
            )
            self.schema = self._model.model_json_schema(schema_generator=ParameterSchema)
        except PydanticUserError as error:
            raise TypeError(f"a parameter of {function!r} has no JSON Schema: {error}") from error
        del self.schema["title"]

    def read(self, arguments: object) -> dict[str, Any]:
        """Raises ValueError if they do not fit."""
        values = self._model.model_validate_json(json.dumps(arguments))
        return {name: getattr(values, f"p{i}") for i, name in enumerate(self.names)}
