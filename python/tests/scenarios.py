"""Apps that make ADK look far back in a session. Each is run on several services and compared."""

import pytest
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.events import RequestInput
from google.adk.tools import FunctionTool, LongRunningFunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import START, Workflow
from google.genai import types

from scripted import Model, answer, assistant, call_once, obey, parts

GAP = 6
"""Turns between an event and its use: enough for it to be covered."""


class Stage:
    """What a scenario is given, and what it leaves behind to be compared."""

    def __init__(self, open_chat, restart):
        self._open_chat, self.restart = open_chat, restart
        self.models, self.effects, self.chat = [], [], None

    def model(self, script=obey):
        self.models.append(Model(script=script))
        return self.models[-1]

    def open(self, root, resumable=False):
        self.chat = self._open_chat(root, resumable)
        return self.chat


async def plain(stage):
    chat = stage.open(assistant(stage.model()))
    await chat.say("note key=user:name value=Ada")
    await chat.chatter(GAP)
    await stage.restart(chat)
    await chat.say("note key=app:motd value=hello")
    await chat.chatter(GAP)


async def transfer(stage):
    billing = assistant(stage.model(), name="billing")
    chat = stage.open(assistant(stage.model(), sub_agents=[billing]))
    await chat.chatter(2)
    await chat.say("transfer_to_agent agent_name=billing")
    await chat.chatter(GAP)
    await stage.restart(chat)
    assert (await chat.say("who is there"))[-1].author == "billing"
    await chat.say("transfer_to_agent agent_name=assistant")
    await chat.chatter(GAP)
    assert (await chat.say("who is there"))[-1].author == "assistant"


async def late_result(stage, resumable=False):
    def export() -> dict:
        """Starts an export."""
        stage.effects.append("export")
        return {"status": "pending"}

    chat = stage.open(assistant(stage.model(), LongRunningFunctionTool(export)), resumable)
    await chat.say("export")
    await chat.chatter(GAP)
    await stage.restart(chat)
    reply = await chat.say(answer(chat.last_call("export"), status="done"))
    assert reply[0].content.parts[0].text == "export gave {'status': 'done'}"
    await chat.chatter(GAP)


async def late_result_when_resumable(stage):
    await late_result(stage, resumable=True)


async def confirmation(stage):
    def refund(amount: str) -> dict:
        """Pays money back."""
        stage.effects.append(f"refund {amount}")
        return {"refunded": amount}

    tool = FunctionTool(refund, require_confirmation=True)
    chat = stage.open(assistant(stage.model(), tool), resumable=True)
    await chat.say("refund amount=40")
    await chat.chatter(GAP)
    await stage.restart(chat)
    await chat.say(answer(chat.last_call("adk_request_confirmation"), confirmed=True))
    assert stage.effects == ["refund 40"]
    await chat.chatter(GAP)


async def workflow(stage):
    def draft(node_input: types.Content):
        stage.effects.append(f"draft {node_input.parts[0].text}")
        return node_input.parts[0].text

    def review(node_input: str):
        yield RequestInput(message="Send it?") if node_input == "contract" else "unreviewed"

    def send(node_input):
        stage.effects.append(f"send {node_input}")
        return "sent"

    writer = LlmAgent(name="writer", model=stage.model())
    chat = stage.open(Workflow(name="mail", edges=[(START, draft, review, send, writer)]), True)
    await chat.say("contract")
    for turn in range(GAP):
        await chat.say(f"memo {turn}")
    await stage.restart(chat)
    await chat.say(answer(chat.last_call("adk_request_input"), result="approved"))
    assert stage.effects.count("draft contract") == 1
    assert stage.effects[-1] == "send approved"


async def task(stage):
    def book(request):
        if parts(request.contents)[-1].text == "two seats":
            return types.Part.from_function_call(name="finish_task", args={"result": "booked"})
        return obey(request)

    booker = assistant(stage.model(book), name="booker", mode="task", description="Books.")
    chat = stage.open(assistant(stage.model(), sub_agents=[booker]))
    await chat.chatter(2)
    await chat.say("booker request=tickets")
    await chat.say("save name=plan text=isolated")
    await chat.chatter(GAP)
    await stage.restart(chat)
    await chat.say("two seats")
    await chat.chatter(GAP)
    assert (await chat.say("who is there"))[-1].author == "assistant"


async def nested_agent(stage):
    expert = LlmAgent(name="expert", model=stage.model(), description="Knows.")
    chat = stage.open(assistant(stage.model(), AgentTool(expert)))
    for _ in range(GAP):
        await chat.say("expert request=why")


async def rewind(stage):
    chat = stage.open(assistant(stage.model()))
    await chat.say("note key=city value=Paris")
    await chat.say("save name=plan text=first")
    await chat.chatter(GAP)
    for _ in range(3):
        undone = await chat.say("save name=plan text=undone")
        await chat.say("save name=extra text=undone")
        await chat.say("note key=city value=undone")
        await chat.rewind(undone[0].invocation_id)
        state = (await chat.session()).state
        assert (state["city"], state["plan"], state.get("extra")) == ("Paris", "first", None)
        assert (await chat.artifact("plan"), await chat.artifact("extra")) == ("first", None)
        await chat.chatter(1)
    await stage.restart(chat)
    await chat.chatter(GAP)


async def crash(stage):
    def step(name):
        def act() -> dict:
            """Does the step."""
            stage.effects.append(name)
            if stage.effects.count("charge") == GAP and name == "charge":
                raise ConnectionError("the power went")
            return {"done": name}

        act.__name__ = name
        return LlmAgent(name=name, model=stage.model(call_once(name)), tools=[act], output_key=name)

    steps = [step("reserve"), step("charge"), step("ship")]
    chat = stage.open(SequentialAgent(name="order", sub_agents=steps), resumable=True)
    for _ in range(GAP - 1):
        await chat.say("go")
    with pytest.raises(ConnectionError):
        await chat.say("go")
    await stage.restart(chat)
    await chat.say(invocation_id=chat.events[-1].invocation_id)
    assert stage.effects[-4:] == ["reserve", "charge", "charge", "ship"]
    await chat.say("go")


ALL = [
    plain,
    transfer,
    late_result,
    late_result_when_resumable,
    confirmation,
    workflow,
    task,
    nested_agent,
    rewind,
    crash,
]
