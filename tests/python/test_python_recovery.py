"""Kills, interruptions and timeouts, and checks that must not race an attempt."""

import asyncio
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from harness import call, until
from harness.gate import PATIENCE
from harness.served import TOKEN, Served, next_data
from perdure import (
    NOT_HAPPENED,
    Agent,
    AsyncClient,
    Client,
    ConflictError,
    OutcomeUnknownError,
    UnavailableError,
    async_client,
    current_call,
    tool,
)
from perdure.attempts import Attempts

HOUR = 3600


class Bank:
    """`before` and `after` are called around the first attempt's effect."""

    def __init__(self, before=lambda: None, after=lambda: None):
        self.before, self.after = before, after
        self.attempts = []
        self.paid = []
        self.checks = 0

    def pay(self, invoice: int) -> str:
        self.attempts.append(current_call().id)
        first = len(self.attempts) == 1
        if first:
            self.before()
        self.paid.append(current_call().id)
        if first:
            self.after()
        return "Paid."

    def check(self, invoice: int):
        self.checks += 1
        return "Found." if current_call().id in self.paid else NOT_HAPPENED


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture(autouse=True)
def one_payment(model):
    model.replies(call("pay", invoice=17), "Done.")


@pytest.mark.parametrize(("moment", "result"), [("before", "Paid."), ("after", "Found.")])
def test_the_check_is_asked_before_a_call_that_failed_is_repeated(
    client_for, model, moment, result
):
    def fail():
        raise ValueError("no receipt")

    model.script.clear()
    model.replies(call("pay", invoice=17), call("pay", invoice=17), "Done.")
    bank = Bank(**{moment: fail})

    client_for(tool(bank.pay, check=bank.check, timeout=HOUR)).run("Pay.")

    assert (len(bank.paid), bank.checks) == (1, 1)
    assert model.requests[-1].last.endswith(result)


@pytest.mark.parametrize(("moment", "result"), [("before", "Paid."), ("after", "Found.")])
def test_keyboard_interrupt_is_a_crash_that_the_check_settles(client_for, model, moment, result):
    bank = Bank(**{moment: interrupt})
    client = client_for(tool(bank.pay, check=bank.check, timeout=HOUR))
    with pytest.raises(KeyboardInterrupt):
        client.run("Go.", id="job")

    assert client.run("Go.", id="job").answer == "Done."
    assert (len(bank.paid), len(set(bank.attempts)), model.requests[-1].last) == (1, 1, result)


@pytest.mark.parametrize("check", [None, lambda invoice: None, lambda invoice: 1 / 0])
def test_without_a_verdict_the_outcome_is_unknown_and_a_repeat_waits(client_for, model, check):
    model.script.insert(0, call("pay", invoice=17))
    bank = Bank(after=interrupt)
    client = client_for(tool(bank.pay, check=check, key=["invoice"]))
    with pytest.raises(KeyboardInterrupt):
        client.run("Go.", id="job")

    held = client.resume("job")
    client.settle("job", held.unknown[0].call, happened=True)

    assert (held.status, client.resume("job").status, len(bank.paid)) == ("waiting", "done", 1)


@pytest.mark.parametrize("effect", ["none", "idempotent"])
def test_a_harmless_call_runs_again_with_its_id(client_for, effect):
    bank = Bank(after=interrupt)
    client = client_for(tool(bank.pay, effect=effect))
    with pytest.raises(KeyboardInterrupt):
        client.run("Go.", id="job")

    assert client.resume("job").answer == "Done."
    assert bank.attempts == [bank.attempts[0]] * 2


def await_event(client, kind: str):
    with closing(client.follow("job")) as events:
        next(event for event in events if event.type == kind)


def test_a_function_that_returns_after_its_timeout_gives_its_real_result(client_for, model):
    bank = Bank(before=lambda: await_event(client, "investigation_began"))
    client = client_for(tool(bank.pay, check=bank.check, timeout=2))

    session = client.run("Go.", id="job")

    assert (session.unknown, bank.checks, model.requests[-1].last) == ([], 0, "Paid.")
    assert len(bank.paid) == 1


def test_a_function_that_hangs_is_neither_checked_nor_run_again(client_for, gate):
    bank = Bank(before=gate.hold)
    client = client_for(tool(bank.pay, check=bank.check, effect="idempotent", timeout=0.5))

    session = client.run("Go.", id="job")

    assert (len(session.unknown), len(bank.attempts), bank.checks) == (1, 1, 0)


@pytest.mark.parametrize("error", [OutcomeUnknownError, TimeoutError, ConnectionResetError])
def test_a_request_that_may_be_on_its_way_is_checked_again_at_the_timeout(client_for, error):
    attempts, answers = [], [NOT_HAPPENED, "It arrived."]

    @tool(check=lambda invoice: answers.pop(0), timeout=2)
    def pay(invoice: int):
        attempts.append(invoice)
        raise error

    assert client_for(pay).run("Go.").unknown == []
    assert (attempts, answers) == ([17], [])


def test_a_request_that_may_be_on_its_way_is_waited_for_across_a_restart(
    machine, server, remote_for, model
):
    arrivals = []

    def check(invoice: int):
        if server.process.poll() is None:
            server.process.crash()
        return "It arrived." if time.monotonic() > arrivals[0] else NOT_HAPPENED

    @tool(check=check, timeout=4)
    def pay(invoice: int):
        arrivals.append(time.monotonic() + 2)
        raise TimeoutError

    with pytest.raises(UnavailableError):
        remote_for(pay).run("Go.", id="job")
    restarted = Served(machine, machine.agent())

    with Client(Agent.served("agent", tools=[pay]), url=restarted.url, token=TOKEN) as client:
        assert client.resume("job").answer == "Done."
    assert (len(arrivals), model.requests[-1].last) == (1, "It arrived.")


