"""With an embedding model, a search finds a tool that shares no word with the query."""

import json

import pytest

from harness import call, shell_tool
from harness.server import Response

SEARCH = call("search_tools", query="puppy")


def first_found(request) -> str:
    return json.loads(request.last.splitlines()[1])["name"]


@pytest.fixture
def agent(perdure, services):
    def write(about: str = "See the vet.", **keys):
        tools = {f"gadget_{n}": shell_tool("true") for n in range(130)}
        tools["book_visit"] = shell_tool("true") | {"description": about}
        embedder = services.settings | {"retries": 0} | keys
        return perdure.agent(tools=tools, runtime_tools=["recall"], embedding_model=embedder)

    return write


def test_a_tool_is_found_by_its_meaning_and_the_request_can_be_explained(
    perdure, model, services, agent
):
    model.replies(SEARCH, call("recall", query="puppy"), "Done.")
    services.usage = {"total_tokens": 1000}

    perdure.run(agent(prices={"input": 1, "output": 0}), "Go.")
    asked = len(services.embedded)

    assert first_found(model.requests[1]) == "book_visit"
    assert perdure.events("call_finished")[0]["usage"]["cost"] > 0
    assert "vectors of stand-in" in perdure("explain", "job").out
    assert perdure.json("explain", "job", "--request") == model.requests[-1].json
    assert len(services.embedded) == asked
    perdure("verify")


def test_a_tool_is_embedded_once_for_all_sessions_until_it_changes(perdure, model, services, agent):
    model.replies(*[SEARCH, "Done."] * 3)
    perdure.run(agent(), "Go.")
    services.embedded.clear()

    perdure("run", agent(), "Go.")
    perdure("run", agent("Walk the dog."), "Go.")

    assert services.embedded == ["puppy", "puppy", "book visit: Walk the dog."]
    assert first_found(model.requests[-1]) == "book_visit"


def test_the_vectors_go_with_the_session_that_made_them_and_are_made_again(perdure, model, agent):
    model.replies(*[SEARCH, "Done."] * 2)
    perdure.run(agent(), "Go.")

    perdure("delete", "job")
    assert perdure.json("memory", "list") == []
    perdure.run(agent(), "Go.")

    assert first_found(model.requests[-1]) == "book_visit"


def test_a_search_by_name_asks_no_model(perdure, model, services, agent):
    model.replies(call("search_tools", query="book_visit"), "Done.")

    perdure.run(agent(), "Go.")

    assert (first_found(model.requests[-1]), services.embedded) == ("book_visit", [])


@pytest.mark.parametrize("fails_from", [0, 2], ids=["the query", "some of the tools"])
def test_keywords_answer_while_the_model_is_down(perdure, model, services, agent, fails_from):
    answers = iter([None] * fails_from)
    services.before = lambda _request: next(answers, Response("Down.", status=503))
    model.replies(call("search_tools", query="visit"), "Done.", SEARCH, "Done.")

    result = perdure.run(agent(), "Go.")
    services.before = lambda _request: None
    perdure.resume("Again.")

    assert "without their vectors" in result.err
    assert "The search by meaning failed." in model.requests[1].last
    assert [first_found(request) for request in model.requests[1::2]] == ["book_visit"] * 2
    assert "failed" not in model.requests[-1].last


def test_keywords_answer_if_the_model_s_vectors_change_their_size(perdure, model, services, agent):
    model.replies(SEARCH, "Done.", call("search_tools", query="visit"), "Done.")
    perdure.run(agent(), "Go.")
    services.dimensions = 50

    result = perdure.resume("Again.")

    assert "another size" in result.err
    assert first_found(model.requests[-1]) == "book_visit"
