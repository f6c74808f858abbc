"""Steps with `for_each`, `at_once`, `when`, `retry` and on_failure = "skip"."""

import json

import pytest

from harness import Reply, await_exit, call, shell_tool
from harness.workflows import only_for, pay_step

NAMES = list("abcdefg")
ECHO = {"command": ["cat"], "effect": "none"}


def results(result) -> list:
    return json.loads(result.out)


def marked(name: str) -> str:
    return f'marked {{"name":"{name}"}}'


def test_each_item_is_a_call_and_the_results_keep_their_order(perdure):
    invoices = {"currency": "EUR", "open": [{"id": n, "total": 400 * n} for n in range(1, 5)]}
    steps = [
        {"id": "fetch", "tool": "echo", "arguments": invoices, "save_as": "invoices"},
        {
            "id": "pay",
            "needs": ["fetch"],
            "for_each": "{{invoices.open}}",
            "at_once": 3,
            "when": {"value": "{{item.total}}", "not": {"const": 800}},
            "tool": "echo",
            "arguments": {"invoice": "{{item.id}}", "in": "{{invoices.currency}}"},
            "save_as": "receipts",
        },
    ]

    result = perdure.run(perdure.workflow(tools={"echo": ECHO}, steps=steps))

    expected = [None if n == 2 else {"invoice": n, "in": "EUR"} for n in range(1, 5)]
    assert results(result) == perdure.show()["variables"]["receipts"] == expected


@pytest.mark.parametrize("key", [{}, {"key": ["name"]}], ids=["without a key", "with one"])
def test_calls_with_effects_run_as_many_at_once_as_asked_and_survive_a_kill(
    perdure, marks, gate, key
):
    tool = marks.tool(after=gate, check=marks.check, **key)
    running = perdure.start(
        perdure.workflow(tools={"mark": tool}, steps=[pay_step(NAMES, at_once=5)])
    )
    waiters = [gate.wait() for _ in range(5)]
    assert len(perdure.events("step_called")) == 5
    running.crash()
    for waiter in waiters:
        await_exit(waiter)
    gate.open()

    assert results(perdure.resume()) == ["found the mark"] * 5 + [marked("f"), marked("g")]
    assert sorted(marks.names) == NAMES


def test_items_with_one_key_take_turns_and_act_once(perdure, marks):
    tools = {"mark": marks.tool(key=["name"])}

    result = perdure.run(perdure.workflow(tools=tools, steps=[pay_step(list("aaba"), at_once=4)]))

    assert results(result) == [marked(name) for name in "aaba"]
    assert sorted(marks.names) == ["a", "b"]


def test_an_item_in_doubt_holds_up_only_what_may_repeat_it(perdure, marks, gate):
    tools = {"mark": marks.tool(after=only_for("b", gate))}
    perdure.start(perdure.workflow(tools=tools, steps=[pay_step(list("abcb"))])).crash_at(gate)

    perdure.resume(status=3)

    session = perdure.show()
    (doubt,) = session["unknown"]
    (held,) = [entry for entry in session["waiting"] if entry["call"] != doubt["call"]]
    assert marks.names == list("abc")
    assert doubt["call"] in held["reason"]
    perdure("settle", "job", doubt["call"], "--happened", "--result", "by hand")
    perdure("approve", "job", held["call"], status=None)
    perdure.resume(status=None)
    for again in perdure.waiting():
        perdure("approve", "job", again)
    assert results(perdure.resume()) == [marked("a"), "by hand", marked("c"), marked("b")]
    assert marks.names == list("abcb")


def test_a_failed_item_lets_the_others_go_on_and_is_the_only_one_to_run_again(perdure, marks):
    tools = {"mark": marks.tool(before=only_for("b", "test -e mended || exit 1"))}
    failed = perdure.run(perdure.workflow(tools=tools, steps=[pay_step(list("abc"))]), status=3)
    assert "item 2 of step 'pay' failed in call" in failed.err
    assert marks.names == ["a", "c"]

    (perdure.work / "mended").touch()

    assert results(perdure.resume()) == [marked(name) for name in "abc"]
    assert marks.names == list("acb")


def test_a_failure_can_be_skipped(perdure, marks):
    tools = {"mark": marks.tool(before=only_for("b", "exit 1"))}
    steps = [pay_step(id="b", on_failure="skip"), pay_step(list("abc"), on_failure="skip")]

    result = perdure.run(perdure.workflow(tools=tools, steps=steps))

    assert results(result) == [marked("a"), None, marked("c")]


