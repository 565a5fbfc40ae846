"""Finding the invocations that stopped, and going on with them."""

import asyncio
import logging
import uuid
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import timedelta

from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.run_config import RunConfig
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event
from google.adk.runners import Runner
from google.adk.sessions import Session
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from longlog import _native, steps
from longlog._loop import start
from longlog._records import InvocationInfo
from longlog.adk import _origins, _progress
from longlog.adk._run import Run, RunPlugin, claims
from longlog.adk._service import LonglogSessionService
from longlog.errors import InvalidError, InvocationStatusError

logger = logging.getLogger("longlog")

CONCURRENCY = 8
MAX_ATTEMPTS = 5
_NOT_SWEPT = (
    "resume_every has no effect here, but only under ADK's own server; "
    "a program that makes its own Runner calls resume_all"
)


class ResumePlugin(RunPlugin):
    """Records each invocation as running, paused, interrupted or completed.

    It commits checkpoints with the run's events, and renews the run's lease in the background.
    An exception or a cancellation leaves the invocation interrupted.

    - A run that is going on is `running`. A thread renews its lease, even while a tool blocks the
      event loop.
    - One that waits for a long-running tool, a confirmation, credentials, input, or the user's part
      in a task is `paused`.
    - One that raised, was cancelled or aborted, or whose caller stopped reading before its end, is
      `interrupted` without waiting for the lease.
    - One that lost its process is `interrupted`: at once in a directory, and after the lease (30 s)
      on a server or PostgreSQL.
    - One that ended is `completed`. So is a live run whose caller hung up, but that is `failed` if
      it cut a tool short, and `paused` if a function response is awaited.

    `runner.run_async` with an `invocation_id` or a function response claims the invocation, as
    `resume` does. An owner that was replaced gets `StaleSessionError` on its next append. A tool
    that a `Workflow` crashed in is repeated either way, where ADK's in-memory service skips it.

    The plugin ignores the nested run of an `AgentTool`. It does not support
    `BufferedSessionService`, which acknowledges events before they are stored.
    """

    _every: timedelta | None = None
    _is_swept = _has_warned = False

    def __init__(
        self, name: str = "longlog_resume", *, resume_every: timedelta | None = None
    ) -> None:
        """With `resume_every`, ADK's server resumes interrupted runs at its start and so often.

        That server is `adk web`, `adk api_server` or `get_fast_api_app`. At its start it loads each
        app that has a running or interrupted invocation, so no request is needed. For that, the
        service wraps ADK's `ApiServer.get_fast_api_app`.

        It resumes what `resume_all` would: 8 at a time, and none that has had 5 owners, whether
        they raised or died. It leaves a paused invocation alone, and one that was cancelled or
        aborted, as when its client disconnected. The events go to the session, and an error is
        logged. At shutdown a resumed run is left interrupted, for the next server.

        Under a `Runner` of your own the option only logs a warning. Call `resume_all` there.
        """
        super().__init__(name)
        if resume_every is not None and resume_every <= timedelta(0):
            raise InvalidError("resume_every must be longer than zero")
        self._every = resume_every

    def _join(self, context: InvocationContext) -> Run | None:
        if run := super()._join(context):
            run.is_resumable = True
            if self._every and not (self._is_swept or self._has_warned):
                self._has_warned = True
                logger.warning(_NOT_SWEPT)
        return run


def idempotency_key(tool_context: ToolContext) -> str:
    """A key that is the same on every attempt at this tool call, and no other call's.

    Tools run at least once. Hand the key to whatever the tool changes, so that a repeat is ignored.
    """
    call, run = tool_context.function_call_id or "", Run.of(tool_context.session)
    if _origins.is_foreign_evaluation(tool_context._invocation_context):
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{tool_context.invocation_id} {call}"))
    key = run.turn.key_of(call) if run else None
    if key is None:
        raise InvalidError(
            "only a stored call has an idempotency key: the app needs ResumePlugin, "
            "and the tool must not be inside an AgentTool"
        )
    return key


