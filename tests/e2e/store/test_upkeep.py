"""Looking after a store: delete, gc, verify and backup."""

import signal
import time

import pytest

from harness import call, until
from harness.stores.lmdb import MIB, damage, data_of, noise, records
from harness.strace import needs_strace, traced
from harness.workspaces import arrive, fill, work, work_on


def ids(perdure):
    return {each["id"] for each in perdure.json("list")}


def test_delete_and_gc_leave_no_trace_but_what_a_fork_shares(perdure, model):
    shared, later = noise(MIB, 1), noise(MIB, 2)
    fill(perdure.home, {"shared": shared, "later": later})
    work(perdure, model, "cp ../shared .", "cp ../later .")
    perdure("fork", "job", "--turn", 1, "--id", "fork")

    perdure("delete", "job")
    report = perdure.json("gc")

    assert (shared[:99] in data_of(perdure), later[:99] in data_of(perdure)) == (True, False)
    assert report["bytes_before"] - MIB > report["bytes_after"] == len(data_of(perdure))
    perdure("verify")
    perdure("delete", "fork")
    perdure("gc")
    assert list(records(perdure)) == [b"format"]
    assert len(data_of(perdure)) < 50_000


def test_the_store_levels_off_as_sessions_come_and_go(perdure):
    steps = [{"id": "read", "tool": "read"}]
    agent = perdure.workflow(tools={"read": {"command": ["cat", "result"]}}, steps=steps)
    sizes = []

    for number in range(100):
        fill(perdure.work, {"result": noise(50_000, number).hex()})
        perdure.run(agent, "--workspace", perdure.work)
        perdure("delete", "job")
        sizes.append((perdure.store / "data.mdb").stat().st_size)

    assert sizes[-1] < 2 * sizes[9]
    assert list(records(perdure)) == [b"format"]


def test_a_killed_delete_removes_all_or_nothing(perdure, model):
    fill(perdure.work, {f"{number}": f"text {number}" for number in range(500)})
    work(perdure, model)
    bundle = perdure.export()
    started = time.monotonic()
    perdure("delete", "job")
    duration = time.monotonic() - started

    for share in [0.5, 0.7, 0.9]:
        perdure("import", bundle)
        whole = records(perdure)
        deleting = perdure.spawn("delete", "job")
        time.sleep(duration * share)  # Any moment will do; these are likely to be inside it.
        deleting.kill()
        deleting.wait()
        perdure("gc")  # A session leaves the ledger by a later write.
        assert records(perdure) in (whole, {b"format": whole[b"format"]})


def test_a_killed_import_leaves_no_session_and_gc_drops_its_content(perdure, elsewhere, model):
    fill(perdure.work, {"large": noise(32 * MIB)})
    work(perdure, model)
    bundle, data = perdure.export(), elsewhere.store / "data.mdb"

    importing = elsewhere.spawn("import", bundle, "--workspace", elsewhere.work)
    until(lambda: data.exists() and data.stat().st_size > 12 * MIB, "some content", interval=0.001)
    importing.crash()

    assert elsewhere.json("list") == []
    assert len(records(elsewhere)) > 1
    elsewhere("gc")
    assert list(records(elsewhere)) == [b"format"]
    arrive(elsewhere, bundle)
    assert (elsewhere.work / "large").stat().st_size == 32 * MIB


def test_gc_expires_only_what_is_old_finished_and_asked_for(perdure, model, marks):
    agent = perdure.agent(tools={"mark": marks.tool(approval=True)})
    model.replies("Done.", "Done.", call("mark"))
    perdure("run", agent, "Go.", "--id", "done")
    perdure.run(agent, "Go.")
    perdure.export("--move")
    perdure("run", agent, "Go.", "--id", "waiting", status=3)

    assert (
        perdure.json("gc")["expired"] == perdure.json("gc", "--older-than", "1h")["expired"] == []
    )
    before = data_of(perdure)
    assert "Would delete done" in perdure("gc", "--older-than", "0s", "--dry-run").out
    assert data_of(perdure) == before
    assert "30d" in perdure("gc", "--older-than", "30", status=2).err

    assert set(perdure.json("gc", "--older-than", "0s")["expired"]) == {"done", "job"}
    assert ids(perdure) == {"waiting"}


def test_gc_keeps_a_cancelled_session_whose_idempotent_call_is_in_doubt(
    perdure, model, marks, gate
):
    model.replies(call("mark"))
    agent = perdure.agent(tools={"mark": marks.tool(after=gate, effect="idempotent")})
    perdure.start(agent, "Go.").crash_at(gate)
    perdure("cancel", "job")

    assert perdure.json("gc", "--older-than", "0s")["expired"] == []
    assert perdure.show()["status"] == "cancelled"


def test_gc_counts_the_age_of_an_old_session_from_its_cancellation(perdure, model, agent):
    def expired(*options):
        return perdure.json("gc", "--older-than", "1s", *options)["expired"]

    model.replies(call("gated"), "Done.")
    perdure.run(agent, "Go.", status=3)
    perdure("run", agent, "Go.", "--id", "younger")
    until(lambda: expired("--dry-run") == ["younger"], "both to be old", interval=0.2)

    perdure("cancel", "job")

    assert (expired(), perdure.show()["status"]) == (["younger"], "cancelled")
    assert until(expired, "the cancellation to be old", interval=0.2) == ["job"]
    assert ids(perdure) == set()


