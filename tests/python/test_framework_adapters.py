"""What the adapters for LangGraph and for OpenAI's Agents SDK promise, through the real frameworks.

A call that waits for approval stops a run, so these tests use that to have a run go on from its
record. test_framework_kills.py has the crashes.
"""

import asyncio
import itertools
import threading
from typing import Annotated

import agents
import langsmith
import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from openai import AsyncOpenAI
from pydantic import BaseModel

import perdure
import perdure.langgraph
import perdure.openai_agents
from harness.gate import PATIENCE, until
from harness.models.chat_completions import call as any_call
from harness.models.chat_completions import error
from harness.stores.bundles import unpack

agents.set_tracing_disabled(True)
langsmith.configure(enabled=False)

WAITS = object()
QUESTION = {"messages": [{"role": "user", "content": "Go."}]}
THREAD = {"configurable": {"thread_id": "job"}, "metadata": {"run_id": "first"}}
NUMBERS = itertools.count()


def call(tool: str, **arguments):
    reply = any_call(tool, **arguments)
    reply.calls[0]["id"] = f"c{next(NUMBERS):08}"
    return reply


@pytest.fixture
def client(machine):
    return machine.enter_context(perdure.Client())


def graph_of(model, *tools, rules=None, **options):
    chat = ChatOpenAI(model="m", base_url=model.settings["base_url"], api_key="k", max_retries=0)
    options = {"checkpointer": perdure.langgraph.Checkpointer()} | options
    return create_agent(
        chat, tools, middleware=[perdure.langgraph.Durability(tools=rules)], **options
    )


def agent_of(model, *tools, name="agent", **options):
    client = AsyncOpenAI(base_url=model.settings["base_url"], api_key="k", max_retries=0)
    tools = [t if isinstance(t, agents.FunctionTool) else agents.function_tool(t) for t in tools]
    chat = agents.OpenAIChatCompletionsModel("m", client)
    return agents.Agent(name, model=chat, tools=tools, **options)


def run_graph(block, model, tools, rules, pieces):
    with block:
        result = graph_of(model, *tools, rules=rules).invoke(QUESTION, THREAD)
    return WAITS if "__interrupt__" in result else result["messages"][-1].content


async def stream_graph(block, model, tools, rules, pieces):
    graph = graph_of(model, *tools, rules=rules)
    async with block:
        async for message, _ in graph.astream(QUESTION, THREAD, stream_mode="messages"):
            pieces += [message.content] if isinstance(message, AIMessage) else []
        state = await graph.aget_state(THREAD)
    return WAITS if state.interrupts else state.values["messages"][-1].content


def run_agent(block, model, tools, rules, pieces):
    with block:
        runner = perdure.openai_agents.Durability(tools=rules)
        return runner.run_sync(agent_of(model, *tools), "Go.").final_output


async def stream_agent(block, model, tools, rules, pieces):
    async with block:
        runner = perdure.openai_agents.Durability(tools=rules)
        result = runner.run_streamed(agent_of(model, *tools), "Go.")
        async for event in result.stream_events():
            if getattr(getattr(event, "data", None), "type", "") == "response.output_text.delta":
                pieces.append(event.data.delta)
    return result.final_output


@pytest.fixture(params=[run_graph, stream_graph, run_agent, stream_agent])
def run(request, machine, client, model):
    """Runs the session "job" with these tools, and gives its answer or WAITS."""
    loop = machine.enter_context(asyncio.Runner())  # ChatOpenAI keeps its connections on one.

    def start(*tools, rules=None):
        block = perdure.durable("job", client=client)
        try:
            result = request.param(block, model, tools, rules, start.pieces)
            return loop.run(result) if start.streams else result
        except perdure.WaitingError:
            return WAITS

    start.pieces, start.streams = [], request.param in (stream_graph, stream_agent)
    return start


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(invoice: int) -> str:
        """Pay an invoice."""
        paid.append(invoice)
        return f"Paid {invoice}."

    return pay


def approve(client, **options):
    [waiting] = client.show("job").waiting
    client.approve("job", waiting.call, wait=False, **options)


