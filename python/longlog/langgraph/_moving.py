"""Copying another saver's threads, through LangGraph's own interface."""

import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

_PAGE = 100
Saver = BaseCheckpointSaver[Any]


def copy_all(
    source: Saver, copy: Callable[[CheckpointTuple], bool], progress: Callable[[int, int], object]
) -> int:
    # Only the addresses are kept, since each checkpoint may hold its thread's whole history.
    threads: dict[object, set[tuple[str, str]]] = {}
    for found in _listed(source):
        at = found.config["configurable"]
        threads.setdefault(at["thread_id"], set()).add((at["checkpoint_id"], at["checkpoint_ns"]))
    copied = 0
    progress(0, len(threads))
    for done, (thread, places) in enumerate(threads.items(), 1):
        # The oldest go first, so that each finds its parent, and shares its messages with that.
        for id, ns in sorted(places):
            address = {"thread_id": thread, "checkpoint_ns": ns, "checkpoint_id": id}
            if checkpoint := source.get_tuple({"configurable": address}):
                copied += copy(checkpoint)
        progress(done, len(threads))
    return copied


def show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        end = "\n" if done == total else ""
        print(f"\rlonglog: imported {done} of {total} threads", end=end, file=sys.stderr)
    elif done == total or done % max(total // 10, 1) == 0:
        print(f"longlog: imported {done} of {total} threads", file=sys.stderr)


def _listed(source: Saver) -> Iterator[CheckpointTuple]:
    """PostgreSQL's savers fetch all that they list at once, so they are asked for pages."""
    if not any("checkpoint.postgres" in cls.__module__ for cls in type(source).__mro__):
        yield from source.list(None)
        return
    before: RunnableConfig | None = None
    limit = _PAGE
    while True:
        page = list(source.list(None, before=before, limit=limit))
        yield from page
        if len(page) < limit:
            return
        # Copies of a thread share their ids, so the page may have ended among those of its last.
        newer = [it.config for it in page if it.checkpoint["id"] > page[-1].checkpoint["id"]]
        before, limit = (newer[-1], _PAGE) if newer else (before, limit * 2)


def copy_one(found: CheckpointTuple, target: Saver) -> bool:
    """Says whether the checkpoint was new. An old one may lack writes, after a kill or a resume."""
    known = target.get_tuple(found.config)
    if not known:
        first = {**found.config["configurable"], "checkpoint_id": None}
        parent = found.parent_config or {"configurable": first}
        target.put(parent, found.checkpoint, found.metadata, {})
    stored = (known.pending_writes if known else None) or []
    by_task = itertools.groupby(found.pending_writes or (), key=lambda write: write[0])
    for number, (task, group) in enumerate(by_task):
        writes = list(group)
        # An interrupt and its answers are overwritten in place, so their values count too.
        if any(write not in stored for write in writes):
            # A saver gives writes in the order of their tasks' paths, and does not give those.
            target.put_writes(found.config, [it[1:] for it in writes], task, f"{number:06}")
    return not known
