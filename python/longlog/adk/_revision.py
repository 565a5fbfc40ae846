"""Which stored session an ADK `Session` is, and how much of its log it has seen."""

import asyncio
import weakref
from typing import Any, NamedTuple, Self

from google.adk.events import Event
from google.adk.sessions import Session

from longlog._records import AdkPage, AdkWorkingSet, SessionKey

_PREFIX = "longlog"
_MARKER = "_storage_update_marker"


class Revision(NamedTuple):
    """It lives in ADK's storage marker, the one field that ADK's wrappers carry along."""

    origin: str
    """Names the store, so that a plugin finds the service behind any wrapper."""
    incarnation: int
    seq: int

    @classmethod
    def of(cls, session: Session) -> Self | None:
        match (_private(session).get(_MARKER) or "").split(":"):
            case [prefix, origin, incarnation, seq] if prefix == _PREFIX:
                return cls(origin, int(incarnation), int(seq))
        return None


def mark(session: Session, origin: str, incarnation: int, seq: int) -> None:
    """Gives a session its `Revision`."""
    _private(session)[_MARKER] = f"{_PREFIX}:{origin}:{incarnation}:{seq}"


def _private(session: Session) -> dict[str, Any]:
    """Reaching a private attribute by its name takes pydantic ten times as long."""
    return session.__pydantic_private__ or {}


def key_of(session: Session) -> SessionKey:
    return SessionKey(session.app_name, session.user_id, session.id)


def new_session(origin: str, stored: AdkPage | AdkWorkingSet, events: list[Event]) -> Session:
    info, state = stored.session, stored.state or {}
    app, user, id = info.key
    session = Session(
        id=id, app_name=app, user_id=user, state=state, last_update_time=stored.updated
    )
    # Given to the constructor, each event would be validated and the list copied.
    session.events = events
    mark(session, origin, info.incarnation, info.last_seq)
    return session


def listed_sessions(origin: str, app: str, rows: list[list[Any]]) -> list[Session]:
    """Each is restored as a pickle would be, which takes a third of the time of constructing it."""
    blank = Session(id="", app_name=app, user_id="", state={}, events=[], last_update_time=0)
    fields, given, private = vars(blank), blank.model_fields_set, _private(blank)
    sessions = []
    for updated, user, id, incarnation, seq, state in rows:
        own = {"id": id, "user_id": user, "state": state, "events": [], "last_update_time": updated}
        session = Session.__new__(Session)
        session.__setstate__(
            {
                "__dict__": fields | own,
                "__pydantic_fields_set__": given.copy(),
                "__pydantic_private__": private.copy(),
            }
        )
        mark(session, origin, incarnation, seq)
        sessions.append(session)
    return sessions


_locks: weakref.WeakValueDictionary[tuple[int, asyncio.AbstractEventLoop], asyncio.Lock]
_locks = weakref.WeakValueDictionary()


def lock_of(session: Session) -> asyncio.Lock:
    """Tasks that share one `Session` object take turns, and are not rivals."""
    # A loop that ends during a write never releases its lock.
    return _locks.setdefault((id(session), asyncio.get_running_loop()), asyncio.Lock())
