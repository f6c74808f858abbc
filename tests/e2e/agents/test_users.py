"""A session's user, the variables that its caller gave, and what tools are told of them."""

import getpass
from pathlib import Path

import pytest

from harness import Response, Server, call, shell_tool
from harness.context import summary

WHOAMI = shell_tool('printf "%s in %s" "${PERDURE_USER-nobody}" "$PERDURE_SESSION"', effect="none")
BECOME_ANN = call("set_variables", variables={"user": "ann"})


def test_a_model_cannot_change_what_the_caller_gave(perdure, model):
    model.replies(
        BECOME_ANN,
        call("set_variables", variables={"tier": "gold", "mood": "calm"}),
        call("complete_step", id="a", result="x", variables={"tier": "gold"}),
        call("set_variables", variables={"tier": "basic", "colour": "red"}),
        call("complete_step", id="a", result="gold"),
        "Done.",
    )
    steps = [{"id": "a", "goal": "Find the tier.", "save_as": "tier"}]
    agent = perdure.agent(variables={"colour": "blue"}, steps=steps)

    perdure.run(agent, "Go.", "--var", "user=bob", "--var", "tier=basic")

    shown = perdure.show()
    assert shown["user"] == "bob"
    assert shown["variables"] == {"colour": "red", "user": "bob", "tier": "basic"}
    refused = ["given by the caller" in request.last for request in model.requests[1:5]]
    assert refused == [True, True, True, False]


def test_a_step_cannot_save_over_what_the_caller_gave(perdure):
    tools = {"say": shell_tool("echo ann", effect="none"), "whoami": WHOAMI}
    steps = [
        {"id": "a", "tool": "say", "save_as": "user"},
        {"id": "b", "tool": "whoami", "needs": ["a"]},
    ]

    perdure.run(perdure.workflow(tools=tools, steps=steps), "--var", "user=bob")

    shown = perdure.show()
    assert (shown["variables"], shown["answer"]) == ({"user": "bob"}, "bob in job")


def test_a_summary_cannot_change_what_the_caller_gave(perdure, model, writer):
    writer.always(summary(variables={"user": "ann", "city": "Oslo"}))
    model.always("Noted. " + "There is much to say about that. " * 40)
    context = {"mode": "summary", "recent_turns": 1, "summary_every": 2}
    agent = perdure.agent(context=context, summary_model=writer.settings)
    lines = "\n".join(f"Fact {n}: ann lives in Oslo." for n in range(8))

    perdure("chat", agent, "--id", "job", "--var", "user=bob", stdin=lines.encode())

    assert perdure.show()["variables"] == {"user": "bob", "city": "Oslo"}


def test_neither_a_default_nor_a_model_gives_a_session_a_user(perdure, model):
    model.replies(call("whoami"), BECOME_ANN, call("whoami", again=True), "Done.")

    perdure.run(perdure.agent(variables={"user": "guest"}, tools={"whoami": WHOAMI}), "Go.")

    assert perdure.show()["user"] is None
    assert model.requests[-1].results[::2] == ["nobody in job", "nobody in job"]


def test_a_subagent_has_its_parents_user_and_cannot_change_it(perdure, model, helper, family):
    model.replies(call("child", task="Who is it?"), "Done.")
    helper.replies(BECOME_ANN, call("whoami"), "It is bob.")

    perdure.run(family({"tools": {"whoami": WHOAMI}}), "Go.", "--var", "user=bob")

    [child] = perdure.show()["children"]
    assert helper.requests[-1].last == f"bob in {child['id']}"
    assert perdure.json("show", child["id"])["user"] == "bob"


def test_a_fork_and_an_import_keep_the_user(perdure, elsewhere, model):
    model.always("Done.")
    perdure.run(perdure.agent(), "Go.")
    perdure.resume("It is me.", "--var", "user=bob")

    early = perdure.json("fork", "job", "--turn", 1)
    elsewhere("import", perdure.export())

    assert (early["user"], elsewhere.show()["user"]) == ("bob", "bob")


