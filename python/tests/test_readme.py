"""The code in the README's table gives the whole memory, and a drop-in says when it falls short."""

import json
import logging
import os
import re
import signal
from pathlib import Path

import pytest

import agents
import graphs
import kills
import openai_scripted
import providers
import scripted
from longlog import Store, adk, openai_agents
from longlog.langgraph import LonglogSaver
from providers import Step

TABLE = re.findall(
    r"^\| \[(.*?)\]\(docs/(?!typescript).*?\) \| (`.*`) \|.*\|$",
    (Path(__file__).parents[2] / "README.md").read_text(),
    re.MULTILINE,
)
CODE = {
    name: cell.replace("`", "").replace("<br>", "\n").replace("&emsp;", "    ")
    for name, cell in TABLE
}


class Clerk(providers.Provider):
    """It searches for a question, answers with what it found, and kills its caller at turn 200."""

    victim = None

    def step_for(self, body):
        last = json.dumps((body.get("messages") or body.get("input") or body["contents"])[-1])
        if not body.get("tools"):
            return Step(text="They talked.")
        if "hits" in last:
            return Step(text=last)
        if "Turn 200:" in last and self.victim.exists():
            os.kill(int(self.victim.read_text()), signal.SIGKILL)
            self.victim.unlink()
        return Step([("search_history", {"query": "gate code"})] if "code?" in last else ())

    def handle_error(self, *_):
        """The answer to a caller that was killed cannot be sent."""


@pytest.fixture(scope="module")
def deaths():
    with kills.Deaths("readme_worker.py") as deaths:
        yield deaths


@pytest.mark.parametrize("row", ["LangGraph", "OpenAI Agents SDK", "Google ADK", "No framework"])
def test_a_row_lasts_400_turns_and_a_kill_and_recalls_the_first(row, deaths, tmp_path):
    with Clerk() as provider:
        provider.window, provider.victim = 16_000, tmp_path / "pid"
        job = (row, json.dumps(CODE[row]), provider.url, tmp_path)
        assert deaths.kills(0, *job, 1)
        assert not deaths.kills(0, *job, 200)
    assert provider.refused == []
    *_, asked, answered = (json.dumps(it) for it in provider.accepted if it.get("tools"))
    assert ("4417" in asked, "gate code is 4417" in answered) == (False, True)


def test_the_row_of_the_claude_agent_sdk_gives_its_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("from claude_agent_sdk import *\nfrom longlog.claude_agent import *", names)
    exec(CODE["Claude Agent SDK"], names)
    assert isinstance(names["options"].session_store, names["LonglogSessionStore"])
    assert (names["options"].session_store_flush, len(CODE)) == ("eager", 5)


async def say_to_langgraph(store, id, text):
    await graphs.chat(LonglogSaver(store)).ainvoke(graphs.ask(text), graphs.on(id))


async def say_to_openai(store, id, text):
    session = openai_agents.LonglogSession(id, store)
    await agents.Runner.run(openai_scripted.assistant(), text, session=session)


async def say_to_adk(store, id, text):
    chat = scripted.Chat(adk.LonglogSessionService(store), scripted.assistant(scripted.Model()))
    await chat.say(text, session_id=id)


@pytest.mark.parametrize(
    ("say", "advice"),
    [
        (say_to_langgraph, "LongHorizonMiddleware"),
        (say_to_openai, "openai_agents.run"),
        (say_to_adk, "LongHorizonPlugin"),
    ],
)
async def test_a_drop_in_that_outgrows_its_budget_warns_once(say, advice, directory, app, caplog):
    with Store(directory, max_prompt_tokens=4000) as store, caplog.at_level(logging.WARNING):
        for _ in range(3):
            await say(store, app, "hello")
        assert caplog.messages == []
        for _ in range(8):
            await say(store, app, "so it goes " * 400)
    [warning] = caplog.messages
    assert (app in warning, advice in warning) == (True, True)
