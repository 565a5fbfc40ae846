"""The programs in `python/examples/recipes`, as their docstrings say to run them."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
from playwright.sync_api import expect, sync_playwright

import graphs
import providers
import servers
from longlog import Event, Store
from longlog.langgraph import LonglogSaver, LonglogStore
from providers import Step

RECIPES = Path(__file__).parents[1] / "examples/recipes"


@contextlib.contextmanager
def uvicorn(recipe, port, folder, workers=1, **variables):
    """Gives the function that kills all of its processes."""
    command = [sys.executable, "-m", "uvicorn", f"{recipe}:app", "--app-dir", RECIPES]
    command += ["--port", str(port), "--workers", str(workers)]
    options = {"cwd": folder, "env": os.environ | variables, "start_new_session": True}
    with servers.listening(command, port, **options) as process:

        def kill():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        try:
            yield kill
        finally:
            kill()


def test_the_service_streams_and_goes_on_with_a_turn_after_a_kill(tmp_path):
    class Fatal(providers.Provider):
        def step_for(self, body):
            if len(self.accepted) == 3:
                kill()
            return super().step_for(body)

        def handle_error(self, *_):
            """The answer to a caller that was killed cannot be sent."""

    def say(turn, text):
        return httpx.put(
            f"http://127.0.0.1:{port}/ada/chat/{turn}", json={"text": text}, timeout=60
        )

    port = servers.free_port()
    with Fatal() as provider:
        search = Step([("search_history", {"query": "gate"})])
        provider.script += [Step(text="Noted."), search, Step(), Step(text="It is 4417.")]
        variables = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "-"}
        with uvicorn("service", port, tmp_path, 2, **variables) as kill:
            assert say(1, "The gate code is 4417.").text == "Noted."
            with contextlib.suppress(httpx.TransportError):
                say(2, "What is it?")
        with uvicorn("service", port, tmp_path, 2, **variables):
            replies = [say(2, "What is it?") for _ in range(2)]
    assert [(it.text, it.headers["transfer-encoding"]) for it in replies] == [
        ("It is 4417.", "chunked")
    ] * 2
    assert (len(provider.accepted), provider.accepted[2] == provider.accepted[3]) == (4, True)


def test_the_page_shows_its_users_chat_as_text(tmp_path, directory):
    with Store(directory) as store:
        said = Event("user", "<b>Hello</b>"), Event("agent", "Hi.")
        store.create_session("shop", "ada", "chat-1").append(*said)
    secret, ports = "s" * 32, [servers.free_port() for _ in range(2)]
    entry = {"name": "users", "jwt_secret": secret, "apps": ["shop"], "access": "read"}
    (tmp_path / "tokens.json").write_text(json.dumps([entry]))
    server, origin = (f"http://127.0.0.1:{port}" for port in ports)
    flags = ["--tokens", tmp_path / "tokens.json", "--allow-origin", origin]
    with (
        servers.listening([*servers.serve_command(directory, ports[0]), *flags], ports[0]),
        uvicorn("page", ports[1], tmp_path, JWT_SECRET=secret, LONGLOG_STORE=server),
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(origin)
        lines = ["user: <b>Hello</b>", "assistant: Hi."]
        expect(page.get_by_role("listitem")).to_have_text(lines, timeout=60_000)


def test_a_persons_data_is_exported_and_erased_and_nobody_elses(directory):
    def ask(request, person):
        variables = {"LONGLOG_STORE": str(directory), "LONGLOG_ENCRYPTION_KEY": "5" * 64}
        command = [sys.executable, RECIPES / "privacy.py", request, person]
        return subprocess.check_output(command, env=os.environ | variables, text=True)

    with Store(directory, share=True, encryption_key="5" * 64) as store:
        for person in ("ada", "bob"):
            delta = {"user:pet": f"{person}'s cat", "app:secret": "swordfish"}
            store.create_session("shop", person, state=delta).append(
                Event("user", f"{person}'s hat")
            )
            config = graphs.on(person, user_id=person)
            graphs.chat(LonglogSaver(store)).invoke(graphs.ask(f"{person}'s car"), config)
            LonglogStore(store).put(("users", person, "notes"), "k", {"a": f"{person}'s pen"})
        exported = ask("export", "ada")
        assert all(f"ada's {it}" in exported for it in ("cat", "hat", "car", "pen"))
        assert ("bob" in exported, "swordfish" in exported) == (False, False)
        ask("erase", "ada")
        assert ask("export", "ada") == ""
        assert len(list(store.sessions())) == 3
