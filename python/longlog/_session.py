"""The handle on one session."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any, Concatenate, Unpack

from longlog import _native
from longlog._blocking import P, Pages, blocking, paged
from longlog._connection import Connection
from longlog._model import ModelSummarizer
from longlog._native import Call
from longlog._records import (
    Appended,
    CaughtUp,
    Compacted,
    Context,
    Conversation,
    Event,
    Hit,
    Lease,
    LoggedEvent,
    Plan,
    Position,
    Prompt,
    Redacted,
    Replay,
    Sent,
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
_IS_ASYNC = (
    "this compact() blocks, and cannot await a summarizer that is a coroutine; "
    "give it a plain function, or use longlog.aio"
)


class BaseSession:
    """What the blocking session and the async one have in common."""

    def __init__(self, connection: Connection, native: _native.Session) -> None:
        self._connection, self._native = connection, native

    @property
    def key(self) -> SessionKey:
        """The session's name."""
        return self._native.key

    def observe(self, usage: TokenUsage) -> Usage:
        """Measures a model's own count against its window."""
        return self._session.observe(usage)

    def __repr__(self) -> str:
        return f"Session{tuple(self.key)!r}"

    @property
    def _session(self) -> _native.Session:
        self._connection.store  # noqa: B018 - raises once this handle's store is closed
        return self._native

    def _compaction(self, summarizer: object) -> _native.Compaction:
        is_model = isinstance(summarizer, ModelSummarizer)
        return _native.Compaction(self._session, "asked", is_model)


@contextlib.contextmanager
def blaming_the_summarizer() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise SummarizerError(f"the summarizer failed: {error}") from error


