"""Opening stores. A directory has one owner, so all its users in a process share one handle."""

import contextlib
import os
import threading
import weakref
from dataclasses import dataclass

from longlog import _native
from longlog.errors import ClosedError, ForkedError


@dataclass
class _Opened:
    store: _native.Store
    users: int = 0


# Reentrant, because the collector may close one store while another is being opened.
_lock = threading.RLock()
_directories: dict[str, _Opened] = {}


def _forget_the_parents() -> None:
    global _lock
    _lock = threading.RLock()
    _directories.clear()


os.register_at_fork(after_in_child=_forget_the_parents)


class Connection:
    """One user's share of an open store. It closes when it is collected, or at exit."""

    def __init__(self, location: str | os.PathLike[str], options: _native.Options) -> None:
        location = os.path.expanduser(location)
        is_directory = _native.Store.is_directory(location)
        self.location = os.path.realpath(location) if is_directory else location
        with _lock:
            opened = _directories.get(self.location)
            if opened is None:
                opened = _Opened(_native.Store.open(location, options).wait())
            self._store = opened.store.with_options(options)
            opened.users += 1
            if is_directory:
                _directories[self.location] = opened
        self.options = options
        # A lease's length is fixed by whoever opened the store first, or by its server.
        self.lease = opened.store.options.lease
        self.close = weakref.finalize(self, _leave, self.location, opened)

    @property
    def store(self) -> _native.Store:
        if not self.close.alive:
            raise ClosedError("the store is closed")
        return self._store


def _leave(location: str, opened: _Opened) -> None:
    with _lock, contextlib.suppress(ForkedError):
        opened.users -= 1
        if opened.users == 0:
            if _directories.get(location) is opened:
                del _directories[location]
            opened.store.close().wait()
