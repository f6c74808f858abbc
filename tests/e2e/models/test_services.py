"""What each service is sent, keys that expire, and the windows of local servers."""

import json
from dataclasses import replace

import pytest

from harness import Response, call, error, until
from harness.served import Served

# Prints key-number-1, and a higher number at each further run.
NEXT_KEY = "#!/bin/sh\necho run >>runs\necho key-number-$(wc -l <runs)\n"
VERTEX = "/v1/projects/p/locations/global"


def serve_at(server, path: str, completed=lambda body: body):
    """Makes a scripted server answer at another path."""
    usual = getattr(server, "path", "/v1/chat/completions")

    def respond(post):
        assert post.path == path
        body = json.dumps(completed(json.loads(post.body))).encode()
        return server.complete(replace(post, path=usual, body=body))

    server.respond = respond


@pytest.mark.parametrize(
    ("key", "header", "value"),
    [("a-plain-key", "api-key", "a-plain-key"), ("eyJ.a.b", "Authorization", "Bearer eyJ.a.b")],
)
def test_azure_is_found_by_its_variables(perdure, gpt, key, header, value):
    serve_at(gpt, "/openai/v1/responses")
    gpt.replies("Done.")
    perdure.env |= {"AZURE_OPENAI_ENDPOINT": gpt.url + "/", "AZURE_OPENAI_API_KEY": key}

    perdure.run(perdure.workflow(model={"name": "azure/ours"}), "Go.")

    assert (gpt.requests[0].json["model"], gpt.posts[0].headers[header]) == ("ours", value)


def test_an_azure_deployment_is_not_sent_max_tokens(perdure, model):
    serve_at(model, "/openai/deployments/ours/chat/completions?api-version=1")
    model.replies("Done.")
    url = f"{model.url}/openai/deployments/ours?api-version=1"

    perdure.run(
        perdure.agent(model={"dialect": "azure", "base_url": url, "max_output_tokens": 99}), "Go."
    )

    assert model.requests[0].json["max_completion_tokens"] == 99
    assert "max_tokens" not in model.requests[0].json


@pytest.mark.parametrize(("streams", "verb"), [(True, "streamRawPredict"), (False, "rawPredict")])
def test_claude_on_vertex_is_named_in_the_path(perdure, claude, streams, verb):
    def as_at_anthropic(body):
        assert (body.pop("anthropic_version"), body.get("model")) == ("vertex-2023-10-16", None)
        return body | {"model": "claude"}

    serve_at(claude, f"{VERTEX}/publishers/anthropic/models/claude-x@1:{verb}", as_at_anthropic)
    claude.replies("Done.")
    settings = {"name": "claude-x@1", "dialect": "vertex", "base_url": claude.url + VERTEX}
    settings |= {"stream": streams, "api_key_command": ["echo", "a-token"]}

    assert perdure.run(perdure.workflow(model=settings), "Go.").out == "Done.\n"
    assert claude.posts[0].headers["Authorization"] == "Bearer a-token"
    assert perdure("explain", "job", "--request").data.strip() == claude.posts[0].body


@pytest.mark.parametrize(
    ("name", "header", "value"),
    [("anthropic.m", "Authorization", "Bearer a-key"), ("us.anthropic.m", "x-api-key", "a-key")],
)
def test_claude_on_bedrock_gets_its_key_as_that_endpoint_wants(
    perdure, claude, name, header, value
):
    serve_at(claude, "/anthropic/v1/messages")
    claude.replies("Done.")
    perdure.env |= {"KEY": "a-key", "AWS_BEARER_TOKEN_BEDROCK": "only-for-amazon"}
    flags = ["--model", f"bedrock/{name}", "--base-url", f"{claude.url}/anthropic"]

    perdure.run(perdure.workflow(name="bare"), "Go.", *flags, "--api-key-env", "KEY")

    assert (claude.requests[0].json["model"], claude.posts[0].headers[header]) == (name, value)


@pytest.fixture
def keyed(perdure, marks):
    """Writes an agent whose key comes from a script, and counts that script's runs."""
    perdure.write("key.sh", NEXT_KEY)
    runs = perdure.write("runs", "")
    keys = {"tools": {"mark": marks.tool()}, "builtin": ["read_file", "write_file"]}
    agent = perdure.agent(model={"api_key_command": ["./key.sh"]}, **keys)
    return agent, lambda: len(runs.read_text().split())


def keys_sent(model) -> list[str]:
    return [request.headers["Authorization"][-1] for request in model.requests]


@pytest.mark.parametrize("refusal", [error(401, "No."), error(400, "The API key expired.")])
def test_a_key_is_renewed_when_it_has_expired(perdure, model, keyed, refusal):
    model.replies(call("mark", name="a"), call("mark", name="b"), refusal, "Done.")

    assert perdure.run(keyed[0], "Go.").out == "Done.\n"
    assert keys_sent(model) == ["1", "1", "1", "2"]


