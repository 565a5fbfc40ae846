"""A model whose requests the engine fits to their budget, along the messages that it is given."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic_core import to_json

from longlog import _native
from longlog._compactor import Work as Compaction
from longlog._horizon import Summarizer
from longlog._records import Plan
from longlog._work import Work, block, drive
from longlog.langgraph import _blocking, _summarizer
from longlog.langgraph._codec import MESSAGE, SHAPE, Blob
from longlog.langgraph._node import Node, as_messages
from longlog.langgraph._responses import settle_calls
from longlog.langgraph._saver import LonglogSaver


@dataclass(frozen=True)
class Horizon:
    saver: LonglogSaver
    summarizer: Summarizer | BaseChatModel | None


class BoundedModel(Runnable[LanguageModelInput, Any]):
    def __init__(
        self, horizon: Horizon, model: Runnable[LanguageModelInput, Any], tools: Sequence[Any]
    ) -> None:
        self.horizon, self.model = horizon, model
        # A provider's model has them as it will send them.
        bound = getattr(model, "kwargs", {}).get("tools")
        declared = bound or [convert_to_openai_tool(tool) for tool in tools]
        self.tools = to_json(declared, fallback=str) if declared else None

    def invoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **settings: Any
    ) -> Any:
        call, compactor = _Call(self, input, config), self.horizon.saver._connection.compactor
        with call.node.thread.lock():
            block(call.begin())
        messages = block(call.prepare())
        if call.turn.may_need_summary():
            _blocking.run(compactor.before_prompt(call.compaction(is_async=False)))
            messages = block(call.prepare())
        while True:
            try:
                response = self.model.invoke(messages, config, **settings)
                break
            except Exception as error:
                if not (messages := block(call.prepare_again(error))):
                    raise
        if call.ends_with(response):
            _blocking.run(compactor.after_turn(call.compaction(is_async=False)))
        return response

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **settings: Any
    ) -> Any:
        call, compactor = _Call(self, input, config), self.horizon.saver._connection.compactor
        async with call.node.thread.async_lock:
            await drive(call.begin())
        messages = await drive(call.prepare())
        if call.turn.may_need_summary():
            await compactor.before_prompt(call.compaction(is_async=True))
            messages = await drive(call.prepare())
        while True:
            try:
                response = await self.model.ainvoke(messages, config, **settings)
                break
            except Exception as error:
                if not (messages := await drive(call.prepare_again(error))):
                    raise
        if call.ends_with(response):
            await compactor.after_turn(call.compaction(is_async=True))
        return response


class _Call:
    """One request and its response."""

    def __init__(
        self, bounded: BoundedModel, input: LanguageModelInput, config: RunnableConfig | None
    ) -> None:
        self._horizon, self._model = bounded.horizon, _summarizer.chat_model_in(bounded.model)
        self.node = Node(bounded.horizon.saver, ensure_config(config))
        self._system, self._messages = self.node.split(as_messages(input))
        contents = [message.content for message in self._system]
        system = to_json(contents[0] if len(contents) == 1 else contents) if contents else None
        names = (getattr(self._model, it, None) for it in ("model_name", "model", "model_id"))
        name = next((it for it in names if isinstance(it, str)), "")
        self._request = _native.Request(SHAPE.native, name, system, bounded.tools, None, "")

    def begin(self) -> Work[None]:
        """Stores the messages that are new, and opens a turn along all of them."""
        self._memory, self._session = yield from self.node.along_shown(self._messages)
        self.turn = _native.Turn(self._session, "")

    def prepare(self) -> Work[list[BaseMessage]]:
        return self._loaded((yield self.turn.prepare(self._request)))

    def prepare_again(self, error: Exception) -> Work[list[BaseMessage]]:
        """Shorter messages, or none unless the provider has found the last ones too long."""
        words = f"{type(error).__name__}: {error}".encode(errors="replace").decode()
        again = yield self.turn.prepare_again(self._request, words)
        return self._loaded(again) if again else []

    def ends_with(self, response: object) -> bool:
        """Has the request recorded with the response, and says whether that ends a turn."""
        if not isinstance(response, AIMessage):
            return True
        settle_calls(self.turn, response)
        response.id = response.id or str(uuid.uuid4())
        self._memory.await_response(response.id, self.turn, self._session, response.tool_calls)
        return not response.tool_calls

    def compaction(self, *, is_async: bool) -> Compaction[Plan]:
        write = _summarizer.writer(self._horizon.summarizer or self._model, is_async=is_async)
        return Compaction(self._session, _native.Compaction.next_plan, write)

    def _loaded(self, messages: list[str]) -> list[BaseMessage]:
        load = self.node.codec.load
        return [*self._system, *(load(Blob(MESSAGE, json.encode())) for json in messages)]
