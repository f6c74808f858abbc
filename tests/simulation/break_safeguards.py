"""Shows that the simulation can fail: breaks one safeguard at a time, and expects it to be caught.

Each change is made to a copy of one source file, which is compiled and linked into a copy of
perdure_simulation. Neither the tree nor the build is touched.

Usage: break_safeguards.py [NAME...]
"""

import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "release"
MOST_SEEDS = 3000  # As many as ctest plays.
SEEDS_AT_ONCE = 100


class Sabotage(NamedTuple):
    source: str
    intact: str
    broken: str
    complaint: str  # A pattern for what the simulation has to say.


SABOTAGES = {
    "effect-before-commit": Sabotage(
        "runtime/loop/driver.cpp",
        "    decide_all();\n",
        "    decide_all();\n"
        "    if (!due_.empty() && std::holds_alternative<RunCall>(due_[0])) act();\n",
        "1. each attempt is durable before it starts",
    ),
    "rerun-unchecked": Sabotage(
        "runtime/loop/calls.cpp",
        "in_doubt && (effect == Effect::once || exhausted)",
        "in_doubt && exhausted",
        "1. a `once` call acts at most once",
    ),
    "retry-despite-doubt": Sabotage(
        "runtime/loop/calls.cpp",
        "unknown.since > call.approved_at &&",
        "false &&",
        "1. only a person who knows of the doubt",
    ),
    "cut-stream-accepted": Sabotage(
        "runtime/models/remote_model.cpp",
        "(reception_.garbled || !whole)",
        "false",
        "2. a reply is stored whole",
    ),
    "fold-drops-pins": Sabotage(
        "runtime/context/folds.cpp",
        "gathered{describe_pins(session.pins),",
        'gathered{"",',
        "2. every request carries each pin",
    ),
    "fold-parts-call-from-result": Sabotage(
        "state/apply.cpp",
        "s.last_user_message + 1, end - 1}",
        "s.last_user_message + 1, end}",
        r"bug: \S*prompt.cpp",
    ),
    "empty-reply-sent-back": Sabotage(
        "runtime/context/prompt.cpp",
        "reply.calls.empty() && trim(reply.text).empty()",
        "false",
        "3. a request is valid",
    ),
    "move-does-not-bar": Sabotage(
        "state/apply.cpp",
        "s.moved = true;",
        "",
        "4. once the bundle of a move exists, the source is barred",
    ),
    "stale-owner-not-fenced": Sabotage(
        "checkpoints/keyed/store.cpp",
        "head.epoch > owner.epoch || head.seq != commit.expected",
        "false",
        "4. a stale owner commits nothing",
    ),
    "files-stay-behind": Sabotage(
        "runtime/service/transfer/bundle_import.cpp",
        "files->restore(*place.store);",
        "create_workspace(workspace);",
        "5. the log has the files of the workspace",
    ),
    "secret-in-reply-kept": Sabotage(
        "runtime/loop/replies.cpp",
        "reply.text = redact(secrets, reply.text);",
        "",
        "5. no secret is stored",
    ),
}


def build_commands() -> list[list[str]]:
    """The words of each command that builds the simulation; the last one links it."""
    subprocess.run(["ninja", "--quiet", "perdure_simulation"], cwd=BUILD, check=True)
    listing = subprocess.check_output(["ninja", "-t", "commands", "perdure_simulation"], cwd=BUILD)
    return [shlex.split(line) for line in listing.decode().splitlines()]


def build_broken(sabotage: Sabotage, commands: list[list[str]], scratch: Path) -> Path:
    source = ROOT / sabotage.source
    text = source.read_text()
    if text.count(sabotage.intact) != 1:
        sys.exit(f"{sabotage.source} no longer holds exactly one {sabotage.intact!r}")
    copy, compiled, program = scratch / source.name, scratch / "broken.o", scratch / "simulation"
    copy.write_text(text.replace(sabotage.intact, sabotage.broken))

    compiling = next(words for words in commands if words[-1] == str(source))
    flags = compiling[: compiling.index("-MD")]
    subprocess.run([*flags, "-O0", "-w", "-c", copy, "-o", compiled], cwd=BUILD, check=True)

    # The linker takes an object that it is given before the one in a library.
    linking = [word for word in commands[-1] if word not in (":", "&&")]
    output = linking.index("-o")
    linking[output + 1 : output + 2] = [str(program), str(compiled)]
    subprocess.run(linking, cwd=BUILD, check=True)
    return program


def first_catch(program: Path, complaint: str) -> str | None:
    for first in range(1, MOST_SEEDS, SEEDS_AT_ONCE):
        output = subprocess.run(
            [program, "--first", str(first), "--count", str(SEEDS_AT_ONCE)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        ).stdout
        if found := re.search(rf"({complaint}.*)\nSeed (\d+) failed", output):
            return f"seed {found[2]}: {found[1]}"
    return None


def main() -> int:
    names = sys.argv[1:] or list(SABOTAGES)
    if not SABOTAGES.keys() >= set(names):
        sys.exit(f"{__doc__}\nThe names are: {', '.join(SABOTAGES)}")
    commands = build_commands()
    missed = 0
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            program = build_broken(SABOTAGES[name], commands, Path(scratch))
            catch = first_catch(program, SABOTAGES[name].complaint)
        print(f"{name}: {'caught by ' + catch if catch else 'NOT CAUGHT'}", flush=True)
        missed += catch is None
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
