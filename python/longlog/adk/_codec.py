"""ADK's events and state as JSON. Whatever is accepted here can be read back."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Any

import pydantic
import pydantic_core
from google.adk.events import Event
from google.adk.sessions import State
from google.adk.sessions._session_util import make_json_safe_state

from longlog.errors import InvalidError

# About 4 ms of parsing, after which the loop's other tasks get a turn.
_EVENTS_PER_SLICE = 100
_SHAPE, _LONG_NUMBER = bytes.maketrans(b"{123456789", b"[000000000"), b"0" * 500


def encode_event(event: Event) -> tuple[bytes, bytes | None]:
    """The event's JSON, and its state delta. The caller's objects are left as they are."""
    delta = _lasting(event.actions.state_delta)
    requests = event.actions.requested_auth_configs
    if requests or len(delta) < len(event.actions.state_delta):
        # Under its fields' own names, an auth scheme would be read back as another class.
        by_alias = pydantic_core.to_jsonable_python(requests, by_alias=True, exclude_none=True)
        changes = {"state_delta": delta, "requested_auth_configs": by_alias}
        event = event.model_copy(update={"actions": event.actions.model_copy(update=changes)})
    try:
        payload = _readable_json(event)
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"event {event.id!r} cannot be stored: {_cause(error)}") from error
    return payload, encode_state(delta) if delta else None


def _readable_json(event: Event) -> bytes:
    """Pydantic writes some values that it will not read, so the JSON is read back first.

    Building the event again would be a third of an append's work. For an ordinary one it is enough
    that each field has its type, that no NaN became `null`, and that the parser takes the text.
    """
    actions, write = event.actions, event.__pydantic_serializer__.to_json
    has_required_fields = actions.compaction or actions.render_ui_widgets or event.cache_metadata
    if type(event) is Event and not (has_required_fields or actions.requested_auth_configs):
        with contextlib.suppress(pydantic_core.PydanticSerializationError):
            payload = write(event, exclude_none=True, warnings="error")
            if b"null" not in payload:
                _check_parses(payload)
                return payload
    payload = write(event, exclude_none=True)
    Event.model_validate_json(payload)
    return payload


def _check_parses(text: bytes) -> None:
    """The parser refuses only deep nesting and huge integers, and most text is far from both."""
    shape = text.translate(_SHAPE)
    if shape.count(b"[") > 100 or _LONG_NUMBER in shape:
        pydantic_core.from_json(text)


def encode_state(state: dict[str, Any]) -> bytes:
    try:
        text = pydantic_core.to_json(make_json_safe_state(_lasting(state)), inf_nan_mode="null")
        _check_parses(text)
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"the state cannot be stored: {error}") from error
    return text


def decode_event(payload: bytes) -> Event:
    try:
        return Event.model_validate_json(payload)
    except pydantic.ValidationError:
        # A newer ADK may have written fields that this one does not know. They stay in the store.
        return Event.model_validate_json(payload, extra="ignore")


async def decode_events(payloads: Iterable[bytes]) -> list[Event]:
    events = []
    for payload in payloads:
        events.append(decode_event(payload))
        if len(events) % _EVENTS_PER_SLICE == 0:
            await asyncio.sleep(0)
    return events


def _lasting(state: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in state.items() if not key.startswith(State.TEMP_PREFIX)}


def _cause(error: Exception) -> str:
    """Without the input, which a validation error would quote."""
    if not isinstance(error, pydantic.ValidationError):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
