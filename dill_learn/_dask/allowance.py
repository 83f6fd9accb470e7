"""What a task may use of its worker: one thread and, while there is room, recycled memory."""

import ctypes
import functools
import os
import platform
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import get_worker

from dill_learn._core.threads import blas_threads
from dill_learn._dask.internals import share_of_memory

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
_DEFAULT_MMAP_THRESHOLD = 2**17
_ROOMY = 0.25  # The share of its memory limit below which a worker can afford to keep some.


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _roomy() -> bool:
    try:
        worker = get_worker()
    except ValueError:
        return False
    return share_of_memory(worker) < _ROOMY


@contextmanager
def _recycling() -> Iterator[None]:
    """Let `malloc` reuse freed arrays, as it does in a process that Dask did not start.

    Dask's nannies have it return each to the system at once. Every temporary array is then
    paid for in page faults, which nearly doubles the time that learning takes.
    """
    libc, trim = _glibc(), os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if libc is None or not trim.isdigit() or not _roomy():
        yield
        return
    libc.mallopt(_TRIM_THRESHOLD, 2**28)
    libc.mallopt(_MMAP_THRESHOLD, 2**25)
    try:
        yield
    finally:
        libc.mallopt(_TRIM_THRESHOLD, int(trim))
        mmap = os.environ.get("MALLOC_MMAP_THRESHOLD_", "")
        libc.mallopt(_MMAP_THRESHOLD, int(mmap) if mmap.isdigit() else _DEFAULT_MMAP_THRESHOLD)


@functools.cache
def _keeper(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, thread_name_prefix="dill_learn")


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Only the thread that set OpenBLAS's limit can lift it, and tasks end on any thread."""
    keeper, limit = _keeper(os.getpid()), ExitStack()
    keeper.submit(lambda: limit.enter_context(blas_threads(1))).result()
    try:
        yield
    finally:
        keeper.submit(limit.close).result()


class _Allowance:
    """Both settings are per process, so the first task to start makes them and the last undoes."""

    def __init__(self) -> None:
        self._lock, self._settings, self._tasks = threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._tasks:
                self._settings.enter_context(_one_blas_thread())
                self._settings.enter_context(_recycling())
            self._tasks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._tasks -= 1
            if not self._tasks:
                self._settings.close()


_allowance = _Allowance()


def within_allowance(function: Callable[..., Any], *arguments: Any) -> Any:
    # The second limit is for a BLAS that is built on OpenMP, where each thread has its own.
    with _allowance, blas_threads(1):
        return function(*arguments)
