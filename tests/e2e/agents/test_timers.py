"""Sleeps and deadlines last through crashes, forks, moves and jumps of the clock."""

import json
import signal
from datetime import UTC, datetime

import pytest

from harness import call, shell_tool, until
from harness.clock import DAY, HOUR, Clock
from harness.served import JOB, Served


def status_of(perdure, session: str = "job") -> str | None:
    shown = perdure("show", session, "--json", status=None)
    return json.loads(shown.data)["status"] if shown.status == 0 else None


def await_status(perdure, status: str, session: str = "job") -> dict:
    until(lambda: status_of(perdure, session) == status, f"{session} to be {status}")
    return perdure.json("show", session)


def seconds_left(shown: dict, clock: Clock | None = None) -> float:
    left = datetime.fromisoformat(shown["wake_at"]) - datetime.now(UTC)
    return left.total_seconds() - (clock.offset if clock else 0)


def outcomes(perdure) -> list[str]:
    return [each.get("outcome", "succeeded") for each in perdure.events("call_finished")]


@pytest.fixture
def napper(perdure, marks):
    """Writes a workflow that marks, sleeps for so long, and marks again."""

    def write(length="3d", file="agent.toml"):
        steps = [
            {"id": "a", "tool": "mark", "arguments": {"name": "a"}},
            {"id": "nap", "needs": ["a"], "sleep": length},
            {"id": "b", "needs": ["nap"], "tool": "mark", "arguments": {"name": "b"}},
        ]
        return perdure.workflow(file, tools={"mark": marks.tool()}, steps=steps)

    return write


def test_a_run_stays_for_the_whole_sleep(perdure, napper, marks):
    perdure.run(napper("{{pause}}"), "--var", "pause=300ms")

    times = {entry["event"]["type"]: entry["time"] for entry in perdure.json("log", "job")}
    assert times["time_up"] - times["approval_asked"] >= 300
    assert marks.names == ["a", "b"]


def test_neither_a_crash_nor_resuming_moves_the_end_of_a_sleep(perdure, napper, marks, clock):
    run = perdure.start(napper())
    first = await_status(perdure, "sleeping")
    run.crash()
    perdure.await_last_writes()
    clock.jump(2 * DAY)

    run = perdure.spawn("resume", "job")
    until(lambda: perdure.show()["seq"] > first["seq"], "the resumption")
    assert await_status(perdure, "sleeping")["wake_at"] == first["wake_at"]
    assert (seconds_left(first), marks.names) == (pytest.approx(3 * DAY, abs=200), ["a"])

    clock.jump(DAY)
    run.finish()
    assert marks.names == ["a", "b"]


def test_any_server_wakes_it_and_no_request_waits_for_days(perdure, napper, marks, clock):
    first = Served(perdure, agent := napper())
    assert first.start("", wait=True)["status"] == "sleeping"
    assert b"sessions_running 0" in first.request("GET", "/metrics").data
    first.process.crash()
    Served(perdure, agent)

    clock.jump(30 * DAY)

    await_status(perdure, "done")
    assert (marks.names, len(perdure.events("time_up"))) == (["a", "b"], 1)


def test_a_request_waits_through_a_short_sleep(perdure, napper):
    assert Served(perdure, napper(0.7)).start("", wait=True)["status"] == "done"


@pytest.mark.parametrize("who", ["a run", "a server", "a later server"])
def test_a_clock_that_is_set_back_takes_the_timer_with_it(perdure, napper, marks, clock, who):
    agent = napper("1h")
    if who == "a server":
        Served(perdure, agent).start("")
    else:
        run = perdure.start(agent)
    await_status(perdure, "sleeping")

    if who == "a later server":
        run.crash()
        perdure.await_last_writes()
    clock.jump(-400 * DAY)
    if who == "a later server":
        Served(perdure, agent)

    until(lambda: perdure.events("clock_set_back"), "the jump to be noticed")
    assert seconds_left(perdure.show(), clock) == pytest.approx(HOUR, abs=200)
    assert marks.names == ["a"]
    clock.jump(HOUR + 1)
    await_status(perdure, "done")
    assert marks.names == ["a", "b"]


def test_a_clock_that_was_ahead_for_a_while_makes_no_timer_early(perdure, napper, clock):
    server = Served(perdure, napper())
    before = server.start("", wait=True)["wake_at"]
    clock.jump(2 * DAY)
    server.post(f"{JOB}/resume", wait=True)

    clock.jump(-2 * DAY)

    assert server.post(f"{JOB}/resume", wait=True)["wake_at"] == before


