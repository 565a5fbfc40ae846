"""Changing the tools of one run's agents, and not the agents, which other runs may share."""

import contextlib
import functools
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeAlias

from agents.tool_context import ToolContext

from agents import AgentBase, FunctionTool, RunContextWrapper, Tool
from longlog import _native, _recall
from longlog._messages import text_of

Equip: TypeAlias = Callable[[AgentBase[Any], list[Tool]], list[Tool]]

_equipment: ContextVar[tuple[Equip | None, object]]
_equipment = ContextVar("longlog_equipment", default=(None, None))


@contextlib.contextmanager
def equipping(equip: Equip, *, only: RunContextWrapper[Any] | None) -> Iterator[None]:
    """Gives `equip` the last word on tools, within the block and in the tasks that it starts."""
    _join_agents()
    outer = _equipment.set((equip, only))
    try:
        yield
    finally:
        _equipment.reset(outer)


@functools.cache
def _join_agents() -> None:
    """A run has no hook for tools, and copies of its agents would show in its hooks and result."""
    find = AgentBase.get_all_tools

    @functools.wraps(find)
    async def get_all_tools(
        self: AgentBase[Any], run_context: RunContextWrapper[Any]
    ) -> list[Tool]:
        tools, (equip, only) = await find(self, run_context), _equipment.get()
        return equip(self, tools) if equip and (only is None or only is run_context) else tools

    AgentBase.get_all_tools = get_all_tools  # type: ignore[method-assign]


def recall_tools(
    session: _native.Session, is_allowed: Callable[[], Awaitable[bool]], *, has_filter: bool
) -> list[FunctionTool]:
    """A filter has never been given the user's other sessions, so with one those are closed."""
    others: dict[str, int] | None = {} if has_filter else None

    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        if not await is_allowed():
            return text_of({"error": "the history is not available to this agent"})
        return text_of(await _recall.answer(session, context.tool_name, arguments, others=others))

    return [
        FunctionTool(it.name, it.description, it.parameters, invoke, strict_json_schema=False)
        for it in _recall.DECLARATIONS
    ]
