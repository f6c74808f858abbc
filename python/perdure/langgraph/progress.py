"""What the checkpointer tells the middleware about one `durable` block.

LangGraph starts a step while the checkpoint before it is still being stored. If that one were lost,
the step's tasks would have other ids after the crash, and their calls would not be recognised.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from langgraph.checkpoint.serde.base import SerializerProtocol

from perdure.outside import Program


class Progress:
    """Any thread may use it."""

    def __init__(self, serde: SerializerProtocol) -> None:
        self.serde = serde
        self.replies: Counter[str] = Counter()  # How many each task has had.
        self._changed = threading.Condition()
        self._stored: dict[str, set[str]] = {}  # The ids in each namespace that the graph has read.
        self._failure: BaseException | None = None

    def note(self, namespace: str, *checkpoints: str) -> None:
        with self._changed:
            self._stored.setdefault(namespace, set()).update(checkpoints)
            self._changed.notify_all()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """After a write has failed, the checkpoints that follow it may never come."""
        try:
            yield
        except BaseException as error:
            with self._changed:
                self._failure = error
                self._changed.notify_all()
            raise

    def follows(self, checkpoints: Mapping[str, str]) -> bool:
        """Whether the checkpointer serves each of these namespaces."""
        return all(namespace in self._stored for namespace in checkpoints)

    def has(self, checkpoints: Mapping[str, str]) -> bool:
        return all(id in self._stored[namespace] for namespace, id in checkpoints.items())

    def wait_for(self, checkpoints: Mapping[str, str]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.has(checkpoints) or self._failure is not None)
        if not self.has(checkpoints):
            raise RuntimeError("a checkpoint could not be stored") from self._failure


PROGRESS: WeakKeyDictionary[Program, Progress] = WeakKeyDictionary()
