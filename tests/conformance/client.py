"""The client that the conformance suite runs: the real binary, with a scripted model.

The model makes the calls that the scenario names, or else calls each tool that it is offered.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from harness import Machine, Reply, Request, ScriptedModel, call, together

EXAMPLES = {"string": "a", "number": 2, "integer": 2, "boolean": True}


def calls_for(request: Request) -> Reply:
    tools = [tool["function"] for tool in request.json.get("tools", [])]
    schemas = {tool["name"]: tool["parameters"] for tool in tools}
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    if "toolCalls" in context:
        # One call has null for a boolean, which Perdure would refuse to send.
        planned = {
            f"s__{made['name']}": {k: v for k, v in made["arguments"].items() if v is not None}
            for made in context["toolCalls"]
        }
    elif os.environ["MCP_CONFORMANCE_SCENARIO"] == "json-schema-2020-12-preservation":
        [echo] = [name for name in schemas if "echo" in name]
        [other] = schemas.keys() - {echo}
        planned = {echo: {"schema": schemas[other]}}
    elif os.environ["MCP_CONFORMANCE_SCENARIO"] == "json-schema-ref-no-deref":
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


def main(url: str):
    server = {"url": url}
    # Only a call without effect may accept a form's defaults.
    if os.environ["MCP_CONFORMANCE_SCENARIO"].startswith("elicitation"):
        server["effect"] = "none"
    with (
        tempfile.TemporaryDirectory() as home,
        ScriptedModel() as model,
        Machine(Path(home), model.settings) as perdure,
    ):
        model.replies(calls_for, "Done.")
        print(perdure.run(perdure.agent(runtime_tools=[], mcp={"s": server}), "Go.").err)
        # The log leaves out the outcome of a call that succeeded.
        assert [event for event in perdure.events("call_finished") if "outcome" in event] == []


if __name__ == "__main__":
    main(sys.argv[1])
