"""Writes the sessions with functions that python/test_python_worker.py carries on, with the binary
and the Python package of format 1."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import perdure
from harness import Machine, ScriptedModel, call
from harness.machine import BINARY
from harness.stores.bundles import zstd
from harness.stores.lmdb import data_of

STORE = Path(__file__).parent / "fixtures/format-1/functions.mdb.zst"
HOME = Path("/tmp/perdure-function-fixture")  # A session records its paths.


@perdure.tool(key=["invoice"], approval=True)
def pay(invoice: int) -> str:
    raise SystemExit


def make(machine: Machine, model: ScriptedModel):
    model.always(call("pay", invoice=17))
    os.environ |= machine.env | {"PERDURE_BINARY": str(BINARY)}
    os.chdir("/")  # Its sessions work there, and every machine has that.
    with perdure.Client(perdure.Agent("agent", model=model.settings, tools=[pay])) as client:
        calls = {
            id: client.run("Go.", id=id).waiting[0].call for id in ("waiting", "approved", "cut")
        }
        for id in ("approved", "cut"):
            client.approve(id, calls[id])
        with suppress(SystemExit):
            client.resume("cut")
    STORE.write_bytes(zstd(data_of(machine), "-19"))


if __name__ == "__main__":
    try:
        with ScriptedModel() as model, Machine(HOME, model.settings) as machine:
            make(machine, model)
    finally:
        shutil.rmtree(HOME)
