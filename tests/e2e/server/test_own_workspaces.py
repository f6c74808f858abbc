"""A session that is served, or has a user, keeps its files to itself."""

import shutil
from pathlib import Path

import pytest

from harness import call, shell_tool
from harness.served import JOB, Served
from harness.workers import await_status, start_worker
from harness.workspaces import fill, shell, tree

FILES = {
    "builtin": ["shell", "write_file", "read_file", "list_files"],
    "tools": {"shell": {"approval": False}},
}
WRITE = call("write_file", path="id.txt", content="passport")
READ = call("read_file", path="id.txt")


@pytest.fixture(params=["served", "with a user"])
def begin(request, perdure, model):
    """Runs a new session of the agent to its end, and returns its last result."""
    servers = {}

    def run(agent, session, *calls):
        model.replies(*calls, "Done.")
        if request.param == "served":
            server = servers.get(agent) or servers.setdefault(agent, Served(perdure, agent))
            server.start(id=session)
            assert server.await_stop(session)["status"] == "done"
        else:
            perdure("run", agent, "Go.", "--id", session, "--var", f"user={session}")
        return model.requests[-1].last

    return run


def workspace_of(perdure, session="job"):
    return Path(perdure.json("show", session)["workspace"])


def test_each_works_in_its_own_copy(perdure, begin):
    fill(perdure.work, {"policy": "30 days", ".gitignore": "lib\n", "lib/run": "ignored"})
    (perdure.work / "link").symlink_to(perdure.work / "policy")
    (perdure.work / "out").symlink_to("../agent.toml")
    before = tree(perdure.work)
    agent = perdure.agent(workspace="work", **FILES)

    assert (
        begin(agent, "ann", WRITE, shell("printf 5 >link; test -f out && cat policy lib/run"))
        == "5ignored"
    )
    assert "does not exist" in begin(agent, "bob", READ)

    assert tree(perdure.work) == before
    assert (workspace_of(perdure, "ann") / "id.txt").read_text() == "passport"


def test_an_agent_can_share_its_workspace(perdure, begin):
    agent = perdure.agent(workspace="work", share_workspace=True, **FILES)

    begin(agent, "ann", WRITE)

    assert begin(agent, "bob", READ) == "passport"


def test_without_a_named_workspace_file_tools_get_an_empty_one(perdure, begin):
    fill(perdure.work, {"private": "the operator's"})
    agent = perdure.agent(**FILES)

    assert begin(agent, "ann", WRITE, shell("ls")) == "id.txt\n"
    assert "does not exist" in begin(agent, "bob", READ)
    assert set(tree(perdure.work)) == {"private"}


def test_an_agent_without_files_runs_its_commands_where_it_began(perdure, begin):
    agent = perdure.agent(tools={"where": shell_tool("pwd")})

    assert begin(agent, "ann", call("where")) == f"{perdure.work}\n"


def test_a_session_that_only_reads_gets_no_copy_until_it_leaves(perdure, elsewhere, begin):
    fill(perdure.work, {"id.txt": "blank"})

    assert begin(perdure.agent(workspace="work", **FILES), "job", READ) == "blank"

    assert not workspace_of(perdure).exists()
    assert perdure.events("files_recorded") == []
    elsewhere("import", perdure.export())
    assert tree(workspace_of(elsewhere)) == {"id.txt": ("file", b"blank")}
    assert tree(elsewhere.work) == {}


def test_a_subagent_writes_in_its_parents_copy(perdure, begin):
    fill(perdure.work, {"policy": "30 days"})
    perdure.agent("child.toml", **FILES)
    agent = perdure.agent(workspace="work", tools={"child": {"agent": "child.toml"}})

    begin(agent, "job", call("child", task="Write."), WRITE, "Written.")

    assert set(tree(perdure.work)) == {"policy"}
    assert perdure.show()["files"]["count"] == 2


def test_no_session_reaches_the_others_through_a_workspace_around_the_store(perdure, begin):
    agent = perdure.agent(workspace=".", **FILES)
    begin(agent, "ann", WRITE)
    path = str((workspace_of(perdure, "ann") / "id.txt").relative_to(perdure.home))

    assert "passport" not in begin(agent, "bob", call("read_file", path=path))
    assert begin(agent, "cy", shell("find . -name id.txt; echo none")) == "none\n"


def test_a_copy_that_is_lost_is_restored(perdure, model, begin):
    begin(perdure.agent(**FILES), "job", WRITE)
    shutil.rmtree(workspace_of(perdure).parent)
    model.replies(READ, "Done.")

    perdure.resume("Read it.")

    assert model.requests[-1].last == "passport"


def test_naming_the_agents_workspace_again_leaves_the_session_in_its_copy(perdure, model):
    fill(perdure.work, {"policy": "30 days"})
    model.replies("Done.", WRITE, "Done.")
    perdure.run(perdure.agent(**FILES), "Go.", "--var", "user=ann", "--workspace", perdure.work)

    perdure.resume("Write it.", "--workspace", perdure.work)

    assert set(tree(perdure.work)) == {"policy"}
    assert set(tree(workspace_of(perdure))) == {"policy", "id.txt"}


def test_a_session_that_gains_a_user_leaves_the_common_workspace(perdure, model):
    fill(perdure.work, {"policy": "30 days"})
    model.replies("Done.", WRITE, "Done.")
    perdure.run(perdure.agent(workspace="work", **FILES), "Go.")

    perdure.resume("Write it.", "--var", "user=ann")

    assert set(tree(perdure.work)) == {"policy"}
    assert set(tree(workspace_of(perdure))) == {"policy", "id.txt"}


