"""No move, restore or crash loses a file, and whatever stays behind is named."""

import json
import resource
import shutil
import subprocess
import sys

import pytest

from harness import call, shell_tool, until
from harness.gate import await_exit
from harness.served import JOB, Served
from harness.workspaces import SHELL, arrive, fill, shell, tree, work, work_on

KEY = "-----BEGIN PRIVATE KEY-----\nc2FtcGxl\n-----END PRIVATE KEY-----\n"


def texts(root):
    return {
        name: entry[1].decode()
        for name, entry in tree(root).items()
        if entry[0] == "file" and not name.startswith(".git/")
    }


def test_a_move_back_deletes_only_what_was_seen_to_be_deleted(perdure, elsewhere, model):
    perdure.env["TOKEN"] = elsewhere.env["TOKEN"] = "hunter2-hunter2"
    mine = dict.fromkeys(["data/customers.csv", "cache/a", "settings.py", "gone"], "mine")
    fill(perdure.work, mine)
    tidy = "echo data/ >.gitignore; echo '*' >cache/.gitignore; echo $TOKEN >>settings.py; rm gone"
    work(perdure, model, tools={"tidy": shell_tool(tidy, env=["TOKEN"])})
    arrive(elsewhere, perdure.export("--move"))
    model.replies(call("tidy"), "Done.")
    elsewhere.resume("Tidy up.")

    perdure("import", elsewhere.export("--move"), "--trust")

    del mine["gone"]
    assert texts(perdure.work) == mine | {".gitignore": "data/\n"}
    elsewhere("import", perdure.export("--move"), "--trust")
    assert texts(elsewhere.work)["settings.py"] == "minehunter2-hunter2\n"


def test_a_file_that_another_directory_never_had_is_not_deleted(perdure, elsewhere, model):
    fill(perdure.work, {"thesis": "mine"})
    work(perdure, model)
    arrive(elsewhere, perdure.export("--move"))
    fill(elsewhere.home / "prepared", {"other": "text"})
    model.replies("Done.")
    told = elsewhere.resume("Go on.", "--workspace", elsewhere.home / "prepared").err

    perdure("import", elsewhere.export("--move"), "--trust")

    assert "without 1 of its files" in told
    assert texts(perdure.work) == {"thesis": "mine", "other": "text"}


def test_a_move_back_through_a_server_finds_what_stayed_behind(perdure, elsewhere, model):
    fill(perdure.work, {"note": "one"})
    server = Served(perdure, perdure.agent(workspace="work", **SHELL))
    model.replies(shell("echo out >.gitignore; echo built >out"), "Done.")
    server.start()
    own = perdure.home / server.await_stop()["workspace"]
    told = arrive(elsewhere, perdure.export("--move")).err
    work_on(elsewhere, model, "printf two >note")

    bundle = elsewhere.export("--move").read_bytes()
    assert server.request("POST", "/v1/imports", bundle).status in (200, 201)

    assert "Left out out:" in told
    assert server.get(JOB)["workspace"] == str(own)
    assert texts(own) == {"note": "two", ".gitignore": "out\n", "out": "built\n"}


def test_an_import_that_died_after_its_commit_is_cleared_up(perdure, elsewhere, model):
    put_aside = {".perdure-restoring/old-0": "draft"}
    fill(perdure.work, {"thesis": "first"})
    work(perdure, model)
    bundle = perdure.export("--move")
    arrive(elsewhere, bundle)
    fill(elsewhere.work, put_aside)

    arrive(elsewhere, bundle)
    assert texts(elsewhere.work) == {"thesis": "first"}

    fill(elsewhere.work, put_aside | {"thesis": "second"})
    perdure("import", elsewhere.export("--move"), "--trust")
    assert texts(perdure.work) == texts(elsewhere.work) == {"thesis": "second"}


