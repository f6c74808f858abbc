"""What a named workspace's checkpoints hold, and what they leave out."""

import os
import shutil
import subprocess

import pytest

from harness import shell_tool, until
from harness.stores.bundles import unpack
from harness.stores.lmdb import MIB, data_of, noise
from harness.workspaces import SHELL, arrive, fill, shell, tree, work, work_on


def changes(perdure):
    return [
        ([file["path"] for file in event.get("changed", [])], event.get("removed", []))
        for event in perdure.events("files_recorded")
    ]


def test_content_modes_links_and_odd_names_travel(perdure, elsewhere, model):
    names = ["a b/ü\n.txt", os.fsdecode(b"latin-\xe9"), "-rf", "long/" + "n" * 255]
    fill(perdure.work, dict.fromkeys(names, "text") | {"void": "", "large": noise(2 * MIB + 1)})
    work(perdure, model, "mkdir -p bin empty/inner; echo : > bin/run; chmod +x bin/run")
    work_on(perdure, model, "ln -s bin/run run; ln -s ../void bin/up; ln -s no dead; ln -s bin dir")

    arrive(elsewhere, perdure.export())

    assert tree(elsewhere.work) == tree(perdure.work)
    assert tree(elsewhere.work)["bin/run"] == ("executable", b":\n")


def test_only_what_a_call_changed_is_recorded(perdure, model):
    fill(perdure.work, {"a": "1", "b": "1"})
    keeps_size_and_time = "cp -p a ../a; printf 2 > a; touch -r ../a a"

    work(perdure, model, "touch a b", keeps_size_and_time, "chmod +x b", "mv a c")

    assert changes(perdure) == [(["a", "b"], []), (["a"], []), (["b"], []), (["c"], ["a"])]


def test_what_a_person_changed_between_runs_is_exported(perdure, elsewhere, model):
    work(perdure, model, "echo agent > note; touch gone")
    fill(perdure.work, {"note": "person"})
    (perdure.work / "gone").unlink()

    arrive(elsewhere, perdure.export())

    assert tree(elsewhere.work) == {"note": ("file", b"person")}


def test_content_is_stored_once_across_paths_turns_and_sessions(perdure, model):
    fill(perdure.work, {"large": noise(2 * MIB)})
    work(perdure, model, "cp large copy", "echo more >> large", "rm copy", "cp large again")
    model.replies("Done.")
    perdure("run", perdure.home / "agent.toml", "Another task.")

    assert len(data_of(perdure)) < 2.5 * MIB
    assert perdure.export().stat().st_size < 2.1 * MIB


RULES = """\
# comment
*.log
!keep.log
/top
build/
!build/kept
doc/*.txt
**/deep/x
any/**/z
inside/**
!inside/back
fil?.[ab]
n[!0-9]
\\#hash
\\!bang
padded\x20\x20
space\\\x20
[[:upper:]]*.c
"""
PATHS = """\
a.log keep.log sub/b.log sub/keep.log sub/mine.log top sub/top build/o build/kept sub/build/o
x/build doc/a.txt doc/b/c.txt sub/doc/a.txt deep/x p/q/deep/x deep/y any/z any/p/q/z any/p/y
inside/a inside/back inside/d/e file.a file.c na n1 #hash !bang padded space Up.c low.c sub/own
sub/in/own own sub/a.tmp a.tmp"""


def test_gitignore_files_are_read_as_git_reads_them(perdure, elsewhere, model):
    files = dict.fromkeys([*PATHS.split(), "space ", "# comment"], "text")
    files |= {".gitignore": RULES, "sub/.gitignore": "\ufeff/own\r\n!mine.log\r\n*.tmp"}
    fill(perdure.work, files)
    git = {"cwd": perdure.work, "env": perdure.env, "text": True}
    subprocess.run(["git", "init", "--quiet"], check=True, **git)
    ignored = subprocess.check_output(["git", "check-ignore", "--", *files], **git).splitlines()
    work(perdure, model)

    arrive(elsewhere, perdure.export())

    arrived = {name for name, entry in tree(elsewhere.work).items() if entry[0] == "file"}
    assert len(ignored) > 15
    assert {name for name in arrived if not name.startswith(".git/")} == set(files) - set(ignored)


def test_perdureignore_has_the_last_word_and_a_new_rule_counts_at_once(perdure, model):
    fill(perdure.work, {".gitignore": "out\n", "out": "1", "sub/data": "1"})

    work(perdure, model, "printf '!out\\ndata\\n' > .perdureignore")

    assert changes(perdure)[1] == ([".perdureignore", "out", "sub"], ["sub/data"])


@pytest.mark.parametrize(
    ("rules", "private"),
    [
        ({".gitignore": ".*\n!.git*\n"}, ".git/HEAD"),
        ({".perdureignore": "*.csv\n", "sub/.gitignore": "!data.csv\n"}, "sub/data.csv"),
    ],
    ids=["built in", ".perdureignore"],
)
def test_no_gitignore_brings_back_what_perdure_ignores(perdure, model, rules, private):
    fill(perdure.work, rules | {private: "text"})

    work(perdure, model)

    assert changes(perdure) == [(list(rules), [])]


