"""Many notes are written in several transactions, and still all or none."""

import itertools
import signal

import pytest

from harness.memory import add, as_lines, found, texts
from harness.stores.lmdb import data_of, records
from harness.strace import needs_strace, traced


def edition(name: str) -> list[str]:
    """Its different words make some thousands of rows in the index."""
    return [" ".join([name, *(f"w{note}x{word}" for word in range(500))]) for note in range(10)]


@needs_strace
@pytest.mark.parametrize("change", ["replace", "forget"])
def test_a_kill_leaves_the_old_notes_or_the_new_and_gc_clears_up(perdure, change):
    old, new = edition("zanzibar"), edition("quokka") if change == "replace" else []
    words = ["add", "-"] if new else ["forget", "--all"]
    outcomes = []
    for when in itertools.count(2, 4):
        add(perdure, *old)
        with traced(perdure, "fdatasync", f"signal=KILL:when={when}"):
            ended = perdure("memory", *words, "--scope", "shared", stdin=as_lines(new), status=None)

        kept = texts(perdure)
        assert kept in (old, new)
        assert bool(found(perdure, "zanzibar")) == (kept == old)
        perdure("verify")
        perdure("gc")
        assert texts(perdure) == kept
        assert (b"zanzibar" if kept == new else b"quokka") not in data_of(perdure)
        assert not [key for key in records(perdure) if key.startswith(b"j/")]
        if ended.status != -signal.SIGKILL:
            break
        outcomes.append(kept == new)

    assert set(outcomes) == {False, True}
