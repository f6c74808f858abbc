"""An agent in LangGraph: one node asks the model, and one makes all the calls of its reply."""

import importlib
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

graphs = importlib.import_module("langgraph.graph")
channels = importlib.import_module("langgraph.channels.delta")

ENDLESS = 10_000_000

Message = Any  # An object of LangChain's, or a dictionary with the same fields.
ToolCall = dict[str, Any]


def extended(messages: list[Message], writes: list[list[Message]]) -> list[Message]:
    return messages + [message for write in writes for message in write]


class DeltaState(TypedDict):
    """It stores what each step adds, where MessagesState stores the whole history each time. So
    does each of its snapshots, which are therefore as rare as LangGraph allows."""

    messages: Annotated[list[Message], channels.DeltaChannel(extended, snapshot_frequency=ENDLESS)]


def agent_graph(
    schema: type, model: Callable[[list[Message]], Message], tool: Callable[[ToolCall], Message]
) -> Any:
    def open_calls(state: dict[str, Any]) -> list[ToolCall]:
        return list(dict(state["messages"][-1])["tool_calls"])

    graph = graphs.StateGraph(schema)
    graph.add_node("ask", lambda state: {"messages": [model(state["messages"])]})
    graph.add_node("act", lambda state: {"messages": list(map(tool, open_calls(state)))})
    graph.add_edge(graphs.START, "ask").add_edge("act", "ask")
    graph.add_conditional_edges("ask", lambda state: "act" if open_calls(state) else graphs.END)
    return graph


def thread(name: str) -> dict[str, Any]:
    return {"configurable": {"thread_id": name}, "recursion_limit": ENDLESS}