def test_credentials_secrets_and_links_that_leave_stay_behind(perdure, elsewhere, model):
    secret = perdure.env["TOKEN"] = "hunter2-hunter2"
    key = "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n"
    private = {".env": "A=password", "sub/.env.local": "A=password", "id_rsa": "password"}
    private |= {"pem": key, "seam": noise(MIB - 5) + secret.encode()}
    fill(perdure.work, private | {"sub/plain": "text", ".perdureignore": "!.env"})
    (perdure.work / "up").symlink_to("../agent.toml")
    os.mkfifo(perdure.work / "pipe")
    leak = shell_tool("echo $TOKEN | tee leaked; touch $TOKEN", env=["TOKEN"])
    work(perdure, model, tools={"leak": leak}, steps=[{"id": "leak", "tool": "leak"}])
    bundle = perdure.home / "bundle"

    told = perdure("export", "job", "-o", bundle).err
    review = arrive(elsewhere, bundle).err

    assert set(tree(elsewhere.work)) == {"sub/plain", ".perdureignore"}
    for name in [*private, "leaked", "up", "pipe"]:
        assert f"Left out {name}:" in told
        assert f"Left out {name}:" in review
    assert "not set here: TOKEN" in review
    kept = b"".join([told.encode(), data_of(perdure), *unpack(bundle.read_bytes()).values()])
    for text in [secret.encode(), b"password", b"c2VjcmV0", noise(100)]:
        assert text not in kept


def test_a_secret_in_the_name_of_a_file_of_credentials_is_not_stored(perdure, model):
    perdure.env["TOKEN"] = "hunter2-hunter2"
    fill(perdure.work, {"hunter2-hunter2.key": "text"})

    work(perdure, model, model={"api_key_env": "TOKEN"})

    [recorded] = perdure.events("files_recorded")
    assert [file["path"] for file in recorded["left_out"]] == ["[secret TOKEN].key"]


@pytest.mark.parametrize("others", [0, 100], ids=["alone", "after a full list of others"])
def test_a_file_that_held_a_secret_stays_behind_where_the_secret_is_not_set(perdure, model, others):
    perdure.env["TOKEN"] = "hunter2-hunter2"
    fill(perdure.work, {f"{number}/.env": "" for number in range(others)})
    fill(perdure.work, {"settings": "token = hunter2-hunter2"})
    work(perdure, model, model={"api_key_env": "TOKEN"})
    del perdure.env["TOKEN"]
    fill(perdure.work, {"new": "text"})

    exported = perdure("export", "job", "-o", "-")

    assert b"hunter2" not in b"".join(unpack(exported.data).values())
    assert "TOKEN is not set" in exported.err


def test_a_store_or_a_bundle_inside_the_workspace_is_no_part_of_it(perdure, model):
    perdure.env["PERDURE_STORE"] = str(perdure.work / "store")

    work(perdure, model, "touch note")
    for _ in range(2):
        perdure("export", "job", "-o", "job.perdure")

    assert changes(perdure) == [(["note"], [])]


def test_an_absolute_link_into_the_workspace_follows_it(perdure, elsewhere, model):
    work(perdure, model, "mkdir sub; touch note; ln -s $PWD/note sub/link")

    arrive(elsewhere, perdure.export())

    assert tree(elsewhere.work)["sub/link"] == ("link", "../note")


def test_without_a_named_workspace_no_files_go(perdure, model):
    model.replies(shell("touch note"), "Done.")
    perdure.run(perdure.agent(**SHELL), "Go.")

    assert "No files go" in perdure("export", "job", "-o", perdure.home / "bundle").err
    assert changes(perdure) == []


def test_a_workspace_that_is_gone_is_named_and_its_last_checkpoint_still_moves(
    perdure, elsewhere, model
):
    work(perdure, model, "echo text > note")
    shutil.rmtree(perdure.work)

    assert f"{perdure.work} does not exist" in perdure.resume("Go.", status=2, cwd="/").err
    perdure("export", "job", "-o", perdure.home / "bundle", cwd="/")
    arrive(elsewhere, perdure.home / "bundle")

    assert tree(elsewhere.work) == {"note": ("file", b"text\n")}


def test_resuming_in_an_empty_directory_brings_the_files_along(perdure, model):
    work(perdure, model, "echo text > note")
    shutil.rmtree(perdure.work)
    model.replies("Still done.")

    perdure.resume("Go.", "--workspace", perdure.home / "new", cwd="/")

    assert tree(perdure.home / "new") == {"note": ("file", b"text\n")}
    perdure.work.mkdir()  # The harness runs commands from there.
    assert perdure.show()["files"]["count"] == 1


def test_a_kill_while_the_files_are_brought_along_loses_none(perdure, model, gate):
    fill(perdure.work, {f"page-{number}": str(number) for number in range(1500)})
    work(perdure, model)
    new = perdure.home / "new"
    model.always(gate.before("Still done."))
    resuming = perdure.spawn("resume", "job", "Go.", "--workspace", new)
    until(lambda: any(new.glob("*")), "the restore", interval=0.001)
    resuming.crash()
    gate.open()

    perdure.resume("Go.", "--workspace", new)

    assert tree(new) == tree(perdure.work)
    assert perdure.show()["files"]["count"] == 1500


def test_hooks_stay_behind_even_if_a_repository_is_asked_for(perdure, model):
    script = "echo '!.git' > .perdureignore; mkdir -p .git/hooks; touch .git/HEAD .git/hooks/run"
    work(perdure, model, script)

    files = perdure.show()["files"]

    assert files["count"] == 1
    assert [file["path"] for file in files["left_out"]] == [".git/"]


def test_a_url_is_refused_as_a_workspace(perdure):
    refusal = perdure.run(perdure.agent(), "Go.", "--workspace", "s3://bucket/files", status=2)

    assert "not a URL" in refusal.err
    assert list(perdure.work.iterdir()) == []
