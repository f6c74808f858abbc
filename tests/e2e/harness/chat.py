"""What a client of /v1/chat/completions sends."""

from harness.served import Served

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


def ids(server: Served) -> list[str]:
    return sorted(each["id"] for each in server.get("/v1/sessions")["data"])


def clock(hour: int) -> dict:
    return {"role": "system", "content": f"It is {hour}:00."}


def result_for(reply: dict, content: str) -> dict:
    [made] = reply["tool_calls"]
    return {"role": "tool", "tool_call_id": made["id"], "content": content}
