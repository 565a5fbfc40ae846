"""Each page of the manual begins with a program that runs as written, and each link resolves."""

import contextlib
import http.server
import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import providers
import servers
from longlog import Event, Store
from test_claude_agent import Api

ROOT = Path(__file__).parents[2]
PAGES = sorted(it.name for it in (ROOT / "docs").glob("*.md"))
NOT_RUN = {
    "format.md": "It specifies bytes, and has no task.",
    "performance.md": "Its commands are benchmarks, which take many minutes.",
    "typescript.md": "The TypeScript tests run it.",
}
AGENTS = {"adk.md", "aio.md", "claude-agent.md", "langgraph.md", "openai-agents.md"}
FENCE = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@contextlib.contextmanager
def claudes_api():
    """For the SDK's real, bundled agent. `Provider` cannot stream in Anthropic's form."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Api) as api:
        api.url, api.refused = f"http://127.0.0.1:{api.server_port}", []
        api.accepted = api.requests = []
        threading.Thread(target=api.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield api
        finally:
            api.shutdown()


def environment(home, url):
    """A new user's, with no key or setting of ours. As the proxy, the stand-in lets nothing out."""
    (home / "bin").mkdir(parents=True)
    (home / "bin/longlog").symlink_to(Path(servers.BINARY).resolve())
    inherited = ("PYTHONPATH", "HF_HOME", "HF_HUB_CACHE")
    return {
        "HOME": str(home),
        "PATH": f"{home}/bin:{Path(sys.executable).parent}:{os.defpath}",
        "HF_HOME": os.path.expanduser("~/.cache/huggingface"),
        **{name: os.environ[name] for name in inherited if name in os.environ},
        **{f"{it}_API_KEY": "none" for it in ("OPENAI", "ANTHROPIC", "GOOGLE")},
        **{f"{it}_BASE_URL": url for it in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI")},
        **{"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1,localhost"},
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def on_free_ports(code):
    """The only change to a program, so that it meets neither another page's server nor yours."""
    for command, default in [("serve", "7464"), ("ui", "7465")]:
        starts = rf"\blonglog(?: --\S+ \S+)* {command}\b(?!.*--listen)"
        code = re.sub(starts, rf"\g<0> --listen 127.0.0.1:{default}", code)
        code = code.replace(f":{default}", f":{servers.free_port()}")
    return code


def fetch_the_local_model():
    with Store("memory:", embedder="local") as store:
        session = store.create_session("manual", "ada")
        session.append(Event("user", "Hello"))
        session.reindex()


def run(command, folder, env):
    """Its output goes to files, since what it leaves in the background would hold a pipe open."""
    out, err, empty = folder / "out", folder / "err", folder / "empty"
    empty.mkdir()
    with out.open("w") as stdout, err.open("w") as stderr:
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
        process = subprocess.Popen(command, cwd=empty, env=env, start_new_session=True, **streams)
    try:
        process.wait(120)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert process.returncode == 0, out.read_text() + err.read_text()
    return out.read_text()


@pytest.mark.parametrize("page", [it for it in PAGES if it not in NOT_RUN])
def test_a_page_begins_with_a_program_that_runs(page, tmp_path):
    first = FENCE.search((ROOT / "docs" / page).read_text())
    assert first, "it has no program"
    language, code = first.groups()
    if language == "rust":
        sources = "".join(it.read_text() for it in (ROOT / "src").rglob("*.rs"))
        is_doctest = f'docs/{page}")' in sources
        assert is_doctest, "no `include_str!` makes it a doctest"
        return
    shells = {"python": [sys.executable], "sh": ["bash", "-euo", "pipefail"]}
    assert language in shells
    if re.search(r"embedder\W+local", code, re.IGNORECASE):
        fetch_the_local_model()
    (tmp_path / "program").write_text(on_free_ports(code))

    with claudes_api() if "claude_agent_sdk" in code else providers.Provider() as model:
        env = environment(tmp_path / "home", model.url)
        output = run([*shells[language], tmp_path / "program"], tmp_path, env)
    assert model.refused == []
    if language == "sh" or "print(" in code:
        assert output.strip()
    if page in AGENTS:
        assert re.match(r"Done\.|Noted\.", output), "it does not print the model's reply"
        assert "search_history" in json.dumps(model.accepted), "the agent has no recall"
        with Store(tmp_path / "empty/sessions", create=False) as store:
            assert store.search_all("order")


def prose(path):
    return FENCE.sub("", path.read_text())


def anchors(path):
    """As GitHub makes them from headings, with a number after each repeat."""
    found = set()
    for heading in re.findall(r"^#+ (.*)$", prose(path), re.MULTILINE):
        text = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", heading).strip().lower()
        name = anchor = re.sub(r"[^\w\- ]", "", text).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{name}-{repeats}"
        found.add(anchor)
    return found


def test_every_relative_link_and_anchor_resolves():
    broken = []
    for name in ["README.md", "ARCHITECTURE.md", "CHANGELOG.md", *(f"docs/{it}" for it in PAGES)]:
        source = ROOT / name
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`.*?`", "", prose(source))):
            file, _, anchor = link.partition("#")
            target = source.parent / file if file else source
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name}: {link}")
    assert not broken, "\n".join(broken)
