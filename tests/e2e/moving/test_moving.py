"""Handing a session over, taking it back, and copying it."""

import re
import shutil
import time

import pytest

from harness import Machine, call, shell_tool
from harness.stores.bundles import pack, unpack, with_checksums
from harness.stores.lmdb import disk_of, noise, records
from harness.strace import needs_strace, traced
from harness.terminal import Terminal
from harness.workspaces import arrive, fill, shell, tree, work, work_on


def filing_agent(machine, model, marks, **pause):
    """Its call "b" changes files and makes a mark, and pauses `before` or `after` that."""
    tools = {"mark": marks.tool(), "slow": marks.tool(check=marks.check, **pause)}
    tools["shell"] = {"approval": False}
    fill(machine.work, {"old": "text", "kept": noise(100_000)})
    model.replies(shell("mkdir sub; mv old sub; chmod +x sub/old"), call("mark", name="a"))
    model.replies(call("slow", name="b"), call("write_file", path="sub/report", content="Filed."))
    model.replies(call("mark", name="c"), "Done.")
    return machine.agent(workspace="work", builtin=["shell", "write_file"], tools=tools)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_run_killed_inside_a_call_ends_elsewhere_as_if_undisturbed(
    perdure, elsewhere, model, marks, gate, tmp_path, moment
):
    def scripts(pause):
        if moment == "before":
            return {"before": pause, "after": "echo b >> ledger"}
        return {"after": f"echo b >> ledger; {pause}"}

    with Machine(tmp_path / "calm", model.settings) as calm:
        calm.run(filing_agent(calm, model, marks, **scripts(":")), "Go.")
    marks.path.write_text("")
    perdure.start(filing_agent(perdure, model, marks, **scripts(gate)), "Go.").crash_at(gate)

    bundle = perdure.export("--move").rename(tmp_path / "bundle")
    shutil.rmtree(perdure.home)
    arrive(elsewhere, bundle)

    assert elsewhere.resume().out == "Done.\n"
    assert tree(elsewhere.work) == tree(calm.work)
    assert marks.names == ["a", "b", "c"]


def test_a_moved_session_is_barred_and_can_still_be_read(perdure, model):
    work(perdure, model)

    perdure.export("--move")

    assert "--reclaim" in perdure.resume("Go on.", status=4).err
    perdure.run(perdure.home / "agent.toml", "Go.", status=4)
    perdure("pin", "job", "A rule.", status=4)
    assert perdure.show()["status"] == perdure.json("list")[0]["status"] == "moved"
    assert len(model.requests) == 1


def test_a_bundle_that_was_not_written_bars_nothing(perdure, model):
    fill(perdure.work, {"large": noise(500_000)})
    work(perdure, model)
    move = ["export", "job", "--move", "-o"]
    earlier = perdure.write("bundle", "An earlier bundle.")

    assert "No space left" in perdure(*move, "/dev/full", status=1).err
    assert perdure(*move, "absent/bundle", status=None).status != 0
    perdure(*move, earlier, status=1, preexec_fn=disk_of(100_000))
    exporter = perdure.spawn(*move, "-")
    exporter.stdout.close()
    assert exporter.wait() == 1

    assert perdure.show()["status"] == "done"
    assert earlier.read_text() == "An earlier bundle."
    assert {path.name for path in perdure.home.iterdir()} == {
        "agent.toml",
        "bundle",
        "store",
        "work",
    }


def test_a_running_session_can_be_copied_and_not_moved(perdure, model, marks, gate):
    model.replies(call("mark"), "Done.")
    running = perdure.start(perdure.agent(tools={"mark": marks.tool(after=gate)}), "Go.")
    gate.wait()

    perdure("export", "job", "--move", "-o", "bundle", status=4)
    assert not (perdure.work / "bundle").exists()
    assert "copy of a running session" in perdure("export", "job", "-o", "bundle").err
    gate.open()
    running.finish()


def test_a_lost_bundle_can_be_written_again(perdure, model):
    work(perdure, model, "touch note")
    lost = perdure.export("--move").read_bytes()

    assert perdure.export("--move").read_bytes() == lost


def test_a_reclaimed_session_runs_again_and_refuses_what_the_bundle_became(
    perdure, elsewhere, model
):
    work(perdure, model)
    arrive(elsewhere, perdure.export("--move"))
    model.replies("Back.")

    assert perdure.resume("Go on.", "--reclaim").out == "Back.\n"

    work_on(elsewhere, model)
    assert "gone on both" in perdure("import", elsewhere.export("--move"), status=2).err


