"""Vercel's UI message stream and AG-UI, with their own clients and a user's token."""

import json
from dataclasses import replace

import pytest

from harness import Response, call, chunk, error, held_stream, shell_tool, stream
from harness.clients.chat_pages import CLIENTS, ChatPage, node
from harness.gate import until
from harness.served import JOB, Served
from harness.server import EVENT_STREAM

pytestmark = pytest.mark.skipif(not CLIENTS.exists(), reason="the clients are not installed")

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
    "AAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
YES = {"approved": True}
only_vercel = pytest.mark.parametrize("protocol", ["vercel"])
only_ag_ui = pytest.mark.parametrize("protocol", ["ag-ui"])


@pytest.fixture(scope="module")
def clients():
    with node() as process:
        yield process


@pytest.fixture(params=["vercel", "ag-ui"])
def protocol(request):
    return request.param


@pytest.fixture
def open_page(clients, protocol):
    def open_at(server, messages=(), user="ann", may_approve=True):
        token = server.post("/v1/tokens", user=user, may_approve=may_approve)["token"]
        return ChatPage(clients, protocol, server.url, token, messages)

    return open_at


@pytest.fixture
def page(open_page, server):
    return open_page(server)


def saying(text: str, reply):
    return replace(reply, text=text)


def test_a_tool_loop_with_an_approval_and_a_second_message(page, model, server, marks):
    first = saying("Marking.", call("mark", name="a"))
    second = saying("One more.", call("gated", name="b") + call("mark", name="c"))
    model.replies(first, second, "Done.", "Welcome.")

    asked = page.do("send", "Go.")
    assert [(ask["kind"], ask["arguments"]) for ask in asked.asks] == [("approval", {"name": "b"})]
    assert "b" not in marks.names
    page.respond(YES)
    shown = page.do("send", "Thanks.")

    assert shown.texts == ["Go.", "Marking.", "One more.", "Done.", "Thanks.", "Welcome."]
    assert sorted(shown.calls) == [["gated", True], ["mark", True], ["mark", True]]
    assert (shown.asks, shown.error, sorted(marks.names)) == ([], None, ["a", "b", "c"])
    session = server.get(JOB)
    assert (session["user"], session["decisions"][0]["by"]) == ("ann", "user:ann")


def test_an_image_goes_in_and_a_long_result_comes_out_cut(perdure, open_page, model):
    agent = perdure.agent(tools={"read": shell_tool("yes | head -c 20000", effect="none")})
    model.replies(call("read"), "Done.")
    page = open_page(Served(perdure, agent))

    shown = page.do("send", "Look.", PIXEL)

    assert f"data:image/png;base64,{PIXEL}" in json.dumps(model.requests[0].messages)
    assert f"[{20000 - 16384} more bytes]" in json.dumps(shown.messages)


def test_a_denial_gives_the_model_its_reason(page, model, marks):
    model.replies(call("gated", name="a"), "Left alone.")
    page.do("send", "Go.")

    shown = page.respond({"approved": False, "reason": "Too dear."})

    assert (shown.texts, shown.calls) == (["Go.", "Left alone."], [["gated", True]])
    assert "Too dear." in json.dumps(model.requests[-1].messages)
    assert marks.names == []


def test_a_question_is_answered(page, model):
    model.replies(call("ask_user", question="Which?"), "Blue, then.")

    [ask] = page.do("send", "Go.").asks
    shown = page.respond({"answer": "The blue one."})

    assert (ask["kind"], ask["question"]) == ("question", "Which?")
    assert (shown.texts, shown.asks, shown.error) == (["Go.", "Blue, then."], [], None)
    assert "The blue one." in json.dumps(model.requests[-1].messages)


def test_a_subagents_approval_is_asked_for(perdure, open_page, family, model, helper, marks):
    agent = family({"tools": {"gated": marks.tool(approval=True)}})
    model.replies(call("child", task="Mark."), "Done.")
    helper.replies(call("gated", name="a"), "Marked.")
    page = open_page(Served(perdure, agent))
    page.do("send", "Go.")

    shown = page.respond(YES)

    assert (shown.texts, shown.asks, shown.error) == (["Go.", "Done."], [], None)
    assert marks.names == ["a"]


@pytest.mark.parametrize(
    ("end", "again"), [("kill", "rejoin"), ("kill", "resend"), ("terminate", "rejoin")]
)
def test_a_kill_in_the_middle_of_a_text_repeats_nothing(
    perdure, agent, page, model, server, gate, marks, end, again
):
    last = held_stream("Half ", gate, "lost.")
    model.replies(saying("Marking.", call("gated", name="a")), last, "Whole.")
    page.begin("respond", {page.do("send", "Go.").asks[0]["id"]: YES})
    page.await_text("Half ")

    getattr(server.process, end)()
    server.process.wait()
    assert page.finish().error
    Served(perdure, agent, port=server.port)
    shown = page.do(again)

    assert (shown.texts, shown.error) == (["Go.", "Marking.", "Whole."], None)
    assert (shown.calls, shown.asks, marks.names) == ([["gated", True]], [], ["a"])


