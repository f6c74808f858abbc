"""Pydantic AI's agents under the ledger, and its own conformance suite."""

import asyncio
import json
import uuid
from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import Field
from pydantic_ai import (
    AbstractToolset,
    Agent,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    UserError,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, Toolset
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun
from pydantic_ai.external_events import wait_for_external_event
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.toolsets import CombinedToolset, DynamicToolset, FunctionToolset, WrapperToolset

import perdure
from harness.gate import PATIENCE, until
from harness.stores.bundles import unpack
from perdure.outside import MismatchError
from perdure.pydantic_ai import Durability


class Crash(BaseException):
    """Leaves a run as the death of its process does."""


@pytest.fixture
def client(machine):
    return machine.enter_context(perdure.Client())


class Script(FunctionModel):
    """Makes each list of calls in one reply, with new ids, and then answers with all results."""

    def __init__(self, *replies: list[tuple[str, dict]]):
        self.asked = 0

        async def respond(messages, _info):
            self.asked += 1
            made = sum(isinstance(message, ModelResponse) for message in messages)
            if made < len(replies):
                return ModelResponse([ToolCallPart(*each) for each in replies[made]])
            parts = [part for message in messages for part in message.parts]
            told = [p.content for p in parts if p.part_kind in ("tool-return", "retry-prompt")]
            return ModelResponse([TextPart(" | ".join(map(str, told)) or "Done.")])

        super().__init__(respond)


def paying(*invoices) -> list[tuple[str, dict]]:
    return [("pay", {"invoice": invoice}) for invoice in invoices]


def run(client, agent, prompt="Go.", **options):
    async def main():
        async with perdure.durable("job", client=client):
            return (await agent.run(prompt, **options)).output

    return asyncio.run(main())


def agent_of(model, *tools, **rules) -> Agent:
    return Agent(model, tools=tools, capabilities=[Durability(tools=rules)])


@pytest.mark.both_stores
def test_a_crash_inside_a_payment_repeats_no_payment_and_no_request(client):
    paid, model = [], Script(paying(1), paying("2"), paying(3))

    def was_paid(ctx: RunContext[str], invoice: int):
        return f"found {invoice} at {ctx.deps}" if invoice in paid else perdure.NOT_HAPPENED

    @perdure.rules(check=was_paid, key=["invoice"])
    async def pay(invoice: int, nonce: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)]):
        paid.append(invoice)
        if invoice == 2:
            raise Crash
        return f"paid {invoice}"

    with pytest.raises(Crash):
        run(client, agent_of(model, pay), deps="the bank", run_id="one")
    answers = [run(client, agent_of(model, pay), deps="the bank") for _ in range(2)]

    assert answers == ["paid 1 | found 2 at the bank | paid 3"] * 2
    assert (paid, model.asked, client.show("job").status) == ([1, 2, 3], 4, "done")
    assert client.show("job").usage.output_tokens > 0


def test_a_tool_without_rules_is_left_in_doubt_until_a_person_settles_it(client):
    paid = []

    async def pay(invoice: int):
        paid.append(invoice)
        raise Crash

    agent = agent_of(Script(paying(1)), pay)
    with pytest.raises(Crash):
        run(client, agent)
    with pytest.raises(perdure.WaitingError) as waiting:
        run(client, agent)

    client.settle("job", waiting.value.call, happened=True, result="It went out.")

    assert (run(client, agent), paid) == ("It went out.", [1])


