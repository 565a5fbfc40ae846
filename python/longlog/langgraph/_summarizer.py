"""A chat model, or a function, as the writer of a thread's summaries."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from longlog import _native
from longlog._horizon import Summarizer, resolved, summary_by
from longlog._model import ModelSummarizer
from longlog._records import Plan
from longlog.errors import SummarizerError
from longlog.langgraph._responses import why_unfinished


def chat_model_in(runnable: object) -> BaseChatModel | None:
    """The model without its tools, its retries and its parser."""
    while runnable is not None and not isinstance(runnable, BaseChatModel):
        inner = (getattr(runnable, name, None) for name in ("bound", "runnable", "first"))
        runnable = next((it for it in inner if it is not None), None)
    return runnable


def writer(
    summarizer: Summarizer | BaseChatModel | None, *, is_async: bool
) -> Callable[[Plan], Awaitable[str]]:
    """A graph that blocks has its model's blocking client used, which serves any thread."""

    async def write(plan: Plan) -> str:
        if summarizer is None:
            raise SummarizerError("that is no chat model, so give the middleware a summarizer")
        if isinstance(summarizer, BaseChatModel):
            asked = [SystemMessage(_native.SUMMARY_INSTRUCTIONS), HumanMessage(plan.text)]
            if is_async:
                return _text(await summarizer.ainvoke(asked))
            return _text(await asyncio.to_thread(summarizer.invoke, asked))
        if isinstance(summarizer, ModelSummarizer) or inspect.iscoroutinefunction(summarizer):
            return await summary_by(summarizer, plan)
        return await resolved(await asyncio.to_thread(summarizer, plan))

    # In the run's context, the summary's tokens would be streamed to the user.
    return lambda plan: asyncio.create_task(write(plan), context=contextvars.Context())


def _text(answer: AIMessage) -> str:
    if reason := why_unfinished(answer):
        raise SummarizerError(f"the model's answer ended with {reason}")
    return str(answer.text)
