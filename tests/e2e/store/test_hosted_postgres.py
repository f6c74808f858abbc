"""PostgreSQL as it is often rented: behind a pooler in transaction mode, or paused when idle."""

import subprocess

import pytest

from harness import call
from harness.stores.pgbouncer import PGBOUNCER, pooler
from harness.stores.postgres import PROGRAMS
from harness.stores.proxy import Proxy, Relay
from harness.stores.workers import await_status, start_worker

needs_pooler = pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed")

# The pooler sets application_name for each client, and each transaction sets its own isolation.
LEFT_BEHIND = """select current_setting('transaction_isolation')
    union all select name from pg_settings
        where source = 'session' and name not in ('application_name', 'transaction_isolation')
    union all select name from pg_prepared_statements union all select pg_listening_channels()"""


@needs_pooler
def test_a_pooler_is_left_as_it_was_found(site, database, model, marks):
    model.replies(call("mark", name="a"), "One.", "Two.")
    with pooler(database, 1) as url:
        here = site("here", url)
        here("list")
        database.sql("""
            alter table batches add terms text default
                current_setting('synchronous_commit') || ' ' ||
                current_setting('transaction_isolation')""")
    database.sql(f"""
        alter database {database.name} set synchronous_commit = off;
        alter database {database.name} set default_transaction_isolation = serializable""")

    with pooler(database, 1) as url:
        here.env["PERDURE_STORE"] = url
        here.run(here.agent(tools={"mark": marks.tool()}), "Go.")
        assert here.resume("Again.").out == "Two.\n"
        here("verify")
        left = subprocess.check_output([PROGRAMS / "psql", "-XAt", url, "-c", LEFT_BEHIND])

    assert left.split() == [b"serializable"]
    assert database.sql("select distinct terms from batches") == ["on read committed"]
    assert marks.names == ["a"]


@needs_pooler
def test_a_worker_hears_of_work_through_a_pooler(site, database, model, marks, gate):
    with pooler(database, 3) as url:
        desk = site("desk", url)
        agent = desk.agent(tools={"mark": marks.tool(approval=True, before=gate)})
        model.replies(call("mark", name="a"))
        start_worker(site("one", url), agent)
        desk.run(agent, "Go.", "--detach")
        await_status(desk, "waiting")
        desk("approve", "job", *desk.waiting())
        gate.wait()

        desk.resume(status=4)
        desk("cancel", "job")

        await_status(desk, "cancelled")


class Waking(Relay):
    """Leaves the first connections unanswered, until their client gives them up."""

    def handle(self):
        self.server.unanswered -= 1
        if self.server.unanswered < 0:
            super().handle()
            return
        while self.request.recv(4096):
            pass


@pytest.mark.parametrize(
    ("unanswered", "option", "status"), [(1, "", 0), (9, "&connect_timeout=2", 1)]
)
def test_a_paused_database_is_given_time_to_wake(site, database, unanswered, option, status):
    with Proxy(database) as proxy:
        proxy.unanswered, proxy.RequestHandlerClass = unanswered, Waking

        result = site("here", proxy.url + option)("list", status=status)

    assert ("cannot reach the database" in result.err) == (status == 1)
