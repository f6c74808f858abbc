"""What this user's processes on this machine know of each other's attempts at calls.

They share one file of a fixed size. A lock on one of its bytes, chosen by the call's id, keeps a
check from running beside an attempt, and is free as soon as its holder dies. The file's two tables
note the latest attempts and reservations. A later note may take an earlier one's place.
"""

import fcntl
import functools
import hashlib
import mmap
import os
import struct
import threading
import time
from collections import OrderedDict
from pathlib import Path
from typing import Self

from perdure.folders import state_folder

SLOTS = 1 << 15
ATTEMPT = struct.Struct("Qd?7x")  # The call, when it began, and whether it left a request open.
RESERVATION = struct.Struct("Q8s")  # The call, and the only run that may attempt it.
FILE_BYTES = SLOTS * (ATTEMPT.size + RESERVATION.size)

MOST_SUCCESSES = 1024
MOST_CHARACTERS = 16 << 20


class Attempts:
    """Any thread may use it. It is never closed, since that would free all the process's locks."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        os.posix_fallocate(self._file, 0, FILE_BYTES)  # A full disk is an error now, not a signal.
        self.notes = mmap.mmap(self._file, FILE_BYTES)
        self._forget_holds()
        os.register_at_fork(after_in_child=self._forget_holds)

    def _forget_holds(self) -> None:
        self._mutex = threading.Lock()
        self._holds: dict[int, int] = {}  # The system does not tell a process's threads apart.

    @staticmethod
    def here() -> "Attempts":
        with _opening:
            return _attempts_in((state_folder("calls") / "attempts").resolve())

    def try_to_hold(self, call: str) -> "Hold | None":
        number = int.from_bytes(hashlib.blake2b(call.encode(), digest_size=8).digest()) >> 2
        with self._mutex:
            if number in self._holds:
                return None
            try:
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
            except (BlockingIOError, PermissionError):
                return None
            self._holds[number] = 1
        return Hold(self, number)

    def count(self, number: int, change: int) -> None:
        with self._mutex:
            self._holds[number] = self._holds.get(number, 1) + change
            if self._holds[number] == 0:
                del self._holds[number]
                fcntl.lockf(self._file, fcntl.LOCK_UN, 1, number)


_opening = threading.Lock()
_attempts_in = functools.cache(Attempts)


class Hold:
    """The lock of one call, and its notes."""

    def __init__(self, attempts: Attempts, number: int) -> None:
        self._attempts = attempts
        self._notes = attempts.notes
        self._number = number
        self._attempt_at = number % SLOTS * ATTEMPT.size
        self._reservation_at = SLOTS * ATTEMPT.size + number % SLOTS * RESERVATION.size

    def share(self) -> Self:
        """The lock is free once it has been released one more time."""
        self._attempts.count(self._number, 1)
        return self

    def release(self) -> None:
        self._attempts.count(self._number, -1)

    def note_attempt(self) -> None:
        ATTEMPT.pack_into(self._notes, self._attempt_at, self._number, time.time(), False)

    def note_loss(self) -> None:
        """The function has left a request on its way, which may yet arrive."""
        ATTEMPT.pack_into(self._notes, self._attempt_at, self._number, time.time(), True)

    def last_attempt(self) -> tuple[float, bool] | None:
        """Its age in seconds, and whether it left a request open. Nothing if there is no note."""
        number, began, was_lost = ATTEMPT.unpack_from(self._notes, self._attempt_at)
        return (time.time() - began, was_lost) if number == self._number else None

    def reserve_for(self, run: bytes) -> None:
        """Once a run has said that the call did not happen, no earlier run may make it happen."""
        RESERVATION.pack_into(self._notes, self._reservation_at, self._number, run)
        if self.last_attempt():  # The next may be another machine's.
            ATTEMPT.pack_into(self._notes, self._attempt_at, 0, 0, False)

    def admits(self, run: bytes) -> bool:
        number, reserved = RESERVATION.unpack_from(self._notes, self._reservation_at)
        return number != self._number or bool(reserved == run)


class Successes:
    """The latest outputs by session and call, for when a report came too late or was lost.

    Any thread may use it.
    """

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._outputs: OrderedDict[tuple[str, str], str] = OrderedDict()
        self._characters = 0

    def keep(self, session: str, call: str, output: str) -> None:
        with self._mutex:
            self._characters += len(output) - len(self._outputs.pop((session, call), ""))
            self._outputs[session, call] = output
            while len(self._outputs) > MOST_SUCCESSES or self._characters > MOST_CHARACTERS:
                self._characters -= len(self._outputs.popitem(last=False)[1])

    def find(self, session: str, call: str) -> str | None:
        return self._outputs.get((session, call))
