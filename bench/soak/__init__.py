"""Thousands of sessions at once in one server, with a model of 2 s and a mix of all features."""

import asyncio
import gc
import json
import os
import re
import resource
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from excerpts import source_excerpts
from measure import (
    BUILD,
    MB,
    Bench,
    Figure,
    all_processor_seconds,
    as_table,
    bytes_on_disk,
    usage_of,
)
from scripted import machine, served

from soak.agents import LEDGER, USER_DIGITS, USER_MARK, write_agents
from soak.users import Soak, User, event_stream
from soak.wire import Client, Request, serve, stamped_socket

FILES = 1000
RAMP_SECONDS = 30  # Over which the users begin: about the length of a session.
SAMPLES = 5
SHOWN = 5  # Of the failures, and of the server's warnings.
PATIENCE = 60  # Seconds without any turn, after which the sessions that are left have failed.
DESCRIPTORS_A_SESSION = 4  # What the server asks for.


@dataclass(frozen=True)
class Sample:
    seconds: float
    turns_a_second: float
    server_cores: float
    generator_cores: float
    heap_bytes: int
    resident_bytes: int


def summary_for(request: Request) -> bytes:
    """It keeps the identifiers that it is asked to keep, so that it passes Perdure's check."""
    asked = json.loads(request.body)["messages"][-1]["content"]
    kept = "".join(re.findall(r"It must hold these, exactly: (.*)", asked))
    facts = f"The orders were seen to. {kept}"
    summary = {"topics": [{"name": "Orders", "facts": facts, "ended": False}], "recent": "Well."}
    return event_stream(request, "stop", {"content": json.dumps(summary)})


def route(soak: Soak, users: list[User], request: Request) -> None:
    if request.path.startswith(b"/summary/"):
        request.peer.send(summary_for(request))  # At once, or a turn might wait for the model.
        return
    if request.path == b"/pay":
        soak.paid[json.loads(request.body)["invoice"]] += 1
    at = request.body.index(USER_MARK.encode()) + len(USER_MARK)
    users[int(request.body[at : at + USER_DIGITS])].requests.put_nowait(request)


async def sample(soak: Soak, server: int, began: float) -> list[Sample]:
    """Each rate is for the time since the sample before."""

    def totals() -> list[float]:
        return [time.time(), soak.turns, all_processor_seconds(server), time.process_time()]

    samples, before = [], totals()
    for number in range(1, SAMPLES + 1):
        await asyncio.sleep(began + (soak.ends - began) * number / SAMPLES - time.time())
        now, usage = totals(), usage_of(server)
        seconds, *amounts = (end - start for start, end in zip(before, now, strict=True))
        turns, cores, own_cores = (amount / seconds for amount in amounts)
        memory = usage.heap_bytes, usage.resident_bytes
        samples.append(Sample(now[0] - began, turns, cores, own_cores, *memory))
        before = now
    return samples


async def run(soak: Soak, listener: Any, count: int, server: int) -> list[Sample]:
    users = [User(soak, number) for number in range(count)]
    serve(listener, lambda request: route(soak, users, request))
    began = time.time()
    ramp = min(RAMP_SECONDS, (soak.ends - began) / 3)
    working = {
        asyncio.create_task(user.work(began + ramp * number / count))
        for number, user in enumerate(users)
    }
    samples = await sample(soak, server, began)
    turns = -1
    while working and turns < soak.turns:
        turns = soak.turns
        _, working = await asyncio.wait(working, timeout=PATIENCE)
    return samples  # asyncio.run cancels the users that are left, and they count as failures.


