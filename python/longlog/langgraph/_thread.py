"""A LangGraph thread as one session, and the threads that a saver remembers."""

import asyncio
import contextlib
import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from longlog import errors, steps
from longlog._adapter import OVERTAKEN
from longlog._connection import Connection
from longlog._records import InvocationInfo, Lease, SessionInfo, SessionKey, SessionPage
from longlog._work import Work
from longlog.langgraph import _history, _writing
from longlog.langgraph._codec import Codec
from longlog.langgraph._history import record_of
from longlog.langgraph._memory import BUDGET_BYTES, Memory
from longlog.langgraph._steps import Step, outline

T = TypeVar("T")

_THREADS_MAX = 4096
DEFAULT_USER = "default"
# A thread that belongs to the user of its first run has its id in this label, to be found by.
_ID_LABEL = "langgraph.thread"
# The engine shows a session with this label to the agents of no other.
FILTERED_LABEL = "longlog.filtered"


class _Turns:
    """A lock that is given in the order asked, so that the log reads in the order of the graph."""

    def __init__(self) -> None:
        self._line: deque[object] = deque()
        self._moved = threading.Condition()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        ticket = object()
        try:
            with self._moved:
                self._line.append(ticket)
                self._moved.wait_for(lambda: self._line[0] is ticket)
            yield
        finally:
            with self._moved:
                self._line.remove(ticket)
                self._moved.notify_all()


class Thread:
    """Its writers take turns only to spare each other conflicts. `expected` keeps them right."""

    def __init__(self, connection: Connection, app: str, user: str | None, id: str) -> None:
        """Without a user, it may be anybody's."""
        self._connection, self._is_anybodys = connection, user is None
        self.key = SessionKey(app, DEFAULT_USER if user is None else user, id)
        self.labels: dict[str, str] = {}
        """As they were when it was last read."""
        self.memory: Memory | None = None
        self.lock = _Turns()
        self._locks: weakref.WeakValueDictionary[object, asyncio.Lock] = (
            weakref.WeakValueDictionary()
        )

    @property
    def async_lock(self) -> asyncio.Lock:
        return self._locks.setdefault(asyncio.get_running_loop(), asyncio.Lock())

    def read(self, query: Callable[[Memory], Work[T]], user: str | None = None) -> Work[T | None]:
        """`None` if there is no such thread. `user` is the caller's, if that names one."""
        while memory := (yield from self._refresh(user)):
            with contextlib.suppress(*OVERTAKEN):
                return (yield from query(memory))
        return None

    def write(self, change: Callable[[Memory], Work[T]], user: str | None) -> Work[T]:
        store = self._connection.store
        memory = self.memory if self.memory and not self.memory.is_bloated() else None
        while True:
            if memory := memory or (yield from self._refresh(user)):
                with contextlib.suppress(*OVERTAKEN):
                    return (yield from change(memory))
                memory = None
            else:
                key = (
                    self.key._replace(user=user or DEFAULT_USER) if self._is_anybodys else self.key
                )
                with contextlib.suppress(errors.SessionExistsError):
                    yield store.create_session(key, {}, True, True, {"labels": self._labels(key)})

    def supersede(self, run: str) -> Work[None]:
        """Gives up the runs that a new one has left behind. One that still writes comes back."""
        store = self._connection.store
        unfinished: list[InvocationInfo]
        unfinished, _ = yield store.invocation_page(True, self.key, None)
        for other in unfinished:
            if other.id != run:
                session = store.attach(self.key, other.incarnation)
                with contextlib.suppress(*OVERTAKEN):
                    yield session.append([steps.Abandoned()], None, Lease.shared(other.id), False)

    def delete(self) -> Work[None]:
        self.memory = None
        if (yield from self._locate(None)):
            yield self._connection.store.attach(self.key, None).delete()

    def copy(self, target: "Thread") -> Work[None]:
        if not (yield from self._locate(None)):
            return
        # Where the target is another user's, a fork would not meet it.
        if (yield from target._locate(self.key.user)):
            error = errors.SessionExistsError(f"thread {target.key.id!r} exists already")
            error.key = target.key
            raise error
        with contextlib.suppress(errors.SessionNotFoundError):
            source = self._connection.store.attach(self.key, None)
            yield source.fork(target.key.id, (None, None, None))
            yield from target._locate(self.key.user)

    def keep_latest(self, codec: Codec) -> Work[None]:
        def choose(memory: Memory, stored: list[Step]) -> Work[list[Step]]:
            kept = list({record_of(step)["ns"]: step for step in reversed(stored)}.values())
            for step in kept.copy():
                kept += yield from _history.ancestors(memory, codec, step, _deltas(step, codec))
            return kept

        return self._thin(codec, choose)

    def delete_runs(self, codec: Codec, runs: Collection[str]) -> Work[None]:
        def is_doomed(step: Step) -> bool:
            return outline(record_of(step)["metadata"], codec).get("run_id") in runs

        def choose(memory: Memory, stored: list[Step]) -> Work[list[Step]]:
            doomed = {step.key for step in stored if is_doomed(step)}
            kept = [step for step in stored if step.key not in doomed]
            for step in kept if doomed else ():
                record = record_of(step)
                parent = memory.whole(record["ns"], record["parent"] or "")
                if parent and parent.key in doomed and _deltas(step, codec):
                    raise errors.InvalidError(
                        f"thread {self.key.id!r} has a delta channel that is rebuilt from these "
                        "runs; delete its later runs too, or the thread"
                    )
            yield from ()
            return kept

        return self._thin(codec, choose)

    def _thin(
        self, codec: Codec, choose: Callable[[Memory, list[Step]], Work[list[Step]]]
    ) -> Work[None]:
        def thin(memory: Memory) -> Work[None]:
            last_seq = memory.last_seq
            stored = yield from memory.walk(codec, "")
            kept = yield from choose(memory, stored)
            if len(kept) < len(stored):
                # A run in progress may have writes whose checkpoint is still to come.
                newest = max(step.id for step in stored)
                early = [it for it in memory.known() if it.calls and it.id > newest]
                yield from _writing.replace(memory, codec, kept + early, last_seq)

        yield from self.read(thin)

    def _labels(self, key: SessionKey) -> dict[str, str]:
        return {_ID_LABEL: key.id} if self._is_anybodys and key.user != DEFAULT_USER else {}

    def mark_filtered(self, memory: Memory) -> Work[None]:
        yield memory.session.edit({"labels": {FILTERED_LABEL: "true"}})
        self.labels[FILTERED_LABEL] = "true"

    def _find(self, user: str | None) -> Work[SessionInfo | None]:
        """Its session, whoever's that is."""
        store, (app, last, id) = self._connection.store, self.key
        likely = [last, DEFAULT_USER, user or last] if self._is_anybodys else [last]
        for name in dict.fromkeys(likely):
            with contextlib.suppress(errors.SessionNotFoundError):
                found: SessionInfo = yield store.attach((app, name, id), None).info()
                return found
        if not self._is_anybodys:
            return None
        page: SessionPage = yield store.session_page(app, None, {_ID_LABEL: id}, 1000, None)
        return next((info for info in page.sessions if info.key.id == id), None)

    def _locate(self, user: str | None) -> Work[SessionInfo | None]:
        """Points `key` at its session, and sees to it that the thread's id alone finds that."""
        store, found = self._connection.store, (yield from self._find(user))
        if found:
            self.key, self.labels = found.key, found.labels
            # A fork has its parent's label.
            if (
                found.verbatim
                and not (labels := self._labels(found.key)).items() <= found.labels.items()
            ):
                with contextlib.suppress(errors.DeniedError, *OVERTAKEN):
                    yield store.attach(found.key, found.incarnation).edit({"labels": labels})
        return found

    def _refresh(self, user: str | None) -> Work[Memory | None]:
        store = self._connection.store
        if not (info := (yield from self._locate(user))):
            self.memory = None
            return None
        if not info.verbatim:
            raise errors.InvalidError(f"session {'/'.join(self.key)!r} is no LangGraph thread")
        memory = self.memory
        identity = (info.incarnation, info.redactions)
        if not memory or memory.identity != identity or memory.is_bloated():
            memory = self.memory = Memory(store.attach(self.key, info.incarnation), info)
        memory.notice(info.last_seq)
        return memory


