"""The reference servers, which `./dev test` installs, and the example that uses one of them."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import call
from harness.mcp.oauth import begin_login, browse

ROOT = Path(__file__).parents[3]
SERVERS = ROOT / "build" / "mcp-servers"


def node_server(name: str, *arguments: str) -> dict:
    script = SERVERS / "node_modules" / "@modelcontextprotocol" / name / "dist" / "index.js"
    if not (shutil.which("node") and script.exists()):
        pytest.skip(f"{name} needs Node, and ./dev test to install it")
    return {"command": "node", "args": [str(script), *arguments]}


def test_the_filesystem_server_writes_and_reads(perdure, model):
    entry = node_server("server-filesystem", "${workspaceFolder}") | {"trust_annotations": True}
    note = str(perdure.work / "note.txt")
    model.replies(call("files__write_file", path=note, content="北京"))
    model.replies(call("files__read_text_file", path=note))
    model.replies(call("files__read_text_file", path=str(perdure.home / "agent.toml")), "Done.")

    perdure.run(perdure.agent(mcp={"files": entry}), "Go.")

    assert model.requests[2].last == "北京"
    assert "Access denied" in model.requests[3].last


def test_the_everything_server_gives_text_structure_and_images(perdure, model):
    entry = node_server("server-everything") | {"env": {"API_TOKEN": "dummy-token-abcdefghij"}}
    model.replies(call("all__get-sum", a=2, b=3), call("all__get-env"))
    model.replies(call("all__get-structured-content", location="Chicago"))
    model.replies(call("all__get-tiny-image"), "Done.")

    perdure.run(perdure.agent(mcp={"all": entry}, model={"images": False}), "Go.")

    total, variables, weather, picture = perdure.events("call_finished")
    assert "is 5" in total["output"]
    assert "[secret API_TOKEN]" in variables["output"]
    assert "temperature" in weather["output"]
    assert "does not fit" not in weather["output"]
    assert [image["media_type"] for image in picture["images"]] == ["image/png"]


def test_the_everything_server_is_killed_in_a_call_and_serves_the_next(perdure, model, gate):
    server = node_server("server-everything")
    # Once it has passed the long call on, the relay stops at the gate with the server's id.
    relay = f"""while read -r line; do
      printf '%s\\n' "$line"; case $line in *long-running*) {gate};; esac
    done"""
    script = f'mkfifo in.$$; exec 3<&0; ({relay}) <&3 >in.$$ & exec node "$0" <in.$$'
    entry = {"command": "sh", "args": ["-c", script, *server["args"]]}
    model.replies(call("all__trigger-long-running-operation", duration=600, steps=1))
    model.replies(call("all__echo", message="again"), "Done.")
    run = perdure.start(perdure.agent(mcp={"all": entry}), "Go.")

    os.kill(gate.wait(), signal.SIGKILL)
    run.finish(3)

    assert "Outcome unknown" in model.requests[1].last
    assert "killed by signal 9" in model.requests[1].last
    assert model.requests[2].last == "Echo: again"


def test_the_everything_server_gets_its_form_filled_in(perdure, model):
    model.replies(call("all__trigger-elicitation-request"), "Done.")
    server = node_server("server-everything") | {"effect": "none"}
    perdure.run(perdure.agent(mcp={"all": server}), "Go.", status=3)

    perdure.resume("name=Ada Lovelace; check=yes")

    assert "Name: Ada Lovelace" in model.requests[1].last


@pytest.fixture
def sdk_server() -> list[str]:
    python = SERVERS / "venv" / "bin" / "python"
    if not python.exists():
        pytest.skip("./dev test installs the Python SDK")
    return [str(python), "-I", str(ROOT / "tests" / "e2e" / "harness/mcp/sdk_server.py")]


def test_a_server_of_the_python_sdk_is_answered_after_its_process_has_ended(
    perdure, model, sdk_server
):
    model.replies(call("s__book"), "Done.")
    server = {"command": sdk_server[0], "args": sdk_server[1:], "effect": "idempotent"}
    agent = perdure.agent(mcp={"s": server})
    assert "How many are you?" in perdure.run(agent, "Go.", status=3).err

    perdure.resume("seats=2")

    assert "Book before you go." in model.requests[0].messages[0]["content"]
    assert model.requests[1].last == "seat 1\nseat 2"


def test_a_server_of_the_python_sdk_gives_and_refreshes_a_login(perdure, model, sdk_server):
    server = perdure.enter_context(subprocess.Popen([*sdk_server, "http"], stdout=subprocess.PIPE))
    perdure.callback(server.kill)
    agent = perdure.agent(mcp={"s": {"url": server.stdout.readline().decode().strip()}})
    model.replies(call("s__book"), "Done.")

    login, url = begin_login(perdure, agent)
    browse(url)
    login.finish()
    perdure.run(agent, "Go.", status=3)
    perdure.resume('{"seats": 1}')

    assert model.requests[1].last == "seat 1"
    assert perdure("mcp", "logout", agent, "s").err == "Logged out of s.\n"


def test_the_example_commits_through_the_git_server_after_approval(perdure):
    programs = SERVERS / "venv" / "bin"
    if not (programs / "mcp-server-git").exists():
        pytest.skip("./dev test installs mcp-server-git")
    perdure.env["PATH"] += f":{programs}"
    perdure.write(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")

    def git(*arguments: str) -> str:
        return subprocess.check_output(
            ["git", *arguments], cwd=perdure.work, env=perdure.env, text=True
        )

    git("init", "--quiet")
    git("commit", "--allow-empty", "--message", "Begin")
    perdure.write("work/notes.txt", "New.\n")

    agent = ROOT / "examples" / "mcp" / "agent.toml"
    perdure.run(agent, "Commit my changes.", "--workspace", perdure.work, status=3)
    assert git("log", "--format=%s") == "Begin\n"
    [waiting] = perdure.waiting()
    perdure("approve", "job", waiting)
    perdure.resume()

    assert git("log", "--format=%s") == "Save the work in progress\nBegin\n"
    assert git("ls-files") == "notes.txt\n"
    assert [event.get("outcome") for event in perdure.events("call_finished")] == [None] * 4
