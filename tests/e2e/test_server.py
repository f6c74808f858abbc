"""The REST API: sessions, decisions, events, restarts and moves."""

import itertools
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import Response, Server, call, shell_tool
from harness.bundles import unpack
from harness.served import Served, server_events

JOB = "/v1/sessions/job"


@pytest.fixture
def agent(perdure, marks):
    tools = {"mark": marks.tool(), "gated": marks.tool(approval=True)}
    return perdure.agent(builtin=["ask_user"], tools=tools)


def test_a_session_is_the_same_to_the_api_and_the_command_line(perdure, model, server):
    model.replies(call("mark", name="a"), "Done.", "Again.")

    assert (
        server.start(variables={"n": 2**64 + 1}, pins=["Be kind."], wait=True)["answer"] == "Done."
    )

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


def test_a_subagents_approval_sets_its_parent_going(perdure, model, marks):
    perdure.agent("child.toml", tools={"pay": marks.tool(approval=True)})
    server = Served(perdure, perdure.agent(tools={"child": {"agent": "child.toml"}}))
    model.replies(call("child", task="Pay."), call("pay", name="a"), "Paid.", "Done.")
    [waiting] = server.start(wait=True)["waiting"]

    assert server.post(f"{JOB}/calls/{waiting['call']}/approve", wait=True)["answer"] == "Done."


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
    assert marked == ["crash"]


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
    while server.request("GET", "/healthz").status == 200:
        pass
    assert server.request("POST", "/v1/sessions", {"agent": "agent", "message": "x"}).status == 503
    gate.open()
    server.process.finish(0)

    assert (perdure.show()["status"], perdure.show()["interrupted"]) == ("interrupted", [])
    assert (marks.names, len(model.requests)) == (["a"], 1)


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
    model.always("Done.")
    start = {"agent": "agent", "message": "Go.", "wait": True}
    ids = set()
    for _ in range(2):
        server = Served(perdure, agent)
        for _ in range(2):
            made = server.request("POST", "/v1/sessions", start, {"Idempotency-Key": "one"})
            path = f"/v1/sessions/{made.json['id']}"
            more = {"message": "More.", "wait": True}
            assert (
                server.request("POST", f"{path}/messages", more, {"Idempotency-Key": "two"}).status
                == 200
            )
            fork = server.request("POST", f"{path}/fork", {"turn": 1}, {"Idempotency-Key": "three"})
            ids |= {made.json["id"], fork.json["id"]}
        other = server.request(
            "POST", "/v1/sessions", start | {"message": "x"}, {"Idempotency-Key": "one"}
        )
        assert other.status == 422
        server.process.crash()

    assert (len(ids), len(model.requests)) == (2, 2)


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

    def pages(path: str) -> list:
        page = server.get(f"{path}?limit=2")
        items = page["data"]
        while page["next"] is not None:
            page = server.get(f"{path}?limit=2&after={page['next']}")
            items += page["data"]
        return items

    for path in ["/v1/sessions", f"{JOB}/events", f"{JOB}/turns", f"{JOB}/checkpoints"]:
        assert pages(path) == server.get(f"{path}?limit=1000")["data"]
    assert [each["turn"] for each in pages(f"{JOB}/turns")] == list(range(1, 13))


def test_events_go_on_from_the_last_id_and_follow_other_processes(perdure, model, server):
    model.replies("One.", "Two.")
    last = server.start(wait=True)["seq"]
    events = server.events(after=last - 1)

    assert next(events)["seq"] == last
    perdure.resume("Again.")

    reply = next(each for each in events if each["event"]["type"] == "model_replied")
    assert reply["event"]["text"] == "Two."


def test_sessions_past_the_limit_wait_their_turn(perdure, model, agent, gate):
    server = Served(perdure, agent, "--max-running", 1)
    model.replies(gate.before("One."), "Two.")
    server.start(id="first")
    gate.wait()

    with ThreadPoolExecutor() as pool:
        second = pool.submit(server.start, wait=True)
        while server.request("GET", JOB).status == 404:
            pass
        assert len(model.requests) == 1
        gate.open()

        assert second.result()["answer"] == "Two."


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