def test_a_new_key_that_is_refused_too_ends_the_run(perdure, model, keyed):
    model.always(error(401, "key-number-2 is not known."))

    assert "[secret API_KEY] is not known" in perdure.run(keyed[0], "Go.", status=1).err
    assert keys_sent(model) == ["1", "2"]


def test_sessions_share_a_key_and_its_renewal(perdure, model, keyed):
    agent, runs = keyed
    expired = error(401, "Expired.")
    model.always(lambda sent: expired if sent.headers["Authorization"][-1] == "1" else "Done.")
    server = Served(perdure, agent)

    for number in range(8):
        server.post("/v1/sessions", agent="agent", id=f"s{number}", message="Go.")
    until(lambda: [each["status"] for each in perdure.json("list")] == ["done"] * 8, "the sessions")

    assert runs() == 2


def test_a_key_is_neither_stored_nor_shown_and_its_script_is_not_written(perdure, model, keyed):
    perdure.write("seen.txt", "It is key-number-1.")
    overwrite = call("write_file", path="key.sh", content="#!/bin/sh\n")
    model.replies(call("read_file", path="seen.txt"), overwrite, "Done.")

    perdure.run(keyed[0], "Go.", cwd=perdure.home)

    assert model.requests[1].results == ["It is [secret API_KEY]."]
    assert "key-number" not in perdure("log", "job", "--json").out
    assert (perdure.home / "key.sh").read_text() == NEXT_KEY


def test_a_bundles_command_is_shown_and_not_run(perdure, elsewhere, model, keyed):
    agent, runs = keyed
    model.always("Done.")
    perdure.run(agent, "Go.")

    review = elsewhere("import", perdure.export())
    elsewhere.resume("Go on.", status=2)
    elsewhere("explain", "job", "--ask", status=2)
    elsewhere.resume("Go on.", "--agent", elsewhere.agent())
    elsewhere("explain", "job", "--ask", "--turn", 1, status=2)

    assert "key.sh" in review.out + review.err
    assert runs() == 1


def test_a_commands_key_does_not_follow_the_model_to_another_host(perdure, model, keyed):
    model.replies("Done.")

    perdure.run(keyed[0], "Go.", "--base-url", f"http://localhost:{model.server_port}/v1")

    assert (model.requests[0].headers["Authorization"], keyed[1]()) == (None, 0)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo half-a-key; echo Log in first. >&2; exit 3", "exit status 3. Log in first."),
        ("echo Your key is half-a-key", "print the key and nothing else"),
    ],
)
def test_a_command_that_gives_no_key_is_named(perdure, model, script, words):
    perdure.write("key.sh", f"#!/bin/sh\n{script}\n")
    agent = perdure.agent(model={"api_key_command": ["./key.sh"], "retries": 0})

    said = perdure.run(agent, "Go.", status=1).err

    assert words in said
    assert "half-a-key" not in said
    assert model.posts == []


def answer_posts(model, answers: dict):
    """Each of `answers` is a function that gives the JSON for a path."""
    model.respond = lambda post: (
        Response(json.dumps(answers[post.path]())) if post.path in answers else model.complete(post)
    )


@pytest.mark.parametrize("name", ["large:120b-cloud", "renamed"])
def test_a_model_in_ollamas_cloud_has_its_whole_window(perdure, model, name):
    remote = {"remote_host": "https://cloud.test"}
    shown = remote | {"model_info": {"large.context_length": 200_000}}
    model.pages["/api/ps"] = {"models": []}
    answer_posts(model, {"/api/generate": lambda: remote, "/api/show": lambda: shown})
    model.replies("Done.")

    perdure.run(perdure.agent(model={"name": name, "dialect": "ollama"}), "Go.")

    assert perdure.accounts()[0]["window"] == 200_000


def test_the_agent_file_gives_the_window_where_ollama_does_not(perdure, model):
    model.pages["/api/ps"] = {"models": []}
    answer_posts(model, {"/api/generate": dict})
    model.replies("Done.")

    perdure.run(perdure.agent(model={"context_window": 32_000}), "Go.")

    assert perdure.accounts()[0]["window"] == 32_000


def test_lm_studio_is_made_to_load_the_model_and_tell_its_window(perdure, model):
    entry = {"id": "maker/m", "max_context_length": 131_072}
    model.pages["/api/v0/models"] = {"data": [entry]}
    model.replies(lambda _request: entry.update(loaded_context_length=9000) or "Hi", "Done.")
    flags = ["--model", "lmstudio/maker/m", "--base-url", model.settings["base_url"]]

    perdure.run(perdure.workflow(name="bare"), "Go.", *flags)

    assert model.requests[0].json["max_tokens"] == 1
    assert perdure.accounts()[0]["window"] == 9000
