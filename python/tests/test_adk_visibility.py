"""What ADK keeps from an agent stays hidden from it: in summaries, the bridge and the tools."""

import re

import pytest
from google.adk.agents import LlmAgent, ParallelAgent, RunConfig, SequentialAgent
from google.adk.models import LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin
from google.adk.sessions import InMemorySessionService
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.tools.agent_tool import AgentTool
from google.genai import types

from longlog import Store
from longlog.adk import LongHorizonPlugin, LonglogSessionService
from scripted import APP, SESSION, USER, Chat, Model, message, parts, texts

SECRET = "91000"
TOLD = f"My salary is {SECRET}."
RETOLD = f"They earn {SECRET}."
RECALL = {"search_history", "read_history"}


def spelled_out(contents):
    """`repr` would abridge what is nested."""
    return " ".join(content.model_dump_json(exclude_none=True) for content in contents)


def sent(requests):
    return spelled_out(content for request in requests for content in request["contents"])


def faithful():
    """A summarizer that tells the secret in its own words whenever it is given it."""

    def script(request):
        has_secret = SECRET in spelled_out(request.contents)
        return types.Part(text=RETOLD if has_secret else "They look for a flat.")

    return Model(script=script)


def curious():
    """A model that searches and then reads the whole log in each turn, if it has the tools."""

    def script(request):
        reply = parts(request.contents)[-1].function_response if request.contents else None
        if not request.tools_dict.keys() >= RECALL or (reply and reply.name == "read_history"):
            return types.Part(text="Done.")
        if reply and reply.name == "search_history":
            whole = {"first_seq": 1, "last_seq": 20}
            return types.Part.from_function_call(name="read_history", args=whole)
        return types.Part.from_function_call(name="search_history", args={"query": "salary"})

    return Model(script=script)


def saying(text):
    return Model(script=lambda _: types.Part(text=text))


def once(text):
    model = Model()
    model.script = lambda _: types.Part(text=text if len(model.requests) == 1 else "Fine.")
    return model


def without_the_secret(callback_context, llm_request):
    llm_request.contents = [
        each for each in llm_request.contents if TOLD not in spelled_out([each])
    ]


def masking(callback_context, llm_request):
    for part in parts(llm_request.contents):
        part.text = part.text and re.sub(r"salary is \d+", "salary is private", part.text)


def only_the_newest(callback_context, llm_request):
    del llm_request.contents[:-1]


class Filtering(BasePlugin):
    async def before_model_callback(self, *, callback_context, llm_request):
        without_the_secret(callback_context, llm_request)


def alone(**fields):
    return lambda model: (LlmAgent(name="broker", model=model, **fields), [], {})


def with_plugin(make):
    return lambda model: (LlmAgent(name="broker", model=model), [make()], {})


def loading_the_newest(model):
    config = RunConfig(get_session_config=GetSessionConfig(num_recent_events=2))
    return LlmAgent(name="broker", model=model), [], {"run_config": config}


def beside_a_sibling(model):
    agents = [LlmAgent(name="clerk", model=once(TOLD)), LlmAgent(name="broker", model=model)]
    return ParallelAgent(name="both", sub_agents=agents), [], {}


def after_one_that_recalls(model):
    """The clerk may see the secret, and what it recalls must not reach the broker's request."""
    broker = LlmAgent(name="broker", model=model, include_contents="none")
    return (
        SequentialAgent(name="both", sub_agents=[LlmAgent(name="clerk", model=curious()), broker]),
        [],
        {},
    )


def as_a_tool(model):
    def script(request):
        if parts(request.contents)[-1].function_response:
            return types.Part(text="Done.")
        return types.Part.from_function_call(name="broker", args={"request": "Find a flat."})

    tool = AgentTool(LlmAgent(name="broker", model=model))
    return LlmAgent(name="clerk", model=Model(script=script), tools=[tool]), [], {}


