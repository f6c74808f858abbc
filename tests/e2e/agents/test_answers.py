"""Answers that have to follow a schema."""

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