def test_a_skipped_step_lets_those_that_need_it_go_on(perdure, marks):
    def branch(name: str, **keys) -> dict:
        return pay_step(id=name, when={"value": "{{way}}", "const": name}, **keys)

    steps = [
        branch("left", save_as="taken"),
        branch("right", save_as="taken", needs=["left"]),
        branch("list", save_as="list"),
        branch("each", needs=["list"], for_each="{{list}}"),
        {
            "id": "tell",
            "needs": ["right", "each"],
            "tool": "echo",
            "arguments": {"taken": "{{taken}}", "list": "{{list}}"},
        },
    ]
    agent = perdure.workflow(tools={"mark": marks.tool(), "echo": ECHO}, steps=steps)

    assert results(perdure.run(agent, "--var", "way=left")) == {
        "taken": marked("left"),
        "list": None,
    }
    assert marks.names == ["left"]


def test_a_step_for_the_model_takes_a_condition(perdure, model):
    def goal(name: str) -> dict:
        return {"id": name, "goal": f"Go {name}.", "when": {"value": "{{way}}", "const": name}}

    model.replies(
        call("set_variables", variables={"way": "nowhere"}),
        call("complete_step", id="left", result="went"),
        Reply("Done."),
    )

    perdure.run(perdure.agent(variables={"way": "left"}, steps=[goal("left"), goal("right")]))

    assert [event["step"] for event in perdure.events("item_skipped")] == ["right"]
    assert [step["result"] for step in perdure.show()["steps"]] == ["went", ""]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"for_each": "{{r.open}}"}, "{{r.open}} cannot be filled"),
        ({"for_each": "{{r.total}}"}, "for_each needs a list, and {{r.total}} is 5"),
        ({"for_each": "{{r.lines}}", "arguments": {"name": "{{item.sku}}"}}, "{{item.sku}} cannot"),
        ({"when": {"value": "{{r.sum}}", "maximum": 1}}, "{{r.sum}} cannot be filled"),
        ({"undo": {"tool": "mark", "arguments": {"name": "{{r.id}}"}}}, "in its undo, {{r.id}}"),
    ],
)
def test_what_cannot_be_filled_fails_before_anything_acts(perdure, marks, keys, reason):
    steps = [
        {"id": "fetch", "tool": "echo", "arguments": {"total": 5, "lines": [{}]}, "save_as": "r"},
        pay_step(needs=["fetch"], **keys),
    ]
    agent = perdure.workflow(tools={"mark": marks.tool(), "echo": ECHO}, steps=steps)

    assert reason in perdure.run(agent, status=3).err
    assert marks.names == []


@pytest.mark.parametrize(("given", "expected"), [("[]", []), ('["a"]', [marked("a")])])
def test_a_list_can_come_from_the_command_line(perdure, marks, given, expected):
    agent = perdure.workflow(tools={"mark": marks.tool()}, steps=[pay_step("{{names}}")])

    assert results(perdure.run(agent, "--var", f"names={given}")) == expected


def test_a_retry_waits_twice_as_long_each_time_and_then_gives_up(perdure, marks):
    tool = marks.tool(before="echo >>tries; test $(wc -l <tries) -gt 5 || exit 1")
    step = pay_step(retry={"attempts": 4, "delay": "10ms"})

    perdure.run(perdure.workflow(tools={"mark": tool}, steps=[step]), status=3)
    perdure.resume()

    assert [event.get("delay", 0) for event in perdure.events("step_called")] == [
        *[0, 10, 20, 40],
        *[0, 10],
    ]
    assert marks.names == ["pay"]


def test_a_call_that_may_have_acted_is_not_retried(perdure, marks):
    step = pay_step(retry={"attempts": 5, "delay": "1ms"})
    agent = perdure.workflow(tools={"mark": marks.tool(after="kill -9 $$")}, steps=[step])

    assert "the outcome of step 'pay' is unknown" in perdure.run(agent, status=3).err
    assert marks.names == ["pay"]


def test_a_retry_asks_the_check_whether_the_failure_acted(perdure, marks):
    tools = {"mark": marks.tool(after="exit 1", check=marks.check)}
    step = pay_step(retry={"attempts": 5, "delay": "1ms"})

    assert perdure.run(perdure.workflow(tools=tools, steps=[step])).out == "found the mark\n"
    assert marks.names == ["pay"]


def test_a_denied_call_is_not_retried(perdure, marks):
    step = pay_step(retry={"attempts": 5, "delay": "1ms"}, on_failure="skip")
    perdure.run(perdure.workflow(tools={"mark": marks.tool(approval=True)}, steps=[step]), status=3)
    perdure("deny", "job", *perdure.waiting())

    perdure.resume()

    assert len(perdure.events("step_called")) == 1
    assert marks.names == []


