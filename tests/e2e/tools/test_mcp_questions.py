"""A server's form goes to a person as a question, and its call outlives the wait."""

import json
import os

import pytest

from harness import call, together
from harness.clients.chat import NAMED, ids, post_chat, reply_in, user
from harness.gate import await_exit
from harness.mcp.mcp_core import LEGACY, MODERN, form, tool
from harness.mcp.servers import HttpMcp, Mcp
from harness.served import JOB, Served
from harness.terminal import Terminal

SURE = form("Pay 17?", ["sure"], sure={"type": "boolean"})
YES = {"action": "accept", "content": {"sure": True}}


def agent_for(perdure, server, **keys):
    return perdure.agent(runtime_tools=[], mcp={"s": server.entry | keys})


def pay(ask=SURE, **orders):
    return call("s__act", mark="reserved", ask=ask, then_mark="paid", **orders)


def answer(perdure, text: str, status: int = 0):
    [waiting] = perdure.waiting()
    perdure("answer", "job", waiting, text)
    return perdure.resume(status=status)


def settle(perdure, verdict: str):
    [doubt] = perdure.show()["unknown"]
    perdure("settle", "job", doubt["call"], verdict)


def test_the_call_goes_on_in_another_process_with_the_answer(perdure, model, any_mcp):
    model.replies(pay(), "Done.")

    perdure.run(agent_for(perdure, any_mcp, effect="idempotent"), "Go.", status=3)
    [question] = perdure.show()["waiting"]
    assert question["question"]
    assert question["reason"].startswith("The MCP server s asks: Pay 17?\n- sure: yes or no\n")
    assert "answer.sure" in perdure("answer", "job", question["call"], "perhaps", status=2).err
    assert any_mcp.notes("marks") == ["reserved"]
    answer(perdure, "yes")

    assert json.loads(model.requests[1].last) == YES
    # Only a modern server can take up a call whose connection is gone.
    assert any_mcp.notes("marks") == ["reserved"] * (1 if any_mcp.modern else 2) + ["paid"]


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_a_forgotten_call_is_in_doubt_and_an_approved_repeat_gets_its_answer(
    perdure, model, tmp_path, revision
):
    mcp = Mcp(tmp_path / "server", revision, forgetful=True)
    model.replies(pay(), pay(), "Done.")
    perdure.run(agent_for(perdure, mcp), "Go.", status=3)

    answer(perdure, "yes", status=3)
    assert (len(perdure.show()["unknown"]), mcp.notes("marks")) == (1, ["reserved"])
    perdure("approve", "job", *perdure.waiting())
    perdure.resume(status=3)

    assert json.loads(model.requests[2].last) == YES
    assert mcp.notes("marks") == ["reserved", "reserved", "paid"]


def test_a_forgotten_step_gets_its_answer_once_it_is_settled(perdure, stdio_mcp):
    step = {"id": "a", "tool": "s__act", "arguments": {"ask": SURE, "then_mark": "paid"}}
    perdure.run(perdure.workflow(mcp={"s": stdio_mcp.entry}, steps=[step]), status=3)
    answer(perdure, "yes", status=3)
    assert len(stdio_mcp.received("tools/call")) == 1

    settle(perdure, "--not-happened")
    perdure.resume()

    assert stdio_mcp.notes("marks") == ["paid"]


def test_a_step_waits_while_a_like_one_is_half_done(perdure, tmp_path):
    mcp = Mcp(tmp_path / "server", MODERN)
    arguments = {"mark": "reserved", "ask": SURE, "then_mark": "paid"}
    steps = [{"id": name, "tool": "s__act", "arguments": arguments} for name in "ab"]
    server = mcp.entry | {"tools": {"act": {"key": ["mark"]}}}
    mcp.offer(tool("act", inputSchema={"type": "object", "properties": {"mark": {}}}))
    perdure.run(perdure.workflow(mcp={"s": server}, steps=steps), status=3)

    answer(perdure, "yes")

    assert mcp.notes("marks") == ["reserved", "paid"]


