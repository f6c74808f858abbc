"""Limits pause a session, and their counts survive a crash."""

from harness import call, shell_tool


def counting(request):
    return call("set_variables", variables={"bytes": len(request.body)})


def test_the_turn_limit_pauses_and_resuming_renews_it(perdure, model):
    model.always(counting)

    result = perdure.run(perdure.agent(limits={"turns": 3}), "Go.", status=3)
    assert "limit of 3 turns" in result.err
    assert "perdure resume job" in result.err
    assert (perdure.show()["status"], len(model.requests)) == ("waiting", 3)

    perdure.resume(status=3)
    assert len(model.requests) == 6


def test_each_message_gets_its_own_turns(perdure, model):
    model.replies(counting, "Done.", counting, "Done again.")

    perdure.run(perdure.agent(limits={"turns": 2}), "Go.")

    assert perdure.resume("Again.").out == "Done again.\n"


def test_a_crash_does_not_renew_the_turn_limit(perdure, model, gate):
    model.replies(counting, counting, gate.before("Unheard."))
    model.always(counting)

    perdure.start(perdure.agent(limits={"turns": 4}), "Go.").crash_at(gate)
    perdure.resume(status=3)

    assert perdure.show()["turn"] == 4


def test_a_model_that_repeats_itself_is_warned_and_then_paused_across_a_crash(perdure, model, gate):
    agent = perdure.agent(tools={"poll": shell_tool("echo pending")})
    model.replies(call("poll", a=1, b=2), call("poll", b=2, a=1), gate.before("Unheard."))
    model.always(call("poll", a=1, b=2))

    perdure.start(agent, "Go.").crash_at(gate)
    result = perdure.resume(status=3)

    assert "repeated a call 5 times" in result.err
    shown = perdure.show()
    assert (shown["turn"], shown["usage"]["input_tokens"]) == (5, 500)
    assert sum("Try something else" in request.last for request in model.requests) == 1

    model.replies("Done.")
    perdure.resume()


def test_the_same_call_with_changing_results_is_not_a_repeat(perdure, model):
    agent = perdure.agent(tools={"poll": shell_tool("echo >>polls; wc -l <polls")})
    model.replies(*[call("poll")] * 8, "Done.")

    perdure.run(agent, "Go.")

    assert not any("Try something else" in request.text for request in model.requests)
