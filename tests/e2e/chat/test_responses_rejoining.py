"""A streamed response is joined again, after a lost connection or a killed server."""

import pytest

from harness import Reply, call, chunk, stream
from harness.clients.responses import (
    APPROVALS,
    WEATHER,
    deltas,
    output_for,
    read_until,
    text_in,
    types_in,
    verdict,
)
from harness.models.chat_completions import held_stream
from harness.served import TOKEN, Served


@pytest.fixture
def responses_of(openai):
    def connect(server: Served):
        url = f"{server.url}/v1"
        client = openai.OpenAI(base_url=url, api_key=TOKEN, _strict_response_validation=True)
        return client.responses

    return connect


@pytest.fixture
def restart(perdure, agent, server, responses_of):
    def kill_and_start():
        server.process.crash()
        return responses_of(Served(perdure, agent))

    return kill_and_start


def rejoin(responses, seen: list):
    after = seen[-1].sequence_number
    return responses.retrieve(seen[0].response.id, stream=True, starting_after=after)


def test_the_rest_follows_any_event(responses_of, server, model):
    model.replies(Reply("Første.") + call("mark"), Reply("二つ目.") + call("weather"))
    responses = responses_of(server)
    events = list(responses.create(model="agent", input="Go.", tools=[WEATHER], stream=True))
    others = [event for event in events if event not in deltas(events)]

    for count in range(1, len(events) + 1):
        joined = events[:count] + list(rejoin(responses, events[:count]))

        assert text_in(joined) == "Første.二つ目."
        assert [event for event in joined if event not in deltas(joined)] == others


def test_another_server_has_the_reply_so_far(perdure, agent, responses_of, server, model, gate):
    model.replies(held_stream("The total", gate, " is 5."))
    with responses_of(server).create(model="agent", input="Sum.", stream=True) as first:
        opening = read_until(first, "The total")[:2]

    second = rejoin(responses_of(Served(perdure, agent)), opening)
    read_until(second, "The total")
    gate.open()

    assert text_in(second) == " is 5."


@pytest.mark.parametrize("by", ["retrieve", "stream"])
def test_a_kill_in_mid_reply_repeats_no_effect_and_no_text(
    responses_of, restart, server, model, marks, gate, by
):
    model.replies(call("weather"), call("gated", name="a"))
    model.replies(held_stream("Paid in f", gate, ""), "Paid in full.")
    responses, options = responses_of(server), {"model": "agent", "tools": [WEATHER, APPROVALS]}
    asked = responses.create(input="Pay.", **options)
    dry = [output_for(asked.output[0], "dry")]
    held = responses.create(input=dry, previous_response_id=asked.id, **options)
    approval = [verdict(held.output[0])]
    with responses.create(
        input=approval, previous_response_id=held.id, stream=True, **options
    ) as s:
        seen = read_until(s, "Paid in f")
        gate.wait()
        responses = restart()

    if by == "retrieve":
        rest = list(rejoin(responses, seen))
    else:
        place = {"response_id": seen[0].response.id, "starting_after": seen[-1].sequence_number}
        with responses.stream(**place) as helper:
            rest = list(helper)

    assert text_in(seen + rest) == rest[-1].response.output_text == "Paid in full."
    assert marks.names == ["a"]


@pytest.mark.parametrize("second", ["It comes to five.", "Five."], ids=["longer", "shorter"])
def test_a_reply_in_other_words_starts_over(responses_of, restart, server, model, gate, second):
    model.replies(held_stream("The total", gate, ""), second)
    with responses_of(server).create(model="agent", input="Sum.", stream=True) as first:
        seen = read_until(first, "The total")
        gate.wait()
        responses = restart()

    rest = list(rejoin(responses, seen))

    assert (rest[0].type, text_in(rest)) == ("response.content_part.added", second)
    assert {event.content_index for event in deltas(rest)} == {1}
    assert [part.text for part in rest[-2].item.content] == [second]
    assert rest[-1].response.output_text == second
    assert text_in(rejoin(responses, seen + rest[:1])) == second


