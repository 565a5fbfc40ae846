"""The handle on one session, for coroutines."""

import functools
from typing import Any

from longlog._horizon import Summarizer, summary_by
from longlog._loop import settle, start
from longlog._model import ModelSummarizer
from longlog._records import Compacted, Event
from longlog._session import BaseSession, blaming_the_summarizer
from longlog._session import Session as Blocking
from longlog.aio._invocation import Invocation
from longlog.aio._methods import AsyncMethod, Method, P, detaching, paged, settling


def opening(method: Method[P, Blocking]) -> AsyncMethod[P, "Session"]:
    """As `settling`, for a method that gives a session."""
    native: AsyncMethod[P, Any] = settling(method)

    @functools.wraps(method)
    async def run(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> "Session":
        return Session(self._connection, await native(self, *args, **kwargs))

    return run


class Session(BaseSession):
    """`longlog.Session`, whose calls are awaited and whose iterators are async."""

    info = detaching(Blocking.info)
    edit = settling(Blocking.edit)
    delete = settling(Blocking.delete)
    append = settling(Blocking.append)
    replace = opening(Blocking.replace)
    events = paged(Blocking.events)
    conversation = detaching(Blocking.conversation)
    search = detaching(Blocking.search)
    reindex = detaching(Blocking.reindex)
    redact = settling(Blocking.redact)
    subscribe = paged(Blocking.subscribe, is_patient=True)
    state = detaching(Blocking.state)
    state_at = detaching(Blocking.state_at)
    rewind = settling(Blocking.rewind)
    fork = opening(Blocking.fork)
    prompt = detaching(Blocking.prompt)
    sent = detaching(Blocking.sent)
    context = detaching(Blocking.context)
    plan_compaction = detaching(Blocking.plan_compaction)
    commit_compaction = settling(Blocking.commit_compaction)
    prune = settling(Blocking.prune)
    begin = settling(Blocking.begin)
    replay = detaching(Blocking.replay)
    resume = settling(Blocking.resume)
    take_over = settling(Blocking.take_over)
    renew = settling(Blocking.renew)
    release = settling(Blocking.release)
    abandon = settling(Blocking.abandon)

    async def compact(self, summarize: Summarizer | None = None) -> list[Compacted]:
        """As `longlog.Session.compact`, where the function may be a coroutine function."""
        if summarize is None:
            return await start(self._session.compact_extractively())
        compaction = self._compaction(summarize)
        while plan := await start(compaction.next_plan()):
            if isinstance(summarize, ModelSummarizer):
                text = await summary_by(summarize, plan)
            else:
                with blaming_the_summarizer():
                    text = await summary_by(summarize, plan)
            await settle(start(compaction.answer(text)))
        return (await start(compaction.outcome()))[0]

    def invocation(
        self, id: str, *opening: Event, summarizer: Summarizer | None = None
    ) -> Invocation:
        """For `async with`, which begins the invocation with these events, or resumes it.

        With a summarizer, the session is compacted after the invocation, if that is due.
        """
        return Invocation(self, id, opening, summarizer)
