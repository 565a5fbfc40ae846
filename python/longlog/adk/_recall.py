"""Recall in ADK's shapes: the two tools, and the memory service."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Unpack

from google.adk.events import Event
from google.adk.memory import BaseMemoryService
from google.adk.memory.base_memory_service import SearchMemoryResponse
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.sessions import Session
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from longlog import _json, _recall
from longlog._loop import start
from longlog._records import Hit
from longlog._settings import Settings
from longlog._store import StoreOrLocation
from longlog.adk import _callbacks, _origins
from longlog.adk._revision import key_of
from longlog.adk._run import Run
from longlog.adk._service import LonglogSessionService
from longlog.errors import InvalidError

_OFFERED_KEY = "longlog_recall"


class _RecallTool(BaseTool):
    def __init__(self, declared: _recall.Declaration) -> None:
        super().__init__(name=declared.name, description=declared.description)
        self._schema = types.Schema.model_validate(declared.parameters)

    def _get_declaration(self) -> types.FunctionDeclaration:
        schema = self._schema.model_copy(deep=True)
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters=schema
        )

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> dict[str, Any]:
        context = tool_context._invocation_context
        connection, incarnation = _origins.locate(context.session, context.session_service)
        store = run.store if (run := Run.of(context.session)) else connection.store
        session, others = store.attach(key_of(context.session), incarnation), None
        callbacks = _callbacks.names(context)
        sees_others = bool(callbacks) and await start(session.recalls_across_sessions())
        if sees_others:
            record = _callbacks.Record(tool_context, callbacks)
            rows = _json.loads(await start(store.adk_list(context.app_name, context.user_id)))
            others = {id: record.passed_in(state) for _, _, id, _, _, state in rows}
        branch, scope = context.branch, context.isolation_scope
        return await _recall.answer(
            session, self.name, args, branch=branch, scope=scope, others=others
        )


TOOLS: dict[str, BaseTool] = {each.name: _RecallTool(each) for each in _recall.DECLARATIONS}


def offer_tools(request: LlmRequest) -> None:
    """Providers refuse a request that has its only functions beside a schema or a built-in tool."""
    if request.tools_dict or not (request.config.tools or request.config.response_schema):
        request.append_tools([TOOLS[name] for name in TOOLS if name not in request.tools_dict])


def _offered(request: LlmRequest) -> set[str]:
    declared = {
        each.name for tool in _functions(request) for each in tool.function_declarations or ()
    }
    return {
        name for name in TOOLS if request.tools_dict.get(name) is TOOLS[name] and name in declared
    }


def _functions(request: LlmRequest) -> list[types.Tool]:
    tools = (request.config.tools if request.config else None) or ()
    return [tool for tool in tools if isinstance(tool, types.Tool) and tool.function_declarations]


def withdraw_tools(request: LlmRequest) -> None:
    ours = {name for name in TOOLS if request.tools_dict.get(name) is TOOLS[name]}
    for name in ours:
        del request.tools_dict[name]
    for tool in _functions(request):
        kept = [each for each in tool.function_declarations or () if each.name not in ours]
        tool.function_declarations = kept or None
        if request.config.tools and tool == types.Tool():
            request.config.tools = [
                each for each in request.config.tools if each is not tool
            ] or None


def settle_tools(request: LlmRequest) -> set[str]:
    """The tools that the model is offered. ADK would also run one whose declaration is gone."""
    offered = _offered(request)
    for name in TOOLS.keys() - offered:
        if request.tools_dict.get(name) is TOOLS[name]:
            del request.tools_dict[name]
    return offered


def mark_calls(response: LlmResponse, offered: set[str]) -> None:
    """Has the response's event say which of its calls are to tools that were offered."""
    parts = (response.content.parts if response.content else None) or ()
    if called := offered & {part.function_call.name for part in parts if part.function_call}:
        response.custom_metadata = (response.custom_metadata or {}) | {_OFFERED_KEY: sorted(called)}


def offered_calls(event: Event) -> list[types.FunctionCall]:
    """Those that `mark_calls` has marked."""
    names = (event.custom_metadata or {}).get(_OFFERED_KEY)
    if not isinstance(names, list):
        return []
    return [call for call in event.get_function_calls() if call.name in names]


class LonglogMemoryService(BaseMemoryService):
    """ADK's memory service over a user's sessions, as they are stored. There is nothing to add."""

    def __init__(
        self,
        uri: StoreOrLocation | LonglogSessionService,
        *,
        limit: int = 10,
        agents_dir: str | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        """Searches the store of a session service, or opens one as that does.

        Args:
            uri: The service, its store, or that store's location.
            limit: The most memories that a search gives.
        """
        if not isinstance(uri, LonglogSessionService):
            uri = LonglogSessionService(uri, **settings)
        elif settings:
            raise InvalidError("that store is open already; give its settings to its service")
        self._sessions, self._limit = uri, limit

    async def add_session_to_memory(self, session: Session) -> None:
        """Does nothing, since an event can be found as soon as it is appended."""

    async def add_events_to_memory(
        self,
        *,
        app_name: str,
        user_id: str,
        events: Sequence[Event],
        session_id: str | None = None,
        custom_metadata: Mapping[str, object] | None = None,
    ) -> None:
        """Does nothing, as `add_session_to_memory`."""

    async def search_memory(
        self, *, app_name: str, user_id: str, query: str
    ) -> SearchMemoryResponse:
        store = self._sessions._connection.store
        hits = await start(store.adk_memories(app_name, user_id, query, self._limit))
        return SearchMemoryResponse(memories=[_memory(hit) for hit in hits])


def _memory(hit: Hit) -> MemoryEntry:
    try:
        time = datetime.fromtimestamp(hit.event.timestamp, UTC).isoformat()
    except (OverflowError, OSError, ValueError):
        time = None  # A timestamp is the caller's data, and may be no date at all.
    role = "user" if hit.event.author == "user" else "model"
    return MemoryEntry(
        id=hit.event.id,
        author=hit.event.author,
        timestamp=time,
        content=types.Content(role=role, parts=[types.Part(text=hit.snippet)]),
        custom_metadata={"session_id": hit.session, "position": hit.seq},
    )
