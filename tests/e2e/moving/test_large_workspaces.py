"""After a file tool or a command, a large workspace is not walked, and yet the same is recorded."""

import re
import subprocess
import sys

import pytest

from harness import call
from harness.strace import needs_strace, under_strace
from harness.workspaces import SHELL, fill, shell

PADDING = 2600  # Enough for ten looks at single files between two walks.
SECRET = "a-secret-value-of-this-test"
TOOLS = SHELL | {"builtin": ["shell", "write_file", "edit_file"], "workspace": "work"}
WRITE_BY_MAPPING = 'import mmap; f = open("old.txt", "r+b"); mmap.mmap(f.fileno(), 0)[0] = 33'


def write(path: str, content: str = "new"):
    return call("write_file", path=path, content=content)


def commands(*lines: str) -> list:
    """The watch begins after the first."""
    return [shell(line) for line in ["touch first", *lines]]


def pad(machine):
    fill(machine.work, {f"padding/{number}": "" for number in range(PADDING)})


def recorded(machine, padding: int) -> list:
    """What each checkpoint after the first says, but for what depends on the machine."""
    return [
        {
            **event,
            "changed": [file | {"stamp": 0} for file in event.get("changed", [])],
            "count": event["count"] - padding,
            "directory": 0,
            "repositories": [part["path"] for part in event.get("repositories", [])],
        }
        for event in machine.events("files_recorded")[1:]
    ]


STORIES = {
    "files": [
        write("old.txt"),
        write("old.txt"),
        write("a/b/new.txt", "longer"),
        write("empty/inner/first.txt"),
        write("link-to-folder/through.txt"),
        write("link-to-file"),
        call("edit_file", path="folder/kept.txt", old_text="absent", new_text=""),
        call("edit_file", path="folder/kept.txt", old_text="kept", new_text="edited"),
        write("../outside.txt"),
    ],
    "left out": [
        write("only-ignored/first.txt"),
        write("new/folder/noise.log"),
        write("old.txt", SECRET),
        write("old.txt", "clean again"),
        write("folder/.gitignore", "kept.txt\n"),
        write("folder/.gitignore", ""),
        write("old.txt/below"),
        write("made/" + "n" * 300),
    ],
    "other tools": [
        write("first.txt"),
        shell("echo shell > second.txt; rm old.txt"),
        call("quiet"),
        write("third.txt"),
    ],
    "commands": commands(
        "echo more >> old.txt; chmod +x folder/kept.txt",
        "echo a > folder/a.txt; echo b > temporary; mv temporary b.txt; mkdir t; rmdir t",
        "mv folder/a.txt empty/inner; ln -sfn b.txt link-to-file",
        "rm b.txt; echo again >> empty/inner/a.txt",
        "rm empty/inner/a.txt",
        "mv folder renamed; mkdir -p new/deep",
        "echo moved >> renamed/kept.txt; touch new/deep/file",
        "rm -r new; touch new",
    ),
    "hard links and mappings": commands(
        "ln old.txt ../outside; echo through a link >> ../outside",
        "ln old.txt second; ln old.txt brief; echo briefly >> brief; rm brief",
        "echo to both >> second",
        f"{sys.executable} -c '{WRITE_BY_MAPPING}'",
        "rm old.txt; truncate -s 1 ../outside",
    ),
    "rules and checkouts": commands(
        "echo x >> only-ignored/x.log; echo y > y.log; echo '*' > folder/.gitignore",
        ": > folder/.gitignore",
        "rm y.log; echo z > old.txt",
        "git init -q",
        "git add -f only-ignored/x.log",
        "git symbolic-ref HEAD refs/heads/other",
        "echo tracked >> only-ignored/x.log",
        "rm -rf .git",
    ),
    # The kernel's queue holds 16,384 events by default.
    "lost events": commands(
        "for n in $(seq 9000); do : >> old.txt; : >> folder/kept.txt; done; echo last > last.txt",
        "echo later > old.txt",
    ),
}


