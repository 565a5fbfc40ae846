"""Every prompt fits, is accepted and is on record, under each adapter that builds prompts."""

import contextlib
import itertools
import json
import os
import random
import subprocess

import openai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message
from anthropic.types import Message
from langchain_core.messages import AIMessage

import agents
import providers
import scripted
import servers
from clients import CLIENTS, INSTRUCTIONS, CrashError, page
from longlog import Store, aio, openai_agents
from openai_scripted import Streamed, Whole, assistant
from providers import Step

BUDGET = 8000


@pytest.fixture
def provider(monkeypatch):
    with providers.Provider() as provider:
        provider.window = BUDGET * 5 // 4
        monkeypatch.setenv("GOOGLE_API_KEY", "-")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "-")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        yield provider


@pytest.fixture
def store(directory):
    with Store(directory, share=True, max_prompt_tokens=BUDGET) as store:
        yield store


@pytest.fixture(params=CLIENTS)
def client(request, store, provider):
    return CLIENTS[request.param](store, provider)


def fetching(size, *names):
    return Step([("fetch", {"name": name, "size": size}) for name in names])


def records(client):
    found = (client.log.sent(event.seq) for event in client.log.events())
    return [each for each in found if each]


def assert_all_is_on_record(client):
    sent, received = records(client), [*map(client.messages_of, client.provider.accepted)]
    assert len(sent) == len(received)
    assert received[0] is None or [each["messages"] for each in sent] == received


@pytest.mark.parametrize("can_summarize", [True, False], ids=["summarized", "summarizer down"])
async def test_a_long_turn_of_large_results_fits_and_keeps_its_request(
    client, provider, can_summarize
):
    client.can_summarize = can_summarize
    provider.script += (fetching(4000, f"p{n}") for n in range(45))
    await client.say("Read all. Never touch production.")
    assert provider.refused == []
    requests = [json.dumps(each) for each in provider.accepted]
    assert all("Never touch production" in each for each in requests)
    assert all(page(f"p{n}", 4000) in each for n, each in enumerate(requests[1:]))
    assert ("Pages were fetched" in provider.last) == can_summarize
    seq = next(event.seq for event in client.log.events() if event.results)
    assert any(f"read_history(first_seq={seq}, last_seq={seq})" in each for each in requests)
    assert_all_is_on_record(client)


async def test_what_is_too_large_by_itself_is_shown_in_part_and_stored_whole(client, provider):
    provider.script += [fetching(300_000, "huge"), fetching(9000, *(f"p{n}" for n in range(12)))]
    await client.say(page("book", 200_000))
    assert provider.refused == []
    shown = [["book"], ["book", "huge"], ["book", "p0", "p11"]]
    for body, names in zip(provider.accepted, shown, strict=True):
        assert all(f"<{it}>" in str(body) and f"</{it}>" in str(body) for it in names)
    stored = b"".join(event.payload for event in client.log.events())
    assert page("huge", 300_000).encode() in stored
    assert_all_is_on_record(client)


async def test_at_the_defaults_a_refusal_lowers_the_budget_once_and_no_tool_runs_twice(
    directory, provider, client
):
    with Store(directory.with_name("defaults")) as store:
        client = type(client)(store, provider)
        provider.script += (fetching(6000, f"p{n}") for n in range(10))
        await client.say("Read.")
        assert len(provider.refused) == 1
        provider.script += (fetching(6000, f"p{n}") for n in range(10, 20))
        await client.say("Go on.")
        assert (len(provider.refused), client.runs) == (1, [f"p{n}" for n in range(20)])
        assert_all_is_on_record(client)


async def test_the_models_own_counts_correct_the_estimate(client, provider):
    provider.counts_digits, client.page = True, lambda name, size: "7" * size
    provider.script += (fetching(1000, f"p{n}") for n in range(25))
    await client.say("Count.")
    assert provider.refused == []


async def test_calls_that_share_an_id_each_run_and_get_their_own_result(client, provider):
    provider.reuses_ids = True
    for names in (["a", "b"], ["c"]):
        provider.script += [fetching(0, *names), fetching(0, names[0] * 2)]
        await client.say("Fetch.")
    assert (sorted(client.runs), provider.refused) == (["a", "aa", "b", "c", "cc"], [])
    assert [provider.last.count(f"<{name}>") for name in client.runs] == [1] * 5


async def test_a_call_in_a_response_that_was_cut_off_is_not_run(client, provider):
    provider.script += [Step(fetching(0, "cut").calls, is_cut_off=True)]
    with contextlib.suppress(agents.ModelBehaviorError):
        await client.say("Fetch.")
    await client.say("Hello?")
    assert (client.runs, provider.refused) == ([], [])


async def test_a_blank_message_spoils_no_turn(client, provider):
    for text in ("Hello.", " ", "Are you there?"):
        await client.say(text)
    assert (len(provider.accepted), provider.refused) == (3, [])


