import importlib

import pytest

from harness import Gate, Machine, Marks, ScriptedModel
from harness.clock import Clock
from harness.context import summary
from harness.mcp.servers import KINDS, Mcp, serve
from harness.memory import Services
from harness.models.anthropic import AnthropicModel
from harness.models.responses import ResponsesModel
from harness.recordings import recording_files
from harness.served import TOKEN, Served
from harness.stores.postgres import PROGRAMS, Cluster
from harness.stores.workers import SharedMachine, Site

# These run on PostgreSQL too. The others do with --postgres.
ON_BOTH_STORES = {
    "test_chat_pages",
    "test_ledger",
    "test_outages",
    "test_erasure",
    "test_exact_data",
    "test_fan_out",
    "test_fork_races",
    "test_listing",
    "test_lost_files",
    "test_memory_scopes",
    "test_own_workspaces",
    "test_ownership",
    "test_payments_example",
    "test_random_moves",
    "test_programs",
    "test_recovery",
    "test_renamed_tools",
    "test_request_keys",
    "test_responses_rejoining",
    "test_signals",
    "test_timers",
    "test_schedules",
    "test_server_people",
    "test_session_limits",
    "test_tokens",
    "test_undo",
    "test_updates",
    "test_usage_outside_sessions",
    "test_users",
    "test_webhooks",
}

# A database has no directory to fill or to back up. With one, a missing workspace is brought back,
# and a copy of an agent file is the same agent.
ONLY_ON_LMDB = {
    "test_a_bundle_that_was_not_written_bars_nothing",
    "test_a_denial_that_races_a_resume_either_holds_or_is_refused",
    "test_a_message_that_is_delivered_as_it_is_withdrawn_is_not_called_withdrawn",
    "test_a_restart_leaves_alone_what_is_not_its_own",
    "test_a_result_that_could_not_be_committed_is_found_by_its_check",
    "test_a_replaced_workspace_stops_the_run_until_it_is_named_again",
    "test_a_session_inherits_no_child_from_a_killed_delete",
    "test_a_signal_during_the_last_commit_of_a_reply_ends_a_piped_chat",
    "test_a_workspace_that_is_gone_is_named_and_its_last_checkpoint_still_moves",
    "test_notes_survive_gc_and_go_into_a_backup",
    "test_scripts_and_the_role_file_travel_with_the_session",
    "test_the_store_is_the_option_or_the_variable_or_in_the_data_directory",
}


def pytest_addoption(parser):
    parser.addoption(
        "--postgres", action="store_true", help="give every machine a PostgreSQL store"
    )


def pytest_generate_tests(metafunc):
    if "new_machine" in metafunc.fixturenames and metafunc.function.__name__ not in ONLY_ON_LMDB:
        if metafunc.config.getoption("postgres", False):
            metafunc.parametrize("new_machine", ["postgres"], indirect=True)
        elif metafunc.module.__name__ in ON_BOTH_STORES:
            metafunc.parametrize("new_machine", ["lmdb", "postgres"], indirect=True)


@pytest.fixture(scope="session")
def cluster():
    if not PROGRAMS:
        pytest.skip("PostgreSQL's server is not installed")
    with Cluster() as running:
        yield running


@pytest.fixture
def database(cluster):
    with cluster.new_database() as made:
        yield made


@pytest.fixture
def site(tmp_path, database, model):
    """Makes machines that share the database."""
    with Site(tmp_path, database, model.settings) as made:
        yield made


@pytest.fixture
def new_machine(request, tmp_path, model):
    """Makes a machine with a store of its own."""
    if getattr(request, "param", "lmdb") == "lmdb":
        return lambda name: Machine(tmp_path / name, model.settings)
    cluster = request.getfixturevalue("cluster")
    return lambda name: SharedMachine(tmp_path / name, model.settings, cluster.new_database())


@pytest.fixture
def model():
    """The scripted model. A test fails if this had to reject a request, or ran out of replies."""
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def claude():
    with AnthropicModel() as server:
        yield server


@pytest.fixture
def gpt():
    with ResponsesModel() as server:
        yield server


@pytest.fixture
def writer():
    """A second scripted model, which writes faithful summaries unless it is told otherwise."""
    with ScriptedModel() as server:
        server.always(summary())
        yield server


@pytest.fixture
def helper():
    """A second scripted model, for subagents."""
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def services():
    """An embedding model and a reranker."""
    with Services() as server:
        yield server


@pytest.fixture
def stdio_mcp(tmp_path):
    return Mcp(tmp_path / "server")


@pytest.fixture(params=KINDS, ids="-".join)
def any_mcp(tmp_path, request):
    """An MCP server on each transport, in each era."""
    with serve(tmp_path / "server", *request.param) as server:
        yield server


@pytest.fixture
def perdure(new_machine):
    with new_machine("here") as machine:
        yield machine


@pytest.fixture
def elsewhere(new_machine):
    """A second machine, with its own store."""
    with new_machine("elsewhere") as machine:
        yield machine


@pytest.fixture
def agent(perdure, marks):
    """It can `mark`, do so as `gated` once that is approved, and `ask_user`."""
    tools = {"mark": marks.tool(), "gated": marks.tool(approval=True)}
    return perdure.agent(builtin=["ask_user"], tools=tools)


@pytest.fixture
def write_agent(perdure, marks):
    """Writes an agent that can `mark`, with these settings for its model."""
    return lambda **settings: perdure.agent(tools={"mark": marks.tool()}, model=settings)


@pytest.fixture
def family(perdure, helper):
    """Writes an agent whose tool `child` is an agent that talks to `helper`."""

    def write(child: dict | None = None, entry: dict | None = None, **keys):
        settings = helper.settings | (child or {}).get("model", {})
        perdure.agent("child.toml", **(child or {}) | {"model": settings})
        return perdure.agent(tools={"child": {"agent": "child.toml"} | (entry or {})}, **keys)

    return write


@pytest.fixture
def server(perdure, agent):
    """Serves `agent`, which a test module may define for itself."""
    return Served(perdure, agent)


@pytest.fixture
def openai():
    return importlib.import_module("openai")  # Slow, so not at the start of every worker.


@pytest.fixture(params=["whole", "streamed"])
def ask(request, openai, server):
    """Sends the messages, and returns the reply as a client would add it to them."""
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=TOKEN)

    def send(*messages, session: str | None = "job", **options) -> dict:
        listed = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
        headers = {"X-Perdure-Session": session} if session else {}
        options |= {"model": "agent", "messages": listed, "extra_headers": headers}
        if request.param == "whole":
            completion = client.chat.completions.create(**options)
            return completion.choices[0].message.model_dump(exclude_none=True)
        state = importlib.import_module("openai.lib.streaming.chat").ChatCompletionStreamState()
        for piece in client.chat.completions.create(**options, stream=True):
            state.handle_chunk(piece)
        return state.get_final_completion().choices[0].message.model_dump(exclude_none=True)

    with client:
        yield send


@pytest.fixture
def clock(perdure):
    return Clock(perdure)


@pytest.fixture
def marks(tmp_path):
    return Marks(tmp_path / "marks")


@pytest.fixture
def gate(tmp_path):
    with Gate(tmp_path / "gate") as made:
        yield made


@pytest.fixture
def other_gate(tmp_path):
    with Gate(tmp_path / "other-gate") as made:
        yield made


NO_RECORDINGS = pytest.param(
    None, marks=pytest.mark.skip(reason="PERDURE_TRAJECTORIES does not name a folder of recordings")
)


@pytest.fixture(params=recording_files() or [NO_RECORDINGS], ids=lambda file: file and file.stem)
def recording_file(request):
    return request.param
