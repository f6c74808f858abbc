"""A program's secrets stay in its environment, and it still reads back what it stored."""

import base64
import json
import re
from contextlib import suppress
from urllib.parse import quote

import pytest

import perdure
from harness.stores.bundles import unpack

TOKEN = 'tök/4fQ9"zLm27Xw'


@pytest.fixture
def client(machine, monkeypatch):
    """Its server has started without the secret."""
    client = machine.enter_context(perdure.Client())
    with perdure.durable("first", client=client):
        monkeypatch.setenv("BANK_TOKEN", TOKEN)
    return client


def exported(machine) -> str:
    machine("export", "job", "-o", "job.perdure")
    files = unpack((machine.work / "job.perdure").read_bytes())
    return b"".join(files.values()).decode(errors="replace")


def stand_in(client, machine) -> str:
    """As whoever can read a record would copy it."""
    echo(client, TOKEN)
    found = re.search(r"\[secret BANK_TOKEN as text \w+\]", exported(machine))
    client.delete("job")
    assert found
    return found[0]


def echo(client, text: str, **rules) -> str:
    with perdure.durable("job", client=client, task=text) as program:
        arguments = {"texts": [text]}
        program.output = program.call_sync(
            "echo", "echo", arguments, lambda given: given["texts"][0], rules=rules
        )
        return program.output


@pytest.mark.parametrize(
    "text",
    [
        TOKEN,
        json.dumps(TOKEN),
        json.dumps(json.dumps(TOKEN, ensure_ascii=False), ensure_ascii=False),
        quote(TOKEN, safe=""),
        *(base64.b64encode(f"{user}:{TOKEN}".encode()).decode() for user in ("a", "ab", "abc")),
    ],
)
def test_each_spelling_is_hidden_and_comes_back(client, machine, text):
    assert [echo(client, text), echo(client, text)] == [text, text]

    kept = exported(machine)
    assert ("zLm27Xw" in kept, text in kept, "[secret BANK_TOKEN as" in kept) == (
        False,
        False,
        True,
    )


def test_the_rule_finds_passwords_leaves_settings_and_can_be_overridden(
    client, machine, monkeypatch
):
    hidden = {"DATABASE_URL": "postgresql://app:s3cr3t-Pw9@db/shop", "DOOR_CODE": "771902"}
    plain = {"SORT_KEY": "amount", "TOKEN_URL": "https://id.test/v2", "PAGE_KEY": "page-2027-01"}
    for name, value in (hidden | plain | {"PERDURE_SECRETS": "DOOR_CODE,-PAGE_KEY"}).items():
        monkeypatch.setenv(name, value)
    text = " ".join(["s3cr3t-Pw9", *hidden.values(), *plain.values()])

    assert echo(client, text) == text
    kept = exported(machine)
    assert ("s3cr3t" in kept, " 771902" in kept) == (False, False)
    assert all(value in kept for value in plain.values())


def test_a_replay_names_a_variable_that_is_missing(client, monkeypatch):
    def read() -> str:
        with perdure.durable("job", client=client) as program:
            return program.call_sync("read", "read", {}, lambda _: TOKEN)

    read()
    monkeypatch.delenv("BANK_TOKEN")
    with pytest.raises(perdure.PerdureError, match="set BANK_TOKEN"):
        read()
    monkeypatch.setenv("BANK_TOKEN", TOKEN)

    assert read() == TOKEN


def test_a_copy_of_a_stand_in_stays_text(client, machine):
    copy = stand_in(client, machine)
    text = f"{copy} {copy[:-1]}!] [secret NOT_SET as text {'0' * 16}]"

    assert [echo(client, text), echo(client, text)] == [text, text]


def test_an_old_key_never_turns_into_the_new_one(client, monkeypatch):
    used = []

    def go(*keys: str) -> str:
        with perdure.durable("job", client=client) as program:
            token = program.call_sync("read", "read", {}, lambda _: TOKEN)
            for key in keys:
                program.call_sync(key, "use", {"token": token}, lambda it: used.append(it) or "")
            return token

    go("first")
    monkeypatch.setenv("BANK_TOKEN", "tok-8Hh31kPq77Zz")

    assert go("first").startswith("[secret BANK_TOKEN as text ")
    with pytest.raises(perdure.CallFailedError, match="BANK_TOKEN no longer has"):
        go("first", "second")
    assert used == [{"token": TOKEN}]


def test_a_person_cannot_put_a_stand_in_into_a_call(client, machine):
    copy = stand_in(client, machine)

    def time_out(_arguments) -> str:
        raise TimeoutError

    def go():
        with suppress(perdure.WaitingError), perdure.durable("job", client=client) as program:
            program.call_sync("pay", "pay", {"to": "ann"}, time_out, rules={"approval": True})

    go()
    call = client.show("job").waiting[0].call
    with pytest.raises(perdure.BadInputError, match="stand-in"):
        client.approve("job", call, arguments={"to": copy}, wait=False)
    client.approve("job", call, wait=False)
    go()
    with pytest.raises(perdure.BadInputError, match="stand-in"):
        client.settle("job", call, happened=True, result=copy, wait=False)


def test_a_workflow_passes_a_secret_from_call_to_call(machine, monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", TOKEN)
    used = []

    def fetch() -> dict:
        return {"token": TOKEN}

    def use(token: str) -> None:
        used.append(token)

    @perdure.workflow
    async def nightly(flow: perdure.Flow) -> None:
        await flow.call(use, (await flow.call(fetch))["token"])

    with perdure.Worker(nightly) as worker:
        worker.start(agent="nightly", id="job")
        assert worker.wait("job").status == "done"

    assert (used, "zLm27Xw" in exported(machine)) == ([TOKEN], False)
