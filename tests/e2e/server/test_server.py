"""The REST API: starting, steering and reading sessions."""

import itertools

import pytest

from harness import call, shell_tool, until
from harness.models.chat_completions import Reply, chunk, stream
from harness.served import JOB, Served, next_data

KEY = {"Idempotency-Key": "k"}


def test_a_session_is_the_same_to_the_api_and_the_command_line(perdure, model, server):
    model.replies(call("mark", name="a"), "Done.", "Again.")

    done = server.start(variables={"n": 2**64 + 1}, pins=["Be kind."], wait=True)

    assert done["answer"] == "Done."
    assert server.get(JOB) == perdure.show()
    assert server.get(f"{JOB}/explain?turn=1") == perdure.explain("--turn", 1)
    assert server.request("GET", f"{JOB}/request?turn=2").data == model.requests[1].body
    assert server.get(f"{JOB}/events")["data"] == perdure.json("log", "job")
    assert server.get(f"{JOB}/checkpoints")["data"] == perdure.json("checkpoints", "job")
    assert server.get(JOB)["variables"] == {"n": 2**64 + 1}
    assert server.post(f"{JOB}/messages", message="More.", wait=True)["answer"] == "Again."


def test_a_decision_sets_the_session_going(model, marks, server):
    calls = call("gated", name="a") + call("gated", name="b") + call("ask_user", question="Why?")
    model.replies(calls, "Done.")
    a, b, question = (each["call"] for each in server.start(wait=True)["waiting"])

    server.post(f"{JOB}/calls/{a}/approve", arguments={"name": "edited"})
    server.post(f"{JOB}/calls/{b}/deny", reason="Too dear.")
    done = server.post(f"{JOB}/calls/{question}/answer", text="Because.", wait=True)

    assert (done["status"], marks.names) == ("done", ["edited"])
    assert "Too dear." in model.requests[-1].results[1]
    assert server.request("POST", f"{JOB}/calls/{a}/approve").status == 400


def test_a_run_stream_tells_of_calls_broken_text_and_decisions(model, server):
    broken = stream(chunk(content="Wrong"), cut=True)
    model.replies(call("mark", name="a"), broken, Reply("Right.") + call("gated", name="b"))

    with server.attend() as events:
        told = [(event["event"], event["data"]) for event in events]

    # The broken text is taken back only if it was sent, which it is not if the retry comes first.
    names = [name for name, _ in told if name not in ("text", "reset", "position")]
    assert names == [
        *("start", "message", "reply_start", "reply_end", "call", "call_start", "call_end"),
        *("reply_start", "reply_end", "call", "decision", "stop"),
    ]
    data = dict(told)
    assert data["call_end"]["call"] == data["call_start"]["call"]
    assert (data["call_end"]["tool"], data["call_end"]["outcome"]) == ("mark", "succeeded")
    text = ""
    for name, each in told:
        if name in ("text", "reset"):
            text = (text if name == "text" else "") + each["text"]
    assert text == "Right."
    [waiting] = data["stop"]["waiting"]
    assert data["decision"] == waiting | {"kind": "approval", "id": data["decision"]["id"]}


def test_a_run_stream_names_calls_that_end_before_their_start_is_durable(perdure, model):
    server = Served(perdure, perdure.agent(builtin=["list_files"]))
    model.replies(*[call("list_files", path="./" * n + ".") for n in range(20)], "Done.")

    with server.attend() as events:
        started = [event["data"]["tool"] for event in events if event["event"] == "call_start"]

    assert started == ["list_files"] * 20


