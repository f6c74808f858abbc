"""/v1/responses, through OpenAI's own client, which checks each response against its types."""

import json

import pytest

from harness import Reply, call, error, shell_tool
from harness.clients.chat import NAMED, ids
from harness.clients.responses import APPROVALS, WEATHER, output_for, text_in, types_in, verdict
from harness.served import JOB, TOKEN


@pytest.fixture
def connect(openai, server):
    def client(token: str = TOKEN):
        url = f"{server.url}/v1"
        return openai.OpenAI(base_url=url, api_key=token, _strict_response_validation=True)

    return client


@pytest.fixture
def client(connect):
    with connect() as made:
        yield made


@pytest.fixture(params=["whole", "streamed"])
def respond(request, client):
    def send(sent, after=None, **options):
        options |= {"model": "agent", "input": sent}
        if after:
            options["previous_response_id"] = after.id
        if request.param == "whole":
            return client.responses.create(**options)
        events = list(client.responses.create(**options, stream=True))
        numbers = [event.sequence_number for event in events]
        assert numbers == sorted(set(numbers))
        assert numbers[-1] < 2**53
        response = events[-1].response
        done = [event.item for event in events if event.type == "response.output_item.done"]
        assert (text_in(events), done) == (response.output_text, response.output)
        return response

    return send


def as_input(response) -> list[dict]:
    return [item.model_dump(exclude_none=True) for item in response.output]


def said(text: str) -> dict:
    return {"role": "user", "content": text}


def test_a_chain_of_responses_is_one_session(respond, client, model, server, marks):
    model.replies(Reply("Let me see.") + call("mark", name="a"), "One.", "Two.")

    first = respond("First.", instructions="Be brief.", metadata={"shop": "north"})
    second = respond("Second.", first)

    assert [(item.phase, item.content[0].text) for item in first.output] == [
        ("commentary", "Let me see."),
        ("final_answer", "One."),
    ]
    assert (second.output_text, second.previous_response_id) == ("Two.", first.id)
    assert (first.usage.input_tokens, second.usage.input_tokens) == (200, 100)
    assert (first.metadata, first.instructions) == ({"shop": "north"}, "Be brief.")
    assert model.requests[-1].conversation[-2:] == ["One.", "Second."]
    assert [client.responses.retrieve(each.id) for each in (first, second)] == [first, second]
    assert (len(ids(server)), marks.names) == (1, ["a"])


def test_a_request_that_is_sent_again_gets_the_same_response(respond, model, marks):
    model.replies("Hello.", call("mark", name="a"), "Paid.")
    first = respond("Hi.")

    assert respond("Pay.", first) == respond("Pay.", first)
    assert marks.names == ["a"]


def test_following_a_response_twice_forks_and_does_not_pay_again(respond, model, server, marks):
    model.replies("Hello.", call("mark", name="a"), "Paid.", "Other.", "More.")
    model.replies(call("mark", name="a"))
    first = respond("Hi.")
    respond("Pay.", first)

    more = respond("More.", respond("Something else.", first))
    assert "Pay." not in model.requests[-1].text
    assert (more.output_text, len(ids(server))) == ("More.", 2)

    assert types_in(respond("Pay.", more, tools=[APPROVALS])) == ["mcp_approval_request"]
    assert marks.names == ["a"]


@pytest.mark.parametrize("sends", ["what is new", "all", "references"])
def test_a_loop_with_the_clients_tool_and_an_approval(respond, model, server, marks, sends):
    model.replies(call("weather", city="Oslo"), Reply("Booking.") + call("gated", name="a"))
    model.replies("Booked.", "Welcome.")
    history, last = [], None

    def send(item: dict):
        nonlocal last
        history.append(item)
        options = {"tools": [WEATHER, APPROVALS]}
        new = sends == "what is new"
        last = respond([item], last, **options) if new else respond(history, **options)
        references = [{"type": "item_reference", "id": each.id} for each in last.output]
        history.extend(references if sends == "references" else as_input(last))
        return last.output[-1]

    asked = send(said("Book it if it is dry."))
    assert (asked.name, json.loads(asked.arguments)) == ("weather", {"city": "Oslo"})
    held = send(output_for(asked, "dry"))
    assert (held.type, held.name, held.arguments) == (
        "mcp_approval_request",
        "gated",
        '{"name":"a"}',
    )
    assert marks.names == []
    assert send(verdict(held)).content[0].text == "Booked."
    assert send(said("Thanks.")).content[0].text == "Welcome."

    assert model.requests[-1].results == ["dry", 'marked {"name": "a"}']
    assert model.requests[-1].extends(model.requests[0])
    assert (len(ids(server)), marks.names) == (1, ["a"])


