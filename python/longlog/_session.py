"""The handle on one session."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any, Unpack

from longlog import _native
from longlog._connection import Connection
from longlog._model import ModelSummarizer
from longlog._records import (
    Appended,
    CaughtUp,
    Compacted,
    Context,
    Event,
    Hit,
    Lease,
    LoggedEvent,
    Plan,
    Position,
    Prompt,
    Redacted,
    Replay,
    SessionInfo,
    SessionKey,
    TokenUsage,
    Usage,
)
from longlog._settings import Changes, Only
from longlog.errors import SummarizerError
from longlog.steps import Step

# How long a subscriber may leave Ctrl-C unanswered.
_POLL = timedelta(milliseconds=200)


class Session:
    """One incarnation of a session, from `Store.session` or `Store.create_session`.

    It caches nothing. Once the session is deleted, every call raises `SessionNotFoundError`, or
    `SessionReplacedError` if its name was used again.
    """

    def __init__(self, connection: Connection, native: _native.Session) -> None:
        self._connection, self._native = connection, native

    @property
    def key(self) -> SessionKey:
        """The session's name."""
        return self._native.key

    def info(self) -> SessionInfo:
        """The session as it is now."""
        return self._session.info().wait()

    def edit(self, **details: Unpack[Changes]) -> SessionInfo:
        """Changes what is named, and leaves the rest. No append conflicts with this."""
        return self._session.edit(details).wait()

    def delete(self) -> bool:
        """Deletes the session; shared state stays. Returns whether it existed."""
        return self._session.delete().wait()

    def append(
        self,
        *entries: Event | Step,
        expected: int | None = None,
        lease: Lease | None = None,
        discard_steps: bool = False,
    ) -> Appended:
        """Commits events and checkpoints with their state changes, all or nothing, durably.

        An event whose id and content are already stored is a retry, and gets its first position.
        Raises `ConflictError` if the log does not end at `expected`, and `FencedError` if someone
        else has claimed the lease's invocation. With `discard_steps`, an invocation that has ended
        by then loses its saved states and its calls.
        """
        return self._session.append(entries, expected, lease, discard_steps).wait()

    def replace(
        self, *entries: Event | Step, expected: int, lease: Lease | None = None
    ) -> "Session":
        """Replaces the whole log in one commit, and returns the new incarnation.

        The title, labels and time to live stay. Raises `ConflictError` as `append` does.
        """
        return Session(self._connection, self._session.replace(entries, expected, lease).wait())

    def events(
        self,
        from_seq: int | None = None,
        to_seq: int | None = None,
        *,
        tail: int | None = None,
        at: Sequence[int] | None = None,
        key_prefix: str | None = None,
        past_key: str | None = None,
        backward: bool = False,
        limit: int | None = None,
        **only: Unpack[Only],
    ) -> Iterator[LoggedEvent]:
        """The stored events, both ends included, a page at a time.

        With `from_seq`, meeting a pruned position raises `PrunedError`. In place of a range, `at`
        names up to 1,000 positions, and `key_prefix` asks for the newest live event under each key
        that begins with it, in the order of the keys, from after `past_key`.
        """
        pick = (at, key_prefix, past_key)
        reader = self._session.events((from_seq, to_seq), tail, pick, backward, limit, only)
        while page := reader.next().wait():
            yield from page

    def search(
        self,
        query: str,
        limit: int = 10,
        around: int = 0,
        *,
        from_seq: int | None = None,
        to_seq: int | None = None,
        **only: Unpack[Only],
    ) -> list[Hit]:
        """The events that best match any text, each with `around` neighbours on each side.

        It never finds an undone, redacted or pruned event. For the last, it finds their summaries.
        """
        return self._session.search(query, (limit, around), (from_seq, to_seq), only).wait()

    def reindex(self) -> None:
        """Builds the search index again from the log. Only a damaged one needs that."""
        self._session.reindex().wait()

    def redact(
        self, *seqs: int, summaries: Sequence[int] = (), containing: str | None = None
    ) -> Redacted:
        """Replaces what some events said with a marker, and rewrites the files that held it.

        `summaries` names summaries by their last positions, and they lose their text too.
        `containing` adds every event, summary, checkpoint and state value that has that text in it.
        """
        return self._session.redact(seqs, summaries, containing).wait()

    def subscribe(self, from_seq: int | None = None) -> Iterator[LoggedEvent | CaughtUp]:
        """Catches up, yields one `CaughtUp`, and then follows the log live."""
        subscription = self._session.subscribe(from_seq).wait()
        while True:
            if (update := subscription.next_within(_POLL).wait()) is not None:
                yield update

    def state(self) -> dict[str, Any]:
        """The session's keys, merged with its user's and its app's."""
        return self._session.state(None).wait()

    def state_at(self, seq: int) -> dict[str, Any]:
        """The session's own keys as they were after the event at `seq`. Raises `PrunedError`."""
        return self._session.state(seq).wait()

    def rewind(
        self,
        *,
        before_seq: int | None = None,
        before_event: str | None = None,
        before_invocation: str | None = None,
    ) -> Position:
        """Undoes everything from one point on, by appending a marker. Raises `PrunedError`."""
        return self._session.rewind((before_seq, before_event, before_invocation)).wait()

    def fork(
        self,
        id: str = "",
        *,
        before_seq: int | None = None,
        before_event: str | None = None,
        before_invocation: str | None = None,
    ) -> "Session":
        """Copies the session, whole or up to a point, into a new and independent one."""
        child = self._session.fork(id, (before_seq, before_event, before_invocation)).wait()
        return Session(self._connection, child)

    def prompt(self) -> Prompt:
        """What to send to a model, in sending order. It reads nothing that is not shown."""
        return self._session.prompt().wait()

    def context(self, keep: int | None = None, *, at: int | None = None) -> Context:
        """The prompt and all that it is made from. `keep` stands in for `context_filter_keep`.

        With `at`, it is as it stood right after that position, which needs the history.
        """
        return self._session.context(keep, at).wait()

    def observe(self, usage: TokenUsage) -> Usage:
        """Measures a model's own count against its window."""
        return self._session.observe(usage)

    def compact(
        self, summarize: Callable[[Plan], str] | ModelSummarizer | None = None
    ) -> list[Compacted]:
        """Compacts, if that is due, until the backlog is gone. Appends go on meanwhile.

        Without a function or a model it uses the extractive summarizer, which needs no model. On
        `SummarizerError`, the windows committed before it stay.
        """
        if summarize is None:
            return self._session.compact_extractively().wait()
        is_model = isinstance(summarize, ModelSummarizer)
        compaction = _native.Compaction(self._session, self._connection.options, "caller", is_model)
        while plan := compaction.next_plan().wait():
            if isinstance(summarize, ModelSummarizer):
                text = summarize._ask(plan.text).wait()
            else:
                try:
                    text = summarize(plan)
                except Exception as error:
                    raise SummarizerError(f"the summarizer failed: {error}") from error
            compaction.answer(text).wait()
        return compaction.outcome().wait()[0]

    def plan_compaction(self) -> Plan | None:
        """The next window to summarize, if a compaction is due. It changes and locks nothing."""
        return self._session.plan_compaction(self._connection.options).wait()

    def commit_compaction(self, plan: Plan, text: str) -> Compacted:
        """Stores a plan's summary, and prunes what it covers. Raises `StalePlanError`."""
        return self._session.commit_compaction(plan.ticket, text).wait()

    def prune(self) -> int:
        """Stops keeping history, and removes the covered events that it can. Returns how many."""
        return self._session.prune().wait()

    def begin(self, invocation: str) -> Lease:
        """Begins an invocation. Every write under the lease renews it."""
        return self._session.begin(invocation).wait()

    def replay(self, invocation: str) -> Replay:
        """What the checkpoints say of an invocation, without claiming it."""
        return self._session.replay(invocation).wait()

    def resume(self, invocation: str) -> tuple[Lease, Replay]:
        """Claims a paused or interrupted invocation, and fences its earlier owner out.

        The loser of two claimants gets `InvocationStatusError`.
        """
        return self._session.resume(invocation, None).wait()

    def take_over(self, invocation: str, epoch: int) -> tuple[Lease, Replay]:
        """As `resume`, but even if the holder of `epoch` still seems to be running it."""
        return self._session.resume(invocation, epoch).wait()

    def renew(self, lease: Lease) -> None:
        """Keeps an invocation running through a long step that writes nothing."""
        self._session.renew(lease).wait()

    def release(self, lease: Lease) -> None:
        """Ends a lease now, so that the invocation is interrupted and can be resumed at once."""
        self._session.release(lease).wait()

    def abandon(self, invocation: str) -> None:
        """Gives a paused or interrupted invocation up, which frees the events that it pinned."""
        self._session.abandon(invocation).wait()

    def __repr__(self) -> str:
        return f"Session{tuple(self.key)!r}"

    @property
    def _session(self) -> _native.Session:
        self._connection.store  # noqa: B018 - raises once this handle's store is closed
        return self._native
