"""The scripts that every contender plays."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from excerpts import ANSWER, READ_TOOL, ROLE, TASK, excerpt_path
from players.script import Call, Exchange, Reply, Script, calls_of, replies_of
from scripted import transcripts

ANSWERING = Reply(text=ANSWER, calls=[])
SEND_TOOL = READ_TOOL | {"name": "send_file", "description": "Send a file."}


@dataclass(frozen=True)
class Work:
    folder: Path
    turns: int
    calls: int
    environment: dict[str, str]  # What players/__init__.py describes.


def reading_reply(number: int, result: bytes = b"", tool: str = "read_file") -> Reply:
    arguments = json.dumps({"path": excerpt_path(number)})
    call = Call(id=f"call_{number}", name=tool, arguments=arguments, result=result.decode())
    return Reply(text="", calls=[call])


def reading_script(results: list[bytes], name: str = "reading", first: int = 0) -> Script:
    """Its tool does not say that it only reads, so each call counts as an effect."""
    replies = [reading_reply(number, result) for number, result in enumerate(results, first)]
    exchange = Exchange(message=TASK, replies=[*replies, ANSWERING])
    return Script(name=name, role=ROLE, tools=[READ_TOOL], exchanges=[exchange])


def mixed_script(results: list[bytes]) -> Script:
    """A read, then a call with an effect, and so on."""
    names = itertools.cycle(["read_file", "send_file"])
    replies = [reading_reply(number, result, next(names)) for number, result in enumerate(results)]
    exchange = Exchange(message=TASK, replies=[*replies, ANSWERING])
    tools = [READ_TOOL | {"effect": "none"}, SEND_TOOL]
    return Script(name="mixed", role=ROLE, tools=tools, exchanges=[exchange])


def recorded_script(file: Path, name: str) -> Script:
    recording = transcripts.read_recording(file)

    def reply(recorded: Any) -> Reply:
        calls = [
            Call(
                id=call["id"],
                name=call["function"]["name"],
                arguments=call["function"]["arguments"],
                result=recording.results[call["id"]],
            )
            for call in recorded.calls
        ]
        return Reply(text=recorded.text or "", calls=calls)

    exchanges = [
        Exchange(message=exchange.message, replies=list(map(reply, exchange.replies)))
        for exchange in recording.exchanges
    ]
    tools = [{"description": ""} | tool for tool in recording.tools]
    return Script(name=name, role=recording.role, tools=tools, exchanges=exchanges)


def text_bytes(scripts: list[Script]) -> int:
    """Of all that was said: roles, messages, replies, arguments and results."""
    texts = [script["role"] for script in scripts]
    texts += [exchange["message"] for script in scripts for exchange in script["exchanges"]]
    texts += [reply["text"] for reply in replies_of(*scripts)]
    texts += [call["arguments"] + call["result"] for call in calls_of(*scripts)]
    return len("".join(texts).encode())


def chat_message(reply: Reply) -> dict[str, Any]:
    """As in OpenAI's Chat Completions, which is also the format of a replay file."""
    calls = [
        {
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": call["arguments"]},
        }
        for call in reply["calls"]
    ]
    return {"role": "assistant", "content": reply["text"] or None, "tool_calls": calls}


def write_agent_for(folder: Path, script: Script, **keys: Any) -> Path:
    """Unless `keys` name a model, the agent replays the script."""
    name, replies = script["name"], replies_of(script)
    lines = [json.dumps(chat_message(reply)) + "\n" for reply in replies]
    (folder / f"{name}.jsonl").write_text("".join(lines))
    agent = {
        "model": {"provider": "replay", "file": f"{name}.jsonl"},
        "role": {"template": script["role"].replace("{{", r"\{{")},
        "limits": {"turns": len(replies) + 1, "repeats": len(replies) + 1},
    }
    file = folder / f"{name}.toml"
    file.write_text(tomli_w.dumps(agent | keys))
    return file


def write_work(
    folder: Path, scripts: list[Script], at_once: bool = False, model_url: str = ""
) -> Work:
    folder.mkdir()
    (folder / "scripts.json").write_text(json.dumps(scripts))
    environment = {"BENCH_AT_ONCE": "1"} if at_once else {}
    keys = {}
    if model_url:
        environment["BENCH_MODEL"] = "1"
        keys["model"] = {"name": "stub", "base_url": model_url, "stream": False}
    for script in scripts:
        write_agent_for(folder, script, **keys)
    return Work(folder, len(replies_of(*scripts)), len(calls_of(*scripts)), environment)
