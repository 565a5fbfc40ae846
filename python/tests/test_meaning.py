"""Search by meaning with the real model and with a function, and the MCP server."""

import http.server
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import mcp
import pytest

import servers
from longlog import Event, Store, errors

PARAPHRASES = {
    "Peanuts make my throat swell.": "food allergies",
    "I drive an old Volvo.": "Which car does she own?",
    "My daughter turns six on Friday.": "child's birthday",
    "The deploy failed because the disk was full.": "storage ran out during a release",
    "We adopted a tabby kitten.": "pets",
}


def tell(store, app, texts, id="chat", user="ada"):
    session = store.create_session(app, user, id)
    session.append(*(Event("user", text) for text in texts))
    session.reindex()
    return session


def python(script, *arguments, **variables):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_the_local_model_finds_paraphrases_on_every_store(location, app):
    with Store(location, embedder="local") as store:
        session = tell(store, app, PARAPHRASES)
        for text, query in PARAPHRASES.items():
            hit = session.search(query)[0]
            assert (hit.snippet, hit.by_meaning) == (text, True)
            assert session.search(query, words_only=True) == []
        assert store.search_all("food allergies", app=app)[0].user == "ada"


def test_a_directory_with_the_models_files_serves_without_a_network(tmp_path):
    with Store("memory:", embedder="local") as store:
        tell(store, "app", ["Fetch the model."])
    home = os.environ.get("HF_HOME", "~/.cache/huggingface")
    hub = Path(os.environ.get("HF_HUB_CACHE", f"{home}/hub")).expanduser()
    [files] = hub.glob("models--Xenova--all-MiniLM-L6-v2/snapshots/751bff*")
    script = """if True:
        import sys
        from longlog import Event, Store
        session = Store("memory:", embedder=sys.argv[1]).create_session("a", "u")
        session.append(Event("user", "I drive a Volvo."), Event("user", "I love pizza."))
        session.reindex()
        print(session.search("food")[0].seq)
    """
    assert python(script, files, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)).stdout == "2\n"


def test_a_child_of_fork_embeds_as_its_parent_does():
    script = """if True:
        import os
        from longlog import Event, Store

        def search():
            session = Store("memory:", embedder="local").create_session("a", "u")
            session.append(Event("user", "I drive a Volvo."), Event("user", "I love pizza."))
            session.reindex()
            print(session.search("food")[0].seq, flush=True)

        search()
        if not os.fork():
            search()
            os._exit(0)
        os.wait()
    """
    assert python(script).stdout == "2\n2\n"


def by_length(texts):
    return ([1, len(text) / 10] for text in texts)


def test_what_a_kill_left_unembedded_is_embedded_by_the_next_process(directory):
    script = """if True:
        import os, signal, sys, time
        from longlog import Event, Store
        die = lambda texts: os.kill(os.getpid(), signal.SIGKILL)
        store = Store(sys.argv[1], embedder=die, embedder_model="length")
        store.create_session("a", "u", "s").append(Event("user", "Hello"))
        time.sleep(60)
    """
    assert python(script, directory).returncode == -signal.SIGKILL
    with Store(directory, embedder=by_length, embedder_model="length") as store:
        assert store.stats().unembedded_events == 1
        assert store.search("a", "u", "hello")[0].seq == 1
    with Store(directory) as store:
        assert (store.stats().embedded_events, store.stats().unembedded_events) == (1, 0)


def test_a_function_that_raises_leaves_words_working_with_a_warning(directory, caplog):
    with Store(directory, embedder=by_length, embedder_model="length") as store:
        tell(store, "app", ["A walrus."])
    with Store(directory, embedder=lambda texts: 1 / 0, embedder_model="length") as store:
        assert len(store.search("app", "ada", "walrus")) == 1
    assert "division by zero" in caplog.text


def test_an_embedder_that_cannot_work_is_refused_when_the_store_opens():
    async def awaited(texts): ...

    for settings, error, cause in [
        ({"embedder": by_length}, TypeError, "needs embedder_model"),
        ({"embedder": awaited, "embedder_model": "m"}, TypeError, "cannot be async"),
        ({"embedder": "all-MiniLM"}, errors.InvalidError, "local, a URL, or a directory"),
    ]:
        with pytest.raises(error, match=cause):
            Store("memory:", **settings)


def test_the_environments_key_is_not_sent_to_another_embedder(monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            keys.append(self.headers["authorization"])
            self.send_error(401)

    keys, server = [], http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("LONGLOG_EMBEDDER_KEY", "sk-for-another")
    url = f"http://127.0.0.1:{server.server_port}/v1"
    store = Store.from_env("memory:", embedder=url, embedder_model="small")
    with store, pytest.raises(errors.UnavailableError):
        tell(store, "app", ["Hello"])
    server.shutdown()
    assert set(keys) == {None}


def test_the_example_recalls_its_first_turn_in_a_later_session():
    example = Path(__file__).parents[1] / "examples/remembering.py"
    said = python(example.read_text()).stdout
    assert said.endswith("in spring-trip, you said: Peanuts make my throat swell.\n")


@pytest.mark.parametrize("only", [[], ["cars"]], ids=["a user", "a session"])
async def test_an_mcp_client_searches_and_reads_one_users_sessions(directory, only):
    with Store(directory, embedder="local") as store:
        tell(store, "shop", ["Peanuts make my throat swell."], id="meals")
        tell(store, "shop", ["I drive an old Volvo."], id="cars")
        tell(store, "shop", ["Shellfish gives me a rash."], id="secret", user="bob")
    with Store(directory, recall=False) as store:
        tell(store, "shop", ["I have food allergies."], id="hidden")
    variables = os.environ | {"LONGLOG_STORE": str(directory), "LONGLOG_EMBEDDER": "local"}
    server = mcp.StdioServerParameters(
        command=str(servers.BINARY), args=["mcp", "shop", "ada", *only], env=variables
    )
    async with mcp.Client(server) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return None if result.is_error else json.loads(result.content[0].text)

        tools = (await client.list_tools()).tools
        assert {it.name: it.annotations.read_only_hint for it in tools} == {
            "search_history": True,
            "read_history": True,
        }
        hits = (await call("search_history", query="food allergies"))["hits"]
        assert [it.get("session") for it in hits] == ([None] if only else ["meals", "cars"])
        ids = ("cars", "meals", "secret", "hidden")
        read = [await call("read_history", first_seq=1, last_seq=1, session=id) for id in ids]
        assert [bool(it) for it in read] == [True, not only, False, False]
        assert read[0]["events"][0]["text"] == "I drive an old Volvo."
