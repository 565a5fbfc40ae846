"""The LangGraph saver beside SQLite's, in one run. Both sync every commit.

Usage: checkpoints.py [--turns N] [--delta]
"""

import argparse
import asyncio
import contextlib
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce, wraps
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages

from longlog.langgraph import LonglogSaver

WORDS = (Path(__file__).parents[2] / "benches/compare/words.txt").read_text().split()
THREADS, STEPS, ROUNDS = 32, 5, 5


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(lambda old, new: reduce(add_messages, new, old))]


def prose() -> str:
    return " ".join(random.choices(WORDS, k=400))[:1400]


def agent(state: type) -> StateGraph:
    call = {"id": "call", "name": "look", "args": {}}
    graph = StateGraph(state).add_edge(START, "plan")
    return graph.add_sequence(
        [
            ("plan", lambda _: {"messages": [AIMessage(prose(), tool_calls=[call])]}),
            ("look", lambda _: {"messages": [ToolMessage(prose(), tool_call_id="call")]}),
            ("answer", lambda _: {"messages": [AIMessage(prose())]}),
        ]
    )


def turn(thread: object) -> dict[str, Any]:
    config = {"configurable": {"thread_id": str(thread)}}
    return {"input": {"messages": [HumanMessage(prose())]}, "config": config, "durability": "sync"}


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


class Contender:
    def __init__(self, name: str, folder: Path, graph: StateGraph) -> None:
        self.name, self.path, self.graph = name, folder / name, graph
        self.figures: dict[str, list[float]] = defaultdict(list)
        self.calls: list[tuple[float, float]] = []
        self.opened = contextlib.ExitStack()
        self.saver: Any = InMemorySaver()
        self.reopen()
        for method in ("get_tuple", "get_delta_channel_history", "put", "put_writes"):
            setattr(self.saver, method, self.timed(getattr(self.saver, method)))

    def reopen(self) -> None:
        self.opened.close()
        if self.name == "sqlite":
            self.saver = self.opened.enter_context(SqliteSaver.from_conn_string(str(self.path)))
        elif self.name == "longlog":
            self.saver = self.opened.enter_context(LonglogSaver(self.path))
        self.app = self.graph.compile(checkpointer=self.saver)

    def timed(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(*arguments: object, **keywords: object) -> Any:
            started, result = time.perf_counter(), method(*arguments, **keywords)
            self.calls.append((started, time.perf_counter()))
            return result

        return call

    def talk(self) -> None:
        self.calls.clear()
        self.app.invoke(**turn("long"))
        busy = until = 0.0
        for started, ended in sorted(self.calls):  # They overlap.
            busy, until = busy + max(ended - max(started, until), 0), max(until, ended)
        self.figures["in the saver for a last turn, ms"].append(busy * 1000)

    def weigh(self, turns: int) -> None:
        self.opened.close()
        files = [file for file in (self.path, *self.path.rglob("*")) if file.exists()]
        allocated = sum(file.stat().st_blocks * 512 for file in files)
        self.figures["disk for a byte of text"].append(allocated / (turns * 4 * 1400))

    def load(self) -> None:
        self.reopen()
        took = seconds(self.app.get_state, turn("long")["config"])
        self.figures["a fresh get_state, ms"].append(took * 1000)

    def crowd(self) -> None:
        with ThreadPoolExecutor(THREADS) as pool:
            runs = (pool.submit(self.app.invoke, **turn(n)) for n in range(THREADS))
            took = seconds(lambda: [run.result() for run in list(runs)])
        self.figures["steps a second, 32 threads"].append(THREADS * STEPS / took)
        took = asyncio.run(self.gather())
        self.figures["steps a second, 32 tasks"].append(THREADS * STEPS / took)

    async def gather(self) -> float:
        own = AsyncSqliteSaver.from_conn_string(str(self.path))
        async with own if self.name == "sqlite" else contextlib.nullcontext(self.saver) as saver:
            app, started = self.graph.compile(checkpointer=saver), time.perf_counter()
            await asyncio.gather(*(app.ainvoke(**turn(f"task {n}")) for n in range(THREADS)))
            return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=300)
    parser.add_argument("--delta", action="store_true", help="keep messages in a DeltaChannel")
    options = parser.parse_args()
    graph = agent(DeltaState if options.delta else MessagesState)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        field = [Contender(name, Path(folder), graph) for name in ("longlog", "sqlite", "memory")]
        phases = [
            (options.turns, Contender.talk),
            (1, lambda contender: contender.weigh(options.turns)),
            (ROUNDS, Contender.load),
            (ROUNDS, Contender.crowd),
        ]
        for rounds, phase in phases:
            # In turns, so that other load falls on all alike.
            for contender in field * rounds:
                phase(contender)
        print(" " * 36, *(f"{contender.name:>10}" for contender in field))
        for figure in field[0].figures:
            medians = (statistics.median(each.figures[figure][-ROUNDS:]) for each in field)
            print(f"{figure:36}", *(f"{median:10.2f}" for median in medians))
        for contender in field:
            contender.opened.close()


if __name__ == "__main__":
    main()
