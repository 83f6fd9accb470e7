"""The output of a grid (equation 6), and the running mean that it falls back on.

The mean is kept as a tally: the weight of all rows, the last batch, the largest target, and then
the weighted sum of each output.
"""

import numpy as np

from dill_learn._core.jit import (
    Floats1,
    Floats2,
    Ints1,
    OutFloats1,
    OutFloats2,
    Rows1,
    inline,
    kernel,
)
from dill_learn.cells._compiled import HEAD, RUNAWAY, STAMP, SUPPORT

LARGEST, SUMS = HEAD, HEAD + 1


@inline
def _tally(tally: OutFloats1, y: Floats2, weight: Floats1, stamp: int) -> None:
    """Add Σ w and Σ w y, and keep the largest |y|, once for each stamp. `y` is (n, outputs)."""
    if tally[STAMP] != stamp:
        tally[STAMP] = stamp
        for i in range(len(y)):
            tally[SUPPORT] += weight[i]
            for k in range(y.shape[1]):
                tally[SUMS + k] += weight[i] * y[i, k]
                tally[LARGEST] = max(tally[LARGEST], abs(y[i, k]))


@kernel
def count_batch(tally: OutFloats1, y: Floats2, weight: Floats1, stamp: int) -> None:
    """Add a batch to the tally, unless an earlier round did."""
    _tally(tally, y, weight, stamp)


@inline
def _resolve(
    total: float, known: float, whole: float, tally: Floats1, k: int, borrow: bool
) -> tuple[float, float]:
    """One output of a row, and what its untrained cells answer.

    `total` is Σ similarity * output over the trained cells. `known` is their similarity, and
    `whole` that of all the row's cells.
    """
    stand_in = 0.0
    if borrow and known > 0:
        stand_in = total / known
    elif borrow and tally[SUPPORT] > 0:
        stand_in = tally[SUMS + k] / tally[SUPPORT]
    return total + (whole - known) * stand_in if whole > 0 else stand_in, stand_in


@kernel
def blend(
    starts: Ints1,
    similarity: Floats1,
    support: Floats1,
    outputs: OutFloats2,
    tally: Floats1,
    borrow: bool,
) -> Floats2:
    """Σ similarity * output for each row. The outputs of untrained cells are filled in.

    starts : (n + 1,). Row i has the items from starts[i] up to starts[i + 1].
    similarity, support : (items,).
    outputs : (items, outputs).
    Returns (n, outputs).
    """
    result = np.empty((len(starts) - 1, outputs.shape[1]))
    for i in range(len(result)):
        first, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        known, whole = 0.0, 0.0
        for p in range(first, stop):
            whole += similarity[p]
            known += similarity[p] if support[p] > 0 else 0.0
        for k in range(outputs.shape[1]):
            total = 0.0
            for p in range(first, stop):
                total += similarity[p] * outputs[p, k]
            result[i, k], stand_in = _resolve(total, known, whole, tally, k, borrow)
            for p in range(first, stop):
                outputs[p, k] = outputs[p, k] if support[p] > 0 else stand_in
    return result


@kernel
def compare(y: Floats2, blended: Floats2, weight: Floats1, tally: Floats1) -> tuple[float, bool]:
    """The mean squared error, and whether every output is within reason.

    Σ w (y - blended)² / (outputs * Σ w), for `y` and `blended` of shape (n, outputs).
    """
    total = 0.0
    mass = 0.0
    sound = True
    limit = RUNAWAY * max(tally[LARGEST], 1.0)
    for i in range(len(y)):
        for k in range(y.shape[1]):
            total += weight[i] * (y[i, k] - blended[i, k]) ** 2
            mass += weight[i]
            sound &= abs(blended[i, k]) <= limit
    return total / mass, sound


@kernel
def correct(
    starts: Ints1, gains: Floats1, y: Floats2, blended: Floats2, outputs: OutFloats2
) -> None:
    """Turn outputs into targets, by adding to each its gain times its row's error.

    outputs[p] += gains[p] * (y[i] - blended[i]), for each item p of row i. `outputs` is (items,
    outputs), and `y` and `blended` are (n, outputs).
    """
    for i in range(len(y)):
        for p in range(starts[i], starts[i + 1]):
            for k in range(y.shape[1]):
                outputs[p, k] += gains[p] * (y[i, k] - blended[i, k])


@kernel
def learn_vectors(
    table: OutFloats2,
    pending: OutFloats2,
    tally: OutFloats1,
    rows: Rows1,
    starts: Ints1,
    similarity: Floats1,
    gains: Floats1,
    y: Floats2,
    weight: Floats1,
    stamp: int,
    batch_size: int,
    borrow: bool,
) -> bool:
    """One round of many batches for vector cells: the steps above, fused, with the same bits.

    `pending` is zeros, before and after. It holds each cell's weight and weighted targets during
    a batch. Returns whether every output was within reason.

    table, pending : (cells, HEAD + outputs) and (cells, 1 + outputs).
    rows, similarity, gains : (items,), divided among the n rows by `starts`, (n + 1,).
    y : (n, outputs).
    """
    n_outputs, cells, sound = y.shape[1], rows.view(np.uint32), True
    for start in range(0, len(y), batch_size):
        end = min(start + batch_size, len(y))
        _tally(tally, y[start:end], weight[start:end], stamp + start)
        limit = RUNAWAY * max(tally[LARGEST], 1.0)
        for i in range(start, end):
            first, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
            known, whole, mass = 0.0, 0.0, weight[i]
            for p in range(first, stop):
                whole += similarity[p]
                known += similarity[p] if table[cells[p], SUPPORT] > 0 else 0.0
                pending[cells[p], 0] += mass
            for k in range(n_outputs):
                total = 0.0
                for p in range(first, stop):
                    total += similarity[p] * table[cells[p], HEAD + k]
                blended, stand_in = _resolve(total, known, whole, tally, k, borrow)
                sound &= abs(blended) <= limit
                error = y[i, k] - blended
                for p in range(first, stop):
                    now = table[cells[p], HEAD + k] if table[cells[p], SUPPORT] > 0 else stand_in
                    pending[cells[p], 1 + k] += mass * (now + gains[p] * error)
        for cell in cells[starts[start] : starts[end]]:
            mass = pending[cell, 0]
            if mass > 0:
                table[cell, SUPPORT] += mass
                table[cell, STAMP], pending[cell, 0] = stamp + start, 0.0
                for k in range(n_outputs):
                    table[cell, HEAD + k], pending[cell, 1 + k] = pending[cell, 1 + k] / mass, 0.0
    return sound
