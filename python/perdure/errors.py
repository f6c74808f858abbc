"""What the client raises. A session that fails or waits is a result, and not one of these."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

# What to do next in Python, by the server's code. A name in braces is one of the error's facts.
ADVICE = {
    "no_store_location": "give the client a `store`",
    "store_damaged": "client.verify() finds what else is damaged",
    "store_in_use": "stop that process, and call client.gc()",
    "no_such_session": "client.sessions() lists those that there are",
    "session_damaged": "client.verify() finds what else is damaged",
    "session_exists": "give another id, or first call client.delete({session!r})",
    "session_busy": "wait for it, or call client.cancel({session!r})",
    "session_moved": "if the bundle was lost, client.restart({session!r}, reclaim=True) takes the "
    "session back",
    "session_diverged": "give another id to keep both, or first call client.delete({session!r})",
    "session_untrusted": "resume it with an `agent` of your own",
    "is_subagent": "use the session {root!r}",
    "another_task": "give another id, or call client.resume({session!r}, message)",
    "no_task": "give one as the first argument",
    "no_model": "give it `variables`",
    "no_live_model": "give the Agent a `model`",
    "no_such_agent": "client.agents() lists those that there are",
    "needs_agent": "resume it with an `agent`",
    "needs_functions": "call client.resume({session!r}) in the program that has them",
    "agent_in_use": "resume without `agent`",
    "missing_variable": "give {variable!r} under `variables`",
    "workspace_in_use": "give the Agent another `workspace`",
    "call_in_doubt": "client.settle({session!r}, {call!r}, happened=...) says what became of it",
    "no_such_pin": "client.show({session!r}).pins has them",
    "no_such_ref": "client.explain({session!r}) lists those",
    "turn_not_held": "client.explain({session!r}) lists those that it holds",
    "no_scope": "give a scope, or an `agent` that reads some",
    "nothing_to_forget": "give ids, or else all=True",
}

# The name of each Agent that was made from arguments, by the file that was written for it.
AGENTS_BY_FILE: dict[str, str] = {}


def in_python_terms(message: str) -> str:
    """Names the Agent in place of its file and line, which the programmer has never seen."""
    for file, name in list(AGENTS_BY_FILE.items()):
        if (last := file.rpartition("/")[2]) in message:  # A server shortens paths in its store.
            place = rf"(?:{re.escape(file)}|STORE\S*/{re.escape(last)})(?::\d+)*"
            message = f"Agent({name!r})".join(re.split(place, message))
    return (
        message.replace("paths are relative to the agent file", "give a path as a pathlib.Path")
        if message.startswith("Agent(")
        else message
    )


class PerdureError(Exception):
    """If the server refused, `status` is the HTTP status, and `code` and `facts` say why."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        code: str | None = None,
        facts: Mapping[str, str] | None = None,
    ) -> None:
        self.status = status
        self.code = code
        self.facts = dict(facts or {})
        message = in_python_terms(message)
        with suppress(KeyError):  # There is no advice, or an older server lacks a fact.
            message += "; " + ADVICE[code or ""].format_map(self.facts)
        super().__init__(message)


class BadInputError(PerdureError):
    """The request or the agent was refused, and nothing was done."""


class NotAllowedError(PerdureError):
    """The token is wrong or has expired (`status` 401), or may not do that (403)."""


class NotFoundError(PerdureError):
    """There is no such session or agent."""


class ConflictError(PerdureError):
    """The session is running elsewhere, or has moved away."""


class UnavailableError(PerdureError):
    """The server cannot be started or reached, or is stopping. Sessions can be resumed."""


class MismatchError(BadInputError):
    """A program has asked for another call than the one that its record has under that key."""


class CallFailedError(Exception):
    """A program's call has failed. `ran` is False if it was denied or refused."""

    def __init__(self, output: str, call: str = "", ran: bool = True) -> None:
        super().__init__(output)
        self.output, self.call, self.ran = output, call, ran


class DeadlineError(CallFailedError, TimeoutError):
    """The event that a workflow waited for has not come in time."""


class WaitingError(Exception):
    """A program's call needs a person. Run the program again once that one has decided."""

    def __init__(self, session: str, call: str, tool: str, reason: str, in_doubt: bool) -> None:
        step = "settle" if in_doubt else "approve"
        super().__init__(f"{tool} waits: {reason}; see client.{step}({session!r}, {call!r})")
        self.session, self.call, self.tool = session, call, tool
        self.reason, self.in_doubt = reason, in_doubt


class ToolError(Exception):
    """Raised by a tool that has done nothing. The call fails, and the model is told the message."""


class OutcomeUnknownError(Exception):
    """Raised by a tool that may have acted. The call is settled as it is after a crash."""


def error_for(status: int, error: Mapping[str, Any]) -> PerdureError:
    """`error` is that member of a response."""
    kinds: dict[int, type[PerdureError]] = {
        400: BadInputError,
        401: NotAllowedError,
        403: NotAllowedError,
        404: NotFoundError,
        409: ConflictError,
        413: BadInputError,
        422: BadInputError,
        429: UnavailableError,
        503: UnavailableError,
    }
    kind = MismatchError if error.get("code") == "call_mismatch" else kinds.get(status)
    return (kind or PerdureError)(error["message"], status, error.get("code"), error.get("facts"))
