"""The warning for a session whose framework sends all of its history to the model."""

import contextlib
import logging
import math

from longlog import _native, errors
from longlog._records import SessionKey
from longlog._work import Work

logger = logging.getLogger("longlog")

_SESSIONS_MAX = 100_000
# By the session, the length at which it is next measured.
_due: dict[SessionKey, float] = {}


def warn_if_unbounded(session: _native.Session, length: int, advice: str) -> Work[None]:
    """Warns once. `length` is in any unit, and the history is measured as that grows by a tenth."""
    key = session.key
    if length <= _due.get(key, 0):
        return
    if len(_due) >= _SESSIONS_MAX:
        _due.clear()
    _due[key] = length * 1.1
    with contextlib.suppress(errors.LonglogError):
        if (yield session.exceeds_budget()):
            _due[key] = math.inf
            logger.warning(
                "Session %r has outgrown its prompt's budget, and a model that is sent all of it "
                "will refuse that. For summaries and recall, %s",
                key.id,
                advice,
            )
