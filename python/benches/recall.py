"""Plants order numbers in a session, and has an agent look for each 10,000 turns later.

With LONGLOG_EMBEDDER set, it searches by meaning too.
"""

import asyncio
import itertools
import tempfile
import uuid
import warnings

from google.adk.agents import LlmAgent
from google.adk.apps.app import App
from google.adk.events import Event
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.genai import types
from sessions import APP, RANDOM, USER, Scripted, prose

from longlog.adk import LongHorizonPlugin, LonglogSessionService

PLANTED, TURNS = 100, 10_000


class Searcher(BaseLlm):
    """Searches for the user's words, and answers with the first hit that is not the question."""

    model: str = "searcher"

    async def generate_content_async(self, llm_request, stream=False):
        last = llm_request.contents[-1].parts[-1]
        if last.text:
            part = types.Part.from_function_call(name="search_history", args={"query": last.text})
        else:
            texts = [hit["text"] for hit in last.function_response.response["hits"]]
            part = types.Part(text=next((it for it in texts if not it.endswith("?")), "None."))
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=4000)
        yield LlmResponse(content=types.ModelContent(part), usage_metadata=usage)


def turn(order):
    invocation = str(uuid.uuid4())
    said = f"{prose(10)} Order ORD-{order} went to locker L{order}. {prose(10)}"
    yield Event(author="user", content=types.UserContent(said), invocation_id=invocation)
    yield Event(author="agent", content=types.ModelContent(prose(60)), invocation_id=invocation)


async def main(directory):
    service = LonglogSessionService(directory)
    session = await service.create_session(app_name=APP, user_id=USER)
    # Every later turn has an order of its own, so only the number tells them apart.
    orders = RANDOM.sample(range(10_000, 100_000), PLANTED + TURNS)
    for start in range(0, len(orders), 100):
        events = itertools.chain.from_iterable(map(turn, orders[start : start + 100]))
        await service.append_events(session, list(events))
    await asyncio.to_thread(service.store.session(APP, USER, session.id).reindex)

    plugin = LongHorizonPlugin(Scripted(), recall=True)
    app = App(name=APP, root_agent=LlmAgent(name="agent", model=Searcher()), plugins=[plugin])
    runner, found = Runner(app=app, session_service=service), 0
    for order in orders[:PLANTED]:
        question = types.UserContent(f"Which locker did order ORD-{order} go to?")
        run = runner.run_async(user_id=USER, session_id=session.id, new_message=question)
        answer = [event async for event in run][-1]
        found += f"L{order}" in answer.content.parts[0].text
    print(f"Found {found} of {PLANTED}, {TURNS:,} turns later")
    await runner.close()
    await service.close()


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*(EXPERIMENTAL|deprecated)")
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(main(directory))
