"""AsyncWorker for code that blocks."""

import os
import signal
from queue import SimpleQueue

from perdure.agent import Agent
from perdure.async_worker import GRACE_SECONDS, STOP_SIGNALS, AsyncWorker
from perdure.blocking import wait_for
from perdure.client import Client
from perdure.records import Session
from perdure.registration import Workflow


class Worker(Client):
    """From `with` or its first use until it is closed, it runs whichever session of these agents
    and workflows can go on: after a restart, a decision, a signal, a timer or a schedule.

    `store`, `url` and `token` are as for a client. `grace` is how many seconds calls with effects
    have to finish when it is closed. Threads can share it.
    """

    _client: AsyncWorker

    def __init__(
        self,
        *agents: Agent | Workflow,
        store: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
        grace: float = GRACE_SECONDS,
    ) -> None:
        self._client = AsyncWorker(*agents, store=store, url=url, token=token, grace=grace)

    def wait(self, id: str, *, timeout: float | None = None) -> Session:
        """Returns once the session is over, or needs a person. It waits through sleeps, waits for
        events and restarts of the server. After `timeout` seconds it raises TimeoutError."""
        return wait_for(self._client.wait(id, timeout=timeout))

    def serve(self) -> None:
        """Works until SIGTERM or Ctrl-C, and then closes. It is for the main thread."""
        caught: SimpleQueue[int] = SimpleQueue()  # Of the queues, a handler can use only this one.
        with self:
            before = [signal.signal(each, lambda n, _: caught.put(n)) for each in STOP_SIGNALS]
            try:
                caught.get()
            finally:
                for number, handler in zip(STOP_SIGNALS, before, strict=True):
                    signal.signal(number, handler)
