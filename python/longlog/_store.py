"""The handle on a store."""

import os
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any, Self, Unpack

from longlog import _native
from longlog._connection import Connection
from longlog._records import Expired, Hit, InvocationInfo, SessionInfo, SessionPage, Stats
from longlog._session import Session
from longlog._settings import Details, Only, Settings
from longlog.errors import InvalidError


class Store:
    """A store of sessions: a directory, `memory:`, `postgres://…` or a server's `http(s)://…`.

    Every call blocks, with the GIL released, and may be made from any thread. A write returns
    once it is durable, and is atomic under any crash.
    """

    def __init__(self, location: str | os.PathLike[str], **settings: Unpack[Settings]) -> None:
        """Opens a store, making it if there is none. It reads no environment variable."""
        self._connection = Connection(location, _native.Options(settings, from_env=False))

    @classmethod
    def from_env(
        cls, location: str | os.PathLike[str] | None = None, **settings: Unpack[Settings]
    ) -> Self:
        """Opens a store, taking what is not given here from the environment."""
        store = cls.__new__(cls)
        where = location if location is not None else (os.environ.get("LONGLOG_STORE") or None)
        if where is None:
            raise InvalidError("no store is named; give its location, or set LONGLOG_STORE")
        store._connection = Connection(where, _native.Options(settings, from_env=True))
        return store

    def create_session(
        self,
        app: str,
        user: str,
        id: str = "",
        *,
        state: Mapping[str, Any] | None = None,
        keep_history: bool | None = None,
        verbatim: bool = False,
        **details: Unpack[Details],
    ) -> Session:
        """Makes a session, with a UUID if it has no id. Raises `SessionExistsError`.

        A `verbatim` one is never compacted, for a log whose events refer to each other.
        """
        key = (app, user, id)
        call = self._store.create_session(key, state or {}, keep_history, verbatim, details)
        return Session(self._connection, call.wait())

    def session(self, app: str, user: str, id: str, *, create: bool = False) -> Session:
        """Opens a session. Raises `SessionNotFoundError`, unless told to create it."""
        return Session(self._connection, self._store.session((app, user, id), create).wait())

    def session_page(
        self,
        app: str | None = None,
        user: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        page_size: int = 100,
        after: str | None = None,
    ) -> SessionPage:
        """One page of the sessions that have all the labels, newest first. It reads no event."""
        return self._store.session_page(app, user, dict(labels or {}), page_size, after).wait()

    def sessions(
        self,
        app: str | None = None,
        user: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
    ) -> Iterator[SessionInfo]:
        """As `session_page`, page after page."""
        after = None
        while True:
            page = self.session_page(app, user, labels=labels, after=after)
            yield from page.sessions
            if (after := page.next) is None:
                return

    def invocations(
        self,
        app: str | None = None,
        user: str | None = None,
        session: str | None = None,
        *,
        unfinished: bool = False,
    ) -> Iterator[InvocationInfo]:
        """Invocations, or only the running, paused and interrupted ones. It reads no event."""
        after = None
        while True:
            page, after = self._store.invocation_page(
                unfinished, (app, user, session), after
            ).wait()
            yield from page
            if after is None:
                return

    def search(
        self,
        app: str,
        user: str,
        query: str,
        limit: int = 10,
        around: int = 0,
        *,
        from_seq: int | None = None,
        to_seq: int | None = None,
        **only: Unpack[Only],
    ) -> list[Hit]:
        """As `Session.search`, in all of a user's sessions in an app."""
        span = (from_seq, to_seq)
        return self._store.search((app, user), query, (limit, around), span, only).wait()

    def shared_state(self, app: str, user: str | None = None) -> dict[str, Any]:
        """An app's `app:` keys, and a user's `user:` keys, with their prefixes."""
        return self._store.shared_state(app, user).wait()

    def erase_session(self, app: str, user: str, id: str) -> bool:
        """Deletes a session and rewrites the files that held it. Returns whether it existed."""
        return self._store.erase_session((app, user, id)).wait()

    def erase_user(self, app: str, user: str) -> int:
        """Erases a user's `user:` state and sessions. Returns the number of sessions."""
        return self._store.erase_user(app, user).wait()

    def expire(
        self,
        *,
        default_ttl: timedelta | None = None,
        abandon_after: timedelta | None = None,
        dry_run: bool = False,
    ) -> Expired:
        """Deletes the sessions that have outlived their time and have no unfinished invocation.

        Paused and interrupted invocations that have been idle for `abandon_after` go first.
        """
        return self._store.expire(default_ttl, abandon_after, dry_run).wait()

    def stats(self, largest: int = 10) -> Stats:
        """Where the space goes, with the largest sessions. It reads the whole store."""
        return self._store.stats(largest).wait()

    def vacuum(self) -> None:
        """Rewrites an embedded store's files now, to free what was deleted or pruned."""
        self._store.vacuum().wait()

    def health(self) -> None:
        """Raises `UnavailableError` unless the store can take writes."""
        self._store.health().wait()

    def close(self) -> None:
        """Closes this handle, and the store with the last one."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _store(self) -> _native.Store:
        return self._connection.store
