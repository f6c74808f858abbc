"""What a client of /v1/chat/completions sends."""

from harness.served import Answer, Served

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}
NAMED = {"X-Perdure-Session": "job"}


def ids(server: Served) -> list[str]:
    return sorted(each["id"] for each in server.get("/v1/sessions")["data"])


def user(text: str) -> dict:
    return {"role": "user", "content": text}


def post_chat(server: Served, *messages, headers: dict | None = None, **fields) -> Answer:
    """Without a client, which would retry some statuses. A text is a user's message."""
    listed = [user(each) if isinstance(each, str) else each for each in messages]
    body = {"model": "agent", "messages": listed} | fields
    return server.request("POST", "/v1/chat/completions", body, headers)


def reply_in(answer: Answer) -> dict:
    assert answer.status == 200, answer.data
    return answer.json["choices"][0]["message"]


def clock(hour: int) -> dict:
    return {"role": "system", "content": f"It is {hour}:00."}


def result_for(reply: dict, content: str) -> dict:
    [made] = reply["tool_calls"]
    return {"role": "tool", "tool_call_id": made["id"], "content": content}
