"""An agent: its definition, and the functions that this program adds to it."""

import copy
import hashlib
import os
import tempfile
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import PydanticUserError, TypeAdapter

from perdure.context import OpenDeps
from perdure.errors import AGENTS_BY_FILE, BadInputError
from perdure.folders import state_folder
from perdure.schema import WithoutTitles
from perdure.tools import Tool

Tools = Iterable[Tool[..., Any]]


def plain(value: Any) -> Any:
    """As TOML can hold it. Paths become absolute, as the file is not where the program runs."""
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def by_name(tools: Tools) -> dict[str, Tool[..., Any]]:
    named: dict[str, Tool[..., Any]] = {}
    for tool in tools:
        if not isinstance(tool, Tool):
            raise TypeError(f"{tool!r} is not a tool; decorate it with @perdure.tool")
        if named.setdefault(tool.name, tool) is not tool:
            raise ValueError(f"two tools are named {tool.name}")
    return named


def stored(text: str) -> Path:
    """The file is named by its content: a server watches it, so it must never change."""
    path = state_folder("agents") / f"{hashlib.sha256(text.encode()).hexdigest()[:32]}.toml"
    if not path.exists() or path.read_bytes() != text.encode():
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(text.encode())
        os.replace(draft.name, path)
    return path


class Agent:
    """`model` is a name or the `[model]` table, and `role` a template or the `[role]` table.

    `answer` is the type of the final answer, or the `[answer]` table. `deps` makes a session's
    dependencies from its user. Further arguments are the agent file's other top-level keys.
    """

    name: str
    tools: dict[str, Tool[..., Any]]
    deps: OpenDeps | None
    _source: str | Path | None  # TOML, a file, or nothing if only a server has it.

    def __init__(
        self,
        name: str,
        *,
        model: str | Mapping[str, Any] | None = None,
        role: str | Mapping[str, Any] | None = None,
        tools: Tools = (),
        answer: Any = None,
        deps: OpenDeps | None = None,
        workspace: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        self.name = name
        self.tools, self.deps = {}, None
        self.answer_type: Any = None
        self._answer_schema: dict[str, Any] | None = None
        self._source = tomli_w.dumps({"name": name})
        self._set(model=model, role=role, tools=tools, answer=answer, deps=deps)
        self._set(workspace=workspace, **settings)

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        tools: Tools = (),
        answer: Any = None,
        deps: OpenDeps | None = None,
    ) -> Self:
        file = Path(path).absolute()
        try:
            name = tomllib.loads(file.read_text("utf-8-sig")).get("name", file.stem)
        except (OSError, ValueError) as error:
            raise BadInputError(f"cannot read the agent file {path}: {error}") from error
        agent = cls(name)
        agent._source = file
        return agent.replace(tools=tools, answer=answer, deps=deps)

    @classmethod
    def served(
        cls, name: str, *, tools: Tools = (), answer: Any = None, deps: OpenDeps | None = None
    ) -> Self:
        """One of the agents of the server at a client's `url`."""
        agent = cls(name)
        agent._source = None
        return agent.replace(tools=tools, answer=answer, deps=deps)

    def replace(self, **arguments: Any) -> Self:
        """A copy with other arguments, such as a test's `model` and `deps`."""
        if "name" in arguments:
            raise TypeError("a copy of an agent keeps its name")
        agent = copy.copy(self)
        agent._set(**arguments)
        return agent

    def _set(self, **keys: Any) -> None:
        self.tools = by_name(keys.pop("tools", self.tools.values()))
        self.deps = keys.pop("deps", self.deps)
        if not (self.deps is None or callable(self.deps)):
            raise TypeError("`deps` is a function of the user, since they are made anew on resume")
        if "answer" in keys:
            self._type_answer(None if isinstance(keys["answer"], Mapping) else keys.pop("answer"))
        if not keys:
            return
        if not isinstance(self._source, str):
            raise TypeError(f"only the agent file of {self.name} can set {', '.join(keys)}")
        for key, short in (("model", "name"), ("role", "template")):
            if isinstance(keys.get(key), str):
                keys[key] = {short: keys[key]}
        if keys.get("workspace") is not None:
            keys["workspace"] = Path(keys["workspace"])
        for key in ("skills", "knowledge"):
            if isinstance(keys.get(key), list | tuple):
                keys[key] = [Path(path) for path in keys[key]]
        self._source = tomli_w.dumps(plain(tomllib.loads(self._source) | keys))

    def _type_answer(self, kind: Any) -> None:
        self.answer_type = None if kind is str else kind
        if self.answer_type is not None:
            try:
                self._answer_schema = TypeAdapter(kind).json_schema(schema_generator=WithoutTitles)
            except PydanticUserError as error:
                raise TypeError(f"the answer of {self.name} has no JSON Schema: {error}") from error

    def declaration(self) -> dict[str, Any]:
        """What this program adds to the server's definition."""
        tools = {"tools": [tool.declaration() for tool in self.tools.values()]}
        return tools if self.answer_type is None else tools | {"answer": self._answer_schema}

    @property
    def has_functions(self) -> bool:
        """Whether its sessions go on only with this program."""
        return bool(self.tools) or self.answer_type is not None

    @property
    def is_served(self) -> bool:
        return self._source is None

    def file(self) -> Path:
        """Its agent file, which is written first if the agent was made from arguments."""
        if self._source is None:
            raise ValueError(f"only a server has the agent {self.name}; give the client its url")
        if not isinstance(self._source, str):
            return self._source
        file = stored(self._source).resolve()
        AGENTS_BY_FILE[str(file)] = self.name
        return file
