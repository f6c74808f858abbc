"""The PostgreSQL store under the command line: its contract, its URL, moving, and outages."""

import os
import signal
import subprocess

import pytest

from harness import await_exit, call, until
from harness.machine import BINARY
from harness.stores.postgres import PROGRAMS, Cluster, free_port
from harness.stores.proxy import Proxy, Relay
from harness.stores.workers import SHORT_LEASE, Site


def test_it_keeps_the_contract_of_a_store(database, tmp_path):
    env = {"PATH": f"{PROGRAMS}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    unit = subprocess.run(
        [BINARY.parent / "tests" / "unit" / "perdure_tests", "[stores]"],
        env=env | {"PERDURE_TEST_POSTGRES": database.url},
        capture_output=True,
        text=True,
        check=False,
    )
    assert unit.returncode == 0, unit.stdout + unit.stderr
    assert "skipped" not in unit.stdout


def test_a_session_moves_from_lmdb_to_postgres_and_back(tmp_path, site, model, marks):
    perdure = site("local", str(tmp_path / "lmdb"))
    tools = {"mark": marks.tool(after='echo "$a" >>notes.txt', approval=True)}
    model.replies(call("mark", name="a"), call("mark", name="b"), "Done.")
    perdure.run(perdure.agent(tools=tools), "Go.", "--workspace", tmp_path / "w1", status=3)
    shared = site("shared")

    shared("import", perdure.export("--move"), "--trust", "--workspace", tmp_path / "w2")
    shared("approve", "job", *shared.waiting())
    shared.resume(status=3)
    shared("verify")
    perdure("import", shared.export("--move"), "--trust", "--workspace", tmp_path / "w3")
    perdure("approve", "job", *perdure.waiting())

    assert perdure.resume().out == "Done.\n"
    assert marks.names == ["a", "b"]
    assert len((tmp_path / "w3" / "notes.txt").read_text().splitlines()) == 2
    shared.resume(status=4)


def test_no_message_and_no_file_holds_the_password(site, database, model):
    here = site("here")
    model.replies("Done.")
    port, secret = database.cluster.port, database.cluster.password
    results = [here.run(here.agent(), "Go."), here("show", "absent", status=2), here("gc")]
    for url in [
        database.url.replace(secret, "hunter2"),
        database.url + "_absent",
        database.url + "?colour=hunter2",
        f"postgresql://127.0.0.1:{port}/{database.name}?user=perdure&password=hunter2",
        f"postgresql://perdure:%zzhunter2@127.0.0.1:{port}/x",
        f"postgresql://perdure:a@hunter2@127.0.0.1:{port}/x?hostaddr=127.0.0.1",
        f"postgresql://perdure:hunter2/hunter2@127.0.0.1:{port}/x?hostaddr=127.0.0.1",
    ]:
        results.append(
            here("list", "--store", url, status=2, env=here.env | {"PERDURE_LOG": "debug"})
        )

    files = [str(path) for path in here.home.rglob("*")]
    seen = " ".join([*files, *(result.out + result.err for result in results)])
    assert secret not in seen
    assert "hunter2" not in seen
    assert "password authentication failed" in results[3].err


def test_a_server_that_is_not_there_is_named(site, database):
    port = free_port()
    error = site("here", database.url_at("127.0.0.1", port))("list", status=1).err
    assert "cannot reach the database" in error
    assert str(port) in error


def test_a_lease_that_is_no_number_is_refused(site):
    assert (
        "PERDURE_LEASE_SECONDS" in site("here", PERDURE_LEASE_SECONDS="soon")("list", status=2).err
    )


def test_commits_are_synced_whatever_the_servers_default(site, database, model):
    here = site("here")
    here("list")
    database.sql(f"""
        alter database {database.name} set synchronous_commit = off;
        alter database {database.name} set default_transaction_isolation = serializable;
        alter table batches add synced text default current_setting('synchronous_commit')""")
    model.replies("Done.")

    here.run(here.agent(), "Go.")

    assert database.sql("select distinct synced from batches") == ["on"]


