"""Shows that the simulation can fail: breaks one safeguard at a time, and expects it to be caught.

Copies of the source files get a switch around each safeguard of safeguards.py, and are linked into
one copy of perdure_simulation. The variable BROKEN says which switch is thrown. The tree and the
build's own programs are not touched.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from safeguards import SABOTAGES, Sabotage

ROOT = Path(__file__).resolve().parents[2]
LAST_SEED = 3600  # As ctest plays.

SWITCH = """#include <cstdlib>
#include <string_view>
static bool is_broken(std::string_view name) {
  static const char* const chosen = std::getenv("BROKEN");
  return chosen != nullptr && name == chosen;
}
"""


def with_switches(source: str) -> str:
    text = (ROOT / source).read_text()
    for name, (file, intact, broken, _, _, follows) in SABOTAGES.items():
        if file != source:
            continue
        # The formatter may have broken the line anywhere.
        pattern = f"(?<={re.escape(follows)})" + r"\s+".join(map(re.escape, intact.split()))
        if intact.endswith(";"):
            switch = f'if (is_broken("{name}")) {{ {broken} }} else {{ {intact} }}'
        else:
            switch = f'(is_broken("{name}") ? ({broken}) : ({intact}))'
        text, count = re.subn(pattern, switch.replace("\\", r"\\"), text)
        if count != 1:
            sys.exit(f"{name}: {source} no longer holds exactly one {intact!r}")
    return text


def sources_of(unit: Path) -> list[Path]:
    """What one run of the compiler reads: in a unity build, all the files of a folder."""
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]


def build_breakable(build: Path, sources: set[str], pool: ThreadPoolExecutor) -> Path:
    listing = subprocess.check_output(["ninja", "-t", "commands", "perdure_simulation"], cwd=build)
    commands = [shlex.split(line) for line in listing.decode().splitlines()]
    scratch = build / "breakable"
    copies = {ROOT / source: scratch / source for source in sources}

    def compile_copy(number: int, command: list[str]) -> str:
        includes = (
            f'#include "{copies.get(file, file)}"\n' for file in sources_of(Path(command[-1]))
        )
        unit = scratch / f"{number}.cpp"
        unit.write_text(SWITCH + "".join(includes))
        flags = command[: command.index("-MD")]
        subprocess.run([*flags, "-O0", "-w", "-c", unit, "-o", f"{unit}.o"], cwd=build, check=True)
        return f"{unit}.o"

    for source in sources:
        (scratch / source).parent.mkdir(parents=True, exist_ok=True)
        (scratch / source).write_text(with_switches(source))
    changed = [
        words
        for words in commands
        if "-MD" in words and copies.keys() & sources_of(Path(words[-1]))
    ]
    objects = list(pool.map(compile_copy, range(len(changed)), changed))

    # The linker takes an object that it is given before the one in a library. They come after the
    # simulation's own, whose seams have to prevail.
    linking = [word for word in commands[-1] if word not in (":", "&&")]
    output = linking.index("-o")
    program = scratch / "simulation"
    linking[output + 1 : output + 2] = [str(program), *objects]
    subprocess.run(linking, cwd=build, check=True)
    return program


def first_catch(program: Path, name: str, sabotage: Sabotage) -> str | None:
    first = 1
    while first <= LAST_SEED:
        seeds = ["--first", str(first), "--count", str(LAST_SEED + 1 - first)]
        output = subprocess.run(
            [program, *seeds, "--kind", sabotage.kind, "--stop"],
            env=os.environ | {"BROKEN": name},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        ).stdout.decode(errors="replace")
        failure = re.search(r"(.*)\nSeed (\d+) failed", output)
        if not failure:
            break
        if re.search(sabotage.complaint, failure[1]):
            return f"seed {failure[2]}: {failure[1].removeprefix('This does not hold: ')[:100]}"
        first = int(failure[2]) + 1
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "release")
    parser.add_argument("names", nargs="*", metavar="NAME")
    options = parser.parse_args()
    names = options.names or list(SABOTAGES)
    if not SABOTAGES.keys() >= set(names):
        parser.error(f"the names are: {', '.join(SABOTAGES)}")

    missed = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sources = {SABOTAGES[name].source for name in names}
        program = build_breakable(options.build.resolve(), sources, pool)
        catches = pool.map(lambda name: first_catch(program, name, SABOTAGES[name]), names)
        for name, catch in zip(names, catches, strict=True):
            print(f"{name}: {'caught by ' + catch if catch else 'NOT CAUGHT'}", flush=True)
            missed += catch is None
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
