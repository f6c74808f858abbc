"""Ctrl-C, SIGTERM and `cancel`."""

import signal

import pytest

from harness import call, is_alive, shell_tool
from harness.holds import held_commits


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_stops_the_run_and_says_how_to_resume(perdure, model, marks, gate, number):
    model.replies(call("mark", name="a"), gate.before("Unheard."), "Done.")
    agent = perdure.agent(tools={"mark": marks.tool()})
    process = perdure.start(agent, "Go.", "--store", perdure.store)
    gate.wait()

    process.send_signal(number)

    result = process.finish(128 + number)
    assert f"perdure resume job --store {perdure.store}" in result.err.replace("'", "")
    assert perdure.show()["status"] == "interrupted"
    assert perdure.resume().out == "Done.\n"
    assert marks.names == ["a"]


def test_a_signal_lets_a_call_with_an_effect_finish_and_starts_no_other(
    perdure, model, marks, gate
):
    # The runtime takes many rounds of its loop to read this, and meets the signal in the first.
    chatter = "head -c 4000000 /dev/zero >&2"
    tools = {"first": marks.tool(before=gate, after=chatter), "mark": marks.tool()}
    model.replies(call("first", name="a") + call("mark", name="b"), "Done.")
    process = perdure.start(perdure.agent(tools=tools), "Go.")
    gate.wait()

    process.send_signal(signal.SIGINT)
    gate.open()

    process.finish(128 + signal.SIGINT)
    assert marks.names == ["a"]
    assert perdure.show()["interrupted"] == []

    perdure.resume()
    assert model.requests[-1].results == ['marked {"name": "a"}', 'marked {"name": "b"}']


def test_a_call_that_is_not_waited_for_is_ended_and_left_to_recovery(perdure, model, marks, gate):
    model.replies(call("mark", name="a"))
    process = perdure.start(perdure.agent(tools={"mark": marks.tool(after=gate)}), "Go.")
    tool = gate.wait()

    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGTERM)

    assert process.finish(None).status in (128 + signal.SIGINT, 128 + signal.SIGTERM)
    assert not is_alive(tool)
    assert [entry["call"] for entry in perdure.show()["interrupted"]] == marks.ids


def test_a_signal_drops_a_reading_call_which_runs_again_on_resuming(perdure, model, gate):
    model.replies(call("read"), "Done.")
    tools = {"read": shell_tool(f"{gate}; printf data", effect="none")}
    process = perdure.start(perdure.agent(tools=tools), "Go.")
    tool = gate.wait()

    process.terminate()
    process.finish(128 + signal.SIGTERM)
    assert not is_alive(tool)

    gate.open()
    perdure.resume()
    assert model.requests[-1].results == ["data"]


def test_cancelling_ends_a_running_call_and_a_message_takes_the_session_up_again(
    perdure, model, marks, gate
):
    model.replies(call("mark", name="a") + call("mark", name="b"), "Stopped.")
    process = perdure.start(perdure.agent(tools={"mark": marks.tool(after=gate)}), "Go.")
    tool = gate.wait()

    perdure("cancel", "job")

    assert "cancelled" in process.finish(1).err
    assert not is_alive(tool)
    assert "perdure resume job MESSAGE" in perdure.resume(status=1).err

    perdure.resume("What happened?", status=3)
    a, b = model.requests[-1].results
    assert a.startswith("Outcome unknown")
    assert "cancelled" in b
    assert marks.names == ["a"]


def test_cancelling_withdraws_an_approval_that_was_not_acted_on(perdure, model, marks):
    model.replies(call("mark", name="a"), "Stopped.")
    perdure.run(perdure.agent(tools={"mark": marks.tool(approval=True)}), "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())

    perdure("cancel", "job")
    assert [session["status"] for session in perdure.json("list")] == ["cancelled"]
    perdure.resume("Never mind.")

    assert marks.names == []


def test_a_finished_session_cannot_be_cancelled(perdure, model):
    model.replies("Done.")
    perdure.run(perdure.agent(), "Go.")

    assert "already done" in perdure("cancel", "job", status=2).err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_during_the_last_commit_of_a_reply_ends_a_piped_chat(
    perdure, model, marks, gate, number
):
    model.replies(gate.before("Hello."))
    process = perdure.spawn("chat", perdure.agent(tools={"pay": marks.tool()}), "--id", "job")
    process.stdin.write(b"Hello.\nPay.\n")
    process.stdin.flush()
    gate.wait()

    with held_commits(perdure.store) as await_commit:
        gate.open()
        await_commit()
        process.send_signal(number)
    chat = process.finish(128 + number)

    assert (chat.out, marks.names, perdure.show()["status"]) == ("Hello.\n", [], "done")
