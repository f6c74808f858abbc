"""Tools whose effects a test can count, and a probe for the system's own."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path


def can_run(*command: str) -> bool:
    """Whether the program is installed, and this user may do that with it."""
    if not shutil.which(command[0]):
        return False
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def shell_tool(script: str, **keys) -> dict:
    """The table of a tool that runs `script`."""
    return {"command": ["sh", "-c", script], **keys}


class Marks:
    """A file to which each call of the `mark` tool appends one line."""

    def __init__(self, path: Path):
        self.path = path
        path.touch()

    def tool(self, before: object = ":", after: object = ":", **keys) -> dict:
        """Takes a `name`, and prints "marked" and its arguments. The two scripts may be gates."""
        mark = f'printf "%s %s\\n" "$PERDURE_CALL_ID" "$a" >>{shlex.quote(str(self.path))}'
        script = f'read -r a; {before}; {mark}; {after}; printf "marked %s" "$a"'
        parameters = {"type": "object", "properties": {"name": {"type": "string"}}}
        return shell_tool(script, **{"parameters": parameters} | keys)

    @property
    def check(self) -> list[str]:
        """A `check` command for that tool."""
        found = f'grep -q "^$PERDURE_CALL_ID " {shlex.quote(str(self.path))}'
        return ["sh", "-c", f"{found} || exit 10; printf 'found the mark'"]

    @property
    def lines(self) -> list[list[str]]:
        """The id and the exact arguments of each call that made a mark."""
        return [line.split(" ", 1) for line in self.path.read_text().splitlines()]

    @property
    def ids(self) -> list[str]:
        return [call for call, _ in self.lines]

    @property
    def names(self) -> list[str]:
        return [json.loads(arguments).get("name") for _, arguments in self.lines]
