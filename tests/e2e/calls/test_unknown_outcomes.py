"""A call that may or may not have happened holds its retries until a person says which."""

import pytest

from harness import call, shell_tool


@pytest.fixture
def crashed(perdure, model, marks, gate):
    """Starts a session that crashes just after it has marked "a", and returns that call's id."""

    def crash(**tool_keys):
        model.replies(call("mark", name="a"))
        tools = {"mark": marks.tool(after=gate, **tool_keys), "other": marks.tool()}
        perdure.start(perdure.agent(tools=tools), "Go.").crash_at(gate)
        return marks.ids[0]

    return crash


def test_a_retry_in_other_words_waits_and_the_user_is_told_how_to_settle(
    perdure, model, marks, crashed
):
    unknown = crashed()
    model.replies(call("mark", name="the same, reworded"))

    result = perdure.resume(status=3)

    assert marks.names == ["a"]
    [held] = perdure.show()["waiting"]
    assert unknown in held["reason"]
    assert f"perdure settle job {unknown} --happened" in result.err


def test_a_held_retry_is_dropped_once_the_call_is_known_to_have_happened(
    perdure, model, marks, crashed
):
    unknown = crashed()
    model.replies(call("mark", name="a"), call("mark", name="b"), "Done.")
    perdure.resume(status=3)

    perdure("settle", "job", unknown, "--happened", "--result", "receipt 7")
    perdure.resume()

    assert marks.names == ["a", "b"]
    told = model.requests[2]
    assert "did happen" in told.results[-1]
    assert "receipt 7" in told.last
    assert perdure.show()["unknown"] == []


def test_a_retry_that_crosses_with_the_settlement_is_dropped_too(
    perdure, model, marks, crashed, other_gate
):
    unknown = crashed()
    model.replies(other_gate.before(call("mark", name="a")), "Done.")
    process = perdure.spawn("resume", "job")
    other_gate.wait()

    perdure("settle", "job", unknown, "--happened")
    other_gate.open()
    process.finish()

    assert marks.names == ["a"]


def test_a_held_retry_runs_once_the_call_is_known_not_to_have_happened(
    perdure, model, marks, crashed
):
    unknown = crashed()
    model.replies(call("mark", name="again"), "Done.")
    perdure.resume(status=3)

    perdure("settle", "job", unknown, "--not-happened")
    perdure.resume()

    assert marks.names == ["a", "again"]
    assert "It did not happen" in model.requests[-1].last


def test_approving_one_retry_does_not_let_the_next_one_through(perdure, model, marks, crashed):
    crashed()
    model.replies(call("mark", name="b"), call("mark", name="c"))
    perdure.resume(status=3)

    perdure("approve", "job", *perdure.waiting())
    perdure.resume(status=3)

    assert marks.names == ["a", "b"]


def test_other_tools_go_on_and_the_session_still_names_the_doubt(perdure, model, marks, crashed):
    unknown = crashed()
    model.replies(call("other", name="b"), "Done.")

    result = perdure.resume(status=3)

    assert marks.names == ["a", "b"]
    assert unknown in result.err
    assert [entry["call"] for entry in perdure.show()["unknown"]] == [unknown]


def test_with_a_key_only_calls_for_the_same_thing_wait(perdure, model, marks, crashed):
    crashed(key=["name"])
    model.replies(call("mark", name="b"), call("mark", note="once more", name="a"))

    perdure.resume(status=3)

    assert marks.names == ["a", "b"]


def test_the_shell_holds_only_the_same_command(perdure, model, gate):
    agent = perdure.agent(builtin=["shell"], tools={"shell": {"approval": False}})
    deploy = call("shell", command=f"echo deployed >>log; {gate}")
    model.replies(deploy, call("shell", command="cat log"), deploy)
    perdure.start(agent, "Go.").crash_at(gate)

    perdure.resume(status=3)

    assert model.requests[-1].last == "deployed\n"
    assert (perdure.work / "log").read_text() == "deployed\n"


