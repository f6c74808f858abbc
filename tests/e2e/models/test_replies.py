"""What follows from a refusal, an overflow or a text over more than one request."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Reply, Response, call, chunk, error, stream
from harness.context import pages_in, reader, reads, size
from harness.models.chat_completions import DONE, EVENT_STREAM
from harness.models.protocol_server import think
from harness.served import TOKEN, Served

CALL = '<tool_call>\n{"name": "mark", "arguments": {"name": "a"}}\n</tool_call>'


def test_a_policy_stop_goes_to_no_fallback(perdure, model, claude):
    model.replies(stream({"error": {"code": "cyber_policy", "message": "Stopped."}}))

    perdure.run(perdure.agent(fallback=claude.settings), "Go.", status=1)

    assert (len(model.requests), claude.requests) == (1, [])
    assert "cyber_policy" in perdure.show()["reason"]


def test_claudes_refusal_goes_to_the_fallback_and_runs_nothing(perdure, model, claude, marks):
    use = {"type": "tool_use", "id": "toolu_1", "name": "mark", "input": {}}
    refusal = {"content": [use], "stop_reason": "refusal", "stop_details": {"category": "cyber"}}
    claude.replies(Response(json.dumps(refusal | {"usage": {"input_tokens": 70_000}})))
    model.replies("Done.")
    keys = {"model": claude.settings, "fallback": model.settings, "tools": {"mark": marks.tool()}}

    result = perdure.run(perdure.agent(**keys), "Go.")

    assert (result.out, marks.lines) == ("Done.\n", [])
    assert "cyber" in perdure.events("fell_back")[0]["reason"]
    assert perdure.show()["usage"]["input_tokens"] >= 70_000


def test_a_fallback_takes_over_from_a_model_whose_samples_are_all_bad(perdure, model, claude):
    model.always(error(400, "No.", "tool_use_failed"))
    claude.replies("Done.")

    agent = perdure.agent(model={"retries": 1}, fallback=claude.settings)

    assert (perdure.run(agent, "Go.").out, len(model.requests)) == ("Done.\n", 2)


def test_the_calls_of_a_refused_reply_do_not_run_on_resuming(perdure, model, marks, agent):
    model.replies(call("mark") + call("gated") + Reply(finish="content_filter"), "Done.")
    perdure.run(agent, "Go.", status=1)

    perdure.resume()

    assert marks.lines == []
    assert ["refused" in result for result in model.requests[-1].results] == [True, True]


def test_a_limit_on_cost_counts_reasoning_that_is_only_in_the_total(perdure, model, marks):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 10100}
    model.replies(*[call("mark", name=name).whole(usage) for name in "abc"])
    keys = {"model": {"prices": {"input": 2, "output": 10}}, "limits": {"cost": 0.2}}

    perdure.run(perdure.agent(tools={"mark": marks.tool()}, **keys), "Go.", status=3)

    assert perdure.show()["usage"]["cost"] == pytest.approx(3 * 0.093)


def by_letter(text: str) -> Response:
    return stream(*[chunk(content=letter) for letter in text], chunk("stop"), DONE)


def test_a_client_is_streamed_neither_thoughts_nor_calls(model, marks, ask):
    model.replies(
        by_letter(f"<think>Hm.</think>\n{CALL}"), by_letter("<think>So.</think>\n\n<b>Done")
    )

    assert ask("Go.")["content"] == "<b>Done"
    assert marks.names == ["a"]
    assert b"Hm." not in model.requests[-1].body


def test_a_block_that_the_template_opens_is_not_streamed_once_that_is_known(model, ask):
    texts = ["Hm.\n</think>\n\nOne.", "Hm.</think>Two.", "Three."]
    model.replies(*map(by_letter, texts))

    first, *later = [ask(text, session=None)["content"] for text in ("A.", "B.", "C.")]

    assert (first.endswith("One."), later) == (True, ["Two.", "Three."])


def llama_cpp(ending: str) -> dict:
    template = "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n" + ending + "' }}"
    return {"/props": {"default_generation_settings": {"n_ctx": 99_000}, "chat_template": template}}


@pytest.fixture
def first_stream(perdure, openai):
    """The text that a client is streamed by a new server, whose model has this name."""

    def read(name: str) -> Iterator[str]:
        url = Served(perdure, perdure.agent(model={"name": name})).url
        with openai.OpenAI(base_url=f"{url}/v1", api_key=TOKEN) as client:
            pieces = client.chat.completions.create(
                model="agent", messages=[{"role": "user", "content": "Go."}], stream=True
            )
            yield from (it.delta.content or "" for piece in pieces for it in piece.choices)

    return read


ALIAS = {"id": "scripted", "root": "Qwen/QwQ-32B", "max_model_len": 99_000}


@pytest.mark.parametrize(
    ("name", "pages"),
    [
        ("DeepSeek-R1-Distill-Qwen-7B", {}),
        ("scripted", llama_cpp("<think>\\n")),
        ("scripted", {"/v1/models": {"data": [ALIAS]}}),
    ],
    ids=["name", "llama.cpp", "vLLM"],
)
def test_a_first_reply_is_streamed_without_a_block_that_the_template_opens(
    first_stream, model, name, pages
):
    model.pages = pages
    model.replies(by_letter("Hm.\n</think>\n\nOne."))

    assert "".join(first_stream(name)) == "One."


@pytest.mark.parametrize(
    ("name", "pages", "opening"),
    [
        ("DeepSeek-R1", {}, [chunk(reasoning_content="Hm.")]),
        ("scripted", llama_cpp("<think>\\n\\n</think>"), []),
    ],
    ids=["reasoning apart", "an empty block"],
)
def test_a_first_reply_without_such_a_block_is_not_held_back(
    first_stream, model, gate, name, pages, opening
):
    def body():
        yield from stream(*opening, chunk(content="Half")).body
        gate.hold()
        yield from stream(chunk("stop", content=" a reply."), DONE).body

    model.pages = pages
    model.replies(Response(body(), headers=EVENT_STREAM))

    texts = filter(None, first_stream(name))
    assert next(texts) == "Half"
    gate.open()
    assert "".join(texts) == " a reply."


def test_asking_about_a_call_is_no_repair_of_the_answer(perdure, model, marks):
    model.replies(*[f"Ich markiere.\n{CALL}", CALL] * 2, "No JSON.", "{}")
    answer = {"schema": {"type": "object"}, "repairs": 1}

    result = perdure.run(perdure.agent(tools={"mark": marks.tool()}, answer=answer), "Go.")

    assert (result.out, marks.names[0]) == ("{}\n", "a")
    assert [each.json.get("tool_choice") for each in model.requests] == [None] * 5 + ["none"]


def test_a_client_does_not_repeat_a_request_that_policy_stopped(model, openai, ask):
    model.replies(error(400, "Stopped.", "bio_policy"))

    with pytest.raises(openai.APIStatusError, match="bio_policy"):
        ask("Go.", session=None)

    assert len(model.requests) == 1


def test_the_log_keeps_a_think_block(perdure, model):
    model.replies("<think>Hm.</think>Done.")

    assert "Hm." not in perdure.run(perdure.agent(), "Go.").err

    assert "Hm." in perdure.events("model_replied")[0]["thoughts"]


def test_a_call_that_is_copied_from_a_file_is_an_answer(perdure, model, marks):
    (perdure.work / "note").write_text(CALL)
    model.replies(call("read_file", path="note"), CALL)
    agent = perdure.agent(builtin=["read_file"], tools={"mark": marks.tool()})

    assert (perdure.run(agent, "Print the note.").out, marks.lines) == (CALL + "\n", [])


TOO_LARGE = {
    "other words": error(400, "The input does not fit: the context length is only 6000 tokens."),
    "another language": error(400, "输入过长"),
    "413": Response("<html>Request Entity Too Large</html>", 413),
    "a minute's allowance": error(
        429,
        "Request too large on tokens per min (TPM): Limit 3000, Requested 3100.",
        "rate_limit_exceeded",
    ),
    "a 500": error(500, "Context size has been exceeded."),
    "in a stream": stream(
        {"error": {"message": "Cannot keep 3100 tokens when context overflows."}}
    ),
}


@pytest.mark.parametrize("refusal", TOO_LARGE.values(), ids=TOO_LARGE)
def test_a_request_that_outgrows_an_unknown_window_is_folded(perdure, model, refusal):
    replies = iter([*reads(perdure, 14), "Done."])
    model.count = size
    model.always(lambda request: refusal if size(request) > 3000 else next(replies))

    assert perdure.run(reader(perdure, model={"retries": 0}), "Read.").out == "Done.\n"

    assert sum(size(request) > 3000 for request in model.requests) <= 2  # A guess is tested again.


def test_one_stray_refusal_does_not_keep_a_session_small(perdure, model):
    model.count = size
    replies = reads(perdure, 18)
    model.replies(*replies[:6], error(400, "Odd."), *replies[6:], "Done.")

    perdure.run(reader(perdure, context={"mode": "full"}), "Read.")

    assert len(perdure.events("overflowed")) == 1
    assert size(model.requests[-1]) > 1.5 * size(model.requests[6])


def test_a_history_many_times_a_new_models_window_is_folded_until_it_fits(perdure, model):
    model.count = size
    model.replies(*reads(perdure, 12, words=1200), "Read.")
    perdure.run(reader(perdure, context={"mode": "full"}), "Read.")
    model.always(lambda request: error(400, "No.") if size(request) > 3000 else "Done.")

    assert perdure.resume("Go on.", "--model", "small").out == "Done.\n"


def test_a_wrong_guess_at_an_overflow_shows_the_cause_and_is_undone(perdure, model):
    model.count = size
    model.replies(*reads(perdure, 8))
    model.always(error(400, "The account is closed."))

    assert "The account is closed." in perdure.run(reader(perdure), "Read.", status=1).err

    refused, folded = model.requests[8:]
    model.always("Done.")
    perdure.resume()
    assert pages_in(folded) != pages_in(refused) == pages_in(model.requests[-1])


def test_a_refusal_that_names_another_field_folds_nothing(perdure, model):
    refusal = json.dumps({"error": {"message": "Unsupported.", "param": "reasoning_effort"}})
    model.replies(*reads(perdure, 8), Response(refusal, 400))

    perdure.run(reader(perdure), "Read.", status=1)

    assert perdure.events("overflowed") == []


def test_mistral_gets_one_cache_key_for_a_session_through_its_folds(perdure, model):
    model.replies(*reads(perdure, 14), "Done.")

    perdure.run(reader(perdure, 4000, model={"dialect": "mistral"}), "Read.")

    assert 1 not in pages_in(model.requests[-1])
    assert len({request.json["prompt_cache_key"] for request in model.requests}) == 1


def test_claude_has_room_to_think_before_a_summary(perdure, model, claude):
    summary = {"topics": [{"name": "Reading", "facts": "Pages.", "ended": False}], "recent": "So."}
    claude.always(think("Hm.") + Reply(json.dumps(summary)))
    model.replies(*reads(perdure, 14), "Done.")

    perdure.run(reader(perdure, 4000, claude, context={"mode": "summary"}), "Read.")

    assert {each.json["max_tokens"] for each in claude.requests} == {32_000}


def test_the_requests_of_format_1_are_rebuilt_in_every_dialect(perdure):
    bundle = Path(__file__).parents[1] / "fixtures/format-1/dialects.perdure"
    perdure("import", bundle, "--workspace", perdure.work / "arrived")

    for turn in range(6, 43, 6):  # Each dialect's last request, which has to match its hash.
        assert perdure.explain("--turn", str(turn))["turn"] == turn
