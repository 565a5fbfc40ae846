"""The recall tools, as LangChain's."""

from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool

from longlog import _json, _recall
from longlog._messages import text_of
from longlog._work import Work, block, drive
from longlog.langgraph._node import Node
from longlog.langgraph._saver import LonglogSaver

_ASK_AGAIN = {"error": "This call was interrupted. Make it again."}


class _RecallTool(BaseTool):
    saver: Any

    def _to_args_and_kwargs(
        self, tool_input: Any, tool_call_id: str | None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The engine tells the model what is wrong with its arguments."""
        return (tool_input, tool_call_id), {}

    def _run(self, arguments: Any, call: str | None, config: RunnableConfig) -> str:
        node = Node(self.saver, ensure_config(config))
        with node.thread.lock():
            session = block(self._session(node, call))
        return block(self._answer(node, session, arguments))

    async def _arun(self, arguments: Any, call: str | None, config: RunnableConfig) -> str:
        node = Node(self.saver, ensure_config(config))
        async with node.thread.async_lock:
            session = await drive(self._session(node, call))
        return await drive(self._answer(node, session, arguments))

    def _session(self, node: Node, call: str | None) -> Work[Any]:
        """Behind a filter, only the request that made the call says what its agent may see."""
        if not node.is_filtered and (state := node.state()) is not None:
            return (yield from node.along(state))
        return memory.callers.pop(call or "", None) if (memory := node.thread.memory) else None

    def _answer(self, node: Node, session: Any, arguments: Any) -> Work[str]:
        if session is None:
            return text_of(_ASK_AGAIN)
        others: dict[str, int] | None = None if node.may_see_other_threads else {}
        json = _json.payload(arguments)
        return text_of((yield session.recall((None, None), others, self.name, json)))


def recall_tools(saver: LonglogSaver) -> list[BaseTool]:
    return [
        _RecallTool(name=name, description=description, args_schema=parameters, saver=saver)
        for name, description, parameters in _recall.DECLARATIONS
    ]
