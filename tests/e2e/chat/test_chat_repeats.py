"""Nothing that a chat client does, or fails to do, repeats an effect."""

import itertools
import json
from contextlib import closing

import pytest

from harness import Reply, call, chunk, error, shell_tool, stream, until
from harness.clients.chat import NAMED, WEATHER, ids, post_chat, reply_in, result_for, user
from harness.models.chat_completions import DONE
from harness.served import JOB

RETRY = {"X-Stainless-Retry-Count": "1"}


def pays_once(request):
    """A model with no memory but its request."""
    has_paid = request.results or "Paid." in request.conversation
    return "Paid." if has_paid else call("mark", name="a")


def three_cities(request):
    done = len(request.results)
    return call("weather", city=done) if done < 3 else "All seen."


def is_retried(answer) -> bool:
    by_status = answer.status in (408, 409, 429) or answer.status >= 500
    return by_status or answer.headers["X-Should-Retry"] == "true"


def test_a_stream_that_restates_its_call_pays_once(ask, model, marks):
    def part(arguments):
        function = {"name": "mark", "arguments": arguments}
        return chunk(tool_calls=[{"index": 0, "id": "a1", "function": function}])

    parts = map(part, ['{"name":', ' "a"}', '{"name": "a"}'])
    model.replies(stream(*parts, chunk("tool_calls"), DONE), "Paid.")

    assert (ask("Pay.")["content"], marks.names) == ("Paid.", ["a"])


@pytest.mark.parametrize("session", ["job", None])
def test_a_client_that_trims_its_history_in_a_tool_loop_pays_once(ask, model, marks, session):
    def pays_and_then_looks_twice(request):
        start = max(n for n, each in enumerate(request.messages) if each["role"] == "user")
        name = request.messages[start]["content"]
        done = sum(each["role"] == "tool" for each in request.messages[start:])
        return [call("mark", name=name), *[call("weather", city=name, day=done)] * 2, name][done]

    def trimmed(messages):
        return list(itertools.dropwhile(lambda each: each["role"] != "user", messages[-8:]))

    model.always(pays_and_then_looks_twice)
    history = []
    for name in "abc":
        history.append(user(name))
        while (reply := ask(*trimmed(history), tools=[WEATHER], session=session)).get("tool_calls"):
            history += [reply, result_for(reply, "sun")]
        history.append(reply)

    assert marks.names == ["a", "b", "c"]


def test_an_edited_chat_may_call_a_harmless_tool_again(ask, model):
    harmless = WEATHER | {"function": WEATHER["function"] | {"effect": "none"}}
    model.replies(call("weather", city=1), "Sunny.", call("weather", city=1))
    reply = ask("Lok.", tools=[harmless])
    ask("Lok.", reply, result_for(reply, "sun"), tools=[harmless])

    assert ask("Look.", tools=[harmless])["tool_calls"]


class TestDoubt:
    @pytest.fixture
    def agent(self, perdure):
        return perdure.agent(tools={"pay": shell_tool("kill -9 $$")})

    def test_an_answer_names_the_calls_that_may_not_have_happened(self, ask, model, perdure):
        model.replies(call("pay"), "Paid.")

        reply = ask("Pay.")

        [doubt] = perdure.show()["unknown"]
        assert reply["content"] == "Paid."
        assert reply["unknown_calls"] == [{"call": doubt["call"], "tool": "pay"}]


def test_a_client_that_is_run_again_is_answered_from_the_session(ask, model, server):
    model.always(three_cities)
    made = []
    for _ in range(2):
        history = ["Look."]
        while (reply := ask(*history, tools=[WEATHER])).get("tool_calls"):
            made.append(json.loads(reply["tool_calls"][0]["function"]["arguments"])["city"])
            history += [reply, result_for(reply, "sun")]

        assert (reply["content"], made, ids(server)) == ("All seen.", [0, 1, 2], ["job"])


