"""What is erased, or deleted and collected, is gone from the store's folder and from backups."""

import base64
import json
import os
import random
import re
import signal
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import Machine, call
from harness.memory import add, texts
from harness.served import Served
from harness.stores.lmdb import noise, records
from harness.stores.workers import SharedMachine
from harness.strace import needs_strace, traced

ZSTD = re.escape(b"\x28\xb5\x2f\xfd")
SHARED = {"write": "team", "read": [], "share": True}


def bytes_in(*folders: Path) -> bytes:
    """Of all files, with their names."""
    paths = [path for folder in folders for path in folder.rglob("*")]
    return b"".join(bytes(p) + (p.read_bytes() if p.is_file() else b"") for p in paths)


def unpacked(data: bytes) -> bytes:
    """With all that can be decompressed from wherever a frame starts."""
    command = ["zstd", "--decompress", "--stdout", "--quiet"]
    frames = {data[at.start() : at.start() + 40_000] for at in re.finditer(ZSTD, data)}
    return data + b"".join(
        subprocess.run(command, input=frame, capture_output=True, check=False).stdout
        for frame in frames
    )


def all_kept(machine: Machine) -> bytes:
    """The folders that Perdure made, and the rows of a database."""
    made = [path for path in machine.home.iterdir() if path.name.startswith(("store", ".local"))]
    data = bytes_in(*made)
    if isinstance(machine, SharedMachine):
        dump = machine.database.dump()
        data += dump.encode() + b"".join(map(bytes.fromhex, re.findall(r"\\x([0-9a-f]+)", dump)))
    return unpacked(data).lower()


def ids(machine: Machine) -> set[str]:
    return {each["id"] for each in machine.json("list")}


def run_as(machine: Machine, agent: Path, user: str, session: str, task="Go.", **options):
    return machine("run", agent, task, "--id", session, "--var", f"user={user}", **options)


def test_erase_leaves_nothing_of_a_user_and_all_of_the_others(perdure, model, helper, marks):
    def talk(request):
        word = "zanzibar" if "zanzibar" in request.text else "timbuktu"
        steps = [
            call("write_file", path=f"{word}.txt", content=f"A file of {word}.")
            + call("remember", text=f"The password is {word}.")
            + call("mark", name=word)
            + call("child", task=f"Look after {word}."),
            f"Done with {word}.",
        ]
        return steps[bool(request.results)]

    model.always(talk)
    helper.always(lambda request: f"I did: {request.messages[-1]['content']}")
    perdure.agent("child.toml", model=helper.settings, memory={"write": "team"})
    agent = perdure.agent(
        builtin=["write_file"],
        tools={"mark": marks.tool(), "child": {"agent": "child.toml"}},
        memory={"write": "customer:{{user}}"},
    )
    run_as(perdure, agent, "quokka", "quokka-1", "Mind zanzibar.")
    run_as(perdure, agent, "bob", "bobs", "Mind timbuktu.")
    perdure("fork", "quokka-1", "--turn", 1, "--id", "quokka-2")
    perdure("fork", "quokka-1", "--turn", 1, "--id", "handed-on", "--var", "user=bob")
    perdure("pin", "quokka-2", "An entry in the inbox, on zanzibar.")
    for scope in ["customer:quokka", "user:quokka", "user:quokka:trips", "user:quokkas"]:
        add(
            perdure,
            "Loves kiribati." if scope == "user:quokkas" else "Loves zanzibar.",
            scope=scope,
        )
    bobs = perdure.json("log", "bobs")
    assert b"a file of zanzibar" in all_kept(perdure)

    erased = perdure.json("erase", "--user", "quokka")

    assert erased["sessions"] == ["handed-on", "quokka-1", "quokka-2"]
    assert erased["scopes"] == ["customer:quokka", "user:quokka", "user:quokka:trips"]
    assert ("VACUUM" in erased["notice"]) == isinstance(perdure, SharedMachine)
    kept = all_kept(perdure)
    assert re.findall(rb".{0,40}(?:zanzibar|quokka(?!s)|handed-on).{0,40}", kept) == []
    assert b"a file of timbuktu" in kept
    assert (ids(perdure), perdure.json("log", "bobs")) == ({"bobs"}, bobs)
    assert texts(perdure, "user:quokkas") == ["Loves kiribati."]
    assert "The password is timbuktu." in texts(perdure, "customer:bob")
    perdure("verify")
    assert "Sessions: 0." in perdure("erase", "--user", "quokka").out


