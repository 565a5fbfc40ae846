"""Finding the store that served a session, whatever wraps the service that a runner was given."""

import weakref

from google.adk.sessions import Session

from longlog._connection import Connection
from longlog.adk._revision import Revision
from longlog.errors import InvalidError

_origins: weakref.WeakKeyDictionary[Connection, str] = weakref.WeakKeyDictionary()


def register(origin: str, connection: Connection) -> None:
    _origins[connection] = origin


def locate(session: Session, service: object) -> tuple[Connection, int]:
    """The session's store, and its incarnation there."""
    if revision := Revision.of(session):
        own = getattr(service, "_connection", None)
        if isinstance(own, Connection):
            return own, revision.incarnation
        for reference in reversed(_origins.keyrefs()):
            connection = reference()
            if connection and connection.close.alive and _origins[connection] == revision.origin:
                return connection, revision.incarnation
    raise InvalidError(
        f"longlog's plugins need a LonglogSessionService, not {type(service).__name__}"
    )