@pytest.mark.parametrize(
    ("verdict", "later"), [("--happened", pay()), ("--not-happened", pay(to="another"))]
)
def test_an_answer_serves_no_other_call(perdure, model, stdio_mcp, verdict, later):
    model.replies(pay(), "I cannot tell.", "I see.", later)
    perdure.run(agent_for(perdure, stdio_mcp), "Go.", status=3)
    answer(perdure, "yes", status=3)
    settle(perdure, verdict)
    perdure.resume()

    assert "Pay 17?" in perdure.resume("Pay another.", status=3).err
    assert "paid" not in stdio_mcp.notes("marks")


def test_a_half_done_call_that_cannot_be_taken_up_is_in_doubt(perdure, model, tmp_path):
    with HttpMcp(tmp_path / "server", MODERN) as mcp:
        model.replies(pay(), "Done.")
        terminal = Terminal(perdure, "run", agent_for(perdure, mcp), "Go.", "--id", "job")
        terminal.expect("Your answer")
    terminal.type("yes\n")

    terminal.expect("Done.")
    assert model.requests[1].last.startswith("Outcome unknown")


def test_a_denial_declines_and_never_makes_the_call_again(perdure, model, any_mcp):
    model.replies(pay(), "Done.")
    perdure.run(agent_for(perdure, any_mcp), "Go.", status=3)

    perdure("deny", "job", *perdure.waiting(), "--reason", "Too much.")
    perdure.resume()

    assert any_mcp.notes("marks") == ["reserved"]
    assert "A person declined the server's question. Too much." in model.requests[1].last
    assert ('"decline"' in model.requests[1].last) == any_mcp.modern


def test_a_question_is_declined_at_its_deadline(perdure, model, stdio_mcp, clock):
    model.replies(pay(), "Done.")
    perdure.run(agent_for(perdure, stdio_mcp, approval_deadline="1h"), "Go.", status=3)
    clock.jump(3600)

    perdure.resume()

    assert (stdio_mcp.notes("marks"), "deadline" in model.requests[1].last) == (["reserved"], True)


def test_at_a_terminal_the_call_goes_on_where_it_was(perdure, model, any_mcp):
    model.replies(pay([SURE, form("Which day?", day={"type": "integer"})]), "Done.")

    terminal = Terminal(perdure, "run", agent_for(perdure, any_mcp), "Go.")
    for shown, typed in [("Pay 17?", "y"), ("Which day?", "soon"), ("does not fit", "3")]:
        terminal.expect(shown)
        terminal.expect("Your answer")
        terminal.type(typed + "\n")
    terminal.finish()

    assert any_mcp.notes("marks") == ["reserved", "paid"]
    assert '{"day": 3}' in model.requests[1].last


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_a_served_session_keeps_its_server_for_the_answer(perdure, model, tmp_path, revision):
    mcp = Mcp(tmp_path / "server", revision, forgetful=True)
    model.replies(pay(), "Done.")
    server = Served(perdure, agent_for(perdure, mcp))
    server.start()

    [question] = server.await_stop()["waiting"]
    path = f"{JOB}/calls/{question['call']}/answer"
    assert server.request("POST", path, {"text": '{"sure": 3}'}).status == 400
    server.post(path, text='{"sure": true}')

    assert server.await_stop()["status"] == "done"
    assert mcp.notes("marks") == ["reserved", "paid"]
    assert len(mcp.notes("processes")) == 1


def test_a_kept_server_gives_way_to_another_owner(perdure, model, stdio_mcp):
    model.replies(pay(), "Done.")
    server = Served(perdure, agent_for(perdure, stdio_mcp, effect="idempotent"))
    server.start()
    server.await_stop()

    perdure.resume("yes")

    await_exit(stdio_mcp.notes("processes")[0])
    assert stdio_mcp.notes("marks").count("paid") == 1


