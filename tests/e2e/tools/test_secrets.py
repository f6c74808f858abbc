"""Secrets are stored by name, and their values reach only those they are meant for."""

import pytest

from harness import call, chunk, error, shell_tool, stream
from harness.served import Served
from harness.stores import all_that_is_kept

KEY = "dummy-key-0123456789"
TOKEN = "dummy-token-abcdefghij"


@pytest.fixture
def agent(perdure):
    perdure.env |= {"MODEL_KEY": KEY, "BANK_TOKEN": TOKEN}
    (perdure.work / "key.txt").write_text(KEY)
    leak = shell_tool("echo $BANK_TOKEN; cat key.txt >&2; exit 1", env=["BANK_TOKEN"])
    return perdure.agent(model={"api_key_env": "MODEL_KEY"}, tools={"leak": leak})


def test_a_secret_is_kept_nowhere_whoever_says_it(perdure, model, agent):
    model.replies(call("leak", guess=TOKEN), f"Your key is {KEY}.")

    result = perdure.run(agent, f"Use {KEY}.", "--var", f"t={TOKEN}", "--pin", f"Not {TOKEN}.")

    assert model.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "BANK_TOKEN" in model.requests[1].last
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


def test_an_edit_finds_its_text_only_outside_secrets(perdure, model):
    perdure.env["MODEL_KEY"] = KEY
    settings = perdure.write("work/settings", f"key={KEY}\nport=1234\n")
    model.replies(call("edit_file", path="settings", old_text="1234", new_text="80"), "Done.")

    perdure.run(perdure.agent(model={"api_key_env": "MODEL_KEY"}, builtin=["edit_file"]), "Go.")

    assert settings.read_text() == f"key={KEY}\nport=80\n"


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
