"""Middleware that makes each model reply and tool call of an agent a call of its session."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.runtime import get_runtime
from langgraph.types import Command, Interrupt
from pydantic_core import to_jsonable_python

from perdure.calling import as_text
from perdure.errors import ToolError
from perdure.langgraph.checkpointer import session_id
from perdure.langgraph.packing import dump, load
from perdure.langgraph.progress import PROGRESS
from perdure.outside import CallFailedError, WaitingError, current_program
from perdure.tools import Rules, rules_of

ToolResult = ToolMessage | Command[Any]

# Starts a stored result that is more than the text of a successful ToolMessage.
WHOLE = "[LangGraph] "


class _Task:
    """The task of the graph that this code runs in."""

    def __init__(self) -> None:
        settings = get_config()["configurable"]
        thread, program = settings.get("thread_id"), current_program()
        if program and program._is_workflow:
            raise RuntimeError(
                "a graph goes on from its checkpoint, so a workflow cannot replay its calls; "
                "run it in a tool of the workflow, inside a perdure.durable of its own"
            )
        if thread is None or program is None or program.id != session_id(thread):
            id = "THREAD_ID" if thread is None else repr(session_id(thread))
            raise RuntimeError(f"run this graph with a thread_id, inside perdure.durable({id})")
        self.checkpoints = settings["checkpoint_map"]
        progress, info = PROGRESS.get(program), get_runtime().execution_info
        if info is None or progress is None or not progress.follows(self.checkpoints):
            raise RuntimeError(
                "this graph, and each around it, needs perdure.langgraph.Checkpointer"
            )
        if settings.get("__pregel_durability") == "exit":
            raise RuntimeError("durability='exit' stores no checkpoint to go on from after a crash")
        self.program, self.progress, self.id = program, progress, info.task_id
        self.namespace = info.checkpoint_ns.rpartition("|")[0]

    def wait(self) -> None:
        self.progress.wait_for(self.checkpoints)

    async def await_checkpoints(self) -> None:
        if not self.progress.has(self.checkpoints):
            await asyncio.to_thread(self.wait)

    def reply_key(self) -> str:
        return f"{self.id} reply {self.progress.replies[self.id]}"

    def keep(self, reply: Any, response: ModelResponse[Any]) -> None:
        usage = getattr(response.result[0], "usage_metadata", None) or {}
        reply.keep(
            dump(self.progress.serde, [response.result, response.structured_response]),
            input_tokens=usage.get("input_tokens", 0),
            cached_tokens=usage.get("input_token_details", {}).get("cache_read", 0),
            output_tokens=usage.get("output_tokens", 0),
        )

    def count(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        """Middleware around this one may ask again, and then wants another reply."""
        self.progress.replies[self.id] += 1
        return response


def _messages_in(state: Any) -> list[Any]:
    if isinstance(state, Mapping):
        return cast(list[Any], state.get("messages", []))
    return state if isinstance(state, list) else getattr(state, "messages", [])


class _ToolCall:
    """Turns a request into what the program takes, and its outcome into what LangGraph expects."""

    def __init__(self, request: ToolCallRequest, tools: Mapping[str, Rules]) -> None:
        known = {tool.name for tool in request.runtime.tools} | {request.tool_call["name"]}
        if unknown := sorted(tools.keys() - known):
            raise ValueError(f"there are rules for {unknown[0]!r}, and the agent has no such tool")
        self.task, self.request, self.name = _Task(), request, request.tool_call["name"]
        self.arguments = to_jsonable_python(request.tool_call["args"], fallback=str)
        self.fresh: ToolResult | None = None  # What the tool has returned in this process.
        functions = (getattr(request.tool, kind, None) for kind in ("func", "coroutine"))
        self.rules: Any = {"encode": lambda found: self._encode(self._message(as_text(found)))}
        for rules in (*map(rules_of, functions), tools.get(self.name, {})):
            self.rules |= rules
        self.key = self._key()

    def _key(self) -> str:
        """It goes by the reply that proposed the call, so that a replay from an earlier checkpoint,
        whose tasks have new ids, gets the same result."""
        id = self.request.tool_call["id"]
        proposals = (
            [message.id, call["name"], call["args"]]
            for message in reversed(_messages_in(self.request.state))
            if isinstance(message, AIMessage) and message.id
            for call in message.tool_calls
            if call["id"] == id
        )
        identity = [self.task.namespace, id, next(proposals, self.task.id)]
        text = json.dumps(identity, sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def _message(self, text: str, status: str = "success") -> ToolMessage:
        id = self.request.tool_call["id"]
        return ToolMessage(text, name=self.name, tool_call_id=id, status=status)

    def _encode(self, result: ToolResult) -> str:
        text = result.content if isinstance(result, ToolMessage) else None
        if isinstance(text, str) and result == self._message(text) and not text.startswith(WHOLE):
            return text
        return WHOLE + dump(self.task.progress.serde, result)

    def decode(self, text: str, status: str = "success") -> ToolResult:
        if not text.startswith(WHOLE):
            return self._message(text, status)
        return cast(ToolResult, self._addressed(load(self.task.progress.serde, text[len(WHOLE) :])))

    def _addressed(self, result: Any) -> Any:
        """The ledger may answer with the result of an earlier call, which names that one."""
        id = self.request.tool_call["id"]
        if isinstance(result, ToolMessage) and result.tool_call_id != id:
            return result.model_copy(update={"tool_call_id": id, "id": None})
        if isinstance(result, list):
            return [self._addressed(each) for each in result]
        if isinstance(result, Command) and isinstance(update := result.update, dict):
            messages = update.get("messages", [])
            if sum(isinstance(each, ToolMessage) for each in messages) == 1:
                return replace(result, update=update | {"messages": self._addressed(messages)})
        return result

    def with_arguments(self, stored: dict[str, Any]) -> ToolCallRequest:
        if stored == self.arguments:
            return self.request
        return self.request.override(tool_call={**self.request.tool_call, "args": stored})

    @contextmanager
    def running(self) -> Iterator[None]:
        """LangGraph runs a tool again from its start after `interrupt`, so that is no effect."""
        try:
            yield
        except GraphBubbleUp as interrupt:
            raise ToolError("The tool has interrupted the graph.") from interrupt

    def keep(self, result: ToolResult) -> str:
        if isinstance(result, ToolMessage) and result.status == "error":
            raise ToolError(self._encode(result))
        self.fresh = result
        return self._encode(result)

    def result(self, text: str) -> ToolResult:
        return self.decode(text) if self.fresh is None else self.fresh

    def is_final(self, failure: CallFailedError) -> bool:
        """Any other failure has ended a run, and LangGraph tries its task again in the next."""
        return not failure.ran or failure.output.startswith(WHOLE)

    def outcome_of(self, error: CallFailedError | ToolError | WaitingError) -> ToolResult:
        if isinstance(error, WaitingError):
            value = {name: getattr(error, name) for name in ("call", "tool", "reason", "in_doubt")}
            raise GraphInterrupt([Interrupt(value, id=self.key)]) from None
        if isinstance(error.__cause__, GraphBubbleUp):
            raise error.__cause__
        return self.decode(
            error.output if isinstance(error, CallFailedError) else str(error), "error"
        )


class Durability(AgentMiddleware[Any, Any, Any]):
    """Put it last among the middleware, so that it is nearest to the model and the tools.

    `tools` gives rules by name, to tools whose functions cannot have `@perdure.rules`.
    """

    def __init__(self, *, tools: Mapping[str, Rules] | None = None) -> None:
        self._rules = dict(tools or {})

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        task = _Task()
        task.wait()
        with task.program.reply(task.reply_key()) as reply:
            if reply.stored is None:
                task.keep(reply, response := handler(request))
            else:
                response = ModelResponse(*load(task.progress.serde, reply.stored))
        return task.count(response)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        task = _Task()
        await task.await_checkpoints()
        async with task.program.reply(task.reply_key()) as reply:
            if reply.stored is None:
                task.keep(reply, response := await handler(request))
            else:
                response = ModelResponse(*load(task.progress.serde, reply.stored))
        return task.count(response)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        if request.tool is None:  # The model has made the name up, and is told so.
            return handler(request)
        call = _ToolCall(request, self._rules)
        call.task.wait()

        def run(arguments: dict[str, Any]) -> str:
            with call.running():
                return call.keep(handler(call.with_arguments(arguments)))

        def attempt(again: bool) -> ToolResult:
            try:
                text = call.task.program.call_sync(
                    call.key, call.name, call.arguments, run, rules=call.rules, again=again
                )
            except (CallFailedError, ToolError, WaitingError) as error:
                if isinstance(error, CallFailedError) and not (again or call.is_final(error)):
                    return attempt(again=True)
                return call.outcome_of(error)
            return call.result(text)

        return attempt(again=False)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        if request.tool is None:
            return await handler(request)
        call = _ToolCall(request, self._rules)
        await call.task.await_checkpoints()

        async def run(arguments: dict[str, Any]) -> str:
            with call.running():
                return call.keep(await handler(call.with_arguments(arguments)))

        async def attempt(again: bool) -> ToolResult:
            try:
                text = await call.task.program.call(
                    call.key, call.name, call.arguments, run, rules=call.rules, again=again
                )
            except (CallFailedError, ToolError, WaitingError) as error:
                if isinstance(error, CallFailedError) and not (again or call.is_final(error)):
                    return await attempt(again=True)
                return call.outcome_of(error)
            return call.result(text)

        return await attempt(again=False)
