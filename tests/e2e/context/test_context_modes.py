"""Which turns each mode keeps, how `auto` chooses, and how settings change within a session."""

from itertools import groupby, pairwise

import pytest

from harness import call, together
from harness.context import TASK, block, code, filler, pages_in, reader, reads, size, without_refs

MODES = ["auto", "full", "hybrid", "retrieval", "sliding", "stateless", "summary"]


def read_pages(perdure, model, count, words=200, window=None, **context):
    model.count = size
    model.replies(*reads(perdure, count, words), "Done.")
    agent = reader(perdure, window, context=context)
    perdure.run(agent, TASK)
    model.always("Noted.")
    return agent


def modes_taken(perdure):
    return [mode for mode, _ in groupby(account["mode"] for account in perdure.accounts())]


def test_full_keeps_all_until_the_window_forces_a_fold(perdure, model):
    read_pages(perdure, model, 40, window=8000, mode="full")

    assert pages_in(model.requests[20]) == list(range(1, 21))
    assert 1 not in pages_in(model.requests[-1])
    assert max(map(size, model.requests)) <= 6000


def test_sliding_keeps_the_newest_turns_that_fit_its_count(perdure, model):
    read_pages(perdure, model, 10, mode="sliding", recent_turns=3)

    assert [len(pages_in(request)) for request in model.requests] == [0, 1, 2] + [3] * 8
    assert pages_in(model.requests[-1]) == [8, 9, 10]
    assert all(TASK in request.text for request in model.requests)


def test_sliding_keeps_fewer_when_they_exceed_its_tokens(perdure, model):
    read_pages(perdure, model, 15, mode="sliding", max_input_tokens=1500)

    assert max(map(size, model.requests)) <= 1500
    assert pages_in(model.requests[-1])[-1] == 15


def test_summary_keeps_eight_turns_and_folds_the_rest_in_batches(perdure, model):
    read_pages(perdure, model, 60, mode="summary")

    assert min(len(pages_in(request)) for request in model.requests[8:]) == 8
    breaks = [later for earlier, later in pairwise(model.requests) if not later.extends(earlier)]
    assert 1 <= len(breaks) <= 4
    assert "read_file" in block(model.requests[-1], "earlier")


def test_hybrid_has_five_turns_then_extracts_then_a_summary(perdure, model, writer):
    model.replies(*reads(perdure, 60), "Done.")
    perdure.run(reader(perdure, writer=writer, context={"mode": "hybrid"}), TASK)

    assert min(len(pages_in(request)) for request in model.requests[5:]) == 5
    *_, folded = (request for request in model.requests if len(pages_in(request)) == 5)
    earlier = block(folded, "earlier")
    assert f"- turn {pages_in(folded)[0] - 1}, " in earlier
    assert "- turn 1, " not in earlier
    assert "The pages were read." in earlier


def test_retrieval_has_a_short_tail_and_what_bears_on_the_input(perdure, model):
    read_pages(perdure, model, 12, words=50, mode="retrieval")

    perdure.resume(f"Quote {code(2)} for me.")

    request = model.requests[-1]
    assert pages_in(request) == [11, 12]
    assert "Here ends page 2." in block(request, "retrieved")
    assert "Here ends page 5." not in request.text
    assert request.last.endswith(f"Quote {code(2)} for me.")


def test_stateless_has_the_task_the_pins_and_the_current_message_alone(perdure, model):
    read_pages(perdure, model, 3, mode="stateless")
    assert pages_in(model.requests[-1]) == [1, 2, 3]

    perdure.resume("Say hello.", "--pin", "Be brief.")
    perdure.resume("Say goodbye.")

    text = model.requests[-1].text
    assert all(part in text for part in [TASK, "Be brief.", "Say goodbye."])
    assert not any(part in text for part in ["DOC-", "Done.", "Say hello."])


def test_auto_leaves_a_short_run_whole(perdure, model):
    read_pages(perdure, model, 12)

    assert modes_taken(perdure) == ["full"]
    assert all(later.extends(earlier) for earlier, later in pairwise(model.requests))


@pytest.mark.parametrize(("count", "words"), [(14, 5), (6, 2000)], ids=["turns", "size"])
def test_auto_turns_to_summaries_by_turns_or_by_size(perdure, model, count, words):
    read_pages(perdure, model, count, words)

    assert modes_taken(perdure) == ["full", "summary"]


def test_auto_degrades_a_step_at_a_time_and_a_fold_does_not_send_it_back(perdure, model):
    read_pages(perdure, model, 40, words=400, window=6000)

    assert modes_taken(perdure) == ["full", "summary", "hybrid"]


@pytest.mark.parametrize(("threshold", "mode"), [(25, "summary"), (30, "full")])
def test_auto_returns_only_below_four_fifths_of_a_threshold(perdure, model, threshold, mode):
    read_pages(perdure, model, 20, words=5)

    perdure.resume("Go on.", "--agent", reader(perdure, context={"full_turns": threshold}))

    assert perdure.explain()["mode"] == mode  # At 21 turns.


@pytest.mark.parametrize("question", ["What did {} say?", "{} 里写了什么"])
def test_auto_retrieves_for_a_question_and_keeps_the_prefix(perdure, model, question):
    read_pages(perdure, model, 45)
    perdure.resume(f"File {code(2)} away.")
    assert "Here ends page 2." not in model.requests[-1].text

    perdure.resume(question.format(code(2)))

    assert perdure.explain()["mode"] == "summary+retrieval"
    assert "Here ends page 2." in block(model.requests[-1], "retrieved")
    assert model.requests[-1].extends(model.requests[-2])


