"""What the kernel sees: no effect begins before the commit that allows it is on the disk."""

import re
import threading
from functools import reduce
from operator import add

from harness import Machine, call
from harness.gate import PATIENCE
from harness.strace import needs_strace

CALLS = "openat,write,writev,pwrite64,pwritev,fdatasync,fsync,execve,sendto"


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
        elif re.match(r'sendto\(.*"POST ', text):
            steps.append(("request", b""))
        if text.endswith("<unfinished ...>"):
            begun[process] = text.removesuffix("<unfinished ...>")
        elif found := re.match(r"openat\(.*/data\.mdb\", .*O_DSYNC.*= (\d+)", text):
            synchronous = found[1]
        elif found := re.match(r"(\w+)\((\d+)<[^>]*/data\.mdb>.* = \d+( \(DELAYED\))?$", text):
            strings = re.findall(r'"((?:[^"\\]|\\.)*)"', text)
            data = "".join(strings).encode().decode("unicode_escape").encode("latin-1")
            kind = "sync" if "sync" in found[1] else "meta" if found[2] == synchronous else "pages"
            steps.append((kind, data))
    return steps


def traced_run(machine: Machine, agent, *more: str) -> str:
    trace = machine.home / "trace"
    perdure, machine.binary = machine.binary, "strace"
    machine.env["ASAN_OPTIONS"] = "detect_leaks=0"  # That needs ptrace for itself.
    options = ["-f", "-v", "-y", "-s", 300_000, "-e", f"trace={CALLS}", "-o", trace]
    machine(*options, *more, perdure, "run", agent, "Go.", "--id", "job")
    machine.binary = perdure
    return trace.read_text()


def batch_key(session: str, last_seq: int) -> bytes:
    return f"s/{session}/e/".encode() + last_seq.to_bytes(8)


@needs_strace
def test_a_start_is_synced_before_the_spawn_and_a_result_before_the_request(tmp_path, model, marks):
    model.replies(call("mark", name="a"), call("mark", name="b"), "Done.")
    with Machine(tmp_path / "here", model.settings) as machine:
        trace = traced_run(machine, machine.agent(tools={"mark": marks.tool()}))
        log = machine.json("log", "job")

    steps = steps_in(trace)
    effects = [place for place, (kind, _) in enumerate(steps) if kind in ("spawn", "request")]
    assert [steps[place][0] for place in effects] == ["request", "spawn"] * 2 + ["request"]
    causes = [entry for entry in log if entry["event"]["type"] in ("model_asked", "call_started")]
    for since, place, cause in zip([-1, *effects], effects, causes, strict=False):
        before = steps[since + 1 : place]
        # LMDB syncs the pages, and then writes the meta page through a descriptor with O_DSYNC.
        assert [kind for kind, _ in before[-3:]] == ["pages", "sync", "meta"]
        key = batch_key("job", cause["seq"])  # A result is in the batch of the next request.
        assert any(key in data for _, data in before)
        assert not any(key in data for _, data in steps[: since + 1])
    assert len(causes) == len(effects)


@needs_strace
def test_a_start_is_synced_before_the_spawn_while_sessions_share_commits(
    tmp_path, model, helper, marks
):
    """The disk is slow, so that results arrive in the middle of commits."""
    children = 8
    together = threading.Barrier(children, timeout=PATIENCE)

    def mark_twice(request):
        together.wait()
        return "Marked." if request.results else call("mark", name="a") + call("mark", name="b")

    helper.always(mark_twice)
    model.replies(reduce(add, (call("child", task=f"Part {n}.") for n in range(children))), "Done.")
    with Machine(tmp_path / "here", model.settings) as machine:
        tools = {"mark": marks.tool(effect="none")}
        machine.agent("child.toml", model=helper.settings, tools=tools)
        agent = machine.agent(tools={"child": {"agent": "child.toml"}})
        trace = traced_run(machine, agent, "-e", "inject=fdatasync:delay_enter=100ms")
        logs = {each["id"]: machine.json("log", each["id"]) for each in machine.show()["children"]}

    syncing_threads = set(re.findall(r"(?m)^(\d+) +fdatasync\(\d+<[^>]*/data\.mdb>", trace))
    assert len(syncing_threads) == 2
    assert sorted(marks.names) == ["a"] * children + ["b"] * children
    assert [len(request.results) for request in helper.requests] == [0] * children + [2] * children
    steps = steps_in(trace)
    assert len(logs) == children
    for session, log in logs.items():
        start = max(entry["seq"] for entry in log if entry["event"]["type"] == "call_started")
        written, spawned = (
            next(place for place, (_, data) in enumerate(steps) if wanted in data)
            for wanted in [batch_key(session, start), f'"PERDURE_SESSION={session}"'.encode()]
        )
        assert re.search("sync .*meta", " ".join(kind for kind, _ in steps[written:spawned]))
