"""Finding the store that served a session, whatever wraps the service that a runner was given."""

import weakref

from google.adk.agents.invocation_context import InvocationContext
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


def is_foreign_evaluation(context: InvocationContext) -> bool:
    """Whether ADK is evaluating the app on a service of its own. Only its plugin shows that."""
    is_evaluation = context.plugin_manager.get_plugin("request_intercepter_plugin") is not None
    is_nested = context._parent_invocation_id is not None
    return is_evaluation and not is_nested and Revision.of(context.session) is None
