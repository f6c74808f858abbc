"""OpenAI's Responses protocol, without state on the server."""

import pytest

from harness import Reply, call
from harness.context import reader, reads
from harness.models.protocol_server import named_events, think
from harness.models.responses import message


@pytest.fixture
def model(gpt):
    return gpt


@pytest.mark.parametrize("streaming", [True, False])
def test_the_output_goes_back_item_for_item(perdure, model, marks, write_agent, streaming):
    earlier = Reply(fields={"items": [message("First é.", "commentary")]})
    both = call("mark", name="a") + call("mark", name="b")
    model.replies(think("Hm.") + earlier + Reply("Marking.") + both, "Done ✓")

    assert perdure.run(write_agent(stream=streaming), "Go.").out == "Done ✓\n"

    first, second = model.requests
    assert second.json["input"][1:-2] == model.outputs[0]
    assert second.post.body.startswith(first.post.body.removesuffix(b"]}"))
    assert marks.names == ["a", "b"]
    reply = perdure.events("model_replied")[0]
    assert reply["text"] == "First é.\n\nMarking."
    assert reply["usage"] == {"input": 100, "cached": 40, "written": 20, "output": 10}


def test_commentary_is_no_part_of_the_answer_and_phases_go_back(perdure, model, write_agent):
    model.replies(Reply("42", fields={"items": [message("Let me see.", "commentary")]}), "Yes.")

    assert perdure.run(write_agent(), "Go.").out == "42\n"
    perdure.resume("Sure?")

    phases = [item.get("phase") for item in model.requests[1].json["input"]]
    assert phases == [None, "commentary", "final_answer", None]


def test_reasoning_survives_a_fold(perdure, model):
    model.replies(*[think("Next.") + read for read in reads(perdure, 14)], "Done.")

    perdure.run(reader(perdure, 4000, context={"mode": "sliding", "recent_turns": 3}), "Read.")

    kinds = [item["type"] for item in model.requests[-1].json["input"]]
    assert 0 < kinds.count("reasoning") == kinds.count("function_call") < 14


def test_refused_reasoning_is_dropped_with_the_ids_that_need_it(perdure, model, write_agent):
    model.replies(think("Old.") + Reply("Marking.") + call("mark"), "Done.", "Yes.")
    perdure.run(write_agent(), "Go.")
    model.salt = "new"

    assert perdure.resume("Sure?").out == "Yes.\n"

    assert len(model.refused) == 1
    assert not model.requests[-1].holds("encrypted-")


def test_an_incomplete_response_runs_no_call(perdure, model, marks, write_agent):
    cut = Reply(finish="length")
    model.replies(think("Long.") + cut, think("Hm.") + call("mark", '{"na') + cut, "Done.")

    assert perdure.run(write_agent(max_output_tokens=50), "Go.").out == "Done.\n"

    assert marks.names == []
    assert model.requests[0].json["max_output_tokens"] == 50


def test_a_secret_in_the_text_leaves_the_reasoning_usable(perdure, model, write_agent):
    perdure.env["MODEL_KEY"] = "dummy-key-0123456789"
    model.replies(think("Hm.") + Reply("Is dummy-key-0123456789 it?") + call("mark"), "Done.")

    perdure.run(write_agent(api_key_env="MODEL_KEY"), "Go.")

    assert model.requests[1].holds("Is [secret MODEL_KEY] it?")
    assert model.requests[1].holds("encrypted-")
    assert model.requests[1].post.headers["Authorization"] == "Bearer dummy-key-0123456789"


def failed(code):
    response = {"status": "failed", "error": {"code": code, "message": "It failed."}, "output": []}
    return {"type": "response.failed", "response": response}


MADE = {"type": "function_call", "call_id": "x", "name": "mark", "arguments": "{}"}
BEGUN = {"type": "response.output_item.done", "item": MADE}
PASSING = {
    "a failed response": named_events([BEGUN, failed("server_error")]),
    "an error event": named_events([BEGUN, {"type": "error", "code": "rate_limit_exceeded"}]),
    "a stream that ends early": named_events([BEGUN]),
}


@pytest.mark.parametrize("failure", PASSING.values(), ids=PASSING)
def test_a_passing_failure_is_retried_and_leaves_no_trace(
    perdure, model, marks, write_agent, failure
):
    model.replies(failure, call("mark", name="a"), "Done.")

    perdure.run(write_agent(), "Go.")

    assert model.requests[1].post.body == model.requests[0].post.body
    assert marks.names == ["a"]


@pytest.mark.parametrize("code", ["insufficient_quota", "invalid_prompt"])
def test_a_lasting_failure_inside_a_stream_is_not_retried(perdure, model, write_agent, code):
    model.replies(named_events([failed(code)]))

    assert "It failed." in perdure.run(write_agent(), "Go.", status=1).err
    assert len(model.requests) == 1
