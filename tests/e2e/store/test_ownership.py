"""One process at a time runs a session, and nothing but that process's end frees it."""

import os
import signal

import pytest

from harness import await_exit, call, is_alive, parent_of


def test_of_two_resumes_at_once_one_runs_and_the_other_is_told_busy(perdure, model, marks, gate):
    agent = perdure.agent(tools={"mark": marks.tool(after=gate, approval=True)})
    model.replies(call("mark", name="a"), "Done.")
    perdure.run(agent, "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())

    rivals = [perdure.spawn("resume", "job") for _ in range(2)]
    owner = parent_of(parent_of(gate.wait()))
    winner, loser = sorted(rivals, key=lambda rival: rival.pid != owner)

    assert "busy" in loser.finish(4).err
    gate.open()
    winner.finish()
    assert marks.names == ["a"]


def test_a_running_session_can_be_read_but_not_taken(perdure, model, marks, gate):
    agent = perdure.agent(tools={"mark": marks.tool(after=gate)})
    model.replies(call("mark", name="a"), "Done.")
    owner = perdure.start(agent, "Go.")
    gate.wait()

    assert perdure.show()["status"] == "running"
    assert [session["status"] for session in perdure.json("list")] == ["running"]
    for reader in ["log", "checkpoints", "explain"]:
        assert perdure(reader, "job").out
    perdure.resume("Hello?", status=4)
    perdure.run(agent, "Go.", status=4)
    perdure("delete", "job", status=4)

    gate.open()
    assert owner.finish().out == "Done.\n"


def test_a_suspended_owner_is_not_taken_over(perdure, model, marks, gate):
    model.replies(call("mark", name="a"), call("mark", name="b"), "Done.")
    owner = perdure.start(perdure.agent(tools={"mark": marks.tool(after=gate)}), "Go.")
    gate.wait()
    owner.freeze()
    gate.open()

    perdure.resume(status=4)

    owner.thaw()
    owner.finish()
    assert marks.names == ["a", "b"]


@pytest.fixture
def outlived(perdure, model, marks, gate):
    """A session whose owner has crashed, and whose tool still waits at the gate."""
    agent = perdure.agent(tools={"mark": marks.tool(before=gate, check=marks.check)})
    model.replies(call("mark", name="a"), "Done.")
    owner = perdure.start(agent, "Go.")
    tool = gate.wait()
    # With its supervisor gone too, nothing is left to end the tool.
    supervisor = parent_of(tool)
    owner.freeze()
    os.kill(supervisor, signal.SIGKILL)
    await_exit(supervisor)
    owner.crash()
    assert is_alive(tool)


@pytest.mark.usefixtures("outlived")
def test_a_tool_that_outlives_the_owner_holds_no_lock_and_cannot_race_its_check(
    perdure, model, marks, gate
):
    assert perdure.show()["status"] == "interrupted"

    successor = perdure.spawn("resume", "job")
    successor.await_error("its processes are still running")
    gate.open()

    successor.finish()
    assert marks.names == ["a"]
    assert model.requests[-1].results == ["found the mark"]


@pytest.mark.usefixtures("outlived")
def test_a_message_sent_while_a_move_waits_goes_along(perdure, elsewhere, model, gate):
    exporter = perdure.spawn("export", "job", "--move", "-o", "bundle")
    exporter.await_error("its processes are still running")

    perdure("send", "job", "Be brief.")
    gate.open()
    exporter.finish()

    elsewhere("import", perdure.work / "bundle", "--trust")
    elsewhere.resume()
    assert model.requests[-1].last == "Be brief."
