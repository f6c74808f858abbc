"""Finds an agent's toolsets, and names those that have no `id`, without which Pydantic AI hands no
call to a durable engine. Also finds the tools whose calls it hands to none even so."""

from collections.abc import Sequence
from typing import Any

from pydantic_ai import AbstractToolset, RunContext, ToolDefinition
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.durable_exec import BaseDurabilityCapability
from pydantic_ai.durable_exec._toolset import DurableToolsetBase
from pydantic_ai.toolsets import CombinedToolset, DynamicToolset, FunctionToolset, WrapperToolset

from perdure.pydantic_ai.runs import digest


def leaves_of(*toolsets: AbstractToolset[Any]) -> list[AbstractToolset[Any]]:
    leaves: list[AbstractToolset[Any]] = []
    for toolset in toolsets:
        toolset.apply(leaves.append)
    return leaves


def is_mcp(leaf: AbstractToolset[Any]) -> bool:
    """By name, since the class needs an extra."""
    return any(kind.__name__ == "MCPToolset" for kind in type(leaf).__mro__)


def added_by_wrappers(agent: AbstractAgent[Any, Any]) -> list[AbstractToolset[Any]]:
    """The toolsets that run tools, of those that capabilities add in `get_wrapper_toolset`."""
    empty = FunctionToolset[Any]()
    wrappers = [
        each.get_wrapper_toolset(empty) or empty
        for each in agent.root_capability.capabilities
        if not isinstance(each, BaseDurabilityCapability)
    ]
    return [
        leaf
        for leaf in leaves_of(*wrappers)
        if leaf is not empty
        and (isinstance(leaf, FunctionToolset | DynamicToolset) or is_mcp(leaf))
    ]


def give_ids(leaves: Sequence[Any]) -> None:
    """A stored list of tools is found by the id, so that goes by the toolset and not by its place.
    The key of a call has no id."""
    taken = {leaf.id for leaf in leaves}

    def free_id(traits: object) -> str:
        while (id := f"toolset-{digest(traits)[:8]}") in taken:
            traits = id
        taken.add(id)
        return id

    for leaf in leaves:
        if is_mcp(leaf):
            leaf.id = leaf.id if leaf._explicit_id else free_id(leaf.id)
        elif isinstance(leaf, FunctionToolset) and leaf.id is None:
            leaf._id = free_id(sorted(leaf.tools))
        elif isinstance(leaf, DynamicToolset) and leaf.id is None:
            leaf._id = free_id(getattr(leaf.toolset_func, "__qualname__", ""))


def _may_run_tools_of_its_own(toolset: AbstractToolset[Any]) -> bool:
    """Those that Pydantic AI's own wrappers add, such as its search for tools, only read."""
    methods = (type(toolset).get_tools, type(toolset).call_tool)
    return not any(method.__module__.startswith("pydantic_ai.") for method in methods)


async def unguarded_tools(
    toolset: AbstractToolset[Any], ctx: RunContext[Any]
) -> list[ToolDefinition]:
    """Those in a run's toolset that a wrapper adds, or that come from a toolset that Pydantic AI
    has not made durable, as it does not for a capability in the `outermost` tier."""
    if isinstance(toolset, DurableToolsetBase):
        return []
    inner: Sequence[AbstractToolset[Any]] = ()
    if isinstance(toolset, WrapperToolset):
        inner = [toolset.wrapped]
    elif isinstance(toolset, CombinedToolset):
        inner = toolset.toolsets
    found = [tool for each in inner for tool in await unguarded_tools(each, ctx)]
    if not inner or _may_run_tools_of_its_own(toolset):
        passed_on = {name for each in inner for name in await each.get_tools(ctx)}
        tools = await toolset.get_tools(ctx)
        found += [tool.tool_def for name, tool in tools.items() if name not in passed_on]
    return [tool for tool in found if tool.kind not in ("output", "external")]
