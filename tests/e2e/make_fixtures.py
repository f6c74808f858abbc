"""Writes the fixtures of the format that the built binary has, for test_formats.py to open.

Run it once for each new format: build/venv/bin/python tests/e2e/make_fixtures.py
It keeps the files that are there. PERDURE_BINARY can name the binary of a released format.
"""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

from harness import Gate, Machine, Reply, call, shell_tool
from harness.memory import Services, add
from harness.stores.bundles import unpack, zstd
from harness.stores.lmdb import data_of
from harness.stores.postgres import Cluster
from harness.stores.workers import SharedMachine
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


def make_job(machine: Machine, gate: Gate):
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


def make_family(machine: Machine, _: Gate):
    """Session "job" has paid 1 to 3, and waits with a retry of 4, which is in doubt.

    "fork" has not run. "flow" is a workflow that has paid 9, and waits to pay 10. "asker" waits for
    an answer.
    """
    script = "n=$(tr -dc 0-9); echo $n >> ledger; [ $n != 4 ] || kill -9 $$; echo paid $n"
    parameters = {"type": "object", "properties": {"invoice": {"type": "integer"}}}
    pay = shell_tool(script, parameters=parameters, key=["invoice"])
    clerk = {"role": {"template": "You pay."}, "workspace": "work"}

    def replies(file: str, *made: Reply) -> dict:
        return machine.write_replies(*made, *[Reply("Done.")] * 2, file=file)

    helps = replies("helper.jsonl", call("pay", invoice=2))
    machine.workflow("helper.toml", role=clerk["role"], model=helps, tools={"pay": pay})
    made = [call("pay", invoice=1), call("helper", task="Pay 2."), call("gated", invoice=30)]
    made += [call("pay", invoice=n) for n in (4, 4, 1, 2)]
    tools = {"pay": pay, "gated": pay | {"approval": True}, "helper": {"agent": "helper.toml"}}
    agent = machine.workflow(**clerk, model=replies("job.jsonl", *made), tools=tools)
    machine.run(agent, "Pay.", status=3)
    machine("approve", "job", *machine.waiting(), "--arguments", '{"invoice": 3}')
    machine("pin", "job", "Be brief.")
    machine.resume(status=3)
    machine("unpin", "job", "Be brief.")
    machine("fork", "job", "--turn", 0, "--id", "fork")

    steps = [{"id": "s0", "tool": "pay", "arguments": {"invoice": 9}}]
    steps += [{"id": f"s{n}", "tool": "look", "needs": [f"s{n - 1}"]} for n in range(1, 25)]
    steps += [{"id": "s25", "tool": "gated", "arguments": {"invoice": 10}, "needs": ["s24"]}]
    tools = {"pay": pay, "gated": tools["gated"], "look": shell_tool("true", effect="none")}
    machine(
        "run", machine.workflow("flow.toml", steps=steps, tools=tools), "--id", "flow", status=3
    )
    asks = replies("asker.jsonl", call("ask_user", question="Which?"))
    asker = machine.workflow("asker.toml", **clerk, model=asks, builtin=["ask_user"])
    machine("run", asker, "Ask.", "--id", "asker", status=3)


@contextmanager
def made_by(make, new_machine):
    HOME.mkdir()
    try:
        with new_machine() as machine, Gate(HOME / "gate") as gate:
            make(machine, gate)
            yield machine
    finally:
        shutil.rmtree(HOME)


def main():
    files = {}
    with Cluster() as cluster:
        for name, make in {"job": make_job, "family": make_family}.items():
            with made_by(
                make, lambda: SharedMachine(HOME, None, cluster.new_database())
            ) as machine:
                files[f"{name}.sql.zst"] = zstd(machine.database.dump().encode(), "-19")
            with made_by(make, lambda: Machine(HOME)) as machine:
                files[f"{name}.mdb.zst"] = zstd(data_of(machine), "-19")
                files[f"{name}.perdure"] = machine.export("--move").read_bytes()

    version = json.loads(unpack(files["job.perdure"])["manifest.json"])["version"]
    folder = FIXTURES / f"format-{version}"
    fill(folder, {name: data for name, data in files.items() if not (folder / name).exists()})
    print(f"Wrote {folder}")


if __name__ == "__main__":
    main()
