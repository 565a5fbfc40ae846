"""What holds under every adapter, at the defaults. A new adapter needs only a driver."""

import contextlib
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import kills
import scripted
import servers
from drivers import DRIVERS
from longlog import Store

OTHER_ID = "7c1d2e3f-0a1b-4c5d-8e9f-0a1b2c3d4e5f"


@pytest.fixture
def store(directory):
    with Store(directory, share=True) as store:
        yield store


@pytest.fixture(params=DRIVERS)
def agent(request, store):
    return DRIVERS[request.param](store)


def longlog(location, *arguments, input=None):
    command = [servers.BINARY, "--store", location, *arguments]
    return subprocess.run(
        command, input=input, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def tools(agent):
    return [tool for tool, _ in agent.bank.runs]


async def test_a_long_chat_keeps_every_word_findable_and_its_prompt_bounded(agent):
    await agent.say("The gate code is marmalade")
    for number in range(20):
        await agent.say("order" if number % 4 == 0 else f"Small talk {number}")
    if agent.compacts:
        await scripted.until(lambda: agent.is_summarized)
    await agent.say("Goodbye")
    assert ("marmalade" not in agent.sent) == agent.compacts
    assert "Small talk 19" in agent.sent
    assert "marmalade" in agent.log.search("gate code")[0].snippet


async def test_a_conversation_reads_the_same_from_either_end(agent):
    for text in ("hello", "order", "forget me"):
        await agent.say(text)
    agent.log.redact(containing="forget me")
    whole = agent.log.conversation().messages
    assert [it.role for it in whole] == [
        "user",
        "assistant",
        "user",
        *["assistant"] * 3,
        "user",
        "assistant",
    ]
    calls = [(call.tool, call.result) for it in whole for call in it.calls]
    assert [(name, f"did {name}" in result) for name, result in calls] == [
        ("look", True),
        ("charge", True),
    ]
    assert (whole[0].text, "forget me" in str(whole)) == ("hello", False)

    backward, forward = [agent.log.conversation(3)], [agent.log.conversation(3, after=0)]
    while backward[0].has_more:
        backward.insert(0, agent.log.conversation(3, before=backward[0].messages[0].seq))
    while forward[-1].has_more:
        forward.append(agent.log.conversation(3, after=forward[-1].messages[-1].seq))
    for pages in (backward, forward):
        assert (len(pages), [it for page in pages for it in page.messages]) == (3, whole)


@pytest.mark.parametrize("name", DRIVERS)
async def test_what_was_said_is_found_by_its_meaning_until_it_is_redacted(name, directory):
    with Store(directory, embedder="local") as store:
        agent = DRIVERS[name](store)
        for text in ("I drive an old Volvo", "Peanuts make my throat swell", "order"):
            await agent.say(text)
        agent.log.reindex()
        assert "Peanuts" in agent.log.search("food allergies")[0].snippet
        agent.log.redact(containing="Peanuts")
        assert "Peanuts" not in str(agent.log.search("food allergies"))
    longlog(directory, "verify")


@pytest.fixture(scope="module")
def deaths():
    with kills.Deaths("drivers.py") as deaths:
        yield deaths


@pytest.mark.parametrize("name", DRIVERS)
@pytest.mark.parametrize("is_moved", [False, True], ids=["in place", "exported"])
async def test_after_a_kill_in_a_tool_only_that_tool_runs_again_under_its_key(
    name, is_moved, deaths, directory, tmp_path
):
    assert deaths.kills(0, name, directory, tmp_path / "runs")
    if is_moved:
        lines = longlog(directory, "export", DRIVERS[name].app)
        longlog(directory := tmp_path / "there", "import", "-", input=lines)
    with Store(directory) as store:
        agent = DRIVERS[name](store)
        await agent.resume()
        assert agent.bank.runs == json.loads((tmp_path / "runs").read_text())[1:]
        assert (tools(agent), "did look" in agent.sent) == (["charge"], True)
        assert list(store.invocations(unfinished=True)) == []


async def test_a_tool_that_needs_an_approval_runs_only_after_it(agent):
    await agent.say("refund")
    assert tools(agent) == []
    await agent.resume()
    assert (tools(agent), "did refund" in agent.sent) == (["refund"], True)


async def test_a_fork_and_its_parent_go_their_own_ways(agent, store):
    await agent.say("shared")
    await agent.say("order")
    agent.log.fork(OTHER_ID)
    fork = type(agent)(store, id=OTHER_ID)
    for each, text in [(agent, "left"), (fork, "right")] * 2:
        await each.say(text)
    words = ("shared", "did charge", "left", "right")
    assert [word in agent.sent for word in words] == [True, True, True, False]
    assert [word in fork.sent for word in words] == [True, True, False, True]


async def test_what_a_rewind_undid_is_neither_sent_nor_found(agent):
    await agent.say("kept")
    end = agent.log.info().last_seq
    await agent.say("order")
    await agent.say("mistake")
    agent.log.rewind(before_seq=end + 1)
    await agent.say("again")
    assert [word in agent.sent for word in ("kept", "did look", "mistake")] == [True, False, False]
    assert agent.log.search("mistake") == []


async def test_an_exported_session_goes_on_in_another_store_as_it_would_have(
    agent, directory, tmp_path
):
    for text in ("hello", "order", "refund"):
        await agent.say(text)
    lines = longlog(directory, "export", *agent.key, "--format", "log")
    longlog(tmp_path / "there", "import", "-", input=lines)
    with Store(tmp_path / "there") as there:
        moved = type(agent)(there)
        assert list(moved.log.events()) == list(agent.log.events())
        await moved.resume()
    assert tools(moved) == ["refund"]
    assert all(word in moved.sent for word in ("hello", "did charge", "did refund"))


@pytest.mark.parametrize("seed", range(3))
async def test_after_any_redaction_the_secret_is_gone_and_the_framework_goes_on(
    agent, directory, seed
):
    chance = random.Random(seed)
    for text in chance.choices(["order", "hello", "My code is swordfish-7391"], k=4):
        await agent.say(text)
    await agent.say("Remember swordfish-7391")
    for kind in chance.sample(["secret", "digits", "digits", "positions"], k=4):
        log = agent.log
        if kind == "secret":
            log.redact(containing="swordfish")
            assert "swordfish" not in longlog(directory, "export", agent.app)
        elif kind == "digits":
            # These occur by chance, in ids and times.
            stored = b"".join(event.payload for event in log.events()).decode(errors="replace")
            log.redact(containing=chance.choice(re.findall(r"[0-9a-f]{4}", stored) or ["0000"]))
        else:
            log.redact(*chance.sample(range(1, log.info().last_seq + 1), k=5))
        await agent.say("order")
        assert "did charge" in agent.sent
    assert "swordfish" not in agent.sent
    longlog(directory, "verify")


async def test_the_manuals_query_finds_what_was_said_in_an_export(agent, directory, tmp_path):
    await agent.say("Where is my 🎩 hat?")
    await agent.say("order")
    (tmp_path / "shop.jsonl").write_text(longlog(directory, "export", agent.app))
    manual = (Path(__file__).parents[2] / "docs/import.md").read_text()
    query = re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1]
    with contextlib.chdir(tmp_path):
        [(user, session, _, author, says), *_] = duckdb.sql(query).fetchall()
    assert (user, session, author, says) == (*agent.key[1:], "user", "Where is my 🎩 hat?")


def test_a_script_that_ends_after_each_turn_still_gets_its_summaries(directory):
    script = """if True:
        import asyncio, sys
        from longlog import Event, aio

        async def slowly(plan):
            await asyncio.sleep(0.5)
            return "In short."

        async def main():
            store = aio.Store(sys.argv[1], compaction_interval=1, event_retention_size=0)
            session = await store.session("a", "u", "s", create=True)
            async with session.invocation(sys.argv[2], Event("user", "Hi"), summarizer=slowly):
                pass

        asyncio.run(main())
    """
    for turn in "ab":
        subprocess.run([sys.executable, "-c", script, directory, turn], check=True)
    with Store(directory) as store:
        assert store.session("a", "u", "s").info().covered_seq == 2
