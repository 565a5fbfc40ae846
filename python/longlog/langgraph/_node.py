"""A node that is running, and the path through its thread's session that its messages make."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage, SystemMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableConfig

from longlog import _native
from longlog._work import Work
from longlog.errors import InvalidError
from longlog.langgraph import _writing
from longlog.langgraph._codec import Codec
from longlog.langgraph._memory import Memory
from longlog.langgraph._saver import LonglogSaver
from longlog.langgraph._thread import FILTERED_LABEL, user_of


class Node:
    def __init__(self, saver: LonglogSaver, config: RunnableConfig) -> None:
        self._given = config.get("configurable", {})
        if "thread_id" not in self._given:
            raise InvalidError("the long horizon needs a thread_id in the run's configurable")
        self.thread, self.codec = saver._thread(config), Codec(saver.serde)
        self._user = user_of(self._given)
        self._is_root = "|" not in self._given.get("checkpoint_ns", "")

    @property
    def is_filtered(self) -> bool:
        """Whether a model of the thread has ever been given less than its state."""
        return FILTERED_LABEL in self.thread.labels

    @property
    def may_see_other_threads(self) -> bool:
        """A subgraph is not shown its own thread's conversation, nor a guest the owner's others."""
        return self._is_root and self._user in (None, self.thread.key.user) and not self.is_filtered

    def state(self) -> list[BaseMessage] | None:
        """The messages of its graph's state, if that has any."""
        try:
            found = self._given["__pregel_read"]("messages", False)
        except KeyError:
            return None
        return split_system(as_messages(found))[1] if isinstance(found, list) else None

    def split(self, given: list[BaseMessage]) -> tuple[list[BaseMessage], list[BaseMessage]]:
        """What stands ahead of the conversation, and may differ in each request, and the rest."""
        first = next(iter(self.state() or ()), None)
        start = next((at for at, message in enumerate(given) if message is first), 0)
        system, rest = split_system(given[start:])
        return given[:start] + system, rest

    def along(self, messages: list[BaseMessage]) -> Work[_native.Session]:
        def follow(memory: Memory) -> Work[_native.Session]:
            path = yield from _writing.put_messages(memory, self.codec, messages)
            return memory.session.along(path)

        return self.thread.write(follow, self._user)

    def along_shown(self, messages: list[BaseMessage]) -> Work[tuple[Memory, _native.Session]]:
        """As `along`, for what a model is given. It notes if that lacks some of the state."""

        def follow(memory: Memory) -> Work[tuple[Memory, _native.Session]]:
            path = yield from _writing.put_messages(memory, self.codec, messages)
            if not (self.is_filtered or (yield from self._has_all(memory, messages, path))):
                yield from self.thread.mark_filtered(memory)
            return memory, memory.session.along(path)

        return self.thread.write(follow, self._user)

    def _has_all(self, memory: Memory, messages: list[BaseMessage], path: list[int]) -> Work[bool]:
        # A subgraph's own state may be less than its thread's.
        if not self._is_root or (state := self.state()) is None:
            return False
        if len(state) == len(messages) and all(map(operator.is_, state, messages)):
            return True
        return set(path).issuperset((yield from _writing.put_messages(memory, self.codec, state)))


def as_messages(given: LanguageModelInput | Sequence[Any]) -> list[BaseMessage]:
    if isinstance(given, list) and all(issubclass(it, BaseMessage) for it in set(map(type, given))):
        return given
    if isinstance(given, PromptValue):
        return given.to_messages()
    return convert_to_messages([given] if isinstance(given, str) else given)


def split_system(messages: list[BaseMessage]) -> tuple[list[BaseMessage], list[BaseMessage]]:
    """The instructions, which may differ in each request, and the conversation."""
    system = list(itertools.takewhile(lambda it: isinstance(it, SystemMessage), messages))
    return system, messages[len(system) :]
