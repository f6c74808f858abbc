"""The API's description of itself, and how each front end words the same error."""

import re

import pytest
from schemathesis.specs.openapi.definitions import OPENAPI_31_VALIDATOR

from harness.served import JOB, Served

START = {"agent": "agent", "id": "job", "message": "Go."}


def test_the_description_is_valid_openapi_with_the_limits_that_are_enforced(server):
    description = server.get("/openapi.json")

    OPENAPI_31_VALIDATOR.validate(description)
    for path, methods in description["paths"].items():
        for operation in methods.values():
            in_path = [each["name"] for each in operation["parameters"] if each["in"] == "path"]
            assert in_path == re.findall(r"\{(\w+)\}", path)
    listing = description["paths"]["/v1/sessions"]["get"]["parameters"]
    [limit] = (each["schema"] for each in listing if each["name"] == "limit")
    assert (limit["default"], limit["maximum"]) == (100, 1000)
    assert server.request("GET", "/v1/sessions?limit=1001").status == 400


def test_a_session_has_the_fields_that_the_description_requires(model, server):
    model.replies("Done.")

    schema = server.get("/openapi.json")["components"]["schemas"]["SessionView"]

    assert sorted(server.start(wait=True)) == sorted(schema["required"])


@pytest.mark.parametrize(
    ("method", "target", "name"),
    [
        ("GET", "/v1/sessions?state=failed", "state"),
        ("GET", "/v1/sessions?limit=1&limt=2", "limt"),
        ("GET", f"{JOB}?id=other", "id"),
        ("POST", f"{JOB}/resume?wait=true", "wait"),
        ("DELETE", f"{JOB}?dry_run", "dry_run"),
    ],
)
def test_an_unknown_query_parameter_is_refused(model, server, method, target, name):
    model.replies("Done.")
    before = server.start(wait=True)

    refused = server.request(method, target)

    assert (refused.status, f"'{name}'" in refused.error) == (400, True)
    assert server.get(JOB) == before


def test_an_empty_task_gets_the_advice_of_its_front_end(perdure, agent, server):
    error = server.request("POST", "/v1/sessions", START | {"message": " "}).json["error"]
    printed = perdure.run(agent, " ", status=2).err

    assert (error["code"], error["advice"]) == ("no_task", "give one as `message`")
    assert f"{error['message']}; give one after the agent file, or as -" in printed


def test_an_error_has_a_code_and_facts_and_names_no_command(perdure, model):
    model.replies("Done.")
    server = Served(perdure, perdure.agent(role={"template": "You help {{user}}."}))
    known = START | {"variables": {"user": "Ada"}}
    job = {"session": "job"}

    def refusal(path: str, body: dict) -> tuple:
        answer = server.request("POST", path, body)
        error = answer.json["error"]
        assert not re.search(r"perdure \w|--\w|/v1/", error["message"])
        assert not re.search(r"perdure \w|--\w|\{", error["advice"])
        return answer.status, error["code"], error["facts"]

    assert refusal("/v1/sessions", START) == (400, "missing_variable", {"variable": "user"})
    assert refusal(f"{JOB}/resume", {}) == (404, "no_such_session", job)
    server.post("/v1/sessions", **known, wait=True)
    assert refusal("/v1/sessions", known | {"message": "Other."}) == (400, "another_task", job)
    assert refusal(f"{JOB}/fork", {"turn": 1, "id": "job"}) == (400, "session_exists", job)
    assert refusal(f"{JOB}/unpin", {"pin": "7"}) == (400, "no_such_pin", job)
    server.request("POST", f"{JOB}/export", {"move": True})
    assert refusal(f"{JOB}/resume", {}) == (409, "session_moved", job)
