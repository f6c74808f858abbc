"""What the end-to-end tests are written with. conftest.py offers the stateful parts as fixtures."""

from harness.gate import Gate, await_exit, is_alive, parent_of, until
from harness.machine import Machine, Process, Result
from harness.models.chat_completions import (
    Reply,
    Request,
    ScriptedModel,
    call,
    chunk,
    error,
    held_stream,
    stream,
    together,
)
from harness.server import HANG_UP, Response, Server
from harness.tools import Marks, shell_tool

__all__ = [
    "HANG_UP",
    "Gate",
    "Machine",
    "Marks",
    "Process",
    "Reply",
    "Request",
    "Response",
    "Result",
    "ScriptedModel",
    "Server",
    "await_exit",
    "call",
    "chunk",
    "error",
    "held_stream",
    "is_alive",
    "parent_of",
    "shell_tool",
    "stream",
    "together",
    "until",
]