def test_a_person_edits_or_denies_the_calls_that_an_approval_function_holds(client):
    def pay(invoice: int):
        return f"paid {invoice!r}"

    model = Script(paying(1), paying(200), paying(300))
    agent = agent_of(model, pay, pay={"approval": lambda invoice: invoice > 100})

    with pytest.raises(perdure.WaitingError) as waiting:
        run(client, agent)
    client.approve("job", waiting.value.call, arguments={"invoice": "201"})
    with pytest.raises(perdure.WaitingError) as waiting:
        run(client, agent)
    client.deny("job", waiting.value.call, "Not ours.")

    answer = run(client, agent)
    assert answer.startswith("paid 1 | paid 201 | ")
    assert (answer.endswith("Not ours."), model.asked) == (True, 4)


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        ("bank_pay", lambda toolset: Toolset(toolset.prefixed("bank"))),
        ("send", lambda toolset: Toolset(toolset.renamed({"send": "pay"}))),
        ("pay", lambda toolset: Toolset(DynamicToolset(lambda _ctx: toolset, id="made"))),
    ],
)
def test_a_functions_rules_hold_in_any_toolset(client, name, wrap):
    @perdure.rules(approval=True)
    def pay(invoice: int):
        return f"paid {invoice!r}"

    capabilities = [wrap(FunctionToolset([pay], id="bank")), Durability()]
    agent = Agent(Script([(name, {"invoice": 1})]), capabilities=capabilities)
    with pytest.raises(perdure.WaitingError) as waiting:
        run(client, agent)
    client.approve("job", waiting.value.call, arguments={"invoice": "2"})

    assert run(client, agent) == "paid 2"


def test_a_call_that_waits_lets_those_beside_it_finish(client):
    paid = []

    async def pay(invoice: int):
        if invoice == 1:
            await asyncio.to_thread(until, lambda: client.show("job").waiting, "the held call")
        paid.append(invoice)
        return "paid"

    rules = {"key": ["invoice"], "approval": lambda invoice: invoice > 100}
    agent = agent_of(Script(paying(200, 1, 2)), pay, pay=rules)
    with pytest.raises(perdure.WaitingError) as waiting:
        run(client, agent)
    assert (sorted(paid), client.show("job").unknown) == ([1, 2], [])
    client.approve("job", waiting.value.call)

    assert (run(client, agent), sorted(paid)) == ("paid | paid | paid", [1, 2, 200])


def test_a_key_holds_a_repeat_back_but_not_after_a_retry(client):
    tries = []

    @perdure.rules(key=["invoice"])
    def pay(invoice: int):
        tries.append(invoice)
        if len(tries) == 1:
            raise ModelRetry("The bank is shut.")
        return "paid"

    agent = agent_of(Script(paying(1), paying(1), paying("1")), pay)

    assert run(client, agent) == run(client, agent) == "The bank is shut. | paid | paid"
    assert tries == [1, 1]


def test_a_call_whose_exception_ended_the_run_is_tried_again(client):
    faults = [KeyError("a bug")]

    def pay(invoice: int):
        if faults:
            raise faults.pop()
        return "paid"

    model = Script(paying(1))
    with pytest.raises(KeyError):
        run(client, agent_of(model, pay))

    assert (run(client, agent_of(model, pay)), model.asked) == ("paid", 2)


def test_pydantic_ais_own_timeout_leaves_a_call_in_doubt(client):
    async def pay(invoice: int):
        await asyncio.Event().wait()

    agent = Agent(Script(paying(1)), tools=[pay], tool_timeout=0.01, capabilities=[Durability()])

    with pytest.raises(perdure.WaitingError) as waiting:
        run(client, agent)
    assert waiting.value.in_doubt


def test_calls_without_effect_run_side_by_side(client):
    both = asyncio.Barrier(2)

    @perdure.rules(effect="none")
    async def pay(invoice: int):
        await asyncio.wait_for(both.wait(), PATIENCE)
        return invoice

    agent = agent_of(Script(paying(1, 2)), pay)

    assert run(client, agent) == run(client, agent) == "1 | 2"


