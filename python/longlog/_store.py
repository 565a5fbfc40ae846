"""The handle on a store."""

import os
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Self, TypeAlias, Unpack

from longlog import _native
from longlog._blocking import Pages, blocking, paged
from longlog._connection import Connection
from longlog._native import Call
from longlog._records import Expired, Hit, InvocationInfo, SessionInfo, SessionPage, Stats
from longlog._session import opening
from longlog._settings import Details, Only, Settings

_PAGE_SIZE = 100


class BaseStore:
    """What the blocking store and the async one have in common."""

    def __init__(self, location: str | os.PathLike[str], **settings: Unpack[Settings]) -> None:
        """Opens a store, making it if there is none. It reads no environment variable."""
        self._connection = Connection(location, settings, from_env=False)

    @classmethod
    def from_env(
        cls, location: str | os.PathLike[str] | None = None, **settings: Unpack[Settings]
    ) -> Self:
        """Opens a store, taking what is not given here from the environment."""
        return cls._on(Connection(location, settings, from_env=True))

    @classmethod
    def _on(cls, connection: Connection) -> Self:
        store = cls.__new__(cls)
        store._connection = connection
        return store

    @property
    def _store(self) -> _native.Store:
        return self._connection.store


StoreOrLocation: TypeAlias = BaseStore | str | os.PathLike[str]


def connect(store: StoreOrLocation | None, settings: Settings) -> Connection:
    """How every adapter reaches its store. `None` stands for `LONGLOG_STORE`.

    `settings` come first, then those of an open store, or for a location the environment's.
    """
    if isinstance(store, BaseStore):
        return store._connection.lend(settings)
    return Connection(store, Settings(share=True) | settings, from_env=True)


