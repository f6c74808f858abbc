"""Calls that wait for a person's yes or no."""

import pytest

from harness import call, shell_tool


def test_a_request_for_approval_outlives_a_crash(perdure, model, marks, gate):
    slow = shell_tool(f"{gate}", effect="idempotent")
    agent = perdure.agent(tools={"slow": slow, "gated": marks.tool(approval=True)})
    model.replies(call("slow") + call("gated", name="x"), "Done.")
    perdure.start(agent, "Go.").crash_at(gate)
    [asked] = perdure.show()["waiting"]
    assert (asked["tool"], asked["arguments"]) == ("gated", {"name": "x"})

    result = perdure.resume(status=3)
    assert perdure.show()["waiting"] == [asked]
    assert f"perdure approve job {asked['call']}" in result.err
    assert result.out == ""

    perdure("approve", "job", asked["call"])
    assert marks.names == []
    perdure.resume()
    assert marks.ids == [asked["call"]]


def test_a_list_says_what_each_session_needs_of_a_person(perdure, model, agent):
    model.replies(call("gated", name="x"))
    perdure.run(agent, "Go.", status=3)

    assert perdure.json("list")[0]["needs"] == "approval"
    assert "for approval" in perdure("list").out

    perdure("approve", "job", *perdure.waiting())
    assert "needs" not in perdure.json("list")[0]


def test_approving_a_call_that_never_existed_names_those_that_wait(perdure, model, agent):
    model.replies(call("gated", name="x"))
    perdure.run(agent, "Go.", status=3)
    [waiting] = perdure.waiting()

    assert waiting in perdure("approve", "job", "no-such-call", status=2).err
    assert perdure.waiting() == [waiting]


def test_a_stale_approval_does_not_pass_to_the_next_call(perdure, model, marks, agent):
    model.replies(call("gated", name="x"), call("gated", name="y"))
    perdure.run(agent, "Go.", status=3)
    [x] = perdure.waiting()
    perdure("deny", "job", x, "--reason", "Too dear.")
    perdure.resume(status=3)
    [y] = perdure.waiting()

    perdure("approve", "job", x, status=2)
    perdure.resume(status=3)

    assert perdure.waiting() == [y] != [x]
    assert marks.names == []
    assert "denied this call. Too dear." in model.requests[-1].last


def test_the_first_decision_on_a_call_stands(perdure, model, marks, agent):
    model.replies(call("gated", name="x"), "Done.")
    perdure.run(agent, "Go.", status=3)
    [x] = perdure.waiting()

    perdure("deny", "job", x)
    perdure("approve", "job", x, status=2)
    perdure.resume()

    assert marks.names == []


def test_calls_approved_in_reverse_still_run_in_order(perdure, model, marks, agent):
    model.replies(call("gated", name="x") + call("gated", name="y"), "Done.")
    perdure.run(agent, "Go.", status=3)
    x, y = perdure.waiting()

    perdure("approve", "job", y)
    perdure.resume(status=3)
    assert (perdure.waiting(), marks.names) == ([x], [])

    perdure("approve", "job", x)
    perdure.resume()
    assert marks.names == ["x", "y"]


def test_a_waiting_call_keeps_its_gate_when_the_agent_file_drops_it(perdure, model, marks, agent):
    model.replies(call("gated", name="x"), "Done.")
    perdure.run(agent, "Go.", status=3)

    perdure.resume("--agent", perdure.agent(tools={"gated": marks.tool()}), status=3)
    perdure("deny", "job", *perdure.waiting())
    perdure.resume()

    assert marks.names == []
    assert "denied" in model.requests[-1].last


@pytest.mark.parametrize(
    ("decision", "names", "result"),
    [("approve", ["free", "x"], "marked"), ("deny", ["free"], "denied")],
)
def test_a_free_call_beside_a_waiting_one_runs_once(
    perdure, model, marks, agent, decision, names, result
):
    model.replies(call("mark", name="free") + call("gated", name="x"), "Done.")
    perdure.run(agent, "Go.", status=3)
    assert marks.names == ["free"]

    perdure(decision, "job", *perdure.waiting())
    perdure.resume()

    assert marks.names == names
    free, gated = model.requests[-1].results
    assert "marked" in free
    assert result in gated


def test_a_running_session_picks_up_an_approval_from_another_process(perdure, model, marks, gate):
    tools = {"slow": shell_tool(f"{gate}"), "gated": marks.tool(approval=True)}
    model.replies(call("slow") + call("gated", name="x"), "Done.")
    process = perdure.start(perdure.agent(tools=tools), "Go.")
    gate.wait()

    perdure("approve", "job", *perdure.waiting())
    gate.open()

    process.finish()
    assert marks.names == ["x"]


def test_a_message_to_a_waiting_session_is_queued_behind_the_result(perdure, model, agent):
    model.replies(call("gated", name="x"), "Done.")
    perdure.run(agent, "Go.", status=3)

    perdure.resume("And be quick.", status=3)
    perdure("approve", "job", *perdure.waiting())
    perdure.resume()

    result, message = model.requests[-1].messages[-2:]
    assert result["role"] == "tool"
    assert message == {"role": "user", "content": "And be quick."}


def test_nobody_is_asked_about_a_call_with_invalid_arguments(perdure, model, agent):
    model.replies(call("gated", name=5), "Done.")

    perdure.run(agent, "Go.")

    assert "invalid arguments" in model.requests[-1].last


def test_the_shell_needs_approval_by_default(perdure, model):
    model.replies(call("shell", command="touch ran"))

    perdure.run(perdure.agent(builtin=["shell"]), "Go.", status=3)

    assert [each["tool"] for each in perdure.show()["waiting"]] == ["shell"]
    assert not (perdure.work / "ran").exists()
