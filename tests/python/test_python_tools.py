"""Functions as tools, while nothing crashes."""

import asyncio
import contextvars
import datetime
import functools
import threading
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypedDict, TypeVar

import pytest
from pydantic import Field

from harness import call
from harness.gate import PATIENCE
from perdure import Agent, AsyncClient, Context, PerdureError, current_call, tool


@dataclass
class Line:
    item: str
    due: datetime.date


def test_hints_become_the_schema_and_arguments_become_their_types(client_for, model):
    seen = []

    @tool
    def order(
        lines: list[Line],
        json: Annotated[int, Field(ge=1, description="The account.")],
        speed: Literal["slow", "fast"] = "slow",
        _id: str = Field("none", description="Ours."),
    ) -> dict:
        """Order goods."""
        seen.append((lines, json, speed, _id, current_call()))
        return {"account": json, "first": lines[0]}

    account = 2**100 + 1
    lines = [{"item": "flour", "due": "2027-01-02"}]
    model.replies(
        call("order", lines=[], json=0), call("order", lines=lines, json=account), "Done."
    )

    session = client_for(order, runtime_tools=[]).run("Go.", id="job", variables={"big": account})

    declared = model.requests[0].json["tools"][0]["function"]
    properties = declared["parameters"]["properties"]
    assert (declared["name"], declared["description"]) == ("order", "Order goods.")
    assert declared["parameters"]["required"] == ["lines", "json"]
    assert properties["json"] == {"type": "integer", "minimum": 1, "description": "The account."}
    assert properties["_id"]["description"] == "Ours."
    assert "invalid arguments" in model.requests[1].last
    [(*arguments, current)] = seen
    assert arguments == [[Line("flour", datetime.date(2027, 1, 2))], account, "slow", "none"]
    assert current.session == "job"
    assert (
        model.requests[2].last
        == f'{{"account":{account},"first":{{"item":"flour","due":"2027-01-02"}}}}'
    )
    assert (session.answer, int(session.variables["big"])) == ("Done.", account)


def test_an_exception_fails_the_call_and_no_result_does(client_for, model):
    circular = []
    circular.append(circular)

    @tool
    def give(what: str):
        if what == "stop":
            next(iter([]))
        return {"circular": circular, "bytes": b"\xff", "lone": "a\ud800", "none": None}[what]

    wanted = ["absent", "stop", "circular", "bytes", "lone", "none"]
    model.replies(*(call("give", what=what) for what in wanted), "Done.")
    client = client_for(give)

    client.run("Go.", id="job")

    ends = [each.event for each in client.events("job") if each.type == "call_finished"]
    assert [end.get("outcome", "succeeded") for end in ends] == ["failed"] * 2 + ["succeeded"] * 4
    assert "KeyError: 'absent'" in model.requests[1].last
    assert model.requests[-1].results[2:5] == ["[[...]]", r"b'\xff'", "a?"]


def test_an_iterator_is_recorded_with_its_items(client_for, model):
    model.replies(call("count"), "Done.")

    client_for(tool(lambda: iter([1, 2, 3]), name="count")).run("Go.")

    assert model.requests[-1].last == "[1,2,3]"


def test_millions_of_emoji_are_recorded_whole(client_for, model):
    text = "😀" * 3_000_000
    model.replies(call("smile"), "Done.")
    client = client_for(tool(lambda: text, name="smile"))

    client.run("Go.", id="job")

    [end] = [each.event for each in client.events("job") if each.type == "call_finished"]
    assert len(end["output"]) == len(text)


def test_calls_without_effect_run_side_by_side_in_the_callers_context(client_for, model):
    both = threading.Barrier(2, timeout=PATIENCE)
    user = contextvars.ContextVar("user")

    @tool(effect="none")
    def look(name: str) -> str:
        both.wait()
        return f"{name} for {user.get()}"

    model.replies(call("look", name="a") + call("look", name="b"), "Done.")
    user.set("Ada")
    text = []

    client_for(look).run("Go.", on_text=text.append)

    assert model.requests[-1].results == ["a for Ada", "b for Ada"]
    assert "".join(text) == "Done."


def test_async_functions_run_on_the_callers_loop_for_many_sessions(model):
    async def main():
        all_three = asyncio.Barrier(3)

        @tool
        async def meet() -> str:
            await all_three.wait()
            return current_call().session

        async with AsyncClient(Agent("agent", model=model.settings, tools=[meet])) as client:
            sessions = await asyncio.gather(*(client.run("Go.", id=name) for name in "abc"))
            return [each.answer for each in sessions], {each.id async for each in client.sessions()}

    model.always(lambda request: request.last if request.results else call("meet"))

    assert asyncio.run(main()) == (["a", "b", "c"], {"a", "b", "c"})


