"""An `App` with both plugins, set up from the environment."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from google.adk.apps.app import App, ResumabilityConfig
from google.adk.models import BaseLlm
from google.adk.plugins import BasePlugin
from google.adk.workflow import BaseNode

from longlog import _native
from longlog.adk._long_horizon import BOTH_COMPACT, LongHorizonPlugin
from longlog.adk._resume import ResumePlugin
from longlog.adk._summarizer import Summarizer
from longlog.errors import InvalidError


def app_from_env(
    name: str,
    root_agent: BaseNode,
    *,
    summarizer: Summarizer | BaseLlm | str | None = None,
    plugins: Sequence[BasePlugin] = (),
    resume_every: timedelta | None = None,
    **fields: Any,
) -> App:
    """An app with `LongHorizonPlugin`, and with `ResumePlugin` unless `RESUMABILITY` is off.

    `resume_every` goes to `ResumePlugin`, and further keywords to `App`. Raises `ConfigError` for
    a variable that does not parse.

    The app can be deep-copied and pickled. A copy keeps its settings. An unpickled one takes those
    that were not given, and a `ModelSummarizer`'s key, from its own environment.
    """
    if fields.get("events_compaction_config"):
        raise InvalidError(BOTH_COMPACT)
    is_resumable = _native.Options({}, from_env=True).resumability
    resuming = [ResumePlugin(resume_every=resume_every)] if is_resumable else []
    # Ours go first, since a plugin that answers a callback keeps it from those after it.
    ours = [*resuming, LongHorizonPlugin(summarizer)]
    return App(
        name=name,
        root_agent=root_agent,
        plugins=[*ours, *plugins],
        resumability_config=ResumabilityConfig(is_resumable=is_resumable),
        **fields,
    )