def test_a_workflow_has_a_turn_for_each_step(perdure, marks):
    steps = [
        {"id": "a", "tool": "mark", "arguments": {"name": "a"}},
        {"id": "b", "tool": "mark", "arguments": {"name": "b"}, "needs": ["a"]},
    ]
    server = Served(perdure, perdure.workflow(tools={"mark": marks.tool()}, steps=steps))
    server.start("", wait=True)

    turns = server.all_pages(f"{JOB}/turns", limit=1)

    assert [(row["turn"], [each["tool"] for each in row["calls"]]) for row in turns] == [
        (1, ["a"]),
        (2, ["b"]),
    ]
    assert [step["id"] for step in server.get(f"{JOB}/diff?from=1&to=2")["steps"]] == ["b"]
    assert "made no request" in server.request("GET", f"{JOB}/explain?turn=1").error


def test_a_subagents_approval_sets_its_parent_going(perdure, model, marks):
    perdure.agent("child.toml", tools={"pay": marks.tool(approval=True)})
    server = Served(perdure, perdure.agent(tools={"child": {"agent": "child.toml"}}))
    model.replies(call("child", task="Pay."), call("pay", name="a"), "Paid.", "Done.")
    [waiting] = server.start(wait=True)["waiting"]

    assert server.post(f"{JOB}/calls/{waiting['call']}/approve", wait=True)["answer"] == "Done."


def test_a_changed_agent_file_is_taken_up_between_turns(perdure, model, gate):
    tools = {"slow": shell_tool(f"{gate}")}
    server = Served(perdure, perdure.agent(tools=tools))
    model.replies(call("slow"), "Done.", "Still here.")
    server.start()
    gate.wait()

    agent = perdure.agent(tools=tools, role={"template": "A new role."})
    gate.open()
    server.await_stop()
    agent.write_text("broken [")

    assert server.post(f"{JOB}/messages", message="Hello?", wait=True)["answer"] == "Still here."
    assert [each.messages[0]["content"] for each in model.requests[1:]] == ["A new role."] * 2


def test_a_variable_can_come_with_each_session(perdure, model):
    server = Served(perdure, perdure.agent(role={"template": "You help {{user}}."}))
    model.replies("Done.")

    refused = server.request("POST", "/v1/sessions", {"agent": "agent", "message": "Go."})
    server.start(variables={"user": "Ada"}, wait=True)

    assert (refused.status, "'user'" in refused.error) == (400, True)
    assert model.requests[0].messages[0]["content"] == "You help Ada."


def test_an_idempotency_key_holds_across_a_restart(perdure, model, agent):
    def post(key: str, path: str, body: dict):
        return server.request("POST", path, body, {"Idempotency-Key": key})

    model.always("Done.")
    start = {"agent": "agent", "message": "Go.", "wait": True}
    ids = set()
    for _life in range(2):
        server = Served(perdure, agent)
        for _attempt in range(2):
            made = post("one", "/v1/sessions", start).json["id"]
            path = f"/v1/sessions/{made}"
            assert post("two", f"{path}/messages", {"message": "More.", "wait": True}).status == 200
            ids |= {made, post("three", f"{path}/fork", {"turn": 1}).json["id"]}
        assert post("one", "/v1/sessions", start | {"message": "x"}).status == 422
        server.process.crash()

    assert (len(ids), len(model.requests)) == (2, 2)


def test_a_repeated_approval_does_not_cover_a_doubt_that_arose_since(perdure, model, marks):
    def approve():
        server = Served(perdure, perdure.agent("other.toml"))
        assert server.request("POST", f"{JOB}/calls/{waiting}/approve", {}, KEY).status == 200
        server.process.crash()

    model.replies(call("pay", name="a"), call("pay", name="a"), "Paid.")
    perdure.run(perdure.agent(tools={"pay": marks.tool(approval=True)}), "Go.", status=3)
    [waiting] = perdure.waiting()
    perdure("fork", "job", "--turn", 0, "--id", "fork")
    [twin] = perdure.json("resume", "fork", status=3)["waiting"]
    approve()
    perdure("approve", "fork", twin["call"])
    perdure("resume", "fork")
    perdure.resume(status=3)

    approve()

    assert (perdure.waiting(), marks.names) == ([waiting], ["a"])


