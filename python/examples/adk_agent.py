"""An ADK agent whose tool fails halfway, is resumed after a restart, and then runs for 60 turns.

The model is scripted, so that this needs no key. Give the agent a model's name to use a real one.
"""

import asyncio
import tempfile

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.genai import types

from longlog.adk import LonglogSessionService, app_from_env, idempotency_key, resume_all

WHERE = {"user_id": "ada", "session_id": "order-7"}
charges = {}


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        wants_to_pay = llm_request.contents[-1].parts[-1].text == "Pay."
        call = types.Part.from_function_call(name="charge", args={})
        part = call if wants_to_pay else types.Part(text="Done.")
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=100)
        yield LlmResponse(content=types.Content(role="model", parts=[part]), usage_metadata=usage)


def charge(tool_context) -> dict:
    """Charges the card."""
    key = idempotency_key(tool_context)
    if key not in charges:
        charges[key] = 4200
        raise ConnectionError("the bank took the money, and its reply was lost")
    return {"paid": charges[key]}


def start(directory):
    agent = LlmAgent(name="clerk", model=Scripted(model="scripted"), tools=[charge])
    service = LonglogSessionService(directory)
    return Runner(
        app=app_from_env("shop", agent), session_service=service, auto_create_session=True
    )


async def say(runner, text):
    async for _ in runner.run_async(**WHERE, new_message=types.UserContent(text)):
        pass


async def main(directory):
    runner = start(directory)
    try:
        await say(runner, "Pay.")
    except ConnectionError as error:
        print("failed:", error)
    await runner.session_service.close()

    runner = start(directory)
    for resumed in await resume_all(runner):
        print("resumed:", resumed.events[0].get_function_responses()[0].response)
    print("charges:", len(charges))

    for turn in range(60):
        await say(runner, f"Message {turn}")
    session = await runner.session_service.get_session(app_name="shop", **WHERE)
    summaries = sum(event.actions.compaction is not None for event in session.events)
    print(f"after 60 turns: {summaries} summaries, {len(session.events) - summaries} events")
    assert summaries
    await runner.session_service.close()


with tempfile.TemporaryDirectory() as temporary:
    asyncio.run(main(temporary))
