"""`LonglogSessionStore` under the Claude Agent SDK."""

import asyncio
import http.server
import json
import os
import threading
import uuid

import claude_agent_sdk as sdk
import pytest
from claude_agent_sdk.testing import run_session_store_conformance

from longlog.claude_agent import LonglogSessionStore

KEY = {"project_key": "shop", "session_id": "s1"}


@pytest.fixture
def mirror(store, app):
    return LonglogSessionStore(store, app=app)


@pytest.fixture
def scratch():
    return LonglogSessionStore("memory:")


def said(id, content, parent=None, role="user", **fields):
    message = {"role": role, "content": content}
    return {"type": role, "uuid": id, "parentUuid": parent, "message": message, **fields}


async def summary(mirror):
    [found] = await mirror.list_session_summaries("shop")
    return found["data"]


def folded(entries):
    return sdk.fold_session_summary(None, KEY, entries)["data"]


async def test_it_passes_the_sdks_conformance_checks_with_every_optional_method(store):
    for name in ("list_sessions", "list_session_summaries", "list_subkeys", "delete"):
        assert name in vars(LonglogSessionStore)
    await run_session_store_conformance(lambda: LonglogSessionStore(store, app=uuid.uuid4().hex))


@pytest.mark.parametrize("key", [KEY, {**KEY, "subpath": "subagents/a"}], ids=["main", "subagent"])
async def test_a_repeated_batch_is_stored_once(mirror, key):
    batch = [said("a", "Hello", gitBranch="main"), said("b", "Hi", "a", "assistant")]
    later, title = said("c", "More", "b", gitBranch="dev"), {"type": "title", "customTitle": "T"}
    for entries in (batch, batch, [batch[1], later, later, title], batch, [title]):
        await mirror.append(key, entries)
    await mirror.append(key, [said("a", "Other words"), said("d", "Last", "c")])
    stored = [*batch, later, title, title, said("d", "Last", "c")]
    assert await mirror.load(key) == stored
    assert [it["data"] for it in await mirror.list_session_summaries("shop")] == (
        [] if "subpath" in key else [folded(stored)]
    )


async def test_concurrent_writers_keep_their_order_and_the_summary(store, mirror, app):
    writers = {"x": mirror, "y": LonglogSessionStore(store, app=app)}
    appends = (
        writer.append(KEY, [said(f"{name}{n}", "Hi", gitBranch=f"{name}{n // 2}")])
        for n in range(6)
        for name, writer in writers.items()
    )
    await asyncio.gather(*appends)
    entries = await mirror.load(KEY)
    for name in writers:
        assert [it["uuid"][1] for it in entries if it["uuid"][0] == name] == list("012345")
    assert await summary(mirror) == folded(entries)


async def test_odd_entries_and_names_come_back_as_they_were(scratch):
    entries = [
        said("a", "half an emoji: \ud83d"),
        {"type": "tag", "tag": "red", "uuid": 7, "message": {"content": [3, {"type": "tool_use"}]}},
        {"type": "tag", "tag": ""},
    ]
    slashed, child = {**KEY, "session_id": "s1/x"}, {**KEY, "subpath": "x"}
    await scratch.append(slashed, entries)
    await scratch.append(child, entries[:1])
    await scratch.append(KEY, [])
    assert (await scratch.load(slashed), await scratch.load(child)) == (entries, entries[:1])
    assert [each["session_id"] for each in await scratch.list_sessions("shop")] == ["s1/x"]
    assert await summary(scratch) == folded(entries) | {"first_prompt": "half an emoji: ?"}


async def test_a_transcript_is_searchable_and_never_compacted(scratch):
    use = {"type": "tool_use", "id": "c1", "name": "Read", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "gate code 4711"}
    await scratch.append(KEY, [said("a", [use], role="assistant")])
    await scratch.append(KEY, [said("b", [result], "a")])
    [hit] = await scratch.store.search("claude-agent", "shop", "4711", tool="Read")
    assert (hit.seq, hit.event.author) == (2, "Read")
    assert [each.verbatim async for each in scratch.store.sessions()] == [True]


