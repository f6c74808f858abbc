"""LangGraph's checkpointer: its conformance suite, and what being a session adds."""

import asyncio
import operator
import random
import uuid
from datetime import UTC, date, datetime
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.conformance.test_utils import (
    generate_checkpoint,
    generate_config,
    generate_metadata,
)
from langgraph.graph import START, StateGraph

import perdure
from harness.stores.bundles import unpack
from harness.stores.lmdb import data_of
from harness.stores.proxy import Proxy
from perdure.langgraph import Checkpointer, session_id


@pytest.fixture
def client(machine):
    return machine.enter_context(perdure.Client())


@pytest.fixture
def saver(client):
    return Checkpointer(client=client)


def extend(items: list, updates: list) -> list:
    return [*items, *(item for update in updates for item in update)]


class Plain(TypedDict):
    items: Annotated[list, operator.add]


class Delta(TypedDict):
    items: Annotated[list, DeltaChannel(extend, snapshot_frequency=5)]


def counting(saver, state=Plain):
    """Each run adds its input to `items`, and then how many there are."""
    graph = StateGraph(state).add_node("count", lambda now: {"items": [len(now["items"])]})
    return graph.add_edge(START, "count").compile(checkpointer=saver)


def thread(id, **metadata):
    return {"configurable": {"thread_id": id}, "metadata": metadata}


def items_of(graph, id) -> list:
    return graph.get_state(thread(id)).values.get("items", [])


def put(saver, id, **values):
    checkpoint = generate_checkpoint(channel_values=values)
    return saver.put(generate_config(id), checkpoint, generate_metadata(), {})


@pytest.mark.both_stores
def test_all_81_tests_of_the_conformance_suite_pass(saver):
    @checkpointer_test(name="Perdure")
    async def made():
        yield saver

    results = asyncio.run(validate(made)).results.values()

    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81


@pytest.mark.parametrize("runs", [2, 4])
def test_a_delta_channel_is_whole_after_pruning_and_after_a_run_is_deleted(saver, runs):
    graph = counting(saver, Delta)
    for run in range(runs):
        whole = graph.invoke({"items": ["in"]}, thread("job", run_id=f"run-{run}"))["items"]

    saver.delete_for_runs([f"run-{runs - 2}"])
    assert len([*graph.get_state_history(thread("job"))]) == 3 * (runs - 1)
    assert items_of(graph, "job") == whole

    saver.prune(["job"])
    assert len([*graph.get_state_history(thread("job"))]) == 1
    saver.copy_thread("job", "copy")
    for id in ("job", "copy"):
        assert graph.invoke({"items": ["in"]}, thread(id))["items"] == [*whole, "in", 2 * runs + 1]


@pytest.mark.both_stores
def test_a_thread_is_forked_exported_and_deleted_with_its_session(saver, client):
    graph = counting(saver)
    for _ in range(3):
        early = graph.invoke({"items": ["in"]}, thread("job"))["items"]
    turn = client.show("job").turn
    late = graph.invoke({"items": ["in"]}, thread("job"))["items"]
    assert turn > 10, "the fork is to share records with its parent"

    client.fork("job", turn=turn, new_id="fork")
    client.export_session("job", "job.perdure")
    client.delete("job")
    assert items_of(graph, "job") == []
    assert items_of(graph, "fork") == early
    assert len([*graph.get_state_history(thread("fork"))]) == 9

    client.import_session("job.perdure")
    assert items_of(graph, "job") == late
    assert len([*graph.get_state_history(thread("job"))]) == 12
    assert all(record["sound"] for record in client.verify())


def test_a_thread_is_erased_with_its_user(saver, client, machine):
    graph = counting(saver)
    with perdure.durable("ada-1", user="ada", client=client):
        graph.invoke({"items": ["in"]}, thread("ada-1"))
    assert b"s/ada-1/g/" in data_of(machine)

    client.erase("ada")

    assert items_of(graph, "ada-1") == []
    assert b"ada-1" not in data_of(machine)


