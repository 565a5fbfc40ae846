"""Each adapter that builds prompts, on each provider's real client, for `test_prompts.py`.

An agent has two tools. `fetch` returns a page of some size, and `refund` needs an approval.
"""

import abc
import contextlib
import random
import uuid

import anthropic
import openai
from google.adk.models import Gemini
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.tools import FunctionTool
from google.genai import types
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.types import Command, interrupt

import agents
import scripted
from longlog import adk, aio, openai_agents
from longlog.langgraph import LongHorizonMiddleware, LonglogSaver

INSTRUCTIONS = "Serve the customer."
WORDS = ["amber", "brook", "cedar", "delta", "ember", "fjord", "grove", "heath", "inlet", "jetty"]

agents.set_tracing_disabled(True)


def page(name, size):
    """A text of some size, which names itself at both ends."""
    words = " ".join(random.Random(name).choices(WORDS, k=size // 6))
    return f"<{name}> {words} </{name}>"


class CrashError(Exception):
    """It leaves a turn as a kill in a tool does."""


class Client(abc.ABC):
    key = ("shop", "ada", "s1")

    def __init__(self, store, provider):
        self.store, self.provider = store, provider
        self.runs, self.summarized, self.page = [], [], page
        self.crashes_in = None
        """The name of a page whose first fetch fails."""
        self.can_summarize = True

    @property
    def log(self):
        return self.store.session(*self.key)

    def fetch(self, name: str, size: int) -> str:
        """Fetches a page."""
        if name == self.crashes_in:
            self.crashes_in = None
            raise CrashError
        self.runs.append(name)
        return self.page(name, size)

    def refund(self) -> str:
        """Refunds an order."""
        self.runs.append("refund")
        return "refunded"

    def summarize(self, text):
        if not self.can_summarize:
            raise ConnectionError("the summarizer is down")
        self.summarized.append(text)
        return f"Pages were fetched ({len(self.summarized)})."

    @abc.abstractmethod
    async def say(self, text):
        """Runs a turn until it ends or waits."""

    @abc.abstractmethod
    async def resume(self):
        """Goes on with the unfinished turn, and approves what that waits for."""

    @abc.abstractmethod
    def messages_of(self, body):
        """Those of a request, as the adapter saw them."""


class OpenAiChat(Client):
    shape = "openai"

    def __init__(self, store, provider):
        super().__init__(store, provider)
        self.create = self._create()

    def _create(self):
        return openai.AsyncOpenAI(base_url=self.provider.url, api_key="-").chat.completions.create

    async def _run(self, id, text):
        session = await aio.Store._on(self.store._connection).session(*self.key, create=True)
        chat = aio.Chat(session, self.shape, summarizer=lambda plan: self.summarize(plan.text))
        is_approved = text is None
        async with chat.turn(id, text) as turn:
            while turn.reply is None:
                for call in turn.calls:
                    if call.tool == "refund" and not is_approved:
                        await turn.pause("approval")
                        return
                    await turn.run(call, {"fetch": self.fetch, "refund": self.refund})
                tools = chat.recall_tools
                await turn.ask(
                    self.create, model="m", max_tokens=99, system=INSTRUCTIONS, tools=tools
                )

    async def say(self, text):
        await self._run(str(uuid.uuid4()), text)

    async def resume(self):
        [waiting] = self.store.invocations(*self.key, unfinished=True)
        await self._run(waiting.id, None)

    def messages_of(self, body):
        return body["messages"][1:]


class AnthropicChat(OpenAiChat):
    shape = "anthropic"

    def _create(self):
        return anthropic.AsyncAnthropic(base_url=self.provider.url, api_key="-").messages.create

    def messages_of(self, body):
        return body["messages"]


class OpenAiAgents(Client):
    key = ("openai-agents", "default", "s1")

    def __init__(self, store, provider):
        super().__init__(store, provider)
        client = openai.AsyncOpenAI(base_url=provider.url, api_key="-")
        self.config = agents.RunConfig(model_provider=agents.OpenAIProvider(openai_client=client))
        tools = [
            agents.function_tool(self.fetch, failure_error_function=None),
            agents.function_tool(self.refund, needs_approval=True),
        ]
        self.agent = agents.Agent("clerk", instructions=INSTRUCTIONS, model="m", tools=tools)
        self.awaited = []

    async def _run(self, function, *arguments, **options):
        session = openai_agents.LonglogSession(
            self.key[2], self.store, summarizer=lambda plan: self.summarize(plan.text)
        )
        options |= {"session": session, "run_config": self.config, "max_turns": 1000}
        try:
            result = await function(self.agent, *arguments, **options)
        except agents.UserError as error:
            raise error.__cause__ or error from None
        self.awaited = [each.call_id for each in result.interruptions]

    async def say(self, text):
        await self._run(openai_agents.run, text)

    async def resume(self):
        awaited, self.awaited = self.awaited, []
        await self._run(openai_agents.resume, approve=awaited)

    def messages_of(self, body):
        return body["input"]


class AdkGemini(Client):
    def __init__(self, store, provider):
        super().__init__(store, provider)

        def summarize(request):
            return types.Part(text=self.summarize(" ".join(scripted.texts(request.contents))))

        tools = [self.fetch, FunctionTool(self.refund, require_confirmation=True)]
        agent = scripted.assistant(self._model(), *tools, instruction=INSTRUCTIONS)
        plugins = adk.LongHorizonPlugin(scripted.Model(script=summarize)), adk.ResumePlugin()
        self.chat = scripted.Chat(adk.LonglogSessionService(store), agent, *plugins, resumable=True)

    def _model(self):
        return Gemini(model="gemini-3-pro", base_url=self.provider.url)

    async def say(self, text):
        await self.chat.say(text, session_id=self.key[2])

    async def resume(self):
        where = {**scripted.WHERE, "session_id": self.key[2]}
        [waiting] = await self.chat.service.list_resumable(**where)
        approval = None
        if waiting.status == "paused":
            asked = self.chat.last_call("adk_request_confirmation")
            approval = scripted.answer(asked, confirmed=True)
        resuming = adk.resume(self.chat.runner, waiting, new_message=approval)
        async with contextlib.aclosing(resuming):
            self.chat.events += [each async for each in resuming]

    def messages_of(self, body):
        contents = (types.Content.model_validate(each) for each in body["contents"])
        return [each.model_dump(mode="json", exclude_none=True) for each in contents]


class AdkClaude(AdkGemini):
    def _model(self):
        return AnthropicLlm(model="claude-m", max_tokens=99)

    def messages_of(self, body):
        """ADK translates them once more, behind its last callback."""


class LangChainOpenAi(Client):
    key = ("langgraph", "ada", "s1")

    def __init__(self, store, provider):
        super().__init__(store, provider)

        def refund() -> str:
            """Refunds an order."""
            return interrupt("May I?") and self.refund()

        saver = LonglogSaver(store)
        self.agent = create_agent(
            self._model(),
            [self.fetch, refund],
            system_prompt=INSTRUCTIONS,
            checkpointer=saver,
            middleware=[LongHorizonMiddleware(saver, lambda plan: self.summarize(plan.text))],
        )

    def _model(self):
        return ChatOpenAI(model="m", base_url=self.provider.url, api_key="-")

    @property
    def config(self):
        return {"configurable": {"thread_id": self.key[2], "user_id": "ada"}}

    async def say(self, text):
        await self.agent.ainvoke({"messages": [("user", text)]}, self.config)

    async def resume(self):
        is_paused = (await self.agent.aget_state(self.config)).interrupts
        await self.agent.ainvoke(Command(resume=True) if is_paused else None, self.config)

    def messages_of(self, body):
        """LangChain's model translates them once more."""


class LangChainClaude(LangChainOpenAi):
    def _model(self):
        return ChatAnthropic(model="m", max_tokens=99, base_url=self.provider.url, api_key="-")


CLIENTS = {
    each.__name__: each
    for each in (
        *(OpenAiChat, AnthropicChat, OpenAiAgents, AdkGemini, AdkClaude),
        *(LangChainOpenAi, LangChainClaude),
    )
}
