"""The store: its snapshots, its size, a full disk, and many processes at once."""

import base64
import re
import stat
from pathlib import Path

from harness import Response, Server, call, shell_tool
from harness.stores.lmdb import MIB, disk_of, noise
from harness.workspaces import fill


def noisy_text(size, seed=0):
    """Text that no compression shrinks by more than a quarter."""
    return base64.b64encode(noise(size * 3 // 4, seed)).decode()


def size_of(perdure):
    return (perdure.store / "data.mdb").stat().st_size


def memory_to_resume(perdure, model, gate):
    """The bytes of heap that a process holds once it has loaded the session and asked the model."""
    model.replies(gate.before("Hello."))
    process = perdure.spawn("resume", "job", "Hello.")
    gate.wait()
    status = Path(f"/proc/{process.pid}/status").read_text()
    gate.open()
    process.finish()
    return int(re.search(r"RssAnon:\s*(\d+) kB", status)[1]) * 1024


def count_to(model, last):
    model.replies(*(call("set_variables", variables={"n": n}) for n in range(1, last + 1)), "Done.")


def test_every_event_is_a_delta_and_every_tenth_turn_has_a_snapshot(perdure, model):
    count_to(model, 31)
    perdure.run(perdure.agent(), "Count.")

    checkpoints = perdure.json("checkpoints", "job")

    assert [each["turn"] for each in checkpoints if each["kind"] == "snapshot"] == [10, 20, 30]
    deltas = [each["seq"] for each in checkpoints if each["kind"] == "delta"]
    assert deltas == list(range(1, len(perdure.json("log", "job")) + 1))
    assert all(each["bytes"] > 0 for each in checkpoints)


def test_any_past_turn_can_be_shown_on_either_side_of_a_snapshot(perdure, model):
    count_to(model, 21)
    perdure.run(perdure.agent(), "Count.")

    for turn in [1, 9, 10, 11, 20, 21]:
        shown = perdure.show("--turn", turn)
        assert (shown["turn"], shown["variables"], shown["answer"]) == (turn, {"n": turn}, None)
    assert "it is at turn 22" in perdure("show", "job", "--turn", 23, status=2).err


def test_a_failed_commit_stops_the_run_before_its_next_effect(perdure, model, marks):
    agent = perdure.agent(tools={"mark": marks.tool()})
    model.replies(call("mark", name="a"), "Done.")
    perdure.run(agent, "Mark a.")
    limit = size_of(perdure) + MIB // 2
    too_large_to_commit = call("mark", name="b", padding=noisy_text(MIB))
    model.replies(call("mark", name="fits"), too_large_to_commit, call("mark", name="b"), "Done.")

    result = perdure.resume("Mark more.", status=1, preexec_fn=disk_of(limit))
    assert "free some space" in result.err
    assert marks.names == ["a", "fits"]
    assert perdure.show()["status"] == "interrupted"

    perdure.resume()
    assert marks.names == ["a", "fits", "b"]


def test_a_result_that_could_not_be_committed_is_found_by_its_check(perdure, model, marks):
    large = perdure.write("large", noisy_text(MIB))
    agent = perdure.agent(tools={"mark": marks.tool(after=f"cat {large}", check=marks.check)})
    model.replies(call("mark", name="a") + call("mark", name="b"), "Done.")

    perdure.run(agent, "Go.", status=1, preexec_fn=disk_of(MIB // 2))
    assert marks.names == ["a"]

    perdure.resume()
    assert marks.names == ["a", "b"]


def test_the_store_grows_with_new_content_and_resuming_does_not(perdure, model, gate, other_gate):
    """After a 1 MB result come two stretches of 1,000 turns, each with 50 steps that prune."""
    outputs = iter([noisy_text(MIB), *(noisy_text(1000, seed) for seed in range(1, 2000))])

    def work(stretch, gate):
        for step in (f"{stretch}-{number}" for number in range(50)):
            model.replies(call("plan_steps", steps=[{"id": step, "goal": "Read."}]))
            model.replies(*[call("read")] * 18, call("complete_step", id=step))
        model.replies("Done.")
        perdure.resume("Read on.")
        return size_of(perdure), memory_to_resume(perdure, model, gate)

    with Server(lambda _: Response(next(outputs))) as files:
        tools = {"read": {"url": files.url, "effect": "none"}}
        model.replies(call("read"), "Done.")
        # A summary's request would take one of the scripted replies.
        agent = perdure.agent(
            tools=tools, limits={"turns": 2000}, context={"summarizer": "extract"}
        )
        perdure.run(agent, "Read the attachment.")
        start = size_of(perdure)
        first_size, first_memory = work(1, gate)
        second_size, second_memory = work(2, other_gate)

    assert start < 1.5 * MIB
    assert first_size - start < 2 * MIB
    assert second_size - first_size < 1.25 * (first_size - start)
    assert second_memory - first_memory < MIB


def test_many_megabytes_of_events_without_a_snapshot_read_back_and_move(perdure, elsewhere, model):
    """Each result is just too short to be stored apart from its event."""
    files = {f"f{seed}": noisy_text(16_000, seed) for seed in range(560)}
    fill(perdure.work, files)
    reads = [call("read_file", path=name) for name in files]
    model.replies(*[sum(reads[n + 1 : n + 70], reads[n]) for n in range(0, 560, 70)], "Done.")
    perdure.run(perdure.agent(builtin=["read_file"], context={"summarizer": "extract"}), "Go.")

    elsewhere("import", perdure.export())

    assert all(each["kind"] != "snapshot" for each in perdure.json("checkpoints", "job"))
    for machine in [perdure, elsewhere]:
        machine("verify")
        outputs = [event["output"] for event in machine.events("call_finished")]
        assert sorted(outputs) == sorted(files.values())


def test_many_processes_run_their_sessions_in_one_new_store(perdure, model, marks):
    def mark_twelve_times(request):
        task, done = request.messages[1]["content"], len(request.results)
        return call("mark", name=f"{task}/{done}") if done < 12 else f"Finished {task}."

    model.always(mark_twelve_times)
    agent = perdure.agent(tools={"mark": marks.tool()}, context={"mode": "full"})
    names = [f"s{number}" for number in range(8)]

    processes = [perdure.spawn("run", agent, name, "--id", name) for name in names]

    assert [each.finish().out for each in processes] == [f"Finished {name}.\n" for name in names]
    assert sorted(marks.names) == sorted(f"{name}/{n}" for name in names for n in range(12))
    assert len(set(marks.ids)) == len(marks.ids)
    listed = {each["id"]: (each["status"], each["turn"]) for each in perdure.json("list")}
    assert listed == dict.fromkeys(names, ("done", 13))


def test_the_store_outgrows_its_first_map_while_another_process_has_it_open(
    perdure, model, marks, gate
):
    model.replies(call("mark", name="a"), call("mark", name="b"), "Done.")
    bystander = perdure.start(perdure.agent(tools={"mark": marks.tool(after=gate)}), "Go.")
    gate.wait()
    tools = {"noise": shell_tool(f"head -c {6 * MIB} /dev/urandom | base64")}
    steps = [{"id": f"s{number}", "tool": "noise"} for number in range(3)]

    perdure("run", perdure.workflow("large.toml", tools=tools, steps=steps))
    assert size_of(perdure) > 16 * MIB
    gate.open()

    assert bystander.finish().out == "Done.\n"
    assert marks.names == ["a", "b"]


def test_the_store_and_bundles_are_private_whatever_the_umask(perdure, elsewhere, model):
    perdure.write("tool.sh", "#!/bin/sh\n")
    model.replies("Done.", call("tool"), "Done.")
    perdure.run(perdure.agent(tools={"tool": {"command": ["./tool.sh"]}}), "Go.", umask=0)
    bundle = perdure.home / "bundle"
    perdure("export", "job", "-o", bundle, umask=0)
    (perdure.home / "tool.sh").unlink()
    elsewhere("import", bundle, "--trust", umask=0)
    elsewhere.resume("Again.", umask=0)

    stores = [perdure.store, elsewhere.store]
    files = [path for store in stores for path in store.rglob("*") if path.is_file()]
    for path in [bundle, *stores, *files]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_reading_creates_no_store(perdure):
    assert perdure.json("list") == []
    assert "there is no session 'job'" in perdure("show", "job", status=2).err
    assert not perdure.store.exists()


def test_the_store_is_the_option_or_the_variable_or_in_the_data_directory(perdure, model):
    model.always("Done.")
    agent = perdure.agent()
    perdure("run", agent, "Go.", "--id", "by-option", "--store", perdure.home / "named")
    perdure("run", agent, "Go.", "--id", "by-variable")
    del perdure.env["PERDURE_STORE"]
    perdure("run", agent, "Go.", "--id", "by-default")

    places = {"named": "by-option", "store": "by-variable", ".local/share/perdure": "by-default"}
    for place, session in places.items():
        listed = perdure.json("list", "--store", perdure.home / place)
        assert [each["id"] for each in listed] == [session]


def test_deleting_a_session_frees_its_id_and_leaves_the_others(perdure, model):
    model.always("Done.")
    agent = perdure.agent()
    perdure.run(agent, "One task.")
    perdure("run", agent, "Go.", "--id", "job2")

    perdure("delete", "job")

    assert [each["id"] for each in perdure.json("list")] == ["job2"]
    perdure.run(agent, "Another task.")
    assert "One task." not in model.requests[-1].text
