"""The client's agents, servers and operations, and the programs in the docs."""

import asyncio
import inspect
import os
import re
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from harness import call
from harness.gate import PATIENCE
from harness.machine import BINARY
from harness.mcp.mcp_core import form
from harness.mcp.servers import Mcp
from harness.served import TOKEN
from perdure import (
    Agent,
    AsyncClient,
    BadInputError,
    Client,
    ConflictError,
    NotFoundError,
    PerdureError,
    UnavailableError,
    api,
    tool,
)

ROOT = Path(__file__).parents[2]


def run(*command) -> subprocess.CompletedProcess:
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)


def test_the_quick_start_runs_and_is_short(machine, model):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/guides/python.md").read_text(), re.S)[1]
    program = machine.write("main.py", re.sub(r'model="[^"]+"', f"model={model.settings}", code))
    model.replies(call("pay", invoice=17), "It is paid.")

    first, second = run(sys.executable, program), run(sys.executable, program)

    assert len(code.splitlines()) <= 15
    assert (first.stdout, first.stderr) == ("paying 17\nIt is paid.\n", "")
    assert second.stdout == "It is paid.\n"


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, ROOT / "examples/python/payer.py"],
        [BINARY.parent / "examples/cpp/payer", ROOT / "examples/cpp/agent.toml"],
    ],
    ids=["python", "cpp"],
)
def test_the_example_is_killed_and_pays_each_invoice_once(command):
    first, second = run(*command, "--crash"), run(*command)

    assert (first.returncode, first.stdout) == (-signal.SIGKILL, "paid 17\n")
    assert (second.stdout, second.stderr) == ("paid 18\nInvoices 17 and 18 are paid.\n", "")


def test_both_clients_have_every_operation():
    def methods(kind):
        public = [name for name in dir(kind) if not name.startswith("_")]
        return {name: inspect.signature(getattr(kind, name)) for name in [*public, "__init__"]}

    assert methods(Client) == methods(AsyncClient)


def test_the_client_covers_the_api(server):
    paths = server.get("/openapi.json")["paths"]
    source = "".join(file.read_text() for file in (ROOT / "python/perdure").rglob("*.py"))
    for_chats = ("/v1/chat/", "/v1/responses", "/v1/models", "/v1/ui/", "/v1/ag-ui/")
    for_other_clients = (*for_chats, "/v1/moves")  # Only `perdure move` speaks to those.

    endings = {
        re.sub(r"/\{\w+\}$", "", path).rpartition("/")[2]
        for path in paths
        if path.startswith("/v1/") and not path.startswith(for_other_clients)
    }

    assert {ending for ending in endings if not re.search(f'["/]{ending}["/]', source)} == set()


def test_arguments_make_one_private_file_for_each_definition(machine):
    file = Agent("a", model="one", workspace="files").file()

    assert file == Agent("a", model="one", workspace="files").file()
    assert file != Agent("a", model="two", workspace="files").file()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    assert str(machine.work / "files") in file.read_text()


def test_a_session_goes_on_after_its_agent_was_edited(client_for, model):
    model.replies(call("ask_user", question="Which?"), "Done.")
    [question] = client_for(role="Old.", builtin=["ask_user"]).run("Go.", id="job").waiting
    client = client_for(role='New: "é\\', builtin=["ask_user"])

    client.answer("job", question.call, "That one.")

    assert (question.question, client.run("Go.", id="job").answer) == (True, "Done.")
    assert model.requests[-1].messages[0]["content"].startswith('New: "é\\')


def test_an_mcp_servers_question_is_answered(client_for, model, tmp_path):
    mcp = Mcp(tmp_path / "server")
    model.replies(call("s__act", mark="reserved", ask=form("Pay?"), then_mark="paid"), "Done.")
    client = client_for(mcp={"s": mcp.entry})
    [question] = client.run("Go.", id="job").waiting
    assert question.question
    assert "Pay?" in question.reason

    with pytest.raises(BadInputError, match="does not fit"):
        client.answer("job", question.call, "perhaps")
    client.answer("job", question.call, "yes")

    assert client.run("Go.", id="job").answer == "Done."
    assert mcp.notes("marks") == ["reserved", "paid"]


def test_a_session_is_compared_with_a_served_agent(client_for, model):
    client = client_for()
    model.replies("One.", "Two.", "Three.")
    agent = client.run("Go.", id="job").agent

    assert client.compare("job", agent=agent)["differences"][0]["now"]["text"] == "Two."
    assert client.compare("job", agent=agent, calls_only=True)["same"]


