"""The manual's configuration under the real `langgraph dev`."""

import os
import re
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client

import servers
from longlog import Store

pytestmark = pytest.mark.skipif("LANGGRAPH" not in os.environ, reason="`make frameworks` runs it")

TESTS = Path(__file__).parent
AGENT = """
from memory import saver
from test_langgraph_horizon import LongHorizonMiddleware, Model, create_agent

agent = create_agent(Model(), middleware=[LongHorizonMiddleware(saver)])
"""


@pytest.fixture
def client(tmp_path):
    manual = (TESTS.parents[1] / "docs/langgraph.md").read_text().partition("## `langgraph dev`")[2]
    for name, language in [("memory.py", "python"), ("langgraph.json", "json")]:
        (tmp_path / name).write_text(re.search(rf"```{language}\n(.*?)```", manual, re.DOTALL)[1])
    (tmp_path / "agent.py").write_text(AGENT)
    port, program = servers.free_port(), os.environ["LANGGRAPH"]
    env = os.environ | {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}
    env["PYTHONPATH"] += f":{TESTS}"
    command = [program, "dev", "--no-browser", "--no-reload", "--port", str(port)]
    with servers.listening(command, port, cwd=tmp_path, env=env):
        yield get_sync_client(url=f"http://127.0.0.1:{port}")


def test_threads_and_items_are_in_the_store_and_an_agent_recalls(client, tmp_path):
    thread, config = client.threads.create()["thread_id"], {"configurable": {"user_id": "ada"}}
    for text in ("The gate code is 4417", "gate code?"):
        state = client.runs.wait(thread, "agent", input={"messages": [text]}, config=config)
    assert "4417" in state["messages"][-1]["content"]
    client.store.put_item(["users", "ada"], "seat", {"text": "window"})
    assert client.store.get_item(["users", "ada"], "seat")["value"] == {"text": "window"}

    with Store(tmp_path / "sessions", share=True) as store:
        log = store.session("langgraph", "ada", thread)
        assert log.sent(log.conversation(1).messages[0].seq)
        assert store.search("langgraph-store", "users.ada", "window")
        copy = client.threads.copy(thread)["thread_id"]
        assert len(client.threads.get_state(copy)["values"]["messages"]) == 6
        client.threads.delete(thread)
        assert [it.key.id for it in store.sessions("langgraph")] == [copy]