@pytest.mark.parametrize("second", [Reply("It is five."), call("weather")], ids=["text", "call"])
def test_the_clients_helper_follows_a_retry_of_the_model(responses_of, server, model, gate, second):
    model.replies(broken_after("The total", gate), second)

    with responses_of(server).stream(model="agent", input="Sum.", tools=[WEATHER]) as helper:
        read_until(helper, "The total")
        gate.open()
        response = helper.get_final_response()

    assert (response.output_text, len(response.output)) == (second.text or "", 1)


def broken_after(text: str, gate):
    def body():
        yield from stream(chunk(content=text)).body
        gate.hold()

    cut = stream(cut=True)
    cut.body = body()
    return cut


@pytest.fixture
def short_numbers(openai):
    """The options of a client that does not say that it has more than 32 bits for a number."""
    return {"extra_headers": {"X-Stainless-Lang": openai.Omit()}}


@pytest.fixture
def twins(responses_of, server, model, short_numbers) -> tuple[str, str]:
    """Two texts of one length that get the same short number."""
    seen: dict[int, str] = {}
    for text in (f"Pay {amount}" for amount in range(100, 357)):
        model.replies(text)
        events = responses_of(server).create(
            model="agent", input=text, stream=True, **short_numbers
        )
        if (twin := seen.setdefault(deltas(events)[-1].sequence_number, text)) != text:
            return twin, text
    raise AssertionError("a short number has more than 256 checksums")


@pytest.mark.parametrize("is_short", [False, True])
def test_other_words_with_the_same_short_checksum_start_over(
    responses_of, restart, server, model, gate, twins, short_numbers, is_short
):
    model.replies(held_stream(twins[0], gate, ""), twins[1])
    options = short_numbers if is_short else {}
    with responses_of(server).create(model="agent", input="Sum.", stream=True, **options) as first:
        seen = read_until(first, twins[0])
        gate.wait()
        responses = restart()

    assert text_in(rejoin(responses, seen)) == twins[1]


@pytest.mark.parametrize("is_retried", [False, True])
def test_a_short_number_goes_on_unless_the_model_was_asked_again(
    responses_of, server, model, gate, twins, short_numbers, is_retried
):
    responses = responses_of(server)
    if is_retried:
        model.replies(broken_after(twins[0], gate), twins[1] + " now.")
    else:
        model.replies(held_stream(twins[0], gate, " now."))
    with responses.create(model="agent", input="Sum.", stream=True, **short_numbers) as first:
        seen = read_until(first, twins[0])

    rest = rejoin(responses, seen)
    gate.open()

    assert text_in(rest) == (twins[1] if is_retried else "") + " now."


def test_an_open_stream_needs_no_checksum(responses_of, server, model, gate, twins, short_numbers):
    model.replies(broken_after(twins[0], gate), twins[1])
    events = responses_of(server).create(model="agent", input="Sum.", stream=True, **short_numbers)
    read_until(events, twins[0])
    gate.open()

    rest = list(events)

    assert (text_in(rest), rest[-1].sequence_number < 2**31) == (twins[1], True)


def test_a_kill_in_mid_call_ends_in_a_doubt_and_one_payment(
    perdure, responses_of, restart, server, model, marks, gate
):
    perdure.agent(tools={"mark": marks.tool(after=gate)})
    model.replies(Reply("Paying.") + call("mark", name="a"), " I cannot tell.", "Paid.")
    with responses_of(server).create(model="agent", input="Pay.", stream=True) as first:
        seen = read_until(first, "Paying.")
        gate.wait()
        responses = restart()

    rest = list(rejoin(responses, seen))
    unsure = rest[-1].response
    settled = [verdict(unsure.output[-1])]
    paid = responses.create(model="agent", input=settled, previous_response_id=unsure.id)

    assert text_in(seen + rest) == "Paying. I cannot tell."
    assert types_in(unsure) == ["message", "message", "mcp_approval_request"]
    assert (paid.output_text, marks.names) == ("Paid.", ["a"])


def test_a_text_that_outgrows_the_numbers_arrives_whole(responses_of, server, model):
    text = "å" * 140_000
    model.replies(text)
    responses = responses_of(server)

    events = list(responses.create(model="agent", input="Go.", stream=True))

    assert text_in(events) == text
    assert text_in(events[:5] + list(rejoin(responses, events[:5]))) == text
