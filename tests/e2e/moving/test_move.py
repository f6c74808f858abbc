"""What `perdure move` takes along, whom it takes the session from, and what a target refuses."""

from pathlib import Path

import pytest

from harness import Response, Server, call, shell_tool, until
from harness.clients.chat import NAMED, WEATHER, ids, post_chat, reply_in, result_for
from harness.memory import texts
from harness.moves import move, start_move
from harness.served import JOB, TOKEN, Served
from harness.stores.workers import await_status


def serve_a_copy(source, machine) -> Served:
    """Of the source's agent files, in a folder of its own."""
    for file in source.home.glob("*.toml"):
        machine.write(file.name, file.read_text())
    return Served(machine, machine.home / "agent.toml")


def test_a_session_goes_on_by_itself_with_all_that_it_had(perdure, elsewhere, model, marks):
    tools = {
        "pay": marks.tool("cat bill", key=["name"]),
        "gated": marks.tool(approval=True),
        "write": shell_tool("echo due >bill"),
    }
    memory = {"write": "user:{{user}}"}
    agent = perdure.agent(workspace="work", tools=tools, memory=memory)
    model.replies(
        call("write"),
        call("remember", text="Ann pays by card."),
        call("pay", name="a"),
        call("gated", name="b"),
    )
    perdure.run(agent, "Go.", "--var", "user=ann", status=3)
    perdure("approve", "job", *perdure.waiting())
    perdure("send", "job", "And be quick.")
    model.replies(call("pay", name="a"), "Done.")
    target = serve_a_copy(perdure, elsewhere)

    moved = move(perdure, target)

    assert f"Session job has moved to {target.url} at turn 4" in moved.err
    await_status(elsewhere, "done")
    assert marks.names == ["a", "b"]
    assert "And be quick." in model.requests[-1].text
    shown = target.get(JOB)
    assert (shown["user"], shown["trusted"]) == ("ann", True)
    assert (Path(shown["workspace"]) / "bill").read_text() == "due\n"
    assert "Ann pays by card." in texts(elsewhere, "user:ann")
    assert f"was moved to {target.url}" in perdure.resume(status=4).err
    elsewhere("verify")


def test_timers_and_signals_go_too(perdure, elsewhere, marks):
    steps = [
        {"id": "first", "wait_for": "first", "deadline": "3d"},
        {"id": "second", "needs": ["first"], "wait_for": "second", "save_as": "who"},
        {"id": "pay", "needs": ["second"], "tool": "mark", "arguments": {"name": "{{who}}"}},
    ]
    perdure.run(perdure.workflow(tools={"mark": marks.tool()}, steps=steps), status=3)
    perdure("signal", "job", "second", '"early"')
    before = perdure.show()
    target = serve_a_copy(perdure, elsewhere)

    move(perdure, target)

    after = target.get(JOB)
    assert (after["status"], after["awaits"]) == ("waiting", ["first"])
    assert after["wake_at"] == before["wake_at"]
    assert target.post(f"{JOB}/signals", name="first", wait=True)["status"] == "done"
    assert marks.names == ["early"]


def test_a_fork_takes_along_what_its_parent_has_paid_since(perdure, elsewhere, model, marks):
    model.replies(call("pay", name="a"), "Done.", call("pay", name="a"))
    perdure("run", perdure.agent(tools={"pay": marks.tool()}), "Go.", "--id", "parent")
    perdure("fork", "parent", "--turn", 0, "--id", "job")
    target = serve_a_copy(perdure, elsewhere)

    move(perdure, target)

    assert target.post(f"{JOB}/resume", wait=True)["status"] == "waiting"
    assert marks.names == ["a"]


