"""Writes the fixtures of the format that the built binary has, for test_formats.py to open.

Run it once for each new format: build/venv/bin/python tests/e2e/make_fixtures.py
"""

import json
import shutil
from pathlib import Path

from harness import Gate, Machine, Reply, call, shell_tool
from harness.bundles import unpack, zstd
from harness.memory import Services, add
from harness.stores import data_of
from harness.workspaces import fill

FIXTURES = Path(__file__).parent / "fixtures"
HOME = Path("/tmp/perdure-fixture")  # A session records its paths, so they are nobody's own.


def write_agent(machine: Machine, gate: Gate) -> Path:
    replies = [call("write_file", path="count", content=str(turn)) for turn in range(1, 11)]
    replies[0] += call("remember", text="Counting is slow.")
    replies[5] += call("recall", query="count")
    replies += [call("complete_step", id="count", result="Counted.", variables={"n": 10})]
    replies += [call("pay"), call("complete_step", id="pay")]
    pay = shell_tool(
        f"echo paid >> ledger; [ ! -d {HOME} ] || {gate}",
        check=["sh", "-c", "grep -s paid ledger || exit 10"],
    )
    return machine.workflow(
        workspace="work",
        builtin=["write_file"],
        memory={"write": "office", "turns": False},
        model=machine.write_replies(*replies, Reply("Done.")),
        role={"template": "You count, and then pay."},
        tools={"pay": pay},
        steps=[
            {"id": "count", "goal": "Count."},
            {"id": "pay", "goal": "Pay.", "needs": ["count"]},
        ],
    )


def make(machine: Machine, gate: Gate):
    """The session "job" is killed inside its payment, in turn 12. "fork" begins just before."""
    fill(machine.work, {"docs/note": "text\n"})
    machine.write("work/run", "#!/bin/sh\n")
    (machine.work / "link").symlink_to("docs/note")
    with Services() as services:
        embedder = machine.workflow("vectors.toml", embedding_model=services.settings)
        add(machine, "The plan needs a dog.", scope="office", options=["--agent", embedder])
    machine.start(write_agent(machine, gate), "--pin", "Pay once.").crash_at(gate)
    machine("fork", "job", "--turn", 11, "--id", "fork")
    machine("export", "job", "-o", "/dev/null")  # Records the ledger.
    machine("memory", "list")  # Indexes what it remembered.
    machine("gc")
    store = data_of(machine)
    bundle = machine.export("--move").read_bytes()

    folder = FIXTURES / f"format-{json.loads(unpack(bundle)['manifest.json'])['version']}"
    fill(folder, {"data.mdb.zst": zstd(store, "-19"), "job.perdure": bundle})
    print(f"Wrote {folder}")


if __name__ == "__main__":
    HOME.mkdir()
    try:
        with Machine(HOME) as machine, Gate(HOME / "gate") as gate:
            make(machine, gate)
    finally:
        shutil.rmtree(HOME)
