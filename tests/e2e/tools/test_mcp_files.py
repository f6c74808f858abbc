"""The files of other MCP clients: their layouts, and their ways of switching things off."""

import json

import pytest

from harness import call
from harness.machine import toml
from harness.mcp.mcp_core import tool
from harness.mcp.servers import HttpMcp

ALL = ["read", "read_all", "wipe"]


def offered(perdure, model, content: str | dict, name: str = "mcp.json") -> list[str]:
    perdure.write(name, content if isinstance(content, str) else json.dumps(content))
    model.replies("Done.")
    perdure("run", perdure.agent(mcp_servers=name, runtime_tools=[]), "Go.")
    return [each.removeprefix("db__") for each in model.requests[-1].tools]


@pytest.fixture
def db(stdio_mcp):
    stdio_mcp.offer(*map(tool, ALL))
    return stdio_mcp.entry


def test_comments_and_trailing_commas_are_read_and_strings_are_left_alone(perdure, model, db):
    entry = json.dumps(db | {"env": {"NOTE": "a // b /* c */ ,}"}})
    lines = [
        "\ufeff// Team servers",
        '{ /* ours */ "servers": {',
        f'"db": {entry}, // main',
        "}, }",
    ]
    perdure.write("mcp.jsonc", "\r\n".join([*lines, "// the end"]))
    model.replies(call("db__read", shell='echo "$NOTE" | tr a-c A-C'), "Done.")

    perdure.run(perdure.agent(mcp_servers="mcp.jsonc"), "Go.")

    assert model.requests[1].last == "A // B /* C */ ,}\n"


def test_each_layout_is_found(perdure, model, db):
    words = [db["command"], *db["args"]]
    layouts = [
        {"mcp": {"servers": {"db": db}}, "editor.tabSize": 2},
        {"mcp.servers": {"db": db}},
        {"customizations": {"vscode": {"mcp": {"servers": {"db": db}}}}},
        {"context_servers": {"db": {"command": {"path": db["command"], "args": db["args"]}}}},
        {"$schema": "x", "mcp": {"db": {"type": "local", "command": words, "enabled": True}}},
        {"amp.mcpServers": {"db": db}},
        {"$schema": "x", "db": db},
    ]

    for layout in layouts:
        assert offered(perdure, model, layout) == ALL, layout
    codex = f"model = 'x'\n[mcp_servers]\ndb = {toml(db | {'disabled_tools': ['wipe']})}"
    assert offered(perdure, model, codex, "config.toml") == ["read", "read_all"]


def test_each_spelling_of_a_remote_server_is_read(perdure, model, tmp_path):
    perdure.env["KEY"] = "dummy-key-0123456789"
    with HttpMcp(tmp_path / "server") as server:
        url = server.entry["url"]
        for entry in [
            {"httpUrl": url, "headers": {"Authorization": "Bearer ${KEY}"}},
            {"serverUrl": url, "headers": {"Authorization": "Bearer ${env:KEY}"}},
            {"type": "remote", "url": url, "headers": {"Authorization": "Bearer {env:KEY}"}},
            {"url": url, "bearer_token_env_var": "KEY"},
        ]:
            assert offered(perdure, model, {"mcpServers": {"db": entry}}) == ["act", "look"]

    sent = {post.headers["Authorization"] for post in server.server.posts}
    assert sent == {"Bearer dummy-key-0123456789"}


# What the entry says, what the file says beside it, and the tools that are left.
SWITCHES = [
    ({"enabled": False}, {}, []),
    ({"disabled": "true"}, {}, []),
    ({"isActive": False}, {}, []),
    ({}, {"disabledMcpServers": ["db"]}, []),
    ({}, {"mcp": {"excluded": ["db"]}}, []),
    ({}, {"mcp": {"allowed": ["other"]}}, []),
    ({"disabledTools": ["wipe", "gone"]}, {}, ["read", "read_all"]),
    ({"disabledTools": " Read*"}, {}, ["wipe"]),
    ({"includeTools": ["read", "wipe", "gone"], "excludeTools": ["wipe"]}, {}, ["read"]),
    ({"enabled_tools": []}, {}, []),
    ({"tools": ["read"]}, {}, ["read"]),
    ({"tools": ["*"], "enabled": True, "disabledTools": []}, {}, ALL),
    ({"tools": [{"name": "read", "description": "Reads."}]}, {}, ALL),
    ({"tools": {"exclude": ["wipe"]}}, {}, ["read", "read_all"]),
    ({}, {"tools": {"db_wipe": False, "bash": False, "db_read": True}}, ["read", "read_all"]),
    ({}, {"tools": {"db*": False}}, []),
    ({}, {"permissions": {"deny": ["mcp__db__wipe", "Bash(rm *)"]}}, ["read", "read_all"]),
    ({}, {"permissions": {"deny": ["mcp__db2", "Read", "mcp__db2__*"]}}, ALL),
    ({}, {"permissions": {"deny": ["mcp__db"]}}, []),
    ({}, {"permissions": {"deny": ["mcp__*__wipe"]}}, ["read", "read_all"]),
    ({}, {"permission": {"*_read*": "deny"}}, ["wipe"]),
]


def test_each_switch_is_obeyed(perdure, model, db):
    for inside, beside, left in SWITCHES:
        file = {"mcpServers": {"db": db | inside}} | beside
        assert offered(perdure, model, file) == left, (inside, beside)


def test_a_switch_may_have_the_name_that_its_client_gave_the_tool(perdure, model, stdio_mcp):
    stdio_mcp.offer(tool("read"), tool("rows.wipe"))
    file = {
        "mcpServers": {"my db": stdio_mcp.entry},
        "permissions": {"deny": ["mcp__my_db__rows_wipe"]},
    }

    assert offered(perdure, model, file) == ["my_db__read"]


def test_an_editors_name_for_the_home_directory_is_read(perdure, model, db):
    perdure.write("mcp.json", json.dumps({"servers": {"db": db | {"cwd": "${userHome}"}}}))
    model.replies(call("db__read", shell="pwd"), "Done.")

    perdure.run(perdure.agent(mcp_servers="mcp.json"), "Go.")

    assert model.requests[1].last.strip() == str(perdure.home)


def test_a_tool_that_is_switched_off_does_not_run_even_if_it_is_called(
    perdure, model, stdio_mcp, db
):
    perdure.write("mcp.json", json.dumps({"mcpServers": {"db": db | {"disabledTools": ["wipe"]}}}))
    model.replies(call("db__wipe"), "Done.")

    perdure.run(perdure.agent(mcp_servers="mcp.json"), "Go.")
    workflow = perdure.workflow(mcp_servers="mcp.json", steps=[{"id": "a", "tool": "db__wipe"}])

    assert "switches off" in perdure("run", workflow, status=2).err
    assert stdio_mcp.received("tools/call") == []


@pytest.mark.parametrize("switch", [{"enabled": "sometimes"}, {"disabledTools": {"wipe": True}}])
def test_a_switch_that_cannot_be_read_is_refused(perdure, db, switch):
    perdure.write("mcp.json", json.dumps({"mcpServers": {"db": db | switch}}))

    refusal = perdure.run(perdure.agent(mcp_servers="mcp.json"), "Go.", status=2).err

    assert "'db' in " in refusal
    assert f"'{next(iter(switch))}' must be" in refusal
