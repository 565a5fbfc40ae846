"""The long horizon under LangGraph: it follows the run's branch, and shows nothing hidden."""

import json
import threading
import uuid
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, wrap_model_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    convert_to_openai_messages,
)
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import Field

import providers
from graphs import DeltaState, ask, on
from longlog import Store, errors
from longlog.langgraph import LongHorizonMiddleware, LonglogSaver

# Summaries are written at once and often, and repeat all that they cover.
EAGER = {"compaction_interval": 2, "event_retention_size": 2, "background": False}


class Model(BaseChatModel):
    """It searches for a question, and answers with what it found."""

    prompts: list = Field(default_factory=list)
    summarized: list = Field(default_factory=list)
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **_):
        return self.bind(has_tools=True)

    def _generate(self, messages, stop=None, run_manager=None, has_tools=False, **_):
        providers.check_chat(convert_to_openai_messages(messages))
        last = messages[-1]
        (self.prompts if has_tools else self.summarized).append([it.text for it in messages])
        if not has_tools:
            words = sorted({it for it in last.text.split() if it.isupper() and len(it) > 4})
            answer = AIMessage(f"In short: {' '.join(words)} .")
        elif last.type == "human" and last.text.endswith("?"):
            call = {"name": "search_history", "args": {"query": last.text}, "id": uuid.uuid4().hex}
            answer = AIMessage("", tool_calls=[call])
        else:
            answer = AIMessage(last.text if last.type == "tool" else "Noted.")
        return ChatResult(generations=[ChatGeneration(message=answer)])

    @property
    def prompt(self):
        return " ".join(self.prompts[-1])


def prebuilt(saver, model, before=(), after=()):
    middleware = [*before, LongHorizonMiddleware(saver), *after]
    return create_agent(model, system_prompt="Serve.", checkpointer=saver, middleware=middleware)


def hand_built(saver, model, *, state=MessagesState, shown=lambda it: it, is_subgraph=False):
    horizon = LongHorizonMiddleware(saver)
    bounded = horizon.wrap_model(model.bind_tools(horizon.tools))

    def agent(values):
        return {"messages": [bounded.invoke([SystemMessage("Serve."), *shown(values["messages"])])]}

    graph = StateGraph(state).add_node(agent).add_node("tools", ToolNode(horizon.tools))
    graph.add_edge(START, "agent").add_edge("tools", "agent")
    graph.add_conditional_edges("agent", tools_condition)
    return graph.compile(checkpointer=None if is_subgraph else saver)


def on_deltas(saver, model):
    return hand_built(saver, model, state=DeltaState)


@pytest.fixture
def store(directory):
    with Store(directory, recall_across_sessions=True, **EAGER) as store:
        yield store


@pytest.fixture
def saver(store):
    return LonglogSaver(store)


@pytest.fixture
def model():
    return Model()


@pytest.fixture(params=[prebuilt, hand_built, on_deltas])
def graph(request, saver, model):
    return request.param(saver, model)


def say(graph, *texts, config=None):
    for text in texts:
        messages = graph.invoke(ask(text), config or on("t"))["messages"]
    return messages[-1].text


def chatter(graph, config=None):
    say(graph, *(f"small talk {number}" for number in range(5)), config=config)


def hits(answer):
    return " ".join(it["text"] for it in json.loads(answer)["hits"] if "?" not in it["text"])


def test_the_request_is_summarized_and_the_state_keeps_all(graph, model, store):
    say(graph, "The gate code is 4417 for MARMALADE")
    chatter(graph)
    assert model.prompts[-1][0] == "Serve."
    assert ("4417" in model.prompt, "MARMALADE" in model.prompt) == (False, True)
    assert len(graph.get_state(on("t")).values["messages"]) == 12

    log = store.session("langgraph", "default", "t")
    sent = log.sent(log.conversation(1).messages[0].seq)
    assert [it["content"] for it in sent["messages"]] == model.prompts[-1][1:]
    assert sent["system"] == "Serve."
    assert "4417" in hits(say(graph, "gate code?"))


async def test_a_coroutine_gets_the_same_on_every_kind_of_store(location, app, model):
    async with LonglogSaver(location, app=app, **EAGER) as saver:
        graph = prebuilt(saver, model)
        for text in ("The gate code is 4417", *"abcdefghijklmnopqrstuvwxyz", "gate code?"):
            messages = (await graph.ainvoke(ask(text), on("t")))["messages"]
    assert "4417" in hits(messages[-1].text)
    assert "4417" not in " ".join(model.prompts[-2])


def test_a_branch_shows_nothing_of_another(graph, model):
    say(graph, "My pet is a RABBIT")
    chatter(graph)
    fork = graph.get_state(on("t")).config
    say(graph, "My pet is an IGUANA")
    chatter(graph)
    trunk = graph.get_state(on("t")).config
    assert "IGUANA" in model.prompt

    model.prompts.clear()
    say(graph, "My pet is a FERRET", config=fork)
    chatter(graph)
    found = hits(say(graph, "pet?"))
    assert "IGUANA" not in str(model.prompts)
    assert all(pet in found and pet in " ".join(model.prompts[-2]) for pet in ("RABBIT", "FERRET"))

    written = len(model.summarized)
    found = hits(say(graph, "pet?", config=trunk))
    assert ("IGUANA" in found, "FERRET" in model.prompt) == (True, False)
    assert len(model.summarized) <= written + 1


