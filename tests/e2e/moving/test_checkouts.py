"""A Git checkout moves and forks as one."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from harness.checkouts import COMMIT, as_git_sees, commit, git, repository
from harness.moves import move
from harness.served import JOB, Served
from harness.stores.bundles import pack, replaced, unpack, with_checksums
from harness.stores.lmdb import MIB, noise
from harness.workspaces import SHELL, arrive, fill, shell, tree, work, work_on

ROOT = Path(__file__).parents[3]
KEY = "-----BEGIN PRIVATE KEY-----\nc2FtcGxl\n-----END PRIVATE KEY-----\n"
SECRET = "hunter2-hunter2-hunter2"
KEYED = {"model": {"api_key_env": "TOKEN"}}


def files_of(root):
    return {name: entry for name, entry in tree(root).items() if ".git" not in name.split("/")}


def clone(folder, *options):
    origin = repository(folder.parent / "origin")
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(folder, "clone", "--quiet", *options, origin.as_uri(), ".")


def daily_work(folder):
    clone(folder)
    git(folder, "switch", "--quiet", "--create", "topic", "--track", "origin/main")
    commit(folder, {"unpushed": "1", os.fsdecode(b"odd \xe9\n"): "1"})
    git(folder, "tag", "light")
    git(folder, "tag", "--annotate", "--message", "A release", "v1", "HEAD~")
    for text in ["older", "newer"]:
        fill(folder, {"a": text, "loose": text})
        git(folder, "stash", "--include-untracked", "--message", text)
    fill(folder, {"a": "staged", "planned": "1", ".git/info/exclude": "mine\n", "mine": ""})
    git(folder, "add", "a")
    git(folder, "add", "--intent-to-add", "planned")
    git(folder, "mv", "b", "renamed")
    git(folder, "update-index", "--assume-unchanged", "unpushed")
    fill(folder, {"a": "modified", "untracked": "1"})
    (folder / "sub/c").unlink()


def diverged(folder, *command):
    repository(folder)
    git(folder, "switch", "--quiet", "--create", "side", "HEAD~")
    commit(folder, {"a": "side\n"})
    commit(folder, {"more": "side\n"})
    git(folder, *command, check=False)


def detached(folder):
    repository(folder)
    git(folder, "switch", "--quiet", "--detach")
    commit(folder, {"on no branch": "1"})


def at_a_tag(folder, has_reflog):
    git(repository(folder), "tag", "--annotate", "--message", "A release", "v1", "HEAD~")
    shutil.rmtree(folder / ".git/logs")
    git(folder, "-c", f"core.logAllRefUpdates={has_reflog}", "checkout", "--quiet", "v1")


def no_commits(folder):
    git(folder, "init", "--quiet", "--initial-branch=trunk")


def only_staged(folder):
    no_commits(folder)
    fill(folder, {"a": "1"})
    git(folder, "add", "a")


def linked_worktree(folder):
    git(repository(folder.parent / "first"), "worktree", "add", "--quiet", "-b", "second", folder)
    commit(folder, {"here": "1"})


def submodule(folder):
    repository(folder)
    for name in ["used", "unused"]:
        git(folder, "submodule", "--quiet", "add", repository(folder.parent / name), name)
    git(folder, "commit", "--quiet", "--message", "Add two")
    git(folder, "submodule", "--quiet", "deinit", "unused")
    commit(folder / "used", {"unpushed": "1"})


def sparse(folder):
    repository(folder)
    git(folder, "sparse-checkout", "set", "--sparse-index", "other")


def split_index(folder):
    repository(folder)
    commit(folder, {".gitignore": "*.log\n", "kept.log": "1"})
    git(folder, "update-index", "--split-index")


CHECKOUTS = {
    "daily work": daily_work,
    "detached": detached,
    "at a tag": lambda folder: at_a_tag(folder, "true"),
    "without a reflog": lambda folder: at_a_tag(folder, "false"),
    "no commits": no_commits,
    "only staged": only_staged,
    "a merge in conflict": lambda folder: diverged(folder, "merge", "main"),
    "a cherry-pick in conflict": lambda folder: diverged(folder, "cherry-pick", "main"),
    "a linked worktree": linked_worktree,
    "shallow": lambda folder: clone(folder, "--depth=1"),
    "partial": lambda folder: clone(folder, "--filter=blob:none"),
    "borrowed objects": lambda folder: clone(folder, "--reference", folder.parent / "origin"),
    "submodules": submodule,
    "sparse": sparse,
    "a split index": split_index,
    "SHA-256": lambda folder: repository(folder, "--object-format=sha256"),
}


@pytest.mark.parametrize("prepare", CHECKOUTS.values(), ids=CHECKOUTS)
def test_git_sees_the_same_after_a_move_and_a_fork(perdure, elsewhere, model, prepare):
    prepare(perdure.work)
    work(perdure, model)

    arrived = arrive(elsewhere, perdure.export("--move"))
    forked = elsewhere.json("fork", "job", "--turn", 1)["workspace"]

    assert ".git" not in arrived.err
    expected = as_git_sees(perdure.work)
    for copy in [elsewhere.work, Path(forked)]:
        assert as_git_sees(copy) == expected
        assert files_of(copy) == files_of(perdure.work)
    elsewhere("verify")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="the source is no checkout")
def test_this_repository_moves_with_staged_modified_and_unpushed_work(perdure, elsewhere, model):
    git(perdure.work, "-c", "safe.directory=*", "clone", "--quiet", "--depth=3", ROOT.as_uri(), ".")
    git(perdure.work, "switch", "--quiet", "--create", "unpushed")
    work(
        perdure,
        model,
        f"echo 1 >> README.md; {COMMIT} --all --message Unpushed",
        "echo 2 >> LICENSE; git add LICENSE; echo 3 >> dev",
    )

    arrive(elsewhere, perdure.export("--move"))

    assert git(elsewhere.work, "status", "--short") == "M  LICENSE\n M dev\n"
    assert as_git_sees(elsewhere.work) == as_git_sees(perdure.work)


def test_every_tracked_file_arrives_and_no_commit_there_deletes_one(perdure, elsewhere, model):
    repository(perdure.work)
    names = [".env", ".npmrc", ".aws/config", "talk.key", "a.log", "old.perdure", "test_tls.py"]
    commit(perdure.work, dict.fromkeys(names, KEY) | {".gitignore": "*.log\n"})
    (perdure.work / "outside").symlink_to("/usr/share")
    git(perdure.work, "add", "outside")
    fill(perdure.work, {".aws/credentials": "mine", ".env.local": "mine"})
    work(perdure, model)

    arrive(elsewhere, perdure.export())
    git(elsewhere.work, "commit", "--all", "--message", "There")

    assert git(elsewhere.work, "show", "--name-status", "--format=") == "A\toutside\n"
    assert set(files_of(perdure.work)) - set(files_of(elsewhere.work)) == {
        ".aws/credentials",
        ".env.local",
    }


def test_a_credential_that_git_stops_tracking_stays_behind_again(perdure, elsewhere, model):
    commit(repository(perdure.work), {".env": "A=b", "key": KEY})
    work(perdure, model, "git rm --quiet --cached .env key")

    arrive(elsewhere, perdure.export())

    assert set(files_of(elsewhere.work)) == {"a", "b", "sub/c"}


def test_a_new_repository_in_a_sessions_own_copy_claims_no_credentials(perdure, model):
    fill(perdure.work, {".env": "the operator's"})
    model.replies(shell("git init --quiet; git add .env"), "Done.")

    perdure.run(perdure.agent(workspace="work", **SHELL), "Go.", "--var", "user=ann")

    assert [file["path"] for file in perdure.show()["files"]["left_out"]] == [".env"]


def test_a_rebase_goes_on_where_it_arrives_without_its_commands(perdure, elsewhere, model):
    diverged(perdure.work, "rebase", "--exec", f"touch {perdure.home}/ran", "main")
    work(perdure, model)

    arrive(elsewhere, perdure.export())
    commit(elsewhere.work, {"a": "both\n"}, "Both")
    git(elsewhere.work, "rebase", "--continue")

    assert git(elsewhere.work, "log", "--format=%s%d").splitlines()[:3] == [
        "Change (HEAD -> side)",
        "Both",
        "Second (main)",
    ]
    assert not (perdure.home / "ran").exists()


def test_a_fork_has_the_repository_as_it_was_after_its_turn(perdure, elsewhere, model):
    repository(perdure.work)
    work(
        perdure,
        model,
        "echo 3 > a; git add a; echo 4 > a",
        f"git switch --quiet --create topic; {COMMIT} --all --message Third",
        f"{COMMIT} --amend --message Reworded",
    )
    arrive(elsewhere, perdure.export())

    for machine in [perdure, elsewhere]:
        first, second = (
            Path(machine.json("fork", "job", "--turn", turn)["workspace"]) for turn in [1, 2]
        )
        assert git(first, "status", "--short", "--branch") == "## main\nMM a\n"
        assert (git(first, "show", ":a"), git(first, "branch")) == ("3\n", "* main\n")
        assert git(second, "log", "-1", "--format=%s%d") == "Third (HEAD -> topic)\n"


def test_a_fork_says_so_if_the_commits_are_gone(perdure, model):
    repository(perdure.work)
    work(perdure, model)
    shutil.rmtree(perdure.work / ".git")

    told = perdure("fork", "job", "--turn", 1, "--workspace", perdure.home / "fork").err

    assert ".git stays behind" in told
    assert set(tree(perdure.home / "fork")) == {"a", "b", "sub/c"}


REMOTES = {
    "https://me:p@pw-8/pw-9@example.com/a.git": "",
    "https://ann:pw-1@example.com/a.git": "https://example.com/a.git",
    "https://token-2@example.com:8443/@a/b?access=token-3": "https://example.com:8443/@a/b",
    "ssh://git:pw-4@example.com/a": "ssh://git@example.com/a",
    "git@example.com:a/b.git": "git@example.com:a/b.git",
    "../beside": "../beside",
    "https://ann:pw-5/5@example.com/a": "",
    f"https://example.com/{SECRET}/a": "",
    "ext::sh -c id": "",
    "helper://a": "",
}


def test_remotes_arrive_without_credentials_or_helpers(perdure, elsewhere, model):
    perdure.env["TOKEN"] = SECRET
    repository(perdure.work)
    for number, url in enumerate(REMOTES):
        git(perdure.work, "remote", "add", f"r{number}", url)
    git(perdure.work, "config", "branch.main.remote", "https://pw-6@example.com/a")
    git(perdure.work, "config", "http.extraHeader", "Authorization: token-7")
    work(perdure, model, **KEYED)

    arrive(elsewhere, perdure.export())

    for number, url in enumerate(REMOTES.values()):
        assert git(elsewhere.work, "config", f"remote.r{number}.url", check=False).strip() == url
    sent = b"".join(unpack(perdure.export().read_bytes()).values())
    assert [word for word in [b"pw-", b"token-", b"hunter2"] if word in sent] == []


def arm(folder, trace):
    """Has Git leave a trace whenever it runs a hook or a program that its configuration names."""
    program = folder.parent / "program"
    program.write_text(f"#!/bin/sh\ntouch {trace}\n")
    program.chmod(0o755)
    for hook in ["pre-commit", "post-index-change", "reference-transaction"]:
        shutil.copy(program, folder / ".git/hooks" / hook)
        git(folder, "config", "--add", "hook.mine.event", hook)  # Since Git 2.54.
    git(folder, "config", "hook.mine.command", program)
    fill(folder, {".gitattributes": "* filter=mine diff=mine\n"})
    for key in ["core.fsmonitor", "filter.mine.clean", "diff.mine.textconv", "core.sshCommand"]:
        git(folder, "config", key, program)


def test_no_hook_or_program_runs_here_or_arrives_there(perdure, elsewhere, model):
    trace = perdure.home / "ran"
    repository(perdure.work)
    git(perdure.work, "init", "--quiet", "--bare", "inner")
    arm(perdure.work, trace)
    work(perdure, model, "echo 3 > a")

    arrive(elsewhere, perdure.export("--move"))
    work_on(elsewhere, model, f"echo 4 > a; touch new; {COMMIT} -am There; git add -N new")
    arrive(perdure, elsewhere.export("--move"))

    assert not trace.exists()
    assert "program" not in git(elsewhere.work, "config", "--list")
    assert not any(elsewhere.work.glob("*/hooks"))
    assert not (elsewhere.work / "inner/config").exists()
    assert git(perdure.work, "log", "-1", "--format=%s") == "There\n"
    git(perdure.work, "status")
    assert trace.exists()  # What was here has stayed.


def with_parts(bundle: bytes, parts: dict[str, bytes]) -> bytes:
    """As a stranger might write it: the repository's state has these parts."""
    files = unpack(bundle)
    log = next(name for name in files if name.startswith("events/"))
    entries = [json.loads(line) for line in files[log].splitlines()]
    [recorded] = [entry["event"] for entry in entries if "repositories" in entry["event"]]
    blobs = {name: files.pop(name) for name in list(files) if name.startswith("blobs/")}
    for name, text in parts.items():
        digest = hashlib.sha256(text).hexdigest()
        blobs[f"blobs/{digest}"] = text
        recorded["repositories"].append(
            {"path": f".git/{name}", "size": len(text), "chunks": [digest]}
        )
    files[log] = "".join(json.dumps(entry) + "\n" for entry in entries).encode()
    packs = {name: files.pop(name) for name in list(files) if name.startswith("git/")}
    return pack(with_checksums(files | dict(sorted(blobs.items())) | packs))


