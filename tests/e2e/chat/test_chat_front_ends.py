"""What chat front ends do: side requests, trimmed histories, and tools of their own naming."""

import json

import pytest

from harness import Reply, call, error
from harness.clients.chat import NAMED, WEATHER, ids, post_chat, reply_in, result_for, user

CHAT = "USER: Pay invoice 17.\nASSISTANT: Paid."
SIDE_REQUESTS = {
    "Open WebUI": [f"### Task:\nName this chat.\n<chat_history>\n{CHAT}\n</chat_history>"],
    "LibreChat": [f"Provide a concise, 5-word-or-less title for the conversation.\n{CHAT}"],
    "NextChat": [
        "Pay invoice 17.",
        {"role": "assistant", "content": "Paid."},
        "Please generate a four to five word title summarizing our conversation.",
    ],
}


def function(name: str) -> dict:
    return {"type": "function", "function": {"name": name, "description": f"Their {name}."}}


class TestSideRequests:
    @pytest.fixture
    def agent(self, perdure, marks):
        return perdure.agent(tools={"mark": marks.tool()}, memory={"write": "shared"})

    @pytest.mark.parametrize("messages", SIDE_REQUESTS.values(), ids=SIDE_REQUESTS)
    def test_one_runs_no_tool_and_leaves_nothing(self, ask, model, server, marks, messages):
        model.replies(Reply("Invoice 17") + call("mark", name="17"))

        reply = ask(*messages)

        assert (reply["content"], reply.get("tool_calls")) == ("Invoice 17", None)
        assert ("Pay invoice 17." in model.requests[0].last, model.requests[0].tools) == (True, [])
        assert (marks.names, ids(server)) == ([], [])

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_header_marks_one_in_any_words(self, model, server, stream):
        model.replies("Invoices")
        body = {"model": "agent", "input": CHAT, "stream": stream}

        answer = server.request("POST", "/v1/responses", body, {"X-Perdure-Task": "title"})

        assert (b'"text":"Invoices"' in answer.data, ids(server)) == (True, [])

    def test_a_persons_message_with_retrieved_text_is_none(self, model, server):
        model.replies("Due soon.")
        wrapped = "### Task:\nRespond to the user query.\n<context></chat_history></context>\nWhen?"

        post_chat(server, wrapped, headers=NAMED | {"X-Perdure-Task": ""})

        assert ("mark" in model.requests[0].tools, ids(server)) == (True, ["job"])

    def test_one_may_ask_for_a_structure(self, model, server):
        model.replies(call("extract", title="Invoice"))
        extract = function("extract")

        answer = post_chat(
            server, *SIDE_REQUESTS["LibreChat"], tools=[extract], tool_choice=extract
        )

        [made] = reply_in(answer)["tool_calls"]
        assert json.loads(made["function"]["arguments"]) == {"title": "Invoice"}
        assert (model.requests[0].tools, ids(server)) == (["extract"], [])

    def test_one_goes_without_a_refused_setting_and_tells_a_failure(self, model, server):
        model.replies(error(400, "Unsupported parameter: temperature"), error(401, "Bad key."))

        answer = post_chat(server, *SIDE_REQUESTS["LibreChat"], temperature=0.2)

        assert (answer.status, "Bad key" in answer.error) == (502, True)
        assert [each.json.get("temperature") for each in model.requests] == [0.2, None]


@pytest.mark.parametrize("name", ["mark", "recall", "ask_user", "files.read/v2", "天気", "x" * 200])
def test_a_clients_tool_may_have_any_name(ask, model, server, marks, name):
    def call_theirs(request):
        [tool] = [t["function"] for t in request.json["tools"] if "Their" in str(t)]
        assert request.json["tool_choice"]["function"]["name"] == tool["name"]
        return call(tool["name"])

    model.replies(call_theirs, call("mark", name="a"), "Done.")

    reply = ask("Go.", tools=[function(name)], tool_choice=function(name))
    done = ask("Go.", reply, result_for(reply, "theirs"))

    assert (reply["tool_calls"][0]["function"]["name"], done["content"]) == (name, "Done.")
    assert (model.requests[-1].results[0], marks.names, ids(server)) == ("theirs", ["a"], ["job"])


def test_tool_choice_narrows_the_clients_tools(model, server):
    model.always("Done.")
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [WEATHER]}}

    for choice in ("none", allowed):
        post_chat(server, "Go.", tools=[WEATHER, function("news")], tool_choice=choice)

    offered = [{"mark", "weather", "news"} & set(each.tools) for each in model.requests]
    assert offered == [{"mark"}, {"mark", "weather"}]


@pytest.mark.parametrize("result", ["approved: false", "approved:", "not approved"])
def test_only_the_word_alone_approves(ask, model, marks, result):
    model.replies(call("gated", name="a"), "Not paid.")
    tools = [function("perdure_approve")]
    reply = ask("Pay.", tools=tools)

    ask("Pay.", reply, result_for(reply, result), tools=tools)

    assert (model.requests[-1].last.endswith(result), marks.names) == (True, [])


