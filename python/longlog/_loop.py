"""Awaiting the store's calls from any event loop."""

import asyncio
import itertools
import os
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from longlog import _native

T = TypeVar("T")

# Also the most appends that one loop can have in one sync.
_WORKERS_MAX = 64
_PATIENT_WORKERS_MAX = 4096


class _Waiters:
    """One loop's calls in flight. Only the loop holds it, so the two go together."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.port = _native.Port(_WORKERS_MAX)
        self.patient_port = _native.Port(_PATIENT_WORKERS_MAX)
        self.tickets = itertools.count()
        self.futures: dict[int, asyncio.Future[Any]] = {}
        for port in (self.port, self.patient_port):
            loop.add_reader(port.fileno(), self._wake, port)

    def _wake(self, port: _native.Port) -> None:
        for ticket, succeeded, value in port.collect():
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


def start(call: _native.Call[T], *, is_patient: bool = False) -> asyncio.Future[T]:
    """Runs a call on a worker thread. Cancelling the future does not stop the call.

    A patient call waits for something else than the store, such as a model or the next event.
    Those have workers of their own, so that no append queues behind them.
    """
    loop = asyncio.get_running_loop()
    known = _waiters.get(loop)
    waiters = known() if known else None
    if waiters is None:
        waiters = _Waiters(loop)
        _waiters[loop] = weakref.ref(waiters)
    ticket = next(waiters.tickets)
    (waiters.patient_port if is_patient else waiters.port).submit(ticket, call)
    future = waiters.futures[ticket] = loop.create_future()
    return future


async def settle(work: Awaitable[T]) -> T:
    """Puts a cancellation off until the work has ended, so that nothing later overtakes it."""
    future = asyncio.ensure_future(work)
    cancellation = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from (None if future.cancelled() else future.exception())
    return future.result()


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
