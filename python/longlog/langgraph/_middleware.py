"""The long horizon for LangChain's agents, and for any graph's model."""

import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.runnables import Runnable

from longlog._horizon import Summarizer
from longlog.errors import InvalidError
from longlog.langgraph._bounded import BoundedModel, Horizon
from longlog.langgraph._codec import Codec
from longlog.langgraph._recall import recall_tools
from longlog.langgraph._saver import LonglogSaver


class LongHorizonMiddleware(AgentMiddleware[Any, Any, Any]):
    """Keeps each request within its budget, writes summaries, and gives the recall tools.

    The graph's state keeps every message. The settings are the saver's.

    - After a message is edited or removed, the summaries from that message on are written again.
    - What other middleware or a node hides from the model is in no summary and no hit, in any order
      of middleware. Such a thread is left out of recall across sessions, both ways. So is one whose
      state has no `messages`, or in which a subgraph's model is wrapped.
    - Messages ahead of the state's, such as examples or retrieved context, count as instructions.
      They are sent whole, and never summarized.
    - The calls of a response that was cut off are taken out, and its text says so. A call whose id
      is in use gets another.
    - With `recall_across_sessions`, an agent also recalls the newest branch of its user's other
      threads, up to the last response that the middleware saw. A thread that it never saw counts
      whole. That never applies to the user `default`, or to a run that names another user than the
      thread's.
    """

    def __init__(
        self, saver: LonglogSaver, summarizer: Summarizer | BaseChatModel | None = None
    ) -> None:
        """`saver` is the graph's.

        Args:
            summarizer: A chat model, a `ModelSummarizer`, or a function that summarizes a `Plan`'s
                `text`. By default it is the agent's own model.
        """
        if not isinstance(saver, LonglogSaver):
            raise InvalidError(
                f"it needs the graph's LonglogSaver, and got a {type(saver).__name__}"
            )
        if not Codec(saver.serde).is_readable:
            raise InvalidError("the store cannot summarize what the saver's own serializer hides")
        self._horizon = Horizon(saver, summarizer)
        self.tools = recall_tools(saver) if saver._connection.options.recall else []
        """`search_history` and `read_history`. A hand-built graph adds them to its own."""

    def wrap_model(
        self, model: Runnable[LanguageModelInput, Any]
    ) -> Runnable[LanguageModelInput, Any]:
        """For a hand-built graph: the model, to be invoked in a node with all of the messages.

        The graph streams its tokens as before. The wrapped model's own `stream` gives the reply
        whole.
        """
        return BoundedModel(self._horizon, model, ())

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._bounded(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(self._bounded(request))

    def _bounded(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """The work is done right before the model, since later middleware may hide something."""
        fields: dict[str, Any] = {
            it.name: getattr(request, it.name) for it in dataclasses.fields(request)
        }
        fields["model"] = _StandIn(request.model, self._horizon)
        return _Request(**fields)


class _Request(ModelRequest[Any]):
    def override(self, **overrides: Any) -> ModelRequest[Any]:
        """A model that later middleware chooses, as for a fallback, is bounded too."""
        own, other = cast("_StandIn", self.model), overrides.get("model")
        if other is not None and type(other) is not _StandIn:
            overrides["model"] = _StandIn(other, own._horizon)
        return super().override(**overrides)


class _StandIn:
    """The model in all but its binding, which is the agent's last step before it invokes that."""

    def __init__(self, model: BaseChatModel, horizon: Horizon) -> None:
        self._model, self._horizon = model, horizon

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        """LangChain and other middleware choose by the model's class."""
        return self._model.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def bind(self, **settings: Any) -> BoundedModel:
        return BoundedModel(self._horizon, self._model.bind(**settings), ())

    def bind_tools(self, tools: Sequence[Any], **settings: Any) -> BoundedModel:
        return BoundedModel(self._horizon, self._model.bind_tools(tools, **settings), tools)