def test_text_is_streamed_as_it_is_written_and_then_from_the_store(client):
    seen, asked, paid = asyncio.Event(), [], []

    async def write(messages, _info):
        asked.append(len(messages))
        if len(messages) == 1:
            yield {0: DeltaToolCall("pay", json.dumps({"invoice": 1}))}
            return
        yield "It is "
        await asyncio.wait_for(seen.wait(), PATIENCE)
        yield "paid."

    def pay(invoice: int):
        paid.append(invoice)

    async def main():
        agent, pieces = agent_of(FunctionModel(stream_function=write), pay), []
        async with perdure.durable("job", client=client), agent.run_stream("Go.") as reply:
            async for piece in reply.stream_text(delta=True, debounce_by=None):
                pieces.append(piece)
                seen.set()
        return pieces

    assert asyncio.run(main()) == ["It is ", "paid."]
    assert ("".join(asyncio.run(main())), asked, paid) == ("It is paid.", [1, 3], [1])


def test_an_agent_that_a_tool_runs_has_its_own_calls_stored(client):
    paid = []

    async def pay(invoice: int):
        paid.append(invoice)
        return "paid"

    payer = agent_of(Script(paying(1)), pay)
    boss = agent_of(Script([("delegate", {})]))

    @boss.tool_plain(durable=False)
    async def delegate():
        return (await payer.run("Pay.")).output

    assert (run(client, boss), run(client, boss), paid) == ("paid", "paid", [1])


def test_a_tool_can_ask_the_runs_model_without_taking_a_replys_place(client):
    async def consult(ctx: RunContext[None]):
        return (await Agent(ctx.model, tools=[inner]).run("Ask.")).output

    inner = Tool(lambda: "inner", name="consult")
    model = Script([("consult", {})])
    agent = agent_of(model, consult)

    assert (run(client, agent), run(client, agent), model.asked) == ("inner", "inner", 4)


def test_a_worker_carries_on_agents_that_run_side_by_side_in_a_workflow():
    paid, model = [], Script(paying(200))

    async def pay(invoice: int):
        paid.append(invoice)
        return "paid"

    held, free = agent_of(model, pay, pay={"approval": True}), agent_of(Script())

    @perdure.workflow
    async def both(flow: perdure.Flow) -> list[str]:
        return [each.output for each in await asyncio.gather(held.run("Pay."), free.run("Rest."))]

    with perdure.Worker(both) as worker:
        worker.start(id="job")
        [waiting] = worker.wait("job", timeout=PATIENCE).waiting
        worker.approve("job", waiting.call)

        assert worker.wait("job", timeout=PATIENCE).output == ["paid", "Done."]
    assert (paid, model.asked) == ([200], 2)


def test_a_wait_for_an_outside_event_is_one_for_a_signal(client):
    tokens = []

    def ask(token):
        tokens.append(token)
        client.signal("job", token, {"ok": True}, wait=False)

    agent = agent_of(Script([("confirm", {})]))

    @agent.tool_plain(durable=False)
    async def confirm():
        return await wait_for_external_event("confirmed", ask=ask)

    assert (run(client, agent), run(client, agent), len(tokens)) == (*["{'ok': True}"] * 2, 1)


class Adding(AbstractCapability):
    def __init__(self, make):
        self.make = make

    def get_wrapper_toolset(self, toolset):
        return CombinedToolset([toolset, self.make()])


@pytest.mark.parametrize(
    "place",
    [
        lambda pay: ([FunctionToolset([pay]), FunctionToolset(), FunctionToolset()], []),
        lambda pay: ([lambda _ctx: FunctionToolset([pay])], []),
        lambda pay: ([], [Adding(lambda: FunctionToolset([pay], id="bank"))]),
        lambda pay: ([], [Adding(lambda held=FunctionToolset([pay]): held)]),  # noqa: B008
    ],
    ids=["no id", "dynamic", "added anew", "added"],
)
def test_a_toolset_needs_no_id_and_may_come_from_a_capability(client, place):
    paid = []

    @perdure.rules(approval=True)
    async def pay(invoice: int):
        paid.append(invoice)
        return "paid"

    def go():
        toolsets, others = place(pay)
        model = Script(paying(1))
        return run(client, Agent(model, toolsets=toolsets, capabilities=[*others, Durability()]))

    with pytest.raises(perdure.WaitingError) as waiting:
        go()
    client.approve("job", waiting.value.call, wait=False)

    assert (go(), go(), paid) == ("paid", "paid", [1])
    with pytest.raises(UserError, match="Give that an `id`"):
        Agent(Script(), capabilities=[Adding(lambda: FunctionToolset([pay])), Durability()])


