"""`LongHorizonPlugin`. test_differential.py checks that whole apps survive its pruning."""

import asyncio
import itertools
import json
import re
from datetime import timedelta

import pytest
from google.adk.apps.app import EventsCompactionConfig
from google.adk.apps.base_events_summarizer import BaseEventsSummarizer
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.errors import InvocationNotFoundError
from google.adk.models import LlmResponse
from google.adk.platform import time as adk_time
from google.adk.sessions import BaseSessionService
from google.genai import types
from google.genai.types import FinishReason

from longlog import Store, errors
from longlog.adk import LongHorizonPlugin, ResumePlugin, app_from_env
from scripted import (
    APP,
    SESSION,
    USER,
    WHERE,
    Chat,
    Model,
    assistant,
    event,
    message,
    obey,
    parts,
    said,
    summarizing_model,
    texts,
)


def horizon(service, *tools, model=None, summarizer=None, **settings):
    model, summarizer = model or Model(), summarizer or summarizing_model()
    # A turn then ends with its summary, so a test need not wait for one.
    plugin = LongHorizonPlugin(summarizer, **{"background": False} | settings)
    chat = Chat(service, assistant(model, *tools), plugin)
    chat.model, chat.summarizer = model, summarizer
    return chat


def log(service):
    return service.store.session(APP, USER, SESSION)


def ranges(service):
    return [(each.first_seq, each.last_seq) for each in log(service).context().summaries]


def summarized(summarizer):
    return "\n".join(texts(c for request in summarizer.requests for c in request["contents"]))


async def test_the_defaults_are_eight_invocations_two_events_of_overlap_and_twenty_kept(service):
    chat = horizon(service)
    await chat.chatter(7)
    assert ranges(service) == []
    await chat.chatter(17)
    assert ranges(service) == [(1, 12), (13, 44), (45, 76)]
    second = texts(chat.summarizer.requests[1]["contents"])[0].split("\n\n")[-1].splitlines()
    assert len(second[1:-1]) == 2 + 32
    await chat.say("hello")
    assert [re.sub(r" \[(on|from) 2.*\]", " [DAYS]", it) for it in chat.model.prompt[:3]] == [
        f"[Summary of positions {first} to {last}] [DAYS]\nsummary {number}"
        for number, (first, last) in enumerate(ranges(service), 1)
    ]
    assert len(chat.model.requests[-1]["contents"]) == 3 + 20 + 1


async def test_neither_the_session_nor_the_prompt_grows_with_age(service):
    chat = horizon(service, compaction_interval=2, event_retention_size=2, max_summaries=2)
    sizes = []
    for turn in range(24):
        await chat.say(f"hello {turn}")
        sizes.append((len((await chat.session()).events), len(chat.model.prompt)))
    assert sizes[4:8] == sizes[20:]
    assert "model: summary 1\nmodel: summary 2\n" in summarized(chat.summarizer)


async def test_the_agents_own_model_summarizes_by_the_environments_settings(service, monkeypatch):
    monkeypatch.setenv("COMPACTION_INTERVAL", "2")
    monkeypatch.setenv("COMPACTION_RETENTION", "1")
    chat = Chat(service, assistant(Model()), LongHorizonPlugin())
    for text in "ab":
        await chat.say(text)
    await chat.runner.close()
    [summary] = log(service).context().summaries
    assert summary.last_seq == 3
    assert summary.text.startswith("echo You keep the memory")


async def test_a_restart_causes_no_new_summary(service, reopen):
    chat = horizon(service, compaction_interval=3, event_retention_size=2)
    await chat.chatter(3)
    before = await chat.session()
    chat.use(await reopen())
    assert await chat.session() == before
    await chat.chatter(1)
    assert len(chat.summarizer.requests) == 1