def test_a_repeated_settlement_says_nothing_of_a_later_attempt(
    perdure, model, marks, gate, other_gate
):
    def settle():
        server = Served(perdure, perdure.agent("other.toml"))
        path = f"{JOB}/calls/{started['call']}/settle"
        assert server.request("POST", path, {"happened": False}, KEY).status == 200
        server.process.crash()

    model.replies(call("mark", name="a"), "Done.")
    agent = perdure.agent(tools={"mark": marks.tool(before=gate, after=other_gate)})
    perdure.start(agent, "Go.").crash_at(gate)
    [started] = perdure.events("call_started")
    settle()
    perdure.spawn("resume", "job").crash_at(other_gate)

    settle()
    perdure.resume(status=None)

    assert marks.names == ["a"]
    assert "Outcome unknown" in model.requests[-1].last


def test_a_repeated_start_or_resumption_renews_no_limit(perdure, model, marks):
    agent = perdure.agent(tools={"mark": marks.tool()}, limits={"turns": 1})
    model.always(lambda request: call("mark", name=str(len(request.results))))
    start = {"agent": "agent", "id": "job", "message": "Go."}

    for path, body, made in [("/v1/sessions", start, ["0"]), (f"{JOB}/resume", {}, ["0", "1"])]:
        for _life in range(2):
            server = Served(perdure, agent)
            after = server.request("POST", path, body | {"wait": True}, {"Idempotency-Key": path})
            server.process.crash()

            assert (after.json["status"], marks.names) == ("waiting", made)


@pytest.mark.parametrize("resumes", [False, True], ids=["start", "resumption"])
def test_a_repeated_run_renews_no_limit(perdure, model, marks, resumes):
    agent = perdure.agent(tools={"mark": marks.tool()}, limits={"turns": 1})
    model.always(lambda request: call("mark", name=str(len(request.results))))
    if resumes:
        perdure.run(agent, "Go.", status=3)
    body = {"agent": "agent", "id": "job", "tools": []}
    body |= {"resume": True} if resumes else {"message": "Go."}

    for _life in range(2):
        server = Served(perdure, agent)
        assert server.request("POST", "/v1/runs", body, KEY).status == 200
        server.process.crash()

        assert marks.names == (["0", "1"] if resumes else ["0"])


def test_a_repeated_unpin_does_not_remove_the_next_pin(perdure, model, agent):
    model.replies("Done.")
    perdure.run(agent, "Go.", "--pin", "Be brief.", "--pin", "Never pay over 100.")

    for _life in range(2):
        server = Served(perdure, agent)
        after = server.request("POST", f"{JOB}/unpin", {"pin": "1"}, KEY).json
        server.process.crash()

        assert after["pins"] == ["Never pay over 100."]


def test_a_repeated_run_makes_one_session(model, server, marks):
    model.always(lambda request: "Paid." if request.results else call("mark", name="a"))
    body = {"agent": "agent", "message": "Pay.", "tools": []}

    for _ in range(2):
        assert b"Paid." in server.request("POST", "/v1/runs", body, KEY).data

    assert (len(server.get("/v1/sessions")["data"]), marks.names) == (1, ["a"])


def test_the_id_of_a_running_session_takes_only_the_same_task(perdure, model, server, gate):
    model.replies(gate.before("Done."))
    task = "A long start. " * 20
    server.start(task)
    gate.wait()

    assert server.start(task)["status"] == "running"
    other = {"agent": "agent", "id": "job", "message": task + "And more."}
    assert server.request("POST", "/v1/sessions", other).status == 400
    perdure.resume(status=4)


def test_lists_come_in_pages(model, server):
    numbers = itertools.count()
    model.always(
        lambda request: (
            "Done." if len(request.results) > 10 else call("mark", name=str(next(numbers)))
        )
    )
    for name in ["a", "b", "job"]:
        server.start(id=name, wait=True)

    for path in ["/v1/sessions", f"{JOB}/events", f"{JOB}/turns", f"{JOB}/checkpoints"]:
        assert server.all_pages(path, limit=2) == server.get(f"{path}?limit=1000")["data"]
    assert [each["turn"] for each in server.all_pages(f"{JOB}/turns", limit=2)] == list(
        range(1, 13)
    )


