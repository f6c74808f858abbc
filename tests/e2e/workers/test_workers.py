"""Workers on different machines, which share sessions through PostgreSQL."""

import shlex

from harness import await_exit, call, error, is_alive, shell_tool, until
from harness.served import Served
from harness.stores.workers import SHORT_LEASE, await_status, start_worker


def test_a_worker_runs_what_is_queued_and_goes_on_after_an_approval(site, model, marks):
    desk = site("desk")
    agent = desk.agent(tools={"mark": marks.tool(approval=True)})
    model.replies(call("mark", name="a"), "Done.")
    desk.run(agent, "Go.", "--detach")
    assert model.requests == []

    start_worker(site("one"), agent)
    await_status(desk, "waiting")
    desk("approve", "job", *desk.waiting())

    assert await_status(desk, "done")["answer"] == "Done."
    assert marks.names == ["a"]


def test_a_tool_that_outlasts_the_lease_does_not_cost_it(site, database, model, marks, gate):
    desk = site("desk")
    agent = desk.agent(tools={"mark": marks.tool(before=gate)})
    model.replies(call("mark", name="a"), "Done.")
    desk.run(agent, "Go.", "--detach")
    for name in ["one", "two"]:
        start_worker(site(name, **SHORT_LEASE), agent)
    tool = gate.wait()
    [owner] = database.sql("select epoch, holder from sessions")
    [end] = database.sql("select max(expires_at) + '1 s' from holders")

    until(lambda: database.sql(f"select 1 where now() > '{end}'"), "a lease's length", interval=0.5)

    assert is_alive(tool)
    assert database.sql("select epoch, holder from sessions") == [owner]
    gate.open()
    await_status(desk, "done")
    assert marks.names == ["a"]


def test_sigterm_hands_over_without_waiting_for_the_lease(site, database, model, marks, gate):
    desk = site("desk")
    agent = desk.agent(tools={"mark": marks.tool()})
    model.replies(call("mark", name="a"), gate.before("Lost."), "Done.")
    desk.run(agent, "Go.", "--detach")
    leaving = start_worker(site("one", PERDURE_LEASE_SECONDS="3600"), agent)
    gate.wait()
    start_worker(site("two"), agent)

    leaving.terminate()

    leaving.finish(None)
    assert await_status(desk, "done")["answer"] == "Done."
    assert marks.names == ["a"]
    assert database.number("select takeovers from sessions") == 0


def test_a_frozen_worker_that_wakes_commits_nothing_and_starts_no_call(site, model, marks, gate):
    desk = site("desk")
    agent = desk.agent(tools={"mark": marks.tool()})
    model.replies(gate.before(call("mark", name="stale")), call("mark", name="fresh"), "Done.")
    desk.run(agent, "Go.", "--detach")
    frozen = start_worker(site("one", **SHORT_LEASE), agent)
    gate.wait()
    frozen.freeze()
    gate.open()
    heir = start_worker(site("two"), agent)
    await_status(desk, "done")
    log = desk.json("log", "job")
    heir.crash()

    frozen.thaw()

    model.replies("Back at work.")
    desk("run", agent, "Go.", "--id", "next", "--detach")
    assert await_status(desk, "done", "next")["answer"] == "Back at work."
    assert desk.json("log", "job") == log
    assert marks.names == ["fresh"]


def test_a_frozen_workers_call_is_given_its_timeout_before_a_check_is_believed(
    site, model, marks, gate, other_gate
):
    desk = site("desk")
    *shell, script = marks.check
    check = [*shell, f"({script}); found=$?; {other_gate}; exit $found"]
    agent = desk.agent(tools={"mark": marks.tool(before=gate, check=check, timeout=6)})
    model.replies(call("mark", name="a"), "Done.")
    desk.run(agent, "Go.", "--detach")
    frozen = start_worker(site("one", **SHORT_LEASE), agent)
    tool = gate.wait()
    frozen.freeze()
    start_worker(site("two"), agent)
    until(lambda: desk.events("investigation_began"), "the takeover", interval=0.1)

    gate.open()
    await_exit(tool)
    other_gate.open()

    await_status(desk, "done")
    assert marks.names == ["a"]
    assert model.requests[-1].results == ["found the mark"]


