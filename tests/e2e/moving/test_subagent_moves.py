"""Subagents in bundles. `model` plays the parent, and `helper` the child."""

import os
import shutil

import pytest

from harness import call, shell_tool
from harness.memory import texts
from harness.served import JOB, Served
from harness.stores.workers import await_status, start_worker
from harness.workspaces import arrive, tree


def test_a_child_moves_with_its_parent(perdure, elsewhere, model, helper, family, gate):
    pay = shell_tool(f"echo paid >>ledger; {gate}", check=["grep", "paid", "ledger"])
    agent = family({"tools": {"pay": pay}}, workspace="work")
    model.replies(call("child", task="Pay."), "Done.")
    helper.replies(call("pay"), "Paid.")
    perdure.start(agent, "Go.").crash_at(gate)

    bundle = perdure.export("--move")
    perdure.resume(status=4)
    arrival = elsewhere("import", bundle, "--id", "new", "--workspace", elsewhere.work, "--trust")
    shutil.rmtree(perdure.home)

    assert "child's pay runs" in arrival.err
    assert elsewhere("resume", "new").out == "Done.\n"
    assert (elsewhere.work / "ledger").read_text() == "paid\n"
    assert len(helper.requests) == 2
    elsewhere("verify")


def test_a_childs_approval_does_not_travel_in_a_copy(
    perdure, elsewhere, model, helper, family, marks
):
    model.replies(call("child", task="Pay."))
    helper.replies(call("pay", name="a"))
    perdure.run(family({"tools": {"pay": marks.tool(approval=True)}}), "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())

    elsewhere("import", perdure.export(), "--trust")
    elsewhere.resume(status=3)
    elsewhere("approve", "job", *elsewhere.waiting())  # The parent's call of the child.
    elsewhere.resume(status=3)

    assert [each["tool"] for each in elsewhere.show()["waiting"]] == ["pay"]
    assert marks.names == []


@pytest.fixture
def gated_child(perdure, model, helper, family, marks):
    """The agent of a session whose approved child has made a note, and has leave to pay."""
    child = {"tools": {"pay": marks.tool(approval=True)}, "memory": {"write": "shared"}}
    agent = family(child, {"approval": True})
    model.replies(call("child", task="Pay."), "Done.")
    helper.replies(call("remember", text="The IBAN has changed."), call("pay", name="a"), "Paid.")
    perdure.run(agent, "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())
    perdure.resume(status=3)
    perdure("approve", "job", *perdure.waiting())
    return agent


@pytest.mark.usefixtures("gated_child")
def test_trust_in_a_bundle_covers_a_childs_approval_and_notes(perdure, elsewhere, marks):
    elsewhere("import", perdure.export("--move"), "--trust")

    assert elsewhere.resume().out == "Done.\n"
    assert marks.names == ["a"]
    assert "The IBAN has changed." in texts(elsewhere)


def test_under_a_local_agent_a_child_is_not_trusted_either(perdure, elsewhere, gated_child, marks):
    elsewhere("import", perdure.export("--move"))
    elsewhere.resume("--agent", gated_child, status=3)
    elsewhere("approve", "job", *elsewhere.waiting())  # The parent's call of the child.

    elsewhere.resume(status=3)

    assert ([each["tool"] for each in elsewhere.show()["waiting"]], marks.names) == (["pay"], [])
    elsewhere("approve", "job", *elsewhere.waiting())
    elsewhere.resume()
    assert (marks.names, texts(elsewhere)) == (["a"], [])


def test_a_gated_childs_open_mcp_call_survives_a_move(
    perdure, elsewhere, model, helper, family, stdio_mcp
):
    agent = family({"mcp": {"s": stdio_mcp.entry | {"approval": True}}}, {"approval": True})
    model.replies(call("child", task="Pay."), "Done.")
    helper.replies(call("s__act", mark="a"), "Paid.")
    perdure.run(agent, "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())
    perdure.resume(status=3)

    elsewhere("import", perdure.export("--move"), "--trust")
    elsewhere("approve", "job", *elsewhere.waiting())

    assert (elsewhere.resume().out, stdio_mcp.notes("marks")) == ("Done.\n", ["a"])


def test_a_slow_copy_holds_no_result_of_a_child_without_its_files(
    perdure, elsewhere, model, helper, family, gate, other_gate
):
    tools = {"pay": shell_tool(f"{gate}; echo paid >ledger"), "wait": shell_tool(f"{other_gate}")}
    family({"tools": tools})
    fill_pipe = shell_tool("head -c 600000 /dev/urandom | base64", effect="none")
    tools = {"child": {"agent": "child.toml"}, "fill_pipe": fill_pipe}
    model.replies(*[call("fill_pipe")] * 3, call("child", task="Pay."))
    helper.replies(call("pay"), call("wait"))
    run = perdure.start(perdure.agent(workspace="work", tools=tools), "Go.")
    gate.wait()

    exporter = perdure.spawn("export", "job", "-o", "-")
    start = os.read(exporter.stdout.fileno(), 1)
    gate.open()
    other_gate.wait()
    arrive(elsewhere, "-", stdin=start + exporter.finish().data)
    run.crash()

    [child] = elsewhere.show()["children"]
    assert (elsewhere.json("show", child["id"])["turn"], tree(elsewhere.work)) == (1, {})


def test_an_import_never_rewinds_a_child(perdure, elsewhere, model, helper, family, marks, gate):
    tools = {"wait": shell_tool(f"{gate}", effect="none"), "pay": marks.tool(after="kill -9 $$")}
    model.replies(call("child", task="Pay."))
    helper.replies(call("wait"), call("pay", name="a"), call("pay", name="a"))
    run = perdure.start(family({"tools": tools}), "Go.")
    gate.wait()
    elsewhere("import", perdure.export(), "--trust")
    gate.open()
    run.finish(3)

    assert "gone on both" in perdure("import", elsewhere.export("--move"), status=2).err


def test_a_later_bundle_is_taken_if_only_a_child_has_gone_on(
    perdure, elsewhere, model, helper, family, gate, other_gate
):
    tools = {"one": shell_tool(f"{gate}"), "two": shell_tool(f"{other_gate}")}
    model.replies(call("child", task="Wait."))
    helper.replies(call("one"), call("two"))
    run = perdure.start(family({"tools": tools}), "Go.")
    gate.wait()
    elsewhere("import", perdure.export())
    gate.open()
    other_gate.wait()
    later = perdure.export()
    run.crash()

    assert "forward" in elsewhere("import", later).err
    [child] = elsewhere.show()["children"]
    assert elsewhere.json("show", child["id"])["turn"] == 2


def test_a_worker_acts_on_a_childs_approval_that_came_in_a_move(
    perdure, elsewhere, gated_child, marks
):
    elsewhere("import", perdure.export("--move"), "--trust")

    start_worker(elsewhere, gated_child)

    await_status(elsewhere, "done")
    assert marks.names == ["a"]


def test_a_worker_acts_on_a_childs_approval_after_a_copy_was_made(site, model, helper, marks):
    desk = site("desk")
    desk.agent("child.toml", model=helper.settings, tools={"pay": marks.tool(approval=True)})
    agent = desk.agent(tools={"child": {"agent": "child.toml"}})
    model.replies(call("child", task="Pay."), "Done.")
    helper.replies(call("pay", name="a"), "Paid.")
    desk.run(agent, "Go.", status=3)
    desk("approve", "job", *desk.waiting())
    desk.export()

    start_worker(site("one"), agent)

    await_status(desk, "done")
    assert marks.names == ["a"]


def test_a_server_ends_the_wait_for_a_copy_whose_child_had_an_approval(
    perdure, elsewhere, gated_child, marks
):
    elsewhere("import", perdure.export(), "--trust")

    resumed = Served(elsewhere, gated_child).post(f"{JOB}/resume", wait=True)

    assert (resumed["status"], marks.names) == ("waiting", [])


def test_an_export_takes_a_pin_on_a_child_for_no_decision(perdure, model, helper, family, marks):
    agent = family({"tools": {"pay": marks.tool(approval=True)}})
    model.replies(call("child", task="Pay."))
    helper.replies(call("pay", name="a"))
    perdure.run(agent, "Go.", status=3)
    perdure("pin", perdure.show()["children"][0]["id"], "Be careful.")

    perdure.export()

    assert not any(stop.get("decided") for stop in perdure.events("stopped"))