def test_events_go_on_from_the_last_id_and_follow_other_processes(perdure, model, server):
    model.replies("One.", "Two.")
    last = server.start(wait=True)["seq"]
    events = server.events(after=last - 1)

    assert next(events)["seq"] == last
    perdure.resume("Again.")

    reply = next(each for each in events if each["event"]["type"] == "model_replied")
    assert reply["event"]["text"] == "Two."


def test_cancelling_ends_a_running_call(perdure, model, marks, gate):
    server = Served(perdure, perdure.agent(tools={"mark": marks.tool(before=gate)}))
    model.replies(call("mark", name="a"))
    server.start()
    gate.wait()
    assert server.request("DELETE", JOB).status == 409

    assert server.post(f"{JOB}/cancel", wait=True)["status"] == "cancelled"
    gate.open()

    assert server.request("DELETE", JOB).status == 200
    assert (server.request("GET", JOB).status, marks.names) == (404, [])


def test_an_agent_is_served_even_if_a_variable_can_take_only_some_values(perdure):
    tools = {"pick": shell_tool("cat", parameters={"properties": {"size": {"enum": ["S", "M"]}}})}
    steps = [{"id": "a", "goal": "Pick.", "tool": "pick", "arguments": {"size": "{{size}}"}}]
    server = Served(perdure, perdure.workflow(tools=tools, steps=steps))

    assert server.start("", variables={"size": "M"}, wait=True)["status"] == "done"


def test_a_client_runs_its_own_functions_and_its_death_is_a_crash(model, server):
    pay = {"name": "pay", "parameters": {"type": "object"}}
    model.replies(call("pay", invoice=17), "Done.")
    with server.attend(pay) as events:
        run = next_data(events, "run")
    until(lambda: server.get(JOB)["status"] != "running", "the run's end")
    assert server.request("POST", f"{JOB}/resume").status == 409

    with server.attend(pay) as events:
        check = next_data(events, "check")
        late = server.request("POST", f"/v1/runs/results/{run['ticket']}", {"outcome": "failed"})
        server.post(f"/v1/runs/results/{check['ticket']}", outcome="succeeded", output="Found it.")
        stop = next_data(events, "stop")

    assert (check["call"], check["arguments"]) == (run["call"], {"invoice": 17})
    assert (late.status, stop["answer"], model.requests[-1].last) == (404, "Done.", "Found it.")


def test_a_repeated_answer_does_not_answer_the_next_question(perdure, model, agent):
    model.replies(call("ask_user", question="List?"), call("ask_user", question="Delete all?"))
    yes = {"message": "Yes.", "wait": True}
    for _ in range(2):
        server = Served(perdure, agent)
        server.start(wait=True)
        after = server.request("POST", f"{JOB}/messages", yes, KEY).json
        server.process.crash()

        assert after["waiting"][0]["arguments"] == {"question": "Delete all?"}


@pytest.mark.parametrize(
    ("path", "more"),
    [(f"{JOB}/messages", {}), ("/v1/runs", {"id": "job", "resume": True})],
    ids=["messages", "runs"],
)
def test_an_answer_that_is_refused_as_busy_is_not_recorded(perdure, model, gate, path, more):
    tools = {"slow": shell_tool(f"{gate}", effect="none")}
    server = Served(perdure, perdure.agent(builtin=["ask_user"], tools=tools))
    model.replies(call("ask_user", question="Pay?") + call("slow"))
    server.start()
    gate.wait()

    refused = server.request("POST", path, {"agent": "agent", "message": "Yes."} | more)

    assert refused.status == 409
    assert [each["tool"] for each in server.get(JOB)["waiting"]] == ["ask_user"]
