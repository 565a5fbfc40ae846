"""A LangGraph agent that waits for an approval, and goes on after its store was closed."""

import tempfile

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from longlog import Store
from longlog.langgraph import LonglogSaver


def refund(state: MessagesState) -> MessagesState:
    answer = interrupt(f"Approve this? {state['messages'][-1].content}")
    return {"messages": [AIMessage(f"The refund was {answer}.")]}


agent = StateGraph(MessagesState).add_node(refund).add_edge(START, "refund")
thread = {"configurable": {"thread_id": "chat-1"}}

with tempfile.TemporaryDirectory() as directory:
    with LonglogSaver(directory) as saver:
        agent.compile(checkpointer=saver).invoke({"messages": ["Refund order 7."]}, thread)

    # Any process can find the threads that wait, without loading one.
    with Store(directory) as store:
        for run in store.invocations(unfinished=True):
            print(f"{run.session.id} is {run.status}: {run.reason}")
            graph = agent.compile(checkpointer=LonglogSaver(store))
            state = graph.invoke(Command(resume="approved"), thread)
            print(state["messages"][-1].content)
        print("Found:", store.search("langgraph", "default", "order")[0].snippet)
