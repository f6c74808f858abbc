"""A worker carries sessions on: after decisions, kills, deploys and its server's death."""

import asyncio
import os
import queue
import re
import signal
import subprocess
import sys
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import tomli_w
from fastapi import FastAPI
from fastapi.testclient import TestClient
from pydantic import BaseModel

from harness import Gate, Response, call, until
from harness.gate import PATIENCE, await_readable
from harness.machine import Process
from harness.served import JOB, TOKEN, Served
from harness.stores.bundles import zstd
from harness.workspaces import fill
from perdure import (
    Agent,
    AsyncWorker,
    BadInputError,
    Client,
    Context,
    Flow,
    NotAllowedError,
    NotFoundError,
    Progress,
    Worker,
    current_call,
    tool,
    workflow,
)

ROOT = Path(__file__).parents[2]


def paying(*invoices: int):
    """A model that pays these in turn, in any session and however often it is asked."""

    def reply(request):
        paid = len(request.results)
        return call("pay", invoice=invoices[paid]) if paid < len(invoices) else "Done."

    return reply


def payer(paid: list, **rules):
    def pay(invoice: int) -> str:
        paid.append(invoice)
        return "Paid."

    return tool(pay, **rules)


@pytest.fixture
def worker_for(machine, model):
    def make(*tools, grace=PATIENCE, **settings) -> Worker:
        agent = Agent("agent", model=model.settings, tools=tools, **settings)
        return machine.enter_context(Worker(agent, grace=grace))

    return make


@pytest.fixture
def remote_worker_for(machine, server):
    def make(*tools, token=TOKEN, name="agent", grace=PATIENCE) -> Worker:
        agent = Agent.served(name, tools=tools)
        return machine.enter_context(Worker(agent, url=server.url, token=token, grace=grace))

    return make


def close_and_open(worker: Worker, gate):
    """Closes the worker, and opens the gate once its server has begun to drain."""
    connection, post = worker._client._connection, worker._client._connection.post

    async def open_the_gate_after(path, *arguments):
        answer = await post(path, *arguments)
        if path.endswith("/drain"):
            gate.open()
        return answer

    connection.post = open_the_gate_after
    worker.close()


def test_the_manuals_program_runs(machine, model):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/guides/worker.md").read_text(), re.S)[1]
    program = machine.write("main.py", re.sub(r'model="[^"]+"', f"model={model.settings}", code))
    model.always(paying(17))

    ran = subprocess.run([sys.executable, program], capture_output=True, text=True, check=False)

    assert (ran.stdout, ran.stderr) == ("paying 17\nDone.\n", "")


@pytest.mark.both_stores
def test_it_goes_on_after_an_approval_by_another_process(machine, worker_for, model):
    paid = []
    model.always(paying(17))
    worker = worker_for(payer(paid, approval=True))
    worker.start("Go.", id="job")
    [waiting] = worker.wait("job").waiting
    assert "perdure_sessions_running 0" in worker.metrics()

    machine("approve", "job", waiting.call)

    assert (worker.wait("job").answer, paid) == ("Done.", [17])


def test_a_sleeping_session_leaves_memory_and_wakes(worker_for, model):
    opened, paid = [], []

    @tool
    def pay(ctx: Context[None], invoice: int):
        paid.append(invoice)

    model.replies(call("pay", invoice=1), *[Response("Down.", 503, {"retry-after-ms": "1"})] * 5)
    model.always(paying(1, 2))
    worker = worker_for(pay, deps=opened.append)

    assert (worker.run("Go.").answer, paid) == ("Done.", [1, 2])
    assert len(opened) == 2  # Its dependencies went with it.


