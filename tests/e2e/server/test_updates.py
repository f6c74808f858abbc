"""A session's public events, for clients that join late, from elsewhere, or again."""

from contextlib import closing, contextmanager

import pytest

from harness import Gate, Response, call, held_stream
from harness.gate import until
from harness.models.chat_completions import chunk, stream
from harness.served import JOB, Served, next_data, server_events
from harness.server import EVENT_STREAM


@contextmanager
def following(server, path="updates", headers=None):
    headers = {"Accept": "text/event-stream"} | (headers or {})
    with closing(server.connect("GET", f"{JOB}/{path}", None, headers)) as connection:
        yield server_events(connection.getresponse())


def replies_in(events, so_far: str = "") -> list[str]:
    """The texts that a client is left with."""
    replies = []
    for event in events:
        match event["event"]:
            case "reply_start":
                so_far = ""
            case "text":
                so_far += event["data"]["text"]
            case "reset":
                so_far = event["data"]["text"]
            case "reply_end":
                replies.append(so_far)
    return replies


def broken_at(gate, text: str) -> Response:
    def pieces():
        yield from stream(chunk(content=text)).body
        gate.hold()

    return Response(pieces(), headers=EVENT_STREAM, cut=True)


@pytest.fixture(params=["here", "in another process"])
def start(request, perdure, agent, server):
    return server.start if request.param == "here" else lambda: perdure.start(agent, "Go.")


def test_one_who_joins_gets_the_reply_so_far_and_then_the_rest(model, gate, server, start):
    model.replies(call("mark", name="a"), held_stream("So far, ", gate, "so good."))
    start()
    gate.wait()

    with following(server) as events:
        assert next_data(events, "text") == {"text": "So far, "}
        gate.open()
        assert replies_in(events, "So far, ") == ["So far, so good."]


@pytest.mark.parametrize("path", ["updates", "events"])
def test_a_retry_takes_the_text_back(model, gate, server, start, path, tmp_path):
    with Gate(tmp_path / "second") as second:
        model.replies(broken_at(gate, "Wrong "), held_stream("Right", second, "."))
        start()
        gate.wait()

        with following(server, path) as events:
            named = (event for event in events if "event" in event)
            assert next_data(named, "text") == {"text": "Wrong "}
            gate.open()
            assert next(named) == {"event": "reset", "data": {"text": ""}}
            assert next(named) == {"event": "text", "data": {"text": "Right"}}


def test_one_who_joins_during_a_call_is_told_which_tool_has_ended(perdure, model, gate, marks):
    server = Served(perdure, perdure.agent(tools={"mark": marks.tool(after=gate)}))
    model.replies(call("mark", name="a"), "Done.")
    server.start()
    gate.wait()

    with following(server) as events:
        next_data(events, "position")
        gate.open()
        assert next_data(events, "call_end")["tool"] == "mark"


def test_no_secret_is_in_text_or_progress(perdure, model, gate):
    secret = "sk-a-long-and-private-key"
    agent = perdure.agent(model=model.settings | {"api_key_env": "KEY"})
    server = Served(perdure, agent, env={"KEY": secret})
    model.replies(call("work"), held_stream(f"It is {secret[:12]}", gate, f"{secret[12:]}."))

    with server.attend({"name": "work"}) as events:
        ticket = next_data(events, "run")["ticket"]
        server.post(f"/v1/runs/progress/{ticket}", text=f"Using {secret}")
        progress = next_data(events, "progress")["text"]
        server.post(f"/v1/runs/results/{ticket}", outcome="succeeded")
        gate.wait()
        gate.open()
        rest = [event["data"]["text"] for event in events if event["event"] in ("text", "reset")]

    assert progress.startswith("Using ")
    assert "".join(rest).startswith("It is ")
    assert secret[:12] not in progress + "".join(rest)


def test_a_repair_takes_the_text_back(perdure, model):
    server = Served(perdure, perdure.agent(answer={"schema": {"type": "object"}}))
    model.replies("Not JSON.", "{}")

    with server.attend() as events:
        assert replies_in(events) == ["{}"]
    with following(server, "updates?after=0") as events:
        assert replies_in(events) == ["{}"]


def test_a_client_goes_on_from_its_last_position_after_a_crash(perdure, agent, model, gate, marks):
    model.replies(call("mark", name="a"), held_stream("Half ", gate, "lost."), "Whole.")
    server = Served(perdure, agent)
    with server.attend() as events:
        told = []
        while not told or told[-1]["event"] != "text":
            told.append(next(events))
        server.process.crash()
    last = [event["id"] for event in told if "id" in event][-1]

    with following(Served(perdure, agent), headers={"Last-Event-ID": last}) as events:
        rest = list(events)

    assert replies_in(rest) == ["Whole."]
    assert [event["event"] for event in told + rest].count("call_end") == 1
    assert (rest[-1]["data"]["status"], marks.names) == ("done", ["a"])


def test_text_that_was_shown_elsewhere_goes_with_its_session(perdure, agent, model, gate, server):
    model.replies(held_stream("Private ", gate, ""))
    running = perdure.start(agent, "Go.")
    gate.wait()
    with following(server) as events:
        next_data(events, "text")
    server.process.crash()
    running.crash()

    until(lambda: perdure("delete", "job", status=None).status == 0, "the lease's end")

    assert perdure("verify").status == 0
    assert perdure.json("list") == []
