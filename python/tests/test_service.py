"""ADK's contract for a session service."""

import asyncio
import contextlib
import datetime
import functools
import gc
import json
import os
import threading
import time

import pytest
from google.adk.errors import StaleSessionError
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event, EventActions
from google.adk.events.event_actions import EventCompaction
from google.adk.sessions import InMemorySessionService, Session
from google.adk.sessions._buffered_session_service import BufferedSessionService
from google.adk.sessions.base_session_service import GetSessionConfig
from google.genai import types

import longlog
from full_event import full_event
from longlog import errors
from longlog.adk import LonglogSessionService
from scripted import APP, SESSION, USER, WHERE, Chat, Model, assistant, event, message, said


def result(response):
    part = types.Part.from_function_response(name="tool", response=response)
    return Event(author="user", content=types.Content(role="user", parts=[part]))


async def test_state_has_adks_scopes(service):
    state = {"own": 1, "user:name": "Ada", "app:motd": "hi", "temp:x": 1}
    made = await service.create_session(**WHERE, state=state)
    assert made.state == {"own": 1, "user:name": "Ada", "app:motd": "hi"}
    with pytest.raises(AlreadyExistsError):
        await service.create_session(**WHERE, state={"app:motd": "refused"})
    other = await service.create_session(app_name=APP, user_id="bob")
    assert (len(other.id), other.state) == (36, {"app:motd": "hi"})

    await service.append_event(other, event(delta={"app:motd": "new"}))
    await service.append_event(made, event("not made stale by another session"))
    for _ in range(2):
        await service.delete_session(**WHERE)
    assert await service.get_session(**WHERE) is None
    assert await service.get_user_state(app_name=APP, user_id=USER) == {"name": "Ada"}


async def test_a_delta_replaces_top_level_keys_and_null_is_a_value(service, reopen):
    session = await service.create_session(**WHERE, state={"p": {"a": 1, "b": 2}, "k": 1})
    appended = event(delta={"p": {"a": 9}, "k": None, "temp:t": 1})
    assert await service.append_event(session, appended) is appended
    lasting = {"p": {"a": 9}, "k": None}
    assert (session.state, appended.actions.state_delta) == (lasting | {"temp:t": 1}, lasting)

    service = await reopen()
    stored = await service.get_session(**WHERE)
    assert stored.state == stored.events[0].actions.state_delta == lasting
    assert service.store.session(APP, USER, SESSION).state_at(1) == lasting


async def test_an_event_with_every_field_comes_back_equal(service, session, reopen):
    assert session == await service.get_session(**WHERE)
    await service.append_event(session, full_event())
    assert await (await reopen()).get_session(**WHERE) == session


@pytest.mark.parametrize(
    ("recent", "after", "wanted"),
    [(2, None, "45"), (None, 3, "345"), (0, None, ""), (9, None, "12345"), (1, 3, "5"), (0, 3, "")],
)
async def test_filters_agree_with_adks_own_service(service, recent, after, wanted):
    config = GetSessionConfig(num_recent_events=recent, after_timestamp=after)
    for each in (service, InMemorySessionService()):
        session = await each.create_session(**WHERE)
        await each.append_events(
            session, [event(f"{t}", {"t": t}, timestamp=t) for t in range(1, 6)]
        )
        found = await each.get_session(**WHERE, config=config)
        assert ("".join(said(found.events)), found.state) == (wanted, {"t": 5})


async def test_events_keep_their_order_whatever_their_timestamps(service, session):
    for text, timestamp in zip("abcd", [5, 5, 9, 1], strict=True):
        await service.append_event(session, event(text, timestamp=timestamp))
    stored = await service.get_session(**WHERE)
    assert ("".join(said(stored.events)), stored.last_update_time) == ("abcd", 1)