@pytest.mark.both_stores
def test_the_next_worker_goes_on_after_a_timer_and_a_signal(machine, worker_for, model):
    paid = []
    waits = {"builtin": ["sleep", "wait_for_event"]}
    model.replies(call("wait_for_event", name="go"), call("sleep", seconds=0.3))
    model.replies(call("pay", invoice=17), "Done.")
    first = worker_for(payer([]), **waits)
    assert first.run("Go.", id="job").awaits == ["go"]
    first.close()
    worker = worker_for(payer(paid), **waits)
    with pytest.raises(TimeoutError):
        worker.wait("job", timeout=0.1)

    machine("signal", "job", "go")

    assert (worker.wait("job").answer, paid) == ("Done.", [17])


def test_a_deploy_that_edits_the_agent_keeps_its_sessions(worker_for, model):
    paid = []
    model.always(paying(17))
    old = worker_for(payer([], approval=True), role="Old.")
    [waiting] = old.run("Go.", id="job").waiting
    old.close()

    new = worker_for(payer(paid, approval=True), role="New.")

    assert (new.approve("job", waiting.call).answer, paid) == ("Done.", [17])
    assert model.requests[-1].messages[0]["content"].startswith("New.")


PROGRAM = """
import os, sys, perdure
from pathlib import Path

bank = Path("bank")

def was_paid(invoice: int):
    return "Found." if str(invoice) in bank.read_text().split() else perdure.NOT_HAPPENED

@perdure.tool(check=was_paid, key=["invoice"], timeout=3600)
def pay(invoice: int):
    def pause(moment):
        if sys.argv[2] == moment and invoice == 2:
            print(flush=True)
            os.read(0, 1)

    pause("before")
    with bank.open("a") as file:
        print(invoice, file=file)
    pause("after")
    return "Paid."

url = sys.argv[1] if "://" in sys.argv[1] else None
agent = (perdure.Agent.served if url else perdure.Agent.from_file)(
    "agent" if url else sys.argv[1], tools=[pay]
)
with perdure.Worker(agent, url=url) as worker:
    if os.fork() == 0:
        os.read(0, 1)
        os._exit(0)
    if sys.argv[2] == "wait":
        print(worker.wait("job").answer)
    else:
        worker.start("Go.", id="job")
        worker.serve()
"""


def launch(machine, where, mode: str) -> Process:
    command = [sys.executable, machine.write("main.py", PROGRAM), where, mode]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    process = Process(command, env=os.environ | {"PERDURE_TOKEN": TOKEN}, **pipes)
    machine.enter_context(process)
    machine.callback(process.kill)
    if mode != "wait":
        await_readable(process.stdout, "the second payment")
        assert process.stdout.readline() == b"\n"
    return process


def bank_of(machine) -> list[str]:
    return (machine.work / "bank").read_text().split()


@pytest.mark.both_stores
@pytest.mark.parametrize(("is_private", "moment"), [(True, "before"), (False, "after")])
def test_after_sigkill_in_a_payment_the_next_worker_pays_each_once(
    machine, model, is_private, moment
):
    model.always(paying(1, 2, 3))
    where = machine.agent() if is_private else Served(machine, machine.agent()).url
    first = launch(machine, where, moment)
    first.kill()  # Its forked child stays.
    first.wait()

    assert launch(machine, where, "wait").finish().out == "Done.\n"
    assert bank_of(machine) == ["1", "2", "3"]


def test_a_check_waits_for_an_attempt_in_another_process_that_lost_its_server(machine, model):
    model.always(paying(1, 2, 3))
    server = Served(machine, machine.agent())
    first = launch(machine, server.url, "before")
    server.process.crash()
    second = launch(machine, Served(machine, machine.agent()).url, "wait")
    until(lambda: machine.events("investigation_began"), "the investigation")

    first.stdin.close()  # Only now does it pay.

    assert (second.finish().out, bank_of(machine)) == ("Done.\n", ["1", "2", "3"])
    assert model.requests[-1].results[1] == "Found."


@pytest.mark.both_stores
def test_it_starts_its_server_again_and_keeps_a_result_that_was_not_stored(worker_for, model):
    paid = []
    has_started = threading.Event()

    @tool
    def pay(invoice: int):
        paid.append(invoice)
        if paid == [1]:
            assert has_started.wait(PATIENCE)
            worker._client._server._process.kill()
        return f"Receipt {invoice}."

    model.always(paying(1, 2))
    worker = worker_for(pay)
    worker.start("Go.", id="job")
    has_started.set()

    assert (worker.wait("job").status, paid) == ("done", [1, 2])
    assert model.requests[-1].results == ["Receipt 1.", "Receipt 2."]


