"""Threads for kernels, which all release the GIL."""

import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


@functools.cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, since a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(threads, thread_name_prefix="dill_learn")


def in_threads(function: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    """`function` of each item, in order. It must not call `in_threads` with more than 1 itself."""
    items = list(items)
    if threads == 1 or len(items) < 2:
        return [function(item) for item in items]
    futures = [_pool(threads, os.getpid()).submit(function, item) for item in items]
    wait(futures)
    return [future.result() for future in futures]


@functools.cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)

    return ThreadpoolController()


def blas_threads(threads: int) -> AbstractContextManager:
    """Keep BLAS to `threads` threads inside a `with` block."""
    return _controller().limit(limits=threads, user_api="blas")