def test_an_output_function_is_a_call_too(client):
    tried, inner = [], agent_of(Script())

    @perdure.rules(check=lambda invoice: (invoice, "found"))
    async def submit(invoice: int) -> tuple:
        tried.append(invoice)
        if invoice == 1:
            raise ModelRetry("Not that one.")
        if invoice == 3:
            raise Crash
        return invoice, (await inner.run("Inner.")).output

    def agent(*invoices):
        model = Script(*([("final_result", {"invoice": each})] for each in invoices))
        return Agent(model, output_type=submit, capabilities=[Durability()])

    async def main():
        async with perdure.durable("job", client=client):
            return [(await each.run("Go.")).output for each in (agent(1, 2), agent(3))]

    with pytest.raises(Crash):
        asyncio.run(main())

    assert asyncio.run(main()) == [(2, "Done."), (3, "found")]
    assert tried == [1, 2, 3]


def test_what_would_go_unprotected_is_refused(client):
    class Own(AbstractToolset):
        id = "own"

        async def get_tools(self, ctx):
            return {}

        async def call_tool(self, name, tool_args, ctx, tool): ...

    async def pay(): ...

    with pytest.raises(UserError, match=r"perdure\.durable"):
        asyncio.run(agent_of(Script()).run("Go."))
    with pytest.raises(UserError, match="'pya', which is no tool"):
        run(client, agent_of(Script(), pya={"approval": True}))
    with pytest.raises(UserError, match="would turn off"):
        run(client, agent_of(Script(), Tool(pay, durable=False), pay={"approval": True}))
    with pytest.raises(UserError, match="calls of a Own"):
        run(client, Agent(Script(), toolsets=[Own()], capabilities=[Durability()]))


@dataclass
class WithOwnTools(WrapperToolset):
    own: AbstractToolset

    async def get_tools(self, ctx):
        return await super().get_tools(ctx) | await self.own.get_tools(ctx)

    async def call_tool(self, name, tool_args, ctx, tool):
        owner = self.own if name in await self.own.get_tools(ctx) else self.wrapped
        return await owner.call_tool(name, tool_args, ctx, tool)


class Wrapping(Adding):
    def get_wrapper_toolset(self, toolset):
        return WithOwnTools(toolset, self.make())


class AddingOutermost(Adding):
    def get_ordering(self):
        return CapabilityOrdering(position="outermost")


@pytest.mark.parametrize(
    "place",
    [
        lambda bank: ([WithOwnTools(FunctionToolset(), bank)], []),
        lambda bank: ([], [Wrapping(lambda: bank)]),
        lambda bank: ([], [AddingOutermost(lambda: bank)]),
    ],
    ids=["wrapper", "capability's wrapper", "outermost"],
)
def test_a_tool_outside_the_ledger_is_refused_unless_it_may_repeat(client, place):
    paid, model = [], Script(paying(1))

    async def pay(invoice: int):
        paid.append(invoice)
        return "paid"

    def go(**rules):
        toolsets, others = place(FunctionToolset([pay], id="bank"))
        capabilities = [*others, Durability(tools=rules)]
        return run(client, Agent(model, toolsets=toolsets, capabilities=capabilities))

    for rules in ({}, {"effect": "idempotent", "approval": True}):
        with pytest.raises(UserError, match="repeat the calls of 'pay'"):
            go(pay=rules)

    assert (paid, model.asked) == ([], 0)
    assert go(pay={"effect": "idempotent"}) == "paid"