def test_a_call_that_was_given_and_not_answered_is_in_doubt_until_its_late_result(
    ask, model, server
):
    model.replies(call("weather"), "I do not know.", "It rains.")
    reply = ask("Weather?", tools=[WEATHER])

    assert ask("Weather?", tools=[WEATHER])["content"] == "I do not know."
    assert model.requests[-1].last.startswith("Outcome unknown")
    assert server.get(JOB)["status"] == "waiting"

    assert ask("Weather?", reply, result_for(reply, "drizzle"))["content"] == "It rains."
    assert "drizzle" in model.requests[-1].last
    assert (server.get(JOB)["status"], ids(server)) == ("done", ["job"])


def test_the_model_cannot_hand_out_a_call_in_doubt_again(model, server):
    model.always(call("weather"))
    reply_in(post_chat(server, "Weather?", headers=NAMED, tools=[WEATHER]))

    held = post_chat(server, "Weather?", headers=NAMED, tools=[WEATHER])

    assert (held.status, held.json["error"]["code"]) == (422, "approval_required")
    server.post(f"{JOB}/calls/{held.json['error']['waiting'][0]['call']}/approve")
    assert reply_in(post_chat(server, "Weather?", headers=NAMED, tools=[WEATHER]))["tool_calls"]


def test_a_call_that_no_client_was_there_for_is_handed_out_later(model, server, gate):
    model.replies(gate.before(call("weather")))
    body = {"model": "agent", "messages": [user("Weather?")], "tools": [WEATHER]}
    with closing(server.connect("POST", "/v1/chat/completions", body, NAMED)):
        gate.wait()
    server.get(JOB)
    gate.open()
    server.await_stop()

    assert reply_in(post_chat(server, "Weather?", headers=NAMED, tools=[WEATHER]))["tool_calls"]


def test_a_loop_and_the_messages_after_it_stay_in_one_session_without_a_header(
    ask, model, server, marks
):
    model.replies(call("mark", name="a"), call("weather"), "Done.", "Welcome.")
    reply = ask("Pay.", tools=[WEATHER], session=None)
    history = ["Pay.", reply, result_for(reply, "sun")]
    history += [ask(*history, session=None), "Thanks."]
    history[2] = result_for(reply, "(trimmed to save room)")

    assert ask(*history, session=None)["content"] == "Welcome."
    assert (len(ids(server)), model.requests[-1].results[-1], marks.names) == (1, "sun", ["a"])


@pytest.mark.parametrize("stranger", ["guesses the id", "has another name"])
def test_a_stranger_does_not_reach_a_session_by_a_calls_id(model, server, stranger):
    model.replies(call("weather"), "For the stranger.")
    first = post_chat(server, "Weather?", tools=[WEATHER], user="ada")
    reply, session = reply_in(first), first.headers["X-Perdure-Session"]
    if stranger == "guesses the id":
        reply["tool_calls"][0]["id"] = f"{session}_0000000000-1"
    name = "ada" if stranger == "guesses the id" else "eve"

    second = post_chat(server, "Weather?", reply, result_for(reply, "sun"), user=name)

    assert second.headers["X-Perdure-Session"] != session
    assert len(server.get(f"/v1/sessions/{session}")["waiting"]) == 1


@pytest.mark.parametrize(
    ("headers", "fields"),
    [({}, {"user": "ada"}), ({}, {"safety_identifier": "ada"}), ({"Idempotency-Key": "k"}, {})],
)
def test_a_retry_that_says_whose_it_is_gets_its_answer(model, server, marks, headers, fields):
    model.always(pays_once)
    post_chat(server, "Pay.", headers=headers, **fields)

    again = post_chat(server, "Pay.", headers=headers | RETRY, **fields)

    assert (reply_in(again)["content"], marks.names, len(ids(server))) == ("Paid.", ["a"], 1)


def test_one_key_of_two_users_is_two_sessions(model, server):
    model.replies("For Ada.", "For Eve.")
    key = {"Idempotency-Key": "1"}

    said = [reply_in(post_chat(server, "Hi.", headers=key, user=name)) for name in ("ada", "eve")]

    assert [each["content"] for each in said] == ["For Ada.", "For Eve."]


