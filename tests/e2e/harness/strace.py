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
def under_strace(machine: Machine, options: str) -> Iterator[Path]:
    """Yields the file with the trace of the last command that the machine starts meanwhile."""
    binary, trace = machine.binary, machine.home / "trace"
    command = f'strace -o "{trace}" {options} "{binary}" "$@"'
    # The search for leaks needs ptrace for itself.
    script = f'#!/bin/sh\nexport ASAN_OPTIONS="$ASAN_OPTIONS:detect_leaks=0"\nexec {command}\n'
    machine.binary = machine.write("traced", script)
    try:
        yield trace
    finally:
        machine.binary = binary


def traced(machine: Machine, system_call: str, fault: str = ""):
    """The same for one system call, in the command's main thread."""
    inject = f"-e inject={system_call}:{fault}" if fault else ""
    return under_strace(machine, f"-e trace={system_call} {inject}")
