"""A session as a conversation with a model: all that an agent's loop needs, but the model."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from longlog import _json, _native, _recall
from longlog._horizon import Horizon, Summarizer, resolved
from longlog._messages import ARGUMENTS_GONE, REDACTED, Message, Shape, text_of
from longlog._records import Event, PendingCall
from longlog._request import Request
from longlog.aio._invocation import Invocation, with_key
from longlog.aio._session import Session
from longlog.errors import InvalidError

_SHAPES = {name: Shape(name) for name in ("openai", "anthropic")}


class Chat:
    """A session whose events are chat messages, in OpenAI's shape or in Anthropic's.

    A message goes back to its own provider as it was stored. Anthropic's consecutive messages of
    one role are joined, and what it would refuse is mended. Any other event is rebuilt:

    - A message in the other shape keeps its text, calls and results. Files appear by name and type,
      and thoughts not at all.
    - A plain `Event` becomes its content as text: the user's if the author is `user`, a result if
      it has `results`, and otherwise the model's.
    - A redacted one says `[redacted]`, and its calls have no arguments. Such a call that has not
      finished is answered with an error, and not run.

    The session is compacted after a turn, with `background` beside the next, and before a request
    whose prompt is short of room. A summarizing function counts as a model, and has two minutes a
    call. Turns that come while another is paused are told that its call's outcome is unknown.
    """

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
        if shape not in _SHAPES:
            raise InvalidError(f"shape must be one of {sorted(_SHAPES)}, and not {shape!r}")
        self.session, self._shape, self._summarizer = session, _SHAPES[shape], summarizer

    @property
    def recall_tools(self) -> list[dict[str, Any]]:
        """`search_history` and `read_history`, to declare to the model. Empty without `recall`."""
        return self._shape.native.recall_tools() if self.session._connection.options.recall else []

    async def messages(self) -> list[Message]:
        """What to send to the model: summaries, then the newest messages, each call answered."""
        turn = _native.Turn(self.session._session, "")
        await Horizon(self.session, self._summarizer).make_room(turn)
        return await _request(turn, self._shape).messages()

    def turn(self, id: str, message: str | Mapping[str, Any] | None = None) -> "Turn":
        """For `async with`, which stores the user's message, or resumes the turn with this id."""
        if isinstance(message, str):
            message = {"role": "user", "content": message}
        opening = [] if message is None else _events(self._shape, message, {})
        return Turn(self.session, id, opening, self._summarizer, self._shape)


class Turn(Invocation):
    """An invocation that goes from a user's message to the model's reply. From `Chat.turn`."""

    def __init__(
        self,
        session: Session,
        id: str,
        opening: Sequence[Event],
        summarizer: Summarizer | None,
        shape: Shape,
    ) -> None:
        super().__init__(session, id, opening, summarizer)
        self._shape = shape

    @property
    def calls(self) -> list[PendingCall]:
        """The calls that have no result yet, also those from before a crash."""
        return self._turn.pending_calls()

    @property
    def reply(self) -> str | None:
        """The model's last words, once a message of its own that calls no tool ends the turn."""
        return self._turn.reply()

    async def messages(self, *, system: Any = None, tools: Any = None) -> list[Message]:
        """As `Chat.messages`. They end with this turn, even if others came while it waited.

        Give it the instructions and the tools that go with them, so that those count against the
        budget and are recorded with the response. They are not among the messages.
        """
        await self._horizon.make_room(self._turn)
        return await _request(self._turn, self._shape, "", system, tools).messages()

    async def ask(self, create: Callable[..., Any], /, **arguments: Any) -> Any:
        """Calls `create(messages=…, **arguments)`, and stores and returns the response.

        If the provider finds the prompt too long, it asks again with a shorter one, and the
        session keeps the lower budget. In OpenAI's shape, `system` becomes the first message.
        """
        self._check_owned()
        system, opening = arguments.get("system"), []
        if self._shape is _SHAPES["openai"] and (system := arguments.pop("system", None)):
            system = {"role": "system", "content": system} if isinstance(system, str) else system
            opening = [system]
        await self._horizon.make_room(self._turn)
        model, tools = str(arguments.get("model", "")), arguments.get("tools")
        request = _request(self._turn, self._shape, model, system, tools)

        async def send(messages: list[Message]) -> Any:
            return await resolved(create(messages=[*opening, *messages], **arguments))

        response = await request.ask(send, await request.messages())
        await self.add(response)
        return response

    async def add(self, message: Any) -> None:
        """Stores a model's whole response, or any message, as a dict or as its SDK's object.

        Only a whole response has its token counts and its stop reason.
        """
        self._check_owned()
        tools = {call.id: call.tool for call in self.calls}
        await self._in_order(self._turn.add(_events(self._shape, message, tools)))

    async def run(self, call: PendingCall, tools: Mapping[str, Callable[..., Any]]) -> None:
        """Runs the tool that a call names, as `call` does, and stores its result as a message.

        It knows the recall tools itself. The model is told if it named no tool, or gave arguments
        that the tool does not take.

        What the tool raises is raised.
        """
        self._check_owned()
        if self._turn.pending_key(call.id):
            await self.answer(call, await self._result(call, tools))

    async def answer(self, call: PendingCall, result: Any) -> None:
        """Stores a call's result without running anything, as for one that was refused."""
        await self.add(self._shape.answer(call.id, text_of(result)))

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
        if call.tool in _recall.NAMES and self._session._connection.options.recall:
            return await _recall.answer(self._session._session, call.tool, call.arguments)
        return {"error": f"There is no tool {call.tool!r}."}

    def _open(self) -> _native.Call[None]:
        # Without a message there is nothing to answer, so it must have begun before.
        return super()._open() if self._opening else self._turn.reopen()


def _request(
    turn: _native.Turn, shape: Shape, model: str = "", system: Any = None, tools: Any = None
) -> Request[Message]:
    # A client's mark for an argument that is not given is false.
    system, tools = (_json.payload(_plain(it)) if it else None for it in (system, tools))
    return Request(turn, _native.Request(shape.native, model, system, tools, None, ""), _json.loads)


def _events(shape: Shape, given: Any, tools: Mapping[str, str]) -> list[Event]:
    # A message that is no JSON could not be sent to a model again.
    return shape.native.events([_json.dumps(_plain(given)).encode()], tools, "")


def _plain(value: Any) -> Any:
    """A value with each of a client's objects in it as that client would send it."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_unset=True, by_alias=True)
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    return [*map(_plain, value)] if isinstance(value, list | tuple) else value
