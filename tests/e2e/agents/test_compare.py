"""`perdure compare` plays stored turns against a change, and tells where the replies differ."""

import json
from itertools import pairwise

import pytest

from harness import Reply, call
from harness.context import page, pages_in, reader, reads, ref_of, size, summary
from harness.mcp.mcp_core import tool
from harness.models.chat_completions import error
from harness.models.protocol_server import think
from harness.served import JOB, Served
from harness.stores.lmdb import data_of

SCRIPT = [call("mark", name="a"), call("mark", name="b") + call("mark", name="c"), "Done."]


@pytest.fixture
def recorded(perdure, model, write_agent):
    """The requests of the session "job", which has run SCRIPT."""
    model.replies(*SCRIPT)
    perdure.run(write_agent(prices={"input": 10, "output": 100}), "Go.", "--var", "shop=Acme")
    return take_requests(model)


@pytest.fixture
def role(perdure):
    return ["--role", perdure.write("role.md", "You are brief.")]


def take_requests(model):
    taken, model.requests = model.requests, []
    return taken


def compare(machine, *arguments, status=0) -> dict:
    [result] = machine.json("compare", "job", *arguments, status=status)
    return result


def test_only_the_role_changes_and_nothing_runs_or_is_stored(perdure, model, marks, recorded):
    role = perdure.write("role.md", "You work for {{shop}} in {{city}}.")
    before = data_of(perdure)
    model.replies(*SCRIPT)

    report = perdure("compare", "job", "--role", role, "--var", "city=Oslo").out

    assert "Session job: 3 of 3 turns are the same" in report
    assert [request.body for request in model.requests] == [
        request.body.replace(b"You are being tested.", b"You work for Acme in Oslo.")
        for request in recorded
    ]
    assert (marks.names, data_of(perdure)) == (["a", "b", "c"], before)


def test_each_difference_is_reported_and_later_turns_get_the_recorded_history(
    perdure, model, marks, recorded, role
):
    model.count = lambda _: 200
    model.replies(*2 * [call("mark", name="z"), SCRIPT[1], "All done.\x1b[2J"])

    result = compare(perdure, *role, status=1)
    report = perdure("compare", "job", *role, status=1).out

    first, last = result["differences"]
    assert (first["turn"], first["differs"]) == (1, "calls")
    assert first["now"]["calls"] == [{"tool": "mark", "arguments": {"name": "z"}}]
    assert (last["turn"], last["differs"], last["then"]["text"]) == (3, "answer", "Done.")
    assert model.requests[2].conversation == recorded[2].conversation
    assert [(u["input_tokens"], u["cost"]) for u in result["usage"].values()] == [
        (300, 0.006),
        (600, 0.009),
    ]
    assert 'Turn 1: the calls differ\n    then  > mark {"name":"a"}\n    now   > mark' in report
    assert "600 tokens in (0 cached), 30 out, at a cost of 0.009" in report
    assert "\x1b" not in report
    assert marks.names == ["a", "b", "c"]


@pytest.mark.usefixtures("recorded")
@pytest.mark.parametrize(
    ("turn", "reply", "options", "differs"),
    [
        (0, Reply("Let me see.") + call("mark", '{ "name" : "\\u0061" }'), [], None),
        (0, call("mark", name="a") + call("mark", name="b"), [], "calls"),
        (0, "No.", ["--calls-only"], "calls"),
        (0, Reply(finish="length") + SCRIPT[0], [], "calls"),
        (0, Reply(finish="content_filter") + SCRIPT[0], [], "calls"),
        (1, call("mark", name="c") + call("mark", name="b"), [], None),
        (2, "Done.\n", [], None),
        (2, "Finished.", ["--calls-only"], None),
        (2, "", ["--calls-only"], "answer"),
        (2, Reply("Done.", finish="length"), [], "answer"),
        (2, call("mark", name="d"), ["--calls-only"], "calls"),
    ],
)
def test_what_counts_as_the_same(perdure, model, role, turn, reply, options, differs):
    model.replies(*SCRIPT[:turn], reply, *SCRIPT[turn + 1 :])

    result = compare(perdure, *role, *options, status=1 if differs else 0)

    assert [each["differs"] for each in result["differences"]] == ([differs] if differs else [])


@pytest.mark.usefixtures("recorded")
def test_the_report_tells_a_reply_that_was_cut_off(perdure, model, role):
    model.replies(*SCRIPT[:2], Reply("Done.", finish="length"))

    report = perdure("compare", "job", *role, status=1).out

    assert "then  Done.\n    now   Done.\n          (cut off," in report


