"""Chat Completions, as the servers that call themselves compatible speak it."""

import json

import pytest

from harness import HANG_UP, Reply, Response, ScriptedModel, Server, call, chunk, error, stream
from harness.models.chat_completions import DONE

A, B = '{"name": "a"}', '{"name": "b"}'
SIGNATURE = {"google": {"thought_signature": "signed"}}


def fragment(arguments, name=None, **members):
    function = {"arguments": arguments} | ({"name": name} if name else {})
    return chunk(tool_calls=[{"function": function, **members}])


@pytest.mark.parametrize("streaming", [True, False])
def test_text_calls_and_usage_arrive_streamed_or_whole(
    perdure, model, marks, write_agent, streaming
):
    model.replies(Reply("Marking.") + call("mark", name="a") + call("mark", name="b"), "Done ✓")

    assert perdure.run(write_agent(stream=streaming), "Go.").out == "Done ✓\n"

    assert model.requests[0].json["stream"] is streaming
    assert model.requests[1].messages[2]["content"] == "Marking."
    assert marks.names == ["a", "b"]
    usage = perdure.show()["usage"]
    assert (usage["input_tokens"], usage["cached_tokens"], usage["output_tokens"]) == (200, 0, 20)


BOTH = call("mark", A) + call("mark", B)
BOTH_STREAMED = b"".join(BOTH.streamed().body)
EVENT_STREAM = {"Content-Type": "text/event-stream; charset=utf-8"}
QUIRKS = {
    "no index, and finished with stop": stream(
        fragment(A, "mark"), fragment(B, "mark"), chunk(finish="stop"), DONE
    ),
    "index 0 for each call": stream(
        fragment(A, "mark", index=0, id="x"), fragment(B, "mark", index=0, id="y"), DONE
    ),
    "interleaved": stream(
        fragment(A[:5], "mark", index=0),
        fragment(B[:5], "mark", index=1),
        fragment(A[5:], index=0),
        fragment(B[5:], index=1),
        DONE,
    ),
    "id and name on each fragment": stream(
        fragment(A[:5], "mark", index=0, id="x"),
        fragment(A[5:], "mark", index=0, id="x"),
        fragment(B, "mark", index=1, id="y"),
        DONE,
    ),
    "arguments as an object": stream(
        fragment({"name": "a"}, "mark", index=0), fragment({"name": "b"}, "mark", index=1), DONE
    ),
    "comments": stream(": PROCESSING\n\n", "event: x\n", BOTH_STREAMED.decode()),
    "CRLF": stream(BOTH_STREAMED.decode().replace("\n", "\r\n")),
    "no [DONE]": stream(BOTH_STREAMED.decode().removesuffix(DONE).rstrip()),
    "a byte at a time": Response([bytes([byte]) for byte in BOTH_STREAMED], headers=EVENT_STREAM),
    "not streamed after all": BOTH.whole(),
}


@pytest.mark.parametrize("response", QUIRKS.values(), ids=QUIRKS)
def test_a_stream_is_understood_despite_its_quirks(perdure, model, marks, write_agent, response):
    model.replies(response, "Done.")

    perdure.run(write_agent(retries=0), "Go.")

    assert marks.names == ["a", "b"]


def test_a_character_may_be_split_between_two_reads(perdure, model, write_agent):
    event = f"data: {json.dumps(chunk('stop', content='é✓𝄞'), ensure_ascii=False)}\n\n".encode()
    model.replies(Response([bytes([byte]) for byte in event], headers=EVENT_STREAM))

    assert perdure.run(write_agent(), "Go.").out == "é✓𝄞\n"


def at_once(response):
    response.headers["retry-after-ms"] = "1"
    return response


UNFINISHED = fragment('{"name": "unfinished"}', "mark", index=0)
PASSING = {
    "429": error(429, "Slow down.", "rate_limit_exceeded"),
    "503": error(503, "Overloaded.", "server_is_overloaded"),
    "an error in a 200": error(200, "Provider returned error"),
    "an error in a stream": at_once(stream(UNFINISHED, {"error": {"code": 502}}, DONE)),
    "a stream that is cut": at_once(stream(UNFINISHED, cut=True)),
    "a stream that ends early": at_once(stream(UNFINISHED)),
    "a garbled chunk": at_once(stream(UNFINISHED, "data: {oops\n\n", chunk("tool_calls"), DONE)),
    "a web page": at_once(Response("<html>Please wait.</html>")),
    "no response": HANG_UP,
    "a 400 that asks for it": Response("", 400, {"x-should-retry": "true", "Retry-After": "0.001"}),
}


