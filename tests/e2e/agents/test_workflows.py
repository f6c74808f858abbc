"""Steps in the agent file that run their tools without the model."""

import json

import pytest

from harness import await_exit, call, shell_tool

ECHO = {"command": ["cat"]}


def step(name, tool, /, *needs, save_as=None, **arguments):
    table = {"id": name, "tool": tool, "needs": list(needs), "arguments": arguments}
    return table | ({"save_as": save_as} if save_as else {})


def done_steps(perdure):
    return [each["id"] for each in perdure.show()["steps"] if each["done"]]


def test_a_workflow_needs_no_model_and_answers_with_its_last_result(perdure):
    tools = {"list": shell_tool("echo '[17, 18]'"), "echo": ECHO}
    steps = [
        step("fetch", "list", save_as="ids"),
        step("report", "echo", "fetch", ids="{{ids}}", text="{{who}} has {{ ids }}"),
    ]
    workflow = perdure.workflow(variables={"who": "nobody"}, tools=tools, steps=steps)

    result = perdure.run(workflow, "--var", "who=Acme")

    assert json.loads(result.out) == {"ids": [17, 18], "text": "Acme has [17,18]"}
    assert perdure.show()["variables"] == {"who": "Acme", "ids": [17, 18]}


def test_steps_run_in_the_order_of_their_needs(perdure, marks):
    steps = [step("c", "mark", "b", name="c"), step("a", "mark", name="a")]
    steps.append(step("b", "mark", "a", name="b"))

    perdure.run(perdure.workflow(tools={"mark": marks.tool()}, steps=steps))

    assert marks.names == ["a", "b", "c"]


def test_a_value_takes_the_type_that_the_tool_asks_for(perdure):
    types = {"count": {"type": "integer"}, "label": {"type": "string"}}
    tools = {"echo": ECHO | {"parameters": {"type": "object", "properties": types}}}
    steps = [step("echo", "echo", count="{{n}}", label="{{n}}", literal=r"\{{n}}")]

    result = perdure.run(perdure.workflow(tools=tools, steps=steps), "--var", "n=17")

    assert json.loads(result.out) == {"count": 17, "label": "17", "literal": "{{n}}"}


@pytest.mark.parametrize("first", ["a", "b"])
def test_independent_steps_run_side_by_side_and_both_save(perdure, gate, other_gate, first):
    gates = {"a": gate, "b": other_gate}
    tools = {name: shell_tool(f"{gates[name]}; echo {name}", effect="none") for name in gates}
    steps = [step(name, name, save_as=name) for name in gates]
    steps.append(step("join", "echo", "a", "b", both="{{a}}{{b}}"))
    process = perdure.start(perdure.workflow(tools=tools | {"echo": ECHO}, steps=steps))

    waiting = {name: gates[name].wait() for name in gates}
    gates.pop(first).open()
    await_exit(waiting[first])
    gates.popitem()[1].open()

    assert json.loads(process.finish().out) == {"both": "ab"}


def test_independent_steps_with_effects_run_one_at_a_time(perdure, marks, gate):
    steps = [step(name, "mark", name=name) for name in "ab"]
    workflow = perdure.workflow(tools={"mark": marks.tool(after=gate)}, steps=steps)

    perdure.start(workflow).crash_at(gate)

    assert len(perdure.events("call_started")) == 1


@pytest.mark.parametrize(
    "second",
    [step("b", "mark", save_as="x"), step("b", "mark", name="{{x}}")],
    ids=["both save", "one saves and one reads"],
)
def test_steps_that_would_race_for_a_variable_are_refused(perdure, marks, second):
    steps = [step("a", "mark", save_as="x"), second]

    result = perdure.run(perdure.workflow(tools={"mark": marks.tool()}, steps=steps), status=2)

    assert "variable 'x'" in result.err
    assert "make one need the other" in result.err
    assert marks.names == []


