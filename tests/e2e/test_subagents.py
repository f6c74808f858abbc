"""An agent file as a tool. `model` plays the parent, and `helper` the child."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import Reply, ScriptedModel, call, error, shell_tool
from harness.memory import texts
from harness.workspaces import arrive, tree


@pytest.fixture
def helper():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def family(perdure, helper):
    def write(child: dict | None = None, entry: dict | None = None, **keys):
        settings = helper.settings | (child or {}).get("model", {})
        perdure.agent("child.toml", **(child or {}) | {"model": settings})
        return perdure.agent(tools={"child": {"agent": "child.toml"} | (entry or {})}, **keys)

    return write


def test_a_child_sees_only_its_task_and_the_parent_only_its_answer(perdure, model, helper, family):
    agent = family({"tools": {"look": shell_tool("echo a long listing", effect="none")}})
    model.replies(call("child", task="Count the files."), "There are three.")
    helper.replies(call("look"), "Three.")

    assert perdure.run(agent, "A private question.").out == "There are three.\n"

    assert "private" not in helper.requests[-1].text
    assert helper.requests[0].last == "Count the files."
    assert model.requests[-1].results == ["Three."]
    shown = perdure.show()
    [child] = shown["children"]
    assert perdure.json("show", child["id"])["answer"] == "Three."
    assert shown["usage"]["input_tokens"] == 400
    assert [each["id"] for each in perdure.json("list")] == ["job"]
    assert "perdure resume job" in perdure("resume", child["id"], status=2).err


def test_a_crash_inside_a_child_repeats_no_effect(perdure, model, helper, family, marks, gate):
    tools = {"first": marks.tool(), "second": marks.tool(after=gate, check=marks.check)}
    model.replies(call("child", task="Pay."), "Done.")
    helper.replies(call("first", name="a"), call("second", name="b"), "Paid.")
    perdure.start(family({"tools": tools}), "Go.").crash_at(gate)

    perdure.resume()

    assert marks.names == ["a", "b"]
    assert helper.requests[-1].last == "found the mark"
    assert model.requests[-1].results == ["Paid."]


def test_a_childs_approval_is_given_at_its_parent(perdure, model, helper, family, marks):
    model.replies(call("child", task="Pay."), "Done.")
    helper.replies(call("pay", name="a"), "Paid.")
    agent = family({"tools": {"pay": marks.tool(approval=True)}})

    stopped = perdure.run(agent, "Go.", status=3)
    [waiting] = perdure.waiting()
    assert f"perdure approve job {waiting}" in stopped.err
    perdure.resume(status=3)
    assert marks.names == []

    perdure("approve", "job", waiting)
    perdure.resume()
    assert marks.names == ["a"]
    assert helper.requests[-1].extends(helper.requests[0])


def test_a_grandchilds_question_reaches_the_top(perdure, model, helper, family):
    perdure.agent("clerk.toml", model=helper.settings, builtin=["ask_user"])
    agent = family({"tools": {"clerk": {"agent": "clerk.toml"}}})
    model.replies(call("child", task="A."), "Done.")
    helper.replies(call("clerk", task="B."), call("ask_user", question="Which?"), "Blue.", "Ok.")
    perdure.run(agent, "Go.", status=3)

    perdure.resume("The blue one.")

    assert helper.requests[2].results == ["The blue one."]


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


def test_cancelling_the_parent_ends_the_childs_calls(perdure, model, helper, family, marks, gate):
    model.replies(call("child", task="Pay."), "I see.")
    helper.replies(call("pay", name="a"))
    run = perdure.start(family({"tools": {"pay": marks.tool(before=gate)}}), "Go.")
    gate.wait()

    perdure("cancel", "job")
    run.finish(1)
    gate.open()

    assert [each["status"] for each in perdure.show()["children"]] == ["cancelled"]
    perdure.resume("What happened?")
    # The words depend on which of the two sees the cancellation first.
    [result] = perdure.events("call_finished")
    assert (result["outcome"], result["output"]) == ("unknown", model.requests[-1].results[0])
    assert marks.names == []


def test_a_cancelled_parent_learns_what_its_child_did_and_spent(
    perdure, model, helper, family, marks
):
    agent = family({"tools": {"pay": marks.tool(), "mail": marks.tool(approval=True)}})
    model.replies(call("child", task="Pay."), "I see.")
    helper.replies(call("pay", name="invoice-17"), call("mail"))
    perdure.run(agent, "Go.", status=3)

    perdure("cancel", "job")
    perdure.resume("What happened?")

    assert [each["outcome"] for each in perdure.events("call_finished")] == ["unknown"]
    assert "invoice-17" in model.requests[-1].results[0].partition("did take effect")[2]
    assert perdure.show()["usage"]["input_tokens"] == 400


def test_a_cancelled_parent_has_no_doubt_about_a_child_that_did_nothing(
    perdure, model, helper, family, marks
):
    model.replies(call("child", task="Pay."), "I see.")
    helper.replies(call("pay", name="a"))
    perdure.run(family({"tools": {"pay": marks.tool(approval=True)}}), "Go.", status=3)

    perdure("cancel", "job")
    perdure.resume("What happened?")

    assert [each["outcome"] for each in perdure.events("call_finished")] == ["failed"]
    assert (perdure.show()["unknown"], marks.names) == ([], [])


def test_a_signal_lets_a_childs_call_finish(perdure, model, helper, family, marks, gate):
    model.replies(call("child", task="Pay."), "Done.")
    helper.replies(call("pay", name="a"), "Paid.")
    run = perdure.start(family({"tools": {"pay": marks.tool(after=gate)}}), "Go.")
    gate.wait()
    run.send_signal(signal.SIGTERM)
    run.await_error("three seconds")
    gate.open()
    run.finish(128 + signal.SIGTERM)

    perdure.resume()

    assert helper.requests[-1].last.startswith("marked")
    assert marks.names == ["a"]


def test_children_that_only_read_run_side_by_side(perdure, model, helper, family, gate):
    agent = family({"tools": {"look": shell_tool(f"{gate}", effect="none")}})
    model.replies(call("child", task="One.") + call("child", task="Two."), "Done.")
    helper.always(
        lambda request: request.messages[1]["content"] if request.results else call("look")
    )

    run = perdure.start(agent, "Go.")
    assert gate.wait() != gate.wait()
    gate.open()
    run.finish()

    assert model.requests[-1].results == ["One.", "Two."]


def test_an_unknown_outcome_in_a_child_gates_the_next_child(perdure, model, helper, family, marks):
    agent = family({"tools": {"pay": marks.tool(after="kill -9 $$")}})
    model.replies(call("child", task="Pay."), call("child", task="Try again."))
    helper.replies(call("pay", name="a"), "It may have failed.")

    perdure.run(agent, "Go.", status=3)

    assert "may or may not have taken effect: pay" in model.requests[-1].results[0]
    assert marks.names == ["a"]


@pytest.mark.parametrize("effect", ["once", "idempotent"])
def test_a_child_that_ends_in_doubt_names_its_calls_that_took_effect(
    perdure, model, helper, family, marks, effect
):
    agent = family({"tools": {"pay": marks.tool(effect=effect), "mail": shell_tool("kill -9 $$")}})
    model.replies(call("child", task="Pay."), "I see.")
    helper.replies(call("pay", name="invoice-17"), call("mail"), "It may have failed.")

    perdure.run(agent, "Go.", status=None)

    [result] = perdure.events("call_finished")
    assert result["outcome"] == "unknown"
    assert "invoice-17" in result["output"].partition("did take effect")[2]


@pytest.mark.parametrize("effect", ["once", "idempotent"])
def test_a_child_that_is_cancelled_alone_after_it_has_acted_gates_the_next_child(
    perdure, model, helper, family, marks, gate, effect
):
    tools = {"pay": marks.tool(effect=effect), "wait": shell_tool(f"{gate}", effect="none")}
    agent = family({"tools": tools})
    model.replies(call("child", task="Pay."), call("child", task="Try again."))
    helper.replies(call("pay", name="invoice-17"), call("wait"))
    run = perdure.start(agent, "Go.")
    gate.wait()
    [child] = perdure.show()["children"]

    perdure("cancel", child["id"])
    run.finish(3)
    perdure.resume(status=3)

    [result] = perdure.events("call_finished")
    assert result["outcome"] == "unknown"
    assert "invoice-17" in result["output"].partition("did take effect")[2]
    assert marks.names == ["invoice-17"]


def test_a_change_that_takes_the_tool_of_a_childs_open_call_is_refused(
    perdure, model, helper, family, marks, gate
):
    model.replies(call("child", task="Pay."), "Done.")
    helper.replies(call("pay", name="a"), "Paid.")
    agent = family({"tools": {"pay": marks.tool(after=gate, check=marks.check)}})
    perdure.start(agent, "Go.").crash_at(gate)

    changed = family({"tools": {"mail": marks.tool()}})
    assert "pay" in perdure.resume("--agent", changed, status=2).err

    assert perdure.resume().out == "Done.\n"
    assert marks.names == ["a"]


def test_a_changed_child_can_begin_to_use_its_task_in_its_role(
    perdure, model, helper, family, marks
):
    child = {"tools": {"pay": marks.tool(approval=True)}}
    model.replies(call("child", task="Pay."), "Done.")
    helper.replies(call("pay", name="a"), "Paid.")
    perdure.run(family(child), "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())

    perdure.resume("--agent", family(child | {"role": {"template": "Your task: {{task}}"}}))

    assert helper.requests[-1].messages[0]["content"] == "Your task: Pay."


def test_an_outage_in_a_child_leaves_both_resumable(perdure, model, helper, family, marks):
    agent = family({"model": {"retries": 0}, "tools": {"pay": marks.tool()}})
    model.replies(call("child", task="Pay."), "Done.")
    helper.replies(call("pay", name="a"), error(503, "Down for now."), "Paid.")

    assert "subagent child" in perdure.run(agent, "Go.", status=1).err
    perdure.resume()

    assert marks.names == ["a"]


def test_a_child_has_a_share_of_the_budget(perdure, model, helper, family, marks):
    agent = family({"tools": {"pay": marks.tool()}}, {"budget": 0.2}, limits={"tokens": 1110})
    model.replies(call("child", task="Pay."))
    helper.replies(call("pay", name="a"), call("pay", name="b"))

    assert "limit of 200 tokens" in perdure.run(agent, "Go.", status=3).err


def test_the_time_of_a_child_that_writes_files_counts_for_its_parent(
    perdure, model, helper, family
):
    child = {"tools": {"toil": shell_tool("sleep 0.4; echo more >>ledger")}}
    agent = family(child, {"budget": 1}, workspace="work", limits={"seconds": 1})
    model.replies(*(call("child", task=task) for task in "ABCD"), "Done.")
    helper.always(lambda request: "Written." if request.results else call("toil"))

    assert "reached the limit" in perdure.run(agent, "Go.", status=3).err


def test_a_child_without_a_model_has_its_parents_and_its_variables(perdure, model):
    perdure.workflow("child.toml", role={"template": "You work for {{company}}."})
    agent = perdure.agent(tools={"child": {"agent": "child.toml"}})
    model.replies(call("child", task="Who?"), Reply("Acme."), "Done.")

    perdure.run(agent, "Go.", "--var", "company=Acme")

    assert model.requests[1].messages[0]["content"] == "You work for Acme."


def test_a_workflow_can_call_a_workflow(perdure):
    step = {"id": "say", "tool": "say", "arguments": {"text": "{{task}}"}}
    perdure.workflow("child.toml", tools={"say": {"command": ["cat"]}}, steps=[step])
    step = {"id": "ask", "tool": "child", "arguments": {"task": "hello"}}
    agent = perdure.workflow(tools={"child": {"agent": "child.toml"}}, steps=[step])

    assert perdure.run(agent).out == '{"text":"hello"}\n'


def test_deleting_the_parent_deletes_its_children(perdure, model, helper, family):
    model.replies(call("child", task="Go."), "Done.")
    helper.replies("Done.")
    perdure.run(family(), "Go.")
    [child] = perdure.show()["children"]

    perdure("delete", child["id"], status=2)
    perdure("delete", "job")

    assert perdure.json("verify") == []


def test_an_agent_cannot_be_its_own_descendant(perdure, family):
    agent = family({"tools": {"boss": {"agent": "agent.toml"}}})

    assert "its own subagent" in perdure.run(agent, "Go.", status=2).err


def test_the_example_has_readers_review_a_folder(perdure, model):
    example = Path(__file__).parents[2] / "examples" / "subagents" / "agent.toml"
    findings = '{"findings": [{"path": "a", "problem": "Helo"}]}'
    perdure.write("work/a", "Helo")
    perdure.write("work/b", "Fine")

    def reply(request):
        if "reader" in request.tools:
            first = call("reader", task="a") + call("reader", task="b")
            return findings if request.results == ["Helo", "Fine"] else first
        return request.last if request.results else call("read_file", path=request.last)

    model.always(reply)

    assert perdure.run(example, "Review.", *model.options()).out == findings + "\n"


def test_an_answer_to_a_child_loses_its_parents_secrets(perdure, model, helper, family):
    perdure.env["KEY"] = "a-value-to-keep"
    agent = family({"builtin": ["ask_user"]}, model={"api_key_env": "KEY"})
    model.replies(call("child", task="Ask."), "Done.")
    helper.replies(call("ask_user", question="Key?"), "Thanks.")
    perdure.run(agent, "Go.", status=3)

    perdure.resume("It is a-value-to-keep.")

    assert helper.requests[-1].last == "It is [secret KEY]."
