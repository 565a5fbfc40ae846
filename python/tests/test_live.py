"""Live runs, and what they bring out: appends that are cancelled, or that stall."""

import asyncio
import contextlib
import os
import signal
from datetime import timedelta

import pytest
from google.adk.agents import LiveRequestQueue
from google.adk.errors import StaleSessionError
from google.adk.models import LlmResponse
from google.adk.models.base_llm_connection import BaseLlmConnection
from google.adk.tools import LongRunningFunctionTool
from google.adk.workflow import START, Workflow
from google.genai import types

import servers
from longlog import _loop
from longlog.adk import LonglogSessionService, ResumePlugin
from scripted import (
    SESSION,
    USER,
    WHERE,
    Chat,
    Model,
    assistant,
    event,
    message,
    said,
    until,
)


class Line(BaseLlmConnection):
    """Echoes what it hears. It calls the tools that it is told to, and drops at `static`."""

    def __init__(self):
        self.heard = asyncio.Queue()

    async def send_content(self, content):
        if text := content.parts[0].text:
            self.heard.put_nowait(text)

    async def receive(self):
        while text := await self.heard.get():
            if text == "static":
                raise ConnectionError
            call = types.Part.from_function_call(name=text, args={})
            part = (
                call if text in ("wait", "approve", "forward") else types.Part(text=f"echo {text}")
            )
            yield LlmResponse(content=types.ModelContent(part))

    async def close(self):
        self.heard.put_nowait(None)

    async def _ignore(self, *_, **__):
        pass

    send_history = send_realtime = send_context_update = _ignore


class Voice(Model):
    @contextlib.asynccontextmanager
    async def connect(self, llm_request):
        yield Line()


async def wait() -> dict:
    """Never returns."""
    await asyncio.Event().wait()


def approve() -> None:
    """Asks a person."""


@pytest.fixture
def gate(monkeypatch):
    """While it is shut, the service's calls are made, and their answers are held back."""
    gate, relays = asyncio.Event(), []
    gate.set()

    def start(call):
        answer = asyncio.Future()

        async def relay(made):
            await asyncio.wait([made])
            await gate.wait()
            if answer.cancelled():
                return
            if error := made.exception():
                answer.set_exception(error)
            else:
                answer.set_result(made.result())

        relays.append(asyncio.create_task(relay(_loop.start(call))))
        return answer

    monkeypatch.setattr("longlog.adk._service.start", start)
    return gate


def statuses(service):
    return [each.status for each in service.store.invocations()]


async def ending(service):
    await until(lambda: statuses(service) != ["running"])
    return statuses(service)


async def cancel(task):
    task.cancel()
    await asyncio.wait([task])


def desk(shape="agent"):
    tools = [wait, LongRunningFunctionTool(approve)]
    if shape == "workflow":
        return Workflow(name="desk", edges=[(START, assistant(Voice(), *tools, mode="task"))])
    return assistant(Voice(), *tools)


def call_up(service, root):
    runner, queue = Chat(service, root, ResumePlugin(), resumable=True).runner, LiveRequestQueue()
    return queue, runner.run_live(user_id=USER, session_id=SESSION, live_request_queue=queue)


@pytest.mark.parametrize("shape", ["agent", "workflow"])
@pytest.mark.parametrize("way", ["cancel", "stop reading"])
@pytest.mark.parametrize(
    ("words", "status"), [("hello", "completed"), ("wait", "failed"), ("approve", "paused")]
)
async def test_a_hang_up_is_no_interruption(service, shape, way, words, status):
    (queue, events), answered = call_up(service, desk(shape)), asyncio.Event()

    async def listen():
        async with contextlib.aclosing(events):
            async for each in events:
                if each.content:
                    answered.set()
                    if way == "stop reading":
                        return

    listening = asyncio.create_task(listen())
    queue.send_content(message(words))
    await answered.wait()
    if way == "cancel":  # As ADK's server does when the socket closes.
        queue.close()
        listening.cancel()
    await asyncio.wait([listening])
    assert await ending(service) == [status]


async def test_a_live_run_that_raises_is_interrupted(service):
    queue, events = call_up(service, desk())
    queue.send_content(message("static"))
    with pytest.raises(ConnectionError):
        await anext(events)
    assert await ending(service) == ["interrupted"]


