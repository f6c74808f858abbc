"""What the kernel sees: no effect begins before the commit that allows it is on the disk."""

import os
import re
import shutil
import signal
import threading

from harness import Machine, call
from harness.gate import PATIENCE
from harness.memory import add
from harness.served import Served
from harness.strace import needs_strace, traced, under_strace

PAGE = os.sysconf("SC_PAGE_SIZE")
CALLS = "openat,write,writev,pwrite64,pwritev,fdatasync,fsync,execve"
SLOW_DISK = f"-f -v -y -s 300000 -e trace={CALLS} -e inject=fdatasync:delay_enter=100ms"


def steps_in(trace: str) -> list[tuple[str, bytes]]:
    """The steps in order, each with the bytes that it wrote or passed on. Only a call that has
    returned counts as a write or a sync, while one that has merely begun counts as an effect."""
    steps, begun, synchronous = [], {}, None
    for line in trace.splitlines():
        process, text = line.split(maxsplit=1)
        if text.startswith("<..."):
            text = begun.pop(process) + text.partition("resumed>")[2]
        elif re.match(r"execve\(\"[^\"]*/sh\"", text):
            steps.append(("spawn", text.encode()))
        if text.endswith("<unfinished ...>"):
            begun[process] = text.removesuffix("<unfinished ...>")
        elif found := re.match(r"openat\(.*/data\.mdb\", .*O_DSYNC.*= (\d+)", text):
            synchronous = found[1]
        elif found := re.match(r"(\w+)\((\d+)<[^>]*/data\.mdb>.* = \d+( \(DELAYED\))?$", text):
            strings = re.findall(r'"((?:[^"\\]|\\.)*)"', text)
            data = "".join(strings).encode().decode("unicode_escape").encode("latin-1")
            is_meta = len(data) < PAGE  # LMDB writes only a part of that page.
            kind = "sync" if "sync" in found[1] else "meta" if is_meta else "pages"
            kind += "-synced" * (found[2] == synchronous)
            steps.append((kind, data))
    return steps


def batch_key(session: str, last_seq: int) -> bytes:
    return f"s/{session}/e/".encode() + last_seq.to_bytes(8)


@needs_strace
def test_a_start_and_the_result_before_it_are_synced_before_the_spawn(tmp_path, model, marks):
    model.replies(call("mark", name="a"), call("mark", name="b"), "Done.")
    with Machine(tmp_path / "here", model.settings) as machine:
        agent = machine.agent(tools={"mark": marks.tool()})
        with under_strace(machine, SLOW_DISK) as trace:
            machine.run(agent, "Go.")
        log = machine.json("log", "job")

    steps = steps_in(trace.read_text())
    spawns = [place for place, (kind, _) in enumerate(steps) if kind == "spawn"]
    starts = [entry for entry in log if entry["event"]["type"] == "call_started"]
    assert len(starts) == len(spawns) == 2
    for since, place, start in zip([-1, *spawns], spawns, starts, strict=False):
        before = steps[since + 1 : place]
        key = batch_key("job", start["seq"])
        written = next(at for at, (_, data) in enumerate(before) if key in data)
        # LMDB syncs the pages and writes the meta page, which the sync of the twin makes durable.
        kinds = " ".join(kind for kind, _ in before[written:])
        assert re.fullmatch("(pages )+sync meta (pages )+sync meta", kinds)
        assert not any(key in data for _, data in steps[: since + 1])


@needs_strace
def test_a_start_is_synced_before_the_spawn_while_sessions_share_commits(tmp_path, model, marks):
    """The disk is slow, so that results arrive in the middle of commits."""
    sessions = [f"job{number}" for number in range(8)]
    together = threading.Barrier(len(sessions), timeout=PATIENCE)

    def mark_twice(request):
        together.wait()
        return "Marked." if request.results else call("mark", name="a") + call("mark", name="b")

    model.always(mark_twice)
    with Machine(tmp_path / "here", model.settings) as machine:
        agent = machine.agent(tools={"mark": marks.tool(effect="idempotent")})
        with under_strace(machine, f"-D {SLOW_DISK}") as trace:
            server = Served(machine, agent)
        for session in sessions:
            server.start(id=session)
        assert [server.await_stop(session)["status"] for session in sessions] == ["done"] * 8
        logs = {session: machine.json("log", session) for session in sessions}

    steps = steps_in(trace.read_text())
    assert sorted(marks.names) == ["a"] * 8 + ["b"] * 8
    causes = ("began", "model_asked", "call_started", "stopped")  # No two are in one commit.
    commits = sum(entry["event"]["type"] in causes for log in logs.values() for entry in log)
    assert sum(kind == "sync" for kind, _ in steps) < commits
    for session, log in logs.items():
        start = min(entry["seq"] for entry in log if entry["event"]["type"] == "call_started")
        written, spawned = (
            next(place for place, (_, data) in enumerate(steps) if wanted in data)
            for wanted in [batch_key(session, start), f'"PERDURE_SESSION={session}"'.encode()]
        )
        assert re.search(
            "sync meta-synced|sync meta .*sync",
            " ".join(kind for kind, _ in steps[written:spawned]),
        )


@needs_strace
def test_nothing_is_reported_of_a_commit_whose_twin_is_missing_until_it_is_synced(
    tmp_path, model, marks
):
    model.always(call("mark", name="a"))
    with Machine(tmp_path / "here", model.settings) as perdure:
        agent = perdure.agent(tools={"mark": marks.tool()})
        for when in range(1, 20):
            shutil.rmtree(perdure.store, ignore_errors=True)
            with under_strace(perdure, f"-f -e inject=fdatasync:signal=KILL:when={when}"):
                perdure("run", agent, "Go.", "--id", "job", status=None)
            if b"call_started" in perdure("log", "job", "--json", status=None).data:
                break
        assert marks.names == []

        for reading in [("show", "job"), ("list",), ("usage",)]:
            with traced(perdure, "fdatasync", "error=EIO"):
                assert "Input/output error" in perdure(*reading, status=1).err
            with traced(perdure, "fdatasync", "error=EROFS"):
                perdure(*reading)


@needs_strace
def test_the_first_write_after_a_killed_rewrite_makes_the_rename_durable(tmp_path):
    with Machine(tmp_path / "here") as perdure:
        add(perdure, "One.")
        # The first fsync is of the witness, and the second of the directory.
        with traced(perdure, "fsync", "signal=KILL:when=2"):
            perdure("gc", status=-signal.SIGKILL)

        with under_strace(perdure, "-f -y -e trace=fsync,fdatasync") as trace:
            add(perdure, "Two.")

        assert re.search(r"sync\(\d+<([^>]*)>", trace.read_text())[1] == str(perdure.store)
