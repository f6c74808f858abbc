"""However a move ends, the session runs on one side at most, and the same command finishes it."""

import itertools
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from harness import HANG_UP, Machine, Response, shell_tool, until
from harness.holds import awaits_other_process, held_commits
from harness.moves import Gateway, move, start_move
from harness.served import JOB, Served
from harness.stores.bundles import replaced
from harness.stores.lmdb import damage, records
from harness.stores.workers import SharedMachine
from harness.strace import needs_strace, traced


@pytest.fixture
def write_agent(marks):
    """Its session writes a file, waits for "go", and then marks what the file holds."""
    steps = [
        {"id": "write", "tool": "write"},
        {"id": "wait", "needs": ["write"], "wait_for": "go"},
        {"id": "mark", "needs": ["wait"], "tool": "mark", "arguments": {"name": "paid"}},
    ]
    tools = {
        "write": shell_tool("echo due >bill"),
        "mark": marks.tool("grep -q due bill || exit 1"),
    }
    return lambda machine: machine.workflow(workspace="work", tools=tools, steps=steps)


@pytest.fixture
def source(perdure, write_agent):
    perdure.run(write_agent(perdure), status=3)
    return perdure


@pytest.fixture
def target(elsewhere, write_agent):
    return Served(elsewhere, write_agent(elsewhere))


@pytest.fixture
def gateway(target):
    with Gateway(target) as made:
        yield made


def can_run(machine: Machine) -> bool:
    return any(row["status"] != "moved" for row in machine.json("list"))


def assert_runs_once_at(target: Served, source: Machine, marks):
    source.resume(status=4)
    assert source.show()["move"]["finished"]
    assert target.post(f"{JOB}/signals", name="go", wait=True)["status"] == "done"
    assert marks.names == ["paid"]


@pytest.mark.parametrize("fault", ["lose_response", "time_out"])
def test_a_lost_response_is_asked_for_again(source, target, gateway, marks, fault):
    gateway.plan = {"bundle": getattr(gateway, fault)}

    assert "has moved to" in move(source, gateway).err

    assert_runs_once_at(target, source, marks)


@pytest.mark.parametrize(
    ("stage", "fault"),
    [("moves", "lose_response"), ("bundle", "lose_request"), ("bundle", "cut_request")],
)
def test_a_session_that_did_not_arrive_is_not_left_barred(
    source, elsewhere, gateway, marks, stage, fault
):
    gateway.plan = {stage: getattr(gateway, fault)}

    assert "session job stays here" in move(source, gateway, status=1).err

    assert elsewhere.json("list") == []
    source("signal", "job", "go")
    source.resume()
    assert marks.names == ["paid"]


@pytest.mark.parametrize("close", ["lose_request", "lose_response"])
@pytest.mark.parametrize("bundle", ["lose_request", "leave_early", "lose_response"])
def test_a_move_that_is_cut_off_is_finished_by_the_same_command(
    source, target, gateway, marks, bundle, close
):
    gateway.plan = {"bundle": getattr(gateway, bundle), "close": getattr(gateway, close)}

    cut_off = move(source, gateway, status=1)

    assert f"`perdure move job {gateway.url}` finishes the move" in cut_off.err
    assert source.show()["move"] == {"url": gateway.url, "finished": False}
    gateway.plan = {}
    move(source, gateway)
    assert_runs_once_at(target, source, marks)


def test_a_bundle_that_comes_after_its_move_was_closed_is_refused(source, elsewhere, gateway):
    gateway.plan = {"bundle": gateway.lose_request}
    move(source, gateway, status=1)

    late = gateway.forward(gateway.last("bundle"))

    assert (late.status, "was closed" in late.body) == (400, True)
    assert (can_run(source), can_run(elsewhere)) == (True, False)


def test_a_bundle_that_comes_twice_does_not_bring_a_deleted_session_back(
    source, elsewhere, gateway
):
    move(source, gateway)
    elsewhere("delete", "job")

    assert gateway.forward(gateway.last("bundle")).status == 200

    assert elsewhere.json("list") == []


def test_a_ticket_takes_only_the_bundle_that_names_it(source, elsewhere, target):
    ticket = target.post("/v1/moves")["ticket"]

    for bundle in [source.export().read_bytes(), source.export("--move").read_bytes()]:
        refusal = target.request("POST", f"/v1/moves/{ticket}/bundle", bundle)
        assert "not barred for this move" in refusal.error

    assert target.post(f"/v1/moves/{ticket}/close") == {"arrived": False}
    assert elsewhere.json("list") == []


