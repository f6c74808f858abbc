"""on_failure = "undo", and `cancel --undo`."""

import pytest

from harness import Marks, await_exit, until
from harness.holds import await_write, held_commits
from harness.served import Served
from harness.workflows import bank, only_for, pay_step, undoable_step

FAILS = {"id": "ship", "needs": ["pay"], "tool": "fail", "on_failure": "undo"}
WAITS = {"id": "confirmed", "needs": ["pay"], "wait_for": "confirmed"}


@pytest.fixture
def refunds(tmp_path):
    return Marks(tmp_path / "refunds")


@pytest.fixture
def write(perdure, marks, refunds):
    def workflow(*steps, file="agent.toml", **tools):
        return perdure.workflow(file, tools=bank(marks, refunds, **tools), steps=list(steps))

    return workflow


def test_a_failure_undoes_what_was_done_latest_first(perdure, write, marks, refunds):
    agent = write(
        undoable_step(id="first"),
        pay_step(id="plain", needs=["first"]),
        undoable_step(
            list("abcd"),
            needs=["plain"],
            when={"value": "{{item}}", "not": {"const": "b"}},
            on_failure="undo",
        ),
        undoable_step(id="never", needs=["pay"]),
        mark={"before": only_for("d", "echo no funds; exit 1")},
    )

    failed = perdure.run(agent, status=1)

    assert "item 4 of step 'pay' failed" in failed.err
    assert "3 calls were undone" in failed.err
    perdure.resume(status=1)
    assert perdure.show()["status"] == "failed"
    assert (marks.names, refunds.names) == (["first", "plain", "a", "c"], ["c", "a", "first"])


def test_an_undo_gets_the_result_and_the_variables_as_they_were(perdure, write, refunds):
    undo = {"tool": "unmark", "arguments": {"name": "{{account}}: {{result}}"}}
    agent = write(pay_step(undo=undo), WAITS)
    perdure.run(agent, "--var", "account=old", status=3)
    perdure.resume("--var", "account=new", status=3)

    perdure("cancel", "job", "--undo")

    assert refunds.names == ['old: marked {"name":"pay"}']
    assert perdure.show()["status"] == "cancelled"


def test_a_result_that_was_reused_is_not_undone_twice(perdure, write, refunds):
    perdure.run(write(undoable_step(list("aba")), FAILS, mark={"key": ["name"]}), status=1)

    assert refunds.names == ["b", "a"]


def test_a_call_that_acted_and_then_failed_is_found_by_its_check(perdure, write, marks, refunds):
    mark = {"before": only_for("c", "exit 1"), "after": only_for("b", "exit 1")}
    step = undoable_step(list("abc"), on_failure="undo")

    perdure.run(write(step, mark=mark | {"check": marks.check}), status=1)

    assert (marks.names, refunds.names) == (["a", "b"], ["b", "a"])


def test_a_kill_among_the_undos_repeats_none(perdure, write, refunds, gate):
    step = undoable_step(list("abcde"), at_once=3)
    running = perdure.start(write(step, FAILS, unmark={"after": gate, "check": refunds.check}))
    waiters = [gate.wait() for _ in range(3)]
    running.crash()
    for waiter in waiters:
        await_exit(waiter)
    gate.open()

    assert "5 calls were undone" in perdure.resume(status=1).err
    assert sorted(refunds.names) == list("abcde")


@pytest.mark.parametrize(("verdict", "undone"), [("--happened", "ba"), ("--not-happened", "a")])
def test_a_call_in_doubt_is_settled_before_anything_is_undone(
    perdure, write, marks, refunds, gate, verdict, undone
):
    perdure.start(write(undoable_step(list("abc")), mark={"after": only_for("b", gate)})).crash_at(
        gate
    )

    waiting = perdure("cancel", "job", "--undo", status=3)
    assert "item 2 of step 'pay' is unknown" in waiting.err
    assert refunds.names == []
    perdure("settle", "job", *perdure.waiting(), verdict)
    perdure.resume(status=1)

    assert (marks.names, refunds.names) == (["a", "b"], list(undone))
    assert perdure.show()["status"] == "cancelled"


@pytest.mark.parametrize(("verdict", "undone"), [("--happened", "ba"), ("--not-happened", "bba")])
def test_an_undo_in_doubt_holds_up_the_earlier_steps(
    perdure, write, refunds, gate, verdict, undone
):
    steps = [undoable_step(id="a"), undoable_step(id="b", needs=["a"]), FAILS | {"needs": ["b"]}]
    perdure.start(write(*steps, unmark={"after": only_for("b", gate)})).crash_at(gate)

    assert "the undo of step 'b' is unknown" in perdure.resume(status=3).err
    perdure("settle", "job", *perdure.waiting(), verdict)
    perdure.resume(status=1)

    assert refunds.names == list(undone)


