"""`exclude` takes an item out of the requests, and leaves it in the store."""

import pytest

from harness import call, error, shell_tool
from harness.context import SHORT, TASK, block, code, page, reader, reads, ref_of


@pytest.mark.parametrize("context", [{}, SHORT], ids=["shown", "folded"])
def test_an_excluded_item_leaves_the_requests_and_recall_but_not_the_store(perdure, model, context):
    model.replies(*reads(perdure, 4), "Done.", call("recall", query="ends page 2"), "Noted.")
    perdure.run(reader(perdure, context=context), TASK)

    perdure("exclude", "job", ref_of(perdure, code(2)))
    perdure.resume("Go on.")

    assert not any(code(2) in request.text for request in model.requests[-2:])
    assert code(3) in model.requests[-2].text
    assert perdure.events("call_finished")[1]["output"] == page(2, 200)
    assert code(2) in perdure("explain", "job", "--turn", 3, "--request").out


def test_an_excluded_reply_takes_its_calls_out_of_the_work_context(perdure, model):
    model.replies(call("mail", body="PRIVATE-4711"), *reads(perdure, 3), "Done.", "Noted.")
    perdure.run(reader(perdure, context=SHORT, tools={"mail": shell_tool("echo sent")}), TASK)
    assert "PRIVATE-4711" in block(model.requests[-1], "work_context")

    perdure("exclude", "job", ref_of(perdure, "PRIVATE-4711", "model_replied"))
    perdure.resume("Go on.")

    assert b"PRIVATE-4711" not in model.requests[-1].body


@pytest.mark.parametrize(
    "kinds", [["call_finished"], ["call_finished", "model_replied"]], ids=["result", "call too"]
)
def test_an_excluded_payment_is_still_guarded_by_its_key(perdure, model, marks, kinds):
    pay = call("pay", name="invoice-17")
    model.replies(pay, "Paid.", pay, "It was paid before.")
    perdure.run(perdure.agent(tools={"pay": marks.tool(key=["name"])}), "Pay.")

    for kind in kinds:
        perdure("exclude", "job", ref_of(perdure, "invoice-17", kind))
    perdure.resume("Try that again.")

    assert marks.names == ["invoice-17"]


def test_excluding_a_message_that_repeats_another_leaves_the_first_quoted(perdure, model):
    rule = "You must answer in French."
    model.always("Noted.")
    agent = reader(perdure, context=SHORT)
    perdure.chat(agent, "Hello.", rule, "It snows.", rule, "Go on.", "And on.")
    *_, again = (each for each in perdure.json("log", "job") if each["event"].get("text") == rule)

    perdure("exclude", "job", again["seq"])
    perdure.resume("Once more.")

    assert block(model.requests[-1], "user_said").count(rule) == 1


def test_excluding_what_the_provider_rejects_lets_the_session_go_on(perdure, model):
    model.replies(*reads(perdure, 1))
    model.always(lambda request: error(400, "Bad.") if code(1) in request.text else "Done.")
    agent = reader(perdure)
    perdure.run(agent, TASK, status=1)

    perdure.chat(agent, f"/exclude {ref_of(perdure, code(1))}", "Go on.")

    assert model.requests[-1].results == ["[Excluded by the user.]"]
    perdure("exclude", "job", 1, status=2)
