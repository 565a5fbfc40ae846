"""`resume_every`, under ADK's own server. test_processes.py kills one."""

import asyncio
import contextlib
from datetime import timedelta

import httpx
import pytest
from google.adk.artifacts import InMemoryArtifactService
from google.adk.cli import api_server
from google.adk.cli.utils.base_agent_loader import BaseAgentLoader
from google.adk.memory import InMemoryMemoryService
from google.adk.tools import FunctionTool

from longlog import errors
from longlog.adk import ResumePlugin, idempotency_key
from scripted import APP, USER, Chat, Model, assistant, until

OFTEN = timedelta(milliseconds=20)


class Shop(BaseAgentLoader):
    """Each attempt at `charge` takes the next step of its session's plan, or else succeeds."""

    def __init__(self, service, **plans):
        self.service, self.plans, self.keys = service, plans, {}

    async def charge(self, tool_context) -> dict:
        """Charges the card."""
        id = tool_context.session.id
        self.keys.setdefault(id, []).append(idempotency_key(tool_context))
        match (self.plans.get(id) or ["succeed"]).pop(0):
            case "raise":
                raise ConnectionError
            case "hang":
                await asyncio.Event().wait()
        return {}

    async def refund(self, tool_context) -> dict:
        """Needs an approval."""
        return await self.charge(tool_context)

    def chat(self, plugin=None):
        agent = assistant(
            Model(), self.charge, FunctionTool(self.refund, require_confirmation=True)
        )
        return Chat(self.service, agent, plugin or ResumePlugin(), resumable=True)

    async def fail(self, *sessions):
        for id in sessions:
            with pytest.raises(ConnectionError):
                await self.chat().say("charge", session_id=id)

    def attempts(self, session):
        return len(self.keys.get(session, ()))

    def of(self, session):
        return [
            (each.status, each.epoch) for each in self.service.store.invocations(APP, USER, session)
        ]

    async def sweep(self):
        """Returns after a sweep that began later than this call."""
        self.plans[id := f"probe-{len(self.plans)}"] = ["raise"]
        await self.fail(id)
        await until(lambda: self.of(id) == [("completed", 2)])

    def list_agents(self):
        return [APP]

    def load_agent(self, agent_name):
        return self.chat(ResumePlugin(resume_every=self.every)).app

    @contextlib.asynccontextmanager
    async def server(self, every=OFTEN):
        self.every = every
        server = api_server.ApiServer(
            agent_loader=self,
            session_service=self.service,
            memory_service=InMemoryMemoryService(),
            artifact_service=InMemoryArtifactService(),
            credential_service=None,
            eval_sets_manager=None,
            eval_set_results_manager=None,
            agents_dir="agents",
            auto_create_session=True,
        )
        self.runners, api = server.runner_dict, server.get_fast_api_app()
        async with api.router.lifespan_context(api):
            yield httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://localhost")


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    """The server would switch it on for every later test."""
    monkeypatch.setattr(api_server, "_setup_telemetry", lambda **_: None)


async def test_of_several_servers_one_resumes_each_run(service):
    shop = Shop(service, **{id: ["raise"] for id in "abc"})
    await shop.fail(*"abc")
    async with shop.server(), shop.server(), shop.server():
        await until(lambda: all(shop.of(id) == [("completed", 2)] for id in "abc"))
    assert [(len(keys), len(set(keys))) for keys in shop.keys.values()] == [(2, 1)] * 3


async def test_a_run_that_always_fails_is_left_after_five_attempts(service):
    shop = Shop(service, broken=["raise"] * 9)
    await shop.fail("broken")
    async with shop.server():
        await until(lambda: shop.of("broken") == [("interrupted", 5)])
        await shop.sweep()
        await shop.sweep()
    assert shop.attempts("broken") == 5


async def test_what_is_up_to_a_person_is_left_to_them(service):
    class Dying(ResumePlugin):
        async def after_run_callback(self, *, invocation_context):
            raise ConnectionError

    shop = Shop(service, stopped=["hang"], superseded=["raise"])
    await shop.chat().say("refund", session_id="paused")
    with pytest.raises(RuntimeError):
        await shop.chat(Dying()).say("refund", session_id="about to pause")
    await shop.fail("superseded")
    await shop.chat().say("never mind", session_id="superseded")
    stopped = asyncio.create_task(shop.chat().say("charge", session_id="stopped"))
    await until(lambda: shop.attempts("stopped"))
    stopped.cancel()
    await asyncio.wait([stopped])
    async with shop.server():
        await shop.sweep()
        await shop.sweep()
    assert shop.of("paused") == [("paused", 1)]
    assert shop.of("about to pause") == shop.of("stopped") == [("interrupted", 1)]
    assert sorted(shop.of("superseded")) == [("completed", 1), ("interrupted", 1)]


async def test_a_long_run_holds_up_no_other_and_outlives_a_shutdown(service):
    shop = Shop(service, long=["raise", "hang"])
    await shop.fail("long")
    async with shop.server():
        await until(lambda: shop.attempts("long") == 2)
        await shop.sweep()
    assert shop.of("long") == [("interrupted", 2)]
    async with shop.server():
        await until(lambda: shop.of("long") == [("completed", 3)])
    assert (shop.attempts("long"), len(set(shop.keys["long"]))) == (3, 1)


async def test_a_run_that_fails_in_a_request_is_resumed(service, caplog):
    shop, words = Shop(service, s=["raise"]), {"parts": [{"text": "charge"}]}
    async with shop.server() as client:
        request = {"app_name": APP, "user_id": USER, "session_id": "s", "new_message": words}
        with pytest.raises(ConnectionError):
            await client.post("/run", json=request)
        await until(lambda: shop.of("s") == [("completed", 2)])
    assert "resume_every" not in caplog.text


async def test_without_the_option_nothing_is_resumed(service):
    shop = Shop(service, s=["raise"])
    await shop.fail("s")
    async with shop.server(every=None):
        await until(lambda: shop.runners)
        await shop.chat().say("hello")
    assert shop.of("s") == [("interrupted", 1)]


async def test_the_option_says_where_it_has_no_effect(service, caplog):
    await Shop(service).chat(ResumePlugin(resume_every=OFTEN)).chatter(2)
    assert caplog.text.count("resume_every has no effect") == 1
    with pytest.raises(errors.InvalidError, match="longer than zero"):
        ResumePlugin(resume_every=timedelta(0))