@pytest.mark.parametrize(
    ("decision", "undone"),
    [
        ([], ["b", "a"]),
        (["deny"], ["a"]),
        (["approve", "--arguments", '{"name": "B"}'], ["B", "a"]),
    ],
    ids=["resumed", "denied", "edited"],
)
def test_an_undo_that_fails_is_retried_and_then_waits(perdure, write, refunds, decision, undone):
    step = undoable_step(list("ab"), retry={"attempts": 2, "delay": "1ms"})
    broken = only_for("b", "echo >>tries; test -e mended || { echo closed; exit 1; }")

    waiting = perdure.run(write(step, FAILS, unmark={"before": broken}), status=3)

    assert "the undo of step 'pay' failed" in waiting.err
    assert "closed" in waiting.err
    assert (perdure.work / "tries").read_text() == "\n\n"
    assert refunds.names == []
    if decision:
        perdure(decision[0], "job", *perdure.waiting(), *decision[1:])
    (perdure.work / "mended").touch()
    perdure.resume(status=1)
    assert refunds.names == undone


def test_a_denial_that_races_a_resume_either_holds_or_is_refused(perdure, write, refunds):
    broken = {"before": "test -e mended || exit 1"}
    perdure.run(write(undoable_step(), FAILS, unmark=broken), status=3)
    [undo] = perdure.waiting()
    (perdure.work / "mended").touch()

    with held_commits(perdure.store):
        resuming = perdure.spawn("resume", "job")
        await_write(resuming.pid)
        denying = perdure.spawn("deny", "job", undo)
        await_write(denying.pid)

    resuming.finish(1)
    assert (denying.finish(None).status, refunds.names) in [(0, []), (2, ["pay"])]


def test_an_undo_that_cannot_be_filled_needs_its_arguments_from_a_person(perdure, write, refunds):
    undo = {"tool": "unmark", "arguments": {"name": "{{result.id}}"}}
    perdure.run(write(pay_step(undo=undo), FAILS), status=3)

    assert "{{result.id}} cannot be filled" in perdure.resume(status=3).err
    perdure("approve", "job", *perdure.waiting(), "--arguments", '{"name": "by hand"}')
    perdure.resume(status=1)
    assert refunds.names == ["by hand"]


def test_a_cancellation_lets_running_calls_finish_and_undoes_them(
    perdure, write, marks, refunds, gate
):
    running = perdure.start(write(undoable_step(list("abcd"), at_once=2), mark={"before": gate}))
    gate.wait()
    gate.wait()

    perdure("cancel", "job", "--undo")
    until(lambda: perdure.events("cancelled"), "the owner to read its inbox")
    gate.open()

    running.finish(1)
    assert sorted(marks.names) == sorted(refunds.names) == ["a", "b"]
    assert perdure.show()["status"] == "cancelled"


def test_a_plain_cancellation_undoes_nothing_until_that_is_asked_for(perdure, write, refunds):
    perdure.run(write(undoable_step(), WAITS), status=3)

    perdure("cancel", "job")
    perdure.resume(status=1)
    assert refunds.names == []
    perdure("cancel", "job", "--undo")
    perdure("cancel", "job", "--undo")

    assert refunds.names == ["pay"]
    assert perdure.show()["status"] == "cancelled"


def test_a_session_that_is_done_can_still_be_undone(perdure, write, marks, refunds):
    agent = write(undoable_step(list("ab")))
    perdure.run(agent)
    assert "already done" in perdure("cancel", "job", status=2).err

    perdure("cancel", "job", "--undo")

    perdure.run(agent, status=1)
    assert (marks.names, refunds.names) == (["a", "b"], ["b", "a"])
    assert perdure.show()["status"] == "cancelled"
    perdure("verify")


def test_one_that_is_done_and_has_no_undo_stays_done(perdure, write):
    perdure.run(write(pay_step()))

    assert "nothing to undo" in perdure("cancel", "job", "--undo", status=2).err
    assert perdure.show()["status"] == "done"


def test_a_subagent_that_is_done_is_undone_only_by_its_step(perdure, write, marks, refunds):
    write(undoable_step(), file="child.toml")
    tools = bank(marks, refunds) | {"child": {"agent": "child.toml"}}
    step = undoable_step(id="whole") | {"tool": "child", "arguments": {"task": "Go."}}
    perdure.run(perdure.workflow(tools=tools, steps=[step]))
    [child] = perdure.show()["children"]

    assert "already done" in perdure("cancel", child["id"], "--undo", status=2).err
    perdure("cancel", "job", "--undo")

    assert refunds.names == ["whole"]