@pytest.mark.parametrize("share", [False, True])
def test_a_users_notes_reach_others_only_if_the_agent_shares_them(perdure, model, helper, share):
    question, memory = "Where is the spare key kept?", {"write": "team", "share": share}
    perdure.agent("child.toml", model=helper.settings, memory=memory)
    agent = perdure.agent(memory=memory, tools={"child": {"agent": "child.toml"}})
    add(perdure, "The spare key opens the shed.", scope="team")
    helper.replies(call("remember", text="The spare key is kept in zanzibar too."), "Noted.")
    model.replies(call("child", task="Note it."), "Noted.")
    run_as(perdure, agent, "ann", "job", "My spare key is kept in timbuktu.")
    model.always("Let me see.")

    def shown_to(user: str) -> list[bool]:
        run_as(perdure, agent, user, f"{user}s", question)
        return [word in model.requests[-1].text for word in ("shed", "zanzibar", "timbuktu")]

    assert (shown_to("ann"), shown_to("bob")) == ([True] * 3, [True, share, share])
    perdure("erase", "--user", "ann")
    assert bool(re.search(rb"zanzibar|timbuktu", all_kept(perdure))) == share


def test_deleted_text_leaves_the_disk_while_the_server_runs(perdure, model):
    """Long values of other sessions share pages with it."""
    model.always("Noted.")
    server = Served(perdure, perdure.agent(memory={"write": "user:{{user}}"}))
    dice, store, backup = random.Random(1), perdure.store, perdure.home / "backup"
    for number in range(10, 40):
        filler = base64.b64encode(dice.randbytes(dice.randint(800, 2400))).decode()
        text = filler if number % 2 else f"My card is secret{number}x, please."
        server.start(text, id=f"c{number}", variables={"user": f"u{number}"}, wait=True)
    for number in range(10, 40, 2):
        assert server.request("DELETE", f"/v1/sessions/c{number}").status == 200
    assert re.search(rb"secret\d\dx", bytes_in(store))

    perdure("backup", backup)
    assert "POST /v1/gc" in perdure("gc", status=4).err
    assert server.post("/v1/gc")["shrunk"]

    assert not re.search(rb"secret\d\dx|user:u\d[02468]", unpacked(bytes_in(store, backup)))
    assert "another process has it open" in perdure("gc").out
    assert server.start(id="later", variables={"user": "u"}, wait=True)["status"] == "done"
    assert len(ids(perdure)) == 16
    perdure("verify")
    perdure("verify", "--store", backup)


def test_a_server_erases_a_user_whose_session_runs_while_others_go_on(
    perdure, model, marks, gate, other_gate
):
    def talk(request):
        tool = "hers" if "zanzibar" in request.text else "his"
        return "Done." if request.results else call(tool)

    model.always(talk)
    user = "Quokka/ø ?%"
    tools = {"hers": marks.tool(before=gate), "his": marks.tool(before=other_gate)}
    server = Served(perdure, perdure.agent(tools=tools, memory={"read": ["crm:{{org}}:{{user}}"]}))
    body = {"agent": "agent", "message": "hers zanzibar", "variables": {"user": user, "org": "x"}}
    key = {"Idempotency-Key": "once"}
    hers = server.request("POST", "/v1/sessions", body, key).json["id"]
    server.start("his", variables={"user": "bob", "org": "x"})
    server.post("/v1/notes", scope="crm:y:Quokka/ø%20?%25", notes=[{"text": "In zanzibar."}])
    token = {"Authorization": "Bearer " + server.post("/v1/tokens", user=user)["token"]}
    gate.wait()
    other_gate.wait()
    path = f"/v1/users/{quote(user, safe='')}"
    assert server.request("DELETE", path, None, token).status == 403

    erased = server.request("DELETE", path)

    assert (erased.status, erased.json["sessions"]) == (200, [hers])
    assert re.findall(rb".{0,40}(?:zanzibar|quokka).{0,40}", all_kept(perdure)) == []
    assert server.request("GET", "/v1/sessions", None, token).status == 401
    other_gate.open()
    assert server.await_stop()["status"] == "done"
    assert len(marks.names) == 1
    # The response that was kept for her request is gone too.
    assert "Idempotent-Replayed" not in server.request("POST", "/v1/sessions", body, key).headers


def test_erase_fails_until_no_other_process_holds_the_store(perdure, model):
    model.always("Done.")
    agent, store = perdure.agent(), perdure.store
    server = Served(perdure, agent)
    server.start("Mind zanzibar.", variables={"user": "ann"}, wait=True)
    second = Served(perdure, agent)

    failure = perdure("erase", "--user", "ann", status=4).err
    refusal = server.request("DELETE", "/v1/users/ann")

    assert "still in" in failure
    assert (refusal.status, refusal.json["error"]["code"]) == (409, "store_in_use")
    assert ids(perdure) == set()
    second.process.crash()
    assert server.request("DELETE", "/v1/users/ann").status == 200
    assert b"zanzibar" not in unpacked(bytes_in(store))


