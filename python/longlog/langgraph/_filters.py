"""The filters of a long-term store's searches and listings."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langgraph.store.base import MatchCondition

from longlog.errors import InvalidError

_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


def has_all(value: object, wanted: Mapping[str, Any]) -> bool:
    """Whether a dictionary has a fitting member for each of a filter's."""
    return isinstance(value, dict) and all(_fits(value.get(it), wanted[it]) for it in wanted)


def is_match(namespace: Sequence[str], condition: MatchCondition) -> bool:
    size = len(condition.path)
    start = 0 if condition.match_type == "prefix" else len(namespace) - size
    pairs = zip(condition.path, namespace[start:], strict=False)
    return size <= len(namespace) and all(wanted in ("*", own) for wanted, own in pairs)


def _fits(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        if any(name.startswith("$") for name in wanted):
            return all(_compares(value, name, other) for name, other in wanted.items())
        return has_all(value, wanted)
    if isinstance(wanted, list | tuple):
        is_alike = isinstance(value, list) and len(value) == len(wanted)
        return is_alike and all(map(_fits, value, wanted))
    return bool(value == wanted)


def _compares(value: Any, name: str, other: Any) -> bool:
    """Values are ordered as numbers if both are such, and else as texts, such as ISO dates."""
    if name in ("$eq", "$ne"):
        return bool(value == other) == (name == "$eq")
    if name not in _ORDERS:
        raise InvalidError(f"a filter has $eq, $ne, {', '.join(_ORDERS)}, and no {name}")
    try:
        return _ORDERS[name](float(value), float(other))
    except (TypeError, ValueError):
        return isinstance(value, str) and isinstance(other, str) and _ORDERS[name](value, other)
