"""Workflows in Python: replay, changed code, waits, and kills."""

import asyncio
import collections
import dataclasses
import datetime
import decimal
import enum
import random
import signal
import subprocess
import sys
import threading
import zoneinfo
from typing import NamedTuple

import pytest
from pydantic import BaseModel

import perdure
from harness import call, until
from harness.gate import PATIENCE
from perdure import Agent, Flow, Worker, tool, values, workflow
from perdure.outside import current_program


def wait(worker: Worker, id: str = "job") -> perdure.Session:
    return worker.wait(id, timeout=PATIENCE)


def run(worker: Worker, name: str, **variables) -> perdure.Session:
    worker.start(agent=name, id="job", variables=variables)
    return wait(worker)


def until_it_is(worker: Worker, status: str) -> perdure.Session:
    return until(lambda: (s := worker.show("job")).status == status and s, status)


def replayed(worker: Worker, name: str) -> perdure.Session:
    """Runs a workflow that waits for "go", so that its code runs a second time."""
    worker.start(agent=name, id="job")
    assert until_it_is(worker, "waiting").awaits == ["go"]
    worker.signal("job", "go")
    return wait(worker)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(key=["invoice"])
    def pay(invoice: int) -> str:
        paid.append(invoice)
        return f"paid {invoice}"

    return pay


class Colour(enum.Enum):
    RED = 1


class Point(NamedTuple):
    x: int


@dataclasses.dataclass(frozen=True, slots=True)
class Line:
    price: decimal.Decimal


class Receipt(BaseModel):
    lines: list[Line]
    note: object = None


class Plain:
    def __init__(self, number):
        self.number = number


class DeclinedError(Exception):
    def __init__(self, code: int, *, card: str):
        super().__init__(f"{card} was declined with {code}")
        self.code = code


OSLO = datetime.datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo"))


@pytest.mark.parametrize(
    "value",
    [
        *(None, "17", "", 2**80, -0.0, float("inf"), b"\xff", "\ud800", (1, [2, {3}]), OSLO),
        *({1: "a", "1": "b"}, {"$": "tuple", "value": []}, collections.Counter("aab")),
        *(Colour.RED, Point(1), Receipt(lines=[Line(decimal.Decimal("1.10"))], note=(1,))),
    ],
    ids=ascii,
)
def test_a_value_comes_back_with_its_types(value):
    assert repr(values.decode(values.encode(value).encode().decode())) == repr(value)


def test_a_stored_value_calls_no_constructor_and_one_that_cannot_be_kept_says_so():
    assert vars(values.decode(values.encode(Plain((1,))))) == {"number": (1,)}
    with pytest.raises(values.MissingClassError):
        values.decode('{"$": "subprocess:Popen", "value": {"args": "true"}}')
    with pytest.raises(TypeError, match="a lock cannot be stored"):
        values.decode(values.encode(threading.Lock()))


@pytest.mark.parametrize(
    "error", [KeyError("a"), FileNotFoundError(2, "Gone", "x"), DeclinedError(51, card="V\nisa")]
)
def test_an_error_comes_back_as_it_was(error):
    again = values.decode_error(values.encode_error(error))

    assert (type(again), str(again), vars(again)) == (type(error), str(error), vars(error))


@pytest.mark.both_stores
def test_results_and_errors_are_the_same_when_the_code_runs_again():
    seen, ran = [], []

    def fetch(day: datetime.date):
        ran.append(day)
        return Receipt(lines=[Line(decimal.Decimal(day.day))]), {day}

    async def charge():
        ran.append("charge")
        raise DeclinedError(51, card="Visa")

    @workflow
    async def typed(flow: Flow):
        seen.append(await flow.call(fetch, datetime.date(2027, 1, 2)))
        try:
            await flow.call(charge)
        except DeclinedError as error:
            seen.append((str(error), error.code))
        await flow.wait_for("go")
        return seen[-2]

    with Worker(typed) as worker:
        output = replayed(worker, "typed").output

    day = datetime.date(2027, 1, 2)
    assert output == (Receipt(lines=[Line(decimal.Decimal(2))]), {day})
    assert seen == [output, ("Visa was declined with 51", 51)] * 2
    assert ran == [day, "charge"]


def test_each_branch_gets_its_own_results_in_whatever_order_they_come():
    tickets, runs = iter(range(100)), []

    @tool
    def take_ticket() -> int:
        return next(tickets)

    @workflow
    async def branches(flow: Flow):
        async def branch(number: int):
            for _ in range(number if runs else 50 - 10 * number):  # Another order the second time.
                await asyncio.sleep(0)
            first = await flow.call(take_ticket)
            return [first, *await asyncio.gather(flow.call(take_ticket), flow.call(take_ticket))]

        runs.append(await asyncio.gather(*map(branch, range(4))))
        await flow.wait_for("go")

    with Worker(branches) as worker:
        assert replayed(worker, "branches").status == "done"

    assert runs[0] == runs[1]
    assert sorted(each for branch in runs[0] for each in branch) == list(range(12))


