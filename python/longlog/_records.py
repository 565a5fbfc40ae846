"""What the store takes and returns. The extension builds and reads these by their field names."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeAlias, TypedDict

if TYPE_CHECKING:
    pass

Status: TypeAlias = Literal["running", "paused", "interrupted", "completed", "failed", "abandoned"]


class SessionKey(NamedTuple):
    """A session's name."""

    app: str
    user: str
    id: str


@dataclass(frozen=True, kw_only=True)
class SessionInfo:
    """A session at one moment, without its events or state."""

    key: SessionKey
    incarnation: int
    """Tells it from an earlier or later session of the same name."""
    created_at: datetime
    updated_at: datetime
    last_seq: int
    """The position of its newest event, or 0."""
    last_timestamp: float | None
    covered_seq: int
    """The last position under a summary, or 0."""
    unbroken_from: int
    """The position from which the log has no gaps."""
    pruned_events: int
    payload_bytes: int
    unfinished_invocations: int
    keep_history: bool
    title: str | None
    labels: dict[str, str]
    ttl: timedelta | None
    kept_from: int | None = None
    """If history was switched on after the session was made: the first position that it keeps."""
    redactions: int = 0
    """A cache of its events holds only while this stays."""
    verbatim: bool = False
    """Whether it is never compacted."""


@dataclass(frozen=True, kw_only=True)
class SessionPage:
    """One page of a listing, the most recently written first."""

    sessions: list[SessionInfo]
    next: str | None
    """The cursor of the next page, if there may be one."""


@dataclass(frozen=True)
class Call:
    """A tool call that an event opens."""

    id: str
    name: str = ""
    long_running: bool = False
    """Whether its final answer comes from outside: one by the call's own author is interim."""


@dataclass(frozen=True)
class CallResult:
    """An answer to the latest earlier call with this id."""

    id: str
    interim: bool = False


@dataclass(frozen=True)
class TokenUsage:
    """A model's own count of one request."""

    input_tokens: int
    output_tokens: int
    model: str | None = None


@dataclass(frozen=True)
class Event:
    """Something to append.

    NaN, a lone surrogate or an object without a JSON form raises `InvalidError` at the append, and
    nothing is stored.
    """

    author: str = ""
    content: Any = None
    """Any JSON value, or `bytes`, which come back as they are."""
    _: KW_ONLY
    id: str = ""
    """What makes a retry safe. If it is empty, the store gives a UUID."""
    invocation_id: str | None = None
    timestamp: float | None = None
    """Data that orders nothing. If it is unset, the store's clock gives it."""
    content_type: str | None = None
    """The media type of `bytes` content."""
    state_delta: Mapping[str, Any] = field(default_factory=dict)
    """Top-level keys to replace. `None` is a value."""
    state_remove: Sequence[str] = ()
    calls: Sequence[Call | str] = ()
    results: Sequence[CallResult | str] = ()
    usage: TokenUsage | None = None
    scope: str | None = None
    """The isolated task that it belongs to. No summary is given it."""
    anchors: Sequence[str] = ()
    """The newest covered event under each anchor key survives pruning."""
    standing: Sequence[str] = ()
    """The newest event under each standing key stays in the prompt, word for word."""
    key: str | None = None
    """Files it for a read by `key_prefix`. It is indexed in the clear, so it must be no secret."""
    rewinds_to: int | None = None
    """Makes it a marker that undoes this position and all after it, but leaves the state."""


@dataclass(frozen=True, kw_only=True)
class LoggedEvent:
    """An event as the log holds it."""

    seq: int
    id: str
    invocation_id: str | None
    author: str
    timestamp: float
    content: Any
    """The payload as a value, if its type is JSON or text; otherwise `None`."""
    content_type: str
    payload: bytes = field(repr=False)
    state_delta: dict[str, Any]
    state_remove: list[str]
    calls: list[Call]
    results: list[CallResult]
    usage: TokenUsage | None
    scope: str | None
    anchors: list[str]
    standing: list[str] = field(default_factory=list)
    rewound: bool
    """Whether a later rewind undid it."""
    rewinds_to: int | None
    """For a rewind's marker, the first position that it undoes."""
    redacted: bool = False
    key: str | None = None


