"""The few greatest and least values of each column, and the outliers among them.

An outlier lies beyond a gap: it is many times as far from the column's middle as every value that
is not one. Heavy tails thin out and leave no such gap, however far they reach.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import (
    Floats2,
    Floats3,
    OutFloats1,
    OutFloats2,
    OutFloats3,
    inline,
    kernel,
)

KEPT = 8  # Distinct values at each end of a column.
GAP = 64.0  # A Pareto tail of index 2 has one such gap in 4,000 tables.
FEW = 0.01  # Of the rows. More are a kind of row, and no accident.

_EVIDENCE = 15  # Rows that differ from the middle, without which a column's spread is unknown.
_BLOCKS, _BLOCK_ROWS = 8, 32


@inline
def _insert(values: OutFloats3, counts: OutFloats3, j: int, end: int, x: float, n: float) -> None:
    """Count x, which is not below the last of values[j, end], n more times."""
    at = 0
    while values[j, end, at] > x:
        at += 1
    if values[j, end, at] < x:
        for k in range(KEPT - 1, at, -1):
            values[j, end, k], counts[j, end, k] = values[j, end, k - 1], counts[j, end, k - 1]
        values[j, end, at], counts[j, end, at] = x, 0.0
    counts[j, end, at] += n


@kernel
def _add_rows(values: OutFloats3, counts: OutFloats3, rows: Floats2, runs: OutFloats1) -> None:
    """rows : (n, columns). NaN is passed over. A run of equal values is counted at its end, in
    `runs`, which starts as a 1 for each column."""
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            if i + 1 < len(rows) and rows[i + 1, j] == rows[i, j]:
                runs[j] += 1.0
                continue
            for end in range(2):
                x = -rows[i, j] if end else rows[i, j]
                if x >= values[j, end, KEPT - 1]:
                    _insert(values, counts, j, end, x, runs[j])
            runs[j] = 1.0


@kernel
def _add_counted(values: OutFloats3, counts: OutFloats3, others: Floats3, repeats: Floats3) -> None:
    for j in range(len(values)):
        for end in range(2):
            for k in range(KEPT):
                if repeats[j, end, k] > 0 and others[j, end, k] >= values[j, end, KEPT - 1]:
                    _insert(values, counts, j, end, others[j, end, k], repeats[j, end, k])


@inline
def _middle(values: Floats3, counts: Floats3, j: int, n_rows: int) -> tuple[float, float]:
    """The median and its count, if it is a kept value. Otherwise a point between the two ends."""
    between = 0.0
    for end in range(2):
        sign, passed, inner = 1.0 - 2 * end, 0.0, 0.0
        for k in range(KEPT):
            if counts[j, end, k] > 0:
                passed, inner = passed + counts[j, end, k], sign * values[j, end, k]
                if passed > n_rows / 2:
                    return inner, counts[j, end, k]
        between += inner / 2
    return between, 0.0


@kernel
def _fences(
    values: Floats3,
    counts: Floats3,
    n_rows: int,
    gap: float,
    most: float,
    one_sided: bool,
    out: OutFloats2,
) -> None:
    """Fill `out`, (5, columns) of zeros, with the fields of `Fences`. Values are peeled off, the
    farthest first.

    The spread of too few values is taken as 2^20 times their size, so that only an absurd value
    stands out from them. Distances are halved, lest they overflow.
    """
    for j in range(len(values)):
        out[0, j], out[1, j] = -np.inf, np.inf
        middle, ties = (0.0, 0.0) if one_sided else _middle(values, counts, j, n_rows)
        top = bottom = 0
        peeled = farther = 0.0
        while top < KEPT and bottom < KEPT and counts[j, 0, top] > 0 and counts[j, 1, bottom] > 0:
            high, low = values[j, 0, top], -values[j, 1, bottom]
            above, below = high / 2 - middle / 2, 0.0 if one_sided else middle / 2 - low / 2
            reach = max(above, below)
            known = n_rows - peeled - ties >= _EVIDENCE and reach > 0
            spread = reach if known else 2.0**20 * max(reach, abs(middle), 1.0)
            if farther >= gap * spread:
                out[0, j], out[1, j], out[2, j], out[3, j] = low, high, peeled, 2 * spread
                out[4, j] = known
            peeled += counts[j, 0, top] if above >= below else counts[j, 1, bottom]
            top, bottom, farther = top + (above >= below), bottom + (above < below), reach
            if peeled > most or reach <= 0:
                break


class Fences(NamedTuple):
    """For each column: the range of its other values, or -inf to inf if it has no outlier.

    n_outside : how many rows are outside.
    spread : how far the other values reach from their middle.
    measured : 1 if they were enough to tell that, and 0 if it is a guess.
    """

    low: np.ndarray
    high: np.ndarray
    n_outside: np.ndarray
    spread: np.ndarray
    measured: np.ndarray


@dataclass(frozen=True)
class Extremes:
    """It is the same however the rows are ordered or parted.

    values : (columns, 2, KEPT): the greatest distinct values of x, and of -x, in falling order and
        padded with -inf. `counts` has the rows of each.
    """

    values: Floats3
    counts: Floats3
    n_rows: int

    @classmethod
    def of(cls, rows: Floats2) -> "Extremes":
        shape = rows.shape[1], 2, KEPT
        values, counts = np.full(shape, -np.inf), np.zeros(shape)
        _add_rows(values, counts, np.ascontiguousarray(rows), np.ones(rows.shape[1]))
        return cls(values, counts, len(rows))

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.counts.nbytes

    def including(self, other: "Extremes") -> "Extremes":
        if other.values.shape != self.values.shape:
            raise ValueError("The parts of the data do not have the same number of targets.")
        values, counts = self.values.copy(), self.counts.copy()
        _add_counted(values, counts, other.values, other.counts)
        return Extremes(values, counts, self.n_rows + other.n_rows)

    def less(self, other: "Extremes", fences: Fences) -> "Extremes":
        """Without the outliers of `other`. Other values stay, as nothing could replace them."""
        same = self.values[..., None] == other.values[:, :, None]
        gone = (same * other.counts[:, :, None]).sum(axis=3) * self.outside(fences)
        blank = Extremes.of(np.empty((0, len(self.values))))
        return blank.including(Extremes(self.values, self.counts - gone, self.n_rows))

    def outside(self, fences: Fences) -> np.ndarray:
        """Which of `values` are beyond the fences."""
        return self.values > np.stack([fences.high, -fences.low], axis=1)[..., None]

    def fences(self, gap: float = GAP, share: float = FEW, one_sided: bool = False) -> Fences:
        """Outliers are at most this `share` of the rows, or one row. If `one_sided`, values are
        positive, and measured from 0."""
        most = max(1.0, share * self.n_rows)
        fields = np.zeros((5, len(self.values)))
        _fences(self.values, self.counts, self.n_rows, gap, most, one_sided, fields)
        return Fences(*fields)


@kernel
def _widen(low: OutFloats1, high: OutFloats1, X: Floats2) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            low[j] = X[i, j] if X[i, j] < low[j] else low[j]
            high[j] = X[i, j] if X[i, j] > high[j] else high[j]


def _ranges(X: Floats2) -> Floats2:
    """The least and the greatest value of each column, (2, d), without NaN; 0 if there is none."""
    low, high = np.full(X.shape[1], np.inf), np.full(X.shape[1], -np.inf)
    _widen(low, high, X)
    return np.where(low <= high, [low, high], 0.0)


def magnitude(sizes: np.ndarray) -> np.ndarray:
    """A power of two near each size. Dividing by it changes no digit, and keeps squares finite."""
    return np.ldexp(0.5, np.frexp(sizes)[1].clip(-1000))


def usual_ranges(X: Floats2) -> Floats2:
    """The least and the greatest value of each column, (2, d), without NaN or outliers.

    A column can have one only if its range is far wider than that of a few of its rows, and only
    such columns are looked into.
    """
    bounds, size = _ranges(X), min(_BLOCK_ROWS, len(X) // _BLOCKS)
    if size < 2:
        return bounds
    blocks = X[: _BLOCKS * size].reshape(_BLOCKS, size, -1)
    spans = np.fmax.reduce(blocks, axis=1) / 2 - np.fmin.reduce(blocks, axis=1) / 2
    narrowest = np.where(spans > 0, spans, np.inf).min(axis=0)
    suspects = np.flatnonzero((bounds[1] / 2 - bounds[0] / 2) / (GAP / 2) > narrowest)
    if len(suspects):
        fences = Extremes.of(X.take(suspects, axis=1)).fences()
        found = fences.measured > 0
        bounds[:, suspects[found]] = fences.low[found], fences.high[found]
    return bounds
