"""The agents whose sessions are in `tests/fixtures`, and what a store shows of those sessions.

A release runs this module to write a fixture, and `test_released.py` runs it on today's code.
Each adapter has its own app, and in it these sessions, as far as the framework has such a thing:

    long     a fact, a redacted secret and many turns, summarized and indexed
    fork     a fork of `long`
    waiting  a turn that awaits an approval
    raised   a turn whose first tool finished, and whose second raised
    killed   the same, but its process was killed in the second tool

From format 3 on there is also what `remember` describes.
"""

import dataclasses
import json

from agents.tool_context import ToolContext
from google.adk.tools import FunctionTool
from google.genai import types
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

import graphs
import openai_scripted
import scripted
from agents import function_tool
from longlog import adk, aio, openai_agents
from longlog.claude_agent import LonglogSessionStore
from longlog.langgraph import LongHorizonMiddleware, LonglogSaver, LonglogStore

FACT, SECRET, SUMMARY = "The gate code is marmalade", "swordfish", "small talk"
KEY = "3" * 64
TOOLS = ["look", "charge", "refund"]
SHAPES = ["openai", "anthropic"]
THREADS = ["long", "fork", "delta", "encrypted", "waiting", "raised", "killed"]
TRANSCRIPT = {"project_key": "shop", "session_id": "long"}


class Bank:
    """Notes each run of a tool with its idempotency key. `charge` then meets its `fate`."""

    def __init__(self, fate=None):
        self.runs, self.fate = [], fate

    async def run(self, tool, key):
        self.runs.append([tool, key])
        if tool == "charge" and self.fate:
            await self.fate()
        return f"did {tool}"


def adk_chat(store, bank, **plugin):
    """`look` leads to `charge`, and `refund` needs a confirmation. With no setting, a drop-in."""

    def tool(name):
        async def run(tool_context) -> dict:
            return {"result": await bank.run(name, adk.idempotency_key(tool_context))}

        run.__name__ = run.__doc__ = name
        return FunctionTool(run, require_confirmation=name == "refund")

    def script(request):
        reply = scripted.parts(request.contents)[-1].function_response
        if reply and reply.name == "look":
            return types.Part.from_function_call(name="charge", args={})
        return scripted.obey(request)

    summarizer = scripted.Model(script=lambda _: types.Part(text=SUMMARY))
    plugins = [adk.LongHorizonPlugin(summarizer=summarizer, **plugin)] if plugin else []
    agent = scripted.assistant(scripted.Model(script=script), *map(tool, TOOLS))
    service = adk.LonglogSessionService(store)
    return scripted.Chat(service, agent, *plugins, adk.ResumePlugin(), resumable=True)


def openai_agent(bank):
    def tool(name):
        async def run(context: ToolContext):
            return await bank.run(name, openai_agents.idempotency_key(context))

        options = {"needs_approval": name == "refund", "failure_error_function": None}
        return function_tool(run, name_override=name, **options)

    return openai_scripted.assistant(*map(tool, TOOLS))


def graph(store, thread, ran=lambda node: None):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"sixteen byte key")
    saver = LonglogSaver(store, serde=serde if thread == "encrypted" else None)
    return graphs.chat(saver, graphs.DeltaState if thread == "delta" else graphs.State, ran)


class Noting(FakeListChatModel):
    def bind_tools(self, tools, **settings):
        return self


def remember(store, *texts):
    """Talks in Ada's thread under LangGraph's middleware, and gives its messages."""
    saver = LonglogSaver(store)
    horizon = LongHorizonMiddleware(saver, lambda _: SUMMARY)
    agent = create_agent(Noting(responses=["Noted."]), checkpointer=saver, middleware=[horizon])
    config = graphs.on("remembered", user_id="ada")
    for text in texts:
        agent.invoke({"messages": [text]}, config, durability="sync")
    return agent.get_state(config).values["messages"]


def read_remembered(store):
    """Each record of a request, a long-term memory, and the thread of `remember`."""
    sent = {}
    for info in store.sessions():
        session = store.session(*info.key)
        for event in session.events() if info.keep_history or info.verbatim else ():
            if record := session.sent(event.seq):
                sent["/".join([*info.key, str(event.seq)])] = record
    items = LonglogStore(store).search(("users",))
    return plain({"sent": sent, "items": [it.dict() for it in items], "thread": remember(store)})


async def open_chat(store, shape, id):
    session = await store.session(f"chat-{shape}", "ada", id, create=True)
    return aio.Chat(session, shape, summarizer=lambda _: SUMMARY)


