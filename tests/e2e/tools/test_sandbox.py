"""`shell` under bubblewrap."""

import socket

import pytest

from harness import call
from harness.tools import can_run

CAN_SANDBOX = can_run("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true")
needs_bwrap = pytest.mark.skipif(not CAN_SANDBOX, reason="bubblewrap cannot make a sandbox here")


@pytest.fixture
def shell(perdure, model):
    def run(command: str, file: str = "agent.toml", **keys) -> str:
        agent = perdure.agent(file, builtin=["shell"], tools={"shell": {"sandbox": True} | keys})
        model.replies(call("shell", command=command), "Done.")
        perdure.run(agent, "Go.")
        return model.requests[-1].last

    return run


@needs_bwrap
def test_it_needs_no_approval_and_writes_only_in_the_workspace(perdure, shell):
    shell(f"echo in >inside; echo out >{perdure.home}/outside; echo out >../beside")

    assert (perdure.work / "inside").read_text() == "in\n"
    assert not (perdure.home / "outside").exists()
    assert not (perdure.home / "beside").exists()


@needs_bwrap
def test_it_reaches_neither_a_port_nor_a_socket(perdure, shell, monkeypatch):
    monkeypatch.chdir(perdure.work)
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as local:
        local.bind("door")
        local.listen()
        port = server.getsockname()[1]

        output = shell(f"bash -c 'echo >/dev/tcp/127.0.0.1/{port}'; test -S door || echo no door")

    assert "Connection refused" in output
    assert "no door" in output


@needs_bwrap
def test_it_sees_no_credentials_and_nothing_of_home_but_what_is_named(perdure, shell):
    perdure.write("diary", "private")
    perdure.write("work/app/.env", "private")
    perdure.write("shared/data", "public")

    output = shell("cat ../diary app/.env ../shared/data; ls ../store", readable=["shared"])

    assert "public" in output
    assert "private" not in output
    assert "data.mdb" not in output


@needs_bwrap
@pytest.mark.parametrize("readable", ["{home}/", ".", "{home}/../link"])
def test_it_sees_no_store_in_a_readable_folder_however_that_is_named(perdure, shell, readable):
    link = perdure.home.with_name("link")
    link.symlink_to(perdure.home)

    output = shell(f"ls -R {perdure.home} {link}", readable=[readable.format(home=perdure.home)])

    assert "agent.toml" in output
    assert "data.mdb" not in output


@needs_bwrap
def test_it_cannot_change_its_agent_or_gits_hooks(perdure, shell):
    perdure.write("work/.git/hooks/pre-commit", "old")
    attempts = "echo x >>conf/agent.toml; mv conf moved; echo new >.git/hooks/pre-commit; mv .git g"

    shell(attempts, "work/conf/agent.toml")

    assert not (perdure.work / "conf/agent.toml").read_text().endswith("x\n")
    assert (perdure.work / ".git/hooks/pre-commit").read_text() == "old"


def test_without_bubblewrap_nothing_runs(perdure, model):
    agent = perdure.agent(builtin=["shell"], tools={"shell": {"sandbox": True}})
    perdure.env["PATH"] = str(perdure.home)

    assert "install bubblewrap" in perdure.run(agent, "Go.", status=2).err
    assert (model.requests, perdure.json("list")) == ([], [])
