"""Three workers and 300 sessions, while workers die, freeze and are cut off from the database."""

import json
import shlex
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import until
from harness.stores.hosts import Hosts, may_make_hosts
from harness.stores.postgres import PROGRAMS, Cluster
from harness.stores.workers import Site, start_worker

SESSIONS = 300
TOOLS = ["pay", "pay", "mail"]

# The database's own record of each change of holder and each commit, and of the host it came from.
AUDIT = """
create table audit (place bigserial, session text, kind text, host text, at float8);
create function audit() returns trigger language plpgsql as $$ begin
  insert into audit (session, kind, host, at) values (
    new.id,
    case when new.seq <> old.seq then 'commit' when new.holder is null then 'free' else 'take' end,
    split_part(host(inet_client_addr()), '.', 3), extract(epoch from clock_timestamp()));
  return null;
end $$;
create trigger audit after update on sessions for each row
when (new.seq <> old.seq or new.holder is distinct from old.holder) execute function audit();
"""


def write_agent(desk, effects):
    """Both tools act at once and then linger. Only `pay` can tell later whether it has acted."""
    file = shlex.quote(str(effects))
    act = f'echo "$PERDURE_CALL_ID $PERDURE_SESSION $0 ${{HOME##*-}} $EPOCHREALTIME" >>{file}'
    tools = {
        name: {"command": ["bash", "-c", f"{act}; exec sleep 0.4", name], "timeout": 4}
        for name in TOOLS
    }
    tools["pay"]["check"] = ["sh", "-c", f'grep "^$PERDURE_CALL_ID " {file} || exit 10']
    calls = [{"tool_calls": [{"function": {"name": name, "arguments": {}}}]} for name in TOOLS]
    desk.write("replies.jsonl", "\n".join(map(json.dumps, [*calls, {"content": "Done."}])))
    return desk.workflow(model={"provider": "replay", "file": "replies.jsonl"}, tools=tools)


def tenures_in(database) -> dict[str, list[list]]:
    """For each session: the host, start and end of each tenure. It checks each commit's host."""
    tenures = {}
    for row in database.sql("select session, kind, host, at from audit order by place"):
        session, kind, host, at = row.split("|")
        held = tenures.setdefault(session, [])
        if kind == "take":
            held.append([host, float(at), float("inf")])
        elif kind == "free":
            held[-1][2] = float(at)
        else:
            assert held[-1][::2] == [host, float("inf")], f"a fenced worker committed: {row}"
    return tenures


class Crew:
    def __init__(self, site: Site, hosts: Hosts, agent):
        self.site, self.hosts, self.agent = site, hosts, agent
        self.started = 0
        self.workers = [self.start(host) for host in range(3)]

    def start(self, host: int):
        """Each time as a new machine, which cannot know that the last one has died."""
        self.started += 1
        database = self.site.database
        url = database.url_at(self.hosts.database_address(host), database.cluster.port)
        machine = self.site(f"worker{self.started}-{host}", url, PERDURE_LEASE_SECONDS="4")
        namespace = self.hosts.workers[host]
        return start_worker(machine, self.agent, "--max-running", 6, namespace=namespace)

    def at_work(self) -> set[int]:
        processes = "select distinct process from holders h join sessions on holder = h.id"
        return {int(process.split()[-1]) for process in self.site.database.sql(processes)}

    def await_all_at_work(self):
        pids = {worker.pid for worker in self.workers}
        until(lambda: pids <= self.at_work(), "every worker to hold a session", interval=0.1)

    def harm_each(self, killed: int, frozen: int, cut_off: int):
        self.await_all_at_work()
        harmed = {worker.pid for worker in self.workers}
        self.workers[killed].crash()
        self.workers[frozen].freeze()
        self.hosts.plug(cut_off, False)
        self.workers[killed] = self.start(killed)
        until(lambda: not harmed & self.at_work(), "the takeovers", interval=0.2)
        self.workers[frozen].thaw()
        self.hosts.plug(cut_off, True)

    def restart_database(self, how: int):
        self.await_all_at_work()
        self.site.database.cluster.stop(how)
        self.site.database.cluster.start()


def test_every_session_finishes_and_no_effect_is_repeated(tmp_path):
    if not PROGRAMS or not may_make_hosts():
        pytest.skip("this needs PostgreSQL's server, and the right to make network namespaces")
    effects = tmp_path / "effects"
    effects.touch()
    with (
        Hosts(3) as hosts,
        Cluster(namespace=hosts.database) as cluster,
        Site(tmp_path, cluster.new_database()) as site,
    ):
        database = site.database
        by_socket = f"?host={cluster.folder}&port={cluster.port}&user=perdure"
        desk = site("desk", f"postgresql:///{database.name}{by_socket}")
        agent = write_agent(desk, effects)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda _: desk("run", agent, "Go.", "--detach"), range(SESSIONS)))
        database.sql(AUDIT)

        crew = Crew(site, hosts, agent)
        crew.harm_each(killed=0, frozen=1, cut_off=2)
        crew.restart_database(signal.SIGQUIT)
        crew.harm_each(killed=1, frozen=2, cut_off=0)
        crew.restart_database(signal.SIGINT)
        crew.harm_each(killed=2, frozen=0, cut_off=1)
        left = "select count(*) from sessions where runnable or holder is not null"
        until(lambda: database.number(left) == 0, "the last session", interval=0.5)

        sessions = desk.json("list")
        assert len(sessions) == SESSIONS
        for session in (each["id"] for each in sessions if each["status"] != "done"):
            shown = desk.json("show", session)
            assert (shown["status"], shown["waiting"]) == ("waiting", [])
            assert shown["answer"]
            assert [each["tool"] for each in shown["unknown"]] == ["mail"]
        assert all(worker.poll() is None for worker in crew.workers)
        assert database.number("select sum(takeovers) from sessions") >= 9
        desk("verify")

        lines = [line.split() for line in effects.read_text().splitlines()]
        made = Counter((session, tool) for _, session, tool, _, _ in lines)
        assert len({call for call, *_ in lines}) == len(lines), "an effect was repeated"
        for session in (each["id"] for each in sessions):
            assert made[session, "pay"] == 2
            if made[session, "mail"] != 1:  # Then it is not hidden that it may be missing.
                events = [entry["event"] for entry in desk.json("log", session)]
                assert made[session, "mail"] == 0
                assert any(event.get("outcome") == "unknown" for event in events)

        tenures = tenures_in(database)
        for call, session, _, host, at in lines:
            assert any(
                holder == host and start <= float(at) <= end
                for holder, start, end in tenures[session]
            ), f"a fenced worker started {call}"