def test_a_move_keeps_the_timer(perdure, elsewhere, napper, marks):
    clock = Clock(perdure, elsewhere)
    before = Served(perdure, agent := napper()).start("", wait=True)

    elsewhere("import", perdure.export("--move"), "--trust")

    shown = elsewhere.show()
    assert (shown["status"], shown["wake_at"]) == ("sleeping", before["wake_at"])
    Served(elsewhere, agent)
    clock.jump(3 * DAY)
    await_status(elsewhere, "done")
    assert (marks.names, perdure.show()["status"]) == (["a", "b"], "moved")


def test_a_fork_keeps_a_sleep_that_was_under_way(perdure, marks, clock):
    steps = [{"id": "nap", "sleep": "3d"}, {"id": "a", "tool": "mark"}]
    server = Served(perdure, perdure.workflow(tools={"mark": marks.tool()}, steps=steps))
    before = server.start("", wait=True)
    clock.jump(DAY)

    perdure("fork", "job", "--turn", "1", "--id", "twin")

    assert server.post("/v1/sessions/twin/resume", wait=True)["wake_at"] == before["wake_at"]


def test_a_timer_fires_while_another_call_runs(perdure, marks, gate):
    steps = [{"id": "slow", "tool": "mark"}, {"id": "nap", "sleep": "50ms"}]
    run = perdure.start(perdure.workflow(tools={"mark": marks.tool(before=gate)}, steps=steps))
    gate.wait()

    until(lambda: perdure.show()["steps"][1]["done"], "the end of the sleep")

    gate.open()
    run.finish()


def test_waking_does_not_retry_a_failed_step(perdure, marks, clock):
    steps = [{"id": "bad", "tool": "mark"}, {"id": "nap", "sleep": "1h"}]
    agent = perdure.workflow(tools={"mark": marks.tool(after="exit 1")}, steps=steps)
    assert "step 'bad' failed" in Served(perdure, agent).start("", wait=True)["reason"]

    clock.jump(HOUR)

    shown = await_status(perdure, "waiting")
    assert ([step["done"] for step in shown["steps"]], len(marks.lines)) == ([False, True], 1)


def test_nor_does_a_crash_after_waking(perdure, marks, clock, gate):
    steps = [
        {"id": "bad", "tool": "bad"},
        {"id": "nap", "sleep": "1h"},
        {"id": "last", "needs": ["nap"], "tool": "slow"},
    ]
    tools = {"bad": marks.tool(after="exit 1"), "slow": shell_tool(f"{gate}", effect="none")}
    first = Served(perdure, agent := perdure.workflow(tools=tools, steps=steps))
    first.start("", wait=True)
    clock.jump(HOUR)
    first.process.crash_at(gate)

    Served(perdure, agent)

    assert (await_status(perdure, "waiting")["steps"][2]["done"], len(marks.lines)) == (True, 1)


def test_cancelling_ends_a_sleep(perdure, napper, marks):
    run = perdure.start(napper())
    await_status(perdure, "sleeping")

    perdure("cancel", "job")

    run.finish(1)
    assert (perdure.show()["wake_at"], marks.names) == (None, ["a"])


