"""Telling somebody who is waiting what for."""

import functools
import multiprocessing
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 1.0
_COMPILING = (
    "dill_learn: compiling for this machine, which can take a minute. The result is kept, so later "
    "runs start at once."
)
_seconds_compiling = 0.0


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def watched() -> bool:
    """Whether a person is likely to be looking at stderr."""
    return in_notebook() or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


@contextmanager
def compiling() -> Iterator[None]:
    """Around the wait for one kernel. Once such waits have added up, the next is explained."""
    global _seconds_compiling
    if _seconds_compiling >= _PATIENCE_SECONDS:
        _explain_compiling()
    started = time.monotonic()
    try:
        yield
    finally:
        _seconds_compiling += time.monotonic() - started


@functools.cache
def _explain_compiling() -> None:
    if watched() and multiprocessing.parent_process() is None:  # Workers leave it to the client.
        from tqdm import tqdm

        tqdm.write(_COMPILING, sys.stderr)  # Above any progress bar.