def test_a_run_waits_for_approval_and_goes_on_with_no_reply_or_call_repeated(
    run, model, client, pay, paid
):
    model.replies(call("pay", invoice=1), call("pay", invoice=200), "All paid.")
    rules = {"pay": {"approval": lambda invoice: invoice > 100}}

    assert run(pay, rules=rules) is WAITS
    assert run(pay, rules=rules) is WAITS
    assert (client.show("job").status, paid) == ("waiting", [1])

    approve(client, arguments={"invoice": 20})
    assert run(pay, rules=rules) == "All paid."
    assert paid == [1, 20]
    assert model.requests[-1].results == ["Paid 1.", "Paid 20."]
    session = client.show("job")
    assert (session.status, session.usage.output_tokens) == ("done", 30)
    assert [piece for piece in run.pieces if piece] == (["All ", "paid."] if run.streams else [])


def test_a_secret_is_not_stored_and_the_run_goes_on_after_it_has_changed(
    run, model, client, machine, monkeypatch, pay
):
    monkeypatch.setenv("BANK_TOKEN", old := "tok-4fQ9zLm27Xw")

    def log_in(token: str) -> str:
        """Log in."""
        return f"In with {token}."

    tools, rules = (log_in, pay), {"pay": {"approval": True}}
    model.replies(call("log_in", token=old), call("pay", invoice=1), "Done.")
    assert run(*tools, rules=rules) is WAITS
    monkeypatch.setenv("BANK_TOKEN", "a-longer-tok-8Hh31kPq77Zz")
    approve(client)

    assert run(*tools, rules=rules) == "Done."
    assert model.requests[-1].results[0].startswith("In with [secret BANK_TOKEN as ")
    machine("export", "job", "-o", "job.perdure")
    kept = b"".join(unpack((machine.work / "job.perdure").read_bytes()).values())
    assert [part in kept for part in (b"zLm27Xw", b"8Hh31k", b"[secret BANK")] == [
        False,
        False,
        True,
    ]


def test_the_model_is_told_of_a_denial(run, model, client, pay, paid):
    model.replies(call("pay", invoice=1), "Not paid.")
    perdure.rules(approval=True)(pay)
    assert run(pay) is WAITS

    client.deny("job", client.show("job").waiting[0].call, "It is a fraud.", wait=False)

    assert run(pay) == "Not paid."
    assert paid == []
    assert "It is a fraud." in model.requests[-1].last


def test_calls_run_side_by_side_and_one_that_waits_lets_the_others_end(run, model, client, paid):
    both = threading.Barrier(2, timeout=PATIENCE)

    @perdure.rules(key=["invoice"], approval=lambda invoice: invoice == 3)
    def pay(invoice: int) -> str:
        """Pay an invoice."""
        if invoice < 3:
            both.wait()
        paid.append(invoice)
        return "Paid."

    model.replies(call("pay", invoice=3) + call("pay", invoice=1) + call("pay", invoice=2), "Done.")

    assert run(pay) is WAITS
    assert sorted(paid) == [1, 2]
    approve(client)
    assert run(pay) == "Done."
    assert model.requests[-1].results == ["Paid."] * 3
    assert sorted(paid) == [1, 2, 3]


def test_a_timeout_is_settled_by_the_check(run, model, paid):
    @perdure.rules(check=lambda invoice: "Found." if invoice in paid else perdure.NOT_HAPPENED)
    def pay(invoice: int) -> str:
        """Pay an invoice."""
        paid.append(invoice)
        raise perdure.OutcomeUnknownError("the bank has not answered")

    model.replies(call("pay", invoice=1), "Done.")

    assert run(pay) == "Done."
    assert (paid, model.requests[-1].results) == ([1], ["Found."])


