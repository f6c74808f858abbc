"""A server's commands are started by a small copy of it, under the same guarantees."""

import os
import signal

import pytest

from harness import call, shell_tool
from harness.gate import await_exit, parent_of
from harness.served import Served
from harness.strace import needs_strace, under_strace


def launcher_of(tool: int) -> int:
    return parent_of(parent_of(tool))


@needs_strace
def test_a_server_forks_once_however_many_commands_it_runs(perdure, model, marks, gate):
    agent = perdure.agent(tools={"mark": marks.tool(), "last": marks.tool(before=gate)})
    model.replies(*(call("mark", name=name) for name in "abc"), call("last", name="d"), "Done.")
    with under_strace(perdure, "-e trace=clone,clone3,fork,vfork") as trace:
        server = Served(perdure, agent)

    server.start()
    traced = parent_of(launcher_of(gate.wait()))
    gate.open()
    assert server.await_stop()["status"] == "done"
    os.kill(traced, signal.SIGTERM)
    server.process.finish()

    starts = [
        line for line in trace.read_text().splitlines() if line.startswith(("cl", "fo", "vf"))
    ]
    assert len([line for line in starts if "CLONE_THREAD" not in line]) == 1
    assert marks.names == list("abcd")


def test_a_command_gets_its_words_its_input_and_no_other_descriptor(perdure, model):
    words = ["", "two words", "é\n", "x" * 100_000]
    script = 'printf "[%s]" "${#4}" "$1" "$2" "$3" "$(cat)"; cd /proc/$$/fd && echo *'
    agent = perdure.agent(tools={"look": {"command": ["sh", "-c", script, "sh", *words]}})
    model.replies(call("look"), "Done.")

    Served(perdure, agent).start(wait=True)

    # The fourth descriptor is the one with which the shell reads the folder.
    assert model.requests[-1].results == ["[100000][][two words][é\n][{}]0 1 2 3\n"]


def test_nothing_outlives_a_server_that_is_killed(perdure, model, marks, gate):
    server = Served(perdure, perdure.agent(tools={"mark": marks.tool(before=gate)}))
    model.replies(call("mark", name="a"))
    server.start()
    tool = gate.wait()
    supervisor, launcher = parent_of(tool), launcher_of(tool)
    assert parent_of(launcher) == server.process.pid
    os.kill(supervisor, signal.SIGSTOP)
    os.kill(launcher, signal.SIGSTOP)

    server.process.crash()

    for process in (tool, supervisor, launcher):
        await_exit(process)
    assert marks.names == []


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_commands_go_on_whatever_befalls_the_launcher(perdure, model, marks, gate, blow):
    tools = {"first": marks.tool(before=gate), "second": marks.tool()}
    server = Served(perdure, perdure.agent(tools=tools))
    model.replies(call("first", name="a"), call("second", name="b"), "Done.")
    server.start()
    launcher = launcher_of(gate.wait())

    os.kill(launcher, blow)
    if blow == signal.SIGKILL:
        await_exit(launcher)
    gate.open()

    assert server.await_stop()["status"] == "done"
    assert marks.names == ["a", "b"]


def test_a_command_that_stops_its_supervisor_still_ends_at_its_timeout(perdure, model):
    tool = shell_tool("kill -STOP $PPID; sleep 600", timeout=1, effect="none")
    model.replies(call("hang"), "Done.")

    shown = Served(perdure, perdure.agent(tools={"hang": tool})).start(wait=True)

    assert shown["answer"] == "Done."
    assert "timed out" in model.requests[-1].results[0]
