"""An event loop for the summaries of graphs that block, whose thread may have a loop of its own."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from longlog._compactor import Compactor

T = TypeVar("T")

# By the process, since a child of `fork()` lacks its parent's thread.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    if not (loop := _loops.get(os.getpid())):
        new = asyncio.new_event_loop()
        if (loop := _loops.setdefault(os.getpid(), new)) is new:
            threading.Thread(target=loop.run_forever, name="longlog-summaries", daemon=True).start()
        else:
            new.close()
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()


def finish(compactor: Compactor) -> None:
    """Gives the summaries in progress a moment."""
    if os.getpid() in _loops:
        run(compactor.close())