def test_a_tool_without_rules_is_not_run_again_until_a_person_settles_it(run, model, client, paid):
    def pay(invoice: int) -> str:
        """Pay an invoice."""
        paid.append(invoice)
        raise perdure.OutcomeUnknownError("the bank has not answered")

    model.replies(call("pay", invoice=1), "Done.")
    assert run(pay) is WAITS
    assert run(pay) is WAITS

    [doubt] = client.show("job").unknown
    client.settle("job", doubt.call, happened=True, result="It went through.", wait=False)

    assert run(pay) == "Done."
    assert paid == [1]
    assert "It went through." in model.requests[-1].last


def test_a_key_answers_a_repeat_and_bad_arguments_are_no_effect(run, model, pay, paid):
    model.replies(
        call("pay", invoice="one"), call("pay", invoice=1), call("pay", invoice=1), "Done."
    )

    assert run(pay, rules={"pay": {"key": ["invoice"]}}) == "Done."
    assert paid == [1]
    assert "Paid 1." in model.requests[-1].last


def test_a_model_that_failed_is_asked_again_and_nothing_before_it(run, model, pay, paid):
    model.replies(call("pay", invoice=1), error(500, "down"), "Done.")
    with pytest.raises(Exception, match="down"):
        run(pay)

    assert run(pay) == "Done."
    assert (paid, len(model.requests)) == ([1], 3)


def test_rules_for_a_tool_that_is_not_there_are_refused(run, model, pay, paid):
    model.always(call("pay", invoice=1))
    with pytest.raises(ValueError, match="rules for 'pya'"):
        run(pay, rules={"pya": {"approval": True}})
    assert paid == []


def test_nothing_runs_unguarded(model, client, pay):
    with pytest.raises(RuntimeError, match=r"inside perdure\.durable"):
        perdure.openai_agents.Durability().run_sync(agent_of(model, pay), "Go.")
    saver = perdure.langgraph.Checkpointer(client=client)
    with pytest.raises(RuntimeError, match=r"inside perdure\.durable\('job'\)"):
        graph_of(model, pay, checkpointer=saver).invoke(QUESTION, THREAD)
    with perdure.durable("other", client=client):
        agent = agent_of(model).clone(tools=[agents.LocalShellTool(lambda _: "")])
        with pytest.raises(TypeError, match="cannot guard a LocalShellTool"):
            perdure.openai_agents.Durability().run_sync(agent, "Go.")
    with perdure.durable("job", client=client):
        with pytest.raises(RuntimeError, match=r"needs perdure\.langgraph\.Checkpointer"):
            graph_of(model, pay, checkpointer=None).invoke(QUESTION, THREAD)
        with pytest.raises(RuntimeError, match="durability='exit'"):
            graph_of(model, pay).invoke(QUESTION, THREAD, durability="exit")
    assert model.requests == []


def test_a_thread_has_many_runs_and_a_replay_repeats_no_call(model, client, pay, paid):
    model.replies(call("pay", invoice=1), "One.", call("pay", invoice=2), "Two.", "Again.")
    graph, thread = graph_of(model, pay), {"configurable": {"thread_id": "job"}}
    for answer in ("One.", "Two."):
        with perdure.durable("job", client=client):
            assert graph.invoke(QUESTION, thread)["messages"][-1].content == answer

    with perdure.durable("job", client=client):
        earlier = next(s for s in graph.get_state_history(thread) if s.next == ("tools",))
        assert graph.invoke(None, earlier.config)["messages"][-1].content == "Again."

    assert paid == [1, 2]
    assert model.requests[-1].results == ["Paid 1.", "Paid 2."]


def test_a_tool_may_interrupt_its_graph_and_return_a_command(model, client, paid):
    @perdure.rules(key=["invoice"])
    def pay(invoice: int, id: Annotated[str, InjectedToolCallId]) -> Command:
        """Pay an invoice."""
        paid.append(interrupt("Which account?"))
        return Command(update={"messages": [ToolMessage("Paid.", tool_call_id=id)]})

    model.replies(call("pay", invoice=1), call("pay", invoice=1), "Done.")
    graph, thread = graph_of(model, pay), {"configurable": {"thread_id": "job"}}
    with perdure.durable("job", client=client):
        assert graph.invoke(QUESTION, thread)["__interrupt__"][0].value == "Which account?"
    assert client.show("job").status == "waiting"

    with perdure.durable("job", client=client):
        assert graph.invoke(Command(resume="savings"), thread)["messages"][-1].content == "Done."

    assert (paid, model.requests[-1].results) == (["savings"], ["Paid.", "Paid."])