async def test_a_call_whose_arguments_do_not_parse_is_sent_with_a_result(store, provider):
    client = CLIENTS["LangChainOpenAi"](store, provider)
    call = {"name": "fetch", "args": '{"na', "id": "c1", "error": None}
    past = [("user", "Go."), AIMessage("", invalid_tool_calls=[call])]
    await client.agent.aupdate_state(client.config, {"messages": past}, as_node="model")
    await client.say("And now?")
    assert (provider.refused, provider.last.count('"c1"')) == ([], 2)


async def test_a_thread_whose_calls_shared_an_id_goes_on_with_another_provider(store, provider):
    client, use = CLIENTS["LangChainClaude"](store, provider), {"id": "c", "name": "fetch"}
    blocks, calls = [use | {"type": "tool_use", "input": {}}], [use | {"args": {}}]
    asking = {"role": "assistant", "content": blocks, "tool_calls": calls}
    past = [("user", "Go."), asking, {"role": "tool", "content": "Found.", "tool_call_id": "c"}] * 2
    await client.agent.aupdate_state(client.config, {"messages": past}, as_node="tools")
    await client.say("And now?")
    assert (provider.refused, provider.last.count("Found.")) == ([], 2)


@pytest.mark.parametrize("name", ["AnthropicChat", "AdkClaude", "LangChainClaude"])
async def test_thinking_is_dropped_after_a_summary_and_kept_between_two(name, store, provider):
    client = CLIENTS[name](store, provider)
    for turn in range(30):
        await client.say(f"Question {turn}")
    kept = [json.dumps(body).count('"signature"') for body in provider.accepted]
    assert provider.refused == []
    assert kept[:8] == list(range(8))
    assert 0 < sum(b != a + 1 for a, b in itertools.pairwise(kept)) <= len(client.summarized)


async def test_records_cost_little_and_hold_the_instructions_and_tools(client, provider, directory):
    for turn in range(30):
        provider.script += [Step(text=page(f"answer{turn}", 400))]
        await client.say(page(f"question{turn}", 100))
    assert_all_is_on_record(client)
    last = records(client)[-1]
    assert INSTRUCTIONS in str(last["system"])
    assert "search_history" in str(last["tools"])
    texts = next(it for it in client.store.stats().records if it.kind == "sent texts")
    # The instructions, the tools, a summary's frame and their index. A thread adds each summary.
    assert texts.count <= 4 + len(list(client.log.events(key_prefix="summary/")))
    seq = max(it.seq for it in client.log.events() if it.usage)
    arguments = ["--store", directory, "--json", "sent", *client.key, str(seq)]
    printed = subprocess.run([servers.BINARY, *arguments], capture_output=True, check=True)
    assert json.loads(printed.stdout) == last


@pytest.mark.parametrize("seed", range(1, int(os.environ.get("PROMPT_SEEDS", "1")) + 1))
async def test_no_prompt_is_refused_whatever_befalls_a_session(client, provider, seed, directory):
    chance, names = random.Random(seed), (f"p{n}" for n in itertools.count())
    provider.reuses_ids = seed % 2 == 1

    def steps():
        sizes = chance.choices([10, 2000, 9000, 60_000], k=chance.randrange(4))
        return [fetching(it, *itertools.islice(names, chance.choice([1, 1, 4]))) for it in sizes]

    def redact():
        log = client.log
        log.redact(chance.randint(1, log.info().last_seq))

    for turn in range(24):
        end = client.log.info().last_seq if turn else 0
        fate = chance.choice(["none", "approval", "crash", "rewind", "redaction", "fork"])
        provider.script += steps()
        if fate == "approval":
            provider.script += [Step([("refund", {})]), *steps()]
        elif fate == "crash":
            client.crashes_in = next(names)
            provider.script += [fetching(10, client.crashes_in), *steps()]
        with contextlib.suppress(CrashError):
            await client.say(chance.choice([" ", "Go on.", page(f"q{turn}", 50_000)]))
        if fate in ("approval", "crash"):
            await client.resume()
        elif fate == "rewind" and turn:
            client.log.rewind(before_seq=end + 1)
        elif fate == "redaction":
            redact()
        elif fate == "fork":
            client.key = client.log.fork(f"fork{turn}").key
        assert (provider.refused, len(provider.script)) == ([], 0)
    assert len(set(client.runs) - {"refund"}) == len([it for it in client.runs if it != "refund"])
    assert records(client)
    subprocess.run([servers.BINARY, "--store", directory, "verify"], check=True)


async def test_a_redaction_reaches_what_was_sent(client, provider, directory):
    await client.say("My code is swordfish.")
    provider.script += [fetching(60_000, "swordfish"), fetching(9000, "next")]
    await client.say("Look it up.")
    await client.say("Thanks.")
    client.log.redact(containing="swordfish")
    assert "swordfish" not in str(records(client))
    assert "Look it up." in str(records(client)[-1]["messages"])
    await client.say("Go on.")
    assert provider.refused == []


