"""/v1/chat/completions, through the official client."""

import pytest

from harness import chunk, error, held_stream, shell_tool, stream
from harness.clients.chat import ids
from harness.models.chat_completions import DONE
from harness.served import JOB, TOKEN, Served, next_data


@pytest.fixture
def agent(perdure, marks):
    tools = {"mark": marks.tool(), "gated": marks.tool(approval=True)}
    return perdure.agent(tools=tools, model={"retries": 1}, limits={"outage": 0})


def test_the_models_are_the_agents(openai, server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=TOKEN) as client:
        assert [each.id for each in client.models.list()] == ["agent"]
        with pytest.raises(openai.NotFoundError):
            client.chat.completions.create(model="gpt", messages=[{"role": "user", "content": "x"}])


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


def test_text_that_was_held_back_from_a_broken_reply_does_not_spoil_the_next(
    perdure, openai, model
):
    perdure.env["MODEL_KEY"] = "dummy-key-0123456789"
    server = Served(perdure, perdure.agent(model={"api_key_env": "MODEL_KEY"}))
    model.replies(stream(chunk(content="d"), cut=True), "done")  # It might start the key.

    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=TOKEN) as client:
        chunks = client.chat.completions.create(
            model="agent", messages=[{"role": "user", "content": "Go."}], stream=True
        )
        heard = "".join(each.choices[0].delta.content or "" for each in chunks)

    assert heard == "done"


def test_a_session_whose_tools_are_functions_is_refused(ask, openai, model, server):
    model.replies(error(401, "Bad key."))
    with server.attend({"name": "pay", "parameters": {"type": "object"}}) as events:
        before = next_data(events, "stop")

    with pytest.raises(openai.BadRequestError, match="functions in a program"):
        ask("How far are you?")

    assert (server.get(JOB)["seq"], ids(server)) == (before["seq"], ["job"])
