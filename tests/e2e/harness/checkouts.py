"""Git checkouts to make and compare."""

import os
import subprocess
from pathlib import Path

from harness.workspaces import fill

IDENTITY = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
COMMIT = "git " + " ".join(IDENTITY) + " commit --quiet"  # For an agent's shell.


def git(folder: Path, *words, check=True) -> str:
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_EDITOR": "true"}
    command = ["git", *IDENTITY, "-c", "protocol.file.allow=always", *map(str, words)]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False)
    assert not check or done.returncode == 0, done.stderr.decode()
    return os.fsdecode(done.stdout)


def commit(folder: Path, files: dict, subject: str = "Change") -> None:
    fill(folder, files)
    git(folder, "add", "--force", "--", *files)
    git(folder, "commit", "--quiet", "--message", subject)


def repository(folder: Path, *options: str) -> Path:
    """With two commits on main."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main", *options)
    commit(folder, {"a": "1\n", "b": "1\n", "sub/c": "1\n"}, "First")
    commit(folder, {"a": "2\n"}, "Second")
    return folder


def as_git_sees(folder: Path) -> dict[str, str]:
    """What a person would look at. The repository has to be sound."""
    git(folder, "fsck", "--connectivity-only", "--no-dangling")
    commands = [
        "status",
        "status --porcelain=v2 --branch --show-stash",
        "log --all --format=%H%d%s",
        "for-each-ref",
        "ls-files --stage -v",
        "stash list --format=%H%gs",
        "diff",
        "diff --cached",
        "submodule status",
    ]
    return {command: git(folder, *command.split()) for command in commands}