def test_erase_needs_a_name_and_a_store(perdure, model):
    assert "no store" in perdure("erase", "--user", "ann", "--store", "typo", status=2).err
    assert not (perdure.work / "typo").exists()
    model.replies("Done.")
    perdure.run(perdure.agent(), "Go.")

    perdure("erase", status=2)
    perdure("erase", "--user", "", status=2)

    assert ids(perdure) == {"job"}


def test_a_users_fork_goes_with_its_calls_and_its_parent_stays(perdure, model, marks):
    model.replies("Ready.", call("mark", name="a"), "Done.")
    perdure.run(perdure.agent(tools={"mark": marks.tool()}), "Be a template.")
    perdure("fork", "job", "--turn", 1, "--id", "quokkas", "--var", "user=ann")
    perdure("resume", "quokkas", "Pay.")

    assert perdure.json("erase", "--user", "ann")["sessions"] == ["quokkas"]

    assert b"quokka" not in all_kept(perdure)
    assert perdure.show()["answer"] == "Ready."


def test_a_session_that_was_handed_on_goes_with_each_user_that_it_had(perdure, model):
    model.always("Done.")
    agent = perdure.agent()
    for session in ["handed", "twice", "gone"]:
        run_as(perdure, agent, "quokka", session, "Mind zanzibar.")
    run_as(perdure, agent, "cy", "cys")
    for session in ["handed", "twice", "gone", "cys"]:
        perdure("resume", session, "Go on.", "--var", "user=bob")
    perdure("resume", "twice", "Go on.", "--var", "user=cy")
    perdure("fork", "gone", "--turn", 2, "--id", "heir")
    perdure("delete", "gone")
    perdure("export", "handed", "--output", "handed.perdure")
    perdure("import", "handed.perdure", "--id", "copy")
    perdure("delete", "handed")

    assert perdure.json("erase", "--user", "quokka")["sessions"] == ["copy", "heir", "twice"]

    assert not re.search(rb"zanzibar|quokka", all_kept(perdure))
    assert ids(perdure) == {"cys"}
    assert perdure.json("erase", "--user", "cy")["sessions"] == ["cys"]


def test_what_an_expired_session_remembered_goes_with_the_user_who_said_it(perdure, model):
    model.replies(
        call("remember", text="Ann is in Zanzibar."),
        "Noted.",
        call("remember", text="Bob is in Timbuktu."),
        "Noted.",
    )
    run_as(perdure, perdure.agent(memory=SHARED), "ann", "job")
    perdure("resume", "job", "Go on.", "--var", "user=bob")
    perdure("gc", "--older-than", "0s")

    perdure("erase", "--user", "ann")

    assert texts(perdure, "team") == ["Bob is in Timbuktu."]


def test_a_rewrite_keeps_the_owner_and_the_mode_of_the_file(perdure, model):
    model.always("Done.")
    perdure.run(perdure.agent(), "Go.")
    data = perdure.store / "data.mdb"
    data.chmod(0o660)
    if os.geteuid() == 0:
        os.chown(data, 1234, 5678)
    before = data.stat()

    perdure("gc")

    after = data.stat()
    assert after.st_ino != before.st_ino
    assert (after.st_uid, after.st_gid) == (before.st_uid, before.st_gid)
    assert after.st_mode == before.st_mode


@needs_strace
@pytest.mark.parametrize("system_call", ["fdatasync", "ftruncate", "/^rename", "fsync"])
def test_an_erase_that_is_killed_harms_nobody_and_the_next_one_ends_it(
    perdure, model, helper, family, system_call
):
    store, saved = perdure.store, perdure.home / "saved"
    model.always(lambda r: "Done." if r.results else call("child", task=r.text[-200:]))
    helper.always("Done.")
    agent = family(memory={"write": "crm:{{user}}"})
    run_as(perdure, agent, "bob", "bobs", noise(3000).hex())
    run_as(perdure, agent, "quokka", "quokkas", "Please mind zanzibar for me.")
    perdure("fork", "quokkas", "--turn", 1, "--id", "fork", "--var", "user=bob")
    bobs = perdure.json("log", "bobs")
    perdure("backup", saved)

    for when in range(1, 100):
        subprocess.check_call(["cp", saved / "data.mdb", saved / "witness", store])
        with traced(perdure, system_call, f"signal=KILL:when={when}"):
            if perdure("erase", "--user", "quokka", status=None).status != -signal.SIGKILL:
                break
        perdure("verify")
        perdure("erase", "--user", "quokka")
        assert not re.search(rb"zanzibar|quokka", all_kept(perdure)), when
        assert (ids(perdure), perdure.json("log", "bobs")) == ({"bobs"}, bobs)

    assert when > 1


