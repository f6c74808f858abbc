"""Carries out the operations of bench/features with an AsyncClient, one for each line of input."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import perdure


@perdure.tool
async def act(number: int) -> str:
    """Does nothing."""
    return str(number)


@perdure.workflow
async def calling(flow: perdure.Flow, count: int) -> None:
    for number in range(count):
        await flow.call(act, number)


async def count_of(items: AsyncIterator[Any]) -> int:
    return len([item async for item in items])


def operations(client: perdure.AsyncClient) -> dict[str, Callable[..., Awaitable[Any]]]:
    """Each takes the id first, whether or not it needs one."""

    async def run_all(id: str, ids: list[str], message: str) -> list[str]:
        runs = (client.run(message, id=each, agent="agent") for each in ids)
        return [session.status for session in await asyncio.gather(*runs)]

    def notes_in(path: str) -> list[Any]:
        return [json.loads(line) for line in Path(path).read_text().splitlines()]

    return {
        "run": lambda id, message="": client.run(message, id=id, agent="agent"),
        "run_all": run_all,
        "workflow": lambda id, count: client.run(
            id=id, agent="calling", variables={"count": count}
        ),
        "resume": client.resume,
        "approve": lambda id, call: client.approve(id, call, wait=False),
        "signal": lambda id, name: client.signal(id, name, wait=False),
        "show": client.show,
        "log": lambda id: count_of(client.events(id)),
        "explain": client.explain,
        "diff": lambda id, turn: client.diff(id, 1, turn, patch=True),
        "tune": client.tune,
        "compare": lambda id: client.compare(id, agent="agent"),
        "fork": client.fork,
        "export": client.export_session,
        "import": client.import_session,
        "delete": client.delete,
        "list": lambda id: count_of(client.sessions()),
        "usage": lambda id: client.usage("user"),
        "erase": lambda id, user: client.erase(user),
        "verify": lambda id: client.verify(),
        "gc": lambda id: client.gc(),
        "add_notes": lambda id, path: client.add_notes("notes", notes_in(path)),
        "search_notes": lambda id, query: client.search_notes(query, "notes"),
        "forget_notes": lambda id: client.forget_notes("notes", all=True),
    }


def shown(result: Any) -> Any:
    if isinstance(result, perdure.Session):
        waiting = [{"call": each.call} for each in result.waiting]
        return {"status": result.status, "reason": result.reason, "waiting": waiting}
    return result if isinstance(result, list) and all(isinstance(x, str) for x in result) else None


async def main(file: str, store: str, function: str) -> None:
    agent = perdure.Agent.from_file(file, tools=[act] if function else [])
    client = (
        perdure.AsyncWorker(agent, calling, store=store)
        if function == "workflow"
        else perdure.AsyncClient(agent, store=store)
    )
    async with client:
        await client.health()
        known = operations(client)
        print("null", flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, fields = json.loads(line)
            answer = shown(await known[name](**fields)) if name in known else "lacking"
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
