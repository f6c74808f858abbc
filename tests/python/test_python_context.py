"""Dependencies, typed answers, approval functions, streams and fakes."""

import asyncio
import contextlib
import re
import threading
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import AsyncMock

import pytest
from pydantic import BaseModel, field_validator

import perdure
from harness import call
from harness.gate import PATIENCE
from perdure import Agent, AsyncClient, BadInputError, Context, tool
from perdure.errors import ADVICE


@dataclass
class Shop:
    customer: str | None
    refunds: list[float] = field(default_factory=list)


@tool(key=["order"], approval=lambda ctx, amount: sum(ctx.deps.refunds) + amount > 100)
def refund(ctx: Context[Shop], order: str, amount: float) -> str:
    ctx.progress(f"refunding {order}")
    ctx.deps.refunds.append(amount)
    return f"{amount:g} to {ctx.deps.customer} as {ctx.user} in {ctx.session}"


class Reply(BaseModel):
    text: str
    order: str

    @field_validator("order")
    @classmethod
    def is_ours(cls, order: str) -> str:
        if not order.startswith("A"):
            raise ValueError("our orders begin with A")
        return order


def paying(paid: list[int]):
    def pay(invoice: int) -> None:
        paid.append(invoice)

    return pay


def outputs(client, id="job") -> list[str]:
    return [each.event["output"] for each in client.events(id) if each.type == "call_finished"]


def test_dependencies_are_made_from_the_user_for_each_run(client_for, model):
    shops = []

    def open_shop(user):
        shops.append(Shop(user))
        return shops[-1]

    twice = call("refund", order="A1", amount=60) + call("refund", order="A2", amount=60)
    model.replies(twice, "Done.")
    first = client_for(refund, deps=open_shop)

    [waiting] = first.run("Go.", id="job", variables={"user": "ann"}).waiting
    first.approve("job", waiting.call)
    first.close()
    session = client_for(refund, deps=open_shop).resume("job")

    # The second call was judged by what the first had done.
    assert waiting.reason == "refund needs approval: its approval function says so"
    assert shops == [Shop("ann", [60]), Shop("ann", [60])]
    assert (session.output, model.requests[-1].last) == ("Done.", "60 to ann as ann in job")
    offered = {
        each["function"]["name"]: each["function"] for each in model.requests[0].json["tools"]
    }
    assert list(offered["refund"]["parameters"]["properties"]) == ["order", "amount"]


def test_dependencies_that_yield_are_closed_when_the_session_stops(client_for, model):
    closed = []

    def plain(user):
        yield Shop(user)
        closed.append("plain")

    @contextlib.asynccontextmanager
    async def managed(user):
        yield Shop(user)
        closed.append("managed")

    async def awaited(user):
        return Shop(user)

    model.always(lambda r: r.last if r.results else call("refund", order="A1", amount=1))

    for deps in (plain, managed, awaited):
        session = client_for(refund, deps=deps).run("Go.", variables={"user": "bob"})
        assert session.answer.startswith("1 to bob")
    assert closed == ["plain", "managed"]


def test_dependencies_that_raise_leave_nothing_in_doubt_and_are_tried_again(client_for, model):
    faults = [ConnectionResetError("no database")]

    def open_shop(user):
        if faults:
            raise faults.pop()
        return Shop(user)

    model.replies(*[call("refund", order="A1", amount=1)] * 2, "Done.")
    client = client_for(tool(refund.function, key=["order"]), deps=open_shop)

    assert client.run("Go.", id="job").status == "done"
    assert outputs(client) == ["ConnectionResetError: no database", "1 to None as None in job"]


@pytest.mark.parametrize(
    ("approval", "reason"),
    [(lambda invoice: 1 / 0, "raised ZeroDivisionError"), (lambda: None, "returned None")],
)
def test_an_approval_function_that_cannot_tell_asks_a_person(client_for, model, approval, reason):
    paid = []
    pay = tool(paying(paid), approval=approval)
    model.replies(call("pay", invoice=17), "Done.")
    client = client_for(pay)

    [waiting] = client.run("Go.", id="job").waiting
    assert (reason in waiting.reason, paid) == (True, [])

    client.approve("job", waiting.call)
    assert (client.resume("job").status, paid) == ("done", [17])


@pytest.mark.both_stores
def test_an_approval_is_decided_once_and_before_the_call_starts(client_for, model):
    verdicts, paid = [False, True, KeyboardInterrupt()], []

    async def needs_a_person():
        if isinstance(verdict := verdicts.pop(), BaseException):
            raise verdict
        return verdict

    pay = tool(paying(paid), approval=needs_a_person)
    model.replies(call("pay", invoice=17))
    client = client_for(pay)
    with pytest.raises(KeyboardInterrupt):
        client.run("Go.", id="job")

    session = client.resume("job")
    assert (len(session.waiting), session.unknown) == (1, [])

    # The function would now let it pass, and is not asked.
    assert (client.resume("job").waiting, paid, verdicts) == (session.waiting, [], [False])


