"""Steps that pay and refund, for the tests of items, retries and undos."""

from harness.tools import Marks


def pay_step(items=None, **keys) -> dict:
    """Calls `mark` with each item as its name, or without `items` once with its own id."""
    step = {"id": "pay", "tool": "mark"} | keys
    name = step["id"] if items is None else "{{item}}"
    return {"arguments": {"name": name}} | ({} if items is None else {"for_each": items}) | step


def undoable_step(items=None, **keys) -> dict:
    """The same, with an undo that calls `unmark` with that name."""
    step = pay_step(items, **keys)
    return {"undo": {"tool": "unmark", "arguments": step["arguments"]}} | step


def only_for(name: str, script: object) -> str:
    """A part of a `Marks.tool` that runs for one name."""
    return f"""case "$a" in *'"{name}"'*) {script};; esac"""


def bank(marks: Marks, refunds: Marks, mark: dict | None = None, unmark: dict | None = None):
    return {
        "mark": marks.tool(**mark or {}),
        "unmark": refunds.tool(**unmark or {}),
        "fail": {"command": ["sh", "-c", "echo it is broken >&2; exit 1"]},
    }