async def test_a_system_item_outlives_compaction(store, provider):
    client, rule = CLIENTS["OpenAiAgents"](store, provider), {"role": "system", "content": "No."}
    await openai_agents.LonglogSession("s1", store).add_items([rule])
    for turn in range(24):
        await client.say(f"Question {turn}")
    assert client.log.info().covered_seq
    assert rule in provider.accepted[-1]["input"]


@pytest.mark.parametrize("way", [Whole, Streamed])
@pytest.mark.parametrize("decision", ["approve", "reject"])
async def test_the_responses_around_an_approval_are_on_record(store, way, decision):
    refund = agents.function_tool(lambda: "done", name_override="refund", needs_approval=True)
    session, clerk = openai_agents.LonglogSession("s1", store), assistant(refund)
    await way.run(clerk, "t1: refund", session=session)
    await way.resume(clerk, session=session, **{decision: ["t1-refund"]})
    log = store.session(*session.key)
    assert [log.sent(seq)["messages"] for seq in (2, 4)] == clerk.model.inputs


async def test_a_streamed_run_is_asked_again_after_a_refusal(store):
    def respond(call):
        sizes.append(len(str(call.input)))
        providers.require(sizes[-1] < 12_000, "prompt is too long")
        return [assistant_message("Read.")]

    sizes, model = [], ScriptedModel([ModelStep.respond(respond)] * 9)
    session = openai_agents.LonglogSession("s1", store)
    agent = agents.Agent("reader", model=model)
    result = await Streamed.run(agent, page("book", 20_000), session=session)
    assert (result.final_output, sizes[0] > 20_000) == ("Read.", True)


async def test_adk_records_a_request_as_its_last_callback_left_it(store, provider):
    def remind(callback_context, llm_request):
        llm_request.contents.append(scripted.message("It is Tuesday."))

    client = CLIENTS["AdkGemini"](store, provider)
    client.chat.app.root_agent.before_model_callback = remind
    await client.say("Hello.")
    assert "Tuesday" in provider.last
    assert_all_is_on_record(client)


async def test_a_paused_response_goes_back_as_its_client_would_send_it(store, provider):
    client = CLIENTS["AnthropicChat"](store, provider)
    use = {"type": "tool_use", "id": "t", "name": "fetch", "input": {}, "toolset_name": "web"}
    cited = {"type": "char_location", "cited_text": "x", "document_title": None}
    text = {"type": "text", "text": "See.", "citations": [cited]}
    hosted = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}

    def response(reason, *content):
        return Message.construct(role="assistant", content=list(content), stop_reason=reason)

    chat = aio.Chat(
        await aio.Store._on(store._connection).session(*client.key, create=True), "anthropic"
    )
    async with chat.turn("t1", "Search.") as turn:
        await turn.add(response("tool_use", text, use))
        await turn.answer(turn.calls[0], "Found.")
        await turn.add(response("pause_turn", hosted))
        providers.check_anthropic(messages := await turn.messages())
        assert turn.reply is None
        assert [it["content"] for it in messages[1::2]] == [[text, use], [hosted]]
    await client.say("Never mind.")
    assert provider.refused == []


@pytest.mark.parametrize("way", [Whole, Streamed])
async def test_a_cut_off_chat_completions_calls_are_not_run_by_the_sdk(store, provider, way):
    client = CLIENTS["OpenAiAgents"](store, provider)
    connection = openai.AsyncOpenAI(base_url=provider.url, api_key="-")
    client.agent.model = agents.OpenAIChatCompletionsModel("m", connection)
    provider.script += [fetching(0, "whole"), Step(fetching(0, "cut").calls, is_cut_off=True)]
    with pytest.raises(agents.ModelBehaviorError, match="length"):
        await way.run(client.agent, "Fetch.", session=openai_agents.LonglogSession("s1", store))
    assert client.runs == ["whole"]


async def test_what_is_redacted_during_a_turn_is_not_stored_again(client, provider):
    def redacting(name, size):
        client.log.redact(containing="swordfish")
        return "Gone."

    await client.say("My code is swordfish.")
    client.page = redacting
    provider.script += [fetching(0, "first")]
    await client.say("Forget it.")
    assert provider.refused == []
    assert "swordfish" not in str(records(client))


async def test_more_calls_than_there_is_room_to_name_are_left_out_together(client, provider):
    provider.script += [fetching(1500, *(f"p{n}" for n in range(150)))]
    await client.say("Fetch all.")
    assert (provider.refused, "left out here" in provider.last) == ([], True)


async def test_the_request_stays_inside_a_handoffs_nested_history(store, provider):
    client = CLIENTS["OpenAiAgents"](store, provider)
    client.agent.handoffs = [client.agent.clone(name="second")]
    client.config.nest_handoff_history = True
    pages = [fetching(12_000, f"p{n}") for n in range(8)]
    provider.script += [*pages[:4], Step([("transfer_to_second", {})]), *pages[4:]]
    await client.say("Never touch production.")
    assert all("Never touch production" in str(body) for body in provider.accepted)
