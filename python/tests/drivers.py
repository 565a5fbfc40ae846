"""One small driver for each adapter, through which `test_adapters.py` runs the same scenarios.

A driver's agent answers what it is told, with two exceptions. `order` has it call `look` and then
`charge`, and `refund` has it call the tool of that name, which needs an approval.
"""

import abc
import asyncio
import json
import os
import signal
import uuid

import claude_agent_sdk as sdk
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_openai_messages
from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

import graphs
import kills
import providers
import released
import scripted
from longlog import Store, adk, aio, openai_agents
from longlog.claude_agent import LonglogSessionStore
from longlog.langgraph import LongHorizonMiddleware, LonglogSaver

CALLS = {"order": ["look", "charge"], "refund": ["refund"]}


class Driver(abc.ABC):
    app, user = "shop", "ada"
    compacts = True

    def __init__(self, store, bank=None, id="0b0e8b6e-58a1-4a53-9d0e-6a1f4a1c2d3e"):
        self.store, self.bank, self.id = store, bank or released.Bank(), id
        self.key = (self.app, self.user, id)
        self.sent = ""
        """All of the last request to the model."""

    @property
    def log(self):
        return self.store.session(*self.key)

    @property
    def is_summarized(self):
        return self.log.info().covered_seq > 0

    @abc.abstractmethod
    async def say(self, text):
        """Runs a turn until it ends or waits."""

    @abc.abstractmethod
    async def resume(self):
        """Goes on with the unfinished turn, and approves what that waits for."""

    def note_request(self, request, check):
        check(request)
        self.sent = str(request)


class Adk(Driver):
    def _chat(self):
        return released.adk_chat(self.store, self.bank, name="long_horizon")

    async def _run(self, work):
        chat = self._chat()
        await work(chat)
        if requests := chat.app.root_agent.model.requests:
            contents = requests[-1]["contents"]
            sent = [it.model_dump(exclude_none=True, by_alias=True) for it in contents]
            self.note_request(sent, providers.check_gemini)

    async def say(self, text):
        await self._run(lambda it: it.say({"order": "look"}.get(text, text), session_id=self.id))

    async def resume(self):
        async def work(chat):
            where = {**scripted.WHERE, "session_id": self.id}
            [waiting] = await chat.service.list_resumable(**where)
            session = await chat.service.get_session(**where)
            asked = [it for event in session.events for it in event.get_function_calls()][-1]
            is_paused = waiting.status == "paused"
            approval = scripted.answer(asked, confirmed=True) if is_paused else None
            chat.events += [
                it async for it in adk.resume(chat.runner, waiting, new_message=approval)
            ]

        await self._run(work)


class OpenAiAgents(Driver):
    app, user = "openai-agents", "default"

    async def _run(self, function, *arguments, **options):
        agent = released.openai_agent(self.bank)
        session = openai_agents.LonglogSession(self.id, self.store)
        await function(agent, *arguments, session=session, **options)
        for input in agent.model.inputs:
            self.note_request(input, providers.check_responses)

    async def say(self, text):
        script = f"{uuid.uuid4().hex}:{' '.join(CALLS[text])}" if text in CALLS else text
        await self._run(openai_agents.run, script)

    async def resume(self):
        calls = [call for event in self.log.events(live=True) for call in event.calls]
        awaited = [call.id for call in calls[-1:] if call.name == "refund"]
        await self._run(openai_agents.resume, approve=awaited)


class OpenAiChat(Driver):
    shape, check = "openai", staticmethod(providers.check_chat)

    async def _run(self, id, text, is_approved):
        session = await aio.Store._on(self.store._connection).session(*self.key, create=True)
        chat = aio.Chat(session, self.shape, summarizer=lambda _: released.SUMMARY)
        tools = {
            name: lambda idempotency_key, name=name: self.bank.run(name, idempotency_key)
            for name in released.TOOLS
        }
        async with chat.turn(id, text) as turn:
            while turn.reply is None:
                for call in turn.calls:
                    if call.tool == "refund" and not is_approved:
                        await turn.pause("approval")
                        return
                    await turn.run(call, tools)
                self.note_request(await turn.messages(), self.check)
                done = len((await session.replay(id)).completed_calls)
                due = CALLS.get(id.partition(" ")[0], [])[done : done + 1]
                await turn.add(released.response(self.shape, None if due else "ok", due))

    async def say(self, text):
        await self._run(f"{text if text in CALLS else 'talk'} {uuid.uuid4()}", text, False)

    async def resume(self):
        [waiting] = self.store.invocations(*self.key, unfinished=True)
        await self._run(waiting.id, None, True)