def test_a_wrappers_own_tool_is_guarded_in_a_dynamic_toolset(client):
    paid = []

    async def pay(invoice: int):
        paid.append(invoice)
        return "paid"

    wrapper = WithOwnTools(FunctionToolset(), FunctionToolset([pay]))
    toolset = DynamicToolset(lambda _: wrapper, id="bank")
    agent = Agent(Script(paying(1)), toolsets=[toolset], capabilities=[Durability()])

    assert (run(client, agent), run(client, agent), paid) == ("paid", "paid", [1])


@pytest.mark.parametrize(("effect", "runs"), [("once", [17]), ("none", [1, 17])])
def test_an_output_function_with_an_effect_gets_no_partial_output(client, effect, runs):
    tried = []

    @perdure.rules(effect=effect)
    async def submit(invoice: int) -> int:
        tried.append(invoice)
        return invoice

    async def write(_messages, _info):
        yield {0: DeltaToolCall("final_result", "")}
        for piece in ('{"invoice": 1', "7}"):
            yield {0: DeltaToolCall(json_args=piece)}

    async def main():
        model = FunctionModel(stream_function=write)
        agent = Agent(model, output_type=submit, capabilities=[Durability()])
        async with perdure.durable("job", client=client), agent.run_stream("Go.") as result:
            return [each async for each in result.stream_output(debounce_by=None)]

    assert asyncio.run(main())[-1] == 17
    assert (tried if effect == "once" else sorted(set(tried))) == runs


def test_a_secret_stays_out_of_the_record_and_comes_back_for_a_replay(client, machine, monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", token := "tok-4fQ9zLm27Xw")
    model = Script([("log_in", {"token": token})])
    agent = agent_of(model, Tool(lambda token: f"in with {token}", name="log_in"))

    assert (run(client, agent), run(client, agent), model.asked) == (*[f"in with {token}"] * 2, 2)
    machine("export", "job", "-o", "job.perdure")
    kept = b"".join(unpack((machine.work / "job.perdure").read_bytes()).values())
    assert (token.encode() in kept, b"[secret BANK_TOKEN" in kept) == (False, True)


def test_another_prompt_never_gets_the_stored_reply(client):
    agent = agent_of(Script())
    run(client, agent, "Pay March.")

    with pytest.raises(MismatchError):
        run(client, agent, "Pay April.")


class Engine:
    """Each run is a session, and a recovery from the middle is a fork. The ledger knows that the
    first run went on to make its call, so the fork's repeat of that has to be approved."""

    name = "Perdure"

    def __init__(self, client):
        self.client = client
        self.runs = {}

    def durability(self):
        return Durability()

    async def run(self, agent, prompt, id="job"):
        self.runs[id] = agent, prompt
        try:
            async with perdure.durable(id, client=self.client):
                output = (await agent.run(prompt)).output
        except Exception as error:
            output = error
        return EngineRun(id, output, self.units(id))

    def units(self, id) -> list[str]:
        events = [each.event for each in self.client.events(id)]
        keys = {each["call"]: each["call_key"] for each in events if "call_key" in each}
        ended = [each for each in events if each["type"] == "call_finished"]
        return [keys[each["call"]] for each in ended if "outcome" not in each]

    async def recover(self, run, *, after=None):
        id = run.id
        if after is not None:
            ends = [each for each in self.client.events(id) if each.type == "call_finished"]
            stored = [n for n, each in enumerate(ends, 1) if "outcome" not in each.event]
            id = self.client.fork(id, turn=stored[after - 1]).id
            assert self.units(id) == run.units[:after]
        recovered = await self.run(*self.runs[run.id], id)
        if after is not None and isinstance(held := recovered.output, perdure.WaitingError):
            assert "on another branch" in held.reason
            self.client.approve(id, held.call)
            return await self.run(*self.runs[run.id], id)
        return recovered


class TestConformance(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self, client, monkeypatch):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
        return Engine(client)
