"""A session rides out a service's bad hour: it waits as it is asked to, sleeps, and goes on."""

import signal
import threading
from datetime import UTC, datetime

import pytest

from harness import Response, ScriptedModel, call, chunk, error, stream
from harness.gate import until
from harness.served import JOB, Served

DOWN = error(503, "Down for lunch.")
QUICK = {"retries": 0}


def sleeping(perdure) -> dict:
    """Waits for the session to sleep."""

    def shown():
        result = perdure("show", "job", "--json", status=None)
        return '"sleeping"' in result.out and perdure.show()

    until(shown, "the session's sleep")
    return shown()


def slept(perdure) -> list[int]:
    return [stop["sleep"] for stop in perdure.events("stopped") if stop["status"] == "sleeping"]


def limited(text: str = "Slow down.", **headers) -> Response:
    return Response(text, 429, {name.replace("_", "-"): value for name, value in headers.items()})


WAITS = {
    "Retry-After": (limited(Retry_After="90"), 90),
    "retry-after-ms comes first": (limited(retry_after_ms="90000", Retry_After="5"), 90),
    "Gemini's field": (limited('[{"error": {"details": [{"retryDelay": "40s"}]}}]'), 40),
    "OpenAI's sentence": (limited("Rate limit reached. Please try again in 1m26.4s."), 86.4),
    "Azure's sentence": (limited("Please retry after 52 seconds."), 52),
    "an error in a stream": (
        Response(
            'data: {"error": {"code": "rate_limit_exceeded", "message": "Try again in 30s."}}\n\n',
            headers={"Content-Type": "text/event-stream"},
        ),
        30,
    ),
    "the limit that is spent": (
        limited(
            x_ratelimit_remaining_requests="7",
            x_ratelimit_reset_requests="9m0s",
            x_ratelimit_remaining_tokens="0",
            x_ratelimit_reset_tokens="2m0s",
        ),
        120,
    ),
}


@pytest.mark.parametrize(("response", "seconds"), WAITS.values(), ids=WAITS)
def test_a_session_sleeps_for_as_long_as_the_service_asks(perdure, model, response, seconds):
    model.replies(response)
    run = perdure.start(perdure.agent(), "Go.")

    wake_at = datetime.fromisoformat(sleeping(perdure)["wake_at"])

    (sleep,) = slept(perdure)
    assert seconds <= sleep / 1000 <= seconds + 1
    assert 0 < (wake_at - datetime.now(UTC)).total_seconds() <= seconds + 1
    run.send_signal(signal.SIGINT)
    assert "perdure resume job" in run.finish(128 + signal.SIGINT).err


def test_a_run_stays_through_an_outage_and_repeats_nothing(perdure, model, marks, write_agent):
    model.replies(call("mark", name="a"), DOWN, DOWN, "Done.")

    result = perdure.run(write_agent(**QUICK), "Go.")

    assert (result.out, marks.names, len(slept(perdure))) == ("Done.\n", ["a"], 2)
    assert "sleeps for" in result.err
    assert "Down for lunch." in result.err


def test_an_outage_past_the_limit_fails_the_session_and_resuming_renews_it(perdure, model):
    model.always(DOWN)
    perdure.run(perdure.agent(model=QUICK, limits={"outage": 1}), "Go.", status=1)
    assert "[limits] outage" in perdure.show()["reason"]
    before = len(slept(perdure))

    model.replies(DOWN, "Done.")

    assert perdure.resume().out == "Done.\n"
    assert (before > 0, len(slept(perdure))) == (True, before + 1)


def test_the_time_in_which_nothing_tries_is_no_part_of_an_outage(perdure, model):
    model.replies(limited(Retry_After="1"))
    run = perdure.start(perdure.agent(model=QUICK, limits={"outage": 3}), "Go.")
    wake_at = datetime.fromisoformat(sleeping(perdure)["wake_at"])
    run.crash()
    until(lambda: (datetime.now(UTC) - wake_at).total_seconds() > 2, "the limit's time")

    model.replies(DOWN, "Done.")

    assert perdure.resume().out == "Done.\n"


@pytest.mark.parametrize("retries", [0, 4])
def test_streams_that_keep_breaking_off_stop_at_the_limit_on_cost(perdure, model, retries):
    broken = stream(chunk(reasoning_content="word " * 400), chunk(content="word " * 200))
    broken.headers["retry-after-ms"] = "1"
    model.always(broken)
    settings = {"retries": retries, "prices": {"input": 0, "output": 1000}}

    perdure.run(perdure.agent(model=settings, limits={"cost": 1}), "Go.", status=3)

    assert len(model.requests) == 2
    assert perdure.show()["usage"]["cost"] == pytest.approx(1.2, rel=0.2)


def test_a_server_that_was_never_there_is_no_outage(perdure):
    with ScriptedModel() as gone:
        settings = gone.settings | QUICK

    assert "no reply" in perdure.run(perdure.agent(model=settings), "Go.", status=1).err


def test_each_model_is_tried_before_and_after_a_sleep(perdure, model, helper):
    model.replies(DOWN, "Done.")
    helper.replies(error(402, "Pay up."))

    assert perdure.run(perdure.agent(model=QUICK, fallback=helper.settings), "Go.").out == "Done.\n"
    assert len(slept(perdure)) == 1