def test_a_call_waits_for_approval(client_for, model, machine):
    paid = []

    @tool(approval=True)
    def pay(invoice: int) -> None:
        paid.append(invoice)

    model.replies(call("pay", invoice=17) + call("pay", invoice=18), "Done.")
    client = client_for(pay)
    first, second = client.run("Go.", id="job").waiting
    assert (first.arguments, paid) == ({"invoice": 17}, [])

    client.approve("job", first.call, arguments={"invoice": 71})
    client.deny("job", second.call, "Not ours.")

    assert (client.resume("job").answer, paid) == ("Done.", [71])
    assert "Not ours." in model.requests[-1].results[1]


def test_a_decision_names_what_was_seen_and_a_message_is_withdrawn(client_for, model):
    model.replies(call("pay", invoice=17), "Done.")
    client = client_for(tool(lambda invoice: "paid", name="pay", approval=True))
    [waiting] = client.run("Go.", id="job").waiting
    [queued] = client.send("job", "Pay twice.", queue=True, wait=False).queue

    assert client.withdraw("job", queued.id).queue == []
    with pytest.raises(PerdureError, match="has changed since it was shown"):
        client.approve("job", waiting.call, version="another")
    client.approve("job", waiting.call, version=waiting.version)

    assert client.resume("job").answer == "Done."
    assert "Pay twice." not in model.requests[-1].text


def test_mistakes_in_a_tool_show_when_it_is_defined():
    def pay(invoice: int) -> int:
        return invoice

    def lazy(invoice: int):
        yield invoice

    def opaque(lock: threading.Event): ...

    assert tool(pay)(17) == 17
    with pytest.raises(ValueError, match="'amount' is not a parameter"):
        tool(pay, key=["amount"])
    with pytest.raises(ValueError, match="effect"):
        tool(pay, effect="never")
    with pytest.raises(TypeError, match="no setting named aproval"):
        tool(pay, aproval=True)
    with pytest.raises(TypeError, match="must take its arguments"):
        tool(pay, check=lambda bill: None)
    with pytest.raises(TypeError, match="generator"):
        tool(lazy)
    with pytest.raises(TypeError, match="no JSON Schema"):
        tool(opaque)
    with pytest.raises(TypeError, match="by name"):
        tool(lambda *invoices: None, name="pay")
    with pytest.raises(TypeError, match="decorate it"):
        Agent("agent", tools=[pay])
    with pytest.raises(LookupError, match="only in a tool"):
        current_call()


Deps = TypeVar("Deps")


@dataclass
class RunContextWrapper(Generic[Deps]):
    """It has the shape of the class in OpenAI's Agents SDK, for which pydantic has a schema."""

    context: Deps


class ShopContext(RunContextWrapper[str]): ...


class InjectedToolArg: ...


@pytest.mark.parametrize(
    "hint",
    [
        RunContextWrapper[str],
        RunContextWrapper[str] | None,
        ShopContext,
        TypedDict("RunnableConfig", {"tags": list[str]}),
        Annotated[str, InjectedToolArg],
        Annotated[dict, InjectedToolArg()],
        dataclass(type("Runtime", (), {"__module__": "langgraph.runtime"})),
    ],
)
def test_another_frameworks_context_is_never_offered_to_the_model(hint):
    def balance(ctx: hint): ...

    with pytest.raises(TypeError, match="'ctx' is another framework's"):
        tool(balance)


def test_a_context_that_is_inside_a_parameter_is_refused():
    @dataclass
    class Query:
        ctx: RunContextWrapper[str]

    def search(query: Query): ...

    def many(contexts: list[Context[int]]): ...

    def method(self, order: str): ...

    for function in (search, many, method):
        with pytest.raises(TypeError, match="a model must not choose"):
            tool(function)


def test_what_the_program_fills_in_is_not_in_the_schema():
    def typed(order: str, context: Context[int] | None = None): ...

    def untyped(ctx, order: str): ...

    def quoted(ctx: "Context[OnlyForTypeCheckers]", order: "str"): ...  # noqa: F821

    def shared(order: str, user: str): ...

    for function in (typed, untyped, quoted, functools.partial(shared, user="ann")):
        assert list(tool(function, name="look").parameters.schema["properties"]) == ["order"]


def test_only_a_hint_that_the_schema_needs_has_to_be_imported():
    def look(order: "OnlyForTypeCheckers"): ...  # noqa: F821

    assert tool(lambda order: None, name="pay", check=look).check
    with pytest.raises(TypeError, match="OnlyForTypeCheckers"):
        tool(look)


def test_a_programs_own_class_may_be_called_context():
    @dataclass
    class Context:
        topic: str

    def search(context: Context): ...

    assert tool(search).parameters.names == ["context"]
