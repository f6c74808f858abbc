#!/usr/bin/env python3
"""A bank and a purchasing system in one file: `accounts.py COMMAND`, with JSON on stdin.

`pay` and `refund` never look for an earlier transfer, so running one twice moves the money twice.
"""

import json
import os
import sys
from typing import Any

LEDGER = "ledger.jsonl"
NOT_HAPPENED = 10
CALL = os.environ["PERDURE_CALL_ID"]


def entries(*kinds: str) -> list[dict[str, Any]]:
    if not os.path.exists(LEDGER):
        return []
    with open(LEDGER) as ledger:
        return [entry for entry in map(json.loads, ledger) if entry["kind"] in kinds]


def record(kind: str, **facts: object) -> object:
    """The call's id goes into the same write as the transfer, which is how `check` finds it."""
    entry = {"kind": kind, **facts, "call": CALL}
    with open(LEDGER, "a") as ledger:
        ledger.write(json.dumps(entry) + "\n")
    return entry


def due(count: int | str) -> object:
    latest = {entry["invoice"]: entry["kind"] for entry in entries("pay", "refund")}
    unpaid = [n for n in range(1, int(count) + 1) if latest.get(n) != "pay"]
    return {"open": [{"id": n, "total": 10 * n, "lines": [{"sku": f"S{n}"}]} for n in unpaid]}


def review(invoice: int, total: int, sku: str) -> object:
    """Every seventh request fails the first time, and every tenth invoice is wrong."""
    if invoice % 7 == 0 and all(entry["sku"] != sku for entry in entries("busy")):
        record("busy", sku=sku)
        sys.exit("The purchasing system is busy.")
    return {"invoice": invoice, "total": total, "matches": invoice % 10 != 0}


def check(**_: object) -> object:
    for entry in entries("pay", "refund"):
        if entry["call"] == CALL:
            return entry
    sys.exit(NOT_HAPPENED)


def book(accepted: bool) -> object:
    if accepted is not True:
        sys.exit("The supplier did not accept the payments.")
    return {"booked": True}


if __name__ == "__main__":
    command, arguments = sys.argv[1], json.load(sys.stdin)
    if command in ("pay", "refund"):
        print(json.dumps(record(command, **arguments)))
    else:
        commands: dict[str, Any] = {"due": due, "review": review, "check": check, "book": book}
        print(json.dumps(commands[command](**arguments)))
