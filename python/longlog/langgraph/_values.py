"""A thread's values, each stored once as an event, and the shapes that refer to them.

A shape is JSON: a number, a boolean or null, a list of shapes, or an object with one of these keys:

    at        the position of an event; beside it, `else` is the shape to give if that is redacted
    each      a list of such positions, in which -N stands for those in the chunk at N
    dict      an object of shapes
    send      a node, and the shape of its argument
    snapshot  the shape of a delta channel's value
    question  the id of an interrupt whose value is redacted

No text of a user's stands in a shape, so that redacting one leaves its checkpoints whole.
"""

import contextlib
import hashlib
import math
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Any, TypeAlias

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Interrupt, Send
from pydantic_core import from_json, to_json

from longlog import _native
from longlog._messages import REDACTED
from longlog._records import BareEvent, Event, Lease, LoggedEvent
from longlog._work import Work
from longlog.errors import CorruptError
from longlog.langgraph import _codec
from longlog.langgraph._codec import ALIAS, BLANKED, CHUNK, MESSAGE, Blob, Codec, Template

Shape: TypeAlias = Any

_ID, _FIRST, _SECOND = map(operator.itemgetter, ("id", 0, 1))
_POSITIONS_PER_READ = 1000
# A list of no more items stands in its shape whole.
_SHORT = 16
# How far into a value a message is looked for.
_DEPTH_MAX = 5
# An item of a list that is smaller, on average, costs more as an event than it does in each copy.
_ITEM_MIN_BYTES = 128
# What an event takes in memory beside its payload, which is held twice.
_OVERHEAD_BYTES = 1000
# So many of a request's newest messages are looked into for an edit in place.
_NEWEST = 100


