"""What `show` and `list` say of items, attempts, skipped and undone steps, and waits."""

from harness import shell_tool, until
from harness.served import JOB, Served
from harness.workflows import only_for, pay_step, undoable_step


def statuses(shown: dict) -> dict:
    return {step["id"]: step["status"] for step in shown["steps"]}


def test_show_counts_items_and_names_those_that_wait_or_have_failed(perdure, marks):
    over = {"value": "{{name}}", "const": "dear"}
    mark = marks.tool(before=only_for("bad", "echo broken >&2; exit 1"), approval=over)
    pay = pay_step(
        ["a", "no", "bad", "dear"],
        at_once=4,
        when={"value": "{{item}}", "not": {"const": "no"}},
        retry={"attempts": 2, "delay": "1ms"},
    )
    agent = perdure.workflow(
        tools={"mark": mark | {"approval_deadline": "2d"}},
        steps=[pay, pay_step(id="last", needs=["pay"])],
    )
    server = Served(perdure, agent)

    server.start("")

    until(lambda: statuses(server.get(JOB))["pay"] == "failed", "the last attempt")
    shown = server.await_stop()
    assert statuses(shown) == {"pay": "failed", "last": "blocked"}
    assert shown["steps"][0]["items"] == {
        "total": 4,
        "done": 1,
        "skipped": 1,
        "failed": 1,
        "undone": 0,
    }
    dear, bad = shown["activity"]
    assert (dear["item"], dear["status"], dear["until"]) == (3, "waiting", shown["wake_at"])
    assert (bad["item"], bad["status"], bad["attempt"]) == (2, "failed", 2)
    assert "broken" in bad["reason"]
    text = perdure("show", "job").out
    assert "failed: 1 of 4 items done, 1 skipped, 1 failed, 4 attempts" in text
    assert "pay[3]" in text


def test_old_steps_stay_skipped_or_undone(perdure, marks):
    """Most of them have left the session's state, and are read from its log."""
    never = {"value": "{{go}}", "const": True}
    steps = [undoable_step(["a", "b"], id="s0")]
    steps += [pay_step(id=f"s{n}", needs=[f"s{n - 1}"], when=never) for n in range(1, 30)]
    steps += [{"id": "end", "needs": ["s29"], "tool": "fail", "on_failure": "undo"}]
    tools = {"mark": marks.tool(), "unmark": marks.tool(), "fail": shell_tool("exit 1")}

    perdure.run(perdure.workflow(variables={"go": False}, tools=tools, steps=steps), status=1)

    shown = perdure.show()
    assert list(statuses(shown).values()) == ["undone", *["skipped"] * 29, "failed"]
    assert shown["steps"][0]["items"]["undone"] == 2
    assert shown["undone"]
    assert "perdure resume" not in perdure("show", "job").out
    assert statuses(perdure.show("--turn", 1))["s0"] == "done"


def test_list_says_what_a_session_waits_for_and_until_when(perdure):
    agent = perdure.workflow(steps=[{"id": "a", "wait_for": "confirmed", "deadline": "3d"}])
    perdure.run(agent, status=3)
    wake_at = perdure.show()["wake_at"]

    [row] = perdure.json("list")

    assert (row["awaits"], row["wake_at"]) == (["confirmed"], wake_at)
    assert f"for confirmed until {wake_at}" in perdure("list").out
    perdure("cancel", "job")
    assert perdure.json("list")[0].keys().isdisjoint({"awaits", "wake_at"})


def test_an_event_that_has_come_is_no_longer_awaited(perdure):
    perdure.run(perdure.workflow(steps=[{"id": "a", "wait_for": "confirmed"}]), status=3)

    perdure("signal", "job", "confirmed")

    assert "awaits" not in perdure.json("list")[0]
    assert perdure.show()["activity"][0]["reason"] == "the event 'confirmed' has come"
