"""What each adapter of a release stored is read whole today, and its runs go on."""

import gzip
import json
import subprocess
import tarfile
from pathlib import Path

import pytest
from google.genai import types
from langgraph.types import Command

import graphs
import released
import scripted
import servers
from answers import as_far_as
from longlog import Store, adk, aio, openai_agents
from released import Bank

FIXTURES = Path(__file__).parents[2] / "tests/fixtures"
CUT_SHORT = ["raised", "killed"]
PLAIN = ["directory", "backup", "postgres"]
CONTAINERS = [f"format-{number}/{it}" for number in (2, 3) for it in PLAIN]
CONTAINERS += [f"format-3/encrypted-{it}" for it in PLAIN]


def unpacked(name):
    return gzip.decompress((FIXTURES / f"{name}.gz").read_bytes())


def longlog(location, *arguments):
    subprocess.run([servers.BINARY, "--store", location, *arguments], check=True)


# Once every container is read alike, the runs need not go on in each.
@pytest.fixture(params=[*CONTAINERS[:4], CONTAINERS[-1]])
def container(request):
    return request.param


@pytest.fixture
def seen(container):
    return json.loads(unpacked(Path(container).with_name("seen.json")))


@pytest.fixture
def location(request, container, directory, tmp_path, app, monkeypatch):
    if "encrypted" in container:
        monkeypatch.setenv("LONGLOG_ENCRYPTION_KEY", released.KEY)
    if container.endswith("postgres"):
        url = request.getfixturevalue("postgres")
        tables = unpacked(f"{container}.sql").replace(b" released", f" {app}".encode())
        psql = ["psql", "--quiet", "--set=ON_ERROR_STOP=1", url]
        subprocess.run(psql, input=tables, check=True, stdout=subprocess.DEVNULL)
        return f"{url}?schema={app}"
    if container.endswith("backup"):
        (tmp_path / "backup").write_bytes(unpacked(container))
        longlog(directory, "restore", tmp_path / "backup")
    else:
        with tarfile.open(FIXTURES / f"{container}.tar.gz") as archive:
            archive.extractall(directory, filter="data")
    return directory


@pytest.fixture
def store(location):
    with Store.from_env(location) as store:
        yield store
    longlog(location, "verify")


@pytest.mark.parametrize("container", CONTAINERS)
async def test_all_is_read_as_the_release_read_it(store, seen):
    assert as_far_as(seen["native"], released.read_natively(store)) == seen["native"]
    assert released.search(store) == seen["found"]
    adapters = await released.read_through_adapters(store)
    assert as_far_as(seen["adapters"], adapters) == seen["adapters"]
    if then := seen.get("remembered"):
        assert as_far_as(then, released.read_remembered(store)) == then


@pytest.mark.parametrize("container", [CONTAINERS[3], CONTAINERS[-1]])
def test_stored_summaries_and_vectors_still_serve(store, location):
    released.remember(store, "Hello again")
    thread = store.session("langgraph", "ada", "remembered")
    [answer] = thread.conversation(1).messages
    assert released.SUMMARY in str(thread.sent(answer.seq)["messages"][0])
    with Store.from_env(location, embedder="local") as embedding:
        [hit, *_] = embedding.session("native", "ada", "embedded").search("password for a door")
        assert (hit.snippet, hit.by_meaning) == (released.FACT, True)


def assert_only_the_charge_ran_again(bank, seen, name):
    """It has the idempotency key that the release gave it."""
    assert bank.runs == seen["runs"][name][1:]


async def test_adks_runs_go_on(store, seen):
    waiting = {it.session.id: it for it in store.invocations(scripted.APP, unfinished=True)}
    for id in CUT_SHORT:
        chat = released.adk_chat(store, bank := Bank(), recall=True)
        assert [each async for each in adk.resume(chat.runner, waiting[id])]
        assert_only_the_charge_ran_again(bank, seen, f"adk/{id}")

    chat = released.adk_chat(store, bank := Bank(), recall=True)
    session = await chat.service.get_session(**scripted.WHERE | {"session_id": "waiting"})
    calls = [call for event in session.events for call in event.get_function_calls()]
    await chat.say(scripted.answer(calls[-1], confirmed=True), session_id="waiting")
    assert [tool for tool, _ in bank.runs] == ["refund"]

    for id in ("long", "fork", "drop-in"):
        events = await chat.say("search_history query=gate", session_id=id)
        assert released.FACT in scripted.said(events)[-1]
    assert scripted.said(await chat.say(types.UserContent("Hi"), session_id="lean")) == ["echo Hi"]
    assert released.SUMMARY in chat.app.root_agent.model.prompt[0]
    await chat.runner.close()


async def test_the_openai_sdks_runs_go_on(store, seen):
    for id in CUT_SHORT:
        session = openai_agents.LonglogSession(id, store)
        result = await openai_agents.resume(released.openai_agent(bank := Bank()), session=session)
        assert result.final_output == "did look, did charge"
        assert_only_the_charge_ran_again(bank, seen, f"openai-agents/{id}")

    session = openai_agents.LonglogSession("waiting", store)
    agent = released.openai_agent(bank := Bank())
    waiting = (await openai_agents.resume(agent, session=session)).interruptions
    await openai_agents.resume(agent, session=session, approve=[it.call_id for it in waiting])
    assert [tool for tool, _ in bank.runs] == ["refund"]

    for id in ("long", "fork", "drop-in"):
        session = openai_agents.LonglogSession(id, store)
        result = await openai_agents.run(agent, "t2: search_history=gate", session=session)
        assert released.FACT in result.final_output
        await session.close()


@pytest.mark.parametrize("shape", released.SHAPES)
async def test_a_chats_turns_go_on(location, seen, shape):
    async with aio.Store.from_env(location) as store:
        for id in [*CUT_SHORT, "waiting"]:
            chat, bank = await released.open_chat(store, shape, id), Bank()
            assert await released.take_turn(chat, shape, bank, "t1", "Order it", approved=True)
            if id == "waiting":
                assert [tool for tool, _ in bank.runs] == ["refund"]
            else:
                assert_only_the_charge_ran_again(bank, seen, f"chat-{shape}/{id}")
        chat = await released.open_chat(store, shape, "long")
        assert await released.take_turn(chat, shape, Bank(), "later", "Hello", ["look"])


def test_langgraphs_threads_go_on(store):
    def last_said(thread, given):
        state = released.graph(store, thread).invoke(given, graphs.on(thread))
        return state["messages"][-1].content

    assert [last_said(thread, None) for thread in CUT_SHORT] == ["So: ORDER"] * 2
    assert last_said("waiting", Command(resume="please")) == "So: yes please"
    for thread in ("long", "fork", "delta", "encrypted"):
        assert last_said(thread, graphs.ask("more")) == "So: MORE"
        state = released.graph(store, thread).get_state(graphs.on(thread))
        assert state.values["messages"][0].content == released.FACT
