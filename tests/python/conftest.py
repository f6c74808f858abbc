import os

import pytest

from harness import Gate, Machine, ScriptedModel
from harness.machine import BINARY
from harness.served import TOKEN, Served
from harness.stores.postgres import PROGRAMS, Cluster
from harness.stores.workers import SharedMachine
from perdure import Agent, Client


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_stores"):
        metafunc.parametrize("machine", ["lmdb", "postgres"], indirect=True)


@pytest.fixture(scope="session")
def cluster():
    if not PROGRAMS:
        pytest.skip("PostgreSQL's server is not installed")
    with Cluster() as running:
        yield running


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server


@pytest.fixture(autouse=True)
def machine(request, tmp_path, model, monkeypatch, pytestconfig):
    """This process and its children use the machine's home and store, and the checkout's code."""
    if getattr(request, "param", "lmdb") == "lmdb":
        made = Machine(tmp_path / "here", model.settings)
    else:
        database = request.getfixturevalue("cluster").new_database()
        made = SharedMachine(tmp_path / "here", model.settings, database)
    with made:
        made.env |= {
            "PERDURE_BINARY": str(BINARY),
            "PYTHONPATH": str(pytestconfig.rootpath / "python"),
        }
        for name in [name for name in os.environ if name.startswith(("PERDURE_", "XDG_"))]:
            monkeypatch.delenv(name)
        for name, value in made.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(made.work)
        yield made


@pytest.fixture
def gate(tmp_path):
    with Gate(tmp_path / "gate") as made:
        yield made


@pytest.fixture
def client_for(machine, model):
    """Makes a client with a private server, for an agent with these tools."""

    def make(*tools, **settings) -> Client:
        agent = Agent("agent", model=model.settings, tools=tools, **settings)
        return machine.enter_context(Client(agent))

    return make


@pytest.fixture
def server(machine):
    return Served(machine, machine.agent())


@pytest.fixture
def remote_for(machine, server):
    """Makes a client of `server`, whose agent gets these tools."""

    def make(*tools) -> Client:
        agent = Agent.served("agent", tools=tools)
        return machine.enter_context(Client(agent, url=server.url, token=TOKEN))

    return make