@pytest.mark.parametrize("checkpointer", [None, True])
def test_an_agent_can_be_a_node_of_a_graph(model, client, pay, paid, checkpointer):
    model.replies(call("pay", invoice=1), call("pay", invoice=2), "Done.")
    perdure.rules(approval=lambda invoice: invoice == 2)(pay)
    outer = StateGraph(MessagesState).add_node("a", graph_of(model, pay, checkpointer=checkpointer))
    graph = outer.add_edge(START, "a").compile(checkpointer=perdure.langgraph.Checkpointer())
    with perdure.durable("job", client=client):
        assert graph.invoke(QUESTION, THREAD)["__interrupt__"][0].value["tool"] == "pay"

    approve(client)

    with perdure.durable("job", client=client):
        assert graph.invoke(None, THREAD)["messages"][-1].content == "Done."
    assert paid == [1, 2]


def test_no_call_starts_before_the_checkpoint_that_it_follows_is_stored(model, client, pay, paid):
    class Failing(perdure.langgraph.Checkpointer):
        async def _post(self, thread, route, body):
            if body.get("metadata", {}).get("step") == 1:
                raise OSError("the disk is full")
            return await super()._post(thread, route, body)

    model.replies(call("pay", invoice=1), "Done.")
    with pytest.raises((OSError, RuntimeError)), perdure.durable("job", client=client):
        graph_of(model, pay, checkpointer=Failing()).invoke(QUESTION, THREAD)
    assert paid == []

    with perdure.durable("job", client=client):
        graph_of(model, pay).invoke(QUESTION, THREAD)
    assert (paid, len(model.requests)) == ([1], 2)


class Total(BaseModel):
    total: int


def test_a_stored_reply_keeps_its_structured_response(model, client):
    class Forgetful(perdure.langgraph.Checkpointer):
        async def _post(self, thread, route, body):
            if model.requests:
                raise OSError("the disk is full")
            return await super()._post(thread, route, body)

    model.replies(call("Total", total=3))
    answer = ToolStrategy(Total)
    with pytest.raises(OSError, match="full"), perdure.durable("job", client=client):
        graph_of(model, response_format=answer, checkpointer=Forgetful()).invoke(QUESTION, THREAD)

    async def again():
        async with perdure.AsyncClient() as other, perdure.durable("job", client=other):
            return await graph_of(model, response_format=answer).ainvoke(QUESTION, THREAD)

    assert asyncio.run(again())["structured_response"] == Total(total=3)
    assert len(model.requests) == 1


def test_a_tool_node_of_ones_own_is_guarded(client, pay, paid):
    durability = perdure.langgraph.Durability(tools={"pay": {"approval": True}})
    tools = ToolNode([pay], wrap_tool_call=durability.wrap_tool_call)
    graph = StateGraph(MessagesState).add_node("tools", tools).add_edge(START, "tools")
    graph = graph.compile(checkpointer=perdure.langgraph.Checkpointer())
    asked = AIMessage("", tool_calls=[{"name": "pay", "args": {"invoice": 1}, "id": "a"}])
    with perdure.durable("job", client=client):
        graph.invoke({"messages": [asked]}, THREAD)
    assert paid == []

    approve(client)

    with perdure.durable("job", client=client):
        assert graph.invoke(None, THREAD)["messages"][-1].content == "Paid 1."


def run_twice(client, agent, **options):
    """The first run waits for an approval."""
    runner = perdure.openai_agents.Durability()
    with pytest.raises(perdure.WaitingError), perdure.durable("job", client=client):
        runner.run_sync(agent, "Go.", **options)
    approve(client)
    with perdure.durable("job", client=client):
        return runner.run_sync(agent, "Go.", **options)


