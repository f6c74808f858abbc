"""Writes a bundle of format 1 whose session has used each dialect, for test_replies.py to open.

Run it with PERDURE_BINARY naming a binary of format 1.
"""

import shutil
import tempfile
from pathlib import Path

from harness import Machine, Reply, ScriptedModel
from harness.context import SHORT, reader, reads
from harness.models.anthropic import AnthropicModel
from harness.models.protocol_server import think
from harness.models.responses import ResponsesModel

BUNDLE = Path(__file__).parent / "fixtures/format-1/dialects.perdure"
SCHEMA = {"type": "object", "required": ["a"], "properties": {"a": {"type": "integer"}}}
KEYS = {
    "answer": {"schema": SCHEMA},
    "context": SHORT,
    "tools": {
        "either": {"description": "x", "command": ["true"], "parameters": {"anyOf": [SCHEMA]}}
    },
}


def main():
    with (
        tempfile.TemporaryDirectory() as home,
        Machine(Path(home), {}) as machine,
        ScriptedModel() as chat,
        AnthropicModel() as claude,
        ResponsesModel() as gpt,
    ):
        details = Reply(fields={"reasoning_details": [{"id": "call_0"}]})
        dialects = ["plain", "openai", "gemini", "mistral", "openrouter"]
        models = [(chat, {"dialect": each, "name": "anthropic/x"}, details) for each in dialects]
        models += [(claude, {}, think("Hm.")), (gpt, {}, think("Hm."))]
        for number, (server, settings, reasoning) in enumerate(models):
            server.replies(*[reasoning + read for read in reads(machine, 4)], "No.", '{"a": 1}')
            agent = reader(machine, model=server.settings | settings, **KEYS)
            if number == 0:
                machine.run(agent, "Read.")
            else:
                machine.resume("Read.", "--agent", agent)
        assert machine.events("withheld")
        shutil.copy(machine.export(), BUNDLE)


if __name__ == "__main__":
    main()
