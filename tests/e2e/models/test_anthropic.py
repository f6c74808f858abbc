"""Anthropic's Messages protocol: thinking, the prompt cache, and errors."""

import json

import pytest

from harness import Reply, call, shell_tool, together
from harness.context import reader, reads
from harness.models.anthropic import anthropic_error, blocks_of, unmarked
from harness.models.protocol_server import named_events, think

BUDGETED = {"thinking": {"type": "enabled", "budget_tokens": 1024}}


@pytest.fixture
def model(claude):
    return claude


def mark(name):
    return {"type": "tool_use", "name": "mark", "input": {"name": name}}


@pytest.mark.parametrize("streaming", [True, False])
def test_a_reply_goes_back_block_for_block(perdure, model, marks, write_agent, streaming):
    blocks = [
        {"type": "thinking", "thinking": "First a ✓"},
        {"type": "redacted_thinking", "data": "hidden"},
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "é"}},
        {"type": "text", "text": "Marking é."},
        mark("a"),
        {"type": "thinking", "thinking": ""},
        {"type": "text", "text": " And once more."},
        mark("b"),
    ]
    model.replies(Reply(fields={"blocks": blocks}), call("mark"), think("Hm.") + Reply("Done ✓"))

    assert perdure.run(write_agent(stream=streaming), "Go.").out == "Done ✓\n"

    returned = [message["content"] for message in model.requests[-1].json["messages"][1::2]]
    assert returned[0] == model.contents[0]
    assert marks.names == ["a", "b", None]
    assert model.refused == []
    first = perdure.events("model_replied")[0]
    assert first["text"] == "Marking é. And once more."
    assert "Marking" not in json.dumps(first["opaque"])
    assert perdure("explain", "job", "--request").data.strip() == model.requests[-1].post.body


def test_usage_counts_what_the_cache_read_and_wrote(perdure, model, write_agent):
    model.replies(call("mark"), "Done.")

    perdure.run(write_agent(), "Go.")

    read, written = (model.usages[1][f"cache_{kind}_input_tokens"] for kind in ("read", "creation"))
    usage = perdure.events("model_replied")[1]["usage"]
    assert min(read, written) > 0
    assert (usage["cached"], usage["written"], usage["output"]) == (read, written, 10)
    assert usage["input"] == read + written + 3


def test_each_request_reads_all_of_the_last_from_the_cache(perdure, model, write_agent):
    many = think("Many.") + together(call("mark", name=str(number)) for number in range(15))
    model.replies(call("mark"), many, "Done.", "Again.")

    perdure.run(write_agent(), "Go.")
    perdure.resume("Once more.")

    assert model.cached[1:] == [len(blocks_of(each.json)) for each in model.requests[:-1]]


def test_a_fold_keeps_the_cached_prefix_and_drops_the_thinking(perdure, model):
    model.replies(*[think("Next.") + read for read in reads(perdure, 14)], "Done.")

    perdure.run(reader(perdure, 4000, model={"extra": {"thinking": {"type": "adaptive"}}}), "Read.")

    sent = [list(map(unmarked, blocks_of(each.json))) for each in model.requests]
    folds = [n for n in range(1, len(sent)) if sent[n][: len(sent[n - 1])] != sent[n - 1]]
    assert folds
    for index in folds:
        assert sent[index][model.cached[index] - 1]["text"].endswith("Read.")
        assert not model.requests[index].holds("signed-")
        assert model.requests[index].json["thinking"] == {"type": "adaptive"}
    assert model.requests[folds[0] + 1].holds("signed-")
    assert model.refused == []
    assert len(perdure.events("withheld")) == len(folds)


def test_refused_thinking_is_dropped_for_good(perdure, model, write_agent):
    def change_keys(_):
        model.salt = "new"
        return call("mark")

    model.replies(think("Old.") + call("mark"), change_keys, think("New.") + Reply("Done."), "Yes.")

    perdure.run(write_agent(), "Go.")
    perdure.resume("Sure?")

    assert len(model.refused) == 1
    assert (model.requests[-1].holds("Old."), model.requests[-1].holds("New.")) == (False, True)


def test_a_round_that_loses_its_thinking_is_ended_and_the_next_thinks(perdure, model, write_agent):
    refusal = anthropic_error(400, "invalid_request_error", "Invalid `signature` in `thinking`")
    model.replies(
        think("Hm.") + call("mark"), refusal, think("So.") + call("mark"), "Done.", "Yes."
    )

    perdure.run(write_agent(extra=BUDGETED), "Go.")
    perdure.resume("Sure?")

    assert ["thinking" in each.json for each in model.requests] == [True] * 5
    assert model.requests[2].json["messages"][-1]["content"][0]["text"] == "Go on."
    assert model.requests[3].holds("So.")
    assert model.refused == []