def test_a_session_moves_back_and_forth_and_its_files_follow(perdure, elsewhere, model):
    work(perdure, model, "mkdir d; echo 0 | tee log gone d/x f; echo own > .env")
    arrive(elsewhere, perdure.export("--move"))
    reshape = "rm -r gone d f; echo file > d; mkdir f; ln -s ../log f/link; chmod +x log"
    work_on(elsewhere, model, reshape, *(f"echo {n} >> log" for n in range(10)))

    assert "forward" in perdure("import", elsewhere.export("--move"), "--trust").err
    assert tree(perdure.work) == tree(elsewhere.work) | {".env": ("file", b"own\n")}

    work_on(perdure, model, "rm -r .env d f; mkdir d; echo back >> log")
    elsewhere("import", perdure.export("--move"), "--trust")
    work_on(elsewhere, model)
    assert tree(elsewhere.work) == tree(perdure.work)
    assert elsewhere.show()["turn"] == 17
    perdure.resume(status=4)
    perdure("verify")
    elsewhere("verify")


def test_a_bundle_that_is_known_changes_nothing(perdure, elsewhere, model):
    work(perdure, model, "echo 1 > note")
    bundle = perdure.export("--move")
    arrive(elsewhere, bundle)
    work_on(elsewhere, model, "echo 2 > note")

    for machine in [perdure, elsewhere]:
        before = records(machine), tree(machine.work)
        assert "nothing changed" in arrive(machine, bundle).err
        assert (records(machine), tree(machine.work)) == before
    perdure.resume(status=4)


def test_divergence_is_refused_and_either_choice_works(perdure, elsewhere, model):
    work(perdure, model)
    arrive(elsewhere, perdure.export())
    work_on(perdure, model, "touch here")
    work_on(elsewhere, model, "touch there")
    bundle, before = elsewhere.export(), records(perdure)

    refusal = perdure("import", bundle, status=2).err

    assert all(words in refusal for words in ["since turn 1", "--id", "perdure delete job"])
    assert (records(perdure), set(tree(perdure.work))) == (before, {"here"})
    perdure("import", bundle, "--id", "both", "--workspace", perdure.home / "both")
    perdure("delete", "job")
    assert perdure.json("import", bundle)["turn"] == 3


def test_a_settlement_of_one_attempt_is_not_carried_over_to_the_next(
    perdure, elsewhere, model, marks, gate, other_gate
):
    model.replies(call("mark", name="a"))
    agent = perdure.agent(tools={"mark": marks.tool(before=gate, after=other_gate)})
    perdure.start(agent, "Go.").crash_at(gate)
    [started] = perdure.events("call_started")
    arrive(elsewhere, perdure.export())
    for machine in [perdure, elsewhere]:
        machine("settle", "job", started["call"], "--not-happened")
    perdure.spawn("resume", "job").crash_at(other_gate)
    bundle, before = perdure.export("--move"), records(elsewhere)

    assert "gone on both" in arrive(elsewhere, bundle, status=2).err
    assert (records(elsewhere), marks.names) == (before, ["a"])


def test_a_cancelled_copy_refuses_what_its_source_became(perdure, elsewhere, model, agent):
    model.replies(call("gated", name="a"), call("gated", name="b"))
    perdure.run(agent, "Go.", status=3)
    arrive(elsewhere, perdure.export())
    elsewhere("cancel", "job")
    perdure("approve", "job", *perdure.waiting())
    perdure.resume(status=3)

    assert "gone on both" in arrive(elsewhere, perdure.export("--move"), status=2).err
    assert elsewhere.show()["status"] == "cancelled"


