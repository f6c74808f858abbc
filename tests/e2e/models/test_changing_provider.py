"""One session on several providers: by `resume --model`, and by a fallback."""

import json

import pytest

from harness import Reply, call, error
from harness.context import filler, reader, reads
from harness.models import sdk
from harness.models.anthropic import anthropic_error
from harness.models.protocol_server import think

KEY = "dummy-key-0123456789"
PRICES = {"input": 3, "output": 15}
SUMMARY = {"topics": [{"name": "Reading", "facts": "Pages.", "ended": False}], "recent": "Fine."}


def test_reasoning_and_ids_go_only_where_they_are_valid(perdure, model, marks, claude, gpt):
    odd = think("gpt-thought") + call("mark", name="a")
    odd.calls[0]["id"] = "functions.mark:0-" + "x" * 60
    gpt.replies(odd, "One.", "Three.")
    claude.replies(think("claude-thought") + call("mark", name="c"), "Four.", "Six.")
    model.replies(call("mark", name="b") + Reply(fields={"reasoning": "chat-thought"}), "Two.")
    model.replies("Five.")

    perdure.run(perdure.agent(tools={"mark": marks.tool()}), "Go.", *gpt.options("openai/"))
    for prefix, server in [("", model), ("openai/", gpt), ("anthropic/", claude), ("", model)]:
        perdure.resume("Go on.", *server.options(prefix))
    assert perdure.resume("Go on.", *claude.options("anthropic/")).out == "Six.\n"

    def thoughts(server):
        sent = b"".join(post.body for post in server.posts)
        return [name for name in ("gpt", "claude", "chat") if f"{name}-thought".encode() in sent]

    assert list(map(thoughts, [gpt, claude, model])) == [["gpt"], ["claude"], ["chat"]]
    assert gpt.requests[-1].holds("gpt-thought")
    assert marks.names == ["a", "b", "c"]
    assert claude.refused == gpt.refused == []
    sdk.validate("openai-chat", model.requests[0].json)


def test_nothing_of_the_old_provider_reaches_the_new_one(perdure, model, claude):
    perdure.env |= {"OLD_KEY": KEY, "TEAM": "team-secret", "NEW_KEY": "new-key-0123456789"}
    old = {"api_key_env": "OLD_KEY", "env": ["TEAM"], "headers": {"X-Team": "is ${TEAM}"}}
    model.replies("One.")
    claude.replies("Two.")
    perdure.run(perdure.agent(model=old | {"extra": {"seed": 1}, "context_window": 9000}), "Go.")

    perdure.resume("Go on.", *claude.options("anthropic/"), "--api-key-env", "NEW_KEY")

    before, after = model.requests[0].headers, claude.requests[0].post.headers
    assert (before["Authorization"], before["X-Team"]) == (f"Bearer {KEY}", "is team-secret")
    assert (after["Authorization"], after["X-Team"]) == (None, None)
    assert after["x-api-key"] == "new-key-0123456789"
    assert [account["window"] for account in perdure.accounts()] == [9000, 128_000]


@pytest.mark.parametrize(
    "service",
    [{"name": "anthropic/scripted"}, {"provider": "anthropic", "name": "scripted"}],
    ids=["prefix", "provider"],
)
def test_the_files_key_for_a_service_does_not_follow_a_base_url(perdure, claude, service):
    perdure.env["WORK_KEY"] = KEY
    agent = perdure.workflow(model=service | {"api_key_env": "WORK_KEY"})
    claude.replies("Done.")

    perdure.run(agent, "Go.", "--base-url", claude.settings["base_url"])

    assert KEY not in str(claude.requests[0].post.headers)


def test_a_header_of_the_file_replaces_the_protocols(perdure, claude):
    claude.replies("Done.")
    headers = {"Anthropic-Version": "2099-01-01"}

    perdure.run(perdure.agent(model=claude.settings | {"headers": headers}), "Go.")

    assert claude.requests[0].post.headers.get_all("anthropic-version") == ["2099-01-01"]


