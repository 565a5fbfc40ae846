"""One incarnation of a thread's session, and as much of it as this process has seen."""

from collections.abc import Callable
from typing import Any

from pydantic_core import from_json

from longlog import _native, _recall, steps
from longlog._records import BareEvent, SessionInfo
from longlog._work import Work
from longlog.errors import InvalidError
from longlog.langgraph._codec import BLANKED, CHECKPOINT, SUMMARY_KEYS, Codec
from longlog.langgraph._steps import Step, namespace_key, step_key
from longlog.langgraph._values import Shape, Values

BUDGET_BYTES = 128 << 20
"""What a saver keeps in memory, beside the thread that it is working on."""
# Parsed JSON takes about this many times the memory of its text.
_PARSED = 8
_WAITING_MAX = 256


class Memory:
    """Readers take no lock. That is safe because a step only grows, short of a rewind."""

    def __init__(self, session: _native.Session, info: SessionInfo) -> None:
        self.session, self.values = session, Values()
        self.identity = (info.incarnation, info.redactions)
        self.last_seq = info.last_seq
        self.era = 0
        """Counts the times that another writer has been noticed."""
        self.run: tuple[str, steps.Step] | None = None
        """The invocation that was last written to, and the status that it was given."""
        self.requests: dict[str, _native.Turn] = {}
        """By its id, the request of each response that is yet to be stored."""
        self.callers: dict[str, _native.Session] = {}
        """By a call's id, the session along the path of the request that led to it."""
        self._steps: dict[str, Step] = {}
        self._record_bytes = 0
        self._first_size = 0

    @property
    def size(self) -> int:
        return self.values.size + self._record_bytes * _PARSED

    def is_bloated(self) -> bool:
        """Whether to start afresh. Its first load was the live state, which it must hold anyway."""
        self._first_size = self._first_size or self.size
        return self.size > max(BUDGET_BYTES, 2 * self._first_size)

    def notice(self, last_seq: int) -> None:
        """Takes note of where the log ends, by the store's word."""
        if last_seq > self.last_seq:
            self.era, self.last_seq, self.run = self.era + 1, last_seq, None

    def await_response(
        self, id: str, request: _native.Turn, session: _native.Session, calls: list[Any]
    ) -> None:
        # A response that a node drops is never stored, and its calls are never run.
        for waiting in (self.requests, self.callers):
            if len(waiting) > _WAITING_MAX:
                waiting.clear()
        self.requests[id] = request
        self.callers |= {it["id"]: session for it in calls if it["name"] in _recall.NAMES}

    def step(self, key: str) -> Step:
        return self._steps.get(key) or self._steps.setdefault(key, Step(key))

    def whole(self, ns: str, id: str) -> Step | None:
        """A checkpoint with all its writes, if that takes no read."""
        step = self._steps.get(step_key(ns, id))
        return step if step and step.whole_in == self.era else None

    def learn(self, position: int, key: str, content_type: str, payload: bytes) -> Step:
        step = self.step(key[: key.rindex(" ") + 1])
        if content_type == BLANKED:
            raise InvalidError(
                f"event {position} of thread {self.session.key.id!r} was a checkpoint's own "
                "record, and an earlier longlog redacted it; the thread can only be deleted"
            )
        if position > step.position and content_type == CHECKPOINT:
            step.record, step.position = from_json(payload), position
        elif position not in step.calls and content_type != CHECKPOINT:
            step.calls[position] = from_json(payload)
        else:
            return step
        self._record_bytes += len(payload)
        return step

    def find(self, codec: Codec, ns: str, id: str | None) -> Work[Step | None]:
        """The checkpoint with an id, or without one the namespace's greatest."""
        if id and (step := self.whole(ns, id)):
            return step
        found = yield from self.walk(codec, step_key(ns, id) if id else namespace_key(ns), count=1)
        return next((step for step in found if not id or step.id == id), None)

    def walk(
        self,
        codec: Codec,
        prefix: str,
        past: str | None = None,
        count: int | None = None,
        is_wanted: Callable[[Step], Any] = lambda step: True,
    ) -> Work[list[Step]]:
        """Reads checkpoints backward, from before the key `past`, until `count` are wanted."""
        found: list[Step] = []
        era, limit, last_seq = self.era, 4 * (count or 250), self.last_seq
        live: set[int] = set()
        while len(found) != count:
            pick = (None, prefix, past)
            reader = self.session.events((None, None), None, pick, True, limit, {})
            page: list[BareEvent] = yield reader.next_bare()
            if not page:
                break
            for position, key, content_type, payload in page:
                if (past := key or "").startswith(SUMMARY_KEYS):
                    continue
                blob = codec.blob(content_type, payload)
                step = self.learn(position, past, *blob)
                live.add(position)
                if blob.content_type == CHECKPOINT:
                    # Its writes came before it. Any others were undone from outside the saver.
                    for undone in (at for at in step.calls.keys() - live if at <= last_seq):
                        step.calls.pop(undone, None)
                    step.whole_in = era
                    if len(found) != count and is_wanted(step):
                        found.append(step)
            limit *= 4
        return found

    def known(self) -> list[Step]:
        return list(self._steps.values())

    def fetch(self, codec: Codec, shapes: list[Shape]) -> Work[None]:
        return self.values.fetch(self.session, codec, shapes)
