"""Moving a session to another store: export, import and trust."""

import json
import shutil

import pytest

from harness import call
from harness.stores.bundles import pack, unpack, with_checksums

EVENTS = "events/0000000001.jsonl"


@pytest.fixture
def paused(perdure, model, marks):
    """A session that has marked "a", and waits for approval to mark "b"."""
    tools = {"mark": marks.tool(), "gated": marks.tool(approval=True)}
    model.replies(call("mark", name="a"), call("gated", name="b"), "Done.")
    return perdure.run(perdure.agent(tools=tools), "Go.", status=3)


def test_a_crashed_session_finishes_in_another_store_with_all_its_state(
    perdure, elsewhere, model, marks, gate
):
    tools = {"mark": marks.tool(), "slow": marks.tool(after=gate, check=marks.check)}
    steps = [{"id": "one", "goal": "Begin."}, {"id": "two", "goal": "End.", "needs": ["one"]}]
    model.replies(*(call("mark", name=str(number)) for number in range(11)))
    model.replies(call("complete_step", id="one", result="Begun.", variables={"n": 11}))
    model.replies(call("slow", name="last"), call("complete_step", id="two"), "Done.")
    perdure.start(perdure.agent(tools=tools, steps=steps), "--pin", "A rule.").crash_at(gate)
    before = perdure.show()

    elsewhere("import", perdure.export("--move"), "--trust", "--workspace", elsewhere.work)
    shutil.rmtree(perdure.home)

    after = elsewhere.show()
    for key in ["id", "status", "turn", "steps", "variables", "pins", "usage"]:
        assert after[key] == before[key]
    [cut], [arrived] = before["interrupted"], after["interrupted"]
    assert arrived == cut | {"version": arrived["version"]}  # The import has changed its state.
    assert elsewhere.resume().out == "Done.\n"
    assert marks.names == [*map(str, range(11)), "last"]
    assert model.requests[13].extends(model.requests[12])
    checkpoints = elsewhere.json("checkpoints", "job")
    assert [each["turn"] for each in checkpoints if each["kind"] == "snapshot"] == [10]


@pytest.mark.usefixtures("paused")
def test_an_imported_session_shows_what_it_would_run_and_waits_for_trust(
    perdure, elsewhere, model, marks
):
    perdure("approve", "job", *perdure.waiting())

    review = elsewhere("import", perdure.export("--move")).err
    assert "gated runs sh -c" in review.replace("'", "")
    assert model.url in review

    assert "--trust" in elsewhere.resume(status=2).err
    elsewhere.resume("Please?", status=2)
    elsewhere.run(perdure.home / "agent.toml", "Go.", status=2)
    assert (marks.names, len(model.requests)) == (["a"], 2)

    elsewhere.resume("--trust")
    assert marks.names == ["a", "b"]


@pytest.mark.usefixtures("paused")
def test_trust_does_not_travel_in_a_bundle(perdure, elsewhere):
    elsewhere("import", perdure.export(), "--trust")
    perdure("delete", "job")

    perdure("import", elsewhere.export())

    assert "--trust" in perdure.resume(status=2).err


@pytest.mark.usefixtures("paused")
def test_with_a_local_agent_file_the_bundles_calls_need_fresh_approval(
    perdure, elsewhere, model, marks
):
    perdure("approve", "job", *perdure.waiting())
    elsewhere("import", perdure.export("--move"))
    own = elsewhere.agent(tools={"gated": marks.tool(after="pwd")})

    elsewhere.resume("--agent", own, status=3)
    assert marks.names == ["a"]

    elsewhere("approve", "job", *elsewhere.waiting())
    elsewhere.resume()
    assert model.requests[-1].last.startswith(f"{elsewhere.work}\n")


@pytest.mark.usefixtures("paused")
def test_a_session_moves_through_a_pipe(perdure, elsewhere):
    exporter = perdure.spawn("export", "job", "-o", "-")

    elsewhere.spawn("import", "-", stdin=exporter.stdout).finish()

    assert "resume only one of the two" in exporter.finish().err
    assert elsewhere.waiting() == perdure.waiting()