def test_a_nameless_retry_is_shown_nothing_and_repeats_nothing(model, server, marks):
    model.always(pays_once)
    first = post_chat(server, "Pay.").headers["X-Perdure-Session"]

    for _ in range(2):
        retry = post_chat(server, "Pay.", headers=RETRY)

        assert (retry.status, retry.json["error"]["code"]) == (422, "approval_required")
        assert first.encode() not in retry.data
    assert (marks.names, len(ids(server))) == (["a"], 3)
    post_chat(server, "Pay.", headers={"X-Stainless-Retry-Count": "0"})
    assert marks.names == ["a", "a"]


def test_a_front_end_that_wraps_the_newest_message_stays_in_its_session(ask, model, server, marks):
    model.always(pays_once)
    history = []
    for text in ["Pay.", "Is it paid?", "Sure?"]:
        history += [text, ask(*history, f"<context>Due soon.</context>\n{text}")]

    assert (marks.names, ids(server)) == (["a"], ["job"])


@pytest.mark.parametrize("before", [[], ["Hello."]], ids=["at the start", "later"])
def test_an_edit_does_not_pay_again(model, server, marks, before):
    model.always(lambda request: "Hi." if request.last == "Hello." else pays_once(request))
    if before:
        before = [*before, reply_in(post_chat(server, *before, headers=NAMED))]
    post_chat(server, *before, "Pay it now.", headers=NAMED)

    edited = post_chat(server, *before, "Pay it", headers=NAMED)

    assert (edited.status, marks.names) == (422, ["a"])
    fork, [held] = edited.json["error"]["session"], edited.json["error"]["waiting"]
    server.post(f"/v1/sessions/{fork}/calls/{held['call']}/approve")
    assert reply_in(post_chat(server, *before, "Pay it", headers=NAMED))["content"] == "Paid."


def test_a_failure_may_be_retried_only_before_any_call(model, server):
    model.replies(error(401, "Bad key."), call("mark", name="a"), error(401, "Bad key."))

    answers = [post_chat(server, "Pay.") for _ in range(2)]

    assert [each.status for each in answers] == [502, 424]
    assert not is_retried(answers[1])


def test_an_error_in_mid_stream_is_of_no_kind_that_is_retried(model, server):
    model.replies(Reply("Paying.") + call("mark", name="a"), error(401, "No"))

    answer = post_chat(server, "Pay.", stream=True)

    last = json.loads(answer.data.decode().strip().rpartition("data: ")[2])
    assert (answer.status, last["error"]["type"]) == (200, "invalid_request_error")


def test_a_busy_session_refuses_another_message_for_good(model, server, gate):
    model.replies(call("mark", name="a"), gate.before("Paid."))
    body = {"model": "agent", "messages": [user("Pay.")]}
    with closing(server.connect("POST", "/v1/chat/completions", body, NAMED)) as first:
        gate.wait()
        second = post_chat(server, "Pay.", "Hello?", headers=NAMED)
        gate.open()

        assert (second.status, is_retried(second), first.getresponse().status) == (423, False, 200)


def test_a_stopping_server_asks_for_a_retry_only_of_what_never_began(
    perdure, model, server, marks, gate
):
    perdure.agent(tools={"mark": marks.tool(after=gate)})
    model.always(pays_once)
    body = {"model": "agent", "messages": [user("Pay.")]}
    with closing(server.connect("POST", "/v1/chat/completions", body, NAMED)) as first:
        gate.wait()
        server.process.terminate()
        until(lambda: server.request("GET", "/healthz").status != 200, "the drain")
        fresh, again = (
            post_chat(server, "Other."),
            post_chat(server, "Pay.", "Well?", headers=NAMED),
        )
        gate.open()

        assert (fresh.status, is_retried(again), first.getresponse().status) == (503, False, 424)
