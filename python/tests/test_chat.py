"""An agent's loop with no framework: its messages, its tools, its memory, and its crashes."""

import asyncio
import itertools
import json
import re

import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion

import chat_worker
import kills
from longlog import Call, Event, aio, errors

SHAPES = ["openai", "anthropic"]


@pytest.fixture
async def log():
    async with aio.Store("memory:", preset="remember", background=False) as store:
        yield await store.create_session("app", "ada")


def response(shape, text, *calls):
    """As the provider's own client returns it. Each call is an id, a tool and its arguments."""
    if shape == "anthropic":
        uses = [{"type": "tool_use", "id": id, "name": to, "input": it} for id, to, it in calls]
        usage = {"input_tokens": 5, "cache_read_input_tokens": 2, "output_tokens": 3}
        fields = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": usage}
        return Message.model_validate(
            {**fields, "content": [{"type": "text", "text": text}, *uses]}
        )
    uses = [
        {"id": id, "type": "function", "function": {"name": to, "arguments": json.dumps(it)}}
        for id, to, it in calls
    ]
    message = {"role": "assistant", "content": text, "tool_calls": uses}
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    fields = {"id": "m", "object": "chat.completion", "created": 0, "model": "m", "usage": usage}
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    return ChatCompletion.model_validate({**fields, "choices": [choice]})


def exchange(shape, asked, said, calls, results):
    """A request, a message with calls of `add`, and their results, as the provider takes them."""
    if shape == "anthropic":
        uses = [{"type": "tool_use", "id": id, "name": "add", "input": it} for id, it in calls]
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": it} for id, it in results]
        return [
            {"role": "user", "content": asked},
            {"role": "assistant", "content": [{"type": "text", "text": said}, *uses]},
            {"role": "user", "content": blocks},
        ]
    uses = [
        {"id": id, "type": "function", "function": {"name": "add", "arguments": compact(it)}}
        for id, it in calls
    ]
    return [
        {"role": "user", "content": asked},
        {"role": "assistant", "content": said, "tool_calls": uses},
        *({"role": "tool", "tool_call_id": id, "content": it} for id, it in results),
    ]


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def same(messages, expected):
    """But for the spaces in arguments."""
    return json.dumps(messages, sort_keys=True).replace(" ", "") == json.dumps(
        expected, sort_keys=True
    ).replace(" ", "")


async def add_twice(log, shape):
    async with aio.Chat(log, shape).turn("t1", "Add") as turn:
        await turn.add(response(shape, "Adding", ("c1", "add", {"n": 1}), ("c2", "add", {"n": 2})))
        for call in turn.calls:
            await turn.run(call, {"add": lambda n: n + 1})


async def say(chat, id, text):
    async with chat.turn(id, text) as turn:
        await turn.add({"role": "assistant", "content": "ok"})


@pytest.mark.parametrize(("written", "read"), list(itertools.product(SHAPES, SHAPES)))
async def test_a_conversation_is_read_in_either_shape(log, written, read):
    await add_twice(log, written)
    calls, results = [("c1", {"n": 1}), ("c2", {"n": 2})], [("c1", "2"), ("c2", "3")]
    assert same(
        await aio.Chat(log, read).messages(), exchange(read, "Add", "Adding", calls, results)
    )
    events = [each async for each in log.events()]
    assert [each.author for each in events] == ["user", "assistant", "add", "add"]
    assert (events[1].usage.input_tokens, events[1].usage.output_tokens) == (7, 3)


@pytest.mark.parametrize("shape", SHAPES)
async def test_redacted_messages_still_pair_each_call_with_its_result(log, shape):
    await add_twice(log, shape)
    await log.redact(1, 2, 3)
    calls, results = [("c1", {}), ("c2", {})], [("c1", "[redacted]"), ("c2", "3")]
    expected = exchange(shape, "[redacted]", "[redacted]", calls, results)
    assert await aio.Chat(log, shape).messages() == expected


@pytest.mark.parametrize("shape", SHAPES)
async def test_plain_events_are_messages_and_an_open_call_gets_a_stand_in(log, shape):
    await log.append(Event("user", "Add"), Event("agent", {"plan": 1}, calls=[Call("c1", "add")]))
    results = [("c1", (await log.prompt()).items[-1].text)]
    expected = exchange(shape, "Add", '{"plan":1}', [("c1", {})], results)
    assert await aio.Chat(log, shape).messages() == expected


async def test_anthropics_own_blocks_come_back_untouched_with_results_first(log):
    thought = {"type": "thinking", "thinking": "hm", "signature": "s"}
    uses = [{"type": "tool_use", "id": id, "name": "add", "input": {}} for id in ("c1", "c2")]
    results = [{"type": "tool_result", "tool_use_id": it["id"], "is_error": True} for it in uses]
    words = {"type": "text", "text": "Go on"}
    async with aio.Chat(log, "anthropic").turn("t1", "Add") as turn:
        await turn.add({"role": "assistant", "content": [thought, *uses]})
        await turn.add({"role": "user", "content": [words, *results]})
        assert turn.calls == []
        await turn.add({"role": "assistant", "content": []})
        assert turn.reply == ""
        contents = [each["content"] for each in await turn.messages()]
    assert contents == ["Add", [thought, *uses], [*results, words]]


