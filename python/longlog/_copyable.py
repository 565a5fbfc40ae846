"""Native objects inside things that users copy, as ADK does with an app that it deploys."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")


class Copyable(Generic[T]):
    """A value that never changes. A deep copy shares it, and unpickling makes it again."""

    def __init__(self, make: Callable[..., T], *arguments: object) -> None:
        self.value = make(*arguments)
        self._recipe = (make, *arguments)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._recipe