async def test_a_listing_is_ordered_by_time_and_has_state_but_no_events(service):
    for user, id, timestamp in [("bob", "b", 1), ("ada", "c", 2), ("ada", "a", 2)]:
        session = await service.create_session(app_name=APP, user_id=user, session_id=id)
        await service.append_event(
            session, event(delta={"id": id, "app:n": 1}, timestamp=timestamp)
        )
    listed = (await service.list_sessions(app_name=APP)).sessions
    assert [(s.state, s.events) for s in listed] == [({"id": id, "app:n": 1}, []) for id in "bac"]
    assert len((await service.list_sessions(app_name=APP, user_id="bob")).sessions) == 1
    loaded = await service.get_session(app_name=APP, user_id="bob", session_id="b")
    assert listed[0] == loaded.model_copy(update={"events": []})


async def test_a_listing_of_several_pages_misses_no_session_that_is_being_written():
    service = LonglogSessionService("memory:")
    logs = [service.store.create_session(APP, USER) for _ in range(1500)]
    listed = threading.Event()

    def write():
        for log in logs[:400]:
            if not listed.is_set():
                log.append(longlog.Event("user"))

    writing = asyncio.create_task(asyncio.to_thread(write))
    sessions = (await service.list_sessions(app_name=APP)).sessions
    listed.set()
    await writing
    assert sorted(each.id for each in sessions) == sorted(log.key.id for log in logs)


@pytest.mark.parametrize("rival_time", [1, 2, 3])
async def test_a_stale_writer_is_refused_and_left_untouched(service, session, rival_time):
    await service.append_event(session, event(timestamp=2))
    stale = await service.get_session(**WHERE)
    await service.append_event(session, event(timestamp=rival_time))
    before, refused = stale.model_copy(deep=True), event(delta={"k": 1, "temp:t": 1})
    with pytest.raises(StaleSessionError):
        await service.append_event(stale, refused)
    assert (stale, refused.actions.state_delta) == (before, {"k": 1, "temp:t": 1})


async def test_a_handle_does_not_outlive_its_session(service, session):
    await service.delete_session(**WHERE)
    await service.append_event(session, event(partial=True))
    with pytest.raises(SessionNotFoundError):
        await service.append_event(session, event())
    await service.create_session(**WHERE)
    with pytest.raises(StaleSessionError):
        await service.append_event(session, event())


async def test_a_session_rebuilt_from_json_is_judged_by_time_and_then_by_id(service, session):
    await service.append_event(session, event(timestamp=1))
    current, stale = (Session.model_validate_json(session.model_dump_json()) for _ in range(2))
    current.last_update_time = 0
    await service.append_event(current, event(timestamp=2))
    with pytest.raises(StaleSessionError):
        await service.append_event(stale, event(timestamp=3))


async def test_a_retry_is_stored_once_and_catches_its_caller_up(service, session):
    reply_lost, first = await service.get_session(**WHERE), event("once", {"n": 1})
    for handle in (session, session, reply_lost):
        await service.append_event(handle, first)
    assert session == reply_lost == await service.get_session(**WHERE)
    with pytest.raises(errors.IdReusedError):
        await service.append_event(session, event("other", id=first.id))


async def test_a_retry_does_not_hide_a_rival(service, session):
    reply_lost, first = await service.get_session(**WHERE), event("once")
    await service.append_events(session, [first, event("rival")])
    await service.append_event(reply_lost, first)
    with pytest.raises(StaleSessionError):
        await service.append_event(reply_lost, event("next"))


async def test_a_batch_is_all_or_nothing(service, session):
    batch = [event("a", {"a": 1}), event("streamed", partial=True), event("b")]
    assert await service.append_events(session, batch) == batch
    with pytest.raises(errors.IdReusedError):
        await service.append_events(session, [event("c", {"c": 1}), event("d", id=batch[0].id)])
    stored = await service.get_session(**WHERE)
    assert (said(stored.events), stored.state, stored) == (["a", "b"], {"a": 1}, session)


async def test_tasks_that_share_a_session_object_are_not_rivals(service, session):
    await asyncio.gather(*(service.append_event(session, event(str(n))) for n in range(20)))
    assert said((await service.get_session(**WHERE)).events) == [str(n) for n in range(20)]