def test_a_redaction_by_position_reaches_the_summaries_and_what_was_sent(graph, model, store):
    say(graph, "My pet is an IGUANA")
    chatter(graph)
    log = store.session("langgraph", "default", "t")

    def everything():
        return str([(it.payload, log.sent(it.seq)) for it in log.events()])

    assert "In short: IGUANA" in everything()
    log.redact(log.conversation(1, after=0).messages[0].seq)
    assert "IGUANA" not in everything()


@pytest.mark.parametrize("change", ["edit", "removal", "redaction"])
def test_what_is_taken_out_leaves_the_summaries_and_the_hits(graph, model, store, change):
    graph.invoke({"messages": [HumanMessage("My pet is an IGUANA", id="m1")]}, on("t"))
    say(graph, "My other pet is a RABBIT")
    chatter(graph)
    assert "IGUANA" in model.prompt
    if change == "redaction":
        store.session("langgraph", "default", "t").redact(containing="IGUANA")
    else:
        new = HumanMessage("No pet", id="m1") if change == "edit" else RemoveMessage("m1")
        graph.update_state(on("t"), {"messages": [new]})
    model.prompts.clear()
    model.summarized.clear()
    chatter(graph)
    assert "RABBIT" in hits(say(graph, "pet?"))
    assert "IGUANA" not in str(model.prompts + model.summarized)


@pytest.mark.parametrize(("age", "requests"), [(3, 1), (150, 2)])
def test_an_edit_in_place_counts_at_once_or_if_old_from_the_next_step(saver, model, age, requests):
    def masking(messages):
        for message in messages if messages[-1].text == "mask" else ():
            message.content = message.text.replace("IGUANA", "***")
        return messages

    graph = hand_built(saver, model, shown=masking)
    graph.invoke({"messages": ["My pet is an IGUANA", *map(str, range(age))]}, on("t"))
    say(graph, "hello")
    assert "IGUANA" in model.prompt
    say(graph, *["mask", "hello"][:requests])
    assert "IGUANA" not in model.prompt


def without_secrets(messages):
    return [it for it in messages if "SECRET" not in it.text]


@wrap_model_call
def hiding(request, handler):
    return handler(request.override(messages=without_secrets(request.messages)))


FILTERED = {
    "before": lambda saver, model: prebuilt(saver, model, before=[hiding]),
    "after": lambda saver, model: prebuilt(saver, model, after=[hiding]),
    "in a node": lambda saver, model: hand_built(saver, model, shown=without_secrets),
}


@pytest.mark.parametrize("place", FILTERED)
def test_what_a_filter_hides_is_in_no_summary_and_no_hit(saver, model, place):
    graph, config = FILTERED[place](saver, model), on("t", user_id="ada")
    say(graph, "My pet is a RABBIT", "My SECRET pet is an IGUANA", config=config)
    chatter(graph, config)
    assert "RABBIT" in hits(say(graph, "pet?", config=config))
    say(graph, "pet?", config=on("later", user_id="ada"))
    assert "IGUANA" not in str(model.prompts + model.summarized)


def test_a_subgraph_recalls_only_its_own_messages(saver, model):
    inner = hand_built(saver, model, is_subgraph=True)

    def delegate(values):
        given = {"messages": ["My pet is a RABBIT", values["messages"][-1]]}
        return {"messages": inner.invoke(given)["messages"][-1:]}

    outer = StateGraph(MessagesState).add_node(delegate).add_edge(START, "delegate").compile(saver)
    config = on("t", user_id="ada")
    say(prebuilt(saver, Model()), "My pet is a FERRET", config=on("other", user_id="ada"))
    found = outer.invoke({"messages": ["My pet is an IGUANA", "pet?"]}, config)["messages"][-1]
    assert hits(found.text) == "My pet is a RABBIT"


def test_other_threads_get_nothing_that_no_model_was_shown(saver, model, store):
    reader, inner = prebuilt(saver, model), hand_built(saver, Model(), is_subgraph=True)

    def delegate(values):
        return inner.invoke({"messages": without_secrets(values["messages"])})

    outer = StateGraph(MessagesState).add_node(delegate).add_edge(START, "delegate").compile(saver)
    outer.invoke({"messages": ["SECRET pet 1", "Hello"]}, on("nested", user_id="ada"))
    say(reader, "My pet is a RABBIT", config=on("noted", user_id="ada"))
    reader.update_state(on("noted"), {"messages": [AIMessage("SECRET pet 2")]})
    assert hits(say(reader, "pet?", config=on("t", user_id="ada"))) == "My pet is a RABBIT"

    LonglogSaver(store, app="moved").import_from(saver)
    assert "longlog.filtered" in store.session("moved", "ada", "nested").info().labels


