"""The saver against LangGraph's conformance suite, and against its in-memory saver."""

import asyncio
import copy
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

import pydantic
import pytest
from langchain_core.messages import HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import servers
from graphs import SCENARIOS, DeltaState, Mood, State, ask, chat, nested, on, talk
from longlog import Store, errors
from longlog.langgraph import LonglogSaver, _codec, _memory, _values, _writing


class Wrapping:
    """A user's own serializer, which gives other bytes each time."""

    def __init__(self):
        self.inner = encrypting()

    def dumps_typed(self, value):
        return self.inner.dumps_typed(value)

    def loads_typed(self, data):
        return self.inner.loads_typed(data)


def encrypting():
    return EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)


SERDES = {"default": JsonPlusSerializer, "encrypting": encrypting, "own": Wrapping}


class Twin(InMemorySaver):
    """Gives two savers the same calls, and checks that they give the same answers."""

    def __init__(self, other):
        super().__init__()
        self.other, self.lock = other, threading.RLock()

    def both(self, name, *arguments, **keywords):
        with self.lock:
            ours = getattr(self.other, name)(*arguments, **keywords)
            assert_same(ours, getattr(super(), name)(*arguments, **keywords))
            return ours

    def put(self, config, *rest):
        return self.both("put", config, *copy.deepcopy(rest))

    def put_writes(self, config, writes, task_id, task_path=""):
        self.both("put_writes", config, copy.deepcopy(writes), task_id, task_path)

    def get_tuple(self, config):
        return self.both("get_tuple", config)

    def get_delta_channel_history(self, **keywords):
        return self.both("get_delta_channel_history", **keywords)


def assert_same(ours, theirs):
    assert ours == theirs
    # An enum is equal to its value, and a tuple's type tells which named one it is.
    assert repr(getattr(ours, "pending_writes", 0)) == repr(getattr(theirs, "pending_writes", 0))


def everything(saver, thread="t"):
    return sorted(saver.list(on(thread)), key=lambda it: it.checkpoint["id"], reverse=True)


def history(graph, thread="t"):
    """What a user sees of a thread, without the ids, which differ in each run."""
    return [
        (
            [(type(it), it.content) for it in state.values.get("messages", [])],
            state.values.get("notes"),
            state.next,
            [it.value for it in state.interrupts],
            state.metadata["step"],
        )
        for state in graph.get_state_history(on(thread))
    ]


@pytest.fixture
def store(directory):
    with Store(directory) as store:
        yield store


@pytest.fixture
def saver(store):
    return LonglogSaver(store)


def unfinished(store):
    return [(it.session.id, it.status, it.reason) for it in store.invocations(unfinished=True)]


def log(store, thread="t"):
    return store.session("langgraph", "default", thread)


async def test_all_of_the_conformance_suite_passes(location, app):
    @checkpointer_test(name="LonglogSaver")
    async def fresh():
        with LonglogSaver(location, app=app) as saver:
            yield saver

    report = await validate(fresh)
    assert [failure for it in report.results.values() for failure in it.failures] == []
    assert sum(it.tests_passed for it in report.results.values()) == 81


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("state", [State, DeltaState])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_read_gives_what_the_in_memory_saver_gives(store, scenario, state, durability):
    # Each serializer meets each scenario and each mode.
    turn = SCENARIOS.index(scenario) + ["sync", "async", "exit"].index(durability)
    serde = list(SERDES.values())[turn % 3]()
    twin = Twin(LonglogSaver(store, serde=serde))
    for graph, given, config in scenario(twin, state):
        graph.invoke(given, config, durability=durability)
    expected = everything(twin)
    assert len(expected) > 1
    for saver in (twin.other, LonglogSaver(store, serde=serde)):
        for ours, theirs in zip(saver.list(on("t")), expected, strict=True):
            assert_same(ours, theirs)
    assert unfinished(store) == []


