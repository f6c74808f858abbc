"""Answers that have to follow a schema."""

import pytest

from harness import error

SCHEMA = {"type": "object", "required": ["total"], "properties": {"total": {"type": "integer"}}}


def test_an_answer_is_repaired_until_it_follows_the_schema(perdure, model):
    model.replies("It is 7.", '{"total": "7"}', '```json\n{"total": 18446744073709551617}\n```')

    result = perdure.run(perdure.agent(answer={"schema": SCHEMA}), "Add them up.")

    assert result.out == '{"total": 18446744073709551617}\n'
    assert '"required":["total"]' in model.requests[0].messages[0]["content"]
    assert "not JSON" in model.requests[1].last
    assert "total" in model.requests[2].last


def test_a_date_in_words_is_sent_back_for_repair(perdure, model):
    schema = {"properties": {"due": {"type": "string", "format": "date"}}}
    model.replies('{"due": "next Tuesday"}', '{"due": "2027-01-05"}')

    result = perdure.run(perdure.agent(answer={"schema": schema}), "When?")

    assert result.out == '{"due": "2027-01-05"}\n'
    assert "answer.due must have the format date" in model.requests[1].last


def test_repairs_are_bounded_and_a_bad_answer_is_never_printed_as_one(perdure, model):
    model.always("No.")
    agent = perdure.agent(answer={"schema": SCHEMA, "repairs": 1})

    result = perdure.run(agent, "Go.", status=1)

    assert (result.out, len(model.requests)) == ("", 2)
    model.always('{"total": 1}')
    assert perdure.resume().out == '{"total": 1}\n'


def test_a_schema_in_a_file_is_read_as_an_editor_saved_it(perdure, model):
    perdure.write("answer.json", '\ufeff{"type":\r\n"integer"}\r\n')
    model.replies("7")

    assert perdure.run(perdure.agent(answer={"file": "answer.json"}), "Go.").out == "7\n"


DUE = {"type": "string", "format": "date"}
INVOICE = {
    "type": "object",
    "required": ["due", "total"],
    "properties": {"due": DUE, "total": {"type": "integer", "minimum": 1}},
}
CLOSED = INVOICE | {
    "properties": {"due": DUE, "total": {"type": "integer"}},
    "additionalProperties": False,
}
STRICT = {"name": "answer", "schema": CLOSED, "strict": True}
GOOD = '{"due": "2027-01-05", "total": 7}'


@pytest.mark.parametrize(
    ("server", "settings", "field", "expected"),
    [
        (
            "model",
            {"dialect": "openai"},
            "response_format",
            {"type": "json_schema", "json_schema": STRICT},
        ),
        ("model", {"dialect": "deepseek"}, "response_format", None),
        (
            "gpt",
            {"extra": {"text": {"verbosity": "low"}}},
            "text",
            {"verbosity": "low", "format": {"type": "json_schema"} | STRICT},
        ),
        (
            "claude",
            {"extra": {"output_config": {"effort": "low"}}},
            "output_config",
            {"effort": "low", "format": {"type": "json_schema", "schema": CLOSED}},
        ),
    ],
    ids=["openai", "deepseek", "responses", "anthropic"],
)
def test_a_provider_enforces_what_it_can_and_the_rest_is_checked(
    request, perdure, server, settings, field, expected
):
    server = request.getfixturevalue(server)
    server.replies(GOOD.replace("7}", "0}"), GOOD)
    agent = perdure.agent(model=server.settings | settings, answer={"schema": INVOICE})

    assert perdure.run(agent, "Go.").out == GOOD + "\n"

    assert [each.json.get(field) for each in server.requests] == [expected] * 2


def test_a_schema_that_is_open_is_not_narrowed(perdure, gpt, claude):
    schema = {"type": "object", "required": ["by"], "properties": {"by": {"type": "object"}}}
    gpt.replies('{"by": {"a": 1}}')
    claude.replies('{"by": {"b": 2}}')

    perdure.run(perdure.agent(model=gpt.settings, answer={"schema": schema}), "Go.")
    perdure.resume("Again.", *claude.options("anthropic/"))

    sent = gpt.requests[0].json["text"]["format"]
    assert (sent["schema"], sent["strict"]) == (schema, False)
    assert "output_config" not in claude.requests[0].json


@pytest.mark.parametrize(
    ("keys", "expected"),
    [({}, [(False, None), (True, "none")]), ({"runtime_tools": []}, [(True, None)] * 2)],
    ids=["tools", "no tools"],
)
def test_other_servers_are_constrained_only_where_that_bars_no_call(perdure, model, keys, expected):
    model.replies("Seven.", GOOD)

    perdure.run(perdure.agent(answer={"schema": INVOICE}, **keys), "Go.")

    sent = [each.json for each in model.requests]
    assert [("response_format" in each, each.get("tool_choice")) for each in sent] == expected


@pytest.mark.parametrize(
    "refusal", [error(400, "Unknown field."), error(500, "JSON schema conversion failed")]
)
def test_a_server_that_refuses_structured_output_is_asked_without(perdure, model, refusal):
    model.replies(refusal, GOOD, GOOD)

    perdure.run(perdure.agent(runtime_tools=[], answer={"schema": INVOICE}), "Go.")
    perdure.resume("Again.")

    assert ["response_format" in each.json for each in model.requests] == [True, False, False]
