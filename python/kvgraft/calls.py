"""Native calls run on a thread of their own, so that the caller's can hear Ctrl-C and cancel."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from kvgraft import _native

T = TypeVar("T")
OnText = Callable[[str], None] | None


def _next(pieces: SimpleQueue[str | None]) -> str | None:
    # A signal that reaches another thread does not wake this one, so no wait here is long.
    while True:
        with suppress(Empty):
            return pieces.get(timeout=0.1)


def _pieces(work: Callable[[Any, OnText], T]) -> Generator[str, None, T]:
    cancel = _native.Cancel()
    pieces: SimpleQueue[str | None] = SimpleQueue()
    with ThreadPoolExecutor(1) as thread:
        try:
            outcome = thread.submit(work, cancel, pieces.put)
            outcome.add_done_callback(lambda _: pieces.put(None))
            yield from filter(None, iter(lambda: _next(pieces), None))
        finally:
            cancel.request()
    return outcome.result()


class Stream(Generic[T]):
    """A reply's text, piece by piece. It starts when first read, and ends if it is dropped."""

    def __init__(self, work: Callable[[Any, OnText], T]) -> None:
        self._pieces = _pieces(work)
        self._result: list[T] = []

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        try:
            return next(self._pieces)
        except StopIteration as end:
            if end.value is not None:
                self._result.append(end.value)
            raise

    def close(self) -> None:
        """Cancels the reply. The state that it has captured is kept."""
        self._pieces.close()

    def result(self) -> T:
        """The whole result, after reading whatever is left."""
        for _ in self:
            pass
        if not self._result:
            raise ValueError("the stream was closed or failed before its end")
        return self._result[0]


def call(work: Callable[[Any], T]) -> T:
    """The result of `work`, which is given the object that cancels it."""
    return Stream(lambda cancel, _: work(cancel)).result()
