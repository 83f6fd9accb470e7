"""The two ends of each column, and the outliers in them.

An outlier lies beyond a gap: it is many times as far from the column's middle as every value that
is not one. Heavy tails thin out and leave no such gap, however far they reach.
"""

import math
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
# The values behind them are counted in bands, one for each sign and power of 8. A gap is wider than
# a band, so any number of outliers shows.
_BANDS, _BAND_BITS = 16, 3
RUNS = KEPT + _BANDS + 1  # The last is empty, except while a run is being added.
GAP = 64.0  # A Pareto tail of index 2 has one such gap in 4,000 tables.
FEW = 0.01  # Of the rows. More are a kind of row, and no accident.

_EVIDENCE = 15  # Rows that differ from the middle, without which a column's spread is unknown.
_BLOCKS, _BLOCK_ROWS = 8, 32


@inline
def _share_band(a: float, b: float) -> bool:
    same_sign = (a > 0 and b > 0) or (a < 0 and b < 0)
    return same_sign and math.frexp(a)[1] // _BAND_BITS == math.frexp(b)[1] // _BAND_BITS


@inline
def _insert(
    values: OutFloats1, inner: OutFloats1, counts: OutFloats1, high: float, low: float, n: float
) -> None:
    """Add a run of n rows to one end's, and join those that then overlap or share a band."""
    at = RUNS - 1
    while at > 0 and values[at - 1] < high:
        values[at], inner[at], counts[at] = values[at - 1], inner[at - 1], counts[at - 1]
        at -= 1
    values[at], inner[at], counts[at] = high, low, n
    last = 0
    for k in range(1, RUNS):
        if counts[k] == 0:
            break
        if values[k] >= inner[last] or (last >= KEPT and _share_band(values[k], inner[last])):
            inner[last] = min(inner[last], inner[k])
            counts[last] += counts[k]
        else:
            last += 1
            values[last], inner[last], counts[last] = values[k], inner[k], counts[k]
    for k in range(min(last + 1, RUNS - 1), RUNS):
        values[k], inner[k], counts[k] = -np.inf, -np.inf, 0.0


@kernel
def _add_rows(
    values: OutFloats3, inner: OutFloats3, counts: OutFloats3, rows: Floats2, repeats: OutFloats1
) -> None:
    """rows : (n, columns). NaN is passed over. Equal values in a row are counted at the last, in
    `repeats`, which starts as a 1 for each column."""
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            if i + 1 < len(rows) and rows[i + 1, j] == rows[i, j]:
                repeats[j] += 1.0
                continue
            for end in range(0 if np.isnan(rows[i, j]) else 2):
                x, at = -rows[i, j] if end else rows[i, j], 0
                for k in range(RUNS - 1):
                    at += inner[j, end, k] > x
                if x <= values[j, end, at]:
                    counts[j, end, at] += repeats[j]
                else:
                    _insert(values[j, end], inner[j, end], counts[j, end], x, x, repeats[j])
            repeats[j] = 1.0


@kernel
def _add_runs(
    values: OutFloats3,
    inner: OutFloats3,
    counts: OutFloats3,
    highs: Floats3,
    lows: Floats3,
    sizes: Floats3,
) -> None:
    for j in range(len(values)):
        for end in range(2):
            for k in range(RUNS):
                high, low, n = highs[j, end, k], lows[j, end, k], sizes[j, end, k]
                if n > 0:
                    _insert(values[j, end], inner[j, end], counts[j, end], high, low, n)


@inline
def _middle(values: Floats3, inner: Floats3, counts: Floats3, j: int) -> tuple[float, float]:
    """The median and its count, if it is a run by itself. Otherwise a point near it, and 0."""
    low, high = -np.inf, np.inf
    for end in range(2):
        left = 0.0
        for k in range(RUNS):
            left += counts[j, end, k] / 2
        k = 0
        while k < RUNS - 1 and counts[j, end, k] <= left:
            k, left = k + 1, left - counts[j, end, k]
        least, most = inner[j, end, k], values[j, end, k]
        if end:
            least, most = -most, -least
        if least == most:
            return least, counts[j, end, k]
        low, high = max(low, least), min(high, most)
    return low / 2 + high / 2, 0.0


