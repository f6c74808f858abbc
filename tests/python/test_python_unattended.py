"""Schedules, limits and webhooks of a Worker's workflows and agents."""

import base64
import datetime
import threading

import pytest
from standardwebhooks import Webhook

from harness import Response, Server, until
from harness.gate import PATIENCE
from harness.served import TOKEN, Served
from harness.stores.workers import start_worker
from perdure import Agent, BadInputError, Flow, Worker, tool, workflow

EACH_SECOND = {"cron": "* * * * * *", "overlap": "allow"}
SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


@pytest.mark.both_stores
def test_two_workers_start_each_firing_of_a_workflow_once(machine):
    fired = []

    def note(moment: datetime.datetime, most: int) -> None:
        fired.append((moment, most))

    @workflow(schedules=[EACH_SECOND | {"timezone": "Asia/Kolkata", "variables": {"most": 7}}])
    async def nightly(flow: Flow, most: int, scheduled_at: datetime.datetime) -> None:
        await flow.call(note, scheduled_at, most)

    @workflow(schedules=[EACH_SECOND])
    async def bare(flow: Flow) -> str:
        return "Done."

    with Worker(nightly), Worker(nightly, bare) as worker:
        until(lambda: len(fired) >= 3, "three firings")
        until(lambda: list(worker.sessions(agent="bare", status="done")), "the other's firing")

    assert len(set(fired)) == len(fired)
    assert {(moment.tzname(), most) for moment, most in fired} == {("+05:30", 7)}


@pytest.mark.both_stores
def test_a_workflow_keeps_to_its_limit_and_has_no_place_while_it_waits(machine):
    inside, crowds, leave = [], [], threading.Event()

    @tool(effect="none")
    def work() -> None:
        inside.append(1)
        crowds.append(len(inside))
        leave.wait(PATIENCE)
        inside.pop()

    @workflow(limits={"sessions": 1})
    async def job(flow: Flow) -> None:
        await flow.wait_for("go")
        await flow.call(work)

    with Worker(job) as worker:
        for id in "abc":
            worker.start(id=id)
        until(lambda: len(list(worker.sessions(status="waiting"))) == 3, "all to wait")
        for id in "abc":
            worker.signal(id, "go", wait=False)
        until(lambda: crowds, "the first")
        assert len(list(worker.sessions(status="running"))) == 1
        leave.set()
        assert [worker.wait(id, timeout=PATIENCE).status for id in "abc"] == ["done"] * 3

    assert crowds == [1, 1, 1]


def test_a_workflows_webhooks_are_sent_listed_and_dropped(machine, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    taken = []

    def take(post):
        hook = Webhook(SECRET).verify(post.body, dict(post.headers))
        taken.append(hook)
        return Response(status=503 if hook["event"] == "done" else 204)

    with Server(take) as receiver:

        @workflow(notify={"url": receiver.url, "secret_env": "HOOK_SECRET"})
        async def job(flow: Flow) -> None:
            await flow.wait_for("go")

        with Worker(job) as worker:
            worker.start(id="a")
            until(lambda: taken, "the first webhook")
            worker.signal("a", "go")
            [left] = until(lambda: [h for h in worker.webhooks() if h["attempts"]], "a refusal")

            assert taken[:2] == [{"event": e, "session": "a"} for e in ("waiting", "done")]
            assert (left["event"], left["problem"]) == ("done", "HTTP 503")
            assert worker.drop_webhooks(receiver.url) == 1
            assert worker.webhooks() == []


async def needy(flow: Flow, day: str = "") -> None:
    pass


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"schedules": [{"cron": "0 2 * *"}]}, "the workflow needy: .*five fields"),
        ({"schedules": [{"cron": "@daily", "variables": {"day": 1}}]}, "variables of needy: day"),
        ({"limits": {"turns": 3}}, "unknown key 'turns'"),
        ({"notify": {"url": "http://127.0.0.1:1"}}, "secret_env"),
    ],
)
def test_a_workflows_bad_settings_are_refused(machine, settings, complaint):
    with pytest.raises(BadInputError, match=complaint), Worker(workflow(**settings)(needy)):
        pass


def test_no_client_chooses_where_a_shared_server_sends_webhooks(machine):
    server = Served(machine, machine.agent())
    notifying = workflow(notify={"url": server.url, "secret_env": "HOOK_SECRET"})(needy)

    with (
        pytest.raises(BadInputError, match="no url"),
        Worker(notifying, url=server.url, token=TOKEN),
    ):
        pass


@pytest.mark.both_stores
def test_a_plain_worker_fires_no_schedule_that_needs_a_workers_functions(machine, model):
    model.always("Done.")
    file = machine.agent(schedules=[EACH_SECOND | {"task": "Pay."}])
    with Worker(Agent.from_file(file, tools=[tool(lambda: "Paid.", name="pay")])):
        until(lambda: model.requests, "a firing")

    start_worker(machine, file)
    log = machine.home / "worker.log"
    until(lambda: log.read_text().count("leaves its firing") >= 2, "two firings to be left")

    assert all(b'"pay"' in request.body for request in model.requests)
    with Worker(Agent.from_file(file)):
        pass
    count = len(machine.json("list"))
    until(lambda: len(machine.json("list")) > count, "a firing without functions")