def test_an_answer_that_its_type_rejects_goes_back_for_repair(client_for, model):
    model.replies(
        '{"text": "Hi."}', '{"text": "Hi.", "order": "B1"}', '{"text": "Hi.", "order": "A1"}'
    )
    client = client_for(answer=Reply)

    session = client.run("Go.", id="job")

    assert session.output == client.show("job").output == Reply(text="Hi.", order="A1")
    assert '"required":["text","order"]' in model.requests[0].messages[0]["content"]
    assert "answer.order: Value error, our orders begin with A" in model.requests[2].last


def test_an_answer_that_is_never_valid_fails_the_session(client_for, model):
    model.always('{"text": "Hi.", "order": "B1"}')

    session = client_for(answer=Reply).run("Go.")

    assert (session.status, session.output, len(model.requests)) == ("failed", None, 3)
    assert "our orders begin with A" in session.reason


@pytest.mark.parametrize("answer", [list[int], {"schema": {"type": "array"}}])
def test_an_answer_can_be_any_type_or_a_schema(client_for, model, answer):
    model.replies("```json\n[1, 2]\n```")

    assert client_for(answer=answer).run("Go.").output == [1, 2]


def test_a_stream_tells_of_text_calls_progress_and_decisions(client_for, model):
    small, large = call("refund", order="A1", amount=5), call("refund", order="A2", amount=500)
    model.replies(small, large, "Done.")
    client = client_for(refund, deps=Shop)

    started, progress, ended, decision, stopped = client.stream("Go.", id="job")

    assert started == perdure.CallStarted(started.call, "refund", {"order": "A1", "amount": 5})
    assert progress == perdure.Progress(started.call, "refunding A1")
    assert ended == perdure.CallEnded(started.call, "refund", "succeeded", outputs(client)[0])
    assert (type(decision), decision.arguments["amount"]) == (perdure.DecisionNeeded, 500)
    assert (stopped.session.status, bool(decision.version)) == ("waiting", True)

    client.deny("job", decision.call, version=decision.version)
    *updates, stopped = client.stream(id="job", resume=True)

    assert "".join(each.text for each in updates if isinstance(each, perdure.Text)) == "Done."
    assert stopped.session.output == "Done."


def test_an_async_stream_has_progress_while_the_call_runs(model):
    seen = threading.Event()

    @tool
    def work(ctx: Context[None]) -> bool:
        ctx.progress("half")
        return seen.wait(PATIENCE)

    async def main():
        async with AsyncClient(Agent("agent", model=model.settings, tools=[work])) as client:
            async for update in client.stream("Go."):
                if isinstance(update, perdure.Progress):
                    seen.set()
            with pytest.raises(perdure.NotFoundError):
                await anext(client.stream(id="absent", resume=True))
            return update.session.answer

    model.always(lambda request: request.last if request.results else call("work"))

    assert asyncio.run(main()) == "true"


def test_a_fake_takes_a_tools_place_under_its_rules(model):
    real = Agent("agent", model="not/for-tests", tools=[refund], deps=lambda _user: 1 / 0)
    model.replies(call("refund", order="A1", amount=5), call("refund", order="A2", amount=500))
    fake = AsyncMock(return_value="Faked.")

    with (
        refund.faked(fake),
        perdure.Client(real.replace(model=model.settings, deps=Shop)) as client,
    ):
        session = client.run("Go.")

    fake.assert_awaited_once_with(order="A1", amount=5)
    assert (model.requests[-1].last, len(session.waiting)) == ("Faked.", 1)
    assert refund(Context(Shop("ann")), "A1", 5).startswith("5 to ann")
    with refund.faked(lambda ctx, order: f"{order} for {ctx.user}"):
        assert refund(Context(None, user="ann"), "A1", 5) == "A1 for ann"


def test_the_real_check_does_not_run_for_a_fake(client_for, model):
    def lose():
        raise TimeoutError

    checked = []
    pay = tool(lambda: None, name="pay", check=lambda: checked.append(True), timeout=0.2)
    model.replies(call("pay"), "Done.")

    with pay.faked(lose):
        session = client_for(pay).run("Go.")

    assert (len(session.unknown), checked) == (1, [])


def test_errors_give_advice_in_pythons_terms(pytestconfig):
    agent = Agent("agent", model={"max_output_tokens": 100})
    with pytest.raises(BadInputError, match="give the Agent a `model`") as refusal:
        perdure.Client(agent).health()

    codes = Path(pytestconfig.rootpath, "support/error_codes.hpp").read_text()
    assert not re.search(r"--\w|/v1/|`perdure ", " ".join([str(refusal.value), *ADVICE.values()]))
    for code, advice in ADVICE.items():
        assert re.search(rf"^ +{code}\b", codes, re.MULTILINE)
        assert all(hasattr(AsyncClient, name) for name in re.findall(r"client\.(\w+)", advice))
