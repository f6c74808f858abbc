"""[limits] sessions and sessions_per_user, across the processes of a store."""

import shlex
from pathlib import Path

import pytest

from harness import shell_tool, until
from harness.served import Served
from harness.stores.workers import await_status, start_worker


class Door:
    """A tool that notes who has come in, and holds each until the test lets that session out."""

    def __init__(self, folder: Path):
        folder.mkdir()
        self.folder = folder
        self.log = folder / "log"
        self.log.touch()

    def tool(self, **keys) -> dict:
        script = (
            f'cd {shlex.quote(str(self.folder))}; echo "+$PERDURE_SESSION" >>log; '
            'until [ -e "$PERDURE_SESSION" ] || [ -e all ]; do sleep 0.05; done; '
            'echo "-$PERDURE_SESSION" >>log'
        )
        return shell_tool(script, effect="idempotent", **keys)

    def let_out(self, session: str = "all"):
        (self.folder / session).touch()

    @property
    def entered(self) -> list[str]:
        return [line[1:] for line in self.log.read_text().split() if line[0] == "+"]

    def await_entries(self, count: int) -> list[str]:
        until(lambda: len(self.entered) >= count, f"{count} sessions to have run")
        return self.entered

    def most_inside(self, prefix: str = "") -> int:
        inside, most = set(), 0
        for line in self.log.read_text().split():
            if line[1:].startswith(prefix):
                (inside.add if line[0] == "+" else inside.discard)(line[1:])
                most = max(most, len(inside))
        return most


@pytest.fixture
def door(tmp_path):
    return Door(tmp_path / "door")


def limited(perdure, door, first: dict | None = None, tool: dict | None = None, **limits):
    steps = [{"id": "work", "tool": "work"}]
    if first:
        steps = [{"id": "first"} | first, steps[0] | {"needs": ["first"]}]
    return perdure.workflow(tools={"work": door.tool(**tool or {})}, steps=steps, limits=limits)


def queue(perdure, agent, *sessions: str):
    """The part of an id before its hyphen is the user."""
    for session in sessions:
        user = ["--var", "user=" + session.partition("-")[0]] if "-" in session else []
        perdure("run", agent, "--id", session, "--detach", *user)


def test_a_server_and_two_workers_keep_to_the_limit_together(perdure, door):
    agent = limited(perdure, door, sessions=2)
    server = Served(perdure, agent)
    for _ in range(2):
        start_worker(perdure, agent)
    queue(perdure, agent, "a", "b", "c")
    for session in "def":
        server.post("/v1/sessions", agent="agent", id=session)

    for count in range(2, 7):
        door.let_out(door.await_entries(count)[count - 2])
    door.let_out()

    for session in "abcdef":
        await_status(perdure, "done", session)
    assert door.most_inside() == 2


def test_the_places_of_a_killed_worker_go_to_the_next(perdure, door):
    agent = limited(perdure, door, sessions=1)
    queue(perdure, agent, "a", "b")
    worker = start_worker(perdure, agent)
    door.await_entries(1)
    start_worker(perdure, agent)

    worker.crash()

    door.await_entries(2)
    door.let_out()
    await_status(perdure, "done", "b")
    assert door.entered == ["a", "a", "b"]


def test_a_users_backlog_holds_up_no_other_user(perdure, door):
    agent = limited(perdure, door, sessions_per_user=1)
    queue(perdure, agent, *[f"ann-{number}" for number in range(4)], "bob-0")
    for _ in range(2):
        start_worker(perdure, agent)

    assert sorted(door.await_entries(2)) == ["ann-0", "bob-0"]
    door.let_out()
    await_status(perdure, "done", "ann-3")
    assert door.most_inside("ann") == 1


def test_users_take_turns_at_the_agents_places(perdure, door):
    agent = limited(perdure, door, sessions=1)
    queue(perdure, agent, "ann-0", "ann-1", "ann-2", "bob-0", "bob-1")
    door.let_out()

    start_worker(perdure, agent)

    turns = [session[-1] for session in door.await_entries(5)]
    assert turns == ["0", "0", "1", "1", "2"]


def test_a_session_that_waits_has_no_place_and_queues_when_it_may_go_on(perdure, door):
    agent = limited(perdure, door, tool={"approval": True}, sessions=1)
    server = Served(perdure, agent)
    calls = {}
    for session in "ab":
        server.post("/v1/sessions", agent="agent", id=session)
        calls[session] = await_status(perdure, "waiting", session)["waiting"][0]["call"]

    server.post(f"/v1/sessions/a/calls/{calls['a']}/approve")
    door.await_entries(1)
    server.post(f"/v1/sessions/b/calls/{calls['b']}/approve")
    door.let_out()

    await_status(perdure, "done", "b")
    assert door.most_inside() == 1


def test_a_foreground_run_waits_for_a_place_and_can_be_cancelled_meanwhile(perdure, door):
    agent = limited(perdure, door, sessions=1)
    first = perdure.spawn("run", agent, "--id", "a")
    door.await_entries(1)
    second, third = (perdure.spawn("run", agent, "--id", session) for session in "bc")
    for waiting in (second, third):
        waiting.await_error("waits for a place")

    perdure("cancel", "c")
    third.finish(1)
    first.crash()

    assert door.await_entries(2) == ["a", "b"]
    door.let_out()
    second.finish()


def test_a_foreground_run_that_sleeps_gives_its_place_up_and_takes_one_again(perdure, door):
    napping = limited(perdure, door, first={"sleep": "2s"}, sessions=1)
    sleeper = perdure.spawn("run", napping, "--id", "a")
    until(lambda: perdure.json("list"), "the sleeper")
    other = perdure.spawn("run", napping, "--id", "b")

    [first] = door.await_entries(1)
    (other if first == "a" else sleeper).await_error("waits for a place")
    door.let_out()

    sleeper.finish()
    other.finish()
    assert door.most_inside() == 1


def test_a_sleeping_session_has_no_place(perdure, door):
    agent = limited(perdure, door, first={"sleep": "1d"}, sessions=1)
    perdure.spawn("run", agent, "--id", "a")
    queue(perdure, agent, "b", "c")

    start_worker(perdure, agent)

    until(lambda: len(perdure.json("list", "--status", "sleeping")) == 3, "all three to sleep")


def test_an_edited_limit_holds_for_the_sessions_that_are_queued(perdure, door):
    agent = limited(perdure, door, sessions=1)
    queue(perdure, agent, "a", "b", "c")
    start_worker(perdure, agent)
    door.await_entries(1)

    limited(perdure, door, sessions=3)

    assert sorted(door.await_entries(3)) == ["a", "b", "c"]


@pytest.mark.parametrize("limit", ["sessions", "sessions_per_user"])
def test_a_foreground_run_goes_ahead_of_the_queue(perdure, door, limit):
    agent = limited(perdure, door, **{limit: 1})
    queue(perdure, agent, "ann-0", "ann-1", "ann-2")
    start_worker(perdure, agent)
    door.await_entries(1)
    waiter = perdure.spawn("run", agent, "--id", "ann-here", "--var", "user=ann")
    waiter.await_error("waits for a place")

    door.let_out()

    assert door.await_entries(4) == ["ann-0", "ann-here", "ann-1", "ann-2"]
    waiter.finish()
