"""Resuming under `adk web` and `adk api_server`, where no code of the user's holds the runner."""

import asyncio
import contextlib
import contextvars
import functools
import logging
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from fastapi import APIRouter, FastAPI
from google.adk.cli.api_server import ApiServer
from google.adk.runners import Runner
from google.adk.utils._runner_utils import _CALLER_CLOSED_EARLY_MSG

from longlog.adk._resume import ResumePlugin
from longlog.adk._service import LonglogSessionService
from longlog.adk._sweeper import Sweeper

logger = logging.getLogger("longlog")

_CLOSE_SECONDS = 5


@functools.cache
def join_servers() -> None:
    """ADK's server has no hook for its start, and loads an app only when a request names it."""
    build = ApiServer.get_fast_api_app

    @functools.wraps(build)
    def get_fast_api_app(server: ApiServer, *args: Any, **kwargs: Any) -> FastAPI:
        api = build(server, *args, **kwargs)
        if isinstance(service := server.session_service, LonglogSessionService):
            api.include_router(APIRouter(lifespan=_Server(server, service).lifespan))
        return api

    ApiServer.get_fast_api_app = get_fast_api_app  # type: ignore[assignment]


class _Server:
    """Sweeps each app that asks for it, with the server's own runner and on its loop."""

    def __init__(self, server: ApiServer, service: LonglogSessionService) -> None:
        self._server, self._service = server, service
        self._swept: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._load = server.get_runner_async
        server.get_runner_async = self._runner  # type: ignore[method-assign]

    @contextlib.asynccontextmanager
    async def lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        self._spawn(self._load_unfinished())
        try:
            yield
        finally:
            for task in self._tasks:
                # Under another message, ADK would fail the open calls as if a user had stopped it.
                task.cancel(_CALLER_CLOSED_EARLY_MSG)
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=_CLOSE_SECONDS)

    async def _load_unfinished(self) -> None:
        """One that is running may only be waiting for its dead owner's lease to end."""
        unfinished = self._service.store.invocations(unfinished=True)
        apps = (each.session.app for each in unfinished if each.status != "paused")
        found: set[str] = await asyncio.to_thread(set, apps)
        for app in found.intersection(self._server.agent_loader.list_agents()):
            try:
                await self._runner(app)
            except Exception:
                logger.warning("App %r was not loaded to be resumed", app, exc_info=True)

    async def _runner(self, app_name: str) -> Runner:
        runner = await self._load(app_name)
        if _seconds_between_sweeps(runner) and app_name not in self._swept:
            self._swept.add(app_name)
            self._spawn(self._sweep(app_name))
        return runner

    async def _sweep(self, app: str) -> None:
        sweeper = Sweeper(self._service, self._spawn, self._server.max_llm_calls)
        try:
            # The runner changes when the server reloads the app.
            while seconds := _seconds_between_sweeps(runner := await self._load(app)):
                await sweeper.sweep(runner)
                await asyncio.sleep(seconds)
        finally:
            self._swept.remove(app)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        # It is no part of the request, or the trace, that happened to start it.
        task = asyncio.create_task(work, name="longlog-resume", context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.remove)


def _seconds_between_sweeps(runner: Runner) -> float | None:
    for plugin in runner.plugin_manager.plugins:
        if isinstance(plugin, ResumePlugin) and plugin._every:
            plugin._is_swept = True
            return plugin._every.total_seconds()
    return None