WAYS = {
    "include_contents": alone(include_contents="none"),
    "a callback that drops": alone(before_model_callback=without_the_secret),
    "a callback that masks": alone(before_model_callback=masking),
    "a callback that cuts": alone(before_model_callback=only_the_newest),
    "a plugin": with_plugin(lambda: Filtering("filtering")),
    "ContextFilterPlugin": with_plugin(lambda: ContextFilterPlugin(num_invocations_to_keep=1)),
    "get_session_config": loading_the_newest,
    "a branch": beside_a_sibling,
    "another's recall": after_one_that_recalls,
    "AgentTool": as_a_tool,
}


async def later_requests(way, service, *ours):
    """What the broker's model is sent once ADK has begun to keep the secret from it."""
    model = curious()
    root, plugins, how = way(model)
    chat = Chat(service, root, *plugins, *ours)
    await chat.say("Hello." if way is beside_a_sibling else TOLD, **how)
    await chat.say("Go on.", **how)
    model.requests.clear()
    for turn in range(20):
        await chat.say(f"Find flat {turn}.", **how)
    await chat.runner.close()
    assert model.requests
    return model.requests


def log_of(service):
    return service.store.session(APP, USER, SESSION)


@pytest.mark.parametrize("preset", [{}, {"preset": "lean"}], ids=["default", "lean"])
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
async def test_what_adk_hides_from_an_agent_stays_hidden(service, way, preset):
    assert SECRET not in sent(await later_requests(way, InMemorySessionService()))
    requests = await later_requests(way, service, LongHorizonPlugin(faithful(), **preset))
    assert SECRET in str(log_of(service).context().summaries)
    assert SECRET not in sent(requests)


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
async def test_what_is_hidden_in_one_session_is_not_recalled_in_the_next(service, way):
    model = curious()
    root, plugins, how = way(model)
    chat = Chat(service, root, *plugins, LongHorizonPlugin(recall_across_sessions=True))
    for text in ("Hello." if way is beside_a_sibling else TOLD, "Go on."):
        await chat.say(text, **how)
    model.requests.clear()
    await chat.say("Find a flat.", session_id="next", **how)
    assert model.requests
    assert SECRET not in sent(model.requests)


@pytest.mark.parametrize("callback", [None, lambda callback_context, llm_request: None])
@pytest.mark.parametrize("is_on", [False, True])
async def test_what_nothing_hides_is_recalled_in_the_next_session(reopen, callback, is_on):
    service, model = await reopen(recall_across_sessions=not is_on), curious()
    agent = LlmAgent(name="broker", model=model, before_model_callback=callback)
    chat = Chat(service, agent, LongHorizonPlugin(recall_across_sessions=is_on))
    await chat.say(TOLD)
    await chat.say("Find a flat.", session_id="next")
    assert (SECRET in sent(model.requests[-1:])) == is_on


async def test_an_agent_from_which_nothing_is_hidden_gets_summaries_and_recall(service):
    last = (await later_requests(alone(), service, LongHorizonPlugin(faithful())))[-1]
    assert RETOLD in "".join(texts(last["contents"]))
    assert SECRET in str(parts(last["contents"])[-1].function_response.response)


async def test_a_callback_that_only_adds_costs_the_agent_nothing(service):
    def add(callback_context, llm_request):
        llm_request.contents.insert(0, message("Today is a Monday."))
        llm_request.append_instructions(["Be brief."])

    way = alone(before_model_callback=add)
    last = (await later_requests(way, service, LongHorizonPlugin(faithful())))[-1]
    shown = texts(last["contents"])
    assert shown[0] == "Today is a Monday."
    assert RETOLD in "".join(shown)
    assert set(last["tools"]) >= RECALL


async def test_a_filter_that_is_added_later_also_hides_what_is_already_summarized(service):
    await later_requests(alone(), service, LongHorizonPlugin(faithful()))
    model = curious()
    agent = LlmAgent(name="broker", model=model, before_model_callback=without_the_secret)
    chat = Chat(service, agent, LongHorizonPlugin(faithful()))
    for _ in range(2):
        await chat.say("Find another.")
    assert model.requests
    assert SECRET not in sent(model.requests)


