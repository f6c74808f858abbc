"""Which exceptions leave a call in doubt, with real libraries against a server that fails them."""

import socket
import sqlite3
import threading
import urllib.request

import httpx2
import pytest
import requests
import urllib3

from harness import call
from perdure import NOT_HAPPENED, ToolError, tool
from perdure.doubt import left_a_request_open

PATIENT = 30

LIBRARIES = {
    "httpx": lambda url, seconds: httpx2.post(url, timeout=seconds, trust_env=False),
    "requests": lambda url, seconds: requests.post(url, timeout=seconds),
    "urllib3": lambda url, seconds: urllib3.request("POST", url, timeout=seconds, retries=False),
    "urllib": lambda url, seconds: urllib.request.urlopen(url, b"", timeout=seconds).read(),
}


@pytest.fixture
def listener(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture
def closed_url():
    """Its port is ours, and nothing listens on it."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield url_of(bound)


def url_of(server) -> str:
    return f"http://127.0.0.1:{server.getsockname()[1]}/refund"


def hang_up_after(server, reply: bytes):
    def serve():
        with server.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(reply)

    threading.Thread(target=serve, daemon=True).start()


def raised_by(function, *arguments) -> Exception:
    try:
        function(*arguments)
    except Exception as error:
        return error
    pytest.fail("nothing was raised")


@pytest.mark.parametrize("post", LIBRARIES.values(), ids=LIBRARIES)
def test_a_timeout_or_a_lost_connection_is_doubt_and_a_refusal_is_not(post, listener, closed_url):
    for reply in [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"]:
        hang_up_after(listener, reply)
        assert left_a_request_open(raised_by(post, url_of(listener), PATIENT))
    assert left_a_request_open(raised_by(post, url_of(listener), 0.05))
    assert not left_a_request_open(raised_by(post, closed_url, PATIENT))


@pytest.mark.parametrize("order", [1, -1])
def test_a_refusal_does_not_hide_a_timeout_of_another_try(listener, closed_url, order):
    first, second = [url_of(listener), closed_url][::order]

    def try_both():
        try:
            requests.post(first, timeout=0.05)
        except requests.RequestException:
            requests.post(second, timeout=0.05)

    assert left_a_request_open(raised_by(try_both))


def test_causes_groups_and_drivers_messages_are_read():
    def wrap():
        try:
            raise httpx2.ReadTimeout("")
        except httpx2.HTTPError:
            raise ValueError("The shop is unwell.") from None

    doubts = [
        raised_by(wrap),
        ExceptionGroup("tasks", [KeyError("a"), ConnectionResetError()]),
        sqlite3.OperationalError("server closed the connection unexpectedly"),
        sqlite3.OperationalError(2013, "Lost connection to MySQL server during query"),
    ]
    failures = [sqlite3.OperationalError("no such table"), KeyError("timeout"), OSError("full")]

    assert [left_a_request_open(each) for each in doubts + failures] == [True] * 4 + [False] * 3


@pytest.mark.parametrize(
    ("key", "error", "refunds", "status"),
    [
        ([], httpx2.ReadTimeout(""), 1, "waiting"),
        (["order"], httpx2.ReadTimeout(""), 1, "waiting"),
        (["order"], KeyError("receipt"), 1, "waiting"),
        ([], KeyError("receipt"), 2, "done"),
        (["order"], ToolError("The lookup timed out."), 2, "done"),
    ],
)
def test_the_model_cannot_repeat_a_refund_in_doubt(client_for, model, key, error, refunds, status):
    made = []

    @tool(key=key)
    def refund(order: str):
        made.append(order)
        if len(made) == 1:
            raise error

    model.replies(call("refund", order="A1"), call("refund", order="A1"), "Done.")

    session = client_for(refund).run("Go.")

    assert (len(made), session.status) == (refunds, status)
    assert str(error) in model.requests[1].last


def test_arguments_that_the_function_never_got_are_no_doubt(client_for, model):
    @tool(key=["day"])
    def close_books(day: complex): ...

    model.replies(call("close_books", day="soon"), "Done.")

    session = client_for(close_books).run("Go.")

    assert (session.status, session.unknown) == ("done", [])
    assert "ValidationError" in model.requests[-1].last


def test_a_check_is_believed_at_once_after_an_exception_that_left_no_request(client_for, model):
    attempts = []

    @tool(key=["order"], check=lambda order: NOT_HAPPENED, timeout=3600)
    def refund(order: str):
        attempts.append(order)
        return 1 / (len(attempts) - 1)

    model.replies(call("refund", order="A1"), "Done.")

    assert (client_for(refund).run("Go.").status, attempts) == ("done", ["A1", "A1"])
