"""A session keeps the agent that it began with, until `resume --agent` gives it another."""

import pytest

from harness import call, error, shell_tool


def test_editing_the_files_does_not_change_a_session(perdure, model):
    perdure.write("tool.sh", "#!/bin/sh\necho old\n")
    tools = {"tool": {"command": ["./tool.sh"]}}
    model.replies("Hello.", call("tool"), "Done.")
    perdure.run(perdure.agent(tools=tools), "Hello.")
    perdure.write("tool.sh", "#!/bin/sh\necho new\n")
    perdure.agent(tools=tools, role={"template": "Another role."})

    result = perdure.resume("Go.")

    assert model.requests[-1].results == ["old\n"]
    assert model.requests[-1].extends(model.requests[0])
    assert "tool.sh has changed" in result.err


def test_tools_and_the_role_can_change_and_the_history_stays(perdure, model):
    model.replies(call("old"), "Done.", call("new") + call("old"), "Done again.")
    perdure.run(perdure.agent(tools={"old": shell_tool("printf old")}), "Go.")
    changed = perdure.agent(
        tools={"new": shell_tool("printf new")}, role={"template": "New role."}, runtime_tools=[]
    )

    perdure.resume("Again.", "--agent", changed)

    request = model.requests[-1]
    assert (request.tools, request.messages[0]["content"]) == (["new"], "New role.")
    assert request.results[:2] == ["old", "new"]
    assert "no tool named 'old'" in request.results[2]
    assert len(perdure.events("agent_set")) == 2


@pytest.mark.parametrize(
    ("tools", "complaint"),
    [
        ({}, "its tool mark is gone"),
        (
            {"mark": shell_tool(":", parameters={"required": ["new"], "type": "object"})},
            "parameters of mark",
        ),
    ],
    ids=["tool removed", "schema changed"],
)
def test_a_change_that_an_open_call_depends_on_is_refused(perdure, model, marks, tools, complaint):
    model.replies(call("mark", name="a"), "Done.")
    perdure.run(perdure.agent(tools={"mark": marks.tool(approval=True)}), "Go.", status=3)
    [waiting] = perdure.waiting()
    perdure("approve", "job", waiting)
    log = perdure.json("log", "job")

    result = perdure.resume("--agent", perdure.agent(tools=tools), status=2)

    assert waiting in result.err
    assert complaint in result.err
    assert perdure.json("log", "job") == log
    perdure.resume()
    assert marks.names == ["a"]


def test_a_failed_workflow_is_mended_without_repeating_its_done_steps(perdure, marks):
    def workflow(second_tool):
        steps = [
            {"id": "a", "tool": "mark", "arguments": {"name": "a"}},
            {"id": "b", "tool": second_tool, "arguments": {"name": "b"}, "needs": ["a"]},
        ]
        return perdure.workflow(
            tools={"mark": marks.tool(), "bad": shell_tool("false")}, steps=steps
        )

    perdure.run(workflow("bad"), status=3)
    perdure.resume("--agent", workflow("mark"))

    assert marks.names == ["a", "b"]


def marking(name: str, *needs: str) -> dict:
    return {"id": name, "tool": "mark", "arguments": {"name": name}, "needs": list(needs)}


@pytest.fixture
def checked(perdure, marks):
    """Writes a workflow whose first step, "check", fails unless it is `mended`."""

    def write(*steps: dict, mended: bool = False, **keys):
        tools = {"mark": marks.tool(), "check": shell_tool("true" if mended else "false")}
        return perdure.workflow(
            tools=tools, steps=[{"id": "check", "tool": "check"}, *steps], **keys
        )

    return write


def plan(perdure) -> dict[str, bool]:
    return {step["id"]: step["done"] for step in perdure.show()["steps"]}


def test_a_renamed_step_runs_once(perdure, marks, checked):
    pay = marking("pay", "check")
    perdure.run(checked(pay), status=3)

    perdure.run(checked(pay | {"id": "pay_acme"}, mended=True))

    assert (marks.names, plan(perdure)) == (["pay"], {"check": True, "pay_acme": True})


def test_a_deleted_step_leaves_the_plan_and_one_that_needed_it_still_runs(perdure, marks, checked):
    perdure.run(checked(marking("pay", "check"), marking("mail", "check", "pay")), status=3)

    perdure.resume("--agent", checked(marking("mail", "check"), mended=True))

    assert (marks.names, plan(perdure)) == (["mail"], {"check": True, "mail": True})