class Store(BaseStore):
    """A store of sessions: a directory, `memory:`, `postgres://…` or a server's `http(s)://…`.

    Every call blocks, with the GIL released, and may be made from any thread. A write returns
    once it is durable, and is atomic under any crash.

    Positions are `int`, durations `timedelta`, and the store's times aware `datetime`s.

    It takes the settings of compaction as keywords, and these, with the variable that `from_env`
    reads for each and the default:

        context_windows          CONTEXT_WINDOW_CONFIG, a JSON file   {}, from model to tokens
        context_window_default   CONTEXT_WINDOW_DEFAULT               None
        context_window_warn_pct  CONTEXT_WINDOW_WARN_PCT              None
        resumability             RESUMABILITY                         True
        lease                                                         30 s, or a server's own
        create                                                        True
        share                                                         False
        memory_budget_bytes      LONGLOG_MEMORY_MIB                   256 MiB
        compression                                                   True
        recall_across_sessions   LONGLOG_RECALL_ACROSS_SESSIONS       False
        embedder                 LONGLOG_EMBEDDER                     None
        embedder_model           LONGLOG_EMBEDDER_MODEL               None
        embedder_key             LONGLOG_EMBEDDER_KEY                 None
        encryption_key           LONGLOG_ENCRYPTION_KEY, or …_FILE    None
        token                    LONGLOG_TOKEN                        None
        tls_ca                   LONGLOG_TLS_CA                       None

    Handles on one directory in one process are one opening. Each has its own settings, except for
    `share`, `lease`, `memory_budget_bytes` and `compression`, which are those of the first. The
    store closes with its last handle, or when the process exits. Closing it also ends the adapters
    that were given it.

    After `fork()`, each child connects anew at its first call. A fork closes the directories that
    have not been used yet, so that a child can own them. If the parent had made a call, a child
    raises `ForkedError` on `memory:` or a directory that is not shared, and after a second on a
    shared one that has no owner. A server or PostgreSQL serves as before. A read, a subscription or
    a draft that the parent had begun stays the parent's.
    """

    @opening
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
    ) -> Call[_native.Session]:
        """Makes a session, with a UUID if it has no id. Raises `SessionExistsError`.

        A `verbatim` one is never compacted, for a log whose events refer to each other.
        """
        key = (app, user, id)
        return self._store.create_session(key, state or {}, keep_history, verbatim, details)

    @opening
    def session(
        self, app: str, user: str, id: str, *, create: bool = False
    ) -> Call[_native.Session]:
        """Opens a session. Raises `SessionNotFoundError`, unless told to create it."""
        return self._store.session((app, user, id), create)

    @blocking
    def session_page(
        self,
        app: str | None = None,
        user: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        page_size: int = 100,
        after: str | None = None,
    ) -> Call[SessionPage]:
        """One page of the sessions that have all the labels, newest first. It reads no event."""
        return self._store.session_page(app, user, dict(labels or {}), page_size, after)

    @paged
    def sessions(
        self,
        app: str | None = None,
        user: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
    ) -> Pages[SessionInfo]:
        """As `session_page`, page after page."""
        after = None
        while True:
            page = yield self._store.session_page(app, user, dict(labels or {}), _PAGE_SIZE, after)
            yield page.sessions
            if (after := page.next) is None:
                return

    @paged
    def invocations(
        self,
        app: str | None = None,
        user: str | None = None,
        session: str | None = None,
        *,
        unfinished: bool = False,
    ) -> Pages[InvocationInfo]:
        """Invocations, or only the running, paused and interrupted ones. It reads no event."""
        after = None
        while True:
            page, after = yield self._store.invocation_page(unfinished, (app, user, session), after)
            yield page
            if after is None:
                return

    @blocking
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
        words_only: bool = False,
        **only: Unpack[Only],
    ) -> Call[list[Hit]]:
        """As `Session.search`, in all of a user's sessions in an app."""
        span, keywords = (from_seq, to_seq), {**only, "words_only": words_only}
        return self._store.search((app, user), query, (limit, around), span, keywords)

    @blocking
    def search_all(
        self,
        query: str,
        limit: int = 10,
        around: int = 0,
        *,
        app: str | None = None,
        words_only: bool = False,
        **only: Unpack[Only],
    ) -> Call[list[Hit]]:
        """For operators: as `search`, in every user's sessions, of one app or of all."""
        keywords = {**only, "words_only": words_only}
        return self._store.search_all(app, query, (limit, around), keywords)

    @blocking
    def shared_state(self, app: str, user: str | None = None) -> Call[dict[str, Any]]:
        """An app's `app:` keys, and a user's `user:` keys, with their prefixes."""
        return self._store.shared_state(app, user)

    @blocking
    def erase_session(self, app: str, user: str, id: str) -> Call[bool]:
        """Deletes a session and rewrites the files that held it. Returns whether it existed."""
        return self._store.erase_session((app, user, id))

    @blocking
    def erase_user(self, app: str, user: str) -> Call[int]:
        """Erases a user's `user:` state and sessions. Returns the number of sessions."""
        return self._store.erase_user(app, user)

    @blocking
    def expire(
        self,
        *,
        default_ttl: timedelta | None = None,
        abandon_after: timedelta | None = None,
        dry_run: bool = False,
    ) -> Call[Expired]:
        """Deletes the sessions that have outlived their time and have no unfinished invocation.

        Paused and interrupted invocations that have been idle for `abandon_after` go first.
        """
        return self._store.expire(default_ttl, abandon_after, dry_run)

    @blocking
    def stats(self, largest: int = 10) -> Call[Stats]:
        """Where the space goes, with the largest sessions. It reads the whole store."""
        return self._store.stats(largest)

    @blocking
    def vacuum(self) -> Call[None]:
        """Rewrites an embedded store's files now, to free what was deleted or pruned."""
        return self._store.vacuum()

    @blocking
    def health(self) -> Call[None]:
        """Raises `UnavailableError` unless the store can take writes."""
        return self._store.health()

    def close(self) -> None:
        """Closes this handle, and the store with the last one."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
