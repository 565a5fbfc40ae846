"""Chat messages in OpenAI's shape and in Anthropic's, and any event as one.

A message is stored as it was given, and goes back to its own provider unchanged. For another, or
once it is redacted, it is rebuilt from its gist.
"""

import abc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from longlog import _json
from longlog._recall import Declaration
from longlog._records import LoggedEvent, PromptItem, TokenUsage

Message: TypeAlias = dict[str, Any]

REDACTED = "[redacted]"
"""What stands in place of a redacted payload or checkpoint."""
ARGUMENTS_GONE = "This call's arguments were redacted, so it was not repeated. It may have run."


class ToolCall(NamedTuple):
    id: str
    tool: str
    arguments: Any
    """An object, unless the model wrote something else."""


@dataclass(frozen=True)
class Gist:
    """What every provider can be told of a message."""

    role: Literal["user", "assistant"]
    text: str = ""
    calls: Sequence[ToolCall] = ()
    results: Mapping[str, str] = field(default_factory=dict)
    """Each result as text, by its call's id."""


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else _json.payload(value).decode()


class Shape(abc.ABC):
    """One provider's way of writing messages."""

    content_type: str

    @abc.abstractmethod
    def read(self, message: Message) -> Gist: ...

    @abc.abstractmethod
    def write(self, gist: Gist) -> list[Message]: ...

    @abc.abstractmethod
    def unwrap(self, given: Message) -> tuple[list[Message], TokenUsage | None]:
        """A response or a message, as messages with at most one result each."""

    @abc.abstractmethod
    def join(self, messages: Iterable[Message]) -> list[Message]:
        """Messages in sending order, as the provider accepts them."""

    @abc.abstractmethod
    def declare(self, tool: Declaration) -> dict[str, Any]: ...

    def prompt(self, items: Iterable[PromptItem]) -> list[Message]:
        return self.join(message for item in items for message in self._messages(item))

    def _messages(self, item: PromptItem) -> list[Message]:
        if item.event and item.event.content_type == self.content_type:
            return [item.event.content]
        return self.write(gist_of_item(item))


class _OpenAi(Shape):
    content_type = "application/vnd.openai.chat+json"

    def read(self, message: Message) -> Gist:
        text = _words(message.get("content") or message.get("refusal"))
        if "tool_call_id" in message:
            return Gist("user", results={message["tool_call_id"]: text})
        calls = []
        for call in message.get("tool_calls") or ():
            body = call.get("function") or call["custom"]
            arguments = _parsed(body["arguments"]) if "arguments" in body else body.get("input")
            calls.append(ToolCall(call["id"], body["name"], arguments))
        return Gist(_role(message), text, calls)

    def write(self, gist: Gist) -> list[Message]:
        messages: list[Message] = [
            {"role": "tool", "tool_call_id": id, "content": text}
            for id, text in gist.results.items()
        ]
        calls = [
            {"id": id, "type": "function", "function": {"name": tool, "arguments": text_of(given)}}
            for id, tool, given in gist.calls
        ]
        if calls:
            messages.append({"role": gist.role, "content": gist.text or None, "tool_calls": calls})
        elif gist.text:
            messages.append({"role": gist.role, "content": gist.text})
        return messages

    def unwrap(self, given: Message) -> tuple[list[Message], TokenUsage | None]:
        message = given["choices"][0]["message"] if "choices" in given else given
        # The API refuses an empty list of calls, though some servers answer with one.
        message = {key: value for key, value in message.items() if value or key != "tool_calls"}
        return [message], _usage(given, ["prompt_tokens"], "completion_tokens")

    def join(self, messages: Iterable[Message]) -> list[Message]:
        return [
            each if each.get("content") or each.get("tool_calls") else {**each, "content": ""}
            for each in messages
        ]

    def declare(self, tool: Declaration) -> dict[str, Any]:
        named = {"name": tool.name, "description": tool.description}
        return {"type": "function", "function": {**named, "parameters": tool.parameters}}


