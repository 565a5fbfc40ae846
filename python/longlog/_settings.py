"""The keywords that stores, sessions and plugins take."""

import os
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Literal, TypedDict


class CompactionSettings(TypedDict, total=False):
    """When to compact, and how much."""

    compaction_interval: int
    """New invocations that make the next compaction due. 8 by default."""
    overlap_size: int
    """Events (not invocations) of the previous window that the summarizer also sees. 2."""
    event_retention_size: int
    """The newest events, which are summarized only if the budget needs their room. 20."""
    token_threshold: int | None
    """Context tokens that also make a compaction due. Off by default."""
    max_summaries: int
    """Live summaries; the one that would exceed this absorbs the earlier ones. 8."""
    window_tokens: int | None
    """Bounds a window, and each call to a model, in tokens. Off by default."""


class HorizonSettings(CompactionSettings, total=False):
    """What history exists, how much of it is read, and how that is measured."""

    preset: Literal["lean", "remember"]
    """`remember` by default. `lean` deletes covered events, and has no recall."""
    max_prompt_tokens: int | None
    """The most tokens in a prompt. By default 80% of the model's window if known, or 100,000."""
    recall: bool
    """Whether agents get tools to search and read their history. It implies `keep_history`."""
    recall_across_sessions: bool
    """Whether the tools also look into the user's other sessions in the app. Off by default."""
    background: bool
    """Whether plugins and adapters summarize beside a turn, rather than at its end."""
    context_filter_waits: bool
    """Whether the filter waits for compaction, and hides nothing until that is long overdue."""
    keep_history: bool
    """Whether covered events stay on disk. Turning it off turns off `recall` too."""
    context_filter_keep: int
    """A context holds the raw events of this many invocations; 0 means all. 10."""
    context_windows: dict[str, int]
    """Each model's window, in tokens."""
    context_window_default: int | None
    """The window of any other model."""
    context_window_warn_pct: float | None
    """Logs one warning for each session whose usage reaches this percentage."""


class Settings(HorizonSettings, total=False):
    """How a store is opened."""

    embedder: str | os.PathLike[str] | Callable[[list[str]], Iterable[Iterable[float]]] | None
    """Lets searches go by meaning: `local`, that model's directory, a URL, or a function."""
    embedder_model: str | None
    """The model behind a URL, or a name for a function. Vectors of two names are never compared."""
    embedder_key: str | None
    """The API key for a URL."""
    resumability: bool
    """Whether checkpoints are stored. On by default."""
    lease: timedelta
    """How long an invocation counts as running after its owner's last write. 30 s."""
    create: bool
    """Whether to make the store if there is none. On by default."""
    share: bool
    """Whether other processes that set it too may use a directory at once. On in adapters."""
    memory_budget_bytes: int
    """What an embedded store may spend on caches and write buffers. 256 MiB."""
    compression: bool
    """Whether an embedded store compresses its files. On by default."""
    encryption_key: str | os.PathLike[str] | None
    """Encrypts a new store, and opens such a one: 64 hexadecimal digits, or their file's `Path`."""
    token: str | None
    """The bearer token to show a server."""
    tls_ca: str | os.PathLike[str] | None
    """A PEM file of certificate authorities to trust, beside the system's."""


class Only(TypedDict, total=False):
    """Conditions on an event, all of which must hold."""

    author: str | None
    tool: str | None
    """A call of this tool, or an answer to one."""
    invocation: str | None
    since: datetime | float | None
    """With this timestamp or a later one."""
    until: datetime | float | None
    """With a timestamp before this."""
    live: bool
    """Neither undone nor a rewind's marker."""


class Details(TypedDict, total=False):
    """A session's title, labels and time to live. `None` removes any of them."""

    title: str | None
    labels: dict[str, str | None]
    ttl: timedelta | None


class Changes(Details, total=False):
    """What can be changed of a session that exists."""

    keep_history: Literal[True]
    """Keeps covered events on disk from now on. Only `prune` ends that."""