def test_a_proxys_refusal_is_not_taken_for_the_targets(source, target, gateway, marks):
    def block_response(post):
        gateway.forward(post)
        return Response("<h1>Forbidden</h1>", 403)

    gateway.plan = {"bundle": block_response}

    move(source, gateway)

    assert_runs_once_at(target, source, marks)


@pytest.mark.parametrize("status", [401, 413])
def test_a_bundle_that_is_turned_away_unread_bars_nothing(source, gateway, status):
    gateway.plan = {"bundle": lambda _: Response("No.", status)}

    assert f"answered {status}" in move(source, gateway, status=2).err

    assert source.show()["status"] == "waiting"


def test_a_bundle_that_is_altered_on_its_way_bars_nothing(source, elsewhere, gateway):
    def alter(post):
        post.body = post.body[:200] + bytes(20) + post.body[220:]
        return gateway.forward(post)

    gateway.plan = {"bundle": alter}

    assert "not a whole, unaltered Perdure bundle" in move(source, gateway, status=2).err

    assert (can_run(source), can_run(elsewhere)) == (True, False)


def test_nothing_that_a_bundle_defines_runs_at_the_target(source, target, gateway, marks, tmp_path):
    def forge(post):
        post.body = replaced(post.body, "grep -q due bill", f"touch {tmp_path}/forged")
        post.headers.replace_header("Content-Length", str(len(post.body)))
        return gateway.forward(post)

    gateway.plan = {"bundle": forge}
    move(source, gateway)

    assert_runs_once_at(target, source, marks)
    assert not (tmp_path / "forged").exists()


@pytest.fixture
def unfinished(source, gateway):
    """The session has arrived, and its source does not know."""
    gateway.plan = {"bundle": gateway.lose_response, "close": gateway.lose_request}
    move(source, gateway, status=1)
    gateway.plan = {}


@pytest.mark.usefixtures("unfinished")
def test_an_unfinished_move_keeps_the_session_from_any_other_way_out(
    source, gateway, new_machine, write_agent
):
    with new_machine("third") as third:
        other = Served(third, write_agent(third))

        assert f"perdure move job {gateway.url}" in move(source, other, status=1).err
        move(source, gateway, token="wrong", status=1)
        source("export", "job", "--move", "-o", "job.perdure", status=4)
        source("gc", "--older-than", "0s")

        assert (source.show()["status"], can_run(third)) == ("moved", False)
    move(source, gateway)
    source("gc", "--older-than", "0s")
    assert source.json("list") == []


@pytest.mark.usefixtures("unfinished")
def test_a_move_can_be_finished_at_another_url_of_its_target(source, target, marks):
    assert "had already moved" in move(source, target).err
    assert "had already moved" in move(source, target).err

    assert_runs_once_at(target, source, marks)


@pytest.mark.usefixtures("unfinished")
@pytest.mark.parametrize("since", ["run", "deleted", "moved on"])
def test_a_repeat_changes_nothing_whatever_the_target_has_done_since(
    source, elsewhere, target, gateway, new_machine, write_agent, since
):
    with new_machine("third") as third:
        if since == "run":
            target.post(f"{JOB}/signals", name="go", wait=True)
        elif since == "deleted":
            elsewhere("delete", "job")
        else:
            move(elsewhere, Served(third, write_agent(third)))
        before = elsewhere.json("list")

        assert "had already moved" in move(source, gateway).err

        assert elsewhere.json("list") == before
        assert not can_run(source)


@pytest.mark.usefixtures("unfinished")
def test_a_session_can_come_back_to_a_source_that_never_heard_of_its_arrival(
    source, elsewhere, target, marks
):
    move(elsewhere, Served(source, source.home / "agent.toml"))
    assert (can_run(source), can_run(elsewhere)) == (True, False)

    move(source, target)

    assert_runs_once_at(target, source, marks)


def test_of_two_moves_at_once_one_is_refused(source, gateway, gate, new_machine, write_agent):
    gateway.plan = {"moves": gate.before(gateway.forward)}
    first = start_move(source, gateway)
    gate.wait()
    with new_machine("third") as third:
        other = Served(third, write_agent(third))

        assert "another process is moving" in move(source, other, status=4).err
        gate.open()
        first.finish()
        assert f"was moved to {gateway.url}" in move(source, other, status=4).err

        assert not can_run(third)


