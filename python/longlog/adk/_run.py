"""One run of an invocation: from its first event to its end, with its lease kept alive between."""

import asyncio
import functools
import logging
import math
import os
import sys
import threading
import time
import weakref
from collections.abc import Coroutine
from typing import Any, Literal, Protocol, TypeAlias

from google.adk.agents import BaseAgent
from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event
from google.adk.events._abort_events import is_abort_event
from google.adk.plugins import BasePlugin
from google.adk.sessions import Session
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from longlog import _native, errors, steps
from longlog._loop import start
from longlog.adk import _origins, _progress
from longlog.adk._revision import key_of

logger = logging.getLogger("longlog")

_BEAT_SECONDS = 0.25
# The invocation is no longer this run's to write to.
_LOST = (
    errors.FencedError,
    errors.InvocationStatusError,
    errors.NotFoundError,
    errors.SessionReplacedError,
    errors.ClosedError,
)

_Outcome: TypeAlias = Literal["finished", "stopped", "raised"]
_STANDING_ASIDE = (
    "This evaluation runs on %s, so longlog's plugins do nothing in it: "
    "no compaction, no recall tools and no resuming"
)
_ARGUMENTS_GONE = "This call's arguments were redacted, so it was not repeated. It may have run."

claims: dict[tuple[int, str], _native.Journal] = {}
"""What `resume` has claimed for a run that is about to start, by incarnation and invocation."""


class Follower(Protocol):
    """Work at two moments for which ADK has no callback."""

    async def after_append(self, event: Event) -> None:
        """An event is stored, and the agent has not gone on yet."""

    async def after_run(self) -> None:
        """The invocation's end is stored, so that it pins its events no longer."""


class Run:
    """The service appends a run's events through its journal, which adds the checkpoints."""

    def __init__(self, context: InvocationContext) -> None:
        self.session = context.session
        self.connection, self.incarnation = _origins.locate(self.session, context.session_service)
        self.is_resumable = context.is_resumable
        self.follower: Follower | None = None
        self.standing_tools: frozenset[str] = frozenset()
        # ADK calls no plugin when a run is cancelled, but its context tells, or is collected.
        self._context = weakref.ref(context)
        self._invocation = context.invocation_id
        self._is_live = context.live_request_queue is not None
        self._to_repeat: set[str] = set()
        self._renew_seconds = self.connection.lease.total_seconds() / 3
        self._renew_at = time.monotonic() + self._renew_seconds
        if self._is_live and (task := asyncio.current_task()):
            task.add_done_callback(functools.partial(_note_cancellation, self._context))

    @staticmethod
    def of(session: Session) -> "Run | None":
        return _heartbeat.runs.get(id(session))

    @classmethod
    def joining(cls, context: InvocationContext) -> "Run | None":
        """The run that every plugin shares. An `AgentTool`'s nested run is not stored."""
        if context._parent_invocation_id is not None:
            return None
        run = cls.of(context.session)
        if run is None or run._context() is not context:
            _heartbeat.add(run := cls(context))
        return run

    @functools.cached_property
    def journal(self) -> _native.Journal:
        # A plugin that rewrites the user's message can change the invocation, up to this point.
        if context := self._context():
            self._invocation = context.invocation_id
        session = self.connection.store.adk_session(key_of(self.session), self.incarnation)
        if claimed := claims.pop((self.incarnation, self._invocation), None):
            events = _progress.events_of(self.session, self._invocation)
            self._to_repeat = _progress.unanswered_calls(events)
        return claimed or _native.Journal(session, self._invocation)

    @property
    def is_open(self) -> bool:
        return "journal" in vars(self)

    async def open(self) -> None:
        """Begins or claims the invocation, unless the user's message has done so."""
        if not self.is_open:
            await start(self.journal.append([], None))
        self.prepare_repeats()

    def prepare_repeats(self) -> None:
        if self._to_repeat:
            _progress.uncover_calls(self.session, self._invocation, self._to_repeat)

    def standing_keys(self, event: Event) -> list[str]:
        tools = self.standing_tools and {reply.name for reply in event.get_function_responses()}
        return [f"tool:{event.author}:{tool}" for tool in sorted(self.standing_tools & tools)]

    async def after_append(self, event: Event) -> None:
        self._renew_at = time.monotonic() + self._renew_seconds
        self._to_repeat.difference_update(reply.id for reply in event.get_function_responses())
        if is_abort_event(event):
            await self.close("stopped")
        elif self.follower:
            await self.follower.after_append(event)
        self.prepare_repeats()

    async def close(self, outcome: _Outcome) -> None:
        if not _heartbeat.remove(self) or not self.is_open:
            return
        try:
            await start(self.journal.close(self._last_step(outcome)))
        except _LOST as error:
            logger.warning("The end of invocation %r was not stored: %s", self._invocation, error)

    def _last_step(self, outcome: _Outcome) -> steps.Step | None:
        if outcome == "finished":
            return _progress.pause(self.session, self._invocation) or steps.Completed()
        if outcome == "stopped" and self._is_live:
            return _progress.after_hang_up(self.session, self._invocation)
        # If nothing will resume it, it would pin its events and carry its calls for ever.
        return None if self.is_resumable else _progress.CUT_SHORT

    def beat(self) -> Coroutine[None, None, None] | None:
        """What is due for this run, if anything."""
        context = self._context()
        if context is None or context.is_aborted:
            return self.close("stopped")
        if self.is_open and time.monotonic() >= self._renew_at:
            return self._renew()
        return None

    async def _renew(self) -> None:
        self._renew_at = time.monotonic() + self._renew_seconds
        try:
            await start(self.journal.renew())
        except _LOST:
            self._renew_at = math.inf
            raise


