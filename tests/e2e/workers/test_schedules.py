"""[[schedules]]: each firing is one session, whatever becomes of it or of the workers."""

import json
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import pytest

from harness import Machine, call, until
from harness.clock import DAY, HOUR
from harness.served import Served
from harness.stores.workers import await_status, start_worker

EACH_SECOND = "* * * * * *"


def ticking(perdure, marks, *schedules: dict, **tool):
    """An agent without a model, whose one step marks the time of its firing."""
    step = {"id": "tick", "tool": "mark", "arguments": {"name": "{{scheduled_at}}"}}
    tools = {"mark": marks.tool(check=marks.check, **tool)}
    return perdure.workflow(tools=tools, steps=[step], schedules=list(schedules))


def ids(perdure) -> list[str]:
    return sorted(row["id"] for row in perdure.json("list"))


def time_of(session: str) -> datetime:
    return datetime.strptime(session.split("-")[1], "%Y%m%dT%H%M%S%z")


def await_time(moment: datetime):
    until(lambda: datetime.now(UTC) > moment, f"the clock to pass {moment}")


def see_schedules(perdure, agent):
    """Has a worker fire once, and then kills it. Gives that session."""
    worker = start_worker(perdure, agent)
    until(lambda: ids(perdure), "the first firing")
    worker.crash()
    perdure.await_last_writes()
    return ids(perdure)[-1]


def test_three_workers_that_are_killed_in_turn_start_each_firing_once(perdure, marks):
    agent = ticking(perdure, marks, {"cron": EACH_SECOND, "overlap": "allow"})
    workers = [start_worker(perdure, agent) for _ in range(3)]

    for count in range(1, 5):
        until(lambda count=count: len(marks.names) >= count, "a firing")
        workers.pop(0).crash()
        workers.append(start_worker(perdure, agent))
    fired = ids(perdure)
    for session in fired:
        await_status(perdure, "done", session)

    assert len({time_of(session) for session in fired}) == len(fired) >= 4
    assert len(set(marks.names)) == len(marks.names)
    assert {time_of(session).isoformat() for session in fired} <= set(marks.names)


@pytest.mark.parametrize("removal", ["delete", "gc"])
def test_a_firing_does_not_come_again_once_its_session_is_gone(perdure, marks, removal):
    agent = ticking(perdure, marks, {"cron": "*/3 * * * * *"})
    worker = start_worker(perdure, agent)
    session = until(lambda: ids(perdure), "a firing")[0]
    await_status(perdure, "done", session)
    worker.crash()
    perdure.await_last_writes()

    perdure(*["delete", session] if removal == "delete" else ["gc", "--older-than", "0s"])
    start_worker(perdure, agent)
    until(lambda: len(marks.names) > 1, "another firing")

    assert session not in ids(perdure)
    assert marks.names.count(time_of(session).isoformat()) == 1


def test_of_the_firings_that_were_missed_only_the_latest_is_made_up(perdure, marks):
    agent = ticking(perdure, marks, {"cron": EACH_SECOND, "overlap": "allow"})
    last = time_of(see_schedules(perdure, agent))
    await_time(last + timedelta(seconds=3))

    start_worker(perdure, agent)

    later = until(lambda: [t for t in map(time_of, ids(perdure)) if t > last], "a later firing")
    assert min(later) >= last + timedelta(seconds=3)


@pytest.mark.parametrize("catch_up", [None, "1s"])
def test_a_firing_that_no_worker_saw_is_made_up_unless_it_is_too_late(perdure, marks, catch_up):
    due = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=4)
    once = {"cron": f"{due.second} {due.minute} {due.hour} {due.day} {due.month} *"}
    once |= {"catch_up": catch_up} if catch_up else {}
    see_schedules(perdure, ticking(perdure, marks, once, {"cron": EACH_SECOND}))
    if datetime.now(UTC) > due:
        pytest.skip("the machine was too slow to stop the worker before the firing")
    await_time(due + timedelta(seconds=1))

    start_worker(perdure, ticking(perdure, marks, once))

    if catch_up:
        until(lambda: "s late" in (perdure.home / "worker.log").read_text(), "the warning")
        assert due not in map(time_of, ids(perdure))
    else:
        until(lambda: due.isoformat() in marks.names, "the missed firing")