async def test_coroutines_that_take_turns_in_two_savers_leave_the_same_history(location, app):
    with Store(location) as store:
        savers = [LonglogSaver(store, app=app), LonglogSaver(store, app=app)]
        for scenario in SCENARIOS[1:4]:
            stock = InMemorySaver()
            for reference, given, config in scenario(stock, DeltaState):
                await reference.ainvoke(given, config)
            for turn, (graph, given, config) in enumerate(scenario(savers[0], DeltaState)):
                await graph.copy({"checkpointer": savers[turn % 2]}).ainvoke(given, config)
            assert history(graph) == history(reference)
            await savers[1].adelete_thread("t")


def test_overlapping_runs_are_all_kept(store):
    twin = Twin(LonglogSaver(store))
    rivals = [chat(twin), chat(twin), chat(LonglogSaver(store)), chat(LonglogSaver(store))]
    with ThreadPoolExecutor(4) as pool:
        for thread, graphs in (("t", rivals[:2]), ("raced", rivals[2:])):
            asked = [(graphs[n % 2], ask(f"q{n}"), on(thread)) for n in range(4)]
            answers = pool.map(lambda each: each[0].invoke(*each[1:]), asked)
            assert [it["messages"][-1].content for it in answers] == [f"So: Q{n}" for n in range(4)]
    assert everything(LonglogSaver(store)) == everything(twin)
    ends = {str(said[-1:]) for said, *_ in history(chat(LonglogSaver(store)), "raced")}
    assert all(any(f"So: Q{n}" in end for end in ends) for n in range(4))
    assert len(everything(LonglogSaver(store), "raced")) == 4 * 5


def kill_at_every_commit(*arguments):
    worker = Path(__file__).with_name("langgraph_worker.py")
    output = subprocess.check_output([sys.executable, worker, *arguments], timeout=600)
    outcomes = [json.loads(line) for line in output.splitlines()]
    for outcome in outcomes:
        assert outcome["said"] == ["order", "", "ORDER", "So: ORDER"]
        assert outcome["ran"] == ["model", "tool", "model"][max(outcome["said_before"] - 1, 0) :]
        assert outcome["left"] == 0
        assert outcome["listed"] or not (outcome["stored"] and outcome["ran"])
    return outcomes


def test_after_a_kill_at_any_commit_a_run_goes_on_and_repeats_no_finished_node(location, app):
    outcomes = kill_at_every_commit(location, app, "sync", "plain")
    assert {outcome["said_before"] for outcome in outcomes} >= {1, 2, 3, 4}


def test_so_does_one_that_ran_ahead_of_its_saver(directory):
    assert len(kill_at_every_commit(directory, "app", "async", "delta")) == 9


@pytest.mark.parametrize("serde", SERDES.values())
def test_a_message_is_stored_once_and_a_turn_costs_the_same_at_any_age(store, serde):
    sizes = []
    for turn in range(12):
        # A saver that has never seen the thread, as in another worker.
        graph = chat(LonglogSaver(store, serde=serde()))
        many = [HumanMessage(f"{turn} {n} " * 50, id=f"{turn} {n}") for n in range(40)]
        graph.invoke({"messages": many}, on("t"))
        sizes.append(log(store).info().payload_bytes)
    assert sizes[-1] - sizes[-2] < 1.2 * sizes[0]
    assert len(graph.get_state(on("t")).values["messages"]) == 12 * 43


def test_a_loaded_message_is_the_callers_to_change(saver):
    graph = chat(saver)
    graph.invoke(ask("one"), on("t"))
    loaded = saver.get_tuple(on("t"))
    loaded.checkpoint["channel_values"]["messages"][1].tool_calls[0]["args"]["for"] = "changed"
    loaded.checkpoint["channel_versions"].clear()
    unchanged = saver.get_tuple(on("t")).checkpoint
    assert unchanged["channel_values"]["messages"][1].tool_calls[0]["args"] == {"for": "one"}
    assert unchanged["channel_versions"]

    for text in ("edited", "edited again"):
        loaded.checkpoint["channel_values"]["messages"][1].tool_calls[0]["args"]["for"] = text
        edited = {**loaded.checkpoint, "channel_versions": {"messages": 9}}
        saver.put(loaded.parent_config, edited, {}, {"messages": 9})
        messages = saver.get_tuple(on("t")).checkpoint["channel_values"]["messages"]
        assert messages[1].tool_calls[0]["args"] == {"for": text}