@pytest.mark.parametrize(("effect", "trips"), [("idempotent", 2), ("once", 4)])
def test_a_turn_takes_two_round_trips_and_two_for_the_ledger(
    site, database, model, marks, effect, trips
):
    def requests(turns):
        with Proxy(database) as proxy:
            here = site(f"here{turns}", proxy.url)

            def once_it_listens(_request):
                until(lambda: proxy.count("renew"), "a renewal")
                proxy.requests.clear()
                return call("mark")

            calls = [call("mark", name=str(turn)) for turn in range(turns)]
            model.replies(once_it_listens, *calls, "Done.")
            here("run", here.agent(tools={"mark": marks.tool(effect=effect)}), "Go.")
            return len(proxy.requests) - proxy.count("renew")

    few = requests(15)
    # The one to spare is a look at the inbox, when the process has begun to listen.
    assert requests(45) - few <= trips * 30 + 1


@pytest.mark.parametrize("fault", [Relay.lose_answer, Relay.lose_request, Relay.delay_request])
def test_each_write_happens_once_though_its_connection_breaks(site, database, model, marks, fault):
    with Proxy(database) as proxy:
        proxy.due.set()  # So a delayed request races its repetition.
        tried = set()

        def every_first_try(statement):
            if "receipt(" in statement and "find" in statement:
                tried.symmetric_difference_update([statement])
            return fault if statement in tried else None

        proxy.fault = every_first_try
        here = site("here", proxy.url)
        agent = here.agent(tools={"mark": marks.tool(approval=True)})
        model.replies(call("mark", name="a"), "Done.")

        here.run(agent, "Go.", status=3)
        here("approve", "job", *here.waiting())
        assert here.resume().out == "Done.\n"
        notes = here.write("notes.txt", "The cellar is damp.")
        assert here.json("memory", "add", notes, "--scope", "house")["added"] == 1

        assert marks.names == ["a"]
        assert len(model.requests) == 2
        assert len(here.events("approved")) == 1
        here("verify")
        here("delete", "job")
        assert proxy.count("commit_all") >= 8
    assert database.sql("select id from sessions") == []


def test_a_write_that_arrives_after_its_repetition_changes_nothing(site, database):
    with Proxy(database) as proxy:
        here = site("here", proxy.url)
        here("gc")  # Its first write, which is of the ledger.
        faults = [Relay.delay_request]
        proxy.fault = lambda statement: "write_keys" in statement and faults and faults.pop()
        notes = here.write("notes.txt", "The cellar is damp.")
        here("memory", "add", notes, "--scope", "house")
        database.sql("delete from keys where key >= 'm/'")

        proxy.deliver()

    assert database.sql("select key from keys where key >= 'm/'") == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["clean", "crash"])
@pytest.mark.skipif(not PROGRAMS, reason="PostgreSQL's server is not installed")
def test_a_restart_within_the_lease_only_pauses_a_run(tmp_path, model, marks, gate, how):
    with Cluster() as own, Site(tmp_path, own.new_database(), model.settings) as site:
        here = site("here", PERDURE_LEASE_SECONDS="300")
        model.replies(call("mark", name="a"), call("mark", name="b"), "Done.")
        run = here.start(here.agent(tools={"mark": marks.tool(after=gate)}), "Go.")
        tool = gate.wait()

        own.stop(how)
        gate.open()
        await_exit(tool)
        assert marks.names == ["a"]
        own.start()

        assert run.finish().out == "Done.\n"
        assert marks.names == ["a", "b"]
        assert here.events("investigation_began") == []


def test_a_run_that_loses_its_lease_kills_its_tool_and_goes_on_later(
    site, database, model, marks, gate
):
    with Proxy(database) as proxy:
        here = site("here", proxy.url, **SHORT_LEASE)
        model.replies(call("mark", name="a"), "Done.")
        tools = {"mark": marks.tool(before=gate, check=marks.check, timeout=100)}
        run = here.start(here.agent(tools=tools), "Go.")
        tool = gate.wait()

        proxy.cut = True
        await_exit(tool)
        gate.open()
        assert marks.names == []
        proxy.cut = False

        assert run.finish().out == "Done.\n"
    assert marks.names == ["a"]


def test_a_release_that_was_lost_is_made_good(site, database, model):
    with Proxy(database) as proxy:
        proxy.fault = lambda statement: "release" in statement and Relay.lose_request
        here = site("here", proxy.url)
        agent = here.agent()
        model.replies("Done.")
        site("there").run(agent, "Go.", "--detach")
        worker = here.spawn("worker", agent)

        free = "select id from sessions where holder is null and not runnable"
        until(lambda: database.sql(free), "the release")

        assert proxy.count("release") > 0
        assert worker.poll() is None