def test_a_state_without_messages_is_bounded_and_shows_none_of_its_lists(saver, model, store):
    class Own(TypedDict):
        notes: Annotated[list, add_messages]
        chat: Annotated[list, add_messages]

    bounded = LongHorizonMiddleware(saver).wrap_model(model.bind_tools([]))
    graph = StateGraph(Own).add_node("agent", lambda it: {"chat": [bounded.invoke(it["chat"])]})
    graph = graph.add_edge(START, "agent").compile(saver)
    for text in ("The gate code is 4417", *"abcdef"):
        graph.invoke({"chat": [text], "notes": ["private"]}, on("t"))
    assert "4417" not in model.prompt
    assert store.session("langgraph", "default", "t").conversation().messages == []


def test_context_ahead_of_the_history_is_sent_whole_and_spoils_no_summary(saver, model):
    graph = hand_built(saver, model, shown=lambda it: [HumanMessage(f"Context {len(it)}"), *it])
    say(graph, "The gate code is 4417")
    chatter(graph)
    assert (model.prompts[-1][1], "4417" in model.prompt) == ("Context 11", False)


def test_a_page_goes_on_beside_a_message_that_is_gone(graph, store):
    graph.invoke({"messages": [HumanMessage(it, id=it) for it in "abcd"]}, on("t"))
    log = store.session("langgraph", "default", "t")
    seq = next(it.seq for it in log.conversation().messages if it.text == "c")
    graph.update_state(on("t"), {"messages": [HumanMessage("A", id="a"), RemoveMessage("c")]})
    pages = log.conversation(before=seq), log.conversation(after=seq)
    assert [[it.text for it in page.messages] for page in pages] == [["A", "b"], ["d", "Noted."]]


def test_recall_reaches_the_live_branch_of_the_users_other_threads_and_nobody_elses(graph):
    say(graph, "My pet is a RABBIT", config=on("first", user_id="ada"))
    fork = graph.get_state(on("first")).config
    say(graph, "My pet is an IGUANA", config=on("first"))
    say(graph, "hello", config=fork)
    say(graph, "My pet is a FERRET", config=on("bobs", user_id="bob"))
    say(graph, "My pet is a TURTLE", config=on("nobodys"))
    assert hits(say(graph, "pet?", config=on("second", user_id="ada"))) == "My pet is a RABBIT"
    assert hits(say(graph, "pet?", config=on("another"))) == ""

    say(graph, "hello", config=on("shared", user_id="ada"))
    assert hits(say(graph, "pet?", config=on("shared", user_id="bob"))) == ""


@pytest.mark.parametrize("step", ["copy", "prune"])
def test_a_copied_or_pruned_thread_goes_on(graph, model, saver, step):
    say(graph, "The gate code is 4417")
    chatter(graph)
    saver.copy_thread("t", "copy") if step == "copy" else saver.prune(["t"])
    config = on("copy" if step == "copy" else "t")
    chatter(graph, config)
    assert "4417" not in model.prompt
    assert "4417" in hits(say(graph, "gate code?", config=config))


def test_no_summary_is_streamed_to_the_user(graph, model):
    streamed = [
        message.text
        for text in "abcdef"
        for message, _ in graph.stream(ask(text), on("t"), stream_mode="messages")
    ]
    assert (streamed, bool(model.summarized)) == (["Noted."] * 6, True)


def test_a_turn_does_not_wait_for_its_summary(directory, model):
    may_finish, has_begun = threading.Event(), threading.Event()

    def slowly(plan):
        has_begun.set()
        assert may_finish.wait(60)
        return "At last."

    with LonglogSaver(directory, compaction_interval=2, event_retention_size=2) as saver:
        horizon = LongHorizonMiddleware(saver, slowly)
        graph = create_agent(model, checkpointer=saver, middleware=[horizon])
        chatter(graph)
        assert has_begun.wait(60)
        may_finish.set()
    with LonglogSaver(directory) as saver:
        say(prebuilt(saver, model), "And now")
    assert "At last." in model.prompt


def test_a_fallback_model_is_bounded_too(saver, model):
    class Down(Model):
        def _generate(self, messages, has_tools=False, **options):
            if has_tools:
                raise ConnectionError
            return super()._generate(messages, **options)

    graph = prebuilt(saver, Down(), after=[ModelFallbackMiddleware(model)])
    say(graph, "The gate code is 4417")
    chatter(graph)
    assert "4417" not in model.prompt


def test_what_cannot_work_is_refused_with_its_cause(store, saver, model):
    with pytest.raises(errors.InvalidError, match="LonglogSaver"):
        LongHorizonMiddleware(store)
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)
    with pytest.raises(errors.InvalidError, match="serializer"):
        LongHorizonMiddleware(LonglogSaver(store, serde=serde))
    with pytest.raises(errors.InvalidError, match="thread_id"):
        create_agent(model, middleware=[LongHorizonMiddleware(saver)]).invoke(ask("hello"))
