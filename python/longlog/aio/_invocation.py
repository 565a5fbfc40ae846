"""One run of an agent, owned for the length of an `async with`."""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar

from longlog import _native, errors, steps
from longlog._horizon import Horizon, Summarizer, resolved
from longlog._loop import settle, start
from longlog._records import Appended, Event, Replay, Status
from longlog._session import BaseSession

logger = logging.getLogger("longlog")

T = TypeVar("T")

_KEY = "idempotency_key"


class Invocation:
    """From `Session.invocation`. Entering it begins the invocation, or claims it to go on.

    Its lease is renewed meanwhile. Leaving the block completes it. An exception or a cancellation
    leaves it interrupted, for the next `async with` to resume. Entering one that has completed
    claims nothing: its calls give their stored results, and only its own events can be appended
    again. Entering one that is running, failed or abandoned raises `InvocationStatusError`.

    Under `lean`, entering a completed one that was pruned raises `PrunedError`. A thread renews the
    lease, even while a tool blocks the event loop.
    """

    id: str

    def __init__(
        self, session: BaseSession, id: str, opening: Sequence[Event], summarizer: Summarizer | None
    ) -> None:
        self.id, self._session, self._opening = id, session, opening
        self._horizon = Horizon(session, summarizer)
        self._turn = _native.Turn(session._native, id)
        # Writes are stored in the order in which they were asked for.
        self._writing = asyncio.Lock()

    @property
    def status(self) -> Status | None:
        """How it stands, as far as this object knows. `None` until it is entered."""
        return self._turn.status()

    @property
    def replay(self) -> Replay | None:
        """Where it had stopped, unless it is new."""
        return self._replay if self.status else None

    async def __aenter__(self) -> Self:
        if self.status:
            raise errors.InvalidError("it was entered before; ask the session for another")
        try:
            await self._in_order(self._open())
        except asyncio.CancelledError:
            await self._interrupt()
            raise
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            await self._interrupt()
            return
        if self.status == "running":
            await self._end(steps.Completed())
        await self._horizon.after_turn()

    async def append(self, *entries: Event | steps.Step) -> Appended:
        """As `Session.append`, under the lease. The events get the invocation's id."""
        if self.status is None:
            self._check_owned()
        return await self._write(entries)

    async def call(self, id: str, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        """Runs a tool, unless the call with this id has a stored result, and returns the result.

        A tool with a parameter `idempotency_key` gets a key that is the same on every attempt.
        If it raises, its outcome stays unknown, and the next attempt runs it again.

        Arguments and results are JSON values. A plain function runs on the event loop, and a
        coroutine function is awaited.
        """
        if not self._turn.result(id):
            if self.status is None:
                self._check_owned()
            name = getattr(tool, "__name__", type(tool).__name__)
            key = await self._in_order(self._turn.start_call(id, name, arguments))
            result = await resolved(tool(**with_key(tool, arguments, key)))
            await self.append(steps.CallFinished(id, result))
        # It is read back from JSON, so that the first attempt sees what a later one would.
        return self._turn.result(id)[0]

    async def pause(self, reason: str = "") -> None:
        """Lets go of it until something outside has happened, such as an approval."""
        await self._end(steps.Paused(reason))

    async def fail(self, reason: str = "") -> None:
        """Ends it so that it is not resumed."""
        await self._end(steps.Failed(reason))

    @functools.cached_property
    def _replay(self) -> Replay | None:
        return self._turn.replay()

    def _open(self) -> _native.Call[None]:
        return self._turn.open(self._opening)

    def _check_owned(self) -> None:
        if self.status != "running":
            raise errors.InvalidError(f"invocation {self.id!r} is {self.status or 'not entered'}")

    async def _in_order(self, call: _native.Call[T]) -> T:
        async def write() -> T:
            async with self._writing:
                return await start(call)

        return await settle(write())

    async def _write(
        self, entries: Sequence[Event | steps.Step], *, discard_steps: bool = False
    ) -> Appended:
        self._session._session  # noqa: B018 - raises once the store is closed
        own = [
            dataclasses.replace(each, invocation_id=self.id) if isinstance(each, Event) else each
            for each in entries
        ]
        return await self._in_order(self._turn.append(own, discard_steps))

    async def _end(self, *entries: Event | steps.Step, discard_steps: bool = False) -> None:
        """Commits entries of which the last is an ending. If that fails, it is interrupted."""
        self._check_owned()
        try:
            await self._write(entries, discard_steps=discard_steps)
        finally:
            await self._interrupt()

    async def _interrupt(self) -> None:
        try:
            if self.status == "running":
                await self._in_order(self._turn.close(None))
        except errors.LonglogError as error:
            # That must not hide what interrupted it, and a lease runs out by itself.
            logger.warning("Invocation %r was not released: %s", self.id, error)


def with_key(tool: Callable[..., Any], arguments: Mapping[str, Any], key: str) -> dict[str, Any]:
    """A tool's arguments, with the idempotency key if it has a parameter for that."""
    with contextlib.suppress(ValueError):  # Some built-in functions have no signature.
        if _KEY in inspect.signature(tool).parameters:
            return {**arguments, _KEY: key}
    return dict(arguments)