def test_a_session_is_read_changed_and_forked(client_for, model, monkeypatch):
    monkeypatch.setattr(api, "PAGE_SIZE", 2)
    client = client_for(workspace="files", builtin=["write_file"])
    model.replies(call("write_file", path="a", content="hello"), "One.", "Two.", "Else.", "Forked.")
    client.run("Go.", id="job", pins=["Be brief."], metadata={"by": "test"})

    for _ in range(2):
        session = client.resume("job", "More.", idempotency_key="more")

    assert (session.answer, session.usage.input_tokens) == ("Two.", 300)
    assert [event.seq for event in client.events("job")] == list(range(1, session.seq + 1))
    assert [each.seq for each in client.checkpoints("job")] == list(range(1, session.seq + 1))
    assert [turn.text for turn in client.turns("job", after=1)] == ["One.", "Two."]
    assert client.show("job", turn=2).answer == "One."
    assert client.request("job", turn=1) == model.requests[0].body
    assert client.explain("job")["turn"] == 3
    assert client.diff("job", 0, 1)["files"] == [{"path": "a", "change": "added"}]
    assert client.file("job", "a", turn=1).text == "hello"
    assert client.ask_again("job", turn=3, without=[1])["now"]["text"] == "Else."
    assert client.tune("job", window=4096)["conversations"] == 1
    assert client.pin("job", "Be kind.").pins == ["Be brief.", "Be kind."]
    assert client.unpin("job", 1).pins == ["Be kind."]
    client.exclude("job", next(e.seq for e in client.events("job") if e.type == "call_finished"))
    assert client.fork("job", turn=1, new_id="fork").parent == "job"
    assert client.restart("fork", wait=True).answer == "Forked."
    assert [report["sound"] for report in client.verify()] == [True, True]
    client.delete("fork")
    assert [each.id for each in client.sessions()] == ["job"]
    assert len(client.gc(older_than="0s", dry_run=True)["expired"]) == 1


def test_a_user_is_erased(machine, model, client_for):
    model.always("Done.")
    client = client_for()
    for user in ["ann/1", "bob"]:
        client.run(f"I am {user}.", id=user[:3], variables={"user": user})
    assert b"I am ann/1." in (machine.store / "data.mdb").read_bytes()

    assert client.erase("ann/1")["sessions"] == ["ann"]

    assert b"ann/1" not in (machine.store / "data.mdb").read_bytes()
    assert [each.id for each in client.sessions()] == ["bob"]


def test_a_session_with_functions_moves_to_another_store(model):
    paid = []

    @tool(approval=True)
    def pay(invoice: int):
        paid.append(invoice)

    agent = Agent("agent", model=model.settings, tools=[pay])
    model.replies(call("pay", invoice=17), "Done.")
    with Client(agent, store="here") as here, Client(agent, store="there") as there:
        [waiting] = here.run("Go.", id="job").waiting
        with pytest.raises(FileNotFoundError):
            here.export_session("job", "absent/job.perdure", move=True)
        assert here.show("job").status == "waiting"

        here.export_session("job", "job.perdure", move=True)
        assert not there.import_session("job.perdure").trusted
        assert there.resume("job").status == "waiting"
        there.approve("job", waiting.call)

        assert (there.resume("job").answer, paid) == ("Done.", [17])
        assert stat.S_IMODE(Path("job.perdure").stat().st_mode) == 0o600
        with pytest.raises(ConflictError, match="moved"):
            here.resume("job")


def test_a_url_is_refused_as_the_path_of_a_bundle(client_for, model):
    model.replies("Done.")
    client = client_for()
    client.run("Go.", id="job")

    with pytest.raises(BadInputError, match="local path"):
        client.export_session("job", "s3://bucket/job.perdure", move=True)
    with pytest.raises(BadInputError, match="local path"):
        client.import_session("s3://bucket/job.perdure")

    assert client.show("job").status == "done"


def test_a_server_at_a_url_runs_sessions_by_itself(server, model, gate, monkeypatch):
    monkeypatch.setenv("PERDURE_TOKEN", TOKEN)
    monkeypatch.setenv("HTTP_PROXY", model.url)  # It would refuse these requests.
    model.replies(gate.before("One."), "Two.")
    with Client(url=server.url) as client:
        assert client.start("Go.", id="job").status == "running"
        gate.open()
        reply = next(event for event in client.follow("job") if event.type == "model_replied")

        assert (reply.event["text"], client.send("job", "More.").answer) == ("One.", "Two.")
        assert client.agents() == ["agent"]
        assert 'perdure_turns_total{agent="agent"} 2' in client.metrics()
        assert client.inspector_url() == f"{server.url}/#token={TOKEN}"