class Threads:
    """The threads that were used last, within a budget. Copies of a saver share them."""

    def __init__(self, connection: Connection, app: str, user: str | None) -> None:
        self._connection, self._owner = connection, (app, user)
        self._recent: OrderedDict[str, tuple[Thread, int]] = OrderedDict()
        """Each with its size when it was last asked for."""
        self._size = 0
        self._lock = threading.Lock()

    def __getitem__(self, thread_id: object) -> Thread:
        id = name_of(thread_id)
        with self._lock:
            thread, counted = self._recent.pop(id) if id in self._recent else (self.passing(id), 0)
            self._size -= counted
            while self._size > BUDGET_BYTES or len(self._recent) >= _THREADS_MAX:
                self._size -= self._recent.popitem(last=False)[1][1]
            size = memory.size if (memory := thread.memory) else 0
            self._recent[id], self._size = (thread, size), self._size + size
        return thread

    def passing(self, id: str) -> Thread:
        """One that is not remembered, so that a pass over all does not push the busy ones out."""
        return Thread(self._connection, *self._owner, id)

    def ids(self) -> Work[list[str]]:
        found: dict[str, None] = {}
        after = None
        while True:
            page: SessionPage = yield self._connection.store.session_page(
                *self._owner, {}, 1000, after
            )
            found |= {info.key.id: None for info in page.sessions if self._has(info)}
            if (after := page.next) is None:
                return list(found)

    def _has(self, info: SessionInfo) -> bool:
        is_of_a_run = self._owner[1] is None and _ID_LABEL in info.labels
        return info.verbatim and (is_of_a_run or info.key.user in (self._owner[1], DEFAULT_USER))


def name_of(thread_id: object) -> str:
    if not (id := str(thread_id)):
        raise errors.InvalidError("a thread's id must not be empty")
    return id


def user_of(*sources: Mapping[str, Any]) -> str | None:
    """The `user_id` of a run's `configurable`, or of a checkpoint's metadata."""
    users = (source.get("user_id") for source in sources)
    return next((str(user) for user in users if user is not None and user != ""), None)


def _deltas(step: Step, codec: Codec) -> set[str]:
    """The delta channels that a checkpoint holds no value of."""
    record = record_of(step)
    counted = outline(record["metadata"], codec).get("counters_since_delta_snapshot") or ()
    return set(counted).difference(record["values"])
