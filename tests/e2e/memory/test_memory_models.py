"""Vectors, rerankers and judges, and what happens when they fail."""

import json

import pytest

from harness import HANG_UP, Response, call, error
from harness.memory import add, found, notes_in
from harness.stores.lmdb import data_of

FACTS = ["Ann is vegetarian.", "Ann wants an aisle seat.", "The printer is on floor two."]
READER = {"read": ["shared"]}


@pytest.fixture
def embedding(perdure, services):
    """The options for an agent with an embedding model."""
    return ["--agent", perdure.agent(memory=READER, embedding_model=services.settings)]


def test_vectors_find_what_shares_no_word(perdure, model, services, embedding):
    add(perdure, *FACTS, options=embedding)
    model.always("Tofu.")

    perdure.run(embedding[1], "Suggest a dinner.")

    assert found(perdure, "dinner") == []
    assert [fact for fact in FACTS if fact in notes_in(model.requests[0])] == FACTS[:1]
    assert services.embedded == [*FACTS, "Suggest a dinner."]


def test_what_a_search_asks_of_its_models_counts_towards_the_cost(perdure, model, services):
    add(perdure, *FACTS)
    services.usage = {"total_tokens": 1000}
    embedder = services.settings | {"listed_as": "openai/text-embedding-3-small"}
    reranker = services.settings | {"prices": {"input": 1, "output": 0}}
    model.always("Tofu.")

    perdure.run(
        perdure.agent(memory=READER, embedding_model=embedder, rerank_model=reranker), "Dinner?"
    )

    price = perdure.events("agent_set")[0]["agent"]["embedding_model"]["listed"]["prices"]["input"]
    assert price > 0
    # One request embeds the query, and one the notes.
    assert perdure.show()["usage"]["cost"] == pytest.approx((2 * price / 1e9 + 1) / 1000)


def test_scores_are_fused_six_to_four(perdure, embedding):
    add(perdure, "puppy", "dog", options=embedding)

    notes = perdure.json("memory", "search", "dog", *embedding)

    assert [note["score"] for note in notes] == pytest.approx([1, 0.6], abs=0.01)


@pytest.mark.parametrize("failure", [HANG_UP, error(503, "busy"), Response('{"data": []}')])
def test_keywords_carry_on_and_the_account_says_so(perdure, model, services, embedding, failure):
    add(perdure, *FACTS, options=embedding)
    services.before = lambda _: failure
    model.always("Floor two.")

    warned = perdure.run(embedding[1], "Where is the printer?").err

    assert "floor two" in notes_in(model.requests[0])
    assert "keywords alone" in warned
    assert "keywords alone" in " ".join(perdure.explain()["changes"])


def test_notes_added_in_an_outage_get_their_vectors_later(perdure, services, embedding):
    services.before = lambda _: HANG_UP
    assert "warning" in add(perdure, *FACTS, options=embedding)
    perdure("memory", "embed", *embedding, status=1)

    services.before = lambda _: None

    assert found(perdure, "plane", *embedding)[0] == "2"


def test_a_kill_while_embedding_repeats_only_the_open_batch(perdure, services, embedding, gate):
    notes = [f"entry {n}" for n in range(99)] + ["puppy"]
    add(perdure, *notes)

    def hold_the_third(_):
        if len(services.embedded) == 64:
            services.before = lambda _: None
            gate.hold()
            return HANG_UP
        return None

    services.before = hold_the_third
    perdure.spawn("memory", "embed", *embedding).crash_at(gate)

    assert perdure.json("memory", "embed", *embedding) == [{"scope": "shared", "embedded": 36}]
    assert services.embedded == notes
    ranked = found(perdure, "dog", *embedding, "--top", 1000)
    assert (ranked[0], len(ranked)) == ("100", 100)


def test_vectors_belong_to_their_model_and_can_be_rebuilt(perdure, services, embedding):
    add(perdure, *FACTS, options=embedding)
    services.dimensions = 40

    assert "--rebuild" in perdure("memory", "search", "plane", *embedding).err
    other = perdure.workflow("other.toml", embedding_model=services.settings | {"name": "other"})
    assert found(perdure, "plane", "--agent", other)[0] == "2"

    perdure("memory", "embed", "--rebuild", *embedding)
    assert found(perdure, "plane", *embedding)[0] == "2"


