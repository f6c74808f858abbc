"""The table of models: what a name alone gives, and what a request is counted as costing."""

import fnmatch
import itertools
import json
import re
from pathlib import Path

import pytest

from harness import Reply, call
from harness.models.chat_completions import chunk, stream
from harness.served import Served

TABLE = Path(__file__).parents[3] / "runtime/models/table/models.jsonl"
ABOUT, *ROWS = map(json.loads, TABLE.read_text().splitlines())
TIERED = next(row for row in ROWS if row[0].startswith("openai/gpt-5.") and len(row[3]) == 2)
NAME = TIERED[0].removeprefix("openai/")


def usage(prompt: int, completion: int = 0, **more) -> dict:
    return {"prompt_tokens": prompt, "completion_tokens": completion} | more


def marking(used: dict):
    """A model that never stops making calls."""
    numbers = itertools.count()
    return lambda _request: call("mark", name=str(next(numbers))).streamed(used)


def test_every_row_is_whole_and_has_a_name_of_its_own():
    assert len({row[0] for row in ROWS}) == len(ROWS)
    for name, window, output, tiers, surcharges in ROWS:
        starts = [tier[0] for tier in tiers]
        assert starts == sorted(set(starts)), name
        assert starts[:1] in ([], [0]), name
        assert all(len(tier) == 6 for tier in tiers), name
        assert min(window, output, *itertools.chain(*tiers), *surcharges.values()) >= 0, name


def test_no_row_leaves_a_billed_kind_of_token_free():
    for name, _, _, tiers, _ in ROWS:
        for _, plain, _, write, long_write, output in tiers:
            assert output > 0 or re.search("embed|/ada$|:free$", name), name
            if "claude" in name:
                assert write > 1.24 * plain or plain == 0, name
                assert long_write > 1.99 * plain or plain == 0, name


def test_a_name_is_enough_for_a_limit_on_cost(perdure, model, marks):
    _, plain, _, _, _, output = TIERED[3][0]
    each = (1000 * plain + 500 * output) / 1e6
    model.always(marking(usage(1000, 500)))
    keys = {"model": {"name": NAME}, "limits": {"cost": 2.5 * each}}

    perdure.run(perdure.agent(tools={"mark": marks.tool()}, **keys), "Go.", status=3)

    assert len(model.requests) == 3
    assert perdure.show()["usage"]["cost"] == pytest.approx(3 * each)
    assert perdure.accounts()[0]["window"] == TIERED[1]


@pytest.mark.parametrize("beyond", [0, 1])
def test_a_long_prompt_moves_all_of_its_request_to_a_higher_tier(perdure, model, beyond):
    size = TIERED[3][1][0] + beyond
    _, plain, cached, _, _, output = TIERED[3][beyond]
    used = usage(size, 100, prompt_tokens_details={"cached_tokens": 2000})
    model.replies(Reply("Done.").streamed(used))

    perdure.run(perdure.agent(model={"name": NAME}), "Go.")

    cost = ((size - 2000) * plain + 2000 * cached + 100 * output) / 1e6
    assert perdure.show()["usage"]["cost"] == pytest.approx(cost)


@pytest.mark.parametrize(("markers", "factor"), [({}, 1.25), ({"ttl": "1h"}, 2)])
def test_writing_to_anthropics_cache_costs_more(perdure, claude, markers, factor):
    name, _, _, [[_, plain, _, _, _, output]], _ = next(
        row for row in ROWS if row[0].startswith("anthropic/claude-opus") and len(row[3]) == 1
    )
    claude.replies("Done.")
    extra = {"cache_control": {"type": "ephemeral"} | markers}
    settings = claude.settings | {"name": name.removeprefix("anthropic/"), "extra": extra}

    perdure.run(perdure.agent(model=settings), "Go.")

    [used] = claude.usages
    assert used["cache_creation_input_tokens"] > 0
    prompt = used["input_tokens"] + factor * used["cache_creation_input_tokens"]
    cost = (prompt * plain + used["output_tokens"] * output) / 1e6
    assert perdure.show()["usage"]["cost"] == pytest.approx(cost)


def test_the_agent_file_comes_before_the_table(perdure, model):
    prices = {"input": 1, "output": 0, "tiers": [{"above": 500, "input": 7, "output": 0}]}
    model.replies(Reply("Done.").streamed(usage(1000)))

    perdure.run(
        perdure.agent(model={"name": NAME, "prices": prices, "context_window": 9_000_000}), "Go."
    )

    assert perdure.show()["usage"]["cost"] == pytest.approx(0.007)
    assert perdure.accounts()[0]["window"] == 9_000_000


def test_a_session_keeps_what_the_table_said(perdure, model):
    model.replies("Done.")
    perdure.run(perdure.agent(model={"name": "ours", "listed_as": TIERED[0]}), "Go.")

    listed = perdure.events("agent_set")[0]["agent"]["model"]["listed"]

    assert (listed["name"], listed["window"], listed["max_output"]) == tuple(TIERED[:3])
    assert listed["prices"]["tiers"][0]["above"] == TIERED[3][1][0]