def test_a_call_settled_before_resuming_is_never_unknown_to_the_model(
    perdure, model, marks, crashed
):
    interrupted = crashed()
    model.replies("Done.")

    perdure("settle", "job", interrupted, "--happened", "--result", "receipt 7")
    perdure.resume()

    assert marks.names == ["a"]
    assert model.requests[-1].results == ["receipt 7"]


def test_only_a_call_in_doubt_can_be_settled_and_only_once(perdure, model, crashed):
    unknown = crashed()
    model.replies(call("mark", name="a"))
    perdure.resume(status=3)

    assert unknown in perdure("settle", "job", *perdure.waiting(), "--happened", status=2).err
    assert "settle" in perdure("approve", "job", unknown, status=2).err
    perdure("settle", "job", unknown, status=2)
    perdure("settle", "job", unknown, "--happened")
    perdure("settle", "job", unknown, "--not-happened", status=2)


def test_an_unknown_outcome_stays_in_the_prompt_when_its_turn_is_pruned(perdure, model, crashed):
    crashed()
    plan = call("plan_steps", steps=[{"id": "s", "goal": "Mark."}])
    model.replies(plan, call("complete_step", id="s"), "Done.")

    perdure.resume(status=3)

    assert 'mark {"name": "a"}: outcome unknown' in model.requests[-1].text


@pytest.mark.parametrize(
    "between",
    [[], [["other"]], [["mark", "stamp"]]],
    ids=["at once", "removed first", "added first"],
)
def test_a_retry_waits_though_its_tool_has_a_new_name(perdure, model, marks, crashed, between):
    unknown = crashed()
    model.replies(*["I cannot tell."] * (1 + len(between)), call("look"), call("stamp", name="a"))
    model.always("Done.")
    perdure.resume(status=3)
    for names in between:
        perdure.resume(
            "Hm.", "--agent", perdure.agent(tools=dict.fromkeys(names, marks.tool())), status=3
        )
    tools = {"stamp": marks.tool(), "look": shell_tool("echo seen", effect="none")}

    perdure.resume("Try again.", "--agent", perdure.agent(tools=tools), status=3)

    [held] = perdure.show()["waiting"]
    assert held["tool"] == "stamp"
    assert unknown in held["reason"]
    perdure("settle", "job", unknown, "--happened")
    perdure.resume()
    assert marks.names == ["a"]


def test_a_retry_waits_though_its_key_has_a_new_name(perdure, model, marks, crashed):
    crashed(key=["name"])
    model.replies("I cannot tell.", call("mark", label="a"))
    model.always("Done.")
    perdure.resume(status=3)
    parameters = {"type": "object", "properties": {"label": {"type": "string"}}}
    changed = perdure.agent(tools={"mark": marks.tool(parameters=parameters, key=["label"])})

    perdure.resume("Try again.", "--agent", changed, status=3)

    assert (marks.names, len(perdure.waiting())) == (["a"], 1)


@pytest.mark.parametrize("keys", [{"key": ["name"]}, {}], ids=["with a key", "without"])
def test_a_steps_repeat_of_a_call_that_happened_waits_for_approval(
    perdure, model, marks, gate, keys
):
    steps = [
        {"id": "review", "goal": "Review."},
        {"id": "pay", "needs": ["review"], "tool": "pay", "arguments": {"name": "a"}},
    ]
    agent = perdure.agent(steps=steps, tools={"pay": marks.tool(after=gate, **keys)})
    model.replies(call("pay", name="a"), call("complete_step", id="review"))
    model.always("Done.")
    perdure.start(agent, "Go.").crash_at(gate)
    perdure.resume(status=3)

    perdure("settle", "job", *marks.ids, "--happened")
    perdure.resume(status=3)

    assert marks.names == ["a"]
    perdure("approve", "job", *perdure.waiting())
    perdure.resume()
    assert marks.names == ["a", "a"]


def test_a_key_with_a_part_left_out_holds_no_call_with_another_key(perdure, model, marks, crashed):
    properties = {"name": {"type": "string"}, "part": {"type": "string"}}
    crashed(parameters={"type": "object", "properties": properties}, key=["name", "part"])
    model.replies(call("mark", name="b"), call("mark", name="a", part="1"))

    perdure.resume(status=3)

    assert marks.names == ["a", "b"]
