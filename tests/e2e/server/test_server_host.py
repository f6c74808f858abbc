"""The event loop only routes, and running out of descriptors makes sessions queue."""

import os
import resource
import signal
from pathlib import Path

import pytest

from harness import call, until
from harness.gate import await_exit, is_alive, parent_of
from harness.holds import held_commits, held_file
from harness.mcp.servers import Mcp
from harness.served import JOB, Served, next_data


def is_healthy(server: Served) -> bool:
    return server.request("GET", "/healthz").status == 200


def test_others_run_while_a_workspace_is_being_recorded(perdure, model):
    rules = perdure.write("files/.gitignore", "*.log\n")
    perdure.write("files/notes.txt", "Kept.")
    server = Served(
        perdure, perdure.agent(workspace="files", share_workspace=True), perdure.agent("other.toml")
    )
    model.replies("Meanwhile.", "Afterwards.")

    with held_file(rules) as await_reader:
        assert server.start()["status"] == "running"
        await_reader()
        assert server.start(agent="other", id="other", wait=True)["answer"] == "Meanwhile."

    assert server.await_stop()["answer"] == "Afterwards."
    [recorded] = perdure.events("files_recorded")
    assert [file["path"] for file in recorded["changed"]] == [".gitignore", "notes.txt"]


def test_others_run_while_a_workspace_is_being_copied(perdure, model):
    notes = perdure.write("files/notes.txt", "Copied at last.")
    server = Served(perdure, perdure.agent(workspace="files", builtin=["write_file"]))
    model.replies(call("write_file", path="new", content=""), "Meanwhile.", "Afterwards.")

    with held_file(notes) as await_reader:
        server.start()
        await_reader()
        assert server.start(id="other", wait=True)["answer"] == "Meanwhile."

    assert server.await_stop()["files"]["count"] == 2


def test_others_run_while_a_file_tool_waits(perdure, model):
    notes = perdure.write("work/notes.txt", "Read at last.")
    server = Served(perdure, perdure.agent(builtin=["read_file"], share_workspace=True))
    model.replies(call("read_file", path="notes.txt"), "Meanwhile.", "Afterwards.")

    with held_file(notes) as await_reader:
        server.start()
        await_reader()
        assert server.start(id="other", wait=True)["answer"] == "Meanwhile."

    assert server.await_stop()["answer"] == "Afterwards."
    assert model.requests[-1].results == ["Read at last."]


def test_others_run_while_a_server_lingers_after_its_session(perdure, model, gate, tmp_path):
    lingering = Mcp(tmp_path / "mcp", stubborn=True)
    agent = perdure.agent(mcp={"desk": lingering.entry})
    server = Served(perdure, agent, perdure.agent("other.toml"))
    model.replies(gate.before("Done."), "Meanwhile.")
    server.start()
    gate.wait()
    [process] = lingering.notes("processes")
    gate.open()
    until(lambda: lingering.notes("farewells"), "the end of its input", interval=0.01)
    supervisor = parent_of(process)
    os.kill(supervisor, signal.SIGSTOP)  # So that it lingers for as long as the test wants.

    try:
        assert server.start(agent="other", id="other", wait=True)["answer"] == "Meanwhile."
        assert is_alive(process)
    finally:
        os.kill(supervisor, signal.SIGCONT)

    await_exit(process)
    until(lambda: not Path(f"/proc/{supervisor}").exists(), "the supervisor to be reaped")
    assert "could not be killed" not in server.log.read_text()


def test_a_request_starts_while_its_commit_waits_and_a_report_does_not(perdure, model, marks, gate):
    server = Served(perdure, perdure.agent(tools={"mark": marks.tool(after=gate)}))
    model.replies(call("mark", name="a"), call("mark", name="b"), "Done.")
    server.start()
    gate.wait()
    stored = server.get(JOB)["seq"]

    with held_commits(perdure.store) as await_commit:
        gate.open()
        await_commit()
        until(lambda: len(model.requests) == 2, "the next request")
        assert is_healthy(server)
        assert (server.get(JOB)["seq"], marks.names) == (stored, ["a"])

    assert server.await_stop()["answer"] == "Done."
    assert marks.names == ["a", "b"]


