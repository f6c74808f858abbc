"""What the replay provider says, for benchmarks that need no server as their model."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Reply = dict[str, Any]

REPLIES = "replies.jsonl"


def calling(tool: str, **arguments: str | int) -> Reply:
    return {"tool_calls": [{"function": {"name": tool, "arguments": arguments}}]}


def saying(text: str) -> Reply:
    return {"content": text}


def write_replies(folder: Path, replies: Iterable[Reply]) -> None:
    """`folder` is that of the agent file, which names REPLIES."""
    (folder / REPLIES).write_text("".join(json.dumps(reply) + "\n" for reply in replies))