async def test_redacted_entries_leave_a_whole_conversation_and_no_trace(scratch, tmp_path):
    id = str(uuid.uuid4())
    key = {"project_key": sdk.project_key_for_directory(tmp_path), "session_id": id}
    use = {"type": "tool_use", "id": "c1", "name": "Read", "input": {"path": "secret"}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "secret"}
    entries = [
        said("a", "A secret"),
        said("x", "A dead end", "a", "assistant"),
        said("b", [use], "a", "assistant"),
        said("c", [result], "b"),
        {"type": "title", "customTitle": "secret"},
        said("d", "Done", "c", "assistant"),
    ]
    await scratch.append(key, entries)
    await (await scratch.store.session("claude-agent", *key.values())).redact(1, 3, 4, 5)
    messages = await sdk.get_session_messages_from_store(scratch, id, str(tmp_path))
    assert [each.uuid for each in messages] == ["a", "b", "c", "d"]
    assert messages[1].message["content"][-1] == {**use, "input": {}}
    assert messages[2].message["content"] == [{**result, "content": "[redacted]"}]
    [listed] = await sdk.list_sessions_from_store(scratch, str(tmp_path))
    assert "secret" not in repr([listed, await scratch.load(key)])


async def test_a_pin_that_an_entrys_time_or_id_has_by_chance_does_not_redact_it(scratch):
    times = {"timestamp": "2027-01-01T00:00:00Z", "sentAtMs": 1798761600000}
    entries = [said("a", "Hello", turnPromptId="9876-a", **times), said("b", "PIN 9876", "a")]
    assert "9876" in str(folded(entries)["created_at"])
    await scratch.append(KEY, entries)
    await (await scratch.store.session("claude-agent", *KEY.values())).redact(containing="9876")
    assert [it["message"]["content"] for it in await scratch.load(KEY)] == ["Hello", "[redacted]"]
    assert await summary(scratch) == folded(entries)


class Api(http.server.BaseHTTPRequestHandler):
    """The Messages API, whose every answer is the same. As the proxy, it lets nothing out."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(asked)
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "model": asked["model"]}
        events = {
            "message_start": {
                "message": {**message, "type": "message", "content": [], "usage": usage}
            },
            "content_block_start": {"index": 0, "content_block": {"type": "text", "text": ""}},
            "content_block_delta": {"index": 0, "delta": {"type": "text_delta", "text": "Noted."}},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": "end_turn"}, "usage": usage},
            "message_stop": {},
        }
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for kind, event in events.items():
            self.wfile.write(
                f"event: {kind}\ndata: {json.dumps({'type': kind, **event})}\n\n".encode()
            )

    def log_message(self, *_):
        pass


@pytest.fixture
def requests(monkeypatch, tmp_path, store):
    """What the model is asked. The agent inherits nothing of this process's environment."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Api) as api:
        api.requests, url = [], f"http://127.0.0.1:{api.server_port}"
        threading.Thread(target=api.serve_forever, args=[0.05]).start()
        for name in set(os.environ) - {"PATH", "PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(name)
        for name in ("ANTHROPIC_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
        monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        yield api.requests
        api.shutdown()


async def test_the_real_agent_resumes_from_the_store_alone(mirror, app, requests, tmp_path):
    async def ask(prompt, machine, **options):
        options = sdk.ClaudeAgentOptions(
            session_store=mirror,
            session_store_flush="eager",
            cwd=tmp_path,
            env={"CLAUDE_CONFIG_DIR": str(tmp_path / machine)},
            tools=[],
            setting_sources=[],
            **options,
        )
        return [message async for message in sdk.query(prompt=prompt, options=options)][-1]

    first = await ask("The gate code is 4711", "one")
    await ask("My pin is 9876", "two", resume=first.session_id)
    log = await mirror.store.session(app, sdk.project_key_for_directory(tmp_path), first.session_id)
    await log.redact(containing="9876")
    last = await ask("Which code?", "three", resume=first.session_id)
    sent = json.dumps(requests[-1]["messages"])
    assert (last.result, sent.count("Noted.")) == ("Noted.", 2)
    assert ["4711" in sent, "[redacted]" in sent, "9876" in sent] == [True, True, False]
    assert (await log.search("gate code", author="user"))[0].snippet.endswith("4711")