def test_a_saver_forgets_writes_that_were_undone_from_outside(store, saver):
    chat(saver).invoke(ask("may I"), on("t"), durability="sync")
    assert saver.get_tuple(on("t")).pending_writes
    writes = next(iter(log(store).events(backward=True, limit=1)))
    log(store).rewind(before_seq=writes.seq)
    assert saver.get_tuple(on("t")).pending_writes == []


@pytest.mark.parametrize("serde", [encrypting, Wrapping])
def test_an_encrypted_thread_shows_no_text(store, serde):
    graph = chat(LonglogSaver(store, serde=serde()))
    graph.invoke(ask("swordfish"), on("t", owner="swordfish"))
    assert graph.get_state(on("t")).metadata["owner"] == "swordfish"
    events = list(log(store).events())
    assert not [it for it in events if "swordfish" in f"{it}{it.payload}".lower()]
    with pytest.raises((errors.InvalidError, NotImplementedError), match=r"(?i)encrypted|aes"):
        LonglogSaver(store).get_tuple(on("t"))


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_thread_is_listed_for_as_long_as_it_waits(store, saver, durability):
    def fail(node):
        if node == "tool":
            raise OSError("down")

    def run(graph, given, thread):
        graph.invoke(given, on(thread), durability=durability)

    run(nested(saver), ask("may I"), "asks")
    run(chat(saver, interrupt_before=["tool"]), ask("one"), "stops")
    run(chat(saver), ask("one"), "ends")
    with pytest.raises(OSError, match="down"):
        run(chat(saver, ran=fail), ask("one"), "fails")
    waiting = [("asks", "paused", "interrupt"), ("fails", "paused", "error")]
    assert sorted(unfinished(store)) == [*waiting, ("stops", "running", "")]

    saver = LonglogSaver(store)
    run(nested(saver), Command(resume="yes"), "asks")
    run(chat(saver), None, "fails")
    run(chat(saver), ask("never mind"), "stops")
    assert unfinished(store) == waiting[:1]
    run(nested(saver), Command(resume="yes"), "asks")
    assert unfinished(store) == []


def test_the_command_line_shows_a_thread_and_cannot_compact_it(directory):
    with LonglogSaver(directory) as saver:
        for graph, given, config in talk(saver, State):
            graph.invoke(given, config)
        before = history(graph)

    def longlog(*arguments):
        command = [servers.BINARY, "--store", directory, *arguments]
        return subprocess.check_output(command, text=True)

    assert longlog("log", "langgraph", "default", "t").count("So: QUESTION 1") == 2
    hits = longlog("search", "langgraph", "default", "--query", '"question 3"', "--json")
    authors = [json.loads(line)["event"]["author"] for line in hits.splitlines()]
    assert sorted(authors) == ["assistant", "assistant", "find", "user"]
    longlog("compact", "--all", "--prune")
    longlog("verify")
    with LonglogSaver(directory) as saver:
        assert history(chat(saver)) == before


def test_a_redacted_message_keeps_its_place_and_its_call(store, saver):
    graph = chat(saver)
    graph.invoke(ask("1234 5678"), on("t"))
    log(store).redact(containing="1234 5678")
    messages = graph.invoke(ask("next"), on("t"))["messages"]
    assert [it.type for it in messages[:4]] == ["human", "ai", "tool", "ai"]
    assert {it.content for it in messages[:4]} == {"[redacted]"}
    assert messages[1].tool_calls[0]["id"] == messages[2].tool_call_id
    assert "1234 5678" not in repr(everything(saver))