def test_calls_with_effects_run_side_by_side():
    together = threading.Barrier(3, timeout=PATIENCE)

    def send(to: int) -> int:
        together.wait()
        return to

    @workflow
    async def fan(flow: Flow):
        return await asyncio.gather(*(flow.call(send, to) for to in range(3)))

    with Worker(fan) as worker:
        assert run(worker, "fan").output == [0, 1, 2]


def test_a_race_has_the_same_winner_again_and_its_loser_takes_no_signal():
    winners = []

    @workflow
    async def race(flow: Flow):
        tasks = [asyncio.create_task(each) for each in (flow.wait_for("go"), flow.sleep(0.01))]
        done, [loser] = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        loser.cancel()
        winners.append(tasks.index(done.pop()))
        await flow.wait_for("go")

    with Worker(race) as worker:
        assert replayed(worker, "race").status == "done"

    assert winners == [1, 1]


@pytest.mark.parametrize(
    ("invoices", "in_branches", "reason"),
    [
        ([1, 3], False, """key '2' it called pay {"invoice":2}, and now calls pay {"invoice":3}"""),
        ([0, 1, 2], False, "key '1' it called pay"),
        ([1, 2], True, "key '1' it called pay, and now does not"),
        (None, False, "key '1' it called pay, and now does not"),
    ],
)
def test_changed_code_stops_and_goes_on_once_it_is_put_right(
    pay, paid, invoices, in_branches, reason
):
    def version(invoices, in_branches=False):
        @workflow
        async def nightly(flow: Flow):
            if invoices is None:
                return None
            try:
                calls = (flow.call(pay, invoice) for invoice in invoices)
                got = await asyncio.gather(*calls) if in_branches else [await c for c in calls]
            except Exception:  # It must not be told, or it would go on.
                got = await flow.call(pay, 99)
            await flow.wait_for("go")
            return got

        return Worker(nightly)

    with version([1, 2]) as worker:
        worker.start(id="job")
        until_it_is(worker, "waiting")
    with version(invoices, in_branches) as worker:
        worker.signal("job", "go")
        assert reason in until_it_is(worker, "failed").reason
    with version([1, 2]) as worker:
        assert worker.resume("job").output == ["paid 1", "paid 2"]
    assert paid == [1, 2]


def test_a_failure_leaves_the_timers_of_other_branches_as_they_are():
    is_broken = True

    @workflow
    async def patient(flow: Flow):
        nap = asyncio.create_task(flow.sleep(3600))
        await flow.wait_for("go")
        await flow.sleep(0.05)
        assert not is_broken
        await nap

    with Worker(patient) as worker:
        worker.start(id="job")
        wake_at = until_it_is(worker, "waiting").wake_at
        worker.signal("job", "go")
        assert wait(worker).status == "failed"
        is_broken = False
        worker.restart("job")
        assert until_it_is(worker, "sleeping").wake_at == wake_at


def test_a_users_token_neither_starts_a_workflow_nor_changes_its_variables():
    @workflow
    async def payout(flow: Flow, amount: int):
        await flow.wait_for("go")

    with Worker(payout) as worker:
        worker.start(id="job", variables={"amount": 1, "user": "ada"})
        until_it_is(worker, "waiting")
        url = worker.inspector_url().partition("/#")[0]
        with perdure.Client(url=url, token=worker.create_token("ada")) as hers:
            with pytest.raises(perdure.NotFoundError):
                hers.start(agent="payout", variables={"amount": 99})
            with pytest.raises(perdure.NotAllowedError):
                hers.restart("job", variables={"amount": 99})
            hers.signal("job", "go")
        assert wait(worker).status == "done"


def test_a_long_wait_leaves_memory_and_makes_no_call_on_its_way_out(pay, paid):
    left = threading.Event()

    @workflow
    async def patient(flow: Flow):
        few = asyncio.Semaphore(1)

        async def nap():
            async with few:
                await flow.sleep(datetime.timedelta(days=1))

        try:
            await asyncio.gather(nap(), nap())
        finally:
            left.set()
            await flow.call(pay, 1)

    with Worker(patient) as worker:
        worker.start(id="job")
        assert until_it_is(worker, "sleeping").wake_at
        assert left.wait(PATIENCE)
        assert worker.cancel("job").status == "cancelled"
    assert paid == []


