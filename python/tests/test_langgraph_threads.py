"""Whose a thread is, and how another saver's threads move in."""

import contextlib
import time
import uuid

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from graphs import DeltaState, State, ask, chat, nested, on, talk, travel
from longlog import Store, errors
from longlog.langgraph import LonglogSaver, _moving


def said(graph, thread):
    return [it.content for it in graph.get_state(on(thread)).values.get("messages", [])]


def test_a_thread_is_its_first_users_and_is_found_by_its_id_alone(location, app):
    with Store(location) as store:
        for thread, user in [("a", "ada"), ("b", "bob"), ("c", None), ("d", 7)]:
            chat(LonglogSaver(store, app=app)).invoke(ask(thread), on(thread, user_id=user))
        for thread, more in [("a", {}), ("b", {"user_id": "ada"}), ("c", {"user_id": "ada"})]:
            graph = chat(saver := LonglogSaver(store, app=app))
            assert len(graph.invoke(ask("again"), on(thread, **more))["messages"]) == 8
        saver.copy_thread("a", "a2")
        with pytest.raises(errors.SessionExistsError):
            saver.copy_thread("a", "b")

        owners = {it.key.id: it.key.user for it in store.sessions(app)}
        assert owners == {"a": "ada", "a2": "ada", "b": "bob", "c": "default", "d": "7"}
        assert {it.config["configurable"]["thread_id"] for it in saver.list(None)} == set(owners)
        assert said(chat(LonglogSaver(store, app=app)), "a2") == said(graph, "a")

        store.erase_user(app, "ada")
        LonglogSaver(store, app=app).delete_thread("d")
        assert [thread for thread in sorted(owners) if said(graph, thread)] == ["b", "c"]


def test_a_saver_for_one_user_has_no_others_thread(directory):
    with Store(directory) as store:
        chat(LonglogSaver(store)).invoke(ask("hello"), on("t", user_id="ada"))
        adas, bobs = (chat(LonglogSaver(store, user=user)) for user in ("ada", "bob"))
        assert (len(said(adas, "t")), said(bobs, "t")) == (4, [])


@pytest.fixture(params=["sqlite", "postgres"])
def stock(request, tmp_path):
    if request.param == "sqlite":
        with SqliteSaver.from_conn_string(str(tmp_path / "stock.db")) as saver:
            yield saver
        return
    server, name = request.getfixturevalue("postgres"), f"d{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    with PostgresSaver.from_conn_string(server.removesuffix("postgres") + name) as saver:
        saver.setup()
        yield saver


def history(graph, thread):
    return [
        (it.values, it.next, it.interrupts, it.metadata, it.parent_config)
        for it in graph.get_state_history(on(thread))
    ]


def unfinished(store):
    return sorted((it.session.id, it.status) for it in store.invocations(unfinished=True))


@pytest.mark.parametrize("state", [State, DeltaState])
def test_threads_move_in_as_they_stand_and_go_on(stock, directory, state, monkeypatch):
    monkeypatch.setattr(_moving, "_PAGE", 7)
    for graph, given, config in travel(stock, state):
        graph.invoke(given, config)
    chat(stock, state).invoke(ask("hello"), on("adas", user_id="ada"))
    nested(stock, state).invoke(ask("may I"), on("waits"))
    graphs = {"t": chat, "adas": chat, "waits": nested}

    with Store(directory) as store:
        ours, progress = LonglogSaver(store), []
        count = ours.import_from(stock, lambda *done: progress.append(done))
        assert (count, progress[-1]) == (len(list(stock.list(None))), (3, 3))
        for thread, build in graphs.items():
            moved = build(LonglogSaver(store), state)
            assert history(moved, thread) == history(build(stock, state), thread)
        assert unfinished(store) == [("waits", "paused")]
        assert [it.key.id for it in store.sessions("langgraph", "ada")] == ["adas"]

        for answer in ("yes", "please"):
            values = nested(ours, state).invoke(Command(resume=answer), on("waits"))
        assert (values["messages"][-1].content, unfinished(store)) == ("So: yes please", [])
        assert chat(ours, state).invoke(ask("more"), on("t"))["messages"][-1].content == "So: MORE"


def test_an_import_that_stopped_anywhere_or_fell_behind_catches_up(stock, directory):
    class Stopping(LonglogSaver):
        """Each import stores one thing more, and then stops as a kill between commits would."""

        def put(self, *arguments):
            super().put(*arguments)
            raise InterruptedError

        def put_writes(self, *arguments):
            super().put_writes(*arguments)
            raise InterruptedError

    def catch_up():
        while True:
            with contextlib.suppress(InterruptedError):
                return Stopping(store).import_from(stock, lambda *_: None)

    with Store(directory) as store:
        for given in (ask("may I"), Command(resume="yes"), Command(resume="please")):
            chat(stock).invoke(given, on("t"))
            catch_up()
            assert history(chat(LonglogSaver(store)), "t") == history(chat(stock), "t")
        assert unfinished(store) == []


def test_an_import_catches_up_with_each_answer_to_one_node(stock, directory):
    def form(values):
        return {"notes": [interrupt(it) for it in ("name", "city", "amount")]}

    graph = StateGraph(State).add_node(form).add_edge(START, "form")
    with LonglogSaver(directory) as ours:
        for given in ({"notes": []}, Command(resume="Ada"), Command(resume="Paris")):
            graph.compile(stock).invoke(given, on("t"))
            ours.import_from(stock)
        assert graph.compile(ours).invoke(Command(resume=9), on("t"))["notes"] == [
            "Ada",
            "Paris",
            9,
        ]


def test_a_message_keeps_its_time_through_an_import_and_a_prune(stock, directory):
    chat(stock).invoke(ask("hello"), on("t"))
    ended = time.time()
    with Store(directory) as store:
        LonglogSaver(store).import_from(stock)
        LonglogSaver(store).prune(["t"])
        messages = store.session("langgraph", "default", "t").conversation().messages
    assert [it.timestamp < ended for it in messages] == [True] * 3


def test_a_message_of_an_imported_thread_is_stored_once(stock, directory):
    for graph, given, config in talk(stock, State):
        graph.invoke(given, config)
    with Store(directory) as store:
        LonglogSaver(store).import_from(stock)
        log = store.session("langgraph", "default", "t")
        assert sum(b"So: QUESTION 3" in event.payload for event in log.events()) == 1