@pytest.mark.parametrize("wrap", [lambda agent: agent, agents.handoff], ids=["agent", "handoff"])
def test_handoffs_and_the_sdks_own_approval_are_guarded(model, client, pay, paid, wrap):
    async def is_large(_context, arguments, _id):
        return arguments["invoice"] > 100

    payer = agent_of(model, agents.function_tool(pay, needs_approval=is_large), name="payer")
    front = agent_of(model, handoffs=[wrap(payer)])
    payer.handoffs.append(front)
    model.replies(
        call("transfer_to_payer"), call("pay", invoice=1), call("pay", invoice=200), "Done."
    )

    result = run_twice(client, front)

    assert (result.final_output, result.last_agent.name, paid) == ("Done.", "payer", [1, 200])


def test_an_agent_that_is_a_tool_takes_none_of_its_callers_replies(model, client, pay, paid):
    perdure.rules(approval=True)(pay)
    agent = agent_of(model, agent_of(model).as_tool("ask", "Ask."), pay)
    model.replies(call("ask", input="Which?"), "Invoice 1.", call("pay", invoice=1), "Done.")

    result = run_twice(client, agent, run_config=agents.RunConfig(model=agent.model))

    assert result.final_output == "Done."
    assert model.requests[-1].results == ["Invoice 1.", "Paid 1."]


def test_a_model_that_is_named_is_stored_too(model, client, pay, paid):
    perdure.rules(approval=True)(pay)
    provider = agents.OpenAIProvider(
        base_url=model.settings["base_url"], api_key="k", use_responses=False
    )
    agent = agents.Agent("agent", model="m", tools=[agents.function_tool(pay)])
    model.replies(call("pay", invoice=1), "Done.")

    result = run_twice(client, agent, run_config={"model_provider": provider})

    assert (result.final_output, paid, len(model.requests)) == ("Done.", [1], 2)
    assert result.context_wrapper.usage.output_tokens == 20


def test_a_conversation_gets_each_item_once(model, client, pay, paid):
    perdure.rules(approval=lambda invoice: invoice == 2)(pay)
    history = agents.SQLiteSession("chat")
    model.replies(call("pay", invoice=1), call("pay", invoice=2), "Done.")

    run_twice(client, agent_of(model, pay), session=history)

    kinds = [item.get("role") or item["type"] for item in asyncio.run(history.get_items())]
    assert kinds == ["user", *["function_call", "function_call_output"] * 2, "assistant"]
    assert model.requests[-1].results == ["Paid 1.", "Paid 2."]


def test_a_run_that_is_done_streams_its_stored_answer_and_takes_no_other_input(model, client):
    model.replies("All paid.")
    assert run_agent(perdure.durable("job", client=client), model, [], None, []) == "All paid."

    pieces = []
    again = stream_agent(perdure.durable("job", client=client), model, [], None, pieces)
    assert (asyncio.run(again), pieces) == ("All paid.", ["All paid."])

    with pytest.raises(perdure.MismatchError), perdure.durable("job", client=client):
        perdure.openai_agents.Durability().run_sync(agent_of(model), "Something else.")


def test_a_workflow_replays_an_agent_whose_tool_ran_another(model):
    runner, paid = perdure.openai_agents.Durability(), []

    def pay(invoice: int) -> str:
        paid.append(invoice)
        return "paid"

    @perdure.rules(effect="idempotent")
    async def delegate() -> str:
        return (await runner.run(agent_of(model, pay), "Pay.")).final_output

    @perdure.workflow
    async def nightly(flow: perdure.Flow) -> str:
        result = await runner.run(agent_of(model, delegate), "Go.")
        await asyncio.gather(flow.call(pay, 2))
        await flow.wait_for("go")
        return result.final_output

    model.replies(call("delegate"), call("pay", invoice=1), "Paid.", "Done.")
    with perdure.Worker(nightly) as worker:
        worker.start(id="job")
        until(lambda: worker.show("job").status == "waiting", "the wait")
        worker.signal("job", "go")
        session = worker.wait("job", timeout=PATIENCE)

    assert (session.reason, session.output, paid) == (None, "Done.", [1, 2])
