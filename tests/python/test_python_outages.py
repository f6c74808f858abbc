"""A program's run goes on through the sleep of its session."""

import pytest

from harness import Response
from perdure import tool


@tool
def pay(invoice: int) -> str:
    """Pays an invoice."""
    return f"paid {invoice}"


@pytest.mark.parametrize("tools", [[], [pay]], ids=["left to a worker", "with functions"])
def test_a_run_returns_the_answer_after_a_sleep(machine, model, client_for, tools):
    model.replies(*[Response("Down.", 503, {"retry-after-ms": "1"})] * 5, "Done.")
    texts = []

    session = client_for(*tools).run("Go.", id="job", on_text=texts.append)

    assert (session.status, "".join(texts)) == ("done", "Done.")
    assert "sleeping" in [stop["status"] for stop in machine.events("stopped")]
