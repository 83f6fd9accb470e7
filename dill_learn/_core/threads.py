"""Threads for kernels, which all release the GIL."""

import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from numbers import Integral
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from dill_learn._core import environment

T = TypeVar("T")
R = TypeVar("R")


@functools.cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, since a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(threads, thread_name_prefix="dill_learn")


@functools.cache
def _cores() -> int:
    import joblib  # Slow to load, and one row does not need it.

    return joblib.cpu_count()


def thread_count(n_jobs: Any) -> int:
    if n_jobs is None:
        allowance = environment.OMP_NUM_THREADS
        return max(1, int(allowance)) if allowance.isdigit() else _cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    count = int(n_jobs)
    return count if count > 0 else max(1, _cores() + 1 + count)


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


@functools.cache
def _openmp_controller(module: str) -> ThreadpoolController:
    """One for each module of estimators, which may have loaded a runtime of its own."""
    return ThreadpoolController().select(user_api="openmp")


def one_openmp_thread(estimator: Any) -> AbstractContextManager:
    """Keep the estimator's OpenMP loops to the calling thread inside a `with` block."""
    return _openmp_controller(type(estimator).__module__).limit(limits=1)
