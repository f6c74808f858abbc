"""Files as people save them read as clean ones do, or are refused with their line and the cause."""

import json

import pytest

from harness.memory import add, found, texts
from harness.workspaces import fill

FILES = {
    "agent.toml": '''mcp_servers = "mcp.json"
[model]
provider = "replay"
file = "replies.jsonl"
[role]
file = "role.md"
[answer]
file = "answer.json"
[variables]
firm = """Café
北京"""
''',
    "role.md": "You work for\n{{firm}}.",
    "mcp.json": '{\n"mcpServers": {\n"s": {"disabled": true}\n}\n}\n',
    "answer.json": '{\n"type": "string"\n}\n',
    "replies.jsonl": '{"content": "1"}\n{"content": "\\"Zoë\\""}\n',
    "talk.jsonl": '{"role": "user", "content": "Zoë?"}\n{"role": "assistant", "content": "是"}\n',
    "notes.jsonl": '{"text": "Zoë"}\n{"text": "是"}\n',
    "guide.md": "# Café\nOpens at six.\n## 北京\nCloses\nat ten.\n",
}
RUN = ["run", "agent.toml", "Go.", "--id", "job"]
READERS = {
    "talk.jsonl": ["import", "talk.jsonl", "--id", "talk"],
    "notes.jsonl": ["memory", "add", "notes.jsonl", "--scope", "shared"],
    "guide.md": ["memory", "add", "guide.md", "--scope", "shared"],
}


def padded(text: str) -> str:
    """Space is content in Markdown and in a TOML string."""
    return "\n" * 600 + text.replace("\n", " \t\n\n") if text.startswith("{") else text


WAYS = {
    "clean": str,
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines and trailing space": padded,
    "no final line end": str.rstrip,
}


def said(perdure, session: str) -> list[str]:
    exported = json.loads(perdure("export", session, "--format", "messages", "-o", "-").data)
    return [message["content"] for message in exported["messages"]]


@pytest.mark.parametrize("saved", WAYS.values(), ids=WAYS)
def test_every_kind_of_file_reads_the_same(perdure, saved):
    fill(perdure.work, {name: saved(text) for name, text in FILES.items()})

    assert perdure(*RUN).out == '"Zoë"\n'
    for command in READERS.values():
        perdure(*command)

    assert said(perdure, "job")[0].startswith("You work for\nCafé\n北京.\n\n")
    assert said(perdure, "talk") == ["Zoë?", "是"]
    assert texts(perdure) == ["Zoë", "是", "Café\nOpens at six.", "Café > 北京\nCloses\nat ten."]


@pytest.mark.parametrize("name", FILES)
def test_a_file_in_utf_16_is_named_with_the_encoding_that_it_needs(perdure, name):
    for encoding in ["utf-16", "utf-16-le"]:
        fill(perdure.work, FILES | {name: FILES[name].encode(encoding)})

        refusal = perdure(*READERS.get(name, RUN), status=2).err

        assert name in refusal
        assert "UTF-8" in refusal


SLIPS = [
    ("role.md", "You work for\nCafé.".encode("cp1252"), "role.md:2: not text in UTF-8"),
    ("mcp.json", '{\n  // Ours.\n  "servers" {}\n}', "mcp.json:3: not JSON"),
    ("answer.json", '{\n  // Ours.\n  "type": "string"\n}', "column 3; take out the comment"),
    ("answer.json", '{\n  "type": "string",\n}', "take out the comma"),
    ("replies.jsonl", '```json\n{"content": "1"}\n```', "take out the code fence"),
    ("replies.jsonl", '{"content": {"total": 3}}', 'replies.jsonl:1: its "content" must be'),
    ("notes.jsonl", '[\n{"text": "a"}\n]', "each line must be one JSON object"),
    ("talk.jsonl", '[\n{"role": "user"},\n{"role" "user"}\n]', "talk.jsonl:3: not JSON"),
    ("talk.jsonl", '{"messages": []}\n{"messages": []}', "a file of its own"),
    ("talk.jsonl", '[{"role": "assistant", "content": [{"type": "tool_use"}]}]', "Anthropic"),
]


@pytest.mark.parametrize(("name", "content", "advice"), SLIPS, ids=[slip[2] for slip in SLIPS])
def test_a_slip_is_named_with_the_way_out(perdure, name, content, advice):
    fill(perdure.work, FILES | {name: content})

    assert advice in perdure(*READERS.get(name, RUN), status=2).err


def test_a_carriage_return_among_line_feeds_is_content(perdure, model):
    model.replies("Done.")

    perdure.run(perdure.agent(), "-", stdin=b"Why?\n10%\r90%\n")

    assert model.requests[0].last == "Why?\n10%\r90%"


def test_a_tag_is_found_whatever_its_case_and_its_accents_form(perdure):
    add(perdure, {"text": "Tea.", "tags": ["Cafe\u0301"]}, {"text": "Tea.", "tags": ["cafe"]})

    assert found(perdure, "tea", "--tag", "café") == ["1"]
    assert len(perdure.json("memory", "list", "--scope", "shared", "--tag", "café")) == 1
