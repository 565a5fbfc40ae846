"""The blocking classes' methods as coroutines, each with its signature and its docstring."""

import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from longlog._blocking import Pages
from longlog._loop import settle, start
from longlog._native import Call

P = ParamSpec("P")
T = TypeVar("T")

Method: TypeAlias = Callable[Concatenate[Any, P], T]
AsyncMethod: TypeAlias = Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]


def detaching(method: Method[P, T]) -> AsyncMethod[P, T]:
    """For reads and upkeep. A cancellation ends the wait at once, and the call runs out alone."""
    call: Callable[..., Call[T]] = inspect.unwrap(method)

    @functools.wraps(method)
    async def run(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await start(call(self, *args, **kwargs))

    return run


def settling(method: Method[P, T]) -> AsyncMethod[P, T]:
    """For writes. A cancellation waits for the outcome, so that no later call overtakes this."""
    call: Callable[..., Call[T]] = inspect.unwrap(method)

    @functools.wraps(method)
    async def run(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await settle(start(call(self, *args, **kwargs)))

    return run


def paged(
    method: Method[P, Iterator[T]], *, is_patient: bool = False
) -> Method[P, AsyncIterator[T]]:
    calls = inspect.unwrap(method)

    @functools.wraps(method)
    def iterate(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        return _items(calls(self, *args, **kwargs), is_patient)

    return iterate


async def _items(pages: Pages[T], is_patient: bool) -> AsyncIterator[T]:
    result = None
    with contextlib.suppress(StopIteration):
        while True:
            if isinstance(step := pages.send(result), list):
                for item in step:
                    yield item
            else:
                result = await start(step, is_patient=is_patient)
