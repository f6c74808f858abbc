"""What becomes of an MCP call that is cut short, and of a server's processes."""

import fcntl
import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import Response, await_exit, call, is_alive, parent_of, shell_tool
from harness.mcp.mcp_core import LEGACY, MODERN, tool
from harness.mcp.servers import HttpMcp, Mcp


@pytest.fixture
def remote(tmp_path):
    with HttpMcp(tmp_path / "server") as server:
        yield server


@pytest.fixture
def stubborn(tmp_path):
    """It heeds neither the end of its input nor SIGTERM, and a wrapper starts it."""
    server = Mcp(tmp_path / "server", stubborn=True)
    words = [server.entry["command"], *server.entry["args"]]
    server.entry = {"command": "sh", "args": ["-c", 'trap : TERM; "$@"; exit', "wrapper", *words]}
    return server


def agent_for(perdure, server, **act):
    return perdure.agent(mcp={"s": server.entry | {"tools": {"act": act}}})


def survivors(server) -> list[int]:
    assert server.notes("processes")
    return list(filter(is_alive, server.notes("processes")))


def test_a_server_that_acts_and_dies_leaves_an_unknown_outcome(perdure, model, any_mcp):
    model.replies(call("s__act", mark="a", crash=True), call("s__look"), call("s__act", mark="a"))

    perdure.run(agent_for(perdure, any_mcp), "Go.", status=3)

    assert "Outcome unknown" in model.requests[1].last
    assert model.requests[2].last == "look ran"
    assert any_mcp.notes("marks") == ["a"]


def test_a_reply_after_the_deadline_is_not_taken_for_the_next_calls(perdure, model, any_mcp):
    model.replies(call("s__act", mark="a", late=True), call("s__look"), "Done.")

    perdure.run(agent_for(perdure, any_mcp, timeout=1), "Go.", status=3)

    assert "Outcome unknown" in model.requests[1].last
    assert "timed out after 1 s" in model.requests[1].last
    assert model.requests[2].last == "look ran"
    assert any_mcp.notes("marks") == ["a"]
    cancelled = [
        note["params"]["requestId"] for note in any_mcp.received("notifications/cancelled")
    ]
    closes_the_stream = any_mcp.modern and isinstance(any_mcp, HttpMcp)
    assert cancelled == ([] if closes_the_stream else [any_mcp.received("tools/call")[0]["id"]])


def test_a_check_finds_the_effect_of_a_lost_call(perdure, model, any_mcp):
    model.replies(call("s__act", mark="a", crash=True), "Done.")

    perdure.run(agent_for(perdure, any_mcp, check=any_mcp.check), "Go.")

    assert model.requests[1].last == "found the mark"
    assert any_mcp.notes("marks") == ["a"]


def test_an_idempotent_call_is_repeated_a_bounded_number_of_times(perdure, model, stdio_mcp):
    model.replies(call("s__act", mark="a", crash=True), "Done.")

    perdure.run(agent_for(perdure, stdio_mcp, effect="idempotent"), "Go.", status=3)

    assert stdio_mcp.notes("marks") == ["a"] * 3
    assert "exited with status 7" in model.requests[1].last
    assert "out of luck" in model.requests[1].last


def test_approval_that_is_added_to_a_servers_entry_holds_for_an_open_call(
    perdure, model, stdio_mcp, gate
):
    model.replies(call("wait") + call("s__act", mark="a"), "Done.")
    tools = {"wait": shell_tool(f"{gate}", effect="idempotent")}
    perdure.start(perdure.agent(tools=tools, mcp={"s": stdio_mcp.entry}), "Go.").crash_at(gate)

    stricter = perdure.agent(tools=tools, mcp={"s": stdio_mcp.entry | {"approval": True}})
    perdure.resume("--agent", stricter, status=3)

    assert stdio_mcp.notes("marks") == []
    perdure("approve", "job", *perdure.waiting())
    perdure.resume()
    assert stdio_mcp.notes("marks") == ["a"]


