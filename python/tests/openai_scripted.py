"""A model for the OpenAI Agents SDK that does as the user's last message says.

`a+b c` calls the tools `a` and `b` at once, then `c`, and then answers with all their outputs.
"""

import json

from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseReasoningItem

import agents
from agents import Agent, Usage
from longlog.openai_agents import resume, resume_streamed, run, run_streamed

agents.set_tracing_disabled(True)


class Model(ScriptedModel):
    def __init__(self, before=lambda: None):
        super().__init__()
        self.inputs, self.tools, self.summarized, self._before = [], [], [], before

    def _record_call(self, **call):
        self.enqueue(ModelStep.respond(self._respond))
        return super()._record_call(**call)

    def _respond(self, call):
        if "You keep the memory" in (call.system_instructions or ""):
            self.summarized.append(call.input[0]["content"])
            return [assistant_message("small talk")]
        self._before()
        check_pairs(call.input)
        self.inputs.append(call.input)
        self.tools = [tool.name for tool in call.tools]
        asked = max(at for at, item in enumerate(call.input) if item.get("role") == "user")
        outputs = {it["call_id"]: it["output"] for it in call.input[asked:] if "output" in it}
        name, _, script = call.input[asked]["content"].partition(":")
        for step in script.split():
            calls = {f"{name}-{each.partition('=')[0]}": each for each in step.split("+")}
            if outputs.keys().isdisjoint(calls):
                thought = ResponseReasoningItem(
                    id=f"rs-{name}-{step}", type="reasoning", summary=[]
                )
                return [thought, *(_call(id, each) for id, each in calls.items())]
        answer = assistant_message(
            ", ".join(map(str, outputs.values())) or "ok", item_id=f"m{asked}"
        )
        return ModelStep(output=[answer], usage=Usage(input_tokens=7, output_tokens=3))


def _call(id, written):
    tool, _, query = written.partition("=")
    return function_call(tool, json.dumps({"query": query} if query else {}), call_id=id)


def check_pairs(items):
    """As the API does: calls and outputs pair up, and reasoning is followed by what it led to."""
    calls = [(it["type"], it["call_id"]) for it in items if it.get("type", "").endswith("_call")]
    outputs = [
        (it["type"], it["call_id"]) for it in items if it.get("type", "").endswith("_output")
    ]
    assert sorted((f"{kind}_output", id) for kind, id in calls) == sorted(outputs)
    for item, following in zip(items, [*items[1:], {}], strict=True):
        assert item.get("type") != "reasoning" or following.get("id")


def assistant(*tools, model=None, **fields):
    return Agent(fields.pop("name", "clerk"), model=model or Model(), tools=list(tools), **fields)


async def drained(result):
    async for _ in result.stream_events():
        pass
    return result


class Whole:
    run, resume = staticmethod(run), staticmethod(resume)


class Streamed:
    @staticmethod
    async def run(*arguments, **options):
        return await drained(run_streamed(*arguments, **options))

    @staticmethod
    async def resume(*arguments, **options):
        return await drained(await resume_streamed(*arguments, **options))