def test_a_join_waits_across_restarts_for_the_step_that_needs_approval(perdure, marks):
    tools = {
        "gated": shell_tool("echo B", approval=True),
        "free": shell_tool("echo A"),
        "mark": marks.tool(),
    }
    steps = [step("b", "gated", save_as="b"), step("a", "free", save_as="a")]
    steps.append(step("c", "mark", "a", "b", name="{{a}} and {{b}}"))

    perdure.run(perdure.workflow(tools=tools, steps=steps), status=3)
    perdure.resume(status=3)
    assert (done_steps(perdure), marks.names) == (["a"], [])

    perdure("approve", "job", *perdure.waiting())
    perdure.resume()
    assert marks.names == ["A and B"]


def test_a_failed_step_stays_open_and_only_it_is_tried_again(perdure, marks):
    tools = {"mark": marks.tool(), "flaky": shell_tool("cat ready")}
    steps = [step("a", "mark", name="a"), step("b", "flaky", "a"), step("c", "mark", "b", name="c")]

    result = perdure.run(perdure.workflow(tools=tools, steps=steps), status=3)
    assert "step 'b' failed" in result.err
    assert "No such file" in result.err
    assert done_steps(perdure) == ["a"]

    (perdure.work / "ready").touch()
    perdure.resume()
    assert marks.names == ["a", "c"]


@pytest.mark.parametrize(
    ("verdict", "names"),
    [
        (["--happened", "--result", "by hand"], ["a", "by hand"]),
        (["--not-happened"], ["a", "a", 'marked {"name":"a"}']),
    ],
    ids=["happened", "not happened"],
)
def test_a_step_with_an_unknown_outcome_waits_to_be_settled(perdure, marks, gate, verdict, names):
    steps = [step("a", "mark", save_as="out", name="a"), step("b", "mark", "a", name="{{out}}")]
    workflow = perdure.workflow(tools={"mark": marks.tool(after=gate)}, steps=steps)
    perdure.start(workflow).crash_at(gate)

    perdure.resume(status=3)
    perdure.resume(status=3)
    assert marks.names == ["a"]

    perdure("settle", "job", *perdure.waiting(), *verdict)
    perdure.resume()
    assert marks.names == names


@pytest.mark.parametrize("placeholder", ["{{v}}", '"{{v}}"', "'{{v}}'", '"$(printf %s {{v}})"'])
def test_a_value_in_a_shell_step_is_data_however_it_is_quoted(perdure, placeholder):
    value = """a  b; touch x1 $(touch x2) `touch x3` '; touch x4 ' "; touch x5 " * \\ {{v}}\n-"""
    steps = [step("print", "shell", command=f"printf '<%s>' {placeholder}")]
    workflow = perdure.workflow(
        builtin=["shell"], tools={"shell": {"approval": False}}, steps=steps
    )

    result = perdure.run(workflow, "--var", f"v={value}")

    assert list(perdure.work.iterdir()) == []
    assert result.out == f"<{value}>\n"


def test_the_model_and_tool_steps_hand_values_to_each_other(perdure, model, marks):
    steps = [
        step("fetch", "list", save_as="invoices"),
        {"id": "choose", "goal": "Choose among {{invoices}}.", "needs": ["fetch"]},
        step("pay", "mark", "choose", name="{{choice}}"),
    ]
    tools = {"list": shell_tool("echo 17 or 18"), "mark": marks.tool()}
    model.replies(
        call("complete_step", id="pay"),
        call("complete_step", id="choose"),
        call("complete_step", id="choose", variables={"choice": "18"}),
        "Paid.",
    )

    assert perdure.run(perdure.agent(tools=tools, steps=steps)).out == "Paid.\n"

    assert "Choose among 17 or 18." in model.requests[0].text
    assert "blocked" in model.requests[1].last
    assert "needs the variable 'choice'" in model.requests[2].last
    assert '[done] "pay"' in model.requests[3].text
    assert marks.names == ["18"]


def test_a_workflow_has_nobody_to_read_a_task(perdure):
    workflow = perdure.workflow(tools={"echo": ECHO}, steps=[step("a", "echo")])

    assert "--var" in perdure.run(workflow, "Please.", status=2).err
