"""What one agent is shown of a run's events, and the edit that makes its request show just that.

All the agents of a run share `session.events`, and ADK has built the request before any plugin
sees it. So ADK's builder is run again on the agent's own events, and the difference is applied.
"""

import contextlib
import itertools
from collections.abc import Iterable, Set

from google.adk.agents import LlmAgent
from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event
from google.adk.flows.llm_flows.contents import request_processor
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin
from google.genai.types import Content

from longlog import _native
from longlog.adk import _prompt, _recall, _working_set
from longlog.adk._unstored import is_unstored_event


def is_limited(context: InvocationContext) -> bool:
    """Whether a setting of ADK's keeps history from the agent by a rule that no summary follows."""
    return _gets_only_the_newest(context) or _has_context_filter(context)


def needs_whole_history(context: InvocationContext, *, has_filtered: bool) -> bool:
    """Whether a filter chooses from the session's events, of which covered ones may be wanted."""
    return (has_filtered or _has_context_filter(context)) and not _gets_only_the_newest(context)


def _gets_only_the_newest(context: InvocationContext) -> bool:
    agent = context.agent
    return (
        not isinstance(agent, LlmAgent)
        or agent.include_contents == "none"
        or agent.mode == "single_turn"
        or _native.is_private_branch(context.branch or "")
        or loads_in_part(context)
    )


def _has_context_filter(context: InvocationContext) -> bool:
    return any(isinstance(each, ContextFilterPlugin) for each in context.plugin_manager.plugins)


def loads_in_part(context: InvocationContext) -> bool:
    """Whether the caller had ADK load only the session's newest events."""
    config = context.run_config.get_session_config if context.run_config else None
    return bool(config and (config.num_recent_events, config.after_timestamp) != (None, None))


def without_summaries(
    context: InvocationContext, events: list[Event], shown: Set[str], loaded: Set[str] | None
) -> list[Event]:
    """The events for an agent that gets neither summaries nor the bridge.

    It keeps all of the running invocation, and of those that a late result answers. Where the run
    began with only some events, their ids are `loaded`.
    """
    cut = _working_set.covered_count(events)
    answered = _prompt.answers(events[cut:])
    callers = (event for event in events[:cut] if answered & _prompt.calls([event]))
    whole = {context.invocation_id, *(event.invocation_id for event in callers)}

    def is_kept(index: int, event: Event) -> bool:
        if event.invocation_id == context.invocation_id or is_unstored_event(event):
            return True
        if _working_set.is_summary(event) or not (loaded is None or event.id in loaded):
            return False
        is_tasks = event.isolation_scope is not None
        return index >= cut or is_tasks or event.id in shown or event.invocation_id in whole

    return [event for index, event in enumerate(events) if is_kept(index, event)]


def without_others_recall(events: list[Event], agent: str) -> list[Event]:
    """What another agent recalled is a quotation of what that agent may see.

    The result is the same list if it has none of that.
    """
    calls = {
        call.id
        for event in events
        if event.author != agent
        for call in _recall.offered_calls(event)
    }

    def trimmed(event: Event) -> Event:
        if not event.content or calls.isdisjoint(_prompt.calls([event]) | _prompt.answers([event])):
            return event
        parts = [
            part
            for part in event.content.parts or ()
            if not ((half := part.function_call or part.function_response) and half.id in calls)
        ]
        return event.model_copy(update={"content": Content(role=event.content.role, parts=parts)})

    return list(map(trimmed, events)) if calls else events


async def contents_of(
    context: InvocationContext, events: list[Event], previous_interaction: str | None = None
) -> list[Content]:
    """What ADK would put in the agent's request, if the session had these events."""
    session = context.session.model_copy(update={"events": events})
    request = LlmRequest(previous_interaction_id=previous_interaction)
    async for _ in request_processor.run_async(
        context.model_copy(update={"session": session}), request
    ):
        pass
    return request.contents


def replace(contents: list[Content], old: list[Content], new: list[Content]) -> None:
    """Turns the history `old` into `new`, and leaves what others have put between its contents."""
    head = _common(old, new)
    tail = _common(reversed(old[head:]), reversed(new[head:]))
    places: dict[int, int] = {}
    after = 0
    for index, content in enumerate(old):
        with contextlib.suppress(ValueError):
            places[index] = contents.index(content, after)
            after = places[index] + 1
    gone = {place for index, place in places.items() if head <= index < len(old) - tail}
    following = (place for index, place in places.items() if index >= head)
    at = next(following, after)
    rest = [content for place, content in enumerate(contents[at:], at) if place not in gone]
    contents[at:] = new[head : len(new) - tail] + rest


def _common(these: Iterable[Content], those: Iterable[Content]) -> int:
    pairs = zip(these, those, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
