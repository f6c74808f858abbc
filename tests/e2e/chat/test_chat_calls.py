"""Calls that wait in a chat: the client's own tools, questions and approvals."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import call, error
from harness.clients.chat import WEATHER, ids, post_chat, reply_in, result_for
from harness.served import JOB


@pytest.mark.parametrize("session", ["job", None])
def test_the_clients_tools_come_back_to_it(ask, model, server, marks, session):
    model.replies(call("mark", name="a") + call("weather", city="Oslo"), "It rains.")

    reply = ask("Weather?", tools=[WEATHER], session=session)
    [made] = reply["tool_calls"]
    result = {"role": "tool", "tool_call_id": made["id"], "content": "rain"}
    final = ask("Weather?", reply, result, tools=[WEATHER], session=session)

    assert made["function"]["name"] == "weather"
    assert made["function"]["arguments"] == '{"city": "Oslo"}'
    assert (final["content"], model.requests[-1].last, marks.names) == ("It rains.", "rain", ["a"])
    assert (len(ids(server)), len(made["id"]) <= 40) == (1, True)


def test_a_call_without_its_result_is_refused(ask, openai, model):
    model.replies(call("weather"))
    reply = ask("Weather?", tools=[WEATHER])

    with pytest.raises(openai.BadRequestError, match="no message with its result"):
        ask("Weather?", reply, "Never mind.", tools=[WEATHER])

    model.replies("It rains.")
    assert ask("Weather?", reply, result_for(reply, "rain"))["content"] == "It rains."


def test_a_history_may_hold_the_result_of_a_call_that_a_person_answered(ask, model, server):
    model.replies(call("weather"), error(401, "Bad key."), "Take a coat.")
    reply = ask("Weather?", tools=[WEATHER])
    [made] = reply["tool_calls"]
    server.post(f"/v1/sessions/job/calls/{made['id']}/answer", text="rain", wait=True)
    result = {"role": "tool", "tool_call_id": made["id"], "content": "rain"}
    said = {"role": "assistant", "content": "It is wet."}

    final = ask("Weather?", reply, result, said, "What now?", tools=[WEATHER])

    assert (final["content"], model.requests[-1].results) == ("Take a coat.", ["rain"])


def test_a_pending_approval_is_an_error_that_is_not_retried(ask, openai, model, server, marks):
    model.replies(call("gated", name="a"), "Paid.")

    with pytest.raises(openai.UnprocessableEntityError) as raised:
        ask("Pay.")

    assert raised.value.code == "approval_required"
    assert b'perdure_http_responses_total{code="422"} 1' in server.request("GET", "/metrics").data
    server.post(f"/v1/sessions/job/calls/{raised.value.body['waiting'][0]['call']}/approve")
    assert (ask("Pay.")["content"], marks.names) == ("Paid.", ["a"])


def test_a_result_needs_no_second_offer_of_its_tool(ask, model):
    model.replies(call("weather"), "It rains.")
    reply = ask("Weather?", tools=[WEATHER])

    assert ask("Weather?", reply, result_for(reply, "rain"))["content"] == "It rains."


def test_a_question_is_a_reply_and_the_next_message_answers_it(perdure, ask, model):
    perdure.agent(builtin=["ask_user"])
    model.replies(call("ask_user", question="Which colour?"), "Painted.")

    question = ask("Paint it.")

    assert question["content"] == "Which colour?"
    assert ask("Paint it.", question, "Blue.")["content"] == "Painted."
    assert model.requests[-1].results == ["Blue."]


def test_an_answer_in_a_request_that_is_refused_is_not_taken(perdure, ask, openai, model, server):
    perdure.agent(builtin=["ask_user"])
    model.replies(call("ask_user", question="Which colour?"), "Painted.")
    history = ["Paint it.", ask("Paint it."), "Blue."]

    with pytest.raises(openai.BadRequestError, match="has a tool named weather already"):
        ask(*history, tools=[WEATHER, WEATHER])

    assert [each["tool"] for each in server.get(JOB)["waiting"]] == ["ask_user"]
    assert (ask(*history)["content"], model.requests[-1].results) == ("Painted.", ["Blue."])


def test_an_answer_that_came_through_the_rest_api_is_not_taken_twice(
    perdure, ask, model, server, marks
):
    perdure.agent(builtin=["ask_user"], tools={"mark": marks.tool()})
    model.replies(call("ask_user", question="Sure?"), call("mark", name="a"), "Paid.", "Welcome.")
    history = ["Pay.", ask("Pay."), "Yes."]
    server.post(f"{JOB}/messages", message="Yes.", wait=True)

    paid = ask(*history)
    last = ask(*history, paid, "Thanks.")

    assert (paid["content"], last["content"]) == ("Paid.", "Welcome.")
    assert model.requests[-1].text.count("Yes.") == 1
    assert (ids(server), marks.names) == (["job"], ["a"])


def test_the_result_of_a_call_that_was_cancelled_meanwhile_reaches_the_model(ask, model, server):
    model.replies(call("weather"), "It rains.")
    reply = ask("Weather?", tools=[WEATHER])
    server.post(f"{JOB}/cancel", wait=True)

    final = ask("Weather?", reply, result_for(reply, "drizzle"), tools=[WEATHER])

    assert (final["content"], ids(server)) == ("It rains.", ["job"])
    assert "drizzle" in model.requests[-1].last


@pytest.mark.parametrize(
    ("other", "heard"),
    [(call("ask_user", question="A copy?"), b"A copy?"), (call("gated"), b"approval_required")],
    ids=["question", "approval"],
)
def test_an_answer_through_the_rest_api_repeats_no_tool_while_another_call_waits(
    model, server, marks, other, heard
):
    def chat(*messages):
        body = {"model": "agent", "messages": messages}
        return server.request("POST", "/v1/chat/completions", body, {"X-Perdure-Session": "job"})

    pay, yes = ({"role": "user", "content": text} for text in ("Pay.", "Yes."))
    model.replies(call("mark", name="a"), call("ask_user", question="A receipt?") + other)
    question = chat(pay).json["choices"][0]["message"]
    server.post(f"{JOB}/messages", message="Yes.", wait=True)

    assert heard in chat(pay, question, yes).data

    assert (ids(server), marks.names) == (["job"], ["a"])


def test_an_answer_through_the_rest_api_is_not_taken_twice_after_the_model_failed(
    ask, model, server
):
    model.replies(call("ask_user", question="Sure?"), error(401, "Bad key."), "Paid.")
    history = ["Pay.", ask("Pay."), "Yes."]
    assert server.post(f"{JOB}/messages", message="Yes.", wait=True)["status"] == "failed"

    assert ask(*history)["content"] == "Paid."

    assert (model.requests[-1].text.count("Yes."), ids(server)) == (1, ["job"])


@pytest.mark.parametrize("given", [0, 1], ids=["the first", "the second"])
def test_a_client_may_bring_two_results_of_which_a_person_gave_one(
    ask, model, server, marks, given
):
    both = call("weather", city="Oslo") + call("weather", city="Rome")
    model.replies(call("mark", name="a"), both, "Go south.")
    reply = ask("Weather?", tools=[WEATHER])
    oslo, rome = (made["id"] for made in reply["tool_calls"])
    results = [
        {"role": "tool", "tool_call_id": made, "content": content}
        for made, content in [(oslo, "rain"), (rome, "sun")]
    ]
    answered, text = results[given]["tool_call_id"], results[given]["content"]
    server.post(f"{JOB}/calls/{answered}/answer", text=text, wait=True)

    assert ask("Weather?", reply, *results, tools=[WEATHER])["content"] == "Go south."

    assert model.requests[-1].results[1:] == ["rain", "sun"]
    assert model.requests[-1].messages[-1]["role"] == "tool"
    assert (ids(server), marks.names) == (["job"], ["a"])


@pytest.mark.parametrize(
    ("lost", "result"),
    [(call("weather"), "Outcome unknown"), (call("ask_user", question="Twice?"), "not run")],
    ids=["client's tool", "question"],
)
def test_a_call_in_a_reply_that_was_lost_is_closed(ask, model, server, marks, lost, result):
    model.replies(call("mark", name="a"), lost, "It is paid.")
    ask("Pay.", tools=[WEATHER])

    assert ask("Pay.", "Go ahead.", tools=[WEATHER])["content"] == "It is paid."

    assert result in model.requests[-1].results[-1]
    assert model.requests[-1].conversation[-1] == "Go ahead."
    assert (ids(server), marks.names) == (["job"], ["a"])


@pytest.mark.parametrize("closed", ["cancelled", "denied"])
def test_a_call_that_was_handed_out_and_then_stopped_is_in_doubt_until_its_result(
    ask, model, server, closed
):
    model.replies(call("weather"), "I could not look.", "It rains.")
    reply = ask("Weather?", tools=[WEATHER])
    if closed == "cancelled":
        server.post(f"{JOB}/cancel", wait=True)
        server.post(f"{JOB}/messages", message="Well?", wait=True)
    else:
        server.post(f"{JOB}/calls/{reply['tool_calls'][0]['id']}/deny", wait=True)
    assert model.requests[-1].results[0].startswith("Outcome unknown")

    final = ask("Weather?", reply, result_for(reply, "drizzle"), tools=[WEATHER])

    assert (final["content"], ids(server)) == ("It rains.", ["job"])
    assert "drizzle" in model.requests[-1].last


def test_a_chat_without_a_name_can_call_a_subagent_and_move(perdure, elsewhere, ask, model, server):
    perdure.agent("child.toml")
    perdure.agent(tools={"child": {"agent": "child.toml"}})
    model.replies(call("child", task="Look."), "Seen.", call("weather"))

    ask("Go.", tools=[WEATHER], session=None)

    perdure("verify")
    session, bundle = ids(server)[0], perdure.home / "chat.perdure"
    perdure("export", session, "--move", "-o", bundle)
    elsewhere("import", bundle)
    assert [each["tool"] for each in elsewhere.json("show", session)["waiting"]] == ["weather"]


def test_many_clients_run_their_loops_at_once(model, server):
    model.always(lambda request: call("weather") if "Weather?" in request.last else request.last)

    def chat(name: str) -> list[str]:
        history = []
        for _ in range(4):
            history.append("Weather?")
            history.append(reply_in(post_chat(server, *history, tools=[WEATHER], user=name)))
            history.append(result_for(history[-1], name))
            history.append(reply_in(post_chat(server, *history, tools=[WEATHER], user=name)))
        return [reply["content"] for reply in history[3::4]]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(chat, "abcdef")) == [[name] * 4 for name in "abcdef"]
    assert len(ids(server)) == 6
