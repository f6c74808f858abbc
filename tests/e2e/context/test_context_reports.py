"""`explain` and `tune`."""

import json

import pytest

from harness import call, error
from harness.context import TASK, code, page, pages_in, reader, reads, size


@pytest.fixture
def session(perdure, model, marks):
    """Seven turns. The last four requests hold only three turns each."""
    model.count = size
    model.replies(*reads(perdure, 6), "Done.")
    context = {"mode": "sliding", "recent_turns": 3}
    role = {"version": "4", "template": "You read."}
    perdure.run(
        reader(perdure, 8000, context=context, role=role, tools={"pay": marks.tool()}), TASK
    )


def test_the_account_says_what_a_request_held_and_why(perdure, model, session):
    account = perdure.explain("--turn", 6)

    assert (account["mode"], account["reason"]) == ("sliding", "the agent file sets it")
    assert (account["window"], account["budget"]) == (8000, 6000)
    tokens = account["tokens"]
    assert tokens["role"] + tokens["knowledge"] + tokens["history"] == tokens["total"]
    assert tokens["reported"] == size(model.requests[5])
    assert [turn["turn"] for turn in account["turns"]] == [3, 4, 5]
    assert "the mode keeps 3 turns" in account["changes"][0]
    assert account["cache"]["broke_at"] == "notes"
    assert (account["role_version"], account["versions"]["summarizer"]) == ("4", "extract")
    assert account["versions"]["retrieval"]


def test_a_request_that_extends_the_last_shares_all_of_it(perdure, model, session):
    cache = perdure.explain("--turn", 3)["cache"]

    assert cache["broke_at"] is None
    assert cache["shared_tokens"] == pytest.approx(size(model.requests[1]), rel=0.05)


def test_explain_draws_the_account_as_a_table_with_bars(perdure, session):
    lines = perdure("explain", "job").out.splitlines()

    assert "in mode sliding" in lines[0]
    for zone in ["role", "knowledge", "history", "cached"]:
        assert any(line.split()[:1] == [zone] and "█" in line for line in lines)


def test_the_account_names_what_was_retrieved(perdure, model, session):
    model.replies("Noted.")

    perdure.resume(f"Quote {code(1)}.", "--mode", "retrieval")

    assert any("of turn 1 (score" in change for change in perdure.explain()["changes"])


def test_a_request_is_asked_again_without_some_turns_and_nothing_runs(
    perdure, model, marks, session
):
    log = perdure("log", "job").out
    model.replies(call("pay", name="invoice-17"))

    shown = perdure("explain", "job", "--turn", 6, "--without", "3-4", "--ask").out

    assert pages_in(model.requests[-1]) == [5]
    assert shown.index("p6") < shown.index("invoice-17")
    assert (marks.names, perdure("log", "job").out) == ([], log)
    request = perdure("explain", "job", "--turn", 6, "--without", "3,4", "--request")
    assert request.data == model.requests[-1].body


def test_asking_again_with_all_turns_sends_the_same_bytes(perdure, model, session):
    model.replies("Other words.")

    replies = perdure.explain("--ask")

    assert model.requests[-1].body == model.requests[-2].body
    assert (replies["then"]["text"], replies["now"]["text"]) == ("Done.", "Other words.")


def test_leaving_out_a_turn_takes_the_message_that_it_answered(perdure, model):
    model.always("Noted.")
    perdure.chat(reader(perdure), TASK, "The sky is green.", "Go on.", "Its colour?")

    request = perdure("explain", "job", "--without", 2, "--request").out

    assert "green" not in request
    assert all(text in request for text in [TASK, "Go on.", "Its colour?"])


@pytest.mark.parametrize("turns", ["1", "1,5", "99", "5-3", "x", "0"])
def test_turns_that_the_request_does_not_hold_are_refused(perdure, session, turns):
    perdure("explain", "job", "--without", turns, "--ask", status=2)


def test_a_failure_to_ask_again_is_reported(perdure, model, session):
    model.replies(error(400, "No such model."))

    assert "No such model." in perdure("explain", "job", "--ask", status=1).err


def test_an_untrusted_session_is_not_sent_anywhere(perdure, elsewhere, model, session):
    elsewhere("import", perdure.export())

    assert "not trusted" in elsewhere("explain", "job", "--ask", status=2).err
    assert len(model.requests) == 7


