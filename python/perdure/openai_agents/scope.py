"""The keys of a run's calls. The SDK keeps no checkpoints, so after a crash a run starts again from
its input, and is given the stored replies and results in the order in which it first had them."""

import asyncio
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field

from perdure.outside import Program, current_program


@dataclass
class Scope:
    """A run, or a tool call of one."""

    program: Program
    path: str
    request: str = ""  # Of a run: its agent and input, which must be the same after a crash.
    inside: "Scope | None" = None  # Of a run: the tool call that started it.
    counts: Counter[str] = field(default_factory=Counter)
    calls: set[asyncio.Future[None]] = field(default_factory=set)  # Each is done as a call ends.

    def key(self, kind: str) -> str:
        return f"{self.path}{kind} {self.counts[kind] + 1}"

    def take_key(self, kind: str) -> str:
        key = self.key(kind)
        self.counts[kind] += 1
        return key


# While a tool runs, this is its call, so a run that it starts has keys of its own.
TOOL_CALL: ContextVar[Scope | None] = ContextVar("perdure_tool_call", default=None)


def new_run(request: str) -> Scope:
    if (program := current_program()) is None:
        raise RuntimeError("run this agent inside perdure.durable(ID)")
    outer = TOOL_CALL.get()
    key = outer.take_key("run") if outer and outer.program is program else program.next_key("run")
    return Scope(program, key + "/", request, outer)