class _Anthropic(Shape):
    content_type = "application/vnd.anthropic.message+json"

    def read(self, message: Message) -> Gist:
        blocks = _blocks(message)
        calls = [ToolCall(it["id"], it["name"], it["input"]) for it in _of(blocks, "tool_use")]
        results = {
            it["tool_use_id"]: _words(it.get("content")) for it in _of(blocks, "tool_result")
        }
        return Gist(_role(message), _words(blocks), calls, results)

    def write(self, gist: Gist) -> list[Message]:
        results = [
            {"type": "tool_result", "tool_use_id": id, "content": text}
            for id, text in gist.results.items()
        ]
        calls = [
            {"type": "tool_use", "id": id, "name": tool, "input": _as_object(given)}
            for id, tool, given in gist.calls
        ]
        said = [*_blocks({"content": gist.text}), *calls] if calls else gist.text
        parts = [("user", results), (gist.role, said)]
        return [{"role": role, "content": content} for role, content in parts if content]

    def unwrap(self, given: Message) -> tuple[list[Message], TokenUsage | None]:
        role, blocks = given["role"], _blocks(given)
        parts = [given.get("content") or ""]
        if results := list(_of(blocks, "tool_result")):
            rest = [block for block in blocks if block not in results]
            parts = [part for part in (*([each] for each in results), rest) if part]
        counts = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]
        usage = _usage(given, counts, "output_tokens")
        return [{"role": role, "content": part} for part in parts], usage

    def join(self, messages: Iterable[Message]) -> list[Message]:
        """The results of one message's calls must share a message, and none may be empty."""
        joined: list[Message] = []
        for message in messages:
            if not _blocks(message):
                continue
            if joined and joined[-1]["role"] == message["role"]:
                message = {**message, "content": _blocks(joined.pop()) + _blocks(message)}
            joined.append(message)
        return joined

    def declare(self, tool: Declaration) -> dict[str, Any]:
        return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


SHAPES: dict[str, Shape] = {"openai": _OpenAi(), "anthropic": _Anthropic()}
_READERS = {shape.content_type: shape for shape in SHAPES.values()}


def gist_of_item(item: PromptItem) -> Gist:
    if item.event:
        return gist_of(item.event)
    text = item.text or ""
    return Gist("user", results={item.call: text}) if item.call else Gist("user", text)


def gist_of(event: LoggedEvent) -> Gist:
    """Of an event in no shape known here, the header says who spoke, and what it calls."""
    if shape := _READERS.get(event.content_type):
        return shape.read(event.content)
    text = text_of(event.content) if event.content is not None else ""
    if event.payload and not text:
        text = f"[{event.content_type}]"
    results = {result.id: text for result in event.results}
    calls = [ToolCall(call.id, call.name or "tool", {}) for call in event.calls]
    is_users = event.author in ("user", "system", "developer", "") and not calls
    return Gist("user" if is_users else "assistant", "" if results else text, calls, results)


def _role(message: Message) -> Literal["user", "assistant"]:
    return "assistant" if message["role"] == "assistant" else "user"


def _blocks(message: Message) -> list[dict[str, Any]]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _of(blocks: list[dict[str, Any]], kind: str) -> Iterator[dict[str, Any]]:
    return (block for block in blocks if block["type"] == kind)


def _words(content: Any) -> str:
    """Files appear by their kind. Thoughts are for their own model alone."""
    unsaid = ("tool_use", "tool_result", "thinking", "redacted_thinking")
    blocks = (each for each in _blocks({"content": content}) if each["type"] not in unsaid)
    return "\n".join(block.get("text", f"[{block['type']}]") for block in blocks)


def _parsed(arguments: str) -> Any:
    try:
        value = _json.loads(arguments or "{}")
        _json.dumps(value)  # Python reads NaN, which a checkpoint cannot hold.
    except (ValueError, RecursionError):
        return arguments
    return value


def _as_object(arguments: Any) -> dict[str, Any]:
    return arguments if isinstance(arguments, dict) else {"input": arguments}


def _usage(response: Message, inputs: list[str], output: str) -> TokenUsage | None:
    if not (counts := response.get("usage")):
        return None
    total = sum(counts.get(name) or 0 for name in inputs)
    return TokenUsage(total, counts.get(output) or 0, response.get("model"))
