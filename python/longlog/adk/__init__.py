"""longlog for Google ADK: a session service, and plugins for resuming and for long horizons."""

from longlog.adk._app import app_from_env
from longlog.adk._long_horizon import LongHorizonPlugin
from longlog.adk._resume import Resumed, ResumePlugin, idempotency_key, resume, resume_all
from longlog.adk._service import LonglogSessionService

__all__ = [
    "LongHorizonPlugin",
    "LonglogSessionService",
    "ResumePlugin",
    "Resumed",
    "app_from_env",
    "idempotency_key",
    "resume",
    "resume_all",
]
