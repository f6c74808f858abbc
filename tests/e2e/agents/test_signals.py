"""A signal reaches exactly one wait, whenever it is sent and whatever happens to the session."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import call, until
from harness.clock import DAY, HOUR
from harness.served import JOB, Served

SIGNALS = f"{JOB}/signals"


def waits(count: int, name: str = "go", **keys) -> list[dict]:
    """Steps that wait for the same event, one after another."""
    return [
        {"id": f"w{n}", "wait_for": name, "needs": [f"w{n - 1}"] if n else []} | keys
        for n in range(count)
    ]


def results(shown: dict) -> list:
    return [json.loads(step["result"]) for step in shown["steps"] if step["done"]]


def await_done(perdure) -> dict:
    until(lambda: perdure.show()["status"] == "done", "the end")
    return perdure.show()


def test_a_step_waits_for_its_event_and_gets_the_value(perdure, marks):
    steps = [
        {"id": "ok", "wait_for": "ok-{{order}}", "save_as": "reply"},
        {"id": "m", "needs": ["ok"], "tool": "mark", "arguments": {"name": "{{reply.by}}"}},
    ]
    agent = perdure.workflow(tools={"mark": marks.tool()}, steps=steps)
    assert "perdure signal job ok-7" in perdure.run(agent, "--var", "order=7", status=3).err
    shown = perdure.show()
    assert (shown["awaits"], shown["waiting"], shown["wake_at"]) == (["ok-7"], [], None)
    perdure("signal", "job", "ok-8")
    perdure.resume(status=3)

    perdure("signal", "job", "ok-7", '{"by": "Acme"}')

    assert perdure.show()["awaits"] == []
    perdure.resume()
    assert marks.names == ["Acme"]


@pytest.mark.parametrize("value", ["yes", "7", 7, True, None, [1], "a\nb"], ids=repr)
def test_a_saved_value_keeps_its_type(perdure, value):
    perdure.run(perdure.workflow(steps=waits(1, save_as="got")), "--detach")
    perdure("signal", "job", "go", json.dumps(value))

    perdure.resume()

    assert json.dumps(perdure.show()["variables"]["got"]) == json.dumps(value)


def test_early_signals_are_kept_in_order_and_the_session_never_stops(perdure):
    perdure.run(perdure.workflow(steps=waits(12)), "--detach")
    for number in range(12):
        perdure("signal", "job", "go", number)

    perdure.resume()

    assert results(perdure.show()) == list(range(12))
    assert "waiting" not in [stop.get("status") for stop in perdure.events("stopped")]


def test_a_key_counts_once_after_many_others_a_restart_and_a_move(perdure, elsewhere):
    agent = perdure.workflow(steps=waits(2))
    server = Served(perdure, agent)
    server.start("")
    first = {"name": "go", "value": 1}
    server.request("POST", SIGNALS, first, {"Idempotency-Key": "k"})
    for number in range(70):
        server.post(SIGNALS, name="other", key=str(number))
    server.process.crash()
    perdure.await_last_writes()
    elsewhere("import", perdure.export("--move"), "--trust")
    server = Served(elsewhere, agent)

    assert server.request("POST", SIGNALS, first, {"Idempotency-Key": "k"}).status == 200
    elsewhere("signal", "job", "go", 1, "--key", "k")

    assert results(server.post(SIGNALS, name="go", value=2, key="j", wait=True)) == [1, 2]
    elsewhere("signal", "job", "go", 2, "--key", "j")
    assert "is done" in elsewhere("signal", "job", "go", status=2).err


def test_a_signal_travels_in_a_move_and_the_source_takes_no_more(perdure, elsewhere):
    perdure.run(perdure.workflow(steps=waits(1)), status=3)
    perdure("signal", "job", "go", 1)

    elsewhere("import", perdure.export("--move"))

    perdure("signal", "job", "go", 2, status=4)
    assert elsewhere.resume("--trust").out == "1\n"


def test_a_signal_meets_the_deadline_by_when_it_was_sent(perdure, clock):
    steps = [{"id": name, "wait_for": name, "deadline": "3d"} for name in ("early", "late")]
    perdure.run(perdure.workflow(steps=steps), status=3)
    perdure("signal", "job", "early", 1)
    clock.jump(4 * DAY)
    perdure("signal", "job", "late", 2)

    assert "'late' did not come before the deadline" in perdure.resume(status=3).err
    assert results(perdure.show()) == [1]

    perdure.resume()
    assert results(perdure.show()) == [1, 2]


def test_a_server_fails_the_step_at_its_deadline(perdure, clock):
    server = Served(perdure, perdure.workflow(steps=waits(1, deadline="3d")))
    assert server.start("", wait=True)["wake_at"] is not None

    clock.jump(3 * DAY)

    until(lambda: "deadline" in (server.get(JOB)["reason"] or ""), "the failure")
    assert (server.get(JOB)["awaits"], server.get(JOB)["wake_at"]) == ([], None)


def test_a_signal_retries_no_failed_step(perdure, marks):
    steps = [{"id": "bad", "tool": "mark"}, *waits(1)]
    agent = perdure.workflow(tools={"mark": marks.tool(after="exit 1")}, steps=steps)
    server = Served(perdure, agent)
    server.start("", wait=True)

    server.post(SIGNALS, name="other", wait=True)
    shown = server.post(SIGNALS, name="go", value=1, wait=True)

    assert (shown["status"], results(shown), len(marks.lines)) == ("waiting", [1], 1)


def parent_of(perdure, child: str, file: str = "agent.toml", after=()):
    steps = [{"id": "hand", "tool": "child", "arguments": {"task": "Go."}}, *after]
    return perdure.workflow(file, tools={"child": {"agent": child}}, steps=steps)


@pytest.mark.parametrize("depth", [0, 1])
def test_no_signal_is_lost_or_taken_twice_while_servers_are_killed(perdure, depth):
    count, dice = 24, random.Random(depth)
    agent = perdure.workflow("child.toml" if depth else "agent.toml", steps=waits(count))
    agent = parent_of(perdure, "child.toml") if depth else agent
    perdure.run(agent, "--detach")
    workers = [perdure.spawn("worker", agent) for _ in range(2)]

    def send(numbers):
        for number in numbers:
            perdure("signal", "job", "go", number, "--key", number)
            if dice.random() < 0.15:
                workers.pop(0).kill()
                workers.append(perdure.spawn("worker", agent))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(send, [range(count), range(count)]))

    shown = await_done(perdure)
    taker = perdure.json("show", shown["children"][0]["id"]) if depth else shown
    assert results(taker) == list(range(count))


class TestSubagents:
    def test_a_parent_waits_with_its_grandchild_and_keeps_what_that_leaves(self, perdure):
        perdure.workflow("clerk.toml", steps=waits(2, deadline="3d"))
        parent_of(perdure, "clerk.toml", "child.toml")
        own = {"id": "own", "needs": ["hand"], "wait_for": "go"}
        server = Served(perdure, agent := parent_of(perdure, "child.toml", after=[own]))
        shown = server.start("", wait=True)
        assert (shown["status"], shown["awaits"]) == ("waiting", ["go"])
        assert shown["wake_at"] is not None
        assert server.post(SIGNALS, name="go", value=1, wait=True)["status"] == "waiting"
        server.process.crash()
        perdure("signal", shown["children"][0]["id"], "go", 2)
        perdure("signal", "job", "go", 3)

        Served(perdure, agent)

        assert results(await_done(perdure)) == [2, 3]

    def test_one_that_is_busy_with_another_call_gets_it_too(self, perdure, marks, gate):
        steps = [*waits(1), {"id": "slow", "tool": "mark"}]
        perdure.workflow("child.toml", tools={"mark": marks.tool(before=gate)}, steps=steps)
        run = perdure.start(parent_of(perdure, "child.toml"))
        gate.wait()
        child = perdure.show()["children"][0]["id"]

        perdure("signal", "job", "go", 1)

        until(lambda: results(perdure.json("show", child)) == [1], "the child to get it")
        gate.open()
        run.finish()


def test_the_model_waits_for_an_event_but_not_for_ever(perdure, model, clock):
    model.replies(*[call("wait_for_event", name="paid")] * 2, "Done.")
    agent = perdure.agent(builtin=["wait_for_event"], limits={"wait": "1h"})
    server = Served(perdure, agent)
    assert server.start(wait=True)["awaits"] == ["paid"]

    server.post(SIGNALS, name="paid", value={"sum": 5}, wait=True)
    clock.jump(HOUR)

    await_done(perdure)
    first, second = model.requests[-1].results
    assert (first, "did not come" in second) == ('{"sum":5}', True)


def test_what_is_kept_is_bounded_but_what_is_awaited_gets_through(perdure):
    server = Served(perdure, perdure.workflow(steps=waits(1)))
    server.start("", wait=True)
    large = {"name": "noise", "value": "x" * ((1 << 20) - 2)}

    answers = [server.request("POST", SIGNALS, large) for _ in range(17)]

    assert [answer.status for answer in answers] == [200] * 16 + [400]
    assert "16 MiB" in answers[-1].error
    assert server.post(SIGNALS, name="go", wait=True)["status"] == "done"


def test_bad_input_is_refused(perdure):
    perdure.run(perdure.workflow(steps=waits(1)), status=3)

    assert "double quotes" in perdure("signal", "job", "go", "yes", status=2).err
    assert "name" in perdure("signal", "job", "a\nb", status=2).err
    perdure("signal", "nobody", "go", status=2)
    perdure("cancel", "job")
    assert "cancelled" in perdure("signal", "job", "go", status=2).err


def test_a_secret_in_a_value_is_not_stored(perdure, marks):
    secret = perdure.env["BANK_KEY"] = "sk-0123456789abcdefghij"
    perdure.run(
        perdure.workflow(tools={"mark": marks.tool(env=["BANK_KEY"])}, steps=waits(1)), status=3
    )

    perdure("signal", "job", "go", json.dumps({"echo": secret}))

    assert list(json.loads(perdure.resume().out)) == ["echo"]
    assert secret not in perdure("log", "job", "--json").out


def test_a_users_token_reaches_only_that_users_sessions(perdure):
    server = Served(perdure, perdure.workflow(steps=waits(1)))
    server.start("", variables={"user": "ann"}, wait=True)

    def send(user: str) -> int:
        token = {"Authorization": "Bearer " + server.post("/v1/tokens", user=user)["token"]}
        body = {"name": "go", "value": user, "wait": True}
        return server.request("POST", SIGNALS, body, token).status

    assert (send("bob"), send("ann")) == (404, 200)
    assert results(server.get(JOB)) == ["ann"]