@pytest.mark.parametrize("named", [NAMED, None])
def test_a_chat_client_is_asked_until_its_answer_fits(perdure, model, stdio_mcp, named):
    model.replies(pay(), "Done.")
    server = Served(perdure, agent_for(perdure, stdio_mcp))
    history = [user("Go.")]

    for shown, said in [("Pay 17?", "perhaps"), ("did not fit", "yes")]:
        reply = reply_in(post_chat(server, *history, headers=named))
        assert shown in reply["content"]
        history += [reply, user(said)]

    assert reply_in(post_chat(server, *history, headers=named))["content"] == "Done."
    assert (stdio_mcp.notes("marks"), len(ids(server))) == (["reserved", "paid"], 1)


def test_a_question_in_a_chat_leads_no_other_user_to_its_session(perdure, model, stdio_mcp):
    model.replies(pay(), "Pardon?")
    server = Served(perdure, agent_for(perdure, stdio_mcp))
    question = reply_in(post_chat(server, "Go.", user="ann"))

    assert reply_in(post_chat(server, "Go.", question, "yes", user="bob"))["content"] == "Pardon?"
    assert stdio_mcp.notes("marks") == ["reserved"]


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_an_answer_is_not_given_to_a_question_that_has_changed(perdure, model, tmp_path, revision):
    mcp = Mcp(tmp_path / "server", revision, forgetful=True)
    (mcp.folder / "price").write_text("17")
    model.replies(pay(form("Pay $?")), "Done.")
    perdure.run(agent_for(perdure, mcp, effect="idempotent"), "Go.", status=3)

    (mcp.folder / "price").write_text("170")
    assert "Pay 170?" in answer(perdure, "yes", status=3).err
    assert "paid" not in mcp.notes("marks")
    answer(perdure, "yes")

    assert mcp.notes("marks").count("paid") == 1


def test_a_check_is_asked_before_a_forgotten_call_starts_over(perdure, model, stdio_mcp):
    model.replies(pay(), "Done.")
    agent = agent_for(perdure, stdio_mcp, tools={"act": {"check": stdio_mcp.check}})
    perdure.run(agent, "Go.", status=3)

    answer(perdure, "yes")

    assert model.requests[1].last == "found the mark"
    assert stdio_mcp.notes("marks") == ["reserved"]


def test_a_crash_after_the_answer_leaves_the_call_in_doubt(perdure, model, tmp_path):
    mcp = Mcp(tmp_path / "server", MODERN)
    model.replies(pay(then_crash=True), "Done.")
    perdure.run(agent_for(perdure, mcp), "Go.", status=3)

    answer(perdure, "yes", status=3)

    assert len(perdure.show()["unknown"]) == 1
    assert mcp.notes("marks").count("paid") == 1


def test_a_cancelled_call_is_not_said_to_have_done_nothing(perdure, model, stdio_mcp):
    model.replies(pay(), "Done.")
    perdure.run(agent_for(perdure, stdio_mcp), "Go.", status=3)

    perdure("cancel", "job")
    perdure.resume("Go on.")

    assert "what it did before asking stands" in model.requests[1].results[0]
    assert stdio_mcp.notes("marks") == ["reserved"]


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_an_answer_in_a_bundle_confirms_nothing(perdure, elsewhere, model, stdio_mcp, is_forgotten):
    model.replies(pay(), pay(), "Done.")
    agent = agent_for(perdure, stdio_mcp)
    perdure.run(agent, "Go.", status=3)
    perdure("answer", "job", *perdure.waiting(), "yes")
    if is_forgotten:
        perdure.resume(status=3)
    elsewhere("import", perdure.export("--move"))

    elsewhere.resume("--agent", agent, status=3)
    assert len(elsewhere.show()["unknown"]) == 1
    elsewhere("approve", "job", *elsewhere.waiting())

    assert "Pay 17?" in elsewhere.resume(status=3).err
    assert "paid" not in stdio_mcp.notes("marks")


def test_a_form_finds_its_call_among_those_that_run_together(perdure, model, stdio_mcp):
    model.replies(
        together([call("s__look"), call("s__look", ask=SURE), call("s__look", n=1)]), "Done."
    )
    perdure.run(agent_for(perdure, stdio_mcp, effect="none"), "Go.", status=3)

    [question] = perdure.show()["waiting"]
    assert "ask" in question["arguments"]
    answer(perdure, "yes")

    assert model.requests[1].results == ["look ran", json.dumps(YES), "look ran"]