def test_a_session_that_moved_away_with_a_decision_comes_back(
    perdure, elsewhere, model, agent, marks
):
    model.replies(call("gated", name="a"), call("gated", name="b"))
    perdure.run(agent, "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())
    arrive(elsewhere, perdure.export("--move"))
    elsewhere.resume(status=3)
    perdure("cancel", "job", status=4)

    assert "forward" in perdure("import", elsewhere.export("--move"), "--trust").err
    assert [each["arguments"] for each in perdure.show()["waiting"]] == [{"name": "b"}]
    assert marks.names == ["a"]


@pytest.mark.parametrize("recorded", [False, True])
def test_a_continuation_never_overwrites_a_persons_edit(perdure, elsewhere, model, recorded):
    work(perdure, model, "echo 1 > note")
    arrive(elsewhere, perdure.export())
    work_on(elsewhere, model, "echo 2 > note")
    fill(perdure.work, {"note": "mine"})
    if recorded:
        perdure.export()

    assert "none is overwritten: note" in perdure("import", elsewhere.export(), status=2).err
    assert tree(perdure.work) == {"note": ("file", b"mine")}


def test_a_copy_asks_before_it_runs_what_the_source_was_allowed_to(
    perdure, elsewhere, model, marks
):
    model.replies(call("mark", name="a"), "Done.")
    perdure.run(perdure.agent(tools={"mark": marks.tool(approval=True)}), "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())

    assert "It is a copy" in arrive(elsewhere, perdure.export()).err
    assert "the source may run it too" in elsewhere.resume(status=3).err
    assert marks.names == []

    elsewhere("approve", "job", *elsewhere.waiting())
    elsewhere.resume()
    assert marks.names == ["a"]


def test_a_copy_asks_before_it_runs_what_the_source_had_started(
    perdure, elsewhere, model, marks, gate
):
    model.replies(call("mark", name="a"), "Done.")
    tools = {"mark": marks.tool(before=gate, check=marks.check)}
    perdure.start(perdure.agent(tools=tools), "Go.").crash_at(gate)
    arrive(elsewhere, perdure.export())

    assert "the source may run it too" in elsewhere.resume(status=3).err
    perdure.resume()
    assert marks.names == ["a"]


def test_a_copy_asks_before_it_runs_a_call_that_waited_behind_another(
    perdure, elsewhere, model, marks, gate
):
    model.replies(call("wait") + call("mark", name="a"), "Done.")
    tools = {"wait": shell_tool(f"{gate}", effect="none"), "mark": marks.tool()}
    perdure.start(perdure.agent(tools=tools), "Go.").crash_at(gate)
    arrive(elsewhere, perdure.export())

    assert "the source may run it too" in elsewhere.resume(status=3).err
    perdure.resume()
    assert marks.names == ["a"]


def test_a_copy_and_its_source_give_new_calls_different_ids(perdure, elsewhere, model, marks):
    model.replies("Hello.", call("mark"), "Done.", call("mark"), "Done.")
    perdure.run(perdure.agent(tools={"mark": marks.tool()}), "Hello.")
    arrive(elsewhere, perdure.export())

    perdure.resume("Go.")
    elsewhere.resume("Go.")

    assert len(set(marks.ids)) == 2


@pytest.mark.parametrize("minutes", [-10, 10])
def test_order_does_not_depend_on_the_other_machines_clock(perdure, elsewhere, model, minutes):
    def skew(found):
        is_time = abs(int(found[0]) / 1000 - time.time()) < 3600
        return b"%d" % (int(found[0]) + minutes * 60_000 * is_time)

    model.replies("One.", "Two.", "Three.")
    perdure.run(perdure.agent(), "First.")
    files = unpack(perdure.export("--move").read_bytes())
    skewed = {name: re.sub(rb"(?<=:)\d{13}\b", skew, text) for name, text in files.items()}
    assert skewed != files

    arrive(elsewhere, "-", stdin=pack(with_checksums(skewed)))
    elsewhere.resume("Second.")
    elsewhere.resume("Third.")

    assert model.requests[-1].conversation == ["First.", "One.", "Second.", "Two.", "Third."]
    assert elsewhere.show()["answer"] == "Three."


def test_files_move_through_a_pipe_and_only_a_terminal_sees_a_bar(perdure, elsewhere, model):
    fill(perdure.work, {"large": noise(4 << 20)})
    work(perdure, model)

    exporter = perdure.spawn("export", "job", "--move", "-o", "-")
    arguments = ["import", "-", "--trust", "--workspace", elsewhere.work]
    screen = Terminal(elsewhere, *arguments, stdin=exporter.stdout).finish()

    assert "\r" not in exporter.finish().err
    assert re.search(r"\rImporting \[#{15} {15}\]  50%.*100%\r\x1b\[K", screen)
    assert tree(elsewhere.work) == tree(perdure.work)
    assert "\rExporting [#######" in Terminal(elsewhere, "export", "job", "-o", "bundle").finish()


@needs_strace
def test_a_bundle_that_may_have_arrived_leaves_its_session_moved(perdure, elsewhere, model):
    model.replies("Done.")
    perdure.run(perdure.agent(), "Go.")
    bundle = perdure.home / "bundle"

    # The first sync is the file's, and the second its directory's.
    with traced(perdure, "fsync", "error=EIO:when=2"):
        failed = perdure("export", "job", "--move", "-o", bundle, status=1)

    elsewhere("import", bundle)
    assert perdure.show()["status"] == "moved"
    assert "may have arrived" in failed.err


def test_a_move_onto_a_directory_bars_nothing(perdure, model):
    model.replies("Done.")
    perdure.run(perdure.agent(), "Go.")

    refused = perdure("export", "job", "--move", "-o", perdure.home, status=2)

    assert "is a directory" in refused.err
    assert perdure.show()["status"] == "done"
