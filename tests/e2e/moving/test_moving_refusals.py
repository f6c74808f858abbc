"""An import is all or nothing, and says what the new machine lacks."""

import tarfile

import pytest

from harness import Machine, ScriptedModel
from harness.stores.bundles import pack, replaced, unpack, with_checksums, zstd
from harness.stores.lmdb import disk_of, noise, records
from harness.workspaces import arrive, fill, tree, work


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    with (
        ScriptedModel() as model,
        Machine(tmp_path_factory.mktemp("source"), model.settings) as source,
    ):
        fill(source.work, {"docs/note": "text", "large": noise(1_200_000)})
        work(source, model, "ln -s docs pointer; echo last > pointer_file")
        return source.export("--move").read_bytes()


def with_chunks(change):
    def rebuilt(bundle):
        files = unpack(bundle)
        changed = {name: change(text) if "blobs/" in name else text for name, text in files.items()}
        return pack({name: text for name, text in changed.items() if text is not None})

    return rebuilt


def with_text(old, new):
    return lambda bundle: replaced(bundle, old, new)


def with_a_huge_file(bundle):
    """Only the header is there: the refusal must come before any of the content is read."""
    manifest = unpack(bundle)["manifest.json"]
    first, huge = tarfile.TarInfo("manifest.json"), tarfile.TarInfo("events/1")
    first.size, huge.size = len(manifest), 4 << 30
    return zstd(first.tobuf() + manifest.ljust(512, b"\0") + huge.tobuf() + bytes(1 << 20))


def with_countless_subagents(bundle):
    subagents = ",".join(["{}"] * 300_000)
    return replaced(bundle, '"agent":{', f'"agent":{{"subagents":[{subagents}],')


def with_another_snapshot(bundle):
    files = unpack(bundle)
    snapshot = files["snapshot.json"].replace(b"Done.", b"Lost.")
    return pack(with_checksums(files | {"snapshot.json": snapshot}))


REFUSALS = {
    "truncated": (lambda bundle: bundle[:-5000], "Nothing was imported"),
    "content altered": (with_chunks(bytes.upper), "does not match its hash"),
    "content missing": (with_chunks(lambda _: None), "where a chunk"),
    "another snapshot": (with_another_snapshot, "does not follow from its events"),
    "newer": (with_text('bundle","version":2', 'bundle","version":3'), "upgrade Perdure"),
    "an id that is a path": (with_text('"session":"job"', '"session":"../x"'), "not a session id"),
    "a path that climbs": (with_text("docs/note", "docs/../../note"), "leaves the workspace"),
    "an absolute path": (with_text("docs/note", "{home}/note"), "leaves the workspace"),
    "a link that climbs": (with_text('"target":"docs"', '"target":".."'), "leaves the workspace"),
    "an absolute link": (with_text('"target":"docs"', '"target":"{home}"'), "leaves the workspace"),
    "a link that climbs late": (with_text('"target":"docs"', '"target":"a/.."'), "leaves the"),
    "a path through a link": (with_text("pointer_file", "pointer/file"), "below a file or a link"),
    "a size that lies": (with_text('"size":1200000', '"size":99000000000'), "not listed soundly"),
    "oversize": (with_a_huge_file, "over the limit of"),
    "a list that would fill memory": (with_countless_subagents, "too many items"),
}


def all_of(machine):
    files = {name: entry for name, entry in tree(machine.home).items() if "store/" not in name}
    return records(machine), files, sorted(machine.store.iterdir())


@pytest.fixture
def lived_in(elsewhere, model):
    model.replies("Hello.")
    elsewhere("run", elsewhere.agent(), "Hello.", "--id", "other")
    fill(elsewhere.work, {"mine": "text"})
    return elsewhere


@pytest.mark.parametrize("kind", REFUSALS)
def test_a_bad_bundle_leaves_store_and_disk_as_they_were(bundle, lived_in, kind):
    spoil, reason = REFUSALS[kind]
    spoiled, before = spoil(bundle), all_of(lived_in)
    if "absolute" in kind:
        spoiled = replaced(spoiled, "{home}", str(lived_in.home))

    assert reason in arrive(lived_in, "-", stdin=spoiled, status=2).err
    assert all_of(lived_in) == before


IN_THE_WAY = {
    "other content": (lambda work: fill(work, {"docs/note": "mine"}), "docs/note"),
    "a file for a directory": (lambda work: fill(work, {"docs": "mine"}), "docs"),
    "a directory for a file": (lambda work: fill(work, {"large/mine": ""}), "large"),
    "a link for a directory": (lambda work: (work / "docs").symlink_to(".."), "docs"),
}


@pytest.mark.parametrize(("put", "name"), IN_THE_WAY.values(), ids=IN_THE_WAY)
def test_a_differing_file_is_never_overwritten(bundle, lived_in, put, name):
    put(lived_in.work)
    before = all_of(lived_in)

    assert f"overwritten: {name}." in arrive(lived_in, "-", stdin=bundle, status=2).err
    assert all_of(lived_in) == before


def test_equal_and_unrelated_files_are_left_alone(bundle, lived_in):
    fill(lived_in.work, {"docs/note": "text"})
    inode = (lived_in.work / "docs/note").stat().st_ino

    arrive(lived_in, "-", stdin=bundle)

    assert set(tree(lived_in.work)) == {"mine", "docs/note", "large", "pointer", "pointer_file"}
    assert (lived_in.work / "docs/note").stat().st_ino == inode


def test_a_full_disk_imports_nothing(bundle, lived_in):
    (lived_in.home / "bundle").write_bytes(bundle)
    before = all_of(lived_in)

    arrive(lived_in, lived_in.home / "bundle", status=1, preexec_fn=disk_of(1 << 20))

    assert all_of(lived_in) == before


def test_a_failure_among_the_files_takes_the_others_back(bundle, lived_in):
    before = all_of(lived_in)
    unwritable = replaced(bundle, '"pointer_file"', f'"sub/{"n" * 300}"')

    assert "too long" in arrive(lived_in, "-", stdin=unwritable, status=1).err
    assert all_of(lived_in) == before


def test_files_never_go_to_a_path_that_the_bundle_names(perdure, elsewhere, model):
    work(perdure, model, "touch note")
    bundle = perdure.export("--move")
    (perdure.work / "note").unlink()

    assert elsewhere.json("import", bundle)["workspace"] == str(elsewhere.work / "job")
    assert (tree(perdure.work), set(tree(elsewhere.work))) == ({}, {"job/note"})


def test_an_import_names_the_secrets_and_programs_that_are_missing(perdure, elsewhere, model):
    perdure.write("tool", "#!/usr/bin/env rare-interpreter\n")
    tools = {
        "one": {"command": ["rare-program"], "check": ["sh"], "env": ["ABSENT", "PRESENT"]},
        "two": {"command": ["./tool"]},
    }
    work(perdure, model, tools=tools)
    elsewhere.env["PRESENT"] = "its value"

    review = elsewhere("import", perdure.export()).err

    assert "not set here: ABSENT\n" in review
    assert "not installed here: rare-interpreter, rare-program\n" in review
