"""A session that is served, or has a user, keeps its files to itself."""

import os
import shutil
from pathlib import Path

import pytest

from harness import call, shell_tool
from harness.served import JOB, Served
from harness.stores.workers import await_status, start_worker
from harness.tools import can_run
from harness.workspaces import fill, shell, tree, work_on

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


@pytest.mark.skipif(not can_run("bwrap", "--dev-bind", "/", "/", "true"), reason="needs bubblewrap")
def test_a_command_that_only_reads_gets_no_copy_and_sees_no_other_session(perdure, begin):
    fill(perdure.work, {"id.txt": "blank"})
    look = shell_tool("pwd; find . -name id.txt | xargs cat", effect="none")
    agent = perdure.agent(workspace=".", builtin=["write_file"], tools={"look": look})
    begin(agent, "ann", WRITE)

    assert begin(agent, "job", call("look")) == f"{workspace_of(perdure)}\nblank"
    assert not workspace_of(perdure).exists()


@pytest.mark.parametrize(
    "script", ["echo mine >{}", "echo mine >{}; true", "echo mine | tee {} 2>&1 | cat"]
)
@pytest.mark.parametrize("path", ["id.txt", "link"])
def test_a_command_without_an_effect_that_does_write_gets_the_copy(perdure, begin, script, path):
    fill(perdure.work, {"id.txt": "blank"})
    (perdure.work / "link").symlink_to(perdure.work / "id.txt")
    note = shell_tool(script.format(path), effect="none")
    agent = perdure.agent(workspace="work", builtin=["read_file"], tools={"note": note})

    assert begin(agent, "job", call("note"), READ) == "mine\n"
    assert (perdure.work / "id.txt").read_text() == "blank"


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


@pytest.mark.parametrize("pattern", ["files/{{user}}", "user-{{user}}/docs"])
def test_a_workspace_around_users_folders_does_not_show_them(perdure, model, pattern):
    secret = pattern.replace("{{user}}", "ann") + "/id.txt"
    fill(perdure.home, {secret: "passport", "user-guide": "Welcome"})
    around = perdure.agent(workspace=".", **FILES)
    server = Served(perdure, around, perdure.agent("own.toml", workspace=pattern, **FILES))
    looks = [call("read_file", path=secret), call("list_files"), shell("find . -name id.txt")]
    model.replies(*looks, shell("cat user-guide"), "Done.")

    server.start(variables={"user": "bob"})
    server.await_stop()

    read, listed, found, guide = (request.last for request in model.requests[1:])
    assert "another workspace" in read
    assert "id.txt" not in listed + found
    assert "user-guide" in listed
    assert guide == "Welcome"


@pytest.mark.skipif(
    not can_run("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"),
    reason="bubblewrap cannot make a sandbox here",
)
def test_a_sandbox_that_can_read_around_users_folders_sees_only_its_own(perdure, model):
    fill(perdure.home / "files", {"ann/id.txt": "passport", "bob/id.txt": "licence"})
    sandboxed = {"shell": {"sandbox": True, "readable": [str(perdure.home)]}}
    agent = perdure.agent(workspace="files/{{user}}", builtin=["shell"], tools=sandboxed)
    model.replies(shell("test -f ../../agent.toml && cat ../*/id.txt"), "Done.")

    perdure.run(agent, "Go.", "--var", "user=bob")

    assert model.requests[-1].last == "licence"


def test_a_link_in_one_users_folder_makes_no_workspace_of_anothers(perdure, model):
    fill(perdure.home / "files", {"ann/docs/id.txt": "passport"})
    agent = perdure.agent(workspace="files/{{user}}/docs", **FILES)
    model.replies("Done.")
    perdure.run(agent, "Go.", "--var", "user=bob")
    (perdure.home / "files/bob/docs").rmdir()
    (perdure.home / "files/bob/docs").symlink_to("../ann/docs")

    begun = perdure("run", agent, "Go.", "--var", "user=bob", status=2)
    resumed = perdure.resume("Go on.", status=2)

    assert "through a link" in begun.err
    assert "through a link" in resumed.err


