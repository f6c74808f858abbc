"""A checkpointer whose threads are sessions. The server orders, finds and prunes checkpoints, and
this only turns LangGraph's values into text and back."""

import builtins
import hashlib
import os
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    PendingWrite,
    get_checkpoint_id,
    get_serializable_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import INTERRUPT
from pydantic_core import to_jsonable_python

from perdure.async_client import AsyncClient
from perdure.blocking import iterate, wait_for
from perdure.client import Client
from perdure.errors import NotFoundError
from perdure.langgraph.packing import dump, load
from perdure.langgraph.progress import PROGRESS, Progress
from perdure.outside import Program, current_program
from perdure.stand_ins import hide, reveal

R = TypeVar("R")


def session_id(thread_id: object) -> str:
    """The session of a thread: its own id, or a hash of one that no session could have."""
    thread = str(thread_id)
    if re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}", thread):
        return thread
    return "thread-" + hashlib.sha256(thread.encode(errors="surrogatepass")).hexdigest()[:40]


def _place(config: RunnableConfig) -> tuple[Any, str]:
    return config["configurable"]["thread_id"], config["configurable"].get("checkpoint_ns", "")


def _config(thread: object, namespace: str, id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": id}}


def _as_json(metadata: Mapping[str, Any]) -> Any:
    plain = to_jsonable_python(metadata, fallback=str, bytes_mode="base64", inf_nan_mode="strings")
    return hide(plain)


class Checkpointer(BaseCheckpointSaver[int]):
    """Inside a `perdure.durable` block it uses that block's store. Elsewhere it uses `client`, or
    `store`, or `url` and `token`, and gives new sessions `name`, as such a block would.
    """

    def __init__(
        self,
        *,
        name: str = "program",
        client: Client | AsyncClient | None = None,
        store: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
        serde: SerializerProtocol | None = None,
    ) -> None:
        super().__init__(serde=serde)
        self.name = name
        self._blocks: WeakValueDictionary[str, Program] = WeakValueDictionary()
        self._settings: dict[str, Any] = {
            "client": client,
            "store": store,
            "url": url,
            "token": token,
        }

    def _block(self, thread: object) -> Program | None:
        """The `durable` block whose store the thread uses. LangGraph saves the writes of parallel
        tasks from threads that lack the caller's context, so the block is remembered."""
        id, program = session_id(thread), current_program()
        if program and (program.id == id or not any(self._settings.values())):
            self._blocks[id] = program
            return program
        program = self._blocks.get(id)
        return program if program and program.session is None else None

    def _own_block(self, thread: object) -> Program | None:
        program = self._block(thread)
        return program if program and program.id == session_id(thread) else None

    def _progress(self, thread: object) -> Progress:
        unheard, program = Progress(self.serde), self._own_block(thread)
        return unheard if program is None else PROGRESS.setdefault(program, unheard)

    async def _ask(self, thread: object, work: Callable[[AsyncClient], Awaitable[R]]) -> R:
        """A program that is not entered only knows its client, and the loop which that is on."""
        program = self._block(thread) or Program(self.name, **self._settings)

        async def do() -> R:
            return await work(program.client)

        return await program._on_loop(do())

    async def _post(self, thread: object, route: str, body: Mapping[str, object]) -> Any:
        async def post(client: AsyncClient) -> Any:
            path = f"/v1/sessions/{session_id(thread)}/graph/{route}"
            return await (await client._connect()).post(path, body)

        return await self._ask(thread, post)

    async def _sessions(self) -> builtins.list[str]:
        async def ids(client: AsyncClient) -> builtins.list[str]:
            return [each.id async for each in client.sessions() if each.status != "moved"]

        return await self._ask("", ids)

    def _writes(self, writes: Sequence[Mapping[str, str]]) -> builtins.list[PendingWrite]:
        return [(each["task"], each["channel"], load(self.serde, each["value"])) for each in writes]

    def _values(self, values: Sequence[Mapping[str, str]]) -> dict[str, Any]:
        return {each["channel"]: load(self.serde, each["value"]) for each in values}

    def _tuple(self, thread: object, found: Mapping[str, Any]) -> CheckpointTuple:
        saved_as, checkpoint = load(self.serde, found["body"])
        if session_id(saved_as) == thread:  # It was found by its session, whose id is a hash.
            thread = saved_as
        return CheckpointTuple(
            _config(thread, found["ns"], found["checkpoint"]),
            checkpoint | {"channel_values": self._values(found["values"])},
            reveal(found["metadata"]),
            _config(thread, found["ns"], found["parent"]) if found["parent"] else None,
            self._writes(found["writes"]),
        )

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread, namespace = _place(config)
        search = {"ns": namespace, "checkpoint": get_checkpoint_id(config) or "", "limit": 1}
        found = (await self._post(thread, "search", search))["data"]
        self._progress(thread).note(namespace, *(each["checkpoint"] for each in found))
        return self._tuple(thread, found[0]) if found else None

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[CheckpointTuple]:
        place = config["configurable"] if config else {}
        search = {
            "checkpoint": place.get("checkpoint_id") or "",
            "before": (before and get_checkpoint_id(before)) or "",
            "metadata": _as_json(filter or {}),
        }
        if place.get("checkpoint_ns") is not None:
            search["ns"] = place["checkpoint_ns"]
        left = float("inf") if limit is None else limit
        for thread in [place["thread_id"]] if "thread_id" in place else await self._sessions():
            after = ""
            while after is not None and left > 0:
                paging = {"after": after, "limit": min(left, 100)}
                page = await self._post(thread, "search", search | paging)
                for found in page["data"]:
                    yield self._tuple(thread, found)
                after, left = page["next"], left - len(page["data"])

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread, namespace = _place(config)
        rest = dict(checkpoint)
        values = cast(dict[str, object], rest.pop("channel_values"))
        progress = self._progress(thread)
        with progress.writing():
            # Such a value has only the latest messages, and could not be read back.
            if any(type(value).__name__ == "_TranscriptWrite" for value in values.values()):
                raise TypeError("Perdure cannot store a TranscriptChannel; use a DeltaChannel")
            body = {
                "name": self.name,
                "ns": namespace,
                "checkpoint": checkpoint["id"],
                "parent": get_checkpoint_id(config) or "",
                "body": dump(self.serde, [str(thread), rest]),
                "metadata": _as_json(get_serializable_checkpoint_metadata(config, metadata)),
                "values": [
                    {"channel": channel, "value": dump(self.serde, value)}
                    for channel, value in values.items()
                ],
            }
            await self._post(thread, "checkpoints", body)
        progress.note(namespace, checkpoint["id"])
        return _config(thread, namespace, checkpoint["id"])

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        thread, namespace = _place(config)
        with self._progress(thread).writing():
            body = {
                "name": self.name,
                "ns": namespace,
                "checkpoint": get_checkpoint_id(config),
                "task": task_id,
                "task_path": task_path,
                "writes": [
                    {"channel": to, "value": dump(self.serde, it), "replaces": to in WRITES_IDX_MAP}
                    for to, it in writes
                ],
            }
            await self._post(thread, "writes", body)
        if (program := self._own_block(thread)) and any(to == INTERRUPT for to, _ in writes):
            program.pause()

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        thread, namespace = _place(config)
        place = {"ns": namespace, "checkpoint": get_checkpoint_id(config) or ""}
        found = await self._post(thread, "history", place | {"channels": [*channels]})
        histories = {channel: DeltaChannelHistory(writes=[]) for channel in channels}
        for write in self._writes(found["writes"]):
            histories[write[1]]["writes"].append(write)
        for channel, value in self._values(found["values"]).items():
            histories[channel]["seed"] = value
        return histories

    async def adelete_thread(self, thread_id: str) -> None:
        with suppress(NotFoundError):
            await self._ask(thread_id, lambda client: client.delete(session_id(thread_id)))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        for thread in await self._sessions() if run_ids else []:
            await self._post(thread, "prune", {"runs": [str(run) for run in run_ids]})

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        source, target = session_id(source_thread_id), session_id(target_thread_id)

        async def fork(client: AsyncClient) -> None:
            await client.fork(source, turn=(await client.show(source)).turn, new_id=target)

        await self._ask(source_thread_id, fork)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f"the strategy is 'keep_latest' or 'delete', and not {strategy!r}")
        for thread in thread_ids:
            if strategy == "delete":
                await self.adelete_thread(thread)
            else:
                await self._post(thread, "prune", {})

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return wait_for(self.aget_tuple(config))

    def list(self, config: RunnableConfig | None, **conditions: Any) -> Iterator[CheckpointTuple]:
        return iterate(self.alist(config, **conditions))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return wait_for(self.aput(config, checkpoint, metadata, new_versions))

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        wait_for(self.aput_writes(config, writes, task_id, task_path))

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return wait_for(self.aget_delta_channel_history(config=config, channels=channels))

    def delete_thread(self, thread_id: str) -> None:
        wait_for(self.adelete_thread(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        wait_for(self.adelete_for_runs(run_ids))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        wait_for(self.acopy_thread(source_thread_id, target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        wait_for(self.aprune(thread_ids, strategy=strategy))
