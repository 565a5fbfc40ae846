"""Turns that cost the same at any age: the store compacts, and ADK sees only what is left."""

import contextlib
import dataclasses
import logging
import weakref
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Unpack, cast

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event
from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.sessions import Session
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai.types import Content

from longlog import _native
from longlog._compactor import Compactor, Work
from longlog._connection import Connection
from longlog._copyable import Copyable
from longlog._loop import start
from longlog._records import Piece, SessionInfo, TokenUsage
from longlog._request import Request as Fitted
from longlog._settings import HorizonSettings, Settings
from longlog.adk import _budget, _callbacks, _prompt, _recall, _view, _working_set
from longlog.adk._codec import decode_events
from longlog.adk._request import Request, Source
from longlog.adk._revision import Revision, key_of, lock_of
from longlog.adk._run import Run, RunPlugin
from longlog.adk._summarizer import Summarizer, as_summarizer, summarize
from longlog.errors import DeniedError, InvalidError, InvocationStatusError, SummarizerError

logger = logging.getLogger("longlog")

USAGE_KEY = "context_window"
BOTH_COMPACT = (
    "LongHorizonPlugin compacts the session itself, so the App must not also have an "
    "events_compaction_config; remove one of the two"
)


class LongHorizonPlugin(RunPlugin):
    """Has the store summarize a session as it grows.

    A session that has run with this plugin is served as its summaries and its remaining events
    from then on. Covered events stay on disk, unless you choose `preset="lean"` or
    `keep_history=False`.

    It compacts after an invocation: beside the next turn with `background`, and otherwise before
    `run_async` ends. It also compacts before a model call whose prompt is short of room. A summary
    that fails, is cut off or times out logs a warning, and later turns try again. `overlap_size`
    counts events, where ADK's setting of that name counts invocations.

    In a request:

    - The request is fitted to the budget and recorded after the last callback. One that the
      provider refuses as too long is asked again, without streaming. A live run and an
      `AgentTool`'s own run are left as they are.
    - A response that was cut off or refused loses its calls, and gets an `error_code`.
    - A call without a result gets a stand-in in the request, and never in `session.events`. In an
      app that is not resumable, a run that was cut short is given up, and its calls go once they
      are covered.
    - A late result ends the prompt. For that turn, its invocation is shown after those that ran
      meanwhile. ADK refuses a second response to a call that was answered and then covered, since
      the call is gone.
    - A loaded skill's instructions always stay, as do the results of `standing_tools`.
    - After each model call, `state["context_window"]` has `tokens`, `estimated`, `model`, `window`
      and `percent`.

    In what `get_session` serves:

    - Summaries are ADK's compaction events in the user's role, one for each branch. ADK hides
      events by time, so their ranges are made up to hide exactly what they cover. For the same
      reason a covered event may be served with an earlier timestamp. The store keeps the true one.
    - Rewound events are not served. Neither they nor an isolated task's reach a summarizer.
    - So that a turn does not slow with age, it has only the newest 64 artifact changes, 8 open
      tasks and 16 unanswered calls, beside every long-running call and all that a newer event
      names.
    - `rewind_async` restores state and artifacts as usual. If its target is even partly covered, it
      raises `PrunedError` or ADK's `InvocationNotFoundError`, and nothing has changed.

    Under `lean`, pruning spares what ADK reads however old it is: each agent's last turn and
    transfer, calls without a final answer, open tasks, the last change of each artifact, and
    unfinished invocations. So the right agent answers, a late result finds its call, and a paused
    workflow resumes. With `RESUMABILITY` off no invocation is recorded, and a workflow that waits
    until it is covered starts over. A plugin with `keep_history` switches it on for a session that
    was pruned before, and none switches it off after the session's first turn with a plugin.

    An agent from which ADK keeps the history gets the newest events as ADK gives them, with no
    summary, bridge or recall. Under `ContextFilterPlugin`, or once a callback has taken something
    out, it gets what the filter keeps of the whole history, and only the filter and the budget
    bound its prompt. Such a callback logs a warning, and its agent's own model then writes no
    summaries. What one agent has recalled is left out of the others' requests. To watch the
    callbacks, the plugin puts itself before the other plugins, adds a last before-model callback to
    the agent, and keeps its findings in the state key `longlog_callbacks_AGENT`.
    """

    def __init__(
        self,
        summarizer: Summarizer | BaseLlm | str | None = None,
        *,
        summary_timeout: timedelta = timedelta(minutes=2),
        standing_tools: Iterable[str] = (),
        name: str = "longlog_long_horizon",
        **settings: Unpack[HorizonSettings],
    ) -> None:
        """Settings that are not given are those of the session service's store.

        A model, its name or a `ModelSummarizer` gets longlog's instructions. One of ADK's
        `BaseEventsSummarizer`s gets each event rendered as one text part, and unless it is an
        `LlmEventSummarizer` also the event's calls and responses.

        Args:
            summarizer: One of ADK's summarizers, a `ModelSummarizer`, a model or its name. By
                default it is the root agent's model, or else that of the last `LlmAgent` that ran.
            summary_timeout: How long one call to it may take before it counts as failed.
            standing_tools: The names of tools whose newest result stays in the prompt.
        """
        super().__init__(name)
        self._summarizer = None if summarizer is None else as_summarizer(summarizer)
        self._timeout = summary_timeout
        # A wrong setting is reported here, and not in the first turn.
        _native.Options(settings, from_env=False)
        self._settings = cast("Settings", settings)
        self._options: Copyable[weakref.WeakKeyDictionary[Connection, _native.Options]]
        self._options = Copyable(weakref.WeakKeyDictionary)
        self._standing_tools = frozenset(
            [standing_tools] if isinstance(standing_tools, str) else standing_tools
        )
        self._compactor = Compactor()

    def _options_on(self, connection: Connection) -> _native.Options:
        known = self._options.value
        if connection not in known:
            known[connection] = connection.lend(self._settings).options
        return known[connection]

    def _join(self, context: InvocationContext) -> Run | None:
        if context.events_compaction_config and context._parent_invocation_id is None:
            raise InvalidError(BOTH_COMPACT)
        if run := super()._join(context):
            run.standing_tools = self._standing_tools
            run.store = run.connection.store.with_options(self._options_on(run.connection))
            self._go_first(context)
        return run

    def _go_first(self, context: InvocationContext) -> None:
        """The plugin must have a request before any other edits it, to tell what that one hides."""
        manager = context.plugin_manager
        at = manager.plugins.index(self)
        if any(map(_callbacks.can_edit_requests, manager.plugins[:at])):
            # It is a new list, since ADK is going through the old one.
            manager.plugins = [self, *manager.plugins[:at], *manager.plugins[at + 1 :]]

    async def close(self) -> None:
        await self._compactor.close()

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
            await turn.prepare_live(callback_context._invocation_context)

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        if turn := _Turn.of(callback_context.session):
            turn.models[callback_context.agent_name] = llm_request.model
            await turn.prepare(callback_context, llm_request)

    async def on_model_error_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest, error: Exception
    ) -> LlmResponse | None:
        turn = _Turn.of(callback_context.session)
        return await turn.ask_again(callback_context, llm_request, error) if turn else None

    async def on_tool_error_callback(
        self,
        *,
        tool: BaseTool,
        tool_args: dict[str, Any],
        tool_context: ToolContext,
        error: Exception,
    ) -> dict[str, Any] | None:
        # A resumed run repeats a call without asking the model, and so without these tools.
        turn, ours = _Turn.of(tool_context.session), _recall.TOOLS.get(tool.name)
        if type(tool) is BaseTool and turn and ours and turn.was_offered(tool_context):
            answer: dict[str, Any] = await ours.run_async(args=tool_args, tool_context=tool_context)
            return answer
        return None

    async def after_model_callback(
        self, *, callback_context: CallbackContext, llm_response: LlmResponse
    ) -> None:
        turn = _Turn.of(callback_context.session)
        if turn and not llm_response.partial:
            turn.settle_calls(llm_response)
            offered = turn.offered.get(id(callback_context._invocation_context), set())
            _recall.mark_calls(llm_response, offered)
            usage = await turn.measure(callback_context.agent_name, llm_response)
            callback_context.state[USAGE_KEY] = usage


