"""/v1/chat/completions, through the official client."""

import importlib

import pytest

from harness import Reply, call, chunk, error, held_stream, stream
from harness.served import TOKEN, Served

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


def test_other_instructions_get_a_new_reply_only_if_no_tool_ran(ask, model, marks):
    morning, noon = ({"role": "system", "content": f"It is {hour}:00."} for hour in (9, 12))
    model.replies(call("mark", name="a"), "Paid.", "Nine.", "Twelve.")

    assert ask(morning, "Pay.") == ask(noon, "Pay.")
    times = [ask(system, "Time?", session="other")["content"] for system in (morning, noon)]

    assert (marks.names, times) == (["a"], ["Nine.", "Twelve."])


def test_the_clients_own_retry_finds_its_session_without_the_header(model, server, marks):
    model.always(lambda request: "Paid." if request.results else call("mark", name="a"))
    body = {"model": "agent", "messages": [{"role": "user", "content": "Pay."}]}

    for tries, paid in [("0", 1), ("1", 1), ("0", 2)]:
        server.request("POST", "/v1/chat/completions", body, {"X-Stainless-Retry-Count": tries})
        assert len(marks.names) == paid


def test_a_result_needs_no_second_offer_of_its_tool(ask, model):
    model.replies(call("weather"), "It rains.")
    reply = ask("Weather?", tools=[WEATHER])
    result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "rain"}

    assert ask("Weather?", reply, result)["content"] == "It rains."


def test_a_question_is_a_reply_and_the_next_message_answers_it(perdure, ask, model):
    perdure.agent(builtin=["ask_user"])
    model.replies(call("ask_user", question="Which colour?"), "Painted.")

    question = ask("Paint it.")

    assert question["content"] == "Which colour?"
    assert ask("Paint it.", question, "Blue.")["content"] == "Painted."
    assert model.requests[-1].results == ["Blue."]


def test_a_retry_renews_no_limit_of_a_subagent(perdure, ask, openai, model):
    perdure.agent("child.toml", limits={"turns": 1}, builtin=["list_files"])
    perdure.agent(tools={"child": {"agent": "child.toml"}})
    model.replies(call("child", task="Look."), call("list_files"))

    for _ in range(2):
        with pytest.raises(openai.ConflictError, match="limit"):
            ask("Go.")

    assert len(model.requests) == 2
