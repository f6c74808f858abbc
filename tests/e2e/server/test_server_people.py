"""What a person relies on in any front end: decisions, the queue and the marks of a crash."""

import signal

import pytest

from harness import call, error, shell_tool, until
from harness.holds import await_write, held_commits
from harness.mcp.mcp_core import form
from harness.served import JOB, Served


def marks_of(server: Served, session: str = JOB) -> list[str]:
    return [
        mark["kind"] for turn in server.get(f"{session}/turns")["data"] for mark in turn["marks"]
    ]


def test_an_answer_to_one_question_is_not_taken_for_the_next(perdure, model, stdio_mcp):
    asked = form("Which day?", day={"type": "integer"})
    model.replies(
        call("s__act", ask=[asked, form("Which hour?", hour={"type": "integer"})]), "Done."
    )
    server = Served(perdure, perdure.agent(mcp={"s": stdio_mcp.entry}))
    [first] = server.start(wait=True)["waiting"]
    path = f"{JOB}/calls/{first['call']}/answer"
    [second] = server.post(path, text="3", version=first["version"], wait=True)["waiting"]

    late = server.request("POST", path, {"text": "4", "version": first["version"]})

    assert (second["call"], late.json["error"]["code"]) == (first["call"], "call_changed")
    assert server.post(path, text="5", version=second["version"], wait=True)["status"] == "done"


def test_a_late_decision_is_told_of_the_first(model, server):
    model.replies(call("gated"), "Done.")
    [waiting] = server.start(wait=True)["waiting"]
    server.post(f"{JOB}/calls/{waiting['call']}/deny", wait=True)

    late = server.request("POST", f"{JOB}/calls/{waiting['call']}/approve")

    assert (late.status, late.json["error"]["code"]) == (400, "not_waiting")
    assert "already denied by operator" in late.error


def test_a_cancellation_takes_the_queued_messages_with_it(perdure, model, agent):
    model.replies(call("ask_user", question="Which?"), "Done.")
    perdure.run(agent, "Go.", status=3)
    perdure("send", "job", "Pay twice.", "--queue")
    assert "Pay twice." in perdure("show", "job").out

    perdure("cancel", "job")
    perdure.resume("Something else.")

    assert "Pay twice." not in model.requests[-1].text


@pytest.mark.parametrize("ending", ["done", "failed", "cancelled"])
def test_a_session_whose_message_is_withdrawn_stays_as_it_had_ended(perdure, model, agent, ending):
    model.replies({"done": "Done.", "failed": error(400, "No.")}.get(ending, call("gated")))
    perdure.run(agent, "Go.", status=None)
    if ending == "cancelled":
        perdure("cancel", "job")
    perdure("send", "job", "Again.")
    assert perdure.show()["interruption"] == "queued"

    perdure("withdraw", "job", perdure.show()["queue"][0]["id"])

    assert (perdure.show()["status"], perdure.show()["queued"]) == (ending, 0)
    perdure.export()  # This takes the inbox into the log.
    assert perdure.show()["status"] == ending


def queue_behind_a_reply(perdure, model, gate):
    """Returns the run, which waits for its model at the gate, and the id of a queued message."""
    model.replies(gate.before("First."), "Second.")
    run = perdure.start(perdure.agent(), "Go.")
    gate.wait()
    perdure("send", "job", "Again.")
    until(lambda: perdure.events("queued"), "the message to be recorded")
    return run, perdure.show()["queue"][0]["id"]


def test_a_running_session_has_given_a_message_up_when_withdraw_ends(perdure, model, gate):
    run, message = queue_behind_a_reply(perdure, model, gate)

    perdure("withdraw", "job", message)

    assert len(perdure.events("withdrawn")) == 1
    gate.open()
    assert run.finish().out == "First.\n"


def test_a_message_that_is_delivered_as_it_is_withdrawn_is_not_called_withdrawn(
    perdure, model, gate
):
    run, message = queue_behind_a_reply(perdure, model, gate)

    with held_commits(perdure.store):
        gate.open()
        until(lambda: len(model.requests) == 2, "the message to reach the model")
        withdrawal = perdure.spawn("withdraw", "job", message)
        await_write(withdrawal.pid)

    assert "delivered" in withdrawal.finish(2).err
    run.finish()


