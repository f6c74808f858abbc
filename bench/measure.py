"""What benchmarks share: figures, and ways to measure the real binary from outside."""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, NamedTuple

MB = 1_000_000
BUILD = Path(__file__).resolve().parents[1] / "build"

# A child's peak memory counts what its parent held when it forked, so a bare interpreter starts the
# binary, and not this process.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    _: KW_ONLY
    limit: float | None = None
    least: float | None = None
    digits: int = 2
    rounds: tuple[float, ...] = ()  # If the value is a median: of these.

    @property
    def missed(self) -> bool:
        too_low = self.least is not None and self.value < self.least
        return too_low or (self.limit is not None and self.value > self.limit)

    def show(self, value: float) -> str:
        return f"{value:,.{self.digits}f}"

    @property
    def spread(self) -> str:
        if len(self.rounds) < 2:
            return "one round" if self.rounds else ""
        return f"{self.show(min(self.rounds))} to {self.show(max(self.rounds))}"

    @property
    def target(self) -> str:
        if self.limit is not None:
            return f"at most {self.limit:g}"
        return "" if self.least is None else f"at least {self.least:g}"


def as_table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """In Markdown, as docs/benchmarks.md has it: a column of names, and then figures."""
    lines = [f"| {' | '.join(cells)} |\n" for cells in [heads, *rows]]
    lines.insert(1, "|---|" + "--:|" * (len(heads) - 1) + "\n")
    return "".join(lines)


class Usage(NamedTuple):
    processor_seconds: float
    heap_bytes: int  # With the stack.
    resident_bytes: int


def processor_seconds(pid: int) -> float:
    """Of one thread. A process's id is that of its main thread."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def all_processor_seconds(pid: int) -> float:
    """Of all of a process's threads, with those that have ended."""
    # The clock that clock_getcpuclockid() gives, which Python lacks. /proc counts only in ticks.
    return time.clock_gettime((~pid << 3) | 2)


def usage_of(pid: int) -> Usage:
    kilobytes = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    heap, resident = (1024 * int(kilobytes[key]) for key in ["RssAnon", "VmRSS"])
    return Usage(processor_seconds(pid), heap, resident)


def bytes_on_disk(folder: Path) -> int:
    """Each file counts with its length or its allocated blocks, whichever is more."""
    files = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return sum(max(file.st_size, file.st_blocks * 512) for file in files)


@dataclass(frozen=True)
class Cost:
    seconds: float
    resident_bytes: int


@dataclass(frozen=True)
class Scope:
    """How much of a benchmark to run. An empty list stands for all."""

    rows: Sequence[str] = ()
    contenders: Sequence[str] = ()
    turns: int = 1000
    rounds: int = 3
    sessions: int = 5000
    seconds: int = 600
    features: Sequence[str] = ()
    interfaces: Sequence[str] = ()


@dataclass(frozen=True)
class Bench:
    """The binary, an empty folder for one benchmark, and the data that the user has named."""

    binary: Path
    folder: Path
    recordings: Path | None = None
    vocabulary: Path | None = None
    conversations: Path | None = None
    model_cache: Path | None = None
    scope: Scope = Scope()

    @property
    def store(self) -> Path:
        return self.folder / "store"

    def run(self, *words: str | Path) -> Cost:
        """Runs a command on the store, from process start to exit."""
        command: list[str | Path] = [self.binary, *words, "--store", self.store]
        launched = subprocess.run(
            [sys.executable, "-I", "-S", "-c", LAUNCHER, *command],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if launched.returncode != 0:
            sys.exit(
                f"bench: perdure {words[0]} exited with {launched.returncode}: {launched.stderr}"
            )
        seconds, resident = launched.stdout.split()
        return Cost(float(seconds), int(resident))

    def report(self, *words: str) -> Any:
        """What a command prints with --json."""
        command: list[str | Path] = [self.binary, *words, "--store", self.store, "--json"]
        return json.loads(subprocess.check_output(command))

    def repeat(self, times: int, *words: str | Path) -> Cost:
        """The median time and the largest memory."""
        costs = [self.run(*words) for _ in range(times)]
        return Cost(
            statistics.median(cost.seconds for cost in costs),
            max(cost.resident_bytes for cost in costs),
        )
