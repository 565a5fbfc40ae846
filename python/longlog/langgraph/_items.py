"""A long-term store's items as sessions.

An item's user is its namespace, and its one event has its value. It has a label for each start of
its namespace, by which a search lists no item that it does not want.
"""

import base64
import bisect
import contextlib
import hashlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import unquote

from langgraph.store.base import GetOp, Item, ListNamespacesOp, PutOp, SearchItem, SearchOp
from pydantic_core import from_json, to_json

from longlog import _native, errors
from longlog._adapter import OVERTAKEN
from longlog._connection import Connection
from longlog._records import Event, LoggedEvent, SessionInfo, SessionKey, SessionPage
from longlog._work import Work
from longlog.langgraph._filters import has_all, is_match

_ITEM = "application/vnd.langgraph.item+json"
_ID_MAX_BYTES = 1000


class Vectors(NamedTuple):
    model: str
    packed: list[bytes]


@dataclass
class _Stored:
    info: SessionInfo
    updated_at: datetime
    fields: dict[str, Any]

    def parts(self) -> dict[str, Any]:
        """The arguments of LangGraph's `Item`."""
        names = {"namespace": _namespace(self.info), "key": self.fields["key"]}
        times = {"created_at": self.fields["created_at"], "updated_at": self.updated_at}
        return names | times | {"value": self.fields["value"]}

    def score(self, query: Vectors) -> float | None:
        """That of its nearest field. Vectors of two models are never compared."""
        own = self.fields["vectors"] if self.fields["model"] == query.model else ()
        scores = (_native.cosine(a, base64.b64decode(b)) for a in query.packed for b in own)
        return max((score for score in scores if score is not None), default=None)


