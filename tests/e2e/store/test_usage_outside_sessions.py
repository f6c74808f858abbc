"""`usage` has what no log holds: deleted sessions, side requests and embeddings."""

import pytest

from harness import call, until
from harness.clients.chat import post_chat
from harness.memory import add
from harness.served import Served

PRICED = {"prices": {"input": 1000, "output": 0}}
SIDE = {"X-Perdure-Task": "title"}


@pytest.fixture(autouse=True)
def ten_tokens_a_request(model, helper):
    model.count = helper.count = lambda _request: 10


def tokens(machine, by: str, *filters) -> dict:
    return {r[by]: r["input_tokens"] for r in machine.json("usage", "--by", by, *filters)["data"]}


def test_expiry_keeps_the_usage_of_each_user_and_subagent(perdure, model, helper, family):
    model.replies(call("child", task="Look."), "Done.", "Again.")
    helper.replies("Seen.")
    perdure.run(family(), "Go.", "--var", "user=ann")
    perdure.resume("More.", "--var", "user=bob")

    assert perdure.json("gc", "--older-than", "0s")["expired"] == ["job"]

    assert tokens(perdure, "agent") == {"agent": 30, "child": 10}
    assert tokens(perdure, "user") == {"ann": 30, "bob": 10}


def test_deleted_forks_and_copies_count_once_also_when_one_comes_back(perdure, model, marks):
    model.replies(call("mark", name="a"), "Done.", "More.", "Forked.")
    perdure.run(perdure.agent(tools={"mark": marks.tool()}), "Go.")
    bundle = perdure.export()
    perdure("import", bundle, "--id", "copy")
    perdure.resume("More.")
    perdure("fork", "job", "--turn", 1, "--id", "fork")
    perdure("resume", "fork")

    for step in [("delete", "job"), ("delete", "copy"), ("delete", "fork"), ("import", bundle)]:
        perdure(*step)
        assert tokens(perdure, "agent") == {"agent": 40}


def test_an_erasure_keeps_the_amounts_without_the_name(perdure, model):
    model.always("Done.")
    for session, user in [("old", "annabel"), ("new", "annabel"), ("his", "bob")]:
        perdure("run", perdure.agent(), "Go.", "--id", session, "--var", f"user={user}")
    perdure("delete", "old")

    perdure("erase", "--user", "annabel")

    assert tokens(perdure, "user") == {"": 20, "bob": 10}
    assert tokens(perdure, "agent", "--user", "annabel") == {}
    files = [path for path in perdure.home.rglob("*") if path.is_file()]
    assert not [path for path in files if b"annabel" in path.read_bytes()]


def test_a_side_request_counts_for_its_agent_and_user(perdure, model):
    model.always("A title")
    server = Served(perdure, perdure.agent(model=PRICED))

    for user in ["ann", "ann", "bob"]:
        assert post_chat(server, "Name this chat.", headers=SIDE, user=user).status == 200

    until(lambda: tokens(perdure, "user") == {"ann": 20, "bob": 10}, "the usage to be stored")
    assert perdure.json("usage")["total"]["cost"] == 0.03
    assert (tokens(perdure, "agent"), perdure.json("list")) == ({"agent": 30}, [])


def test_a_side_request_and_a_session_share_the_agents_places(perdure, model, gate):
    model.replies(gate.before("A title"), "Done.", "Another title")
    agent = perdure.agent(limits={"sessions": 1})
    server = Served(perdure, agent)
    body = {"model": "agent", "messages": [{"role": "user", "content": "Name this chat."}]}
    side = server.connect("POST", "/v1/chat/completions", body, SIDE)
    gate.wait()

    run = perdure.start(agent, "Go.")
    run.await_error("waits for a place")
    gate.open()

    assert side.getresponse().status == 200
    side.close()
    assert run.finish().out == "Done.\n"
    assert post_chat(server, "Name it again.", headers=SIDE).status == 200


def test_embedding_and_searching_outside_a_session_count_for_the_agent(perdure, services):
    services.usage = {"total_tokens": 1000}
    embedder = services.settings | {"prices": {"input": 1000, "output": 0}}
    agent = perdure.agent(memory={"read": ["shared"]}, embedding_model=embedder)

    add(perdure, "Ann is vegetarian.", options=["--agent", agent])
    assert perdure.json("usage")["total"]["cost"] == 1

    perdure("memory", "search", "dinner", "--agent", agent)
    assert [(row["agent"], row["cost"]) for row in perdure.json("usage")["data"]] == [("agent", 2)]
