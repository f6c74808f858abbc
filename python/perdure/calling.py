"""Calls the functions of tools and agents, and words the outcome for the server."""

import asyncio
import contextvars
import inspect
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from perdure import threads
from perdure.agent import Agent
from perdure.attempts import Hold
from perdure.doubt import left_a_request_open
from perdure.errors import ToolError
from perdure.tools import NOT_HAPPENED, Policy, Tool

MAX_OUTPUT_CHARACTERS = 5_000_000  # JSON may take six bytes for one, and a request holds 32 MiB.

log = logging.getLogger("perdure")


@dataclass(frozen=True)
class Result:
    outcome: Literal["succeeded", "failed", "not_happened", "unknown"]
    output: str = ""


def as_text(value: object) -> str:
    """Never refuses a value, since the function has acted by now."""
    if value is None or isinstance(value, str):
        text = value or ""
    else:
        try:
            text = to_json(value, fallback=str).decode()
        except ValueError:
            text = repr(value)
    if len(text) > MAX_OUTPUT_CHARACTERS:
        text = f"{text[:MAX_OUTPUT_CHARACTERS]}\n[cut here; it had {len(text)} characters]"
    return text.encode(errors="replace").decode()


def describe(error: Exception) -> str:
    return as_text(f"{type(error).__name__}: {error}")


async def call(
    function: Callable[[], object], lock: Hold | None, on_return: Callable[[object], None]
) -> object:
    """Calls a plain function on another thread, and awaits on this loop whatever is awaitable."""
    is_async = inspect.iscoroutinefunction(function)
    value = function() if is_async else await call_on_thread(function, lock, on_return)
    if inspect.isawaitable(value):
        value = await value
        on_return(value)
    return value


def call_on_thread(
    function: Callable[[], object], lock: Hold | None, on_return: Callable[[object], None]
) -> asyncio.Future[object]:
    """A thread cannot be cancelled, so it has its own hold on the lock."""
    future: asyncio.Future[object] = asyncio.Future()
    context = contextvars.copy_context()
    hold = lock.share() if lock else None

    def settle(how: Callable[[Any], None], outcome: object) -> None:
        if not future.done():
            how(outcome)

    def work() -> None:
        how: Callable[[Any], None] = future.set_exception
        try:
            outcome = context.run(function)
            if not inspect.isawaitable(outcome):
                context.run(on_return, outcome)
            how = future.set_result
        except StopIteration as error:  # An asyncio future cannot hold this one.
            outcome = RuntimeError(repr(error))
        except BaseException as error:
            outcome = error
        if hold:
            hold.release()
        with suppress(RuntimeError):  # The loop has closed.
            future.get_loop().call_soon_threadsafe(settle, how, outcome)

    try:
        threads.start(work)
    except RuntimeError:  # The system has no more threads, and nothing was done.
        if hold:
            hold.release()
        raise ToolError("the program could not start a thread for this call") from None
    return future


def result_of_raising(tool: Policy, error: Exception, lock: Hold | None) -> Result:
    if isinstance(error, ToolError):
        return Result("failed", as_text(str(error)))
    if left_a_request_open(error):
        if lock:
            lock.note_loss()
        return Result("unknown", describe(error))
    # A key marks an effect that must not repeat, and the function may have raised after it.
    return Result("unknown" if tool.effect == "once" and tool.key else "failed", describe(error))


async def attempt(
    tool: Tool[..., Any],
    arguments: object,
    lock: Hold | None,
    keep: Callable[[Result], None],
    encode: Callable[[object], str] = as_text,
    encode_error: Callable[[Exception], str] | None = None,
) -> Result:
    """`keep` gets a success before the lock is free, even if this was cancelled meanwhile."""
    results: list[Result] = []

    # Once, since reading an iterator uses it up.
    def on_return(value: object) -> None:
        results.append(Result("succeeded", encode(value)))
        keep(results[0])

    try:
        body = await tool.body.bind(tool.parameters.read(arguments))
    except Exception as error:
        return Result("failed", describe(error))
    try:
        await call(body, lock, on_return)
    except Exception as error:
        log.info("the tool %s raised", tool.name, exc_info=True)
        result = result_of_raising(tool, error, lock)
        # A call without an effect is never in doubt.
        is_failure = result.outcome == "failed" or tool.effect == "none"
        return Result("failed", encode_error(error)) if encode_error and is_failure else result
    return results[0]


async def check(
    tool: Policy, arguments: object, lock: Hold, encode: Callable[[object], str] = as_text
) -> Result:
    if tool.check is None:
        return Result("unknown")
    try:
        value = await call(await tool.check.bind(tool.read(arguments)), lock, lambda _value: None)
        if value is None or value is False:
            raise TypeError(f"a check returns a result or perdure.NOT_HAPPENED, and not {value}")
    except Exception as error:
        log.warning("the check of %s cannot tell", tool.name, exc_info=True)
        return Result("unknown", describe(error))
    return Result("not_happened") if value is NOT_HAPPENED else Result("succeeded", encode(value))


async def objection(policy: Policy, values: Mapping[str, Any]) -> str:
    """Why the call needs a person, or nothing. Only a plain no lets it pass."""
    if policy.review is None:
        return "this program has no approval function for it"
    try:
        verdict = await call(await policy.review.bind(values), None, lambda _value: None)
        if verdict is None:
            raise TypeError("it returned None, and not True or False")
        return "its approval function says so" if verdict else ""
    except Exception as error:
        log.warning("the approval function of %s raised", policy.name, exc_info=True)
        return f"its approval function raised {describe(error)}"


async def flaw_in_answer(agent: Agent, text: str) -> str:
    """What the answer's type has against it, for the model, or nothing."""
    try:
        validate = TypeAdapter(agent.answer_type).validate_json
        await call(lambda: validate(text), None, lambda _value: None)
    except ValidationError as error:
        faults = error.errors(include_url=False)
        return "; ".join(f"{'.'.join(map(str, ('answer', *e['loc'])))}: {e['msg']}" for e in faults)
    except Exception as error:
        log.warning("validating an answer of %s raised", agent.name, exc_info=True)
        return describe(error)
    return ""


async def review(subject: Policy | Agent, arguments: Any) -> Result:
    """Carries out a `review` order: of a tool's call, or of an agent's answer."""
    if isinstance(subject, Agent):
        found = await flaw_in_answer(subject, arguments)
    else:
        try:
            values = subject.read(arguments)
        except Exception as error:
            return Result("failed", f"its approval function cannot be asked: {describe(error)}")
        found = await objection(subject, values)
    return Result("failed" if found else "succeeded", as_text(found))
