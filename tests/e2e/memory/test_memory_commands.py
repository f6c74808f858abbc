"""`perdure memory` by keywords: what goes in, what is found, and what is left after forgetting."""

import json
from pathlib import Path

import pytest

from harness import until
from harness.memory import add, as_lines, found, texts
from harness.stores.lmdb import damage, records
from harness.workspaces import fill

GUIDE = """\
# Guide

Read this first.

## Backups

Copy the store each night.

```sh
# Not a heading
perdure backup /mnt/safe
```

## Upgrades

Stop the workers.
"""


def sources(machine, query: str) -> list[str]:
    return [note["source"] for note in machine.json("memory", "search", query, "--scope", "shared")]


def add_paths(machine, *paths, **options) -> dict:
    return machine.json("memory", "add", *paths, "--scope", "shared", **options)


def test_notes_are_taken_as_they_are_and_ranked(perdure):
    note = {
        "id": "b",
        "text": " Painted a sunrise,\nby the lake. ",
        "source": "diary",
        "tags": ["art"],
    }
    add(perdure, "The lake froze.", note, "Bought milk.")

    best, other = perdure.json("memory", "search", "paintings of lakes", "--scope", "shared")

    assert note.items() <= best.items()
    assert (other["id"], best["score"] > other["score"] > 0) == ("1", True)
    assert found(perdure, "lake", "--top", 1) == ["1"]
    assert found(perdure, "lake", scope="other") == []


@pytest.mark.parametrize(
    ("query", "wanted", "other"),
    [
        ("北京", "我下周要去北京出差。", "我喜欢吃辣的菜。"),
        ("ORD-17", "Shipped ORD-17 after a long and tiring wait.", "ORD-71 has 17."),
        ("tally.cpp", "Look into runtime/context/tally.cpp for the cause.", "A tally of cpp."),
        ("parse header", "int parseHeader();", "int parser();"),
        ("CAFÉ", "Meet at the cafe\u0301.", "Meet at home."),
        ("Москва", "Я живу в городе москва", "Я живу в Париже"),
    ],
)
def test_words_are_found_in_any_script_and_identifiers_whole(perdure, query, wanted, other):
    add(perdure, wanted, other)

    assert found(perdure, query)[0] == "1"


def test_a_note_gains_from_its_neighbours_in_one_source_only(perdure):
    talk = [{"text": text, "source": "talk"} for text in ["Where is the wedding?", "In Lisbon."]]
    add(perdure, {"text": "Buy stamps.", "source": "list"}, *talk, "Water the plants.")

    assert found(perdure, "wedding") == ["2", "3"]
    assert found(perdure, "wedding", "--floor") == ["2"]


def test_tags_filter_before_the_best_are_taken(perdure):
    tagged = {"id": "x", "text": "A long note that has tea in it once", "tags": ["a", "b"]}
    add(perdure, *[{"text": f"tea {n}", "tags": ["a"]} for n in range(600)], tagged)

    assert found(perdure, "tea", "--tag", "a", "--tag", "b", "--top", 1) == ["x"]
    assert len(perdure.json("memory", "list", "--scope", "shared", "--tag", "b")) == 1


def test_a_note_replaces_the_one_with_its_id_or_those_that_it_names(perdure):
    add(perdure, "Lives in Paris.", "Drives a van.", "Has a cat.")

    assert add(perdure, "Lives in Oslo.", "Drives a van.")["added"] == 1
    add(perdure, {"id": "4", "text": "Has a dog.", "replaces": "3"})

    assert texts(perdure) == ["Drives a van.", "Lives in Oslo.", "Has a dog."]
    assert found(perdure, "Paris cat") == []


def test_in_one_file_a_note_replaces_only_those_before_it(perdure):
    add(perdure, "Old.", {"text": "New.", "replaces": ["1", "2", "3"]}, "Later.")

    assert texts(perdure) == ["New.", "Later."]


def test_listing_goes_by_pages(perdure):
    add(perdure, *[f"note {n}" for n in range(250)])
    add(perdure, "one", scope="user:ann")

    first = perdure.json("memory", "list", "--scope", "shared", "--limit", 120)
    rest = perdure.json("memory", "list", "--scope", "shared", "--after", first[-1]["cursor"])

    assert len(first) == 120
    assert [note["text"] for note in first + rest] == [f"note {n}" for n in range(250)]
    scopes = perdure.json("memory", "list")
    assert [(each["scope"], each["notes"]) for each in scopes] == [("shared", 250), ("user:ann", 1)]


