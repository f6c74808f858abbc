"""Gates inside Perdure itself: locks that one of its threads has to wait for."""

import ctypes
import ctypes.util
import fcntl
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.gate import committers, until


@contextmanager
def held_file(path: Path) -> Iterator[Callable[[], object]]:
    """Whoever opens the file waits for its lease. Yields a function that waits until one does."""
    with path.open("r+b") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # Unlike SIGIO, it is ignored.
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lambda: until(
            lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK, f"a reader of {path}"
        )


def awaits_other_process(thread: Path) -> bool:
    """Whether it is in futex() without FUTEX_PRIVATE_FLAG, as for a mutex in shared memory."""
    call = (thread / "syscall").read_text().split()
    return len(call) > 3 and "futex" in (thread / "wchan").read_text() and call[2] == "0x0"


def await_write(pid: int):
    """Waits until a thread of the process wants the transaction that held_commits() has."""
    threads = Path(f"/proc/{pid}/task")
    until(lambda: any(map(awaits_other_process, threads.iterdir())), "a write", 0.01)


@contextmanager
def held_commits(store: Path) -> Iterator[Callable[[], object]]:
    """Keeps a write transaction of LMDB open. Yields a function that waits until a commit waits."""
    lmdb = ctypes.CDLL(ctypes.util.find_library("lmdb"))
    environment, transaction = ctypes.c_void_p(), ctypes.c_void_p()
    assert lmdb.mdb_env_create(ctypes.byref(environment)) == 0
    try:
        assert lmdb.mdb_env_open(environment, bytes(store), 0, 0o600) == 0
        assert lmdb.mdb_txn_begin(environment, None, 0, ctypes.byref(transaction)) == 0
        yield lambda: until(lambda: any(map(awaits_other_process, committers())), "a commit", 0.01)
    finally:
        lmdb.mdb_txn_abort(transaction)
        lmdb.mdb_env_close(environment)
