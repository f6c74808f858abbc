"""/v1/chat/completions, through the official client."""

import importlib

import pytest

from harness import Reply, call, chunk, error, held_stream, shell_tool, stream
from harness.model import DONE
from harness.served import JOB, TOKEN, Served, next_data

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


@pytest.fixture
def openai():
    return importlib.import_module("openai")  # Slow, so not at the start of every worker.


@pytest.fixture
def agent(perdure, marks):
    tools = {"mark": marks.tool(), "gated": marks.tool(approval=True)}
    return perdure.agent(tools=tools, model={"retries": 1})


@pytest.fixture(params=["whole", "streamed"])
def ask(request, openai, server):
    """Sends the messages, and returns the reply as a client would add it to them."""
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=TOKEN)

    def send(*messages, session: str | None = "job", **options) -> dict:
        listed = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
        headers = {"X-Perdure-Session": session} if session else {}
        options |= {"model": "agent", "messages": listed, "extra_headers": headers}
        if request.param == "whole":
            completion = client.chat.completions.create(**options)
            return completion.choices[0].message.model_dump(exclude_none=True)
        state = importlib.import_module("openai.lib.streaming.chat").ChatCompletionStreamState()
        for piece in client.chat.completions.create(**options, stream=True):
            state.handle_chunk(piece)
        return state.get_final_completion().choices[0].message.model_dump(exclude_none=True)

    with client:
        yield send


def ids(server: Served) -> list[str]:
    return sorted(each["id"] for each in server.get("/v1/sessions")["data"])


def clock(hour: int) -> dict:
    return {"role": "system", "content": f"It is {hour}:00."}


def result_for(reply: dict, content: str) -> dict:
    [made] = reply["tool_calls"]
    return {"role": "tool", "tool_call_id": made["id"], "content": content}


def test_the_models_are_the_agents(openai, server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=TOKEN) as client:
        assert [each.id for each in client.models.list()] == ["agent"]
        with pytest.raises(openai.NotFoundError):
            client.chat.completions.create(model="gpt", messages=[{"role": "user", "content": "x"}])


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


@pytest.mark.parametrize("session", ["job", None])
def test_the_clients_tools_come_back_to_it(ask, model, marks, session):
    model.replies(call("mark", name="a") + call("weather", city="Oslo"), "It rains.")

    reply = ask("Weather?", tools=[WEATHER], session=session)
    [made] = reply["tool_calls"]
    result = {"role": "tool", "tool_call_id": made["id"], "content": "rain"}
    final = ask("Weather?", reply, result, tools=[WEATHER], session=session)

    assert made["function"]["name"] == "weather"
    assert made["function"]["arguments"] == '{"city": "Oslo"}'
    assert (final["content"], model.requests[-1].last, marks.names) == ("It rains.", "rain", ["a"])


def test_a_call_without_its_result_is_refused(ask, openai, model):
    model.replies(call("weather"))
    reply = ask("Weather?", tools=[WEATHER])

    with pytest.raises(openai.BadRequestError, match="no message with its result"):
        ask("Weather?", reply, "Never mind.", tools=[WEATHER])
    assert ask("Weather?", tools=[WEATHER]) == reply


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

    with pytest.raises(openai.ConflictError) as raised:
        ask("Pay.")

    assert raised.value.code == "approval_required"
    assert b'perdure_http_responses_total{code="409"} 1' in server.request("GET", "/metrics").data
    server.post(f"/v1/sessions/job/calls/{raised.value.body['waiting'][0]['call']}/approve")
    assert (ask("Pay.")["content"], marks.names) == ("Paid.", ["a"])


def test_the_same_request_takes_up_a_session_that_failed(ask, openai, model, marks):
    model.replies(call("mark", name="a"), error(401, "Bad key."), "Done.")

    with pytest.raises(openai.InternalServerError, match="Bad key"):
        ask("Go.")

    assert (ask("Go.")["content"], marks.names) == ("Done.", ["a"])


def test_a_reply_that_broke_off_is_never_passed_on_as_whole(ask, openai, model):
    model.replies(stream(chunk(content="The total is 1"), cut=True), "It is 2.")

    try:
        reply = ask("Total?")
    except openai.APIError:
        reply = ask("Total?")

    assert reply["content"] == "It is 2."


def test_a_response_format_is_enforced(ask, model):
    model.replies("Sure!", '```json\n{"a": 1}\n```')

    assert ask("JSON, please.", response_format={"type": "json_object"})["content"] == '{"a": 1}'


def test_text_arrives_while_the_model_is_still_writing(openai, model, server, gate):
    model.replies(held_stream("Early", gate, " and late."))
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=TOKEN) as client:
        chunks = client.chat.completions.create(
            model="agent",
            messages=[{"role": "user", "content": "Go."}],
            stream=True,
            stream_options={"include_usage": True},
        )

        assert next(chunks).choices[0].delta.content == "Early"
        gate.open()
        assert list(chunks)[-1].usage is not None