def test_it_registers_again_with_a_server_that_was_restarted(
    machine, server, remote_worker_for, model
):
    paid = []
    model.always(paying(17))
    [waiting] = remote_worker_for(payer(paid, approval=True)).run("Go.", id="job").waiting
    server.process.crash()

    Served(machine, machine.agent(), port=server.port)
    machine("approve", "job", waiting.call)

    until(lambda: machine.json("show", "job")["status"] == "done", "the session's end")
    assert paid == [17]


@pytest.mark.parametrize("is_private", [True, False])
def test_closing_lets_a_call_finish_and_starts_no_other(request, machine, model, gate, is_private):
    make = request.getfixturevalue("worker_for" if is_private else "remote_worker_for")
    before, after = [], []

    @tool
    def pay(invoice: int):
        gate.hold()
        before.append(invoice)

    model.always(paying(1, 2))
    worker = make(pay)
    worker.start("Go.", id="job")
    gate.wait()
    close_and_open(worker, gate)

    assert (make(payer(after)).wait("job").status, before, after) == ("done", [1], [2])
    assert machine.events("investigation_began") == []


def test_closing_gives_up_on_a_call_after_the_grace(machine, worker_for, model, gate):
    model.always(paying(1))
    worker = worker_for(tool(lambda invoice: gate.hold(), name="pay"), grace=0)
    worker.start("Go.", id="job")
    gate.wait()

    worker.close()

    assert [each["tool"] for each in machine.json("show", "job")["interrupted"]] == ["pay"]


def test_sigterm_ends_serve(machine, model):
    model.always(paying(1, 2))
    process = launch(machine, machine.agent(), "before")
    mask = lambda: re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1]  # noqa: E731
    until(lambda: int(mask(), 16) >> (signal.SIGTERM - 1) & 1, "its handler")

    process.terminate()
    process.finish()

    assert (bank_of(machine), machine.json("show", "job")["interrupted"]) == (["1", "2"], [])


def test_workers_of_one_server_share_its_sessions(server, remote_worker_for, model):
    both, paid = threading.Barrier(2, timeout=PATIENCE), []

    def worker(name: str) -> Worker:
        return remote_worker_for(tool(lambda invoice: (both.wait(), paid.append(name)), name="pay"))

    model.always(paying(17))
    one, _ = worker("one"), worker("two")
    for id in "ab":
        server.start(id=id)

    assert ([one.wait(id).status for id in "ab"], sorted(paid)) == (["done"] * 2, ["one", "two"])


@pytest.mark.both_stores
def test_workers_of_one_store_run_each_session_once(worker_for, model):
    paid = []

    @tool(approval=True)
    async def pay(invoice: int):
        paid.append(current_call().session)

    model.always(paying(17))
    first = worker_for(pay)
    calls = {id: first.run("Go.", id=id).waiting[0].call for id in "abcdef"}
    first.close()
    one, two = worker_for(pay), worker_for(pay)
    with Client(Agent("other", model=model.settings)) as client:
        for id, waiting in calls.items():
            client.approve(id, waiting, wait=False)

    assert {worker.wait(id).status for id in calls for worker in (one, two)} == {"done"}
    assert sorted(paid) == list(calls)


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_session_that_begins_between_two_workers_waits_for_the_second(
    machine, server, remote_worker_for, model, is_restarted
):
    paid = []
    model.always(paying(17))
    remote_worker_for(payer([])).close()
    if is_restarted:
        server.process.crash()
        Served(machine, machine.agent(), port=server.port)

    assert (server.start()["status"], model.requests) == ("interrupted", [])
    assert (remote_worker_for(payer(paid)).wait("job").answer, paid) == ("Done.", [17])


