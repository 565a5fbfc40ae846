"""Reading a thread back in LangGraph's types."""

import copy
from collections.abc import Iterable
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, DeltaChannelHistory

from longlog._work import Work
from longlog.langgraph._codec import Codec
from longlog.langgraph._memory import Memory
from longlog.langgraph._steps import Record, Step, namespace_key, outline, step_key


def address(thread_id: object, ns: str, id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": id}}


def record_of(step: Step) -> Record:
    """Of a step that a read has given, which always has one."""
    return cast("Record", step.record)


def checkpoint(
    memory: Memory, codec: Codec, thread_id: object, step: Step
) -> Work[CheckpointTuple]:
    record, writes, value = record_of(step), step.writes(), memory.values.value
    yield from memory.fetch(codec, [*record["values"].values(), *(it.shape for it in writes)])
    rest, metadata = copy.deepcopy(
        [outline(record[it], codec) for it in ("checkpoint", "metadata")]
    )
    rest["channel_values"] = {name: value(shape, codec) for name, shape in record["values"].items()}
    ns, parent = record["ns"], record["parent"]
    return CheckpointTuple(
        address(thread_id, ns, step.id),
        rest,
        metadata,
        address(thread_id, ns, parent) if parent else None,
        [(task, channel, value(shape, codec)) for task, channel, shape in writes],
    )


def matching(
    memory: Memory,
    codec: Codec,
    where: tuple[str | None, str | None, str | None],
    filter: dict[str, Any],
    limit: int | None,
) -> Work[list[Step]]:
    """By descending id. `where` is a namespace, an id, and an id to stay below."""
    ns, id, before = where

    def is_wanted(step: Step) -> bool:
        if (id and step.id != id) or (before and step.id >= before):
            return False
        metadata = outline(record_of(step)["metadata"], codec) if filter else {}
        return all(metadata.get(name) == value for name, value in filter.items())

    if ns is None:
        found = yield from memory.walk(codec, "", is_wanted=is_wanted)
        return sorted(found, key=lambda step: step.id, reverse=True)[:limit]
    prefix = step_key(ns, id) if id else namespace_key(ns)
    past = namespace_key(ns) + before if before else None
    return (yield from memory.walk(codec, prefix, past, limit, is_wanted))


def ancestors(
    memory: Memory, codec: Codec, step: Step, channels: Iterable[str]
) -> Work[list[Step]]:
    """Those that delta channels are rebuilt from: back to a value of each, the nearest first."""
    found, unseeded, count = [], set(channels), 8
    record = record_of(step)
    while unseeded and (id := record["parent"]):
        ns = record["ns"]
        if not (parent := memory.whole(ns, id)):
            # Its own ancestors are most likely the checkpoints just before it.
            near = yield from memory.walk(codec, namespace_key(ns), step_key(ns, id) + "x", count)
            if not near or near[0].id != id:
                break
            parent, count = near[0], min(count * 4, 250)
        found.append(parent)
        record = record_of(parent)
        unseeded.difference_update(record["values"])
    return found


def deltas(
    memory: Memory, codec: Codec, step: Step, channels: Iterable[str]
) -> Work[dict[str, DeltaChannelHistory]]:
    histories: dict[str, DeltaChannelHistory] = {}
    for channel in channels:
        chain = yield from ancestors(memory, codec, step, [channel])
        writes = [it for each in reversed(chain) for it in each.writes() if it.channel == channel]
        values = record_of(chain[-1])["values"] if chain else {}
        yield from memory.fetch(codec, [values.get(channel), *(write.shape for write in writes)])
        value = memory.values.value
        histories[channel] = {
            "writes": [(it.task, channel, value(it.shape, codec)) for it in writes]
        }
        if channel in values:
            histories[channel]["seed"] = value(values[channel], codec)
    return histories
