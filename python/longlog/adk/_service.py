"""ADK's session service, on a longlog store."""

import hashlib
import os
import sys
import uuid
from typing import Any, Unpack

from google.adk.errors import StaleSessionError
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event
from google.adk.platform.uuid import new_uuid
from google.adk.sessions import BaseSessionService, Session, State
from google.adk.sessions.base_session_service import GetSessionConfig, ListSessionsResponse

from longlog import _json, errors
from longlog._dropin import warn_if_unbounded
from longlog._loop import follow, start
from longlog._records import AdkPage, InvocationInfo, SessionKey
from longlog._settings import Settings
from longlog._store import BaseStore, Store, StoreOrLocation, connect
from longlog._work import drive
from longlog.adk import _codec, _origins, _progress
from longlog.adk._history import Histories, History, unshare_answered_calls
from longlog.adk._revision import Revision, key_of, listed_sessions, lock_of, mark, new_session
from longlog.adk._run import Run
from longlog.adk._working_set import WorkingEvents, is_long_horizon, working_events

_SCHEME = "longlog://"
# Cached in place of a history, to remember that a session is served from its working set.
_LONG_HORIZON = History()
_STALE = (errors.ConflictError, errors.SessionReplacedError, errors.FencedError)

_ADVICE = "give its App plugins=[LongHorizonPlugin()]"