@pytest.mark.parametrize("is_served", [False, True])
def test_a_clean_stop_is_no_crash(perdure, model, agent, gate, is_served):
    model.replies(gate.before("Never heard."), "Done.")
    if is_served:
        first = Served(perdure, agent)
        first.start()
    process = first.process if is_served else perdure.start(agent, "Go.")
    gate.wait()

    process.send_signal(signal.SIGTERM)
    process.finish(0 if is_served else 128 + signal.SIGTERM)

    assert perdure.json("list")[0]["interruption"] == "stopped"
    server = Served(perdure, agent)
    assert (server.await_stop()["answer"], marks_of(server)) == ("Done.", ["pause"])


def test_a_fork_and_a_queued_session_have_not_crashed(perdure, model, agent):
    model.always("Done.")
    perdure.run(agent, "Go.", "--detach")
    server = Served(perdure, agent)
    server.await_stop()

    assert server.post(f"{JOB}/fork", turn=1, id="fork")["interruption"] == "not_started"
    assert (marks_of(server), marks_of(server, "/v1/sessions/fork")) == ([], ["fork"])


def test_what_waits_is_listed_only_to_its_user(model, server):
    model.always(call("gated"))
    server.start(id="bobs", variables={"user": "bob"}, wait=True)
    server.start(variables={"user": "ann"}, wait=True)
    anns = {"Authorization": f"Bearer {server.post('/v1/tokens', user='ann')['token']}"}

    assert [row["id"] for row in server.all_pages("/v1/waiting", limit=1)] == ["job", "bobs"]
    [row] = server.request("GET", "/v1/waiting", headers=anns).json["data"]
    assert (row["user"], row["needs"], row["waiting"]) == (
        "ann",
        "approval",
        server.get(JOB)["waiting"],
    )
    for path, refusal in [("/v1/schedules", 403), ("/v1/sessions/bobs/search?text=Go", 404)]:
        assert server.request("GET", path, headers=anns).status == refusal
    server.request("DELETE", "/v1/sessions/bobs")
    server.post(f"{JOB}/cancel")
    assert server.get("/v1/waiting")["data"] == []


@pytest.mark.parametrize("parent", ["runs", "awaits an event", "only waits"])
def test_a_subagents_approval_is_listed_whatever_its_parent_does(
    perdure, helper, marks, gate, parent
):
    perdure.agent("child.toml", model=helper.settings, tools={"pay": marks.tool(approval=True)})
    helper.always(lambda asked: "Paid." if asked.results else call("pay", name="a"))
    other = {"runs": {"tool": "slow"}, "awaits an event": {"wait_for": "go"}}.get(parent)
    steps = [{"id": each, "tool": "child", "arguments": {"task": each}} for each in "ab"]
    tools = {
        "child": {"agent": "child.toml"},
        "slow": shell_tool(f"{gate}", effect="none"),
    }
    steps += [{"id": "other"} | other] if other else []
    server = Served(perdure, perdure.workflow(tools=tools, steps=steps))
    server.start("", variables={"user": "ann"})
    until(lambda: len(server.get(JOB)["waiting"]) == 2, "both approvals")
    if parent != "runs":
        server.await_stop()

    [row] = server.all_pages("/v1/waiting", limit=1)

    assert (row["id"], row["needs"]) == ("job", "subagent")
    assert row["waiting"] == server.get(JOB)["waiting"]
    assert row["status"] == ("running" if parent == "runs" else "waiting")
    for query, count in {"user=ann": 1, "user=bob": 0, "agent=agent": 1, "agent=child": 0}.items():
        assert len(server.get(f"/v1/waiting?{query}")["data"]) == count
    for each in row["waiting"]:
        server.post(f"{JOB}/calls/{each['call']}/approve", version=each["version"])
    assert server.get("/v1/waiting")["data"] == []
    gate.open()
    until(lambda: marks.names == ["a", "a"], "both payments")