def test_a_users_request_and_a_chat_get_the_workers_functions(server, remote_worker_for, model):
    users = []
    model.always(paying(17))
    worker = remote_worker_for(tool(lambda invoice: users.append(current_call().user), name="pay"))
    ann = {"Authorization": f"Bearer {worker.create_token('ann')}"}
    start = {"agent": "agent", "id": "job", "message": "Go.", "wait": True}
    chat = {"model": "agent", "messages": [{"role": "user", "content": "Go."}]}
    named = ann | {"X-Perdure-Session": "chat"}

    assert server.request("POST", "/v1/sessions", start, ann).json["answer"] == "Done."
    reply = server.request("POST", "/v1/chat/completions", chat, named).json["choices"][0][
        "message"
    ]
    chat["messages"] += [reply, {"role": "user", "content": "Thanks."}]

    assert server.request("POST", "/v1/chat/completions", chat, named).status == 200
    assert (reply["content"], users, len(list(worker.sessions()))) == ("Done.", ["ann"] * 2, 2)


def test_it_leaves_a_session_whose_functions_a_user_supplied(server, remote_worker_for, model):
    real, own = [], []
    model.always(paying(17))
    worker = remote_worker_for(payer(real))
    agent = Agent.served("agent", tools=[payer(own, approval=True)])
    with Client(agent, url=server.url, token=worker.create_token("ann")) as ann:
        [waiting] = ann.run("Go.", id="job").waiting

        worker.approve("job", waiting.call)
        with pytest.raises(NotAllowedError, match="supplied"):
            worker.resume("job")
        assert server.request("POST", f"{JOB}/resume", {}).status == 409

        assert (ann.resume("job").answer, real, own) == ("Done.", [], [17])


@pytest.mark.parametrize("step", [{"tool": "verify"}, {"tool": "mark", "undo": {"tool": "verify"}}])
def test_a_user_cannot_supply_a_function_that_a_step_calls(machine, step):
    tools = {"mark": {"description": "Mark.", "command": ["true"]}}
    keys = {"tools": tools, "functions": ["verify"]}
    server = Served(machine, machine.workflow(steps=[{"id": "first", **step}], **keys))
    agent = Agent.served("agent", tools=[tool(lambda: "Yes.", name="verify")])
    worker = machine.enter_context(Worker(agent, url=server.url, token=TOKEN))
    token = worker.create_token("ann")

    with Client(agent, url=server.url, token=token) as ann, pytest.raises(NotAllowedError):
        ann.run()
    with Client(url=server.url, token=token) as ann:
        assert ann.start(wait=True).status == "done"


@pytest.mark.both_stores
def test_a_schedule_fires_with_the_workers_functions(machine):
    fired = queue.SimpleQueue()
    tick = tool(lambda: fired.put(current_call().session), name="tick")
    steps, schedules = [{"id": "tick", "tool": "tick"}], [{"cron": "* * * * * *"}]

    with Worker(Agent("agent", tools=[tick], steps=steps, schedules=schedules)) as worker:
        assert worker.wait(fired.get(timeout=PATIENCE)).status == "done"


def test_a_registration_that_does_not_fit_is_refused(machine, remote_worker_for):
    token = remote_worker_for().create_token("ann", may_approve=True)

    with pytest.raises(NotAllowedError):
        remote_worker_for(payer([]), token=token)
    with pytest.raises(NotFoundError, match="no agent named"):
        remote_worker_for(name=str(machine.agent()))
    with pytest.raises(BadInputError, match="already"):
        remote_worker_for(tool(lambda: None, name="recall"))
    with pytest.raises(TypeError, match="neither"):
        Worker(payer([]))


def test_a_function_that_exits_leaves_doubt_and_not_the_worker(worker_for, model):
    model.always(paying(17))
    worker = worker_for(tool(lambda invoice: sys.exit(), name="pay"))

    assert [each.tool for each in worker.run("Go.").unknown] == ["pay"]


