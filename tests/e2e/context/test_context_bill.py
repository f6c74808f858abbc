"""When a fold or a summary pays: by the model's prices, and by what its provider has cached."""

from itertools import pairwise

import pytest

from harness import call
from harness.clock import Clock
from harness.context import (
    SHORT,
    TASK,
    asks_for_summary,
    block,
    code,
    filler,
    pages_in,
    reader,
    reads,
    ref_of,
    size,
    summary,
    tokens,
)

OWN = {"summarizer": "model"}  # With no [summary_model], the agent's model writes them.
MINUTE = 60


@pytest.fixture(autouse=True)
def _report_usage(model):
    model.count = size


def turns_of(model):
    return [request for request in model.requests if not asks_for_summary(request)]


def first_fold(model):
    """The number of the first turn that lacks the first page."""
    turns = enumerate(turns_of(model)[1:], 2)
    return next((turn for turn, request in turns if 1 not in pages_in(request)), None)


@pytest.mark.parametrize(
    ("prices", "turns"),
    [
        ({"input": 2, "output": 10}, range(14, 16)),
        ({"input": 2, "cached": 1, "output": 10}, range(14, 18)),
        ({"input": 2, "cached": 0.2, "cache_write": 2.5, "output": 10}, range(23, 28)),
        ({"input": 0, "output": 0}, range(23, 28)),
        ({"input": 2, "cached": 0.1, "cache_write": 2.5, "output": 10}, range(29, 35)),
        ({"input": 2, "cached": 0.2, "cache_write": 4, "output": 10}, range(27, 32)),
    ],
    ids=["no discount", "half", "a tenth", "free", "a twentieth", "a dear write"],
)
def test_the_less_a_read_costs_beside_a_write_the_later_the_fold(perdure, model, prices, turns):
    model.replies(*reads(perdure, 35, words=300), "Done.")

    perdure.run(reader(perdure, model={"prices": prices}), TASK)

    assert first_fold(model) in turns
    assert all(len(pages_in(request)) >= 8 for request in model.requests[8:])


@pytest.mark.parametrize(
    ("minutes", "settings", "is_cold"),
    [
        (4, {}, False),
        (10, {}, True),
        (10, {"cache_lifetime": "30m"}, False),
        (10, {"extra": {"prompt_cache_retention": "24h"}}, False),
        (40, {"cache_lifetime": "30m"}, True),
    ],
)
def test_a_fold_is_taken_once_the_cache_has_gone_cold(perdure, model, minutes, settings, is_cold):
    clock = Clock(perdure)
    model.replies(*reads(perdure, 14, words=300), "Done.", "Noted.")
    perdure.run(reader(perdure, model=settings, context=OWN), TASK)

    clock.jump(minutes * MINUTE)
    perdure.resume("Go on.")

    assert pages_in(model.requests[-1]) == list(range(8 if is_cold else 1, 15))
    assert ("cache is cold" in str(perdure.explain()["changes"])) == is_cold
    assert (perdure.accounts()[-1].get("cached", 0) == 0) == is_cold


def test_a_fold_is_taken_on_a_move_to_another_model(perdure, model):
    model.replies(*reads(perdure, 14, words=300), "Done.", "Noted.")
    perdure.run(reader(perdure, context=OWN), TASK)

    perdure.resume("Go on.", "--agent", reader(perdure, model={"name": "other"}, context=OWN))

    assert pages_in(model.requests[-1]) == list(range(8, 15))


def test_a_mode_that_needs_a_summary_waits_for_it_if_the_cache_is_cold(perdure, model, writer):
    clock = Clock(perdure)
    model.replies(*reads(perdure, 5, words=2500), "Done.", "Noted.")
    writer.replies(summary("First impressions."))
    perdure.run(reader(perdure, writer=writer, context={"mode": "full"}), TASK)

    clock.jump(10 * MINUTE)
    context = {"mode": "summary", "recent_turns": 2}
    perdure.resume("Go on.", "--agent", reader(perdure, writer=writer, context=context))

    assert pages_in(model.requests[-1]) == [5]
    assert "First impressions." in block(model.requests[-1], "earlier")


def test_no_summary_is_written_while_extracts_and_the_ledger_will_do(perdure, model):
    model.replies(*reads(perdure, 45, words=300), "Done.")

    perdure.run(reader(perdure, context=OWN), TASK)

    assert len(turns_of(model)) == len(model.requests)
    assert all(code(number) in model.requests[-1].text for number in range(1, 46))
    assert 20 not in pages_in(model.requests[-1])


def test_a_summary_is_written_once_the_folded_turns_would_fill_a_request(perdure, model):
    model.whenever(asks_for_summary, summary("Many pages."))
    model.replies(*reads(perdure, 32, words=300), "Done.")

    perdure.run(reader(perdure, 8000, context=OWN), TASK)

    (asked,) = filter(asks_for_summary, model.requests)
    assert model.requests.index(asked) > 18
    assert "Many pages." in block(model.requests[-1], "earlier")


