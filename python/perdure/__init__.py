"""Runs tool-calling agents that survive crashes and moves."""

from perdure.agent import Agent
from perdure.async_client import AsyncClient
from perdure.async_worker import AsyncWorker
from perdure.client import Client
from perdure.context import Context, CurrentCall, current_call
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
from perdure.tools import NOT_HAPPENED, Rules, Tool, rules, tool
from perdure.updates import (
    CallEnded,
    CallStarted,
    DecisionNeeded,
    Progress,
    Stopped,
    Text,
    TextReset,
    Update,
)
from perdure.worker import Worker

__all__ = [
    "NOT_HAPPENED",
    "Agent",
    "AsyncClient",
    "AsyncWorker",
    "BadInputError",
    "Call",
    "CallEnded",
    "CallStarted",
    "Checkpoint",
    "Client",
    "ConflictError",
    "Context",
    "CurrentCall",
    "Decision",
    "DecisionNeeded",
    "Event",
    "File",
    "NotAllowedError",
    "NotFoundError",
    "Note",
    "OutcomeUnknownError",
    "PerdureError",
    "Progress",
    "Rules",
    "Session",
    "Step",
    "Stopped",
    "Summary",
    "Text",
    "TextReset",
    "Tool",
    "ToolError",
    "Turn",
    "UnavailableError",
    "Update",
    "Usage",
    "Worker",
    "current_call",
    "rules",
    "tool",
]