def test_a_call_without_an_effect_can_end_before_its_start_is_stored(perdure, model, marks, gate):
    server = Served(perdure, perdure.agent(tools={"mark": marks.tool(after=gate, effect="none")}))
    model.replies(gate.before(call("mark", name="a")), "Done.")

    with server.attend() as events:
        gate.wait()
        with held_commits(perdure.store):
            gate.passes.write(b"\n")
            supervisor = parent_of(gate.wait())
            gate.open()
            until(lambda: not Path(f"/proc/{supervisor}").exists(), "the call's end")
            assert is_healthy(server)
            assert perdure.events("call_started") == []

        assert next_data(events, "call_start")["tool"] == "mark"
        assert next_data(events, "stop")["answer"] == "Done."
    assert marks.names == ["a"]


def limited(perdure, descriptors: int, agent) -> Served:
    """A server under that hard limit."""
    binary = perdure.binary
    script = f'#!/bin/sh\nulimit -n {descriptors}\nexec "{binary}" "$@"\n'
    perdure.binary = perdure.write("limited", script)
    try:
        return Served(perdure, agent)
    finally:
        perdure.binary = binary


@pytest.mark.parametrize("servers", [0, 2])
def test_sessions_take_turns_under_a_low_limit_of_descriptors(perdure, marks, tmp_path, servers):
    """With MCP servers, a session holds more descriptors than its share."""
    sessions = 24 if servers else 80
    desks = {f"desk{n}": Mcp(tmp_path / f"mcp{n}").entry for n in range(servers)}
    steps = [{"id": "pay", "tool": "mark", "arguments": {"name": "a"}}]
    agent = perdure.workflow(tools={"mark": marks.tool()}, steps=steps, mcp=desks)
    for number in range(sessions):
        perdure("run", agent, "--id", f"job{number}", "--detach")

    server = limited(perdure, 96, agent)

    def have_stopped():
        statuses = [each["status"] for each in server.all_pages("/v1/sessions", 100)]
        return not {"running", "interrupted"} & set(statuses) and statuses

    assert until(have_stopped, "all sessions to stop", interval=0.3) == ["done"] * sessions
    assert len(set(marks.ids)) == len(marks.ids) == sessions


@pytest.mark.parametrize("crashes", [False, True])
def test_a_call_that_finds_no_descriptor_waits_and_is_never_in_doubt(
    perdure, model, marks, gate, crashes
):
    agent = perdure.agent(tools={"mark": marks.tool()})
    model.replies(gate.before(call("mark", name="a")), "Done.")
    run = perdure.start(agent, "Go.")
    gate.wait()
    limits = resource.prlimit(run.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(run.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    gate.open()
    until(lambda: perdure.events("call_withdrawn"), "the call to be put off")
    assert marks.names == []

    if crashes:
        run.crash()
        perdure.resume()
    else:
        resource.prlimit(run.pid, resource.RLIMIT_NOFILE, limits)
        run.finish(0)

    assert marks.names == ["a"]
    assert perdure.show()["status"] == "done"
    assert [result.split()[0] for result in model.requests[-1].results] == ["marked"]


def test_a_request_that_finds_no_descriptor_waits_for_one(perdure, model, helper, gate):
    """The first model is at another address, so that no connection to the second is open."""
    helper.replies(gate.before("Found."))
    model.replies("Done.")
    perdure.agent("child.toml", model=helper.settings)
    steps = [{"id": "look", "tool": "child", "arguments": {"task": "Look."}}]
    tools = {"child": {"agent": "child.toml"}}
    run = perdure.start(perdure.agent(tools=tools, steps=steps, model={"retries": 0}), "Go.")
    gate.wait()
    limits = resource.prlimit(run.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(run.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    gate.open()
    until(lambda: perdure.events("call_finished"), "the round that asks the model")
    assert model.requests == []

    resource.prlimit(run.pid, resource.RLIMIT_NOFILE, limits)

    assert run.finish(0).out == "Done.\n"
