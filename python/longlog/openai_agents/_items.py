"""The items of the Responses API as events, and back."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from longlog import _json
from longlog._messages import REDACTED, Gist, gist_of, gist_of_item, text_of
from longlog._records import Call, Event, LoggedEvent, PromptItem

Item: TypeAlias = dict[str, Any]

CONTENT_TYPE = "application/vnd.openai.items+json"
_TEXT_CALLS = ("function_call", "custom_tool_call", "shell_call", "local_shell_call")
_OUTPUT_TYPES = {
    **{kind: f"{kind}_output" for kind in (*_TEXT_CALLS, "apply_patch_call", "computer_call")},
    "tool_search_call": "tool_search_output",
    "program": "program_output",
    "mcp_approval_request": "mcp_approval_response",
}
_OUTPUTS = frozenset(_OUTPUT_TYPES.values())
_MODELS_ROLES = ("assistant", "")
_BLANK_PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAAC0lEQVR4nGNgAAIAAAUAAXpeqz8AAAAASUVORK5CYII="
)


def opened(item: Item) -> Call | None:
    """The call that an item makes. A hosted one that gets no output opens none."""
    if (kind := _text(item, "type")) not in _OUTPUT_TYPES:
        return None
    id = _text(item, "id" if kind == "mcp_approval_request" else "call_id")
    return Call(id, _text(item, "name") or kind.removesuffix("_call")) if id else None


def answered(item: Item) -> str:
    """The id of the call that an item answers, or nothing."""
    if (kind := _text(item, "type")) not in _OUTPUTS:
        return ""
    own = _text(item, "id") if kind == "local_shell_call_output" else ""
    return _text(item, "call_id") or _text(item, "approval_request_id") or own


def calls_in(items: Iterable[Item]) -> dict[str, Item]:
    return {call.id: item for item in items if (call := opened(item))}


def _text(item: object, name: str) -> str:
    value = item.get(name) if isinstance(item, dict) else None
    return value if isinstance(value, str) else ""


def events_of(
    items: Iterable[Item],
    *,
    agent: str = "assistant",
    tools: Mapping[str, str] | None = None,
    awaited: Collection[str] = (),
) -> list[Event]:
    """`tools` names those of earlier calls, and `awaited` the calls that wait for an approval."""
    names, batch = dict(tools or {}), os.urandom(16).hex()
    events: list[Event] = []
    for group in _groups(items):
        calls = [Call(it.id, it.name, it.id in awaited) for it in map(opened, group) if it]
        names.update((call.id, call.name) for call in calls)
        role, result = _text(group[0], "role"), answered(group[0])
        event = Event(
            names.get(result, "tool") if result else agent if role in _MODELS_ROLES else role,
            _json.payload(group),
            content_type=CONTENT_TYPE,
            id=f"{batch}-{len(events)}",
            calls=calls,
            results=[result] if result else (),
        )
        events.append(event)
    return events


def _groups(items: Iterable[Item]) -> Iterator[list[Item]]:
    """A model's consecutive items share an event, so that no summary parts reasoning from its call.

    Every other item has its own.
    """

    def is_models(item: Item) -> bool:
        return _text(item, "role") in _MODELS_ROLES and not answered(item)

    for are_models, run in itertools.groupby(items, is_models):
        group = list(run)
        yield from [group] if are_models else ([item] for item in group)


def items_of(events: Iterable[LoggedEvent]) -> list[Item]:
    reader = _Reader()
    return [item for event in events for item in reader.event(event)]


def input_of(prompt: Iterable[PromptItem]) -> list[Item]:
    """A prompt has each result after its call. Here a program's follows the calls that it made."""
    reader = _Reader()
    items: list[Item] = []
    held: dict[int, list[Item]] = {}
    for entry in prompt:
        if not (event := entry.event):
            items += reader.stand_in(entry)
            continue
        for seq in [seq for seq in held if seq < event.seq and not event.results]:
            items += held.pop(seq)
        own = reader.event(event)
        if own and _text(own[0], "type") == "program_output":
            held[event.seq] = own
        else:
            items += own
    return items + [item for own in held.values() for item in own]


class _Reader:
    """Rebuilds what was redacted, or written in another shape, so that calls still pair."""

    def __init__(self) -> None:
        self._calls: dict[str, Item] = {}

    def event(self, event: LoggedEvent) -> list[Item]:
        if event.content_type != CONTENT_TYPE:
            return self._rebuild(gist_of(event))
        items: list[Item] = _json.loads(event.payload)
        self._calls |= calls_in(items)
        return [self._fit(item) for item in items]

    def stand_in(self, entry: PromptItem) -> list[Item]:
        """An output that cannot say "unknown" is left out, and then the SDK drops its call."""
        call = self._calls.get(entry.call or "")
        if call and (call["type"] not in (*_TEXT_CALLS, "apply_patch_call") or call.get("async")):
            return []
        return self._rebuild(gist_of_item(entry))

    def _rebuild(self, gist: Gist) -> list[Item]:
        outputs = [
            output_for(self._calls.get(id, {"type": "function_call", "call_id": id}), text)
            for id, text in gist.results.items()
        ]
        calls = [
            {"type": "function_call", "call_id": id, "name": tool, "arguments": text_of(arguments)}
            for id, tool, arguments in gist.calls
        ]
        self._calls |= calls_in(calls)
        said = [{"role": gist.role, "content": gist.text}] if gist.text else []
        return [*outputs, *said, *calls]

    def _fit(self, item: Item) -> Item:
        """A redacted call comes back as a function's, whatever it was."""
        call = self._calls.get(answered(item))
        if call and call["type"] == "function_call" and item["type"] != "function_call_output":
            is_image = item["type"] == "computer_call_output"
            return output_for(
                call, "[screenshot]" if is_image else text_of(item.get("output", item))
            )
        return item


def output_for(call: Item, text: str) -> Item:
    """The output item that answers a call of any kind. A computer's text is a PNG in base64."""
    kind = call["type"]
    head = {"type": _OUTPUT_TYPES[kind]}
    if kind == "mcp_approval_request":
        return {**head, "approval_request_id": call["id"], "approve": False, "reason": text}
    head |= {name: call[name] for name in ("call_id", "caller") if call.get(name)}
    match kind:
        case "shell_call":
            outcome = {"type": "exit", "exit_code": 0}
            return {**head, "output": [{"stdout": text, "stderr": "", "outcome": outcome}]}
        case "apply_patch_call":
            return {**head, "status": "completed", "output": text}
        case "computer_call":
            url = f"data:image/png;base64,{_BLANK_PNG if text == REDACTED else text}"
            return {**head, "output": {"type": "computer_screenshot", "image_url": url}}
        case "tool_search_call":
            return {**head, "execution": call.get("execution", "client"), "tools": []}
        case "program":
            return {**head, "id": f"{call.get('id')}_out", "status": "completed", "result": text}
        case _:
            return {**head, "output": text}
