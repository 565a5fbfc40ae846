"""Renewing leases from a thread, since a tool that blocks the event loop is still alive."""

import asyncio
import concurrent.futures
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Coroutine
from datetime import timedelta

from longlog import _native, errors
from longlog._loop import start

logger = logging.getLogger("longlog")

_BEAT_SECONDS = 0.25
LOST = (
    errors.FencedError,
    errors.InvocationStatusError,
    errors.NotFoundError,
    errors.SessionReplacedError,
    errors.ClosedError,
)
"""The invocation is no longer this owner's to write to."""


class Renewal:
    """Renews one lease at each third of its length, from `start` until `stop` or its loss."""

    def __init__(
        self, session: str, length: timedelta, renew: Callable[[], _native.Call[None]]
    ) -> None:
        self.session_id, self._renew = session, renew
        self._period_seconds = length.total_seconds() / 3
        self.postpone()
        self.last: concurrent.futures.Future[None] | None = None
        """The newest renewal. Wait for it between `stop` and a release, which it would undo."""

    def start(self) -> None:
        _heartbeat.add(self)

    def stop(self) -> bool:
        """Returns whether this is the call that stopped it."""
        with _heartbeat.lock:
            was_kept = self in _heartbeat.kept
            _heartbeat.kept.discard(self)
            return was_kept

    def postpone(self) -> None:
        """For after a write under the lease, which renews it too."""
        self._due_at = time.monotonic() + self._period_seconds

    def beat(self) -> Coroutine[None, None, None] | None:
        """What is due, if anything. The heartbeat's thread asks this, and runs it."""
        return self._renew_once() if time.monotonic() >= self._due_at else None

    async def _renew_once(self) -> None:
        with _heartbeat.lock:
            if self not in _heartbeat.kept:
                return
            self.last = concurrent.futures.Future()
            self.last.set_running_or_notify_cancel()
        self.postpone()
        try:
            await start(self._renew())
        except LOST:
            self._due_at = math.inf
            raise
        finally:
            self.last.set_result(None)


class _Heartbeat:
    """The one thread, which runs for as long as there is a lease to keep."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.kept: set[Renewal] = set()
        self.lock = threading.Lock()
        self._is_beating = False

    def add(self, renewal: Renewal) -> None:
        with self.lock:
            self.kept.add(renewal)
            if not self._is_beating:
                threading.Thread(
                    target=lambda: asyncio.run(self._beat()), name="longlog-leases", daemon=True
                ).start()
                self._is_beating = True

    async def _beat(self) -> None:
        """A renewal waits for its session's append, which may stall. So none waits for another."""
        busy: set[Renewal] = set()

        async def attend(renewal: Renewal, work: Coroutine[None, None, None]) -> None:
            try:
                await work
            except Exception as error:
                logger.warning("A lease in session %r was not kept: %s", renewal.session_id, error)
            busy.remove(renewal)

        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(_BEAT_SECONDS)
                with self.lock:
                    if not self.kept:
                        self._is_beating = False
                        return
                    idle = self.kept - busy
                for renewal in idle:
                    if work := renewal.beat():
                        busy.add(renewal)
                        tasks.create_task(attend(renewal, work))


_heartbeat = _Heartbeat()
os.register_at_fork(after_in_child=_heartbeat.reset)