def test_refusals_are_typed_errors(server, remote_for, model):
    client = remote_for(tool(lambda: None, name="nothing"))
    with pytest.raises(NotFoundError, match=r"'absent'.*; client.sessions") as absent:
        client.resume("absent")
    assert (absent.value.code, absent.value.facts) == ("no_such_session", {"session": "absent"})
    with pytest.raises(BadInputError):
        client.show("../agents")
    with pytest.raises(BadInputError, match="only `run`"):
        client.start("Go.")
    with Client(url=server.url, token="wrong") as stranger, pytest.raises(PerdureError) as refusal:
        stranger.agents()
    assert refusal.value.status == 401

    def kill_server(_request):
        # Not crash(), which would still be reading the server's pipes when the test closes them.
        server.process.kill()
        server.process.wait()
        return "Never sent."

    model.replies(kill_server)
    with pytest.raises(UnavailableError):
        client.run("Go.")
    with pytest.raises(UnavailableError):
        client.health()


def test_a_server_that_cannot_start_says_why(client_for, monkeypatch):
    with pytest.raises(BadInputError, match="unknown key 'limit'"):
        client_for(limit={"turns": 3})

    monkeypatch.setenv("PERDURE_BINARY", "absent")
    with pytest.raises(UnavailableError, match="cannot start"):
        client_for()


def test_a_note_that_a_program_adds_reaches_its_agent(machine, model):
    file = machine.agent(memory={"read": ["shop"]})
    model.replies("Done.")
    with Client(Agent.from_file(file)) as client:
        [added] = client.add_notes("shop", [{"text": "Refunds go through the Lisbon warehouse."}])
        client.run("Which warehouse handles refunds?")

        assert "Lisbon" in model.requests[0].text
        assert [note.id for note in client.search_notes("refund", "shop")] == [added]
        assert client.forget_notes("shop", added) == 1
        assert (list(client.notes("shop")), list(client.scopes())) == ([], [])


def test_a_user_gets_a_copy_of_the_workspace_and_the_program_itself_does_not(
    client_for, model, machine
):
    client = client_for(workspace="files", builtin=["write_file"])
    for name, variables in [("own", {}), ("anns", {"user": "ann"})]:
        model.replies(call("write_file", path=name, content=""), "Done.")
        session = client.run("Go.", variables=variables)

    assert os.listdir(machine.work / "files") == ["own"]
    assert sorted(os.listdir(session.workspace)) == ["anns", "own"]


def test_an_export_and_an_import_say_what_they_leave_out(client_for, model, machine):
    machine.write("work/files/.env", "A=b")
    client = client_for(workspace="files")
    model.replies("Done.")
    client.run("Go.", id="job")

    exported = client.export_session("job", "job.perdure")

    for session in exported, client.import_session("job.perdure", id="copy"):
        assert [file.path for file in session.files.left_out] == [".env"]
        assert session.files.left_out_total == 1


def test_a_follow_that_is_not_read_holds_little_and_misses_nothing(model, monkeypatch):
    monkeypatch.setattr("perdure.connection.MOST_UNREAD_EVENTS", 2)
    model.always("Done.")

    async def main():
        async with AsyncClient(Agent("agent", model=model.settings)) as client:
            first = await client.run("Go.", id="job")
            events = client.follow("job", after=first.seq)
            reading, exchanges = (
                asyncio.ensure_future(anext(events)),
                client._connection._channel._open,
            )
            while not any(each.on_event for each in exchanges.values()):
                await client.health()
            for _ in range(5):
                last = await client.resume("job", "More.")
            while any(each.on_event for each in exchanges.values()):  # It hangs up.
                await client.health()
            seen = [(await reading).seq]
            while seen[-1] < last.seq:
                seen.append((await anext(events)).seq)
            await events.aclose()
            assert seen == list(range(first.seq + 1, last.seq + 1))

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


@pytest.mark.parametrize("store", ["store", "stat", "."])
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"limits": {"turn": 3}}, "unknown key 'turn'"),
        ({"role": "Help {{who}}."}, "the variable 'who' has no value"),
        ({"role": {"file": "role.md"}}, "cannot read .* give a path as a pathlib.Path"),
    ],
)
def test_an_error_names_the_agent_and_not_its_file(
    model, tmp_path, monkeypatch, store, keys, words
):
    (folder := tmp_path / "own").mkdir()
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
    agent = Agent("helper", model=model.settings, **keys)

    with (
        pytest.raises(BadInputError, match=rf"^Agent\('helper'\): {words}"),
        Client(agent, store=folder / store) as client,
    ):
        client.run("Go.")