def test_a_clock_that_is_set_back_repeats_no_firing_and_stops_no_schedule(perdure, marks, clock):
    agent = ticking(perdure, marks, {"cron": EACH_SECOND, "overlap": "allow"})
    clock.jump(400 * DAY)
    ahead = time_of(see_schedules(perdure, agent))
    clock.jump(-400 * DAY)

    worker = start_worker(perdure, agent)
    until(lambda: time_of(ids(perdure)[0]) < ahead - timedelta(399), "a firing at the true time")
    worker.crash()
    perdure.await_last_writes()
    fired = ids(perdure)
    clock.jump(-HOUR)
    other = {"cron": "*/1 * * * * *", "variables": {"user": "other"}}
    start_worker(perdure, ticking(perdure, marks, {"cron": EACH_SECOND, "overlap": "allow"}, other))
    until(lambda: len(perdure.json("list", "--user", "other")) >= 2, "a new schedule's firings")

    salt = fired[0].rpartition("-")[2]
    assert [session for session in ids(perdure) if session.endswith(salt)] == fired


def test_a_firing_is_skipped_while_the_last_one_runs(perdure, marks, gate):
    start_worker(perdure, ticking(perdure, marks, {"cron": EACH_SECOND}, before=gate))
    gate.wait()

    until(lambda: "still under way" in (perdure.home / "worker.log").read_text(), "a skip")

    assert len(ids(perdure)) == 1
    gate.open()
    until(lambda: len(marks.names) >= 2, "the next firing")


def test_a_firing_that_waits_for_a_person_holds_up_no_other(perdure, marks):
    start_worker(perdure, ticking(perdure, marks, {"cron": EACH_SECOND}, approval=True))

    until(lambda: len(perdure.json("list", "--status", "waiting")) >= 2, "two firings that wait")


def test_a_server_gives_a_model_the_task_and_the_variables(perdure, model, marks):
    schedule = {"cron": EACH_SECOND, "task": "Pay what is due.", "variables": {"user": "ann"}}
    model.always(lambda request: "Paid." if marks.names else call("mark", name="paid"))
    Served(perdure, perdure.agent(tools={"mark": marks.tool()}, schedules=[schedule]))

    done = until(lambda: perdure.json("list", "--status", "done", "--user", "ann"), "a firing")

    assert done[0]["task"] == "Pay what is due."
    assert "scheduled_at" in model.requests[0].body.decode()


def test_check_shows_the_next_firings_in_their_zone(perdure, marks):
    nightly = {"cron": "0 5 * * mon-fri", "timezone": "Europe/Oslo", "task": "Has no reader."}

    [finding] = [
        finding
        for finding in perdure.json("check", ticking(perdure, marks, nightly))
        if finding["what"].startswith("schedule")
    ]

    now = datetime.now(ZoneInfo("Europe/Oslo"))
    days = [now.replace(hour=5, minute=0, second=0, microsecond=0) + timedelta(n) for n in range(9)]
    expected = [day.isoformat() for day in days if day > now and day.weekday() < 5][:3]
    assert re.findall(r"\d{4}-[\dT:+-]+", finding["detail"]) == expected


def test_each_zone_has_the_machines_rules(tmp_path, marks):
    zones = sorted(zone for zone in available_timezones() if "/" in zone)
    hours = {}
    with Machine(tmp_path / "here") as machine:
        for start in range(0, len(zones), 100):
            some = zones[start : start + 100]
            schedules = [{"cron": "0 12 15 1,7,11 *", "timezone": zone} for zone in some]
            findings = machine.json("check", ticking(machine, marks, *schedules))[1:]
            for zone, finding in zip(some, findings, strict=True):
                times = map(datetime.fromisoformat, re.findall(r"\d[\dT:+-]+", finding["detail"]))
                hours[zone] = {time.astimezone(ZoneInfo(zone)).hour for time in times}

    assert hours == {zone: {12} for zone in zones}
    assert "America/Mexico_City" in hours


@pytest.mark.parametrize(
    ("schedule", "complaint"),
    [
        ({"cron": "0 2 * *"}, "five fields"),
        ({"cron": "61 * * * *"}, "the minute is from 0 to 59"),
        ({"cron": "0 0 30 2 *"}, "no year has such a day"),
        ({"cron": "0 2 * * *", "timezone": "Europe/Olso"}, "not a known time zone"),
        ({"cron": "0 2 * * *", "timezone": "BST"}, "not a known time zone"),
        ({"cron": "0 2 * * *", "overlap": "queue"}, "overlap"),
        ({"cron": "0 2 * * *", "task": ""}, "needs a 'task'"),
    ],
    ids=lambda value: json.dumps(value)[:40],
)
@pytest.mark.parametrize("command", ["check", "worker"])
def test_a_bad_schedule_is_refused_with_its_line(tmp_path, model, command, schedule, complaint):
    with Machine(tmp_path / "here", model.settings) as machine:
        agent = machine.agent(schedules=[{"task": "Go."} | schedule])

        error = machine(command, agent, status=2).err

    assert complaint in error
    assert "agent.toml:2" in error