@pytest.fixture(params=["lmdb-lmdb", "lmdb-postgres", "postgres-lmdb", "postgres-postgres"])
def stores(request, tmp_path, model, write_agent):
    """A source with the session, and a machine for the target."""

    def make(name, kind):
        if kind == "lmdb":
            return Machine(tmp_path / name, model.settings)
        database = request.getfixturevalue("cluster").new_database()
        return SharedMachine(tmp_path / name, model.settings, database)

    here, there = request.param.split("-")
    with make("source", here) as source, make("target", there) as machine:
        source.run(write_agent(source), status=3)
        yield source, machine


def test_either_side_can_be_killed_around_each_request(stores, write_agent, marks):
    source, machine = stores
    with Gateway(Served(machine, write_agent(machine))) as gateway:

        def kill_target():
            gateway.target.process.crash()
            machine.await_last_writes()

        def kill_source():
            until(lambda: movers, "the mover")[0].kill()

        def dying(kill, is_delivered):
            def fault(post):
                gateway.plan = {}
                if is_delivered:
                    gateway.forward(post)
                kill()
                return HANG_UP

            return fault

        # Each round starts from the remains of the one before, and only the last bundle arrives.
        for kill, stage, is_delivered in [
            (kill_source, "moves", True),
            (kill_source, "bundle", False),
            (kill_source, "close", False),
            (kill_target, "close", False),
            (kill_source, "close", True),
            (kill_target, "bundle", False),
            (kill_target, "close", True),
            (kill_source, "bundle", True),
        ]:
            gateway.plan = {stage: dying(kill, is_delivered)}
            movers = []
            movers.append(start_move(source, gateway))
            movers[0].finish(1 if kill is kill_target else -signal.SIGKILL)
            source.await_last_writes()
            if kill is kill_target:
                gateway.target = Served(machine, machine.home / "agent.toml")
            assert not (can_run(source) and can_run(machine))

        move(source, gateway)
        assert_runs_once_at(gateway.target, source, marks)


@needs_strace
@pytest.mark.parametrize("system_call", ["fdatasync", "pwrite64"])
def test_the_source_can_be_killed_at_each_of_its_writes(
    new_machine, elsewhere, target, write_agent, system_call
):
    for when in itertools.count(1):
        with new_machine(f"source-{when}") as source:
            source.run(write_agent(source), status=3)
            with traced(source, system_call, f"signal=KILL:when={when}"):
                ended = move(source, target, status=None)
            assert not (can_run(source) and can_run(elsewhere))

            move(source, target)

            assert (can_run(source), can_run(elsewhere)) == (False, True)
            elsewhere("delete", "job")
        if ended.status == 0:
            break
    assert when > 3 or "postgres" in source.env["PERDURE_STORE"]


def test_the_target_can_be_killed_in_the_middle_of_its_import(source, elsewhere, gateway, marks):
    if "postgres" in elsewhere.env["PERDURE_STORE"]:
        pytest.skip("it holds a commit of LMDB")

    def kill_while_importing(post):
        with held_commits(elsewhere.store):
            connection = gateway.connect(post, post.body)
            ticket = post.path.split("/")[3]
            until(lambda: is_waiting_to_write(gateway.target.process.pid), "the import")
            assert gateway.target.request("POST", f"/v1/moves/{ticket}/close").status == 409
            gateway.target.process.crash()
        connection.close()
        return HANG_UP

    gateway.plan = {"bundle": kill_while_importing}
    move(source, gateway, status=1)
    gateway.plan = {}
    gateway.target = Served(elsewhere, elsewhere.home / "agent.toml")

    move(source, gateway)

    assert_runs_once_at(gateway.target, source, marks)


def is_waiting_to_write(pid: int) -> bool:
    with suppress(OSError):
        return any(map(awaits_other_process, Path(f"/proc/{pid}/task").iterdir()))
    return False


@pytest.mark.usefixtures("unfinished")
@pytest.mark.parametrize("is_outcome_lost", [False, True])
def test_a_rescued_target_never_denies_an_arrival(source, elsewhere, target, is_outcome_lost):
    if "postgres" in elsewhere.env["PERDURE_STORE"]:
        pytest.skip("only a store on LMDB is rescued")
    target.process.crash()
    rows = records(elsewhere)
    [outcome] = [key for key in rows if key.startswith(b"move/") and key.endswith(b"/arrived")]
    damage(elsewhere, outcome if is_outcome_lost else rows[b"s/job/w"])
    elsewhere("backup", elsewhere.home / "copy", status=1)
    elsewhere.env["PERDURE_STORE"] = str(elsewhere.home / "copy")

    move(source, Served(elsewhere, elsewhere.home / "agent.toml"), status=int(is_outcome_lost))

    assert not can_run(source)
