"""The OpenAI Agents SDK on longlog: an approval that outlasts its process, and a long memory.

Its model is scripted, so it needs no key.
"""

import asyncio
import json
import tempfile

from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from agents.tool_context import ToolContext

import agents
from longlog.openai_agents import LonglogSession, idempotency_key, resume, run

agents.set_tracing_disabled(True)


@agents.function_tool(needs_approval=True)
def refund(context: ToolContext, cents: int) -> str:
    """Pays money back."""
    print(f"refunding {cents} cents under key {idempotency_key(context)}")
    return "refunded"


def respond(call):
    last = call.input[-1]
    if last.get("call_id") == "call-2":
        return [assistant_message(json.loads(last["output"])["hits"][0]["text"])]
    if last.get("content") == "Refund me":
        return [function_call("refund", {"cents": 4200}, call_id="call-1")]
    if last.get("content") == "What did I tell you first?":
        return [function_call("search_history", {"query": "gate code"}, call_id="call-2")]
    return [assistant_message(last.get("output") or f"Noted, after {len(call.input)} items.")]


async def main(directory):
    model = ScriptedModel([ModelStep.respond(respond)] * 100)
    agent = agents.Agent("clerk", model=model, tools=[refund])

    session = LonglogSession("chat-1", directory)
    await run(agent, "The gate code is 4711", session=session)
    [waiting] = (await run(agent, "Refund me", session=session)).interruptions
    print(f"{waiting.name}({waiting.arguments}) awaits approval")
    await session.close()

    session = LonglogSession("chat-1", directory)  # Later, in any worker.
    print((await resume(agent, session=session, approve=[waiting.call_id])).final_output)
    for turn in range(40):
        result = await run(agent, f"Fact {turn}", session=session)
    print(f"{result.final_output} The log has {len(await session.get_items())}.")
    print((await run(agent, "What did I tell you first?", session=session)).final_output)
    await session.close()


with tempfile.TemporaryDirectory() as directory:
    asyncio.run(main(directory))
