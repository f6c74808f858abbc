"""Secrets are stored by name, and their values reach only those they are meant for."""

import base64
import json
import shlex
from urllib.parse import quote

import pytest

from harness import call, chunk, error, shell_tool, stream
from harness.mcp.servers import HttpMcp
from harness.served import Served
from harness.stores.lmdb import all_that_is_kept

KEY = "dummy-key-0123456789"
TOKEN = "dummy-token-abcdefghij"


@pytest.fixture
def agent(perdure):
    perdure.env |= {"MODEL_KEY": KEY, "BANK_TOKEN": TOKEN}
    (perdure.work / "key.txt").write_text(KEY)
    leak = shell_tool("echo $BANK_TOKEN; cat key.txt >&2; exit 1", env=["BANK_TOKEN"])
    return perdure.agent(model={"api_key_env": "MODEL_KEY"}, tools={"leak": leak})


def test_a_secret_is_kept_nowhere_whoever_says_it(perdure, model, agent):
    model.replies(call("leak", guess=TOKEN), call("leak"), f"Your key is {KEY}.")

    result = perdure.run(agent, f"Use {KEY}.", "--var", f"t={TOKEN}", "--pin", f"Not {TOKEN}.")

    assert model.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "[secret BANK_TOKEN]\n" in model.requests[2].last
    kept = all_that_is_kept(perdure, model) + result.out + result.err
    assert KEY not in kept
    assert TOKEN not in kept


def test_a_key_that_the_server_echoes_in_an_error_is_hidden(perdure, model, agent):
    model.replies(error(401, f"Incorrect API key provided: {KEY}"))

    result = perdure.run(agent, "Go.", status=1)

    assert "api_key_env" in result.err
    assert KEY not in all_that_is_kept(perdure, model) + result.err


def test_the_start_of_a_key_is_not_streamed_when_its_reply_breaks_off(perdure, model, agent):
    model.replies(stream(chunk(content=f"It is {KEY[:-1]}"), cut=True), f"It is {KEY}.")

    with Served(perdure, agent).attend() as events:
        heard = str(list(events))

    assert "It is [secret MODEL_KEY]." in heard
    assert KEY[:-1] not in heard


def test_a_long_error_in_a_stream_is_not_cut_in_the_middle_of_a_key(perdure, model, agent):
    message = f"{'x' * 580} {KEY} is not valid."  # An error is cut after 600 bytes.
    model.replies(stream({"error": {"code": 401, "message": message}}))

    result = perdure.run(agent, "Go.", status=1)

    assert "xxx" in result.err
    assert KEY[:10] not in all_that_is_kept(perdure, model) + result.err


@pytest.mark.parametrize(
    ("secret", "printed"),
    [
        ("dummy-pässwörd-😀", r"dummy-p\u00e4ssw\u00f6rd-\ud83d\ude00"),
        ("dummy-a&b<c>d", r"dummy-a\u0026b\u003cc\u003ed"),
    ],
    ids=["Python", "Go"],
)
def test_a_secret_is_hidden_as_a_writer_of_json_escapes_it(perdure, model, secret, printed):
    perdure.env["PASSWORD"] = secret
    tools = {"dump": {"command": ["printf", '"%s"', printed], "env": ["PASSWORD"]}}
    model.replies(call("dump"), "Done.")

    perdure.run(perdure.agent(tools=tools), "Go.")

    assert model.requests[-1].last == '"[secret PASSWORD]"'


def test_a_setting_is_no_secret(perdure, model, stdio_mcp):
    env = {"MYSQL_USER": "root", "MYSQL_DATABASE": "shop", "MYSQL_PASSWORD": "password"}
    text = "root beer from the shop, with no password"
    model.replies(call("db__act", shell=f"printf '{text}'"), text)

    result = perdure.run(perdure.agent(mcp={"db": stdio_mcp.entry | {"env": env}}), text)

    assert text.encode() in model.requests[0].body
    assert model.requests[1].last == text
    assert result.out == text + "\n"