def percentiles(seconds: Sequence[float]) -> tuple[float, float]:
    """The 50th and the 99th, in milliseconds."""
    ordered = sorted(seconds)
    return 1000 * ordered[len(ordered) // 2], 1000 * ordered[len(ordered) * 99 // 100]


def tables(latencies: dict[str, Sequence[float]], samples: list[Sample]) -> str:
    turns = [
        [kind, f"{len(seconds):,}", *(f"{each:,.1f}" for each in percentiles(seconds))]
        for kind, seconds in sorted(latencies.items(), key=lambda each: -len(each[1]))
    ]
    over_time = [
        ["Turns a second", *(f"{each.turns_a_second:,.0f}" for each in samples)],
        ["Heap and stack (MB)", *(f"{each.heap_bytes / MB:,.0f}" for each in samples)],
        ["With the store's map (MB)", *(f"{each.resident_bytes / MB:,.0f}" for each in samples)],
        ["Cores of the server", *(f"{each.server_cores:.2f}" for each in samples)],
        ["Cores of the load generator", *(f"{each.generator_cores:.2f}" for each in samples)],
    ]
    return (
        as_table(["Latency added", "Turns", "Median (ms)", "99th percentile (ms)"], turns)
        + "\n"
        + as_table(["After", *(f"{each.seconds:.0f} s" for each in samples)], over_time)
    )


def counted(metrics: str, name: str, label: str = "") -> float:
    return sum(map(float, re.findall(rf"^perdure_{name}\{{.*{label}.*\}} (\S+)", metrics, re.M)))


def explain_failures(soak: Soak, server: Any) -> None:
    for session, failure in list(soak.failures.items())[:SHOWN]:
        shown = server.request("GET", f"/v1/sessions/{session}").json
        state = {key: shown.get(key) for key in ["status", "reason", "turn", "waiting"]}
        print(f"  {session}: {failure}; {state}", file=sys.stderr)
    for line in server.log.read_text().splitlines()[-SHOWN:]:
        print(f"  {line}", file=sys.stderr)


def allow_descriptors(sessions: int) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if most < (needed := DESCRIPTORS_A_SESSION * sessions):
        print(f"  Sessions will queue: `ulimit -Hn` is {most:,}, and these need {needed:,}")


def measure(bench: Bench) -> Iterator[Figure]:
    sessions, files = bench.scope.sessions, source_excerpts(FILES)
    allow_descriptors(sessions)
    with machine(bench) as perdure, stamped_socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen(sessions)
        agents = write_agents(perdure, f"http://127.0.0.1:{listener.getsockname()[1]}", files)
        ledger = perdure.write(LEDGER, "")
        server = served.Served(perdure, *agents, "--max-running", sessions)
        os.sync()
        soak = Soak(Client(server.port, served.TOKEN), files, time.time() + bench.scope.seconds)
        gc.disable()  # A collection would stop every model's reply, and then send them in a burst.
        samples = asyncio.run(run(soak, listener, sessions, server.process.pid))
        gc.enable()
        metrics = server.request("GET", "/metrics").data.decode()
        explain_failures(soak, server)
        soak.paid.update(re.findall(rf"{USER_MARK}[\d-]+", ledger.read_text()))
        stored = bytes_on_disk(perdure.store)

    every_turn = [seconds for kind in soak.latencies.values() for seconds in kind]
    report = tables({"Every turn": every_turn, **soak.latencies}, samples)
    (BUILD / "soak.md").write_text(report)
    print(f"\n{report}\n  The tables are in {BUILD / 'soak.md'}")
    failed_calls = counted(metrics, "calls_total") - counted(metrics, "calls_total", "succeeded")
    yield Figure("Sessions", soak.sessions, digits=0)
    yield Figure("... that failed", len(soak.failures), digits=0, limit=0)
    yield Figure("Calls that did not succeed", failed_calls, digits=0, limit=0)
    yield Figure("Folds", counted(metrics, "folds_total"), digits=0)
    yield Figure("Effects", len(soak.ordered), digits=0)
    yield Figure("... repeated", soak.paid.total() - len(soak.paid), digits=0, limit=0)
    yield Figure("... left out", len(soak.ordered - set(soak.paid)), digits=0, limit=0)
    yield Figure("Store", stored / MB, "MB", digits=0)