async def _after_callbacks(callback_context: CallbackContext, llm_request: LlmRequest) -> None:
    """The last before-model callback of an agent that has others."""
    if turn := _Turn.of(callback_context.session):
        await turn.review(callback_context, llm_request)


class _Turn:
    """The plugin's work in one run."""

    def __init__(self, plugin: LongHorizonPlugin, run: Run, context: InvocationContext) -> None:
        self._plugin, self._options, self._run = plugin, plugin._options_on(run.connection), run
        self._session, self._invocation = run.session, context.invocation_id
        store, key = run.store, key_of(run.session)
        self._native = store.attach(key, run.incarnation)
        self._stored = store.adk_session(key, run.incarnation)
        self._root = context.agent.root_agent if isinstance(context.agent, BaseAgent) else None
        self._work = Work(self._native, _native.Compaction.next_piece, self._write, plugin._timeout)
        self._is_compacting = False
        # What the run's events were last brought in step with.
        self._covered_seq = 0
        self._shown: frozenset[str] = frozenset()
        self._lost_calls: frozenset[str] = frozenset()
        self._has_bridge = self._lacks_summaries = False
        is_partial = _view.loads_in_part(context)
        self._loaded = {event.id for event in run.session.events} if is_partial else None
        # These three are by the identity of an agent's context, since agents may run side by side.
        self._in_review: dict[int, Request] = {}
        self._fitted: dict[int, Fitted[Content]] = {}
        self.offered: dict[int, set[str]] = {}
        self.last_agent: LlmAgent | None = None
        self.models: dict[str, str | None] = {}

    @staticmethod
    def of(session: Session) -> "_Turn | None":
        run = Run.of(session)
        return run.follower if run and isinstance(run.follower, _Turn) else None

    async def begin(self) -> None:
        events = self._session.events
        if isinstance(events, _working_set.WorkingEvents):
            info = events.info
        else:
            await self._enter_long_horizon()
            info = await self._reload()
        if self._options.keep_history and not info.keep_history:
            await self._keep_history()
        self._covered_seq = info.covered_seq
        if info.unfinished_invocations and not self._run.is_resumable:
            await self._abandon_interrupted()
        await self._trim()

    async def _enter_long_horizon(self) -> None:
        """A session's first long-horizon turn decides, so no later worker ends a kept history."""
        if _working_set.is_long_horizon(await start(self._native.info())):
            return
        if self._options.keep_history:
            labels = {_working_set.MODE_LABEL: _working_set.LONG_HORIZON}
            await start(self._native.edit({"labels": labels}))
        else:
            await start(self._native.prune())

    async def _keep_history(self) -> None:
        try:
            await start(self._native.edit({"keep_history": True}))
        except (DeniedError, InvalidError) as error:
            logger.warning("Session %r keeps no history yet: %s", self._session.id, error)

    async def _abandon_interrupted(self) -> None:
        """This app will never resume them, so their calls would be carried for ever."""
        store = self._run.connection.store
        found, _ = await start(store.invocation_page(True, key_of(self._session), None))
        for each in found:
            if each.status == "interrupted" and each.id != self._invocation:
                with contextlib.suppress(InvocationStatusError):
                    await start(self._native.abandon(each.id))

    async def after_append(self, event: Event) -> None:
        _prompt.keep_in_step(self._session.events, self._shown)
        if event.get_function_responses() or event.has_trailing_code_execution_result():
            await self.compact_if_too_large()

    async def after_run(self) -> None:
        if self._may_summarize():
            await self._plugin._compactor.after_turn(self._work)

    async def compact_if_too_large(self) -> None:
        if self._is_compacting or not (self._run.turn.may_need_summary() and self._may_summarize()):
            return
        self._is_compacting = True
        try:
            await self._plugin._compactor.before_prompt(self._work)
            if (await start(self._native.info())).covered_seq != self._covered_seq:
                await self._trim()
        finally:
            self._is_compacting = False

    async def prepare(self, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        context = callback_context._invocation_context
        if context.live_request_queue:
            return  # The request has only what the user has just said, and goes to no model.
        revision = Revision.of(self._session)
        seq = revision.seq if revision else 0
        hidden_seq = seq if self._has_bridge else self._covered_seq
        source = Source(seq, hidden_seq, self._shown, self._loaded, self._lost_calls, self._read)
        request = Request(llm_request, source)
        callbacks = _callbacks.names(context)
        await request.prepare(callback_context, callbacks, with_tools=self._options.recall)
        if callbacks:
            self._in_review[id(context)] = request
            _callbacks.end_with(context, _after_callbacks)
        else:
            await self._finish(callback_context, llm_request)

    async def review(self, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        if request := self._in_review.pop(id(callback_context._invocation_context), None):
            request.review(callback_context)
            await self._finish(callback_context, llm_request)

    async def _finish(self, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        key = id(callback_context._invocation_context)
        self.offered[key] = _recall.settle_tools(llm_request)
        fitted = _budget.request_of(self._run.turn, llm_request, callback_context.agent_name)
        self._fitted[key], llm_request.contents = fitted, await fitted.messages()

    async def ask_again(
        self, callback_context: CallbackContext, llm_request: LlmRequest, error: Exception
    ) -> LlmResponse | None:
        context = callback_context._invocation_context
        agent, fitted = context.agent, self._fitted.get(id(context))
        if fitted is None or not isinstance(agent, LlmAgent):
            return None
        return await _budget.ask_again(agent.canonical_model, llm_request, fitted, error)

    def settle_calls(self, response: LlmResponse) -> None:
        _budget.settle_calls(self._run.turn, response)

    async def prepare_live(self, context: InvocationContext) -> None:
        """No plugin gets the request that opens a live connection, so the events are changed."""
        if not context.live_request_queue:
            return
        if self._lacks_summaries:
            await self._reload()
            await self._trim()
        self._lacks_summaries = _view.is_limited(context)
        if self._lacks_summaries:
            events = self._session.events
            events[:] = _view.without_summaries(context, events, self._shown, self._loaded)

    def was_offered(self, context: ToolContext) -> bool:
        """Whether the model had the tool when it made this call, and the agent still may."""
        if not self._options.recall or _view.is_limited(context._invocation_context):
            return False
        newest = next(
            (
                event
                for event in reversed(self._session.events)
                if event.author == context.agent_name
                and context.function_call_id in _prompt.calls([event])
            ),
            None,
        )
        calls = _recall.offered_calls(newest) if newest else []
        return any(call.id == context.function_call_id for call in calls)

    async def _read(self, first_seq: int, last_seq: int) -> list[Event]:
        rows, undone = [], []
        next_seq: int | None = first_seq
        while next_seq:
            page = await start(self._stored.read(next_seq, last_seq, None))
            rows += page.events
            undone += page.foreign_rewinds
            next_seq = page.next_seq
        return await decode_events(
            payload for seq, payload in rows if not any(a <= seq <= z for a, z in undone)
        )

    async def measure(self, agent: str, response: LlmResponse) -> dict[str, object]:
        model, counts = self.models.get(agent) or response.model_version, response.usage_metadata
        if counts and counts.prompt_token_count is not None and counts.prompt_token_count >= 0:
            counted = TokenUsage(
                counts.prompt_token_count, counts.candidates_token_count or 0, model
            )
            return dataclasses.asdict(self._native.observe(counted))
        tokens = await start(self._native.prompt_tokens())
        usage = self._native.observe(TokenUsage(tokens, 0, model))
        return dataclasses.asdict(usage) | {"estimated": True}

    async def _write(self, piece: Piece) -> str:
        return await summarize(self._summarizer(), piece)

    def _summarizing_agent(self) -> LlmAgent | None:
        return next((it for it in (self._root, self.last_agent) if isinstance(it, LlmAgent)), None)

    def _may_summarize(self) -> bool:
        """An agent's model must not be sent, to summarize, what the agent's callbacks hide."""
        agent = None if self._plugin._summarizer else self._summarizing_agent()
        return not (agent and _callbacks.have_filtered(self._session.state, agent.name))

    def _summarizer(self) -> Summarizer:
        if self._plugin._summarizer:
            return self._plugin._summarizer
        if agent := self._summarizing_agent():
            return as_summarizer(agent.canonical_model)
        raise SummarizerError("no LlmAgent ran, so give LongHorizonPlugin a summarizer")

    async def _reload(self) -> SessionInfo:
        async with lock_of(self._session):
            stored = await _working_set.working_events(await start(self._stored.working_set()))
            _working_set.merge(self._session.events, stored, self._invocation)
            _prompt.keep_in_step(self._session.events, self._shown)
            self._covered_seq = stored.info.covered_seq
            self._run.prepare_repeats()
        return stored.info

    async def _trim(self) -> None:
        # A summary may land at any moment, and both reads must be from the same side of it.
        while (prompt := await start(self._run.turn.adk_prompt())).covered_seq != self._covered_seq:
            await self._reload()
        events, self._has_bridge = self._session.events, bool(prompt.bridges)
        self._shown, self._lost_calls = prompt.shown, prompt.lost_calls
        if self._options.recall:
            _working_set.name_positions(events)
        _prompt.apply(events, prompt, self._invocation)
        _prompt.keep_in_step(events, self._shown)