def test_a_kill_inside_a_call_leaves_a_doubt_to_settle(perdure, open_page, model, gate, marks):
    agent = perdure.agent(tools={"mark": marks.tool(after=gate)})
    model.replies(call("mark", name="a"), "It may be marked.")
    model.always("It is marked.")
    server = Served(perdure, agent)
    page = open_page(server)
    page.begin("send", "Go.")
    gate.wait()

    server.process.crash()
    page.finish()
    server = Served(perdure, agent, port=server.port)
    [ask] = page.do("rejoin").asks
    shown = page.respond({"happened": True, "result": "marked"})

    assert (ask["kind"], ask["tool"], ask["arguments"]) == ("doubt", "mark", {"name": "a"})
    assert shown.texts[:2] == ["Go.", "It may be marked."]
    assert shown.texts.count("It may be marked.") == 1
    assert (shown.asks, shown.error, marks.names) == ([], None, ["a"])
    assert server.get(JOB)["status"] == "done"


def test_a_reloaded_page_rejoins_at_another_server(perdure, agent, page, open_page, model, gate):
    model.replies("Hello.", call("mark", name="a"), held_stream("So far, ", gate, "so good."))
    page.do("send", "Hi.")
    page.begin("send", "Go.")
    kept = page.await_text("So far, ").messages

    reloaded = open_page(Served(perdure, agent), kept[:3])
    reloaded.begin("rejoin")
    reloaded.await_text("So far, ")
    gate.open()

    for shown in (page.finish(), reloaded.finish()):
        assert shown.texts == ["Hi.", "Hello.", "Go.", "So far, so good."]
        assert shown.calls == [["mark", True]]


def test_a_retry_takes_the_text_back(page, model, gate):
    def pieces():
        yield from stream(chunk(content="Wrong ")).body
        gate.hold()

    broken = Response(pieces(), headers=EVENT_STREAM, cut=True)
    model.replies(saying("Marking.", call("mark", name="a")), broken, "Right.")
    page.begin("send", "Go.")
    page.await_text("Wrong ")
    gate.open()

    shown = page.finish()

    assert (shown.texts, shown.calls) == (["Go.", "Marking.", "Right."], [["mark", True]])


def test_a_message_during_a_reply_gets_only_its_own(page, open_page, model, server, gate):
    model.replies(held_stream("First ", gate, "reply."), "Second reply.")
    page.begin("send", "One.")
    page.await_text("First ")
    other = open_page(server)

    other.begin("send", "Two.")
    until(lambda: server.get(JOB)["queued"], "the second message")
    gate.open()

    assert other.finish().texts == ["Two.", "Second reply."]
    assert page.finish().texts == ["One.", "First reply.", "Two.", "Second reply."]


def test_of_two_pages_the_second_is_told_that_it_is_late(page, open_page, model, server, marks):
    model.replies(call("gated", name="a"), "Left alone.")
    other = open_page(server, page.do("send", "Go.").messages)
    other.do("rejoin")
    page.respond({"approved": False})

    assert "already been decided the other way" in other.respond(YES).error
    assert marks.names == []


@pytest.mark.parametrize(
    ("proposed", "route", "decision", "response", "words"),
    [
        (call("gated", name="a"), "approve", {"arguments": {"name": "b"}}, YES, "other arguments"),
        (
            call("ask_user", question="?"),
            "answer",
            {"text": "A"},
            {"answer": "B"},
            "another answer",
        ),
    ],
)
def test_a_late_yes_is_not_taken_for_another_decision(
    page, model, server, proposed, route, decision, response, words
):
    model.replies(proposed, "Done.")
    page.do("send", "Go.")
    [waiting] = server.get(JOB)["waiting"]
    server.post(f"{JOB}/calls/{waiting['call']}/{route}", wait=True, **decision)

    assert words in page.respond(response).error


def test_an_answer_can_be_sent_again(page, model, server):
    model.replies(call("ask_user", question="Which?"), "Done.")
    [ask] = page.do("send", "Go.").asks
    resume = [{"interruptId": ask["id"], "status": "resolved", "payload": {"answer": " Blue.\n"}}]
    body = {"threadId": "job", "runId": "r", "messages": [], "resume": resume}

    assert [server.request("POST", "/v1/ag-ui/agent", body).status for _ in range(2)] == [200, 200]


