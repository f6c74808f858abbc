"""Threads for plain functions, which are used again.

The standard pool does not fit. It is bounded, and functions may wait for each other; and it joins
its threads at exit, so that a function that hangs would keep the process from ending.
"""

import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

IDLE_SECONDS = 30

Work = Callable[[], object]

_idle: list[SimpleQueue[Work]] = []  # Each is a thread's. The latest is last, and is taken first.

os.register_at_fork(after_in_child=_idle.clear)


def start(work: Work) -> None:
    """`work` must not raise. It never waits for a thread."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], name="perdure-tool", daemon=True).start()
    inbox.put(work)


def _serve(inbox: SimpleQueue[Work]) -> None:
    while True:
        try:
            inbox.get(timeout=IDLE_SECONDS)()
        except Empty:
            try:
                _idle.remove(inbox)
            except ValueError:  # It has just been taken.
                continue
            return
        _idle.append(inbox)
