"""Calls from an outside loop, over plain HTTP, as a client in another language would make them."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import until
from harness.served import JOB, Answer, Served, next_data, server_events

PAY = {"name": "pay", "key": ["invoice"], "check": True}
READ = {"name": "read", "effect": "none"}


class Program:
    def __init__(self, server: Served, **fields):
        self.server = server
        body = {"name": "payer", "id": "job"} | fields

        def opened():  # The server takes a moment to notice that the last one has gone.
            self.connection = server.connect("POST", "/v1/programs", body)
            self.response = self.connection.getresponse()
            if self.response.status == 409:
                self.crash()
            return self.response.status != 409

        until(opened, "the session to be free")
        self.events = server_events(self.response)
        self.first = next(self.events)
        self.token = self.first["data"].get("program")

    def request(self, route: str, **body) -> Answer:
        return self.server.request("POST", f"/v1/programs/{self.token}/{route}", body)

    def post(self, route: str, **body) -> dict:
        return self.server.post(f"/v1/programs/{self.token}/{route}", **body)

    def begin(self, key: str, tool: dict = PAY, again: bool = False, **arguments) -> dict:
        return self.post("begin", key=key, tool=tool, arguments=arguments, again=again)

    def finish(self, key: str, answer: dict, outcome: str, output: str = "", **more) -> dict:
        ticket = answer["order"]["ticket"]
        self.server.post(f"/v1/runs/results/{ticket}", outcome=outcome, output=output, **more)
        return self.post("next", key=key)

    def make(self, key: str, output: str, tool: dict = PAY, **arguments) -> dict:
        answer = self.begin(key, tool, **arguments)
        assert answer["state"] == "run", answer
        return self.finish(key, answer, "succeeded", output)

    def stop(self, status: str = "done", **fields) -> dict:
        self.post("stop", status=status, **fields)
        with closing(self.connection), self.response:
            return next_data(self.events, "stop")

    def crash(self):
        self.response.close()
        self.connection.close()


def result(answer: dict) -> tuple[str, str]:
    return answer["state"], answer["output"]


@pytest.fixture
def server(perdure):
    return Served(perdure)


def test_a_call_runs_once_and_its_key_then_gives_its_result(server, perdure):
    program = Program(server, message="Pay them.", variables={"user": "ada"})
    assert result(program.make("a", "paid 1", invoice=1)) == ("succeeded", "paid 1")
    server.process.crash()
    program.crash()
    perdure.await_last_writes()

    program = Program(Served(perdure), variables={"user": "ada"})
    assert result(program.begin("a", invoice=1)) == ("succeeded", "paid 1")
    shown = program.stop(output="All paid.")

    assert [shown[name] for name in ("status", "answer", "user", "task", "turn")] == [
        *("done", "All paid.", "ada", "Pay them.", 1)
    ]
    assert len(perdure.events("call_started")) == 1
    assert [call["tool"] for call in program.server.get(f"{JOB}/turns")["data"][0]["calls"]] == [
        "pay"
    ]
    perdure("verify")


@pytest.mark.parametrize("change", [{"invoice": 2}, {"tool": READ, "invoice": 1}, {}])
@pytest.mark.parametrize("has_finished", [True, False])
def test_a_key_never_gives_the_result_of_another_call(server, change, has_finished):
    program = Program(server)
    first = program.begin("a", invoice=1)
    if has_finished:
        program.finish("a", first, "succeeded", "paid 1")
    arguments = dict(change)

    refusal = program.request(
        "begin", key="a", tool=arguments.pop("tool", PAY), arguments=arguments
    )

    error = refusal.json["error"]
    assert (refusal.status, error["code"]) == (400, "call_mismatch")
    assert error["facts"] == {"session": "job", "call": first["call"], "key": "a"}
    program.crash()


def test_only_one_program_has_a_session_and_one_that_has_lost_it_cannot_act(server, perdure):
    first = Program(server)
    order = first.begin("a", invoice=1)

    for other in (server, Served(perdure)):
        refusal = other.request("POST", "/v1/programs", {"name": "payer", "id": "job"})
        assert (refusal.status, refusal.json["error"]["code"]) == (409, "session_busy")
    first.crash()
    second = Program(server)

    assert first.request("begin", key="b", tool=PAY).status == 409
    late = {"outcome": "succeeded"}
    assert (
        server.request("POST", f"/v1/runs/results/{order['order']['ticket']}", late).status == 404
    )
    second.crash()


@pytest.mark.parametrize(
    ("verdict", "state"), [("succeeded",) * 2, ("not_happened", "run"), ("unknown", "in_doubt")]
)
def test_an_interrupted_call_is_checked_first(server, verdict, state):
    program = Program(server)
    program.begin("a", invoice=1)
    program.crash()

    program = Program(server)
    check = program.begin("a", invoice=1)

    assert (check["state"], check["order"]["arguments"]) == ("check", {"invoice": 1})
    assert program.finish("a", check, verdict)["state"] == state
    program.crash()


def test_an_interrupted_call_is_checked_before_a_repeat_under_another_key(server):
    program = Program(server)
    first = program.begin("a", invoice=1)
    program.crash()

    program = Program(server)
    check = program.begin("b", invoice=1)

    assert (check["state"], check["call"]) == ("check", first["call"])
    assert result(program.finish("b", check, "succeeded", "paid")) == ("succeeded", "paid")
    assert program.stop()["status"] == "done"


@pytest.mark.parametrize(("happened", "state"), [(True, "succeeded"), (False, "run")])
def test_doubt_keeps_a_session_from_being_done_until_it_is_settled(server, happened, state):
    program = Program(server)
    program.begin("a", invoice=1)
    program.crash()
    shown = Program(server).stop(output="Done?")
    assert (shown["status"], [call["tool"] for call in shown["unknown"]]) == ("waiting", ["pay"])

    program = Program(server)
    doubt = program.begin("a", invoice=1)
    assert doubt["state"] == "in_doubt"
    server.post(f"{JOB}/calls/{doubt['call']}/settle", happened=happened, result="seen")

    assert program.post("next", key="a", block=True)["state"] == state
    program.crash()


def test_an_approved_call_starts_only_once_its_program_asks_again(server, perdure):
    gated = PAY | {"approval": True}
    program = Program(server)
    held = program.begin("a", gated, invoice=1)
    assert (held["state"], held["reason"]) == ("waiting", "pay needs approval")
    assert program.stop("waiting", awaited=["a"])["status"] == "waiting"
    server.post(f"{JOB}/calls/{held['call']}/approve", arguments={"invoice": 7})

    program = Program(server)
    program.make("other", "", READ)
    assert len(perdure.events("call_started")) == 1
    assert program.request("stop", status="waiting", awaited=["a"]).status == 409

    assert program.begin("a", gated, invoice=1)["order"]["arguments"] == {"invoice": 7}
    assert program.request("stop", status="done").status == 409
    program.crash()


def test_calls_run_side_by_side_unless_one_would_repeat_another(server):
    program = Program(server)
    first, second = program.begin("a", invoice=1), program.begin("b", invoice=2)
    assert [first["state"], second["state"]] == ["run", "run"]

    with ThreadPoolExecutor() as pool:
        repeat = pool.submit(program.begin, "c", invoice=1)
        until(lambda: len(server.get(f"{JOB}/turns")["data"][0]["calls"]) == 3, "the third call")
        program.finish("a", first, "succeeded", "paid 1")
        assert result(repeat.result()) == ("succeeded", "paid 1")
    program.crash()


def test_a_reply_counts_its_usage_and_can_be_asked_for_again_after_a_failure(server):
    program = Program(server)
    program.finish("r", program.begin("r", READ), "failed", "HTTP 500")
    assert result(program.begin("r", READ)) == ("failed", "HTTP 500")

    usage = {"input_tokens": 30, "cached_tokens": 10, "output_tokens": 5, "cost": 0.25}
    program.finish("r", program.begin("r", READ, again=True), "succeeded", "Hello.", usage=usage)

    assert result(program.begin("r", READ, again=True)) == ("succeeded", "Hello.")
    assert usage.items() <= program.stop()["usage"].items()


def test_a_session_that_is_done_goes_on_only_if_it_is_reopened(server):
    program = Program(server)
    program.make("a", "paid 1", invoice=1)
    program.stop(output="One.")

    over = Program(server)
    assert (over.first["event"], over.first["data"]["answer"]) == ("stop", "One.")
    over.crash()
    program = Program(server, reopen=True, message="And again.")

    assert result(program.begin("b", invoice=1)) == ("succeeded", "paid 1")
    assert program.stop(output="Two.")["answer"] == "Two."


def test_a_session_is_opened_only_with_its_own_name_and_variables(server):
    Program(server, variables={"user": "ada"}).stop("failed", output="It broke.")

    for other in ({"name": "other", "variables": {"user": "ada"}}, {"variables": {"user": "bob"}}):
        refusal = server.request("POST", "/v1/programs", {"name": "payer", "id": "job"} | other)
        assert refusal.json["error"]["code"] == "another_task"
    assert [server.get(JOB)[name] for name in ("status", "reason")] == ["failed", "It broke."]


def test_it_sleeps_and_waits_for_events(server):
    program = Program(server)
    assert program.post("sleep", key="nap", seconds=0.01, block=True)["state"] == "succeeded"
    assert program.post("wait", key="w", event="x", deadline=0.01, block=True)["state"] == "failed"
    assert program.post("sleep", key="long", seconds=3600)["state"] == "waiting"
    shown = program.stop("waiting", awaited=["long"])
    assert shown["status"] == "sleeping"

    program = Program(server)
    assert program.post("sleep", key="long", seconds=3599)["state"] == "waiting"
    assert program.post("wait", key="e", event="paid")["state"] == "waiting"
    assert program.stop("waiting")["wake_at"] == shown["wake_at"]
    server.post(f"{JOB}/signals", name="paid", value={"n": 1})

    program = Program(server)
    assert json.loads(program.post("wait", key="e", event="paid", block=True)["output"]) == {"n": 1}
    program.crash()


def test_a_dropped_call_frees_its_key_and_takes_no_signal(server):
    program = Program(server)
    program.post("wait", key="a", event="paid")
    program.post("drop", key="a")
    assert program.post("next", key="a", block=True)["state"] == "dropped"
    server.post(f"{JOB}/signals", name="paid", value=1)

    assert result(program.post("wait", key="a", event="paid", block=True)) == ("succeeded", "1")
    program.crash()


def test_a_fork_has_the_keys_up_to_its_turn_and_repeats_no_later_effect(server):
    program = Program(server)
    for invoice in range(12):
        program.make(f"k{invoice}", f"paid {invoice}", invoice=invoice)
    program.stop()
    server.post(f"{JOB}/fork", turn=11, id="fork")

    fork = Program(server, id="fork")

    assert [fork.begin(f"k{n}", invoice=n)["output"] for n in (0, 10)] == ["paid 0", "paid 10"]
    assert "another branch" in fork.begin("k11", invoice=11)["reason"]
    fork.crash()


def test_a_moved_session_has_its_keys_and_its_open_call(server, perdure, elsewhere):
    program = Program(server)
    program.make("a", "paid 1", invoice=1)
    program.begin("b", invoice=2)
    program.crash()
    until(lambda: server.get(JOB)["status"] == "interrupted", "the crash to be noticed")
    elsewhere("import", perdure.export("--move"))

    program = Program(Served(elsewhere))

    assert result(program.begin("a", invoice=1)) == ("succeeded", "paid 1")
    assert program.begin("b", invoice=2)["state"] == "check"
    assert server.request("POST", "/v1/programs", {"name": "payer", "id": "job"}).status == 409
    program.crash()


def test_cancelling_ends_the_stream_and_the_session_stays_cancelled(server):
    program = Program(server)
    program.post("sleep", key="nap", seconds=3600)

    server.post(f"{JOB}/cancel")

    assert next_data(program.events, "stop")["status"] == "cancelled"
    again = Program(server, reopen=True)
    assert again.first["data"]["status"] == "cancelled"
    for each in (program, again):
        each.crash()


def test_snapshots_hold_neither_keys_nor_results(server):
    program = Program(server)
    for number in range(40):
        program.make(f"key-{number}", "x" * 2000, READ)
    program.stop()

    rows = server.all_pages(f"{JOB}/checkpoints", 1000)
    sizes = [row["bytes"] for row in rows if row["kind"] == "snapshot"]
    assert len(sizes) == 4
    assert sizes[-1] - sizes[0] < 20
    assert sizes[-1] < 2000
