"""A session as a conversation with a model: all that an agent's loop needs, but the model."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from longlog import _json, _recall, steps
from longlog._horizon import Horizon, Summarizer, resolved
from longlog._messages import (
    ARGUMENTS_GONE,
    REDACTED,
    SHAPES,
    Gist,
    Message,
    Shape,
    gist_of,
    text_of,
)
from longlog._records import Call, Event, PendingCall, Replay
from longlog.aio._invocation import Invocation, with_key
from longlog.aio._session import Session
from longlog.errors import InvalidError


class Chat:
    """A session whose events are chat messages, in OpenAI's shape or in Anthropic's."""

    def __init__(
        self,
        session: Session,
        shape: Literal["openai", "anthropic"],
        *,
        summarizer: Summarizer | None = None,
    ) -> None:
        """It holds nothing but its arguments.

        Args:
            shape: That of OpenAI's chat completions, or of Anthropic's messages.
            summarizer: A `ModelSummarizer`, or a function that summarizes a `Plan`'s `text`.
                Without one, nothing is compacted.
        """
        if shape not in SHAPES:
            raise InvalidError(f"shape must be one of {sorted(SHAPES)}, and not {shape!r}")
        self.session, self._shape, self._summarizer = session, SHAPES[shape], summarizer

    @property
    def recall_tools(self) -> list[dict[str, Any]]:
        """`search_history` and `read_history`, to declare to the model. Empty without `recall`."""
        tools = _recall.DECLARATIONS if self.session._connection.options.recall else ()
        return [copy.deepcopy(self._shape.declare(tool)) for tool in tools]

    async def messages(self) -> list[Message]:
        """What to send to the model: summaries, then the newest messages, each call answered."""
        prompt = await Horizon(self.session, self._summarizer).prompt()
        return self._shape.prompt(prompt.items)

    def turn(self, id: str, message: str | Mapping[str, Any] | None = None) -> "Turn":
        """For `async with`, which stores the user's message, or resumes the turn with this id."""
        if isinstance(message, str):
            message = {"role": "user", "content": message}
        opening = [] if message is None else _entries(self._shape, message, {})
        return Turn(self.session, id, opening, self._summarizer, self._shape)


class Turn(Invocation):
    """An invocation that goes from a user's message to the model's reply. From `Chat.turn`."""

    reply: str | None = None
    """The model's last words, once a message of its own that calls no tool ends the turn."""

    def __init__(
        self,
        session: Session,
        id: str,
        opening: Sequence[Event | steps.Step],
        summarizer: Summarizer | None,
        shape: Shape,
    ) -> None:
        super().__init__(session, id, opening, summarizer)
        self._shape = shape

    @property
    def calls(self) -> list[PendingCall]:
        """The calls that have no result yet, also those from before a crash."""
        return list(self._pending.values())

    async def messages(self) -> list[Message]:
        """As `Chat.messages`. They end with this turn, even if others came while it waited."""
        return self._shape.prompt((await self._horizon.prompt(self.id)).items)

    async def add(self, message: Any) -> None:
        """Stores a model's whole response, or any message, as a dict or as its SDK's object."""
        entries = _entries(self._shape, message, self._pending)
        await self.append(*entries)
        last = [each for each in entries if isinstance(each, Event)][-1]
        self.reply = _reply(self._shape.read(_json.loads(last.content)))

    async def run(self, call: PendingCall, tools: Mapping[str, Callable[..., Any]]) -> None:
        """Runs the tool that a call names, as `call` does, and stores its result as a message.

        It knows the recall tools itself. The model is told if it named no tool, or gave arguments
        that the tool does not take.
        """
        self._check_owned()
        if call.id in self._pending:
            await self.answer(call, await self._result(call, tools))

    async def answer(self, call: PendingCall, result: Any) -> None:
        """Stores a call's result without running anything, as for one that was refused."""
        [message] = self._shape.write(
            Gist("user", results={call.id: _json.nearest(text_of(result))})
        )
        await self.add(message)

    async def _result(self, call: PendingCall, tools: Mapping[str, Callable[..., Any]]) -> Any:
        if call.arguments == REDACTED:
            return {"error": ARGUMENTS_GONE}
        if not isinstance(call.arguments, dict):
            return {"error": "The arguments must be a JSON object."}
        if tool := tools.get(call.tool):
            arguments = with_key(tool, call.arguments, call.idempotency_key)
            try:
                inspect.signature(tool).bind(**arguments)
            except TypeError as mistake:
                return {"error": f"The arguments do not fit: {mistake}."}
            return await resolved(tool(**arguments))
        is_recall = any(call.tool == each.name for each in _recall.DECLARATIONS)
        if is_recall and self._session._connection.options.recall:
            return await _recall.answer(self._session._session, call.tool, call.arguments)
        return {"error": f"There is no tool {call.tool!r}."}

    async def _open(self) -> None:
        if self._opening:
            await super()._open()
        else:
            # Without a message there is nothing to answer, so it must have begun before.
            await self._claim()

    def _take_up(self, replay: Replay) -> None:
        super()._take_up(replay)
        self.reply = _reply(gist_of(replay.events[-1])) if replay.events else None


def _reply(last: Gist) -> str | None:
    return last.text if last.role == "assistant" and not (last.calls or last.results) else None


def _entries(
    shape: Shape, given: Any, pending: Mapping[str, PendingCall]
) -> list[Event | steps.Step]:
    """A message as events, each with the checkpoints of the calls that it makes or answers."""
    if hasattr(given, "model_dump"):
        given = given.model_dump(mode="json", exclude_none=True)
    try:
        messages, usage = shape.unwrap(given)
        gists = [shape.read(message) for message in messages]
    except (LookupError, TypeError, AttributeError) as error:
        raise InvalidError(f"that is no message in this chat's shape: {error!r}") from error
    entries: list[Event | steps.Step] = []
    for message, gist in zip(messages, gists, strict=True):
        tools = (pending[id].tool if id in pending else "tool" for id in gist.results)
        event = Event(
            next(tools, message["role"]),
            _json.dumps(message).encode(),
            content_type=shape.content_type,
            calls=[Call(call.id, call.tool) for call in gist.calls],
            results=list(gist.results),
            usage=usage,
        )
        entries.append(event)
        entries += (steps.CallStarted(*call) for call in gist.calls)
        entries += (steps.CallFinished(*result) for result in gist.results.items())
    return entries
