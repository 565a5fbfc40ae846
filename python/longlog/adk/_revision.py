"""Which stored session an ADK `Session` is, and how much of its log it has seen."""

import asyncio
import weakref
from typing import Any, NamedTuple, Self

from google.adk.events import Event
from google.adk.sessions import Session

from longlog._records import SessionInfo, SessionKey

_PREFIX = "longlog"


class Revision(NamedTuple):
    """It lives in ADK's storage marker, the one field that ADK's wrappers carry along."""

    origin: str
    """Names the store, so that a plugin finds the service behind any wrapper."""
    incarnation: int
    seq: int

    @classmethod
    def of(cls, session: Session) -> Self | None:
        # Reading a private attribute by its name takes pydantic ten times as long.
        marker = (session.__pydantic_private__ or {}).get("_storage_update_marker")
        match (marker or "").split(":"):
            case [prefix, origin, incarnation, seq] if prefix == _PREFIX:
                return cls(origin, int(incarnation), int(seq))
        return None

    def mark(self, session: Session) -> None:
        session._storage_update_marker = f"{_PREFIX}:{self.origin}:{self.incarnation}:{self.seq}"


def key_of(session: Session) -> SessionKey:
    return SessionKey(session.app_name, session.user_id, session.id)


def update_time(info: SessionInfo) -> float:
    return info.created_at.timestamp() if info.last_timestamp is None else info.last_timestamp


def new_session(
    origin: str, info: SessionInfo, state: dict[str, Any] | None, events: list[Event]
) -> Session:
    app, user, id = info.key
    session = Session(
        id=id, app_name=app, user_id=user, state=state or {}, last_update_time=update_time(info)
    )
    # Given to the constructor, each event would be validated and the list copied.
    session.events = events
    Revision(origin, info.incarnation, info.last_seq).mark(session)
    return session


_locks: weakref.WeakValueDictionary[int, asyncio.Lock] = weakref.WeakValueDictionary()


def lock_of(session: Session) -> asyncio.Lock:
    """Tasks that share one `Session` object take turns, and are not rivals."""
    return _locks.setdefault(id(session), asyncio.Lock())
