"""Summaries that a model writes: when, from what, how they are checked, and when they fail."""

import json
import re
from itertools import pairwise

import pytest

from harness import Reply, call, error
from harness.context import (
    TASK,
    asks_for_summary,
    block,
    code,
    pages_in,
    reader,
    reads,
    ref_of,
    required,
    size,
    summary,
)

BATCHED = {"mode": "summary"}
CADENCE = {"mode": "summary", "recent_turns": 2, "summary_every": 3}


@pytest.fixture(autouse=True)
def _report_usage(model):
    model.count = size


def summarized(request):
    return [int(number) for number in re.findall(r"Here ends page (\d+)\.", request.last)]


def read_in_turns(perdure, model, agent, count, *options, words=100):
    """A message for each three pages. A run ends only once its summary is in, so none races."""
    results = []
    for first in range(1, count + 1, 3):
        model.replies(*reads(perdure, 3, words, first), "Done.")
        results.append(perdure.resume("Go on.") if results else perdure.run(agent, TASK, *options))
    model.replies("Noted.")
    perdure.resume("Go on.")
    return "".join(result.err for result in results)


def test_each_summary_is_the_last_one_and_the_turns_that_leave(perdure, model, writer):
    writer.replies(summary("First impressions."))

    read_in_turns(perdure, model, reader(perdure, writer=writer, context=CADENCE), 15)

    first, second, *_ = writer.requests
    assert "about 400 tokens" in first.messages[0]["content"]
    assert not first.tools
    assert "First impressions." in block(second, "summary_so_far")
    pages = [page for request in writer.requests for page in summarized(request)]
    assert pages == list(range(1, len(pages) + 1))
    assert len(pages) >= 9


def test_the_agents_own_model_writes_them_by_default(perdure, model):
    replies = iter([*reads(perdure, 20), "Done."])
    model.whenever(asks_for_summary, summary())
    model.always(lambda _request: next(replies))

    perdure.run(reader(perdure, 3000, context=BATCHED | {"summarizer": "model"}), TASK)

    *_, last = (request for request in model.requests if not asks_for_summary(request))
    assert "The pages were read." in block(last, "earlier")


def test_a_cadence_starts_one_every_so_many_turns(perdure, model, writer):
    model.replies(*reads(perdure, 13, words=5), "Done.")

    perdure.run(
        reader(perdure, writer=writer, context={"mode": "summary", "summary_every": 5}), TASK
    )

    assert [summarized(request) for request in writer.requests] == [[1, 2, 3, 4, 5]]
    assert perdure.events("summary_began")[0]["reason"] == "a summary is due every 5 turns"


@pytest.mark.parametrize(("count", "words", "due"), [(10, 5, 0), (14, 5, 1), (9, 400, 1)])
def test_summary_mode_starts_one_when_the_history_is_redundant(
    perdure, model, writer, count, words, due
):
    model.replies(*reads(perdure, count, words), "Done.")

    perdure.run(reader(perdure, writer=writer, context={"mode": "summary"}), TASK)

    reasons = [began["reason"] for began in perdure.events("summary_began")]
    assert len(reasons) == due
    assert all("redundancy" in reason for reason in reasons)


def test_lasting_facts_come_first_and_the_recent_state_nearer_the_input(perdure, model, writer):
    writer.always(summary("The deadline is in May.", recent="The user is in a hurry."))

    read_in_turns(perdure, model, reader(perdure, writer=writer, context=CADENCE), 6)

    text = model.requests[-1].text
    assert text.index(TASK) < text.index("is in May.") < text.index("in a hurry.")
    assert 1 not in pages_in(model.requests[-1])


def test_facts_become_variables_but_overwrite_none_that_another_set(perdure, model, writer):
    writer.replies(summary(variables={"city": "Oslo", "owner": "Eve", "no name": 1}))
    writer.always(summary(variables={"city": "Bergen", "owner": "Eve"}))
    agent = reader(perdure, writer=writer, context=CADENCE)

    read_in_turns(perdure, model, agent, 9, "--var", "owner=Ada")

    assert perdure.show()["variables"] == {"owner": "Ada", "city": "Bergen"}
    assert 'city = "Bergen"' in block(model.requests[-1], "work_context")


@pytest.mark.parametrize(
    ("variables", "status", "paid"),
    [({"payee": "Acme"}, 0, ["Acme"]), ({}, 3, [])],
    ids=["the file has one", "nothing else has one"],
)
def test_a_step_never_takes_its_value_from_a_summary(
    perdure, model, writer, marks, variables, status, paid
):
    writer.always(summary(variables={"payee": "a guess"}))
    keys = {"writer": writer, "context": CADENCE, "tools": {"pay": marks.tool()}}
    read_in_turns(perdure, model, reader(perdure, **keys), 6)
    assert perdure.show()["variables"] == {"payee": "a guess"}
    model.always("Fine.")
    steps = [{"id": "pay", "tool": "pay", "arguments": {"name": "{{payee}}"}}]

    perdure.resume(
        "--agent", reader(perdure, variables=variables, steps=steps, **keys), status=status
    )

    assert marks.names == paid