@pytest.mark.parametrize("is_checkout", [False, True])
@pytest.mark.parametrize("story", STORIES)
def test_it_records_what_a_small_one_does(perdure, elsewhere, model, story, is_checkout):
    quiet = {"command": ["sh", "-c", "echo x > quiet.txt"], "effect": "none", "env": ["KEY"]}
    pad(elsewhere)
    for machine in (perdure, elsewhere):
        files = {"old.txt": "old", "folder/kept.txt": "kept", "only-ignored/x.log": ""}
        fill(machine.work, files | {".gitignore": "*.log\n"})
        (machine.work / "empty/inner").mkdir(parents=True)
        (machine.work / "link-to-folder").symlink_to("folder")
        (machine.work / "link-to-file").symlink_to("folder/through.txt")
        if is_checkout:
            subprocess.run(
                "git init -q && git add folder", shell=True, cwd=machine.work, check=True
            )
        agent = machine.agent(**TOOLS | {"tools": TOOLS["tools"] | {"quiet": quiet}})
        model.replies(*STORIES[story], "Done.")
        machine.run(agent, "Go.", env=machine.env | {"KEY": SECRET})

    assert len(recorded(perdure, 0)) >= 3
    assert recorded(elsewhere, PADDING) == recorded(perdure, 0)


def test_what_others_change_is_found_by_a_later_walk(perdure, model, gate):
    pad(perdure)
    model.replies(gate.before(write("0")), *(write(str(n)) for n in range(1, 11)), "Done.")
    run = perdure.start(perdure.agent(**TOOLS), "Go.")
    gate.wait()
    fill(perdure.work, {"by-a-person": "text"})
    gate.open()

    run.finish()

    last = perdure.events("files_recorded")[-1]
    assert [file["path"] for file in last["changed"]] == ["10", "by-a-person"]


@needs_strace
def test_writes_look_at_no_other_file(perdure, model):
    pad(perdure)
    model.replies(*(write(f"padding/{n}") for n in range(9)), "Done.")

    with under_strace(perdure, "-f --seccomp-bpf -e trace=%%stat") as trace:
        perdure.run(perdure.agent(**TOOLS), "Go.")

    assert len(perdure.events("files_recorded")) == 10
    assert trace.read_text().count(f'"{PADDING - 1}"') == 1


@needs_strace
def test_commands_look_at_no_other_file_once_it_is_watched(perdure, model):
    pad(perdure)
    lines = (f"echo {n} > new; mv new padding/{n}; rm padding/{n + 10}" for n in range(9))
    model.replies(*commands(*lines), "Done.")

    with under_strace(perdure, "-f --seccomp-bpf -e trace=%%stat,inotify_add_watch") as trace:
        perdure.run(perdure.agent(**TOOLS), "Go.")

    if "inotify_add_watch" not in trace.read_text():
        pytest.skip("this file system is not watched")
    assert len(perdure.events("files_recorded")) == 11
    assert trace.read_text().count(f'"{PADDING - 1}"') == 2


@needs_strace
def test_it_is_walked_when_the_watches_run_out_and_gives_them_back_at_once(perdure, model):
    pad(perdure)
    model.replies(*commands(f"echo x > padding/{PADDING - 1}"), "Done.")
    calls = "-y -s 100 -e trace=inotify_add_watch,close,execve"
    fault = "-e inject=inotify_add_watch:error=ENOSPC:when=5+"

    with under_strace(perdure, f"-f --seccomp-bpf {calls} {fault}") as trace:
        perdure.run(perdure.agent(**TOOLS), "Go.")

    [changed] = perdure.events("files_recorded")[-1]["changed"]
    assert changed["path"] == f"padding/{PADDING - 1}"
    # The thread that walks closes it. A command's process would only close a copy.
    before_second_command = trace.read_text().partition("echo x > padding")[0]
    watchers = re.findall(r"^(\d+) +inotify_add_watch", before_second_command, re.M)
    for thread in set(watchers):
        assert re.search(rf"^{thread} +close\(\d+<anon_inode:inotify>", before_second_command, re.M)