def test_reading_the_latest_takes_no_more_of_a_long_thread(machine, cluster):
    database = machine.enter_context(cluster.new_database())
    proxy = machine.enter_context(Proxy(database))
    saver = Checkpointer(client=machine.enter_context(perdure.Client(store=proxy.url)))

    def reads_after(count: int) -> int:
        for number in range(count):
            put(saver, "job", number=number)
        proxy.requests.clear()
        latest = saver.get_tuple(generate_config("job"))
        assert latest.checkpoint["channel_values"] == {"number": count - 1}
        return sum("keys" in each or "batch" in each for each in proxy.requests)

    assert 0 < reads_after(2) == reads_after(100)


def test_a_value_that_grows_is_not_stored_whole_each_time(saver, machine):
    pieces = [random.Random(seed).randbytes(10_000).hex() for seed in range(40)]
    for count in range(1, len(pieces) + 1):
        put(saver, "job", text="".join(pieces[:count]))

    assert saver.get(generate_config("job"))["channel_values"] == {"text": "".join(pieces)}
    assert len(data_of(machine)) < 4_000_000  # Each whole and compressed, they would take 8 MB.


def test_any_thread_id_and_any_bytes_come_back(saver):
    ids = ["ada@example.com", "a:b", 7, "ü" * 300]
    for id in ids:
        put(saver, id, data=bytes(range(256)) * 200, owner=id)

    for id in ids:
        values = saver.get(generate_config(id))["channel_values"]
        assert values == {"data": bytes(range(256)) * 200, "owner": id}
    listed = {each.config["configurable"]["thread_id"] for each in saver.list(None)}
    assert listed == set(map(str, ids))
    assert len(set(map(session_id, ids))) == len(ids)


def test_a_list_goes_on_over_pages_and_namespaces(saver):
    made = [put(saver, "job")["configurable"]["checkpoint_id"] for _ in range(105)]
    saver.put(generate_config("job", checkpoint_ns="sub"), generate_checkpoint(), {}, {})

    assert [each.checkpoint["id"] for each in saver.list(generate_config("job"))] == made[::-1]
    assert len([*saver.list(thread("job"))]) == 106
    assert len([*saver.list(thread("job"), before=generate_config(checkpoint_id=made[3]))]) == 3


def test_a_session_that_is_no_thread_is_left_alone(client_for, model):
    model.replies("Done.")
    client = client_for()
    client.run("Go.", id="job")
    saver = Checkpointer(client=client)

    with pytest.raises(perdure.BadInputError, match="belongs to the agent"):
        put(saver, "job")
    assert saver.get_tuple(generate_config("job")) is None
    assert client.show("job").answer == "Done."


def test_a_channel_that_could_not_be_read_back_is_refused(saver):
    class State(TypedDict):
        messages: Annotated[list, TranscriptChannel(list)]

    graph = StateGraph(State).add_node("say", lambda _: {"messages": ["Hello."]})
    with pytest.raises(TypeError, match="cannot store a TranscriptChannel"):
        graph.add_edge(START, "say").compile(checkpointer=saver).invoke({}, thread("job"))


def test_a_secret_in_the_state_or_the_config_is_not_stored(saver, machine, monkeypatch):
    def values(token: str) -> list:
        keyed = {token: 1, 2: {token}, (3, 4): token.encode(), uuid.UUID(int=5): date(2027, 1, 2)}
        rest = [datetime(2027, 1, 2, tzinfo=UTC), 2**64 - 1, 0.1, f"[secret A as text {0:016}]"]
        return [AIMessage(f"Use {token}."), keyed, *rest]

    def as_stored(token: str) -> list:
        return saver.serde.loads_typed(saver.serde.dumps_typed([*values(token), len(values(""))]))

    monkeypatch.setenv("BANK_TOKEN", old := "tok-4fQ9zLm27Xw")
    graph = counting(saver)
    graph.invoke({"items": values(old)}, thread("job", key=old))

    assert items_of(graph, "job") == as_stored(old)
    assert next(saver.list(thread("job"), filter={"key": old})).metadata["key"] == old
    machine("export", "job", "-o", "job.perdure")
    assert old.encode() not in b"".join(
        unpack((machine.work / "job.perdure").read_bytes()).values()
    )
    monkeypatch.setenv("BANK_TOKEN", "a-much-longer-token-than-before-8Hh31kPq77Zz")
    stand_in = next(saver.list(thread("job"))).metadata["key"]
    assert stand_in.startswith("[secret BANK_TOKEN as text ")
    assert items_of(graph, "job") == as_stored(stand_in)
