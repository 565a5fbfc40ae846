"""Long-horizon mode: the store's summaries and remaining events, in the form that ADK reads.

The store covers events by position. ADK covers them by time: it hides whatever is dated inside a
summary's range, and sorts the rest by timestamp. So the ranges are made up here, to fit.
"""

import sys
from collections.abc import Set
from typing import Any

from google.adk.events import Event, EventActions
from google.adk.events.event_actions import EventCompaction
from google.adk.platform.time import get_time
from google.adk.sessions._rewind_utils import compute_state_delta_for_rewind
from google.genai import types

from longlog import _native
from longlog._records import AdkWorkingSet, SessionInfo
from longlog.adk._codec import decode_events
from longlog.adk._unstored import is_unstored_event
from longlog.errors import PrunedError

MODE_LABEL, LONG_HORIZON = "longlog.adk.mode", "long-horizon"
_SUMMARY_ID = "longlog-summary-"
_HEADING_KEY = "longlog_heading"
_TICK_SECONDS = 0.001
_ALL_PRIVATE = "(Nothing was said to you in this part of the conversation.)"


def is_long_horizon(info: SessionInfo) -> bool:
    """The mode is stored with the session, because ADK loads it before any plugin runs."""
    return (
        not info.keep_history
        or info.kept_from is not None
        or info.labels.get(MODE_LABEL) == LONG_HORIZON
    )


class WorkingEvents(list[Event]):
    """The events of a working set. They refuse a rewind to an invocation that is partly covered.

    The store would refuse that rewind's marker too, but ADK rewrites artifacts before it appends
    the marker, and calls no plugin. Its first step is to slice this list at the target, and that
    is the only moment at which the rewind can be stopped with nothing changed.
    """

    info: SessionInfo
    covered_invocations: frozenset[str]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) and index.start is None:
            is_rewind = sys._getframe(1).f_code is compute_state_delta_for_rewind.__code__
            if is_rewind:
                self._check_reach(self[index.stop].invocation_id)
        return super().__getitem__(index)

    def _check_reach(self, invocation: str) -> None:
        if invocation in self.covered_invocations or invocation.startswith(_SUMMARY_ID):
            error = PrunedError(
                f"cannot rewind to invocation {invocation!r}: a summary covers its beginning"
            )
            error.requested, error.oldest = self.info.covered_seq, self.info.covered_seq + 1
            raise error


async def working_events(stored: AdkWorkingSet) -> WorkingEvents:
    rows = stored.pinned + stored.events
    parsed = await decode_events(payload for _, payload in rows)
    numbered = [(seq, 0, event) for (seq, _), event in zip(rows, parsed, strict=True)]
    for event in parsed:
        if event.actions.compaction:
            event.actions.compaction.compacted_content.role = "user"
    if stored.summaries:
        pinned = parsed[: len(stored.pinned)]
        unwanted = set(map(id, _remains_of_tasks(pinned)))
        # Ranges that ADK's own compaction left could swallow ours, or hide retained events.
        unwanted.update(id(event) for event in parsed if event.actions.compaction)
        numbered = [each for each in numbered if id(each[2]) not in unwanted]
        summaries = [
            (each.last_seq, 1, event)
            for each in stored.summaries
            for event in summary_events(
                f"{each.first_seq}-{each.last_seq}", each.branches, each.heading
            )
        ]
        # ADK rewinds by folding the deltas that it is given, so the newest stands for the pruned.
        newest = summaries[-1][2].actions
        newest.state_delta = stored.snapshot
        for event in pinned:
            newest.artifact_delta.update(event.actions.artifact_delta)
        numbered = sorted(numbered + summaries, key=lambda each: each[:2])
    events = WorkingEvents(event for _, _, event in numbered)
    events.info, events.covered_invocations = stored.session, stored.covered_invocations
    arrange(events, keep_order=False)
    return events


def _remains_of_tasks(pinned: list[Event]) -> list[Event]:
    """Events that outlived their task by saving an artifact. ADK would take the task for open."""
    whole = {(e.isolation_scope, e.invocation_id) for e in pinned if not e.actions.artifact_delta}
    scoped = (event for event in pinned if event.isolation_scope)
    return [event for event in scoped if (event.isolation_scope, event.invocation_id) not in whole]