def test_a_call_that_was_refused_for_a_link_is_sent_again(perdure, model, stdio_mcp):
    model.replies(
        call("s__act", link="file:///x"), call("s__act", link="https://a.example/x"), "Done."
    )
    assert "Connect your bank." in perdure.run(agent_for(perdure, stdio_mcp), "Go.", status=3).err

    answer(perdure, "yes", status=3)  # Too early.
    (stdio_mcp.folder / "opened").touch()
    answer(perdure, "yes")

    refused, made = model.requests[2].results
    assert "no plain http or https URL" in refused
    assert made == "act ran"
    assert stdio_mcp.received("tools/call")[-1]["params"].keys() == {"name", "arguments", "_meta"}


def test_a_call_that_ends_without_its_answer_is_not_made_again(perdure, model, stdio_mcp, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    model.replies(call("s__act", mark="paid", impatient=str(pipe)), "Done.")
    server = Served(perdure, agent_for(perdure, stdio_mcp))
    server.start()
    [question] = server.await_stop()["waiting"]

    pipe.write_text("the receipt")
    server.post(f"{JOB}/calls/{question['call']}/answer", text="yes")

    assert server.await_stop()["status"] == "done"
    assert model.requests[1].last.startswith("the receipt")
    assert stdio_mcp.notes("marks") == ["paid"]


def test_a_subagents_question_is_answered_through_its_root(
    perdure, model, helper, family, stdio_mcp
):
    model.replies(call("child", task="Pay."), "Done.")
    helper.replies(pay(), "Paid.")

    terminal = Terminal(perdure, "run", family({"mcp": {"s": stdio_mcp.entry}}), "Go.")
    terminal.expect("Pay 17?")
    terminal.expect("Your answer")
    terminal.type("yes\n")
    terminal.finish()

    assert stdio_mcp.notes("marks") == ["reserved", "paid"]


COLORS = {"type": "string", "oneOf": [{"const": "#f00", "title": "Red"}, {"const": "#0f0"}]}
TRIP = {
    "to": {"type": "string"},
    "seats": {"type": "integer", "default": 1},
    "with": {"type": "array", "items": {"enum": ["bike", "dog"]}},
}
LINK = {"method": "elicitation/create", "params": {"mode": "url", "url": "https://a.example/x"}}
ANSWERS = [
    (form("Name?", name={"type": "string"}), "no", {"name": "no"}),
    (form("Code?", code={"type": "string"}), "007", {"code": "007"}),
    (form("Color?", color=COLORS), "red", {"color": "#f00"}),
    (form("Color?", color=COLORS), "no", "decline"),
    (form("Name?", name={"type": "string"}), "Decline", "decline"),
    (SURE, "No", {"sure": False}),
    (form("Go?"), "yes", {}),
    (form("Trip?", **TRIP), "yes", {"seats": 1}),
    (
        form("Trip?", **TRIP),
        "to = Oslo; with=Dog, bike",
        {"to": "Oslo", "with": ["dog", "bike"], "seats": 1},
    ),
    (form("Trip?", **TRIP), '{"seats": 2}', {"seats": 2}),
    (LINK, "yes", "accept"),
]


def test_answers_are_read_by_the_forms_fields(perdure, model, tmp_path):
    mcp = Mcp(tmp_path / "server", MODERN)
    model.replies(call("s__act", ask=[asked for asked, _, _ in ANSWERS]), "Done.")
    server = Served(perdure, agent_for(perdure, mcp))
    server.start()

    for _, typed, _ in ANSWERS:
        [question] = server.await_stop()["waiting"]
        server.post(f"{JOB}/calls/{question['call']}/answer", text=typed)
    server.await_stop()

    assert "If you trust a.example, open https://a.example/x" in question["reason"]
    assert list(map(json.loads, model.requests[1].last.splitlines())) == [
        {"action": read} if isinstance(read, str) else {"action": "accept", "content": read}
        for _, _, read in ANSWERS
    ]
