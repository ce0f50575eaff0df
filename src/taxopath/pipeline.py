"""Overlap reading with the work on what was read."""

import threading
from collections.abc import Generator, Iterable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_PATIENCE = 0.5  # seconds to wait for a reader that is told to stop; it may be waiting on a pipe for ever


def read_ahead(items: Iterable[T], depth: int = 1) -> Generator[T, None, None]:
    """The same items, made by another thread at most `depth` ahead of the caller.

    An error comes after the items before it. When the caller stops early, the thread stops too and closes `items`.
    """
    ready: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
    room, is_over, iterator = threading.Semaphore(depth), False, iter(items)

    def read() -> None:
        try:
            while room.acquire() and not is_over:
                ready.put((next(iterator), None))
        except BaseException as error:
            ready.put((None, error))
        if isinstance(iterator, Generator):
            iterator.close()

    reader = threading.Thread(target=read, name="taxopath-reader", daemon=True)
    reader.start()
    try:
        while True:
            item, error = ready.get()
            if isinstance(error, StopIteration):
                return
            if error is not None:
                raise error
            room.release()
            yield item
    finally:
        is_over = True
        room.release()
        if reader is not threading.current_thread():  # the collector may close this from any thread
            reader.join(_PATIENCE)