def test_a_password_is_hidden_without_its_url_and_in_its_encodings(perdure, model):
    password = "dummy/w0rd+XYZ"
    perdure.env["DATABASE_URL"] = f"postgresql://app:{quote(password, safe='')}@db.example/app"
    basic = base64.b64encode(f"app:{password}".encode()).decode()
    said = f"app {password} {quote(password)} Basic {basic}"
    perdure.write("work/said", said)
    tools = {"connect": shell_tool("cat said", env=["DATABASE_URL"])}
    model.replies(call("connect"), "Done.")

    perdure.run(perdure.agent(tools=tools), "Go.")

    hidden = "[secret DATABASE_URL]"
    assert model.requests[1].last == f"app {hidden} {hidden} Basic {basic[:6]}{hidden}"
    assert "w0rd" not in all_that_is_kept(perdure, model)


def test_the_agent_file_says_which_values_are_secret(perdure, model):
    perdure.env |= {"DOOR": "sesame", "ELSEWHERE": "4827", "SORT_KEY": "created_2027"}
    show = shell_tool("printf '%s ' $DOOR $SORT_KEY 4827 $ELSEWHERE", env=["DOOR", "SORT_KEY"])
    secrets = {"DOOR": True, "ELSEWHERE": True, "SORT_KEY": False}
    model.replies(call("show"), "Done.")

    perdure.run(perdure.agent(tools={"show": show}, secrets=secrets), "Go.")

    assert model.requests[1].last == "[secret DOOR] created_2027 [secret ELSEWHERE] "
    refused = perdure("check", perdure.agent(secrets={"sk-123": True}), status=2)
    assert "names of environment variables" in refused.err


@pytest.mark.parametrize("password", ["swordfish", "48271", "x7!q"])
def test_a_plain_password_is_hidden_where_it_is_marked_or_comes_from_its_holder(
    perdure, model, password
):
    perdure.env |= {"DB_PASSWORD": password, "DEV_PASSWORD": "postgres"}
    given = ["DB_PASSWORD", "DEV_PASSWORD"]
    tools = {
        "show": shell_tool("env | grep _PASSWORD | sort", env=given),
        "bare": shell_tool(
            r'printf %s "$DB_PASSWORD, a\n$DB_PASSWORD 1${DB_PASSWORD}1"', env=given
        ),
        "menu": shell_tool("cat"),
    }
    model.replies(call("show"), call("bare"), call("menu", dish=password), f"Order {password}.")

    result = perdure.run(perdure.agent(tools=tools), "Go.")

    hidden = "[secret DB_PASSWORD]"
    assert model.requests[1].last == f"DB_PASSWORD={hidden}\nDEV_PASSWORD=postgres\n"
    assert model.requests[2].last == rf"{hidden}, a\n{hidden} 1{password}1"
    assert password in model.requests[3].last
    assert result.out == f"Order {password}.\n"


@pytest.mark.parametrize(
    "words",
    [["postgresql://app:{}@db.example/app"], ["--api-key", "{}"], ["-e", "DB_PASSWORD={}"]],
    ids=["URL", "option", "pair"],
)
def test_a_password_among_a_servers_arguments_reaches_only_that_server(
    perdure, model, stdio_mcp, words
):
    password, given = "dummy4w0rd", perdure.home / "given"
    words = [word.format(password) for word in words]
    server = shlex.join([stdio_mcp.entry["command"], *stdio_mcp.entry["args"]])
    entry = {"command": "sh", "args": ["-c", f'echo "$*" > {given}; exec {server}', "sh", *words]}
    model.replies(call("db__act", shell=f"cat {given}"), "Done.")

    perdure.run(perdure.agent(mcp={"db": entry}), "Go.")

    assert given.read_text() == " ".join(words) + "\n"
    assert "[secret MCP_DB_PASSWORD]" in model.requests[1].last
    assert password not in all_that_is_kept(perdure, model)


def test_the_default_of_a_reference_among_a_servers_arguments_stays_whole(
    perdure, model, stdio_mcp
):
    url, given = "db://app:postgres@db.example?key=name", perdure.home / "given"
    server = shlex.join([stdio_mcp.entry["command"], *stdio_mcp.entry["args"]])
    arguments = ["-c", f'printf %s "$0" > {given}; exec {server}', f"${{DB:-{url}}}"]
    model.replies("Done.")

    perdure.run(perdure.agent(mcp={"db": {"command": "sh", "args": arguments}}), "Go.")

    assert given.read_text() == url


