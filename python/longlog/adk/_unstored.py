"""The events that ADK puts among a session's for one request, and never appends."""

from google.adk.events import Event
from google.adk.events import _internal_metadata as marks


def is_unstored_event(event: Event) -> bool:
    if hasattr(marks, "is_unstored_event"):
        return marks.is_unstored_event(event)
    # Before 2.17 they have no mark. Each is a node's input, which belongs to no invocation.
    return not event.invocation_id and event.author == "user" and bool(event.node_info.path)
