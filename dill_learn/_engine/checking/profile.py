"""A small summary of a batch, which later batches are compared with."""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Floats2

# The statistics of a column. All but MISSING are of the values that are there.
# DEFAULT : the share of zeros, or for times of those in 1970. For categories, of values seen once.
# NOVEL : for categories, the share that the model had never learned.
# SIZES : the quartiles of a number's size, without its zeros.
# VALUES, SHARES : quantiles and the share up to each, or the commonest categories and theirs.
MISSING, DEFAULT, NOVEL, DISTINCT = range(4)
SIZES, VALUES, SHARES = slice(4, 7), slice(7, 18), slice(18, 29)
LEVELS = np.array([0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98])
LOWEST, LOW, MEDIAN, HIGH, HIGHEST = 7, 8, 12, 16, 17
WIDTH = 29

YEAR = 365.25 * 86_400
_QUARTILES = np.array([0.25, 0.5, 0.75])
_LEAST_SIZES = 10


@dataclass(frozen=True)
class Profile:
    """Of about a thousand rows, drawn evenly from a batch.

    checksum : the batch's.
    columns : (features, WIDTH).
    targets : (targets, WIDTH), and none for classes.
    n_classes : how many the whole batch had.
    class_shift : how far their shares were from the model's, from 0 to 1.
    error : the model's on these rows, before it learned them.
    """

    checksum: int
    columns: Floats2
    targets: Floats2
    n_classes: int = 0
    class_shift: float = np.nan
    error: float = np.nan

    @property
    def nbytes(self) -> int:
        return self.columns.nbytes + self.targets.nbytes


def summarised(X: Floats2, categories: list[int], times: list[int]) -> Floats2:
    """(rows, columns) -> (columns, WIDTH). A statistic that has too few values is NaN."""
    values = np.array(X.T, order="C")
    values[np.isinf(values)] = np.nan
    values.sort(axis=1)
    n_rows = values.shape[1]
    present = n_rows - np.isnan(values).sum(axis=1)
    zeros = (values == 0).sum(axis=1)
    stats = np.full((len(values), WIDTH), np.nan)
    stats[:, MISSING] = 1 - present / n_rows
    stats[:, DISTINCT] = (values[:, 1:] > values[:, :-1]).sum(axis=1) + 1
    stats[:, VALUES] = _quantiles(values, 0, present, LEVELS)
    stats[:, SIZES] = _quantiles(np.sort(np.abs(values), axis=1), zeros, present, _QUARTILES)
    stats[present - zeros < _LEAST_SIZES, SIZES] = np.nan
    zeros[times] = (np.abs(values[times]) < YEAR).sum(axis=1)
    stats[:, DEFAULT] = zeros / np.maximum(present, 1)
    below = (values[:, None, :] <= stats[:, VALUES, None]).sum(axis=2)
    stats[:, SHARES] = below / np.maximum(present, 1)[:, None]
    for j in categories:
        codes, counts = np.unique(values[j, : present[j]], return_counts=True)
        common = np.argsort(-counts, kind="stable")[: len(LEVELS)]
        stats[j, SIZES.start :] = np.nan
        stats[j, VALUES][: len(common)] = codes[common]
        stats[j, SHARES][: len(common)] = counts[common] / max(present[j], 1)
        stats[j, DEFAULT] = np.count_nonzero(counts == 1) / max(present[j], 1)
    stats[present < _LEAST_SIZES, DEFAULT:] = np.nan
    return stats


def _quantiles(
    ordered: Floats2, first: np.ndarray | int, stop: np.ndarray, levels: np.ndarray
) -> Floats2:
    """Of the values of each row from `first` to `stop`."""
    positions = np.reshape(first, (-1, 1)) + np.outer(stop - first, levels).astype(np.intp)
    return np.take_along_axis(ordered, np.minimum(positions, ordered.shape[1] - 1), axis=1)


def stacked(earlier: list[Floats2], n_columns: int) -> np.ndarray:
    """(batches, n_columns, WIDTH), with NaN for the columns that a batch did not have yet."""
    stack = np.full((max(len(earlier), 1), n_columns, WIDTH), np.nan)
    for layer, stats in zip(stack, earlier, strict=False):
        layer[: len(stats)] = stats[:n_columns]
    return stack


def distance(values: np.ndarray, earlier: Floats2, category: bool) -> float:
    """From a column's values to the nearest of its earlier statistics, from 0 to 1, or NaN.

    For numbers it is the largest gap between the two distribution functions. For categories it is
    the share of the rows that would have to change.
    """
    values = np.sort(values[np.isfinite(values)])
    if len(values) < _LEAST_SIZES:
        return np.nan
    shares = np.searchsorted(values, earlier[:, VALUES], "right") / len(values)
    if not category:
        below = np.searchsorted(values, earlier[:, LOWEST]) / len(values) - LEVELS[0]
        largest = np.abs(shares - earlier[:, SHARES]).max(axis=1)
        return float(np.fmin.reduce(np.maximum(largest, below)))
    gaps = shares - np.searchsorted(values, earlier[:, VALUES]) / len(values) - earlier[:, SHARES]
    moved = (np.nansum(np.abs(gaps), axis=1) + np.abs(np.nansum(gaps, axis=1))) / 2
    return float(np.fmin.reduce(np.where(np.isnan(gaps[:, 0]), np.nan, moved)))
