"""Steps that name a program's functions, where no program is there to ask."""

import pytest

from harness.served import Served

PAY = {"id": "pay", "tool": "pay", "arguments": {"invoice": 17}, "undo": {"tool": "refund"}}


def test_declared_functions_pass_check_and_serve_but_do_not_run_without_them(perdure):
    schedules = [{"cron": "0 2 1 1 *"}]
    agent = perdure.workflow(functions=["pay", "refund"], steps=[PAY], schedules=schedules)

    assert "fires next" in perdure("check", agent).out
    Served(perdure, agent)
    assert "step 'pay' names 'pay'" in perdure.run(agent, status=2).err


@pytest.mark.parametrize("command", [["check"], ["serve", "--port", "0"], ["worker"]], ids=str)
def test_any_other_unknown_tool_is_refused_with_its_line(perdure, command):
    agent = perdure.workflow(functions=["pay", "refunds"], steps=[PAY])

    error = perdure(command[0], agent, *command[1:], status=2).err

    assert "agent.toml:" in error
    assert "did you mean 'refunds'?" in error
