"""One run as the SDK sees it: its session, its filter, its tools, and how it ends."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from typing import Any, TypedDict, cast

from agents._run_state_agent_identity import _build_agent_identity_map
from agents.run_config import CallModelData, ModelInputData
from agents.run_internal import model_provider_lifecycle as providers

import agents
from agents import (
    Agent,
    AgentBase,
    RunConfig,
    RunContextWrapper,
    RunResult,
    RunResultStreaming,
    Tool,
    TResponseInputItem,
)
from longlog import errors, steps
from longlog._horizon import resolved
from longlog.openai_agents import _budget, _handoffs, _repeats, _summarizer, _tools
from longlog.openai_agents._hooks import AnyHooks, Hooks
from longlog.openai_agents._items import Item
from longlog.openai_agents._journal import Journal
from longlog.openai_agents._session import LonglogSession
from longlog.openai_agents._visibility import Visibility

# A resume would only come to the same verdict.
_VERDICTS = (
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
    agents.MaxTurnsExceeded,
    agents.ModelRefusalError,
)

current: ContextVar["Run | None"] = ContextVar("longlog_run", default=None)


class Options(TypedDict, total=False):
    """As `Runner.run` takes them."""

    context: Any
    max_turns: int | None
    hooks: AnyHooks | None
    run_config: RunConfig | dict[str, Any] | None
    error_handlers: agents.RunErrorHandlers[Any] | None


class Run:
    """The `Runner` is given this as its session."""

    def __init__(self, root: Agent[Any], session: LonglogSession, options: Options) -> None:
        if not isinstance(session, LonglogSession):
            kind = type(session).__name__
            raise errors.InvalidError(f"give it the LonglogSession itself, and not a {kind}")
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"a run on a LonglogSession takes no {min(unknown)!r}")
        self.root, self.session, self.options = root, session, options
        self.session_id, self._settings = session.session_id, session._connection.options

        given, self._owns_provider = providers._normalize_run_config_for_runner(
            options.get("run_config")
        )
        self._their_filter = given.call_model_input_filter
        context = options.get("context")
        self.context = (
            context if isinstance(context, RunContextWrapper) else RunContextWrapper(context)
        )

        summarizer = session._summarizer or _summarizer.model_of(
            root, given, keeps_provider=not self._owns_provider
        )
        self.agents: dict[str, Agent[Any]] = _build_agent_identity_map(root)
        """All that the run can reach, by names that tell apart two of one name."""
        self.journal = Journal(session, summarizer)
        self.journal.progress.agent = self._name_of(root)

        self.session_settings = session.session_settings or agents.SessionSettings()
        self.visibility = Visibility(self.journal, root, self.agents, given, self.session_settings)
        self.config = dataclasses.replace(given, call_model_input_filter=self._filter)
        if given.session_input_callback is not None:
            self.config.session_input_callback = self.visibility.session_input
        self._interposer = _budget.Interposer(self.config, self.journal)
        self._hooks = Hooks(self.journal, given, options.get("hooks"))

    def _name_of(self, agent: Agent[Any]) -> str:
        return next((name for name, each in self.agents.items() if each is agent), agent.name)

    @contextlib.contextmanager
    def arguments(self) -> Iterator[dict[str, Any]]:
        """What to give the `Runner`, which must be called within the block."""
        ours = {"context": self.context, "hooks": self._hooks, "run_config": self.config}
        outer = current.set(self)
        try:
            # Agents that run as tools or as guardrails have contexts of their own.
            with (
                _tools.equipping(self.equip, only=self.context),
                _handoffs.intercepting(self.visibility.hand_off, hooks=self._hooks),
            ):
                yield {**self.options, **ours, "session": self}
        finally:
            current.reset(outer)

    @contextlib.asynccontextmanager
    async def guarded(self) -> AsyncIterator[None]:
        """Whatever the block raises, the run is not left running."""
        try:
            yield
        except BaseException as error:
            try:
                if self._is_final(error):
                    await self.journal.end(steps.Failed(type(error).__name__))
            finally:
                await self._close()
            raise

    def _is_final(self, error: BaseException) -> bool:
        # A model that misbehaves may do better when asked again, but its saved response cannot.
        is_stuck = isinstance(error, agents.ModelBehaviorError) and bool(self.journal.calls)
        return is_stuck or isinstance(error, _VERDICTS) or not self._settings.resumability

    async def conclude(self, result: RunResult | RunResultStreaming) -> None:
        if waiting := result.interruptions:
            state = result.to_state()
            # The caller's context is its own to keep, and may have no JSON form.
            cast(Any, state._context).context = None
            saved = state.to_json(context_serializer=lambda _: {})
            await self.journal.wait_for({it.call_id or "": it.name or "" for it in waiting}, saved)
        elif self._hooks.has_output:
            await self.journal.end(steps.Completed())
        elif isinstance(result, RunResultStreaming):
            await self._conclude_stopped(result)
        await self._close()
        await self.journal.after_turn()

    async def _conclude_stopped(self, stream: RunResultStreaming) -> None:
        """Its loop can end without an output, and leave any error to its reader."""
        if stream.max_turns is not None and stream.current_turn > stream.max_turns:
            await self.journal.end(steps.Failed(agents.MaxTurnsExceeded.__name__))
        elif stream._cancel_mode == "after_turn":
            await self.journal.move_on(self._name_of(stream.last_agent))

    async def _close(self) -> None:
        self._interposer.step_out()
        await self.journal.let_go()
        if self._owns_provider:
            await providers._close_runner_owned_model_provider(self.config.model_provider)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        if limit is not None and (batch := self.journal.batch) is not None:
            # The SDK compares this with what it has added, so these are the items as they are.
            items: list[Any] = [*await self.session.get_items(limit), *batch]
            return items[max(len(items) - limit, 0) :]
        return await self.visibility.opening()

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        await self.journal.add(cast("list[Item]", items))

    async def _filter(self, data: CallModelData[Any]) -> ModelInputData:
        if self._hooks.is_turn_of(data.agent):
            await self.journal.move_on(self._name_of(data.agent))
            return await self.visibility.model_input(data)
        return await resolved(self._their_filter(data)) if self._their_filter else data.model_data

    def equip(self, agent: AgentBase[Any], tools: list[Tool]) -> list[Tool]:
        if isinstance(agent, Agent) and self._is_active(agent):
            self._interposer.step_in(agent)
        if self._is_active(agent) and self._gets_recall(agent):
            taken = {tool.name for tool in tools}
            ours = _tools.recall_tools(
                self.journal.native,
                self.visibility.may_recall,
                has_filter=self.visibility.has_filter,
            )
            tools = [*tools, *(tool for tool in ours if tool.name not in taken)]
        if outputs := self.journal.inherited_outputs:
            used = {self.journal.calls[id].get("name") for id in outputs}
            tools = [_repeats.remembering(it, outputs) if it.name in used else it for it in tools]
        return tools

    def _is_active(self, agent: AgentBase[Any]) -> bool:
        # A guardrail or a callback may run an agent of its own with the run's very context.
        active = self._hooks.agent or self.agents.get(self.journal.progress.agent)
        return active is not None and agent.name == active.name

    def _gets_recall(self, agent: AgentBase[Any]) -> bool:
        # Under any other behavior, a search's hits could be taken for the agent's answer.
        behavior = getattr(agent, "tool_use_behavior", None)
        goes_on = behavior == "run_llm_again" or isinstance(behavior, dict)
        return self._settings.recall and goes_on and self.visibility.has_recall_tools
