"""A function's parameters as a JSON Schema, and a call's arguments as Python values."""

import inspect
import json
import re
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema

# What agent frameworks fill in themselves. Most are dataclasses, so they would have a schema.
INJECTED_NAME = re.compile(
    r"RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig|Injected[A-Z]\w*"
)
FRAMEWORK = re.compile(
    r"(agents|pydantic_ai|langchain\w*|langgraph|mcp|fastmcp|llama_index|google\.adk|crewai|strands)"
    r"(\.|$)"
)
FRAMEWORK_CONTEXT = re.compile(r"Context$|Runtime$|Store$|CallbackManager|^Depends$")


class WithoutTitles(GenerateJsonSchema):
    """A title only repeats a name, and costs tokens in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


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


def field_for(parameter: inspect.Parameter) -> tuple[Any, Any]:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"a model cannot pass the parameter {parameter} by name")
    if name := injected_type(parameter.annotation) or injected_type(parameter.default):
        raise TypeError(
            f"the parameter {parameter.name!r} is another framework's {name}, which Perdure does "
            "not fill in and a model must not choose; remove it, and pass what it holds by a "
            "closure or a context variable"
        )
    hint = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[hint, Field(alias=parameter.name)], default


class Parameters:
    def __init__(self, function: Callable[..., object]) -> None:
        given = inspect.signature(function, eval_str=True).parameters
        self.names = list(given)
        # Under aliases, since pydantic keeps names such as `json` and `_id` to itself.
        fields: dict[str, Any] = {f"p{i}": field_for(each) for i, each in enumerate(given.values())}
        try:
            self._model: type[BaseModel] = create_model(
                "arguments", __config__=ConfigDict(extra="forbid"), **fields
            )
            self.schema = self._model.model_json_schema(schema_generator=WithoutTitles)
        except PydanticUserError as error:
            raise TypeError(f"a parameter of {function!r} has no JSON Schema: {error}") from error
        del self.schema["title"]

    def read(self, arguments: object) -> dict[str, Any]:
        """Raises ValueError if they do not fit."""
        values = self._model.model_validate_json(json.dumps(arguments))
        return {name: getattr(values, f"p{i}") for i, name in enumerate(self.names)}
