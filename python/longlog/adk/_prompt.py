"""Making ADK's prompt show what the store's does.

ADK builds each prompt from the run's `session.events` before any plugin sees the request, so most
of this is done to that list. Nothing done to it is stored.
"""

from collections.abc import Iterable

from google.adk.events import Event
from google.genai.types import Content, FunctionCall, FunctionResponse, Part

from longlog import _native
from longlog._records import AdkPrompt
from longlog.adk import _working_set
from longlog.adk._codec import decode_event
from longlog.adk._unstored import is_unstored_event

_HIDDEN = {"content": None, "input_transcription": None, "output_transcription": None}


def apply(events: list[Event], prompt: AdkPrompt, invocation: str) -> None:
    """Only content is hidden, since ADK still reads the events' metadata."""
    known = {event.id for event in events}
    if missing := prompt.shown - known:
        covered = (decode_event(payload) for _, payload in prompt.covered)
        events[:0] = (event for event in covered if event.id in missing)

    cut = _working_set.covered_count(events)
    shown_calls = calls(event for event in events if event.id in prompt.shown)
    for index, event in enumerate(events):
        if event.invocation_id == invocation or is_unstored_event(event):
            continue
        is_shown = event.id in prompt.shown or not shown_calls.isdisjoint(answers([event]))
        if index >= cut and not (is_shown or event.isolation_scope):
            events[index] = event.model_copy(update=_HIDDEN)
        elif lost := prompt.lost_calls & calls([event]):
            # ADK drops a call that has no result, unless it is long-running.
            ids = {*(event.long_running_tool_ids or ()), *lost}
            events[index] = event.model_copy(update={"long_running_tool_ids": ids})
    # Where ADK's own summaries are in the list, a bridge's range could swallow them.
    if not any(event.actions.compaction for event in events[cut:]):
        events[cut:cut] = _working_set.summary_events("bridge", prompt.bridges)


def keep_in_step(events: list[Event], shown: frozenset[str]) -> None:
    """After each change to the events.

    When a result ends the history, ADK drops all that lies between it and its call. So a covered
    call stays hidden, for ADK to bring back beside the result, and another is moved there.
    """
    cut = _working_set.covered_count(events)
    if answered := answers(events[cut:]):
        late = calls(event for event in events[:cut] if not answered.isdisjoint(calls([event])))
        shown -= {e.id for e in events[:cut] if not late.isdisjoint(calls([e]) | answers([e]))}
        _bring_forward(events, cut)
    _working_set.arrange(events, keep_order=True, shown=shown)


def _bring_forward(events: list[Event], cut: int) -> None:
    """Moves the invocation that the last event answers behind those that have run since."""
    last = events[-1]
    if not (answered := answers([last])):
        return
    callers = (event for event in reversed(events[cut:]) if not answered.isdisjoint(calls([event])))
    if caller := next(callers, None):
        late = {caller.invocation_id, last.invocation_id}
        events[cut:] = sorted(events[cut:], key=lambda event: event.invocation_id in late)


def calls(events: Iterable[Event]) -> set[str]:
    return {call.id for event in events for call in event.get_function_calls() if call.id}


def answers(events: Iterable[Event]) -> set[str]:
    return {reply.id for event in events for reply in event.get_function_responses() if reply.id}


def complete(contents: list[Content], events: list[Event], lost_calls: frozenset[str]) -> None:
    """Makes a request open on the user's side, and gives each call without a result a stand-in."""
    if contents and contents[0].role != "user":
        contents.insert(0, Content(role="user", parts=[Part(text=_native.OPENING)]))
    for index in reversed(range(len(contents))):
        if not (made := [p.function_call for p in contents[index].parts or () if p.function_call]):
            continue
        following = [
            part for content in contents[index + 1 : index + 2] for part in content.parts or ()
        ]
        replies = [part for part in following if part.function_response]
        if len(replies) < len(made):
            parts = _results(made, replies.copy(), _open_calls(events), lost_calls)
            parts += (part for part in following if replies and not part.function_response)
            contents[index + 1 : index + 1 + bool(replies)] = [Content(role="user", parts=parts)]


def _open_calls(events: list[Event]) -> list[tuple[FunctionCall, bool]]:
    """The calls without a result, and whether each is long-running."""
    answered = answers(events)
    return [
        (call, call.id in (event.long_running_tool_ids or ()))
        for event in events
        for call in event.get_function_calls()
        if call.id not in answered
    ]


def _results(
    made: list[FunctionCall],
    replies: list[Part],
    open_calls: list[tuple[FunctionCall, bool]],
    lost_calls: frozenset[str],
) -> list[Part]:
    """One for each call, in order. For some models ADK strips the ids, which leaves the rest."""
    results = []
    for at, call in enumerate(made):
        alike = [
            is_long and each.id not in lost_calls
            for each, is_long in open_calls
            if (each.name, each.args) == (call.name, call.args) and call.id in (None, each.id)
        ]
        own = [
            p
            for p in replies
            if (r := p.function_response) and (r.id, r.name) == (call.id, call.name)
        ]
        rivals = sum((each.id, each.name) == (call.id, call.name) for each in made[at:])
        if own and (len(own) >= rivals or not alike):
            results.append(own[0])
            replies.remove(own[0])
        else:
            text = _native.STILL_AWAITED if alike and all(alike) else _native.OUTCOME_UNKNOWN
            stand_in = FunctionResponse(id=call.id, name=call.name, response={"no_result": text})
            results.append(Part(function_response=stand_in))
    return results + replies