def test_a_verdict_counts_once_and_cannot_be_reversed(respond, client, openai, model, marks):
    model.replies(call("gated", name="a"), "Paid.")
    held = respond("Pay.", tools=[APPROVALS])

    paid = respond([verdict(held.output[0])], held)

    assert respond([verdict(held.output[0])], held) == paid
    with pytest.raises(openai.BadRequestError, match="the other way"):
        respond([verdict(held.output[0], approve=False)], held)
    assert (client.responses.retrieve(held.id), paid.previous_response_id) == (held, held.id)
    assert marks.names == ["a"]


def test_two_calls_are_decided_one_at_a_time(respond, model, marks):
    model.replies(call("gated", name="a") + call("gated", name="b"), "One of two.")
    both = respond("Pay.", tools=[APPROVALS])

    rest = respond([verdict(both.output[0])], both)
    done = respond([verdict(rest.output[0], approve=False, reason="Too much.")], rest)

    assert [each.arguments for each in rest.output] == ['{"name":"b"}']
    assert (done.output_text, marks.names) == ("One of two.", ["a"])
    assert model.requests[-1].last.endswith("a person denied this call. Too much.")


def test_a_verdict_may_come_with_a_message(respond, model, marks):
    model.replies(call("gated", name="a"), "Paid, and hello.")
    held = respond("Pay.", tools=[APPROVALS])

    done = respond([verdict(held.output[0]), said("Hello.")], held)

    assert (done.output_text, model.requests[-1].last) == ("Paid, and hello.", "Hello.")
    assert marks.names == ["a"]


def test_a_client_goes_on_after_an_approval_from_elsewhere(respond, model, server, marks):
    model.replies(call("gated", name="a"), "Paid.")
    held = respond("Pay.", extra_headers=NAMED)
    assert held.output_text == "Waiting for a person to decide on: gated."
    assert types_in(held) == ["message", "mcp_approval_request"]

    server.post(f"{JOB}/calls/{server.get(JOB)['waiting'][0]['call']}/approve", wait=True)

    paid = respond([], held)
    assert respond("Pay.", extra_headers=NAMED) == paid
    assert (paid.output_text, marks.names) == ("Paid.", ["a"])


def test_a_question_is_a_message_and_the_next_input_answers_it(respond, model):
    model.replies(call("ask_user", question="Which one?"), "Done.")

    asked = respond("Pay.")

    assert (asked.output_text, respond("The first.", asked).output_text) == ("Which one?", "Done.")
    assert model.requests[-1].results == ["The first."]


def test_a_subagent_is_answered_and_approved(perdure, respond, model, marks):
    perdure.agent("child.toml", builtin=["ask_user"], tools={"gated": marks.tool(approval=True)})
    perdure.agent(tools={"child": {"agent": "child.toml"}})
    model.replies(call("child", task="Pay."), call("ask_user", question="Which one?"))
    model.replies(lambda request: call("gated", name=request.last), "Paid.", "It is paid.")

    asked = respond("Pay.", tools=[APPROVALS])
    assert json.loads(asked.output[0].arguments) == {"question": "Which one?"}
    held = respond([verdict(asked.output[0], reason="b")], asked)

    assert respond([verdict(held.output[0])], held).output_text == "It is paid."
    assert marks.names == ["b"]


