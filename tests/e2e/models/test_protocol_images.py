"""Images in each protocol's form, and what happens when a server refuses one."""

import base64

import pytest

from harness import Response, call, error, shell_tool
from harness.models.anthropic import AnthropicModel, anthropic_error
from harness.models.protocol_server import ProtocolServer, png
from harness.models.responses import ResponsesModel
from harness.models.strict import check_pairing, check_roles

GIVEN, SEEN = png(1), png(2)
REFUSALS = {
    "unexplained": anthropic_error(400, "invalid_request_error", "Could not process it."),
    "too large": Response("<html>Entity Too Large</html>", 413),
    "llama.cpp": error(500, "image input is not supported - hint: provide the mmproj"),
}


class ChatModel(ProtocolServer):
    provider = "openai-chat"
    path = "/v1/chat/completions"

    def check(self, sent):
        check_roles(sent.json["messages"])
        check_pairing(sent.json["messages"])

    def render(self, _request, reply):
        return reply.streamed()


@pytest.fixture(params=[ChatModel, AnthropicModel, ResponsesModel], ids=lambda kind: kind.provider)
def model(request):
    with request.param() as server:
        yield server


@pytest.fixture
def write_agent(perdure):
    (perdure.work / "given.png").write_bytes(GIVEN)
    (perdure.work / "seen.png").write_bytes(SEEN)
    tools = {"look": shell_tool("cat seen.png"), "wait": shell_tool("true")}
    return lambda **settings: perdure.agent(tools=tools, model=settings)


def test_images_of_input_and_results_reach_the_model_once(perdure, model, write_agent):
    model.replies(call("look") + call("wait"), "", "Done.", "Yes.")

    perdure.run(write_agent(), "Compare.", "--image", "given.png")
    perdure.resume("Sure?")

    def counts(sent):
        return [sent.post.body.count(base64.b64encode(image)) for image in (GIVEN, SEEN)]

    assert list(map(counts, model.requests)) == [[1, 0], [1, 1], [1, 1], [1, 1]]


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
def test_a_refused_image_gives_way_to_a_placeholder(perdure, model, write_agent, refusal):
    model.replies(call("look"), refusal, "Done.", "Yes.")

    assert perdure.run(write_agent(), "Look.").out == "Done.\n"
    assert perdure.resume("Sure?").out == "Yes.\n"

    assert [each.holds(SEEN) for each in model.requests] == [False, True, False, False]
    assert model.requests[-1].holds("cannot be shown")
    assert perdure.events("call_finished")[0]["output"] == {"hex": SEEN.hex()}


def test_an_outage_costs_no_image(perdure, model, write_agent):
    busy = [error(503, "Pulling the image."), error(429, "Too many images a minute.")]
    model.replies(error(500, "No such container image."), call("look"), *busy, "Done.")

    perdure.run(write_agent(), "Look.")

    assert model.requests[-1].holds(SEEN)


def test_a_model_that_takes_no_images_is_sent_none(perdure, model, write_agent):
    model.replies(call("look"), "Done.")

    perdure.run(write_agent(images=False), "Look.")

    assert not model.requests[-1].holds(SEEN)
