"""A lock for each call id, which keeps a check from racing an attempt on this machine.

It is a file, held with flock, so it is free as soon as its holder dies. The file also notes what
was last done under it.
"""

import fcntl
import json
import os
import time
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from perdure.folders import state_folder


class CallLock:
    def __init__(self, path: Path, descriptor: int) -> None:
        self._path = path
        self._descriptor = descriptor

    @classmethod
    def try_to_take(cls, call: str) -> Self | None:
        path = state_folder("calls") / f"{quote(call, safe='')}.lock"
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(descriptor).st_nlink > 0:  # Its last holder may just have removed it.
                return cls(path, os.dup(descriptor))
        except BlockingIOError:
            pass
        finally:
            os.close(descriptor)
        return None

    def share(self) -> Self:
        """A second hold. The lock is free once all are released."""
        return type(self)(self._path, os.dup(self._descriptor))

    def release(self) -> None:
        os.close(self._descriptor)

    def _read(self) -> dict[str, Any]:
        try:
            return dict(json.loads(os.pread(self._descriptor, 1024, 0)))
        except ValueError:
            return {}

    def _write(self, notes: dict[str, Any]) -> None:
        # One write of one size, so that a crash leaves the old notes or the new.
        os.pwrite(self._descriptor, json.dumps(notes).encode().ljust(256), 0)

    def note_attempt(self) -> None:
        self._write(self._read() | {"attempted": time.time(), "lost": False})

    def note_loss(self) -> None:
        """The function has left a request on its way, which may yet arrive."""
        self._write(self._read() | {"lost": True})

    def was_lost(self) -> bool:
        return bool(self._read().get("lost"))

    def attempt_age(self) -> float | None:
        """Seconds since the last attempt here began, if there was one."""
        attempted = self._read().get("attempted")
        return None if attempted is None else time.time() - attempted

    def reserve_for(self, run: str) -> None:
        """Once a run has said that the call did not happen, no earlier run may make it happen."""
        self._write({"reserved": run})

    def admits(self, run: str) -> bool:
        return bool(self._read().get("reserved", run) == run)

    def remove(self) -> None:
        """For a call that is over. A reservation stays, as an earlier run may yet wake up."""
        if "reserved" not in self._read():
            self._path.unlink(missing_ok=True)
