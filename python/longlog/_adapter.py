"""What each adapter does alike with the session under it."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from longlog import _native, errors
from longlog._connection import Connection
from longlog._loop import start
from longlog._records import SessionKey
from longlog._settings import Details

T = TypeVar("T")

_ATTEMPTS = 3
OVERTAKEN = (errors.ConflictError, errors.SessionNotFoundError, errors.SessionReplacedError)
"""Another writer came first, and nothing was stored. Read the session again, and retry."""


async def open_or_create(
    connection: Connection,
    key: SessionKey,
    *,
    keep_history: bool | None,
    verbatim: bool = False,
    details: Details | None = None,
) -> _native.Session:
    while True:
        with contextlib.suppress(errors.SessionNotFoundError):
            return await start(connection.store.session(key, False))
        with contextlib.suppress(errors.SessionExistsError):
            creating = connection.store.create_session(
                key, {}, keep_history, verbatim, details or {}
            )
            return await start(creating)


def live_events(
    session: _native.Session,
    from_seq: int | None = None,
    *,
    backward: bool = False,
    limit: int | None = None,
) -> _native.Reader:
    return session.events((from_seq, None), None, (None,) * 3, backward, limit, {"live": True})


async def until_known(write: Callable[[], _native.Call[T]]) -> T:
    """Repeats a write whose outcome is unknown. Its events must have ids, so that it is a retry."""
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(errors.OutcomeUnknownError):
            return await start(write())
    return await start(write())
