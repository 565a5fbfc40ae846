"""Having one of ADK's summarizers write the text for one of the store's plans."""

from google.adk.apps.base_events_summarizer import BaseEventsSummarizer
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.events import Event
from google.adk.models import BaseLlm, LLMRegistry

from longlog._records import AdkPlan
from longlog.adk._codec import decode_events
from longlog.adk._working_set import summary_content


def as_summarizer(source: BaseEventsSummarizer | BaseLlm | str) -> BaseEventsSummarizer:
    if isinstance(source, str):
        source = LLMRegistry.new_llm(source)
    return LlmEventSummarizer(source) if isinstance(source, BaseLlm) else source


async def summarize(summarizer: BaseEventsSummarizer, plan: AdkPlan) -> str:
    """It is given the summaries to absorb, the overlap and the window. The text may be empty."""
    events = await decode_events(payload for _, payload in plan.events)
    earlier = [
        Event(author="model", content=summary_content(text), timestamp=events[0].timestamp)
        for text in plan.absorbs
    ]
    answer = await summarizer.maybe_summarize_events(events=earlier + events)
    if answer is None or answer.actions.compaction is None:
        return ""
    parts = answer.actions.compaction.compacted_content.parts or []
    return "".join(part.text for part in parts if part.text and not part.thought)