def test_a_replay_misses_neither_the_calls_nor_the_tasks_inside_an_adapters_call(pay, paid):
    @workflow
    async def nested(flow: Flow):
        program = current_program()

        async def outer(_arguments) -> str:
            await asyncio.gather(flow.call(pay, 1), flow.sleep(0))
            return await program.call("inner", "inner", {}, lambda _: program.next_key("inner"))

        inner = await program.call(program.next_key("outer"), "outer", {}, outer)
        await asyncio.gather(flow.call(pay, 2))
        async with program.reply("reply") as reply:
            if reply.stored is None:
                reply.keep(await asyncio.create_task(asyncio.sleep(0, "Hello.")))
        await asyncio.gather(flow.call(pay, 3))
        await flow.wait_for("go")
        return bool(inner)

    with Worker(nested) as worker:
        session = replayed(worker, "nested")

    assert (session.reason, session.output, paid) == (None, True, [1, 2, 3])


def test_an_asyncio_timeout_fires_and_does_not_take_its_time_again(pay, paid):
    lengths = iter([0.3, 3600])

    @workflow
    async def impatient(flow: Flow):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(next(lengths)):
                await asyncio.gather(flow.wait_for("never"))
        await flow.call(pay, 1)
        await flow.wait_for("go")

    with Worker(impatient) as worker:
        assert replayed(worker, "impatient").status == "done"
    assert paid == [1]


def test_an_approval_inside_an_agent_takes_effect_while_the_workflow_is_busy(model):
    @tool(approval=True)
    def pay(invoice: int) -> str:
        return "ok"

    clerk = Agent("clerk", model=model.settings, tools=[pay])
    model.replies(call("pay", invoice=7), "Paid.")

    @workflow
    async def busy(flow: Flow):
        other = asyncio.create_task(asyncio.sleep(3600))
        answer = await flow.run(clerk, "Pay invoice 7.")
        other.cancel()
        return answer

    with Worker(clerk, busy) as worker:
        worker.start(agent="busy", id="job")
        until(lambda: any(e.type == "call_paused" for e in worker.events("job")), "the pause")
        worker.approve("job", worker.show("job").waiting[0].call, wait=False)

        assert wait(worker).output == "Paid."


def test_it_stays_while_a_branch_is_busy_with_something_else(pay, paid):
    @workflow
    async def mixed(flow: Flow):
        waiting = asyncio.create_task(flow.wait_for("go"))
        await asyncio.sleep(0.2)
        await flow.call(pay, 1)
        await waiting

    with Worker(mixed) as worker:
        worker.start(id="job")
        until_it_is(worker, "waiting")
    assert paid == [1]


@pytest.mark.both_stores
def test_a_worker_carries_it_on_after_a_timer_an_approval_and_a_signal():
    @tool(approval=lambda amount: amount > 100)
    def refund(ctx: perdure.Context[str], amount: float) -> str:
        return f"{amount} from {ctx.deps}"

    @workflow(deps=lambda user: f"the shop of {user}")
    async def nightly(flow: Flow, day: datetime.date):
        with pytest.raises(TimeoutError):
            await flow.wait_for("never", deadline=0.3)
        refunds = [await flow.call(refund, amount=amount) for amount in (5, 500)]
        with pytest.raises(perdure.CallFailedError, match="Too much"):
            await flow.call(refund, amount=5000)
        return day, refunds, await flow.wait_for("confirmed")

    with Worker(nightly) as worker:
        with pytest.raises(perdure.BadInputError, match="day"):
            worker.start(variables={"day": "soon"})
        [held] = run(worker, "nightly", day="2027-01-02", user="ada").waiting
        worker.signal("job", "confirmed", {"$": "tuple", "value": []})
    with Worker(nightly) as worker:
        worker.approve("job", held.call, arguments={"amount": 400})
        worker.deny("job", wait(worker).waiting[0].call, "Too much.")

        assert wait(worker).output == (
            datetime.date(2027, 1, 2),
            ["5.0 from the shop of ada", "400.0 from the shop of ada"],
            {"$": "tuple", "value": []},
        )


def test_a_workflow_that_is_costly_to_replay_stays_through_a_short_wait(monkeypatch):
    monkeypatch.setattr("perdure.flow.STAY_PER_CALL", PATIENCE)
    runs = []

    @workflow
    async def long(flow: Flow):
        runs.append(flow.id)
        with pytest.raises(TimeoutError):
            await flow.wait_for("never", deadline=0.3)

    with Worker(long) as worker:
        assert run(worker, "long").status == "done"
    assert runs == ["job"]