def test_a_move_gives_a_frozen_workers_call_its_timeout(tmp_path, site, model, marks, gate):
    desk, far = site("desk"), site("far", str(tmp_path / "lmdb"))
    first, path = (shlex.quote(str(each)) for each in (tmp_path / "first", marks.path))
    pay = f'if mkdir {first}; then {gate}; fi; echo "$0 {{}}" >>{path}'
    # Without its environment it cannot be found in /proc, as if it ran on another machine.
    hidden = f'exec env -i PATH="$PATH" sh -c {shlex.quote(pay)} "$PERDURE_CALL_ID"'
    agent = desk.agent(tools={"pay": shell_tool(hidden, check=marks.check, timeout=8)})
    model.replies(call("pay"), "Done.")
    desk.run(agent, "Go.", "--detach")
    frozen = start_worker(site("one", **SHORT_LEASE), agent)
    tool = gate.wait()
    frozen.freeze()
    await_status(desk, "interrupted")

    far("import", desk.export("--move"), "--trust")
    far.resume()
    gate.open()
    await_exit(tool)

    assert len(marks.ids) == 1


def test_a_worker_acts_on_an_approval_that_an_export_has_recorded(site, model, marks):
    desk = site("desk")
    agent = desk.agent(tools={"mark": marks.tool(approval=True)})
    model.replies(call("mark", name="a"), "Done.")
    desk.run(agent, "Go.", status=3)
    desk("approve", "job", *desk.waiting())
    desk.export()

    start_worker(site("one"), agent)

    assert (await_status(desk, "done")["answer"], marks.names) == ("Done.", ["a"])


def test_a_worker_keeps_a_settlement_that_came_before_a_cancellation(site, model, marks, gate):
    desk = site("desk")
    agent = desk.agent(tools={"mark": marks.tool(after=gate)})
    model.replies(call("mark", name="a"))
    desk.start(agent, "Go.").crash_at(gate)
    [interrupted] = desk.show()["interrupted"]
    desk("settle", "job", interrupted["call"], "--happened", "--result", "receipt 7")
    desk("cancel", "job")

    start_worker(site("one"), agent)
    until(lambda: desk.events("cancelled"), "the worker to record the decisions", interval=0.1)

    assert [each["call"] for each in desk.events("settled")] == [interrupted["call"]]


def test_a_workers_session_stays_with_its_fallback_after_an_approval(site, model, claude, marks):
    desk = site("desk")
    tools = {"mark": marks.tool(approval=True)}
    agent = desk.agent(model={"retries": 0}, fallback=claude.settings, tools=tools)
    model.always(error(503, "Down."))
    claude.replies(call("mark", name="a"), "Done.")
    desk.run(agent, "Go.", "--detach")
    start_worker(site("one"), agent)
    await_status(desk, "waiting")

    desk("approve", "job", *desk.waiting())

    assert (await_status(desk, "done")["answer"], len(model.requests)) == ("Done.", 1)


def test_any_server_streams_and_approves_any_session(site, model, marks, gate):
    one, two = site("one"), site("two")
    agent = one.agent(tools={"mark": marks.tool(approval=True)})
    model.replies(gate.before(call("mark", name="a")), "Done.")
    running, watching = Served(one, agent), Served(two, two.agent("other.toml"))
    running.start()
    gate.wait()
    events = (entry["event"] for entry in watching.events())
    assert next(events)["type"] == "began"

    gate.open()
    asked = next(event for event in events if event["type"] == "approval_asked")
    watching.post(f"/v1/sessions/job/calls/{asked['call']}/approve")

    assert any(event.get("text") == "Done." for event in events)
    assert marks.names == ["a"]


def test_untrusted_imports_and_other_agents_sessions_are_left_alone(
    tmp_path, site, database, model, gate
):
    perdure = site("local", str(tmp_path / "lmdb"))
    agent = perdure.agent()
    model.replies(gate.before("Lost."), "Done.")
    perdure.start(agent, "Foreign.").crash_at(gate)
    desk = site("desk")
    desk("import", perdure.export("--move"))
    desk("send", "job", "Wake up.", status=None)
    desk("run", desk.agent("other.toml"), "Another's.", "--id", "other", "--detach")
    desk("run", agent, "Mine.", "--id", "mine", "--detach")
    epochs = "select id, epoch, seq from sessions where id <> 'mine' order by id"
    before = database.sql(epochs)

    start_worker(site("one"), agent)

    await_status(desk, "done", "mine")  # The others are older, and would have come first.
    assert database.sql(epochs) == before
    assert len(model.requests) == 2