def test_the_ledger_takes_no_markup_for_an_identifier(perdure, model):
    (perdure.work / "page").write_text("<output>See /srv/data and AB-123.</output>")
    model.replies(call("read_file", path="page"), 'Use print("\\nTotal").', "Noted.")
    perdure.run(reader(perdure, context=SHORT), TASK)

    model.always("Noted.")
    for _ in range(2):
        perdure.resume("Go on.")

    assert block(model.requests[-1], "identifiers").splitlines()[1] == "/srv/data AB-123"


def talk(perdure, model, count, pause=lambda: None, **keys):
    """Long answers, which no extract can hold."""
    model.replies(
        *(f"Answer {number}: {filler(500)}. That was {number}." for number in range(count))
    )
    perdure.run(reader(perdure, context=OWN, **keys), TASK)
    for _ in range(count - 1):
        pause()
        perdure.resume("Go on.")


def test_a_summary_is_asked_for_at_the_end_of_the_cached_prefix(perdure, model):
    model.whenever(asks_for_summary, summary("Much was said."))

    talk(perdure, model, 33)

    (asked,) = filter(asks_for_summary, model.requests)
    before = model.requests[: model.requests.index(asked)]
    assert any(asked.extends(earlier) for earlier in before[-2:])
    assert "That was 0." in asked.text
    assert "That was 0." not in asked.last
    assert "Much was said." in block(model.requests[-1], "earlier")
    assert "That was 0." not in model.requests[-1].text


@pytest.mark.parametrize("stray", [call("read_file", path="p1"), "Answer 99."])
def test_a_model_that_goes_on_with_its_task_is_asked_again_apart(perdure, model, stray):
    model.whenever(asks_for_summary, lambda r: stray if r.tools else summary("Much was said.")(r))

    talk(perdure, model, 33)

    _, apart = filter(asks_for_summary, model.requests)
    assert "That was 0." in block(apart, "turns")
    assert "Much was said." in block(model.requests[-1], "earlier")
    assert not perdure.events("call_started")


def test_a_summary_reads_the_turns_that_free_folds_have_taken(perdure, model):
    clock = Clock(perdure)
    model.whenever(asks_for_summary, summary("Much was said."))

    talk(perdure, model, 20, pause=lambda: clock.jump(10 * MINUTE))

    assert "That was 0." in next(filter(asks_for_summary, model.requests)).last
    assert "Much was said." in block(turns_of(model)[-1], "earlier")


def test_a_summary_that_saw_a_later_item_goes_when_that_is_excluded(perdure, model):
    def write(request):
        return summary("It saw 20." if "That was 20." in request.text else "Much was said.")(
            request
        )

    model.whenever(asks_for_summary, write)
    talk(perdure, model, 33)
    assert "It saw 20." in model.requests[-1].text
    ref = ref_of(perdure, "That was 20.", "model_replied")
    assert perdure.events("summarized")[-1]["span"]["last"] < ref
    model.always("Noted.")

    perdure("exclude", "job", ref)
    perdure.resume("Go on.")

    assert "It saw 20." not in turns_of(model)[-1].text


def test_the_counts_by_zone_stay_true_through_many_folds(perdure, model):
    model.replies(*reads(perdure, 60, words=120), "Done.")
    role = {"template": filler(400)}

    perdure.run(reader(perdure, role=role, context={"mode": "sliding", "recent_turns": 3}), TASK)

    accounts = perdure.accounts()
    assert sum(not b.extends(a) for a, b in pairwise(model.requests)) > 50
    assert len({account["role"] for account in accounts[1:]}) == 1
    assert accounts[-1]["role"] == pytest.approx(size(model.requests[0]), rel=0.05)
    notes = model.requests[-1].messages[1]["content"].removeprefix(TASK)
    assert accounts[-1]["knowledge"] == pytest.approx(tokens(notes), rel=0.1)
    assert accounts[-1]["total"] == pytest.approx(size(model.requests[-1]), rel=0.03)


def test_a_server_that_reports_only_new_tokens_does_not_hide_the_history(perdure, model):
    model.count = lambda _request: 200
    model.replies(*reads(perdure, 40, words=150), "Done.")

    perdure.run(reader(perdure, 3000, context={"mode": "full"}), TASK)

    assert max(map(size, model.requests)) <= 3000


def test_a_misjudged_task_does_not_throw_the_next_counts_off(perdure, model):
    model.replies(*reads(perdure, 1, words=10), *reads(perdure, 1, words=1500, first=2), "Done.")

    perdure.run(reader(perdure), "extraordinarily uncharacteristic " * 400)

    counts = [account["total"] for account in perdure.accounts()]
    assert counts[1] == pytest.approx(size(model.requests[1]), abs=25)
    assert counts[2] == pytest.approx(size(model.requests[2]), rel=0.1)