async def test_it_works_behind_adks_write_buffer(service):
    chat = Chat(BufferedSessionService(service), assistant(Model()))
    await chat.chatter(3)
    await chat.service.flush()
    assert len((await service.get_session(**WHERE)).events) == 12


async def test_an_id_is_trimmed_unless_it_was_stored_padded(service):
    assert (await service.create_session(**WHERE | {"session_id": " a "})).id == "a"
    service.store.create_session(APP, USER, " b ")
    found = [await service.get_session(**WHERE | {"session_id": id}) for id in (" a ", " b ")]
    assert [each.id for each in found] == ["a", " b "]


async def test_state_is_coerced_as_adks_durable_services_do(service, session):
    delta = {"bytes": b"hi", "date": datetime.date(2020, 1, 2), "nan": float("nan"), "big": 10**400}
    await service.append_event(session, event(delta=delta))
    stored = await service.get_session(**WHERE)
    assert stored.state == {"bytes": "hi", "date": "2020-01-02", "nan": None, "big": 10**400}


DEEP = functools.reduce(lambda inner, _: {"a": inner}, range(210), {})
UNREADABLE = {"deep": DEEP, "long": 10**5000, "surrogate": "a\ud83db"}


@pytest.mark.parametrize("kind", UNREADABLE)
async def test_a_value_that_could_not_be_read_back_is_refused(service, session, kind):
    value = {"app:k": UNREADABLE[kind]}
    for refused in (result(value), event(delta=value), event(timestamp=float("nan"))):
        with pytest.raises(errors.InvalidError, match="cannot be stored"):
            await service.append_event(session, refused)
    with pytest.raises(errors.InvalidError, match="cannot be stored"):
        await service.create_session(app_name=APP, user_id=USER, state=value)
    assert (await service.list_sessions(app_name=APP)).sessions == [session]


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
async def test_at_the_edge_of_what_pydantic_reads_an_accepted_event_is_readable(service, session):
    nested = [
        functools.reduce(lambda inner, _: {"a": inner}, range(n), {}) for n in range(190, 202)
    ]
    events = [result(each) for each in nested] + [result({"n": 10**n}) for n in range(4297, 4302)]
    for field, value in [("author", 5), ("content", {"bad": 1}), ("finish_reason", "STOP")]:
        events.append(event().model_copy(update={field: value}))
    scores = {"grounding_supports": [{"confidence_scores": [float("nan")]}]}
    for each in [*events, event(grounding_metadata=scores)]:
        with contextlib.suppress(errors.InvalidError):
            await service.append_event(session, each)
    assert 0 < len((await service.get_session(**WHERE)).events) == len(session.events) < len(events)


async def test_events_that_adk_did_not_write_are_served(service, session):
    log = service.store.session(APP, USER, SESSION)
    newer = {"id": "e1", "author": "user", "actions": {"future": 1, "stateDelta": {"k": 1}}}
    kind = "application/vnd.google.adk.event+json"
    log.append(longlog.Event("user", json.dumps(newer).encode(), content_type=kind))
    log.append(longlog.Event("user", "typed at the command line"))
    first, second = (await service.get_session(**WHERE)).events
    assert (first.actions.state_delta, said([second])) == ({"k": 1}, ["typed at the command line"])


async def test_a_rewind_by_the_store_is_followed(service, session):
    await service.append_events(session, [event(text, {"last": text}) for text in "abc"])
    await service.get_session(**WHERE)
    service.store.session(APP, USER, SESSION).rewind(before_seq=2)
    for config in (None, GetSessionConfig(num_recent_events=2)):
        stored = await service.get_session(**WHERE, config=config)
        assert (said(stored.events), stored.state) == (["a"], {"last": "a"})
    await service.append_event(stored, event("d"))


async def test_summaries_of_the_store_do_not_change_a_drop_in_session(service):
    chat = Chat(service, assistant(Model()))
    await chat.chatter(8)
    assert service.store.session(APP, USER, SESSION).compact()
    assert len((await chat.session()).events) == 32


