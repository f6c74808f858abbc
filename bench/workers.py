"""Turns a second of 1, 2 and 4 workers on PostgreSQL, beside DBOS and LangGraph on that server."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from excerpts import require_results, source_excerpts, write_agent
from measure import Bench, Figure
from peers.contenders import ENVIRONMENT
from peers.work import reading_script
from scripted import harness, machine, postgres

LAST_COMMIT = "select (extract(epoch from max(committed_at)) * 1000)::bigint from sessions"
WORKERS = [1, 2, 4]
CALLS = 20  # In a session. One more turn answers.
SESSIONS = 400
RIVAL_SESSIONS = 64  # Fewer, so that each measurement takes some seconds.
RUNNING = 50  # For each worker, so that the first does not claim all the work.

# Each is measured with each of its settings, and its best counts.
RIVALS: dict[str, list[dict[str, Any]]] = {
    "DBOS": [{"threads": threads} for threads in [1, 2, 8]],
    "LangGraph": [
        {"threads": threads, "pipeline": pipeline}
        for threads in [1, 4]
        for pipeline in [False, True]
    ],
}


@dataclass(frozen=True)
class Load:
    """Each but the first is for one turn."""

    turns_a_second: float
    worker_seconds: float
    database_seconds: float
    log_bytes: float


def tree_seconds(pid: int) -> float:
    """The processor time of a process and its children, living and dead."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return own + sum(tree_seconds(int(child)) for child in children)


def log_position(database: Any) -> int:
    return int(database.number("select pg_current_wal_insert_lsn() - '0/0'"))


def run_perdure(bench: Bench, database: Any, agent: Path, workers: int, at_once: int) -> Load:
    with machine(bench, database.name) as perdure:
        perdure.env["PERDURE_STORE"] = database.url
        fill = [bench.binary.with_name("bench_fill"), database.url, agent]
        subprocess.run([*fill, "0"], env=perdure.env, check=True)  # It makes the tables.
        database.sql("checkpoint")
        server = database.cluster.server.pid
        position, busy = log_position(database), tree_seconds(server)

        start = time.time()
        subprocess.run([*fill, str(SESSIONS)], cwd=agent.parent, env=perdure.env, check=True)
        command = ["worker", agent, "--max-running", at_once]
        running = [perdure.spawn(*command, stderr=subprocess.DEVNULL) for _ in range(workers)]
        # Seldom, as asking costs time too. The sessions themselves tell when they ended.
        left = "select count(*) from sessions where runnable"
        harness.until(lambda: database.number(left) == 0, "the last session", interval=1)
        busy = tree_seconds(server) - busy
        working = sum(tree_seconds(worker.pid) for worker in running)
        written = log_position(database) - position

        sessions = perdure.json("list")
        ends = [(each["status"], each["turn"]) for each in sessions]
        if ends != [("done", CALLS + 1)] * SESSIONS:
            sys.exit("bench: Perdure did not take every turn")
        require_results(perdure.json("log", sessions[0]["id"]), source_excerpts(CALLS))
        seconds = database.number(LAST_COMMIT) / 1000 - start
        turns = SESSIONS * (CALLS + 1)
        return Load(turns / seconds, working / turns, busy / turns, written / turns)


def run_rival(database: Any, job: dict[str, Any], workers: int) -> float:
    """Its start-up is not timed, and its sessions are handed out, with no queue to claim from."""
    job = job | {"url": database.url, "sessions": RIVAL_SESSIONS // workers}
    command = [sys.executable, "-m", "players.on_postgres"]

    def tell(process: Any, line: str) -> None:
        print(line, file=process.stdin, flush=True)

    def await_line(process: Any) -> None:
        if not process.stdout.readline():
            sys.exit(f"bench: {job['runtime']} failed")

    with ExitStack() as stack:
        running = []
        for number in range(workers):
            pipe = subprocess.PIPE
            process = stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, env=ENVIRONMENT, text=True)
            )
            stack.callback(process.kill)
            running.append(process)
            tell(process, json.dumps(job | {"name": f"worker{number}"}))
            await_line(process)
        database.sql("checkpoint")
        start = time.perf_counter()
        for process in running:
            tell(process, "go")
        for process in running:
            await_line(process)
        return RIVAL_SESSIONS * (CALLS + 1) / (time.perf_counter() - start)


def figures_of(name: str, load: Load) -> Iterator[Figure]:
    yield Figure(name, load.turns_a_second, "turns/s", digits=0)
    yield Figure("  workers' processor time", 1000 * load.worker_seconds, "ms a turn")
    yield Figure("  database's processor time", 1000 * load.database_seconds, "ms a turn")
    yield Figure("  write-ahead log", load.log_bytes / 1000, "kB a turn")


def measure(bench: Bench) -> Iterator[Figure]:
    if not postgres.PROGRAMS:
        sys.exit("bench: install PostgreSQL's server; `./dev test` does")
    results = source_excerpts(CALLS)
    agent = write_agent(bench.folder / "agent", results, "auto")
    script = reading_script(results)
    # The server's own settings, which sync every commit. /tmp may be in memory.
    with postgres.Cluster(settings=[], under="/var/tmp") as cluster:
        alone = run_perdure(bench, cluster.new_database(), agent, workers=1, at_once=1)
        yield from figures_of("One session at a time, so no batching", alone)
        for workers in WORKERS:
            ours = run_perdure(bench, cluster.new_database(), agent, workers, RUNNING)
            label = f"{workers} worker{'s' * (workers > 1)}"
            yield from figures_of(f"{label}: Perdure", ours)
            best = 0.0
            for runtime, choices in RIVALS.items():
                jobs = [{"runtime": runtime, "script": script} | choice for choice in choices]
                rate = max(run_rival(cluster.new_database(), job, workers) for job in jobs)
                yield Figure(f"{label}: {runtime}", rate, "turns/s", digits=0)
                best = max(best, rate)
            ratio = ours.turns_a_second / best
            yield Figure(f"{label}: Perdure over the better", ratio, "x", digits=1, least=3)
