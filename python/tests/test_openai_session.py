"""`LonglogSession` as a drop-in, beside the SDK's own `SQLiteSession`."""

import asyncio
import json
import random

import pytest

from agents import (
    OpenAIResponsesCompactionSession,
    Runner,
    RunState,
    SQLiteSession,
    function_tool,
)
from longlog import Event, _adapter, errors
from longlog.openai_agents import LonglogSession, _items
from openai_scripted import assistant, check_pairs, drained


@pytest.fixture
def session(store, app):
    return LonglogSession("s1", store, app=app)


@pytest.fixture
def scratch():
    return LonglogSession("s1", "memory:")


@function_tool
def look():
    return "in stock"


@function_tool(needs_approval=True)
def charge():
    return "paid"


def said(text, role="user"):
    return {"role": role, "content": text}


def thought_call_and_output(id, kind="function_call"):
    call = {"type": kind, "id": f"fc-{id}", "call_id": id, "name": "look", "arguments": "{}"}
    output = {"type": f"{kind}_output", "call_id": id, "output": "in stock"}
    return [{"type": "reasoning", "id": f"rs-{id}", "summary": []}, call, output]


@pytest.mark.parametrize("settings", [None, {"limit": 6}], ids=["whole", "limited"])
async def test_the_model_is_sent_what_sqlite_has_it_sent(store, app, settings):
    async def converse(session):
        till = assistant(charge, name="till")
        clerk = assistant(look, handoffs=[till], model=till.model)
        await Runner.run(clerk, "t1", session=session)
        await drained(Runner.run_streamed(clerk, "t2: look", session=session))
        paused = await Runner.run(clerk, "t3: look transfer_to_till charge", session=session)
        state = await RunState.from_json(clerk, paused.to_state().to_json())
        state.approve(state.get_interruptions()[0])
        await Runner.run(clerk, state, session=session)
        await session.pop_item()
        await Runner.run(clerk, "t4", session=session)
        return clerk.model.inputs, await session.get_items()

    ours = LonglogSession("s1", store, app=app, session_settings=settings)
    assert await converse(ours) == await converse(SQLiteSession("s1", session_settings=settings))


async def test_any_sequence_of_calls_gives_what_sqlite_gives(session):
    theirs, choices = SQLiteSession("s1"), random.Random(7)
    odd = [said("\ud83d and \0"), {"n": float("inf")}, {"type": ["odd"]}, said("hi", "assistant")]
    for step in range(70):
        pool = [*odd, said("same"), *thought_call_and_output(f"c{step % 3}")]
        method, *arguments = choices.choices(
            [
                ("add_items", choices.choices(pool, k=choices.randint(0, 5))),
                ("pop_item",),
                ("get_items", choices.choice([None, 0, 1, 3, 99])),
                ("clear_session",),
            ],
            weights=[5, 6, 4, 1],
        )[0]
        assert await getattr(session, method)(*arguments) == await getattr(theirs, method)(
            *arguments
        )
    assert await session.get_items() == await theirs.get_items()
    assert await session.get_items(-1) == []


async def test_each_item_goes_to_exactly_one_of_several_pops(location, session, app):
    items = [it for n in range(4) for it in (said(f"m{n}"), *thought_call_and_output(f"c{n}"))]
    await session.add_items(items)
    rivals = [LonglogSession("s1", location, app=app) for _ in range(3)]

    async def drain(rival):
        async with rival.store:
            return [item async for item in _until_none(rival.pop_item)]

    popped = [item for some in await asyncio.gather(*map(drain, rivals)) for item in some]
    assert sorted(popped, key=json.dumps) == sorted(items, key=json.dumps)


async def _until_none(pop):
    while item := await pop():
        yield item


async def test_a_session_that_another_object_cleared_is_made_again(store, session, app):
    await session.add_items([said("old")])
    other = LonglogSession("s1", store, app=app)
    await other.clear_session()
    await other.add_items([said("theirs")])
    await session.add_items([said("ours")])
    assert await other.get_items() == [said("theirs"), said("ours")]


async def test_a_cancelled_write_is_finished(scratch):
    adding = asyncio.create_task(scratch.add_items([said("hello")]))
    await asyncio.sleep(0)
    adding.cancel()
    with pytest.raises(asyncio.CancelledError):
        await adding
    assert await scratch.get_items() == [said("hello")]


async def test_a_write_whose_outcome_is_unknown_is_stored_once(scratch, monkeypatch):
    await scratch.add_items([said("first")])
    start, lost = _adapter.start, [errors.OutcomeUnknownError()]

    async def losing_one_answer(call):
        result = await start(call)
        if lost:
            raise lost.pop()
        return result

    monkeypatch.setattr(_adapter, "start", losing_one_answer)
    await scratch.add_items([said("second")])
    assert (lost, await scratch.get_items()) == ([], [said("first"), said("second")])


async def test_the_log_pairs_calls_and_can_be_searched(scratch):
    await Runner.run(assistant(look), "t1: look", session=scratch)
    log = await scratch.store.session(*scratch.key)
    events = [(it.author, len(it.calls), len(it.results)) async for it in log.events()]
    assert events == [("user", 0, 0), ("assistant", 1, 0), ("look", 0, 1), ("assistant", 0, 0)]
    assert [hit.seq for hit in await log.search("stock", tool="look")] == [3]


@pytest.mark.parametrize("kind", ["function_call", "shell_call", "computer_call"])
@pytest.mark.parametrize("seq", [2, 3], ids=["call", "output"])
async def test_a_redacted_history_is_still_one_that_the_api_accepts(scratch, kind, seq):
    await scratch.add_items([said("hello"), *thought_call_and_output("c1", kind)])
    await (await scratch.store.session(*scratch.key)).redact(1, seq)
    items = await scratch.get_items()
    check_pairs(items)
    assert items[0] == said("[redacted]")
    assert ("in stock" in json.dumps(items)) == (seq == 2 and kind != "computer_call")


async def test_events_of_other_origins_are_read_as_items_or_passed_over(scratch):
    log = await scratch.store.create_session(*scratch.key)
    await log.append(Event(state_delta={"seen": False}))
    assert await scratch.pop_item() is None
    await scratch.add_items([said("first")])
    await log.append(Event("agent", "second"), Event(state_delta={"seen": True}))
    assert await scratch.get_items(2) == [said("first"), said("second", "assistant")]
    assert await scratch.pop_item() == said("second", "assistant")


async def test_the_sdks_own_compaction_replaces_the_history_in_one_commit(scratch, monkeypatch):
    class Client:
        class responses:  # noqa: N801
            @staticmethod
            async def compact(**_):
                return type("Compacted", (), {"output": [said("in short")], "usage": None})

    await scratch.add_items([said("a"), said("b", "assistant")])
    monkeypatch.setattr(scratch, "clear_session", None)
    wrapper = OpenAIResponsesCompactionSession(
        "s1", scratch, client=Client(), compaction_mode="input"
    )
    await wrapper.run_compaction({"force": True})
    assert await scratch.get_items() == [said("in short")]


async def test_a_programs_output_stays_behind_the_calls_that_it_made(scratch):
    program = {"type": "program", "id": "p", "call_id": "p1"}
    done = {"type": "program_output", "id": "o", "call_id": "p1"}
    items = [said("go"), program, *thought_call_and_output("c1"), *thought_call_and_output("c2")]
    for more in ([done], [said("thanks")]):
        await scratch.clear_session()
        await scratch.add_items(items := items + more)
        prompt = await (await scratch.store.session(*scratch.key)).prompt()
        assert _items.input_of(prompt.items) == items
