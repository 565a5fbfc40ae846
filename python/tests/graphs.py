"""Graphs for the saver's tests, and the runs that they are put through."""

import enum
import operator
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.types import Command, Send, interrupt


class Mood(enum.StrEnum):
    CALM = "calm"


@dataclass
class Parcel:
    weight: float


class Signed(AIMessage):
    signature: str = ""


class State(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    notes: Annotated[list, operator.add]
    odd: object


def _fold(messages, writes):
    return reduce(add_messages, writes, messages)


class DeltaState(State, total=False):
    messages: Annotated[list, DeltaChannel(_fold, snapshot_frequency=7)]


def on(thread, **more):
    return {"configurable": {"thread_id": thread, **more}}


def ask(text):
    return {"messages": [HumanMessage(text)]}


def chat(saver, state=State, ran=lambda node: None, **options):
    """A question, a call, its result and an answer. Some questions make the tool stop or fail."""

    def model(values):
        ran("model")
        last = values["messages"][-1]
        if isinstance(last, ToolMessage):
            return {"messages": [AIMessage(f"So: {last.content}")]}
        call = {"id": f"c{len(values['messages'])}", "name": "find", "args": {"for": last.content}}
        return {"messages": [AIMessage("", tool_calls=[call])]}

    def tool(values):
        call = values["messages"][-1].tool_calls[0]
        ran("tool")
        found = call["args"]["for"].upper()
        if found == "MAY I":
            found = f"{interrupt('first?')} {interrupt('second?')}"
        return {"messages": [ToolMessage(found, tool_call_id=call["id"], name="find")]}

    def route(values):
        return [Send("tool", values)] if values["messages"][-1].tool_calls else END

    graph = StateGraph(state).add_node(model).add_node(tool)
    graph.add_edge(START, "model").add_edge("tool", "model").add_conditional_edges("model", route)
    return graph.compile(checkpointer=saver, **options)


def nested(saver, state=State):
    """Two branches, of which one is a subgraph, and a node that waits for both."""
    graph = StateGraph(state).add_node("inner", chat(None, state))
    graph.add_node("side", lambda values: {"notes": ["side"]})
    graph.add_node("joined", lambda values: {"notes": ["joined"]})
    graph.add_edge(START, "inner").add_edge(START, "side").add_edge(["inner", "side"], "joined")
    return graph.compile(checkpointer=saver)


def talk(saver, state):
    for turn in range(7):
        yield chat(saver, state), ask(f"question {turn % 5}"), on("t")


def approve(saver, state):
    for given in (ask("may I"), Command(resume="yes"), Command(resume="please"), ask("thanks")):
        yield chat(saver, state), given, on("t")


def approve_within(saver, state):
    for given in (ask("may I"), Command(resume="yes"), Command(resume="please")):
        yield nested(saver, state), given, on("t")


def travel(saver, state):
    graph = chat(saver, state)
    yield graph, ask("one"), on("t")
    then = graph.get_state(on("t")).config
    yield graph, ask("two"), on("t")
    yield graph, ask("another two"), then
    yield graph, None, list(graph.get_state_history(on("t")))[1].config
    yield graph, None, graph.update_state(then, ask("edited"), as_node="tool")


def edit(saver, state):
    graph = chat(saver, state)
    odd = [Mood.CALM, Parcel(1.5), (1, b"\0"), {1: 2}, {"a"}, 1 << 40, float("inf"), "é" * 999]
    strange = [
        Signed("signed", signature="x"),
        AIMessage("moody", additional_kwargs={"mood": Mood.CALM}),
        HumanMessage("extra", rating=5),
    ]
    yield graph, {"messages": strange, "odd": odd, "notes": [{"n": "n" * 200}] * 20}, on("t")
    first, second, *_ = graph.get_state(on("t")).values["messages"]
    second.additional_kwargs["edited"] = True
    changes = [RemoveMessage(first.id), second, ("user", "and now")]
    yield graph, {"messages": changes, "notes": list(range(30)), "odd": {"in": [first]}}, on("t")


SCENARIOS = [talk, approve, approve_within, travel, edit]