class AnthropicChat(OpenAiChat):
    shape, check = "anthropic", staticmethod(providers.check_anthropic)


class LangGraph(Driver):
    app, user = "langgraph", "default"

    @property
    def is_summarized(self):
        return any(self.log.events(key_prefix="summary/"))

    def _graph(self):
        def answer(messages):
            self.note_request(convert_to_openai_messages(messages), providers.check_chat)
            asked = max(at for at, it in enumerate(messages) if it.type == "human")
            due = CALLS.get(messages[asked].content, [])[(len(messages) - asked) // 2 :]
            calls = [{"id": uuid.uuid4().hex, "name": name, "args": {}} for name in due[:1]]
            return AIMessage("ok", tool_calls=calls)

        saver = LonglogSaver(self.store)
        horizon = LongHorizonMiddleware(saver, lambda _: released.SUMMARY)

        async def model(state):
            bounded = horizon.wrap_model(RunnableLambda(answer))
            return {"messages": [await bounded.ainvoke(state["messages"])]}

        async def tool(state):
            [call] = state["messages"][-1].tool_calls
            if call["name"] == "refund":
                interrupt("May I?")
            result = await self.bank.run(call["name"], call["id"])
            return {"messages": [ToolMessage(result, tool_call_id=call["id"])]}

        graph = StateGraph(graphs.DeltaState).add_node(model).add_node(tool)
        graph.add_edge(START, "model").add_edge("tool", "model")
        graph.add_conditional_edges(
            "model", lambda it: "tool" if it["messages"][-1].tool_calls else END
        )
        return graph.compile(checkpointer=saver)

    async def say(self, text):
        config = graphs.on(self.id, said=text)
        await self._graph().ainvoke({"messages": [HumanMessage(text)]}, config, durability="sync")

    async def resume(self):
        graph, config = self._graph(), graphs.on(self.id)
        is_paused = (await graph.aget_state(config)).interrupts
        await graph.ainvoke(Command(resume=True) if is_paused else None, config)


class ClaudeAgent(Driver):
    """It stands in for the agent's own process, which mirrors each entry and resumes from them."""

    app, user, compacts = "claude-agent", sdk.project_key_for_directory("/"), False

    async def _messages(self):
        mirror = LonglogSessionStore(self.store)
        return await sdk.get_session_messages_from_store(mirror, self.id, "/")

    async def _add(self, role, content):
        parent = [it.uuid for it in await self._messages()][-1:]
        entry = {"type": role, "uuid": str(uuid.uuid4()), "parentUuid": next(iter(parent), None)}
        key = {"project_key": self.user, "session_id": self.id}
        message = {"role": role, "content": content}
        await LonglogSessionStore(self.store).append(key, [entry | {"message": message}])

    async def _run(self, is_approved):
        while True:
            messages = [it.message for it in await self._messages()]
            contents = [it["content"] for it in messages]
            blocks = [block for it in contents if isinstance(it, list) for block in it]
            if isinstance(contents[-1], list) and (call := blocks[-1])["type"] == "tool_use":
                if call["name"] == "refund" and not is_approved:
                    return None
                result = await self.bank.run(call["name"], call["id"])
                answer = {"type": "tool_result", "tool_use_id": call["id"], "content": result}
                await self._add("user", [answer])
                continue
            self.note_request(messages, providers.check_anthropic)
            asked = max(at for at, it in enumerate(contents) if isinstance(it, str))
            if not (due := CALLS.get(contents[asked], [])[(len(contents) - asked) // 2 :]):
                return await self._add("assistant", [{"type": "text", "text": "ok"}])
            use = {"type": "tool_use", "id": uuid.uuid4().hex, "name": due[0], "input": {}}
            await self._add("assistant", [use])

    async def say(self, text):
        await self._add("user", text)
        await sdk.rename_session_via_store(LonglogSessionStore(self.store), self.id, text, "/")
        await self._run(False)

    async def resume(self):
        await self._run(True)


DRIVERS = {
    each.__name__: each
    for each in (Adk, OpenAiAgents, OpenAiChat, AnthropicChat, LangGraph, ClaudeAgent)
}


def order_and_die(name, location, runs):
    """Its process is killed in `charge`, once that has noted its key."""

    async def die():
        with open(runs, "w") as file:
            json.dump(bank.runs, file)
        os.kill(os.getpid(), signal.SIGKILL)

    bank = released.Bank(die)
    asyncio.run(DRIVERS[name](Store(location), bank).say("order"))


if __name__ == "__main__":
    kills.serve(order_and_die)
