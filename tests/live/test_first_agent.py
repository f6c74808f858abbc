"""The README's first agent, with a model that leaves its calls in the text."""

import os
import re
from pathlib import Path

import pytest

from conversion import SMOLLM3
from harness import Machine
from live_model import serve

README = Path(__file__).parents[2] / "README.md"


@pytest.mark.skipif(
    "PERDURE_LIVE_SMOLLM3" not in os.environ, reason="it downloads 6 GB, and is slow"
)
def test_the_first_agent_makes_a_real_call_with_smollm3(tmp_path):
    text = re.search(r"```toml\n(.*?)```", README.read_text(), re.DOTALL)[1]
    with serve(SMOLLM3) as model, Machine(tmp_path / "here") as perdure:
        agent = perdure.write("agent.toml", text + "\n[limits]\nturns = 2\n")
        (perdure.work / "LICENSE").write_text("MIT License\n")
        address = ["--model", model.name, "--base-url", model.base_url]

        run = perdure.start(agent, "Read LICENSE, and note which licence it is.", *address)

        assert run.wait() == 3, run.finish(None).err
        assert "succeeded" in [
            end.get("outcome", "succeeded") for end in perdure.events("call_finished")
        ]
        assert "<tool_call>" not in perdure.events("model_replied")[0].get("text", "")
