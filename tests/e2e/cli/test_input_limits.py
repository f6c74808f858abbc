"""Each input has the limit in docs/reference/limits.md: the most passes, and more is refused."""

import json
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import call
from harness.memory import texts
from harness.stores.lmdb import MIB
from harness.workspaces import fill

MODEL = '[model]\nprovider = "replay"\nfile = "replies.jsonl"\n'
TOOL = '[tools.t]\ncommand = ["true"]\n'
START = "run agent.toml Go. --detach"
ADD = "memory add --scope s"
ASK = {"role": "user", "content": "Hello."}
UNANSWERED = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "t"}}]}


@pytest.fixture(autouse=True)
def _files(perdure):
    fill(perdure.work, {"agent.toml": MODEL, "replies.jsonl": '{"content": "Done."}\n'})


def many(pattern: str, count: int, between: str = "") -> str:
    """`pattern` with each number below `count` for its #."""
    return between.join(pattern.replace("#", str(number)) for number in range(count))


def agent(text: str, files: dict | None = None) -> tuple:
    return START, {"agent.toml": text} | (files or {})


def servers(text: str) -> tuple:
    return agent('mcp_servers = "m.json"\n' + MODEL, {"m.json": text})


def transcript(document) -> tuple:
    return "import t.json", {"t.json": json.dumps(document)}


def note(**keys) -> tuple:
    return f"{ADD} n.jsonl", {"n.jsonl": json.dumps({"text": "a"} | keys)}


def nested(depth: int):
    return [nested(depth - 1)] if depth else 0


@dataclass
class Limit:
    most: int
    refusal: str
    of_size: Callable[[int], tuple]  # The command, and the files that it reads.


LIMITS = {
    "agent file": Limit(4 * MIB, "4194304 bytes", lambda n: agent((MODEL + "#").ljust(n))),
    "TOML nesting": Limit(
        50, "at most 50 deep", lambda n: agent(f"{MODEL}[variables]\nv = {nested(n - 2)}")
    ),
    "dotted key": Limit(
        50, "at most 50 deep", lambda n: agent(f"variables{'.v' * (n - 1)} = 1\n{MODEL}")
    ),
    "table": Limit(
        1000, "1000 entries", lambda n: agent(MODEL + "[variables]\n" + many("v# = 1\n", n))
    ),
    "list": Limit(
        1000,
        "1000 entries",
        lambda n: agent(MODEL + "[tools.t]\ncommand = [" + '"true",' * n + "]"),
    ),
    "steps": Limit(
        1000,
        "1000 entries",
        lambda n: agent(MODEL + TOOL + many('[[steps]]\nid = "#"\ntool = "t"\n', n)),
    ),
    "step id": Limit(200, "200 bytes", lambda n: agent(f'{MODEL}[[steps]]\nid = "{"s" * n}"')),
    "tools": Limit(
        1000,
        "1000 entries",
        lambda n: agent(
            "runtime_tools = []\n" + MODEL + many('[tools.t#]\ncommand = ["true"]\n', n)
        ),
    ),
    "tool name": Limit(64, "1 to 64", lambda n: agent(MODEL + TOOL.replace(".t", "." + "t" * n))),
    "subagents": Limit(
        64,
        "64 subagents",
        lambda n: agent(
            MODEL + many('[tools.t#]\nagent = "child.toml"\n', n), {"child.toml": MODEL}
        ),
    ),
    "file of servers": Limit(4 * MIB, "4194304", lambda n: servers('{"servers": {}}'.ljust(n))),
    "servers in a file": Limit(
        200,
        "200 servers",
        lambda n: servers(json.dumps({"servers": {i: {"command": "true"} for i in range(n)}})),
    ),
    "servers in tables": Limit(
        200, "200 servers", lambda n: agent(MODEL + many('[mcp.s#]\ncommand = "true"\n', n))
    ),
    "a server's env": Limit(
        100,
        "100 entries",
        lambda n: agent(MODEL + '[mcp.s]\ncommand = "true"\n' + many('env.V# = "1"\n', n)),
    ),
    "session id": Limit(128, "1 to 128", lambda n: (f"{START} --id {'i' * n}", {})),
    "variables": Limit(1000, "1000 variables", lambda n: (START + many(" --var=v#=1", n), {})),
    "variable name": Limit(64, "up to 64", lambda n: (f"{START} --var {'v' * n}=1", {})),
    "pins": Limit(16_000, "16000 bytes", lambda n: (f"{START} --pin a --pin {'p' * (n - 1)}", {})),
    "JSON nesting": Limit(100, "too deep", lambda n: transcript([ASK | {"x": nested(n - 2)}])),
    "a transcript's tools": Limit(
        1000,
        "1000 tools",
        lambda n: transcript(
            {"messages": [ASK], "tools": [{"function": {"name": f"t{i}"}} for i in range(n)]}
        ),
    ),
    "unanswered calls": Limit(1000, "1000 calls", lambda n: transcript([ASK, UNANSWERED] * n)),
    "calls in a reply": Limit(
        128,
        "128 calls",
        lambda n: transcript([ASK, UNANSWERED | {"tool_calls": UNANSWERED["tool_calls"] * n}]),
    ),
    "note": Limit(16_384, "16384 bytes", lambda n: note(text="a" * n)),
    "note id": Limit(1000, "1000 bytes", lambda n: note(id="a" * n)),
    "tags": Limit(16, "16 tags", lambda n: note(tags=list(range(n)))),
    "tag": Limit(64, "64 bytes", lambda n: note(tags="t" * n)),
    "replaces": Limit(1000, "1000 entries", lambda n: note(replaces=list(range(n)))),
    "document": Limit(2 * MIB, "2097152 bytes", lambda n: (f"{ADD} d.md", {"d.md": "a".ljust(n)})),
    "scope": Limit(200, "200 bytes", lambda n: (f"memory list --scope {'s' * n}", {})),
    "scopes": Limit(1000, "1000 scopes", lambda n: ("memory search a" + many(" --scope=#", n), {})),
    "notes found": Limit(1000, "1000", lambda n: (f"memory search a --scope s --top {n}", {})),
}


