"""Tools on a kernel, or in a container, that refuses the system calls of Linux 5."""

import os
import signal

import pytest

from harness import await_exit, call, is_alive, parent_of, shell_tool
from harness.clock import DAY, HOUR
from harness.strace import needs_strace, under_strace

CALLS = "close_range,openat2,pidfd_open,pidfd_send_signal"

pytestmark = needs_strace


def refusing(error: str) -> str:
    return f"-f -e trace={CALLS} -e inject={CALLS}:error={error}"


@pytest.mark.parametrize("error", ["ENOSYS", "EPERM"])
def test_a_tool_inherits_no_descriptor(perdure, model, error):
    # The fourth is the one with which the shell reads the folder.
    agent = perdure.agent(tools={"look": shell_tool("cd /proc/$$/fd && echo *")})
    model.replies(call("look"), "Done.")

    with under_strace(perdure, refusing(error)) as trace, agent.open() as inherited:
        perdure.run(agent, "Go.", pass_fds=[inherited.fileno()])

    assert "INJECTED" in trace.read_text()
    assert model.requests[-1].results[0].split() == ["0", "1", "2", "3"]


def test_a_tool_that_outlives_its_owner_is_ended_once_it_is_late(
    perdure, model, marks, gate, clock
):
    tool = marks.tool(before=gate, check=marks.check, timeout=HOUR)
    model.replies(call("mark", name="a"), "Done.")
    owner = perdure.start(perdure.agent(tools={"mark": tool}), "Go.")
    stray = gate.wait()
    supervisor = parent_of(stray)
    owner.freeze()
    os.kill(supervisor, signal.SIGKILL)
    await_exit(supervisor)
    owner.crash()
    assert is_alive(stray)
    clock.jump(DAY)

    with under_strace(perdure, refusing("ENOSYS")):
        successor = perdure.spawn("resume", "job")
    await_exit(stray)
    gate.open()

    successor.finish()
    assert marks.names == ["a"]
