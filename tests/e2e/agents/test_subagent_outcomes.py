"""What a parent learns of a child that is cancelled, or that ends in doubt."""

import pytest

from harness import call, shell_tool


def test_cancelling_the_parent_ends_the_childs_calls(perdure, model, helper, family, marks, gate):
    model.replies(call("child", task="Pay."), "I see.")
    helper.replies(call("pay", name="a"))
    run = perdure.start(family({"tools": {"pay": marks.tool(before=gate)}}), "Go.")
    gate.wait()

    perdure("cancel", "job")
    run.finish(1)
    gate.open()

    assert [each["status"] for each in perdure.show()["children"]] == ["cancelled"]
    perdure.resume("What happened?", status=3)
    # The words depend on which of the two sees the cancellation first.
    [result] = perdure.events("call_finished")
    assert (result["outcome"], result["output"]) == ("unknown", model.requests[-1].results[0])
    assert marks.names == []


def test_a_cancelled_parent_learns_what_its_child_did_and_spent(
    perdure, model, helper, family, marks
):
    agent = family({"tools": {"pay": marks.tool(), "mail": marks.tool(approval=True)}})
    model.replies(call("child", task="Pay."), "I see.")
    helper.replies(call("pay", name="invoice-17"), call("mail"))
    perdure.run(agent, "Go.", status=3)

    perdure("cancel", "job")
    perdure.resume("What happened?", status=3)

    assert [each["outcome"] for each in perdure.events("call_finished")] == ["unknown"]
    assert "invoice-17" in model.requests[-1].results[0].partition("did take effect")[2]
    assert perdure.show()["usage"]["input_tokens"] == 400


def test_a_cancelled_parent_has_no_doubt_about_a_child_that_did_nothing(
    perdure, model, helper, family, marks
):
    model.replies(call("child", task="Pay."), "I see.")
    helper.replies(call("pay", name="a"))
    perdure.run(family({"tools": {"pay": marks.tool(approval=True)}}), "Go.", status=3)

    perdure("cancel", "job")
    perdure.resume("What happened?")

    assert [each["outcome"] for each in perdure.events("call_finished")] == ["failed"]
    assert (perdure.show()["unknown"], marks.names) == ([], [])


@pytest.fixture
def grandparent(perdure, model, helper, family, marks):
    """An agent whose child hands the task to a clerk, who can `pay`, and `mail` with approval."""
    tools = {"pay": marks.tool(), "mail": marks.tool(approval=True)}
    perdure.agent("clerk.toml", model=helper.settings, tools=tools)
    model.replies(call("child", task="Have it paid."), "I see.")
    helper.replies(call("clerk", task="Pay."))
    return family({"tools": {"clerk": {"agent": "clerk.toml"}}})


def test_a_cancelled_parent_learns_what_its_grandchild_did_and_spent(
    perdure, model, helper, grandparent
):
    helper.replies(call("pay", name="invoice-17"), call("mail"))
    perdure.run(grandparent, "Go.", status=3)

    perdure("cancel", "job")
    perdure.resume("What happened?", status=3)

    assert "invoice-17" in model.requests[-1].results[0].partition("did take effect")[2]
    assert perdure.show()["usage"]["input_tokens"] == 500


def test_a_cancelled_parent_has_no_doubt_about_a_grandchild_that_did_nothing(
    perdure, helper, grandparent, marks
):
    helper.replies(call("mail"))
    perdure.run(grandparent, "Go.", status=3)

    perdure("cancel", "job")
    perdure.resume("What happened?")

    assert [each["outcome"] for each in perdure.events("call_finished")] == ["failed"]
    assert (perdure.show()["unknown"], marks.names) == ([], [])


def test_an_unknown_outcome_in_a_child_gates_the_next_child(perdure, model, helper, family, marks):
    agent = family({"tools": {"pay": marks.tool(after="kill -9 $$")}})
    model.replies(call("child", task="Pay."), call("child", task="Try again."))
    helper.replies(call("pay", name="a"), "It may have failed.")

    perdure.run(agent, "Go.", status=3)

    assert "may or may not have taken effect: pay" in model.requests[-1].results[0]
    assert marks.names == ["a"]


@pytest.mark.parametrize("effect", ["once", "idempotent"])
def test_a_child_that_ends_in_doubt_names_its_calls_that_took_effect(
    perdure, model, helper, family, marks, effect
):
    agent = family({"tools": {"pay": marks.tool(effect=effect), "mail": shell_tool("kill -9 $$")}})
    model.replies(call("child", task="Pay."), "I see.")
    helper.replies(call("pay", name="invoice-17"), call("mail"), "It may have failed.")

    perdure.run(agent, "Go.", status=None)

    [result] = perdure.events("call_finished")
    assert result["outcome"] == "unknown"
    assert "invoice-17" in result["output"].partition("did take effect")[2]


@pytest.mark.parametrize("effect", ["once", "idempotent"])
def test_a_child_that_is_cancelled_alone_after_it_has_acted_gates_the_next_child(
    perdure, model, helper, family, marks, gate, effect
):
    tools = {"pay": marks.tool(effect=effect), "wait": shell_tool(f"{gate}", effect="none")}
    agent = family({"tools": tools})
    model.replies(call("child", task="Pay."), call("child", task="Try again."))
    helper.replies(call("pay", name="invoice-17"), call("wait"))
    run = perdure.start(agent, "Go.")
    gate.wait()
    [child] = perdure.show()["children"]

    perdure("cancel", child["id"])
    run.finish(3)
    perdure.resume(status=3)

    [result] = perdure.events("call_finished")
    assert result["outcome"] == "unknown"
    assert "invoice-17" in result["output"].partition("did take effect")[2]
    assert marks.names == ["invoice-17"]


@pytest.mark.parametrize("decision", ["approve", "settle"])
def test_a_child_that_takes_the_place_of_one_in_doubt_asks_before_it_repeats_a_call(
    perdure, model, helper, family, marks, decision
):
    agent = family({"tools": {"pay": marks.tool(), "mail": shell_tool("kill -9 $$")}})
    model.replies(call("child", task="Pay."), call("child", task="Try again."))
    helper.replies(call("pay", name="a"), call("mail"), "It may have failed.")
    helper.replies(call("pay", name="b"), call("pay", name="a"))
    perdure.run(agent, "Go.", status=3)

    if decision == "approve":
        perdure("approve", "job", *perdure.waiting())
    else:
        perdure("settle", "job", perdure.show()["unknown"][0]["call"], "--not-happened")
    waiting = perdure.resume(status=3)

    assert marks.names == ["a", "b"]
    assert marks.ids[0] in waiting.err
