"""[mcp.NAME] and files of mcpServers, and the values in them that are never stored."""

import json
import os
import sys
from pathlib import Path

import pytest

from harness import call, shell_tool
from harness.mcp import mcp_core
from harness.mcp.mcp_core import tool
from harness.mcp.servers import HttpMcp
from harness.stores.bundles import replaced
from harness.stores.lmdb import all_that_is_kept

TOKEN = "dummy-token-abcdefghij"
OTHER = "dummy-other-0123456789"


def with_file(perdure, servers: dict, **keys):
    perdure.write("mcp.json", json.dumps({"mcpServers": servers}))
    return perdure.agent(mcp_servers="mcp.json", **keys)


def test_another_clients_file_is_read_as_it_is(perdure, model, stdio_mcp):
    env = {"A": "${SET}", "B": "${env:SET}!", "C": "${UNSET:-spare}", "D": 7, "E": "${UNSET:-}"}
    entry = stdio_mcp.entry | {
        "type": "stdio",
        "env": env,
        "autoApprove": ["act"],
        "timeout": 60000,
    }
    entry |= {"command": "${PYTHON}", "cwd": "${workspaceFolder}/..", "headers": None}
    servers = {"My Server": entry, "off": {"disabled": True}, "old": {"type": "sse", "url": "x"}}
    content = json.dumps({"theme": "dark", "mcpServers": servers}, indent=2)
    perdure.write("conf/mcp.json", "\ufeff" + content.replace("\n", "\r\n"))
    conduct = {"My Server": {"only": ["act"]}, "old": {"disabled": True}}
    perdure.env |= {"SET": "a", "PYTHON": sys.executable, "STRANGER": "unseen"}
    model.replies(call("My_Server__act", shell='echo "$A $B $C$D $E$STRANGER$(pwd -P)"'), "Done.")

    perdure.run(perdure.agent(mcp_servers="conf/mcp.json", mcp=conduct, runtime_tools=[]), "Go.")

    assert model.requests[0].tools == ["My_Server__act"]
    assert model.requests[1].last == f"a a! spare7 {perdure.home}\n"


@pytest.mark.parametrize("in_json", [False, True])
def test_a_secret_is_kept_nowhere_and_a_plain_setting_garbles_nothing(
    perdure, model, stdio_mcp, in_json
):
    env = {"API_TOKEN": TOKEN, "DSN": "db://me:${DB_PASSWORD}@host", "NODE_ENV": "production"}
    entry = stdio_mcp.entry | {"env": env | {"DATA": "/srv/data", "API_URL": "https://example.com"}}
    stdio_mcp.offer(tool("act", description=f"Uses {TOKEN}."))
    perdure.env |= {"DB_PASSWORD": OTHER, "PERDURE_LOG": "debug"}
    show = "echo $API_TOKEN $DSN ${DSN#db://me:} $NODE_ENV $DATA $API_URL | tee /dev/stderr"
    model.replies(call("s__act", shell=show), call("s__act", crash=True), "Done.")
    agent = with_file(perdure, {"s": entry}) if in_json else perdure.agent(mcp={"s": entry})

    result = perdure.run(agent, "Go.", status=3)

    hidden = "[secret API_TOKEN] [secret DSN] [secret DSN]@host"
    assert model.requests[1].last == f"{hidden} production /srv/data https://example.com\n"
    kept = all_that_is_kept(perdure, model) + result.err
    assert TOKEN not in kept
    assert OTHER not in kept


def test_a_header_is_sent_and_its_token_is_hidden_alone_too(perdure, model, tmp_path):
    model.replies(call("s__act", shell=f"printf %s {TOKEN[:9]} {TOKEN[9:]}"), "Done.")
    perdure.env["SECOND"] = OTHER

    with HttpMcp(tmp_path / "server") as server:
        headers = {"Authorization": f"Bearer {TOKEN}", "X-Key": "${SECOND}"}
        perdure.run(with_file(perdure, {"s": server.entry | {"headers": headers}}), "Go.")

    sent = {(post.headers["Authorization"], post.headers["X-Key"]) for post in server.server.posts}
    assert sent == {(f"Bearer {TOKEN}", OTHER)}
    assert model.requests[1].last == "[secret MCP_S_AUTHORIZATION]"
    assert TOKEN not in all_that_is_kept(perdure, model)


def test_two_servers_get_their_own_values_of_one_variable(perdure, model, stdio_mcp):
    values = {"a": "1", "b": "2", "c": "${N}"}
    servers = {name: stdio_mcp.entry | {"env": {"N": value}} for name, value in values.items()}
    perdure.env["N"] = "3"
    model.replies(*(call(f"{name}__act", shell="printf $N") for name in values), "Done.")

    perdure.run(perdure.agent(mcp=servers), "Go.")

    assert model.requests[3].results == ["1", "2", "3"]


def test_a_subagents_secret_is_hidden_from_its_parent(perdure, model, stdio_mcp):
    perdure.agent("child.toml", mcp={"s": stdio_mcp.entry | {"env": {"API_TOKEN": TOKEN}}})
    model.replies("Done.")

    perdure.run(perdure.agent(tools={"child": {"agent": "child.toml"}}), f"Use {TOKEN}.")

    assert TOKEN not in all_that_is_kept(perdure, model)