def test_answers_under_a_schema_are_compared_as_json(perdure, model, role):
    model.replies('{"a": 1, "b": 2}', '```json\n{"b": 2.0, "a": 1}\n```', '{"a": 1, "b": 3}')
    perdure.run(perdure.agent(answer={"schema": {"type": "object"}}), "Go.")

    compare(perdure, *role)
    compare(perdure, *role, status=1)

    assert "JSON Schema" in model.requests[-1].messages[0]["content"]


def test_another_model_is_asked_in_place_of_the_sessions(perdure, model, helper, recorded):
    helper.replies(*SCRIPT)

    compare(perdure, "--model", "other", "--base-url", helper.settings["base_url"])

    assert model.requests == []
    assert [request.json["model"] for request in helper.requests] == 3 * ["other"]
    assert helper.requests[-1].messages == recorded[-1].messages


@pytest.mark.usefixtures("recorded")
def test_another_agent_offers_its_own_tools(perdure, model, marks, stdio_mcp):
    stdio_mcp.offer(tool("act"))
    tools = {"stamp": marks.tool()}
    agent = perdure.agent("new.toml", runtime_tools=[], tools=tools, mcp={"s": stdio_mcp.entry})
    model.replies(call("stamp", name="a"), call("s__act"), "Done.")

    result = compare(perdure, "--agent", agent, status=1)

    assert [each["turn"] for each in result["differences"]] == [1, 2]
    assert [len(request.tools) for request in model.requests] == [2, 2, 2]
    assert (marks.names, stdio_mcp.received("tools/call")) == (["a", "b", "c"], [])
    assert len(stdio_mcp.received("tools/list")) == 1


def test_the_unchanged_agent_sends_the_recorded_bytes_through_folds_and_summaries(
    perdure, model, helper
):
    script = [*reads(perdure, 14), "Read.", "Yes."]
    model.count = size
    helper.always(summary())
    agent = reader(perdure, 4000, writer=helper)
    model.replies(*script, *script)
    perdure.run(agent, "Read.")
    perdure.resume("Sure?")
    recorded, summaries = take_requests(model), len(helper.requests)

    compare(perdure, "--agent", agent)

    assert 1 not in pages_in(recorded[-1])
    assert [request.body for request in model.requests] == [request.body for request in recorded]
    assert len(helper.requests) == summaries


@pytest.fixture
def long_script(perdure, model):
    """The replies of a session whose every request held all of its history."""
    script = [*reads(perdure, 16), "Read."]
    model.count = size
    model.replies(*script)
    perdure.run(reader(perdure, 100_000, context={"mode": "full"}), "Read.")
    assert len(pages_in(take_requests(model)[-1])) == 16
    return script


@pytest.mark.parametrize(
    ("window", "context"),
    [
        (4000, {"mode": "full"}),
        (4000, {"summarizer": "model"}),
        (4000, {"mode": "retrieval"}),
    ],
)
def test_a_history_that_does_not_fit_is_folded_as_in_a_run(
    perdure, model, long_script, window, context
):
    model.replies(*long_script)

    compare(perdure, "--agent", reader(perdure, window, context=context))

    requests = model.requests
    assert max(map(size, requests)) <= window
    assert [pages_in(request)[-1] for request in requests[1:]] == list(range(1, 17))
    assert sum(not b.extends(a) for a, b in pairwise(requests)) <= 8


def test_other_context_settings_apply_to_the_whole_history(perdure, model, long_script):
    model.replies(*long_script)
    agent = reader(perdure, 100_000, context={"mode": "sliding", "recent_turns": 2})

    compare(perdure, "--agent", agent)

    assert pages_in(model.requests[-1]) == [15, 16]


def test_signed_thinking_is_not_sent_under_another_role(perdure, claude, marks, role):
    script = [think("Hm.") + call("mark", name="a"), "Done."]
    claude.replies(*script, *script)
    perdure.run(perdure.agent(model=claude.settings, tools={"mark": marks.tool()}), "Go.")

    compare(perdure, *role)

    assert [request.holds("signed-") for request in claude.requests] == [False, True, False, False]
    assert claude.refused == []


def test_a_refusal_for_size_is_met_with_a_fold(perdure, model, helper, long_script):
    script = iter(long_script)
    too_long = error(400, "maximum context length is 2048 tokens", "context_length_exceeded")
    helper.always(lambda request: too_long if size(request) > 2048 else next(script))
    agent = reader(perdure, 100_000, model=helper.settings, context={"mode": "full"})

    compare(perdure, "--agent", agent)

    assert len(helper.requests) == len(long_script) + 1


