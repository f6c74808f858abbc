"""The layer that adapters use: calls under the caller's keys, run in the caller's own task."""

import asyncio
import contextvars
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import perdure
from harness.gate import PATIENCE
from perdure import CallFailedError, Client, MismatchError, ToolError, WaitingError, durable
from perdure.outside import current_program


@pytest.fixture
def client():
    with Client() as made:
        yield made


def never(_arguments):
    raise AssertionError("it ran again")


def test_a_call_runs_in_its_callers_task_and_is_then_stored(client):
    mine = contextvars.ContextVar("mine")

    async def pay(arguments):
        return f"{mine.get()} paid {arguments['n']} for {perdure.current_call().user}"

    async def main(run):
        mine.set("I")
        async with durable("job", client=client, user="ada") as program:
            assert current_program() is program
            calls = (program.call(f"k{n}", "pay", {"n": n}, run) for n in range(2))
            program.output = ", ".join(await asyncio.gather(*calls))
        assert current_program() is None
        return program.session.status, program.session.answer

    expected = "done", "I paid 0 for ada, I paid 1 for ada"
    assert [asyncio.run(main(pay)), asyncio.run(main(never))] == [expected] * 2
    with pytest.raises(MismatchError), durable("job", client=client, user="ada") as program:
        program.call_sync("k0", "pay", {"n": 5}, never)
    assert "under the key 'k0'" in client.show("job").reason


def test_threads_make_calls_side_by_side(client):
    together = threading.Barrier(3, timeout=PATIENCE)

    def pay(number: int) -> str:
        return program.call_sync(f"k{number}", "pay", {"n": number}, lambda _: str(together.wait()))

    with durable("job", client=client) as program, ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(pay, range(3))) == ["0", "1", "2"]


def test_a_failure_is_stored_unless_the_call_is_made_again(client):
    def refuse(_arguments):
        raise ToolError("No funds.")

    with durable("job", client=client) as program:
        with pytest.raises(ToolError):
            program.call_sync("k", "pay", {}, refuse)
        with pytest.raises(CallFailedError) as stored:
            program.call_sync("k", "pay", {}, never)
        assert (stored.value.output, stored.value.ran) == ("No funds.", True)
        assert program.call_sync("k", "pay", {}, lambda _: "paid", again=True) == "paid"


def test_a_reply_is_asked_for_until_it_has_come_whole(client):
    with durable("job", client=client) as program:
        with pytest.raises(ConnectionError), program.reply("r", "Hi.") as reply:
            raise ConnectionError
        with program.reply("r", "Hi.") as reply:
            assert reply.stored is None
            reply.keep("Hello.", input_tokens=9, output_tokens=2)
        with program.reply("r", "Hi.") as reply:
            assert reply.stored == "Hello."
        with pytest.raises(MismatchError), program.reply("r", "Bye."):
            pass
    assert program.session.usage.input_tokens == 9


def test_calls_that_need_approval_leave_the_session_waiting(client):
    rules = {"approval": lambda amount: amount > 100}

    async def main():
        async with durable("job", client=client) as program, asyncio.TaskGroup() as group:
            refunds = [
                group.create_task(program.call(f"k{n}", "refund", {"amount": n}, str, rules=rules))
                for n in (500, 600)
            ]
        return [each.result() for each in refunds]

    with pytest.raises(ExceptionGroup) as raised:
        asyncio.run(main())
    assert raised.group_contains(WaitingError)
    first, second = client.show("job").waiting
    client.approve("job", first.call, arguments={"amount": 400})
    client.approve("job", second.call)

    assert asyncio.run(main()) == ["{'amount': 400}", "{'amount': 600}"]


def test_a_call_whose_caller_was_cancelled_is_checked_before_it_runs_again(client):
    rules = {"check": lambda: "it was paid"}

    async def main():
        began = asyncio.Event()

        async def pay(_arguments):
            began.set()
            await asyncio.Future()

        async with durable("job", client=client) as program:
            paying = asyncio.create_task(program.call("k", "pay", {}, pay, rules=rules))
            await began.wait()
            paying.cancel()
            program.pause()
        async with program:
            return await program.call("k", "pay", {}, never, rules=rules)

    assert asyncio.run(main()) == "it was paid"


KILLED = """
import os, signal, perdure
from pathlib import Path

bank = Path("bank")

def pay(arguments):
    with bank.open("a") as file:
        file.write(f"{arguments['invoice']} ")
    if bank.read_text() == "1 2 ":
        os.kill(os.getpid(), signal.SIGKILL)
    return "paid"

def was_paid(invoice):
    return "paid" if str(invoice) in bank.read_text().split() else perdure.NOT_HAPPENED

with perdure.durable("job") as program:
    for invoice in (1, 2, 3):
        program.call_sync(str(invoice), "pay", {"invoice": invoice}, pay, rules={"check": was_paid})
"""


@pytest.mark.both_stores
def test_killed_in_the_second_payment_it_pays_1_2_3(machine):
    command = [sys.executable, machine.write("payer.py", KILLED)]

    endings = [subprocess.run(command, timeout=PATIENCE, check=False).returncode for _ in range(3)]

    assert endings == [-signal.SIGKILL, 0, 0]
    assert (machine.work / "bank").read_text() == "1 2 3 "