@only_vercel
def test_an_approval_is_asked_with_the_arguments_that_it_is_for(page, open_page, model, server):
    model.replies(call("gated", name="a"))
    messages = page.do("send", "Go.").messages
    messages[-1]["parts"][-1]["input"] = {"name": "outdated"}

    [ask] = open_page(server, messages).do("resend").asks

    assert ask["arguments"] == {"name": "a"}


def test_a_token_reaches_no_more_than_elsewhere(open_page, model, server, marks):
    model.replies(saying("Private.", call("gated", name="a")))
    page, strangers = open_page(server, may_approve=False), open_page(server, user="bob")
    page.do("send", "Go.")

    assert "may_approve" in page.respond(YES).error
    assert strangers.do("rejoin").texts == []
    assert "not free" in strangers.do("send", "Mine.").error
    assert (marks.names, server.get(JOB)["queued"]) == ([], 0)


def test_a_message_is_refused_while_an_approval_is_awaited(page, open_page, model, server):
    model.replies(call("gated", name="a"))
    page.do("send", "Go.")

    assert "first needs to be approved" in open_page(server).do("send", "Hello?").error
    assert server.get(JOB)["queued"] == 0


def test_a_deleted_chat_is_not_run_again_by_its_page(page, model, server, marks):
    model.replies(call("mark", name="a"), "Done.")
    page.do("send", "Go.")
    until(lambda: server.request("DELETE", JOB).status == 200, "the deletion")

    assert "has not had the message" in page.do("resend").error
    assert marks.names == ["a"]


@only_vercel
def test_regenerate_takes_up_a_failure_and_repeats_nothing(page, model, marks):
    model.replies(call("mark", name="a"), error(400, "No such thing."), "Done.")

    assert "No such thing." in page.do("send", "Go.").error
    for _ in range(2):
        shown = page.do("regenerate")
        assert (shown.texts, shown.calls) == (["Go.", "Done."], [["mark", True]])
    assert marks.names == ["a"]


@only_ag_ui
def test_a_page_without_messages_gets_the_whole_thread(page, open_page, model, server):
    model.replies("Hello.", call("gated", name="a"))
    assert open_page(server).do("rejoin").error is None
    page.do("send", "Hi.")
    before = page.do("send", "Go.")

    assert open_page(server).do("rejoin") == before


@only_ag_ui
def test_a_page_follows_steps_and_approves_one(perdure, open_page, marks):
    steps = [{"id": "first", "tool": "gated", "arguments": {"name": "a"}}]
    server = Served(
        perdure, perdure.workflow(tools={"gated": marks.tool(approval=True)}, steps=steps)
    )
    server.start("", variables={"user": "ann"})
    page = open_page(server)
    page.do("rejoin")

    shown = page.respond(YES)

    assert (shown.calls, shown.error, marks.names) == ([["gated", True]], None, ["a"])


@only_ag_ui
def test_an_interrupt_is_edited_or_cancelled(page, model, marks):
    model.replies(call("gated", name="a"), call("gated", name="c"), "Done.")
    page.do("send", "Go.")

    assert "does not fit" in page.respond({"approved": "yes"}).error
    page.respond(YES | {"editedArgs": {"name": "b"}})

    assert (page.respond(None).texts, marks.names) == (["Go.", "Done."], ["b"])


def said(text: str, id: str = "m1", *parts: dict) -> dict:
    return {"id": id, "role": "user", "parts": [{"type": "text", "text": text}, *parts]}


def test_requests_that_cannot_be_carried_out_are_refused(model, server):
    model.replies("Done.")
    body = {"id": "job", "messages": [said("Go.")], "variables": {"user": "ann"}}
    assert server.request("GET", "/v1/ui/agent/job/stream").status == 204
    first = server.request("POST", "/v1/ui/agent", body)
    assert first.headers["x-vercel-ai-ui-message-stream"] == "v1"
    assert first.data.endswith(b"data: [DONE]\n\n")
    file = {"type": "file", "url": "data:application/pdf;base64,AAAA"}

    for change, status, words in [
        ({"messages": [said("Stop.")]}, 400, "cannot be edited"),
        ({"messages": [said("o.")]}, 400, "cannot be edited"),
        ({"messages": [said(" ", "m2")]}, 400, "no text"),
        ({"messages": [said("Read.", "m2", file)]}, 400, "must be a data: URL"),
        ({"id": "job:child"}, 400, "not a session id"),
        ({"variables": {"user": "bob"}}, 403, "another user's"),
    ]:
        answer = server.request("POST", "/v1/ui/agent", body | change)
        assert (answer.status, words in answer.error) == (status, True), answer.error
    assert server.request("POST", "/v1/ui/other", body).status == 404
    assert b'"delta":"Done."' in server.request("POST", "/v1/ui/agent", body).data
    assert len(model.requests) == 1
