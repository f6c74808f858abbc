"""What becomes of a call that a crash or a timeout cut short, for each kind of effect."""

import pytest

from harness import call, shell_tool

DIE = "kill -KILL $$"


def test_a_crash_inside_a_batch_leaves_each_call_one_result(perdure, model, marks, gate):
    agent = perdure.agent(tools={"mark": marks.tool(), "slow": marks.tool(after=gate)})
    model.replies(call("mark", name="a") + call("slow", name="b") + call("mark", name="c"), "Done.")

    perdure.start(agent, "Go.").crash_at(gate)
    shown = perdure.show()
    assert shown["status"] == "interrupted"
    assert [entry["tool"] for entry in shown["interrupted"]] == ["slow"]

    assert perdure.resume(status=3).out == "Done.\n"
    assert marks.names == ["a", "b", "c"]
    a, b, c = model.requests[-1].results
    assert (a, c) == ('marked {"name": "a"}', 'marked {"name": "c"}')
    assert b.startswith("Outcome unknown")


def test_a_crash_while_the_model_thinks_sends_the_same_request_again(perdure, model, marks, gate):
    agent = perdure.agent(tools={"mark": marks.tool()})
    model.replies(call("mark", name="a"), gate.before(call("mark", name="unheard")), "Done.")

    perdure.start(agent, "Go.").crash_at(gate)
    perdure.resume()

    assert model.requests[2].body == model.requests[1].body
    assert marks.names == ["a"]


@pytest.mark.parametrize("effect", ["none", "idempotent"])
def test_a_call_that_is_safe_to_repeat_runs_again_with_its_id(perdure, model, marks, gate, effect):
    agent = perdure.agent(tools={"mark": marks.tool(after=gate, effect=effect)})
    model.replies(call("mark", name="a"), "Done.")

    perdure.start(agent, "Go.").crash_at(gate)
    perdure.resume()

    first, second = marks.ids
    assert first == second
    assert model.requests[-1].results == ['marked {"name": "a"}']


def test_a_check_that_finds_the_effect_supplies_the_result(perdure, model, marks, gate):
    agent = perdure.agent(tools={"mark": marks.tool(after=gate, check=marks.check)})
    model.replies(call("mark", name="a"), "Done.")

    perdure.start(agent, "Go.").crash_at(gate)
    perdure.resume()

    assert marks.names == ["a"]
    assert model.requests[-1].results == ["found the mark"]


def test_a_check_that_finds_nothing_lets_the_call_run_with_its_id(perdure, model, marks, gate):
    agent = perdure.agent(tools={"mark": marks.tool(before=gate, check=marks.check)})
    model.replies(call("mark", name="a"), "Done.")

    perdure.start(agent, "Go.").crash_at(gate)
    [interrupted] = perdure.show()["interrupted"]
    perdure.resume()

    assert marks.ids == [interrupted["call"]]
    assert model.requests[-1].results == ['marked {"name": "a"}']


@pytest.mark.parametrize(
    "check",
    [["false"], ["sh", "-c", DIE], ["no-such-program"]],
    ids=["fails", "dies", "is missing"],
)
def test_a_broken_check_is_not_taken_for_an_answer(perdure, model, marks, gate, check):
    agent = perdure.agent(tools={"mark": marks.tool(after=gate, check=check)})
    model.replies(call("mark", name="a"), "Done.")

    perdure.start(agent, "Go.").crash_at(gate)
    perdure.resume(status=3)

    assert marks.names == ["a"]
    assert model.requests[-1].last.startswith("Outcome unknown")


def test_a_crash_inside_a_check_is_followed_by_the_check_again(
    perdure, model, marks, gate, other_gate
):
    check = ["sh", "-c", f"{other_gate}; printf found"]
    agent = perdure.agent(tools={"mark": marks.tool(after=gate, check=check)})
    model.replies(call("mark", name="a"), "Done.")

    perdure.start(agent, "Go.").crash_at(gate)
    perdure.spawn("resume", "job").crash_at(other_gate)
    perdure.resume()

    assert marks.names == ["a"]
    assert model.requests[-1].results == ["found"]


def test_a_tool_that_exits_with_an_error_has_plainly_failed(perdure, model):
    agent = perdure.agent(tools={"pay": shell_tool("echo so far; echo no funds >&2; exit 7")})
    model.replies(call("pay"), "It failed.")

    perdure.run(agent, "Go.")

    assert model.requests[-1].last == "so far\n[standard error]\nno funds\n[exit status 7]\n"
    assert perdure.show()["unknown"] == []


@pytest.mark.parametrize(
    ("effect", "attempts", "outcome"),
    [("none", 1, "failed"), ("idempotent", 3, "unknown"), ("once", 1, "unknown")],
)
def test_a_tool_that_keeps_dying_is_tried_as_its_effect_allows(
    perdure, model, marks, effect, attempts, outcome
):
    agent = perdure.agent(tools={"mark": marks.tool(after=DIE, effect=effect)})
    model.replies(call("mark", name="a"), "Done.")

    perdure.run(agent, "Go.", status=3 if outcome == "unknown" else 0)

    assert marks.names == ["a"] * attempts
    [finished] = perdure.events("call_finished")
    assert finished["outcome"] == outcome


def test_a_tool_that_keeps_dying_before_its_effect_fails_in_the_end(perdure, model, marks):
    agent = perdure.agent(tools={"mark": marks.tool(before=DIE, check=marks.check)})
    model.replies(call("mark", name="a"), "Done.")

    perdure.run(agent, "Go.")

    assert "its check says that none took effect" in model.requests[-1].last
    assert perdure.show()["unknown"] == []


def test_a_timeout_is_treated_like_a_crash(perdure, model, gate):
    agent = perdure.agent(tools={"pay": shell_tool(f"{gate}", timeout=0.1)})
    model.replies(call("pay"), "Done.")

    perdure.run(agent, "Go.", status=3)

    assert model.requests[-1].last.startswith("Outcome unknown")


def test_a_call_stays_unrepeatable_when_its_tool_is_later_called_harmless(
    perdure, model, marks, gate
):
    model.replies(call("mark", name="a"), "Done.")
    perdure.start(perdure.agent(tools={"mark": marks.tool(after=gate)}), "Go.").crash_at(gate)

    perdure.resume("--agent", perdure.agent(tools={"mark": marks.tool(effect="none")}), status=3)

    assert marks.names == ["a"]
    assert model.requests[-1].last.startswith("Outcome unknown")
