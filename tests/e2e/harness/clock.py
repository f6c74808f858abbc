"""Sets the wall clock of a machine's processes, also while they run, with libfaketime."""

from pathlib import Path
from unittest import SkipTest

from harness.machine import SANITIZERS, Machine

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)

HOUR = 3600
DAY = 24 * HOUR


class Clock:
    """It starts at the true time. The monotonic clock stays true, as in a real jump."""

    def __init__(self, *machines: Machine):
        if LIBRARY is None or SANITIZERS:
            raise SkipTest("it needs faketime, and a build without sanitizers")
        self.file = machines[0].home / "clock"
        self.offset = 0
        self.jump(0)
        for machine in machines:
            machine.env |= {
                "LD_PRELOAD": str(LIBRARY),
                "FAKETIME_TIMESTAMP_FILE": str(self.file),
                "FAKETIME_NO_CACHE": "1",
                "FAKETIME_DONT_FAKE_MONOTONIC": "1",
                "FAKETIME_FORCE_MONOTONIC_FIX": "0",
                "NO_FAKE_STAT": "1",
            }

    def jump(self, seconds: int):
        self.offset += seconds
        draft = self.file.with_suffix(".new")
        draft.write_text(f"{self.offset:+}\n")
        draft.replace(self.file)