class Values:
    """The events of one incarnation that have been read or written. None of them ever changes."""

    def __init__(self) -> None:
        self.blobs: dict[int, Blob] = {}
        self.positions: dict[Blob, int] = {}
        self.messages: dict[str, tuple[object, int]] = {}
        """By id, the fields and position of a message as last seen. It saves serializing."""
        self.packed: dict[int, tuple[list[int], list[int]]] = {}
        """By its first item, the part of a recent list that is in chunks, and those chunks."""
        self.originals: dict[int, int] = {}
        """By an alias's position, that of its message."""
        self.last_list: tuple[list[Any], list[int]] = ([], [])
        """The items of the long list that was last loaded or stored, and their positions."""
        self.size = 0
        self._templates: dict[int, Template] = {}
        self._without_template: deque[int] = deque()

    def add(self, position: int, blob: Blob) -> None:
        self.blobs[position], self.positions[blob] = blob, position
        self.size += 2 * len(blob.payload) + _OVERHEAD_BYTES
        self._without_template.append(position)

    def make_templates(self) -> None:
        """It pays only for a thread that goes on, so it waits for the first write."""
        with contextlib.suppress(IndexError):
            while position := self._without_template.popleft():
                if template := Template.of(self.blobs[position]):
                    self._templates[position] = template
                    if id := template.fields["id"]:
                        self.messages[id] = (template.fields, position)

    def fetch(self, session: _native.Session, codec: Codec, shapes: list[Shape]) -> Work[None]:
        """Reads what these shapes refer to, unless it is here."""
        wanted = [item for shape in shapes for item in _references(shape)]
        while wanted:
            if missing := {abs(item) for item in wanted}.difference(self.blobs):
                yield from self._read(session, codec, sorted(missing))
            wanted = [inner for item in wanted if item < 0 for inner in self._chunk(item)]

    def times(self, session: _native.Session) -> Work[dict[Blob, float]]:
        """When each of its messages was stored."""
        at = sorted(seq for seq, blob in self.blobs.items() if blob.content_type == MESSAGE)
        events: list[LoggedEvent] = yield from _pick(session, at, _native.Reader.next)
        return {self.blobs[event.seq]: event.timestamp for event in reversed(events)}

    def value(self, shape: Shape, codec: Codec) -> Any:
        """New objects for a shape that has been fetched."""
        match shape:
            case {"each": items}:
                positions = self.unpack(items)
                loaded = [self._load(position, codec) for position in positions]
                self.note_list(loaded, positions)
                return loaded
            case {"at": position}:
                value = self._load(position, codec)
                is_gone = "else" in shape and isinstance(value, str) and value == REDACTED
                return self.value(shape["else"], codec) if is_gone else value
            case {"question": id}:
                return Interrupt(REDACTED, id=id)
            case {"dict": members}:
                return {name: self.value(member, codec) for name, member in members.items()}
            case {"send": [node, argument]}:
                return Send(node, self.value(argument, codec))
            case {"snapshot": inner}:
                return _DeltaSnapshot(self.value(inner, codec))
            case list():
                return [self.value(item, codec) for item in shape]
        return shape

    def note_list(self, items: list[Any], positions: list[int]) -> None:
        if len(items) > _NEWEST and isinstance(items[0], BaseMessage):
            self.last_list = (items.copy(), positions)

    def older_positions(self, messages: list[BaseMessage]) -> list[int]:
        """Those of all but the newest messages, if they are the objects of the last checkpoint.

        A request is thus spared a comparison that the next checkpoint makes anyway.
        """
        items, positions = self.last_list
        count = max(min(len(messages) - _NEWEST, len(items)), 0)
        return positions[:count] if all(map(operator.is_, messages[:count], items)) else []

    def unpack(self, items: list[int]) -> list[int]:
        if min(items, default=0) >= 0:
            return items
        return [
            it for item in items for it in (self.unpack(self._chunk(item)) if item < 0 else (item,))
        ]

    def _chunk(self, item: int) -> list[int]:
        items = from_json(self.blobs[-item].payload)
        if not isinstance(items, list):
            raise CorruptError(f"event {-item} held a part of a list, and has been redacted")
        return items

    def _load(self, position: int, codec: Codec) -> Any:
        if template := self._templates.get(position):
            return template.copy()
        value = codec.load(self.blobs[position])
        # Its bytes may be other ones each time, so they would not tell that it is stored.
        if not codec.may_use_json and isinstance(value, BaseMessage) and value.id:
            self.messages[value.id] = (_codec.copy_of(value), position)
        return value

    def _read(self, session: _native.Session, codec: Codec, positions: list[int]) -> Work[None]:
        events: list[BareEvent] = yield from _pick(session, positions, _native.Reader.next_bare)
        if len(events) < len(positions):
            raise CorruptError(f"thread {session.key.id!r} refers to events that it does not have")
        found = {seq: codec.blob(content_type, payload) for seq, _, content_type, payload in events}
        if redacted := [seq for seq, blob in found.items() if blob.content_type == BLANKED]:
            headers: list[LoggedEvent] = yield from _pick(session, redacted, _native.Reader.next)
            found |= {event.seq: _codec.stand_in(event) for event in headers}
        aliases = {
            seq: from_json(it.payload) for seq, it in found.items() if it.content_type == ALIAS
        }
        for seq in found.keys() - aliases.keys():
            self.add(seq, found[seq])
        yield from self.fetch(session, codec, [{"at": alias["of"]} for alias in aliases.values()])
        for seq, alias in aliases.items():
            self.add(seq, _codec.with_id(self.blobs[alias["of"]], alias["id"]))
            self.positions.pop(self.blobs[alias["of"]], None)
            self.originals[seq] = alias["of"]


