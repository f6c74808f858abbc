"""`watch` joins a reply in its middle, and outlasts the server."""

import pytest

from harness import call, held_stream, shell_tool
from harness.served import TOKEN, Served
from perdure import CallEnded, Client, Text, TextEnded, TextReset
from perdure.updates import Bookmark


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_watch_gets_the_reply_so_far_and_rejoins(machine, model, gate, end):
    agent = machine.agent(tools={"look": shell_tool("echo seen")})
    model.replies(call("look"), held_stream("Half ", gate, "lost."), "Whole.")
    server = Served(machine, agent)
    server.start()
    gate.wait()

    with Client(url=server.url, token=TOKEN) as client:
        updates = client.watch("job")
        assert next(updates) == Text("Half ")
        getattr(server.process, end)()
        server.process.wait()
        Served(machine, agent, port=server.port)
        *rest, ended, stopped = updates

    assert rest[0] == TextReset("")
    last_reset = max(at for at, each in enumerate(rest) if isinstance(each, TextReset))
    assert "".join(each.text for each in rest[last_reset:]) == "Whole."
    assert not any(isinstance(each, CallEnded) for each in rest)
    assert (ended, stopped.session.answer) == (TextEnded(), "Whole.")


def test_a_reply_whose_position_was_lost_is_not_told_twice():
    told = []
    bookmark = Bookmark(lambda name, data: told.append(name))
    reply = [("start", {}), ("text", {"text": "Hi."}), ("reply_end", {})]

    for event in [*reply, *reply, ("position", {"seq": 9})]:
        bookmark.take(*event)

    assert told == ["start", "text", "reset", "start", "text", "reply_end", "position"]