@pytest.mark.parametrize("size", [1, 100], ids=["cut across chunks", "in one chunk"])
def test_a_secret_is_hidden_in_a_stream(perdure, openai, model, size):
    secret = perdure.env["BANK_TOKEN"] = "dummy-token-abcdefghij"
    server = Served(perdure, perdure.agent(tools={"pay": shell_tool(":", env=["BANK_TOKEN"])}))
    text = f"It is {secret}, a dummy"  # The end might be the start of the secret.
    pieces = [chunk(content=text[at : at + size]) for at in range(0, len(text), size)]
    model.replies(stream(*pieces, chunk("stop"), DONE))

    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=TOKEN) as client:
        chunks = client.chat.completions.create(
            model="agent", messages=[{"role": "user", "content": "Go."}], stream=True
        )
        heard = "".join(each.choices[0].delta.content or "" for each in chunks)

    assert heard == "It is [secret BANK_TOKEN], a dummy"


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
    with pytest.raises(openai.InternalServerError):
        ask(clock(9), "Pay.")

    answers = [ask(clock(hour), "Pay.", "Hello?")["content"] for hour in (10, 11)]

    assert (answers, marks.names) == (["Paid.", "Paid."], ["a"])


def test_a_history_that_lacks_a_reply_for_which_a_tool_ran_goes_on(ask, model, server, marks):
    model.replies(call("mark", name="a"), "Paid.", "It is paid.")
    ask("Pay.")

    assert ask("Pay.", "Hello?")["content"] == "It is paid."

    assert model.requests[-1].conversation[-2:] == ["Paid.", "Hello?"]
    assert (ids(server), marks.names) == (["job"], ["a"])


def test_the_clients_own_retry_finds_its_session_without_the_header(model, server, marks):
    model.always(lambda request: "Paid." if request.results else call("mark", name="a"))
    body = {"model": "agent", "messages": [{"role": "user", "content": "Pay."}]}

    for tries, paid in [("0", 1), ("1", 1), ("0", 2)]:
        server.request("POST", "/v1/chat/completions", body, {"X-Stainless-Retry-Count": tries})
        assert len(marks.names) == paid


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
    perdure.write("agent.toml", "broken [")

    with pytest.raises(openai.BadRequestError):
        ask(*history)

    assert [each["tool"] for each in server.get(JOB)["waiting"]] == ["ask_user"]
    perdure.agent(builtin=["ask_user"])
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


def test_the_request_after_a_cancellation_has_the_current_agent_and_its_own_tools(
    perdure, ask, openai, model, server, marks
):
    model.replies(call("gated", name="a"), "Dropped.")
    with pytest.raises(openai.ConflictError):
        ask(clock(9), "Pay.")
    server.post(f"{JOB}/cancel", wait=True)
    perdure.agent(tools={"gated": marks.tool(approval=True)}, runtime_tools=[])

    ask(clock(10), "Pay.", "Never mind.", tools=[WEATHER])

    assert model.requests[-1].messages[0]["content"].endswith("It is 10:00.")
    assert (model.requests[-1].tools, ids(server)) == (["gated", "weather"], ["job"])


def test_the_result_of_a_call_that_was_cancelled_meanwhile_reaches_the_model(ask, model, server):
    model.replies(call("weather"), "It rains.")
    reply = ask("Weather?", tools=[WEATHER])
    server.post(f"{JOB}/cancel", wait=True)

    final = ask("Weather?", reply, result_for(reply, "drizzle"), tools=[WEATHER])

    assert (final["content"], ids(server)) == ("It rains.", ["job"])
    assert "drizzle" in model.requests[-1].last


def test_a_session_whose_tools_are_functions_is_refused(ask, openai, model, server):
    model.replies(error(401, "Bad key."))
    with server.attend({"name": "pay", "parameters": {"type": "object"}}) as events:
        before = next_data(events, "stop")

    with pytest.raises(openai.BadRequestError, match="functions in a program"):
        ask("How far are you?")

    assert (server.get(JOB)["seq"], ids(server)) == (before["seq"], ["job"])


def test_a_retry_renews_no_limit_of_a_subagent(perdure, ask, openai, model):
    perdure.agent("child.toml", limits={"turns": 1}, builtin=["list_files"])
    perdure.agent(tools={"child": {"agent": "child.toml"}})
    model.replies(call("child", task="Look."), call("list_files"))

    for _ in range(2):
        with pytest.raises(openai.ConflictError, match="limit"):
            ask("Go.")

    assert len(model.requests) == 2
