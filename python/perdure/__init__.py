"""Runs tool-calling agents that survive crashes and moves."""

from perdure.agent import Agent
from perdure.async_client import AsyncClient
from perdure.async_worker import AsyncWorker
from perdure.client import Client
from perdure.context import Context, CurrentCall, current_call
from perdure.errors import (
    BadInputError,
    CallFailedError,
    ConflictError,
    DeadlineError,
    MismatchError,
    NotAllowedError,
    NotFoundError,
    OutcomeUnknownError,
    PerdureError,
    ToolError,
    UnavailableError,
    WaitingError,
)
from perdure.flow import Flow, Workflow, workflow
from perdure.outside import Program, durable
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
    TextEnded,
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
    "CallFailedError",
    "CallStarted",
    "Checkpoint",
    "Client",
    "ConflictError",
    "Context",
    "CurrentCall",
    "DeadlineError",
    "Decision",
    "DecisionNeeded",
    "Event",
    "File",
    "Flow",
    "MismatchError",
    "NotAllowedError",
    "NotFoundError",
    "Note",
    "OutcomeUnknownError",
    "PerdureError",
    "Program",
    "Progress",
    "Rules",
    "Session",
    "Step",
    "Stopped",
    "Summary",
    "Text",
    "TextEnded",
    "TextReset",
    "Tool",
    "ToolError",
    "Turn",
    "UnavailableError",
    "Update",
    "Usage",
    "WaitingError",
    "Worker",
    "Workflow",
    "current_call",
    "durable",
    "rules",
    "tool",
    "workflow",
]
