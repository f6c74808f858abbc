"""How commands are run, and that none of their processes outlives its call."""

import shutil

import pytest

from harness import await_exit, call, is_alive, shell_tool

# Each writes its id to a file and keeps the call's output open for longer than any test waits.
SLEEPERS = {
    "in the background": "sleep 600 & echo $! >sleeper",
    "in a new session": "setsid sleep 600 & echo $! >sleeper",
    "orphaned and deaf to SIGTERM": "(trap '' TERM; setsid sleep 600 & echo $! >sleeper)",
}
with_each_sleeper = pytest.mark.parametrize("sleeper", SLEEPERS.values(), ids=SLEEPERS)


def shell_agent(perdure, **keys):
    return perdure.agent(builtin=["shell"], tools={"shell": {"approval": False, **keys}})


def sleeper_id(perdure):
    return int((perdure.work / "sleeper").read_text())


@with_each_sleeper
def test_a_call_ends_with_its_shell_and_takes_its_sleeper_along(perdure, model, sleeper):
    model.replies(call("shell", command=f"{sleeper}; echo started"), "Done.")

    perdure.run(shell_agent(perdure), "Go.")

    assert model.requests[-1].last == "started\n"
    assert not is_alive(sleeper_id(perdure))


def test_a_timeout_ends_the_whole_tree_and_keeps_the_output_so_far(perdure, model):
    command = f"{SLEEPERS['in a new session']}; echo so far; wait"
    model.replies(call("shell", command=command), "Done.")

    perdure.run(shell_agent(perdure, timeout=1), "Go.")

    assert "so far\n" in model.requests[-1].last
    assert "timed out" in model.requests[-1].last
    assert not is_alive(sleeper_id(perdure))


@with_each_sleeper
def test_a_crash_of_the_runtime_ends_the_whole_tree(perdure, model, gate, sleeper):
    model.replies(call("shell", command=f"{sleeper}; {gate}"))

    perdure.start(shell_agent(perdure), "Go.").crash_at(gate)

    await_exit(sleeper_id(perdure))


def test_a_command_sees_only_the_environment_that_it_is_given(perdure, model):
    perdure.env |= {"LISTED": "listed-value", "UNLISTED": "unlisted-value"}
    model.replies(call("env"), "Done.")

    perdure.run(perdure.agent(tools={"env": {"command": ["env"], "env": ["LISTED"]}}), "Go.")

    seen = dict(line.split("=", 1) for line in model.requests[-1].last.splitlines())
    assert seen.keys() == {"PATH", "HOME", "LISTED", "PERDURE_CALL_ID", "PERDURE_SESSION"}
    assert seen["PERDURE_SESSION"] == "job"


def test_tools_run_where_the_session_began_wherever_it_is_resumed(perdure, model):
    model.replies("Hello.", call("pwd"), "Done.")
    perdure.run(perdure.agent(tools={"pwd": {"command": ["pwd"]}}), "Hello.")

    perdure.resume("Where are you?", cwd=perdure.home)

    assert model.requests[-1].last == f"{perdure.work}\n"


def test_a_missing_program_is_a_plain_failure(perdure, model):
    model.replies(call("pay"), "Done.")

    perdure.run(perdure.agent(tools={"pay": {"command": ["no-such-program"]}}), "Go.")

    assert "no-such-program" in model.requests[-1].last
    assert perdure.show()["unknown"] == []


def test_reading_calls_run_side_by_side_and_answer_in_the_order_asked(
    perdure, model, gate, other_gate
):
    tools = {
        "slow": shell_tool(f"{gate}; printf slow", effect="none"),
        "fast": shell_tool(f"{other_gate}; printf fast", effect="none"),
    }
    model.replies(call("slow") + call("fast"), "Done.")
    process = perdure.start(perdure.agent(tools=tools), "Go.")

    gate.wait()
    fast = other_gate.wait()
    other_gate.open()
    await_exit(fast)
    gate.open()

    process.finish()
    assert model.requests[-1].results == ["slow", "fast"]


@pytest.mark.parametrize(
    ("interpreter", "script"),
    [(["python3", "-X", "utf8"], "print('ran')"), (["bash", "-euo", "pipefail"], "echo ran")],
    ids=["python", "bash"],
)
def test_a_script_is_found_behind_an_option_that_takes_a_value(perdure, model, interpreter, script):
    perdure.write("script", script)
    model.replies(call("tool"), "Done.")

    perdure.run(perdure.agent(tools={"tool": {"command": [*interpreter, "script"]}}), "Go.")

    assert model.requests[-1].last == "ran\n"


@pytest.mark.skipif(not shutil.which("perl"), reason="Perl is not installed")
def test_a_script_is_not_taken_for_the_value_of_another_interpreters_option(perdure, model):
    perdure.write("t.pl", 'print "ran";')
    model.replies(call("tool"), "Done.")

    perdure.run(perdure.agent(tools={"tool": {"command": ["perl", "-W", "t.pl"]}}), "Go.")

    assert model.requests[-1].last == "ran"