@dataclass(frozen=True, kw_only=True)
class ChatCall:
    """A call of a tool."""

    id: str
    tool: str
    arguments: Any
    result: str | None
    """As text, unless it has none yet."""


@dataclass(frozen=True, kw_only=True)
class ChatFile:
    """An image, a recording or a document."""

    name: str | None
    """Its name, and its address if the message has only that."""
    media_type: str
    data: bytes | None


@dataclass(frozen=True, kw_only=True)
class ChatMessage:
    """What one side said at once."""

    seq: int
    role: Literal["user", "assistant", "system"]
    author: str
    timestamp: float
    text: str
    """Without thoughts. It may be empty."""
    calls: list[ChatCall]
    files: list[ChatFile]
    """Its own, and then those of its calls' results."""


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """One page of messages, the oldest first."""

    messages: list[ChatMessage]
    has_more: bool
    """Whether there are later ones, if the page was asked for by `after`, or else earlier ones."""


@dataclass(frozen=True, kw_only=True)
class Hit:
    """An event that a search found."""

    app: str
    user: str
    session: str
    """The id of its session."""
    seq: int
    score: float
    """Higher is better. Scores compare only within one search."""
    snippet: str
    offset: int
    """Where the snippet begins, in characters of the text that `read_history` gives."""
    by_meaning: bool
    """Whether it was found by its meaning alone, and has no word of the query."""
    event: LoggedEvent
    """For a summary, a stand-in by the author `summary`."""
    around: list[LoggedEvent]
    """Its neighbours, oldest first."""
    summary_from: int | None
    """Set if it is a summary of pruned events: it covers the positions from this one to `seq`."""


@dataclass(frozen=True, kw_only=True)
class Redacted:
    """What a redaction did, and what it could not do."""

    events: list[int]
    """Those that it changed: the ones named, and the ones known to quote them."""
    withdrew_summaries: bool
    """If so, the next compaction writes them again."""
    remaining_summaries: list[int]
    """The last position of each summary that was given an event and cannot be written again."""
    other_places: int = 0
    """How many summaries, checkpoints, reasons, state values and titles had the text too."""


@dataclass(frozen=True)
class CaughtUp:
    """A subscription has yielded everything up to `seq`, and what follows is live."""

    seq: int


@dataclass(frozen=True, kw_only=True)
class Position:
    """Where an event is."""

    id: str
    seq: int
    retried: bool
    """Whether it was there already."""


@dataclass(frozen=True, kw_only=True)
class Appended:
    """What an append did."""

    positions: list[Position]
    last_seq: int


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What stands in for a range of events."""

    first_seq: int
    last_seq: int
    text: str
    overlap: list[LoggedEvent]
    """The end of the previous window. It is for audit, and not for the agent's model."""
    state: dict[str, Any]
    """The session's own state as of `last_seq`."""
    created_at: datetime
    branches: dict[str, str] = field(default_factory=dict)
    """Where agents ran side by side: the text again, by the branch that may read each part."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Everything that a summarizer is given for one window."""

    first_seq: int
    last_seq: int
    absorbs: list[Summary]
    """Earlier summaries that the new one replaces. What it omits of them is lost."""
    overlap: list[LoggedEvent]
    events: list[LoggedEvent]
    ticket: bytes = field(repr=False)
    text: str = field(default="", repr=False)
    """The same as text for a model: all content in full, files by name and type, no thoughts."""


@dataclass(frozen=True, kw_only=True)
class Compacted:
    """What the commit of one window did."""

    first_seq: int
    last_seq: int
    absorbed_summaries: int
    pruned_events: int


@dataclass(frozen=True, kw_only=True)
class Usage:
    """How full a model's window is."""

    tokens: int
    estimated: bool
    model: str | None
    window: int | None
    percent: float | None


@dataclass(frozen=True)
class PromptItem:
    """One thing to send to a model.

    A `summary` or a `bridge` goes in the user's role. A `no_result` is the result of its `call`.
    """

    kind: Literal["summary", "bridge", "event", "no_result"]
    text: str | None = None
    """Set for all but an `event`."""
    event: LoggedEvent | None = None
    call: str | None = None


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """What to send to a model."""

    session: SessionInfo
    items: list[PromptItem]
    """In sending order: the summaries, the bridge, and the events, each result after its call."""
    usage: Usage


