"""LangGraph's interface. Each call is one piece of work, which blocks or is awaited."""

import builtins
import copy
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Self, Unpack

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from longlog._dropin import warn_if_unbounded
from longlog._settings import Settings
from longlog._store import StoreOrLocation, connect
from longlog._work import Work, block, drive
from longlog.errors import InvalidError
from longlog.langgraph import _blocking, _history, _moving, _writing
from longlog.langgraph._codec import Codec
from longlog.langgraph._memory import Memory
from longlog.langgraph._thread import FILTERED_LABEL, Thread, Threads, user_of

_ADVICE = "give create_agent middleware=[LongHorizonMiddleware(saver)]"


class LonglogSaver(BaseCheckpointSaver[int]):
    """Keeps each thread as a session, in which each message is stored once.

    One object serves `invoke` and `ainvoke`, from any thread or event loop.
    """

    def __init__(
        self,
        store: StoreOrLocation,
        *,
        app: str = "langgraph",
        user: str | None = None,
        serde: SerializerProtocol | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        """`store` is a location or an open store.

        The sessions belong to `app`, and each to the `user_id` in the `configurable` of its first
        run, or else to the user `default`. With `user`, the saver has only that user's threads.
        """
        super().__init__(serde=serde)
        # LangGraph tells a saver nothing between two steps, so a lease has to outlast a slow one.
        settings = Settings(lease=timedelta(minutes=10)) | settings
        self._connection = connect(store, settings)
        self._threads = Threads(self._connection, app, user)
        self._time: float | None = None
        """The timestamp of what it writes, where that is not the present."""

    def close(self) -> None:
        """Closes the store, unless that was given open."""
        _blocking.finish(self._connection.compactor)
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.aclose()

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return block(self._get(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await drive(self._get(config))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        for load in block(self._list(config, filter, before, limit)):
            yield block(load)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        for load in await drive(self._list(config, filter, before, limit)):
            yield await drive(load)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return block(self._deltas(config, channels))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await drive(self._deltas(config, channels))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread = self._thread(config)
        with thread.lock():
            return block(self._put(thread, config, checkpoint, metadata, new_versions))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread = self._thread(config)
        async with thread.async_lock:
            return await drive(self._put(thread, config, checkpoint, metadata, new_versions))

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        thread = self._thread(config)
        with thread.lock():
            block(self._put_writes(thread, config, writes, (task_id, task_path)))

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        thread = self._thread(config)
        async with thread.async_lock:
            await drive(self._put_writes(thread, config, writes, (task_id, task_path)))

    def delete_thread(self, thread_id: str) -> None:
        block(self._threads[thread_id].delete())

    async def adelete_thread(self, thread_id: str) -> None:
        await drive(self._threads[thread_id].delete())

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copies all history. Raises `SessionExistsError` if the target has any."""
        block(self._threads[source_thread_id].copy(self._threads[target_thread_id]))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await drive(self._threads[source_thread_id].copy(self._threads[target_thread_id]))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """`keep_latest` also keeps the checkpoints that a delta channel is rebuilt from."""
        block(self._prune(thread_ids, strategy))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await drive(self._prune(thread_ids, strategy))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Reads every checkpoint of every thread, to find those with such a `run_id`."""
        block(self._delete_for_runs(run_ids))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await drive(self._delete_for_runs(run_ids))

    def import_from(
        self, saver: BaseCheckpointSaver[Any], progress: Callable[[int, int], object] | None = None
    ) -> int:
        """Copies another saver's threads, and returns how many checkpoints were new.

        After a kill, or once the other saver has more, call it again. It blocks, so in a coroutine
        give it to `asyncio.to_thread`, where an async saver serves too.

        Args:
            progress: Is told how many threads are done, and of how many. By default that is
                written to standard error.
        """
        if saver is self:
            raise InvalidError("a saver cannot import from itself")
        dated = copy.copy(self)

        def take(found: CheckpointTuple) -> bool:
            dated._time = datetime.fromisoformat(found.checkpoint["ts"]).timestamp()
            is_new, thread = _moving.copy_one(found, dated), self._thread(found.config)
            labels = saver._thread(found.config).labels if isinstance(saver, LonglogSaver) else {}
            if FILTERED_LABEL in labels and FILTERED_LABEL not in thread.labels:
                block(thread.write(thread.mark_filtered, None))
            return is_new

        return _moving.copy_all(saver, take, progress or _moving.show_progress)

    def get_next_version(self, current: Any, channel: None) -> Any:
        # A thread that was copied from a stock saver has text, and versions must stay comparable.
        if isinstance(current, str):
            return f"{int(current.partition('.')[0]) + 1:032}"
        return (current or 0) + 1

    def _thread(self, config: RunnableConfig) -> Thread:
        return self._threads[config["configurable"]["thread_id"]]

    def _get(self, config: RunnableConfig) -> Work[CheckpointTuple | None]:
        codec, thread_id = Codec(self.serde), config["configurable"]["thread_id"]

        def get(memory: Memory) -> Work[CheckpointTuple | None]:
            if not (step := (yield from memory.find(codec, *_place(config)))):
                return None
            return (yield from _history.checkpoint(memory, codec, thread_id, step))

        found = yield from self._thread(config).read(get, user_of(config["configurable"]))
        return found._replace(config=config) if found and get_checkpoint_id(config) else found

    def _list(
        self,
        config: RunnableConfig | None,
        filter: dict[str, Any] | None,
        before: RunnableConfig | None,
        limit: int | None,
    ) -> Work[builtins.list[Work[CheckpointTuple]]]:
        """The work of loading each match, since a caller may want only the first few."""
        codec, given = Codec(self.serde), config["configurable"] if config else {}
        where = (
            given.get("checkpoint_ns"),
            given.get("checkpoint_id"),
            get_checkpoint_id(before) if before else None,
        )
        limit = None if limit is None else max(limit, 0)
        found: builtins.list[tuple[str, Work[CheckpointTuple]]] = []

        def search(thread: Thread, thread_id: object) -> Work[None]:
            def match(memory: Memory) -> Work[None]:
                for step in (
                    yield from _history.matching(memory, codec, where, filter or {}, limit)
                ):
                    found.append((step.id, _history.checkpoint(memory, codec, thread_id, step)))

            return thread.read(match)

        if config:
            yield from search(self._thread(config), given["thread_id"])
        else:
            for id in (yield from self._threads.ids()):
                yield from search(self._threads.passing(id), id)
                found.sort(key=lambda match: match[0], reverse=True)
                del found[len(found) if limit is None else limit :]
        return [load for _, load in found]

    def _deltas(
        self, config: RunnableConfig, channels: Sequence[str]
    ) -> Work[dict[str, DeltaChannelHistory]]:
        codec = Codec(self.serde)

        def rebuild(memory: Memory) -> Work[dict[str, DeltaChannelHistory] | None]:
            step = yield from memory.find(codec, *_place(config))
            return (yield from _history.deltas(memory, codec, step, channels)) if step else None

        found = yield from self._thread(config).read(rebuild)
        return found or {channel: {"writes": []} for channel in channels}

    def _put(
        self,
        thread: Thread,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        changed: ChannelVersions,
    ) -> Work[RunnableConfig]:
        codec, place = Codec(self.serde, self._time), _place(config)
        metadata = get_checkpoint_metadata(config, metadata)
        begun = yield from thread.write(
            lambda memory: _writing.put(memory, codec, place, checkpoint, metadata, changed),
            user_of(config["configurable"], metadata),
        )
        if begun:
            yield from thread.supersede(begun)
        if metadata.get("source") == "input" and (memory := thread.memory):
            yield from warn_if_unbounded(memory.session, memory.last_seq, _ADVICE)
        return _history.address(config["configurable"]["thread_id"], place[0], checkpoint["id"])

    def _put_writes(
        self,
        thread: Thread,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task: tuple[str, str],
    ) -> Work[None]:
        codec, place = (
            Codec(self.serde, self._time),
            (_place(config)[0], config["configurable"]["checkpoint_id"]),
        )
        return thread.write(
            lambda memory: _writing.put_writes(memory, codec, place, task, writes),
            user_of(config["configurable"]),
        )

    def _prune(self, thread_ids: Sequence[str], strategy: str) -> Work[None]:
        # LangGraph's server has its own name for deleting.
        strategy = "delete" if strategy == "delete_all" else strategy
        if strategy not in ("keep_latest", "delete"):
            raise InvalidError(f"the strategy is 'keep_latest' or 'delete', and not {strategy!r}")
        for thread in map(self._threads.__getitem__, thread_ids):
            yield from (
                thread.delete() if strategy == "delete" else thread.keep_latest(Codec(self.serde))
            )

    def _delete_for_runs(self, run_ids: Sequence[str]) -> Work[None]:
        runs = {str(id) for id in run_ids}
        for id in (yield from self._threads.ids()) if runs else ():
            yield from self._threads.passing(id).delete_runs(Codec(self.serde), runs)


def _place(config: RunnableConfig) -> tuple[str, str | None]:
    return config["configurable"].get("checkpoint_ns") or "", get_checkpoint_id(config)