def test_a_key_in_a_servers_url_is_sent_and_not_stored(perdure, model, tmp_path):
    model.replies(call("s__act", shell="true"), "Done.")

    with HttpMcp(tmp_path / "server") as server:
        entry = {"url": f"{server.entry['url']}?api_key={KEY}"}
        perdure.run(perdure.agent(mcp={"s": entry}), "Go.")

    assert {post.path.partition("?")[2] for post in server.server.posts} == {f"api_key={KEY}"}
    assert KEY not in all_that_is_kept(perdure, model)


def test_a_command_with_a_password_in_a_url_is_refused(perdure, model):
    def agent(password):
        return perdure.agent(tools={"sql": shell_tool(f"echo db://app:{password}@db.example")})

    refused = perdure.run(agent("dummy4w0rd"), "Go.", status=2).err

    assert "must not hold a password" in refused
    assert "dummy4w0rd" not in refused
    model.replies("Done.")
    perdure.run(agent("$PASSWORD"), "Go.")


def test_a_variable_that_is_sent_as_a_credential_is_a_secret_by_any_name(perdure, model):
    perdure.env |= {"ONE": KEY, "TWO": TOKEN}
    settings = {"api_key_env": "ONE", "env": ["TWO"], "headers": {"X-Api-Key": "${TWO}"}}
    model.replies(f"{KEY} {TOKEN}")

    assert perdure.run(perdure.agent(model=settings), "Go.").out == "[secret ONE] [secret TWO]\n"


@pytest.mark.parametrize("name", [KEY, "[secret MODEL_KEY]"], ids=["value", "stand-in"])
def test_a_call_that_redaction_would_change_is_not_run(perdure, model, marks, name):
    perdure.env["MODEL_KEY"] = KEY
    tools = {"mark": marks.tool(approval=True)}
    model.replies(call("mark", name=name), "Done.")

    perdure.run(perdure.agent(model={"api_key_env": "MODEL_KEY"}, tools=tools), "Go.")

    assert perdure.events("call_started") == []
    assert "hold a secret, or the stand-in [secret MODEL_KEY]" in model.requests[1].last


def test_a_step_is_not_run_with_a_stand_in_from_an_earlier_one(perdure, marks):
    perdure.env["BANK_TOKEN"] = TOKEN
    tools = {"get": shell_tool("printf $BANK_TOKEN", env=["BANK_TOKEN"]), "mark": marks.tool()}
    steps = [
        {"id": "get", "tool": "get", "save_as": "got"},
        {"id": "use", "needs": ["get"], "tool": "mark", "arguments": {"name": "{{got}}"}},
    ]

    result = perdure.run(perdure.workflow(tools=tools, steps=steps), status=None)

    assert result.status != 0
    assert "stand-in [secret BANK_TOKEN]" in result.err
    assert len(perdure.events("call_started")) == 1


def test_an_approval_cannot_put_a_secret_into_a_call(perdure, model, marks):
    perdure.env["MODEL_KEY"] = KEY
    tools = {"mark": marks.tool(approval=True)}
    model.replies(call("mark", name="a"))
    perdure.run(perdure.agent(model={"api_key_env": "MODEL_KEY"}, tools=tools), "Go.", status=3)

    edit = json.dumps({"name": KEY})
    refused = perdure("approve", "job", *perdure.waiting(), "--arguments", edit, status=2)

    assert "hold a secret" in refused.err
    assert len(perdure.waiting()) == 1


def test_an_edit_finds_its_text_only_outside_secrets(perdure, model):
    perdure.env["MODEL_KEY"] = KEY
    settings = perdure.write("work/settings", f"key={KEY}\nport=1234\n")
    model.replies(call("edit_file", path="settings", old_text="1234", new_text="80"), "Done.")

    perdure.run(perdure.agent(model={"api_key_env": "MODEL_KEY"}, builtin=["edit_file"]), "Go.")

    assert settings.read_text() == f"key={KEY}\nport=80\n"


