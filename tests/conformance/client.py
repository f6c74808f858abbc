"""The client that the conformance suite runs: the real binary, with a scripted model.

The model makes the calls that the scenario names, or else calls each tool that it is offered.
A scripted person does what a stopped session asks for: logs in, or takes a form's defaults.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from harness import Machine, Reply, Request, ScriptedModel, call, together
from harness.mcp.oauth import begin_login, browse
from harness.terminal import Terminal

EXAMPLES = {"string": "a", "number": 2, "integer": 2, "boolean": True}
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
PATIENCE = 3  # How often the person helps.


def calls_for(request: Request) -> Reply:
    tools = [tool["function"] for tool in request.json.get("tools", [])]
    schemas = {tool["name"]: tool["parameters"] for tool in tools}
    if "toolCalls" in CONTEXT:
        # One call has null for a boolean, which Perdure would refuse to send.
        planned = {
            f"s__{made['name']}": {k: v for k, v in made["arguments"].items() if v is not None}
            for made in CONTEXT["toolCalls"]
        }
    elif SCENARIO == "json-schema-2020-12-preservation":
        [echo] = [name for name in schemas if "echo" in name]
        [other] = schemas.keys() - {echo}
        planned = {echo: {"schema": schemas[other]}}
    elif SCENARIO == "json-schema-ref-no-deref":
        assert schemas
        planned = {}  # Its server lists a tool, and takes no calls.
    else:
        planned = {name: least_arguments(schema) for name, schema in schemas.items()}
    return Reply("Calling.") + together(call(name, **given) for name, given in planned.items())


def least_arguments(schema: dict) -> dict:
    fields = schema["properties"]
    return {
        name: EXAMPLES.get(fields[name].get("type"), "a") for name in schema.get("required", [])
    }


def log_in(perdure: Machine, agent: Path):
    options = []
    if SCENARIO == "auth/basic-cimd":
        # The suite only compares this name, and nothing fetches it.
        options = ["--client-id", "https://conformance-test.local/client-metadata.json"]
    elif "client_id" in CONTEXT:
        perdure.env["SECRET"] = CONTEXT["client_secret"]
        options = ["--client-id", CONTEXT["client_id"], "--client-secret-env", "SECRET"]
    process, url = begin_login(perdure, agent, *options)
    browse(url)
    process.finish()


def run(perdure: Machine, agent: Path):
    result = perdure.run(agent, "Go.", status=None)
    for _ in range(PATIENCE):
        print(result.err)
        if result.status == 0:
            break
        if "perdure mcp login" in result.err:
            log_in(perdure, agent)
        else:
            for waiting in perdure.waiting():
                perdure("answer", "job", waiting, "yes")
        result = perdure.resume(status=None)
    assert result.status == 0, result.err


def run_at_a_terminal(perdure: Machine, agent: Path):
    """The suite fails a request that is dropped, as one is when a run ends at its question."""
    terminal = Terminal(perdure, "run", agent, "Go.", "--id", "job")
    terminal.expect("Your answer")
    terminal.type("yes\n")
    print(terminal.finish())


def main(url: str):
    with (
        tempfile.TemporaryDirectory() as home,
        ScriptedModel() as model,
        Machine(Path(home), model.settings) as perdure,
    ):
        model.replies(calls_for, "Done.")
        agent = perdure.agent(runtime_tools=[], mcp={"s": {"url": url}})
        (run_at_a_terminal if SCENARIO.startswith("elicitation") else run)(perdure, agent)
        # The log leaves out the outcome of a call that succeeded.
        assert [event for event in perdure.events("call_finished") if "outcome" in event] == []


if __name__ == "__main__":
    main(sys.argv[1])