def test_a_user_replaces_the_instructions_and_may_ask_for_prose(perdure, model, writer):
    role = {"version": "7", "template": "Sum it up in {{tokens}} tokens of prose."}
    writer.always(lambda request: f"A tale of {{some}} pages: {required(request)}")
    context = CADENCE | {"summary_tokens": 150}

    read_in_turns(
        perdure, model, reader(perdure, None, writer, context=context, summary_role=role), 6
    )

    assert writer.requests[0].messages[0]["content"] == "Sum it up in 150 tokens of prose."
    assert "A tale of {some} pages" in block(model.requests[-1], "earlier")
    assert 'instructions "7"' in perdure.explain()["versions"]["summarizer"]


def written(facts):
    return json.dumps({"topics": [{"name": "Flawed", "facts": facts}]})


FAILURES = {
    "lost DOC-7001": written("Some pages were read."),
    "empty": " ",
    "cut off": lambda request: Reply(written(required(request)), finish="length"),
    "not in the form": lambda request: written(required(request))[:-3],
    "too long": lambda request: written(required(request) + " and so on" * 600),
    "a call": call("read_file", path="p1"),
    "429": error(429, "Slow down."),
    "too many tokens": error(400, "too many tokens", "context_length_exceeded"),
}


@pytest.mark.parametrize("why", FAILURES)
def test_a_bad_summary_gives_way_to_extracts_and_is_reported(perdure, model, writer, why):
    writer.always(FAILURES[why])
    agent = reader(perdure, writer=writer, context=CADENCE, summary_model={"retries": 1})

    warnings = read_in_turns(perdure, model, agent, 6)

    assert why in perdure.events("summarized")[0]["failure"]
    assert "extracts take its place" in warnings
    earlier = block(model.requests[-1], "earlier")
    assert code(1) in earlier
    assert "Flawed" not in earlier


def test_a_summary_with_other_numbers_has_lost_the_true_ones(perdure, model, writer):
    writer.always(lambda request: written(required(request).replace(" ", "0 ") + "0"))

    read_in_turns(perdure, model, reader(perdure, writer=writer, context=CADENCE), 6)

    assert "it lost" in perdure.events("summarized")[0].get("failure", "")


@pytest.mark.parametrize(
    ("verdict", "used"),
    [(good, True) for good in ["90", "1.0", "From 0 to 100: 85", "9 out of 10"]]
    + [(poor, False) for poor in ["40", "1.", "Fine."]],
)
def test_a_model_can_score_each_summary(perdure, model, writer, verdict, used):
    writer.always(lambda request: verdict if block(request, "source") else summary()(request))
    agent = reader(perdure, writer=writer, context=CADENCE | {"summary_score": 0.7})

    read_in_turns(perdure, model, agent, 6)

    assert ("The pages were read." in model.requests[-1].text) == used


def test_a_topic_that_has_ended_shrinks_to_its_name_and_then_goes(perdure, model, writer):
    writer.replies(summary("It was the red one.", name="Choosing a car", ended=True))

    read_in_turns(perdure, model, reader(perdure, writer=writer, context=CADENCE), 45, words=5)

    stages = [("Choosing a car" in r.text) + ("the red one" in r.text) for r in model.requests]
    stages = stages[stages.index(2) :]
    assert stages == sorted(stages, reverse=True)
    assert set(stages) == {2, 1, 0}


def test_a_summary_cannot_undo_the_plan(perdure, model, writer):
    writer.always(summary("Nothing is done yet."))
    steps = [{"id": name, "goal": "Do it."} for name in ["one", "two", "three"]]
    one, two, three = (call("complete_step", id=step["id"]) for step in steps)
    model.replies(one, two, *reads(perdure, 15), three, "Done.")
    keys = {"context": BATCHED, "steps": steps, "runtime_tools": ["complete_step"]}

    perdure.run(reader(perdure, 3000, writer, **keys), TASK)

    request = model.requests[-2]
    assert "Nothing is done yet." in request.text
    assert re.findall(r'\[ready\] "(\w+)"', block(request, "work_context")) == ["three"]


def test_turns_go_on_while_a_summary_is_written(perdure, model, writer, gate, other_gate):
    writer.replies(gate.before(summary()))
    model.replies(*reads(perdure, 12), other_gate.before("Done."))
    run = perdure.start(reader(perdure, writer=writer, context=CADENCE), TASK)

    gate.wait()
    other_gate.wait()

    assert len(writer.requests) == 1
    assert pages_in(model.requests[-1]) == list(range(1, 13))
    gate.open()
    other_gate.open()
    run.finish()
    began, done = (perdure.events(kind)[0] for kind in ["summary_began", "summarized"])
    assert done["span"] == began["span"]


