"""What a client of /v1/responses sends, and reads from its events."""

from collections.abc import Iterable

WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}}
APPROVALS = {"type": "mcp", "server_label": "perdure"}


def types_in(response) -> list[str]:
    return [item.type for item in response.output]


def output_for(item, output: str) -> dict:
    return {"type": "function_call_output", "call_id": item.call_id, "output": output}


def verdict(item, approve: bool = True, **fields) -> dict:
    return {
        "type": "mcp_approval_response",
        "approval_request_id": item.id,
        "approve": approve,
    } | fields


def deltas(events: Iterable) -> list:
    return [event for event in events if event.type == "response.output_text.delta"]


def text_in(events: Iterable) -> str:
    return "".join(event.delta for event in deltas(events))


def read_until(stream: Iterable, text: str) -> list:
    """The events up to the one that completes this text."""
    events = []
    for event in stream:
        events.append(event)
        if text_in(events).endswith(text):
            return events
    raise AssertionError(f"the stream ended after {text_in(events)!r}")