def test_in_a_format_1_session_the_user_is_the_one_that_the_caller_gave(perdure, model):
    """The released program ran it with --var user=bob --var tier=basic. Its model set `user` to
    ann and `mood` to calm, and it was then resumed with --var region=north."""
    perdure("import", Path(__file__).parents[1] / "fixtures/format-1/user.perdure")
    names = ["user", "tier", "region", "mood"]
    model.replies(*(call("set_variables", variables={name: "x"}) for name in names))
    model.replies(call("whoami"), "Done.")

    perdure.resume("Go on.", "--agent", perdure.agent(tools={"whoami": WHOAMI}))

    shown = perdure.show()
    assert [name for name in names if shown["variables"][name] == "x"] == ["mood"]
    assert (shown["user"], model.requests[-1].last) == ("bob", "bob in job")


@pytest.mark.parametrize("name", ["ann ", "ann\r\nX-Admin: 1", "a" * 513], ids=repr)
def test_a_name_that_a_tool_could_take_for_anothers_is_refused(perdure, name):
    refused = perdure.run(perdure.agent(), "Go.", "--var", f"user={name}", status=2)

    assert "a user's name" in refused.err


@pytest.mark.parametrize(
    ("name", "encoded"),
    [("bob@shop.example", "bob@shop.example"), ("Zoë 5% ${KEY}", "Zo%C3%AB 5%25 ${KEY}")],
)
def test_an_http_tool_is_told_the_user_and_the_session(perdure, model, name, encoded):
    perdure.env["KEY"] = "dummy-{{user}}-0123456789"
    model.replies(call("pay"), "Done.")
    headers = {"X-Auth-User": "{{user}}", "X-All": r"${KEY} {{ session }} \{{user}}"}
    with Server(lambda _: Response("paid")) as bank:
        agent = perdure.agent(tools={"pay": {"url": bank.url, "headers": headers, "env": ["KEY"]}})
        perdure.run(agent, "Go.", "--var", f"user={name}")

    [post] = bank.posts
    assert (post.headers["X-Perdure-User"], post.headers["X-Perdure-Session"]) == (encoded, "job")
    assert post.headers["X-Auth-User"].encode("latin-1").decode() == name
    assert post.headers["X-All"] == "dummy-{{user}}-0123456789 job {{user}}"


@pytest.mark.parametrize("user", ["Zoë", None])
def test_an_mcp_server_is_told_the_user_and_the_session(perdure, model, any_mcp, user):
    model.replies(BECOME_ANN, call("s__act"), "Done.")
    naming = ["--var", f"user={user}"] if user else []

    perdure.run(perdure.agent(mcp={"s": any_mcp.entry}), "Go.", *naming)

    [meta] = (each["params"]["_meta"] for each in any_mcp.received("tools/call"))
    assert (meta.get("perdure/user"), meta["perdure/session"]) == (user, "job")
    assert model.requests[-1].last == "act ran"


def test_a_header_that_needs_a_user_is_not_sent_without_one(perdure, model):
    model.replies(BECOME_ANN, call("pay"), "Done.")
    with Server(lambda _: Response("paid")) as bank:
        tool = {"url": bank.url, "headers": {"X-User": "{{user}}"}}
        perdure.run(perdure.agent(tools={"pay": tool}), "Go.")

    assert bank.posts == []
    assert "X-User needs {{user}}" in model.requests[-1].last


def test_a_decision_on_the_command_line_names_the_login(perdure, model, agent):
    model.replies(call("gated"), "Done.")
    perdure.run(agent, "Go.", status=3)
    [waiting] = perdure.waiting()

    perdure("approve", "job", waiting)
    perdure.resume()

    by = f"local:{getpass.getuser()}"
    [made] = perdure.show()["decisions"]
    assert (made["decision"], made["call"], made["by"]) == ("approved", waiting, by)
    assert f"approved gated {waiting} by {by}" in perdure("show", "job").out
    assert perdure.events("approved")[0]["decided_by"] == by


def test_a_users_notes_never_go_to_the_scope_of_a_default(perdure, elsewhere, model):
    keys = {"memory": {"write": "user:{{user}}", "turns": False}, "variables": {"user": "guest"}}
    model.replies("Done.", call("remember", text="Mine."), "Noted.")
    perdure.run(perdure.agent(), "Go.", "--var", "user=bob")
    elsewhere("import", perdure.export())

    perdure.resume("Remember.", "--agent", perdure.agent(**keys))
    refused = elsewhere.resume("Remember.", "--agent", elsewhere.agent(**keys), status=2)

    assert [each["scope"] for each in perdure.json("memory", "list")] == ["user:bob"]
    assert "--var user=" in refused.err
