"""Giving a resumed run the response and the results that it had, in place of asking again."""

import copy
import dataclasses
from collections.abc import AsyncIterator, Mapping
from typing import Any

from agents.items import TResponseStreamEvent
from agents.tool_context import ToolContext
from openai.types.responses import Response, ResponseCompletedEvent

from agents import (
    CustomTool,
    FunctionTool,
    Model,
    ModelResponse,
    RunConfig,
    Tool,
    ToolGuardrailFunctionOutput,
    Usage,
)
from longlog._horizon import resolved
from longlog.openai_agents._items import Item

KINDS = ("function_call_output", "custom_tool_call_output")
"""The outputs that a tool can be made to give again. Other kinds are not told their call's id."""


class SavedResponse(Model):
    """A model that says what one has said."""

    def __init__(self, items: list[Item]) -> None:
        # This builds each item's class as the client does, which accepts what it does not know.
        self._response = Response.construct(id="", output=items)

    def stand_in_once(self, config: RunConfig) -> None:
        self._config, self._model = config, config.model
        config.model = self

    def _take(self) -> Response:
        self._config.model = self._model
        return self._response

    async def get_response(self, *_: Any, **__: Any) -> ModelResponse:
        response = ModelResponse([], Usage(), None)
        response.output = self._take().output
        return response

    async def stream_response(self, *_: Any, **__: Any) -> AsyncIterator[TResponseStreamEvent]:
        yield ResponseCompletedEvent.construct(
            type="response.completed", response=self._take(), sequence_number=0
        )


def remembering(tool: Tool, outputs: Mapping[str, Item]) -> Tool:
    """A copy of a tool that gives these outputs for their calls, and runs any other call."""
    if not isinstance(tool, FunctionTool | CustomTool):
        return tool

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        if output := outputs.get(context.tool_call_id):
            return _as_result(output["output"])
        return await resolved(tool.on_invoke_tool(context, arguments))

    def sparing(guardrail: Any) -> Any:
        """It has passed those calls, and would now be shown their outputs in another form."""

        def check(data: Any) -> Any:
            if data.context.tool_call_id in outputs:
                return ToolGuardrailFunctionOutput.allow()
            return guardrail.guardrail_function(data)

        return dataclasses.replace(guardrail, guardrail_function=check)

    twin = copy.copy(tool)
    twin.on_invoke_tool = invoke
    if isinstance(twin, FunctionTool):
        twin.tool_input_guardrails = [*map(sparing, twin.tool_input_guardrails or ())]
        twin.tool_output_guardrails = [*map(sparing, twin.tool_output_guardrails or ())]
    return twin


def _as_result(output: str | list[Item]) -> Any:
    """What a tool returns for the SDK to make this output of it."""
    if isinstance(output, str):
        return output
    return [{**part, "type": part["type"].removeprefix("input_")} for part in output]
