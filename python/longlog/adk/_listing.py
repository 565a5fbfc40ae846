"""All the sessions of an app or a user, which ADK asks for in one list."""

from google.adk.sessions import Session

from longlog import _json, _native
from longlog._loop import start
from longlog.adk._revision import mark

# Pages are small, so that sessions are built from one while a worker reads the next.
_FIRST_PAGE_SIZE, _PAGE_SIZE = 50, 250


async def list_all(store: _native.Store, origin: str, app: str, user: str | None) -> list[Session]:
    """Oldest first, with their state and no events.

    A session that is written to meanwhile moves to the front of the store's listing. So the front
    is read again, until one page is enough to reach a session that has not moved.
    """
    found: dict[tuple[str, str], tuple[float, str, str, int, Session]] = {}

    def take(page: str) -> bool:
        """Whether every session of the page was new, or had moved."""
        for owner, id, incarnation, seq, written, updated, state in _json.loads(page):
            if (known := found.get((owner, id))) and known[3] == written:
                return False
            session = Session(
                id=id, app_name=app, user_id=owner, state=state, events=[], last_update_time=updated
            )
            mark(session, origin, incarnation, seq)
            found[owner, id] = (updated, owner, id, written, session)
        return True

    size = _FIRST_PAGE_SIZE
    while True:
        page, after = await start(store.adk_list(app, user, size, None))
        pages = 1
        while after:
            reading = start(store.adk_list(app, user, _PAGE_SIZE, after))
            if not take(page):
                reading.cancel()
                break
            (page, after), pages = await reading, pages + 1
        else:
            take(page)
        if pages == 1:
            return [each[-1] for each in sorted(found.values())]
        # Or writers who outpace a small page would keep this going.
        size = min(2 * size, 1000)