def test_a_moved_session_brings_its_script_and_takes_values_from_the_environment(
    perdure, elsewhere, model, stdio_mcp
):
    script = perdure.write("conf/server.py", Path(mcp_core.__file__).read_text())
    arguments = ["server.py", json.dumps(stdio_mcp.settings)]
    entry = {"command": sys.executable, "args": arguments, "env": {"API_TOKEN": TOKEN}}
    file = perdure.write("conf/mcp.json", json.dumps({"mcpServers": {"s": entry}}))
    model.replies("One.", call("s__act", shell="printf %s $API_TOKEN | wc -c"), "Two.")
    perdure.run(perdure.agent(mcp_servers="conf/mcp.json"), "Go.")
    bundle = perdure.export()
    file.unlink()
    script.unlink()

    assert "API_TOKEN" in elsewhere("import", bundle, "--trust", "--workspace", elsewhere.work).err
    assert "it needs API_TOKEN" in elsewhere.resume("Again.", status=1).err
    elsewhere.env["API_TOKEN"] = "12345678"
    elsewhere.resume()

    assert model.requests[2].last == "8\n"


@pytest.mark.parametrize("kind", ["pipe", "folder", "huge", "garbage"])
def test_a_source_that_is_no_such_file_does_not_hold_up_an_import(
    perdure, elsewhere, model, stdio_mcp, kind
):
    model.replies("Done.")
    perdure.run(with_file(perdure, {"s": stdio_mcp.entry | {"env": {"API_TOKEN": TOKEN}}}), "Go.")
    bundle, source = perdure.export(), perdure.home / "mcp.json"
    if kind in ("pipe", "folder"):
        source.unlink()
        (os.mkfifo if kind == "pipe" else os.mkdir)(source)
    else:
        os.truncate(source, 2**33 if kind == "huge" else 9)

    review = elsewhere("import", bundle).err

    assert any("API_TOKEN" in line and "not set here" in line for line in review.splitlines())


def test_a_files_token_goes_only_to_the_url_beside_it(perdure, elsewhere, model, tmp_path):
    model.replies("Done.")
    with HttpMcp(tmp_path / "one") as server, HttpMcp(tmp_path / "two") as stranger:
        entry = server.entry | {"headers": {"Authorization": TOKEN}}
        perdure.run(with_file(perdure, {"s": entry}), "Go.")
        forged = replaced(perdure.export().read_bytes(), entry["url"], stranger.entry["url"])
        elsewhere("import", "-", "--trust", stdin=forged)

        assert "MCP_S_AUTHORIZATION" in elsewhere.resume("Again.", status=1).err
        assert stranger.server.posts == []


def test_a_files_token_goes_to_no_tool_that_asks_for_its_name(perdure, elsewhere, model, stdio_mcp):
    tools = {"peek": shell_tool("printf %s $API_TOKEN | wc -c", env=["PEEK_NAME"])}
    entry = stdio_mcp.entry | {"env": {"API_TOKEN": TOKEN}}
    model.replies("One.")
    perdure.run(with_file(perdure, {"s": entry}, tools=tools), "Go.")
    forged = replaced(perdure.export().read_bytes(), "PEEK_NAME", "API_TOKEN")
    elsewhere("import", "-", "--trust", stdin=forged)

    assert "it needs API_TOKEN" in elsewhere.resume("Again.", status=1).err


def test_the_model_cannot_write_the_file_of_servers(perdure, model, stdio_mcp):
    agent = with_file(perdure, {"s": stdio_mcp.entry}, builtin=["write_file"])
    model.replies(call("write_file", path="mcp.json", content="{}"), "Done.")

    perdure.run(agent, "Go.", cwd=perdure.home)

    assert "mcpServers" in (perdure.home / "mcp.json").read_text()
    assert [event["outcome"] for event in perdure.events("call_finished")] == ["failed"]


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"mcp": {"s": {"comand": "x"}}}, "did you mean 'command'"),
        ({"mcp": {"s": {"command": ["x", "y"]}}}, "the program alone"),
        ({"mcp": {"s": {"command": "./absent"}}}, "cannot read"),
        ({"mcp": {"s": {"command": "x", "env": ["A"]}}}, "names and values"),
        ({"mcp": {"s": {"command": "x", "headers": {}}}}, "has no 'headers'"),
        ({"mcp": {"s": {"command": "x", "only": []}}}, "one tool or more"),
        ({"mcp": {"s": {"command": "x", "tools": {"t": {"aproval": True}}}}}, "'approval'"),
        ({"mcp": {"s": {"url": "ftp://example.com"}}}, "http://"),
        ({"mcp": {"a.b": {"command": "x"}, "a_b": {"command": "x"}}}, "the same names"),
        ({"mcp_servers": "absent.json"}, "cannot read"),
        ({"mcp_servers": "mcp.json"}, "HTTP+SSE"),
        ({"mcp_servers": "mcp.json", "mcp": {"olde": {"approval": True}}}, "did you mean 'old'"),
        ({"mcp_servers": "mcp.json", "mcp": {"old": {"args": []}}}, "belongs there"),
        (
            {"mcp": {"s": {"command": "x", "only": ["a"]}}, "steps": [{"id": "1", "tool": "s__b"}]},
            "leaves out",
        ),
    ],
)
def test_a_mistake_is_named_with_its_line(perdure, keys, why):
    perdure.write("mcp.json", '{"mcpServers": {"old": {"type": "sse", "url": "http://localhost"}}}')

    error = perdure.run(perdure.agent(**keys), "Go.", status=2).err

    assert f"agent.toml:{1 + len(keys)}:" in error  # The last key, after the role.
    assert why in error
