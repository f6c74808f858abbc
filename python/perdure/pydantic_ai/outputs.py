"""Puts an output function under the ledger, since it may act as any tool does."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_ai import ModelRetry, ToolCallPart
from pydantic_ai.exceptions import ToolRetryError
from pydantic_core import to_jsonable_python

from perdure import values
from perdure.errors import ToolError
from perdure.outside import CallFailedError
from perdure.pydantic_ai.calls import outcome_in, text_of
from perdure.pydantic_ai.runs import Run
from perdure.tools import Policy, Rules


def output_functions(spec: Any) -> dict[str, object]:
    """By name, from an `output_type` with any lists and markers such as `ToolOutput`."""
    if inspect.isroutine(spec):
        return {spec.__name__: spec}
    if isinstance(spec, type):
        return {}
    marked = (getattr(spec, name, None) for name in ("output", "outputs", "output_function"))
    parts = spec if isinstance(spec, list | tuple) else filter(None, marked)
    return {name: each for part in parts for name, each in output_functions(part).items()}


async def call_output_function(
    run: Run,
    key: str,
    name: str,
    rules: Rules,
    sent: ToolCallPart | None,
    output: Any,
    handler: Callable[[Any], Awaitable[Any]],
) -> Any:
    name, fresh = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64], []
    given = sent.args_as_dict() if sent else to_jsonable_python(output, fallback=str)
    arguments = given if isinstance(given, dict) else {"output": given}

    async def attempt(stored: dict[str, Any]) -> str:
        message = "A person has changed the arguments. Send these: " + json.dumps(stored)
        try:
            if stored == arguments:
                fresh.append(await handler(output))
                return values.encode(fresh[0])
        except ModelRetry as retry:
            message = retry.message
        except ToolRetryError as retry:
            message = str(retry.tool_retry.content)
        return text_of({"kind": "model_retry", "message": message}, Policy(name, None, **rules))

    async def ask(again: bool) -> Any:
        try:
            text = await run.program.call(
                key, name, arguments, attempt, rules={**rules, "encode": values.encode}, again=again
            )
        except ToolError as error:
            raise ModelRetry((outcome_in(str(error)) or {}).get("message", str(error))) from None
        except CallFailedError as error:
            if refusal := outcome_in(error.output) if error.ran else {"message": error.output}:
                raise ModelRetry(refusal["message"]) from None
            if again:
                raise
            # A ToolError, after which the model went on, or an exception that ended the run.
            if await run.has_next_reply():
                raise ModelRetry(error.output) from None
            return await ask(again=True)
        return fresh[0] if fresh else values.decode(text)

    async with run.calling():
        return await ask(again=False)
