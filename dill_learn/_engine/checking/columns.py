"""What has changed in single columns, and in pairs that have changed places.

A column has changed only if it is unlike each of the earlier batches. The limits are wide, since
seasons and trends move a column a long way.
"""

from collections.abc import Collection
from itertools import combinations, permutations
from math import comb

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._engine.checking.profile import (
    DEFAULT,
    DISTINCT,
    HIGH,
    HIGHEST,
    LOW,
    LOWEST,
    MEDIAN,
    MISSING,
    SIZES,
    YEAR,
    distance,
)

_CHANCE = 1e-6
_RISE = 0.5  # In a share of the rows.
_FACTOR = 5.0
_MANY_VALUES = 10
_MOVED, _ALIKE = 0.3, 0.2  # Distances between distributions.
_MOST_MOVED = 30
_CHANCE_PAIRS = 0.02

Pairs = Collection[tuple[int, int]]


def most(earlier: np.ndarray) -> np.ndarray:
    """The greatest over the batches, passing over NaN."""
    return np.fmax.reduce(earlier, axis=0)


def least(earlier: np.ndarray) -> np.ndarray:
    return np.fmin.reduce(earlier, axis=0)


def number_text(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def gaps(now: Floats2, earlier: np.ndarray, n_rows: int) -> dict[int, str]:
    """`now` is (columns, WIDTH), and `earlier` has that for each batch."""
    share, before = now[:, MISSING], most(earlier[:, :, MISSING])
    emptied = (share == 1) & (before < 0.9) & (before**n_rows < _CHANCE)
    return {
        j: f"is missing in {share[j]:.0%} of the rows, and was in at most {before[j]:.0%}"
        for j in np.flatnonzero(emptied | (share > before + _RISE)).tolist()
    }


def numbers(now: Floats2, earlier: np.ndarray, n_rows: int, drifting: bool) -> dict[int, str]:
    """Of several findings on one column, the last is the most telling.

    drifting : whether a move to another level is expected, so that only a change of scale tells.
    """
    top, bottom = most(earlier), least(earlier)
    found = {}
    varied = bottom[:, DISTINCT] >= _MANY_VALUES
    span = top[:, HIGHEST] - bottom[:, LOWEST]
    outside = (now[:, LOW] > top[:, HIGHEST] + span) | (now[:, HIGH] < bottom[:, LOWEST] - span)
    stuck = (now[:, DISTINCT] == 1) & (bottom[:, DISTINCT] >= 10 * _MANY_VALUES)
    for j in np.flatnonzero(varied & (stuck if drifting else outside | stuck)).tolist():
        low, high = (number_text(now[j, k]) for k in (LOWEST, HIGHEST))
        ours = f"is always {low}" if low == high else f"runs from {low} to {high}"
        found[j] = (
            f"{ours}, and ran from {number_text(bottom[j, LOWEST])} "
            f"to {number_text(top[j, HIGHEST])}"
        )

    grown = (now[:, SIZES] / _FACTOR > top[:, SIZES]).all(axis=1)
    shrunk = (now[:, SIZES] < bottom[:, SIZES] / _FACTOR).all(axis=1)
    if drifting:
        spread = now[:, HIGH] - now[:, LOW]
        before = earlier[:, :, HIGH] - earlier[:, :, LOW]
        grown &= spread > most(before) * _FACTOR / 2
        shrunk &= spread < least(before) / _FACTOR * 2
    # A few small whole numbers are the start of a calendar, such as the first weeks of a year.
    calendar = (now[:, DISTINCT] < 2 * _MANY_VALUES) & (now[:, SIZES] == now[:, SIZES].round()).all(
        axis=1
    )
    for j in np.flatnonzero(grown | (shrunk & ~calendar)).tolist():
        size, before = now[j, SIZES][1], np.nanmedian(earlier[:, j, SIZES][:, 1])
        how = f"{size / before:,.0f} times" if size > before else f"1/{before / size:,.0f} of"
        found[j] = (
            f"is about {how} its former size, as if in another unit: "
            f"typically {number_text(size)}, and was {number_text(before)}"
        )

    zeros, before = now[:, DEFAULT], top[:, DEFAULT]
    # A flag can be off for a whole batch. It takes a few batches to show that one never is.
    # So can an amount that is seldom there, as rain is on a dry day.
    usual = np.where(varied | (len(earlier) >= 3), 0.8, 0.5)
    zeroed = (zeros == 1) & (before < usual) & (before**n_rows < _CHANCE)
    zeroed &= (bottom[:, DISTINCT] > 1) | (before == 0)
    for j in np.flatnonzero(zeroed | (varied & (zeros > before + _RISE))).tolist():
        found[j] = f"is 0 in {zeros[j]:.0%} of the rows, and was in at most {before[j]:.0%}"
    return found


def times(now: Floats2, earlier: np.ndarray) -> dict[int, str]:
    first, last = least(earlier[:, :, LOWEST]), most(earlier[:, :, HIGHEST])
    margin = np.maximum(2 * (last - first), 5 * YEAR)
    far = (now[:, MEDIAN] < first - margin) | (now[:, MEDIAN] > last + margin)
    epoch = (now[:, DEFAULT] > 0.05) & (now[:, DEFAULT] > 10 * most(earlier[:, :, DEFAULT]))
    epoch &= (first > 2 * YEAR) | (now[:, DEFAULT] > most(earlier[:, :, DEFAULT]) + _RISE)
    found = {}
    for j in np.flatnonzero(far | epoch).tolist():
        ours = f"is typically {_date(now[j, MEDIAN])}"
        if epoch[j]:
            ours = f"is near the start of 1970 in {now[j, DEFAULT]:.0%} of the rows"
        found[j] = f"{ours}, and ran from {_date(first[j])} to {_date(last[j])}"
    return found


def _date(seconds: float) -> str:
    return str(np.datetime64(int(np.clip(seconds, -1e15, 1e15)), "s").astype("datetime64[D]"))


def moved(X: Floats2, earlier: np.ndarray, now: Floats2, categories: list[int]) -> dict[int, float]:
    """The distance of each column that is far from all of its earlier batches, farthest first."""
    # Most numbers have their median among the middle values of some batch, and need no more.
    median = now[:, MEDIAN]
    lower = earlier[:, :, MEDIAN - 1]
    upper = earlier[:, :, MEDIAN + 1]
    steady = (lower <= median) & (median <= upper)
    steady &= (earlier[:, :, LOWEST] <= now[:, LOW]) & (now[:, HIGH] <= earlier[:, :, HIGHEST])
    steady &= (now[:, LOWEST] <= earlier[:, :, LOW]) & (earlier[:, :, HIGH] <= now[:, HIGHEST])
    doubted = {*np.flatnonzero(~steady.any(axis=0)).tolist(), *categories}
    distances = {j: distance(X[:, j], earlier[:, j], j in categories) for j in doubted}
    far = sorted((j for j in doubted if distances[j] > _MOVED), key=lambda j: -distances[j])
    return {j: distances[j] for j in far[:_MOST_MOVED]}


def swapped(
    X: Floats2,
    earlier: np.ndarray,
    far: dict[int, float],
    kinds: tuple[str, ...],
    categories: list[int],
) -> list[tuple[int, int]]:
    """The pairs in which each column looks as the other did, unless chance would give such."""
    gaps = {
        (i, j): distance(X[:, i], earlier[:, j], i in categories)
        for i, j in permutations(far, 2)
        if kinds[i] == kinds[j]
    }
    alike = {(i, j) for (i, j), gap in gaps.items() if gap < max(_ALIKE, min(far[i], far[j]) / 2.5)}
    mutual = [(i, j) for i, j in combinations(far, 2) if {(i, j), (j, i)} <= alike]
    taken: list[tuple[int, int]] = []
    for i, j in sorted(mutual, key=lambda pair: max(gaps[pair], gaps[pair[::-1]])):
        if not any(i in pair or j in pair for pair in taken):
            taken.append((i, j))
    return [pair for pair in taken if _chance_pairs(pair[0], taken, gaps, alike) < _CHANCE_PAIRS]


def _chance_pairs(column: int, swaps: Pairs, compared: Pairs, alike: Pairs) -> float:
    """How many pairs of this column's kind would look swapped by chance.

    When the rows are of another sort, many columns of a wide table move, and some land where
    others were. The columns that moved without a partner show how often that happens.
    """
    peers = {column, *(j for i, j in compared if i == column)}
    unpaired = peers - {j for pair in swaps for j in pair}
    if not unpaired:
        return 0.0
    rate = sum(i in unpaired for i, _ in alike) / (len(unpaired) * (len(peers) - 1))
    return comb(len(peers), 2) * rate**2
