"""LangGraph, with its defaults or with the settings that are fastest and still sync each step."""

import importlib
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from players.langgraph_loop import DeltaState, Message, ToolCall, agent_graph, graphs, thread
from players.playing import AT_ONCE, Play, await_model, play_work, read_scripts
from players.script import Reply, Script, calls_of, replies_of

savers = importlib.import_module("langgraph.checkpoint.sqlite")
langchain = importlib.import_module("langchain_core.messages")


def plain_message(role: str, **fields: Any) -> Message:
    return {"speaker": role} | fields  # At a `role`, LangGraph would spend time on message ids.


def usual_message(role: str, **fields: Any) -> Message:
    return langchain.convert_to_messages([{"role": role} | fields])[0]


def player(saver: Any, best: bool) -> Play:
    """It plays one script at a time."""
    message = plain_message if best else usual_message
    replies: Iterator[Reply]
    results: dict[str, str] = {}

    def model(_history: list[Message]) -> Message:
        await_model()
        reply = next(replies)
        calls = [
            {"id": call["id"], "name": call["name"], "args": json.loads(call["arguments"])}
            for call in reply["calls"]
        ]
        return message("assistant", content=reply["text"], tool_calls=calls)

    def tool(call: ToolCall) -> Message:
        return message("tool", content=results[call["id"]], tool_call_id=call["id"])

    schema = DeltaState if best else graphs.MessagesState
    graph = agent_graph(schema, model, tool).compile(checkpointer=saver)
    options = {"durability": "sync"} if best else {}

    def play(script: Script) -> int:
        nonlocal replies, results
        replies = iter(replies_of(script))
        results = {call["id"]: call["result"] for call in calls_of(script)}
        for exchange in script["exchanges"]:
            said = {"messages": [message("user", content=exchange["message"])]}
            state = graph.invoke(said, thread(script["name"]), **options)
        return sum("tool_call_id" in dict(each) for each in state["messages"])

    return play


def main(settings: str, work: str, store: str) -> None:
    with savers.SqliteSaver.from_conn_string(f"{store}/langgraph.sqlite") as saver:
        saver.setup()
        best = settings == "best"
        # Compiling a graph is no part of a turn, so the players are made before the clock starts.
        count = len(read_scripts(Path(work))) if AT_ONCE else 1
        players = itertools.cycle([player(saver, best) for _ in range(count)])

        def play(script: Script) -> int:
            return next(players)(script)

        play_work(Path(work), play)


if __name__ == "__main__":
    main(*sys.argv[1:])