def test_a_step_of_the_model_does_not_wait_for_one_that_was_deleted(perdure, model, marks):
    def agent(*steps):
        return perdure.agent(tools={"mark": marks.tool()}, steps=list(steps))

    review = {"id": "review", "goal": "Review it."}
    report = {"id": "report", "goal": "Report.", "needs": ["pay"]}
    model.replies(call("plan_steps", steps=[report]), error(401, "Bad key."))
    perdure.run(agent(review, marking("pay", "review")), "Go.", status=1)
    model.replies(call("complete_step", id="report"), call("complete_step", id="review"), "Done.")

    perdure.resume("--agent", agent(review))

    assert (marks.names, plan(perdure)) == ([], {"review": True, "report": True})


def test_deleting_a_step_whose_call_is_unsettled_is_refused(perdure, marks, gate):
    tools = {"mark": marks.tool(after=gate, check=marks.check)}
    perdure.start(perdure.workflow(tools=tools, steps=[marking("pay")])).crash_at(gate)
    log = perdure.json("log", "job")

    changed = perdure.workflow(tools=tools, steps=[marking("mail")])
    refused = perdure.resume("--agent", changed, status=2)

    assert "step 'pay' is gone while its call is unsettled" in refused.err
    assert perdure.json("log", "job") == log
    perdure.resume()
    assert (marks.names, plan(perdure)) == (["pay"], {"pay": True})


def test_a_file_with_no_steps_leaves_the_plan(perdure, model, marks, checked):
    perdure.run(checked(marking("pay", "check")), status=3)
    model.always("Done.")

    tools = {"mark": marks.tool(), "check": shell_tool("true")}
    perdure.resume("--agent", perdure.agent(tools=tools))

    assert (marks.names, plan(perdure)) == (["pay"], {"check": True, "pay": True})


def test_an_edited_variable_reaches_an_open_step(perdure, marks, checked):
    pay = marking("pay", "check") | {"arguments": {"name": "{{payee}}"}}
    perdure.run(checked(pay, variables={"payee": "Acme"}), status=3)

    perdure.run(checked(pay, variables={"payee": "Zenith"}, mended=True))

    assert marks.names == ["Zenith"]


def test_an_edited_variable_reaches_the_role(perdure, model):
    role = {"template": "You work for {{company}}."}
    model.always("Done.")
    perdure.run(perdure.agent(role=role, variables={"company": "Acme"}), "Go.")

    perdure.resume("Go on.", "--agent", perdure.agent(role=role, variables={"company": "Zenith"}))

    assert model.requests[-1].messages[0]["content"] == "You work for Zenith."


@pytest.mark.parametrize("city", ["Oslo", "Rome"], ids=["another value", "the file's own value"])
@pytest.mark.parametrize("setter", ["--var", "model"])
def test_an_edit_changes_only_the_variables_that_nothing_else_has_set(perdure, model, setter, city):
    if setter == "model":
        model.replies(call("set_variables", variables={"city": city}))
    model.always("Done.")
    options = ["--var", f"city={city}"] if setter == "--var" else []
    perdure.run(perdure.agent(variables={"city": "Rome", "day": "Monday"}), "Go.", *options)

    perdure.resume("Go on.", "--agent", perdure.agent(variables={"city": "Lima", "day": "Friday"}))

    assert perdure.show()["variables"] == {"city": city, "day": "Friday"}


def test_a_new_name_for_a_step_that_is_done_is_refused(perdure, marks, checked):
    pay, mail = marking("pay"), marking("mail", "check")
    perdure.run(checked(pay, mail), status=3)

    renamed = checked(pay | {"id": "pay_acme"}, mail, mended=True)
    refused = perdure.resume("--agent", renamed, status=2)

    assert "would repeat the call of 'pay'" in refused.err
    assert marks.names == ["pay"]


def test_the_files_last_step_still_answers_after_another_was_renamed(perdure):
    def write(first: str, script: str):
        tools = {"check": shell_tool(script), "report": shell_tool("echo report")}
        steps = [{"id": first, "tool": "check"}, {"id": "end", "tool": "report", "needs": [first]}]
        return perdure.workflow(tools=tools, steps=steps)

    perdure.run(write("check", "false"), status=3)

    assert perdure.resume("--agent", write("verify", "echo verified")).out.strip() == "report"


def test_a_step_whose_call_was_denied_can_be_deleted(perdure, marks):
    tools = {"mark": marks.tool(), "gated": marks.tool(approval=True)}
    steps = [marking("pay") | {"tool": "gated"}, marking("mail", "pay")]
    perdure.run(perdure.workflow(tools=tools, steps=steps), status=3)
    perdure("deny", "job", *perdure.waiting())

    perdure.resume("--agent", perdure.workflow(tools=tools, steps=[marking("mail")]))

    assert (marks.names, plan(perdure)) == (["mail"], {"mail": True})
