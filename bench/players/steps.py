"""An agent's loop for a runtime of durable steps: each message, reply and call is one step."""

from collections.abc import Callable
from typing import Any

from players.playing import await_model
from players.script import Call, Reply, Script

Message = dict[str, Any]
Step = Callable[[Callable[[Any], Message], Any], Message]  # Makes one call of a function durable.


def hear(text: str) -> Message:
    return {"role": "user", "content": text}


def ask(reply: Reply) -> Message:
    await_model()
    calls = [(call["id"], call["name"], call["arguments"]) for call in reply["calls"]]
    return {"role": "assistant", "content": reply["text"], "tool_calls": calls}


def act(call: Call) -> Message:
    return {"role": "tool", "content": call["result"], "tool_call_id": call["id"]}


def converse(script: Script, step: Step) -> int:
    """Gives the number of calls."""
    messages = []
    for exchange in script["exchanges"]:
        messages.append(step(hear, exchange["message"]))
        for reply in exchange["replies"]:
            messages.append(step(ask, reply))
            messages += [step(act, call) for call in reply["calls"]]
    return sum(message["role"] == "tool" for message in messages)
