"""A fork is whole or is refused, whatever is deleted while it is made."""

import fcntl
import signal
from contextlib import contextmanager

import pytest

from harness import call, until
from harness.workspaces import SHELL

TURNS = 12  # More than lie between two snapshots, so that a fork shares records.


@pytest.fixture
def count(perdure, model):
    def run(word: str):
        model.replies(*(call("write_file", path="n", content=f"{word} {n}") for n in range(TURNS)))
        model.replies("Done.")
        perdure.run(perdure.agent(workspace="work", **SHELL), word)

    return run


@contextmanager
def forking(perdure, parent: str):
    """Holds a fork between reading its parent and its commit, by a lease on its agent file."""
    agent = perdure.agent("held.toml", **SHELL)
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with agent.open() as held:
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        fork = perdure.spawn("fork", parent, "--turn", TURNS, "--id", "late", "--agent", agent)
        until(lambda: fcntl.fcntl(held, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the fork to wait")
        yield fork
    signal.signal(signal.SIGIO, before)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_fork_of_a_session_that_is_deleted_meanwhile_is_refused(perdure, count, is_replaced):
    count("mine")

    with forking(perdure, "job") as fork:
        perdure("delete", "job")
        if is_replaced:
            count("theirs")

    assert "deleted before it could be forked" in fork.finish(status=2).err
    assert [each["id"] for each in perdure.json("list")] == ["job"] * is_replaced


def test_a_fork_is_whole_when_the_keeper_of_its_history_is_deleted_meanwhile(perdure, count):
    count("mine")
    for name in ["heir", "other"]:
        perdure("fork", "job", "--turn", TURNS, "--id", name)

    with forking(perdure, "other") as fork:
        perdure("delete", "job")
        perdure("gc", status=None)  # On LMDB it fails, since the fork has the store open.
        perdure("delete", "heir")
    fork.finish()
    perdure("delete", "other")
    perdure("gc")

    perdure("verify")
    perdure("fork", "late", "--turn", 2, "--id", "early", "--workspace", perdure.home / "early")
    assert (perdure.home / "early" / "n").read_text() == "mine 1"
