"""Plans that the model makes and ticks off, and what leaves the prompt when it does."""

import pytest

from harness import call, shell_tool
from harness.context import recall_the_match


def step(name, *needs):
    return {"id": name, "goal": f"Do {name}.", "needs": list(needs)}


def plan(*steps):
    return call("plan_steps", steps=steps)


def complete(name, **more):
    return call("complete_step", id=name, **more)


@pytest.fixture
def agent(perdure, marks):
    ledger = shell_tool("echo Acme owes 4711 euros.", effect="none")
    return perdure.agent(tools={"ledger": ledger, "mark": marks.tool()})


def test_a_plan_is_made_ticked_off_and_shown(perdure, model, agent):
    model.replies(
        plan(step("a"), step("b", "a")),
        complete("a", result="A is fine.", variables={"total": 3}),
        complete("b"),
        "Done.",
    )

    perdure.run(agent, "Go.")

    assert "Ready: a." in model.requests[1].text
    assert "Ready: b." in model.requests[2].text
    shown = perdure.show()
    assert shown["variables"] == {"total": 3}
    done = {"done": True, "status": "done", "attempts": 0, "items": None}
    assert shown["steps"] == [
        step("a") | done | {"result": "A is fine."},
        step("b", "a") | done | {"result": ""},
    ]
    assert [each["done"] for each in perdure.show("--turn", 2)["steps"]] == [True, False]


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        (plan(step("c", "d"), step("d", "c")), "cycle: c -> d -> c"),
        (plan(step("first", "second")), "cycle: first -> second -> first"),
        (plan(step("c"), step("d", "frist")), "unknown step 'frist'; did you mean 'first'"),
        (plan(step("c"), step("c")), "two steps have the id 'c'"),
        (complete("second", variables={"x": 1}), "blocked: it needs first"),
        (complete("third"), "the open steps are: first, second"),
        (complete("first", variables={"no spaces": 1}), "no spaces"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_with_its_reason_and_changes_nothing(
    perdure, model, agent, mistake, reason
):
    steps = plan(step("first"), step("second", "first"))
    model.replies(steps, mistake, complete("first") + complete("second"), "Done.")

    perdure.run(agent, "Go.")

    assert reason in model.requests[2].last
    before, after = perdure.show("--turn", 1), perdure.show("--turn", 2)
    assert (after["steps"], after["variables"]) == (before["steps"], {})


def test_a_done_step_cannot_be_completed_or_planned_again(perdure, model, agent):
    model.replies(plan(step("a")), complete("a"), complete("a") + plan(step("a")), "Done.")

    perdure.run(agent, "Go.")

    assert all("already done" in result for result in model.requests[-1].results[-2:])


def test_a_model_that_stops_early_is_reminded_of_the_open_steps(perdure, model, agent):
    model.replies(
        plan(step("a"), step("b")), complete("a"), "All done!", complete("b"), "Now done."
    )

    assert perdure.run(agent, "Go.").out == "Now done.\n"
    assert "still open: b." in model.requests[3].last


def test_a_model_that_ignores_the_reminders_is_not_reported_as_done(perdure, model, agent):
    model.replies(plan(step("a")), *["All done!"] * 4)

    result = perdure.run(agent, "Go.", status=3)
    assert result.out == ""
    assert "steps still open: a" in result.err

    model.replies(complete("a"), "Now done.")
    assert perdure.resume().out == "Now done.\n"


def test_completing_a_step_prunes_its_outputs_and_keeps_what_is_needed(perdure, model, agent):
    model.replies(
        plan(step("look"), step("pay", "look"), step("thank", "pay")),
        call("ledger") + call("mark", name="looked"),
        complete("look", result="One debtor.", variables={"debtor": "Acme"}),
        complete("pay"),
        complete("thank"),
        "Done.",
    )

    perdure.run(agent, "Collect the debts.")

    before, after, later = (request.text for request in model.requests[2:5])
    assert "4711" in before
    assert "4711" not in after
    for kept in ["Collect the debts.", 'debtor = "Acme"', 'mark {"name": "looked"}: succeeded']:
        assert kept in after
        assert kept in later
    assert "One debtor." in after
    assert "One debtor." not in later


def test_a_result_that_the_model_has_not_seen_is_not_pruned(perdure, model, agent):
    model.replies(plan(step("look")), call("ledger") + complete("look"), "Done.")

    perdure.run(agent, "Go.")

    assert "4711" in model.requests[-1].text


def test_pruned_output_is_recalled_by_words_or_by_ref_after_a_restart(perdure, model, agent):
    model.replies(plan(step("look")), call("ledger"), complete("look"), "Done.")
    perdure.run(agent, "Go.")
    model.replies(
        call("recall", query="acme owes"), recall_the_match, call("recall", ref=9999), "Ok."
    )

    perdure.resume("How much was it?")

    assert "4711" not in model.requests[4].text
    by_words, by_ref, nothing = model.requests[-1].results[-3:]
    assert "Acme owes 4711 euros." in by_words
    assert by_ref == "Acme owes 4711 euros.\n"
    assert "no text at ref 9999" in nothing


def test_a_long_plan_keeps_the_prompt_small_and_show_lists_every_step(perdure, model, agent):
    names = [f"s{number:02}" for number in range(60)]
    for name in names:
        model.replies(plan(step(name)) + complete(name, result=f"Result of {name}."))
    model.replies("Done.")

    perdure.run(agent, "Go.")

    assert len(model.requests[60].body) < 1.05 * len(model.requests[30].body)
    shown = perdure.show()["steps"]
    assert [each["result"] for each in shown] == [f"Result of {name}." for name in names]


def test_the_agent_file_chooses_the_runtime_tools(perdure, model):
    model.always("Done.")

    for chosen in [{}, {"runtime_tools": ["recall"]}, {"runtime_tools": []}]:
        perdure("run", perdure.agent(**chosen), "Go.")

    everything = ["complete_step", "pin", "plan_steps", "recall", "set_variables"]
    assert [request.tools for request in model.requests] == [everything, ["recall"], []]
