"""In a later session, an agent answers a question that shares no word with what it was told.

Its model needs no key. The embedder is real, and its 24 MB are fetched on the first run.
"""

import asyncio
import json
import tempfile

from longlog import aio


def open_store(directory):
    return aio.Store(directory, embedder="local", recall_across_sessions=True)


async def say(store, session_id, turn_id, text):
    session = await store.session("travel", "ada", session_id, create=True)
    chat = aio.Chat(session, "openai", summarizer=lambda plan: "They planned a trip.")
    async with chat.turn(turn_id, text) as turn:
        while turn.reply is None:
            for call in turn.calls:
                await turn.run(call, {})
            await turn.ask(scripted_model, tools=chat.recall_tools)
    return turn.reply


async def scripted_model(messages, tools):
    """Searches for each question, and quotes the best hit that is no question."""
    last = messages[-1]
    if last["role"] == "tool":
        hit = next(it for it in json.loads(last["content"])["hits"] if "?" not in it["text"])
        quote = f"On {hit['time'][:10]}, in {hit.get('session')}, you said: {hit['text']}"
        return {"role": "assistant", "content": quote}
    if last["content"].endswith("?"):
        function = {"name": "search_history", "arguments": json.dumps({"query": last["content"]})}
        call = {"id": "call-1", "type": "function", "function": function}
        return {"role": "assistant", "tool_calls": [call]}
    return {"role": "assistant", "content": "Noted."}


async def main(directory):
    said = [
        "Peanuts make my throat swell.",
        "I would like a window seat.",
        "The hotel should be near the station.",
        "We are leaving on a Friday.",
        "My passport runs out in June.",
        "Rent a small car for the second week.",
    ]
    async with open_store(directory) as store:
        for number, text in enumerate(said):
            await say(store, "spring-trip", f"turn-{number}", text)
        # Vectors are made in the background. This waits for them, and so for the first download.
        await (await store.session("travel", "ada", "spring-trip")).reindex()

    async with open_store(directory) as store:
        print(await say(store, "autumn-trip", "turn-1", "Do I have any food allergies?"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(main(directory))
