"""Crash safety for LangGraph: a checkpointer, and middleware that puts calls under the ledger."""

from perdure.langgraph.checkpointer import Checkpointer, session_id
from perdure.langgraph.middleware import Durability

__all__ = ["Checkpointer", "Durability", "session_id"]
