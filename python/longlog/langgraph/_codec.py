"""One value as bytes: readable JSON where that is exact, and otherwise the serializer's own."""

import dataclasses
import json
import marshal
import operator
import re
from typing import Any, NamedTuple

from langchain_core import messages
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic_core import from_json, to_json, to_jsonable_python

from longlog._messages import Shape
from longlog._records import Event, LoggedEvent
from longlog.errors import InvalidError

MESSAGE = "application/vnd.langchain.message+json"
ALIAS = "application/vnd.langgraph.alias+json"
"""A message that was stored before it had its id."""
CHECKPOINT = "application/vnd.langgraph.checkpoint+json"
WRITES = "application/vnd.langgraph.writes+json"
CHUNK = "application/vnd.langgraph.chunk+json"
SUMMARY_KEYS = "summary/"
"""The keys of a thread's summaries begin with this, and no namespace's does."""
BLANKED = "application/json"
"""The saver never writes this type, and a redaction leaves it."""
_VALUE = "application/vnd.langgraph.value+json"
_SERIALIZED = "application/vnd.langgraph.value; type="
_ENCRYPTED = "application/vnd.langgraph.encrypted; cipher="

_CLASSES: dict[str, type[BaseMessage]] = {
    cls.model_fields["type"].default: cls
    for cls in (
        messages.HumanMessage,
        messages.AIMessage,
        messages.AIMessageChunk,
        messages.ToolMessage,
        messages.SystemMessage,
        messages.ChatMessage,
    )
}
_FIELDS = {cls: frozenset(cls.model_fields) for cls in _CLASSES.values()}
_OUTLINED = (
    *("type", "id", "name", "content", "usage_metadata"),
    *("tool_calls", "invalid_tool_calls", "tool_call_id"),
)
_EXTRA = operator.attrgetter("__pydantic_extra__")
SHAPE = Shape("langchain")


class Blob(NamedTuple):
    """What an event holds, before any encryption. Equal values give equal blobs."""

    content_type: str
    payload: bytes


class Template(NamedTuple):
    """Makes copies of a message far faster than its JSON is parsed. They share only its strings."""

    cls: type[BaseMessage]
    fields: dict[str, Any]
    containers: bytes

    @staticmethod
    def of(blob: Blob) -> "Template | None":
        fields = from_json(blob.payload) if blob.content_type == MESSAGE else {}
        if not (cls := _CLASSES.get(fields.get("type", ""))) or fields.keys() != _FIELDS[cls]:
            return None
        containers = {name: it for name, it in fields.items() if type(it) in (dict, list)}
        return Template(cls, fields, marshal.dumps(containers))

    def copy(self) -> BaseMessage:
        return _unchecked(self.cls, self.fields | marshal.loads(self.containers))


