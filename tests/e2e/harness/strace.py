"""A fault at an exact moment: strace sends a signal, or fails a system call."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.machine import Machine
from harness.tools import can_run

needs_strace = pytest.mark.skipif(
    not can_run("strace", "-o", "/dev/null", "true"), reason="strace cannot trace here"
)


@contextmanager
def traced(machine: Machine, system_call: str, fault: str = "") -> Iterator[Path]:
    """Yields the file that lists those calls of the machine's last command, in its main thread."""
    binary, trace = machine.binary, machine.home / "trace"
    inject = f"-e inject={system_call}:{fault}" if fault else ""
    command = f'strace -o "{trace}" -e trace={system_call} {inject} "{binary}" "$@"'
    # The search for leaks needs ptrace for itself.
    script = f'#!/bin/sh\nexport ASAN_OPTIONS="$ASAN_OPTIONS:detect_leaks=0"\nexec {command}\n'
    machine.binary = machine.write("traced", script)
    try:
        yield trace
    finally:
        machine.binary = binary