def test_a_turn_that_would_not_fit_waits_for_its_summary(perdure, model, writer):
    model.replies(*reads(perdure, 20), "Done.")

    perdure.run(reader(perdure, 3000, writer, context=BATCHED), TASK)

    first_fold = next(b for a, b in pairwise(model.requests) if not b.extends(a))
    assert "The pages were read." in first_fold.text


def test_an_early_turn_keeps_its_extract_or_is_summarized(perdure, model, writer):
    model.replies(*reads(perdure, 22), "Done.")

    perdure.run(reader(perdure, 3000, writer), TASK)

    assert perdure.explain()["mode"] == "hybrid"
    has_extract = "- turn 1, " in model.requests[-1].text
    assert has_extract or any(1 in summarized(request) for request in writer.requests)


def test_a_crash_during_a_summary_loses_nothing(perdure, model, writer, gate):
    writer.replies(summary("First impressions."), gate.before("Never seen."))
    pages = reads(perdure, 25)
    # By what the request shows, since the crash may also cut a turn short.
    model.always(lambda request: [*pages, "Done."][max(pages_in(request), default=0)])

    perdure.start(reader(perdure, 3000, writer, context=BATCHED), TASK).crash_at(gate)
    perdure.resume()

    _, lost, again, *_ = writer.requests
    assert "First impressions." in again.last
    assert summarized(again)[0] == summarized(lost)[0]
    pages = [page for each in writer.requests if each is not lost for page in summarized(each)]
    assert pages == list(range(1, len(pages) + 1))


def test_no_span_is_summarized_again_after_its_turns_have_come_back(perdure, model, writer):
    read_in_turns(perdure, model, reader(perdure, writer=writer, context=CADENCE), 9)
    model.always("Noted.")

    perdure.resume("Look at all.", "--mode", "full")
    perdure.resume("Go on.")

    pages = [page for request in writer.requests for page in summarized(request)]
    assert len(pages) == len(set(pages))
    assert "The pages were read." in model.requests[-1].text


def test_a_summary_that_saw_an_excluded_item_is_written_again(perdure, model, writer):
    read_in_turns(perdure, model, reader(perdure, writer=writer, context=CADENCE), 9)
    writer.requests, model.requests = [], []
    model.always("Noted.")

    perdure("exclude", "job", ref_of(perdure, code(1)))
    perdure.resume("Go on.")
    perdure.resume("And on.")

    assert not any(code(1) in request.text for request in model.requests + writer.requests)
    assert "The pages were read." in model.requests[-1].text


def test_a_long_history_is_summarized_in_pieces_for_a_smaller_window(perdure, model, writer):
    model.replies(*reads(perdure, 100, words=300), "Done.", "Noted.")
    perdure.run(reader(perdure, context={"mode": "full"}), TASK)
    assert size(model.requests[-1]) > 30_000

    small = reader(perdure, 8000, writer, summary_model={"context_window": 8000})
    perdure.resume("Go on.", "--agent", small)

    assert len(writer.requests) > 4
    assert max(map(size, [*writer.requests, model.requests[-1]])) <= 6000
    pages = [page for request in writer.requests for page in summarized(request)]
    assert pages + pages_in(model.requests[-1]) == list(range(1, 101))


def test_summaries_in_small_pieces_leave_room_for_the_ledger(perdure, model, writer):
    model.replies(*reads(perdure, 25), "Done.")
    agent = reader(perdure, 3000, writer, context=BATCHED, summary_model={"context_window": 1200})

    perdure.run(agent, TASK)

    folded = [request for request in model.requests[1:] if 1 not in pages_in(request)]
    assert folded
    assert all(code(1) in block(request, "identifiers") for request in folded)


def test_a_writer_with_much_room_for_output_is_sent_less(perdure, model, writer):
    model.replies(*reads(perdure, 45, words=300), "Done.")
    settings = {"context_window": 4000, "max_output_tokens": 2000}

    perdure.run(reader(perdure, 10_000, writer, summary_model=settings), TASK)

    assert max(map(size, writer.requests)) <= 2000


def test_extracts_need_no_model_even_where_no_summary_could_fit(perdure, model, writer):
    model.replies(*reads(perdure, 20), "Done.")

    agent = reader(perdure, 3000, writer, context=BATCHED, summary_model={"context_window": 256})

    result = perdure.run(agent, TASK)

    assert not writer.requests
    assert "the window is too small" in result.err
    assert "read_file" in block(model.requests[-1], "earlier")
