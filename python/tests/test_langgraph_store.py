"""The long-term store against LangGraph's in-memory one."""

import random
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

from longlog import Store, errors
from longlog.langgraph import LonglogStore

PARTS = ["users", "ada", "a%2Eb", "é/ b"]
KEYS = ["k", "", "#k", "a\0b", "long" * 400]
FILTERS = [
    None,
    {"n": 2},
    {"n": {"$gt": 1, "$lte": 3}},
    {"n": {"$ne": 0}, "tags": ["a"]},
    {"deep": {"is": True}},
    {"absent": None},
]


def embed(texts):
    chances = (random.Random(zlib.crc32(text.encode())) for text in texts)
    return [[chance.uniform(-1, 1) for _ in range(8)] for chance in chances]


def random_op(chance):
    namespace = tuple(chance.choices(PARTS, k=chance.randint(1, 3)))
    value = {
        "text": str(chance.random()),
        "n": chance.randrange(5),
        "tags": chance.sample("ab", chance.randrange(3)),
        "deep": {"is": chance.random() < 0.5, "text": str(chance.random())},
    }
    index = chance.choice([None, None, ["text", "deep.text"]])
    path = tuple(chance.choices([*PARTS, "*"], k=chance.randint(1, 2)))
    conditions = [MatchCondition(it, path) for it in ("prefix", "suffix") if chance.random() < 0.4]
    start, filter = namespace[: chance.randrange(3)], chance.choice(FILTERS)
    return chance.choice(
        [
            *[PutOp(namespace[:2], chance.choice(KEYS), value)] * 2,
            PutOp(namespace, str(chance.random()), value, index),
            PutOp(namespace[:2], chance.choice(KEYS), None),
            GetOp(namespace[:2], chance.choice(KEYS)),
            SearchOp(start, filter, limit=1000),
            SearchOp(start, filter, limit=3, offset=chance.randrange(3), query="anything"),
            ListNamespacesOp(
                tuple(conditions), chance.choice([None, 1, 2]), 5, chance.randrange(3)
            ),
        ]
    )


def outcome(op, result):
    """Without the times, and without an order where none is promised."""

    def item(it):
        return it and (it.namespace, it.key, it.value, round(getattr(it, "score", 0) or 0, 4))

    if isinstance(op, SearchOp):
        return (
            list(map(item, result))
            if op.query
            else sorted(map(item, result), key=lambda it: it[:2])
        )
    return item(result) if isinstance(op, GetOp) else result


async def test_random_operations_give_what_the_in_memory_store_gives(location, app):
    chance, index = (
        random.Random(location[:4] if isinstance(location, str) else 0),
        {"dims": 8, "embed": embed, "fields": ["text"]},
    )
    theirs = InMemoryStore(index=index)
    async with LonglogStore(location, app=app, index=index) as ours:
        for turn in range(100):
            ops = [random_op(chance) for _ in range(chance.randint(1, 3))]
            # The in-memory store goes on listing a namespace that was emptied, or only read.
            for namespace in [it for it, items in theirs._data.items() if not items]:
                del theirs._data[namespace]
            ops.sort(key=lambda op: not isinstance(op, ListNamespacesOp))
            results = await ours.abatch(ops) if turn % 2 else ours.batch(ops)
            assert [*map(outcome, ops, results)] == [*map(outcome, ops, theirs.batch(ops))]
        assert len(ours.search((), limit=1000)) > 20


@pytest.fixture
def store(directory):
    with Store(directory) as store:
        yield store


def test_a_graph_keeps_an_item_across_threads_and_restarts(directory):
    def count(values, runtime):
        known = runtime.store.get(("users", "ada"), "visits")
        runtime.store.put(("users", "ada"), "visits", {"n": known.value["n"] + 1 if known else 1})

    items = []
    for _ in range(2):
        with LonglogStore(directory) as memory:
            graph = StateGraph(MessagesState).add_node(count).add_edge(START, "count")
            graph.compile(store=memory).invoke({"messages": []})
            items.append(memory.get(("users", "ada"), "visits"))
    assert [it.value["n"] for it in items] == [1, 2]
    assert items[0].created_at == items[1].created_at < items[1].updated_at


def test_an_item_lives_as_long_as_it_is_read(store):
    memory = LonglogStore(store, ttl={"default_ttl": 60})
    for key in ("read", "unread"):
        memory.put(("a",), key, {})
    memory.put(("a",), "lasting", {}, ttl=None)
    memory.put(("b",), "brief", {}, ttl=1 / 60_000)

    def last_change(key):
        return store.session("langgraph-store", "a", key).info().updated_at

    before = [last_change("read"), last_change("unread")]
    time.sleep(0.01)
    memory.get(("a",), "read")
    memory.get(("a",), "unread", refresh_ttl=False)
    assert (last_change("read") > before[0], last_change("unread")) == (True, before[1])
    assert (memory.get(("b",), "brief"), memory.list_namespaces()) == (None, [("a",)])
    assert [it.id for it in store.expire().sessions] == ["brief"]
    pages = [memory.search((), limit=1, offset=at) for at in (0, 1, 2, 0)]
    assert [it.key for [it] in pages] == ["lasting", "unread", "read", "lasting"]


def test_the_stores_own_embedder_finds_by_meaning(directory):
    with LonglogStore(directory, embedder="local") as memory:
        for key, text in enumerate(["I drive an old Volvo", "Peanuts make my throat swell"]):
            memory.put(("users", "ada"), str(key), {"text": text})
        memory.put(("users", "ada"), "hidden", {"text": "food allergies"}, index=False)
        found = memory.search(("users",), query="food allergies")
    assert [(it.key, it.score is None) for it in found] == [
        ("1", False),
        ("0", False),
        ("hidden", True),
    ]
    with pytest.raises(errors.InvalidError, match="embedder"):
        LonglogStore("memory:", index={"fields": ["text"]})


def test_what_is_replaced_redacted_or_erased_leaves_nothing(store):
    memory = LonglogStore(store)
    for user, text in [("ada", "old"), ("ada", "swordfish"), ("bob", "marlin")]:
        memory.put(("users", user), "k", {"text": text})
    assert [len(store.search_all(text)) for text in ("old", "swordfish")] == [0, 1]
    store.session("langgraph-store", "users.ada", "k").redact(containing="swordfish")
    store.erase_user("langgraph-store", "users.bob")
    assert memory.search(("users",)) == []
    memory.put(("users", "ada"), "k", {"text": "new"})
    assert memory.get(("users", "ada"), "k").value == {"text": "new"}


def test_an_item_that_many_write_is_always_whole(store):
    memory = LonglogStore(store)
    memory.put(("a",), "k", {"n": -1})

    def write_and_read(number):
        memory.put(("a",), "k", {"n": number})
        return memory.get(("a",), "k").value["n"]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(40))) <= set(range(40))
