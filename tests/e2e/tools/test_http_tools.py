"""Tools that are a POST to a URL."""

import re
import socket

import pytest

from harness import HANG_UP, Response, Server, call

FIND_PAYMENT = ["sh", "-c", "cat payment || exit 10"]
IN_PROGRESS = Response("a request with this key is in progress", 409)


def answering(*responses):
    remaining = iter(responses)
    return Server(lambda _: next(remaining))


def keys_sent(server):
    return [post.headers["Idempotency-Key"] for post in server.posts]


def test_the_arguments_are_posted_with_the_call_id_as_idempotency_key(perdure, model):
    perdure.env["BANK_TOKEN"] = "token-for-the-bank"
    model.replies(call("pay", '{"invoice":  17}'), "Done.")
    with answering(Response("paid")) as bank:
        headers = {"Authorization": "Bearer ${BANK_TOKEN}"}
        tool = {"url": f"{bank.url}/pay", "headers": headers, "env": ["BANK_TOKEN"]}
        perdure.run(perdure.agent(tools={"pay": tool}), "Go.")

    [post] = bank.posts
    assert (post.path, post.body) == ("/pay", b'{"invoice":  17}')
    assert post.headers["Content-Type"] == "application/json"
    assert post.headers["Authorization"] == "Bearer token-for-the-bank"
    assert keys_sent(bank) == [event["call"] for event in perdure.events("call_started")]
    assert model.requests[-1].last == "paid"


def test_a_key_in_the_url_comes_from_the_environment_and_is_not_stored(perdure, model):
    perdure.env |= {"HOOK": "T1/B2", "API_KEY": "dummy 4f9c&71e2"}
    model.replies(call("post"), "Done.")
    with answering(Response("ok")) as server:
        tool = {"url": server.url + "/${HOOK}?api_key=${API_KEY}", "env": ["HOOK", "API_KEY"]}
        perdure.run(perdure.agent(tools={"post": tool}), "Go.")

    assert server.posts[0].path == "/T1/B2?api_key=dummy%204f9c%2671e2"
    assert "4f9c" not in str(perdure.events("agent_set"))


def test_a_variable_that_a_url_sends_as_a_password_is_a_secret(perdure, model):
    perdure.env |= {"DOOR": "dummy-Pa55", "ORDER": "created_at"}
    model.replies(call("post"), "Done.")
    with Server(lambda post: Response(post.path.replace("=", " "))) as server:
        tool = {
            "url": server.url + "/?sort_key=${ORDER}&password=${DOOR}",
            "env": ["DOOR", "ORDER"],
        }
        perdure.run(perdure.agent(tools={"post": tool}), "Go.")

    assert model.requests[-1].last == "/?sort_key created_at&password [secret DOOR]"


@pytest.mark.parametrize(
    ("url", "complaint"),
    [("http://127.0.0.1:9/${OTHER}", "under 'env'"), ("${HOOK}", "only its path and query")],
)
def test_a_url_that_could_never_be_filled_is_refused(perdure, url, complaint):
    agent = perdure.agent(tools={"post": {"url": url, "env": ["HOOK"]}})

    assert complaint in perdure.run(agent, "Go.", status=2).err


@pytest.mark.parametrize(
    ("response", "effect", "outcome"),
    [
        (Response("no such invoice", 404), "once", "failed"),
        (Response("moved", 307, {"Location": "/other"}), "once", "failed"),
        (Response("oops", 500), "none", "failed"),
        (Response("oops", 500), "once", "unknown"),
        (HANG_UP, "once", "unknown"),
        (Response([b"pa"], cut=True), "once", "unknown"),
    ],
    ids=["404", "redirect", "500 when reading", "500", "no response", "half a response"],
)
def test_a_bad_response_is_a_failure_only_if_nothing_can_have_happened(
    perdure, model, response, effect, outcome
):
    model.replies(call("pay"), "Done.")
    with answering(response) as bank:
        perdure.run(
            perdure.agent(tools={"pay": {"url": bank.url, "effect": effect}}),
            "Go.",
            status=3 if outcome == "unknown" else 0,
        )

    assert len(bank.posts) == 1
    assert [event["outcome"] for event in perdure.events("call_finished")] == [outcome]


