"""The SDK's summary of a transcript, kept as state so that a listing reads no event."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from claude_agent_sdk import SessionKey, SessionStoreEntry, fold_session_summary

from longlog import _json
from longlog._messages import Message as Entry
from longlog._records import Event

_PREFIX = "summary:"
# This time is stored digit by digit. As a number it could contain someone's PIN by chance, and
# redacting that would take the transcript's first entries too.
_TIME = "created_at"


def from_state(state: Mapping[str, Any]) -> dict[str, Any]:
    data = {name.removeprefix(_PREFIX): state[name] for name in state if name.startswith(_PREFIX)}
    if isinstance(data.get(_TIME), list):
        data[_TIME] = int("".join(data[_TIME]))
    return data


def fold(data: dict[str, Any], key: SessionKey, entries: list[Entry]) -> dict[str, Any]:
    before: Any = {"session_id": key["session_id"], "mtime": 0, "data": data}
    return fold_session_summary(before, key, cast("list[SessionStoreEntry]", entries))["data"]


def with_changes(
    data: dict[str, Any], key: SessionKey, batch: Iterable[tuple[Entry, Event]]
) -> Iterator[Event]:
    """Each event with its own change to the summary, which its redaction therefore removes."""
    for entry, event in batch:
        before, data = data, fold(data, key, [entry])
        changed = (name for name in data if name not in before or before[name] != data[name])
        yield dataclasses.replace(
            event,
            state_delta={_PREFIX + name: _stored(name, data[name]) for name in changed},
            state_remove=[_PREFIX + name for name in before if name not in data],
        )


def _stored(name: str, value: object) -> object:
    return list(str(value)) if name == _TIME else _json.nearest(value)