class TestDoubt:
    @pytest.fixture
    def agent(self, perdure):
        return perdure.agent(tools={"pay": shell_tool("kill -9 $$")})

    @pytest.mark.parametrize(
        ("fields", "told"),
        [
            ({"approve": True, "reason": "receipt 7"}, "Its result: receipt 7"),
            ({"approve": False, "reason": "not happened"}, "It did not happen."),
        ],
    )
    def test_it_is_settled_through_a_request(self, respond, model, server, fields, told):
        model.replies(call("pay"), "I cannot tell.", "Noted.", "Welcome.")
        history = [said("Pay.")]
        unsure = respond(history)
        assert (unsure.output_text, unsure.output[1].name) == ("I cannot tell.", "perdure_settle")

        history += [*as_input(unsure), verdict(unsure.output[1], **fields)]
        noted = respond(history)
        assert (noted.output_text, model.requests[-1].last.endswith(told)) == ("Noted.", True)

        respond([*history, *as_input(noted), said("Thanks.")])
        [session] = server.get("/v1/sessions")["data"]
        assert session["status"] == "done"

    def test_a_client_that_refuses_all_requests_settles_nothing(self, respond, model, server):
        model.replies(call("pay"), "I cannot tell.")
        unsure = respond("Pay.", extra_headers=NAMED)

        again = respond([verdict(unsure.output[1], approve=False)], unsure)

        assert (types_in(again), again.output_text) == (["message"], "I cannot tell.")
        assert len(server.get(JOB)["unknown"]) == len(again.unknown_calls) == 1


def test_a_call_is_handed_out_once(respond, client, model):
    model.replies(call("weather"), "I do not know.")
    first = respond("Weather?", tools=[WEATHER], extra_headers=NAMED)

    again = respond("Weather?", tools=[WEATHER], extra_headers=NAMED)

    assert (types_in(first), again.output_text) == (["function_call"], "I do not know.")
    assert model.requests[-1].last.startswith("Outcome unknown")
    assert client.responses.retrieve(first.id) == first


def test_the_settings_reach_the_model_and_explain_rebuilds_the_request(respond, model, server):
    model.replies(call("weather"))
    choice = {"type": "function", "name": "weather"}

    respond(
        "Go.",
        tools=[WEATHER],
        tool_choice=choice,
        temperature=0.5,
        max_output_tokens=99,
        reasoning={"effort": "low"},
        extra_headers=NAMED,
    )

    [sent] = model.requests
    asked = {"temperature": 0.5, "max_tokens": 99, "reasoning_effort": "low"}
    assert asked.items() <= sent.json.items()
    assert sent.json["tool_choice"]["function"] == {"name": "weather"}
    assert server.request("GET", f"{JOB}/request?turn=1").data == sent.body


def test_only_an_answer_that_fits_the_format_is_sent(respond, model):
    model.replies(Reply("Let me see.") + call("mark"), '{"total": "five"}', '{"total": 5}')
    schema = {"type": "object", "properties": {"total": {"type": "integer"}}}

    answer = respond(
        "Sum.", text={"format": {"type": "json_schema", "name": "s", "schema": schema}}
    )

    assert json.loads(answer.output_text) == {"total": 5}


def test_a_reply_at_the_clients_limit_is_incomplete(respond, model):
    model.replies(Reply("It is a long", finish="length"))

    cut = respond("Go.", max_output_tokens=16)

    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")


def test_a_failure_is_not_retried_and_the_same_request_goes_on(client, openai, model, marks):
    model.replies(call("mark", name="a"), error(401, "Bad key."), error(401, "Bad key."), "Paid.")
    request = {"model": "agent", "input": "Pay.", "extra_headers": NAMED}

    with pytest.raises(openai.APIStatusError, match="Bad key") as raised:
        client.responses.create(**request)
    *_, last = client.responses.create(**request, stream=True)

    assert (raised.value.status_code, last.type) == (424, "response.failed")
    assert "Bad key" in client.responses.retrieve(last.response.id).error.message
    assert (client.responses.create(**request).output_text, marks.names) == ("Paid.", ["a"])


def test_a_background_response_is_polled_or_cancelled(client, model, server, gate):
    model.replies(gate.before("Never."), "Done.")
    first = client.responses.create(model="agent", input="Go.", background=True)
    gate.wait()
    assert (first.status, client.responses.retrieve(first.id).status) == ("in_progress",) * 2

    assert client.responses.cancel(first.id).status == "cancelled"
    gate.open()
    second = client.responses.create(
        model="agent", input="Again.", background=True, previous_response_id=first.id
    )
    server.await_stop(*ids(server))

    assert client.responses.cancel(second.id).output_text == "Done."


