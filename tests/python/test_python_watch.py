"""`watch` joins a reply in its middle, and outlasts the server."""

from harness import call, held_stream, shell_tool
from harness.served import TOKEN, Served
from perdure import CallEnded, Client, Text, TextReset


def test_watch_gets_the_reply_so_far_and_rejoins_after_a_crash(machine, model, gate):
    agent = machine.agent(tools={"look": shell_tool("echo seen")})
    model.replies(call("look"), held_stream("Half ", gate, "lost."), "Whole.")
    server = Served(machine, agent)
    server.start()
    gate.wait()

    with Client(url=server.url, token=TOKEN) as client:
        updates = client.watch("job")
        assert next(updates) == Text("Half ")
        server.process.crash()
        Served(machine, agent, port=server.port)
        *rest, stopped = updates

    assert rest[0] == TextReset("")
    last_reset = max(at for at, each in enumerate(rest) if isinstance(each, TextReset))
    assert "".join(each.text for each in rest[last_reset:]) == "Whole."
    assert not any(isinstance(each, CallEnded) for each in rest)
    assert stopped.session.answer == "Whole."
