"""Checkpoints of an invocation, to pass to `Session.append` with its lease."""

from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True)
class AgentSaved:
    """An agent saved its state, and is not finished."""

    agent: str
    state: Any


@dataclass(frozen=True)
class AgentFinished:
    """An agent finished."""

    agent: str


@dataclass(frozen=True)
class CallStarted:
    """The call with this id is about to run. Until it finishes, its outcome is unknown."""

    call: str
    tool: str
    arguments: Any = None


@dataclass(frozen=True)
class CallFinished:
    """The latest call with this id gave its final result."""

    call: str
    result: Any = None


@dataclass(frozen=True)
class Paused:
    """The invocation waits for something outside, such as an approval. Anyone may resume it."""

    reason: str = ""


@dataclass(frozen=True)
class Completed:
    """The invocation ended well."""


@dataclass(frozen=True)
class Failed:
    """The invocation ended badly, and is not to be resumed."""

    reason: str = ""


Step: TypeAlias = (
    AgentSaved | AgentFinished | CallStarted | CallFinished | Paused | Completed | Failed
)
