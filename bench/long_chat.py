"""What a chat costs the server at 100 and at 1,000 exchanges, by each way to name its session."""

from collections.abc import Iterator
from typing import Any

from measure import Bench, Figure, all_processor_seconds
from scripted import harness, machine, served

SHORT, LONG = 100, 1000
MOST_GROWTH = 12
WORDS = "This sentence stands for what a person or a model says, and is about as long."
WAYS: dict[str, dict[str, Any]] = {
    "the session header": {"headers": {"X-Perdure-Session": "chat"}},
    "a user": {"fields": {"user": "ada"}},
    "no name": {},
    "the header and the last 21 messages": {"headers": {"X-Perdure-Session": "chat"}, "keep": 21},
    "previous_response_id": {"is_chained": True},
}


def chat(
    server: Any,
    headers: dict[str, str] | None = None,
    fields: dict[str, str] | None = None,
    keep: int = 2 * LONG,
    is_chained: bool = False,
) -> Iterator[None]:
    """Each step is one message and its answer."""
    messages: list[Any] = []
    previous = None
    while True:
        messages.append({"role": "user", "content": f"{len(messages)}: {WORDS}"})
        if is_chained:
            sent = {"input": messages[-1:], "previous_response_id": previous}
            previous = server.post("/v1/responses", model="agent", **sent)["id"]
        else:
            body = {"model": "agent", "messages": messages[-keep:]} | (fields or {})
            answer = server.request("POST", "/v1/chat/completions", body, headers)
            messages.append(answer.json["choices"][0]["message"])
        yield


def measure(bench: Bench) -> Iterator[Figure]:
    reply = harness.Reply(WORDS).whole()
    with harness.Server(lambda _post: reply) as model:
        settings = {"name": "stub", "base_url": f"{model.url}/v1", "stream": False}
        for number, (name, way) in enumerate(WAYS.items()):
            with machine(bench, str(number)) as perdure:
                agent = perdure.workflow(
                    model=settings | {"context_window": 8000},
                    role={"template": "You chat."},
                    context={"summarizer": "extract"},
                )
                server = served.Served(perdure, agent)
                spent = [all_processor_seconds(server.process.pid)]
                for count, _ in zip(range(1, LONG + 1), chat(server, **way), strict=False):
                    if count in (SHORT, LONG):
                        spent.append(all_processor_seconds(server.process.pid) - spent[0])
                yield Figure(f"{SHORT} with {name}", spent[1], "s of CPU")
                yield Figure(f"{LONG:,} with {name}", spent[2], "s of CPU")
                # A client that sends all of its history sends a hundred times the bytes.
                limit = MOST_GROWTH if way.keys() & {"keep", "is_chained"} else None
                yield Figure("... its growth", spent[2] / spent[1], "times", limit=limit)