def test_a_reply_that_is_cut_off_runs_no_call_and_can_be_sent_back(
    perdure, model, marks, write_agent
):
    in_thinking = [{"type": "text", "text": "Well"}, {"type": "thinking", "thinking": "so"}]
    model.replies(
        call("mark", name="a") + Reply(finish="length"),
        Reply(finish="model_context_window_exceeded", fields={"blocks": in_thinking}),
        "Done.",
    )

    assert perdure.run(write_agent(), "Go.").out == "Done.\n"

    assert marks.names == []
    assert model.requests[1].json["messages"][-1]["content"][0]["is_error"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 32_000),
        (
            {
                "context_window": 8000,
                "extra": {"thinking": {"type": "enabled", "budget_tokens": 5000}},
            },
            2000,
        ),
        ({"max_output_tokens": 99, "extra": BUDGETED}, 99),
    ],
)
def test_max_tokens_stays_within_what_is_reserved(perdure, model, write_agent, settings, expected):
    model.replies("Done.")

    perdure.run(write_agent(**settings), "Go.")

    assert model.requests[0].json["max_tokens"] == expected


def test_the_window_comes_from_the_server(perdure, model, write_agent):
    model.pages["/v1/models/scripted"] = {"id": "scripted-2026", "max_input_tokens": 200_000}
    model.replies("Done.")

    perdure.run(write_agent(base_url=model.url), "Go.")

    assert perdure.accounts()[0]["window"] == 200_000


@pytest.mark.parametrize("marker", [{"type": "ephemeral", "ttl": "1h"}, False])
def test_extra_sets_the_form_of_the_cache_markers(perdure, model, write_agent, marker):
    model.replies(call("mark"), call("mark"), "Done.")

    perdure.run(write_agent(extra={"cache_control": marker}), "Go.")

    blocks = blocks_of(model.requests[-1].json)
    markers = [block["cache_control"] for block in blocks if "cache_control" in block]
    assert markers == ([marker] * 4 if marker else [])


def test_alternatives_are_offered_as_one_schema_and_still_checked(perdure, model):
    by_name = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
    schema = {
        "$defs": {"id": {"properties": {"id": {"type": "integer"}}, "required": ["id"]}},
        "oneOf": [by_name, {"$ref": "#/$defs/id"}],
        "allOf": [{"properties": {"why": {"type": "string"}}, "required": ["why"]}],
    }
    tools = {"find": shell_tool("echo found", parameters=json.dumps(schema))}
    model.replies(call("find", why="x") + call("find", why="x", id=1), "Done.")

    perdure.run(perdure.agent(tools=tools, runtime_tools=[]), "Go.")

    offered = model.requests[0].json["tools"][0]["input_schema"]
    assert (offered["properties"].keys(), offered["required"]) == ({"name", "id", "why"}, ["why"])
    results = model.requests[1].json["messages"][-1]["content"]
    assert [result.get("is_error", False) for result in results] == [True, False]


BEGUN = [
    {"type": "message_start", "message": {"content": []}},
    {"type": "content_block_start", "index": 0, "content_block": mark("unfinished")},
]
PASSING = {
    "529": anthropic_error(529, "overloaded_error", "Overloaded"),
    "429": anthropic_error(429, "rate_limit_error", "Slow down."),
    "in a stream": named_events([*BEGUN, {"type": "error", "error": {"type": "overloaded_error"}}]),
    "a stream that is cut": named_events(BEGUN, cut=True),
    "a stream that ends early": named_events(BEGUN),
}


@pytest.mark.parametrize("failure", PASSING.values(), ids=PASSING)
def test_a_passing_failure_is_retried_and_leaves_no_trace(
    perdure, model, marks, write_agent, failure
):
    model.replies(failure, call("mark", name="a"), "Done.")

    perdure.run(write_agent(), "Go.")

    assert model.requests[1].post.body == model.requests[0].post.body
    assert marks.names == ["a"]


def test_a_prompt_that_is_too_long_teaches_the_window(perdure, model):
    text = "prompt is too long: 4100 tokens > 4000 maximum"
    model.replies(*reads(perdure, 12), anthropic_error(400, "invalid_request_error", text), "Done.")

    assert perdure.run(reader(perdure), "Read.").out == "Done.\n"

    assert perdure.accounts()[-1]["window"] == 4000