def test_a_session_that_removed_its_copy_does_not_write_to_the_original(perdure, begin):
    fill(perdure.work, {"policy": "30 days"})
    agent = perdure.agent(workspace="work", **FILES)

    assert "removed" in begin(agent, "job", shell('rm -r "$PWD"'), WRITE)

    assert set(tree(perdure.work)) == {"policy"}


def test_ids_that_differ_in_case_have_folders_that_differ_in_more(perdure, begin):
    agent = perdure.agent(**FILES)
    folders = []
    for session in "job", "Job":
        begin(agent, session, WRITE)
        folders.append(workspace_of(perdure, session))

    perdure("gc", status=None)

    assert folders[0].parent.name.lower() != folders[1].parent.name.lower()
    assert all((folder / "id.txt").exists() for folder in folders)


def test_a_copy_is_made_without_what_may_not_be_read(perdure, model):
    if os.geteuid() == 0:
        bound = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
        if not can_run(*bound, "true"):
            pytest.skip("root cannot give up reading everything here")
        script = f'#!/bin/sh\nexec {" ".join(bound)} "{perdure.binary}" "$@"\n'
        perdure.binary = perdure.write("bound", script)
    fill(perdure.work, {"policy": "30 days", "locked": ""})
    (perdure.work / "locked").chmod(0)
    (perdure.work / "lost+found").mkdir(mode=0)
    model.replies(WRITE, "Done.")

    perdure.run(perdure.agent(workspace="work", **FILES), "Go.", "--var", "user=ann")

    assert set(tree(workspace_of(perdure))) == {"policy", "id.txt"}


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


@pytest.mark.parametrize("found", [{}, {"other": "text"}])
def test_a_session_that_gains_a_user_keeps_the_files_that_the_common_one_lost(
    perdure, model, found
):
    fill(perdure.work, {"id.txt": "passport"})
    model.replies("Done.", READ, "Done.")
    perdure.run(perdure.agent(workspace="work", **FILES), "Go.")
    perdure.work.rename(perdure.home / "old")
    perdure.work.mkdir()
    fill(perdure.work, found)

    perdure.resume("Read it.", "--var", "user=ann")

    assert model.requests[-1].last == "passport"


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


def test_a_session_that_comes_back_to_a_machine_goes_on_in_the_copy_that_it_had(site, model):
    desk, far = site("desk"), site("far")
    fill(desk.work, {".gitignore": "lib\n", "lib/run": "ignored", "note": "one", "gone": ""})
    model.replies(WRITE, "Done.")
    desk.run(desk.agent(workspace="work", **FILES), "Go.", "--var", "user=ann")
    first = workspace_of(desk)
    first.rename(desk.home / "unseen")
    work_on(far, model, "printf two >note; rm gone; echo id.txt >>.gitignore")
    shutil.rmtree(workspace_of(far))
    (desk.home / "unseen").rename(first)

    work_on(desk, model, "cat lib/run note id.txt; ls gone 2>/dev/null; true")

    assert model.requests[-1].last == "ignoredtwopassport"
    assert list(first.parent.iterdir()) == [first]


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


def test_no_name_leads_to_the_folders_of_another_agents_users(perdure, model):
    model.replies("Done.")
    perdure.run(perdure.agent("a.toml", workspace="files/{{user}}"), "Go.", "--var", "user=ann")

    refusal = perdure(
        "run", perdure.agent(workspace="{{user}}"), "Go.", "--var", "user=files", status=2
    )

    assert "those of others" in refusal.err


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


def test_erasing_a_user_names_a_folder_that_no_session_here_has_opened(perdure, model):
    fill(perdure.home / "files/bob", {"contract": "the original"})
    model.replies("Done.")
    perdure.run(perdure.agent(workspace="files/{{user}}"), "Go.", "--var", "user=ann")

    erased = perdure.json("erase", "--user", "bob")

    assert erased["kept_folders"] == [str(perdure.home / "files/bob")]
