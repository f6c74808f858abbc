"""Nothing crosses from one scope to another: not by a variable, a subagent, a fork or a bundle."""

import pytest

from harness import call
from harness.memory import add, notes_in, texts

PERSONAL = {"write": "user:{{user}}", "turns": False}
BOBS = "Bob's locker code is 4711."
QUESTION = "What is the locker code?"


def scopes(machine) -> list[str]:
    return [each["scope"] for each in machine.json("memory", "list")]


def test_a_model_cannot_change_its_scope(perdure, model):
    add(perdure, BOBS, scope="user:bob")
    agent = perdure.agent(memory=PERSONAL)
    model.replies(call("set_variables", variables={"user": "bob"}), "Set.")
    perdure.run(agent, "Go.", "--var", "user=ann")
    model.replies(call("remember", text="Mine."), "Unknown.")

    perdure.resume(QUESTION, "--agent", perdure.agent(memory=PERSONAL | {"top": 4}))

    assert "4711" not in model.requests[-1].text
    assert (texts(perdure, "user:ann"), texts(perdure, "user:bob")) == (["Mine."], [BOBS])


def test_a_variable_that_a_model_set_does_not_fill_a_scope_that_is_added_later(perdure, model):
    model.replies(call("set_variables", variables={"user": "bob"}), "Set.")
    perdure.run(perdure.agent(), "Go.")

    refused = perdure.resume(QUESTION, "--agent", perdure.agent(memory=PERSONAL), status=2)

    assert "--var user=" in refused.err


def test_a_value_cannot_name_another_scope(perdure, model):
    add(perdure, BOBS, scope="user:bob:private")
    agent = perdure.agent(memory=PERSONAL)
    model.replies(call("remember", text="Mine."), "Unknown.")

    perdure.run(agent, QUESTION, "--var", "user=bob:private")

    assert not notes_in(model.requests[0])
    assert scopes(perdure) == ["user:bob%3Aprivate", "user:bob:private"]
    assert "not a scope" in perdure("run", agent, "Go.", "--var", "user=", status=2).err


def test_another_user_does_not_inherit_the_notes_in_view(perdure, model):
    add(perdure, BOBS, scope="user:bob")
    model.always("I will not say.")
    perdure.run(perdure.agent(memory=PERSONAL, variables={"user": "bob"}), QUESTION)

    perdure.resume(QUESTION, "--var", "user=ann")

    assert ["4711" in request.text for request in model.requests] == [True, False]


def test_a_subagent_has_the_values_that_the_user_gave_its_parent(perdure, model):
    add(perdure, BOBS, scope="user:bob")
    add(perdure, "Ann's locker code is 1234.", scope="user:ann")
    perdure.agent("helper.toml", memory=PERSONAL)
    agent = perdure.agent(tools={"helper": {"agent": "helper.toml"}})
    model.replies(call("set_variables", variables={"user": "bob"}), "Set.")
    perdure.run(agent, "Go.", "--var", "user=ann")
    model.replies(call("helper", task=QUESTION), call("remember", text="Asked."), "Found.", "Done.")

    perdure.resume("Ask.", "--agent", agent)

    assert "1234" in notes_in(model.requests[3])
    assert "4711" not in model.requests[3].text
    assert texts(perdure, "user:ann")[-1] == "Asked."
    perdure("delete", "job")
    assert len(texts(perdure, "user:ann")) == 1


def test_a_subagents_scope_cannot_come_from_its_task(perdure):
    perdure.agent("helper.toml", memory={"read": "user:{{task}}"})
    agent = perdure.agent(tools={"helper": {"agent": "helper.toml"}})

    assert "a model writes" in perdure.run(agent, "Go.", status=2).err


def test_a_fork_does_not_write_its_parents_notes_again(perdure, model):
    model.replies(
        call("remember", text="First."), "Done.", call("remember", text="Second."), "Done."
    )
    perdure.run(perdure.agent(memory=PERSONAL), "Go.", "--var", "user=ann")

    perdure("fork", "job", "--turn", 1, "--id", "fork")
    perdure("resume", "fork")

    assert texts(perdure, "user:ann") == ["First.", "Second."]


@pytest.fixture
def bundle(perdure, model):
    """Of a session that was shown one of Bob's notes, and wrote another."""
    add(perdure, BOBS, scope="user:bob")
    model.replies(call("remember", text="Bob's bike is green."), "Done.")
    perdure.run(perdure.agent(memory=PERSONAL), QUESTION, "--var", "user=bob")
    return perdure.export()


def test_a_bundle_carries_its_notes_and_shares_them_once_it_is_trusted(elsewhere, model, bundle):
    review = elsewhere("import", bundle).err
    assert "puts its notes in user:bob" in review
    assert scopes(elsewhere) == []
    model.replies("Still done.")

    elsewhere.resume("Go on.", "--trust")

    assert BOBS in notes_in(model.requests[-1])
    assert texts(elsewhere, "user:bob") == ["Bob's bike is green."]


def test_importing_with_trust_shares_them_at_once(elsewhere, bundle):
    elsewhere("import", bundle, "--trust")

    assert texts(elsewhere, "user:bob") == ["Bob's bike is green."]


def test_trusting_a_session_that_is_done_shares_them_too(elsewhere, bundle):
    elsewhere("import", bundle)

    elsewhere.resume("--trust")

    assert elsewhere.show()["trusted"]
    assert texts(elsewhere, "user:bob") == ["Bob's bike is green."]


def test_under_a_local_agent_they_stay_private_and_its_scope_is_not_the_bundles(
    elsewhere, model, bundle
):
    elsewhere("import", bundle)
    agent = elsewhere.agent(memory=PERSONAL)
    assert "--var user=" in elsewhere.resume("Go on.", "--agent", agent, status=2).err
    model.replies(call("recall", query="bike"), call("remember", text="New."), "Done.")

    elsewhere.resume("Go on.", "--agent", agent, "--var", "user=bob")

    assert "green" in model.requests[-2].last
    assert texts(elsewhere, "user:bob") == ["New."]


def test_trust_covers_only_the_scope_that_the_review_showed(perdure, elsewhere, model, bundle):
    model.replies(call("remember", text="Ann's bike is red."), "Done.")
    perdure.resume("Go on.", "--var", "user=ann")
    bundle.unlink()

    review = elsewhere("import", perdure.export(), "--trust").err

    assert "user:bob" not in review
    assert scopes(elsewhere) == ["user:ann"]


def test_an_edited_variable_moves_the_scope_along_with_the_role(perdure, model):
    def write(user: str):
        role = {"template": "You serve {{user}}."}
        return perdure.agent(variables={"user": user}, role=role, memory=PERSONAL)

    model.replies("Hello.", call("remember", text=BOBS), "Noted.")
    perdure.run(write("ann"), "Hello.")

    perdure.resume("Note my code.", "--agent", write("bob"))

    assert model.requests[-1].messages[0]["content"].startswith("You serve bob.")
    assert (scopes(perdure), texts(perdure, "user:bob")) == (["user:bob"], [BOBS])
