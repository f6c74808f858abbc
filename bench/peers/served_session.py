"""A session of the perdure binary that reads a file in each turn, with the stub as its model."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import tomli_w
from excerpts import ROLE, TASK, excerpt_path, require_results
from measure import Bench

from peers.stub import Request, Stub
from peers.work import reading_reply

SESSION = "reading"
ENDLESS = 10_000_000


def write_served_agent(bench: Bench, stub: Stub, full_history: bool) -> Path:
    window = ENDLESS if full_history else 128_000
    agent = {
        "name": "reader",
        "builtin": ["read_file"],
        "model": {"name": "stub", "base_url": stub.url, "stream": False, "context_window": window},
        "role": {"template": ROLE},
        "limits": {"turns": ENDLESS},
        # The stub cannot write a summary.
        "context": {"mode": "full" if full_history else "auto", "summarizer": "extract"},
    }
    file = bench.folder / f"{'full' if full_history else 'auto'}.toml"
    file.write_text(tomli_w.dumps(agent))
    return file


def take_turns(
    bench: Bench, stub: Stub, agent: Path, store: Path, turns: int
) -> Iterator[tuple[int, Request]]:
    """Gives the process's id and each request, while it waits. One more follows the last turn, and
    then the process is killed. The files to read have to be in the benchmark's folder."""
    command: list[str | Path] = [bench.binary, "run", agent, TASK, "--id", SESSION]
    with stub.client([*command, "--store", store], bench.folder) as process:
        for number in range(turns + 1):
            request = stub.receive(process)
            yield process.pid, request
            if number < turns:
                stub.answer(request, reading_reply(number))
        # A request is sent while its commit is being synced, so the kill has to wait for that.
        for _ in range(100):
            log = subprocess.check_output(
                [bench.binary, "log", SESSION, "--json", "--store", store]
            )
            if sum(entry["event"]["type"] == "model_asked" for entry in json.loads(log)) > turns:
                break
    files = [bench.folder / excerpt_path(number) for number in range(turns)]
    require_results(json.loads(log), [file.read_bytes() for file in files])
