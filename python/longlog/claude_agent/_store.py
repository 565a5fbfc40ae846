"""The SDK's `SessionStore`, on a longlog store."""

import asyncio
import contextlib
import functools
import os
import weakref
from collections import OrderedDict
from typing import Unpack, cast
from urllib.parse import quote, unquote

import claude_agent_sdk as sdk

from longlog import errors
from longlog._adapter import OVERTAKEN, live_events, open_or_create, until_known
from longlog._loop import settle, start
from longlog._messages import REDACTED, Shape
from longlog._messages import Message as Entry
from longlog._records import Call, Event, SessionInfo, SessionKey
from longlog._settings import Details, Settings
from longlog._store import StoreOrLocation, connect
from longlog.aio import Store
from longlog.claude_agent import _summary

_SHAPE = Shape("claude-transcript")
_PARENT_LABEL = "longlog.claude.parent"
_REMEMBERED_CALLS = 256


class LonglogSessionStore(sdk.SessionStore):
    """Mirrors transcripts durably, and serves them for a resume on any machine.

    A project is a user of longlog's, and each transcript is a session that is never compacted.

    It has all of the SDK's optional methods, and passes the SDK's conformance checks. A session has
    its transcript's id, percent-encoded. An entry is an event with its `uuid` as id and its own
    `timestamp`; `longlog log` and `search` show its message or its attachment. A transcript's
    summary is state, committed with the entries. In a listing, `mtime` is the time of the session's
    last write, by the store's clock.
    """

    store: Store
    """The native API, for search, redaction, expiry and erasure."""

    def __init__(
        self, store: StoreOrLocation, *, app: str = "claude-agent", **settings: Unpack[Settings]
    ) -> None:
        """Opens a location, with the rest of its settings from the environment, or uses a store."""
        self._connection, self._app = connect(store, settings), app
        self.store = Store._on(self._connection)
        self._turns: weakref.WeakValueDictionary[object, asyncio.Lock]
        self._turns = weakref.WeakValueDictionary()
        # A result names no tool, and mostly comes in a later batch than its call.
        self._tools: OrderedDict[str, str] = OrderedDict()

    async def append(self, key: sdk.SessionKey, entries: list[sdk.SessionStoreEntry]) -> None:
        """Stores a batch in one commit, but for the entries whose `uuid` is stored already.

        Those are left out whatever they say. Entries without a `uuid`, such as titles and tags, are
        always appended, as the SDK asks. One object's calls for a transcript are stored in their
        order, and a cancelled one ends first.
        """
        batch: dict[str, tuple[Entry, Event]] = {}
        events = _SHAPE.events(entries, self._tools, os.urandom(16).hex())
        for entry, event in zip(cast("list[Entry]", entries), events, strict=True):
            self._tools.update((it.id, it.name) for it in event.calls if isinstance(it, Call))
            batch.setdefault(event.id, (entry, event))
        while len(self._tools) > _REMEMBERED_CALLS:
            self._tools.popitem(last=False)
        async with self._turn(key):
            await settle(self._append(key, batch))

    async def load(self, key: sdk.SessionKey) -> list[sdk.SessionStoreEntry] | None:
        """Every entry in order, or `None` if there is none. A redacted one has a stand-in.

        A message's stand-in says `[redacted]`, and has the entry's `uuid`, parent, calls and
        results. A title or a tag says the same, and an attachment becomes a system entry that keeps
        its place.
        """
        try:
            entries = await _SHAPE.history(self._connection.store.attach(self._name(key), None))
        except (errors.SessionNotFoundError, errors.SessionReplacedError):
            return None
        return cast("list[sdk.SessionStoreEntry]", entries) or None

    async def list_sessions(self, project_key: str) -> list[sdk.SessionStoreListEntry]:
        """The main transcripts. It reads no entry."""
        return [
            {"session_id": unquote(info.key.id), "mtime": _mtime(info)}
            for info in await self._mains(project_key)
        ]

    async def list_session_summaries(self, project_key: str) -> list[sdk.SessionSummaryEntry]:
        """Those of the main transcripts. It reads no entry, unless a summary was redacted."""
        found = await asyncio.gather(*map(self._summary, await self._mains(project_key)))
        return [summary for summary in found if summary]

    async def list_subkeys(self, key: sdk.SessionListSubkeysKey) -> list[str]:
        """The subpaths of a session's subagents."""
        parent = {_PARENT_LABEL: key["session_id"]}
        children = self.store.sessions(self._app, key["project_key"], labels=parent)
        return [info.key.id.partition("/")[2] async for info in children]

    async def delete(self, key: sdk.SessionKey) -> None:
        """Deletes a transcript. A main one goes after its subagents', so a crash orphans none.

        If a crash comes between them, delete it again.
        """
        async with self._turn(key):
            if not key.get("subpath"):
                for subpath in await self.list_subkeys(key):
                    await self.delete({**key, "subpath": subpath})
            await settle(start(self._connection.store.attach(self._name(key), None).delete()))

    async def close(self) -> None:
        """Closes the store, unless it was open already. Exiting does the same."""
        await self.store.close()

    def _name(self, key: sdk.SessionKey) -> SessionKey:
        """Only a subagent's has a slash."""
        id, subpath = quote(key["session_id"], safe=""), key.get("subpath")
        return SessionKey(self._app, key["project_key"], f"{id}/{subpath}" if subpath else id)

    def _turn(self, key: sdk.SessionKey) -> asyncio.Lock:
        """Keeps one transcript's writes in the order of their calls."""
        return self._turns.setdefault((asyncio.get_running_loop(), self._name(key)), asyncio.Lock())

    async def _append(self, key: sdk.SessionKey, batch: dict[str, tuple[Entry, Event]]) -> None:
        is_main = not key.get("subpath")
        details: Details = {} if is_main else {"labels": {_PARENT_LABEL: key["session_id"]}}
        while batch:
            session = await open_or_create(
                self._connection, self._name(key), keep_history=True, verbatim=True, details=details
            )
            try:
                events, expected = [event for _, event in batch.values()], None
                if is_main:
                    expected = (await start(session.info())).last_seq
                    data = _summary.from_state(await start(session.state(None)))
                    events = list(_summary.with_changes(data, key, batch.values()))
                await until_known(functools.partial(session.append, events, expected, None))
                return
            except errors.IdReusedError as stored:
                del batch[stored.id]
                # An append names only the first, and a batch may have thousands.
                with contextlib.suppress(*OVERTAKEN):
                    reader = live_events(session)
                    while batch and (page := await start(reader.next())):
                        for event in page:
                            batch.pop(event.id, None)
            except OVERTAKEN:
                pass

    async def _mains(self, project_key: str) -> list[SessionInfo]:
        sessions = self.store.sessions(self._app, project_key)
        return [info async for info in sessions if info.last_seq and "/" not in info.key.id]

    async def _summary(self, info: SessionInfo) -> sdk.SessionSummaryEntry | None:
        key: sdk.SessionKey = {"project_key": info.key.user, "session_id": unquote(info.key.id)}
        with contextlib.suppress(errors.SessionNotFoundError, errors.SessionReplacedError):
            session = self._connection.store.attach(info.key, info.incarnation)
            data = _summary.from_state(await start(session.state(None)))
            if REDACTED in data.values():
                data = _summary.fold({}, key, cast("list[Entry]", await self.load(key) or []))
            return {"session_id": key["session_id"], "mtime": _mtime(info), "data": data}
        return None


def _mtime(info: SessionInfo) -> int:
    return int(info.updated_at.timestamp() * 1000)
