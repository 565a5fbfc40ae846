"""An agent's own model as summarizer."""

from typing import Any

from agents import Agent, RunConfig, Runner
from longlog import _native
from longlog._horizon import Summarizer
from longlog._records import Plan

_INHERITED = ("model", "tracing", "tracing_disabled", "trace_include_sensitive_data")


def model_of(agent: Agent[Any], config: RunConfig, *, keeps_provider: bool) -> Summarizer:
    """It may outlive the run, and with that a provider which was made for the run alone."""
    names = (*_INHERITED, "model_provider") if keeps_provider else _INHERITED
    inherited = {name: getattr(config, name) for name in names}

    async def summarize(plan: Plan) -> str:
        writer = Agent("summarizer", instructions=_native.SUMMARY_INSTRUCTIONS, model=agent.model)
        result = await Runner.run(writer, plan.text, max_turns=1, run_config=inherited)
        return str(result.final_output)

    return summarize