def _note_cancellation(of: weakref.ref[InvocationContext], task: asyncio.Task[Any]) -> None:
    """ADK does this for every run but a `Workflow`'s live one."""
    if task.cancelled() and (context := of()):
        context._abort_state.aborted = True


class _Heartbeat:
    """Renews leases from a thread, since a tool that blocks the event loop is still alive."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.runs: dict[int, Run] = {}
        self._lock = threading.Lock()
        self._is_beating = False

    def add(self, run: Run) -> None:
        with self._lock:
            self.runs[id(run.session)] = run
            if not self._is_beating:
                threading.Thread(
                    target=lambda: asyncio.run(self._beat()), name="longlog-leases", daemon=True
                ).start()
                self._is_beating = True

    def remove(self, run: Run) -> bool:
        with self._lock:
            is_there = self.runs.get(id(run.session)) is run
            if is_there:
                del self.runs[id(run.session)]
            return is_there

    async def _beat(self) -> None:
        """A renewal waits for its run's append, which may stall. So none waits for another."""
        busy: set[Run] = set()

        async def attend(run: Run, work: Coroutine[None, None, None]) -> None:
            try:
                await work
            except Exception as error:
                logger.warning("A lease in session %r was not kept: %s", run.session.id, error)
            busy.remove(run)

        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(_BEAT_SECONDS)
                with self._lock:
                    if not (runs := list(self.runs.values())):
                        self._is_beating = False
                        return
                for run in runs:
                    if run not in busy and (work := run.beat()):
                        busy.add(run)
                        tasks.create_task(attend(run, work))


_heartbeat = _Heartbeat()
os.register_at_fork(after_in_child=_heartbeat.reset)


class RunPlugin(BasePlugin):
    """Tells the store when a run begins and ends, which a session service is not told."""

    _has_stood_aside = False

    def _join(self, context: InvocationContext) -> Run | None:
        if not _origins.is_foreign_evaluation(context):
            return Run.joining(context)
        if not self._has_stood_aside:
            logger.warning(_STANDING_ASIDE, type(context.session_service).__name__)
            for plugin in context.plugin_manager.plugins:
                if isinstance(plugin, RunPlugin):
                    plugin._has_stood_aside = True
        return None

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: types.Content
    ) -> None:
        self._join(invocation_context)

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        if run := self._join(invocation_context):
            await run.open()

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> dict[str, Any] | None:
        # A resumed call that was redacted meanwhile would run on its tool's defaults.
        return {"error": _ARGUMENTS_GONE} if "[redacted]" in tool_args else None

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        if run := Run.of(invocation_context.session):
            await run.close("finished" if _has_finished(invocation_context) else "stopped")
            if run.follower and not invocation_context.is_aborted:
                await run.follower.after_run()

    async def on_run_error_callback(
        self, *, invocation_context: InvocationContext, error: Exception
    ) -> None:
        if run := Run.of(invocation_context.session):
            await run.close("raised")


def _has_finished(context: InvocationContext) -> bool:
    """ADK also ends a run whose caller stopped reading, often at the agent's final answer."""
    if context.is_aborted:
        return False
    if not isinstance(sys.exception(), GeneratorExit | asyncio.CancelledError):
        return True
    root = context.agent.root_agent if isinstance(context.agent, BaseAgent) else None
    return _progress.is_over(root, _progress.events_of(context.session, context.invocation_id))
