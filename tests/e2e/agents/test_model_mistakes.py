"""A model's malformed output costs a turn, and never an effect or the session."""

import pytest

from harness import Reply, call

EMPTY = Reply("")


@pytest.fixture
def agent(perdure, marks):
    return perdure.agent(tools={"mark": marks.tool()}, context={"mode": "full"})


def with_id(model_id, reply):
    return Reply(calls=[made | {"id": model_id} for made in reply.calls])


@pytest.mark.parametrize("raw", ['{"name": "b', '{"name": "b", "more": [1, 2', '{"name": "b"}'])
def test_the_call_at_which_a_reply_was_cut_off_does_not_run(perdure, model, marks, agent, raw):
    model.replies(call("mark", name="a") + call("mark", raw) + Reply(finish="length"), "Done.")

    perdure.run(agent, "Go.")

    assert marks.names == ["a"]
    assert "cut off" in model.requests[-1].last
    assert perdure.events("model_replied")[0]["calls"][1]["arguments"] == raw


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        ("{'name': 'a'}", "valid JSON"),
        ('["a"]', "object"),
        ('{"name": NaN}', "valid JSON"),
        ('{"name": 5}', "name"),
    ],
)
def test_bad_arguments_are_explained_to_the_model(perdure, model, marks, agent, raw, reason):
    model.replies(call("mark", raw), "Done.")

    perdure.run(agent, "Go.")

    assert marks.names == []
    assert reason in model.requests[-1].last


def test_no_text_for_the_arguments_means_none(perdure, model, agent):
    model.replies(call("mark", ""), "Done.")

    perdure.run(agent, "Go.")

    assert model.requests[-1].last == "marked {}"


def test_repeated_and_empty_ids_still_pair_each_call_with_its_result(perdure, model, marks, agent):
    a, b, c, d, e = (call("mark", name=name) for name in "abcde")
    model.replies(with_id("same", a), with_id("same", b), "Halfway.")
    model.replies(with_id("same", c), with_id("", d + e), "Done.")

    perdure.run(agent, "Go.")
    perdure.resume("Go on.")

    assert marks.names == list("abcde")
    assert len(set(marks.ids)) == 5
    assert model.requests[-1].results == [f'marked {{"name": "{name}"}}' for name in "abcde"]


@pytest.mark.parametrize("name", ["x:mark", "", "märk", "m" * 100], ids=lambda name: name[:8])
def test_a_call_of_an_unknown_tool_is_told_the_real_ones(perdure, model, marks, agent, name):
    model.replies(call(name, name="a") + call("mark", name="b"), "Done.")

    perdure.run(agent, "Go.")

    assert marks.names == ["b"]
    assert ", ".join(model.requests[0].tools) in model.requests[-1].results[0]


def test_a_model_that_insists_on_an_unknown_tool_is_paused(perdure, model, agent):
    model.always(call("x:mark"))

    assert "repeated" in perdure.run(agent, "Go.", status=3).err


@pytest.mark.parametrize(
    "empty", [Reply(None), Reply(""), Reply(" \n")], ids=lambda r: repr(r.text)
)
def test_one_empty_reply_is_asked_again(perdure, model, agent, empty):
    model.replies(call("mark", name="a"), empty, "Done.")

    assert perdure.run(agent, "Go.").out == "Done.\n"


def test_only_empty_replies_fail_the_session_and_it_can_be_resumed(perdure, model, marks, agent):
    model.replies(call("mark", name="a"), EMPTY, EMPTY, EMPTY, "Done.")

    assert "empty replies" in perdure.run(agent, "Go.", status=1).err
    assert perdure.show()["status"] == "failed"

    assert perdure.resume().out == "Done.\n"
    assert marks.names == ["a"]


def test_an_answer_that_was_cut_off_is_not_taken_as_the_answer(perdure, model, agent):
    model.replies(Reply("It began in", finish="length"), "In brief: yes.")

    assert perdure.run(agent, "Go.").out == "In brief: yes.\n"


def test_answers_that_are_always_cut_off_name_the_setting(perdure, model, agent):
    model.always(Reply("It began in", finish="length"))

    result = perdure.run(agent, "Go.", status=1)

    assert "max_output_tokens" in result.err
    assert result.out == ""


@pytest.mark.parametrize(
    "refusal",
    [Reply(fields={"refusal": "I cannot."}), Reply(finish="content_filter")],
    ids=["by the model", "by a filter"],
)
def test_a_refusal_is_a_failure_that_a_new_message_gets_past(perdure, model, agent, refusal):
    model.replies(refusal, "Done.")

    assert "refused" in perdure.run(agent, "Go.", status=1).err
    assert perdure.resume("Then do something else.").out == "Done.\n"