def test_a_store_in_use_can_be_backed_up_verified_and_collected(
    perdure, elsewhere, model, marks, gate
):
    model.replies(call("mark", name="a"), "Done.", "Done there.")
    tools = {"mark": marks.tool(after=gate, check=marks.check)}
    running = perdure.start(perdure.agent(tools=tools), "Go.")
    gate.wait()

    perdure("backup", elsewhere.store)
    perdure("verify")
    perdure("delete", "job", status=4)
    assert "another process has it open" in perdure("gc", "--older-than", "0s").out
    assert "holds a store already" in perdure("backup", elsewhere.store, status=2).err
    gate.open()
    running.finish()

    elsewhere("verify")
    assert elsewhere.resume().out == "Done there.\n"
    assert marks.names == ["a"]
    assert (elsewhere.store / "data.mdb").stat().st_mode & 0o077 == 0


def test_a_backup_to_a_url_is_refused(perdure, model):
    model.replies("Done.")
    perdure.run(perdure.agent(), "Go.")

    assert "not to a URL" in perdure("backup", "s3://bucket/backup", status=2).err
    assert list(perdure.work.iterdir()) == []


def test_a_damaged_session_is_named_harms_no_other_and_can_be_deleted(perdure, model):
    work(perdure, model, "true", "true", "true")
    model.always("Done.")
    for name in ["one", "two"]:
        perdure("run", perdure.home / "agent.toml", "Go.", "--id", name)
    batches = [value for key, value in records(perdure).items() if key.startswith(b"s/job/e/")]
    damage(perdure, batches[-1])
    before = data_of(perdure)

    assert ids(perdure) == {"job", "one", "two"}
    assert "job: damaged; its last good turn is 3" in perdure("verify", status=1).out
    assert data_of(perdure) == before
    assert "turn 3" in perdure.resume("Go on.", status=1).err
    perdure("resume", "one", "Go on.")
    perdure("verify", "two")
    assert "not listed" in perdure("fork", "job", "--turn", 3, "--id", "rescued").err
    perdure("delete", "job")
    perdure("resume", "rescued", "--trust")
    perdure("verify")


def test_verify_finds_the_last_good_turn_behind_a_damaged_head(perdure, model):
    work(perdure, model, "true", "true")
    damage(perdure, records(perdure)[b"h/job"])

    [report] = perdure.json("verify", "job", status=1)

    assert report["last_good_turn"] == 3


def test_verify_names_a_damaged_file_and_no_move_hides_it(perdure, model):
    fill(perdure.home, {"source": noise(10_000)})
    work(perdure, model, "touch first", "cp ../source second")
    damage(perdure, noise(10_000))

    [report] = perdure.json("verify", status=1)

    assert report["last_good_turn"] == 1
    assert "second in turn 2" in report["damage"][0]
    perdure("export", "job", "--move", "-o", perdure.home / "bundle", status=1)
    assert perdure.show()["status"] == "done"


def test_verify_names_a_damaged_snapshot_and_the_log_stands_in(perdure, elsewhere, model):
    work(perdure, model, *(f"echo {number}" for number in range(10)))
    [snapshot] = [value for key, value in records(perdure).items() if key.startswith(b"s/job/p/")]
    damage(perdure, snapshot)

    assert "snapshot of turn 10 is damaged" in perdure("verify", status=1).out
    work_on(perdure, model)
    arrive(elsewhere, perdure.export())
    elsewhere("verify")


def test_upkeep_creates_no_store(perdure):
    perdure("gc")
    perdure("verify")
    perdure("backup", "copy", status=2)

    assert not perdure.store.exists()


@needs_strace
@pytest.mark.parametrize("origin", ["run", "import"])
def test_a_session_inherits_no_child_from_a_killed_delete(
    perdure, elsewhere, model, helper, family, origin
):
    model.replies(call("child", task="Pay."), "Paid.", "Hello.")
    helper.replies("Paid.")
    perdure.run(family(), "Go.")
    [child] = perdure.show()["children"]
    with traced(perdure, "fdatasync", "signal=KILL:when=3"):  # The first keeps its usage.
        perdure("delete", "job", status=-signal.SIGKILL)
    perdure("show", "job", status=2)
    perdure("log", child["id"])

    if origin == "run":
        perdure.run(perdure.agent(), "Hello.")
    else:
        elsewhere.run(elsewhere.agent(), "Hello.")
        perdure("import", elsewhere.export())

    perdure("log", child["id"], status=2)
    assert perdure.show()["children"] == []


@needs_strace
def test_gc_removes_the_copy_of_the_store_that_a_killed_gc_left(perdure, model):
    model.replies("Done.")
    perdure.run(perdure.agent(), "Go.")
    perdure("gc")
    files = set(perdure.store.iterdir())
    with traced(perdure, "/^rename", "signal=KILL"):
        perdure("gc", status=-signal.SIGKILL)
    assert set(perdure.store.iterdir()) > files

    perdure("gc")

    assert set(perdure.store.iterdir()) == files