def test_a_subagent_keeps_its_approval_and_its_notes(
    perdure, elsewhere, model, helper, family, marks
):
    child = {"tools": {"pay": marks.tool(approval=True)}, "memory": {"write": "shared"}}
    model.replies(call("child", task="Look."), call("child", task="Pay."), "Done.")
    helper.replies(
        call("remember", text="The IBAN is new."), "Seen.", call("pay", name="a"), "Paid."
    )
    perdure.run(family(child), "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())

    move(perdure, serve_a_copy(perdure, elsewhere))

    await_status(elsewhere, "done")
    assert marks.names == ["a"]
    assert "The IBAN is new." in texts(elsewhere)


def test_a_call_that_a_crash_interrupted_is_checked_at_the_target(
    perdure, elsewhere, model, marks, gate
):
    model.replies(call("pay", name="a"), "Done.")
    agent = perdure.agent(tools={"pay": marks.tool(after=gate, check=marks.check)})
    perdure.start(agent, "Go.").crash_at(gate)

    move(perdure, serve_a_copy(perdure, elsewhere))

    await_status(elsewhere, "done")
    assert (marks.names, model.requests[-1].results) == (["a"], ["found the mark"])


def test_a_failed_session_gets_no_new_try_by_moving(perdure, elsewhere, marks):
    steps = [{"id": "pay", "tool": "mark", "arguments": {"name": "a"}}]
    perdure.run(perdure.workflow(tools={"mark": marks.tool(after="exit 1")}, steps=steps), status=3)
    target = serve_a_copy(perdure, elsewhere)

    move(perdure, target)

    assert target.get(JOB)["status"] == "waiting"
    assert len(elsewhere.events("resumed")) == 0


def has_asked(machine) -> bool:
    return bool(machine.events("move_asked"))


@pytest.mark.parametrize("runner", ["server", "command"])
def test_whoever_runs_the_session_finishes_its_call_and_lets_go(
    perdure, elsewhere, model, marks, gate, runner
):
    agent = perdure.agent(tools={"pay": marks.tool(gate)})
    model.replies(call("pay", name="a"), "Done.")
    target = serve_a_copy(perdure, elsewhere)
    running = Served(perdure, agent).start() if runner == "server" else perdure.start(agent, "Go.")
    gate.wait()

    mover = start_move(perdure, target)
    until(lambda: has_asked(perdure), "the runner's hearing of the move")
    gate.open()

    assert "waiting for its calls to finish" in mover.finish().err
    await_status(elsewhere, "done")
    assert (marks.names, len(model.requests), perdure.show()["turn"]) == (["a"], 2, 1)
    if runner == "command":
        assert "it is being moved" in running.finish(4).err


def test_a_server_takes_the_session_up_again_if_its_move_is_killed(
    perdure, elsewhere, model, marks, gate
):
    agent = perdure.agent(tools={"pay": marks.tool(gate)})
    model.replies(call("pay", name="a"), "Done.")
    Served(perdure, agent).start()
    gate.wait()
    mover = start_move(perdure, serve_a_copy(perdure, elsewhere))
    until(lambda: has_asked(perdure), "the server's hearing of the move")

    mover.crash()
    gate.open()

    await_status(perdure, "done")
    assert (marks.names, elsewhere.json("list")) == (["a"], [])


def test_a_run_that_starts_with_the_request_in_its_inbox_lets_go(perdure, elsewhere):
    running = perdure.start(perdure.workflow(steps=[{"id": "nap", "sleep": "1h"}]))
    until(lambda: perdure.json("list") and perdure.show()["wake_at"], "the sleep")
    running.freeze()
    mover = start_move(perdure, serve_a_copy(perdure, elsewhere))
    mover.await_error("waiting for its calls")
    mover.freeze()
    running.crash()

    assert "it is being moved" in perdure.resume(status=4).err

    mover.thaw()
    mover.finish()


def test_a_sleeping_subagent_wakes_at_the_target(perdure, elsewhere, marks):
    pay = {"id": "pay", "needs": ["nap"], "tool": "mark", "arguments": {"name": "a"}}
    steps = [{"id": "nap", "sleep": "3s"}, pay]
    perdure.workflow("child.toml", tools={"mark": marks.tool()}, steps=steps)
    agent = perdure.workflow(
        tools={"child": {"agent": "child.toml"}},
        steps=[{"id": "ask", "tool": "child", "arguments": {"task": "Pay."}}],
    )
    target = serve_a_copy(perdure, elsewhere)
    running = perdure.start(agent)
    until(lambda: perdure.json("list") and perdure.show()["wake_at"], "the sleep")
    running.crash()

    move(perdure, target)

    await_status(elsewhere, "done")
    assert marks.names == ["a"]


def test_a_users_chat_takes_its_result_at_the_target_and_stays_that_users(
    perdure, elsewhere, model
):
    def as_user(server: Served, name: str) -> dict:
        return NAMED | {"Authorization": "Bearer " + server.post("/v1/tokens", user=name)["token"]}

    model.replies(call("weather"), "It rains.")
    source = Served(perdure, perdure.agent())
    target = serve_a_copy(perdure, elsewhere)
    reply = reply_in(post_chat(source, "Weather?", headers=as_user(source, "ann"), tools=[WEATHER]))
    history = ["Weather?", reply, result_for(reply, "drizzle")]

    move(perdure, target)

    assert target.request("GET", JOB, None, as_user(target, "bob")).status == 404
    assert (
        post_chat(source, *history, headers=as_user(source, "ann"), tools=[WEATHER]).status == 423
    )
    final = reply_in(post_chat(target, *history, headers=as_user(target, "ann"), tools=[WEATHER]))
    assert (final["content"], model.requests[-1].results) == ("It rains.", ["drizzle"])


def test_a_chat_without_a_name_goes_on_only_at_the_target(perdure, elsewhere, model, marks):
    model.replies("Hello.", call("pay", name="a"), "Paid.", "Welcome.")
    source = Served(perdure, perdure.agent(tools={"pay": marks.tool()}))
    target = serve_a_copy(perdure, elsewhere)
    request = ["Hi.", reply_in(post_chat(source, "Hi.", user="ann")), "Pay."]
    sequel = [*request, reply_in(post_chat(source, *request, user="ann")), "Thanks."]
    [session] = ids(source)

    perdure("move", session, target.url, env=perdure.env | {"PERDURE_TARGET_TOKEN": TOKEN})

    assert [post_chat(source, *sent, user="ann").status for sent in (request, sequel)] == [423, 423]
    assert reply_in(post_chat(target, *sequel, user="ann"))["content"] == "Welcome."
    assert (ids(source), ids(target), marks.names) == ([session], [session], ["a"])


def test_a_nameless_retry_at_the_source_cannot_repeat_what_the_target_did(
    perdure, elsewhere, model, marks
):
    model.replies(call("gated", name="a"), "Paid.", call("gated", name="a"))
    source = Served(perdure, perdure.agent(tools={"gated": marks.tool(approval=True)}))
    target = serve_a_copy(perdure, elsewhere)
    error = post_chat(source, "Pay.").json["error"]
    session, [held] = error["session"], error["waiting"]
    perdure("move", session, target.url, env=perdure.env | {"PERDURE_TARGET_TOKEN": TOKEN})
    target.post(f"/v1/sessions/{session}/calls/{held['call']}/approve")
    until(lambda: target.get(f"/v1/sessions/{session}")["status"] == "done", "the payment")

    retry = post_chat(source, "Pay.", headers={"X-Stainless-Retry-Count": "1"})

    assert (retry.status, ids(source), marks.names) == (423, [session], ["a"])
    assert session.encode() not in retry.data


def test_a_sleeping_command_lets_go_and_the_sleep_goes_on(perdure, elsewhere):
    running = perdure.start(perdure.workflow(steps=[{"id": "nap", "sleep": "1h"}]))
    wake_at = until(lambda: perdure.json("list") and perdure.show()["wake_at"], "the sleep")
    target = serve_a_copy(perdure, elsewhere)

    move(perdure, target)

    running.finish(4)
    assert (target.get(JOB)["status"], target.get(JOB)["wake_at"]) == ("sleeping", wake_at)


@pytest.fixture
def waiting(perdure, agent, model):
    model.replies(call("gated", name="a"))
    perdure.run(agent, "Go.", status=3)


def assert_stays(perdure, model, marks):
    perdure("approve", "job", *perdure.waiting())
    model.replies("Done.")
    perdure.resume()
    assert marks.names == ["a"]


@pytest.mark.usefixtures("waiting")
def test_what_a_target_refuses_at_once_leaves_no_trace_in_the_session(perdure, elsewhere, agent):
    target = Served(elsewhere, elsewhere.agent("other.toml"))
    users_token = target.post("/v1/tokens", user="ann")["token"]
    before = perdure.show()

    assert "PERDURE_TARGET_TOKEN" in move(perdure, target, token="", status=2).err
    assert "PERDURE_TARGET_TOKEN" in move(perdure, target, token="wrong", status=2).err
    assert "answered 403" in move(perdure, target, token=users_token, status=2).err
    assert "these are: other; --agent" in move(perdure, target, status=2).err
    assert "this very store" in move(perdure, Served(perdure, agent), status=2).err
    with Server(lambda _: Response("<html>")) as stranger:
        assert "not answer as a Perdure server" in move(perdure, stranger, status=2).err
    target.process.crash()
    assert "did not answer" in move(perdure, target, status=1).err

    assert perdure.show() == before


@pytest.mark.usefixtures("waiting")
def test_a_target_whose_agent_lacks_an_open_calls_tool_refuses(perdure, elsewhere, model, marks):
    refusal = move(perdure, Served(elsewhere, elsewhere.agent()), status=2).err

    assert "session job stays here" in refusal
    assert "its tool gated is gone" in refusal
    assert elsewhere.json("list") == []
    assert_stays(perdure, model, marks)


def test_a_target_that_would_repeat_a_done_step_refuses(perdure, elsewhere, marks):
    def write(machine, first):
        steps = [
            {"id": name, "tool": "mark", "arguments": {"name": str(number)}}
            for number, name in enumerate([first, *(f"step{n}" for n in range(30))])
        ]
        wait = {"id": "wait", "needs": ["step29"], "wait_for": "go"}
        return machine.workflow(tools={"mark": marks.tool()}, steps=[*steps, wait])

    perdure.run(write(perdure, "pay"), status=3)

    refusal = move(perdure, Served(elsewhere, write(elsewhere, "settle")), status=2).err

    assert "would repeat the call of 'pay'" in refusal


@pytest.mark.usefixtures("waiting")
def test_the_id_and_the_agent_can_be_others_at_the_target(perdure, elsewhere, agent, model):
    target = Served(elsewhere, elsewhere.write("other.toml", agent.read_text()))
    model.replies("Mine.")
    target.start(agent="other", wait=True)

    assert "another --id" in move(perdure, target, "--agent", "other", status=2).err
    moved = move(perdure, target, "--agent", "other", "--id", "second", "--json")

    assert b'"id":"second"' in moved.data.replace(b" ", b"")
    assert target.get(JOB)["answer"] == "Mine."
    assert target.get("/v1/sessions/second")["agent"] == "other"


@pytest.mark.usefixtures("waiting")
def test_a_session_that_nobody_trusted_is_not_trusted_by_moving(perdure, elsewhere, new_machine):
    perdure("approve", "job", *perdure.waiting())
    elsewhere("import", perdure.export("--move"))
    with new_machine("third") as third:
        target = serve_a_copy(perdure, third)

        move(elsewhere, target)

        assert not target.get(JOB)["trusted"]
        assert target.post(f"{JOB}/resume", agent="agent", wait=True)["status"] == "waiting"


@pytest.mark.usefixtures("waiting")
def test_a_session_that_left_in_a_bundle_is_not_sent_too(perdure, elsewhere):
    perdure.export("--move")

    move(perdure, serve_a_copy(perdure, elsewhere), status=4)

    assert elsewhere.json("list") == []
