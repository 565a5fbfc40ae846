"""One run of an agent, owned for the length of an `async with`."""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import logging
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from longlog import _json, errors, steps
from longlog._horizon import Horizon, Summarizer, resolved
from longlog._leases import Renewal
from longlog._loop import settle, start
from longlog._records import Appended, Event, Lease, PendingCall, Replay, Status
from longlog._session import BaseSession

logger = logging.getLogger("longlog")

_KEY = "idempotency_key"
_NOWHERE = 1 << 63
_ENDINGS: dict[type, Status] = {
    steps.Paused: "paused",
    steps.Completed: "completed",
    steps.Failed: "failed",
    steps.Abandoned: "abandoned",
}


class Invocation:
    """From `Session.invocation`. Entering it begins the invocation, or claims it to go on.

    Its lease is renewed meanwhile. Leaving the block completes it. An exception or a cancellation
    leaves it interrupted, for the next `async with` to resume. Entering one that has completed
    claims nothing: its calls give their stored results, and only its own events can be appended
    again. Entering one that is running, failed or abandoned raises `InvocationStatusError`.
    """

    id: str
    status: Status | None = None
    """How it stands, as far as this object knows. `None` until it is entered."""
    replay: Replay | None = None
    """Where it had stopped, unless it is new."""

    def __init__(
        self,
        session: BaseSession,
        id: str,
        opening: Sequence[Event | steps.Step],
        summarizer: Summarizer | None,
    ) -> None:
        self.id, self._session, self._opening = id, session, opening
        self._horizon = Horizon(session, summarizer)
        self._pending: dict[str, PendingCall] = {}
        self._results: dict[str, Any] = {}
        # Held through each write, so that the end follows them all.
        self._turn = asyncio.Lock()

    async def __aenter__(self) -> Self:
        try:
            await settle(self._enter())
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
        if self.status == "completed" and all(isinstance(each, Event) for each in entries):
            # Only a retry gets past a position at which no log ends.
            with contextlib.suppress(errors.ConflictError):
                return await start(
                    self._session._session.append(self._own(entries), _NOWHERE, None)
                )
        return await settle(self._write(entries))

    async def call(self, id: str, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        """Runs a tool, unless the call with this id has a stored result, and returns the result.

        A tool with a parameter `idempotency_key` gets a key that is the same on every attempt.
        If it raises, its outcome stays unknown, and the next attempt runs it again.
        """
        if id not in self._results:
            if id not in self._pending:
                name = getattr(tool, "__name__", type(tool).__name__)
                await self.append(steps.CallStarted(id, name, arguments))
            self._check_owned()
            keyed = with_key(tool, arguments, self._pending[id].idempotency_key)
            await self.append(steps.CallFinished(id, await resolved(tool(**keyed))))
        # As JSON has it, so that the first attempt sees what a later one would.
        return _json.loads(_json.dumps(self._results[id]))

    async def pause(self, reason: str = "") -> None:
        """Lets go of it until something outside has happened, such as an approval."""
        await self._end(steps.Paused(reason))

    async def fail(self, reason: str = "") -> None:
        """Ends it so that it is not resumed."""
        await self._end(steps.Failed(reason))

    async def _enter(self) -> None:
        if self.status:
            raise errors.InvalidError("it was entered before; ask the session for another")
        try:
            await self._open()
        except errors.InvocationStatusError as refusal:
            if refusal.status != "completed":
                await self._claim()
            else:
                self._take_up(await start(self._session._session.replay(self.id)))
                self.status = "completed"

    async def _open(self) -> None:
        await self._begin(self._opening)

    async def _begin(self, entries: Sequence[Event | steps.Step]) -> None:
        """One commit has the beginning and the first entries, so that no crash parts the two."""
        # Without an id it would borrow an event's, and a rival would be taken for a retry.
        owned = [steps.Began(id=str(uuid.uuid4())), *self._own(entries)]
        lease, appended = await start(self._session._session.begin_with(self.id, owned))
        self._hold(lease)
        self._note(entries, appended)

    async def _claim(self) -> Replay:
        lease, replay = await start(self._session._session.resume(self.id, None))
        self._hold(lease)
        self._take_up(replay)
        return replay

    def _hold(self, lease: Lease) -> None:
        self._lease, self.status = lease, "running"
        renew = functools.partial(self._session._native.renew, lease)
        self._renewal = Renewal(self._session.key.id, self._session._connection.lease, renew)
        if self._session._connection.options.resumability:
            self._renewal.start()

    def _take_up(self, replay: Replay) -> None:
        self.replay = replay
        self._pending = {call.id: call for call in replay.pending_calls}
        finished = (call for call in replay.completed_calls if call.id not in self._pending)
        self._results = {call.id: call.result for call in finished}

    def _own(self, entries: Iterable[Event | steps.Step]) -> list[Event | steps.Step]:
        return [
            dataclasses.replace(each, invocation_id=self.id) if isinstance(each, Event) else each
            for each in entries
        ]

    def _check_owned(self) -> None:
        if self.status != "running":
            raise errors.InvalidError(f"invocation {self.id!r} is {self.status or 'not entered'}")

    async def _write(
        self, entries: Sequence[Event | steps.Step], *, discard_steps: bool = False
    ) -> Appended:
        async with self._turn:
            self._check_owned()
            session = self._session._session
            owned = self._own(entries)
            appended = await start(session.append(owned, None, self._lease, discard_steps))
            self._renewal.postpone()
            self._note(entries, appended)
            return appended

    def _note(self, entries: Sequence[Event | steps.Step], appended: Appended) -> None:
        """Keeps the calls and the status as a replay would give them."""
        if appended.positions and all(each.retried for each in appended.positions):
            return  # So were the steps beside them.
        later = iter(appended.positions)
        position = appended.positions[0].seq - 1 if appended.positions else appended.last_seq
        for entry in entries:
            if isinstance(entry, Event):
                position = next(later).seq
            elif isinstance(entry, steps.CallStarted) and entry.call not in self._pending:
                key = self._session._native.idempotency_key(self.id, position, entry.call)
                self._results.pop(entry.call, None)
                self._pending[entry.call] = PendingCall(
                    id=entry.call, tool=entry.tool, arguments=entry.arguments, idempotency_key=key
                )
            elif isinstance(entry, steps.CallFinished):
                self._pending.pop(entry.call, None)
                self._results[entry.call] = entry.result
            elif status := _ENDINGS.get(type(entry)):
                self.status = status
                self._renewal.stop()

    async def _end(self, *entries: Event | steps.Step, discard_steps: bool = False) -> None:
        """Commits entries of which the last is an ending. If that fails, it is interrupted."""
        try:
            await settle(self._write(entries, discard_steps=discard_steps))
        finally:
            await self._interrupt()

    async def _interrupt(self) -> None:
        if self.status == "running":
            await settle(self._release())

    async def _release(self) -> None:
        async with self._turn:
            if self.status != "running":
                return
            self.status = "interrupted"
            if not self._renewal.stop():
                return
            if self._renewal.last:
                await asyncio.wrap_future(self._renewal.last)
            try:
                await start(self._session._session.release(self._lease))
            except errors.LonglogError as error:
                # That must not hide what interrupted it, and a lease runs out by itself.
                logger.warning("Invocation %r was not released: %s", self.id, error)


def with_key(tool: Callable[..., Any], arguments: Mapping[str, Any], key: str) -> dict[str, Any]:
    """A tool's arguments, with the idempotency key if it has a parameter for that."""
    with contextlib.suppress(ValueError):  # Some built-in functions have no signature.
        if _KEY in inspect.signature(tool).parameters:
            return {**arguments, _KEY: key}
    return dict(arguments)
