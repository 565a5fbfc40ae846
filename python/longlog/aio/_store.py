"""The handle on a store, for coroutines."""

from typing import Self

from longlog._store import BaseStore
from longlog._store import Store as Blocking
from longlog.aio._methods import detaching, paged, settling
from longlog.aio._session import opening


class Store(BaseStore):
    """`longlog.Store`, whose calls are awaited. It may be used from several loops and threads.

    Only opening it blocks. A write that is cancelled ends first, stored or not, and then raises
    `CancelledError`.

    A cancelled read, `expire`, `vacuum` or `reindex` raises at once, and the work runs out by
    itself. Each event loop has a pool of up to 64 workers, which never take the GIL. A subscriber
    or a `ModelSummarizer` waits outside that pool. Appends that are in flight together share a
    sync.
    """

    create_session = opening(Blocking.create_session)
    session = opening(Blocking.session)
    session_page = detaching(Blocking.session_page)
    sessions = paged(Blocking.sessions)
    invocations = paged(Blocking.invocations)
    search = detaching(Blocking.search)
    search_all = detaching(Blocking.search_all)
    shared_state = detaching(Blocking.shared_state)
    erase_session = settling(Blocking.erase_session)
    erase_user = settling(Blocking.erase_user)
    expire = detaching(Blocking.expire)
    stats = detaching(Blocking.stats)
    vacuum = detaching(Blocking.vacuum)
    health = detaching(Blocking.health)

    async def close(self) -> None:
        """Waits a little for summaries in progress, and closes this handle."""
        await self._connection.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
