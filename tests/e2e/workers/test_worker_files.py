"""A named workspace follows its session between machines that share a PostgreSQL store."""

import shutil

import pytest

from harness import call, shell_tool
from harness.stores.workers import SHORT_LEASE, await_status, start_worker
from harness.workspaces import arrive, fill, tree

REPORT = {"write": shell_tool("echo draft >report.txt"), "read": shell_tool("cat report.txt")}


@pytest.fixture
def outlive_a_worker(tmp_path, site, gate):
    """Runs "job" until the gate on a worker whose disk dies with it, and to its end on another."""

    def run(desk, agent):
        desk.run(agent, "Go.", "--detach", "--workspace", tmp_path / "files")
        doomed = start_worker(site("one", **SHORT_LEASE), agent)
        gate.wait()
        doomed.crash()
        for report in list(tmp_path.rglob("report.txt")):
            shutil.rmtree(report.parent)
        start_worker(site("two"), agent)
        await_status(desk, "done")

    return run


def test_a_dead_workers_files_are_restored_by_the_next(
    site, database, model, gate, outlive_a_worker
):
    desk = site("desk")
    model.replies(call("write"), gate.before("Lost."), call("read"), "Done.")

    outlive_a_worker(desk, desk.agent(tools=REPORT))

    assert model.requests[-1].results[-1].strip() == "draft"
    assert database.number("select takeovers from sessions") == 1


def test_the_files_of_a_subagent_at_work_are_restored_by_the_next_worker(
    site, model, gate, outlive_a_worker
):
    desk = site("desk")
    desk.agent("child.toml", tools=REPORT)
    model.replies(call("child", task="Write."), call("write"), gate.before("Lost."))
    model.replies(call("read"), lambda request: request.last, "Done.")

    outlive_a_worker(desk, desk.agent(tools={"child": {"agent": "child.toml"}}))

    assert model.requests[-1].last.strip() == "draft"


def finish_elsewhere(worker, desk, agent, files):
    """Has a worker run "job" on a disk of its own, and then puts the desk's back at that path."""
    aside = files.rename(desk.home / "disk")
    process = start_worker(worker, agent)
    await_status(desk, "done")
    process.terminate()
    process.finish(None)
    files.rename(worker.home / "disk")
    aside.rename(files)


def test_a_move_from_the_desk_takes_the_workers_files(tmp_path, site, model):
    desk, far, files = site("desk"), site("far", str(tmp_path / "lmdb")), tmp_path / "files"
    fill(files, {"report.txt": "blank"})
    agent = desk.agent(tools=REPORT)
    model.replies(call("write"), "Written.")
    desk.run(agent, "Go.", "--detach", "--workspace", files)
    finish_elsewhere(site("one"), desk, agent, files)

    arrive(far, desk.export("--move"))

    assert tree(far.work) == {"report.txt": ("file", b"draft\n")}


def test_a_copy_from_the_desk_leaves_the_workers_checkpoint_alone(tmp_path, site, model):
    desk, files = site("desk"), tmp_path / "files"
    agent = desk.agent(tools=REPORT)
    model.replies(call("write"), "Written.", call("read"), "Done.")
    desk.run(agent, "Go.", "--detach", "--workspace", files)
    finish_elsewhere(site("one"), desk, agent, files)

    desk.export()
    desk.resume("Read it.")

    assert model.requests[-1].last == "draft\n"


def test_a_file_that_a_worker_removed_stays_removed_at_the_desk(tmp_path, site, model):
    desk, files = site("desk"), tmp_path / "files"
    fill(files, {"invoice-1": "1", "invoice-2": "2"})
    agent = desk.agent(tools={"pay": shell_tool("rm invoice-1"), "due": shell_tool("ls")})
    model.replies(call("pay"), "Paid.", call("due"), "Done.")
    desk.run(agent, "Go.", "--detach", "--workspace", files)
    finish_elsewhere(site("one"), desk, agent, files)

    desk.resume("What is still due?")

    assert model.requests[-1].last == "invoice-2\n"


@pytest.mark.parametrize("origin", ["import", "fork"])
def test_a_worker_gets_the_files_of_a_session_that_has_not_run_yet(tmp_path, site, model, origin):
    desk, files = site("desk"), tmp_path / "files"
    source = site("far", str(tmp_path / "lmdb")) if origin == "import" else desk
    agent = source.agent(tools=REPORT)
    model.replies(call("write"), "Written.", call("read"), "Done.")
    source.run(agent, "Go.", "--workspace", source.work)
    if origin == "import":
        desk("import", source.export("--move"), "--trust", "--id", "new", "--workspace", files)
    else:
        desk("fork", "job", "--turn", 2, "--id", "new", "--workspace", files)
    files.rename(desk.home / "disk")
    files.mkdir()  # The worker's machine has that path, with nothing in it.

    desk("send", "new", "Read it.")
    start_worker(site("one"), agent)

    await_status(desk, "done", "new")
    assert model.requests[-1].last == "draft\n"


def test_a_copy_of_the_workspace_keeps_a_file_that_came_to_be_ignored(tmp_path, site, model):
    desk, files = site("desk"), tmp_path / "files"
    fill(files, {"data.db": "rows"})
    tools = {"ignore": shell_tool("echo data.db >.gitignore"), "read": shell_tool("cat data.db")}
    model.replies(call("ignore"), "Ignored.", call("read"), "Done.")
    desk.run(desk.agent(tools=tools), "Go.", "--workspace", files)
    shutil.copytree(files.rename(tmp_path / "original"), files)

    desk.resume("Read it.")

    assert model.requests[-1].last == "rows"