class Items:
    def __init__(self, connection: Connection, app: str) -> None:
        self._connection, self._app = connection, app

    def get(self, op: GetOp) -> Work[Item | None]:
        stored = yield from self._read(self._key(op.namespace, op.key))
        if stored and op.refresh_ttl:
            yield from self._refresh(stored)
        return Item(**stored.parts()) if stored else None

    def put(self, op: PutOp, vectors: Vectors) -> Work[None]:
        store, key = self._connection.store, self._key(op.namespace, op.key)
        if op.value is None:
            yield store.attach(key, None).delete()
            return
        ttl = None if op.ttl is None else timedelta(minutes=op.ttl)
        starts = (_label(op.namespace[:size]) for size in range(1, len(op.namespace) + 1))
        details = {"labels": dict(starts), "ttl": ttl}
        while True:
            with contextlib.suppress(errors.SessionExistsError, *OVERTAKEN):
                old = yield from self._read(key)
                event = _event(op, vectors, old.fields["created_at"] if old else datetime.now(UTC))
                try:
                    info = old.info if old else (yield store.attach(key, None).info())
                except errors.SessionNotFoundError:
                    session = yield store.create_session(key, {}, True, True, details)
                    yield session.append([event], 0, None)
                    return
                session = store.attach(key, info.incarnation)
                if info.ttl != ttl:
                    yield session.edit({"ttl": ttl})
                yield session.replace([event], info.last_seq, None)
                return

    def search(self, op: SearchOp, query: Vectors) -> Work[list[SearchItem]]:
        """The most recently written first, or with a query's vector the nearest."""
        found: list[tuple[float | None, _Stored]] = []

        times: list[datetime] = []

        def consider(info: SessionInfo) -> Work[bool]:
            # A read that refreshes an item moves its session up, so an item is no newer than that.
            newer = len(times) - bisect.bisect_left(times, info.updated_at)
            if not query.packed and newer >= op.offset + op.limit:
                return False
            stored = yield from self._read(info.key, info)
            if stored and has_all(stored.fields["value"], op.filter or {}):
                found.append((stored.score(query), stored))
                bisect.insort(times, stored.updated_at)
                stored.fields["vectors"] = ()
            return True

        yield from self._each(op.namespace_prefix, consider)
        found.sort(key=lambda it: (it[0] is not None, it[0] or 0, it[1].updated_at), reverse=True)
        found = found[op.offset :][: op.limit]
        for _, stored in found if op.refresh_ttl else ():
            yield from self._refresh(stored)
        return [SearchItem(**stored.parts(), score=score) for score, stored in found]

    def namespaces(self, op: ListNamespacesOp) -> Work[list[tuple[str, ...]]]:
        conditions, found = op.match_conditions or (), set()
        prefix = next((it.path for it in conditions if it.match_type == "prefix"), ())

        def note(info: SessionInfo) -> Work[bool]:
            namespace = _namespace(info)
            if _is_live(info) and all(is_match(namespace, it) for it in conditions):
                found.add(namespace[: op.max_depth])
            yield from ()
            return True

        yield from self._each(list(itertools.takewhile(lambda it: it != "*", prefix)), note)
        return sorted(found)[op.offset :][: op.limit]

    def _key(self, namespace: Sequence[str], key: str) -> SessionKey:
        text = key.encode(errors="surrogatepass")
        is_plain = key.isprintable() and 0 < len(text) <= _ID_MAX_BYTES and not key.startswith("#")
        id = key if is_plain else f"#{hashlib.sha256(text).hexdigest()}"
        return SessionKey(self._app, _label(namespace)[1], id)

    def _each(
        self, prefix: Sequence[str], visit: Callable[[SessionInfo], Work[bool]]
    ) -> Work[None]:
        """Visits the sessions under a prefix, until it is told to stop."""
        labels, after, size = dict([_label(prefix)] if prefix else []), None, 32
        while True:
            store = self._connection.store
            page: SessionPage = yield store.session_page(self._app, None, labels, size, after)
            for info in page.sessions:
                if not (yield from visit(info)):
                    return
            after, size = page.next, 1000
            if after is None:
                return

    def _read(self, key: SessionKey, info: SessionInfo | None = None) -> Work[_Stored | None]:
        """An item that has been redacted is gone."""
        store = self._connection.store
        while True:
            try:
                known: SessionInfo = info or (yield store.attach(key, None).info())
                if not _is_live(known):
                    return None
                session = store.attach(key, known.incarnation)
                reader = session.events((None, None), 1, (None, None, None), False, 1, {})
                events: list[LoggedEvent] = yield reader.next()
            except errors.SessionNotFoundError:
                return None
            except errors.SessionReplacedError:
                info = None
                continue
            if not events or events[0].content_type != _ITEM:
                return None
            updated_at = datetime.fromtimestamp(events[0].timestamp, UTC)
            return _Stored(known, updated_at, from_json(events[0].payload))

    def _refresh(self, stored: _Stored) -> Work[None]:
        """A session's time to live counts from its last change, which an edit is."""
        if (ttl := (info := stored.info).ttl) is not None:
            with contextlib.suppress(errors.DeniedError, *OVERTAKEN):
                yield self._connection.store.attach(info.key, info.incarnation).edit({"ttl": ttl})


def _event(op: PutOp, vectors: Vectors, created_at: object) -> Event:
    encoded = [base64.b64encode(vector).decode() for vector in vectors.packed]
    fields = {"key": op.key, "created_at": created_at, "value": dict(op.value or {})}
    try:
        payload = to_json(
            fields | {"model": vectors.model, "vectors": encoded}, inf_nan_mode="null"
        )
    except ValueError as error:
        raise errors.InvalidError(f"an item's value must be JSON: {error}") from error
    return Event("langgraph", payload, content_type=_ITEM)


def _is_live(info: SessionInfo) -> bool:
    """A kill may leave a session that never got its event."""
    has_expired = info.ttl is not None and info.updated_at + info.ttl <= datetime.now(UTC)
    return info.last_seq > 0 and not has_expired


def _label(namespace: Sequence[str]) -> tuple[str, str]:
    parts = (str(part).replace("%", "%25").replace(".", "%2E") for part in namespace)
    return f"namespace.{len(namespace)}", ".".join(parts)


def _namespace(info: SessionInfo) -> tuple[str, ...]:
    return tuple(map(unquote, info.key.user.split(".")))