def test_markdown_is_cut_at_its_headings(perdure):
    fill(perdure.work, {"docs/guide.md": "\ufeff" + GUIDE.replace("\n", "\r\n")})

    add_paths(perdure, "docs")

    first, backups, upgrades = texts(perdure)
    assert (first, upgrades) == ("Guide\nRead this first.", "Guide > Upgrades\nStop the workers.")
    assert backups.startswith("Guide > Backups\nCopy")
    assert sources(perdure, "night")[0] == "docs/guide.md:7-12"


def test_code_is_cut_between_definitions_and_prose_between_sentences(perdure):
    body = "    total = compute(total)\n" * 6 + "\n" + "    total += 1\n" * 6
    code = "\n\n".join(f"def step_{n}(total):\n{body}" for n in range(12))
    prose = "".join(f"第{n}句话写在这里而且没有任何换行。" for n in range(200))
    fill(perdure.work, {"steps.py": code, "prose.txt": prose})

    add_paths(perdure, "steps.py")
    perdure("memory", "add", "prose.txt", "--scope", "prose")

    assert len(texts(perdure)) > 2
    assert all(text.startswith("def ") for text in texts(perdure))
    assert " ".join(texts(perdure)).split() == code.split()
    pieces = texts(perdure, "prose")
    assert "".join(pieces) == prose
    assert all(text.endswith("。") and len(text.encode()) <= 1000 for text in pieces)


def test_a_folder_is_indexed_again_only_where_it_changed(perdure):
    fill(
        perdure.work, {"d/a.txt": "apples", "d/b.txt": "pears", "d/c.txt": "plums", "d2/e": "figs"}
    )
    add_paths(perdure, "d", "d2")
    fill(perdure.work, {"d/a.txt": "apples", "d/b.txt": "limes"})
    (perdure.work / "d/c.txt").unlink()

    report = add_paths(perdure, "d/")

    assert (report["added"], report["removed"], report["unchanged"]) == (1, 2, 1)
    assert texts(perdure) == ["apples", "figs", "limes"]


def test_an_ignore_file_holds_below_its_own_folder_only(perdure):
    files = {f"{folder}/{name}": folder + name for folder in ["a", "b", "b/c"] for name in "xyz"}
    fill(perdure.work / "d", files | {".gitignore": "x", "b/.gitignore": "y\n!x"})

    add_paths(perdure, "d")

    assert sorted(texts(perdure)) == ["ay", "az", "b/cx", "b/cz", "bx", "bz"]


