"""Stores and bundles of every format must always open. make_fixtures.py wrote them."""

import ctypes
import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import Machine
from harness.memory import found, texts
from harness.stores.bundles import unpack, zstd
from harness.stores.lmdb import data_of, records
from harness.stores.workers import SharedMachine
from harness.workspaces import arrive, fill, tree, work

FIXTURES = Path(__file__).parents[1] / "fixtures"
FILES = {
    "count": ("file", b"10"),
    "docs/note": ("file", b"text\n"),
    "ledger": ("file", b"paid\n"),
    "link": ("link", "docs/note"),
    "run": ("executable", b"#!/bin/sh\n"),
}

every_format = pytest.mark.parametrize(
    "fixture", sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name
)


both_stores = pytest.mark.parametrize("kind", ["lmdb", "postgres"])


@pytest.fixture
def stored(request, tmp_path, fixture, kind):
    """Gives a machine whose store is the named one of the fixture."""

    def restore(name):
        if kind == "lmdb":
            machine = Machine(tmp_path / "stored")
            fill(
                machine.store, {"data.mdb": zstd((fixture / f"{name}.mdb.zst").read_bytes(), "-d")}
            )
        else:
            database = request.getfixturevalue("cluster").new_database()
            database.sql(zstd((fixture / f"{name}.sql.zst").read_bytes(), "-d").decode())
            machine = SharedMachine(tmp_path / "stored", None, database)
        return machines.enter_context(machine)

    with ExitStack() as machines:
        yield restore


def paid(machine):
    return (machine.work / "ledger").read_text().split()


def checksum(data, seed=0):
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    xxh3.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
    xxh3.restype = ctypes.c_uint64
    return xxh3(data, len(data), seed)


def assert_whole(machine):
    machine("verify")
    shown = machine.show()
    assert (shown["turn"], shown["variables"], shown["pins"]) == (12, {"n": 10}, ["Pay once."])
    assert [each["tool"] for each in shown["interrupted"]] == ["pay"]
    assert any(event.get("prunes") for event in machine.events("folded"))
    assert "snapshot" in [each["kind"] for each in machine.json("checkpoints", "job")]
    assert "Counting is slow." in texts(machine, "office")
    assert [note["id"] for note in machine.explain()["notes"]] == ["1"]
    for turn in [1, 11, 12]:  # This fails unless the request matches its stored hash.
        assert "You count" in machine("explain", "job", "--turn", turn, "--request").out


@every_format
def test_a_bundle_of_each_format_resumes(perdure, fixture):
    arrive(perdure, fixture / "job.perdure")
    assert_whole(perdure)

    assert perdure.resume().out == "Done.\n"
    assert tree(perdure.work) == FILES


@every_format
@both_stores
def test_a_store_of_each_format_resumes(stored, elsewhere, services):
    perdure = stored("job")
    assert_whole(perdure)
    embedder = perdure.workflow(embedding_model=services.settings)
    assert found(perdure, "dogs", scope="office") == ["1"]
    assert found(perdure, "puppy", "--agent", embedder, "--floor", scope="office") == ["1"]
    assert "The plan needs a dog." not in services.embedded
    arrive(elsewhere, perdure.export())

    assert perdure.resume("--workspace", elsewhere.work).out == "Done.\n"
    assert tree(elsewhere.work) == FILES

    perdure("delete", "job")
    perdure("fork", "fork", "--turn", 11, "--id", "again", "--workspace", perdure.work)
    perdure("resume", "again", status=3)  # The deleted session has paid.
    perdure("approve", "again", perdure.json("show", "again")["waiting"][0]["call"])
    assert perdure("resume", "again").out == "Done.\n"
    assert tree(perdure.work) == FILES


@every_format
@both_stores
def test_the_sessions_of_each_format_are_found_by_filters(stored):
    perdure = stored("job")
    word = perdure.show()["task"].split()[0]

    for _ in ["as it is", "migrated"]:
        assert {each["id"] for each in perdure.json("list", "--search", word)} == {"job", "fork"}
        assert perdure.json("list", "--status", "failed") == []
        assert len(perdure.json("list", "--status", "interrupted", "--agent", "agent")) == 2
        perdure("gc")


def finish_family(machine):
    """Its model goes on to ask for invoices 4, 1 and 2 again, of which a subagent has paid 2."""
    machine("verify")
    for turn in range(1, 6):  # This fails unless the request matches its stored hash.
        machine("explain", "job", "--turn", turn, "--request")
    [doubt] = machine.show()["unknown"]
    machine.resume("--workspace", machine.work, status=3)
    assert doubt["call"] in machine.show()["waiting"][0]["reason"]

    machine("settle", "job", doubt["call"], "--happened")
    assert machine.resume().out == "Done.\n"

    reused = [event["output"] for event in machine.events("call_finished") if "earlier" in event]
    assert reused == ["paid 1\n", "paid 2\n"]
    assert "Be brief." not in machine("explain", "job", "--request").out
    assert [n for n in paid(machine) if n != "9"] == ["1", "2", "3", "4"]  # "flow" paid 9.
    machine("verify")


@every_format
def test_nothing_that_a_bundle_has_paid_is_paid_again(perdure, fixture):
    arrive(perdure, fixture / "family.perdure")

    finish_family(perdure)


@every_format
@both_stores
def test_nothing_that_a_store_has_paid_is_paid_again(stored):
    machine = stored("family")

    finish_family(machine)

    machine("resume", "fork", "--workspace", machine.home / "fork", status=3)
    [held] = machine.json("show", "fork")["waiting"]
    assert (held["arguments"], "another branch" in held["reason"]) == ({"invoice": 1}, True)


@every_format
@both_stores
def test_a_stored_workflow_and_a_stored_question_go_on(stored):
    machine = stored("family")
    [held] = machine.json("show", "flow")["waiting"]

    machine("approve", "flow", held["call"])
    assert machine("resume", "flow", "--workspace", machine.work).out == "paid 10\n"
    assert paid(machine) == ["10"]
    assert (
        machine("resume", "asker", "That one.", "--workspace", machine.home / "a").out == "Done.\n"
    )
    machine("verify")


def test_the_present_format_has_its_fixtures(perdure, model):
    work(perdure, model)

    manifest = json.loads(unpack(perdure.export().read_bytes())["manifest.json"])

    for version in [manifest["version"], records(perdure)[b"format"][8:].decode()]:
        assert (FIXTURES / f"format-{version}").is_dir()


def test_a_store_of_a_newer_format_is_refused_untouched(perdure, model):
    work(perdure, model)
    seed = checksum(b"format")
    value = (seed % 2**32).to_bytes(4) + checksum(b"99", seed).to_bytes(8) + b"99"
    record = "format\n" + "".join(f"\\{byte:02x}" for byte in value) + "\n"
    subprocess.run(["mdb_load", "-T", perdure.store], input=record, text=True, check=True)
    before = data_of(perdure)

    for command in [["list"], ["resume", "job"], ["gc"], ["delete", "job"]]:
        assert "upgrade Perdure" in perdure(*command, status=2).err
    assert data_of(perdure) == before