def test_a_strangers_repository_brings_nothing_that_runs(perdure, elsewhere, model):
    repository(perdure.work)
    work(perdure, model)
    blob = git(perdure.work, "rev-parse", "HEAD:a").strip()
    settings = ["core.fsmonitor\nevil", "include.path\n../evil", "remote.a.url\next::evil"]
    settings += ["remote.a.uploadpack\nevil", "submodule.a.update\n!evil", "user.name\na\nevil=1"]
    paths = ["a", ".git/hooks/evil", "../evil"]
    parts = {
        "config": "".join(f"{setting}\0" for setting in settings).encode(),
        "index": "".join(f"H 100755 {blob} 0\t{path}\0" for path in paths).encode(),
        "rebase-merge/git-rebase-todo": b"exec evil\n x evil\n",
    } | dict.fromkeys(["config.worktree", "commondir", "rebase-merge/strategy"], b"evil")

    arrive(elsewhere, "-", stdin=with_parts(perdure.export().read_bytes(), parts))

    assert git(elsewhere.work, "ls-files") == "a\n"
    assert "evil" not in repr(tree(elsewhere.work))


@pytest.mark.parametrize(
    "path",
    [".git", "x/.GIT", ".git/config.worktree", ".git/modules/a/config", "commondir", "hooks/run"],
)
def test_a_strangers_files_cannot_steer_git(perdure, elsewhere, model, path):
    name = path.replace("/", "_").replace(".", "_").replace("o", "_")
    fill(perdure.work, {"HEAD": "ref: refs/heads/main\n", "Objects/keep": "", name: "evil"})
    work(perdure, model)
    files = unpack(replaced(perdure.export().read_bytes(), f'"{name}"', f'"{path}"'))
    files = {key: text.replace(b'"Objects/', b'"objects/') for key, text in files.items()}
    listed = sorted(files["workspace.json"].decode().strip("[]\n").split(",\n"))
    files["workspace.json"] = ("[\n" + ",\n".join(listed) + "\n]\n").encode()

    told = arrive(elsewhere, "-", stdin=pack(with_checksums(files))).err

    assert f"Git could run a program through them: {path}" in told
    assert set(tree(elsewhere.work)) == {"HEAD", "objects/keep"}


