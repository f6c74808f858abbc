"""Every other test relies on the scripted servers to notice an invalid request."""

import json

import pytest

from harness.models import sdk
from harness.models.strict import RejectedError, accept

SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": "Hello."}
ANSWER = {"role": "assistant", "content": "Hello."}
A, B = "aaaaaaaaa", "bbbbbbbbb"


def calls(*ids, name="mark", arguments="{}"):
    made = [{"id": each, "function": {"name": name, "arguments": arguments}} for each in ids]
    return {"role": "assistant", "content": None, "tool_calls": made}


def result(call):
    return {"role": "tool", "tool_call_id": call, "content": "done"}


def request(*messages):
    return json.dumps({"model": "m", "messages": messages}).encode()


def test_a_valid_conversation_is_accepted():
    accept(request(SYSTEM, USER, calls(A, B), result(A), result(B), ANSWER, USER))


@pytest.mark.parametrize(
    ("rule", "body"),
    [
        ("no result", request(USER, calls(A, B), result(A))),
        ("no result", request(USER, calls(A), USER, result(A))),
        ("out of place", request(USER, calls(A, B), result(B), result(A))),
        ("out of place", request(USER, result(A))),
        ("must differ", request(USER, calls(A), result(A), calls(A), result(A))),
        ("id 'a:1' is invalid", request(USER, calls("a:1"), result("a:1"))),
        ("name in", request(USER, calls(A, name="x:mark"), result(A))),
        ("valid JSON", request(USER, calls(A, arguments='{"a": "b'), result(A))),
        ("valid JSON", request(USER, calls(A, arguments=r'{"a": "\ud800"}'), result(A))),
        ("UTF-8", request(USER).replace(b"Hello", b"\xff")),
        ("empty", request(USER, ANSWER | {"content": " "}, USER)),
        ("must be the first", request(USER, SYSTEM)),
        ("start with a user", request(SYSTEM, ANSWER, USER)),
        ("alternate", request(USER, USER)),
        ("last message", request(USER, ANSWER)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_request_that_breaks_a_rule_is_rejected(rule, body):
    with pytest.raises(RejectedError, match=rule):
        accept(body)


@pytest.mark.parametrize("provider", sdk.REQUESTS)
def test_the_check_against_an_sdk_finds_an_unknown_field_deep_inside(provider):
    def greeting(**more):
        messages = [{"role": "user", "content": "Hello.", **more}]
        if provider == "openai-responses":
            return {"model": "m", "input": messages}
        return {"model": "m", "max_tokens": 9, "messages": messages}

    sdk.validate(provider, greeting())
    with pytest.raises(RejectedError):
        sdk.validate(provider, greeting(colour="red"))