def test_credentials_links_and_ignored_files_stay_out(perdure):
    key = "-----BEGIN PRIVATE KEY-----\nabc\n"
    files = {
        "ok.txt": "fine",
        ".env": "A=1",
        "prod.env": "A=1",
        "note.txt": key,
        "out/x.txt": "built",
    }
    fill(perdure.work / "d", files | {".gitignore": "out/\n", "image.png": b"\x89PNG\0"})
    (perdure.work / "d/link.txt").symlink_to(perdure.write("private.txt", "outside"))

    left_out = {each["path"] for each in add_paths(perdure, "d")["left_out"]}

    assert texts(perdure) == ["fine"]
    assert left_out == {"d/prod.env", "d/note.txt", "d/image.png", "d/link.txt"}
    assert "credentials" in perdure("memory", "add", "d/.env", "--scope", "s", status=2).err


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"{broken", "one JSON object"),
        (b'{"body": "x"}', "'text'"),
        (b'{"id": "1", "text": "other"}', "earlier line"),
        (b'{"text": "x", "tags": [{}]}', "'tags'"),
        (json.dumps({"text": "x" * 20_000}).encode(), "16384 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_nothing_is_added(perdure, line, reason):
    refused = perdure(
        "memory", "add", "-", "--scope", "shared", stdin=as_lines(["a"]) + line, status=2
    )

    assert "line 2" in refused.err
    assert reason in refused.err
    assert texts(perdure) == []


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["add", "missing.md", "--scope", "s"], "cannot read missing.md"),
        (["add", "-"], "name one with --scope"),
        (["add", "-", "--scope", "two words"], "is not a scope"),
        (["search", "x"], "name one with --scope"),
        (["search", " ", "--scope", "s"], "takes some text"),
        (["forget", "--scope", "s"], "say what to forget"),
        (["forget", "nothing", "--scope", "s"], "no such note"),
        (["embed", "--scope", "s"], "[embedding_model]"),
        ([], "perdure memory --help"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_usage_is_named(perdure, command, complaint):
    assert complaint in perdure("memory", *command, status=2).err


def test_forgetting_leaves_no_record(perdure, services):
    agent = perdure.workflow(embedding_model=services.settings)
    fill(perdure.work, {"docs/guide.md": GUIDE})
    add(perdure, "Walk the dog.", "Call the vet.", options=["--agent", agent])
    add_paths(perdure, "docs", "--agent", agent)
    add(perdure, "Another's.", scope="other", options=["--agent", agent])

    perdure("memory", "forget", "1", "--scope", "shared")
    assert "1" not in found(perdure, "walk the dog", "--agent", agent, "--top", 100)
    perdure("memory", "forget", "2", "--file", "docs", "--scope", "shared")
    perdure("memory", "forget", "--all", "--scope", "other")

    assert list(records(perdure)) == [b"format"]


def test_a_path_that_cannot_be_resolved_forgets_nothing(perdure):
    fill(perdure.work, {"kept.txt": "apples"})
    (perdure.work / "loop").symlink_to("loop")
    add_paths(perdure, "kept.txt")

    perdure("memory", "forget", "--file", "loop", "--scope", "shared", status=2)

    assert texts(perdure) == ["apples"]


def test_a_line_that_a_file_has_lost_is_no_note_any_more(perdure):
    def add_file(*notes, name="faq.jsonl") -> tuple[int, int]:
        fill(perdure.work, {name: as_lines(notes)})
        counts = add_paths(perdure, name)
        return counts["added"], counts["removed"]

    add(perdure, {"id": "piped", "text": "cherries"})
    add_file({"id": "other", "text": "dates"}, name="other.jsonl")
    add_file("apples", "bananas")

    assert add_file("apples") == (0, 1)
    assert (texts(perdure), found(perdure, "bananas")) == (["cherries", "dates", "apples"], [])
    assert add_file() == (0, 1)
    perdure("memory", "forget", "--file", "other.jsonl", "--scope", "shared")
    assert texts(perdure) == ["cherries"]
    perdure("verify")


def test_adding_a_folder_keeps_the_lines_of_a_file_that_is_too_large_for_it(perdure):
    fill(perdure.work, {"docs/large.jsonl": as_lines([{"text": "apples", "x": "x" * 3_000_000}])})
    add_paths(perdure, "docs/large.jsonl")

    add_paths(perdure, "docs")

    assert texts(perdure) == ["apples"]


def test_a_kill_while_adding_loses_and_duplicates_nothing(perdure):
    notes = [f"entry number{n}" for n in range(12_000)]
    file = perdure.write("notes.jsonl", as_lines(notes).decode())
    adding = perdure.spawn("memory", "add", file, "--scope", "shared")
    until(lambda: perdure.json("memory", "list"), "the first notes", interval=0)
    adding.kill()
    adding.finish(None)
    perdure.await_last_writes()
    kept = texts(perdure)

    assert kept == notes[: len(kept)]
    assert add_paths(perdure, file)["added"] == len(notes) - len(kept)
    assert texts(perdure) == notes
    assert found(perdure, "number11999") == ["12000"]
    perdure("verify")


def test_a_folder_writes_little_more_than_one_file_with_its_text(perdure):
    notes = [f"entry number{n} of group{n % 7}" for n in range(500)]
    fill(perdure.work, {f"docs/{n}.txt": text for n, text in enumerate(notes)})
    add(perdure, {"id": "first", "text": "start"})

    def bytes_written(*words) -> int:
        """This process's count takes in that of each child that has ended."""
        before = int(Path("/proc/self/io").read_text().split()[3])
        perdure("memory", *words)
        return int(Path("/proc/self/io").read_text().split()[3]) - before

    file = perdure.write("notes.jsonl", as_lines(notes).decode())
    as_one = bytes_written("add", file, "--scope", "one")

    # So short a file's name and stamp are larger than its text.
    assert bytes_written("add", "docs", "--scope", "shared") < 3 * as_one
    assert sorted(texts(perdure)) == sorted([*notes, "start"])
    assert bytes_written("forget", "--file", "docs", "--scope", "shared") < 3 * as_one
    assert texts(perdure) == ["start"]


def test_many_processes_add_at_once(perdure):
    add(perdure, {"id": "first", "text": "start"})
    files = [perdure.write(f"{n}.txt", f"common word{n}") for n in range(6)]

    for adding in [perdure.spawn("memory", "add", file, "--scope", "shared") for file in files * 2]:
        adding.finish()

    assert len(found(perdure, "common", "--top", 100)) == len(files)
    perdure("verify")


def test_notes_survive_gc_and_go_into_a_backup(perdure):
    add(perdure, "Keep this.")

    perdure("gc")
    perdure("backup", "copy")

    assert found(perdure, "keeping", "--store", "copy") == ["1"]


def test_damage_is_reported_and_can_be_forgotten(perdure):
    add(perdure, "A note that will be damaged.", "A sound note.")
    damage(perdure, b"A note that will be damaged.")

    assert "The scope shared is damaged" in perdure("verify", status=1).out
    assert "checksum" in perdure("memory", "search", "note", "--scope", "shared", status=1).err

    perdure("memory", "forget", "1", "--scope", "shared")
    assert found(perdure, "note") == ["2"]
    perdure("verify")