def test_a_question_gets_its_excerpt_however_full_the_request_is(perdure, model):
    model.count = size
    model.always("Noted.")
    agent = reader(perdure, 1536)
    perdure.run(agent, TASK)
    perdure.resume("I like dumplings best.", "--type", "chatter")
    perdure.chat(agent, *[filler(60)] * 15)
    assert "dumplings" not in model.requests[-1].text

    for turn in range(8):
        perdure.chat(agent, filler(60))
        perdure("fork", "job", "--turn", perdure.show()["turn"], "--id", f"copy-{turn}")
        perdure("resume", f"copy-{turn}", "What do I like best?")
        assert "dumplings" in block(model.requests[-1], "retrieved")


@pytest.mark.parametrize(
    ("option", "pages"), [(["--mode", "stateless"], []), (["--preset", "quick"], [5, 6])]
)
def test_an_override_lasts_for_one_message(perdure, model, option, pages):
    read_pages(perdure, model, 6)

    perdure.resume("A side question.", *option)
    assert pages_in(model.requests[-1]) == pages
    assert perdure.explain()["reason"] == "the message asks for it"

    perdure.resume("Back to work.")
    assert pages_in(model.requests[-1]) == [1, 2, 3, 4, 5, 6]
    assert "A side question." in model.requests[-1].text


def test_one_message_can_ask_for_all_that_was_folded(perdure, model):
    agent = read_pages(perdure, model, 6, mode="sliding", recent_turns=2)

    perdure.chat(agent, "/mode full", "Look at all.", "Go on.", "/preset deep", "Dig.")

    assert [pages_in(request) for request in model.requests[-3:-1]] == [[1, 2, 3, 4, 5, 6], []]
    assert perdure.explain()["mode"] == "retrieval"


def test_the_file_changes_presets_adds_its_own_and_chooses_one(perdure, model):
    presets = {"quick": {"recent_turns": 2}, "tiny": {"mode": "full", "max_input_tokens": 900}}
    read_pages(perdure, model, 6, preset="quick", presets=presets)
    assert pages_in(model.requests[-1]) == [5, 6]
    assert perdure.explain()["budget"] == 4000

    perdure.resume("Briefly.", "--preset", "tiny")

    account = perdure.explain()
    assert (account["mode"], account["versions"]["preset"]) == ("full", "tiny")
    assert size(model.requests[-1]) <= account["budget"] == 900


@pytest.mark.parametrize(
    ("option", "known"), [("--mode", "sliding"), ("--preset", "[context.presets.")]
)
def test_an_unknown_override_is_refused_and_leaves_no_trace(perdure, model, option, known):
    read_pages(perdure, model, 1)

    assert known in perdure.resume("Go on.", option, "nonsense", status=2).err
    assert perdure.show()["status"] == "done"


def test_a_file_edited_during_a_request_takes_effect_at_the_next_turn(perdure, model, gate):
    *first, held = reads(perdure, 5)
    model.replies(*first, gate.before(held), "Done.")
    run = perdure.start(reader(perdure), TASK)
    gate.wait()

    reader(perdure, context={"mode": "sliding", "recent_turns": 2}, role={"template": "Anew."})
    gate.open()
    run.finish()

    assert [pages_in(request) for request in model.requests[-2:]] == [[1, 2, 3, 4], [4, 5]]
    assert model.requests[-1].messages[0]["content"] == "Anew."
    assert perdure.events("folded")[-1]["reason"] == "the agent changed"
    assert perdure("explain", "job", "--turn", 5, "--request").data == model.requests[4].body


def test_a_broken_edit_leaves_the_run_with_the_agent_that_it_had(perdure, model, gate):
    model.replies(gate.before(*reads(perdure, 1)), "Done.")
    run = perdure.start(reader(perdure), TASK)
    gate.wait()

    reader(perdure, context={"mode": "nonsense"})
    gate.open()

    assert "goes on with the agent that it had" in run.finish().err


def test_another_agent_file_chooses_again_from_the_whole_history(perdure, model):
    read_pages(perdure, model, 6, mode="sliding", recent_turns=2)

    perdure.resume("Go on.", "--agent", reader(perdure, context={"mode": "full"}))

    assert pages_in(model.requests[-1]) == [1, 2, 3, 4, 5, 6]
    assert not block(model.requests[-1], "identifiers")


@pytest.mark.parametrize("window", [1500, 4000])
@pytest.mark.parametrize("mode", MODES)
def test_a_long_turn_folds_in_whole_batches_of_calls(perdure, model, mode, window):
    calls = reads(perdure, 45, words=100)
    model.count = size
    model.replies(*(together(calls[i : i + 3]) for i in range(0, 45, 3)), "Done.")

    perdure.run(reader(perdure, window, context={"mode": mode}), TASK)

    # The server has checked that each call has its result.
    assert all(len(request.results) % 3 == 0 for request in model.requests)
    assert 3 <= len(model.requests[-1].results) < 45
    assert max(map(size, model.requests)) <= window * 3 / 4


@pytest.mark.parametrize("mode", ["auto", "retrieval", "sliding"])
def test_restarts_across_folds_change_no_request(perdure, elsewhere, model, mode):
    sent = []
    for machine, turns in [(perdure, 100), (elsewhere, 3)]:
        model.count = size
        model.requests = []
        model.replies(call("pin", text=filler(5)), *reads(machine, 22), "Done.")
        keys = {"context": {"mode": mode}, "limits": {"turns": turns}, "runtime_tools": ["pin"]}
        result = machine.run(reader(machine, 3000, **keys), TASK, status=None)
        while result.status == 3:
            result = machine.resume(status=None)
        sent.append([request.text for request in model.requests])

    assert [without_refs(text) for text in sent[0]] == [without_refs(text) for text in sent[1]]
    for turn in [9, 17, 24]:
        request = elsewhere("explain", "job", "--turn", turn, "--request")
        assert request.data == model.requests[turn - 1].body
