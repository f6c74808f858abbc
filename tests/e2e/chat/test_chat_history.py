"""How a chat's history is matched to its session: what is new, repeated or edited."""

import pytest

from harness import Reply, call, error
from harness.clients.chat import WEATHER, clock, ids, result_for
from harness.served import JOB


def test_only_what_is_new_is_added_and_the_agents_own_calls_stay_with_it(ask, model, server, marks):
    system = {"role": "system", "content": "Answer in {{French}}."}
    model.replies(Reply("Let me see.") + call("mark", name="a"), "One.", "Two.")

    first = ask(system, "First.")
    second = ask(system, "First.", first, "Second.")

    assert (first["content"].endswith("One."), second["content"]) == (True, "Two.")
    assert model.requests[-1].messages[0]["content"].endswith("Answer in {{French}}.")
    assert model.requests[-1].extends(model.requests[-2])
    assert model.requests[-1].text.count("First.") == 1
    assert (ids(server), marks.names) == (["job"], ["a"])


def test_an_identical_request_gets_the_stored_reply(ask, model):
    model.replies("One.", "Two.")
    first = ask("First.")
    second = ask("First.", first, "Second.")

    assert (ask("First.", first, "Second."), ask("First.")) == (second, first)
    assert len(model.requests) == 2


def test_an_edited_history_forks_and_the_fork_goes_on(ask, model, server, marks):
    model.replies(call("mark", name="a"), "One.", "Two.", "Other.", "Three.", "Back.")
    first = ask("First.")
    second = ask("First.", first, "Second.")

    other = ask("First.", first, "Edited.")
    ask("First.", first, "Edited.", other, "Third.")
    assert "Second." not in model.requests[-1].text
    assert model.requests[-1].results == ['marked {"name": "a"}']
    ask("First.", first, "Second.", second, "Fourth.")

    assert "Edited." not in model.requests[-1].text
    assert (len(ids(server)), marks.names) == (2, ["a"])


@pytest.mark.parametrize("edited", [0, 1])
def test_an_edit_at_the_start_begins_anew(ask, model, server, edited):
    model.replies("One.", "Two.")
    history = ["First.", ask("First."), "Second."]
    history[edited] = ["Another.", {"role": "assistant", "content": "Another."}][edited]

    assert ask(*history)["content"] == "Two."

    assert model.requests[-1].conversation.count("Another.") == 1
    assert len(ids(server)) == 2


def test_without_the_header_each_request_starts_a_session(ask, model, server):
    model.replies("One.", "Two.")

    ask("First.", ask("First.", session=None), "Second.", session=None)

    assert model.requests[-1].conversation == ["First.", "One.", "Second."]
    assert len(ids(server)) == 2


def test_the_same_request_takes_up_a_session_that_failed(ask, openai, model, marks):
    model.replies(call("mark", name="a"), error(401, "Bad key."), "Done.")

    with pytest.raises(openai.APIStatusError, match="Bad key"):
        ask("Go.")

    assert (ask("Go.")["content"], marks.names) == ("Done.", ["a"])


def test_other_instructions_get_a_new_reply_only_if_no_tool_ran(ask, model, marks):
    morning, noon = clock(9), clock(12)
    model.replies(call("mark", name="a"), "Paid.", "Nine.", "Twelve.")

    assert ask(morning, "Pay.") == ask(noon, "Pay.")
    times = [ask(system, "Time?", session="other")["content"] for system in (morning, noon)]

    assert (marks.names, times) == (["a"], ["Nine.", "Twelve."])


@pytest.mark.parametrize(
    "pause",
    [call("weather"), call("ask_user", question="A receipt?")],
    ids=["client's tool", "question"],
)
def test_other_instructions_repeat_no_tool_of_an_earlier_exchange_in_the_turn(
    perdure, ask, model, server, marks, pause
):
    perdure.agent(builtin=["ask_user"], tools={"mark": marks.tool()})
    model.replies(call("mark", name="a"), pause, "Paid.")
    reply = ask(clock(9), "Pay.", tools=[WEATHER])
    history = ["Pay.", reply, result_for(reply, "rain") if reply.get("tool_calls") else "No."]

    answers = [ask(clock(hour), *history, tools=[WEATHER])["content"] for hour in (10, 11)]

    assert (answers, marks.names, ids(server)) == (["Paid.", "Paid."], ["a"], ["job"])


def test_other_instructions_repeat_no_tool_of_an_exchange_that_failed(ask, openai, model, marks):
    model.replies(call("mark", name="a"), error(401, "Bad key."), "Paid.")
    with pytest.raises(openai.APIStatusError):
        ask(clock(9), "Pay.")

    answers = [ask(clock(hour), "Pay.", "Hello?")["content"] for hour in (10, 11)]

    assert (answers, marks.names) == (["Paid.", "Paid."], ["a"])


def test_a_history_that_lacks_a_reply_for_which_a_tool_ran_goes_on(ask, model, server, marks):
    model.replies(call("mark", name="a"), "Paid.", "It is paid.")
    ask("Pay.")

    assert ask("Pay.", "Hello?")["content"] == "It is paid."

    assert model.requests[-1].conversation[-2:] == ["Paid.", "Hello?"]
    assert (ids(server), marks.names) == (["job"], ["a"])


def test_the_request_after_a_cancellation_has_the_current_agent_and_its_own_tools(
    perdure, ask, openai, model, server, marks
):
    model.replies(call("gated", name="a"), "Dropped.")
    with pytest.raises(openai.UnprocessableEntityError):
        ask(clock(9), "Pay.")
    server.post(f"{JOB}/cancel", wait=True)
    perdure.agent(tools={"gated": marks.tool(approval=True)}, runtime_tools=[])

    ask(clock(10), "Pay.", "Never mind.", tools=[WEATHER])

    assert model.requests[-1].messages[0]["content"].endswith("It is 10:00.")
    assert (model.requests[-1].tools, ids(server)) == (["gated", "weather"], ["job"])


def test_a_retry_renews_no_limit_of_a_subagent(perdure, ask, openai, model):
    perdure.agent("child.toml", limits={"turns": 1}, builtin=["list_files"])
    perdure.agent(tools={"child": {"agent": "child.toml"}})
    model.replies(call("child", task="Look."), call("list_files"))

    for _ in range(2):
        with pytest.raises(openai.UnprocessableEntityError, match="limit"):
            ask("Go.")

    assert len(model.requests) == 2


def test_a_chat_keeps_its_agent_through_an_edit_that_is_refused(perdure, ask, model, marks):
    def write(step):
        steps = [{"id": step, "tool": "pay", "arguments": {"name": "a"}}]
        perdure.agent(tools={"pay": marks.tool()}, steps=steps)

    write("pay")
    model.replies("Paid.", "Welcome.")
    history = ["Pay.", ask("Pay."), "Thanks."]
    write("renamed")

    reply = ask(*history, tools=[WEATHER])

    assert (reply["content"], marks.names) == ("Welcome.", ["a"])
    assert "weather" in model.requests[-1].tools
