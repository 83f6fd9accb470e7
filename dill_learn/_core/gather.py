"""Copies of scattered rows, which take longer than a planner's arithmetic on them."""

import numpy as np

from dill_learn._core.index import AHEAD, prefetch
from dill_learn._core.jit import Floats2, Ints1, OutFloats2, kernel
from dill_learn._core.threads import in_threads

_THREAD_VALUES = 200_000
_LINE = 8  # Floats in a cache line.


@kernel
def _gather(source: Floats2, rows: Ints1, first: int, out: OutFloats2) -> None:
    """out[i] = source[rows[i], first : first + width], for `out` of shape (n, width)."""
    for i in range(len(rows)):
        if i + AHEAD < len(rows):
            for j in range(first, first + min(out.shape[1], 8 * _LINE), _LINE):
                prefetch(source, rows[i + AHEAD] * source.shape[1] + j)
        target, wanted = out[i], source[rows[i], first:]
        for j in range(len(target)):
            target[j] = wanted[j]


def gathered(source: Floats2, rows: Ints1, first: int = 0, threads: int = 1) -> Floats2:
    """`source[rows, first:]`, for rows that are known to be in range."""
    out = np.empty((len(rows), source.shape[1] - first))
    step = max(_THREAD_VALUES // max(out.shape[1], 1), -(-len(rows) // threads), 1)
    in_threads(
        lambda at: _gather(source, rows[at : at + step], first, out[at : at + step]),
        range(0, len(rows), step),
        threads,
    )
    return out