def test_resuming_a_session_that_is_undone_records_nothing(perdure, write):
    perdure.run(write(undoable_step(), FAILS), status=1)
    before = perdure.show()

    assert "1 call was undone" in perdure.resume(status=1).err
    assert perdure.show() == before


def test_a_server_undoes_a_session_that_is_done(perdure, write, refunds):
    server = Served(perdure, write(undoable_step(list("ab"))))
    assert server.start("", wait=True)["status"] == "done"

    assert server.post("/v1/sessions/job/cancel", undo=True, wait=True)["status"] == "cancelled"
    assert refunds.names == ["b", "a"]


@pytest.mark.parametrize(("may_approve", "status"), [(False, 403), (True, 200)])
def test_a_user_undoes_finished_work_only_with_may_approve(
    perdure, write, refunds, may_approve, status
):
    server = Served(perdure, write(undoable_step()))
    server.start("", variables={"user": "ann"}, wait=True)
    token = server.post("/v1/tokens", user="ann", may_approve=may_approve)["token"]
    body, ann = {"undo": True, "wait": True}, {"Authorization": f"Bearer {token}"}

    assert server.request("POST", "/v1/sessions/job/cancel", body, ann).status == status
    assert refunds.names == (["pay"] if may_approve else [])


def test_a_server_undoes_a_session_that_waits(perdure, write, refunds):
    server = Served(perdure, write(undoable_step(list("ab")), WAITS))
    assert server.start("", wait=True)["status"] == "waiting"

    cancelled = server.post("/v1/sessions/job/cancel", undo=True, wait=True)

    assert cancelled["status"] == "cancelled"
    assert refunds.names == ["b", "a"]


def test_a_subagent_that_is_at_work_undoes_its_own_steps(perdure, write, marks, refunds):
    write(undoable_step(), WAITS, file="child.toml")
    tools = bank(marks, refunds) | {"child": {"agent": "child.toml"}}
    delegate = {"id": "rest", "needs": ["first"], "tool": "child", "arguments": {"task": "Go."}}
    agent = perdure.workflow(tools=tools, steps=[undoable_step(id="first"), delegate])
    perdure.run(agent, status=3)

    perdure("cancel", "job", "--undo")

    assert refunds.names == ["pay", "first"]
    assert perdure.show()["unknown"] == []


def test_a_subagent_that_has_undone_itself_fails_its_step(perdure, write, marks, refunds):
    write(undoable_step(), FAILS, file="child.toml")
    tools = bank(marks, refunds) | {"child": {"agent": "child.toml"}}
    delegate = FAILS | {"needs": ["first"], "tool": "child", "arguments": {"task": "Go."}}
    agent = perdure.workflow(tools=tools, steps=[undoable_step(id="first"), delegate])

    assert "it is broken" in perdure.run(agent, status=1).err
    assert refunds.names == ["pay", "first"]


def test_a_fork_does_not_undo_again_what_its_parent_has(perdure, write, refunds):
    perdure.run(write(undoable_step(), FAILS), status=1)
    perdure("fork", "job", "--turn", "1", "--id", "fork")

    assert "another branch" in perdure("resume", "fork", status=3).err
    assert refunds.names == ["pay"]


def test_an_undo_from_a_bundle_that_nobody_trusts_needs_approval(
    perdure, elsewhere, write, refunds
):
    agent = write(undoable_step(), WAITS)
    perdure.run(agent, status=3)
    elsewhere("import", perdure.export("--move"))
    elsewhere.resume("--agent", agent, status=3)

    elsewhere("cancel", "job", "--undo", status=3)
    assert refunds.names == []
    elsewhere("approve", "job", *elsewhere.waiting())
    elsewhere.resume(status=1)

    assert refunds.names == ["pay"]


def test_a_subagent_that_is_tried_again_does_not_take_an_undone_call_for_made(
    perdure, marks, refunds
):
    keyed = {"key": ["name"]}
    ship = {"id": "ship", "needs": ["pay"], "tool": "ship", "on_failure": "undo"}
    tools = bank(marks, refunds, keyed, keyed) | {
        "ship": {"command": ["sh", "-c", "test -e tried || { touch tried; exit 1; }"]}
    }
    perdure.workflow("child.toml", tools=tools, steps=[undoable_step(), ship])
    retry = {"attempts": 2, "delay": "1ms"}
    step = {"id": "order", "tool": "child", "arguments": {"task": "Go."}, "retry": retry}

    perdure.run(perdure.workflow(tools={"child": {"agent": "child.toml"}}, steps=[step]), status=3)

    assert (marks.names, refunds.names) == (["pay"], ["pay"])
    perdure("approve", "job", *perdure.waiting())
    perdure.resume()
    assert (marks.names, refunds.names) == (["pay", "pay"], ["pay"])
