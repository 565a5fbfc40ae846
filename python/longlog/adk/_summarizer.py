"""Having one of ADK's summarizers write the text for one of the store's plans."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from google.adk.apps.base_events_summarizer import BaseEventsSummarizer
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.events import Event
from google.adk.models import BaseLlm, LLMRegistry
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai.types import FinishReason

from longlog._records import AdkPlan
from longlog.adk._codec import decode_events
from longlog.adk._working_set import summary_content
from longlog.errors import SummarizerError


class _WholeAnswers(BaseLlm):
    """ADK's summarizer would take an answer that was cut off, and here that replaces the events."""

    inner: BaseLlm

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        async with aclosing(self.inner.generate_content_async(llm_request, stream)) as answers:
            async for answer in answers:
                if answer.error_code or answer.finish_reason not in (None, FinishReason.STOP):
                    reason = answer.error_code or answer.finish_reason
                    raise SummarizerError(f"the model's summary is incomplete: {reason}")
                yield answer


class _ModelSummarizer(LlmEventSummarizer):
    # ADK shows 2,000 characters of a tool's result, but it keeps the rest and longlog does not.
    _MAX_TOOL_CONTENT_CHARS = 32_000

    def __init__(self, model: BaseLlm) -> None:
        super().__init__(_WholeAnswers(model=model.model, inner=model))


def as_summarizer(source: BaseEventsSummarizer | BaseLlm | str) -> BaseEventsSummarizer:
    if isinstance(source, str):
        source = LLMRegistry.new_llm(source)
    return _ModelSummarizer(source) if isinstance(source, BaseLlm) else source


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