def test_an_excluded_item_is_sent_in_no_turn(perdure, model, long_script, role):
    perdure("exclude", "job", ref_of(perdure, page(2, 200)))
    model.replies(*long_script)

    compare(perdure, *role)

    assert all(2 not in pages_in(request) for request in model.requests)
    assert 3 in pages_in(model.requests[3])


@pytest.mark.usefixtures("recorded")
def test_a_model_that_fails_is_no_pass_and_no_fallback_is_asked(perdure, model, helper):
    model.replies(SCRIPT[0])
    model.always(error(503, "Overloaded."))

    agent = perdure.agent(model={"retries": 0}, fallback=[helper.settings])
    result = compare(perdure, "--agent", agent, status=1)

    assert (result["same"], result["compared"], result["differences"]) == (False, 1, [])
    assert "Overloaded." in result["failure"]
    assert (result["usage"]["now"]["input_tokens"], helper.requests) == (100, [])


@pytest.mark.usefixtures("recorded")
def test_one_session_of_several_that_differs_fails_the_command(perdure, model, write_agent, role):
    model.replies("Hello.", "Hi.", *SCRIPT)
    perdure("run", write_agent(), "Greet.", "--id", "other")

    results = perdure.json("compare", "other", "job", *role, status=1)

    assert [(each["id"], each["same"]) for each in results] == [("other", False), ("job", True)]


@pytest.mark.usefixtures("recorded")
def test_bad_input_is_refused_before_any_request(perdure, model, role):
    workflow = perdure.workflow("flow.toml", steps=[{"id": "nap", "sleep": "1ms"}])
    perdure("run", workflow, "--id", "flow")
    replay = perdure.workflow("replay.toml", model=perdure.write_replies(Reply("Hi.")))
    perdure("run", replay, "Go.", "--id", "replayed")

    for arguments, complaint in [
        ([], "another role, agent or model"),
        (["missing", *role], "missing"),
        (["flow", *role], "no reply of a model"),
        (["replayed", *role], "from a recording"),
        (["--role", "absent.md"], "absent.md"),
        (["--role", perdure.write("bad.md", "{{city}}")], "--var city="),
        (["--agent", workflow], "no [model]"),
    ]:
        assert complaint in perdure("compare", "job", *arguments, status=2).err

    assert model.requests == []


def test_a_bundle_needs_no_trust_with_an_agent_file_and_is_not_used_without(
    perdure, elsewhere, model, helper, marks, recorded, role
):
    elsewhere("import", perdure.export())
    helper.replies(*SCRIPT)

    assert "no trusted agent" in elsewhere("compare", "job", *role, status=2).err
    agent = elsewhere.agent(model=helper.settings, tools={"mark": marks.tool()})
    compare(elsewhere, "--agent", agent)

    assert (model.requests, helper.requests[-1].messages) == ([], recorded[-1].messages)


def test_a_transcript_is_played_and_reported_without_the_agents_secrets(perdure, model, marks):
    secret = "sk-0123456789abcdefghij"
    messages = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "tool_calls": SCRIPT[0].calls},
        {"role": "tool", "tool_call_id": "call_0", "content": f"Marked with {secret}."},
        {"role": "assistant", "content": f"Done with {secret}."},
    ]
    perdure("import", perdure.write("chat.json", json.dumps(messages)), "--id", "job")
    perdure.env["SHOP_KEY"] = secret
    model.replies(SCRIPT[0], "Done.")

    agent = perdure.agent(model={"api_key_env": "SHOP_KEY"}, tools={"mark": marks.tool()})
    [answer] = compare(perdure, "--agent", agent, status=1)["differences"]

    assert model.requests[1].results == ["Marked with [secret SHOP_KEY]."]
    assert answer["then"]["text"] == "Done with [secret SHOP_KEY]."


def test_a_subagent_is_compared_by_its_own_id(perdure, model, helper, family, role):
    model.replies(*2 * [call("child", task="Look."), "Done."])
    helper.replies("Seen.", "Not seen.")
    perdure.run(family(), "Go.")

    compare(perdure, *role)
    perdure("compare", perdure.show()["children"][0]["id"], *role, status=1)

    assert len(helper.requests) == 2


@pytest.mark.usefixtures("recorded")
def test_a_server_compares_with_its_own_agents_for_its_operator(perdure, model, write_agent):
    agent = write_agent()
    server = Served(perdure, agent)
    model.replies(*SCRIPT[:2], "Finished.")

    result = server.post(f"{JOB}/compare", agent="agent")

    assert [each["turn"] for each in result["differences"]] == [3]
    assert server.request("POST", f"{JOB}/compare", {"agent": str(agent)}).status == 404
