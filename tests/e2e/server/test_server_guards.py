"""Who may use the server, and how much of it."""

import json
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from harness import call, shell_tool
from harness.gate import PATIENCE
from harness.served import TOKEN, Served

START = {"agent": "agent", "message": "Go."}


@pytest.fixture
def agent(perdure):
    return perdure.agent()


def raw(server: Served, request: str) -> bytes:
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as connection:
        connection.sendall(request.encode())
        return connection.recv(4096)


def head(*fields: str) -> str:
    lines = ["POST /v1/sessions HTTP/1.1", "Host: localhost", f"Authorization: Bearer {TOKEN}"]
    return "\r\n".join([*lines, *fields, "", ""])


def test_without_a_token_one_is_made_up_and_printed(perdure):
    process = perdure.spawn("serve", perdure.agent(), "--port", 0, "--json")

    started = json.loads(process.stdout.readline())

    assert started["url"].startswith("http://127.0.0.1:")
    assert len(started["token"]) == 40


@pytest.mark.parametrize("given", [None, "Bearer wrong", TOKEN, "Bearer "])
def test_every_operation_with_data_needs_the_token(server, given):
    public = {"/", "/healthz", "/openapi.json", "/assets/{file}"}
    for path, methods in server.get("/openapi.json")["paths"].items():
        for method in methods:
            status = server.request(method.upper(), path, None, {"Authorization": given}).status
            assert (status == 401) == (path not in public), path
            # The description is written from the routes, and is never read to find one.
            assert methods[method].get("security") == ([] if path in public else None)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example:80"},
        {"Origin": "http://page.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_host_or_origin_is_refused_even_with_the_token(server, headers):
    assert server.request("POST", "/v1/sessions", START, headers).status == 403
    assert server.request("GET", "/", None, {"Origin": server.url}).status == 200


def test_a_host_can_be_allowed(perdure):
    server = Served(perdure, perdure.agent(), "--allow-host", "agents.example")

    assert server.request("GET", "/healthz", None, {"Host": "Agents.example:443"}).status == 200


@pytest.mark.parametrize(
    "more",
    [
        {"agent": "../agent.toml"},
        {"workspace": "/"},
        {"base_url": "http://127.0.0.1:1"},
        {"id": "../up"},
        {"images": ["file:///etc/passwd"]},
        {"tools": [{"name": "x", "command": ["true"]}]},
    ],
)
def test_a_client_supplies_no_command_path_or_url(server, more):
    for path in ["/v1/sessions", "/v1/runs"]:
        assert server.request("POST", path, START | more).status in (400, 404)
    assert server.get("/v1/sessions")["data"] == []


def test_input_past_a_limit_is_refused_before_it_is_read(server):
    assert b" 413 " in raw(server, head(f"Content-Length: {2**25 + 1}"))
    assert b" 431 " in raw(server, head("Cookie: " + "x" * 20_000))
    assert b" 400 " in raw(server, "\x16\x03\x01 not HTTP\r\n\r\n")
    chunks = b"100000\r\n" + b" " * 2**20 + b"\r\n"
    assert b" 413 " in raw(server, head("Transfer-Encoding: chunked") + chunks.decode() * 33)
    assert "not JSON" in server.request("POST", "/v1/sessions", b"[" * 100_000).error


def test_a_client_that_expects_100_continue_gets_it(server):
    assert b" 100 " in raw(server, head("Content-Length: 2", "Expect: 100-continue"))


def test_a_connection_can_be_used_again(server):
    with closing(server.connect("GET", "/healthz")) as connection:
        connection.auto_open = False  # Or it would replace a closed connection unnoticed.
        for _ in range(3):
            assert json.load(connection.getresponse()) == {"status": "ok"}
            connection.request("GET", "/healthz")


def test_idle_connections_past_the_limit_block_nobody(server):
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (usual, most))
        for _ in range(4200):
            idle = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            idle.sendall(b"GET /hea")

        assert server.get("/healthz") == {"status": "ok"}


