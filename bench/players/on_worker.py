"""Perdure's Python package: an AsyncWorker on a private server, with plain functions as tools."""

import asyncio
import inspect
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import perdure
from players.playing import AT_ONCE, read_scripts
from players.script import Script, calls_of


class Function(perdure.Tool[..., str]):
    """Gives a script's results in turn. It is offered with the script's own schema."""

    def __init__(self, offered: dict[str, Any], results: dict[str, Iterator[str]]) -> None:
        def next_result(**_: Any) -> str:
            return next(results[perdure.current_call().session])

        names = offered["parameters"].get("properties", ())
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [inspect.Parameter(name, keyword, default=None) for name in names]
        vars(next_result)["__signature__"] = inspect.Signature(parameters)
        super().__init__(next_result, name=offered["name"], effect=offered.get("effect", "once"))
        self.description, self.parameters.schema = offered["description"], offered["parameters"]


async def play(worker: perdure.AsyncWorker, script: Script) -> None:
    id = script["name"]
    for number, exchange in enumerate(script["exchanges"]):
        if number == 0:
            session = await worker.run(exchange["message"], id=id, agent=id)
        else:
            session = await worker.resume(id, exchange["message"], agent=id)
        if session.status != "done":
            sys.exit(f"{id} stopped: {session.reason}")


async def main(work: Path, store: str) -> None:
    scripts = read_scripts(work)
    results = {each["name"]: iter([call["result"] for call in calls_of(each)]) for each in scripts}
    agents = [
        perdure.Agent.from_file(
            work / f"{script['name']}.toml",
            tools=[Function(offered, results) for offered in script["tools"]],
        )
        for script in scripts
    ]
    async with perdure.AsyncWorker(*agents, store=store) as worker:
        start = time.perf_counter()
        for group in [scripts] if AT_ONCE else [[script] for script in scripts]:
            await asyncio.gather(*(play(worker, script) for script in group))
        seconds = time.perf_counter() - start
    unused = sum(len(list(each)) for each in results.values())
    print(seconds, len(calls_of(*scripts)) - unused)


if __name__ == "__main__":
    binary, work, store = sys.argv[1:]
    os.environ |= {"PERDURE_BINARY": binary, "XDG_STATE_HOME": os.path.abspath(work)}
    asyncio.run(main(Path(work), store))
