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

    A thread is one verbatim session with the thread's id and all its namespaces. Its summaries are
    events of it, and nothing is ever pruned for them.

    - The log has every message that was ever stored, also those that were removed or lie on another
      branch. LangGraph saves steps in the background, so with any `durability` but `"sync"` two
      messages can be stored out of order; the state is never affected. Equal messages that never
      get an id share one event.
    - A list is stored as chunks of positions, which checkpoints share. An edit, a removal or a fork
      stores only what changed. A long list of other large items is shared in the same way.
    - Each `put` and `put_writes` is one durable commit. Overlapping runs are all kept.
    - The saver keeps about 128 MiB of the threads that it used last. It checks them against the
      store before each read, and hands out new objects each time. A message that compares equal to
      the stored one counts as unchanged.
    - `TranscriptChannel` raises `TypeError`, as with the SQLite and PostgreSQL savers.

    A run is an invocation, whose status is:

    - `paused` if it met `interrupt()` or raised, with the reason `interrupt` or `error`, until that
      node has finished.
    - `running` while it has nodes left, as at a static breakpoint or after a crash. It becomes
      `interrupted` once `lease` has passed or, on a directory, its process has ended.
    - `completed` once it has no nodes left.
    - `abandoned` if it was left for new input, or for a fork.

    After a redaction, a message keeps its place, id, role and calls, and says `[redacted]`, as does
    a waiting interrupt. With `containing`, a value keeps its type: a string with the text becomes
    `[redacted]`, a number becomes 0, and a member named by it goes. Redacted by its position, a
    list or a dictionary becomes empty and any other value that text, which a reducer may refuse. A
    checkpoint keeps its structure: a value of its metadata becomes that text, and a number becomes
    0. An encrypted checkpoint's own record cannot be redacted.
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

        `lease` is how long a step may take before its run reads as interrupted, by default 10
        minutes. An open store or a server keeps its own, by default 30 s.

        With `EncryptedSerializer` as `serde`, all is encrypted but checkpoints' ids and runs'
        statuses. Any other serializer of your own is given every value. The middleware and a
        redaction by text refuse both, since the store cannot read the messages.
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
        """`keep_latest` also keeps the checkpoints that a delta channel is rebuilt from.

        It keeps each namespace's newest checkpoint, and rewrites the thread in one commit. The
        records of what was sent go, and so do the summaries, which are then written again.
        """
        block(self._prune(thread_ids, strategy))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await drive(self._prune(thread_ids, strategy))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Reads every checkpoint of every thread, to find those with such a `run_id`.

        It refuses a run that a later run's delta channel is rebuilt from.
        """
        block(self._delete_for_runs(run_ids))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await drive(self._delete_for_runs(run_ids))

    def import_from(
        self, saver: BaseCheckpointSaver[Any], progress: Callable[[int, int], object] | None = None
    ) -> int:
        """Copies another saver's threads, and returns how many checkpoints were new.

        After a kill, or once the other saver has more, call it again. It blocks, so in a coroutine
        give it to `asyncio.to_thread`, where an async saver serves too.

        Finished threads are finished, and those that wait still wait. A thread goes to the
        `user_id` in its metadata. A repeat also brings back what was erased here and not there.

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
