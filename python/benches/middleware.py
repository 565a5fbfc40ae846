"""The time that `LongHorizonMiddleware` adds to a turn of a young thread, and of an old one."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ModelRequest, ModelResponse, wrap_model_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from longlog.langgraph import LongHorizonMiddleware, LonglogSaver

WORDS = (Path(__file__).parents[2] / "benches/compare/words.txt").read_text().split()
AGES, MEASURED = (100, 1000), 48
seconds: list[float] = []


def prose(size: int) -> str:
    return " ".join(random.choices(WORDS, k=size))[:size]


class Model(BaseChatModel):
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools: object, **_: object) -> "Model":
        return self

    def invoke(self, *arguments: Any, **settings: Any) -> AIMessage:
        started, answer = time.perf_counter(), super().invoke(*arguments, **settings)
        seconds[-1] -= time.perf_counter() - started
        return answer

    def _generate(self, *_: object, **__: object) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=AIMessage(prose(800)))])


@wrap_model_call
def timed(request: ModelRequest, handler: Callable[..., ModelResponse]) -> ModelResponse:
    seconds.append(0)
    started, response = time.perf_counter(), handler(request)
    seconds[-1] += time.perf_counter() - started
    return response


def main() -> None:
    with tempfile.TemporaryDirectory(dir=".") as folder, LonglogSaver(folder) as saver:
        horizon = LongHorizonMiddleware(saver, lambda _: prose(800))
        agent = create_agent(Model(), checkpointer=saver, middleware=[timed, horizon])

        def turn(age: int) -> float:
            # With another durability, the saver's writes would run beside it, and be counted.
            config = {"configurable": {"thread_id": f"{age}"}}
            agent.invoke({"messages": [prose(200)]}, config, durability="sync")
            return seconds[-1]

        for age in AGES:
            for _ in range(age - MEASURED // 2):
                turn(age)
        # In turns, so that other load falls on both alike.
        rounds = [[turn(age) for age in AGES] for _ in range(MEASURED)]
    young, old = (statistics.median(each) * 1000 for each in zip(*rounds, strict=True))
    print(f"turn {AGES[0]}: {young:.2f} ms, turn {AGES[1]}: {old:.2f} ms, ratio {old / young:.2f}")


if __name__ == "__main__":
    main()