async def test_a_call_goes_on_after_a_transfer_has_cancelled_an_append(service, gate):
    def forward(tool_context) -> dict:
        """Puts the caller through."""
        tool_context.actions.transfer_to_agent = "expert"
        return {}

    def pick_up(callback_context):
        gate.set()
        queue.send_content(message("hello"))

    expert = assistant(Voice(), name="expert", before_agent_callback=pick_up)
    queue, events = call_up(service, assistant(Voice(), forward, sub_agents=[expert]))
    queue.send_content(message("forward"))
    async with contextlib.aclosing(events), asyncio.timeout(20):
        async for each in events:
            if each.actions.transfer_to_agent:
                gate.clear()
                queue.send_content(message("are you there?"))
            if each.author == "expert" and each.content:
                break
    heard = said((await service.get_session(**WHERE)).events)
    assert heard == ["forward", "are you there?", "hello", "echo hello"]


async def test_the_append_after_a_cancelled_one_follows_it(service, session, gate):
    gate.clear()
    first = asyncio.create_task(service.append_event(session, event("one", {"n": 1})))
    await until(lambda: service.store.session(*WHERE.values()).info().last_seq == 1)
    await cancel(first)
    second = asyncio.create_task(service.append_event(session, event("two")))
    gate.set()
    await second
    assert (said(session.events), session.state) == (["one", "two"], {"n": 1})
    assert session == await service.get_session(**WHERE)


async def test_a_cancelled_append_that_is_refused_changes_nothing(service, session, gate):
    await service.append_event(await service.get_session(**WHERE), event("rival"))
    gate.clear()
    first = asyncio.create_task(service.append_event(session, event("one")))
    await asyncio.sleep(0)
    await cancel(first)
    gate.set()
    with pytest.raises(StaleSessionError):
        await service.append_event(session, event("two"))
    assert session.events == []


def test_a_loop_that_ends_during_an_append_does_not_block_the_next_loop():
    service = LonglogSessionService("memory:")
    session, hello = asyncio.run(service.create_session(**WHERE)), event("hello")

    async def begin():
        appending = service.append_event(session, hello)
        appending.send(None)
        asyncio.get_running_loop().stop()
        return appending

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        unfinished = loop.run_until_complete(begin())
    asyncio.run(asyncio.wait_for(service.append_event(session, hello), 20))
    unfinished.close()
    assert said(session.events) == ["hello"]


async def test_a_result_that_was_being_stored_is_not_failed_by_a_cancellation(service, gate):
    def charge() -> dict:
        """Charges the card."""
        gate.clear()
        return {"paid": True}

    chat = Chat(service, assistant(Model(), charge), ResumePlugin(), resumable=True)
    running = asyncio.create_task(chat.say("charge"))
    await until(lambda: [each.last_seq for each in service.store.sessions()] == [3])
    running.cancel()
    asyncio.get_running_loop().call_later(0.05, gate.set)
    await asyncio.wait([running])
    events = (await chat.session()).events
    assert [r.response for each in events for r in each.get_function_responses()] == [
        {"paid": True}
    ]
    assert events[-1].error_code == "INVOCATION_ABORTED"


async def test_a_stalled_append_holds_up_no_other_lease(tmp_path, reopen):
    async def stall() -> dict:
        """Stops the server, so that this result cannot be stored."""
        server.send_signal(signal.SIGSTOP)
        os.waitpid(server.pid, os.WUNTRACED)
        stalled.set()
        return {}

    def run(service, tool):
        chat = Chat(service, assistant(Model(), tool), ResumePlugin(), resumable=True)
        return asyncio.create_task(chat.say(tool.__name__))

    def has_been_renewed():
        renewals.update(each.updated_at for each in healthy.store.invocations())
        return len(renewals) > 6

    stalled, renewals, port = asyncio.Event(), set(), servers.free_port()
    healthy = await reopen(lease=timedelta(seconds=1))
    command = [*servers.serve_command(tmp_path / "served", port), "--lease=1s"]
    with servers.listening(command, port) as server:
        stuck = run(LonglogSessionService(f"http://127.0.0.1:{port}"), stall)
        await stalled.wait()
        waiting = run(healthy, wait)
        await until(has_been_renewed)
        assert not stuck.done()
        server.send_signal(signal.SIGCONT)
        await stuck
    await cancel(waiting)
