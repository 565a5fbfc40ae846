"""Runs a row of the README's table from some turn to turn 400, on its provider's real client."""

import ast
import asyncio
import inspect
import json
import os
from pathlib import Path

import openai
from google.adk.agents import LlmAgent
from google.adk.models import Gemini
from google.adk.runners import Runner
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

import agents
import kills
import scripted
from longlog import aio
from longlog.adk import LonglogSessionService, app_from_env
from longlog.langgraph import LongHorizonMiddleware, LonglogSaver
from longlog.openai_agents import LonglogSession, run

IMPORTED = [Runner, create_agent, aio, run, app_from_env, LongHorizonMiddleware]
STORES = [LonglogSessionService, LonglogSaver, LonglogSession]
SAID = {1: "The gate code is 4417.", 400: "What is the gate code?"}


async def execute(code, **names):
    names |= {it.__name__.rpartition(".")[2]: it for it in IMPORTED + STORES}
    running = eval(compile(code, "README.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.isawaitable(running):
        await running
    return names


async def langgraph(code, url, turns):
    model = ChatOpenAI(model="m", base_url=url, api_key="-")
    agent = (await execute(code, model=model, tools=[]))["agent"]
    for _, text in turns:
        agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "chat-1"}})


async def openai_agents(code, url, turns):
    agents.set_tracing_disabled(True)
    agents.set_default_openai_client(openai.AsyncOpenAI(base_url=url, api_key="-"))
    agent = agents.Agent("clerk", model="m")
    for _, text in turns:
        await execute(code, agent=agent, text=text)


async def adk(code, url, turns):
    os.environ["GOOGLE_API_KEY"] = "-"
    agent = LlmAgent(name="clerk", model=Gemini(model="gemini-3-pro", base_url=url))
    runner, where = (
        (await execute(code, agent=agent))["runner"],
        {"user_id": "ada", "session_id": "chat-1"},
    )
    for number, text in turns:
        if number == 1:
            await runner.session_service.create_session(app_name="shop", **where)
        async for _ in runner.run_async(**where, new_message=scripted.message(text)):
            pass


async def no_framework(code, url, turns):
    create = openai.AsyncOpenAI(base_url=url, api_key="-").chat.completions.create
    session = await aio.Store("./sessions").session("shop", "ada", "chat-1", create=True)
    given = {"session": session, "create": create, "model": "m", "tools": [], "functions": {}}
    for number, text in turns:
        await execute(
            code, **given, summarize=lambda _: "They talked.", turn_id=f"{number}", text=text
        )


ROWS = {
    "LangGraph": langgraph,
    "OpenAI Agents SDK": openai_agents,
    "Google ADK": adk,
    "No framework": no_framework,
}


def work(row, code, url, folder, first):
    os.chdir(folder)
    if first == "1":
        Path("pid").write_text(str(os.getpid()))
    turns = ((n, SAID.get(n, f"Turn {n}: {'so it goes ' * 30}")) for n in range(int(first), 401))
    asyncio.run(ROWS[row](json.loads(code), url, turns))


if __name__ == "__main__":
    kills.serve(work)