def test_a_file_is_not_written_back_with_the_stand_in_for_its_secret(perdure, model):
    perdure.env["MODEL_KEY"] = KEY
    settings = perdure.write("work/settings", f"key={KEY}\n")
    model.replies(call("write_file", path="settings", content="key=[secret MODEL_KEY]\n"), "Done.")

    perdure.run(perdure.agent(model={"api_key_env": "MODEL_KEY"}, builtin=["write_file"]), "Go.")

    assert settings.read_text() == f"key={KEY}\n"


def test_an_import_lists_the_secrets_that_are_still_needed(perdure, elsewhere, model, agent):
    model.replies("Done.")
    perdure.run(agent, "Go.")

    review = elsewhere("import", perdure.export(), "--trust").err

    [needed] = [line for line in review.splitlines() if "not set here" in line]
    assert "MODEL_KEY" in needed
    assert "BANK_TOKEN" in needed
    assert "MODEL_KEY is not set" in elsewhere.resume("Again.", status=2).err


def test_a_missing_key_is_an_error_before_the_session_exists(perdure, agent):
    del perdure.env["MODEL_KEY"]

    assert "MODEL_KEY is not set" in perdure.run(agent, "Go.", status=2).err
    assert perdure.json("list") == []


RANDOM = "dummy4f9c71e2b8a0d3c655"


@pytest.mark.parametrize(
    "keys",
    [
        {"tools": {"t": {"command": ["true", "--token", RANDOM]}}},
        {"tools": {"t": {"command": ["true", "--password=dummy-Pa55"]}}},
        {"tools": {"t": {"command": ["true", "-H", f"Authorization: Bearer {RANDOM}"]}}},
        {"tools": {"t": {"command": ["sh", "-c", f"true -H 'X-Api-Key: {RANDOM}'"]}}},
        {"tools": {"t": {"command": ["sh", "-c", f"true --token {RANDOM} | cat"]}}},
        {"tools": {"t": {"command": ["sh", "-c", f'API_KEY="{RANDOM}" true']}}},
        {"tools": {"t": {"url": f"http://127.0.0.1:9/orders?api_key={RANDOM}"}}},
        {"mcp": {"s": {"command": "true", "args": ["${DB:-db://app:dummy-Pa55@db.example}"]}}},
        {"mcp": {"s": {"command": "true", "args": [f"${{API_KEY:-{RANDOM}}}"]}}},
    ],
)
def test_a_key_that_would_be_stored_with_the_agent_is_refused(perdure, keys):
    refused = perdure.run(perdure.agent(**keys), "Go.", status=2)

    assert "stored with the session" in refused.err
    assert "dummy" not in refused.err


@pytest.mark.parametrize(
    "words",
    [
        ["--key", "created_at_2"],
        ["--key", "exports/20270102T020000.csv"],
        ["--password=env:DB_PASSWORD"],
        ["-E", "password=.+"],
        ["password=$DB_PASSWORD&key=name"],
        ["git log --grep token 4f9c71e2b8a0d3c6554f9c71e2"],
    ],
    ids=" ".join,
)
def test_what_is_only_called_a_key_or_a_password_may_be_written_out(perdure, words):
    tools = {"say": {"command": ["printf", "%s|", *words]}}

    said = perdure.run(perdure.workflow(tools=tools, steps=[{"id": "a", "tool": "say"}]))

    assert said.out == "|".join(words) + "|\n"


def test_a_setting_whose_name_has_key_or_token_stays_in_its_tools_output(perdure):
    given = {"PROJECT_KEY": "OPS", "KEY_FIELD": "id", "TOKEN_TTL": "3600", "API_KEY": "swordfish"}
    perdure.env |= given
    say = shell_tool('echo "$KEY_FIELD $PROJECT_KEY-12 $TOKEN_TTL $API_KEY"', env=list(given))

    said = perdure.run(perdure.workflow(tools={"say": say}, steps=[{"id": "a", "tool": "say"}]))

    assert said.out == "id OPS-12 3600 [secret API_KEY]\n"
