"""Each protocol against the endpoint that a real server has for it."""

import json

import pytest

from harness import Machine, shell_tool
from harness.models.protocol_server import png

PROVIDERS = ["openai-chat", "openai-responses", "anthropic"]
INVOICE = {
    "type": "object",
    "properties": {"invoice": {"type": "integer"}},
    "required": ["invoice"],
}
TOOL = shell_tool(
    """cat >>asked; echo '{"amount": 250}'""",
    description="Get the amount of an invoice.",
    parameters=INVOICE,
)


@pytest.fixture
def perdure(live_model, tmp_path):
    with Machine(tmp_path, {"name": live_model.name, "base_url": live_model.base_url}) as machine:
        yield machine


def clerk(perdure, **model):
    role = {"template": "You look up invoices."}
    keys = {"runtime_tools": [], "tools": {"get_invoice": TOOL}, "limits": {"turns": 4}}
    return perdure.agent(model=model | {"retries": 0}, role=role, **keys)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_call_is_made_and_its_result_is_used(perdure, provider, stream):
    agent = clerk(perdure, provider=provider, stream=stream)

    assert "250" in perdure.run(agent, "Get the amount of invoice 17.").out

    assert json.loads((perdure.work / "asked").read_text()) == {"invoice": 17}
    first, second = (reply["usage"] for reply in perdure.events("model_replied"))
    assert 0 < first["input"] < second["input"]
    assert first["output"] > 0


def test_a_session_goes_on_in_each_other_protocol(perdure):
    perdure.run(clerk(perdure), "Get the amount of invoice 17.")

    for provider in reversed(PROVIDERS):
        agent = clerk(perdure, provider=provider)
        assert "250" in perdure.resume("What was the amount?", "--agent", agent).out


@pytest.mark.parametrize("provider", PROVIDERS)
def test_an_image_does_not_stop_a_model_that_may_take_none(perdure, provider):
    (perdure.work / "dot.png").write_bytes(png())

    agent = clerk(perdure, provider=provider)
    result = perdure.run(agent, "Get the amount of invoice 17.", "--image", "dot.png")

    assert "250" in result.out
