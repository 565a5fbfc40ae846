"""A method is written once, as the store's calls that it makes.

These decorators make it wait for them. `longlog.aio` takes the undecorated method, and awaits them.
"""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator
from typing import Any, ParamSpec, TypeAlias, TypeVar

from longlog._native import Call

P = ParamSpec("P")
T = TypeVar("T")

Pages: TypeAlias = Generator[Call[Any] | list[T], Any, None]
"""Yields a call to be sent its result, and a list to hand those items to the reader."""


def blocking(method: Callable[P, Call[T]]) -> Callable[P, T]:
    @functools.wraps(method)
    def wait(*args: P.args, **kwargs: P.kwargs) -> T:
        return method(*args, **kwargs).wait()

    return wait


def paged(method: Callable[P, Pages[T]]) -> Callable[P, Iterator[T]]:
    @functools.wraps(method)
    def iterate(*args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return _items(method(*args, **kwargs))

    return iterate


def _items(pages: Pages[T]) -> Iterator[T]:
    result = None
    with contextlib.suppress(StopIteration):
        while True:
            if isinstance(step := pages.send(result), list):
                yield from step
            else:
                result = step.wait()
