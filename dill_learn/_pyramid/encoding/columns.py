"""The axes that trees cut: a table's signals, binned."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dill_learn._core.jit import Bytes2, Floats2, Ints1
from dill_learn._pyramid.encoding.bins import Bins
from dill_learn._pyramid.encoding.signals import Category, Signals

#: Trees cut a column of up to this many values well enough, from the sample alone.
FEW_VALUES = 32


def few_categories(signals: Signals) -> dict[int, Category]:
    """By column, those of a few categories, all of which have codes."""
    few = (c for c in signals.categories if c.closed and len(c.keys) <= FEW_VALUES)
    return {category.column: category for category in few}


@dataclass(frozen=True)
class ColumnAxes:
    """The date of a row from outside the sample's stretch of time counts as missing. Trees are
    grown with some dates hidden, so they know what to say then."""

    signals: Signals
    bins: Bins

    def __len__(self) -> int:
        return len(self.bins)

    @property
    def nbytes(self) -> int:
        return self.signals.nbytes + self.bins.nbytes

    @cached_property
    def columns(self) -> np.ndarray:
        """The column behind each axis."""
        return np.array(self.signals.columns)[self.bins.sources]

    @cached_property
    def dated(self) -> np.ndarray:
        """The axes that tell the date."""
        return np.flatnonzero(self.signals.dated[self.bins.sources])

    @cached_property
    def few_categories(self) -> dict[int, Category]:
        return few_categories(self.signals)

    def directions(self, by_column: Mapping[int, int]) -> Ints1:
        """For each axis, that of the column whose value it is, or 0. A flag for gaps has none."""
        return np.array([by_column.get(j, 0) for j in self.bins.sources.tolist()], np.int64)

    def newcomers(self, X: Floats2) -> dict[int, np.ndarray]:
        """For each of `few_categories` in which any row has a new one, which rows do."""
        found = {column: category.lacks(X) for column, category in self.few_categories.items()}
        return {column: rows for column, rows in found.items() if rows.any()}

    def outside(self, X: Floats2) -> np.ndarray:
        """Which rows are from before or after the sample."""
        clock = self.signals.clock
        if clock is None:
            return np.zeros(len(X), bool)
        since = X[:, clock.column] - clock.start
        return (since < 0) | (since >= clock.span)

    def __call__(self, X: Floats2, values: Floats2 | None = None) -> Bytes2:
        """(n, columns) -> (axes, n). `values` are the rows' signals, if they are at hand."""
        bins = self.bins(self.signals.expand(X).values if values is None else values)
        for axis in self.dated:
            bins[axis, self.outside(X)] = 0
        return bins

    def only(self, axes: np.ndarray) -> "ColumnAxes":
        return replace(self, bins=self.bins.only(axes))