def test_a_person_settles_doubt_and_the_result_has_the_tools_type():
    @tool(timeout=0.01, key=["day"])
    def book(day: int) -> datetime.date:
        raise perdure.OutcomeUnknownError

    @workflow
    async def booking(flow: Flow):
        return await flow.call(book, 2)

    with Worker(booking) as worker:
        [doubt] = run(worker, "booking").unknown
        worker.settle("job", doubt.call, happened=True, result='"2027-01-02"')

        assert wait(worker).output == datetime.date(2027, 1, 2)


def test_an_agent_runs_as_a_subagent_with_its_functions_and_its_answers_type(model, paid):
    class Verdict(BaseModel):
        paid: bool

    @tool(approval=True)
    def pay(invoice: int) -> str:
        paid.append(invoice)
        return "ok"

    clerk = Agent("clerk", model=model.settings, tools=[pay], answer=Verdict)
    model.replies(call("pay", invoice=7), '{"paid": true}')

    @workflow
    async def delegate(flow: Flow):
        return await flow.run(clerk, "Pay invoice 7.")

    with Worker(clerk, delegate) as worker:
        [held] = run(worker, "delegate").waiting
        worker.approve("job", held.call)
        session = wait(worker)

    assert (session.output, paid) == (Verdict(paid=True), [7])
    assert session.usage.input_tokens > 0
    assert [child.agent for child in session.children] == ["clerk"]


def test_a_fork_and_an_import_go_on_from_their_record(pay, paid, tmp_path):
    @workflow
    async def twice(flow: Flow):
        return [await flow.call(pay, 1), await flow.wait_for("go")]

    with Worker(twice) as worker:
        worker.start(id="job")
        until_it_is(worker, "waiting")
        worker.fork("job", turn=1, new_id="fork")
        worker.signal("fork", "go", "here")
        assert worker.resume("fork").output == ["paid 1", "here"]
        worker.export_session("job", tmp_path / "job.perdure", move=True)
    with Worker(twice, store=tmp_path / "there") as worker:
        worker.import_session(tmp_path / "job.perdure")
        worker.signal("job", "go", "there")
        assert worker.resume("job").output == ["paid 1", "there"]
    assert paid == [1]


KILLED = """
import asyncio, os, signal, sys, time
from pathlib import Path
import perdure

bank, left = Path("bank"), int(sys.argv[1])

def maybe_die():
    global left
    if (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

def was_made(entry: str):
    return entry if entry in bank.read_text().split() else perdure.NOT_HAPPENED

@perdure.tool(check=was_made, timeout=2)
async def enter(entry: str) -> str:
    maybe_die()
    with bank.open("a") as file:
        file.write(entry + "\\n")
    maybe_die()
    return entry

@perdure.workflow
async def books(flow):
    async def branch(number):
        reserved = await flow.call(enter, f"reserve-{number}")
        await flow.sleep(0.001 * (left % 7))
        return await flow.call(enter, f"pay-{reserved}")
    return await asyncio.gather(*map(branch, range(4)))

with perdure.Worker(books) as worker:
    worker.start(id="job")
    print(*worker.wait("job").output)
"""


@pytest.mark.both_stores
def test_killed_at_random_it_makes_each_call_once(machine):
    script, bank = machine.write("books.py", KILLED), machine.work / "bank"
    bank.touch()
    chance, kills = random.Random(7), 0

    while True:
        command = [sys.executable, script, str(chance.randint(3, 8))]
        ended = subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE, check=False
        )
        if ended.returncode != -signal.SIGKILL:
            break
        kills += 1

    payments = [f"pay-reserve-{number}" for number in range(4)]
    assert ended.stdout.split() == payments, ended.stderr
    assert sorted(bank.read_text().split()) == payments + [f"reserve-{n}" for n in range(4)]
    assert kills >= 2


def test_show_has_the_calls_of_a_workflow_and_what_it_waits_for(machine, pay):
    @workflow
    async def nightly(flow: Flow) -> None:
        await asyncio.gather(flow.call(pay, 1), flow.call(pay, 2))
        await flow.wait_for("go", deadline=3600)

    with Worker(nightly) as worker:
        worker.start(agent="nightly", id="job")
        waiting = until_it_is(worker, "waiting")

    [wait_for] = waiting.activity
    assert (wait_for.tool, wait_for.until) == ("wait_for_event", waiting.wake_at)
    text = machine("show", "job").out
    assert "for go until" in text
    assert "  workspace " not in text
    assert text.count("succeeded") == 2
    advice = machine("signal", "job", "go")
    assert "worker" in advice.out + advice.err
    assert "perdure resume" not in text + advice.out + advice.err
