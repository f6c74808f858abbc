"""What a chat request asks of the model, in each protocol."""

import pytest

from harness import Reply, ScriptedModel, call
from harness.clients.chat import NAMED, WEATHER, post_chat, reply_in
from harness.models.anthropic import AnthropicModel, anthropic_error
from harness.models.responses import ResponsesModel
from harness.served import JOB

ASKED = {"temperature": 0.5, "max_tokens": 99, "stop": "END", "tool_choice": "required"}
SENT = {
    ScriptedModel: ASKED | {"stop": ["END"]},
    AnthropicModel: {
        "temperature": 0.5,
        "max_tokens": 99,
        "stop_sequences": ["END"],
        "tool_choice": {"type": "any"},
    },
    ResponsesModel: {"temperature": 0.5, "max_output_tokens": 99, "tool_choice": "required"},
}

every_protocol = pytest.mark.parametrize("model", SENT, indirect=True)


@pytest.fixture
def model(request):
    with getattr(request, "param", ScriptedModel)() as server:
        yield server


@every_protocol
def test_the_settings_reach_the_model_and_explain_rebuilds_each_request(model, server):
    model.replies(call("weather"), "Other.")
    post_chat(server, "Go.", headers=NAMED, tools=[WEATHER], **ASKED)
    post_chat(server, "Go.", "Never mind.", headers=NAMED, top_p=0.25)

    first, second = (each.json for each in model.requests)
    assert SENT[type(model)].items() <= first.items()
    assert (second["top_p"], {"temperature", "tool_choice"} & second.keys()) == (0.25, set())
    for turn, sent in enumerate(model.requests, 1):
        body = getattr(sent, "post", sent).body
        assert server.request("GET", f"{JOB}/request?turn={turn}").data == body


@every_protocol
def test_what_the_agent_file_fixes_prevails(perdure, model, server):
    perdure.agent(model={"max_output_tokens": 500, "extra": {"temperature": 0}})
    model.replies("Done.")

    post_chat(server, "Go.", temperature=1, max_completion_tokens=20)

    sent = model.requests[0].json
    assert (sent["temperature"], sent.get("max_tokens") or sent["max_output_tokens"]) == (0, 500)


@pytest.mark.parametrize("model", [AnthropicModel], indirect=True)
def test_a_setting_that_the_model_refuses_is_left_out(model, server):
    refusal = "`temperature` is deprecated for this model."
    model.replies(anthropic_error(400, "invalid_request_error", refusal), "Done.")

    assert reply_in(post_chat(server, "Go.", temperature=0.7, max_tokens=99))["content"] == "Done."

    sent = [(each.json.get("temperature"), each.json["max_tokens"]) for each in model.requests]
    assert sent == [(0.7, 99), (None, 99)]


@every_protocol
def test_a_named_tool_is_forced(model, server):
    model.replies(call("weather"))

    post_chat(
        server, "Go.", tools=[WEATHER], tool_choice=WEATHER | {"function": {"name": "weather"}}
    )

    assert "weather" in str(model.requests[0].json["tool_choice"])


@pytest.mark.parametrize("model", [ResponsesModel], indirect=True)
def test_a_protocol_without_stop_has_its_reply_cut(ask, model, server):
    model.replies("One. END Two.", "Three.")

    reply = ask("Count.", stop=["END"])

    assert (reply["content"], ask("Count.", reply, "More.")["content"]) == ("One. ", "Three.")
    assert len(server.get("/v1/sessions")["data"]) == 1


def test_a_reply_that_reaches_the_clients_limit_is_returned_as_it_is(model, server):
    model.replies(Reply("It is a long", finish="length"))

    [choice] = post_chat(server, "Go.", max_tokens=4).json["choices"]

    assert (choice["message"]["content"], choice["finish_reason"]) == ("It is a long", "length")


def test_without_tools_of_the_clients_a_call_is_required_only_once(model, server):
    model.replies(call("mark", name="a"), "Done.")

    assert reply_in(post_chat(server, "Go.", tool_choice="required"))["content"] == "Done."
    assert [each.json.get("tool_choice") for each in model.requests] == ["required", None]


@pytest.mark.parametrize(
    "fields",
    [{"temperature": "hot"}, {"max_tokens": 0}, {"tool_choice": {"function": {"name": "absent"}}}],
)
def test_a_setting_that_makes_no_sense_is_named(server, fields):
    answer = post_chat(server, "Go.", **fields)

    assert (answer.status, next(iter(fields)) in answer.error) == (400, True)
