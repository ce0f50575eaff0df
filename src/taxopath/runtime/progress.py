"""Report progress from many threads, and stop them all when the caller has gone."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Called with each further share of the work that gets done, perhaps from another thread. The shares sum to 1.
Advance = Callable[[float], None]


def scaled(advance: Advance, share: float) -> Advance:
    """For a step that is `share` of the work."""
    return lambda done: advance(done * share)


@contextmanager
def tracking(progress: Callable[[float], None] | None) -> Iterator[Advance]:
    """Tell `progress` the total so far. Threads that outlive the block, as after Ctrl-C, end at their next step."""
    total, is_over, lock = 0.0, False, threading.Lock()

    def advance(done: float) -> None:
        nonlocal total
        with lock:
            if is_over:
                raise InterruptedError
            total = min(total + float(done), 1.0)
            if progress:
                progress(total)

    try:
        yield advance
        advance(1.0)
    finally:
        is_over = True