def opening(
    method: Callable[Concatenate[Any, P], Call[_native.Session]],
) -> Callable[Concatenate[Any, P], "Session"]:
    """As `blocking`, for a method that gives a session."""

    @functools.wraps(method)
    def wait(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> "Session":
        return Session(self._connection, method(self, *args, **kwargs).wait())

    return wait


class Session(BaseSession):
    """One incarnation of a session, from `Store.session` or `Store.create_session`.

    It caches nothing. Once the session is deleted, every call raises `SessionNotFoundError`, or
    `SessionReplacedError` if its name was used again.
    """

    @blocking
    def info(self) -> Call[SessionInfo]:
        """The session as it is now."""
        return self._session.info()

    @blocking
    def edit(self, **details: Unpack[Changes]) -> Call[SessionInfo]:
        """Changes what is named, and leaves the rest. No append conflicts with this."""
        return self._session.edit(details)

    @blocking
    def delete(self) -> Call[bool]:
        """Deletes the session; shared state stays. Returns whether it existed."""
        return self._session.delete()

    @blocking
    def append(
        self,
        *entries: Event | Step,
        expected: int | None = None,
        lease: Lease | None = None,
        discard_steps: bool = False,
    ) -> Call[Appended]:
        """Commits events and checkpoints with their state changes, all or nothing, durably.

        An event whose id and content are already stored is a retry, and gets its first position.
        Raises `ConflictError` if the log does not end at `expected`, and `FencedError` if someone
        else has claimed the lease's invocation. With `discard_steps`, an invocation that has ended
        by then loses its saved states and its calls.
        """
        return self._session.append(entries, expected, lease, discard_steps)

    @opening
    def replace(
        self, *entries: Event | Step, expected: int, lease: Lease | None = None
    ) -> Call[_native.Session]:
        """Replaces the whole log in one commit, and returns the new incarnation.

        The title, labels and time to live stay. Raises `ConflictError` as `append` does.
        """
        return self._session.replace(entries, expected, lease)

    @paged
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
    ) -> Pages[LoggedEvent]:
        """The stored events, both ends included, a page at a time.

        With `from_seq`, meeting a pruned position raises `PrunedError`. In place of a range, `at`
        names up to 1,000 positions, and `key_prefix` asks for the newest live event under each key
        that begins with it, in the order of the keys, from after `past_key`.
        """
        pick = (at, key_prefix, past_key)
        reader = self._session.events((from_seq, to_seq), tail, pick, backward, limit, only)
        while page := (yield reader.next()):
            yield page

    @blocking
    def conversation(
        self, limit: int = 50, *, before: int | None = None, after: int | None = None
    ) -> Call[Conversation]:
        """A page of plain messages, which are the same under every framework.

        They are the newest, or those next to the message at a position. `after=0` gives the first.
        """
        return self._session.conversation(limit, before, after)

    @blocking
    def search(
        self,
        query: str,
        limit: int = 10,
        around: int = 0,
        *,
        from_seq: int | None = None,
        to_seq: int | None = None,
        words_only: bool = False,
        **only: Unpack[Only],
    ) -> Call[list[Hit]]:
        """The events that best match any text, each with `around` neighbours on each side.

        It never finds an undone, redacted or pruned event. For the last, it finds their summaries.
        With an `embedder` it goes by meaning too, unless told not to.
        """
        keywords = {**only, "words_only": words_only}
        return self._session.search(query, (limit, around), (from_seq, to_seq), keywords)

    @blocking
    def reindex(self) -> Call[None]:
        """Builds the search index again. With an `embedder`, it returns once all is embedded."""
        return self._session.reindex()

    @blocking
    def redact(
        self, *seqs: int, summaries: Sequence[int] = (), containing: str | None = None
    ) -> Call[Redacted]:
        """Replaces what some events said with a marker, and rewrites the files that held it.

        `summaries` names summaries by their last positions, and they lose their text too.
        `containing` adds every event, summary, checkpoint and state value that has that text in it.
        """
        return self._session.redact(seqs, summaries, containing)

    @paged
    def subscribe(self, from_seq: int | None = None) -> Pages[LoggedEvent | CaughtUp]:
        """Catches up, yields one `CaughtUp`, and then follows the log live."""
        subscription = yield self._session.subscribe(from_seq)
        while True:
            if (update := (yield subscription.next_within(_POLL))) is not None:
                yield [update]

    @blocking
    def state(self) -> Call[dict[str, Any]]:
        """The session's keys, merged with its user's and its app's."""
        return self._session.state(None)

    @blocking
    def state_at(self, seq: int) -> Call[dict[str, Any]]:
        """The session's own keys as they were after the event at `seq`. Raises `PrunedError`."""
        return self._session.state(seq)

    @blocking
    def rewind(
        self,
        *,
        before_seq: int | None = None,
        before_event: str | None = None,
        before_invocation: str | None = None,
    ) -> Call[Position]:
        """Undoes everything from one point on, by appending a marker. Raises `PrunedError`."""
        return self._session.rewind((before_seq, before_event, before_invocation))

    @opening
    def fork(
        self,
        id: str = "",
        *,
        before_seq: int | None = None,
        before_event: str | None = None,
        before_invocation: str | None = None,
    ) -> Call[_native.Session]:
        """Copies the session, whole or up to a point, into a new and independent one."""
        return self._session.fork(id, (before_seq, before_event, before_invocation))

    @blocking
    def prompt(self) -> Call[Prompt]:
        """What to send to a model, in sending order and within the budget."""
        return self._session.prompt()

    @blocking
    def sent(self, seq: int) -> Call[Sent | None]:
        """What the model was sent for its response at this position, or `None` with no record."""
        return self._session.sent(seq)

    @blocking
    def context(self, keep: int | None = None, *, at: int | None = None) -> Call[Context]:
        """The prompt and all that it is made from. `keep` stands in for `context_filter_keep`.

        With `at`, it is as it stood right after that position, which needs the history.
        """
        return self._session.context(keep, at)

    def compact(
        self, summarize: Callable[[Plan], str] | ModelSummarizer | None = None
    ) -> list[Compacted]:
        """Compacts, if that is due, until the backlog is gone. Appends go on meanwhile.

        Without a function or a model it uses the extractive summarizer, which needs no model. On
        `SummarizerError`, the windows committed before it stay.

        A coroutine function raises `TypeError` here, and works in `longlog.aio`.
        """
        if summarize is None:
            return self._session.compact_extractively().wait()
        if inspect.iscoroutinefunction(summarize) or inspect.isawaitable(summarize):
            raise TypeError(_IS_ASYNC)
        compaction = self._compaction(summarize)
        while plan := compaction.next_plan().wait():
            if isinstance(summarize, ModelSummarizer):
                text = summarize._ask(plan.text).wait()
            else:
                with blaming_the_summarizer():
                    text = summarize(plan)
                if inspect.iscoroutine(text):
                    text.close()
                    raise TypeError(_IS_ASYNC)
            compaction.answer(text).wait()
        return compaction.outcome().wait()[0]

    @blocking
    def plan_compaction(self) -> Call[Plan | None]:
        """The next window to summarize, if a compaction is due. It changes and locks nothing."""
        return self._session.plan_compaction()

    @blocking
    def commit_compaction(self, plan: Plan, text: str) -> Call[Compacted]:
        """Stores a plan's summary, and prunes what it covers. Raises `StalePlanError`."""
        return self._session.commit_compaction(plan.ticket, text)

    @blocking
    def prune(self) -> Call[int]:
        """Stops keeping history, and removes the covered events that it can. Returns how many."""
        return self._session.prune()

    @blocking
    def begin(self, invocation: str) -> Call[Lease]:
        """Begins an invocation. Every write under the lease renews it."""
        return self._session.begin(invocation)

    @blocking
    def replay(self, invocation: str) -> Call[Replay]:
        """What the checkpoints say of an invocation, without claiming it."""
        return self._session.replay(invocation)

    @blocking
    def resume(self, invocation: str) -> Call[tuple[Lease, Replay]]:
        """Claims a paused or interrupted invocation, and fences its earlier owner out.

        The loser of two claimants gets `InvocationStatusError`.
        """
        return self._session.resume(invocation, None)

    @blocking
    def take_over(self, invocation: str, epoch: int) -> Call[tuple[Lease, Replay]]:
        """As `resume`, but even if the holder of `epoch` still seems to be running it."""
        return self._session.resume(invocation, epoch)

    @blocking
    def renew(self, lease: Lease) -> Call[None]:
        """Keeps an invocation running through a long step that writes nothing."""
        return self._session.renew(lease)

    @blocking
    def release(self, lease: Lease) -> Call[None]:
        """Ends a lease now, so that the invocation is interrupted and can be resumed at once."""
        return self._session.release(lease)

    @blocking
    def abandon(self, invocation: str) -> Call[None]:
        """Gives a paused or interrupted invocation up, which frees the events that it pinned."""
        return self._session.abandon(invocation)