def test_a_result_is_never_durable_before_its_files(perdure, model, gate):
    make = "for n in range(400): open(f'f{n}', 'w').write(str(n))\nprint('wrote', 400)"
    agent = perdure.agent(
        workspace="work", tools={"make": {"command": [sys.executable, "-c", make]}}
    )
    model.replies(call("make"), gate.before("Done."))
    run = perdure.start(agent, "Go.")

    def log():
        return perdure("log", "job", "--json", status=None).out

    first_seen = until(lambda: "wrote 400" in (text := log()) and text, "the result")
    run.crash()

    events = [entry["event"] for entry in json.loads(first_seen)]
    assert [event["count"] for event in events if event["type"] == "files_recorded"] == [400]


def test_a_result_waits_for_a_descriptor_to_read_its_files_with(perdure, model, gate):
    agent = perdure.agent(workspace="work", tools={"make": shell_tool(f"touch made; {gate}")})
    model.replies(call("make"), "Done.")
    run = perdure.start(agent, "Go.")
    tool = gate.wait()
    limits = resource.prlimit(run.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(run.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    gate.open()
    await_exit(tool)
    assert perdure.events("call_finished") == []

    resource.prlimit(run.pid, resource.RLIMIT_NOFILE, limits)

    run.finish(0)
    assert perdure.show()["files"]["count"] == 1


def empty_in_place(folder):
    for path in folder.iterdir():
        path.unlink()


def make_anew(folder):
    shutil.rmtree(folder)
    folder.mkdir()


def mount_a_new_volume(folder):
    make_anew(folder)
    (folder / "lost+found").mkdir()


@pytest.mark.parametrize("lose", [empty_in_place, make_anew, mount_a_new_volume])
def test_a_workspace_that_comes_back_empty_is_restored(perdure, elsewhere, model, lose):
    fill(perdure.work, {"thesis": "mine"})
    work(perdure, model)
    lose(perdure.work)

    arrive(elsewhere, perdure.export())
    work_on(perdure, model, "cat thesis")

    assert model.requests[-1].last == "mine"
    assert texts(perdure.work) == texts(elsewhere.work) == {"thesis": "mine"}


def test_a_finished_session_gives_its_files_to_a_new_workspace(perdure, model):
    work(perdure, model, "printf mine >thesis")

    perdure.resume("--workspace", perdure.home / "new")

    assert texts(perdure.home / "new") == {"thesis": "mine"}
    assert perdure.show()["status"] == "done"


def test_a_workspace_that_a_call_emptied_stays_empty(perdure, model):
    fill(perdure.work, {"invoice": "due"})
    work(perdure, model, "rm invoice")

    work_on(perdure, model)

    assert tree(perdure.work) == {}


def test_a_replaced_workspace_stops_the_run_until_it_is_named_again(perdure, model):
    fill(perdure.work, {"thesis": "first"})
    agent = perdure.agent(**SHELL)
    model.replies(shell("printf second >thesis"), "Done.")
    perdure.run(agent, "Go.", "--workspace", perdure.work)
    perdure.work.rename(perdure.home / "old")
    fill(perdure.work, {"thesis": "first"})

    refusal = perdure.resume("Go on.", status=2)

    assert f"{perdure.work} was replaced" in refusal.err
    assert perdure.show()["status"] == "done"
    model.replies(shell("cat thesis"), "Done.")
    perdure.resume("Go on.", "--workspace", perdure.work)
    assert model.requests[-1].last == "first"


def test_a_workspace_that_vanishes_during_a_call_stops_the_run(perdure, model):
    fill(perdure.work, {"thesis": "mine"})
    agent = perdure.agent(workspace="work", **SHELL)
    model.replies(shell("mv $PWD ../old; mkdir $PWD"))

    assert "removed or replaced" in perdure.run(agent, "Go.", status=2).err
    assert perdure.show()["files"]["count"] == 1


def test_export_import_and_fork_say_what_they_leave_out(perdure, elsewhere, model):
    logs = {f"{number}.log": "" for number in range(120)}
    fill(
        perdure.work, logs | {".gitignore": "*.log\n/0/\n", "0/a": "", ".git/HEAD": "", "z.env": ""}
    )
    work(perdure, model)
    bundle = perdure.home / "bundle"

    exported = perdure("export", "job", "-o", bundle, "--json")
    reports = [exported, arrive(elsewhere, bundle), perdure("fork", "job", "--turn", 1)]

    for report in reports:
        for name in ["z.env", ".git/", "0/", "0.log"]:
            assert f"Left out {name}:" in report.err
        assert "left out in all: 123, of which 21 are not listed" in report.err
    assert json.loads(exported.data)["files"]["left_out_total"] == 123
    forked = Served(perdure, perdure.home / "agent.toml").post(f"{JOB}/fork", turn=1)
    assert forked["files"]["left_out_total"] == 123


def test_a_credential_is_known_by_more_than_a_likely_name(perdure, elsewhere, model):
    plain = {"talk.key": b"PK\x03\x04" + bytes(range(252)), "answers.key": "1. Oslo, 2. Bergen\n"}
    plain |= {"deck.key/Index": "slides", ".env.example": "KEY=\n", ".envoy.yaml": "admin: {}\n"}
    keys = {"master.key": "0123456789abcdef" * 2, "raw.key": bytes(range(224, 256)), "tls.key": KEY}
    keys |= {"der.key": b"\x30\x2e\x02\x01\x00" + b" " * 43, ".env.production": "A=b", ".envrc": ""}
    fill(perdure.work, plain | keys)
    work(perdure, model)

    arrive(elsewhere, perdure.export())

    assert set(tree(elsewhere.work)) == set(plain)
    assert {file["path"] for file in perdure.show()["files"]["left_out"]} == set(keys)


@pytest.mark.parametrize(("version", "hashes"), [(2, "sha1"), (4, "sha1"), (3, "sha256")])
def test_what_git_tracks_travels_whatever_gitignore_says(
    perdure, elsewhere, model, version, hashes
):
    tracked = {".gitignore": "*.log\nbuild/\n", "a.log": "1", "build/" + "n" * 200: "2"}
    tracked |= {"build/x/keep": "3", "test_tls.py": f'KEY = """{KEY}"""'}
    fill(perdure.work, tracked | {"b.log": "", "build/x/other": "", "loose.py": KEY})
    for words in (
        ["init", "--quiet", f"--object-format={hashes}"],
        ["add", "--force", "--intent-to-add", "a.log"],  # Its entry is longer than the others.
        ["add", "--force", *(set(tracked) - {"a.log"})],
        ["update-index", f"--index-version={version}"],
    ):
        subprocess.run(["git", *words], check=True, cwd=perdure.work, env=perdure.env)
    work(perdure, model)

    arrive(elsewhere, perdure.export())
    work_on(elsewhere, model, "touch new")

    assert texts(elsewhere.work) == tracked | {"new": ""}
    assert elsewhere.show()["files"]["count"] == len(tracked) + 1


@pytest.mark.parametrize(
    ("encoding", "mark", "end", "told"),
    [
        ("utf-8", "\ufeff", "\r\n", "keeps its byte order mark and its CRLF line ends."),
        ("utf-8", "", "\r\n", "keeps its CRLF line ends."),
        ("utf-16-le", "\ufeff", "\r\n", "and its UTF-16 encoding."),
        ("utf-16-be", "\ufeff", "\n", "keeps its byte order mark and its UTF-16 encoding."),
        ("utf-8", "", "\n", "to trip.ps1."),
    ],
)
def test_writing_over_a_text_file_keeps_its_form(perdure, model, encoding, mark, end, told):
    def saved(text):
        return (mark + text.replace("\n", end)).encode(encoding)

    fill(perdure.work, {"trip.ps1": saved("$city = 'Malmö'\n$days = 3\n")})
    text = "$city = 'Malmö 🚲' // a/\n$days = 4\n"
    model.replies(call("write_file", path="trip.ps1", content=text), "Done.")

    perdure.run(perdure.agent(builtin=["write_file"]), "Go.")

    assert (perdure.work / "trip.ps1").read_bytes() == saved(text)
    assert model.requests[-1].last.endswith(told)