@pytest.mark.usefixtures("paused")
def test_an_import_never_replaces_another_session(perdure, elsewhere):
    bundle = perdure.export()
    elsewhere.run(elsewhere.agent(), "Another task.")

    assert "another --id" in elsewhere("import", bundle, status=2).err
    assert elsewhere.json("import", bundle, "--id", "copy")["id"] == "copy"
    assert elsewhere.show()["task"] == "Another task."


def test_scripts_and_the_role_file_travel_with_the_session(perdure, elsewhere, model):
    perdure.write("agent/bin/direct.sh", "#!/bin/sh\necho direct\n")
    perdure.write("common/interpreted.sh", "echo interpreted\n")
    perdure.write("agent/role.md", "A role from a file.")
    tools = {
        "direct": {"command": ["./bin/direct.sh"]},
        "interpreted": {"command": ["sh", "../common/interpreted.sh"]},
    }
    model.replies("Hello.", call("direct") + call("interpreted"), "Done.")
    perdure.run(perdure.agent("agent/a.toml", tools=tools, role={"file": "role.md"}), "Hello.")
    elsewhere("import", perdure.export(), "--trust")
    shutil.rmtree(perdure.home)

    assert "--workspace DIR" in elsewhere.resume("Go.", status=2).err
    elsewhere.resume("Go.", "--workspace", elsewhere.work)

    assert model.requests[-1].results == ["direct\n", "interpreted\n"]
    assert model.requests[-1].text.startswith("A role from a file.")
    assert model.requests[-1].text.count("Go.") == 1


@pytest.mark.usefixtures("paused")
def test_a_bundle_is_a_tar_archive_of_json_that_other_tools_can_rebuild(perdure, elsewhere):
    files = unpack(perdure.export().read_bytes())

    assert json.loads(files["manifest.json"])["session"] == "job"
    assert [json.loads(line) for line in files[EVENTS].splitlines()] == perdure.json("log", "job")
    assert with_checksums(files) == files
    elsewhere("import", "-", stdin=pack(files))


def altered(bundle):
    files = unpack(bundle)
    return pack(files | {EVENTS: files[EVENTS].replace(b"Go.", b"No.")})


def without_an_event(bundle):
    files = unpack(bundle)
    lines = files[EVENTS].splitlines(keepends=True)
    return pack(with_checksums(files | {EVENTS: b"".join(lines[:5] + lines[6:])}))


def with_a_wrong_turn(bundle):
    files = unpack(bundle)
    events = files[EVENTS].replace(b'"turn":1,', b'"turn":2147483647,', 1)
    return pack(with_checksums(files | {EVENTS: events}))


def with_a_stray_file(bundle):
    return pack(with_checksums(unpack(bundle) | {"../stray": b"text"}))


DAMAGE = {
    "empty": lambda _: b"",
    "not a bundle": lambda _: b"name = 'an agent file'\n",
    "cut in half": lambda bundle: bundle[: len(bundle) // 2],
    "cut near its end": lambda bundle: bundle[:-20],
    "a byte flipped": lambda bundle: bundle[:500] + bytes([bundle[500] ^ 1]) + bundle[501:],
    "altered": altered,
    "an event missing": without_an_event,
    "a wrong turn": with_a_wrong_turn,
    "a stray file": with_a_stray_file,
}


@pytest.mark.usefixtures("paused")
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_bundle_imports_nothing(perdure, elsewhere, damage):
    bundle = perdure.export().read_bytes()

    assert "Nothing was imported" in elsewhere("import", "-", stdin=damage(bundle), status=2).err
    assert elsewhere.json("list") == []


@pytest.mark.usefixtures("paused")
def test_a_bundle_of_a_newer_format_is_refused(perdure, elsewhere):
    files = unpack(perdure.export().read_bytes())
    manifest = json.loads(files["manifest.json"])
    manifest["version"] += 1
    newer = pack(with_checksums(files | {"manifest.json": json.dumps(manifest).encode()}))

    assert "upgrade Perdure" in elsewhere("import", "-", stdin=newer, status=2).err
    assert elsewhere.json("list") == []