def test_deleting_a_chat_deletes_the_branches_of_its_edits(perdure, model, agent, server):
    def chat(*lines):
        roles = ["user", "assistant"]
        messages = [{"role": roles[n % 2], "content": line} for n, line in enumerate(lines)]
        body = {"model": "agent", "messages": messages}
        answer = server.request("POST", "/v1/chat/completions", body, {"X-Perdure-Session": "job"})
        assert answer.status == 200

    model.always("Yes.")
    chat("One.")
    chat("One.", "Yes.", "Two.")
    chat("One.", "Yes.", "Deux.")
    chat("Un.")
    others = {"mine", "job.0123456789abcdef"}
    perdure("fork", "job", "--turn", 1, "--id", "mine")
    perdure("run", agent, "Go.", "--id", "job.0123456789abcdef")
    branches = ids(perdure) - others - {"job"}
    assert len(branches) == 2

    # A chat does not expire before its branches.
    model.always(call("gated"))
    perdure("resume", min(branches), "Pay.", status=3)
    expiring = perdure.json("gc", "--older-than", "0s", "--dry-run")["expired"]
    assert set(expiring) == {max(branches), "job.0123456789abcdef"}

    assert server.request("DELETE", "/v1/sessions/job").status == 200
    assert ids(perdure) == others


def test_expiry_keeps_what_was_remembered_until_it_is_erased_or_forgotten(perdure, model):
    def remember(request):
        fact = request.messages[-1]["content"].splitlines()[-1]
        return "It is noted for later." if request.results else call("remember", text=f"{fact}!")

    model.always(remember)
    agent = perdure.agent(memory=SHARED)
    run_as(perdure, agent, "cy", "job", "Cy is allergic to peanuts")
    perdure("run", agent, "The office closes at five", "--id", "nobodys")
    notes = perdure.json("memory", "list", "--scope", "team")
    remembered = [note for note in notes if "turn" not in note["tags"]]
    assert len(notes) > len(remembered) == 2

    assert perdure.json("gc", "--older-than", "0s")["expired"] == ["job", "nobodys"]
    assert perdure.json("memory", "list", "--scope", "team") == remembered

    # A session with the same id neither replaces those notes nor takes them along.
    run_as(perdure, agent, "di", "job", "Di is afraid of large dogs")
    perdure("delete", "job")
    assert texts(perdure, "team") == [note["text"] for note in remembered]
    assert len(perdure.json("memory", "search", "peanuts", "--scope", "team")) == 1

    perdure("erase", "--user", "cy")
    assert texts(perdure, "team") == ["The office closes at five!"]
    assert b"peanut" not in all_kept(perdure)
    perdure("memory", "forget", remembered[1]["id"], "--scope", "team")
    assert perdure.json("memory", "list") == []


def test_a_users_scope_is_known_after_the_last_session_has_expired(perdure, model):
    model.replies(call("remember", text="Lives in Zanzibar."), "Noted.")
    run_as(perdure, perdure.agent(memory={"write": "crm:{{user}}:facts"}), "ann", "job")
    perdure("gc", "--older-than", "0s")
    for scope in ["crm:ann:facts", "crm:bob:facts", "crm:ann", "team:ann"]:
        add(perdure, json.dumps(scope), scope=scope)

    assert perdure.json("erase", "--user", "ann")["scopes"] == ["crm:ann:facts"]


def test_a_rewrite_keeps_every_row(perdure, model):
    model.always("Done.")
    perdure.run(perdure.agent(), noise(9000).hex())
    add(perdure, *(noise(300, number).hex() for number in range(200)))
    before = records(perdure)

    perdure("gc")

    assert records(perdure) == before


def test_the_documented_statements_take_a_user_out_of_the_files_of_a_database(site, model):
    model.always("Done.")
    here, database = site("here"), site.database
    run_as(here, here.agent(), "quokka", "quokkas", "Mind zanzibar.")
    run_as(here, here.agent(), "bob", "bobs")
    database.sql("analyze")
    [oid] = database.sql("select oid from pg_database where datname = current_database()")

    def is_in_files() -> bool:
        database.sql("checkpoint")
        return bool(re.search(b"quokka|zanzibar", bytes_in(database.cluster.data / "base" / oid)))

    assert "VACUUM FULL" in here("erase", "--user", "quokka").out
    assert is_in_files()

    for statement in ["analyze", "vacuum full"]:
        database.sql(statement)
    assert not is_in_files()
