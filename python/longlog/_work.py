"""Work of several calls, written once for blocking callers and for coroutines."""

from collections.abc import Generator
from typing import Any, TypeAlias, TypeVar, cast

from longlog import _native
from longlog._loop import start

T = TypeVar("T")

Work: TypeAlias = Generator[_native.Call[Any], Any, T]
"""It yields each call that it needs, and is sent that call's result or thrown its error."""


def block(work: Work[T]) -> T:
    try:
        call = next(work)
        while True:
            try:
                result = call.wait()
            except Exception as error:
                call = work.throw(error)
            else:
                call = work.send(result)
    except StopIteration as end:
        return cast("T", end.value)


async def drive(work: Work[T]) -> T:
    try:
        call = next(work)
        while True:
            try:
                result = await start(call)
            except Exception as error:
                call = work.throw(error)
            else:
                call = work.send(result)
    except StopIteration as end:
        return cast("T", end.value)
