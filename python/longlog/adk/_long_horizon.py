"""Turns that cost the same at any age: the store compacts, and ADK sees only what is left."""

import asyncio
import dataclasses
import logging
import sys
from datetime import timedelta
from typing import Unpack

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.apps.base_events_summarizer import BaseEventsSummarizer
from google.adk.events import Event
from google.adk.events._internal_metadata import is_unstored_event
from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.sessions import Session

from longlog import _native
from longlog._loop import start
from longlog._records import TokenUsage
from longlog._settings import HorizonSettings
from longlog.adk import _working_set
from longlog.adk._revision import key_of, lock_of
from longlog.adk._run import Run, RunPlugin
from longlog.adk._summarizer import as_summarizer, summarize
from longlog.errors import InvalidError, SummarizerError

logger = logging.getLogger("longlog")

USAGE_KEY = "context_window"
BOTH_COMPACT = (
    "LongHorizonPlugin compacts the session itself, so the App must not also have an "
    "events_compaction_config; remove one of the two"
)


class LongHorizonPlugin(RunPlugin):
    """Has the store summarize and prune a session as it grows.

    A session that has run with this plugin is served as its summaries and its remaining events
    from then on. **Covered events are deleted**, unless `keep_history` is set.
    """

    def __init__(
        self,
        summarizer: BaseEventsSummarizer | BaseLlm | str | None = None,
        *,
        summary_timeout: timedelta = timedelta(minutes=2),
        name: str = "longlog_long_horizon",
        **settings: Unpack[HorizonSettings],
    ) -> None:
        """Settings that are not given come from the environment.

        Args:
            summarizer: One of ADK's summarizers, a model, or a model's name. By default it is the
                root agent's model, or else that of the last `LlmAgent` that ran.
            summary_timeout: How long one summary may take before it counts as failed.
        """
        super().__init__(name)
        self._summarizer = None if summarizer is None else as_summarizer(summarizer)
        self._timeout = summary_timeout.total_seconds()
        self._options = _native.Options(settings, from_env=True)
        # The interval counts whole invocations, so inside one only the threshold applies.
        only_tokens = {**settings, "compaction_interval": sys.maxsize}
        self._token_options = _native.Options(only_tokens, from_env=True)

    def _join(self, context: InvocationContext) -> Run | None:
        if context.events_compaction_config and context._parent_invocation_id is None:
            raise InvalidError(BOTH_COMPACT)
        return super()._join(context)

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        await super().before_run_callback(invocation_context=invocation_context)
        if run := Run.of(invocation_context.session):
            turn = run.follower = _Turn(self, run, invocation_context)
            await turn.begin()

    async def before_agent_callback(
        self, *, agent: BaseAgent, callback_context: CallbackContext
    ) -> None:
        turn = _Turn.of(callback_context.session)
        if turn and isinstance(agent, LlmAgent):
            turn.last_agent = agent
            await turn.compact_if_too_large()

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        if turn := _Turn.of(callback_context.session):
            turn.models[callback_context.agent_name] = llm_request.model

    async def after_model_callback(
        self, *, callback_context: CallbackContext, llm_response: LlmResponse
    ) -> None:
        turn = _Turn.of(callback_context.session)
        if turn and not llm_response.partial:
            usage = await turn.measure(callback_context.agent_name, llm_response)
            callback_context.state[USAGE_KEY] = usage


