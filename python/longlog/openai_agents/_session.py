"""The SDK's `Session`, on a longlog store."""

import contextlib
import dataclasses
import functools
import uuid
from typing import Any, Unpack, cast

from agents.memory.session_settings import coerce_session_settings, resolve_session_limit

from agents import SessionABC, SessionSettings, TResponseInputItem
from longlog import _native, errors, steps
from longlog._adapter import OVERTAKEN, live_events, open_or_create, until_known
from longlog._dropin import warn_if_unbounded
from longlog._horizon import Summarizer
from longlog._loop import settle, start
from longlog._records import Event, Lease, LoggedEvent, SessionKey
from longlog._settings import Settings
from longlog._store import StoreOrLocation, connect
from longlog._work import drive
from longlog.aio import Store
from longlog.openai_agents import _items
from longlog.openai_agents._items import Item

_ADVICE = "call longlog.openai_agents.run in place of Runner.run"


class LonglogSession(SessionABC):
    """A durable session. A write returns once it is on disk, and ends even if it is cancelled.

    Under the SDK's `Runner` it is a whole history, as `SQLiteSession` is. Under this package's
    `run` it is compacted too, and its runs can be resumed.

    A response's consecutive items are one event, so that no summary parts reasoning from its call.
    Every other item is an event of its own. A redacted item comes back as `[redacted]`, and calls
    still pair with their outputs. The attribute `store` is the async API, and `key` is the
    session's name in it.

    `OpenAIResponsesCompactionSession` can wrap it under the `Runner`, and then replaces the history
    in one commit. `run` refuses that wrapper.
    """

    key: SessionKey
    store: Store
    """The native API, for search, redaction, forks, expiry and erasure."""

    def __init__(
        self,
        session_id: str,
        store: StoreOrLocation,
        *,
        app: str = "openai-agents",
        user: str = "default",
        session_settings: SessionSettings | dict[str, Any] | None = None,
        summarizer: Summarizer | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        """The session is made by its first write.

        Args:
            store: An open store, or a location, whose other settings come from the environment.
            summarizer: For `run`: a `ModelSummarizer`, or a function that summarizes a `Plan`'s
                `text`. By default it is the model of the agent that the run starts with.
        """
        if not session_id:
            raise errors.InvalidError("a session needs an id")
        self.session_id, self.key = session_id, SessionKey(app, user, session_id)
        self.session_settings = coerce_session_settings(session_settings or SessionSettings())
        self._connection, self._summarizer = connect(store, settings), summarizer
        self.store = Store._on(self._connection)
        # The incarnation last written to. Knowing it saves each append a round trip.
        self._known: _native.Session | None = None

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The newest `limit` items, oldest first. By default, as many as the settings say.

        They include those that a summary covers. Where those were pruned, a call without a limit
        gives the summaries in their place. A limit of zero or less gives none.
        """
        limit = resolve_session_limit(limit, self.session_settings)
        try:
            newest = None if limit is None else max(limit, 0)
            session = self._connection.store.attach(self.key, None)
            items = await _items.history(session, newest)
            if limit is None:
                await drive(warn_if_unbounded(session, len(items), _ADVICE))
        except (errors.SessionNotFoundError, errors.SessionReplacedError):
            items = []  # It was cleared, at some moment of this read if not before.
        return cast("list[TResponseInputItem]", items)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Appends them in one commit."""
        if items:
            await settle(self._append(_items.events_of(cast("list[Item]", items))))

    async def pop_item(self) -> TResponseInputItem | None:
        """Undoes the newest item and returns it. Of several callers, each gets another.

        That holds across processes. The item stays in the log until it is redacted. A run that
        loses an item is not resumed.
        """
        return cast("TResponseInputItem | None", await settle(self._pop()))

    async def clear_session(self) -> None:
        """Deletes the session. The next write makes it again."""
        await settle(start(self._connection.store.attach(self.key, None).delete()))

    async def close(self) -> None:
        """Closes the store, unless it was open already. Exiting does the same."""
        await self.store.close()

    async def _atomic_replace_items(self, items: list[Item]) -> bool:
        """Without this, the SDK's own compaction clears and then adds, and a crash loses all."""
        try:
            await settle(self._append([_undoing(1), *_items.events_of(items)]))
        except errors.PrunedError:
            return False
        return True

    async def _append(self, events: list[Event]) -> None:
        while True:
            self._connection.store  # noqa: B018 - raises once the store is closed
            session = self._known = self._known or await open_or_create(
                self._connection, self.key, keep_history=True
            )
            with contextlib.suppress(*OVERTAKEN):
                await until_known(functools.partial(session.append, events, None, None))
                return
            self._known = None

    async def _pop(self) -> Item | None:
        store = self._connection.store
        while True:
            try:
                info = await start(store.attach(self.key, None).info())
            except errors.SessionNotFoundError:
                return None
            with contextlib.suppress(*OVERTAKEN):
                return await _pop(store.attach(self.key, info.incarnation), info.last_seq)


async def read_all(reader: _native.Reader) -> list[LoggedEvent]:
    events: list[LoggedEvent] = []
    while page := await start(reader.next()):
        events += page
    return events


async def _pop(session: _native.Session, last_seq: int) -> Item | None:
    """One commit undoes the newest event, and puts back its other items."""
    items: list[Item] = []
    below = last_seq
    while not items:
        reader = live_events(session, below, backward=True, limit=1)
        if not below or not (found := await start(reader.next())):
            return None
        [event], items = found, _items.items_of(found)
        below = event.seq - 1
    *rest, popped = items
    entries: list[Event | steps.Step] = [_undoing(event.seq)]
    entries += (
        dataclasses.replace(each, invocation_id=event.invocation_id)
        for each in _items.events_of(rest, agent=event.author)
    )
    ending = await _ending(session, event)
    lease = Lease.shared(event.invocation_id or "") if ending else None
    await until_known(lambda: session.append([*entries, *ending], last_seq, lease, True))
    return popped


def _undoing(from_seq: int) -> Event:
    return Event("longlog", id=str(uuid.uuid4()), rewinds_to=from_seq)


async def _ending(session: _native.Session, popped: LoggedEvent) -> list[steps.Step]:
    """Undoing an event reopens its run, and a resume would then put back what was popped."""
    if not popped.invocation_id:
        return []
    try:
        run = (await start(session.replay(popped.invocation_id))).invocation
    except (errors.InvocationNotFoundError, errors.PrunedError, errors.ResumabilityOffError):
        return []
    if run.first_seq == popped.seq:
        return []  # The whole run is undone with it.
    if run.status == "failed":
        return [steps.Failed(run.reason)]
    return [steps.Completed() if run.status == "completed" else steps.Abandoned()]