@pytest.mark.parametrize("failure", PASSING.values(), ids=PASSING)
def test_a_passing_failure_is_retried_and_leaves_no_trace(
    perdure, model, marks, write_agent, failure
):
    model.replies(failure, call("mark", name="a"), "Done.")

    result = perdure.run(write_agent(), "Go.")

    assert model.requests[1].body == model.requests[0].body
    assert (marks.names, perdure.show()["turn"]) == (["a"], 2)
    assert "trying again" in result.err


def test_a_silent_server_is_given_up_on(perdure, model, gate):
    model.replies(gate.before("Too late."))
    agent = perdure.agent(model={"timeout": 0.2, "retries": 0}, limits={"outage": 0})

    assert model.url in perdure.run(agent, "Go.", status=1).err
    gate.wait()


def test_retries_run_out_and_the_session_can_be_resumed(perdure, model, marks):
    model.replies(call("mark", name="a"), *[error(500, "Down for lunch.")] * 3, "Done.")
    agent = perdure.agent(tools={"mark": marks.tool()}, model={"retries": 2}, limits={"outage": 0})

    result = perdure.run(agent, "Go.", status=1)
    assert "Down for lunch." in perdure.show()["reason"]
    assert "perdure resume job" in result.err

    assert perdure.resume().out == "Done.\n"
    assert marks.names == ["a"]


LASTING = {
    "quota": (error(429, "Check your plan.", "insufficient_quota"), "Check your plan."),
    "quota in a stream": (stream({"error": {"code": 402, "message": "No credit."}}), "No credit."),
    "a bad key": (error(401, "Unauthorized."), "api_key_env"),
    "a wrong URL": (Response("Not Found", 404), "base_url"),
    "a template's 500": (error(500, "Conversation roles must alternate"), "must alternate"),
    "a flat error": (Response('{"object": "error", "message": {"a": "Bad."}}', 422), "Bad."),
    "told not to": (Response("Broken.", 500, {"x-should-retry": "false"}), "Broken."),
    "too long a wait": (Response("Tomorrow.", 429, {"Retry-After": "86400"}), "Tomorrow."),
}


@pytest.mark.parametrize(("failure", "advice"), LASTING.values(), ids=LASTING)
def test_a_lasting_failure_is_reported_and_not_retried(
    perdure, model, write_agent, failure, advice
):
    model.replies(failure)

    assert advice in perdure.run(write_agent(), "Go.", status=1).err
    assert len(model.requests) == 1


def test_a_redirect_does_not_take_the_key_elsewhere(perdure, model, write_agent):
    perdure.env["MODEL_KEY"] = "dummy-key-0123456789"
    with Server(lambda _: Response()) as other:
        model.replies(Response("", 307, {"Location": other.url}))
        result = perdure.run(write_agent(api_key_env="MODEL_KEY"), "Go.", status=1)

    assert other.posts == []
    assert "Redirects are not followed" in result.err


@pytest.mark.parametrize("key", ["test", "1234"])
def test_a_key_that_is_part_of_a_name_or_a_number_spoils_no_reply(perdure, model, marks, key):
    perdure.env["MODEL_KEY"] = key
    reply = call("run_tests", name="a").whole()
    reply.body = json.dumps(json.loads(reply.body) | {"created": 1761234567})
    model.replies(reply, "Done.")
    settings = {"api_key_env": "MODEL_KEY", "stream": False, "retries": 0}

    perdure.run(perdure.agent(model=settings, tools={"run_tests": marks.tool()}), "Go.")

    assert marks.names == ["a"]


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        ("plain", {"max_tokens", "stream_options"}),
        ("openai", {"max_completion_tokens", "stream_options"}),
        ("mistral", {"max_tokens", "prompt_cache_key"}),
    ],
)
def test_each_dialect_gets_the_fields_that_it_knows(perdure, model, write_agent, dialect, fields):
    model.replies("Done.")

    perdure.run(write_agent(dialect=dialect, max_output_tokens=99, extra={"seed": 1}), "Go.")

    common = {"model", "stream", "tools", "messages", "seed"}
    assert model.requests[0].json.keys() == common | fields


