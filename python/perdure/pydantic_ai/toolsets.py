"""Finds an agent's toolsets, and names those that have no `id`, without which Pydantic AI hands no
call to a durable engine."""

from collections.abc import Sequence
from typing import Any

from pydantic_ai import AbstractToolset
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.durable_exec import BaseDurabilityCapability
from pydantic_ai.toolsets import DynamicToolset, FunctionToolset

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