CLOCKS = {
    "frozen": lambda: itertools.repeat(1000.0),
    "in pairs": lambda: (1000.0 + n // 2 for n in itertools.count()),
    "backwards": lambda: itertools.count(1e9, -7),
    "two hosts": lambda: (1e9 + n + 600 * (n // 11 % 2) for n in itertools.count()),
}


@pytest.mark.parametrize("clock", CLOCKS)
async def test_the_prompt_has_each_retained_event_once_and_in_order_under_any_clock(service, clock):
    adk_time.set_time_provider(CLOCKS[clock]().__next__)
    chat = horizon(
        service, compaction_interval=2, event_retention_size=3, context_filter_keep=0, recall=False
    )
    everything = []
    for turn in range(9):
        summaries = log(service).context().summaries if turn else []
        covered = summaries[-1].last_seq if summaries else 0
        await chat.say(f"hello {turn}")
        everything += [f"hello {turn}", f"echo hello {turn}"]
        assert chat.model.prompt == [each.text for each in summaries] + everything[covered:-1]
    assert covered == 13


async def test_an_event_that_shares_the_last_covered_timestamp_stays_in_the_prompt(
    service, session, directory
):
    times = [1, 2, 3, 4, 5, 5, 7, 8, 9, 10]
    history = [event(f"e{n}", timestamp=t, author="assistant") for n, t in enumerate(times, 1)]
    await service.append_events(session, history)
    with Store(directory, compaction_interval=1, event_retention_size=5) as store:
        store.session(APP, USER, SESSION).compact(lambda _: "one to five")
    chat = horizon(service, preset="lean")
    await chat.say("hello")
    assert chat.model.prompt == ["one to five", "e6", "e7", "e8", "e9", "e10", "hello"]
    assert [each.timestamp for each in (await chat.session()).events[-7:-2]] == times[5:]


async def test_the_token_threshold_compacts_inside_one_invocation(service):
    def read(page: str) -> dict:
        """Reads a page."""
        return {"page": int(page), "text": "x" * 2000}

    def script(request):
        reply = parts(request.contents)[-1].function_response
        page = reply.response["page"] + 1 if reply else 1
        call = types.Part.from_function_call(name="read", args={"page": str(page)})
        return call if page <= 12 else types.Part(text="done")

    model = Model(script=script)
    chat = horizon(service, read, model=model, token_threshold=2000, event_retention_size=2)
    assert said(await chat.say("read it all")) == ["done"]
    assert model.prompt[0].endswith("\nsummary 1")
    results = [sum(bool(p.function_response) for p in parts(r["contents"])) for r in model.requests]
    assert (len(results), max(results)) == (13, 3)


class Broken(BaseEventsSummarizer):
    def __init__(self, fault):
        self.fault = fault

    async def maybe_summarize_events(self, *, events):
        if self.fault == "raises":
            raise ConnectionError
        if self.fault == "hangs":
            await asyncio.Event().wait()
        if self.fault is None:
            return await LlmEventSummarizer(summarizing_model()).maybe_summarize_events(
                events=events
            )
        return None


@pytest.mark.parametrize("fault", ["raises", "hangs", "declines"])
async def test_a_failing_summarizer_fails_no_turn_and_loses_nothing(service, fault, caplog):
    summarizer = Broken(fault)
    timeout = timedelta(milliseconds=10) if fault == "hangs" else timedelta(minutes=1)
    chat = horizon(
        service,
        summarizer=summarizer,
        summary_timeout=timeout,
        token_threshold=1,
        event_retention_size=2,
    )
    await chat.chatter(2)
    assert (ranges(service), len((await chat.session()).events)) == ([], 8)
    assert "was not compacted" in caplog.text
    summarizer.fault = None
    await chat.chatter(1)
    assert ranges(service) or fault == "hangs"


async def test_together_with_adks_own_compaction_it_is_an_error(service):
    config = EventsCompactionConfig(compaction_interval=8, overlap_size=2)
    chat = Chat(service, assistant(Model()), LongHorizonPlugin(), events_compaction_config=config)
    with pytest.raises(RuntimeError, match="must not also have an events_compaction_config"):
        await chat.say("hello")
    assert (await chat.session()).events == []
    with pytest.raises(errors.InvalidError, match="events_compaction_config"):
        app_from_env(APP, assistant(Model()), events_compaction_config=config)


async def test_the_filter_trims_the_prompt_but_not_the_summaries_or_the_session(service):
    chat = horizon(
        service, compaction_interval=4, event_retention_size=6, context_filter_keep=2, preset="lean"
    )
    for text in "abcdef":
        await chat.say(text)
    summary, bridge, *newest = chat.model.prompt
    assert (summary, newest) == ("summary 1", ["e", "echo e", "f"])
    assert "user: b" in bridge
    assert "echo d" in bridge
    assert said((await chat.session()).events)[-10:-8] == ["b", "echo b"]


@pytest.mark.parametrize("counts_tokens", [True, False])
async def test_usage_is_in_the_state_after_each_model_call(
    service, counts_tokens, tmp_path, monkeypatch, caplog
):
    (windows := tmp_path / "windows.json").write_text(json.dumps({"scripted": 10_000}))
    monkeypatch.setenv("CONTEXT_WINDOW_CONFIG", str(windows))
    monkeypatch.setenv("CONTEXT_WINDOW_WARN_PCT", "1")
    chat = horizon(service, model=Model(model="vendor/scripted", counts_tokens=counts_tokens))
    await chat.chatter(2)
    counts = [
        e.actions.state_delta["context_window"]["tokens"]
        for e in chat.events
        if e.content.role == "model"
    ]
    assert len(counts) == 4
    assert counts == sorted(set(counts))
    assert (await chat.session()).state["context_window"] == {
        "tokens": counts[-1],
        "estimated": not counts_tokens,
        "model": "vendor/scripted",
        "window": 10_000,
        "percent": counts[-1] / 100,
    }
    assert caplog.text.count("filling the model's window") == 1


async def test_rewound_and_isolated_events_reach_no_summary(service):
    def book(request):
        if parts(request.contents)[-1].text == "isolated words":
            return types.Part.from_function_call(name="finish_task", args={"result": "booked"})
        return obey(request)

    booker = assistant(Model(script=book), name="booker", mode="task", description="Books.")
    summarizer = summarizing_model()
    plugin = LongHorizonPlugin(
        summarizer, compaction_interval=4, event_retention_size=2, background=False
    )
    chat = Chat(service, assistant(Model(), sub_agents=[booker]), plugin)
    await chat.rewind((await chat.say("undone words"))[0].invocation_id)
    assert (await chat.session()).events == []
    for text in ("booker request=tickets", "isolated words", *"abcdef"):
        await chat.say(text)
    assert "booked" in summarized(summarizer)
    assert "words" not in summarized(summarizer)


@pytest.mark.parametrize("keep_history", [False, True])
async def test_a_rewind_to_a_covered_invocation_fails_and_changes_nothing(service, keep_history):
    chat = horizon(
        service, compaction_interval=5, event_retention_size=5, keep_history=keep_history
    )
    turns = [
        "hello",
        "save name=old text=1",
        "hello",
        "save name=plan text=2",
        "save name=plan text=3",
    ]
    gone, pinned, _, parted, whole = [(await chat.say(text))[0].invocation_id for text in turns]
    assert ranges(service) == [(1, 11)]
    before = await chat.session()
    refusals = {
        gone: InvocationNotFoundError,
        pinned: errors.PrunedError,
        parted: errors.PrunedError,
    }
    for target, refusal in refusals.items():
        with pytest.raises(refusal, match=target):
            await chat.rewind(target)
        assert await chat.session() == before
        assert await chat.artifacts.list_versions(**WHERE, filename="plan") == [0, 1]

    await chat.rewind(whole)
    assert (await chat.session()).state["plan"] == await chat.artifact("plan") == "2"
    assert (await chat.session()).state["old"] == await chat.artifact("old") == "1"
    assert (log(service).info().pruned_events == 0) == keep_history


async def test_a_session_that_adk_compacted_can_move_to_the_long_horizon(service):
    adks = LlmEventSummarizer(Model(script=lambda _: types.Part(text="by ADK")))
    config = EventsCompactionConfig(summarizer=adks, compaction_interval=2, overlap_size=0)
    before = Chat(service, assistant(Model()), events_compaction_config=config)
    for text in "abcd":
        await before.say(text)
    chat = horizon(service, compaction_interval=2, event_retention_size=5, recall=False)
    await chat.say("e")
    assert chat.model.prompt == ["by ADK", "by ADK", "e"]
    await chat.say("f")
    assert chat.model.prompt == ["summary 1", "d", "echo d", "e", "echo e", "f"]


async def test_in_an_app_that_cannot_resume_a_failed_turn_pins_nothing(service):
    def broken() -> dict:
        """Fails."""
        raise ConnectionError

    chat = horizon(
        service,
        broken,
        compaction_interval=3,
        event_retention_size=2,
        overlap_size=0,
        preset="lean",
    )
    with pytest.raises(ConnectionError):
        await chat.say("broken")
    await chat.chatter(2)
    assert "broken" not in repr((await chat.session()).events)


class Wrapper(BaseSessionService):
    def __init__(self, inner):
        self.create_session, self.get_session = inner.create_session, inner.get_session
        self.append_event = inner.append_event

    create_session = get_session = list_sessions = delete_session = None


@pytest.mark.parametrize("resumability", ["true", "no"])
async def test_one_helper_builds_the_app_from_the_environment(reopen, monkeypatch, resumability):
    monkeypatch.setenv("RESUMABILITY", resumability)
    monkeypatch.setenv("COMPACTION_INTERVAL", "2")
    monkeypatch.setenv("COMPACTION_RETENTION", "4")
    service, is_on = await reopen(), resumability == "true"
    chat = Chat(Wrapper(service), app=app_from_env(APP, assistant(Model())))
    await chat.chatter(2)
    await chat.runner.close()
    assert chat.app.resumability_config.is_resumable == is_on
    assert any(isinstance(plugin, ResumePlugin) for plugin in chat.app.plugins) == is_on
    assert (len(ranges(service)), len(list(service.store.invocations()))) == (1, 2 * is_on)


class CutOff(Model):
    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=message("The us"), finish_reason=FinishReason.MAX_TOKENS)


async def test_a_summary_that_was_cut_off_replaces_nothing(service, caplog):
    plugin = LongHorizonPlugin(
        CutOff(), compaction_interval=1, event_retention_size=2, background=False
    )
    await Chat(service, assistant(Model()), plugin).chatter(3)
    assert (ranges(service), "MAX_TOKENS" in caplog.text) == ([], True)


async def test_a_later_worker_does_not_end_a_kept_history(service):
    settings = {"compaction_interval": 1, "event_retention_size": 2}
    await horizon(service, **settings).chatter(3)
    await horizon(service, preset="lean", **settings).chatter(3)
    assert ranges(service)
    assert log(service).info().pruned_events == 0