def test_a_stream_tells_of_progress_and_the_session_outlasts_its_reader(worker_for, model, gate):
    @tool
    def pay(ctx: Context[None], invoice: int):
        ctx.progress("Half way.")
        gate.hold()

    model.always(paying(17))
    worker = worker_for(pay)
    updates = worker.stream("Go.", id="job")
    assert next(each for each in updates if isinstance(each, Progress)).text == "Half way."
    updates.close()
    with pytest.raises(TimeoutError):
        worker.wait("job", timeout=0)
    gate.open()

    assert list(worker.watch("job"))[-1].session.answer == "Done."


def test_it_fits_a_lifespan_that_runs_twice(model):
    paid = []
    model.always(paying(17))
    worker = AsyncWorker(Agent("agent", model=model.settings, tools=[payer(paid, approval=True)]))

    @asynccontextmanager
    async def lifespan(_app):
        async with worker:
            yield

    app = FastAPI(lifespan=lifespan)

    @app.post("/pay")
    async def pay():
        return (await worker.run("Go.", id="job")).waiting[0].call

    @app.post("/approve/{call}")
    async def approve(call: str):
        return (await worker.approve("job", call)).answer

    with TestClient(app) as http:
        waiting = http.post("/pay").json()
    with TestClient(app) as http:
        assert (http.post(f"/approve/{waiting}").json(), paid) == ("Done.", [17])


def test_calls_make_no_connection_file_or_thread_of_their_own(machine, model):
    seen = []

    @tool
    def pay(invoice: int):
        files = list(machine.home.glob(".local/state/perdure/calls/*"))
        seen.append((threading.current_thread(), worker._connection._channel, *files))

    model.always(paying(*range(8)))
    worker = AsyncWorker(Agent("agent", model=model.settings, tools=[pay]))

    async def main():
        async with worker:
            await worker.run("Go.")

    asyncio.run(main())

    assert (len(seen), len(set(seen)), len(seen[0])) == (8, 1, 3)


def test_a_workers_agent_has_schedules_and_limits(model, worker_for):
    model.always(paying(1))
    inside, crowds, leave = [], [], threading.Event()

    def pay(invoice: int) -> str:
        inside.append(invoice)
        crowds.append(len(inside))
        leave.wait(PATIENCE)
        inside.pop()
        return "Paid."

    schedule = {"cron": "* * * * * *", "task": "Pay.", "overlap": "allow"}
    with worker_for(tool(pay), schedules=[schedule], limits={"sessions": 1}) as worker:
        until(lambda: crowds and len(list(worker.sessions())) >= 3, "firings that have to queue")
        leave.set()
        until(lambda: len(crowds) >= 3, "the queued firings")

    assert set(crowds) == {1}


def test_a_schedule_fires_steps_that_call_a_workers_functions(machine):
    paid = []
    steps = [{"id": "pay", "tool": "pay", "arguments": {"invoice": 1}}]
    agent = Agent("nightly", tools=[payer(paid)], steps=steps, schedules=[{"cron": "* * * * * *"}])

    with Worker(agent) as worker:
        until(lambda: len(list(worker.sessions(status="done"))) >= 2, "two firings")

    assert paid[:2] == [1, 1]


@pytest.mark.both_stores
def test_a_server_without_a_worker_gives_its_sessions_the_functions(
    machine, server, remote_worker_for, model
):
    paid = []
    model.always(paying(17))
    other = Served(machine, machine.agent())
    worker = remote_worker_for(payer(paid))

    other.start()
    assert (worker.wait("job").answer, paid) == ("Done.", [17])

    worker.close()
    remote_worker_for().close()
    model.always("Without.")
    assert other.start(id="later", wait=True)["answer"] == "Without."