def test_a_parent_sleeps_through_the_outage_of_its_subagent(perdure, model, helper, family):
    model.replies(call("child", task="Look."), "Done.")
    helper.replies(DOWN, "Found.")

    assert perdure.run(family({"model": QUICK}), "Go.").out == "Done.\n"
    assert model.requests[-1].results == ["Found."]
    assert "sleeping" in [stop.get("status") for stop in perdure.events("stopped")]


def test_a_message_ends_a_sleep_and_so_does_cancelling(perdure, model):
    model.replies(limited(Retry_After="600"))
    run = perdure.start(perdure.agent(), "Go.")
    sleeping(perdure)

    perdure("send", "job", "Still there?")
    until(lambda: len(slept(perdure)) == 2, "another sleep, as the service has asked for one")
    perdure("cancel", "job")

    run.finish(1)
    assert (perdure.show()["status"], len(model.requests)) == ("cancelled", 1)


def test_a_sleeping_session_needs_no_process_and_any_server_wakes_it(perdure, model):
    model.always(DOWN)
    agent = perdure.agent(model=QUICK)
    first = Served(perdure, agent)
    first.start()
    until(lambda: first.get(JOB)["status"] == "sleeping", "the sleep")
    until(lambda: b"sessions_running 0" in first.request("GET", "/metrics").data, "its release")
    first.process.crash()
    model.always("Done.")

    second = Served(perdure, agent)

    until(lambda: second.get(JOB)["status"] == "done", "the end")
    assert second.get(JOB)["wake_at"] is None


def test_a_client_that_waits_gets_the_answer_after_the_sleep(perdure, model):
    model.replies(DOWN, "Done.")
    server = Served(perdure, perdure.agent(model=QUICK))

    assert server.start(wait=True)["answer"] == "Done."


def test_sessions_of_one_service_hold_back_together(perdure, model):
    model.replies(limited(Retry_After="600"))
    server = Served(perdure, perdure.agent())
    server.start()
    sleeping(perdure)
    others = [server.start(id=f"other{number}")["id"] for number in range(8)]

    def shown():
        return [server.get(f"/v1/sessions/{other}") for other in others]

    until(lambda: all(other["status"] == "sleeping" for other in shown()), "their sleep")

    assert len(model.requests) == 1
    assert len({other["wake_at"] for other in shown()}) > 1
    assert "Slow down." in shown()[0]["reason"]


KEEP_ALIVES = {
    "comments": ("text/event-stream", ": still here\n\n"),
    "pings": ("text/event-stream", 'data: {"type": "ping"}\n\n'),
    "empty chunks": ("text/event-stream", 'data: {"choices": [{"delta": {}}]}\n\n'),
    "blank lines": ("application/json", "\n"),
}


@pytest.mark.parametrize(("kind", "filler"), KEEP_ALIVES.values(), ids=KEEP_ALIVES)
def test_keep_alives_do_not_hold_a_request_for_ever(perdure, model, kind, filler):
    over = threading.Event()

    def for_ever():
        while not over.wait(0.02):
            yield filler.encode()

    model.replies(Response(for_ever(), headers={"Content-Type": kind}), "Done.")

    result = perdure.run(perdure.agent(model={"timeout": 1}), "Go.")

    over.set()
    assert (result.out, "no progress" in result.err) == ("Done.\n", True)


@pytest.fixture
def asleep(perdure, model):
    """A server whose session sleeps for ten minutes, though its model is back at once."""
    first = Served(perdure, agent := perdure.agent())
    model.replies(limited(Retry_After="600"))
    first.start()
    sleeping(perdure)
    first.process.crash()  # With it goes what it has learned of the service.
    model.always("Done.")
    return Served(perdure, agent)


WAYS_TO_WAKE = {
    "send": lambda perdure, _: perdure("send", "job", "Hello?"),
    "resume": lambda perdure, _: perdure.resume(),
    "POST messages": lambda _, server: server.post(f"{JOB}/messages", message="Hello?"),
    "POST resume": lambda _, server: server.post(f"{JOB}/resume"),
}


@pytest.mark.parametrize("wake", WAYS_TO_WAKE.values(), ids=WAYS_TO_WAKE)
def test_a_served_session_is_woken_early(perdure, asleep, wake):
    wake(perdure, asleep)

    until(lambda: asleep.get(JOB)["status"] == "done", "the end")


def test_a_sleeping_session_is_kept_by_gc_and_can_be_cancelled(perdure, model, asleep):
    perdure("gc", "--older-than", "0s")
    assert asleep.get(JOB)["status"] == "sleeping"

    perdure("cancel", "job")

    assert (asleep.get(JOB)["status"], len(model.requests)) == ("cancelled", 1)


def test_a_sleeping_session_is_forked_and_moved(perdure, elsewhere, asleep):
    perdure("fork", "job", "--turn", "0", "--id", "twin")
    assert perdure.json("show", "twin")["status"] == "interrupted"

    elsewhere("import", perdure.export("--move"))

    assert (asleep.get(JOB)["status"], asleep.get(JOB)["wake_at"]) == ("moved", None)
    assert elsewhere.show()["status"] == "sleeping"
    assert elsewhere.resume("--trust").out == "Done.\n"


def test_a_chat_client_gets_its_answer_after_the_sleep(model, ask):
    model.replies(*[Response("Down.", 503, {"retry-after-ms": "1"})] * 5, "Done.")

    assert ask("Go.")["content"] == "Done."