async def test_a_models_mistakes_are_answered_and_a_callers_are_refused(log):
    bad = response("openai", "", ("c1", "nope", {}), ("c2", "add", {"m": 1}), ("c3", "add", {}))
    bad.choices[0].message.tool_calls[2].function.arguments = '{"n": '
    async with aio.Chat(log, "openai").turn("t1", "Add") as turn:
        with pytest.raises(errors.InvalidError, match="no message"):
            await turn.add({"content": "without a role"})
        await turn.add(bad)
        for call in turn.calls:
            await turn.run(call, {"add": lambda n: pytest.fail("it ran")})
        told = [json.loads(each["content"])["error"] for each in (await turn.messages())[2:]]
    assert ["no tool" in told[0], "'n'" in told[1], "JSON object" in told[2]] == [True] * 3


async def test_a_turn_without_a_message_is_never_begun(log):
    with pytest.raises(errors.InvocationNotFoundError):
        await aio.Chat(log, "openai").turn("mistyped").__aenter__()


async def test_a_result_that_has_no_utf8_is_stored_all_the_same(log):
    async with aio.Chat(log, "openai").turn("t1", "List") as turn:
        await turn.add(response("openai", "", ("c1", "ls", {})))
        await turn.run(turn.calls[0], {"ls": lambda: "caf\udce9.txt"})
        assert (await turn.messages())[-1]["content"] == "caf?.txt"


async def test_a_paused_call_waits_and_is_not_run_once_its_arguments_are_redacted(log):
    chat = aio.Chat(log, "openai")
    async with chat.turn("t1", "Add") as turn:
        await turn.add(response("openai", "", ("c1", "add", {"n": 1})))
        await turn.pause("approval")
    await say(chat, "t2", "Meanwhile")
    await log.redact(2)
    async with chat.turn("t1", "Add") as turn:
        [call] = turn.calls
        await turn.run(call, {"add": lambda n=0: pytest.fail("it ran")})
        assert "were redacted" in (await turn.messages())[-1]["content"]


@pytest.mark.parametrize("shape", SHAPES)
async def test_a_fact_that_only_a_summary_covers_is_recalled(location, app, shape):
    settings = {"background": False, "compaction_interval": 3, "event_retention_size": 2}
    async with aio.Store(location, preset="remember", **settings) as store:
        log = await store.create_session(app, "ada")
        chat = aio.Chat(log, shape, summarizer=lambda plan: "small talk")
        for n, text in enumerate(["The gate code is 4711", "Hello", "Again"]):
            await say(chat, f"t{n}", text)
        before = json.dumps(await chat.messages())
        assert "4711" not in before
        assert re.search(r"\[Summary of positions 1 to 4\] \[(on|from) 2.*?\]\\nsmall talk", before)
        assert "search_history" in json.dumps(chat.recall_tools[0])
        async with chat.turn("ask", "Which code?") as turn:
            await turn.add(response(shape, "", ("c1", "search_history", {"query": "gate code"})))
            await turn.run(turn.calls[0], {})
            assert "4711" in json.dumps((await turn.messages())[-1])
        assert (await log.redact(1)).events == [1, 9]


async def test_no_turn_waits_for_a_summary_but_closing_does(directory):
    asked, may_answer = asyncio.Event(), asyncio.Event()

    async def summarize(plan):
        asked.set()
        await may_answer.wait()
        return "so far"

    async with aio.Store(directory, preset="remember", event_retention_size=2) as store:
        log = await store.create_session("app", "ada", "s1")
        for n in range(9):
            await say(aio.Chat(log, "openai", summarizer=summarize), f"t{n}", "Hello")
        await asked.wait()
        assert (await log.info()).covered_seq == 0
        may_answer.set()
    async with aio.Store(directory) as store:
        assert (await (await store.session("app", "ada", "s1")).info()).covered_seq > 0


async def test_one_long_turn_is_compacted_on_its_way_and_keeps_its_request():
    store = aio.Store("memory:", token_threshold=1000, event_retention_size=2)
    chat = aio.Chat(await store.create_session("app", "ada"), "openai", summarizer=lambda _: "s")
    async with chat.turn("t1", "Read all the pages") as turn:
        for n in range(12):
            message = response("openai", "", (f"c{n}", "read", {})).choices[0].message
            await turn.add(message)
            await turn.run(turn.calls[0], {"read": lambda: "word " * 200})
            sent = await turn.messages()
            assert len(json.dumps(sent)) < 6000
    assert {"role": "user", "content": "Read all the pages"} in sent


async def test_the_examples_loop_survives_a_kill_at_every_point(location, app, tmp_path):
    repeats = []
    with kills.Deaths("chat_worker.py") as deaths:
        for moment in itertools.count(1):
            own, effects = f"{app}-{moment}", tmp_path / f"effects-{moment}"
            if not deaths.kills(moment, location, own, effects):
                break
            kills.expire_leases(location, own)
            assert await chat_worker.work(location, own, effects) == "did pay and did ship"

            runs = effects.read_text().splitlines()
            assert [each.split()[0] for each in sorted(set(runs))] == ["pay", "ship"]
            repeats.append(len(runs) - 2)
            async with aio.Store(location) as store:
                log = await store.session(own, "ada", "chat-1")
                authors = [each.author async for each in log.events()]
                assert authors == ["user", "assistant", "do", "do", "assistant"]
                assert (await log.replay("t1")).invocation.status == "completed"
    # Only a tool that was killed before its result was stored ran again.
    assert repeats == [0, 0, 0, 1, 0, 1, 0, 0, 0, 0]
