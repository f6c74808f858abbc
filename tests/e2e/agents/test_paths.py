"""Paths into values, in each kind of template."""

import json
from pathlib import Path

import pytest

from harness import call, shell_tool

ORDER = {"lines": [{"sku": "a'; touch ran #"}], "customer": {"id": "c:1"}, "note": None}
FETCH = {"id": "fetch", "tool": "order", "save_as": "r"}


def order_tool() -> dict:
    return {"command": ["printf", "%s", json.dumps(ORDER)], "effect": "none"}


def test_a_part_of_a_result_is_data_in_a_shell_command(perdure):
    say = {"id": "say", "needs": ["fetch"], "tool": "shell"}
    agent = perdure.workflow(
        builtin=["shell"],
        tools={"order": order_tool(), "shell": {"approval": False}},
        steps=[FETCH, say | {"arguments": {"command": "echo {{ r.lines[0].sku }}"}}],
    )

    assert perdure.run(agent).out.strip() == ORDER["lines"][0]["sku"]
    assert list(perdure.work.iterdir()) == []


def test_a_null_does_not_become_the_text_null(perdure, marks):
    mark = {"id": "mark", "needs": ["fetch"], "tool": "mark", "arguments": {"name": "{{r.note}}"}}
    agent = perdure.workflow(
        tools={"order": order_tool(), "mark": marks.tool()}, steps=[FETCH, mark]
    )

    assert "must be of type string, not null" in perdure.run(agent, status=3).err
    assert marks.names == []


def test_a_condition_can_guard_a_part_that_is_not_there(perdure, marks):
    step = {"id": "mark", "tool": "mark", "arguments": {"name": "{{r.coupon}}"}}
    agent = perdure.workflow(
        tools={"mark": marks.tool()},
        steps=[step | {"when": {"value": "{{r}}", "required": ["coupon"]}}],
    )

    perdure.run(agent, "--var", "r={}")
    perdure("run", agent, "--var", 'r={"coupon": "x"}')

    assert marks.names == ["x"]


def test_the_role_a_goal_and_a_scope_take_paths(perdure, model):
    agent = perdure.agent(
        role={"template": "You serve {{r.customer.id}}."},
        memory={"write": "customer:{{r.customer.id}}"},
        steps=[{"id": "a", "goal": "Look up {{r.lines[0].sku}}."}],
    )
    model.replies(call("remember", text="Likes tea.") + call("complete_step", id="a"), "Done.")

    perdure.run(agent, "--var", f"r={json.dumps(ORDER)}")

    assert "You serve c:1." in model.requests[0].text
    assert "Look up a'; touch ran #." in model.requests[0].text
    assert [row["scope"] for row in perdure.json("memory", "list")] == ["customer:c%3A1"]


@pytest.mark.parametrize("keys", [{}, {"tool": "order"}, {"tool": "order", "for_each": [1]}])
def test_a_goal_that_cannot_be_filled_fails_its_step(perdure, model, keys):
    goal = {"id": "ship", "needs": ["fetch"], "goal": "Ship to {{r.customer.address}}."}
    agent = perdure.agent(tools={"order": order_tool()}, steps=[FETCH, goal | keys])
    model.always("Done.")

    assert "r.customer has no 'address'" in perdure.run(agent, status=3).err
    assert perdure.show()["steps"][1]["status"] == "failed"
    assert len(perdure.events("step_called")) == 1


def test_a_model_cannot_hide_a_part_of_what_the_caller_gave(perdure, model):
    agent = perdure.agent(
        tools={"echo": shell_tool("cat")},
        steps=[
            {"id": "a", "goal": "Think."},
            {"id": "b", "needs": ["a"], "tool": "echo", "arguments": {"to": "{{r.customer.id}}"}},
        ],
    )
    hide = call("set_variables", variables={"r.customer": {"id": "another"}})
    model.replies(hide, call("complete_step", id="a"), "Done.")

    perdure.run(agent, "--var", f"r={json.dumps(ORDER)}")

    assert "would hide a part of 'r'" in model.requests[1].last
    assert json.loads(perdure.show()["steps"][1]["result"]) == {"to": "c:1"}


def test_a_path_that_format_1_left_as_text_stays_so_in_its_requests(perdure):
    """make_template_fixture.py wrote it. Each request has to match its hash."""
    perdure("import", Path(__file__).parents[1] / "fixtures/format-1/templates.perdure")

    first, last = (perdure("explain", "job", "--request", "--turn", turn).out for turn in (2, 3))

    assert "Pay {{r.total}} of" in first
    assert "paid" in last