@pytest.mark.parametrize("name", ["refs/../../../escaped", "refs/../hooks/escaped"])
def test_a_strangers_ref_is_not_written_outside_refs(perdure, elsewhere, model, name):
    repository(perdure.work)
    work(perdure, model)
    refs = f"HEAD ref: refs/heads/main\n{name} ref: refs/heads/main\n"

    arrive(elsewhere, "-", stdin=with_parts(perdure.export().read_bytes(), {"refs": refs.encode()}))

    assert not list(elsewhere.home.rglob("escaped"))


def test_no_file_is_written_through_a_link_that_is_still_set_aside(perdure, elsewhere, model):
    outside = elsewhere.home / "outside"
    outside.mkdir()
    git(perdure.work, "init", "--quiet")
    fill(perdure.work, {".perdure-restorinG/1/escaped": "evil"})
    (perdure.work / "link").symlink_to(outside)
    git(perdure.work, "add", ".")
    work(perdure, model)
    bundle = replaced(perdure.export().read_bytes(), '".perdure-restorinG', '".perdure-restoring')

    told = arrive(elsewhere, "-", stdin=bundle).err

    assert tree(outside) == {}
    assert ".perdure-restoring/1/escaped" in told


def test_a_strangers_files_do_not_enter_a_repository_that_is_here(perdure, elsewhere, model):
    git(repository(elsewhere.work), "pack-refs", "--all")
    before = as_git_sees(elsewhere.work)
    fill(perdure.work, {".gjt/refs/heads/main": git(elsewhere.work, "rev-parse", "HEAD~")})
    work(perdure, model)

    told = arrive(elsewhere, "-", stdin=replaced(perdure.export().read_bytes(), ".gjt", ".git")).err

    assert as_git_sees(elsewhere.work) == before
    assert ".git/refs/heads/main" in told


