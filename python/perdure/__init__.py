"""Runs tool-calling agents that survive crashes and moves."""

from perdure.agent import Agent
from perdure.async_client import AsyncClient
from perdure.client import Client
from perdure.errors import (
    BadInputError,
    ConflictError,
    NotAllowedError,
    NotFoundError,
    OutcomeUnknownError,
    PerdureError,
    ToolError,
    UnavailableError,
)
from perdure.records import (
    Call,
    Checkpoint,
    Decision,
    Event,
    File,
    Note,
    Session,
    Step,
    Summary,
    Turn,
    Usage,
)
from perdure.tools import NOT_HAPPENED, CurrentCall, Tool, current_call, tool

__all__ = [
    "NOT_HAPPENED",
    "Agent",
    "AsyncClient",
    "BadInputError",
    "Call",
    "Checkpoint",
    "Client",
    "ConflictError",
    "CurrentCall",
    "Decision",
    "Event",
    "File",
    "NotAllowedError",
    "NotFoundError",
    "Note",
    "OutcomeUnknownError",
    "PerdureError",
    "Session",
    "Step",
    "Summary",
    "Tool",
    "ToolError",
    "Turn",
    "UnavailableError",
    "Usage",
    "current_call",
    "tool",
]