@pytest.mark.parametrize("stride", range(8, 18))
def test_a_list_is_shared_however_far_apart_its_items_are_stored(stride):
    batch = _values.Batch(_values.Values(), _codec.Codec(JsonPlusSerializer()), 0)
    assert len(batch._pack(list(range(2, 2000 * stride, stride)))) < 200


def test_a_redacted_message_keeps_its_id(store, saver):
    graph = chat(saver, DeltaState)
    graph.invoke({"messages": [HumanMessage("1234 5678", id="m1")]}, on("t"))
    log(store).redact(containing="1234 5678")
    graph.update_state(on("t"), {"messages": [RemoveMessage("m1")]}, as_node="tool")
    assert [it.type for it in graph.get_state(on("t")).values["messages"]] == ["ai", "tool", "ai"]


def test_a_thread_goes_on_after_its_values_and_its_question_are_redacted(store, saver):
    def confirm(values):
        return {"notes": [interrupt(f"Charge {values['notes']}?")]}

    graph = StateGraph(State).add_node(confirm).add_edge(START, "confirm").compile(saver)
    card = ToolMessage("found", tool_call_id="c1", artifact=("\\x41", b"\xff", "née 1234"))
    graph.invoke({"messages": [card], "notes": ["née 1234"], "odd": {"a": "née 1234"}}, on("t"))
    before = graph.get_state(on("t"))
    assert list(before.values["messages"][0].artifact) == list(card.artifact)

    log(store).redact(containing="née 1234")
    assert "née 1234" not in repr(everything(saver))
    [question] = graph.get_state(on("t")).interrupts
    assert (question.value, question.id) == ("[redacted]", before.interrupts[0].id)
    after = graph.invoke(Command(resume="yes"), on("t"))
    assert (after["notes"], after["odd"]) == (["[redacted]", "yes"], {"a": "[redacted]"})


@pytest.mark.parametrize("state", [State, DeltaState])
def test_pruning_frees_the_past_and_keeps_the_state_and_the_status(store, state):
    saver, other = (LonglogSaver(store, serde=encrypting()) for _ in range(2))
    for graph, given, config in talk(saver, state):
        graph.invoke(given, config)
    graph.invoke(ask("may I"), on("t"))
    before, size = graph.get_state(on("t")), log(store).info().payload_bytes
    other.prune(["t"])
    assert log(store).info().payload_bytes < size / 2
    assert (len(everything(saver)) == 1) is (state is State)
    assert graph.get_state(on("t")) == before
    assert unfinished(store) == [("t", "paused", "interrupt")]
    graph.invoke(Command(resume="yes"), on("t"))
    assert len(graph.invoke(Command(resume="yes"), on("t"))["messages"]) == 8 * 4


@pytest.mark.parametrize("strategy", ["delete", "delete_all"])
def test_pruning_can_delete_a_thread(saver, strategy):
    chat(saver).invoke(ask("one"), on("t"))
    saver.prune(["t"], strategy=strategy)
    assert everything(saver) == []


def test_a_run_that_a_delta_channel_needs_is_not_deleted(saver):
    graph = chat(saver, DeltaState)
    for run in "ab":
        graph.invoke(ask(run), {**on("t"), "metadata": {"run_id": run}})
    with pytest.raises(errors.InvalidError, match="delta channel"):
        saver.delete_for_runs(["a"])
    saver.delete_for_runs(["b"])
    assert graph.get_state(on("t")).values["messages"][-1].content == "So: A"


def test_a_large_state_goes_in_several_appends_and_outgrows_the_cache(saver, monkeypatch):
    monkeypatch.setattr(_writing, "_APPEND_MAX_EVENTS", 7)
    monkeypatch.setattr(_memory, "BUDGET_BYTES", 0)
    graph, asked = chat(saver), [f"m{n}" for n in range(30)]
    graph.invoke(ask("small"), on("t"))
    first = saver._threads["t"].memory
    graph.invoke({"messages": asked}, on("t"))
    assert [it.content for it in graph.get_state(on("t")).values["messages"][4:34]] == asked
    assert saver._threads["t"].memory is not first