class TestDeadlineOfATool:
    def run_past(self, perdure, clock, gate, tool: dict, status: int):
        steps = [{"id": "pay", "tool": "pay", "deadline": "1h"}]
        run = perdure.start(perdure.workflow(tools={"pay": tool | {"timeout": DAY}}, steps=steps))
        gate.wait()
        clock.jump(HOUR)
        run.finish(status)
        gate.open()

    @pytest.mark.parametrize("effect", ["once", "idempotent"])
    def test_what_may_have_acted_is_in_doubt(self, perdure, clock, gate, marks, effect):
        self.run_past(perdure, clock, gate, marks.tool(after=gate, effect=effect), 3)

        assert (len(perdure.show()["unknown"]), len(marks.lines)) == (1, 1)

    def test_what_its_check_finds_is_done(self, perdure, clock, gate, marks):
        self.run_past(perdure, clock, gate, marks.tool(after=gate, check=marks.check), 0)

        assert (perdure.show()["answer"], len(marks.lines)) == ("found the mark", 1)

    def test_what_did_not_act_fails_and_is_not_started_again(self, perdure, clock, gate, marks):
        self.run_past(perdure, clock, gate, marks.tool(before=gate, check=marks.check), 3)

        assert (outcomes(perdure), marks.lines) == (["failed"], [])
        assert "deadline" in perdure.show()["reason"]
        perdure.resume()
        assert len(marks.lines) == 1

    def test_it_spans_all_attempts(self, perdure, clock, marks):
        retry = {"attempts": 5, "delay": "40m"}
        steps = [{"id": "pay", "tool": "pay", "deadline": "1h", "retry": retry}]
        agent = perdure.workflow(tools={"pay": marks.tool(after="exit 1")}, steps=steps)
        assert Served(perdure, agent).start("", wait=True)["status"] == "sleeping"
        clock.jump(HOUR * 3 // 4)
        until(lambda: len(outcomes(perdure)) == 2, "the second attempt")

        clock.jump(HOUR // 4)

        assert "deadline" in await_status(perdure, "waiting")["reason"]
        assert len(marks.lines) == 2

    def test_a_fork_starts_no_call_after_it(self, perdure, clock, marks):
        steps = [{"id": "pay", "tool": "pay", "deadline": "1h"}, {"id": "nap", "sleep": "1ms"}]
        agent = perdure.workflow(tools={"pay": marks.tool(approval=True)}, steps=steps)
        perdure.run(agent, status=3)
        until(lambda: perdure.resume(status=3) and perdure.show()["turn"] == 1, "the first turn")
        clock.jump(HOUR)
        perdure("fork", "job", "--turn", "1", "--id", "twin")

        assert "deadline passed" in perdure("resume", "twin", status=3).err

    def test_it_holds_after_a_crash(self, perdure, clock, gate, marks):
        steps = [{"id": "pay", "tool": "pay", "deadline": "1h"}]
        tools = {"pay": marks.tool(before=gate, check=marks.check)}
        perdure.start(perdure.workflow(tools=tools, steps=steps)).crash_at(gate)
        perdure.await_last_writes()
        clock.jump(HOUR)

        perdure.resume(status=3)

        assert (outcomes(perdure), marks.lines) == (["not_run"], [])


class TestDeadlinesForPeople:
    @pytest.fixture
    def agent(self, perdure, marks):
        tools = {
            "pay": marks.tool(approval=True, approval_deadline="2d"),
            "ask_user": {"deadline": "2d"},
        }
        return perdure.agent(builtin=["ask_user"], tools=tools)

    @pytest.mark.parametrize(
        ("request_made", "words"),
        [(call("pay"), "nobody approved"), (call("ask_user", question="?"), "nobody answered")],
    )
    def test_a_server_ends_the_wait(self, perdure, model, marks, clock, agent, request_made, words):
        model.replies(request_made, "I see.")
        shown = Served(perdure, agent).start(wait=True)
        assert (shown["status"], seconds_left(shown)) == (
            "waiting",
            pytest.approx(2 * DAY, abs=200),
        )

        clock.jump(2 * DAY)

        await_status(perdure, "done")
        assert (words in model.requests[-1].results[0], marks.lines) == (True, [])

    def test_only_the_time_of_the_decision_counts(self, perdure, model, marks, clock, agent):
        model.replies(call("pay", name="early") + call("pay", name="late"), "I see.")
        perdure.run(agent, "Go.", status=3)
        early, late = perdure.waiting()
        clock.jump(DAY)
        perdure.resume(status=3)
        perdure("approve", "job", early)
        clock.jump(DAY)

        assert "deadline" in perdure("approve", "job", late, status=2).err

        perdure.resume()
        assert marks.names == ["early"]


class TestTheModelSleeps:
    @pytest.fixture
    def agent(self, perdure, marks):
        limits = {"wait": "1d", "waits": 2}
        tools = {"look": marks.tool(effect="none")}
        return perdure.agent(builtin=["sleep"], tools=tools, limits=limits)

    def test_later_calls_of_the_reply_wait_for_it(self, perdure, model, marks, clock, agent):
        model.replies(call("sleep", seconds=HOUR) + call("look"), "Done.")
        assert (Served(perdure, agent).start(wait=True)["status"], marks.lines) == ("sleeping", [])

        clock.jump(HOUR)

        await_status(perdure, "done")
        assert model.requests[-1].results[0].startswith("It is now 2")

    def test_how_long_and_how_often_is_bounded(self, perdure, model, agent):
        lengths = [2 * DAY, -1, 0, 0.01, 0.02]
        model.replies(*[call("sleep", seconds=length) for length in lengths], "Done.")

        perdure.run(agent, "Go.")

        assert outcomes(perdure) == ["failed", "failed", "succeeded", "succeeded", "failed"]

    def test_it_has_the_tool_only_if_the_file_names_it(self, perdure, model):
        model.replies(call("sleep", seconds=HOUR), "Done.")

        perdure.run(perdure.agent(), "Go.")

        assert "no tool named 'sleep'" in model.requests[-1].results[0]

    def test_a_chat_client_is_not_held_and_its_message_ends_the_sleep(self, model, server):
        model.replies(call("sleep", seconds=HOUR), "Awake.")
        messages = [{"role": "user", "content": "Go."}]

        def chat():
            body = {"model": "agent", "messages": messages}
            return server.request(
                "POST", "/v1/chat/completions", body, {"X-Perdure-Session": "job"}
            )

        first = chat()
        assert (first.status, "sleeps until" in first.error) == (422, True)

        assert chat().status == 422

        messages.append({"role": "user", "content": "Stop."})
        assert chat().json["choices"][0]["message"]["content"] == "Awake."
        assert "cut short" in model.requests[-1].results[0]


class TestASubagentSleeps:
    def parent(self, perdure, **step):
        steps = [{"id": "hand", "tool": "child", "arguments": {"task": "Go."}} | step]
        return perdure.workflow(tools={"child": {"agent": "child.toml"}}, steps=steps)

    def test_its_parent_sleeps_too_and_takes_no_process(self, perdure, napper, marks, clock):
        napper(file="child.toml")
        first = Served(perdure, agent := self.parent(perdure))
        shown = first.start("", wait=True)
        assert [shown["status"], shown["children"][0]["status"]] == ["sleeping"] * 2
        assert b"sessions_running 0" in first.request("GET", "/metrics").data
        first.process.crash()
        Served(perdure, agent)

        clock.jump(-30 * DAY)
        until(lambda: perdure.events("woken") and status_of(perdure) == "sleeping", "the jump")
        assert seconds_left(perdure.show(), clock) == pytest.approx(3 * DAY, abs=200)
        clock.jump(3 * DAY + 1)

        await_status(perdure, "done")
        assert marks.names == ["a", "b"]

    def test_waking_it_retries_none_of_its_steps(self, perdure, marks):
        steps = [{"id": "bad", "tool": "mark"}, {"id": "nap", "sleep": 0.8}]
        perdure.workflow("child.toml", tools={"mark": marks.tool(after="exit 1")}, steps=steps)

        perdure.run(self.parent(perdure), status=3)

        assert len(marks.lines) == 1

    def test_cancelling_it_alone_wakes_its_parent(self, perdure, napper):
        napper(file="child.toml")
        run = perdure.start(self.parent(perdure))

        perdure("cancel", await_status(perdure, "sleeping")["children"][0]["id"])

        run.finish(3)
        assert "cancelled" in perdure.events("call_finished")[0]["output"]

    def test_a_deadline_ends_it_and_hides_nothing_that_it_did(self, perdure, napper, marks, clock):
        napper(file="child.toml")
        Served(perdure, self.parent(perdure, deadline="1d")).start("", wait=True)

        clock.jump(DAY)

        shown = await_status(perdure, "waiting")
        assert (len(shown["unknown"]), shown["children"][0]["status"]) == (1, "cancelled")
        assert marks.names == ["a"]


MISTAKES = {
    "no unit that is known": ({"sleep": "3 fortnights"}, '"3d"'),
    "a negative time": ({"sleep": -1}, "above zero"),
    "a deadline of nothing": ({"wait_for": "x", "deadline": "0s"}, "above zero"),
    "too long": ({"sleep": "9999w"}, "3650 days"),
    "two kinds": ({"sleep": 1, "wait_for": "x"}, "only one of"),
    "a tool too": ({"sleep": 1, "tool": "t"}, "only one of"),
    "no name": ({"wait_for": ""}, "an event's name"),
    "a variable that is missing": ({"wait_for": "{{who}}"}, "who"),
}


@pytest.mark.parametrize(("step", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_found_before_the_run(perdure, step, words):
    agent = perdure.workflow(tools={"t": shell_tool(":")}, steps=[{"id": "s"} | step])

    assert words in perdure.run(agent, status=2).err


def test_a_tool_of_ones_own_can_be_named_sleep(perdure):
    steps = [{"id": "s", "tool": "sleep"}]

    assert (
        perdure.run(perdure.workflow(tools={"sleep": shell_tool("echo z")}, steps=steps)).out
        == "z\n"
    )


def test_ctrl_c_leaves_it_asleep(perdure, napper):
    run = perdure.start(napper())
    await_status(perdure, "sleeping")

    run.send_signal(signal.SIGINT)

    assert "sleeps until" in run.finish(128 + signal.SIGINT).err