def summary_events(name: str, branches: dict[str, str], heading: str = "") -> list[Event]:
    """One for each branch's part. ADK shows each to that branch alone, in the role given here."""
    events = []
    public = {name: text for name, text in branches.items() if not _native.is_private_branch(name)}
    for branch, text in (public or ({"": _ALL_PRIVATE} if branches else {})).items():
        id = f"{_SUMMARY_ID}{name}-{branch}" if branch else f"{_SUMMARY_ID}{name}"
        content = types.Content(role="user", parts=[types.Part(text=text)])
        compaction = EventCompaction(start_timestamp=0, end_timestamp=0, compacted_content=content)
        event = Event(id=id, invocation_id=id, author="user", timestamp=0, branch=branch or None)
        event.actions = EventActions(compaction=compaction)
        event.custom_metadata = {_HEADING_KEY: heading} if heading else None
        events.append(event)
    return events


def is_summary(event: Event) -> bool:
    """Whether it is a part of one of the store's summaries, or of the bridge."""
    return event.id.startswith(_SUMMARY_ID)


def summaries_among(contents: list[types.Content], events: list[Event]) -> list[types.Content]:
    """The contents of a request that ADK made from such events."""
    summaries = (event.actions.compaction for event in events if is_summary(event))
    made = [summary.compacted_content for summary in summaries if summary]
    return [content for content in contents if content in made]


def name_positions(events: list[Event]) -> None:
    """Has each summary say which positions and days it covers."""
    for event in events:
        heading = (event.custom_metadata or {}).get(_HEADING_KEY)
        if heading and is_summary(event) and event.actions.compaction:
            for part in event.actions.compaction.compacted_content.parts or ():
                part.text = heading + (part.text or "").removeprefix(heading)


def covered_count(events: list[Event]) -> int:
    """How many events stand up to and including the newest summary."""
    ends = (at + 1 for at, event in enumerate(events) if is_summary(event))
    return max(ends, default=0)


def arrange(events: list[Event], *, keep_order: bool, shown: Set[str] = frozenset()) -> None:
    """Dates the summaries so that ADK hides the events before the newest, but for those `shown`.

    A covered event whose date does not fit is replaced by a copy with one that does. With
    `keep_order`, so is any other event that ADK would sort out of its place.
    """
    cut = covered_count(events)
    if not cut:
        return
    summaries, covered, end = [], [], get_time()
    for index, event in reversed(list(enumerate(events))):
        if index >= cut or is_unstored_event(event):
            if keep_order:
                _date(events, index, min(end, event.timestamp))
            end = min(end, event.timestamp)
        elif event.id in shown:
            _date(events, index, end)
        elif event.actions.compaction:
            summaries.append((event, event.actions.compaction))
        else:
            covered.append(index)

    # An agent is shown only some of the summaries, so each must hide all the covered events.
    latest = end - len(summaries) * _TICK_SECONDS
    for index in covered:
        _date(events, index, min(latest, events[index].timestamp))
    start = min([latest, *(events[index].timestamp for index in covered)])
    # ADK drops a range that lies inside another, so each older one begins and ends earlier.
    for age, (event, compaction) in enumerate(summaries, 1):
        compaction.start_timestamp = start - age * _TICK_SECONDS
        compaction.end_timestamp = event.timestamp = end - age * _TICK_SECONDS


def _date(events: list[Event], index: int, timestamp: float) -> None:
    event = events[index]
    if event.timestamp == timestamp:
        return
    if is_unstored_event(event):
        event.timestamp = timestamp  # ADK finds these again by identity.
    else:
        events[index] = event.model_copy(update={"timestamp": timestamp})


def merge(live: list[Event], stored: list[Event], invocation: str) -> None:
    """Makes a run's events those of a newer working set, but keeps the run's own as they are."""
    served = {event.id for event in stored}
    own: dict[str, Event] = {}
    followers: dict[str | None, list[Event]] = {}
    previous = None
    for event in live:
        is_own = event.invocation_id == invocation or is_unstored_event(event)
        if event.id in served:
            previous = event.id
            if is_own:
                own[event.id] = event
        elif is_own:
            followers.setdefault(previous, []).append(event)
    live[:] = followers.get(None, [])
    for event in stored:
        live += [own.get(event.id, event), *followers.get(event.id, ())]
