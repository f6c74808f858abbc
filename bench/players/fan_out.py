"""Fetches a list of invoices and pays each with a Python function. Prints the seconds taken."""

import asyncio
import importlib
import json
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

AT_ONCE = 5

Invoice = dict[str, int]


async def fetch(count: int) -> list[Invoice]:
    """List the open invoices."""
    return [{"id": number, "total": number % 997} for number in range(count)]


async def pay(invoice: int, total: int) -> Invoice:
    """Pay one invoice."""
    return {"receipt": invoice, "total": total}


async def on_perdure(store: str, count: int) -> tuple[float, list[Invoice]]:
    perdure = importlib.import_module("perdure")
    steps = [
        {"id": "fetch", "tool": "fetch", "arguments": {"count": count}, "save_as": "invoices"},
        {
            "id": "pay",
            "needs": ["fetch"],
            "for_each": "{{invoices}}",
            "at_once": AT_ONCE,
            "tool": "pay",
            "arguments": {"invoice": "{{item.id}}", "total": "{{item.total}}"},
        },
    ]
    agent = perdure.Agent("payer", tools=[perdure.tool(fetch), perdure.tool(pay)], steps=steps)
    async with perdure.AsyncClient(agent, store=store) as client:
        start = time.perf_counter()
        session = await client.run()
        return time.perf_counter() - start, json.loads(session.answer)


async def on_dbos(store: str, count: int) -> tuple[float, list[Invoice]]:
    """Steps of one workflow, which cost less than a queue's workflow for each item."""
    runtime = importlib.import_module("dbos").DBOS
    if "://" not in store:
        file = Path(store, "dbos.sqlite")
        with closing(sqlite3.connect(file)) as database:
            database.execute("pragma journal_mode = wal")  # As in on_dbos.py.
        store = f"sqlite:///{file}"
    runtime(config={"name": "bench", "system_database_url": store, "log_level": "ERROR"})
    fetch_step, pay_step = runtime.step()(fetch), runtime.step()(pay)

    async def pay_all() -> list[Invoice]:
        places = asyncio.Semaphore(AT_ONCE)  # It is fair, so the steps start in the list's order.

        async def pay_one(invoice: Invoice) -> Invoice:
            async with places:
                return dict(await pay_step(invoice["id"], invoice["total"]))

        return await asyncio.gather(*map(pay_one, await fetch_step(count)))

    workflow = runtime.workflow()(pay_all)
    runtime.launch()
    start = time.perf_counter()
    receipts = await workflow()
    seconds = time.perf_counter() - start
    runtime.destroy()
    return seconds, receipts


def main(player: str, store: str, count: str) -> None:
    play = {"perdure": on_perdure, "dbos": on_dbos}[player]
    seconds, receipts = asyncio.run(play(store, int(count)))
    if [receipt["receipt"] for receipt in receipts] != list(range(int(count))):
        sys.exit(f"bench: {player} did not pay each invoice")
    print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
