"""Puts a tool's call under the ledger. What is stored is Pydantic AI's own record of its outcome,
which has the events and messages that the tool added to the run."""

import inspect
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai import ToolCallPart
from pydantic_ai.durable_exec import ToolsetCallToolParams
from pydantic_core import to_jsonable_python

from perdure.calling import call as call_function
from perdure.doubt import left_a_request_open
from perdure.errors import OutcomeUnknownError, ToolError
from perdure.outside import CallFailedError
from perdure.pydantic_ai.runs import Run
from perdure.schema import Binding
from perdure.tools import Policy, Rules

Outcome = dict[str, Any]

# By these a tool says that it has done nothing.
REFUSALS = ("model_retry", "tool_failed", "approval_required", "call_deferred")
FAULTS = ("validation_error", "run_cancelled")  # These may have come after its effect.
RETURNS = ("tool_return", "tool_content_result", "tool_return_with_raw_content")


def returned(value: object) -> Outcome:
    return {"kind": "tool_return", "result": to_jsonable_python(value, fallback=str)}


def failed(message: str) -> Outcome:
    return {"kind": "tool_failed", "message": message}


def outcome_in(text: str) -> Outcome | None:
    """Nothing for other text, such as an exception's or a person's."""
    with suppress(ValueError):
        value = json.loads(text)
        if isinstance(value, dict) and value.get("kind") in REFUSALS + FAULTS + RETURNS:
            return value
    return None


def text_of(outcome: Outcome, policy: Policy) -> str:
    """Raises unless it is a success, so that the ledger lets the model try again."""
    if outcome["kind"] in RETURNS:
        return json.dumps(outcome)
    message = outcome.get("message") or outcome["kind"]
    is_lost = left_a_request_open(Exception(message))  # Pydantic AI words a timeout as a retry.
    is_keyed_fault = outcome["kind"] in FAULTS and policy.effect == "once" and policy.key
    if (is_lost and policy.effect != "none") or is_keyed_fault:
        raise OutcomeUnknownError(message)
    raise ToolError(json.dumps(outcome))


class ToolCall:
    """The ledger has the arguments as the model sent them, since validation may fill in the time
    or a random id. `params` are those of a function's, an MCP server's or a dynamic tool's call."""

    def __init__(self, sent: ToolCallPart, params: Any, rules: Rules) -> None:
        self._sent = sent
        self._params = params
        self._tool = params.tool if isinstance(params, ToolsetCallToolParams) else None
        self._rules = rules
        self._policy = Policy(sent.tool_name, None, **self._rules)
        # A key has its validated value, so that 7 and "7" are one invoice.
        self._arguments = sent.args_as_dict() | {
            name: to_jsonable_python(params.tool_args[name], fallback=str)
            for name in self._policy.key
            if name in params.tool_args
        }

    def _values(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """They are not this call's if an approver edited them, or an earlier call is checked."""
        if arguments == self._arguments:
            return dict(self._params.tool_args)
        if self._tool is None:
            return arguments
        validate = self._tool.args_validator.validate_json
        return dict(validate(json.dumps(arguments), context=self._params.ctx.validation_context))

    def _typed(self, function: Callable[..., object]) -> Callable[..., Awaitable[object]]:
        """A check or an approval function gets what the tool would, and `ctx` if it names that."""
        takes_context = "ctx" in inspect.signature(function).parameters
        context = {"ctx": self._params.ctx} if takes_context else {}

        async def typed(**arguments: Any) -> object:
            values = self._values(arguments) | context
            bound = await Binding(function, values).bind(values)
            return await call_function(bound, None, lambda _value: None)

        return typed

    async def make(self, run: Run, body: Callable[[Any], Awaitable[Any]]) -> Outcome:
        name = self._sent.tool_name
        key = run.next_key(self._params.ctx.run_step, name, self._sent.tool_call_id)
        rules: dict[str, Any] = {**self._rules, "encode": lambda value: json.dumps(returned(value))}
        for role in ("check", "approval"):
            if callable(rules.get(role)):
                rules[role] = self._typed(rules[role])

        async def attempt(arguments: dict[str, Any]) -> str:
            try:
                outcome = await body(replace(self._params, tool_args=self._values(arguments)))
            except ToolError as error:
                outcome = failed(str(error))
            return text_of(outcome, self._policy)

        async def ask(again: bool) -> Outcome:
            try:
                text = await run.program.call(
                    key, name, self._arguments, attempt, rules=rules, again=again
                )
            except ToolError as error:
                return outcome_in(str(error)) or failed(str(error))
            except CallFailedError as error:
                if refusal := outcome_in(error.output) if error.ran else failed(error.output):
                    return refusal
                # An exception ended an earlier run, unless a hook took it and the model went on.
                if again or await run.has_next_reply():
                    raise
                return await ask(again=True)
            return outcome_in(text) or returned(text)

        async with run.calling():
            return await ask(again=False)
