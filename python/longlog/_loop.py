"""Awaiting the store's calls from any event loop."""

import asyncio
import itertools
import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from longlog import _native

T = TypeVar("T")


class _Waiters:
    """One loop's calls in flight. Only the loop holds it, so the two go together."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.port = _native.Port()
        self.tickets = itertools.count()
        self.futures: dict[int, asyncio.Future[Any]] = {}
        loop.add_reader(self.port.fileno(), self._wake)

    def _wake(self) -> None:
        for ticket, succeeded, value in self.port.collect():
            future = self.futures.pop(ticket)
            if future.cancelled():
                continue
            if succeeded:
                future.set_result(value)
            else:
                future.set_exception(value)


_waiters: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, weakref.ref[_Waiters]]
_waiters = weakref.WeakKeyDictionary()
# A child has none of the workers.
os.register_at_fork(after_in_child=_waiters.clear)


def start(call: _native.Call[T]) -> asyncio.Future[T]:
    """Runs a call on a worker thread. Cancelling the future does not stop the call."""
    loop = asyncio.get_running_loop()
    known = _waiters.get(loop)
    waiters = known() if known else None
    if waiters is None:
        waiters = _Waiters(loop)
        _waiters[loop] = weakref.ref(waiters)
    ticket = next(waiters.tickets)
    waiters.port.submit(ticket, call)
    future = waiters.futures[ticket] = loop.create_future()
    return future


def follow(call: asyncio.Future[Any], step: Callable[[], None]) -> asyncio.Future[None]:
    """Takes a step after a call, even if the future that reports the step is cancelled."""
    stepped = call.get_loop().create_future()

    def take_step(_: object) -> None:
        try:
            step()
        except Exception as error:
            if not stepped.cancelled():
                stepped.set_exception(error)
        else:
            if not stepped.cancelled():
                stepped.set_result(None)

    call.add_done_callback(take_step)
    return stepped
