"""Writes a bundle of format 1 in which `{{r.total}}` stayed as text, for test_paths.py to open.

Run it with PERDURE_BINARY naming a binary of format 1.
"""

import shutil
import tempfile
from pathlib import Path

from harness import Machine, ScriptedModel, call

BUNDLE = Path(__file__).parent / "fixtures/format-1/templates.perdure"
STEPS = [
    {"id": "a", "goal": "Find the order."},
    {"id": "b", "goal": "Pay {{r.total}} of {{r}}.", "needs": ["a"]},
]


def main():
    with (
        tempfile.TemporaryDirectory() as home,
        ScriptedModel() as model,
        Machine(Path(home), model.settings) as machine,
    ):
        model.replies(
            call("complete_step", id="a", variables={"r": {"total": 17}}),
            call("complete_step", id="b", result="paid"),
            "Done.",
        )
        machine.run(machine.agent(steps=STEPS), "Pay.")
        assert b"Pay {{r.total}} of" in model.requests[1].body
        shutil.copy(machine.export(), BUNDLE)


if __name__ == "__main__":
    main()