class Sent(TypedDict):
    """What a model was sent for a response, in the shape in which it was sent."""

    system: Any
    """The instructions, or `None` if longlog was not given them."""
    tools: Any
    """The same for the tools' declarations."""
    messages: list[dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a model is shown of a session."""

    session: SessionInfo
    summaries: list[Summary]
    events: list[LoggedEvent]
    left_out: int
    """How many events are neither here nor under a summary."""
    usage: Usage
    bridge: str | None = None
    """Excerpts of the events that are left out, if any are."""
    prompt: list[PromptItem] = field(default_factory=list)
    """As `Prompt.items`."""


@dataclass(frozen=True)
class Lease:
    """The right to write to an invocation, until someone else claims it."""

    invocation: str
    epoch: int

    @classmethod
    def shared(cls, invocation: str) -> Self:
        """One that anyone may use and nothing fences. A step under it sets the status."""
        return cls(invocation, 2**64 - 1)


@dataclass(frozen=True, kw_only=True)
class InvocationInfo:
    """An invocation that a checkpoint has begun."""

    session: SessionKey
    incarnation: int
    id: str
    status: Status
    epoch: int
    reason: str
    """Why it paused or failed."""
    first_seq: int | None
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class PendingCall:
    """A call that started and gave no result. Its tool may or may not have run."""

    id: str
    tool: str
    arguments: Any
    idempotency_key: str
    """The same on every attempt at this call."""


@dataclass(frozen=True, kw_only=True)
class CompletedCall:
    """A call that gave its final result."""

    id: str
    tool: str
    arguments: Any
    result: Any


@dataclass(frozen=True, kw_only=True)
class Replay:
    """Where an invocation stopped."""

    invocation: InvocationInfo
    agents: dict[str, Any]
    """Each agent's last saved state."""
    finished_agents: frozenset[str]
    events: list[LoggedEvent]
    completed_calls: list[CompletedCall]
    pending_calls: list[PendingCall]


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Something that is wrong with a store."""

    session: SessionKey | None
    detail: str


@dataclass(frozen=True, kw_only=True)
class Expired:
    """What a sweep did, or would do."""

    sessions: list[SessionKey]
    abandoned: list[InvocationInfo]
    spared: int
    """Sessions that had outlived their time, but stay for an unfinished invocation."""
    damaged: list[Problem] = field(default_factory=list)
    """The damage that it passed over."""


@dataclass(frozen=True, kw_only=True)
class RecordStats:
    """The records of one kind, and their size before compression."""

    kind: str
    count: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Stats:
    """Where the space goes."""

    sessions: int
    payload_bytes: int
    disk_bytes: int | None
    records: list[RecordStats]
    largest: list[SessionInfo]
    embedded_events: int
    unembedded_events: int
    """Those that only their words can find, until an embedder has been through them."""


# The rest are for this package alone. python/src explains their fields.


@dataclass(frozen=True, kw_only=True)
class Passage:
    is_summary: bool
    speaker: str
    text: str
    adk_event: bytes | None


@dataclass(frozen=True, kw_only=True)
class Piece:
    text: str
    passages: list[Passage]


BareEvent: TypeAlias = tuple[int, str | None, str, bytes]
"""An event's position, key, content type and payload."""
Numbered: TypeAlias = tuple[int, bytes]


@dataclass(frozen=True, kw_only=True)
class AdkPage:
    session: SessionInfo
    updated: float
    state: dict[str, Any] | None
    events: list[Numbered]
    foreign_rewinds: list[tuple[int, int]]
    has_rewind: bool
    next_seq: int | None


@dataclass(frozen=True, kw_only=True)
class AdkSummary:
    first_seq: int
    last_seq: int
    heading: str
    branches: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class AdkWorkingSet:
    session: SessionInfo
    updated: float
    state: dict[str, Any]
    summaries: list[AdkSummary]
    snapshot: dict[str, Any]
    pinned: list[Numbered]
    events: list[Numbered]
    covered_invocations: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class AdkPrompt:
    covered_seq: int
    shown: frozenset[str]
    covered: list[Numbered]
    bridges: dict[str, str]
    lost_calls: frozenset[str]
