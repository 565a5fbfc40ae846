"""The tools by which an agent looks into its history, in no framework's shape."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from longlog import _json, _native
from longlog._loop import start


class Declaration(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]


DECLARATIONS = [Declaration(*tool) for tool in _native.recall_tools()]
NAMES = frozenset(each.name for each in DECLARATIONS)


async def answer(
    session: _native.Session,
    name: str,
    arguments: object,
    *,
    branch: str | None = None,
    scope: str | None = None,
    others: Mapping[str, int] | None = None,
) -> dict[str, Any]:
    """`arguments` is a mapping, or the JSON that the model wrote.

    For an agent with a filter, `others` says how far that has been through each other session.
    """
    is_json = isinstance(arguments, str)
    json = str(arguments).encode(errors="replace") if is_json else _json.payload(arguments)
    return await start(session.recall((branch, scope), others, name, json))
