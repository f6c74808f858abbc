"""How large a request may be, how that is found out, and how tokens are counted."""

import base64
import json

import pytest

from harness import Response, Server, call, error, shell_tool, together
from harness.context import TASK, block, filler, page, pages_in, reader, reads, size, tokens

TOO_LARGE = error(400, "Your input exceeds the context window.", "context_length_exceeded")


@pytest.fixture(autouse=True)
def _report_usage(model):
    model.count = size


@pytest.mark.parametrize(
    ("keys", "budget"),
    [
        ({}, 3000),
        ({"context": {"max_input_tokens": 1800}}, 1800),
        ({"model": {"max_output_tokens": 2000}}, 2000),
    ],
    ids=["three quarters", "max_input_tokens", "max_output_tokens"],
)
def test_requests_use_their_budget_and_stay_within_it(perdure, model, keys, budget):
    model.replies(*reads(perdure, 25, words=150), "Done.")

    perdure.run(reader(perdure, 4000, **keys), TASK)

    assert perdure.explain()["budget"] == budget
    assert budget * 0.8 < max(map(size, model.requests)) <= budget


def test_a_large_work_context_shows_what_ready_steps_need_and_refs_to_the_rest(perdure, model):
    variables = {name: f"{filler(700)} end of {name}" for name in ["ash", "elm", "fir", "oak"]}
    steps = [
        {"id": "first", "goal": "Check the variable elm."},
        {"id": "second", "goal": "Check the variable oak.", "needs": ["first"]},
    ]
    model.replies(
        call("complete_step", id="first"),
        call("recall", query="end of ash"),
        call("complete_step", id="second"),
        "Done.",
    )

    perdure.run(perdure.agent(variables=variables, steps=steps), TASK)

    work = block(model.requests[0], "work_context")
    assert [name for name in variables if f"end of {name}" in work] == ["elm"]
    assert "- oak: at ref" in work
    assert "end of oak" in block(model.requests[1], "work_context")
    assert "end of ash" in model.requests[2].last


@pytest.mark.parametrize(
    ("part", "keys", "arguments"),
    [
        ("the role and the tools", {"role": {"template": filler(2000)}}, [TASK]),
        (
            "the role and the tools",
            {
                "tools": {"t": shell_tool(":", description=filler(2000))},
                "tool_search": {"always": ["t"]},
            },
            [TASK],
        ),
        ("the task", {}, [filler(2000)]),
        ("the pins", {}, [TASK, "--pin", filler(2000)]),
    ],
    ids=["role", "tools", "task", "pins"],
)
def test_what_cannot_fit_is_named_before_any_request(perdure, model, part, keys, arguments):
    result = perdure.run(reader(perdure, 2000, **keys), *arguments, status=1)

    assert f"The largest part is {part}" in result.err
    assert not model.requests


def test_a_message_that_is_too_large_does_not_block_the_next(perdure, model):
    model.always("Noted.")
    perdure.run(reader(perdure, 2000), TASK)

    assert "the latest message" in perdure.resume(filler(3000), status=1).err
    perdure.resume("Forget that.")
    perdure.resume("Go on.")

    assert len(model.requests) == 3
    assert model.requests[1].last.endswith("Forget that.")
    assert max(map(size, model.requests)) <= 1500


@pytest.mark.parametrize("words", range(1, 9))
def test_a_request_that_is_one_token_too_large_is_made_to_fit(perdure, elsewhere, model, words):
    """With some lengths, the pin and the note round to a token less apart than together."""

    def last_total(machine, budget):
        machine.write("facts.txt", "The walrus lives in Oslo harbour.")
        keys = {"knowledge": ["facts.txt"], "context": {"mode": "full", "max_input_tokens": budget}}
        model.replies(filler(1500), "In Oslo.")
        machine.run(reader(machine, **keys), TASK, "--pin", filler(words))
        machine.resume("Which harbour has the walrus?")
        return machine.accounts()[-1]["total"]

    model.count = lambda request: 3 * size(request)  # So each estimate is scaled, and rounded.
    whole = last_total(perdure, 50_000)

    assert "lives in Oslo" in model.requests[-1].text
    assert last_total(elsewhere, whole - 1) < whole


LLAMA_CPP = {"/props": {"default_generation_settings": {"n_ctx": 3000}}}
VLLM = {
    "/v1/models": {
        "data": [{"id": "other", "max_model_len": 9000}, {"id": "scripted", "max_model_len": 3000}]
    }
}
OLLAMA = {"/api/ps": {"models": [{"name": "scripted:latest", "context_length": 3000}]}}


@pytest.mark.parametrize("configured", [None, 100_000])
@pytest.mark.parametrize("pages", [LLAMA_CPP, VLLM, OLLAMA], ids=["llama.cpp", "vLLM", "Ollama"])
def test_the_server_tells_its_window(perdure, model, pages, configured):
    model.pages = pages
    model.replies(*reads(perdure, 15), "Done.")

    perdure.run(reader(perdure, configured), TASK)

    assert perdure.explain()["window"] == 3000
    assert max(map(size, model.requests)) <= 2250


@pytest.mark.parametrize(("loaded", "window"), [(OLLAMA, 3000), ({}, 4096)], ids=["tells", "old"])
def test_ollama_is_made_to_load_the_model_and_else_has_its_least_window(
    perdure, model, loaded, window
):
    def respond(post):
        if post.path != "/api/generate":
            return model.complete(post)
        assert json.loads(post.body) == {"model": "scripted"}
        model.pages |= loaded
        return Response("{}")

    model.pages = {"/api/ps": {"models": []}}
    model.respond = respond
    model.replies("Done.")

    perdure.run(reader(perdure), TASK)

    assert perdure.explain()["window"] == window


