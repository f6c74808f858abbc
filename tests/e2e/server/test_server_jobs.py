"""The operations that the server does on its pool: moves, forks and upkeep."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from harness import call, shell_tool, until
from harness.served import JOB, Served
from harness.stores.bundles import unpack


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


def test_a_moved_session_can_be_taken_back(model, server):
    model.replies("One.", "Two.")
    server.start(wait=True)
    server.request("POST", f"{JOB}/export", {"move": True})

    server.post(f"{JOB}/resume", reclaim=True, wait=True)

    assert server.post(f"{JOB}/messages", message="Again.", wait=True)["answer"] == "Two."


def test_an_export_is_named_for_its_format(model, server):
    model.replies("Done.")
    server.start(wait=True)

    for kind, name in [("bundle", "job.perdure"), ("atif", "job.json"), ("replay", "job.jsonl")]:
        exported = server.request("POST", f"{JOB}/export", {"format": kind})
        assert exported.headers.get_filename() == name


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


def test_a_fork_resumes_and_takes_no_value_for_an_option(model, server):
    model.replies(call("mark", name="a"), "Done.", "Forked.")
    server.start(wait=True)

    fork = server.post(f"{JOB}/fork", turn=1, id="fork", variables={"a": "--b"}, pins=["--trust"])

    assert fork["status"] == "interrupted"
    assert (fork["variables"], fork["pins"]) == ({"a": "--b"}, ["--trust"])
    assert server.post("/v1/sessions/fork/resume", wait=True)["answer"] == "Forked."


def test_a_forks_variables_keep_their_types(model, server):
    model.replies("Done.")
    server.start(wait=True)
    variables = {"n": 2**64 + 1, "digits": "17", "ids": [1, None], "text": "a=\0b"}

    assert server.post(f"{JOB}/fork", turn=1, variables=variables)["variables"] == variables


def test_a_fork_takes_a_variable_too_large_for_a_command_line(model, server):
    model.replies("Done.")
    server.start(wait=True)
    variables = {"v": "x" * 200_000}

    assert server.post(f"{JOB}/fork", turn=1, variables=variables)["variables"] == variables


def test_long_jobs_are_bounded_hold_nobody_up_and_end_with_their_clients(model, gate, server):
    model.replies("Done.")
    server.start(wait=True)
    model.always(gate.before("Otherwise."))

    with ExitStack() as clients:
        for _ in range(8):
            clients.enter_context(closing(server.connect("POST", f"{JOB}/ask")))
            gate.wait()
        assert server.request("POST", "/v1/verify").status == 429
        assert server.get(JOB)["answer"] == "Done."

    until(lambda: server.request("POST", "/v1/verify").status == 200, "room for a job")


def test_a_server_stops_while_a_job_waits_for_a_model(model, gate, server):
    model.replies("Done.", gate.before("Otherwise."))
    server.start(wait=True)

    with closing(server.connect("POST", f"{JOB}/ask")):
        gate.wait()
        server.process.terminate()
        server.process.finish()


def test_the_same_start_from_many_clients_at_once_is_one_session(model, server):
    model.replies("Done.")
    body = {"agent": "agent", "id": "job", "message": "Go.", "wait": True}

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: server.request("POST", "/v1/sessions", body), range(8)))

    assert sorted(answer.status for answer in answers) == [200] * 7 + [201]
    assert {answer.json["answer"] for answer in answers} == {"Done."}


def test_gc_replaces_the_file_that_the_server_has_open(perdure, model, server):
    model.always("Done.")
    server.start(wait=True)
    file = (perdure.store / "data.mdb").stat().st_ino

    collected = server.post("/v1/gc", older_than="0s")

    assert (collected["expired"], collected["shrunk"]) == (["job"], True)
    assert (perdure.store / "data.mdb").stat().st_ino != file
    assert server.start(wait=True) == perdure.show()


def test_a_new_idempotency_key_does_not_get_the_older_fork_with_its_id(model, server):
    model.replies("Done.")
    server.start(wait=True)

    def fork(turn, key):
        body = {"turn": turn, "id": "fork"}
        return server.request("POST", f"{JOB}/fork", body, {"Idempotency-Key": key})

    assert [fork(0, "one").status, fork(1, "two").status] == [201, 400]


def test_a_turn_is_asked_again_and_a_session_is_tuned(model, server):
    model.replies(call("mark", name="a"), "Done.", "Otherwise.")
    server.start(wait=True)

    assert server.post(f"{JOB}/ask", turn=2)["now"]["text"] == "Otherwise."
    assert server.post(f"{JOB}/tune")["conversations"] == 1


def test_a_session_and_its_fork_are_verified_and_expire(model, server):
    model.replies(call("mark", name="a"), "Done.", "Forked.")
    server.start(wait=True)
    server.post(f"{JOB}/fork", turn=1, id="fork")
    server.post("/v1/sessions/fork/resume", wait=True)

    assert [each["sound"] for each in server.post("/v1/verify")] == [True, True]
    assert sorted(server.post("/v1/gc", older_than="0s")["expired"]) == ["fork", "job"]
