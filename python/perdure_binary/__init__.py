"""Holds the `perdure` program. It is apart from the client so that the command starts quickly."""

import os
import sys
from pathlib import Path

FOLDER = Path(__file__).parent


class UnusableError(Exception):
    """The program is absent, or may not be run."""


def find() -> Path:
    """The program that PERDURE_BINARY names, or else the one in this package."""
    program = Path(os.environ.get("PERDURE_BINARY") or FOLDER / "perdure").absolute()
    if not (program.is_file() and os.access(program, os.X_OK)):
        raise UnusableError(
            f"cannot start {program}. Install the package with pip, or set PERDURE_BINARY to the "
            "path of a perdure program"
        )
    return program


def main() -> None:
    try:
        program = find()
    except UnusableError as error:
        sys.exit(f"perdure: {error}")
    os.execv(program, [str(program), *sys.argv[1:]])