def test_a_server_that_comes_back_with_a_smaller_window_is_heeded(perdure, model):
    model.replies(*reads(perdure, 12), "Done.", "Noted.")
    perdure.run(reader(perdure), TASK)
    assert perdure.explain()["window"] == 128_000

    model.pages = OLLAMA
    perdure.resume("Go on.")

    assert size(model.requests[-1]) <= 2250


@pytest.mark.parametrize(
    "refusal",
    [TOO_LARGE, error(400, "This model's maximum context length is 2048 tokens.")],
    ids=["no window stated", "window stated"],
)
def test_an_overflow_leads_to_a_fold_and_one_more_try(perdure, model, refusal):
    replies = iter([*reads(perdure, 25), "Done."])
    model.always(lambda request: refusal if size(request) > 2048 else next(replies))

    perdure.run(reader(perdure), TASK)

    assert len(perdure.events("overflowed")) == 1
    assert any("refused" in fold["reason"] for fold in perdure.events("folded"))


def test_a_second_overflow_stops_the_run_and_says_what_was_sent(perdure, model):
    model.replies(*reads(perdure, 8), TOO_LARGE, TOO_LARGE, "Done.")

    result = perdure.run(reader(perdure), TASK, status=1)

    assert len(model.requests) == 10
    assert size(model.requests[-1]) < size(model.requests[-2])
    assert "of role and tools" in result.err
    assert perdure.resume().out == "Done.\n"


@pytest.mark.parametrize("factor", [1, 2])
def test_reported_usage_corrects_the_count(perdure, model, factor):
    model.count = lambda request: factor * size(request)
    model.replies(*reads(perdure, 30, words=100), "Done.")

    perdure.run(reader(perdure, 5000), TASK)

    true = [model.count(request) for request in model.requests]
    counted = [account["total"] for account in perdure.accounts()]
    assert counted[3:] == pytest.approx(true[3:], rel=0.05)
    assert max(true) <= 3750 * 1.05


@pytest.mark.parametrize("text", ["这份报告记录了会议的全部内容。", "x[i]={a:(b+1)};"])
def test_the_estimate_alone_is_safe_for_chinese_and_code(perdure, model, text):
    model.count = lambda _request: 0
    model.always("Noted.")

    perdure.chat(reader(perdure, 2000), *[f"{n} {text * 12}" for n in range(20)])

    assert max(map(size, model.requests)) <= 2000


def byte_vocabulary(perdure):
    """Each byte is a token, so English has four times as many as the estimate expects."""
    lines = [f"{base64.b64encode(bytes([rank])).decode()} {rank}\n" for rank in range(256)]
    return perdure.write("bytes.tiktoken", "".join(lines))


def test_a_vocabulary_counts_what_is_new_before_any_usage(perdure, model):
    byte_vocabulary(perdure)
    model.count = lambda _request: 0
    model.replies(*reads(perdure, 15), "Done.")
    keys = {"model": {"tokenizer": "bytes.tiktoken"}}

    perdure.run(reader(perdure, 8000, **keys), filler(200))

    for account, request in zip(perdure.accounts(), model.requests, strict=True):
        assert len(request.text) <= account["total"] <= min(len(request.body), 6000)


def test_a_missing_vocabulary_is_refused_at_the_start_and_done_without_later(perdure, model):
    model.always("Noted.")
    agent = reader(perdure, model={"tokenizer": "bytes.tiktoken"})
    assert "bytes.tiktoken" in perdure.run(agent, TASK, status=2).err
    vocabulary = byte_vocabulary(perdure)
    perdure.run(agent, TASK)

    vocabulary.unlink()

    assert "tokens are estimated" in perdure.resume("Go on.").err


def test_a_tokenize_endpoint_is_sent_only_what_is_new(perdure, model):
    def tokenize(post):
        return Response(json.dumps({"tokens": [0] * 2 * tokens(json.loads(post.body)["content"])}))

    model.count = lambda _request: 0
    model.replies(*reads(perdure, 5), "Done.")
    with Server(tokenize) as server:
        perdure.run(reader(perdure, model={"tokenize_url": f"{server.url}/tokenize"}), TASK)

    assert sum(b"Here ends page 1." in post.body for post in server.posts) == 1
    before, after = (account["total"] for account in perdure.accounts()[-2:])
    assert after - before == pytest.approx(2 * tokens(page(5, 200)), rel=0.15)


def test_a_broken_tokenize_endpoint_leaves_the_estimate(perdure, model):
    model.replies("Done.")
    with Server(lambda _post: Response(status=404)) as server:
        result = perdure.run(reader(perdure, model={"tokenize_url": server.url}), TASK)

    assert "they are estimated" in result.err


def test_a_huge_line_is_shown_as_head_tail_size_and_ref_even_in_a_small_window(perdure, model):
    script = "printf start; head -c 10000000 /dev/zero | tr '\\0' x; printf finish"
    model.replies(call("dump"), "Done.")

    perdure.run(reader(perdure, 2000, tools={"dump": shell_tool(script)}), TASK)

    shown = model.requests[-1].last
    assert shown.startswith("start")
    assert shown.endswith("finish")
    assert 'call recall with {"ref": ' in shown
    assert size(model.requests[-1]) <= 1500


def test_twenty_large_results_of_one_turn_share_its_room(perdure, model):
    model.replies(together(reads(perdure, 20, words=2000)), "Done.")

    perdure.run(reader(perdure, 8000), TASK)

    assert pages_in(model.requests[-1]) == list(range(1, 21))
    assert all("bytes are left out" in result for result in model.requests[-1].results)
    assert size(model.requests[-1]) <= 6000
