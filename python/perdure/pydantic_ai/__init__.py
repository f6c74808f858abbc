"""Makes a Pydantic AI agent durable: `Agent(..., capabilities=[Durability()])`, run inside
`perdure.durable(id)` or a workflow. It needs the extra `perdure[pydantic-ai]`."""

from perdure.pydantic_ai.durability import Durability

__all__ = ["Durability"]