def test_a_response_stays_in_progress_while_it_waits_for_an_event(perdure, client, model, server):
    perdure.agent(builtin=["wait_for_event"])
    model.replies(call("wait_for_event", name="shipped"), "It has shipped.")
    begun = client.responses.create(
        model="agent", input="Tell me.", background=True, extra_headers=NAMED
    )
    server.await_stop("job")
    assert client.responses.retrieve(begun.id).status == "in_progress"

    server.post(f"{JOB}/signals", name="shipped", wait=True)

    assert client.responses.retrieve(begun.id).output_text == "It has shipped."


def test_one_user_never_reaches_anothers_response(connect, openai, model, server, marks):
    model.replies(call("gated", name="a"), "For Bob.", "Paid.")
    ann, bob, timid = (
        connect(server.post("/v1/tokens", user=name, may_approve=may)["token"]).responses
        for name, may in [("ann", True), ("bob", True), ("ann", False)]
    )
    held = ann.create(model="agent", input="Pay 17.", tools=[APPROVALS])
    approval = [verdict(held.output[0])]
    reference = [{"type": "item_reference", "id": held.output[0].id}, said("And?")]

    for attempt in [
        lambda: bob.retrieve(held.id),
        lambda: bob.retrieve(held.id, stream=True),
        lambda: bob.cancel(held.id),
        lambda: bob.create(model="agent", input="And?", previous_response_id=held.id),
        lambda: bob.create(model="agent", input=[*as_input(held), *approval]),
        lambda: bob.create(model="agent", input=[*as_input(held), *approval, said("And?")]),
        lambda: bob.create(model="agent", input=reference),
        lambda: connect().responses.create(model="agent", input="?", previous_response_id=held.id),
    ]:
        with pytest.raises(openai.NotFoundError):
            attempt()
    with pytest.raises(openai.PermissionDeniedError, match="may_approve"):
        timid.create(model="agent", input=approval, previous_response_id=held.id)
    bob.create(model="agent", input=[said("Pay 17."), *as_input(held), said("And?")])

    assert (len(ids(server)), marks.names) == (2, [])
    assert ann.create(model="agent", input=approval, previous_response_id=held.id).output_text
    assert marks.names == ["a"]


def test_an_idempotency_key_is_each_users_own(client, model, server):
    model.always("Hello.")

    def send(user: str) -> str:
        key = {"Idempotency-Key": "1"}
        options = {"metadata": {"user": user}, "extra_headers": key}
        return client.responses.create(model="agent", input="Hi.", **options).id

    assert send("ann") == send("ann") != send("bob")
    assert len(ids(server)) == 2


def test_an_id_does_not_hold_for_a_later_session_of_that_name(client, openai, model, server):
    model.always("Hello.")
    first = client.responses.create(model="agent", input="Hi.", extra_headers=NAMED)
    assert server.request("DELETE", JOB).status == 200
    client.responses.create(model="agent", input="Hi.", extra_headers=NAMED)

    for wrong in (first.id, "resp_0123", "resp_" + "0" * 17 + "_job"):
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(wrong)


def test_bad_input_is_named_and_changes_nothing(client, model, server):
    model.replies("Hello.")
    first = client.responses.create(model="agent", input="Hi.", extra_headers=NAMED)
    seq = server.get(JOB)["seq"]
    stray = {"type": "function_call_output", "call_id": "call_9", "output": "?"}
    file = {"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}

    for fields, named in [
        ({"input": []}, "adds nothing"),
        ({"input": None, "previous_response_id": None}, "input needs a message"),
        ({"input": [{}]}, "needs a type"),
        ({"input": [stray], "previous_response_id": None}, "input: message 1"),
        ({"input": [stray]}, "call_9"),
        ({"input": [file]}, "input_file"),
        ({"input": [{"type": "computer_call"}]}, "computer_call"),
        ({"input": [{"type": "mcp_approval_response", "approval_request_id": "x"}]}, "'x'"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tool_choice": {"type": "function", "name": "absent"}}, "absent"),
        ({"conversation": "c"}, "conversation"),
    ]:
        body = {"model": "agent", "input": "Go.", "previous_response_id": first.id} | fields
        answer = server.request("POST", "/v1/responses", body)
        assert (answer.status, named in answer.error) == (400, True), answer.data

    assert server.get(JOB)["seq"] == seq
