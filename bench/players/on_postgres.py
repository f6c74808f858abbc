"""One worker process of DBOS or LangGraph, for workers.py.

It reads a job as JSON, warms up, prints a line, waits for one, runs its sessions and prints again.
"""

import importlib
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from players import on_dbos, on_langgraph
from players.playing import Play
from players.script import Script, calls_of

savers = importlib.import_module("langgraph.checkpoint.postgres")


def langgraph_in_threads(job: dict[str, Any]) -> Play:
    connect = savers.PostgresSaver.from_conn_string
    mine = threading.local()  # A saver serves one thread at a time.

    def play(script: Script) -> int:
        if not hasattr(mine, "play"):
            mine.opened = connect(job["url"], pipeline=job["pipeline"])
            mine.play = on_langgraph.player(mine.opened.__enter__(), best=True)
        return int(mine.play(script))

    with connect(job["url"]) as saver:
        saver.setup()
    return play


def main() -> None:
    job = json.loads(input())
    is_dbos = job["runtime"] == "DBOS"
    play = on_dbos.launch(job["url"], job["name"]) if is_dbos else langgraph_in_threads(job)
    with ThreadPoolExecutor(job["threads"]) as pool:

        def run(kind: str, count: int) -> None:
            scripts = [job["script"] | {"name": f"{job['name']}-{kind}-{n}"} for n in range(count)]
            if set(pool.map(play, scripts)) != {len(calls_of(job["script"]))}:
                sys.exit(f"bench: {job['runtime']} did not take every turn")
            print(kind, flush=True)

        run("warm", job["threads"])
        input()
        run("timed", job["sessions"])


if __name__ == "__main__":
    main()
