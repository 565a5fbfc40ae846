"""A LangChain agent whose prompts stay short, and which still recalls its first turn.

Its model needs no key.
"""

import json
import tempfile

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from longlog.langgraph import LongHorizonMiddleware, LonglogSaver


class ScriptedModel(BaseChatModel):
    """Searches for each question, and quotes the best hit that is no question."""

    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **settings):
        return self

    def _generate(self, messages, **settings):
        last, answer = messages[-1], AIMessage("Noted.")
        if last.type == "tool":
            hit = next(it for it in json.loads(last.text)["hits"] if "?" not in it["text"])
            answer = AIMessage(f"I was sent {len(messages)} messages, and found: {hit['text']}")
        elif last.text.endswith("?"):
            call = {"id": "call-1", "name": "search_history", "args": {"query": last.content}}
            answer = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=answer)])


with tempfile.TemporaryDirectory() as directory, LonglogSaver(directory) as saver:
    horizon = LongHorizonMiddleware(saver)
    agent = create_agent(ScriptedModel(), checkpointer=saver, middleware=[horizon])
    config = {"configurable": {"thread_id": "chat-1", "user_id": "ada"}}

    small_talk = (f"Small talk, part {number}." for number in range(60))
    for text in ("The gate code is 4417.", *small_talk, "What is the gate code?"):
        messages = agent.invoke({"messages": [text]}, config)["messages"]
    print(f"The state has {len(messages)} messages.", messages[-1].text)
