"""How tests wait for other processes, with no guesses about time."""

import os
import select
import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PATIENCE = 120  # Seconds. It turns a hang into a failure, and no test waits for it to pass.


def await_readable(source, what: str):
    assert select.select([source], [], [], PATIENCE)[0], f"gave up waiting for {what}"


def await_exit(pid: int):
    with suppress(ProcessLookupError), open(os.pidfd_open(pid)) as process:
        await_readable(process, f"the end of process {pid}")


def until(condition, what: str, interval: float = 0.05):
    """Gives the first true value of `condition`, for what nothing announces."""
    end = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(interval)
    return value


def stat_of(pid: int) -> list[str]:
    """The fields after the process's name: its state, its parent, and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def is_alive(pid: int) -> bool:
    try:
        return stat_of(pid)[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def parent_of(pid: int) -> int:
    return int(stat_of(pid)[1])


def committers() -> Iterator[Path]:
    """The commit threads of the processes that this one has started."""
    for children in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):
            for child in children.read_text().split():
                threads = Path(f"/proc/{child}/task").iterdir()
                yield from (each for each in threads if (each / "comm").read_text() == "commit\n")


def await_commits():
    """A model request, or a call without an effect, starts while its commit is being synced. This
    follows the work from the event loop to the commit thread, for that commit and the one that may
    be ahead of it. A test may be holding one up, so it gives up."""

    def is_at_work(thread: Path, idle_in: str) -> bool:
        with suppress(OSError):
            state = (thread / "stat").read_text().rpartition(") ")[2][0]
            return state in "RD" or (state == "S" and idle_in not in (thread / "wchan").read_text())
        return False

    end = time.monotonic() + 2
    for committer in committers():
        loop = committer.with_name(committer.parents[1].name)
        for thread, idle_in in 2 * [(loop, ""), (committer, "futex")]:
            while is_at_work(thread, idle_in) and time.monotonic() < end:
                time.sleep(0.001)


class Gate:
    """A place where a script or a scripted reply says that it has arrived, and waits for the test.

    In a shell script, f"{gate}" is the command that does so.
    """

    def __init__(self, directory: Path):
        directory.mkdir()
        self.paths = [directory / "arrivals", directory / "passes"]
        for path in self.paths:
            os.mkfifo(path)
        # With both ends open here, nobody blocks in opening one, or reads an end of file.
        self.arrivals, self.passes = (path.open("r+b", buffering=0) for path in self.paths)

    def __str__(self):
        arrivals, passes = (shlex.quote(str(path)) for path in self.paths)
        return f"{{ echo $$ >{arrivals}; read -r _ <{passes}; }}"

    def before(self, reply):
        """A scripted reply that waits at the gate first."""

        def held(request):
            self.hold()
            return reply(request) if callable(reply) else reply

        return held

    def hold(self):
        self.arrivals.write(b"0\n")
        self.passes.read(1)

    def wait(self) -> int:
        """Waits for the next arrival and its commit. Returns its process id, or 0 for a reply."""
        await_readable(self.arrivals, "an arrival at the gate")
        await_commits()
        return int(self.arrivals.readline())

    def open(self):
        """Lets all through, now and later."""
        self.passes.write(b"\n" * 1000)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open()
        self.arrivals.close()
        self.passes.close()
