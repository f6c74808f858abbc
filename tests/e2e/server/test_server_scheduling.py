"""Which sessions a server or a worker takes up, and when it lets them go."""

import signal
from concurrent.futures import ThreadPoolExecutor

from harness import call, shell_tool, until
from harness.served import JOB, Served, next_data


def test_a_restart_resumes_what_was_running(perdure, model, marks, gate):
    agent = perdure.agent(tools={"mark": marks.tool(after=gate, check=marks.check)})
    model.replies(call("mark", name="a"), "Done.")
    first = Served(perdure, agent)
    first.start()
    first.process.crash_at(gate)

    second = Served(perdure, agent)

    assert second.await_stop()["answer"] == "Done."
    assert marks.names == ["a"]
    marked = [mark["kind"] for turn in second.get(f"{JOB}/turns")["data"] for mark in turn["marks"]]
    assert marked == ["crash", "recovery"]


def test_a_restart_leaves_alone_what_is_not_its_own(perdure, elsewhere, model, gate):
    tools = {"slow": shell_tool(f"{gate}", effect="none")}
    model.always(lambda request: "Done." if request.results else call("slow"))
    for machine, file in [(perdure, "other/agent.toml"), (elsewhere, "agent.toml")]:
        run = machine.start(machine.agent(file, tools=tools), "Go.")
        gate.wait()
        run.crash()
    perdure("import", elsewhere.export(), "--id", "imported")
    (elsewhere.home / "agent.toml").unlink()
    gate.open()

    server = Served(perdure, perdure.agent(tools=tools))
    server.start(id="new", wait=True)

    statuses = {each["id"]: each["status"] for each in server.get("/v1/sessions")["data"]}
    assert statuses == {"job": "interrupted", "imported": "interrupted", "new": "done"}
    assert server.request("POST", "/v1/sessions/imported/resume").status == 400


def test_sigterm_lets_a_call_finish_and_starts_nothing(perdure, model, marks, gate):
    model.replies(call("mark", name="a"))
    server = Served(perdure, perdure.agent(tools={"mark": marks.tool(before=gate)}))
    server.start()
    gate.wait()

    server.process.send_signal(signal.SIGTERM)
    until(lambda: server.request("GET", "/healthz").status != 200, "the drain", interval=0)
    assert server.request("POST", "/v1/sessions", {"agent": "agent", "message": "x"}).status == 503
    gate.open()
    server.process.finish(0)

    assert (perdure.show()["status"], perdure.show()["interrupted"]) == ("interrupted", [])
    assert (marks.names, len(model.requests)) == (["a"], 1)


def test_sessions_past_the_limit_wait_their_turn(perdure, model, agent, gate):
    server = Served(perdure, agent, "--max-running", 1)
    model.replies(gate.before("One."), "Two.")
    server.start(id="first")
    gate.wait()

    with ThreadPoolExecutor() as pool:
        second = pool.submit(server.start, wait=True)
        until(lambda: server.request("GET", JOB).status != 404, "the second session")
        assert len(model.requests) == 1
        gate.open()

        assert second.result()["answer"] == "Two."


def test_a_full_server_reports_a_run_that_is_done(perdure, model, agent, gate):
    server = Served(perdure, agent, "--max-running", 1)
    model.replies("Done.", gate.before("Late."))
    server.start(wait=True)
    server.start(id="slow")
    gate.wait()

    with server.attend() as events:
        assert next_data(events, "stop")["answer"] == "Done."


def test_a_run_that_is_cancelled_while_it_waits_its_turn_ends(perdure, model, agent, gate):
    server = Served(perdure, agent, "--max-running", 1)
    model.replies(gate.before("Late."))
    server.start(id="slow")
    gate.wait()

    with server.attend() as events:
        server.post(f"{JOB}/cancel")

        assert next_data(events, "stop")["status"] == "cancelled"


def test_a_session_that_waits_its_turn_is_taken_up_after_its_agent_was_renamed(
    perdure, model, gate
):
    server = Served(perdure, perdure.agent(name="payer"), "--max-running", 1)
    model.replies(gate.before("One."), "Two.")
    server.start(agent="payer", id="slow")
    gate.wait()
    perdure.agent(name="cashier")

    server.start(agent="payer")
    gate.open()

    assert server.await_stop()["answer"] == "Two."


def test_a_worker_takes_what_is_queued_and_what_is_approved(perdure, model, agent, marks):
    model.replies(call("gated", name="a"), "Done.")
    reader = Served(perdure, perdure.agent("other.toml"))
    assert perdure.run(agent, "Go.", "--detach").out == "job\n"
    assert model.requests == []

    worker = perdure.spawn("worker", agent)
    [waiting] = reader.await_stop()["waiting"]
    perdure("approve", "job", waiting["call"])

    next(each for each in reader.events() if each["event"].get("status") == "done")
    worker.terminate()
    worker.finish(0)
    assert marks.names == ["a"]


def test_a_model_that_was_chosen_for_a_session_stays(perdure, model, agent, server):
    model.replies("Done.")

    perdure.run(agent, "Go.", "--detach", "--model", "chosen")
    server.await_stop()

    assert model.requests[0].json["model"] == "chosen"