class _Turn:
    """The plugin's work in one run.

    ADK builds each prompt from the run's `session.events` before any plugin sees the request, so
    that list is what is kept in step with the store here. Nothing done to it is stored.
    """

    def __init__(self, plugin: LongHorizonPlugin, run: Run, context: InvocationContext) -> None:
        self._plugin, self._options, self._run = plugin, plugin._options, run
        self._session, self._invocation = run.session, context.invocation_id
        store, key = run.connection.store.with_options(self._options), key_of(run.session)
        self._native = store.attach(key, run.incarnation)
        self._stored = store.adk_session(key, run.incarnation)
        self._root = context.agent.root_agent if isinstance(context.agent, BaseAgent) else None
        self._is_compacting = self._has_failed = False
        self.last_agent: LlmAgent | None = None
        self.models: dict[str, str | None] = {}

    @staticmethod
    def of(session: Session) -> "_Turn | None":
        run = Run.of(session)
        return run.follower if run and isinstance(run.follower, _Turn) else None

    async def begin(self) -> None:
        events = self._session.events
        info = events.info if isinstance(events, _working_set.WorkingEvents) else None
        if self._options.keep_history and info is None:
            labels = {_working_set.MODE_LABEL: _working_set.LONG_HORIZON}
            await start(self._native.edit({"labels": labels}))
        elif not self._options.keep_history and info is None:
            # A session's first long-horizon turn decides, so no later worker ends a kept history.
            await start(self._native.prune())
        if info is None:
            await self._reload()
        await self._trim()

    async def after_append(self, event: Event) -> None:
        _working_set.arrange(self._session.events, keep_order=True)
        if event.get_function_responses() or event.has_trailing_code_execution_result():
            await self.compact_if_too_large()

    async def after_run(self) -> None:
        await self._compact(self._options)

    async def compact_if_too_large(self) -> None:
        if self._options.token_threshold and await self._compact(self._plugin._token_options):
            await self._reload()
            await self._trim()

    async def _compact(self, options: _native.Options) -> bool:
        """Returns whether anything was covered. After a failure, it waits for the next turn."""
        if self._is_compacting or self._has_failed:
            return False
        self._is_compacting, compaction = True, _native.Compaction(self._native, options)
        try:
            while plan := await start(compaction.next_adk_plan()):
                async with asyncio.timeout(self._plugin._timeout):
                    text = await summarize(self._summarizer(), plan)
                await start(compaction.commit(text))
        except Exception:
            self._has_failed = True
            logger.warning("Session %r was not compacted", self._session.id, exc_info=True)
        finally:
            self._is_compacting = False
        return bool(await start(compaction.done()))

    async def measure(self, agent: str, response: LlmResponse) -> dict[str, object]:
        model, counts = self.models.get(agent) or response.model_version, response.usage_metadata
        if counts and counts.prompt_token_count is not None:
            counted = TokenUsage(
                counts.prompt_token_count, counts.candidates_token_count or 0, model
            )
            return dataclasses.asdict(self._native.observe(counted))
        _, tokens = await start(self._stored.context())
        usage = self._native.observe(TokenUsage(tokens, 0, model))
        return dataclasses.asdict(usage) | {"estimated": True}

    def _summarizer(self) -> BaseEventsSummarizer:
        if self._plugin._summarizer:
            return self._plugin._summarizer
        for agent in (self._root, self.last_agent):
            if isinstance(agent, LlmAgent):
                return as_summarizer(agent.canonical_model)
        raise SummarizerError("no LlmAgent ran, so give LongHorizonPlugin a summarizer")

    async def _reload(self) -> None:
        async with lock_of(self._session):
            stored = await _working_set.working_events(await start(self._stored.working_set()))
            _working_set.merge(self._session.events, stored, self._invocation)
            _working_set.arrange(self._session.events, keep_order=True)
            self._run.prepare_repeats()

    async def _trim(self) -> None:
        """Applies the context filter. Only content goes: ADK still reads the events' metadata."""
        events, keep = self._session.events, self._options.context_filter_keep
        _working_set.arrange(events, keep_order=True)
        cut = _working_set.covered_count(events)
        if not keep or len({event.invocation_id for event in events[cut:]}) <= keep:
            return
        shown, _ = await start(self._stored.context())
        for index, event in enumerate(events[cut:], cut):
            is_own = event.invocation_id == self._invocation or is_unstored_event(event)
            if not (is_own or event.id in shown or event.isolation_scope):
                events[index] = event.model_copy(update={"content": None})
