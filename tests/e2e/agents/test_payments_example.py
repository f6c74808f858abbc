"""examples/payments, which the manual's page on workflows teaches.

The seed fixes how far the ledger gets before each kill. Where exactly that lands still depends on
the machine.
"""

import json
import random
from pathlib import Path

from harness import until
from harness.served import JOB, Served

EXAMPLE = Path(__file__).parents[3] / "examples" / "payments" / "agent.toml"
COUNT = 20
MATCHING = [invoice for invoice in range(1, COUNT + 1) if invoice % 10 != 0]


def ledger(perdure) -> list[dict]:
    path = perdure.work / "ledger.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def invoices(perdure, kind: str) -> list[int]:
    return sorted(entry["invoice"] for entry in ledger(perdure) if entry["kind"] == kind)


def test_the_manual_has_the_whole_file():
    text = EXAMPLE.read_text()
    page = EXAMPLE.parents[2] / "docs/guides/workflows.md"

    assert text[text.index("name = ") :] in page.read_text()


def test_it_pays_what_matches_and_waits_for_the_supplier(perdure):
    perdure.run(EXAMPLE, "--var", "count=10", status=3)
    assert perdure.show()["awaits"] == ["confirmed"]

    perdure("signal", "job", "confirmed", '{"accepted": true}')

    assert json.loads(perdure.resume().out) == {"booked": True}
    assert invoices(perdure, "pay") == MATCHING[:9]
    assert invoices(perdure, "refund") == []


def test_with_the_server_killed_at_random_each_invoice_is_paid_once_and_refunded_once(perdure):
    dice = random.Random(19)
    server = Served(perdure, EXAMPLE)
    server.post("/v1/sessions", agent="payments", id="job", variables={"count": COUNT})
    refusal = {"name": "confirmed", "value": {"accepted": False}, "key": "the-webhook"}
    kills = {"pay": 0, "refund": 0}

    def has_reached(length: int) -> bool:
        if len(ledger(perdure)) >= length:
            return True
        shown = server.get(JOB)
        assert shown["waiting"] == [], shown["reason"]
        if shown["awaits"]:
            server.post(f"{JOB}/signals", **refusal)
        return shown["status"] == "failed"

    while server.get(JOB)["status"] != "failed":
        length = len(ledger(perdure)) + dice.randint(0, 4)
        until(lambda length=length: has_reached(length), "more transfers")
        server.process.crash()
        perdure.await_last_writes()
        if invoices(perdure, "pay"):
            kills["refund" if invoices(perdure, "refund") else "pay"] += 1
        server = Served(perdure, EXAMPLE)

    assert invoices(perdure, "pay") == MATCHING
    assert invoices(perdure, "refund") == MATCHING
    assert min(kills.values()) >= 2
    [pay] = [step for step in server.get(JOB)["steps"] if step["id"] == "pay"]
    assert pay["status"] == "undone"
    assert pay["items"] == {"total": 20, "done": 18, "skipped": 2, "failed": 0, "undone": 18}