async def resume(
    runner: Runner,
    invocation: InvocationInfo,
    *,
    new_message: types.Content | None = None,
    run_config: RunConfig | None = None,
) -> AsyncGenerator[Event, None]:
    """Claims an interrupted or paused invocation, and yields the rest of its events.

    `new_message` holds the function responses that a paused one waits for. Raises
    `InvocationStatusError` if someone else has claimed it, or it has ended.
    """
    turn = await _claim(runner, invocation)
    claim = (invocation.incarnation, invocation.id)
    claims[claim] = turn
    ending: steps.Step | None = None
    try:
        session = await _load(runner, invocation, None)
        ending = pause = _progress.pause(session, invocation.id)
        stored = _progress.events_of(session, invocation.id)
        # ADK would have an `LlmAgent` that has ended start again.
        has_ended = any(event.actions.end_of_agent for event in stored[-1:])
        if new_message or not (has_ended and _progress.is_over(runner.agent, stored)):
            events = runner.run_async(
                user_id=session.user_id,
                session_id=session.id,
                invocation_id=invocation.id,
                new_message=new_message,
                run_config=run_config,
            )
            async with aclosing(events):
                async for event in events:
                    yield event
        ending = pause or steps.Completed()
    finally:
        # No run took the claim: ADK refused the message, or there was nothing left to do.
        if claims.get(claim) is turn:
            await start(claims.pop(claim).close(ending))


async def _load(runner: Runner, invocation: InvocationInfo, recent: int | None) -> Session:
    app, user, id = invocation.session
    if app != runner.app_name:
        raise InvalidError(f"the invocation belongs to app {app!r}, not to {runner.app_name!r}")
    config = GetSessionConfig(num_recent_events=recent)
    session = await runner.session_service.get_session(
        app_name=app, user_id=user, session_id=id, config=config
    )
    if session is None:
        raise SessionNotFoundError(f"Session {id} not found.")
    return session


async def _claim(runner: Runner, invocation: InvocationInfo) -> _native.Turn:
    session = await _load(runner, invocation, 0)
    connection, _ = _origins.locate(session, runner.session_service)
    is_resumable = runner.resumability_config and runner.resumability_config.is_resumable
    is_recorded = any(isinstance(plugin, RunPlugin) for plugin in runner.plugin_manager.plugins)
    # With resumability off in the store, the claim gives the better reason.
    if connection.options.resumability and not (is_resumable and is_recorded):
        raise InvalidError(
            "to resume, the App needs ResumePlugin and ResumabilityConfig(is_resumable=True)"
        )
    stored = connection.store.attach(invocation.session, invocation.incarnation)
    turn = _native.Turn(stored, invocation.id)
    await start(turn.resume())
    return turn


async def session_if_due(
    runner: Runner, invocation: InvocationInfo, max_attempts: int
) -> Session | None:
    """The invocation's session, if it may be resumed without being named."""
    if invocation.status != "interrupted" or invocation.epoch >= max_attempts:
        return None
    try:
        session = await _load(runner, invocation, None)
    except SessionNotFoundError:
        return None
    said = (each for each in reversed(session.events) if each.author == "user" and each.content)
    is_newest = next((each.invocation_id for each in said), invocation.id) == invocation.id
    return session if is_newest else None


def by_session(invocations: Iterable[InvocationInfo]) -> dict[int, list[InvocationInfo]]:
    """Two runs in one session would be rivals, so a session's invocations go one after another."""
    groups: dict[int, list[InvocationInfo]] = {}
    for invocation in invocations:
        groups.setdefault(invocation.incarnation, []).append(invocation)
    return groups


@dataclass
class Resumed:
    """What became of one invocation in `resume_all`."""

    invocation: InvocationInfo
    events: list[Event] = field(default_factory=list)
    error: Exception | None = None
    """What stopped it, which leaves it interrupted."""


async def resume_all(
    runner: Runner,
    invocations: Iterable[InvocationInfo] | None = None,
    *,
    concurrency: int = CONCURRENCY,
    max_attempts: int = MAX_ATTEMPTS,
    run_config: RunConfig | None = None,
) -> list[Resumed]:
    """Claims and resumes invocations: by default, all the interrupted ones of the runner's app.

    Any number of workers may call this at once. What another has claimed is left out. So, unless
    they are named, are those that have had `max_attempts` owners, and those whose user has spoken
    since in another invocation, perhaps to ask for the same thing again.
    """
    if concurrency < 1:
        raise InvalidError("concurrency must be at least 1")
    if invocations is None:
        service = runner.session_service
        if not isinstance(service, LonglogSessionService):
            raise InvalidError("this runner has no LonglogSessionService, so name the invocations")
        found = await service.list_resumable(app_name=runner.app_name)
        invocations = [each for each in found if await session_if_due(runner, each, max_attempts)]
    waiting = iter(by_session(invocations).values())
    results: list[Resumed] = []

    async def work() -> None:
        for invocation in (each for session in waiting for each in session):
            result = Resumed(invocation)
            try:
                async for event in resume(runner, invocation, run_config=run_config):
                    result.events.append(event)
            except InvocationStatusError:
                continue
            except Exception as error:
                result.error = error
            results.append(result)

    await asyncio.gather(*(work() for _ in range(concurrency)))
    return results
