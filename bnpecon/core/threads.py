"""One pool of threads for compiled code, which runs without the interpreter lock."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from bnpecon.core.errors import check_count

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_count: int | None = None
_worker = threading.local()


def get_threads() -> int:
    """The number of threads that fits use."""
    if _count is not None:
        return _count
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_threads(threads: int | None) -> None:
    """Limit fits to this many threads; ``None`` gives one per available core.

    Results do not depend on the number.
    """
    global _count
    _count = None if threads is None else check_count("threads", threads, 1)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but none of its threads.
    return ThreadPoolExecutor(threads, "bnpecon", lambda: setattr(_worker, "active", True))


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (the controller sees only the libraries loaded so far)

    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[Any]:
    """Hold BLAS to one thread, so that it does not compete with the pool."""
    return _libraries().limit(limits=1, user_api="blas")


def parallel_map(function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """``function`` of each item, in order. Calls made from inside the pool run serially."""
    work, threads = list(items), get_threads()
    if threads == 1 or len(work) < 2 or hasattr(_worker, "active"):
        return [function(item) for item in work]
    return list(_pool(threads, os.getpid()).map(function, work))
