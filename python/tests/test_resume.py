"""`ResumePlugin`: which invocations stopped, who may go on with them, and under which keys."""

import asyncio
import time
from contextlib import aclosing
from datetime import timedelta

import pytest
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.errors import StaleSessionError
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool
from google.adk.workflow import START, Workflow

from longlog import errors
from longlog.adk import LonglogSessionService, ResumePlugin, idempotency_key, resume, resume_all
from scripted import APP, SESSION, USER, WHERE, Chat, Model, answer, assistant, call_once, said


def statuses(service):
    return [each.status for each in service.store.invocations()]


class Bank:
    """A tool whose first attempt does what a test says."""

    def __init__(self, first_attempt):
        self.keys, self.entered = [], asyncio.Event()

        async def charge(tool_context) -> dict:
            """Charges the card."""
            self.keys.append(idempotency_key(tool_context))
            self.entered.set()
            if len(self.keys) == 1:
                await first_attempt()
            return {"paid": True}

        self.charge = charge

    def chat(self, service, shape="agent"):
        model = Model(script=call_once("charge"))
        root = assistant(model, self.charge, include_contents="default")
        if shape == "sequence":
            root = SequentialAgent(
                name="order", sub_agents=[LlmAgent(name="a", model=Model()), root]
            )
        if shape == "workflow":
            root = Workflow(name="order", edges=[(START, LlmAgent(name="a", model=Model()), root)])
        return Chat(service, root, ResumePlugin(), resumable=True)


async def fail():
    raise ConnectionError("the reply was lost")


async def hang():
    await asyncio.Event().wait()


SHAPES = ["agent", "sequence", "workflow"]


@pytest.mark.parametrize("shape", SHAPES)
async def test_an_exception_interrupts_and_the_repeat_has_the_same_key(service, reopen, shape):
    bank = Bank(fail)
    chat = bank.chat(service, shape)
    with pytest.raises(ConnectionError):
        await chat.say("pay")
    [found] = await service.list_resumable(app_name=APP)
    [pending] = service.store.session(APP, USER, SESSION).replay(found.id).pending_calls
    assert (found.status, pending.tool) == ("interrupted", "charge")

    chat.use(service := await reopen())
    [resumed] = await resume_all(chat.runner)
    assert (resumed.error, said(resumed.events)) == (None, ["charge gave {'paid': True}"])
    await chat.say("pay again")
    assert bank.keys[0] == bank.keys[1] == pending.idempotency_key != bank.keys[2]
    assert statuses(service) == ["completed"] * 2


@pytest.mark.parametrize("shape", SHAPES)
async def test_a_live_run_is_not_listed_and_a_cancelled_one_is(service, shape):
    bank = Bank(hang)
    chat = bank.chat(service, shape)
    running = asyncio.create_task(chat.say("pay"))
    await bank.entered.wait()
    assert (statuses(service), await service.list_resumable()) == (["running"], [])
    with pytest.raises(errors.InvocationStatusError, match="running"):
        await anext(resume(chat.runner, next(service.store.invocations())))

    running.cancel()
    await asyncio.wait([running])
    # The thread that renews leases may be the one to notice, and to let go of this one.
    async with asyncio.timeout(20):
        while statuses(service) == ["running"]:
            await asyncio.sleep(0.01)
    assert statuses(service) == ["interrupted"]
    await resume_all(chat.runner)
    assert statuses(service) == ["completed"]


async def test_the_lease_is_renewed_while_a_tool_blocks_the_loop(reopen):
    service = await reopen(lease=timedelta(seconds=1))

    async def block():
        renewals, deadline = set(), time.monotonic() + 60
        while len(renewals) < 3:
            assert time.monotonic() < deadline
            renewals.add(next(service.store.invocations()).updated_at)
            time.sleep(0.02)

    await Bank(block).chat(service).say("pay")
    assert statuses(service) == ["completed"]


async def test_a_run_that_was_taken_over_can_write_no_more(service):
    async def lose_it():
        found = next(service.store.invocations())
        service.store.session(*found.session).take_over(found.id, found.epoch)

    chat = Bank(lose_it).chat(service)
    with pytest.raises(StaleSessionError, match="epoch 2"):
        await chat.say("pay")
    assert (len((await chat.session()).events), statuses(service)) == (2, ["running"])


async def test_of_many_claimants_one_resumes(service):
    bank = Bank(fail)
    with pytest.raises(ConnectionError):
        await bank.chat(service).say("pay")
    found = await service.list_resumable()
    results = await asyncio.gather(
        *(resume_all(bank.chat(service).runner, found) for _ in range(4))
    )
    assert (sorted(map(len, results)), len(bank.keys)) == ([0, 0, 0, 1], 2)


async def test_one_failure_does_not_stop_the_other_resumes(service):
    attempts = []

    def charge(tool_context) -> dict:
        """Charges the card."""
        attempts.append(tool_context.session.id)
        if tool_context.session.id == "broken" or attempts.count("fine") == 1:
            raise ConnectionError
        return {}

    chat = Chat(service, assistant(Model(), charge), ResumePlugin(), resumable=True)
    for id in ("broken", "fine"):
        with pytest.raises(ConnectionError):
            await chat.say("charge", session_id=id)
    results = await resume_all(chat.runner, concurrency=1)
    assert [type(each.error) for each in results] == [ConnectionError, type(None)]
    assert [each.session.id for each in await service.list_resumable()] == ["broken"]


