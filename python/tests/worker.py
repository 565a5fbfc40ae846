"""One of several ADK workers: `worker.py URL NAME TURNS`. It starts on a line of input."""

import asyncio
import random
import sys

from google.adk.errors import StaleSessionError

from longlog.adk import LonglogSessionService, app_from_env
from scripted import APP, Chat, Model, assistant, summarizing_model


def count(tool_context) -> dict:
    """Reads the counter, and writes it back one higher."""
    tool_context.state["n"] = tool_context.state.get("n", 0) + 1
    return {}


async def main(url, name, turns):
    app = app_from_env(APP, assistant(Model(), count), summarizer=summarizing_model())
    chat = Chat(LonglogSessionService(url), app=app)
    await chat.say("hello", session_id=name)
    print("ready", flush=True)
    input()
    for session in ["left", "right"] * int(turns):
        chat.events.clear()
        while not any(event.get_function_responses() for event in chat.events):
            try:
                await chat.say("count", session_id=session)
            except StaleSessionError:
                await asyncio.sleep(random.random() / 5)


asyncio.run(main(*sys.argv[1:]))
