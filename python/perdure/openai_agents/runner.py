"""Runs copies of agents whose models, tools and sessions go through a `perdure.durable` block."""

import copy
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, TypeVar, Unpack

from agents import (
    Agent,
    Handoff,
    Model,
    MultiProvider,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunResult,
    RunResultStreaming,
    Tool,
    TResponseInputItem,
)
from agents.run_config import RunOptions
from agents.sandbox import SandboxAgent
from pydantic_core import to_json

from perdure.openai_agents.history import StoredSession
from perdure.openai_agents.models import StoredModel, StoredProvider
from perdure.openai_agents.scope import Scope, new_run
from perdure.openai_agents.tools import guarded
from perdure.tools import Rules

C = TypeVar("C")
Input = str | list[TResponseInputItem]


class _Copies:
    """Of the agents that one run meets, by handoffs too."""

    def __init__(self, run: Scope, rules: Mapping[str, Rules]) -> None:
        self._run, self._rules = run, rules
        self._made: dict[int, Agent[Any]] = {}
        self.names: set[str] = set()  # Of their tools.
        self.has_more = False  # There may be tools whose names are not known yet.

    def of(self, agent: Agent[Any]) -> Agent[Any]:
        agent = getattr(agent, "_perdure_original", agent)  # Such as a result's `last_agent`.
        if isinstance(agent, SandboxAgent):
            raise TypeError("Perdure cannot guard the tools of a SandboxAgent")
        if id(agent) not in self._made:
            made = self._made[id(agent)] = copy.copy(agent)
            vars(made).update(
                _perdure_original=agent,
                model=self.model(agent.model),
                get_all_tools=functools.partial(self._tools_of, made),
                handoffs=[self._handoff(each) for each in agent.handoffs],
            )
            self.names |= {tool.name for tool in agent.tools}
            self.has_more |= bool(agent.mcp_servers)
        return self._made[id(agent)]

    def model(self, model: str | Model | None) -> str | Model | None:
        return StoredModel(model, self._run) if isinstance(model, Model) else model

    async def _tools_of(self, agent: Agent[Any], context: RunContextWrapper[Any]) -> list[Tool]:
        tools = await type(agent).get_all_tools(agent, context)
        return [guarded(tool, self._run, self._rules.get(tool.name, {})) for tool in tools]

    def _handoff(self, target: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(target, Agent):
            return self.of(target)

        async def invoke(context: RunContextWrapper[Any], text: str) -> Agent[Any]:
            return self.of(await target.on_invoke_handoff(context, text))

        self.has_more = True
        made = copy.copy(target)
        made.on_invoke_handoff = invoke
        return made


class Durability:
    """Takes the place of the SDK's Runner, with the same arguments.

    `tools` gives rules by name, to tools whose functions cannot have `@perdure.rules`.
    """

    def __init__(self, *, tools: Mapping[str, Rules] | None = None) -> None:
        self._rules = dict(tools or {})
        self._provider = MultiProvider()

    def _prepare(self, agent: Agent[Any], input: Input, options: Any) -> dict[str, Any]:
        if not isinstance(input, str | list):
            raise TypeError("to go on with a run, give its input again, with the same id")
        run = new_run(to_json([agent.name, input], fallback=str).decode())
        copies = _Copies(run, self._rules)
        agent = copies.of(agent)
        if not copies.has_more and (unknown := sorted(self._rules.keys() - copies.names)):
            raise ValueError(f"there are rules for {unknown[0]!r}, and no agent has such a tool")
        config = options.get("run_config") or {}
        if isinstance(config, dict):
            settings: dict[str, Any] = {"model_provider": self._provider, **config}
            config = RunConfig(**settings)
        provider = StoredProvider(config.model_provider, run)
        config = dataclasses.replace(
            config, model=copies.model(config.model), model_provider=provider
        )
        if options.get("session") is not None:
            options["session"] = StoredSession(options["session"], run)
        return {**options, "starting_agent": agent, "input": input, "run_config": config}

    async def run(
        self, starting_agent: Agent[C], input: Input, **options: Unpack[RunOptions[C]]
    ) -> RunResult:
        return await Runner.run(**self._prepare(starting_agent, input, options))

    def run_sync(
        self, starting_agent: Agent[C], input: Input, **options: Unpack[RunOptions[C]]
    ) -> RunResult:
        return Runner.run_sync(**self._prepare(starting_agent, input, options))

    def run_streamed(
        self, starting_agent: Agent[C], input: Input, **options: Unpack[RunOptions[C]]
    ) -> RunResultStreaming:
        return Runner.run_streamed(**self._prepare(starting_agent, input, options))