async def test_a_filter_that_copies_the_request_does_not_pass_the_summaries_on(service):
    def mask_for_guests(callback_context, llm_request):
        llm_request.contents = [each.model_copy(deep=True) for each in llm_request.contents]
        if "I am a guest." in texts(llm_request.contents):
            for part in parts(llm_request.contents):
                part.text = part.text and part.text.replace("They", "Someone")

    model = saying("Fine.")
    agent = LlmAgent(name="broker", model=model, before_model_callback=mask_for_guests)
    chat = Chat(service, agent, LongHorizonPlugin(faithful(), background=False))
    for text in [TOLD, *"abcdefghijklmnopqrstuvwx"]:
        await chat.say(text)
    assert SECRET in sent(model.requests[-1:])
    await chat.say("I am a guest.")
    assert SECRET not in sent(model.requests[-1:])
    assert model.prompt[-1] == "I am a guest."


@pytest.mark.parametrize(
    "way",
    [
        with_plugin(lambda: ContextFilterPlugin(num_invocations_to_keep=15)),
        alone(before_model_callback=masking),
    ],
    ids=["ContextFilterPlugin", "a callback"],
)
async def test_an_agent_behind_a_filter_gets_all_that_the_filter_allows(service, way):
    adks = await later_requests(way, InMemorySessionService())
    plugin = LongHorizonPlugin(faithful(), event_retention_size=2, background=False)
    assert sent(await later_requests(way, service, plugin)) == sent(adks)


async def test_a_callback_that_cuts_only_a_long_history_is_found_out(service):
    def the_last_forty(callback_context, llm_request):
        del llm_request.contents[:-40]

    model = saying("Fine.")
    agent = LlmAgent(name="broker", model=model, before_model_callback=the_last_forty)
    chat = Chat(service, agent, LongHorizonPlugin(faithful(), background=False))
    for text in [TOLD, *map(str, range(42))]:
        await chat.say(text)
    assert (SECRET in sent(model.requests[-1:]), model.requests[-1]["tools"]) == (False, [])


async def test_an_agents_own_model_is_not_asked_to_summarize_what_is_masked_for_it(service):
    way = alone(before_model_callback=masking)
    assert SECRET not in sent(await later_requests(way, service, LongHorizonPlugin()))


async def test_an_agent_cannot_call_the_tools_that_it_was_not_given(service):
    await later_requests(alone(), service, LongHorizonPlugin(faithful()))
    call = types.Part.from_function_call(name="search_history", args={"query": "salary"})
    model = Model()
    model.script = lambda _: call if len(model.requests) == 1 else types.Part(text="Done.")
    agent = LlmAgent(name="broker", model=model, include_contents="none")
    chat = Chat(service, agent, LongHorizonPlugin(faithful()))
    await chat.say("Find another.")
    assert len(model.requests) == 2
    assert SECRET not in sent(model.requests)


async def test_a_callback_that_answers_for_the_model_still_does(service):
    def answer(callback_context, llm_request):
        return LlmResponse(content=message("From the cache.", role="model"))

    model = saying("From the model.")
    agent = LlmAgent(name="broker", model=model, before_model_callback=answer)
    [event] = await Chat(service, agent, LongHorizonPlugin(faithful())).say("Hello.")
    assert (texts([event.content]), model.requests) == (["From the cache."], [])


@pytest.mark.parametrize(
    ("of_store", "of_plugin", "is_kept"),
    [
        ({}, {}, True),
        ({"preset": "remember"}, {}, True),
        ({"preset": "lean"}, {}, False),
        ({}, {"preset": "lean"}, False),
        ({"preset": "lean"}, {"preset": "remember"}, True),
        ({"keep_history": False}, {"compaction_interval": 3}, False),
    ],
)
async def test_the_plugin_takes_from_its_store_what_it_is_not_given(
    directory, of_store, of_plugin, is_kept
):
    with Store(directory, **of_store) as store:
        service = LonglogSessionService(store)
        agent = LlmAgent(name="broker", model=saying("Fine."))
        chat = Chat(service, agent, LongHorizonPlugin(faithful(), **of_plugin))
        for turn in range(30):
            await chat.say(f"Turn {turn}")
        await chat.runner.close()
        assert log_of(service).info().covered_seq > 0
        assert (len(list(log_of(service).events())) == 60) == is_kept
