"""Steps whose tools are Python functions."""

import json
import threading

import pytest

import perdure
from harness.gate import PATIENCE


@pytest.mark.both_stores
def test_steps_call_functions_side_by_side_and_undo_them(machine):
    together = threading.Barrier(3, timeout=PATIENCE)
    paid, refunded = [], []

    @perdure.tool
    def pay(invoice: int) -> dict[str, int]:
        """Pay one invoice."""
        together.wait()
        paid.append(invoice)
        return {"receipt": 10 * invoice}

    @perdure.tool
    def refund(receipt: int) -> str:
        """Take a payment back."""
        refunded.append(receipt)
        return "Refunded."

    steps = [
        {
            "id": "pay",
            "for_each": "{{invoices}}",
            "at_once": 3,
            "tool": "pay",
            "arguments": {"invoice": "{{item}}"},
            "undo": {"tool": "refund", "arguments": {"receipt": "{{result.receipt}}"}},
        },
        {"id": "confirmed", "needs": ["pay"], "wait_for": "confirmed"},
    ]
    with perdure.Client(perdure.Agent("payer", tools=[pay, refund], steps=steps)) as client:
        session = client.run(id="job", variables={"invoices": [1, 2, 3, 4, 5, 6]})
        assert session.status == "waiting"
        assert sorted(paid) == [1, 2, 3, 4, 5, 6]
        assert json.loads(session.steps[0].result)[1] == {"receipt": 20}

        client.cancel("job", undo=True)

        assert client.resume("job").status == "cancelled"
        assert sorted(refunded) == [10, 20, 30, 40, 50, 60]


def test_a_step_that_names_no_function_is_refused(machine):
    @perdure.tool
    def pay() -> str:
        """Pay."""
        return "Paid."

    agent = perdure.Agent("payer", tools=[pay], steps=[{"id": "pay", "tool": "pai"}])
    with perdure.Client(agent) as client, pytest.raises(perdure.BadInputError, match="mean 'pay'"):
        client.run()