class Batch:
    """The events of one append, each at the position that it is to have."""

    def __init__(self, values: Values, codec: Codec, last_seq: int) -> None:
        self._pending: list[tuple[Blob, str | None]] = []
        self.expected, self.codec = last_seq, codec
        self._values, self._new = values, Values()
        self._named: list[Blob] = []
        self.times: dict[Blob, float] = {}
        """Those of the messages that it copies."""
        self.message_ids: dict[int, str] = {}
        """Those of its new messages, by their places in it."""
        values.make_templates()

    def remember(self) -> None:
        """Once the append has been stored."""
        for position, blob in self._new.blobs.items():
            self._values.add(position, blob)
        self._values.messages.update(self._new.messages)
        self._values.originals.update(self._new.originals)
        self._values.packed = self._new.packed or self._values.packed
        self._values.note_list(*self._new.last_list)
        for blob in self._named:
            # The next message with these words is another one.
            self._values.positions.pop(blob, None)

    def push(self, blob: Blob, key: str | None = None) -> int:
        self._pending.append((blob, key))
        return self.next_position - 1

    @property
    def next_position(self) -> int:
        return self.expected + len(self._pending) + 1

    def events(self, lease: Lease | None) -> list[Event]:
        run = lease.invocation if lease else None
        return [
            self.codec.event(blob, key, run, self.times.get(blob)) for blob, key in self._pending
        ]

    def shape(self, value: Any, depth: int = 0, *, is_by_item: bool = False) -> Shape:
        """Adds the events that a value needs and the thread lacks."""
        if is_by_item and type(value) is list:
            return [self.shape(item, depth + 1) for item in value]
        if self.codec.may_use_json and _is_trivial(value):
            return [] if type(value) is list else value
        if type(value) is list and _is_itemized(value):
            self._new.note_list(value, positions := self.items(value))
            return self._each(positions)
        if _holds_message(value, depth):
            if type(value) is dict:
                return {"dict": {name: self.shape(it, depth + 1) for name, it in value.items()}}
            if type(value) is list:
                return [self.shape(item, depth + 1) for item in value]
            if type(value) is Send:
                return {"send": [value.node, self.shape(value.arg, depth + 1)]}
            if type(value) is _DeltaSnapshot:
                return {"snapshot": self.shape(value.value, depth + 1)}
        return {"at": self.items([value])[0], **_if_redacted(value)}

    def copy(self, shape: Shape, source: Values) -> Shape:
        """The shape of a value of another incarnation's, which is never decoded."""
        match shape:
            case {"each": items}:
                return self._each([self._store(source.blobs[it]) for it in source.unpack(items)])
            case {"at": position}:
                return {**shape, "at": self._store(source.blobs[position])}
            case {"dict": members}:
                return {"dict": {name: self.copy(it, source) for name, it in members.items()}}
            case {"send": [node, argument]}:
                return {"send": [node, self.copy(argument, source)]}
            case {"snapshot": inner}:
                return {"snapshot": self.copy(inner, source)}
            case list():
                return [self.copy(item, source) for item in shape]
        return shape

    def items(self, values: list[Any]) -> list[int]:
        positions = self._unchanged(values)
        for index in [index for index, position in enumerate(positions) if not position]:
            value = values[index]
            if isinstance(value, BaseMessage):
                positions[index] = self._unchanged([value])[0] or self._message(value)
            else:
                positions[index] = self._store(self.codec.dump(value))
        return positions

    def _unchanged(self, values: list[Any]) -> list[int]:
        """The position of each message that is as it was last seen, and 0 for any other value.

        Neither its id nor its identity would show an edit in place, so each is compared whole.
        That is most of the work of a step, and it is done list by list to keep it out of Python.
        """
        if not _codec.are_plain(values):
            return [0] * len(values)
        fields = list(map(vars, values))
        seen = list(map(self._values.messages.get, map(_ID, fields), repeat((None, 0))))
        try:
            are_same = map(operator.eq, map(_FIRST, seen), fields)
            return list(map(operator.mul, map(_SECOND, seen), are_same))
        except ValueError:  # An array has no truth value.
            return [0] * len(values)

    def _message(self, message: BaseMessage) -> int:
        # Another thread may be giving it its id, so all that follows comes from one copy.
        message = message.model_copy()
        blob, fields = self.codec.dump(message), _codec.copy_of(message)
        if not self._find(blob) and blob.content_type == MESSAGE and message.id and fields:
            nameless = _codec.with_id(blob, None)
            if original := self._find(nameless):
                alias = to_json({"of": original, "id": message.id})
                self._new.add(position := self.push(Blob(ALIAS, alias)), blob)
                self._new.originals[position] = original
                self._named.append(nameless)
        position = self._store(blob)
        if message.id:
            self._new.messages[message.id] = (fields, position)
            self.message_ids[position - self.expected - 1] = message.id
        return position

    def _find(self, blob: Blob) -> int | None:
        return self._values.positions.get(blob) or self._new.positions.get(blob)

    def _store(self, blob: Blob) -> int:
        if not (position := self._find(blob)):
            self._new.add(position := self.push(blob), blob)
        return position

    def _each(self, positions: list[int]) -> Shape:
        return {"each": self._pack(positions)}

    def _pack(self, items: list[int]) -> list[int]:
        """A chunk's end depends on its last item, so an edit changes only the chunks near it."""
        if len(items) <= _SHORT:
            return items
        # Most often the list has only grown, and its chunks so far are those of the last step.
        begun, chunks = self._values.packed.get(items[0], ([], []))
        start, chunks = (len(begun), chunks.copy()) if items[: len(begun)] == begun else (0, [])
        for end in range(start + 1, len(items) + 1):
            if end - start >= _SHORT // 2 and _ends_a_chunk(items[end - 1]):
                chunks.append(-self._store(Blob(CHUNK, to_json(items[start:end]))))
                start = end
        self._new.packed[items[0]] = (items[:start], chunks)
        return self._pack(chunks) + items[start:]


