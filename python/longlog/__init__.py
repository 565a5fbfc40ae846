"""Event-sourced session storage for long-running AI agents.

`Store` is the native API, and `longlog.aio` is the same for asyncio, with chats and invocations.
`longlog.adk`, `longlog.langgraph`, `longlog.openai_agents` and `longlog.claude_agent` each serve
one framework.
"""

from longlog import errors, steps
from longlog._model import ModelSummarizer
from longlog._native import VERSION as __version__  # noqa: N811
from longlog._records import (
    Appended,
    Call,
    CallResult,
    CaughtUp,
    ChatCall,
    ChatFile,
    ChatMessage,
    Compacted,
    CompletedCall,
    Context,
    Conversation,
    Event,
    Expired,
    Hit,
    InvocationInfo,
    Lease,
    LoggedEvent,
    PendingCall,
    Plan,
    Position,
    Problem,
    Prompt,
    PromptItem,
    RecordStats,
    Redacted,
    Replay,
    Sent,
    SessionInfo,
    SessionKey,
    SessionPage,
    Stats,
    Status,
    Summary,
    TokenUsage,
    Usage,
)
from longlog._session import Session
from longlog._settings import Details, Only, Settings
from longlog._store import Store
from longlog.errors import LonglogError

__all__ = [
    "Appended",
    "Call",
    "CallResult",
    "CaughtUp",
    "ChatCall",
    "ChatFile",
    "ChatMessage",
    "Compacted",
    "CompletedCall",
    "Context",
    "Conversation",
    "Details",
    "Event",
    "Expired",
    "Hit",
    "InvocationInfo",
    "Lease",
    "LoggedEvent",
    "LonglogError",
    "ModelSummarizer",
    "Only",
    "PendingCall",
    "Plan",
    "Position",
    "Problem",
    "Prompt",
    "PromptItem",
    "RecordStats",
    "Redacted",
    "Replay",
    "Sent",
    "Session",
    "SessionInfo",
    "SessionKey",
    "SessionPage",
    "Settings",
    "Stats",
    "Status",
    "Store",
    "Summary",
    "TokenUsage",
    "Usage",
    "__version__",
    "errors",
    "steps",
]
