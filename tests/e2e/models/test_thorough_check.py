"""`check --thorough`, against a sound service and against one fault at a time."""

import json

import pytest

from harness import Reply, call, error

STEPS = ["streamed reply", "tool call", "parallel calls", "fold"]


def latest(request: dict) -> str:
    return json.dumps((request.get("messages") or request["input"])[-1])


def is_summary(request: dict) -> bool:
    return not request.get("tools")


def sound(sent) -> Reply | str:
    said = latest(sent.json)
    if is_summary(sent.json):
        return json.dumps(
            {
                "topics": [{"name": "Cities", "facts": said.rpartition("exactly:")[2][:80]}],
                "recent": "Fine.",
            }
        )
    if "Call look_up for Oslo" in said:
        return call("look_up", city="Oslo")
    if "Call look_up for Lima" in said:
        return call("look_up", city="Lima") + call("look_up", city="Cairo")
    return "OK"


def check(perdure, settings: dict, status: int) -> dict[str, dict]:
    agent = perdure.agent(model=settings | {"retries": 0}, builtin=["read_file"])
    scratch = perdure.home / "tmp"
    scratch.mkdir()
    perdure.env["TMPDIR"] = str(scratch)
    findings = perdure.json("check", agent, "--thorough", status=status)
    assert list(scratch.iterdir()) == []
    return {each["what"].partition(", ")[2]: each for each in findings if ", " in each["what"]}


@pytest.mark.parametrize("fixture", ["model", "claude", "gpt"])
def test_a_sound_service_passes_in_each_protocol(request, perdure, fixture):
    server = request.getfixturevalue(fixture)
    server.always(sound)

    findings = check(perdure, server.settings, 0)

    assert list(findings) == STEPS
    assert "wrote a summary" in findings["fold"]["detail"]
    last = [sent.json for sent in server.requests if sent.json.get("tools")][-1]
    before, _, rest = json.dumps(last).partition("<user_said>")
    quoted, _, after = rest.partition("</user_said>")
    assert "Call look_up for Lima" in quoted
    assert "Call look_up for Lima" not in before + after
    assert "Fine." in json.dumps(last)


def refusing(when):
    return lambda sent: error(400, "Not here.") if when(sent) else None


def calls_for(city: str, reply):
    return lambda sent: reply if f"for {city}" in sent.last and sent.tools else None


FAULTS = {
    "no streams": (refusing(lambda sent: sent.json.get("stream")), "streamed reply", "Not here."),
    "whole replies": (
        lambda sent: Reply("OK").whole() if "word OK" in sent.last else None,
        "streamed reply",
        "sent it whole",
    ),
    "no call": (calls_for("Oslo", "I cannot."), "tool call", "said: I cannot."),
    "bad arguments": (calls_for("Oslo", call("look_up", town=1)), "tool call", "city"),
    "one at a time": (
        calls_for("Lima", call("look_up", city="Lima")),
        "parallel calls",
        "one at a",
    ),
    "no summaries": (refusing(lambda sent: not sent.tools), "fold", "Not here."),
    "no folded history": (
        refusing(lambda sent: "name one" in sent.last and sent.tools),
        "fold",
        "after the fold",
    ),
}


@pytest.mark.parametrize(("fault", "step", "words"), FAULTS.values(), ids=FAULTS)
def test_it_says_what_failed(perdure, model, fault, step, words):
    model.always(lambda sent: fault(sent) or sound(sent))

    findings = check(perdure, model.settings, 1)

    assert [name for name in STEPS if not findings[name]["ok"]] == [step]
    assert words in findings[step]["detail"]


def test_a_model_that_does_not_reply_is_tried_no_further(perdure, model):
    model.always(error(401, "Bad key."))

    assert check(perdure, model.settings, 1) == {}