def test_one_service_works_from_many_loops_and_leaves_nothing_open_in_them(directory):
    chat = Chat(LonglogSessionService(directory), assistant(Model()))

    def turn():
        list(chat.runner.run(user_id=USER, session_id=SESSION, new_message=message("hi")))
        gc.collect()

    turn()
    descriptors = len(os.listdir("/dev/fd"))
    for _ in range(8):
        turn()
    assert len(asyncio.run(chat.session()).events) == 18
    deadline = time.monotonic() + 60
    while len(os.listdir("/dev/fd")) > descriptors:
        assert time.monotonic() < deadline
        time.sleep(0.01)


async def test_services_on_one_directory_share_it(service, session, directory, monkeypatch):
    monkeypatch.setenv("LONGLOG_STORE", str(directory))
    for uri in (f"longlog://{directory}", "longlog://"):
        other = LonglogSessionService(uri=uri, agents_dir=".")
        await other.append_event(session, event(uri))
        await other.close()
    await service.flush()
    assert len((await service.get_session(**WHERE)).events) == 2


def summary(start, end, **fields):
    content = message("so far", role="model")
    compaction = EventCompaction(
        start_timestamp=start, end_timestamp=end, compacted_content=content
    )
    return Event(author="user", actions=EventActions(compaction=compaction), **fields)


async def shared(service):
    """For each event, whether two readers are given the same object."""
    first, second = [await service.get_session(**WHERE) for _ in range(2)]
    assert first == second
    assert first.events is not second.events
    return [a is b for a, b in zip(first.events, second.events, strict=True)]


class TestCache:
    async def test_only_what_no_prompt_shows_is_shared(self, service, session):
        events = [
            event("covered", timestamp=1),
            event("in another scope", timestamp=2, isolation_scope="task"),
            event("under a summary that not every branch sees", timestamp=4),
            summary(1, 3),
            summary(4, 4, branch="root.a"),
            event("later, but dated earlier", timestamp=2),
        ]
        for each in events:
            await service.append_event(session, each)
            await service.get_session(**WHERE)
        assert await shared(service) == [True, False, False, True, True, False]

    async def test_a_rewound_summary_exposes_its_events_again(self, service, session):
        await service.append_events(
            session, [event(timestamp=1), summary(1, 1, invocation_id="i2")]
        )
        assert await shared(service) == [True, True]
        marker = Event(author="user", actions=EventActions(rewind_before_invocation_id="i2"))
        await service.append_event(session, marker)
        assert await shared(service) == [False, True, True]

    async def test_it_is_bounded(self, reopen):
        service = await reopen(cache_bytes=20_000)
        for id in (SESSION, "other"):
            session = await service.create_session(**WHERE | {"session_id": id})
            await service.append_events(session, [event("x" * 12_000, timestamp=1), summary(1, 1)])
        cached = (await service.get_session(**WHERE)).events[0]
        assert (await service.get_session(**WHERE)).events[0] is cached
        await service.get_session(**WHERE | {"session_id": "other"})
        assert (await service.get_session(**WHERE)).events[0] is not cached

    async def test_it_follows_a_session_that_another_service_made_again(self, service, directory):
        other = LonglogSessionService(directory)
        for words in (["old"], ["new", "newer"]):
            await other.delete_session(**WHERE)
            await other.append_events(await other.create_session(**WHERE), list(map(event, words)))
            assert said((await service.get_session(**WHERE)).events) == words
        await other.close()

    async def test_a_long_read_leaves_the_loop_to_others(self, service, session, monkeypatch):
        await service.append_events(session, [event("x" * 1000) for _ in range(1500)])
        parse, parsed_by_turn = Event.model_validate_json, [0]

        def counting(payload):
            parsed_by_turn[-1] += 1
            return parse(payload)

        monkeypatch.setattr(Event, "model_validate_json", counting)
        reading = asyncio.create_task(service.get_session(**WHERE))
        while not reading.done():
            parsed_by_turn.append(0)
            await asyncio.sleep(0)
        assert reading.result() == session
        assert (sum(parsed_by_turn), max(parsed_by_turn)) == (1500, 100)