def _ends_a_chunk(item: int) -> bool:
    """Positions recur with a graph's period, and `hash` can fall in step with that."""
    return hashlib.blake2b(b"%d" % item).digest()[0] % _SHORT == 0


def _pick(
    session: _native.Session,
    positions: list[int],
    next_page: Callable[[_native.Reader], _native.Call[list[Any]]],
) -> Work[list[Any]]:
    found: list[Any] = []
    for start in range(0, len(positions), _POSITIONS_PER_READ):
        some = positions[start : start + _POSITIONS_PER_READ]
        reader = session.events((None, None), None, (some, None, None), False, None, {})
        while len(found) < start + len(some) and (page := (yield next_page(reader))):
            found += page
    return found


def _references(shape: Shape) -> Iterable[int]:
    match shape:
        case {"each": list(items)}:
            return items
        case {"at": position}:
            return (position,)
        case {"dict": members}:
            return _references(list(members.values()))
        case {"send": [_, inner]} | {"snapshot": inner}:
            return _references(inner)
        case list():
            return [position for item in shape for position in _references(item)]
    return ()


def _if_redacted(value: object) -> dict[str, Shape]:
    """A reducer that expects a list or a dictionary would fail on the marker."""
    if isinstance(value, list | tuple):
        return {"else": [{"question": it.id} for it in value if isinstance(it, Interrupt)]}
    return {"else": {"dict": {}}} if isinstance(value, dict) else {}


def _is_trivial(value: object) -> bool:
    if type(value) is float:
        return math.isfinite(value)
    if type(value) is int:
        return abs(value) < 1 << 31
    return value is None or type(value) is bool or (type(value) is list and not value)


def _is_itemized(values: list[Any]) -> bool:
    """Whether its items are worth an event each, so that the next step's list can share them."""
    ends = values[:4] + values[-4:]
    if any(isinstance(value, BaseMessage) for value in ends):
        return True
    if len(values) <= _SHORT or any(_holds_message(value, 1) for value in ends):
        return False
    return sum(len(repr(value)) for value in ends) >= _ITEM_MIN_BYTES * len(ends)


def _holds_message(value: object, depth: int) -> bool:
    if isinstance(value, BaseMessage):
        return True
    return depth < _DEPTH_MAX and any(_holds_message(it, depth + 1) for it in _parts(value))


def _parts(value: Any) -> Iterator[object]:
    """Those that a shape can stand for."""
    if type(value) is list:
        yield from value[:_SHORT]
    elif type(value) is dict and len(value) <= 256 and all(type(it) is str for it in value):
        yield from value.values()
    elif type(value) is Send and getattr(value, "timeout", None) is None:
        yield value.arg
    elif type(value) is _DeltaSnapshot:
        yield value.value