def test_subagents_work_side_by_side(perdure, marks, gate):
    child = [pay_step(arguments={"name": "{{task}}"}), {"id": "rest", "needs": ["pay"]}]
    child[1] |= {"tool": "rest"}
    tools = {"mark": marks.tool(), "rest": shell_tool(f"{gate}; echo rested", effect="none")}
    perdure.workflow("child.toml", tools=tools, steps=child)
    step = pay_step(list("abc"), tool="child", arguments={"task": "{{item}}"}, at_once=3)
    running = perdure.start(
        perdure.workflow(tools={"child": {"agent": "child.toml"}}, steps=[step])
    )
    for _ in range(3):
        gate.wait()
    gate.open()

    assert results(running.finish()) == ["rested"] * 3
    assert sorted(marks.names) == list("abc")


def test_a_subagent_that_fails_without_acting_fails_its_item(perdure):
    perdure.workflow(
        "child.toml", model=perdure.write_replies(call("pin", text="No reply follows."))
    )
    step = pay_step(["a"], tool="child", arguments={"task": "{{item}}"}, on_failure="skip")
    agent = perdure.workflow(tools={"child": {"agent": "child.toml"}}, steps=[step])

    assert results(perdure.run(agent)) == [None]


def test_an_edit_keeps_what_a_step_has_done(perdure, marks):
    def write(items=("a", "b", "c"), **keys):
        tools = {"mark": marks.tool(before=only_for("b", "exit 1"))}
        return perdure.workflow(tools=tools, steps=[pay_step(list(items), **keys)])

    perdure.run(write(), status=3)

    assert "partly done" in perdure.resume("--agent", write("cba"), status=2).err
    assert "partly done" in perdure.resume("--agent", write(id="settle"), status=2).err
    perdure.resume("--agent", write(arguments={"name": "{{item}}!"}))
    assert marks.names == ["a", "c", "b!"]


def test_a_step_moves_in_the_middle_of_its_list(perdure, elsewhere, marks):
    gated = {"approval": {"value": "{{name}}", "const": "c"}}
    agent = perdure.workflow(tools={"mark": marks.tool(**gated)}, steps=[pay_step(list("abcd"))])
    perdure.run(agent, status=3)
    elsewhere("import", perdure.export("--move"))
    elsewhere.resume("--trust", status=3)
    elsewhere("approve", "job", *elsewhere.waiting())

    assert results(elsewhere.resume()) == [marked(name) for name in "abcd"]
    assert marks.names == list("abcd")


def test_a_long_list_has_turns_to_fork_at_and_snapshots_to_load(perdure, marks):
    count = 1203
    step = pay_step("{{numbers}}", when={"value": "{{item}}", "multipleOf": 601}, at_once=2)
    agent = perdure.workflow(tools={"mark": marks.tool()}, steps=[step])
    done = results(perdure.run(agent, "--var", f"numbers={list(range(count))}"))
    assert len(done) == count
    assert perdure.show()["turn"] == 13
    assert [place for place, result in enumerate(done) if result] == [0, 601, 1202]
    perdure("verify")
    perdure("diff", "job", "0", "13")

    perdure("fork", "job", "--turn", "3", "--id", "fork")
    perdure("resume", "fork", status=3)

    held = perdure.json("show", "fork")["waiting"]
    assert len(held) == 2
    assert all("another branch" in entry["reason"] for entry in held)
    assert sorted(marks.names) == ["0", "1202", "601"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"at_once": 2}, "'at_once' needs 'for_each'"),
        ({"for_each": "names"}, "'for_each' is a list, or one placeholder"),
        ({"for_each": [1], "at_once": 0}, "at_once"),
        ({"retry": {"tries": 2}}, "unknown key 'tries'"),
        ({"on_failure": "ignore"}, "on_failure"),
        ({"undo": {"tool": "mrak"}}, "did you mean 'mark'"),
    ],
)
def test_a_mistake_in_a_step_names_its_line(perdure, marks, keys, message):
    agent = perdure.workflow(tools={"mark": marks.tool()}, steps=[pay_step(**keys)])

    error = perdure.run(agent, status=2).err

    assert "agent.toml:2:" in error
    assert message in error


def test_a_placeholder_in_a_key_is_refused(perdure):
    step = {"id": "a", "for_each": ["x"], "tool": "echo", "arguments": '{"set": {"{{item}}": 1}}'}

    refused = perdure("check", perdure.workflow(tools={"echo": ECHO}, steps=[step]), status=2)

    assert "{{item}} cannot be filled: it is in a key" in refused.err
