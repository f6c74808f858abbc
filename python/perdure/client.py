"""AsyncClient for code that blocks. Each method has the signature of the one that it wraps."""

import functools
import os
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from perdure.agent import Agent
from perdure.async_client import AsyncClient
from perdure.blocking import iterate, wait_for

P = ParamSpec("P")
R = TypeVar("R")


def blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate["Client", P], R]:
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> R:
        own: Callable[P, Coroutine[Any, Any, R]] = getattr(self._client, method.__name__)
        return wait_for(own(*args, **kwargs))  # A worker has its own of some.

    functools.update_wrapper(call, method)
    return call


def iterating(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[R]],
) -> Callable[Concatenate["Client", P], Generator[R]]:
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Generator[R]:
        return iterate(method(self._client, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


class Client:
    """Without `url`, it starts a private server for its agents at first use, on `store`.

    With one, the agents are those of that server, and `token` defaults to PERDURE_TOKEN.
    Threads can share a client. Close it, or use it in `with`.
    """

    def __init__(
        self,
        *agents: Agent,
        store: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        self._client = AsyncClient(*agents, store=store, url=url, token=token)

    def __enter__(self) -> Self:
        wait_for(self._client.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = blocking(AsyncClient.close)
    run = blocking(AsyncClient.run)
    resume = blocking(AsyncClient.resume)
    start = blocking(AsyncClient.start)
    restart = blocking(AsyncClient.restart)
    send = blocking(AsyncClient.send)
    approve = blocking(AsyncClient.approve)
    deny = blocking(AsyncClient.deny)
    answer = blocking(AsyncClient.answer)
    settle = blocking(AsyncClient.settle)
    signal = blocking(AsyncClient.signal)
    cancel = blocking(AsyncClient.cancel)
    pin = blocking(AsyncClient.pin)
    withdraw = blocking(AsyncClient.withdraw)
    unpin = blocking(AsyncClient.unpin)
    exclude = blocking(AsyncClient.exclude)
    agents = blocking(AsyncClient.agents)
    usage = blocking(AsyncClient.usage)
    show = blocking(AsyncClient.show)
    explain = blocking(AsyncClient.explain)
    request = blocking(AsyncClient.request)
    diff = blocking(AsyncClient.diff)
    file = blocking(AsyncClient.file)
    ask_again = blocking(AsyncClient.ask_again)
    compare = blocking(AsyncClient.compare)
    tune = blocking(AsyncClient.tune)
    fork = blocking(AsyncClient.fork)
    export_session = blocking(AsyncClient.export_session)
    import_session = blocking(AsyncClient.import_session)
    delete = blocking(AsyncClient.delete)
    erase = blocking(AsyncClient.erase)
    add_notes = blocking(AsyncClient.add_notes)
    search_notes = blocking(AsyncClient.search_notes)
    forget_notes = blocking(AsyncClient.forget_notes)
    create_token = blocking(AsyncClient.create_token)
    verify = blocking(AsyncClient.verify)
    gc = blocking(AsyncClient.gc)
    webhooks = blocking(AsyncClient.webhooks)
    drop_webhooks = blocking(AsyncClient.drop_webhooks)
    health = blocking(AsyncClient.health)
    metrics = blocking(AsyncClient.metrics)
    inspector_url = blocking(AsyncClient.inspector_url)

    stream = iterating(AsyncClient.stream)
    watch = iterating(AsyncClient.watch)
    sessions = iterating(AsyncClient.sessions)
    events = iterating(AsyncClient.events)
    follow = iterating(AsyncClient.follow)
    scopes = iterating(AsyncClient.scopes)
    notes = iterating(AsyncClient.notes)
    turns = iterating(AsyncClient.turns)
    checkpoints = iterating(AsyncClient.checkpoints)
