"""Limits on tokens, cost and time."""

import itertools

import pytest

from harness import Reply, call, shell_tool

LOOK = {"look": shell_tool("cat", effect="none")}


@pytest.fixture
def tireless(model):
    numbers = itertools.count()
    model.always(lambda _request: call("look", n=next(numbers)))
    return model


@pytest.mark.parametrize(
    ("limits", "reason"),
    [({"tokens": 300}, "300 tokens"), ({"cost": 0.001}, "0.001 in cost")],
)
def test_a_budget_pauses_and_resuming_renews_it(perdure, tireless, limits, reason):
    prices = {"prices": {"input": 3, "output": 15}}
    agent = perdure.agent(tools=LOOK, limits=limits, model=prices)

    assert reason in perdure.run(agent, "Go.", status=3).err
    assert len(tireless.requests) == 3
    perdure.resume(status=3)

    assert len(tireless.requests) == 6
    assert perdure.show()["usage"]["cost"] == 0.0027


def test_what_was_spent_survives_a_crash(perdure, model, gate):
    tools = LOOK | {"slow": shell_tool(f"{gate}", effect="none")}
    model.replies(call("look"), call("slow"), call("look", n=1))
    perdure.start(perdure.agent(tools=tools, limits={"tokens": 300}), "Go.").crash_at(gate)

    perdure.resume(status=3)

    assert len(model.requests) == 3


def test_a_server_that_reports_no_usage_does_not_lift_the_budget(perdure, model):
    numbers = itertools.count()
    model.always(lambda _request: call("look", n=next(numbers)).whole({}))

    stopped = perdure.run(perdure.agent(tools=LOOK, limits={"tokens": 2000}), "Go.", status=3)

    assert "2000 tokens" in stopped.err


def test_the_limit_on_time_stops_a_workflow_between_steps(perdure, marks):
    tools = {"mark": marks.tool(before="sleep 0.01")}  # So that one step uses up the limit.
    steps = [{"id": name, "tool": "mark", "arguments": {"name": name}} for name in "ab"]
    steps[1]["needs"] = ["a"]
    agent = perdure.workflow(tools=tools, steps=steps, limits={"seconds": 0.005})

    assert "0.005 s" in perdure.run(agent, status=3).err
    assert marks.names == ["a"]
    perdure.resume()
    assert marks.names == ["a", "b"]


def test_a_limit_on_cost_needs_prices(perdure):
    assert "prices" in perdure.run(perdure.agent(limits={"cost": 1}), "Go.", status=2).err


def test_show_reports_the_cache_hit_rate_and_prices_cached_tokens(perdure, model):
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 750}}
    model.replies(Reply("Done.").whole(usage | {"completion_tokens": 10}))
    prices = {"input": 4, "cached": 0.4, "output": 20}

    perdure.run(perdure.agent(model={"prices": prices}), "Go.")

    assert perdure.show()["usage"]["cache_hit_rate"] == 0.75
    assert perdure.show()["usage"]["cost"] == 0.0015
    assert "a hit rate of 75%" in perdure("show", "job").out