def test_a_limit_on_cost_refuses_a_model_without_prices(perdure, model, claude, gpt):
    fallback = [claude.settings | {"prices": PRICES}]
    model.replies("One.")
    claude.replies("Two.")
    perdure.run(
        perdure.agent(model={"prices": PRICES}, fallback=fallback, limits={"cost": 1}), "Go."
    )

    assert "prices" in perdure.resume("Go on.", *gpt.options("openai/"), status=2).err
    perdure.resume("Go on.", *claude.options("anthropic/"))

    assert [reply["usage"]["cost"] > 0 for reply in perdure.events("model_replied")] == [True, True]


def test_fallbacks_take_over_in_the_middle_of_a_task(perdure, model, marks, claude, gpt):
    spent = {"details": {"error_code": "enforced_spend_limit_reached"}}
    model.replies(call("mark", name="a"), *[error(503, "Down.")] * 2)
    claude.replies(think("Hm.") + call("mark", name="b"))
    claude.replies(anthropic_error(429, "rate_limit_error", "No more.", **spent))
    gpt.replies(call("mark", name="c"), "Done.")
    thinking = {"extra": {"thinking": {"type": "enabled", "budget_tokens": 2000}}}
    fallback = [claude.settings | thinking, gpt.settings]
    agent = perdure.agent(tools={"mark": marks.tool()}, model={"retries": 1}, fallback=fallback)

    assert perdure.run(agent, "Go.").out == "Done.\n"

    assert marks.names == ["a", "b", "c"]
    assert [len(server.requests) for server in (model, claude, gpt)] == [3, 2, 2]


def test_an_outage_of_every_provider_leaves_the_session_resumable(perdure, model, claude):
    model.replies(error(429, "Pay up.", "insufficient_quota"), "Done.")
    claude.replies(anthropic_error(529, "overloaded_error", "Overloaded"))
    agent = perdure.agent(fallback=claude.settings | {"retries": 0}, limits={"outage": 0})

    assert "Overloaded" in perdure.run(agent, "Go.", status=1).err

    assert perdure.resume().out == "Done.\n"


def test_a_fallback_whose_window_is_too_small_does_not_trap_the_session(perdure, model, claude):
    small = claude.settings | {"context_window": 4096}
    model.replies(error(503, "Down."), "Done.")
    agent = perdure.agent(model={"retries": 0}, fallback=small, limits={"outage": 0})
    perdure.run(agent, filler(6000), status=1)

    assert perdure.resume().out == "Done.\n"

    assert claude.requests == []


def test_a_session_stays_with_its_fallback_while_the_file_names_the_same_models(
    perdure, model, claude
):
    keys = {"model": {"retries": 0}, "fallback": claude.settings}
    model.always(error(503, "Down."))
    claude.replies("One.", "Two.")
    perdure.run(perdure.agent(**keys), "Go.")

    edited = perdure.agent(role={"template": "Another role."}, **keys)

    assert perdure.resume("Go on.", "--agent", edited).out == "Two.\n"
    assert len(model.requests) == 1


@pytest.mark.parametrize("first", ["One.", error(503, "Down.")], ids=["at once", "after an outage"])
def test_swapping_the_model_and_its_fallback_takes_effect(perdure, model, claude, first):
    def naming(one, other):
        return perdure.workflow(
            model=one.settings | {"retries": 0}, fallback=other.settings | {"retries": 0}
        )

    model.replies(first, "From the model.")
    claude.always("From the other.")
    perdure.run(naming(model, claude), "Go.")

    swapped = perdure.resume("Go on.", "--agent", naming(claude, model))
    swapped_back = perdure.resume("Go on.", "--agent", naming(model, claude))

    assert (swapped.out, swapped_back.out) == ("From the other.\n", "From the model.\n")


def test_a_summary_is_written_in_the_protocol_of_its_own_model(perdure, model, claude):
    claude.replies(*[json.dumps(SUMMARY)] * 20)
    model.replies(*reads(perdure, 14), "Done.")

    perdure.run(reader(perdure, 4000, claude, context={"mode": "summary"}), "Read.")

    assert claude.requests
    assert not any(each.holds("cache_control") for each in claude.requests)
