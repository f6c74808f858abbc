"""LangGraph with its OpenAI client. It reads the files of excerpts.py in the current folder."""

import argparse
import importlib
from pathlib import Path

from excerpts import READ_TOOL, ROLE, TASK, excerpt_path

from players.langgraph_loop import DeltaState, Message, ToolCall, agent_graph, thread

savers = importlib.import_module("langgraph.checkpoint.sqlite")
langchain = importlib.import_module("langchain_core.messages")
clients = importlib.import_module("langchain_openai")


def read_file(call: ToolCall) -> Message:
    return langchain.ToolMessage(Path(call["args"]["path"]).read_text(), tool_call_id=call["id"])


def history(turns: int) -> list[Message]:
    messages = [langchain.SystemMessage(ROLE), langchain.HumanMessage(TASK)]
    for number in range(turns):
        call = {"id": f"call_{number}", "name": "read_file", "args": {"path": excerpt_path(number)}}
        messages += [langchain.AIMessage("", tool_calls=[call]), read_file(call)]
    return messages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("store")
    parser.add_argument("turns", type=int, nargs="+", help="a thread starts with each as history")
    parser.add_argument("--resume", action="store_true", help="go on with those threads")
    options = parser.parse_args()

    model = clients.ChatOpenAI(model="stub", base_url=options.url, api_key="unused")
    graph = agent_graph(DeltaState, model.bind_tools([READ_TOOL]).invoke, read_file)
    with savers.SqliteSaver.from_conn_string(f"{options.store}/langgraph.sqlite") as saver:
        agent = graph.compile(checkpointer=saver)
        for number, turns in enumerate(options.turns):
            said = None if options.resume else {"messages": history(turns)}
            agent.invoke(said, thread(str(number)), durability="sync")


if __name__ == "__main__":
    main()
