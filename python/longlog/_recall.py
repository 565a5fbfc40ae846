"""The tools by which an agent looks into its history, in no framework's shape."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from longlog import _native
from longlog._loop import start
from longlog.errors import DeniedError, InvalidError, UnavailableError

logger = logging.getLogger("longlog")


@dataclass(frozen=True)
class Declaration:
    """What a model is told of a tool. It never changes, so that a provider's cache stays hot."""

    name: str
    description: str
    parameters: dict[str, Any]


def _schema(required: list[str], **properties: tuple[str, str]) -> dict[str, Any]:
    described = {
        name: {"type": kind, "description": text} for name, (kind, text) in properties.items()
    }
    return {"type": "object", "properties": described, "required": required}


DECLARATIONS = (
    Declaration(
        "search_history",
        "Searches all of this conversation, including the turns that only a summary covers now. "
        "Use it before you say that you do not know something that may have come up earlier. "
        "Each hit has its position, seq, for read_history.",
        _schema(
            ["query"],
            query=("string", "Words, an identifier, or an exact phrase in double quotes."),
            page=("integer", "The next_page of an earlier answer."),
        ),
    ),
    Declaration(
        "read_history",
        "Reads earlier events of this conversation word for word, by their positions. "
        "If the answer has next, call again with those arguments for the rest.",
        _schema(
            ["first_seq", "last_seq"],
            first_seq=("integer", "The first position to read."),
            last_seq=("integer", "The last position to read."),
            offset=("integer", "From the next of an earlier answer."),
        ),
    ),
)


async def answer(
    session: _native.Session,
    name: str,
    arguments: Mapping[str, Any],
    *,
    branch: str | None = None,
    scope: str | None = None,
) -> dict[str, Any]:
    """The tool's result. Arguments that make no sense get an error in words for the model."""
    try:
        return await start(_call(session, name, arguments, (branch, scope)))
    except (InvalidError, UnavailableError) as error:
        return {"error": str(error)}


def _call(
    session: _native.Session,
    name: str,
    arguments: Mapping[str, Any],
    viewer: tuple[str | None, str | None],
) -> _native.Call[dict[str, Any]]:
    if name == "search_history":
        if (query := arguments.get("query")) is None:
            raise InvalidError("query is missing")
        text = str(query).encode(errors="replace").decode()
        return session.search_history(viewer, text, _number(arguments, "page", 1))
    first, last = (_number(arguments, name, None) for name in ("first_seq", "last_seq"))
    if first > last:
        raise InvalidError("first_seq must not be greater than last_seq")
    return session.read_history(viewer, first, last, _number(arguments, "offset", 0))


def _number(arguments: Mapping[str, Any], name: str, default: int | None) -> int:
    """Models also write 7 as 7.0 and as "7"."""
    value: Any = default if arguments.get(name) is None else arguments[name]
    try:
        return min(max(int(float(value)), 0), 1 << 62)
    except (TypeError, ValueError, OverflowError):
        raise InvalidError(f"{name} must be a whole number") from None


def heading(first_seq: int, last_seq: int) -> str:
    """What opens a summary, so that the model knows what to ask `read_history` for."""
    return f"[Summary of positions {first_seq} to {last_seq}]\n"


async def keep_history(session: _native.Session) -> None:
    """Switches that on for a session that was made without it, where the store allows."""
    try:
        await start(session.edit({"keep_history": True}))
    except (DeniedError, InvalidError) as error:
        logger.warning("Session %r keeps no history yet: %s", session.key.id, error)
