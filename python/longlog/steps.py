"""Checkpoints of an invocation, to pass to `Session.append` with its lease."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias


@dataclass(frozen=True)
class _Step:
    id: str = field(default="", kw_only=True)
    """What makes a retry safe. A step beside an event that has an id needs none."""


@dataclass(frozen=True)
class Began(_Step):
    """Under `Lease.shared`: the invocation is running, for the first time or again."""


@dataclass(frozen=True)
class AgentSaved(_Step):
    """An agent saved its state, and is not finished."""

    agent: str
    state: Any


@dataclass(frozen=True)
class AgentFinished(_Step):
    """An agent finished."""

    agent: str


@dataclass(frozen=True)
class CallStarted(_Step):
    """The call with this id is about to run. Until it finishes, its outcome is unknown."""

    call: str
    tool: str
    arguments: Any = None


@dataclass(frozen=True)
class CallFinished(_Step):
    """The latest call with this id gave its final result."""

    call: str
    result: Any = None


@dataclass(frozen=True)
class Paused(_Step):
    """The invocation waits for something outside, such as an approval. Anyone may resume it."""

    reason: str = ""


@dataclass(frozen=True)
class Completed(_Step):
    """The invocation ended well."""


@dataclass(frozen=True)
class Failed(_Step):
    """The invocation ended badly, and is not to be resumed."""

    reason: str = ""


@dataclass(frozen=True)
class Abandoned(_Step):
    """The invocation was given up."""


Step: TypeAlias = (
    Began
    | AgentSaved
    | AgentFinished
    | CallStarted
    | CallFinished
    | Paused
    | Completed
    | Failed
    | Abandoned
)
