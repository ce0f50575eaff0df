"""Overlap reading and writing with the work between them.

That work stays in the caller's thread, where Ctrl-C reaches it. The other threads never keep a process from ending.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_PATIENCE = 0.5  # seconds to wait for a thread that is told to stop; a reader may be waiting on a pipe for ever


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


def write_behind(write: Callable[[Iterator[T]], None], items: Iterable[T]) -> None:
    """`write(items)` in another thread, while this one makes the next item. An error on either side stops both."""
    ready: SimpleQueue[Any] = SimpleQueue()
    room, end, is_given_up = threading.Semaphore(0), object(), False
    outcome: list[BaseException | None] = []

    def taken() -> Iterator[T]:
        while True:
            item = ready.get()
            if is_given_up:
                raise InterruptedError
            if item is end:
                return
            room.release()
            yield item

    def run() -> None:
        try:
            write(taken())
            outcome.append(None)
        except BaseException as error:
            outcome.append(error)
        room.release()

    writer = threading.Thread(target=run, name="taxopath-writer", daemon=True)
    writer.start()
    try:
        for item in items:
            ready.put(item)
            room.acquire()
            if outcome:
                break
        ready.put(end)
        writer.join()
    finally:
        is_given_up = True
        ready.put(end)
        writer.join(_PATIENCE)
    if outcome[0] is not None:
        raise outcome[0]
