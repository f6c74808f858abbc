"""Tools whose calls are under the session's ledger."""

import asyncio
import copy
import inspect
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from agents import (
    AgentsException,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    LocalShellTool,
    ModelBehaviorError,
    ShellTool,
    Tool,
)
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from perdure import values
from perdure.errors import PerdureError, ToolError
from perdure.openai_agents.scope import TOOL_CALL, Scope
from perdure.outside import CallFailedError, WaitingError
from perdure.tools import Rules, rules_of

# The SDK carries out their calls by other means, and would do so again for a stored reply.
_UNGUARDED = (ApplyPatchTool, ComputerTool, CustomTool, LocalShellTool, ShellTool)


class _WaitingError(WaitingError, AgentsException):
    """The SDK lets its own exceptions out of a tool as they are, and wraps any other."""


def _encode(result: object) -> str:
    try:
        return values.encode_strictly(result)
    except Exception:
        return values.encode(str(result))  # Which is what the model is shown of it.


def _arguments_in(text: str) -> dict[str, Any]:
    try:
        arguments = json.loads(text or "{}")
    except ValueError:
        arguments = None
    return arguments if isinstance(arguments, dict) else {"input": text}


async def _needs_approval(tool: FunctionTool, context: ToolContext[Any], text: str) -> bool:
    if not callable(tool.needs_approval):
        return tool.needs_approval
    verdict = tool.needs_approval(context, _arguments_in(text), context.tool_call_id)
    return bool(await verdict if inspect.isawaitable(verdict) else verdict)


@asynccontextmanager
async def _among_calls(run: Scope) -> AsyncIterator[None]:
    """The SDK cancels a reply's other calls when one raises, which would leave them in doubt. So a
    call that has to wait for a person first lets them end."""
    ended: asyncio.Future[None] = asyncio.Future()
    run.calls.add(ended)
    ended.add_done_callback(run.calls.discard)
    try:
        try:
            yield
        finally:
            ended.set_result(None)
    except WaitingError:
        while run.calls:
            await asyncio.wait(run.calls)
        raise


async def _told_of(error: Exception, tool: FunctionTool, context: ToolContext[Any]) -> str:
    """What the model is told. It raises whatever is to end the run."""
    if isinstance(error, WaitingError):
        raise _WaitingError(error.session, error.call, error.tool, error.reason, error.in_doubt)
    if isinstance(error, CallFailedError) and not error.ran:
        return error.output
    if isinstance(error, PerdureError) and not isinstance(error, CallFailedError):
        raise error
    told = await maybe_invoke_function_tool_failure_error_function(
        function_tool=tool, context=context, error=error
    )
    if told is None:
        raise error
    return told


def guarded(tool: Tool, run: Scope, given: Rules) -> Tool:
    if isinstance(tool, _UNGUARDED):
        raise TypeError(f"Perdure cannot guard a {type(tool).__name__}; use a function tool")
    if not isinstance(tool, FunctionTool):
        return tool  # It is hosted, so its work is part of the model's reply.
    # The SDK turns an exception into text, and Perdure has to see whether it leaves doubt.
    raising = set_function_tool_failure_error_function(copy.copy(tool), None)
    rules: Any = {"encode": _encode} | rules_of(getattr(tool, "__wrapped__", None)) | given

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        key = f"{run.path}{run.counts['reply']} {context.tool_call_id}"
        arguments, fresh = _arguments_in(text), []

        async def attempt(stored: dict[str, Any]) -> str:
            token = TOOL_CALL.set(Scope(run.program, key + "/"))
            try:
                edited = text if stored == arguments else json.dumps(stored)
                fresh.append(await raising.on_invoke_tool(context, edited))
            except ModelBehaviorError as error:
                if str(error).startswith("Invalid JSON input for tool"):
                    raise ToolError(str(error)) from error
                raise
            finally:
                TOOL_CALL.reset(token)
            return _encode(fresh[-1])

        asks = {"approval": True} if await _needs_approval(tool, context, text) else {}
        name = tool.qualified_name.replace(".", "-")
        # A failure that the model is not told of has ended the run, and the next tries again.
        again = resolve_function_tool_failure_error_function(tool, context) is None
        try:
            async with _among_calls(run):
                output = await run.program.call(
                    key, name, arguments, attempt, rules=rules | asks, again=again
                )
        except Exception as error:
            return await _told_of(error, tool, context)
        return fresh[-1] if fresh else values.decode(output)

    wrapped = copy.copy(tool)
    wrapped.on_invoke_tool, wrapped.needs_approval = invoke, False
    return wrapped