def response(shape, text=None, tools=(), **arguments):
    if text:
        return {"role": "assistant", "content": text}
    if shape == "anthropic":
        uses = [{"type": "tool_use", "id": it, "name": it, "input": arguments} for it in tools]
        return {"role": "assistant", "content": uses}
    functions = {it: {"name": it, "arguments": json.dumps(arguments)} for it in tools}
    calls = [{"id": id, "type": "function", "function": it} for id, it in functions.items()]
    return {"role": "assistant", "tool_calls": calls}


async def take_turn(chat, shape, bank, id, text, tools=(), approved=False):
    """The model calls `tools`, and then answers. `refund` pauses the turn until it is approved."""
    functions = {it: lambda idempotency_key, it=it: bank.run(it, idempotency_key) for it in TOOLS}
    async with chat.turn(id, text) as turn:
        if tools and not turn.calls and turn.reply is None:
            await turn.add(response(shape, tools=tools))
        for call in turn.calls:
            if call.tool == "refund" and not approved:
                return await turn.pause("approval")
            await turn.run(call, functions)
        if turn.reply is None:
            await turn.messages(system="Be brief.")
            await turn.add(response(shape, f"Done with {id}"))
    return turn.reply


def transcript():
    use = {"type": "tool_use", "id": "use-1", "name": "look", "input": {"for": "hats"}}
    result = {"type": "tool_result", "tool_use_id": "use-1", "content": "did look"}
    said = [("user", FACT), ("assistant", [use]), ("user", [result]), ("user", SECRET)]
    said.append(("assistant", [{**use, "id": "use-2", "name": "charge"}]))
    return [
        {"type": role, "uuid": f"u{n}", "parentUuid": f"u{n - 1}" if n else None}
        | {"timestamp": "2026-01-01T00:00:00Z", "message": {"role": role, "content": content}}
        for n, (role, content) in enumerate(said)
    ]


def plain(value):
    def form(it):
        if dataclasses.is_dataclass(it):
            return {field.name: getattr(it, field.name) for field in dataclasses.fields(it)}
        if hasattr(it, "model_dump"):
            return it.model_dump(mode="json", exclude_none=True)
        return it.decode(errors="backslashreplace") if isinstance(it, bytes) else str(it)

    return json.loads(json.dumps(value, default=form))


def read_natively(store):
    seen = {}
    for info in store.sessions():
        session = store.session(*info.key)
        invocations = list(store.invocations(*info.key))
        replays = (session.replay(it.id) for it in invocations if it.status != "completed")
        seen["/".join(info.key)] = {
            "info": info,
            "events": list(session.events()),
            "state": session.state(),
            "summaries": [
                [it.first_seq, it.last_seq, it.text] for it in session.context().summaries
            ],
            "invocations": {it.id: [it.status, it.reason, it.epoch] for it in invocations},
            "calls": {it.invocation.id: [it.completed_calls, it.pending_calls] for it in replays},
        }
    return plain(seen)


def search(store):
    """Where the fact and the secret are found, in each session."""
    return {
        word: {
            "/".join(info.key): sorted(hit.seq for hit in store.session(*info.key).search(word))
            for info in store.sessions()
        }
        for word in ("marmalade", SECRET)
    }


async def read_through_adapters(store):
    """What each framework is given. The wording of a prompt is no stored fact, and is left out."""
    seen = {}
    service = adk.LonglogSessionService(store)
    for info in store.sessions(scripted.APP):
        session = await service.get_session(**scripted.WHERE | {"session_id": info.key.id})
        events = [it for it in session.events if not it.actions.compaction]
        seen[f"adk/{info.key.id}"] = {"state": session.state, "events": events}
    for info in store.sessions("openai-agents"):
        session = openai_agents.LonglogSession(info.key.id, store)
        seen[f"openai-agents/{info.key.id}"] = await session.get_items()
    for thread in THREADS:
        seen[f"langgraph/{thread}"] = [
            [it.config, it.parent_config, it.metadata, it.values, it.next, it.interrupts]
            for it in graph(store, thread).get_state_history(graphs.on(thread))
        ]
    mirror = LonglogSessionStore(store)
    for id in ("long", "fork"):
        seen[f"claude-agent/{id}"] = await mirror.load(TRANSCRIPT | {"session_id": id})
    for subpath in await mirror.list_subkeys(TRANSCRIPT):
        seen[f"claude-agent/{subpath}"] = await mirror.load(TRANSCRIPT | {"subpath": subpath})
    summaries = await mirror.list_session_summaries("shop")
    seen["claude-agent"] = {it["session_id"]: it for it in summaries}
    return plain(seen)