def test_a_connection_that_dies_after_earlier_use_does_not_resend_the_call(perdure, model):
    model.replies(call("pay", invoice=1), call("pay", invoice=2), "Done.")
    with answering(Response("paid"), HANG_UP) as bank:
        perdure.run(perdure.agent(tools={"pay": {"url": bank.url}}), "Go.", status=3)

    assert len(bank.posts) == 2
    assert model.requests[-1].last.startswith("Outcome unknown")


def test_a_call_that_could_not_connect_has_plainly_failed(perdure, model):
    model.replies(call("pay"), "Done.")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        perdure.run(perdure.agent(tools={"pay": {"url": url}}), "Go.")

    assert [event["outcome"] for event in perdure.events("call_finished")] == ["failed"]


def test_an_idempotent_call_is_sent_again_with_the_same_key(perdure, model):
    model.replies(call("pay"), "Done.")
    with answering(Response("busy", 503), Response("paid")) as bank:
        perdure.run(perdure.agent(tools={"pay": {"url": bank.url, "effect": "idempotent"}}), "Go.")

    first, second = keys_sent(bank)
    assert first == second
    assert model.requests[-1].results == ["paid"]


@pytest.mark.parametrize(
    ("last", "outcome"),
    [(Response("paid"), "succeeded"), (IN_PROGRESS, "unknown")],
    ids=["200", "409"],
)
def test_a_retry_that_is_turned_down_says_nothing_of_the_attempt_before(
    perdure, model, last, outcome
):
    model.replies(call("pay"), "Done.")
    with answering(HANG_UP, IN_PROGRESS, last) as bank:
        perdure.run(
            perdure.agent(tools={"pay": {"url": bank.url, "effect": "idempotent"}}),
            "Go.",
            status=3 if outcome == "unknown" else 0,
        )

    [finished] = perdure.events("call_finished")
    assert finished.get("outcome", "succeeded") == outcome
    assert keys_sent(bank) == [finished["call"]] * 3


def test_a_check_is_not_believed_while_the_server_may_still_be_at_work(perdure, model):
    model.replies(call("pay"), "Done.")
    with answering(HANG_UP) as bank:
        tool = {"url": bank.url, "check": FIND_PAYMENT, "timeout": 3600}
        process = perdure.start(perdure.agent(tools={"pay": tool}), "Go.")
        process.await_error("may still be at work")
        process.crash()

        (perdure.work / "payment").write_text("paid late")
        perdure.resume()

    assert len(bank.posts) == 1
    assert model.requests[-1].results == ["paid late"]


def test_a_lowered_timeout_does_not_shorten_the_wait_for_an_earlier_attempt(perdure, model, gate):
    model.replies(call("pay"))
    with Server(gate.before(HANG_UP)) as bank:
        tool = {"url": bank.url, "check": FIND_PAYMENT, "timeout": 3600}
        perdure.start(perdure.agent(tools={"pay": tool}), "Go.").crash_at(gate)

        lowered = perdure.agent(tools={"pay": tool | {"timeout": 50}})
        resumed = perdure.spawn("resume", "job", "--agent", lowered)
        said = resumed.await_error("may still be at work")
        resumed.crash()

    assert float(re.search(r"waiting up to (\S+) s", said)[1]) > 50


def test_a_check_is_believed_once_the_timeout_has_passed(perdure, model):
    model.replies(call("pay"), "Done.")
    with answering(HANG_UP, Response("paid")) as bank:
        tool = {"url": bank.url, "check": FIND_PAYMENT, "timeout": 1}
        perdure.run(perdure.agent(tools={"pay": tool}), "Go.")

    first, second = keys_sent(bank)
    assert first == second
    assert model.requests[-1].results == ["paid"]
