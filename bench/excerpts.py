"""Results for a tool to return: distinct pieces of real source code, and an agent to read them."""

import random
import sys
import sysconfig
from pathlib import Path
from typing import Any

from replay_file import REPLIES, calling, saying, write_replies

RESULT_BYTES = 2048
SEED = 1
TASK = "Read every file."
ROLE = "You review source code."
ANSWER = "I have read them all."
READ_TOOL = {
    "name": "read_file",
    "description": "Read a file.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
}


def source_excerpts(count: int) -> list[bytes]:
    """Code that every machine with Python has, drawn from all over its library."""
    library = Path(sysconfig.get_path("stdlib"))
    # Third-party packages and tests vary by machine, and the codecs' tables compress too well.
    left_out = {"site-packages", "dist-packages", "test", "tests", "idle_test", "encodings"}
    files = library.rglob("*.py")
    sources = [f.read_bytes() for f in files if left_out.isdisjoint(f.relative_to(library).parts)]
    stride = RESULT_BYTES
    while True:
        excerpts = {
            source[end - RESULT_BYTES : end]
            for source in sources
            for end in range(RESULT_BYTES, len(source) + 1, stride)
        }
        usable = sorted(filter(bytes.isascii, excerpts))
        if len(usable) >= count:
            return random.Random(SEED).sample(usable, count)
        stride //= 2  # The library has only some thousands that do not overlap.


def excerpt_path(number: int) -> str:
    return f"files/excerpt-{number}.py"


def write_excerpts(folder: Path, results: list[bytes]) -> None:
    (folder / "files").mkdir(parents=True)
    for number, result in enumerate(results):
        (folder / excerpt_path(number)).write_bytes(result)


def write_agent(folder: Path, results: list[bytes], mode: str) -> Path:
    """It reads each result from a file, and answers. It has to be run in `folder`."""
    write_excerpts(folder, results)
    reads = [calling("read_file", path=excerpt_path(number)) for number in range(len(results))]
    write_replies(folder, [*reads, saying(ANSWER)])
    agent = folder / "agent.toml"
    # No workspace is named, or the store would hold the payload a second time, as files.
    agent.write_text(f"""
builtin = ["read_file"]
share_workspace = true
model = {{ provider = "replay", file = "{REPLIES}" }}
role = {{ template = "{ROLE}" }}
limits = {{ turns = {len(results) + 1} }}
context = {{ mode = "{mode}" }}
""")
    return agent


def require_results(log: list[Any], results: list[bytes]) -> None:
    """That agent ends as done even if every read fails. `log` is from `perdure log --json`."""
    events = [entry["event"] for entry in log]
    stored = [event["output"].encode() for event in events if event["type"] == "call_finished"]
    if stored != results:
        sys.exit("bench: the store does not hold the results")