class Codec:
    def __init__(self, serde: SerializerProtocol, time: float | None = None) -> None:
        self.time = time
        """The timestamp of the messages that it writes, where that is not the present."""
        # A cipher gives other bytes each time, so it comes last, when repeats have been found.
        self._cipher = serde.cipher if type(serde) is EncryptedSerializer else None
        self._serde = serde.serde if type(serde) is EncryptedSerializer else serde
        self.may_use_json = type(self._serde) is JsonPlusSerializer
        """Any other serializer is given every value, since it may be there to hide them."""
        self.is_readable = self.may_use_json and not self._cipher
        """Whether the store can read the messages."""

    def dump(self, value: object) -> Blob:
        if not self.may_use_json:
            return self._serialize(value)
        if isinstance(value, BaseMessage):
            return Blob(MESSAGE, exact_json(fields_of(value)) or self._with_outline(value))
        return Blob(_VALUE, text) if (text := exact_json(value)) else self._serialize(value)

    def load(self, blob: Blob) -> Any:
        """A new object each time, which the caller may change."""
        content_type, payload = blob
        if content_type == MESSAGE:
            fields = from_json(payload)
            if "serialized" in fields:
                return self.from_text(fields["serialized"])
            return _message(fields)
        if content_type.startswith(_SERIALIZED):
            return self._serde.loads_typed((content_type.removeprefix(_SERIALIZED), payload))
        return from_json(payload)

    def to_text(self, value: object) -> list[str]:
        """The serializer's type and bytes, for JSON. Text stays text, for a redaction to find."""
        kind, payload = self._serde.dumps_typed(value)
        return [kind, bytes(payload).replace(b"\\", rb"\x5c").decode(errors="backslashreplace")]

    def from_text(self, text: list[str]) -> Any:
        payload = re.sub(rb"\\x(..)", lambda code: bytes([int(code[1], 16)]), text[1].encode())
        return self._serde.loads_typed((text[0], payload))

    def event(self, blob: Blob, key: str | None, run: str | None, time: float | None) -> Event:
        content_type, payload = blob
        if self._cipher:
            name, payload = self._cipher.encrypt(payload)
            content_type = f"{_ENCRYPTED}{name}; of={content_type}"
        elif content_type == MESSAGE:
            [event] = SHAPE.native.events([payload], {}, "")
            return dataclasses.replace(event, invocation_id=run, timestamp=time or self.time)
        return Event("langgraph", payload, invocation_id=run, content_type=content_type, key=key)

    def blob(self, content_type: str, payload: bytes) -> Blob:
        """What `event` was given."""
        if not content_type.startswith(_ENCRYPTED):
            return Blob(content_type, payload)
        if not self._cipher:
            raise InvalidError("this thread is encrypted; give the saver its EncryptedSerializer")
        name, _, content_type = content_type.removeprefix(_ENCRYPTED).partition("; of=")
        return Blob(content_type, self._cipher.decrypt(name, payload))

    def _serialize(self, value: object) -> Blob:
        kind, payload = self._serde.dumps_typed(value)
        return Blob(_SERIALIZED + kind, bytes(payload))

    def _with_outline(self, message: BaseMessage) -> bytes:
        """The serializer's bytes, beside enough of the message for a prompt or a search."""
        fields = {name: getattr(message, name, None) for name in _OUTLINED}
        outline = to_jsonable_python(fields, fallback=str, bytes_mode="base64", inf_nan_mode="null")
        whole = {**outline, "serialized": self.to_text(message)}
        return json.dumps(whole, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def exact_json(value: object) -> bytes | None:
    """The value as JSON, if that gives the same types back."""
    try:
        # It refuses subclasses, such as an enum that is equal to its string.
        marshal.dumps(value)  # type: ignore[arg-type]
        text = to_json(value)
        return text if from_json(text) == value else None
    except ValueError:
        return None


def fields_of(message: BaseMessage) -> object:
    """All that there is to one of LangChain's own messages. For any other, the message itself."""
    return message.__dict__ if type(message) in _FIELDS and not message.model_extra else message


def are_plain(values: list[Any]) -> bool:
    """Whether all are LangChain's own messages, with nothing beside their fields."""
    return set(map(type, values)) <= _FIELDS.keys() and not any(map(_EXTRA, values))


def copy_of(message: BaseMessage) -> object:
    """Its fields, safe from later edits, or `None` if they cannot be had cheaply."""
    try:
        return marshal.loads(marshal.dumps(fields_of(message)))  # type: ignore[arg-type]
    except ValueError:
        return None


def with_id(message: Blob, id: str | None) -> Blob:
    return Blob(MESSAGE, to_json({**from_json(message.payload), "id": id}))


def stand_in(redacted: LoggedEvent) -> Blob:
    """What is left of a redacted event. A call stays a call, so that its result still pairs."""
    if redacted.author == "langgraph":
        return Blob(_VALUE, redacted.payload)
    [fields] = SHAPE.messages([redacted])
    return Blob(MESSAGE, to_json(_message(fields).__dict__))


def _message(fields: dict[str, Any]) -> BaseMessage:
    cls = _CLASSES[fields["type"]]
    # With other fields, another version of LangChain wrote it.
    return _unchecked(cls, fields) if fields.keys() == _FIELDS[cls] else cls(**fields)


def _unchecked(cls: type[BaseMessage], fields: dict[str, Any]) -> BaseMessage:
    """It was valid when it was stored, and validation would be most of the time of a load."""
    message = cls.__new__(cls)
    message.__setstate__(
        {
            "__dict__": fields,
            "__pydantic_fields_set__": set(fields),
            "__pydantic_extra__": {},
            "__pydantic_private__": None,
        }
    )
    return message
