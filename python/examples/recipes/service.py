"""A chat service that streams its replies, and survives a restart.

    pip install fastapi uvicorn openai
    OPENAI_API_KEY=… uvicorn service:app --workers 4
    curl -N -X PUT localhost:8000/ada/chat-1/turn-1 --json '{"text": "Hello"}'

A client that loses its reply sends the same request again. It then gets the stored reply, or the
turn goes on where it stopped, in whichever worker.
"""

import asyncio
import contextlib
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI

from longlog import aio, errors

MODEL = "gpt-5-mini"
client, running = AsyncOpenAI(), set()


@contextlib.asynccontextmanager
async def lifespan(app):
    async with aio.Store.from_env("./sessions", share=True) as app.state.store:
        yield
        await asyncio.gather(*running, return_exceptions=True)


app = FastAPI(lifespan=lifespan)


async def summarize(plan):
    asked = f"Summarize this, and keep every name and number:\n\n{plan.text}"
    answer = await client.chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": asked}]
    )
    return answer.choices[0].message.content


async def answer(session, turn_id, text, send):
    async def create(**request):
        async with client.chat.completions.stream(**request) as stream:
            async for event in stream:
                if event.type == "content.delta":
                    send(event.delta)
            return await stream.get_final_completion()

    chat = aio.Chat(session, "openai", summarizer=summarize)
    async with chat.turn(turn_id, text) as turn:
        if turn.reply is not None:
            send(turn.reply)
        while turn.reply is None:
            for call in turn.calls:
                await turn.run(call, {})
            await turn.ask(create, model=MODEL, tools=chat.recall_tools)


# A real service takes the user from its own sign-in.
@app.put("/{user}/{chat}/{turn}")
async def say(user: str, chat: str, turn: str, text: Annotated[str, Body(embed=True)]):
    session = await app.state.store.session("shop", user, chat, create=True)
    pieces = asyncio.Queue()
    # As a task of its own, the turn goes on if its reader leaves.
    task = asyncio.create_task(answer(session, turn, text, pieces.put_nowait))
    running.add(task)
    task.add_done_callback(running.discard)
    task.add_done_callback(lambda _: pieces.put_nowait(None))

    first = await pieces.get()
    if first is None and isinstance(task.exception(), errors.InvocationStatusError):
        raise HTTPException(409, "That turn is still running. Ask again in a moment.")

    async def reply(piece):
        while piece is not None:
            yield piece
            piece = await pieces.get()
        # A failure breaks the stream off, so that no client takes a part for the whole.
        task.result()

    return StreamingResponse(reply(first), media_type="text/plain")