def test_a_session_moves_between_servers_with_its_files(perdure, elsewhere, model):
    keys = {"workspace": "work", "builtin": ["write_file", "read_file"]}
    here, there = Served(perdure, perdure.agent(**keys)), Served(elsewhere, elsewhere.agent(**keys))
    model.replies(call("write_file", path="note", content="hello"), "Done.")
    here.start(wait=True)
    assert here.get(f"{JOB}/diff?from=0&to=1")["files"] == [{"path": "note", "change": "added"}]
    assert here.get(f"{JOB}/file?turn=1&path=note")["text"] == "hello"
    assert here.get(f"{JOB}/file?turn=1&path=../agent.toml")["text"] is None

    bundle = here.request("POST", f"{JOB}/export", {"move": True}).data
    arrived = there.request("POST", "/v1/imports", bundle)

    assert (arrived.status, arrived.json["trusted"]) == (201, False)
    assert here.request("POST", f"{JOB}/resume").status == 409
    assert there.request("POST", f"{JOB}/messages", {"message": "Go on."}).status == 400
    model.replies(call("read_file", path="note"), "Read.")
    there.post(f"{JOB}/messages", message="Read it.", agent="agent", wait=True)
    assert model.requests[-1].last == "hello"
    assert there.request("POST", "/v1/imports", bundle[:-40]).status == 400


def test_forks_second_opinions_and_upkeep(model, server):
    model.replies(call("mark", name="a"), "Done.", "Otherwise.", "Forked.")
    server.start(wait=True)

    assert server.post(f"{JOB}/ask", turn=2)["now"]["text"] == "Otherwise."
    fork = server.post(f"{JOB}/fork", turn=1, id="fork", variables={"a": "--b"}, pins=["--trust"])
    assert (fork["status"], fork["variables"], fork["pins"]) == (
        "interrupted",
        {"a": "--b"},
        ["--trust"],
    )
    assert server.post("/v1/sessions/fork/resume", wait=True)["answer"] == "Forked."
    assert server.post(f"{JOB}/tune")["conversations"] == 1
    assert all(each["sound"] for each in server.post("/v1/verify"))
    assert len(server.post("/v1/gc", older_than="0s")["expired"]) == 2


def test_an_export_is_named_for_its_format(model, server):
    model.replies("Done.")
    server.start(wait=True)

    for kind, name in [("bundle", "job.perdure"), ("atif", "job.json"), ("replay", "job.jsonl")]:
        assert (
            server.request("POST", f"{JOB}/export", {"format": kind}).headers.get_filename() == name
        )


def test_a_forks_variables_keep_their_types(model, server):
    model.replies("Done.")
    server.start(wait=True)
    variables = {"n": 2**64 + 1, "digits": "17", "ids": [1, None], "text": "a=\0b"}

    assert server.post(f"{JOB}/fork", turn=1, variables=variables)["variables"] == variables


def test_a_fork_refuses_a_variable_past_its_limit_and_names_that(model, server):
    model.replies("Done.")
    server.start(wait=True)

    refused = server.request("POST", f"{JOB}/fork", {"turn": 1, "variables": {"v": "x" * 200_000}})

    assert (refused.status, "128000 bytes" in refused.error) == (400, True)


def test_a_new_idempotency_key_does_not_get_the_older_fork_with_its_id(model, server):
    model.replies("Done.")
    server.start(wait=True)

    def fork(turn, key):
        body = {"turn": turn, "id": "fork"}
        return server.request("POST", f"{JOB}/fork", body, {"Idempotency-Key": key})

    assert [fork(0, "one").status, fork(1, "two").status] == [201, 400]


def test_exports_and_forks_know_a_secret_whose_name_starts_with_perdure(perdure, model):
    secret = "dummy-key-0123456789"
    agent = perdure.agent(workspace="work", tools={"pay": shell_tool(":", env=["PERDURE_BANK"])})
    server = Served(perdure, agent, env={"PERDURE_BANK": secret})
    model.replies("Done.")
    server.start(wait=True)
    perdure.write("work/settings", f"key = {secret}")

    bundle = server.request("POST", f"{JOB}/export", {}).data
    fork = server.post(f"{JOB}/fork", turn=1, pins=[f"Use {secret}."])

    assert secret.encode() not in b"".join(unpack(bundle).values())
    assert fork["pins"] == ["Use [secret PERDURE_BANK]."]


def test_an_agent_is_served_even_if_a_variable_can_take_only_some_values(perdure):
    tools = {"pick": shell_tool("cat", parameters={"properties": {"size": {"enum": ["S", "M"]}}})}
    steps = [{"id": "a", "goal": "Pick.", "tool": "pick", "arguments": {"size": "{{size}}"}}]
    server = Served(perdure, perdure.workflow(tools=tools, steps=steps))

    assert server.start("", variables={"size": "M"}, wait=True)["status"] == "done"


def attend(server: Served, **body):
    tool = {"name": "pay", "parameters": {"type": "object"}}
    request = {"agent": "agent", "id": "job", "message": "Go.", "tools": [tool]} | body
    return closing(server.connect("POST", "/v1/runs", request))