def transcript(perdure, turns):
    """From turn 31 on, each call uses the code that was read 30 turns before."""
    messages = [{"role": "system", "content": "You read."}, {"role": "user", "content": TASK}]
    for turn in range(1, turns + 1):
        [made] = call("read", after=code(turn - 30) if turn > 30 else "").calls
        made["id"] = f"c{turn}"
        messages.append({"role": "assistant", "content": None, "tool_calls": [made]})
        messages.append({"role": "tool", "tool_call_id": f"c{turn}", "content": page(turn, 400)})
    return perdure.write(f"{turns}.json", json.dumps({"messages": messages}))


def by_mode(report):
    return {row["mode"]: row for row in report["modes"]}


def test_tune_compares_every_mode_and_suggests_thresholds(perdure):
    report = perdure.json("tune", transcript(perdure, 90), transcript(perdure, 10))

    modes = by_mode(report)
    assert len(modes) == 7
    assert (report["conversations"], report["calls"]) == (2, 100)
    assert [modes["full"][key] for key in ["tokens", "cost", "blind_percent"]] == [1, 1, 0]
    assert modes["auto"]["tokens"] < modes["auto"]["cost"] == modes["auto"]["with_summaries"] < 1
    assert modes["summary"]["cost"] < modes["summary"]["with_summaries"]
    assert {"size": "turns", "p50": 10, "p90": 90} in report["sizes"]
    assert not perdure.store.exists()


def test_tune_counts_blind_calls_under_an_agent_files_settings(perdure):
    agent = reader(perdure, context={"ledger_tokens": 0})

    report = perdure.json("tune", transcript(perdure, 40), "--agent", agent)

    assert by_mode(report)["sliding"]["blind_percent"] == 25


def test_what_tune_suggests_is_a_valid_agent_file(perdure, model):
    shown = perdure("tune", transcript(perdure, 40), "--window", 8000).out
    agent = perdure.agent()
    agent.write_text(agent.read_text() + shown[shown.index("[context]") :])
    model.replies("Done.")

    perdure.run(agent, TASK)


def test_tune_replays_a_stored_session_without_a_model(perdure, model, session):
    report = perdure.json("tune", "job")

    assert (report["calls"], len(model.requests)) == (6, 7)
    assert by_mode(report)["auto"]["cost"] == 1


def test_tune_replays_a_session_with_steps_and_an_open_call(perdure, model, marks):
    tools = {"pay": marks.tool(approval=True), "look": marks.tool()}
    steps = [{"id": "auto", "goal": "Look.", "tool": "look"}, {"id": "one", "goal": "Do it."}]
    model.replies(call("nonsense", "{"), "Hm.", call("complete_step", id="one"), call("pay"))
    perdure.run(perdure.agent(tools=tools, steps=steps), TASK, status=3)

    assert perdure.json("tune", "job")["calls"] == 3


ODD_TRANSCRIPTS = {
    "replies alone": '[{"role": "assistant", "content": "a"}, {"role": "assistant"}]',
    "an empty message": '[{"role": "user", "content": ""}, {"role": "assistant", "content": "a"}]',
}


@pytest.mark.parametrize("text", ODD_TRANSCRIPTS.values(), ids=ODD_TRANSCRIPTS)
def test_an_odd_transcript_is_replayed(perdure, text):
    assert perdure.json("tune", perdure.write("odd.json", text))["conversations"] == 1


LATE_RESULT = [
    {"role": "assistant", "tool_calls": call("t").calls * 2},
    {"role": "user", "content": "Well?"},
    {"role": "tool", "tool_call_id": "call_0", "content": "y"},
]
BAD_TRANSCRIPTS = {
    "not JSON": "hello",
    "holds no conversation": "[]",
    "message 1: it is a result": '[{"role": "tool", "tool_call_id": "x", "content": "y"}]',
    "message 3: it is a result": json.dumps(LATE_RESULT),
}


@pytest.mark.parametrize("reason", BAD_TRANSCRIPTS)
def test_a_bad_transcript_is_refused_by_name(perdure, reason):
    refusal = perdure("tune", perdure.write("bad.json", BAD_TRANSCRIPTS[reason]), status=2).err

    assert "bad.json" in refusal
    assert reason in refusal