@kernel
def _fences(
    values: Floats3,
    inner: Floats3,
    counts: Floats3,
    n_rows: int,
    gap: float,
    most: float,
    one_sided: bool,
    out: OutFloats2,
) -> None:
    """Fill `out`, (5, columns) of zeros, with the fields of `Fences`. Runs are peeled off, the
    farthest first.

    The spread of too few values is taken as 2^20 times their size, so that only an absurd value
    stands out from them. Distances are halved, lest they overflow.
    """
    for j in range(len(values)):
        out[0, j], out[1, j] = -np.inf, np.inf
        middle, ties = (0.0, 0.0) if one_sided else _middle(values, inner, counts, j)
        top = bottom = 0
        peeled, farther = 0.0, np.inf
        while counts[j, 0, top] > 0 and counts[j, 1, bottom] > 0:
            high, low = values[j, 0, top], -values[j, 1, bottom]
            above, below = high / 2 - middle / 2, 0.0 if one_sided else middle / 2 - low / 2
            reach = max(above, below)
            known = n_rows - peeled - ties >= _EVIDENCE and reach > 0
            spread = reach if known else 2.0**20 * max(reach, abs(middle), 1.0)
            if peeled > 0 and farther >= gap * spread:
                out[0, j], out[1, j], out[2, j], out[3, j] = low, high, peeled, 2 * spread
                out[4, j] = known
            if above >= below:
                farther = min(farther, inner[j, 0, top] / 2 - middle / 2)
                peeled, top = peeled + counts[j, 0, top], top + 1
            else:
                farther = min(farther, middle / 2 + inner[j, 1, bottom] / 2)
                peeled, bottom = peeled + counts[j, 1, bottom], bottom + 1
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

    The values of x, and of -x, are held as runs: (columns, 2, RUNS), in falling order and padded
    with -inf. A run goes from `values` down to `inner`, and has `counts` rows.
    """

    values: Floats3
    inner: Floats3
    counts: Floats3
    n_rows: int

    @classmethod
    def of(cls, rows: Floats2) -> "Extremes":
        shape = rows.shape[1], 2, RUNS
        runs = np.full(shape, -np.inf), np.full(shape, -np.inf), np.zeros(shape)
        _add_rows(*runs, np.ascontiguousarray(rows), np.ones(rows.shape[1]))
        return cls(*runs, len(rows))

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.inner.nbytes + self.counts.nbytes

    def including(self, other: "Extremes") -> "Extremes":
        if other.values.shape != self.values.shape:
            raise ValueError("The parts of the data do not have the same number of targets.")
        runs = self.values.copy(), self.inner.copy(), self.counts.copy()
        _add_runs(*runs, other.values, other.inner, other.counts)
        return Extremes(*runs, self.n_rows + other.n_rows)

    def less(self, other: "Extremes", outliers: np.ndarray) -> "Extremes":
        """Without the rows of `other` in the runs that `outliers` marks."""
        counts, unplaced = self.counts.copy(), other.counts.copy()
        for j, end, k in np.argwhere(outliers):
            within = other.overlaps(j, self.inner[j, end, k], self.values[j, end, k], end)
            for theirs in np.flatnonzero(within):
                gone = min(counts[j, end, k], unplaced[j, end, theirs])
                counts[j, end, k] -= gone
                unplaced[j, end, theirs] -= gone
        blank = Extremes.of(np.empty((0, len(self.values))))
        return blank.including(Extremes(self.values, self.inner, counts, self.n_rows))

    def overlaps(self, column: int, low: float, high: float, end: int) -> np.ndarray:
        """Which runs of one end reach between these values, which are negated for end 1."""
        return (self.values[column, end] >= low) & (self.inner[column, end] <= high)

    def outside(self, fences: Fences) -> np.ndarray:
        """Which runs are beyond the fences."""
        return self.inner > np.stack([fences.high, -fences.low], axis=1)[..., None]

    def fences(self, gap: float = GAP, share: float = FEW, one_sided: bool = False) -> Fences:
        """Outliers are at most this `share` of the rows, or one row. If `one_sided`, values are
        positive, and measured from 0."""
        most = max(1.0, share * self.n_rows)
        fields = np.zeros((5, len(self.values)))
        _fences(self.values, self.inner, self.counts, self.n_rows, gap, most, one_sided, fields)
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
