"""A transcript's entries as events, and back."""

import uuid
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, TypeAlias

from longlog import _json
from longlog._messages import REDACTED, SHAPES, gist_of
from longlog._records import Call, Event, LoggedEvent

Entry: TypeAlias = dict[str, Any]

CONTENT_TYPE = "application/vnd.anthropic.transcript+json"
# An anchor holds an entry's parent, because a redaction leaves the header and nothing else.
_PARENT = "parent:"


def id_of(entry: Entry) -> str | None:
    id = entry.get("uuid")
    return id if isinstance(id, str) and id else None


def calls_of(entry: Entry) -> list[Call]:
    return [Call(id, str(block.get("name", ""))) for id, block in _blocks(entry, "tool_use", "id")]


def event_of(entry: Entry, tools: Mapping[str, str]) -> Event:
    """`tools` has the tool of each recent call, by the call's id."""
    id = id_of(entry)
    results = [call for call, _ in _blocks(entry, "tool_result", "tool_use_id")]
    return Event(
        next((tools[call] for call in results if call in tools), str(entry.get("type", ""))),
        _json.payload(entry),
        content_type=CONTENT_TYPE,
        id=id or str(uuid.uuid4()),
        calls=calls_of(entry),
        results=results,
        anchors=[_PARENT + str(entry.get("parentUuid") or "")] if id else [],
    )


def stand_in(event: LoggedEvent, session_id: str) -> Entry | None:
    """For a redacted entry that others may name as their parent, or whose call they answer."""
    parents = (each.removeprefix(_PARENT) for each in event.anchors if each.startswith(_PARENT))
    if (parent := next(parents, None)) is None:
        return None
    [message] = SHAPES["anthropic"].write(gist_of(event))
    if event.author == "assistant":
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        message = {"role": "assistant", "id": event.id, "type": "message", "content": blocks}
    elif not event.results:
        message = {"role": "user", "content": REDACTED}
    return {
        "type": message["role"],
        "uuid": event.id,
        "parentUuid": parent or None,
        "sessionId": session_id,
        "timestamp": datetime.fromtimestamp(event.timestamp, UTC).isoformat(),
        "message": message,
    }


def _blocks(entry: Entry, kind: str, id_field: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The format is the SDK's own secret, so an entry that does not fit it just has none."""
    message = entry.get("message")
    content = message.get("content") if isinstance(message, dict) else None
    for block in content if isinstance(content, list) else ():
        is_kind = isinstance(block, dict) and block.get("type") == kind
        if is_kind and isinstance(id := block.get(id_field), str) and id:
            yield id, block
