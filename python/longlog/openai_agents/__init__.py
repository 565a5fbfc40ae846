"""longlog for the OpenAI Agents SDK: a session, and runs on it that compact, recall and resume."""

from longlog.openai_agents._runner import (
    idempotency_key,
    resume,
    resume_streamed,
    run,
    run_streamed,
)
from longlog.openai_agents._session import LonglogSession

__all__ = ["LonglogSession", "idempotency_key", "resume", "resume_streamed", "run", "run_streamed"]