def test_a_server_with_small_limits_gets_smaller_requests(perdure, services, embedding):
    def refuse(request):
        fits = len(request["input"]) <= 10 and max(map(len, request["input"])) <= 600
        return None if fits else error(400, "too much")

    services.before = refuse

    report = add(perdure, *[f"entry {n}" for n in range(40)], "puppy " * 1000, options=embedding)

    assert report["embedded"] == 41
    assert found(perdure, "dog", *embedding)[0] == "41"


@pytest.mark.parametrize("logits", [False, True])
def test_a_reranker_keeps_three_of_five_that_reach_its_floor(perdure, model, services, logits):
    services.logits = logits
    # As logits, all of these lie between 0 and 1.
    services.scores = {"one": 0.7, "two": 0.54, "three": 0.6, "four": 0.55, "five": 0.65}
    add(perdure, "tea six, which is longer", *[f"tea {word}" for word in services.scores])
    agent = perdure.agent(memory=READER, rerank_model=services.settings)
    model.always("Yes.")

    perdure.run(agent, "Any tea?")

    shown = {note["id"]: note["score"] for note in perdure.explain()["notes"]}
    assert shown == {"2": 0.7, "6": 0.65, "4": 0.6}
    assert sum("tea" in text for text in services.reranked[0]) == 5
    services.scores |= {"one": 0.51, "five": 0.51}
    assert found(perdure, "tea", "--agent", agent, "--floor") == ["4", "5"]


def test_a_search_without_the_floor_reranks_more_and_drops_none(perdure, services):
    services.scores = {"oolong": 0.3}
    add(perdure, "tea", "more tea", "a cup of tea that is called oolong")
    agent = perdure.workflow(rerank_model=services.settings)

    assert found(perdure, "tea", "--agent", agent, "--top", 1) == ["3"]
    assert len(found(perdure, "tea", "--agent", agent)) == 3


def test_without_its_reranker_the_other_floor_holds(perdure, model, services):
    services.before = lambda _: HANG_UP
    add(perdure, "The printer is on floor two.", "Make time for lunch.")
    model.always("Yes.")

    agent = perdure.agent(memory=READER, rerank_model=services.settings)
    perdure.run(agent, "Make the printer work.")

    assert [note["id"] for note in perdure.explain()["notes"]] == ["1"]
    assert "reranker failed" in " ".join(perdure.explain()["changes"])


@pytest.mark.parametrize(("verdict", "shown"), [("Here: [20, 90]", ["2"]), ("No.", ["1", "2"])])
def test_the_model_can_be_the_judge(perdure, model, verdict, shown):
    add(perdure, "tea", "green tea leaves")
    model.replies(verdict, "Yes.")

    perdure.run(perdure.agent(memory=READER | {"judge": True}), "Any tea?")

    assert "1. tea\n\n2. green tea leaves" in model.requests[0].last
    assert not model.requests[0].tools
    assert [note["id"] for note in perdure.explain()["notes"]] == shown
    assert perdure.show()["usage"]["input_tokens"] == 200


def test_check_tries_each_at_its_own_endpoint(perdure, model, services):
    services.scores = {"paris": 0.9}
    agent = perdure.agent(embedding_model=services.settings, rerank_model=services.settings)
    model.always("OK")

    details = [finding["detail"] for finding in perdure.json("check", agent)]

    assert details[-2].startswith("its vectors have 100 dimensions; its prices are not known")
    assert details[-1].startswith("it scores a right answer 0.90;")
    services.before = lambda _: error(404, "no such model")
    assert "no such model" in perdure("check", agent, status=None).out


def test_a_key_goes_to_its_server_and_into_no_note(perdure, model, services):
    secret = perdure.env["VECTOR_KEY"] = "sk-vector-0123456789"
    agent = perdure.agent(
        knowledge=[perdure.write("keys.md", f"The vector key is {secret}.").name],
        memory={"write": "shared"},
        embedding_model=services.settings | {"api_key_env": "VECTOR_KEY"},
    )
    model.replies(call("remember", text=f"Use {secret}."), f"It is {secret}, as noted.")

    perdure.run(agent, f"Is the vector key {secret}?")

    assert services.posts[0].headers["Authorization"] == f"Bearer {secret}"
    assert "The vector key is [secret VECTOR_KEY]" in notes_in(model.requests[0])
    assert "hold a secret" in model.requests[1].last
    assert secret.encode() not in data_of(perdure)
    assert secret not in json.dumps(services.embedded)
