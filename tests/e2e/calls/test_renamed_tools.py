"""A tool's finished calls hold back repeats under its later names too."""

import pytest

from harness import call
from harness.workflows import pay_step
from harness.workspaces import arrive

KEYED = {"key": ["name"]}


def reason(machine, session="job") -> str:
    [waiting] = machine.json("show", session)["waiting"]
    return waiting["reason"]


def test_a_repeat_under_the_new_name_waits_for_approval(perdure, model, marks):
    model.replies(call("pay", name="a"), "Paid.", call("send", name="b"), call("send", name="a"))
    perdure.run(perdure.agent(tools={"pay": marks.tool(**KEYED)}), "Go.")

    renamed = perdure.agent(tools={"send": marks.tool(before="true", **KEYED)})
    perdure.resume("Go on.", "--agent", renamed, status=3)

    assert marks.names == ["a", "b"]
    assert marks.ids[0] in reason(perdure)
    assert "renamed" in reason(perdure)
    model.replies("Paid again.")
    perdure("approve", "job", *perdure.waiting())
    perdure.resume()
    assert marks.names == ["a", "b", "a"]


def test_a_tool_that_was_there_beside_the_old_one_is_not_held(perdure, model, marks):
    model.replies(call("pay", name="a"), "Paid.", call("refund", name="a"), "Refunded.")
    tool = marks.tool(**KEYED)
    perdure.run(perdure.agent(tools={"pay": tool, "refund": tool}), "Go.")

    perdure.resume("Refund it.", "--agent", perdure.agent(tools={"send": tool, "refund": tool}))

    assert marks.names == ["a", "a"]


@pytest.mark.parametrize("name", ["pay", "send"])
def test_a_key_whose_parameter_is_renamed_still_holds_a_repeat(perdure, model, marks, name):
    model.replies(call("pay", name="a"), "Paid.", call(name, invoice="b"), call(name, invoice="a"))
    perdure.run(perdure.agent(tools={"pay": marks.tool(**KEYED)}), "Go.")
    tool = marks.tool(key=["invoice"], parameters={"type": "object", "properties": {"invoice": {}}})

    perdure.resume("Go on.", "--agent", perdure.agent(tools={name: tool}), status=3)

    assert len(marks.ids) == 2


@pytest.mark.parametrize("keys", [KEYED, {}], ids=["keyed", "unkeyed"])
@pytest.mark.parametrize("moves", [False, True], ids=["here", "moved"])
def test_a_fork_that_renames_a_tool_does_not_repeat_its_parents_call(
    perdure, elsewhere, model, marks, keys, moves
):
    model.replies(call("pay", name="a"), "Paid.", call("send", name="a"))
    perdure.run(perdure.agent(tools={"pay": marks.tool(**keys)}), "Go.")
    renamed = perdure.agent("renamed.toml", tools={"send": marks.tool(**keys)})
    perdure("fork", "job", "--turn", 0, "--id", "fork", "--agent", renamed)
    machine = elsewhere if moves else perdure
    if moves:
        perdure("export", "fork", "--move", "-o", perdure.home / "fork.perdure")
        arrive(elsewhere, perdure.home / "fork.perdure")

    machine("resume", "fork", status=3)

    assert marks.names == ["a"]
    assert "another branch" in reason(machine, "fork")


def test_a_subagent_is_not_held_by_a_tool_of_its_parent(perdure, model, helper, marks):
    tool = marks.tool(**KEYED)
    perdure.agent("child.toml", model=helper.settings, tools={"book": tool})
    model.replies(
        call("pay", name="a"), call("child", task="Book it."), call("mail", name="a"), "Done."
    )
    helper.replies(call("book", name="a"), "Booked.")

    perdure.run(
        perdure.agent(tools={"pay": tool, "mail": tool, "child": {"agent": "child.toml"}}), "Go."
    )

    assert marks.names == ["a", "a", "a"]


def test_a_finished_step_cannot_be_renamed_together_with_its_tool(perdure, marks):
    step = pay_step(arguments={"name": "a"})
    perdure.run(perdure.workflow(tools={"mark": marks.tool()}, steps=[step]))
    renamed = perdure.workflow(
        tools={"send": marks.tool()}, steps=[step | {"id": "send", "tool": "send"}]
    )

    assert "would repeat the call of 'pay'" in perdure.resume("--agent", renamed, status=2).err
    assert marks.names == ["a"]