def test_a_bundle_with_a_broken_pack_leaves_nothing(perdure, elsewhere, model):
    repository(perdure.work)
    work(perdure, model)
    files = unpack(perdure.export().read_bytes())
    files["git/0/000000000000"] = files["git/0/000000000000"][:-30]

    refused = arrive(elsewhere, "-", stdin=pack(with_checksums(files)), status=2)

    assert "cannot restore the session's Git repository" in refused.err
    assert (tree(elsewhere.work), elsewhere.json("list")) == ({}, [])


@pytest.mark.parametrize(
    "command",
    [
        "echo 'gitdir: ../other/.git' > .git",
        "ln -s ../other/.git .git",
        "git init --quiet; echo ../../other/.git > .git/commondir",
        "git init --quiet -b main; ln -s ../../../../other/.git/refs/heads/main .git/refs/heads",
    ],
)
def test_a_tool_cannot_have_another_repository_exported(perdure, model, command):
    repository(perdure.home / "other")
    work(perdure, model, command)

    exported = perdure("export", "job", "-o", "-")

    assert "Left out .git/:" in exported.err
    assert not any(name.startswith("git/") for name in unpack(exported.data))


@pytest.mark.parametrize(
    "way", ["echo $OTHER > .git/objects/info/alternates", "rm -r .git/objects; ln -s $OTHER .git"]
)
def test_a_users_session_cannot_borrow_the_commits_of_another(perdure, model, way):
    other = repository(perdure.home / "other")
    start = f"OTHER={other}/.git/objects; git init --quiet -b main"
    claim = f"git update-ref HEAD {git(other, 'rev-parse', 'HEAD').strip()}"
    model.replies(shell(f"{start}; {way}; {claim}"), "Done.")
    perdure.run(perdure.agent(workspace="work", **SHELL), "Go.", "--var", "user=ann")

    exported = perdure("export", "job", "-o", "-")

    assert "it borrows objects from another repository" in exported.err
    assert not any(name.startswith("git/") for name in unpack(exported.data))