@pytest.mark.parametrize("limit", LIMITS.values(), ids=LIMITS)
def test_the_most_is_taken_and_one_more_is_refused(perdure, limit):
    def attempt(size, status):
        command, files = limit.of_size(size)
        fill(perdure.work, files)
        return perdure(*command.split(), status=status)

    assert limit.refusal in attempt(limit.most + 1, status=2).err
    assert perdure.json("list") == perdure.json("memory", "list") == []
    attempt(limit.most, status=0)


DEEP_KEYS = "a = [\n" + ("{" + "a." * 4000 + "a = [\n") * 120 + "]}" * 120 + "]"
LONG_VALUE = f'[variables]\nv = "{"x" * MIB}"\n[role]\ntemplate = "{"{{v}}" * 100_000}"'

# Standard input is /dev/zero, and nothing writes to the pipe.
FAR_BEYOND = {
    "endless agent file": (("run /dev/zero Go.", {}), "4194304 bytes"),
    "endless task": (("run agent.toml -", {}), "16777216 bytes"),
    "endless line": (("chat agent.toml", {}), "16 MiB"),
    "endless query": (("memory search - --scope s", {}), "16 MiB"),
    "endless image": ((f"{START} --image /dev/zero", {}), "3932160 bytes"),
    "endless import": (("import -", {}), "neither a bundle nor a transcript"),
    "endless document": ((f"{ADD} /dev/zero", {}), "not a file or a folder"),
    "folder as agent file": (("run . Go.", {}), "Is a directory"),
    "pipe as role": (agent(MODEL + '[role]\nfile = "pipe"'), "not a regular file"),
    "pipe as script": (agent(MODEL + '[tools.t]\ncommand = ["./pipe"]'), "not a regular file"),
    "pipe as tokenizer": (agent(MODEL + 'tokenizer = "pipe"'), "not a regular file"),
    "pipe as subagent": (agent(MODEL + '[tools.t]\nagent = "pipe"'), "not a regular file"),
    "pipe as servers": (agent('mcp_servers = "pipe"\n' + MODEL), "not a regular file"),
    "empty tokenizer": (
        ("run agent.toml Go.", {"agent.toml": MODEL + 'tokenizer = "t"', "t": ""}),
        "no token",
    ),
    "large role": (agent(MODEL + '[role]\nfile = "r"', {"r": b" " * 32 * MIB}), "32 MiB in all"),
    "deep keys in deep values": (agent(DEEP_KEYS), "at most 50 deep"),
    "a long value many times": (agent(MODEL + LONG_VALUE), "64 MiB"),
    "many JSON values": (("import t", {"t": "[" + "0," * 8_000_000 + "0]"}), "8000000 values"),
    "long conversation": (
        ("tune ./t", {"t": json.dumps([ASK, {"role": "assistant", "content": "a"}] * 10_001)}),
        "10000 turns",
    ),
}