@pytest.mark.parametrize("streaming", [True, False])
def test_qwen_is_asked_not_to_think_unless_it_streams(perdure, model, write_agent, streaming):
    model.replies("Done.")

    perdure.run(write_agent(dialect="qwen", stream=streaming), "Go.")

    assert model.requests[0].json.get("enable_thinking", True) is streaming


@pytest.mark.parametrize(
    ("prefix", "path", "page"),
    [
        ("mistral", "/v1/models", {"data": [{"id": "m", "max_context_length": 9000}]}),
        ("openrouter", "/v1/models", {"data": [{"id": "m", "context_length": 9000}]}),
        ("ollama", "/api/ps", {"models": [{"name": "m:latest", "context_length": 9000}]}),
    ],
)
def test_a_service_is_asked_for_its_window_in_its_own_way(perdure, model, prefix, path, page):
    model.pages[path] = page
    model.replies("Done.")
    flags = ["--model", f"{prefix}/m", "--base-url", model.settings["base_url"]]

    perdure.run(perdure.workflow(name="bare"), "Go.", *flags)

    assert (model.requests[0].json["model"], perdure.accounts()[0]["window"]) == ("m", 9000)


def test_mistral_gets_no_user_message_straight_after_a_result(perdure, model, write_agent):
    model.replies(call("mark", name="a"), "", "Done.")

    perdure.run(write_agent(dialect="mistral"), "Go.")

    roles = [message["role"] for message in model.requests[-1].messages]
    assert roles[-3:] == ["tool", "assistant", "user"]


def test_deepseek_gets_reasoning_on_every_reply(perdure, model, write_agent):
    model.replies(call("mark") + Reply(fields={"reasoning_content": "Hm."}), call("mark"), "Done.")

    perdure.run(write_agent(dialect="deepseek"), "Go.")

    replies = [message for message in model.requests[-1].messages if "tool_calls" in message]
    assert [reply["reasoning_content"] for reply in replies] == ["Hm.", ""]


def test_gemini_gets_its_own_signatures_back_and_a_stand_in_for_others(perdure, model, write_agent):
    signed_later = chunk(tool_calls=[{"extra_content": SIGNATURE}])
    model.replies(call("mark", name="a"), "Done.")
    model.replies(stream(fragment(B, "mark"), signed_later, chunk("stop"), DONE), "Done.")
    perdure.run(write_agent(), "Go.")

    perdure.resume("Again.", "--agent", write_agent(dialect="gemini", name="gemini"))

    calls = [made for each in model.requests[-1].messages for made in each.get("tool_calls", [])]
    signatures = [made["extra_content"]["google"]["thought_signature"] for made in calls]
    assert signatures == ["skip_thought_signature_validator", "signed"]


def test_reasoning_goes_back_only_to_the_model_that_wrote_it(perdure, model, write_agent):
    opaque = {"reasoning": "private-thought", "reasoning_details": [{"data": "private-blob"}]}
    [made] = call("mark", name="a").calls
    made |= {"id": "functions.mark:0-" + "x" * 60, "extra_content": {"private-signature": 1}}
    model.replies(Reply(calls=[made], fields=opaque), "Done.", "Another name.", "Back again.")
    perdure.run(write_agent(), "Go.")

    with ScriptedModel() as other:
        other.replies("Another server.")
        perdure.resume("Hello.", "--base-url", other.settings["base_url"])
    perdure.resume("Hello.", "--base-url", model.settings["base_url"], "--model", "sibling")
    perdure.resume("Hello.", "--model", model.settings["name"])

    _, own, sibling, own_again = model.requests
    counts = [each.body.count(b"private-") for each in [own, *other.requests, sibling, own_again]]
    assert counts == [3, 0, 0, 3]
