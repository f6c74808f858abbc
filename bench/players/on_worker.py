"""Perdure's Python package: an AsyncWorker on a private server, with plain functions as tools."""

import asyncio
import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import perdure
from players.script import Script, calls_of


class Function(perdure.Tool[..., str]):
    """Gives a script's results in turn. It is offered with the script's own schema."""

    def __init__(self, offered: dict[str, Any], results: dict[str, Iterator[str]]) -> None:
        def next_result() -> str:
            return next(results[perdure.current_call().session])

        def read_file(path: str) -> str:
            return next_result()

        is_known = list(offered["parameters"].get("properties", ())) == ["path"]
        super().__init__(read_file if is_known else next_result, name=offered["name"])
        self.description, self.parameters.schema = offered["description"], offered["parameters"]


async def play(worker: perdure.AsyncWorker, script: Script, id: str) -> None:
    for number, exchange in enumerate(script["exchanges"]):
        if number == 0:
            session = await worker.run(exchange["message"], id=id, agent=script["name"])
        else:
            session = await worker.resume(id, exchange["message"], agent=script["name"])
        if session.status != "done":
            sys.exit(f"{id} stopped: {session.reason}")


async def main(copies: int, work: Path, store: str) -> None:
    """Plays each script in that many sessions at once."""
    scripts: list[Script] = json.loads((work / "scripts.json").read_text())
    results = {
        f"{script['name']}-{copy}": iter([call["result"] for call in calls_of(script)])
        for script in scripts
        for copy in range(copies)
    }
    agents = [
        perdure.Agent.from_file(
            work / f"{script['name']}.toml",
            tools=[Function(offered, results) for offered in script["tools"]],
        )
        for script in scripts
    ]
    async with perdure.AsyncWorker(*agents, store=store) as worker:
        start = time.perf_counter()
        for script in scripts:
            ids = [f"{script['name']}-{copy}" for copy in range(copies)]
            await asyncio.gather(*(play(worker, script, id) for id in ids))
        seconds = time.perf_counter() - start
    unused = sum(len(list(each)) for each in results.values())
    print(seconds, copies * len(calls_of(*scripts)) - unused)


if __name__ == "__main__":
    binary, copies, work, store = sys.argv[1:]
    os.environ |= {"PERDURE_BINARY": binary, "XDG_STATE_HOME": os.path.abspath(work)}
    asyncio.run(main(int(copies), Path(work), store))