def test_a_client_runs_its_own_functions_and_its_death_is_a_crash(model, server):
    model.replies(call("pay", invoice=17), "Done.")
    with attend(server) as first:
        run = next(e["data"] for e in server_events(first.getresponse()) if e["event"] == "run")
    while server.get(JOB)["status"] == "running":
        pass
    assert server.request("POST", f"{JOB}/resume").status == 409

    with attend(server) as second:
        events = server_events(second.getresponse())
        check = next(e["data"] for e in events if e["event"] == "check")
        late = server.request("POST", f"/v1/runs/results/{run['ticket']}", {"outcome": "failed"})
        server.post(f"/v1/runs/results/{check['ticket']}", outcome="succeeded", output="Found it.")
        stop = next(e["data"] for e in events if e["event"] == "stop")

    assert (check["call"], check["arguments"]) == (run["call"], {"invoice": 17})
    assert (late.status, stop["answer"], model.requests[-1].last) == (404, "Done.", "Found it.")


def test_metrics_count_turns_tokens_and_calls(model, server):
    model.replies(call("mark", name="a"), "Done.")
    server.start(wait=True)

    lines = server.request("GET", "/metrics").data.decode().splitlines()

    assert 'perdure_turns_total{agent="agent"} 2' in lines
    assert 'perdure_tokens_total{agent="agent",kind="input"} 200' in lines
    assert 'perdure_calls_total{agent="agent",outcome="succeeded"} 1' in lines
    assert 'perdure_model_seconds_bucket{le="+Inf"} 2' in lines


@pytest.mark.parametrize("with_content", [False, True])
def test_traces_follow_the_genai_conventions(perdure, model, agent, with_content):
    bodies = []
    model.replies(call("mark", name="confidential"), "Done.")
    with Server(lambda post: bodies.append(post.body) or Response("{}")) as collector:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": str(with_content),
        }
        server = Served(perdure, agent, env=env)
        server.start("A confidential task.", wait=True)
        server.process.terminate()
        server.process.finish(0)

    batches = [json.loads(body)["resourceSpans"][0]["scopeSpans"][0]["spans"] for body in bodies]
    *parts, run = itertools.chain(*batches)
    assert run["name"] == "invoke_agent agent"
    assert [part["name"] for part in parts] == [
        "chat scripted",
        "execute_tool mark",
        "chat scripted",
    ]
    assert {(part["traceId"], part["parentSpanId"]) for part in parts} == {
        (run["traceId"], run["spanId"])
    }
    assert {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "100"}} in parts[0][
        "attributes"
    ]
    assert (b"confidential" in b"".join(bodies)) == with_content


def test_notes_are_added_found_listed_and_forgotten(server):
    notes = [{"id": "a", "text": "Ada likes green tea."}, {"id": "b", "text": "The van is red."}]
    server.post("/v1/notes", scope="user:ada", notes=notes)

    found = server.post("/v1/notes/search", query="Which teas?", scopes=["user:ada"])
    assert found["notes"][0]["id"] == "a"
    assert server.post("/v1/notes/forget", scope="user:ada", ids=["a"])["removed"] == 1

    assert [each["id"] for each in server.get("/v1/notes?scope=user:ada")["data"]] == ["b"]
    assert [each["scope"] for each in server.get("/v1/scopes")["data"]] == ["user:ada"]


def test_a_request_takes_2000_notes_and_a_search_1000_scopes(server):
    scopes = [f"s{number}" for number in range(1000)]
    server.post("/v1/notes", scope=scopes[-1], notes=[{"text": f"Tea {n}."} for n in range(2000)])

    assert server.post("/v1/notes/search", query="tea 1999", scopes=scopes)["notes"]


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


def test_a_repeated_answer_does_not_answer_the_next_question(perdure, model, agent):
    model.replies(call("ask_user", question="List?"), call("ask_user", question="Delete all?"))
    yes = {"message": "Yes.", "wait": True}
    for _ in range(2):
        server = Served(perdure, agent)
        server.start(wait=True)
        after = server.request("POST", f"{JOB}/messages", yes, {"Idempotency-Key": "k"}).json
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


def test_a_model_that_was_chosen_for_a_session_stays(perdure, model, agent, server):
    model.replies("Done.")

    perdure.run(agent, "Go.", "--detach", "--model", "chosen")
    server.await_stop()

    assert model.requests[0].json["model"] == "chosen"


def test_a_moved_session_can_be_taken_back(model, server):
    model.replies("One.", "Two.")
    server.start(wait=True)
    server.request("POST", f"{JOB}/export", {"move": True})

    server.post(f"{JOB}/resume", reclaim=True, wait=True)

    assert server.post(f"{JOB}/messages", message="Again.", wait=True)["answer"] == "Two."