def test_a_repeated_write_keeps_its_first_value_unless_it_is_special(saver):
    twin = Twin(saver)
    config = twin.put(on("t", checkpoint_ns=""), empty_checkpoint(), {}, {})
    for value in ("first", "second"):
        twin.put_writes(config, [("a", value), ("__resume__", value)], "task")
    assert [value for *_, value in twin.get_tuple(config).pending_writes] == ["second", "first"]


async def test_a_cancelled_write_leaves_the_thread_usable(saver):
    checkpoint = empty_checkpoint()
    config = await saver.aput(on("t"), checkpoint, {}, {})
    writing = asyncio.ensure_future(saver.aput_writes(config, [("a", "first")], "one"))
    await asyncio.sleep(0)
    writing.cancel()
    await saver.aput_writes(config, [("a", "second")], "two")
    assert ("two", "a", "second") in (await saver.aget_tuple(config)).pending_writes


def test_a_session_of_another_kind_is_left_alone(store, saver):
    store.create_session("langgraph", "default", "t")
    with pytest.raises(errors.InvalidError, match="no LangGraph thread"):
        chat(saver).invoke(ask("one"), on("t"))
    assert list(saver.list(None)) == []


@pytest.mark.parametrize("other", ["plain", Mood.CALM], ids=["json", "serialized"])
def test_a_text_in_a_runs_metadata_is_redacted_and_the_rest_stays(store, saver, other):
    graph = chat(saver, DeltaState)
    config = on("t") | {"metadata": {"email": "ada\\é@example.com", "mood": other}}
    graph.invoke(ask("hello"), config)
    before = [each.metadata for each in graph.get_state_history(on("t"))]
    log(store).redact(containing="é@example.com")
    after = [each.metadata for each in graph.get_state_history(on("t"))]
    assert after == [each | {"email": "[redacted]"} for each in before]
    assert len(graph.invoke(ask("again"), on("t"))["messages"]) == 8


def test_a_redacted_answer_keeps_its_place_among_a_tasks_answers(store, saver):
    graph = chat(saver)
    graph.invoke(ask("may I"), on("t"))
    graph.invoke(Command(resume="swordfish"), on("t"))
    log(store).redact(containing="swordfish")
    assert (
        graph.invoke(Command(resume="yes"), on("t"))["messages"][-1].content == "So: [redacted] yes"
    )


class Card(pydantic.BaseModel):
    number: str
    holder: str


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (4111222233334444, 0),
        ({"card": "4111222233334444", "lang": "en"}, {"card": "[redacted]", "lang": "en"}),
        ({"card": 4111222233334444, "pair": (1, 2)}, {"card": 0, "pair": [1, 2]}),
        ({"4111222233334444", "other"}, {"[redacted]", "other"}),
        (Card(number="4111222233334444", holder="Ada"), Card(number="[redacted]", holder="Ada")),
        ({"4111222233334444": [HumanMessage("x")]}, {}),
    ],
)
def test_a_redaction_by_text_leaves_a_value_its_type_and_its_other_members(
    directory, before, after
):
    class Holding(TypedDict):
        value: object

    with Store(directory) as store:
        graph = StateGraph(Holding).add_node("idle", lambda _: {}).add_edge(START, "idle")
        graph = graph.compile(checkpointer=LonglogSaver(store))
        metadata = {"checkpoint_note": "4111222233334444", "4111222233334444": 1}
        config = {"configurable": {"thread_id": "t"}}
        graph.invoke({"value": before}, config | {"metadata": metadata})
        store.session("langgraph", "default", "t").redact(containing="4111222233334444")
        assert graph.get_state(config).values == {"value": after}
        assert "4111222233334444" not in str(list(graph.get_state_history(config)))
