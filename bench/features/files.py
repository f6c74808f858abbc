"""Workspaces."""

from scripted import harness

from features import inputs
from features.running import GO
from features.trial import Trial, feature


def writer(trial: Trial, files: int) -> None:
    """Its tools rewrite one file, so trials can share the folder."""
    trial.agent(
        builtin=["write_file", "search_files"],
        tools={"act": {"command": ["sh", "-c", "cat > 0/0/0.py"]}},
        workspace=str(trial.lab.made(inputs.tree, files)),
        share_workspace=True,
    )


def writes(trial: Trial, count: int) -> None:
    texts = (inputs.text(200, number) for number in range(count))
    trial.script(harness.call("write_file", path="0/0/0.py", content=text) for text in texts)


def checkpointed(trial: Trial, files: int) -> None:
    writer(trial, files)
    trial("run", message=GO)


@feature(10_000, "cli", "rest")
def checkpoint(trial: Trial, files: int) -> None:
    """A new session in a workspace of {} files."""
    writer(trial, files)
    with trial.timed():
        trial("run", message=GO)


@feature(10_000)
def write(trial: Trial, files: int) -> None:
    """A message there, and 20 turns that write a file."""
    trial.restore(checkpointed, files)
    writes(trial, 20)
    with trial.timed():
        trial("resume", message="Write.")


@feature(1000)
def own_copy(trial: Trial, files: int) -> None:
    """A new session that writes in a workspace of {} files."""
    trial.agent(builtin=["write_file"], workspace=str(trial.lab.made(inputs.tree, files)))
    writes(trial, 1)
    with trial.timed():
        trial("run", message=GO)


@feature(1000)
def search_files(trial: Trial, files: int) -> None:
    """`search_files` in {} files."""
    trial.restore(checkpointed, files)
    trial.script([harness.call("search_files", pattern="no(where|t here) to be found")])
    with trial.timed():
        trial("resume", message="Search.")


@feature(1000)
def diff(trial: Trial, files: int) -> None:
    """`diff --patch` there."""
    trial.restore(checkpointed, files)
    writes(trial, 2)
    trial("resume", message="Write.")
    with trial.timed():
        trial("diff", turn=3)
