"""longlog for Google ADK: session and memory services, and plugins for resuming and compacting."""

from longlog.adk._app import app_from_env
from longlog.adk._long_horizon import LongHorizonPlugin
from longlog.adk._recall import LonglogMemoryService
from longlog.adk._resume import Resumed, ResumePlugin, idempotency_key, resume, resume_all
from longlog.adk._service import LonglogSessionService

__all__ = [
    "LongHorizonPlugin",
    "LonglogMemoryService",
    "LonglogSessionService",
    "ResumePlugin",
    "Resumed",
    "app_from_env",
    "idempotency_key",
    "resume",
    "resume_all",
]
