"""The capability, and the backend through which Pydantic AI hands it the units of a run."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_ai import (
    AbstractToolset,
    ModelRetry,
    RunContext,
    ToolCallPart,
    ToolDefinition,
    UserError,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, WrapRunHandler
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    BoundDurableOperation,
    DurabilityEngineSpec,
    DurableOperation,
    DurableOperationBackend,
    JournalOperationNamer,
    ToolsetCallToolId,
    conversation_id_from_run_id,
    durable_unit_scope,
)
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.output import OutputContext
from pydantic_ai.run import AgentRunResult
from pydantic_ai.toolsets import DynamicToolset, ExternalToolset, FunctionToolset, WrapperToolset

from perdure.outside import MismatchError, Program, WaitingError, current_program
from perdure.pydantic_ai.calls import ToolCall
from perdure.pydantic_ai.outputs import call_output_function, output_functions
from perdure.pydantic_ai.replies import StoringModel
from perdure.pydantic_ai.runs import Run, digest
from perdure.pydantic_ai.toolsets import (
    added_by_wrappers,
    give_ids,
    is_mcp,
    leaves_of,
    unguarded_tools,
)
from perdure.tools import Policy, Rules, rules_of

_RUNS: WeakKeyDictionary[Program, dict[str | None, Run]] = WeakKeyDictionary()  # By run id.
_CURRENT_RUN: ContextVar[Run] = ContextVar("perdure_run")
_SENT: ContextVar[ToolCallPart] = ContextVar("perdure_sent_call")


def marked_rules(leaves: Sequence[AbstractToolset[Any]], name: str) -> Rules:
    """Those that `@perdure.rules` gave the function of that name."""
    for leaf in leaves:
        if isinstance(leaf, FunctionToolset) and name in leaf.tools:
            return rules_of(leaf.tools[name].function)
    return {}


class Durability(BaseDurabilityCapability[Any]):
    """Stores the agent's replies, and puts its tools' calls under the ledger.

    `tools` has rules by a tool's name, over those from `@perdure.rules`. A tool without any is
    `once`.
    """

    engine_spec = DurabilityEngineSpec(
        engine_name="Perdure",
        durable_unit_noun="call",
        durable_container_noun="session",
        codec=JSON_CODEC,
        toolset_lifecycles={
            "function": "enter-always",
            "mcp": "enter-in-durable-unit",
            "dynamic": "enter-never",
        },
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
        control_flow_error_types=(WaitingError,),
        nondeterminism_error_types=(MismatchError,),
    )

    _records_wrapper_toolset_leaves = True

    def __init__(self, *, tools: Mapping[str, Rules] | None = None) -> None:
        super().__init__(name="agent")  # No key has it, so renaming an agent repeats nothing.
        self.tools = dict(tools or {})
        for name, rules in self.tools.items():
            Policy(name, None, **rules)
        self._added: list[AbstractToolset[Any]] = []

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> AbstractCapability[Any]:
        give_ids([*leaves_of(*agent.toolsets), *added_by_wrappers(agent)])
        own = copy.copy(self)
        own._added = added_by_wrappers(agent)
        if any(leaf.id is None for leaf in own._added):
            raise UserError(
                "A capability makes a new toolset in each `get_wrapper_toolset`. "
                "Give that an `id`, or Pydantic AI would repeat its calls after a crash."
            )
        return super(Durability, own).for_agent(agent)

    @property
    def in_durable_context(self) -> bool:
        return current_program() is not None and not self.in_durable_unit

    def get_durable_operation_backend(self) -> DurableOperationBackend[Any]:
        return Backend(self)

    def run_of(self, run_id: str | None) -> Run:
        program = current_program()
        if program is None:
            raise UserError("Run a durable agent inside `with perdure.durable(id):` or a workflow.")
        if self.in_durable_unit:
            raise UserError(
                "A durable agent cannot run inside a call. Give the async tool that runs it "
                "`durable=False`, so that this agent's own calls are stored in its place."
            )
        runs = _RUNS.setdefault(program, {})
        if run_id not in runs:
            runs[run_id] = Run(program, program.next_key("run"))
        return runs[run_id]

    def get_default_run_id(self) -> str | None:
        run = self.run_of(None)
        runs = _RUNS[run.program]
        run_id = f"{run.program.id}/{run.key}"
        runs[run_id] = runs.pop(None)
        return run_id

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return conversation_id_from_run_id(run_id)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        token = _CURRENT_RUN.set(self.run_of(ctx.run_id))
        try:
            return await super().wrap_run(ctx, handler=handler)
        finally:
            _CURRENT_RUN.reset(token)

    async def durable_sleep(self, seconds: float) -> None:
        run = _CURRENT_RUN.get()
        await run.program.sleep(run.next_key("sleep"), max(seconds, 0))

    def external_event_waiter(self) -> Run | None:
        return _CURRENT_RUN.get(None)

    def _leaves(self) -> list[AbstractToolset[Any]]:
        return [*leaves_of(*self.agent.toolsets), *self._added] if self.agent else []

    def _output_functions(self) -> dict[str, object]:
        return output_functions(self.agent.output_type) if self.agent else {}

    async def rules_for(self, operation: ToolsetCallToolId, params: Any, shown_as: str) -> Rules:
        leaves = [leaf for leaf in self._leaves() if leaf.id == operation.toolset_id]
        if dynamic := next((leaf for leaf in leaves if isinstance(leaf, DynamicToolset)), None):
            made = dynamic.toolset_func(params.ctx)  # Pydantic AI makes its own inside the call.
            toolset = await made if inspect.isawaitable(made) else made
            leaves = leaves_of(toolset) if toolset else []
        name = getattr(getattr(params, "tool", None), "original_name", None) or params.name
        given = self.tools.get(params.name, {}) | self.tools.get(shown_as, {})
        return marked_rules(leaves, name) | given

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        """Refuses what would leave a tool without its rules."""
        leaves = self._leaves()
        known = FunctionToolset | DynamicToolset | ExternalToolset | WrapperToolset
        for leaf in leaves:
            if not (is_mcp(leaf) or isinstance(leaf, known)):
                raise UserError(
                    f"Pydantic AI would repeat the calls of a {type(leaf).__name__} after a crash. "
                    "Pass it as `DynamicToolset(lambda _: toolset, id=...)`."
                )
        for each in tool_defs:
            if each.durable is False and (
                each.name in self.tools or marked_rules(leaves, each.name)
            ):
                raise UserError(f"{each.name!r} has rules, which `durable=False` would turn off.")
        self.run_of(ctx.run_id).tool_names |= {each.name for each in tool_defs}
        return await super().prepare_tools(ctx, tool_defs)

    async def _check_all_tools(self, ctx: RunContext[Any]) -> None:
        """`prepare_tools` does not see the tools that other capabilities add around it."""
        assert ctx.tool_manager
        run = self.run_of(ctx.run_id)
        names = run.tool_names | self._output_functions().keys() | ctx.tools.keys()
        for tool in await unguarded_tools(ctx.tool_manager.toolset, ctx):
            names.add(tool.name)
            rules = self.tools.get(tool.name, {})
            may_repeat = rules in ({"effect": "none"}, {"effect": "idempotent"})
            if not (may_repeat or (tool.durable is False and not rules)):
                raise UserError(
                    f"Pydantic AI would repeat the calls of {tool.name!r} after a crash, since a "
                    "wrapper toolset or an `outermost` capability adds it. Pass that toolset to "
                    "`Agent` as `DynamicToolset(lambda _: toolset, id=...)`. If it may repeat, "
                    "give it only the effect 'none' or 'idempotent' in `Durability(tools=...)`."
                )
        for leaf in self._leaves():
            if isinstance(leaf, FunctionToolset):
                names |= leaf.tools.keys()
            elif isinstance(leaf, DynamicToolset):
                names |= self.tools.keys()  # It may have any of them later.
        if unknown := self.tools.keys() - names:
            raise UserError(f"Durability has rules for {min(unknown)!r}, which is no tool here.")
        run.has_checked_tools = True

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, **rest: Any
    ) -> Any:
        # A run whose history ends with calls makes those before it asks the model.
        if self.in_durable_context and not self.run_of(ctx.run_id).has_checked_tools:
            await self._check_all_tools(ctx)
        token = _SENT.set(call)
        try:
            return await super().wrap_tool_execute(ctx, call=call, **rest)
        finally:
            _SENT.reset(token)

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: Any
    ) -> Any:
        if not output_context.has_function:
            return await handler(output)
        name = output_context.function_name or "output"
        rules = rules_of(self._output_functions().get(name)) | self.tools.get(name, {})
        if ctx.partial_output:
            if rules.get("effect") == "none":
                return await handler(output)
            raise ModelRetry("The output is not whole yet.")  # A stream then passes over it.
        run, sent = self.run_of(ctx.run_id), output_context.tool_call
        key = run.next_key(ctx.run_step, "output")
        return await call_output_function(run, key, name, rules, sent, output, handler)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> Any:
        return await handler(await self.prepare_model_request(ctx, request_context))

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        await self._check_all_tools(ctx)
        return await self.prepare_model_request(ctx, request_context)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Other capabilities can put another model in before each of these three hooks."""
        model: Model = request_context.model
        while isinstance(model, WrapperModel) and not isinstance(model, StoringModel):
            model = model.wrapped
        if not isinstance(model, StoringModel):
            run = self.run_of(ctx.run_id)
            run.prompt = ctx.prompt
            request_context.model = StoringModel(request_context.model, run)
        return request_context