def test_it_carries_on_the_sessions_of_format_1(machine, worker_for, model):
    stored = (ROOT / "tests/e2e/fixtures/format-1/functions.mdb.zst").read_bytes()
    fill(machine.store, {"data.mdb": zstd(stored, "-d")})
    paid = []

    @tool(key=["invoice"], approval=True, check=lambda: "Found.")
    def pay(invoice: int):
        paid.append(current_call().session)

    model.always(paying(17))
    worker = worker_for(pay)

    assert [worker.wait(id).answer for id in ("approved", "cut")] == ["Done."] * 2
    assert worker.approve("waiting", worker.wait("waiting").waiting[0].call).answer == "Done."
    assert paid == ["approved", "waiting"]


@pytest.mark.parametrize("is_private", [True, False])
def test_closing_lets_a_workflows_call_finish_and_starts_no_other(machine, gate, is_private):
    paid = []
    where = {} if is_private else {"url": Served(machine, machine.agent()).url, "token": TOKEN}

    @tool
    def pay(invoice: int) -> int:
        gate.hold()
        paid.append(invoice)
        return invoice

    @workflow
    async def nightly(flow: Flow) -> int:
        return await flow.call(pay, 1) + await flow.call(pay, 2)

    first = machine.enter_context(Worker(nightly, grace=PATIENCE, **where))
    first.start(id="job")
    gate.wait()
    close_and_open(first, gate)
    assert paid == [1]

    with Worker(nightly, **where) as second:
        assert (second.wait("job").output, paid) == (3, [1, 2])
    assert machine.events("investigation_began") == []


def test_while_a_function_finishes_no_command_starts_and_each_has_the_grace(machine, model, gate):
    with Gate(machine.home / "commands") as commands:
        tools = {"hold": {"description": "Hold.", "command": ["sh", "-c", str(commands)]}}
        steps = [{"id": "a", "tool": "hold"}, {"id": "b", "tool": "hold", "needs": ["a"]}]
        plain = Agent.from_file(
            machine.write("plain.toml", tomli_w.dumps({"tools": tools, "steps": steps}))
        )
        pay = tool(lambda invoice: gate.hold(), name="pay")
        model.always(paying(1))
        worker = Worker(Agent("agent", model=model.settings, tools=[pay]), plain, grace=PATIENCE)
        machine.enter_context(worker).start("Go.", agent="agent")
        worker.start(agent="plain", id="job")
        gate.wait()
        commands.wait()
        arguments = worker._client._server._process.args
        assert [float(each[8:]) >= PATIENCE for each in arguments if each[:8] == "--grace="] == [
            True
        ]

        closing = threading.Thread(target=close_and_open, args=[worker, commands])
        closing.start()
        until(lambda: machine.json("show", "job")["status"] != "running", "its stop")
        gate.open()
        closing.join()

    assert [each["status"] for each in machine.json("show", "job")["steps"]] == ["done", "ready"]


def test_one_worker_has_an_agent_and_a_workflow_that_share_a_tool(machine, model, tmp_path):
    class Reply(BaseModel):
        text: str

    refunds = []

    @tool(key=["order"], approval=lambda order, amount: amount > 100)
    def refund(ctx: Context[str], order: str, amount: float) -> str:
        refunds.append((ctx.deps, ctx.user, order, amount))
        return "Refunded."

    def open_shop(user):
        return f"shop of {user}"

    agent = Agent("support", model=model.settings, tools=[refund], answer=Reply, deps=open_shop)

    @workflow
    async def nightly(flow: Flow, day: str) -> int:
        await flow.call(refund, order="A1", amount=5)
        await flow.sleep(0.01)
        return await flow.wait_for("confirmed", deadline=3 * 86400)

    model.replies(call("refund", order="B2", amount=7), '{"text": "Done."}')
    with Worker(agent, nightly, store=tmp_path / "store") as worker:
        worker.start(agent="nightly", id="2027-01-02", variables={"day": "2027-01-02"})
        worker.signal("2027-01-02", "confirmed", 7)
        assert worker.wait("2027-01-02").output == 7
        assert worker.run("Go.", agent="support", variables={"user": "ann"}).output.text == "Done."

    assert refunds == [("shop of None", None, "A1", 5), ("shop of ann", "ann", "B2", 7)]