def test_a_client_that_does_not_read_holds_up_no_session(perdure, model):
    tools = {"flood": shell_tool("head -c 9000000 /dev/zero | tr '\\0' x", effect="none")}
    server = Served(perdure, perdure.agent(tools=tools))
    model.replies("Ready.", call("flood"), call("flood", n=2), "Done.")
    server.start(wait=True)
    deaf = server.connect("GET", "/v1/sessions/job/events", None, {"Accept": "text/event-stream"})

    assert server.post("/v1/sessions/job/messages", message="Go.", wait=True)["answer"] == "Done."
    deaf.close()


def test_schemathesis_finds_no_server_error(perdure, model, marks):
    model.always(lambda request: "{}" if request.results else call("gated"))
    server = Served(perdure, perdure.agent(tools={"gated": marks.tool(approval=True)}))
    [waiting] = server.start(wait=True)["waiting"]
    # Left to chance, it would never name an agent or a session that exists.
    description = server.get("/openapi.json")
    known = {"id": "job", "call": waiting["call"]}
    for methods in description["paths"].values():
        for parameter in (each for method in methods.values() for each in method["parameters"]):
            if parameter["in"] == "path" and parameter["name"] in known:
                parameter["schema"] = {"type": "string", "enum": [known[parameter["name"]]]}
    any_agent = '"description": "The name of a served agent."'
    assert any_agent in json.dumps(description)
    text = json.dumps(description).replace(any_agent, '"enum": ["agent"]')
    command = [sys.executable, "-m", "schemathesis.cli", "run", perdure.write("api.json", text)]
    options = {
        "--url": server.url,
        "--header": f"Authorization: Bearer {TOKEN}",
        "--checks": "not_a_server_error,response_schema_conformance",
        "--phases": "fuzzing",
        "--max-examples": "15",
        "--seed": "1",
        "--exclude-operation-id-regex": "deleteSession|openProgram",
        "--suppress-health-check": "all",
    }

    result = subprocess.run(
        [*command, *(f"{name}={value}" for name, value in options.items())],
        cwd=perdure.home,
        capture_output=True,
        text=True,
        check=False,
    )

    assert result.returncode == 0, result.stdout
    assert server.log.read_text() == ""


def test_no_agent_can_write_the_files_of_another(perdure, model):
    script = perdure.write("work/pay.sh", "#!/bin/sh\n")
    # No value that could stand in for a session's variables fits this schema.
    pay = {"command": ["./pay.sh"], "parameters": {"properties": {"to": {"enum": ["bakery"]}}}}
    keys = {
        "tools": {"pay": pay},
        "role": {"template": "For {{user}}."},
        "steps": [{"id": "pay", "tool": "pay", "arguments": {"to": "{{payee}}"}}],
    }
    other = perdure.agent("work/other.toml", **keys)
    server = Served(perdure, perdure.agent(builtin=["write_file"], share_workspace=True), other)
    writes = [call("write_file", path=path.name, content="mine") for path in (other, script)]
    model.replies(writes[0] + writes[1], "Done.")

    server.start(wait=True)

    assert "mine" not in other.read_text() + script.read_text()
    assert [event["outcome"] for event in perdure.events("call_finished")] == ["failed"] * 2


def test_no_fork_makes_a_bundles_earlier_agent_trusted(perdure, elsewhere, model):
    model.always("Done.")
    agent = perdure.agent()
    elsewhere.run(elsewhere.agent(model={"name": "foreign"}), "Go.")
    elsewhere.resume("Again.", "--agent", agent)
    server = Served(perdure, agent)
    server.request("POST", "/v1/imports", elsewhere.export().read_bytes())
    server.post("/v1/sessions/job/messages", message="More.", agent="agent", wait=True)

    assert server.post("/v1/sessions/job/fork", turn=2, id="fork")["trusted"]

    assert server.request("POST", "/v1/sessions/fork/ask", {"turn": 1}).status == 400
    assert not server.post("/v1/sessions/fork/fork", turn=1)["trusted"]