def subject_of(params: object, ctx: RunContext[Any]) -> str:
    """Tells apart units of one operation that can start in any order. An argument that is no plain
    value is left out, as it may hold the time."""
    arguments = getattr(params, "arguments", {})
    plain = {
        name: value for name, value in arguments.items() if isinstance(value, str | int | float)
    }
    return digest([ctx.tool_call_id, plain, getattr(params, "call", None)])


@dataclass
class Unit(BoundDurableOperation[Any, Any, Any]):
    """A tool's call, or else work such as listing a server's tools, whose result is only stored."""

    durability: Durability
    declared: DurableOperation[Any, Any, Any]

    @property
    def operation(self) -> DurableOperation[Any, Any, Any]:
        return self.declared

    async def _body(self, params: Any) -> Any:
        with durable_unit_scope():
            return self.declared.result_codec.dump(await self.declared.handler(params))

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        if self.durability.in_durable_unit:
            return await self.declared.handler(params)
        ctx = params.ctx if hasattr(params, "ctx") else params.run_context
        run = self.durability.run_of(ctx.run_id)
        if isinstance(self.declared.operation_id, ToolsetCallToolId):
            sent = _SENT.get(None) or ToolCallPart(params.name, params.tool_args, "direct")
            rules = await self.durability.rules_for(
                self.declared.operation_id, params, sent.tool_name
            )
            stored = await ToolCall(sent, params, rules).make(run, self._body)
        else:
            name = JournalOperationNamer("").operation_name(self.declared.operation_id).lstrip("_")
            key = run.next_key(ctx.run_step, name, subject_of(params, ctx))
            stored = await run.remember(key, lambda: self._body(params))
        return self.declared.result_codec.load(stored)


@dataclass
class Backend(DurableOperationBackend[dict[str, Any]]):
    durability: Durability

    def bind(self, operation: DurableOperation[Any, Any, Any]) -> Unit:
        return Unit(self.durability, operation)

    def config_for_tool(self, operation: object, **_tool: object) -> dict[str, Any]:
        return {}

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()