def test_another_name_is_counted_at_its_own_prices_or_refused(perdure, model):
    other = next(row for row in ROWS if row[0] == "openai/gpt-4o-mini")
    model.replies(Reply("One.").streamed(usage(1000)), Reply("Two.").streamed(usage(1000)))
    perdure.run(perdure.agent(model={"name": NAME}, limits={"cost": 5}), "Go.")

    assert "prices of unknown" in perdure.resume("On.", "--model", "unknown", status=2).err
    perdure.resume("On.", "--model", "gpt-4o-mini")

    cost = (TIERED[3][0][1] + other[3][0][1]) / 1000
    assert perdure.show()["usage"]["cost"] == pytest.approx(cost)


@pytest.mark.parametrize("name", ["openrouter/*:free", "mistral/devstral-small"])
def test_a_services_row_does_not_follow_its_model_to_another_server(perdure, model, name):
    [name, *_] = fnmatch.filter([row[0] for row in ROWS], name)
    text = f'model.name = "{name}"\nrole.template = "Help."\nlimits.cost = 1\n'
    flags = ["--base-url", model.settings["base_url"]]

    said = perdure.run(perdure.write("moved.toml", text), "Go.", *flags, status=2).err

    assert "needs the prices" in said


def test_a_row_that_the_file_names_follows_its_model(perdure, model):
    model.replies(Reply("Done.").streamed(usage(1000)))
    agent = perdure.agent(model={"listed_as": TIERED[0]}, limits={"cost": 1})

    perdure.run(agent, "Go.", "--base-url", f"http://localhost:{model.server_port}/v1")

    assert perdure.show()["usage"]["cost"] == pytest.approx(TIERED[3][0][1] / 1000)


def test_a_subagents_limit_needs_the_prices_of_the_fallback_that_it_borrows(perdure, model):
    perdure.write("child.toml", 'role.template = "Help."\nlimits.cost = 1\n')
    tools = {"ask": {"description": "Asks.", "agent": "child.toml"}}
    agent = perdure.agent(model={"name": NAME}, fallback=model.settings, tools=tools)

    assert "prices of scripted" in perdure.run(agent, "Go.", status=2).err


def test_a_new_limit_does_not_pass_over_a_model_that_was_chosen(perdure, model):
    model.always("Done.")
    perdure.run(perdure.agent(model={"name": NAME}), "Go.", "--model", "unknown")
    server = Served(perdure, perdure.agent(model={"name": NAME}, limits={"cost": 1}))

    answer = server.request("POST", "/v1/sessions/job/resume", {"agent": "agent", "message": "On."})

    assert (answer.status, len(model.requests)) == (400, 1)
    assert b"prices of unknown" in answer.data


def test_reasoning_that_is_only_in_the_total_is_billed(perdure, model, marks):
    model.always(marking(usage(1000, 100, total_tokens=10_100)))
    keys = {"model": {"prices": {"input": 2, "output": 10}}, "limits": {"cost": 0.2}}

    perdure.run(perdure.agent(tools={"mark": marks.tool()}, **keys), "Go.", status=3)

    assert len(model.requests) == 3
    assert perdure.show()["usage"]["cost"] == pytest.approx(3 * 0.093)


@pytest.mark.parametrize(("retries", "status", "tokens"), [(1, 0, 3000), (0, 1, 1000)])
def test_an_attempt_that_is_thrown_away_is_billed(perdure, model, retries, status, tokens):
    broken = stream(chunk("network_error", content="Ha"), {"choices": [], "usage": usage(1000)})
    model.replies(broken, Reply("Done.").streamed(usage(2000)))
    settings = {"prices": {"input": 1, "output": 1}, "retries": retries}

    perdure.run(perdure.agent(model=settings, limits={"outage": 0}), "Go.", status=status)

    used = perdure.show()["usage"]
    assert (used["input_tokens"], used["cost"]) == (tokens, pytest.approx(tokens / 1e6))


def test_check_shows_what_is_assumed(perdure, model):
    model.always("OK")

    listed = perdure("check", perdure.agent(model={"name": NAME})).out
    unknown = perdure("check", perdure.agent()).out

    assert f"{TIERED[1]} tokens, by the table" in listed
    assert f"{ABOUT['date']} has it as {TIERED[0]}" in listed
    assert f"above {TIERED[3][1][0]} tokens: input {TIERED[3][1][1]}," in listed
    assert "set context_window" in unknown
    assert "prices are not known" in unknown


def test_a_summary_whose_server_reports_no_usage_is_not_free(perdure, model):
    model.always(Reply("Fine.").streamed({}))
    writer = model.settings | {"prices": {"input": 1, "output": 1}}
    context = {"mode": "summary", "recent_turns": 1, "summary_every": 1}

    perdure.run(perdure.agent(summary_model=writer, context=context), "One.")
    for message in ["Two.", "Three.", "Four."]:
        perdure.resume(message)

    assert perdure.show()["usage"]["cost"] > 0
