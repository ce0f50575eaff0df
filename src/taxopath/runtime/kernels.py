"""How numba kernels are compiled and run.

Kernels are serial and release the GIL, and a thread pool runs them over slices. numba's own `parallel=True` is not
safe under two calling threads.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import caching, event

from taxopath.errors import whole_number

T = TypeVar("T")
R = TypeVar("R")
logger = logging.getLogger(__name__)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """numba's own, but a full disk or a damaged file costs only the time to compile."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except Exception:
            with suppress(OSError):
                self.flush()  # or the new index could name an earlier release's code


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and keep the result beside the package or, if that is read-only, in the user's cache."""
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath={"contract"})(function)
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:
        logger.debug("No folder can hold compiled code. Set NUMBA_CACHE_DIR to keep it.")
    return compiled


@numba.njit(nogil=True, fastmath=True)
def dot(one: np.ndarray, other: np.ndarray) -> float:
    """For use inside kernels. It may add in any order, which lets it use the processor's vector units."""
    total = np.float32(0)
    for i in range(len(one)):
        total += one[i] * other[i]
    return total  # type: ignore[return-value]


class _CompileNotice(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("taxopath."):
            self.said = True
            logger.info("Compiling this step for your processor. It takes a few seconds, the first time only.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def thread_count(n_jobs: int | None) -> int:
    """`None` and -1 mean every core that this process may use, -2 all but one, and so on."""
    n_jobs = whole_number("n_jobs", n_jobs or 0, -4096, 4096)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores if not n_jobs else max(1, cores + 1 + n_jobs) if n_jobs < 0 else n_jobs


def in_parallel(work: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    return list(as_ready(work, items, threads))


def as_ready(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`work` on each item, with the results in order. An error or Ctrl-C drops the items not yet started."""
    items = list(items)
    if threads == 1 or len(items) <= 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def slices(costs: np.ndarray, budget: int) -> list[slice]:
    """Cut rows into runs that each cost about `budget`. There is always at least one."""
    cuts = np.flatnonzero(np.diff(np.cumsum(costs, dtype=np.int64) // budget)) + 1
    return [slice(start, end) for start, end in pairwise([0, *cuts.tolist(), len(costs)])]
