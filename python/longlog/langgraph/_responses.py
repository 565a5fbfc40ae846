"""What LangChain leaves to its caller in a model's response: how it ended, and its calls' ids."""

from typing import Any

from langchain_core.messages import AIMessage

from longlog import _native

_UNFINISHED = {"length", "max_tokens", "content_filter", "refusal", "safety", "incomplete"}
_NOT_RUN = "(This response was cut off or refused, so none of its tool calls ran.)"
# By its type, the member in which a block of content repeats a call's id.
_CALL_BLOCKS = {"tool_use": "id", "tool_call": "id", "function_call": "call_id"}


def why_unfinished(response: AIMessage) -> str | None:
    facts = (
        response.response_metadata.get(it) for it in ("finish_reason", "stop_reason", "status")
    )
    return next(iter(_UNFINISHED & {str(it).lower() for it in facts}), None)


def settle_calls(turn: _native.Turn, response: AIMessage) -> None:
    """Takes out the calls that must not run, and gives the others ids that no earlier call has."""
    if (response.tool_calls or response.invalid_tool_calls) and why_unfinished(response):
        response.content = f"{response.text}\n\n{_NOT_RUN}".lstrip()
        response.tool_calls, response.invalid_tool_calls = [], []
        for name in ("tool_calls", "function_call"):
            response.additional_kwargs.pop(name, None)
    blocks: list[Any] = response.content if isinstance(response.content, list) else []
    blocks = [it for it in blocks if isinstance(it, dict) and it.get("type") in _CALL_BLOCKS]
    ids = turn.distinct_ids([call["id"] or "" for call in response.tool_calls])
    for call, id in zip(response.tool_calls, ids, strict=True):
        if own := next(
            (it for it in blocks if it.get(_CALL_BLOCKS[it["type"]]) == call["id"]), None
        ):
            own[_CALL_BLOCKS[own["type"]]] = id
            blocks = [it for it in blocks if it is not own]
        call["id"] = id