def test_an_approval_is_a_call_of_a_function_that_the_client_offers(ask, model, server, marks):
    model.replies(Reply("Paying.") + call("gated", name="a"), call("gated", name="b"))
    model.replies("One is paid.", "Welcome.")
    history, tools = ["Pay."], [function("perdure_approve")]

    for name, result in [("a", "approved"), ("b", "Not that one.")]:
        reply = ask(*history, tools=tools)
        asked = json.loads(reply["tool_calls"][0]["function"]["arguments"])
        assert asked == {"tool": "gated", "arguments": {"name": name}}
        history += [reply, result_for(reply, result)]
    history += [ask(*history, tools=tools), "Thanks."]

    assert ask(*history, tools=tools)["content"] == "Welcome."
    assert model.requests[-1].results[-1].endswith("denied this call. Not that one.")
    assert b"perdure_approve" not in model.requests[-1].body
    assert (marks.names, ids(server)) == (["a"], ["job"])


def talk(server, model, texts, history=None, trim=lambda all_: all_, **fields) -> list:
    """Sends each text after the history so far. The model says which message it answers."""
    model.always(lambda request: f"Heard {request.last}")
    history = history or []
    for text in texts:
        history.append(user(text))
        history.append(reply_in(post_chat(server, *trim(history), **fields)))
    return history


TRIMS = {
    "the last three": lambda history: history[-3:],
    "from a reply on": lambda history: history[-2:],
    "the first and the last": lambda history: history[:2] + history[2:][-3:],
    "a summary": lambda history: [user(f"Sum {len(history)}")] * (len(history) > 5) + history[-3:],
}


@pytest.mark.parametrize("trim", TRIMS.values(), ids=TRIMS)
def test_a_client_that_trims_its_history_stays_in_its_session(server, model, trim):
    history = talk(server, model, "ab", headers=NAMED)

    history = talk(server, model, "cdefg", history, trim, headers=NAMED)

    assert model.requests[-1].conversation == [each["content"] for each in history[:-1]]
    assert ids(server) == ["job"]


@pytest.mark.parametrize("fields", [{"headers": NAMED}, {"user": "ada"}], ids=["name", "user"])
def test_a_trimmed_chat_is_edited_and_stays_in_the_new_session(server, model, fields):
    trim = TRIMS["the last three"]
    history = talk(server, model, "abcd", trim=trim, **fields)
    assert len(ids(server)) == 1

    talk(server, model, "xyzw", history[:-2], trim, **fields)

    assert "Heard d" not in model.requests[-1].text
    assert ("Heard x" in model.requests[-1].text, len(ids(server))) == (True, 2)


def test_an_edit_that_ends_like_the_latest_exchange_is_no_trim(server, model):
    history = talk(server, model, ["a", "yes", "secret", "yes"], headers=NAMED)

    talk(server, model, ["other"], history[:4], headers=NAMED)

    assert ("secret" in model.requests[-1].text, len(ids(server))) == (False, 2)


def test_an_edit_does_not_join_another_chat_that_ends_alike(server, model):
    talk(server, model, ["secret", "more", "yes"], user="ada")
    history = talk(server, model, ["Pay 17.", "yes", "typo"], user="ada")

    talk(server, model, ["mended"], history[:4], user="ada")

    assert ("secret" in model.requests[-1].text, "Pay 17." in model.requests[-1].text) == (
        False,
        True,
    )


def test_a_users_chats_need_no_name(server, model, marks):
    model.replies(call("mark", name="a"), "Paid.")
    paid = talk(server, model, ["Pay."], user="ada")
    other = talk(server, model, ["Hello."], user="ada")

    talk(server, model, ["Bye."], other, user="ada")
    talk(server, model, ["Sure?"], list(paid), user="ada")
    assert (len(model.requests[-1].results), len(ids(server))) == (1, 2)

    talk(server, model, ["Sure?"], list(paid), user="eve")
    assert (model.requests[-1].results, marks.names) == ([], ["a"])


@pytest.mark.parametrize("headers", [{"X-Stainless-Retry-Count": "1"}, {}], ids=["said", "unsaid"])
def test_a_users_retry_in_mid_chat_pays_once(server, model, marks, headers):
    history = [*talk(server, model, ["Hello."], user="ada"), "Pay."]
    model.replies(call("mark", name="a"), "Paid.")
    post_chat(server, *history, user="ada")

    again = post_chat(server, *history, user="ada", headers=headers)

    assert (reply_in(again)["content"], marks.names, len(ids(server))) == ("Paid.", ["a"], 1)


def test_a_made_up_history_may_be_sent_twice(server, model, marks):
    model.replies(*[call("mark", name="a"), "Paid."] * 2)

    for _ in range(2):
        post_chat(server, "Ready?", {"role": "assistant", "content": "Yes."}, "Pay.", user="ada")

    assert (marks.names, len(ids(server))) == (["a", "a"], 2)


def test_a_nameless_chat_stays_in_one_session_once_no_stranger_could_have_it(server, model):
    history = talk(server, model, map(str, range(16)))
    assert len(ids(server)) == 10

    talk(server, model, ["trimmed"], list(history), TRIMS["the last three"])
    talk(server, model, ["other variables"], list(history), metadata={"customer": "7"})

    assert len(ids(server)) == 12
