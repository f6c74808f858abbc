"""Crash safety for OpenAI's Agents SDK."""

from perdure.openai_agents.runner import Durability

__all__ = ["Durability"]