def test_a_cancelled_runs_thread_keeps_the_next_runs_check_waiting(client_for, model, gate):
    bank = Bank(before=gate.hold)
    pay = tool(bank.pay, check=bank.check)

    async def cancel_in_the_call():
        async with AsyncClient(Agent("agent", model=model.settings, tools=[pay])) as client:
            run = asyncio.create_task(client.run("Go.", id="job"))
            await asyncio.to_thread(gate.wait)
            run.cancel()
            with pytest.raises(asyncio.CancelledError):
                await run

    asyncio.run(cancel_in_the_call())
    assert Attempts.here().try_to_hold(bank.attempts[0]) is None
    client = client_for(pay)
    threading.Thread(
        target=lambda: (await_event(client, "investigation_began"), gate.open())
    ).start()

    assert client.resume("job").answer == "Done."
    assert (len(bank.attempts), model.requests[-1].last) == (1, "Found.")


def test_cancelling_the_session_cancels_an_async_function(model):
    async def main():
        cancelled = asyncio.Event()

        @tool
        async def pay(invoice: int):
            try:
                await client.cancel("job", wait=False)
                await asyncio.Future()
            finally:
                cancelled.set()

        async with AsyncClient(Agent("agent", model=model.settings, tools=[pay])) as client:
            return (await client.run("Go.", id="job")).status, cancelled.is_set()

    assert asyncio.run(main()) == ("cancelled", True)


def abandon_elsewhere(server, pay):
    """Is sent the call and leaves, as a client on another machine might."""
    with server.attend(pay.declaration()) as events:
        next_data(events, "run")


def test_an_attempt_on_another_machine_has_until_its_timeout(server, remote_for, model):
    bank = Bank()

    def check_then_act_elsewhere(invoice: int):
        verdict = bank.check(invoice)
        bank.paid.append(current_call().id)
        return verdict

    pay = tool(bank.pay, check=check_then_act_elsewhere, timeout=3)
    client = remote_for(pay)
    abandon_elsewhere(server, pay)

    assert client.resume("job").answer == "Done."
    assert (bank.attempts, model.requests[-1].last) == ([], "Found.")


def test_an_attempt_that_ended_on_this_machine_is_not_waited_for(remote_for):
    bank = Bank(before=interrupt)
    client = remote_for(tool(bank.pay, check=bank.check, timeout=HOUR))
    with pytest.raises(KeyboardInterrupt):
        client.run("Go.", id="job")

    assert client.resume("job").answer == "Done."
    assert (len(bank.paid), bank.checks) == (1, 1)


def test_an_earlier_run_cannot_start_a_call_that_a_later_one_has_cleared():
    hold = Attempts.here().try_to_hold("call")
    hold.reserve_for(b"later...")
    hold.note_attempt()
    hold.release()

    hold = Attempts.here().try_to_hold("call")
    assert (hold.admits(b"earlier."), hold.admits(b"later...")) == (False, True)
    hold.release()


def test_a_run_whose_server_is_told_to_stop_raises(server, remote_for):
    def stop_the_server():
        server.process.terminate()
        until(lambda: server.request("GET", "/healthz").status != 200, "the drain", interval=0)

    bank = Bank(after=stop_the_server)

    with pytest.raises(UnavailableError):
        remote_for(tool(bank.pay)).run("Go.", id="job")

    assert len(bank.paid) == 1


def test_a_session_that_is_running_elsewhere_is_refused(client_for, monkeypatch):
    monkeypatch.setattr(async_client, "HANDOVER_SECONDS", 0)

    def run_it_too():
        with pytest.raises(ConflictError, match="busy"):
            second.run("Go.", id="job")

    bank = Bank(before=run_it_too)
    first, second = client_for(tool(bank.pay)), client_for(tool(bank.pay))

    assert (first.run("Go.", id="job").answer, len(bank.paid)) == ("Done.", 1)


PROGRAM = """
import os, sys, perdure

@perdure.tool(check=lambda invoice: "Found.")
def pay(invoice: int):
    print(flush=True)
    os.read(0, 1)

with perdure.Client(perdure.Agent.from_file(sys.argv[1], tools=[pay])) as client:
    if os.fork() == 0:
        os.read(0, 1)
        os._exit(0)
    print(client.run("Go.", id="job").answer)
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=lambda each: each.name)
def test_a_killed_program_takes_its_server_along_and_resumes(machine, model, ending):
    command = [sys.executable, machine.write("main.py", PROGRAM), machine.agent()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"\n"
        first.send_signal(ending)
        assert first.wait(PATIENCE) != 0

        # The forked child of the first is still there.
        second = subprocess.run(
            command, input=b"", capture_output=True, timeout=PATIENCE, check=False
        )

    assert (second.stdout, second.stderr, model.requests[-1].last) == (b"Done.\n", b"", "Found.")


def test_a_private_server_that_died_is_started_again_on_its_store(model, monkeypatch, tmp_path):
    def kill_server():
        process = client._client._server._process
        process.kill()
        process.wait()

    bank = Bank(after=kill_server)
    agent = Agent("agent", model=model.settings, tools=[tool(bank.pay, check=bank.check)])
    with Client(agent, store="relative") as client:
        with pytest.raises(UnavailableError):
            client.run("Go.", id="job")
        monkeypatch.chdir(tmp_path)

        assert (client.resume("job").answer, len(bank.paid)) == ("Done.", 1)
