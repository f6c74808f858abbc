"""Edited calls, questions, and messages to a session that cannot read them yet."""

import pytest

from harness import call, shell_tool
from harness.terminal import Terminal


@pytest.fixture
def agent(perdure, marks):
    return perdure.agent(builtin=["ask_user"], tools={"pay": marks.tool(approval=True)})


def test_an_edited_call_runs_as_edited_and_the_model_is_told(perdure, model, marks, agent):
    model.replies(call("pay", name="Mallory"), "Done.")
    perdure.run(agent, "Go.", status=3)
    [waiting] = perdure.waiting()

    refused = perdure("approve", "job", waiting, "--arguments", '{"name": 7}', status=2)
    perdure("approve", "job", waiting, "--arguments", '{"name": "Alice"}')
    perdure.resume()

    assert "invalid arguments" in refused.err
    assert marks.names == ["Alice"]
    assert "changed the arguments" in model.requests[-1].last
    assert model.requests[-1].extends(model.requests[0])


def test_a_person_at_the_terminal_edits_denies_and_answers(perdure, model, marks, agent):
    calls = call("pay", name="a") + call("pay", name="b") + call("ask_user", question="Why?")
    model.replies(calls, "Done.")
    terminal = Terminal(perdure, "run", agent, "Go.")

    for question, keys in [
        ("Run it?", "e {broken"),
        ("Run it?", 'e {"name": "Z"}'),
        ("Run it?", "n Too Dear"),
        ("Your answer", "Because I Said So"),
    ]:
        terminal.expect(question)
        terminal.type(keys + "\n")
    terminal.finish()

    assert marks.names == ["Z"]
    assert "Too Dear" in model.requests[-1].results[1]
    assert model.requests[-1].results[2] == "Because I Said So"


def test_a_question_is_answered_after_its_run_has_ended(perdure, model, agent):
    model.replies(call("ask_user", question="Which account?"), "Done.")
    stopped = perdure.run(agent, "Go.", status=3)
    [waiting] = perdure.waiting()
    assert "Which account?" in stopped.err
    assert f"perdure answer job {waiting}" in stopped.err

    assert "is a question" in perdure("approve", "job", waiting, status=2).err
    perdure("answer", "job", waiting, "The second.")
    perdure.resume()

    assert model.requests[-1].results == ["The second."]


def test_a_line_in_chat_answers_the_question(perdure, model, agent):
    model.replies(call("ask_user", question="Which account?"), "Done.")

    perdure.chat(agent, "Go.", "The second.")

    assert model.requests[-1].messages[-1]["role"] == "tool"
    assert model.requests[-1].last == "The second."


def test_messages_to_a_busy_session_arrive_in_order(perdure, model, gate):
    model.replies(call("slow"), "Done.")
    run = perdure.start(perdure.agent(tools={"slow": shell_tool(f"{gate}")}), "Go.")
    gate.wait()

    assert "queued" in perdure.resume("First.", status=4).err
    perdure("send", "job", "Second.")
    assert "nothing was queued" in perdure.resume("Third.", "--var", "a=1", status=4).err
    gate.open()
    run.finish()

    assert model.requests[-1].last == "First.\n\nSecond."


def test_a_message_sent_during_the_last_reply_gets_its_own(perdure, model, gate):
    model.replies(gate.before("One."), "Two.")
    run = perdure.start(perdure.agent(), "Go.")
    gate.wait()

    perdure("send", "job", "And again.")
    gate.open()

    assert run.finish().out == "Two.\n"


def test_a_queued_message_outlives_a_crash(perdure, model, gate):
    model.replies(call("slow"), "Done.")
    run = perdure.start(perdure.agent(tools={"slow": shell_tool(f"{gate}", effect="none")}), "Go.")
    gate.wait()
    perdure("send", "job", "Be brief.")
    run.crash()
    gate.open()

    perdure.resume()

    assert model.requests[-1].text.count("Be brief.") == 1


def test_a_message_sent_to_a_finished_session_waits_for_resume(perdure, model):
    model.replies("One.", "Two.")
    perdure.run(perdure.agent(), "Go.")

    perdure("send", "job", "Again.")

    assert (perdure.show()["status"], perdure.show()["queued"]) == ("interrupted", 1)
    assert perdure.resume().out == "Two.\n"


def test_a_message_right_behind_a_cancellation_gets_a_reply_of_its_own(perdure, model, gate):
    model.replies(gate.before("Stale."), "Fresh.")
    run = perdure.start(perdure.agent(), "Go.")
    gate.wait()

    run.freeze()
    perdure("cancel", "job")
    perdure("send", "job", "Something else.")
    run.thaw()

    assert run.finish().out == "Fresh.\n"
