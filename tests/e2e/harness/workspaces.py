"""Workspaces to fill, change and compare."""

import os
from pathlib import Path

from harness.machine import Machine
from harness.models.chat_completions import Reply, call

SHELL = {"builtin": ["shell", "write_file"], "tools": {"shell": {"approval": False}}}


def fill(root: Path, files: dict[str, str | bytes]):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def tree(root: Path) -> dict[str, tuple]:
    """All that a checkpoint should keep of each file, link and empty directory."""
    found = {}
    for path in root.rglob("*"):
        name = str(path.relative_to(root))
        if path.is_symlink():
            found[name] = ("link", os.readlink(path))
        elif path.is_file():
            found[name] = (
                "executable" if path.stat().st_mode & 0o100 else "file",
                path.read_bytes(),
            )
        elif not any(path.iterdir()):
            found[name] = ("directory",)
    return found


def shell(command: str) -> Reply:
    return call("shell", command=command)


def work(machine: Machine, model, /, *commands: str, **keys):
    """Runs "job" in the machine's named workspace: a turn for each command, and one to answer."""
    model.replies(*map(shell, commands), "Done.")
    return machine.run(machine.agent(workspace="work", **SHELL | keys), "Go.")


def work_on(machine: Machine, model, *commands: str, session: str = "job"):
    model.replies(*map(shell, commands), "Done.")
    return machine("resume", session, "Go on.")


def arrive(machine: Machine, bundle: Path | str, **options):
    """Imports a bundle into the machine's own workspace, and trusts it."""
    return machine("import", bundle, "--workspace", machine.work, "--trust", **options)
