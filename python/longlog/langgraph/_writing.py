"""What `put` and `put_writes` append, and what a pruned thread is replaced with."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata
from langgraph.checkpoint.serde.types import RESUME
from pydantic_core import to_json

from longlog import steps
from longlog._records import Lease
from longlog._work import Work
from longlog.langgraph._codec import CHECKPOINT, WRITES, Blob, Codec
from longlog.langgraph._history import record_of
from longlog.langgraph._memory import Memory
from longlog.langgraph._steps import Record, Step, Writes, inline, is_last, outline, step_key
from longlog.langgraph._values import Batch, Values

# Values past these go ahead of their record, in appends of their own.
_APPEND_MAX_EVENTS, _APPEND_MAX_BYTES = 10_000, 128 << 20


def put(
    memory: Memory,
    codec: Codec,
    place: tuple[str, str | None],
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    changed: Collection[str],
) -> Work[str | None]:
    """Returns the id of the run that it begins, if that may leave others unfinished."""
    ns, parent_id = place
    parent = (yield from _acquainted(memory, codec, ns, parent_id)) if parent_id else None
    earlier = parent.record if parent else None
    versions = outline(earlier["checkpoint"], codec)["channel_versions"] if earlier else {}

    batch, values = Batch(memory.values, codec, memory.last_seq), {}
    for name, version in checkpoint["channel_versions"].items():
        if earlier and name not in changed and versions.get(name) == version:
            if name in earlier["values"]:
                values[name] = earlier["values"][name]
        elif name in checkpoint["channel_values"]:
            values[name] = batch.shape(checkpoint["channel_values"][name])

    goes_on = earlier and not earlier["is_last"] and metadata.get("source") not in ("input", "fork")
    run = None if ns else earlier["run"] if earlier and goes_on else checkpoint["id"]
    rest = {name: value for name, value in checkpoint.items() if name != "channel_values"}
    record = Record(
        ns=ns,
        parent=parent_id,
        run=run,
        is_last=is_last(checkpoint),
        checkpoint=inline(rest, codec),
        metadata=inline(dict(metadata), codec),
        values=values,
    )
    was_idle = memory.run is not None and memory.run[1] == steps.Completed()
    step = memory.step(step_key(ns, checkpoint["id"]))
    if not (ns or parent) and batch.expected:
        # A copy may begin with the newest checkpoint, and the older ones then say nothing of a run.
        newest = yield from memory.find(codec, ns, None)
        step.has_child |= newest is not None and newest.id > step.id
    outcome = dataclasses.replace(step, record=record)
    yield from _append(memory, batch, outcome, step.key + "c", Blob(CHECKPOINT, to_json(record)))
    if parent:
        parent.has_child = True
    begins = run == checkpoint["id"] and not step.has_child
    return run if begins and batch.expected and not was_idle else None


def put_writes(
    memory: Memory,
    codec: Codec,
    place: tuple[str, str],
    task: tuple[str, str],
    writes: Sequence[tuple[str, Any]],
) -> Work[None]:
    step = memory.step(step_key(*place))
    if not memory.values.blobs:
        yield from _acquainted(memory, codec, *place)
    batch = Batch(memory.values, codec, memory.last_seq)
    # A task's answers are told apart by their places, so a redaction must leave each in its own.
    values = [
        (channel, batch.shape(value, is_by_item=channel == RESUME)) for channel, value in writes
    ]
    call = Writes(task=task[0], path=task[1], values=values)
    position = batch.next_position
    outcome = dataclasses.replace(step, calls={**step.calls, position: call})
    yield from _append(
        memory, batch, outcome, f"{step.key}w{position}", Blob(WRITES, to_json(call))
    )


def put_messages(memory: Memory, codec: Codec, messages: list[BaseMessage]) -> Work[list[int]]:
    """The position of each message. Those that no step has stored yet go ahead of their steps."""
    if not memory.values.blobs and (newest := (yield from memory.find(codec, "", None))):
        yield from memory.fetch(codec, newest.shapes())
    batch = Batch(memory.values, codec, memory.last_seq)
    positions = memory.values.older_positions(messages)
    positions += batch.items(messages[len(positions) :])
    if batch.next_position > batch.expected + 1:
        yield from _commit(memory, batch, _running(memory), [])
    originals = memory.values.originals
    return list(map(originals.get, positions, positions)) if originals else positions


def replace(memory: Memory, codec: Codec, kept: list[Step], last_seq: int) -> Work[None]:
    """Leaves the thread only these steps, unless it has been written to since `last_seq`."""
    batch, source = Batch(Values(), codec, 0), memory.values
    for step in sorted(kept, key=lambda step: step.id):
        calls = [call for _, call in sorted(step.calls.copy().items())]
        yield from memory.fetch(
            codec, [*step.shapes(), *(v for c in calls for _, v in c["values"])]
        )
        if record := step.record:
            values = {name: batch.copy(shape, source) for name, shape in record["values"].items()}
            batch.push(Blob(CHECKPOINT, to_json({**record, "values": values})), step.key + "c")
        for call in calls:
            written = [(channel, batch.copy(shape, source)) for channel, shape in call["values"]]
            key = f"{step.key}w{batch.next_position}"
            batch.push(Blob(WRITES, to_json({**call, "values": written})), key)
    batch.times = yield from source.times(memory.session)
    roots = [step for step in kept if step.record and step.record["run"]]
    if newest := max(roots, key=lambda step: step.id, default=None):
        lease = Lease.shared(record_of(newest)["run"] or "")
        yield memory.session.replace(
            [*batch.events(lease), steps.Began(), newest.status()], last_seq, lease
        )
    else:
        yield memory.session.replace(batch.events(None), last_seq, None)


def _acquainted(memory: Memory, codec: Codec, ns: str, id: str) -> Work[Step | None]:
    """A checkpoint, with its values in memory, so that they are not stored again."""
    if (known := memory.step(step_key(ns, id))).record:
        return known
    if step := (yield from memory.find(codec, ns, id)):
        yield from memory.fetch(codec, step.shapes())
        if not codec.may_use_json:
            memory.values.value(step.shapes(), codec)
    return step


def _append(memory: Memory, batch: Batch, outcome: Step, key: str, record: Blob) -> Work[None]:
    """`outcome` is the step as the record leaves it."""
    position, run = batch.push(record, key), memory.run
    if outcome.record and outcome.record["run"] and not outcome.has_child:
        run = (outcome.record["run"], outcome.status())
        lease: Lease | None = Lease.shared(run[0])
    else:
        # A subgraph's, or too early or too late to say how the run stands.
        lease = _running(memory)
    yield from _commit(memory, batch, lease, [run[1]] if run and run != memory.run else [])
    memory.learn(position, key, *record)
    memory.run = run


def _running(memory: Memory) -> Lease | None:
    run = memory.run
    return Lease.shared(run[0]) if run and run[1] != steps.Completed() else None


def _commit(
    memory: Memory, batch: Batch, lease: Lease | None, status: list[steps.Step]
) -> Work[None]:
    # A request's record goes to the first response of an append, so each such response begins one.
    requests = {at: memory.requests.get(id) for at, id in batch.message_ids.items()}
    events, start, size, append = batch.events(lease), 0, 0, memory.session.append
    for end, event in enumerate(events):
        size += len(event.content)
        is_full = end - start == _APPEND_MAX_EVENTS or size > _APPEND_MAX_BYTES
        if is_full or (end and requests.get(end)):
            yield append(
                events[start:end], batch.expected + start, None, False, requests.get(start)
            )
            start, size = end, len(event.content)
    last = [*events[start:], *status]
    yield append(last, batch.expected + start, lease, False, requests.get(start))

    batch.remember()
    memory.last_seq = max(memory.last_seq, batch.next_position - 1)
    for id in batch.message_ids.values():
        memory.requests.pop(id, None)
