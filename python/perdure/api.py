"""The REST API's operations that need nothing of this program but a request."""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any, Literal, Unpack

from perdure.agent import Agent
from perdure.connection import Connection, FellBehindError, path_of
from perdure.errors import BadInputError, UnavailableError
from perdure.records import (
    Checkpoint,
    Event,
    File,
    Labels,
    Note,
    Report,
    Session,
    Status,
    Summary,
    Turn,
    Usage,
)

PAGE_SIZE = 1000


def local_path(path: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(path):
        raise BadInputError("the client takes a local path, and no URL")
    return Path(path)


class Api(ABC):
    """`wait` returns only once the server has taken the session as far as it can. A session with
    functions goes no further there: `resume` takes it on."""

    _agents: Mapping[str, Agent]  # By name.

    @abstractmethod
    async def _connect(self) -> Connection: ...

    def _session_of(self, data: Any) -> Session:
        session = Session.model_validate(data)
        if agent := self._agents.get(session.agent):
            session._answer_type = agent.answer_type
        return session

    async def _get(self, path: str, /, **query: Any) -> Any:
        return await (await self._connect()).get(path, query)

    async def _post(self, path: str, key: str | None = None, /, **body: Any) -> Any:
        return await (await self._connect()).post(path, body or None, key)

    async def _pages(self, path: str, after: int | None = None, **query: Any) -> AsyncIterator[Any]:
        while True:
            page = await self._get(path, after=after, limit=PAGE_SIZE, **query)
            for item in page["data"]:
                yield item
            if (after := page["next"]) is None:
                return

    async def _change(self, id: str, /, *parts: str, **body: Any) -> Session:
        return self._session_of(await self._post(path_of("sessions", id, *parts), **body))

    async def agents(self) -> list[str]:
        """The names of the served agents."""
        return [agent["name"] for agent in (await self._get("/v1/agents"))["data"]]

    async def sessions(
        self,
        *,
        status: Status | Literal["damaged"] | None = None,
        agent: str | None = None,
        user: str | None = None,
        since: str | None = None,
        search: str | None = None,
    ) -> AsyncGenerator[Summary]:
        """The store's sessions, latest first. `since` is an age such as "12h", and `search` has
        words that the task has all of."""
        filters = {"status": status, "agent": agent, "user": user, "since": since, "search": search}
        async for item in self._pages("/v1/sessions", None, **filters):
            yield Summary.model_validate(item)

    async def usage(
        self,
        by: Literal["agent", "user", "day"] = "agent",
        *,
        user: str | None = None,
        since: str | None = None,
    ) -> dict[str, Usage]:
        """Tokens and cost for each agent, user or day. No user is the user with an empty name."""
        report = await self._get("/v1/usage", by=by, user=user, since=since)
        return {row.pop(by): Usage.model_validate(row) for row in report["data"]}

    async def show(self, id: str, *, turn: int | None = None) -> Session:
        """The session as it is, or as it was after a turn."""
        return self._session_of(await self._get(path_of("sessions", id), turn=turn))

    async def events(self, id: str, *, after: int = 0) -> AsyncGenerator[Event]:
        """The session's log as it is now."""
        async for item in self._pages(path_of("sessions", id, "events"), after):
            yield Event.model_validate(item)

    async def follow(self, id: str, *, after: int = 0) -> AsyncGenerator[Event]:
        """The session's log, and then each new event, until the caller stops."""
        while True:
            # Pages come only as they are read. They bring the past, and what a slow reader missed.
            async for event in self.events(id, after=after):
                after = event.seq
                yield event
            path = f"{path_of('sessions', id, 'events')}?after={after:d}"
            with suppress(FellBehindError):
                async with aclosing((await self._connect()).events("GET", path)) as stream:
                    async for name, data in stream:
                        if name == "message":
                            after = data["seq"]
                            yield Event.model_validate(data)
                raise UnavailableError(f"the server has ended the events of session {id}")

    async def turns(self, id: str, *, after: int = 0) -> AsyncGenerator[Turn]:
        """A short row for each turn."""
        async for item in self._pages(path_of("sessions", id, "turns"), after):
            yield Turn.model_validate(item)

    async def checkpoints(self, id: str) -> AsyncGenerator[Checkpoint]:
        """Each delta and snapshot, with its size."""
        async for item in self._pages(path_of("sessions", id, "checkpoints")):
            yield Checkpoint.model_validate(item)

    async def explain(self, id: str, *, turn: int | None = None) -> Report:
        """What a request to the model held and left out, and why."""
        return dict(await self._get(path_of("sessions", id, "explain"), turn=turn))

    async def request(self, id: str, *, turn: int | None = None) -> bytes:
        """A request to the model, exactly as it was sent."""
        query = {} if turn is None else {"turn": turn}
        path = path_of("sessions", id, "request")
        return await (await self._connect()).read("GET", path, params=query)

    async def diff(self, id: str, first: int, second: int, *, patch: bool = False) -> Report:
        """How the plan, the variables and the files differ between two turns.

        With `patch`, that key of the result has the files' changes as `git diff` prints them.
        """
        turns = {"from": first, "to": second}
        return dict(await self._get(path_of("sessions", id, "diff"), patch=patch or None, **turns))

    async def file(self, id: str, path: str, *, turn: int) -> File:
        """A checkpointed file as it was after a turn."""
        found = await self._get(path_of("sessions", id, "file"), turn=turn, path=path)
        return File.model_validate(found)

    async def send(
        self,
        id: str,
        message: str,
        *,
        agent: str | None = None,
        queue: bool = False,
        wait: bool = True,
        idempotency_key: str | None = None,
        **labels: Unpack[Labels],
    ) -> Session:
        """Posts a message, which a busy session takes between two turns.

        It answers a question that waits, unless `queue` is set.
        """
        body = {"message": message, "agent": agent, "queue": queue, "wait": wait, **labels}
        path = path_of("sessions", id, "messages")
        return self._session_of(await self._post(path, idempotency_key, **body))

    async def restart(
        self,
        id: str,
        *,
        agent: str | None = None,
        variables: Mapping[str, Any] | None = None,
        reclaim: bool = False,
        wait: bool = False,
    ) -> Session:
        """Has the server resume a session by itself. `reclaim` takes back one that was moved."""
        return await self._change(
            id, "resume", agent=agent, variables=variables, reclaim=reclaim, wait=wait
        )

    async def approve(
        self,
        id: str,
        call: str,
        *,
        arguments: Mapping[str, Any] | None = None,
        version: str | None = None,
        wait: bool = True,
    ) -> Session:
        """Lets a waiting call run, with `arguments` in place of the model's if they are given.

        With the `version` of a Call, this and the other decisions apply only to that.
        """
        return await self._change(
            id, "calls", call, "approve", arguments=arguments, version=version, wait=wait
        )

    async def deny(
        self, id: str, call: str, reason: str = "", *, version: str | None = None, wait: bool = True
    ) -> Session:
        """Refuses a waiting call. The model is told the reason."""
        return await self._change(
            id, "calls", call, "deny", reason=reason, version=version, wait=wait
        )

    async def answer(
        self, id: str, call: str, text: str, *, version: str | None = None, wait: bool = True
    ) -> Session:
        """Answers the agent's question."""
        return await self._change(
            id, "calls", call, "answer", text=text, version=version, wait=wait
        )

    async def settle(
        self,
        id: str,
        call: str,
        *,
        happened: bool,
        result: str | None = None,
        version: str | None = None,
        wait: bool = True,
    ) -> Session:
        """Says what became of a call whose outcome is in doubt."""
        body = {"happened": happened, "result": result, "version": version, "wait": wait}
        return await self._change(id, "calls", call, "settle", **body)

    async def signal(
        self, id: str, name: str, value: Any = None, *, key: str | None = None, wait: bool = True
    ) -> Session:
        """Sends an event, which is kept until the session waits for it.

        Sent again with the same name and `key`, it counts once.
        """
        return await self._change(id, "signals", name=name, value=value, key=key, wait=wait)

    async def cancel(self, id: str, *, undo: bool = False, wait: bool = True) -> Session:
        """Stops a session and its calls. With `undo`, it runs on to undo what its steps did."""
        return await self._change(id, "cancel", undo=undo, wait=wait)

    async def withdraw(self, id: str, queued: str) -> Session:
        """Takes back a message, given its id in the session's `queue`."""
        return await self._change(id, "withdraw", queued=queued)

    async def pin(self, id: str, text: str) -> Session:
        """Has every later request carry this text."""
        return await self._change(id, "pin", text=text)

    async def unpin(self, id: str, pin: str | int) -> Session:
        """Removes a pin, given its text or its number from 1."""
        return await self._change(id, "unpin", pin=str(pin))

    async def exclude(self, id: str, ref: int) -> Session:
        """Keeps the message, reply or result of one event out of all later requests."""
        return await self._change(id, "exclude", ref=ref)

    async def ask_again(
        self, id: str, *, turn: int | None = None, without: Sequence[int] = ()
    ) -> Report:
        """Sends a past request again, less the turns in `without`. No tool runs."""
        path = path_of("sessions", id, "ask")
        return dict(await self._post(path, turn=turn, without=",".join(map(str, without))))

    async def compare(
        self,
        id: str,
        *,
        agent: str,
        variables: Mapping[str, Any] | None = None,
        calls_only: bool = False,
    ) -> Report:
        """Plays the session's turns against a served agent, and tells where the replies differ."""
        path = path_of("sessions", id, "compare")
        return dict(await self._post(path, agent=agent, variables=variables, calls_only=calls_only))

    async def tune(self, id: str, *, window: int | None = None) -> Report:
        """Compares the context modes on this session."""
        return dict(await self._post(path_of("sessions", id, "tune"), window=window))

    async def fork(
        self,
        id: str,
        *,
        turn: int,
        new_id: str | None = None,
        agent: str | None = None,
        variables: Mapping[str, Any] | None = None,
        pins: Sequence[str] | None = None,
    ) -> Session:
        """A new session that starts from a past turn. It does not run yet."""
        body = {"turn": turn, "id": new_id, "agent": agent, "variables": variables, "pins": pins}
        return await self._change(id, "fork", **body)

    async def export_session(
        self,
        id: str,
        path: str | os.PathLike[str],
        *,
        format: Literal["bundle", "messages", "atif", "replay"] = "bundle",
        move: bool = False,
    ) -> Session:
        """Writes the session to a file. After `move`, it no longer runs in this store.

        The `files` of the result say what a bundle leaves out.
        """
        body = {"format": format, "move": move}
        route = path_of("sessions", id, "export")
        await (await self._connect()).download(route, body, local_path(path))
        return await self.show(id)

    async def import_session(
        self, path: str | os.PathLike[str], *, id: str | None = None
    ) -> Session:
        """Reads a bundle or a transcript. It runs only when resumed with one of your agents."""
        arrived = await (await self._connect()).upload("/v1/imports", {"id": id}, local_path(path))
        return self._session_of(arrived)

    async def delete(self, id: str) -> None:
        """Deletes a session, its subagents and a chat's branches. Their bytes stay until `gc`."""
        await (await self._connect()).delete(path_of("sessions", id))

    async def erase(self, user: str) -> Report:
        """Removes the user's sessions, notes and files, and their bytes from the store's folder.

        It raises ConflictError if those remain, as another process has the store open.
        """
        return dict(await (await self._connect()).delete(path_of("users", user)))

    async def scopes(self) -> AsyncGenerator[Report]:
        """The scopes that hold notes, each with their number."""
        async for item in self._pages("/v1/scopes"):
            yield dict(item)

    async def notes(self, scope: str) -> AsyncGenerator[Note]:
        """A scope's notes, oldest first."""
        async for item in self._pages("/v1/notes", scope=scope):
            yield Note.model_validate(item)

    async def add_notes(self, scope: str, notes: Sequence[Mapping[str, Any]]) -> list[str]:
        """Adds all or none, and returns their ids. Each has `text`, and may have `id`, `source`,
        `tags` and `replaces`."""
        added = await self._post("/v1/notes", scope=scope, notes=[dict(note) for note in notes])
        return list(added["ids"])

    async def search_notes(
        self,
        query: str,
        *scopes: str,
        tags: Sequence[str] = (),
        top: int | None = None,
        agent: str | None = None,
    ) -> list[Note]:
        """The best first. `agent` lends its models; without one, keywords alone rank them."""
        wanted = {"scopes": list(scopes), "tags": list(tags), "top": top, "agent": agent}
        found = await self._post("/v1/notes/search", query=query, **wanted)
        return [Note.model_validate(note) for note in found["notes"]]

    async def forget_notes(self, scope: str, *ids: str, all: bool = False) -> int:
        """Removes these notes, or all of the scope's, and returns how many there were."""
        report = await self._post("/v1/notes/forget", scope=scope, ids=list(ids), all=all)
        return int(report["removed"])

    async def create_token(
        self, user: str, *, expires_in: float | str | None = None, may_approve: bool = False
    ) -> str:
        """A token that reaches only this user's sessions and notes. It lasts for an hour, or for
        `expires_in`: seconds, or a time such as "15m"."""
        body = {"user": user, "expires_in": expires_in, "may_approve": may_approve}
        return str((await self._post("/v1/tokens", **body))["token"])

    async def verify(self) -> list[Report]:
        """Checks every record of the store."""
        return list(await self._post("/v1/verify"))

    async def gc(self, *, older_than: str | None = None, dry_run: bool = False) -> Report:
        """Removes leftovers, deleted bytes, and finished sessions older than, say, "30d"."""
        return dict(await self._post("/v1/gc", older_than=older_than, dry_run=dry_run))

    async def webhooks(self, *, limit: int = 100) -> list[Report]:
        """The webhooks that no receiver has taken yet, with their attempts and last problems."""
        return list((await self._get("/v1/webhooks", limit=limit))["data"])

    async def drop_webhooks(self, url: str) -> int:
        """Gives up all that wait for this URL, and says how many that was."""
        return int((await self._post("/v1/webhooks/drop", url=url))["dropped"])

    async def health(self) -> None:
        """Raises UnavailableError unless the server takes requests."""
        await self._get("/healthz")

    async def metrics(self) -> str:
        """In Prometheus's text format."""
        return (await (await self._connect()).read("GET", "/metrics")).decode()

    async def inspector_url(self) -> str:
        """The address of the web inspector. It holds the token."""
        connection = await self._connect()
        return f"{connection.url.rstrip('/')}/#token={connection.token}"
