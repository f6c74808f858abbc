"""A worker carries a session on after a signal, and after a deadline."""

import pytest

from harness import call, until
from perdure import Agent, BadInputError, Worker, tool


def test_a_signal_reaches_the_model_once(machine, model):
    model.replies(*[call("wait_for_event", name="paid")] * 2, "Done.")
    agent = Agent("agent", model=model.settings, builtin=["wait_for_event"])
    worker = machine.enter_context(Worker(agent))
    worker.start("Go.", id="job")

    worker.signal("job", "paid", {"sum": None}, key="k")
    assert worker.signal("job", "paid", {"sum": None}, key="k").awaits == ["paid"]
    worker.signal("job", "paid", False)

    assert worker.wait("job").answer == "Done."
    assert model.requests[-1].results == ['{"sum":null}', "false"]


def test_a_function_that_nobody_approves_in_time_is_denied(machine, model):
    paid = []

    def pay() -> None:
        paid.append(1)

    def worker_with(deadline) -> Worker:
        tools = [tool(pay, approval=True, approval_deadline=deadline)]
        return Worker(Agent("agent", model=model.settings, tools=tools))

    with pytest.raises(BadInputError, match="approval_deadline of pay"), worker_with("soon"):
        pass
    model.replies(call("pay"), "I see.")
    worker = machine.enter_context(worker_with("50ms"))

    worker.start("Go.", id="job")

    until(lambda: worker.show("job").status == "done", "the end")
    assert ("nobody approved" in model.requests[-1].results[0], paid) == (True, [])
