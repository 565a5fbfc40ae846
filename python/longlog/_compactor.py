"""Compaction that a plugin or an adapter drives itself: at a turn's end, or beside the next."""

import asyncio
import concurrent.futures
import contextlib
import functools
import logging
import os
import threading
import weakref
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Generic, Literal, TypeVar

from longlog import _native, errors
from longlog._loop import start
from longlog._records import SessionKey

logger = logging.getLogger("longlog")

T = TypeVar("T")

# ADK gives a plugin five seconds to close.
_CLOSE_SECONDS = 3
_GONE = (errors.ClosedError, errors.SessionNotFoundError, errors.SessionReplacedError)


@dataclass
class Work(Generic[T]):
    """One session's compaction, and the model that writes its summaries."""

    session: _native.Session
    options: _native.Options
    take: Callable[[_native.Compaction], _native.Call[T | None]]
    """Gives the next piece of a window, in the form that `write` reads."""
    write: Callable[[T], Awaitable[str]]
    timeout: timedelta = timedelta(minutes=2)
    """For one piece. By default, as long as the store lets a worker claim a window."""
    has_failed: bool = False
    """After a failure it does nothing more. The next turn brings new work."""

    async def run(self, driver: Literal["worker", "turn"]) -> tuple[bool, bool]:
        """Returns whether anything was covered, and whether the rest was put off. Never fails."""
        if self.has_failed:
            return False, False
        compaction = _native.Compaction(self.session, self.options, driver, is_for_model=True)
        try:
            while piece := await start(self.take(compaction)):
                await self._answer(compaction, piece)
        except asyncio.CancelledError:
            await start(compaction.cancel())
            raise
        except _GONE:
            pass
        except Exception:
            self.has_failed = True
            logger.warning("Session %r was not compacted", self.session.key.id, exc_info=True)
        done, is_deferred = await start(compaction.outcome())
        return bool(done), is_deferred

    async def _answer(self, compaction: _native.Compaction, piece: T) -> None:
        try:
            async with asyncio.timeout(self.timeout.total_seconds()):
                answering = compaction.answer(await self.write(piece))
        except Exception as error:
            with contextlib.suppress(errors.SummarizerError):
                await start(compaction.fail(repr(error)))
            raise
        await start(answering)


@dataclass
class _Job:
    work: Work[Any]
    is_due: bool = True
    is_dropped: bool = False
    task: asyncio.Task[None] | None = None
    ended: concurrent.futures.Future[None] = field(default_factory=concurrent.futures.Future)

    @property
    def is_orphaned(self) -> bool:
        return self.task is not None and not self.task.done() and self.task.get_loop().is_closed()


class Compactor:
    """Runs at most one background compaction for each session, from any loop or thread.

    Across processes, it is the store that lets only one worker have a session's next window.
    """

    def __init__(self) -> None:
        self._reset()
        _compactors.add(self)

    def __reduce__(self) -> tuple[type["Compactor"], tuple[()]]:
        """A copy has none of the jobs."""
        return Compactor, ()

    def _reset(self) -> None:
        self._jobs: dict[SessionKey, _Job] = {}
        self._lock = threading.Lock()

    async def after_turn(self, work: Work[Any]) -> None:
        """Compacts if that is due. With `background` it returns at once."""
        if not work.options.background:
            await work.run("worker")
            return
        with self._lock:
            if (job := self._jobs.get(work.session.key)) and not job.is_orphaned:
                job.work, job.is_due = work, True
                return
            job = self._jobs[work.session.key] = _Job(work)
        self._start(job)

    async def within_turn(self, work: Work[Any]) -> bool:
        """Compacts if the next prompt would pass the threshold. Returns whether it may have."""
        if not work.options.token_threshold:
            return False
        is_covered, is_deferred = await work.run("turn")
        if is_deferred and (job := self._jobs.get(work.session.key)) and not job.is_orphaned:
            await _ending([job], None)
            await work.run("turn")
            return True
        return is_covered

    async def close(self) -> None:
        """Waits a little for the summaries in progress, and drops the rest, which loses nothing."""
        jobs = [job for job in list(self._jobs.values()) if not job.is_orphaned]
        await _ending(jobs, _CLOSE_SECONDS)
        for job in jobs:
            job.is_dropped = True
            if job.task and not job.task.done():
                with contextlib.suppress(RuntimeError):  # Its loop has just closed.
                    job.task.get_loop().call_soon_threadsafe(job.task.cancel)
        await _ending(jobs, 1)

    def _start(self, job: _Job) -> asyncio.Task[None]:
        job.task = asyncio.create_task(self._work(job), name="longlog-compaction")
        job.task.add_done_callback(functools.partial(self._end, job))
        return job.task

    async def _work(self, job: _Job) -> None:
        while self._take(job):
            await job.work.run("worker")

    def _take(self, job: _Job) -> bool:
        """Whether there is more to do. If not, the next turn starts a new job."""
        with self._lock:
            is_due, job.is_due = job.is_due and not job.is_dropped, False
            if not is_due and self._jobs.get(job.work.session.key) is job:
                del self._jobs[job.work.session.key]
            return is_due

    def _end(self, job: _Job, task: asyncio.Task[None]) -> None:
        if task.cancelled() and not job.is_dropped:
            # Its loop is ending, as after each turn of a blocking caller. It goes on in its own.
            job.is_due = True
            threading.Thread(
                target=self._go_on, args=[job], name="longlog-compaction", daemon=True
            ).start()
            return
        job.is_dropped = True
        self._take(job)
        job.ended.set_result(None)

    def _go_on(self, job: _Job) -> None:
        async def alone() -> None:
            await asyncio.wait([self._start(job)])

        asyncio.run(alone())


async def _ending(jobs: list[_Job], seconds: float | None) -> None:
    if waiting := [asyncio.wrap_future(job.ended) for job in jobs if not job.ended.done()]:
        await asyncio.wait(waiting, timeout=seconds)


def _forget_the_parents() -> None:
    for compactor in _compactors:
        compactor._reset()


_compactors: weakref.WeakSet[Compactor] = weakref.WeakSet()
os.register_at_fork(after_in_child=_forget_the_parents)