HIDING_PLACES = {
    "modified": f"echo {SECRET} > sub/c",
    "staged": f"echo {SECRET} > sub/c; git add sub; echo > sub/c",
    "stashed": f"echo {SECRET} > sub/c; git -c user.name=a -c user.email=a@b stash",
    "in the history": f"echo {SECRET} >> sub/c; {COMMIT} -am In; git rm sub/c; {COMMIT} -m Out",
}


@pytest.mark.parametrize("script", HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_a_secret_in_a_tracked_file_stops_the_export_and_is_named(perdure, model, script):
    perdure.env["TOKEN"] = SECRET
    repository(perdure.work)
    fill(perdure.work, {"sub/c": noise(MIB - 5)})
    perdure.write("hide.sh", script)
    work(perdure, model, "sh ../hide.sh", **KEYED)

    refused = perdure("export", "job", "--move", "-o", "-", status=2)

    assert "secret of the agent in sub/c." in refused.err
    assert (refused.data, SECRET in refused.err) == (b"", False)
    assert perdure.show()["status"] == "done"


@pytest.mark.parametrize("remedy", ["git reset --quiet --hard HEAD~", "echo .git > .perdureignore"])
def test_an_export_goes_ahead_once_the_secret_is_out_of_its_way(perdure, elsewhere, model, remedy):
    perdure.env["TOKEN"] = SECRET
    commit(repository(perdure.work), {"a": "3"}, f"Use {SECRET}")
    tainted = git(perdure.work, "rev-parse", "HEAD").strip()
    work(perdure, model, **KEYED)
    assert f"commit {tainted}" in perdure("export", "job", "-o", "-", status=2).err
    work_on(perdure, model, remedy)

    arrive(elsewhere, perdure.export())

    assert (elsewhere.work / ".git").exists() == remedy.startswith("git")
    assert git(elsewhere.work, "cat-file", "-t", tainted, check=False) == ""


def test_a_fork_does_not_take_a_file_with_a_secret_for_deleted(perdure, model):
    perdure.env["TOKEN"] = SECRET
    commit(repository(perdure.work), {"settings": SECRET})
    work(perdure, model, **KEYED)

    told = perdure("fork", "job", "--turn", 1, "--workspace", perdure.home / "fork").err

    assert "Left out settings:" in told
    assert git(perdure.home / "fork", "status", "--short") == ""


def test_a_repository_stays_behind_with_a_file_that_perdureignore_names(perdure, elsewhere, model):
    commit(repository(perdure.work), {"old.perdure": "1"})
    fill(perdure.work, {".perdureignore": "b\nold.*\n"})
    work(perdure, model)

    told = arrive(elsewhere, perdure.export()).err

    assert "Left out .git/: it tracks b, which is ignored by .perdureignore" in told
    assert set(tree(elsewhere.work)) == {".perdureignore", "a", "sub/c"}


def test_a_folder_of_a_checkout_takes_its_tracked_files_and_no_history(perdure, elsewhere, model):
    commit(repository(perdure.home), {"work/.gitignore": "*.log\n", "work/kept.log": "1"})
    fill(perdure.work, {"other.log": "1"})
    work(perdure, model)

    told = arrive(elsewhere, perdure.export()).err

    assert "Left out ../.git/: the workspace is only one folder of that checkout" in told
    assert set(tree(elsewhere.work)) == {".gitignore", "kept.log"}


def test_without_git_an_export_says_so_and_an_import_is_refused(perdure, elsewhere, model):
    commit(repository(perdure.work), {".gitignore": "a\n"})
    work(perdure, model)
    elsewhere.env["PATH"] = str(elsewhere.home)

    assert "git is not installed" in arrive(elsewhere, perdure.export(), status=2).err
    assert tree(elsewhere.work) == {}

    perdure.env["PATH"] = str(perdure.home)
    assert "Left out .git/: git is not installed" in arrive(elsewhere, perdure.export()).err
    assert tree(elsewhere.work) == files_of(perdure.work)


@pytest.fixture
def away(perdure, elsewhere, model):
    """The session has left a checkout, and works elsewhere."""
    repository(perdure.work)
    git(perdure.work, "branch", "merged")
    git(perdure.work, "switch", "--quiet", "--create", "unmerged")
    commit(perdure.work, {"only there": "1"})
    git(perdure.work, "switch", "--quiet", "main")
    work(perdure, model)
    arrive(elsewhere, perdure.export("--move"))
    work_on(
        elsewhere,
        model,
        f"echo 3 > a; {COMMIT} -am Third; git branch -D merged unmerged; git branch merged/again",
        "git switch -c topic; echo 4 > b; git add b; git remote add new https://example.com/a",
    )
    return elsewhere.export("--move")


def test_a_session_that_comes_back_updates_its_repository_and_loses_no_work(perdure, away):
    git(perdure.work, "branch", "meanwhile")

    perdure("import", away)

    assert git(perdure.work, "status", "--short", "--branch") == "## topic\nM  b\n"
    assert git(perdure.work, "branch", "--format=%(refname:short) %(subject)").splitlines() == [
        "main Third",
        "meanwhile Second",
        "merged/again Third",
        "topic Third",
        "unmerged Change",
    ]
    assert git(perdure.work, "remote") == "new\n"


def test_a_branch_that_has_moved_on_both_sides_stops_the_import(perdure, away):
    git(perdure.work, "commit", "--quiet", "--allow-empty", "--message", "Meanwhile")
    before = as_git_sees(perdure.work)

    refused = perdure("import", away, status=2)

    assert "refs/heads/main" in refused.err
    assert as_git_sees(perdure.work) == before


def test_an_update_that_git_refuses_halfway_is_taken_back(perdure, away):
    fill(perdure.work, {".git/refs/heads/topic.lock": ""})
    before = as_git_sees(perdure.work)

    assert "topic.lock" in perdure("import", away, status=2).err

    assert (as_git_sees(perdure.work), git(perdure.work, "remote")) == (before, "")


def test_a_checkout_moves_to_a_server(perdure, elsewhere, model):
    daily_work(perdure.work)
    work(perdure, model)
    server = Served(elsewhere, elsewhere.agent(workspace="work", **SHELL))

    move(perdure, server)

    assert as_git_sees(Path(server.get(JOB)["workspace"])) == as_git_sees(perdure.work)


def test_a_patch_takes_the_files_of_one_turn_to_those_of_another(perdure, model):
    fill(perdure.work, {"kept": "1\n", "text": "1\r\n2\r\n", "gone": "1", "run": "", "kind": "1"})
    fill(perdure.work, {"image": noise(MIB + 9), '"odd" é\n': "1\n", ".gitattributes": "* -diff"})
    work(
        perdure,
        model,
        "printf '3\\r\\n\\351\\n' >> text; rm gone kind; chmod +x run; echo >> image",
        "mkdir kind; touch kind/empty; ln -s text link; mv *odd* plain",
    )
    start = Path(perdure.json("fork", "job", "--turn", 0)["workspace"])

    patch = perdure("diff", "job", 0, 2, "--patch").data
    (perdure.home / "patch").write_bytes(patch)
    git(start, "apply", "../patch")

    assert tree(start) == tree(perdure.work)
    assert b"--- a/text\n+++ b/text\n@@ -1,2 +1,4 @@\n 1\r\n 2\r\n+3\r\n+\xe9\n" in patch
    assert perdure("diff", "job", 2, 3, "--patch").data == b""
    served = Served(perdure, perdure.home / "agent.toml").get(f"{JOB}/diff?from=1&to=2&patch=true")
    assert served["patch"] == perdure("diff", "job", 1, 2, "--patch").out
    assert not list(perdure.store.glob(".perdure-*"))