@pytest.mark.parametrize("way", ["resume", "run_async"])
async def test_a_paused_invocation_waits_for_its_answer(service, reopen, way):
    bank = Bank(lambda: asyncio.sleep(0))
    tool = FunctionTool(bank.charge, require_confirmation=True)
    chat = Chat(service, assistant(Model(), tool), ResumePlugin(), resumable=True)
    await chat.say("charge")
    chat.use(service := await reopen())
    [found] = await service.list_resumable(**WHERE)
    assert (found.status, found.reason) == ("paused", "adk_request_confirmation")
    assert await resume_all(chat.runner) == []

    call = chat.last_call("adk_request_confirmation")
    with pytest.raises(ValueError, match="not found"):
        await anext(
            resume(chat.runner, found, new_message=answer(call.model_copy(update={"id": "?"})))
        )
    assert statuses(service) == ["paused"]

    approval = answer(call, confirmed=True)
    events = (
        resume(chat.runner, found, new_message=approval) if way == "resume" else chat.run(approval)
    )
    assert said([each async for each in events]) == ["charge gave {'paid': True}"]
    assert (statuses(service), len(bank.keys)) == (["completed"], 1)


@pytest.mark.parametrize(
    ("shape", "status"),
    [("agent", "completed"), ("sequence", "interrupted"), ("workflow", "interrupted")],
)
async def test_a_caller_may_stop_reading_at_the_first_final_answer(service, shape, status):
    chat = Bank(lambda: asyncio.sleep(0)).chat(service, shape)
    async with aclosing(chat.run("pay")) as events:
        async for each in events:
            if each.content and each.is_final_response():
                break
    assert statuses(service) == [status]


@pytest.mark.parametrize("shape", SHAPES)
async def test_a_run_that_crashed_after_its_last_event_is_only_marked_complete(service, shape):
    class Dying(ResumePlugin):
        async def after_run_callback(self, *, invocation_context):
            raise ConnectionError

    bank = Bank(lambda: asyncio.sleep(0))
    chat = bank.chat(service, shape)
    with pytest.raises(RuntimeError):
        await Chat(service, chat.app.root_agent, Dying(), resumable=True).say("pay")
    before = said((await chat.session()).events)
    assert len(await resume_all(chat.runner)) == 1
    assert (said((await chat.session()).events), len(bank.keys)) == (before, 1)
    assert statuses(service) == ["completed"]


async def test_without_the_plugin_a_workflow_that_died_in_a_tool_repeats_it(monkeypatch):
    attempts = []

    def charge() -> dict:
        """Charges the card."""
        attempts.append("charge")
        return {}

    agent = assistant(Model(script=call_once("charge")), charge, include_contents="default")
    service = LonglogSessionService("memory:")
    chat = Chat(service, Workflow(name="order", edges=[(START, agent)]), resumable=True)
    await chat.say("pay")
    call = next(each for each in chat.events if each.get_function_calls())
    result = next(each for each in chat.events if each.get_function_responses())
    service.store.session(APP, USER, SESSION).fork("died", before_event=result.id)

    def at_once(call):
        """The fastest store that there could be."""
        future = asyncio.Future()
        future.set_result(call.wait())
        return future

    monkeypatch.setattr("longlog.adk._service.start", at_once)
    await chat.say(session_id="died", invocation_id=call.invocation_id)
    assert len(attempts) == 2


async def test_with_resumability_off_nothing_is_recorded_and_a_resume_says_why(service, reopen):
    chat = Bank(fail).chat(service)
    with pytest.raises(ConnectionError):
        await chat.say("pay")
    chat.use(service := await reopen(resumability=False))
    await chat.say("pay", session_id="other")
    [result] = await resume_all(chat.runner)
    assert isinstance(result.error, errors.ResumabilityOffError)
    assert statuses(service) == ["interrupted"]


async def test_the_plugin_refuses_another_session_service():
    with pytest.raises(RuntimeError, match="need a LonglogSessionService, not InMemory"):
        await Bank(fail).chat(InMemorySessionService()).say("pay")


async def test_a_turn_that_its_user_has_moved_past_is_resumed_only_by_name(service):
    bank = Bank(fail)
    chat = bank.chat(service)
    with pytest.raises(ConnectionError):
        await chat.say("pay")
    await chat.say("pay, I said")
    assert (await resume_all(chat.runner), len(bank.keys)) == ([], 2)
    assert len(await resume_all(chat.runner, await service.list_resumable())) == 1


async def test_an_invocation_that_always_fails_is_not_tried_for_ever(service):
    bank = Bank(fail)
    chat = bank.chat(service)
    with pytest.raises(ConnectionError):
        await chat.say("pay")
    tried = []
    for _ in range(4):
        bank.keys.clear()
        tried.append(len(await resume_all(chat.runner, max_attempts=3)))
    assert tried == [1, 1, 0, 0]
