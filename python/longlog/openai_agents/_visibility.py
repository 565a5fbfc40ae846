"""What each agent of a run is shown.

A filter is any of the SDK's ways to keep history from an agent: a handoff's input filter or history
mapper, `session_input_callback`, a session's limit, and `call_model_input_filter`. Each is given
the history that the SDK's own sessions would give it. An agent from which it may hide anything is
sent its result and nothing else: no summary, no bridge and no recall. Any other agent is sent the
session's prompt.
"""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any, cast

from agents.run_config import CallModelData, ModelInputData
from agents.run_internal import items as sdk
from agents.run_internal.run_steps import NextStepHandoff, SingleStepResult

from agents import Agent, RunConfig, SessionSettings, TResponseInputItem
from longlog._horizon import resolved
from longlog._records import Prompt
from longlog.openai_agents import _handoffs, _history, _items
from longlog.openai_agents._history import History
from longlog.openai_agents._items import Item
from longlog.openai_agents._journal import Journal


class Visibility:
    """It serves one run, whose `config` is the caller's own."""

    def __init__(
        self,
        journal: Journal,
        root: Agent[Any],
        agents: Mapping[str, Agent[Any]],
        config: RunConfig,
        settings: SessionSettings,
    ) -> None:
        self._journal, self._root, self._agents, self._config = journal, root, agents, config
        self.limit = settings.resolve(config.session_settings).limit
        self.request: list[Item] = []
        """The run's input, which a stream stores only after its first filter has run."""
        self._for_callback: int | None = None
        """Until the callback has run: how many of the items that the SDK has read are for it."""
        self._is_whole = config.call_model_input_filter is None
        """Whether the last call of a model was shown all of the history."""
        self._filtered_through = 0
        """The session's last position when `call_model_input_filter` was last given the history."""
        self._has_stopped_reading = False
        # The summarizer is the first agent's model, so it may read only what that agent may.
        journal.horizon.may_summarize = self._is_whole and not self._filters_session

    @property
    def _filters_session(self) -> bool:
        return self.limit is not None or self._config.session_input_callback is not None

    @property
    def has_filter(self) -> bool:
        """Whether the run has one that might hide something, even if it has not."""
        return self._filters_session or self._config.call_model_input_filter is not None

    @property
    def has_recall_tools(self) -> bool:
        return self._journal.filtered is None

    async def may_recall(self) -> bool:
        """The SDK chooses an agent's tools before `call_model_input_filter` has had its say."""
        if not (self.has_recall_tools and self._is_whole):
            return False
        # What another run has added meanwhile has not been through this run's filters.
        if self._config.session_input_callback is not None:
            return not await self._journal.has_others_after(self._journal.read_through)
        if self._config.call_model_input_filter is not None:
            return not await self._journal.has_others_after(self._filtered_through)
        return True

    async def opening(self) -> list[TResponseInputItem]:
        """What the SDK reads of the session before the run's first response."""
        journal = self._journal
        if journal.replay:
            self._for_callback = 0
            return await self.resumed()
        prompt = self._input(await journal.read())
        if not self._filters_session:
            return prompt
        earlier: list[Any] = await journal.earlier(self.limit)
        self._for_callback = len(earlier)
        if self.limit is not None:
            journal.filter(History([*earlier, *self.request]))
            return earlier
        # The SDK stores what a callback returns unless it has read that, so it reads both forms.
        return earlier + prompt

    async def resumed(self) -> list[TResponseInputItem]:
        """The input of a run that goes on without the SDK's state."""
        journal = self._journal
        if journal.filtered is None:
            journal.progress.in_input = await journal.count_generated()
            return self._input(await journal.read())
        history = await journal.history()
        journal.progress.in_input = len(history.generated)
        return self._prepared(history.items)

    async def claimed(self) -> None:
        """Settles what a resumed run may see, before its agent is given any tool."""
        journal, progress = self._journal, self._journal.progress
        if progress.input_events is None and journal.replay:
            # Format 2's checkpoints note no filter, so a filtered agent keeps only its own items.
            progress.input_events, events = 1, journal.replay.events
            if self._agents[progress.agent] is not self._root and self._has_handoff_filter():
                own = (at for at, event in enumerate(events) if event.author == progress.agent)
                journal.filtered, progress.filtered_events = History(), next(own, len(events))
            elif self._filters_session:
                journal.filtered, progress.filtered_events = History(), 0
        await self._leave_out_other_runs()

    async def _leave_out_other_runs(self) -> None:
        """A callback runs once, so it has not seen what other runs have added since."""
        journal = self._journal
        if journal.filtered or not journal.status or self._config.session_input_callback is None:
            return
        if await journal.has_others_after(journal.read_through):
            await journal.stop_reading()
            journal.horizon.may_summarize, self._has_stopped_reading = False, True

    async def session_input(self, history: list[Any], new: list[Any]) -> list[Any]:
        """Stands in for `session_input_callback`, which an agent that is a tool inherits."""
        callback, count = self._config.session_input_callback, self._for_callback
        assert callback
        self._for_callback = None
        if count is None:
            return await resolved(callback(history, new))
        if self._journal.replay:
            return history  # The callback has had its say before the run was interrupted.
        earlier, prompt = history[:count], history[count:]
        unchanged = copy.deepcopy(earlier)
        result: list[Any] = await resolved(callback(earlier, new))
        if not isinstance(result, list):
            return result  # The SDK names the mistake.
        if self.limit is None and (place := _history.find(unchanged, result)):
            self.request = result[: place.start] + result[place.stop :]
            self._journal.horizon.may_summarize = self._is_whole
            return result[: place.start] + prompt + result[place.stop :]
        self._journal.filter(History(plain(result)))
        return result

    async def hand_off(
        self, execute: _handoffs.Execute, arguments: dict[str, Any]
    ) -> SingleStepResult:
        """Stands in for the SDK's `execute_handoffs`."""
        journal, handoff = self._journal, arguments["run_handoffs"][0].handoff
        if not self._may_hide(handoff):
            return await execute(**arguments)
        history, before = await journal.history(), arguments["pre_step_items"]
        made = history.generated[: journal.progress.in_input]
        items = _handoffs.without_recall([*before, *arguments["new_step_items"]])
        given = {
            "original_input": self._prepared(history.input),
            "pre_step_items": _handoffs.run_items(made, self._root, self._agents)
            + items[: len(before)],
            "new_step_items": items[len(before) :],
        }
        result = await execute(**arguments | given)
        if not isinstance(result.next_step, NextStepHandoff):
            # The handoff failed, and the agent goes on with what it had.
            kept = {name: arguments[name] for name in ("original_input", "pre_step_items")}
            return dataclasses.replace(result, **kept)
        input = result.original_input
        generated = sdk.run_items_to_input_items(
            result.pre_step_items + result.new_step_items, self._config.reasoning_item_id_policy
        )
        journal.filter(History(plain(input), plain(generated)))
        return result

    def _may_hide(self, handoff: Any) -> bool:
        """Nesting alone hides nothing, but no later filter could look inside a nested prompt."""
        config = self._config
        return _handoffs.has_filter(handoff, config) or (
            _handoffs.nests(handoff, config)
            and (
                self._journal.filtered is not None
                or config.call_model_input_filter is not None
                or self._has_handoff_filter()
            )
        )

    def _has_handoff_filter(self) -> bool:
        return _handoffs.any_has_filter(self._agents.values(), self._config)

    async def model_input(self, data: CallModelData[Any]) -> ModelInputData:
        """Stands in for `call_model_input_filter`, in a turn of the run's own agents."""
        journal, theirs = self._journal, self._config.call_model_input_filter
        await self._leave_out_other_runs()
        if journal.filtered is not None:
            is_outdated = journal.replay or self._has_stopped_reading
            if is_outdated or (journal.status and await journal.was_redacted()):
                data.model_data.input = self._prepared((await journal.history()).items)
            return await resolved(theirs(data)) if theirs else data.model_data
        held = data.model_data.input
        if not theirs:
            data.model_data.input = await self._prompt(held)
            return data.model_data

        info, history = await journal.info(), await journal.history()
        self._filtered_through = info.last_seq
        whole = self._prepared(history.items if journal.status else history.items + self.request)
        data.model_data.input = copy.deepcopy(whole)
        result = await resolved(theirs(data))
        if not isinstance(result, ModelInputData):
            return result  # The SDK names the mistake.
        place = _history.find(whole, result.input)
        if data.agent is self._root:
            journal.horizon.may_summarize = place is not None
        elif info.pruned_events:
            place = None  # Only the first agent is known to have seen what was pruned.
        self._is_whole = place is not None
        if place is None:
            return result
        input = result.input[: place.start] + await self._prompt(held) + result.input[place.stop :]
        return dataclasses.replace(result, input=input)

    async def _prompt(self, held: list[TResponseInputItem]) -> list[TResponseInputItem]:
        prompt = await self._journal.reread()
        return self._input(prompt) if prompt else held

    def _input(self, prompt: Prompt) -> list[TResponseInputItem]:
        items = cast("list[TResponseInputItem]", _items.input_of(prompt.items))
        return self._normalized(items, None)

    def _prepared(self, history: list[Item]) -> list[TResponseInputItem]:
        """A limit, a redaction or pruning may have left an output without its call."""
        items = cast("list[TResponseInputItem]", copy.deepcopy(history))
        paired = self._normalized(items, set(range(len(items))))
        return sdk.deduplicate_input_items_preferring_latest(paired)

    def _normalized(
        self, items: list[TResponseInputItem], outputs: set[int] | None
    ) -> list[TResponseInputItem]:
        """Prepared as the SDK prepares a session's history, since it does not always see this."""
        items = sdk.apply_reasoning_item_id_policy(items, self._config.reasoning_item_id_policy)
        paired = sdk.drop_orphan_function_calls(
            items, output_pruning_indexes=outputs, preserve_pending_async_calls=True
        )
        return sdk.normalize_input_items_for_api(paired)


def plain(input: str | list[Any]) -> list[Item]:
    """A copy, since the caller's filter may change its items later."""
    items: Any = [{"content": input, "role": "user"}] if isinstance(input, str) else input
    return cast("list[Item]", copy.deepcopy(sdk.normalize_input_items_for_api(items)))
