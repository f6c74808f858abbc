"""An agent file as a tool. `model` plays the parent, and `helper` the child."""

import signal
from pathlib import Path

from harness import Reply, call, error, shell_tool
from harness.context import TASK, reader, reads, summary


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
    agent = family(
        {"model": {"retries": 0}, "limits": {"outage": 0}, "tools": {"pay": marks.tool()}}
    )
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
    example = Path(__file__).parents[3] / "examples" / "subagents" / "agent.toml"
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


def paying(name: str, *needs: str) -> dict:
    return {"id": name, "tool": "pay", "arguments": {"name": "{{payee}}"}, "needs": list(needs)}


def delegating(*needs: str) -> dict:
    return {"id": "delegate", "tool": "child", "arguments": {"task": "Pay."}, "needs": list(needs)}


def test_a_grandchild_gets_the_roots_value_and_not_its_parents_default(perdure, marks):
    pay = {"pay": marks.tool()}
    perdure.workflow("leaf.toml", tools=pay, steps=[paying("pay")])
    perdure.workflow(
        "middle.toml",
        variables={"payee": "Zenith"},
        tools=pay | {"child": {"agent": "leaf.toml"}},
        steps=[paying("pay"), delegating("pay")],
    )
    tools = {"child": {"agent": "middle.toml"}}

    perdure.run(perdure.workflow(variables={"payee": "Acme"}, tools=tools, steps=[delegating()]))

    assert marks.names == ["Acme", "Acme"]


def test_a_summarys_guess_does_not_replace_a_childs_default(perdure, model, writer, marks):
    writer.always(summary(variables={"payee": "a guess"}))
    perdure.workflow(
        "child.toml", variables={"payee": "Acme"}, tools={"pay": marks.tool()}, steps=[paying("p")]
    )
    context = {"mode": "summary", "recent_turns": 1, "summary_every": 2}
    tools = {"child": {"agent": "child.toml"}}
    agent = reader(perdure, writer=writer, context=context, tools=tools)
    model.replies(*reads(perdure, 5), "Read.", call("child", task="Pay."), "Paid.")
    perdure.run(agent, TASK)

    perdure.resume("Pay.", "--agent", agent)

    assert marks.names == ["Acme"]