@pytest.mark.parametrize(("case", "refusal"), FAR_BEYOND.values(), ids=FAR_BEYOND)
def test_what_could_exhaust_the_machine_is_refused(perdure, case, refusal):
    command, files = case
    fill(perdure.work, files)
    os.mkfifo(perdure.work / "pipe")

    with Path("/dev/zero").open("rb") as zeros:
        assert refusal in perdure.spawn(*command.split(), stdin=zeros).finish(2).err


def test_an_endless_transcript_on_a_pipe_does_not_fill_the_disk(perdure):
    with subprocess.Popen(["yes", "{}"], stdout=subprocess.PIPE) as source:
        assert "268435456 bytes" in perdure.spawn("import", "-", stdin=source.stdout).finish(2).err


def test_dots_in_strings_and_comments_are_no_nesting(perdure, model):
    dots = "." * 6000
    values = [f'"\\"{dots}"', f"'{dots}\\'", f'"""\n"{dots}""""', f"'''{dots}''\n'''"]
    lines = "".join(f"v{n} = {value} # it's \"{dots}\n" for n, value in enumerate(values))
    text = perdure.agent(role={"template": "{{v0}}|{{v1}}|{{v2}}|{{v3}}"}).read_text()
    model.replies("Done.")

    perdure.run(perdure.write("agent.toml", f"{text}[variables]\n{lines}"), "Go.")

    assert model.requests[0].messages[0]["content"] == f'"{dots}|{dots}\\|"{dots}"|{dots}\'\'\n'


def test_a_call_beyond_a_limit_is_refused_to_the_model_and_the_run_goes_on(perdure, model):
    steps = [{"id": str(n), "goal": "g"} for n in range(1001)]
    needy = steps[1] | {"needs": ["0"] * 1001}
    refusals = {
        "1000 open steps": call("plan_steps", steps=steps),
        "1000 others": call("plan_steps", steps=[steps[0], needy]),
        "1000 variables": call("set_variables", variables={f"v{n}": 1 for n in range(1001)}),
        "16000 bytes": call("pin", text="p" * 16_001),
        "4096 bytes": call("read_file", path="a/" * 2049),
        "1000 bytes": call("list_files", glob="*" * 1001),
        "33554432 bytes": call("read_file", path="large"),
    }
    with (perdure.work / "large").open("wb") as large:
        large.truncate(32 * MIB + 1)
    model.replies(*refusals.values(), "Done.")
    keys = {"builtin": ["read_file", "list_files"], "model": {"context_window": 1_000_000}}

    perdure.run(perdure.agent(**keys), "Go.")

    for refusal, request in zip(refusals, model.requests[1:], strict=True):
        assert refusal in request.results[-1]


@pytest.mark.parametrize(
    "rules", [b"private\n".ljust(MIB + 1), "private\n".encode("utf-16")], ids=["large", "UTF-16"]
)
def test_a_folder_whose_ignore_file_cannot_be_used_is_left_out(perdure, rules):
    fill(perdure.work / "d", {"sub/.gitignore": rules, "sub/private": "No.", "public": "Yes."})

    added = perdure.json("memory", "add", "d", "--scope", "shared")
    perdure.run("agent.toml", "Go.", "--workspace", "d")

    [recorded] = perdure.events("files_recorded")
    assert [entry["path"] for entry in recorded["changed"]] == ["public", "sub"]
    assert texts(perdure) == ["Yes."]
    for [left_out] in added["left_out"], recorded["left_out"]:
        assert left_out["path"].endswith("sub/")
        assert ".gitignore" in left_out["reason"]
