"""Telling whether a user's before-model callbacks keep history from an agent.

A callback is code, so the only evidence is what it does to a request. An agent keeps its summaries
and its recall tools for as long as its callbacks have been given every event, and have taken
nothing out. The session's state records how far that holds.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.plugins import BasePlugin
from google.genai.types import Content

from longlog.adk._run import RunPlugin

_STATE_PREFIX = "longlog_callbacks_"
_OUR_MODULE = "longlog.adk._long_horizon"
# No summary or tool shows these, so a callback that removes them hides nothing from either.
_NEVER_RECALLED: dict[str, Any] = {
    "inline_data": True,
    "thought_signature": True,
    "function_call": {"id"},
    "function_response": {"id"},
}


def can_edit_requests(plugin: BasePlugin) -> bool:
    """Whether a plugin is not one of longlog's, and has a before-model callback."""
    callback = getattr(plugin.before_model_callback, "__func__", None)
    return not isinstance(plugin, RunPlugin) and callback is not BasePlugin.before_model_callback


def names(context: InvocationContext) -> list[str]:
    """Those of all the callbacks that get the agent's requests, but for the one of `end_with`."""
    plugins = filter(can_edit_requests, context.plugin_manager.plugins)
    agent = context.agent
    own = agent.canonical_before_model_callbacks if isinstance(agent, LlmAgent) else []
    callbacks = [*plugins, *(it for it in own if getattr(it, "__module__", None) != _OUR_MODULE)]
    return [getattr(each, "__qualname__", type(each).__qualname__) for each in callbacks]


def end_with(context: InvocationContext, ours: Callable[..., Any]) -> None:
    """ADK has no hook between the last callback and the model, so the agent gets one more.

    It stays there, since the agent may be in other runs too.
    """
    agent = context.agent
    if isinstance(agent, LlmAgent) and agent.canonical_before_model_callbacks[-1:] != [ours]:
        own = (each for each in agent.canonical_before_model_callbacks if each is not ours)
        agent.before_model_callback = [*own, ours]


def have_filtered(state: Mapping[str, Any], agent: str) -> bool:
    """Whether the callbacks that an agent last ran with have taken anything out of a request."""
    stored = state.get(_STATE_PREFIX + agent)
    return isinstance(stored, dict) and bool(stored.get("has_filtered"))


class Record:
    """What one agent's callbacks have done in a session. Other callbacks start afresh."""

    def __init__(self, context: CallbackContext, callbacks: list[str]) -> None:
        self._state, self._key = context.state, _STATE_PREFIX + context.agent_name
        self._callbacks = hashlib.blake2b(" ".join(callbacks).encode(), digest_size=6).hexdigest()
        self._branch = context._invocation_context.branch
        stored = self._state.get(self._key)
        if not (isinstance(stored, dict) and stored.get("callbacks") == self._callbacks):
            stored = {}
        self.has_filtered = bool(stored.get("has_filtered"))
        if stored.get("branch") != self._branch:
            stored = {}
        self._passed_seq, self._whole_seq = (
            seq if isinstance(seq := stored.get(name), int) else 0
            for name in ("passed_seq", "whole_seq")
        )

    def passed_in(self, state: Mapping[str, Any]) -> int:
        """How far the same callbacks have let another session through, by that session's state."""
        stored = state.get(self._key)
        is_ours = isinstance(stored, dict) and stored.get("callbacks") == self._callbacks
        if not (stored and is_ours and stored.get("branch") == self._branch):
            return 0
        return seq if isinstance(seq := stored.get("passed_seq"), int) else 0

    def passed_seq(self, newest_seq: int) -> int:
        """The position up to which the callbacks need not be given the events again.

        A callback may cut only a long history. So each time that the session has doubled in
        length, the callbacks get all of it in one request.
        """
        return 0 if newest_seq >= 2 * self._whole_seq else self._passed_seq

    def note_passed(self, seq: int) -> None:
        whole_seq = self._whole_seq if self.passed_seq(seq) else seq
        self._note(branch=self._branch, passed_seq=seq, whole_seq=whole_seq)

    def note_filtered(self) -> None:
        self._note(has_filtered=True)

    def _note(self, **facts: object) -> None:
        self._state[self._key] = {"callbacks": self._callbacks, **facts}


def said(contents: list[Content]) -> list[dict[str, Any]]:
    """A copy of each part that a summary or a tool could repeat."""
    parts = (part for content in contents for part in content.parts or () if not part.thought)
    copies = (part.model_dump(exclude_none=True, exclude=_NEVER_RECALLED) for part in parts)
    return [each for each in copies if each]


def keeps_all(before: list[dict[str, Any]], after: list[dict[str, Any]]) -> bool:
    """Whether each part is still there and in its order. Adding to a request hides nothing."""
    rest: Iterator[dict[str, Any]] = iter(after)
    current = next(rest, None)
    for part in before:
        while current is not None and not _includes(current, part):
            current = next(rest, None)
    return current is not None or not before


def _includes(new: object, old: object) -> bool:
    if isinstance(new, dict) and isinstance(old, dict):
        return all(key in new and _includes(new[key], value) for key, value in old.items())
    if isinstance(new, str) and isinstance(old, str):
        return " ".join(old.split()) in " ".join(new.split())
    # NaN is not equal to itself.
    return new == old or repr(new) == repr(old)