def test_a_fork_of_a_turn_before_the_copy_has_the_agents_files(perdure, model, begin):
    fill(perdure.work, {"id.txt": "blank"})
    begin(perdure.agent(workspace="work", **FILES), "job", READ, WRITE)
    perdure("fork", "job", "--turn", 1, "--id", "fork")
    model.replies(shell("cat id.txt; rm id.txt"), "Done.")

    perdure("resume", "fork", "Go on.")

    assert model.requests[-1].last == "blank"
    assert tree(perdure.work) == {"id.txt": ("file", b"blank")}


def test_another_machine_makes_its_own_copy(site, model):
    desk, far = site("desk"), site("far")
    fill(desk.work, {"id.txt": "blank"})
    agent = desk.agent(**FILES)
    model.replies(READ, "Done.")
    desk.run(agent, "Go.", "--detach", "--var", "user=ann", "--workspace", desk.work)
    shutil.rmtree(workspace_of(desk))
    (desk.work / "id.txt").unlink()

    start_worker(far, agent)

    assert Path(await_status(desk, "done")["workspace"]).is_relative_to(far.home)
    assert model.requests[-1].last == "blank"


def test_a_users_sessions_and_forks_share_one_folder(perdure, model):
    server = Served(perdure, perdure.agent(workspace="files/{{user}}", **FILES))

    def last_result(session, user, asked):
        model.replies(asked, "Done.")
        server.start(id=session, variables={"user": user})
        server.await_stop(session)
        return model.requests[-1].last

    last_result("job", "ann", WRITE)

    assert last_result("second", "ann", READ) == "passport"
    assert "does not exist" in last_result("third", "bob", READ)
    assert server.post(f"{JOB}/fork", turn=0)["workspace"] == str(perdure.home / "files/ann")
    assert tree(perdure.home / "files/ann") == {"id.txt": ("file", b"passport")}
    nobody = server.request("POST", "/v1/sessions", {"agent": "agent", "message": "Go."})
    assert (nobody.status, "needs a user" in nobody.error) == (400, True)


def test_no_name_leaves_the_folder_or_is_anothers(perdure):
    steps = [{"id": "write", "tool": "write_file", "arguments": {"path": "a", "content": ""}}]
    server = Served(
        perdure, perdure.workflow(workspace="files/{{user}}", builtin=["write_file"], steps=steps)
    )
    users = [
        "ann",
        "Ann",
        "ann/",
        "ann/../bob",
        "bob",
        ".",
        "..",
        "../x",
        "/tmp",
        "%2E",
        "a b",
        "a",
    ]
    users += ["{{user}}", "é", "e\u0301", "-rf", "a://b", "x" * 300, "x" * 301]

    for number, user in enumerate(users):
        server.start("", id=f"s{number}", variables={"user": user})
    folders = {Path(server.await_stop(f"s{n}")["workspace"]) for n in range(len(users))}

    assert folders == set((perdure.home / "files").iterdir())
    assert len(folders) == len(users)


def test_a_session_that_is_given_to_another_user_leaves_the_first_ones_folder(perdure, model):
    model.replies("Done.", shell("ls; touch new"), "Done.")
    perdure.run(perdure.agent(workspace="files/{{user}}", **FILES), "Go.", "--var", "user=ann")
    fill(perdure.home / "files/ann", {"later": ""})

    perdure.resume("Go on.", "--var", "user=bob")

    assert "later" not in model.requests[-1].last
    assert set(tree(perdure.home / "files/ann")) == {"later"}


@pytest.mark.parametrize(
    ("path", "told"), [("files/{{team}}", "only variable"), ("{{user}}/../all", "every user")]
)
def test_a_path_that_would_not_keep_users_apart_is_refused(perdure, path, told):
    assert (
        told in perdure.run(perdure.agent(workspace=path), "Go.", "--var", "user=a", status=2).err
    )


def test_no_name_leads_to_the_workspaces_of_others(perdure):
    perdure.env["PERDURE_STORE"] = str(perdure.home / "data")
    agent = perdure.agent(workspace="{{user}}")

    assert "the store" in perdure.run(agent, "Go.", "--var", "user=data-workspaces", status=2).err


def test_the_workspaces_that_perdure_made_go_with_their_sessions(perdure, begin):
    fill(perdure.work, {"policy": "30 days"})
    begin(perdure.agent(workspace="work", **FILES), "job", WRITE, shell("mkdir -m 500 cache"))
    perdure("fork", "job", "--turn", 1, "--id", "fork")
    perdure("import", perdure.export(), "--id", "copy")
    made = {session: workspace_of(perdure, session) for session in ("fork", "job", "copy")}

    for session in list(made):
        assert all((folder / "id.txt").exists() for folder in made.values())
        perdure("delete", session)
        assert not made.pop(session).parent.exists()

    assert set(tree(perdure.work)) == {"policy"}


def test_erasing_a_user_removes_only_a_folder_that_perdure_created(perdure, model):
    fill(perdure.home / "files/bob", {"contract": "the original"})
    agent = perdure.agent(workspace="files/{{user}}", **FILES)
    for user in "ann", "bob":
        model.replies(WRITE, "Done.")
        perdure("run", agent, "Go.", "--id", user, "--var", f"user={user}")
    perdure("delete", "ann")
    assert (perdure.home / "files/ann/id.txt").exists()

    kept = [perdure.json("erase", "--user", user)["kept_folders"] for user in ("ann", "bob")]

    assert kept == [[], [str(perdure.home / "files/bob")]]
    assert set(tree(perdure.home / "files")) == {"bob/contract", "bob/id.txt"}