def test_a_check_that_is_taken_from_a_servers_entry_no_longer_clears_an_open_call(
    perdure, model, stdio_mcp
):
    model.replies(call("s__act", mark="a", crash=True), "Done.")
    never = ["sh", "-c", "exit 10"]
    perdure.run(agent_for(perdure, stdio_mcp, approval=True, check=never), "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())

    perdure.resume("--agent", agent_for(perdure, stdio_mcp, approval=True), status=3)

    assert "Outcome unknown" in model.requests[1].last
    assert stdio_mcp.notes("marks") == ["a"]


def test_a_key_that_is_taken_from_a_servers_entry_no_longer_exempts_an_open_call(
    perdure, model, stdio_mcp, gate
):
    model.replies(call("s__act", mark="a", crash=True), call("wait") + call("s__act", mark="b"))
    stdio_mcp.offer(tool("act", inputSchema={"type": "object", "properties": {"mark": {}}}))
    tools = {"wait": shell_tool(f"{gate}", effect="idempotent")}
    keyed = stdio_mcp.entry | {"tools": {"act": {"key": ["mark"]}}}
    perdure.start(perdure.agent(tools=tools, mcp={"s": keyed}), "Go.").crash_at(gate)

    perdure.resume("--agent", perdure.agent(tools=tools, mcp={"s": stdio_mcp.entry}), status=3)

    assert [each["arguments"] for each in perdure.show()["waiting"]] == [{"mark": "b"}]
    assert stdio_mcp.notes("marks") == ["a"]


def test_an_untrusted_imports_open_call_needs_a_new_approval_under_a_local_agent(
    perdure, elsewhere, model, stdio_mcp
):
    model.replies(call("s__act", mark="a"), "Done.")
    perdure.run(agent_for(perdure, stdio_mcp, approval=True), "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())
    elsewhere("import", perdure.export("--move"))

    elsewhere.resume("--agent", agent_for(elsewhere, stdio_mcp), status=3)

    assert stdio_mcp.notes("marks") == []
    elsewhere("approve", "job", *elsewhere.waiting())
    elsewhere.resume()
    assert stdio_mcp.notes("marks") == ["a"]


def test_a_read_that_times_out_spares_the_read_beside_it(perdure, model, stdio_mcp):
    model.replies(call("s__act", late=True) + call("s__look", late=True), "Done.")
    conduct = {"effect": "none", "tools": {"act": {"timeout": 0.2}}}

    perdure.run(perdure.agent(mcp={"s": stdio_mcp.entry | conduct}), "Go.")

    first, second = model.requests[1].results
    assert "timed out" in first
    assert second == "the late reply"


def test_a_server_that_died_while_idle_is_started_again(perdure, model, stdio_mcp):
    def after_its_death(_request):
        [pid] = stdio_mcp.notes("processes")
        supervisor = parent_of(pid)
        os.kill(pid, signal.SIGKILL)
        await_exit(supervisor)
        return call("s__act", mark="a")

    model.replies(after_its_death, "Done.")

    perdure.run(agent_for(perdure, stdio_mcp), "Go.")

    assert model.requests[1].last == "act ran"
    assert len(stdio_mcp.received("server/discover")) == 1


def test_a_line_without_end_is_bounded(perdure, model, stdio_mcp):
    model.replies(call("s__act", size=33 * 2**20), call("s__look"), "Done.")

    perdure.run(agent_for(perdure, stdio_mcp), "Go.", status=3)

    assert "a line of over 33554432 bytes" in model.requests[1].last
    assert model.requests[2].last == "look ran"


def test_a_server_is_asked_to_end_and_then_made_to(perdure, model, stubborn):
    model.replies(call("s__act"), "Done.")

    perdure.run(agent_for(perdure, stubborn), "Go.")

    assert sorted(stubborn.notes("farewells")) == ["SIGTERM", "end of input"]
    assert survivors(stubborn) == []


def test_the_old_process_is_gone_before_the_check_and_the_next_call(perdure, model, stubborn):
    gone = f"! kill -0 $(head -1 {stubborn.folder}/processes) && printf gone"
    model.replies(call("s__act", late=True), call("s__look", shell=gone), "Done.")

    perdure.run(agent_for(perdure, stubborn, timeout=2, check=["sh", "-c", gone]), "Go.")

    assert model.requests[2].results == ["gone", "gone"]
    assert survivors(stubborn) == []


@pytest.mark.parametrize("blow", [None, signal.SIGSTOP, signal.SIGKILL])
def test_after_a_crash_the_server_is_gone_before_the_check(perdure, model, stubborn, gate, blow):
    """The blow hits the supervisor, which then has to be woken, or never ends the server."""
    state = f"/proc/$(head -1 {stubborn.folder}/processes)/stat"
    gone = ["sh", "-c", f"! grep -qs ') [^Z]' {state} && printf gone"]
    model.replies(call("s__act", mark="a", shell=str(gate)), "Done.")
    run = perdure.start(agent_for(perdure, stubborn, check=gone), "Go.")
    waiter = gate.wait()
    supervisor = parent_of(parent_of(stubborn.notes("processes")[0]))

    if blow:
        run.freeze()
        os.kill(supervisor, blow)
    run.crash()
    perdure.resume()

    assert model.requests[1].last == "gone"
    assert stubborn.notes("marks") == ["a"]
    assert survivors(stubborn) == []
    assert not is_alive(waiter)


def test_the_check_waits_while_the_servers_lock_is_held(perdure, model, stubborn, gate):
    """The test takes over the lock, as a slow supervisor would keep it."""
    checked = stubborn.folder / "checked"
    model.replies(call("s__act", mark="a", shell=str(gate)), "Done.")
    run = perdure.start(agent_for(perdure, stubborn, check=["touch", str(checked)]), "Go.")
    gate.wait()
    supervisor = Path(f"/proc/{parent_of(parent_of(stubborn.notes('processes')[0]))}")
    [info] = [info for info in (supervisor / "fdinfo").iterdir() if "OFDLCK" in info.read_text()]
    held = re.findall(r"OFDLCK.* (\d+)$", info.read_text(), re.MULTILINE)

    with (supervisor / "fd" / info.name).open("r+") as locks:
        run.crash()
        for byte in held:
            fcntl.lockf(locks, fcntl.LOCK_EX, 1, int(byte))
        resumed = perdure.spawn("resume", "job")
        resumed.await_error("its server is still running")
        assert not checked.exists()
    resumed.finish()

    assert checked.exists()


def test_another_sessions_server_is_left_alone(perdure, model, stdio_mcp, gate):
    agent = agent_for(perdure, stdio_mcp)
    model.replies(call("s__act", shell=f"{gate}; printf whole"))
    model.replies(call("s__act", crash=True), "Lost.", "Done.")
    run = perdure.start(agent, "Go.")
    gate.wait()

    perdure("run", agent, "Go.", "--id", "other", status=3)
    gate.open()
    run.finish()

    assert model.requests[3].last == "whole"


def test_cancelling_a_session_cancels_its_call(perdure, model, stdio_mcp, gate):
    model.replies(call("s__look", shell=str(gate)))
    run = perdure.start(perdure.agent(mcp={"s": stdio_mcp.entry | {"effect": "none"}}), "Go.")
    waiter = gate.wait()

    perdure("cancel", "job")
    run.finish(None)

    assert len(stdio_mcp.received("notifications/cancelled")) == 1
    assert survivors(stdio_mcp) == []
    assert not is_alive(waiter)


def test_a_chat_keeps_its_server_between_messages(perdure, model, stdio_mcp):
    model.replies(call("s__act"), "One.", call("s__look"), "Two.")

    perdure.chat(agent_for(perdure, stdio_mcp), "First.", "Second.")

    assert len(stdio_mcp.notes("processes")) == 1
    assert stdio_mcp.notes("farewells") == ["end of input"]


def test_an_expired_session_is_renewed_and_the_last_one_is_ended(perdure, model, remote):
    model.replies(call("s__act", forget=True), call("s__act", mark="a"), "Done.")

    perdure.run(agent_for(perdure, remote), "Go.")

    assert model.requests[2].last == "act ran"
    assert remote.notes("marks") == ["a"]
    assert remote.ended == ["session-2"]


@pytest.mark.parametrize(
    ("form", "complaint", "sent"),
    [
        ("text", "No valid session ID provided", 2),
        ("text", "No transport found for sessionId", 2),
        ("text", "Invalid session", 2),
        ("null id", "No transport found for sessionId", 2),
        ("null id", "Invalid session", 2),
        ("text", "Paid, but the checkout session is still open", 1),
        ("answer", "Paid, but the checkout session id is stale", 1),
    ],
)
def test_a_400_has_a_call_sent_again_only_if_it_faults_the_sessions_id(
    perdure, model, remote, form, complaint, sent
):
    def refuse(made):
        if form == "text":
            return Response(complaint, 400)
        error = {"code": -32000, "message": complaint}
        reply = {"jsonrpc": "2.0", "id": made["id"] if form == "answer" else None, "error": error}
        return Response(json.dumps(reply), 400, {"Content-Type": "application/json"})

    usual = remote.call
    remote.call = lambda made: refuse(made) if remote.sessions == 1 else usual(made)
    model.replies(call("s__act"), "Done.")

    perdure.run(agent_for(perdure, remote), "Go.", status=0 if sent == 2 else 3)

    assert (remote.sessions, len(remote.received("tools/call"))) == (sent, sent)


@pytest.mark.parametrize(("revision", "told"), [(LEGACY, "act ran"), (MODERN, "Outcome unknown")])
def test_a_broken_stream_is_resumed_where_the_revision_allows_and_never_resent(
    perdure, model, tmp_path, revision, told
):
    model.replies(call("s__act", mark="a", cut=True), "Done.")

    with HttpMcp(tmp_path / "server", revision) as server:
        perdure.run(agent_for(perdure, server), "Go.", status=0 if revision == LEGACY else 3)

    assert told in model.requests[1].last
    assert server.notes("marks") == ["a"]


@pytest.mark.parametrize(
    ("status", "outcome"), [(307, "failed"), (401, "failed"), (502, "unknown")]
)
def test_only_a_status_of_5xx_leaves_doubt(perdure, model, remote, status, outcome):
    model.replies(call("s__act", mark="a", status=status), "Done.")

    perdure.run(agent_for(perdure, remote), "Go.", status=3 if outcome == "unknown" else 0)

    assert f"HTTP status {status}" in model.requests[1].last
    assert perdure.events("call_finished")[0]["outcome"] == outcome
    assert remote.notes("marks") == ["a"]


def test_a_remote_call_is_not_repeated_while_it_may_still_land(perdure, model, remote):
    model.replies(call("s__act", crash=True))
    run = perdure.start(agent_for(perdure, remote, check=remote.check), "Go.")

    run.await_error("may still be at work")
    run.crash()

    assert len(remote.received("tools/call")) == 1