class LonglogSessionService(BaseSessionService):
    """A durable session service. An append returns once its event is on disk.

    It never blocks the event loop, and may be used from several loops and threads. Services on
    one directory share one handle.

    Where ADK's own services differ from each other, this one does as follows:

    - Events come in the order of their appends, whatever their timestamps.
    - A stale `Session` raises `StaleSessionError`, by its position and not by time, and the
      caller's objects are untouched. So does one whose session was deleted and made again. A
      `Session` that was rebuilt from JSON is judged by its time, and then by its last event's id.
    - Tasks that share one `Session` object take turns.
    - The same event is stored once, so a retry is safe, after `OutcomeUnknownError` too. The same
      id with other content raises `IdReusedError`.
    - An append that is cancelled goes on, and the `Session` gets its event once that is stored. The
      next append waits for that.
    - Spaces around a session's id are trimmed, unless it was imported with them.
    - Bytes and dates in state are strings after a reload, and NaN and infinity are `None`.
    - A lone surrogate, nesting past about 200 levels, or an integer past 4,300 digits raises
      `InvalidError`, since ADK could not read it back. Nothing is stored.
    - `flush` does nothing, since an append returns once it is durable.

    Without `LongHorizonPlugin`, a model gets the requests that ADK's in-memory service would give.
    The service then keeps parsed events for `cache_bytes` of JSON, and reads only what was appended
    since, unless something was redacted. Events that can still reach a prompt are parsed afresh for
    each reader, so a callback may edit a request freely. Events that one of ADK's summaries covers
    are shared between readers, and must not be edited.
    """

    store: Store
    """The native API, for what ADK has no method for: forks, labels, expiry and erasure."""

    def __init__(
        self,
        uri: StoreOrLocation,
        *,
        cache_bytes: int = 64 << 20,
        agents_dir: str | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        """Opens a store. Settings that are not given come from the environment.

        Those of compaction and context are for `LongHorizonPlugin`, which takes them from here.

        Args:
            uri: A directory, `memory:`, `postgres://…` or `http(s)://…`, with or without
                `longlog://` before it. `longlog://` alone stands for `LONGLOG_STORE`. Or an open
                store, which stays its owner's to close.
            cache_bytes: How much event JSON to keep parsed. With 0, no event is ever shared
                between two `Session` objects.
        """
        where = uri if isinstance(uri, BaseStore) else os.fspath(uri).removeprefix(_SCHEME)
        self._connection = connect(None if uri == _SCHEME else where, settings)
        self.store = Store._on(self._connection)
        location = self._connection.location
        name = location if location != "memory:" else uuid.uuid4().hex
        self._origin = hashlib.blake2b(os.fsencode(name), digest_size=6).hexdigest()
        self._histories = Histories(cache_bytes)
        _origins.register(self._origin, self._connection)
        if "google.adk.cli.api_server" in sys.modules:
            # Imported late, since it needs this class, and other programs need no web framework.
            from longlog.adk._server import join_servers

            join_servers()

    async def create_session(
        self,
        *,
        app_name: str,
        user_id: str,
        state: dict[str, Any] | None = None,
        session_id: str | None = None,
    ) -> Session:
        key = await self._resolve(app_name, user_id, session_id or "")
        key = key._replace(id=key.id or new_uuid())
        initial = _codec.encode_state(state or {})
        try:
            page = await start(self._connection.store.adk_create(key, initial))
        except errors.SessionExistsError as error:
            raise AlreadyExistsError(f"Session with id {key.id} already exists.") from error
        return new_session(self._origin, page, [])

    async def get_session(
        self,
        *,
        app_name: str,
        user_id: str,
        session_id: str,
        config: GetSessionConfig | None = None,
    ) -> Session | None:
        key = await self._resolve(app_name, user_id, session_id)
        after = config.after_timestamp if config else None
        recent = config.num_recent_events if config else None
        session = None
        try:
            if recent == 0 or (recent and after is None):
                session = await self._load_tail(key, recent or 0)
            while session is None:
                session = await self._load(key)
        except errors.SessionNotFoundError:
            self._histories.put(key, None)
            return None
        if after is not None:
            session.events[:] = [event for event in session.events if event.timestamp >= after]
        if recent:
            del session.events[:-recent]
        elif config is None and not isinstance(session.events, WorkingEvents):
            stored = self._connection.store.attach(key, None)
            await drive(warn_if_unbounded(stored, len(session.events), _ADVICE))
        return session

    async def list_sessions(
        self, *, app_name: str, user_id: str | None = None
    ) -> ListSessionsResponse:
        rows = _json.loads(await start(self._connection.store.adk_list(app_name, user_id)))
        sessions = listed_sessions(self._origin, app_name, rows)
        return ListSessionsResponse(sessions=sessions)

    async def delete_session(self, *, app_name: str, user_id: str, session_id: str) -> None:
        key = await self._resolve(app_name, user_id, session_id)
        await start(self._connection.store.attach(key, None).delete())
        self._histories.put(key, None)

    async def get_user_state(self, *, app_name: str, user_id: str) -> dict[str, Any]:
        shared = await start(self._connection.store.shared_state(app_name, user_id))
        prefix = State.USER_PREFIX
        return {key.removeprefix(prefix): shared[key] for key in shared if key.startswith(prefix)}

    async def append_event(self, session: Session, event: Event) -> Event:
        await self.append_events(session, [event])
        return event

    async def append_events(self, session: Session, events: list[Event]) -> list[Event]:
        """Stores the events in one commit, or none of them and changes nothing."""
        whole = [event for event in events if not event.partial]
        if not whole:
            return list(events)
        run = Run.of(session)
        try:
            await self._append(session, whole, run)
        except errors.SessionNotFoundError as error:
            raise SessionNotFoundError(f"Session {session.id} not found.") from error
        except _STALE as error:
            raise StaleSessionError(f"The session has changed in storage: {error}.") from error
        if run:
            await run.after_append(whole[-1])
        return list(events)

    async def list_resumable(
        self,
        *,
        app_name: str | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
    ) -> list[InvocationInfo]:
        """The interrupted and the paused invocations, oldest first, and none that is running.

        It loads no session. `ResumePlugin` is what records them.
        """
        found, after = [], None
        while True:
            call = self._connection.store.invocation_page(
                True, (app_name, user_id, session_id), after
            )
            page, after = await start(call)
            found += [each for each in page if each.status != "running"]
            if after is None:
                return sorted(found, key=lambda each: each.updated_at)

    async def close(self) -> None:
        """Closes this service's handle, and the store with the last one. Exiting does the same."""
        await self._connection.aclose()
        self._histories = Histories(0)

    async def _resolve(self, app: str, user: str, id: str) -> SessionKey:
        """An id loses its outer spaces, unless a session was imported with them."""
        if id != id.strip():
            try:
                return (
                    await start(self._connection.store.attach((app, user, id), None).info())
                ).key
            except errors.SessionNotFoundError:
                pass
        return SessionKey(app, user, id.strip())

    async def _load_tail(self, key: SessionKey, count: int) -> Session | None:
        """`None` where the newest positions are not the newest events that ADK is to see."""
        page = await start(self._connection.store.adk_session(key, None).read(1, None, count))
        if count and (page.next_seq or page.foreign_rewinds or is_long_horizon(page.session)):
            return None
        events = await _codec.decode_events(payload for _, payload in page.events)
        return new_session(self._origin, page, events)

    async def _load(self, key: SessionKey) -> Session | None:
        """`None` where the cache was wrong, and has been put right for another try."""
        history = self._histories.get(key) or History()
        if history is not _LONG_HORIZON:
            pages = await self._read(key, history.last_seq + 1)
            if pages and not is_long_horizon(pages[-1].session):
                return await self._extend(key, history, pages)
        stored = await start(self._connection.store.adk_session(key, None).working_set())
        if not is_long_horizon(stored.session):
            self._histories.put(key, None)
            return None
        self._histories.put(key, _LONG_HORIZON)
        return new_session(self._origin, stored, await working_events(stored))

    async def _extend(
        self, key: SessionKey, known: History, pages: list[AdkPage]
    ) -> Session | None:
        info = pages[0].session
        # A log that is shorter than before was restored from a backup.
        is_same_log = known.incarnation == info.incarnation and known.last_seq <= info.last_seq
        has_changed = known.redactions != info.redactions or any(each.has_rewind for each in pages)
        if known.last_seq and (has_changed or not is_same_log):
            self._histories.put(key, None)
            return None
        history, events = await known.extended(pages)
        self._histories.put(key, history)
        return new_session(self._origin, pages[0], events)

    async def _read(self, key: SessionKey, from_seq: int) -> list[AdkPage]:
        """The log as far as the first page saw it, or nothing if the session is replaced."""
        store = self._connection.store
        pages = [await start(store.adk_session(key, None).read(from_seq, None, None))]
        info = pages[0].session
        session = store.adk_session(key, info.incarnation)
        try:
            while (next_seq := pages[-1].next_seq) and not is_long_horizon(pages[-1].session):
                pages.append(await start(session.read(next_seq, info.last_seq, None)))
        except errors.SessionReplacedError:
            return []
        return pages

    async def _append(self, session: Session, events: list[Event], run: Run | None) -> None:
        """A write outlives a caller that is cancelled, and keeps the session's turn to its end."""
        turn = lock_of(session)
        await turn.acquire()
        try:
            if _progress.is_workflow_checkpoint(events[-1]):
                await _progress.let_nodes_start()
            _progress.spare_answered_calls(events[-1], session)
            encoded = [
                (*_codec.encode_event(each), run.standing_keys(each) if run else [])
                for each in events
            ]
            _, incarnation, seq = Revision.of(session) or await self._recognize(session)
            store = self._connection.store
            write = run.turn.join if run else store.adk_session(key_of(session), incarnation).append
            writing = start(write(encoded, seq))
        except BaseException:
            turn.release()
            raise

        def end_turn() -> None:
            turn.release()
            last = self._take_in(session, events, writing.result(), seq)
            mark(session, self._origin, incarnation, last)

        await follow(writing, end_turn)

    def _take_in(self, session: Session, events: list[Event], at: list[int], seq: int) -> int:
        """Gives a session the stored events that follow `seq`, and returns its new position."""
        # A retried event is one that the caller has already, unless its reply was lost.
        stored = dict(zip(at, events, strict=True))
        while event := stored.get(seq + 1):
            seq += 1
            self._apply_temp_state(session, event)
            self._commit_event_to_session(session, self._trim_temp_delta_state(event))
            session.last_update_time = event.timestamp
            unshare_answered_calls(session.events, len(session.events) - 1)
        return seq

    async def _recognize(self, session: Session) -> Revision:
        """The revision of a session that has no marker, such as one rebuilt from JSON."""
        page = await start(
            self._connection.store.adk_session(key_of(session), None).read(1, None, 1)
        )
        newest = [_codec.decode_event(payload).id for _, payload in page.events]
        is_current = newest == [event.id for event in session.events[-1:]]
        if page.updated > session.last_update_time and not is_current:
            raise StaleSessionError("The session has changed in storage since it was loaded.")
        return Revision(self._origin, page.session.incarnation, page.session.last_seq)
