"""Keyed lattices with a ridge regression in each cell, such as one for each user."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dill_learn._core.index import Index
from dill_learn._core.jit import Floats1, Floats2, Ints1, Keys1, Rows1
from dill_learn._pyramid.lattices.keyed.means import KeyedLattice, value_keys
from dill_learn._pyramid.lattices.nested import linear
from dill_learn._pyramid.lattices.nested.base import Targets
from dill_learn._pyramid.losses.response import Response


@dataclass(frozen=True)
class Factors:
    """A few numbers for each common value of a column, such as an item.

    values : (keys + 1, 1 + factors): the value's mean target, then its factors. The last row is
        for every other value.
    """

    column: int
    keys: Keys1
    values: Floats2

    @cached_property
    def _index(self) -> Index:
        return Index(self.keys)

    def __call__(self, X: Floats2) -> Floats2:
        return self.values[self._index.find(value_keys(X, np.array([self.column])))]


@dataclass(frozen=True)
class Slopes:
    """Numeric columns as features: (x clipped to `low` and `high`, less `mean`) / `unit`.

    common : the slope of the target that all cells share, in each feature.
    """

    columns: Ints1
    low: Floats1
    high: Floats1
    mean: Floats1
    unit: Floats1
    common: Floats1

    def __call__(self, X: Floats2) -> Floats2:
        return np.nan_to_num((X[:, self.columns].clip(self.low, self.high) - self.mean) / self.unit)


@dataclass(frozen=True)
class KeyedLinearLattice(KeyedLattice):
    """A cell holds a linear cell's moments, for one target: y, or whether the class is `output`,
    less `mean` and what `factors` and `slopes` say of every cell alike.

    Features are scaled so that their coefficients vary alike from cell to cell.
    """

    kind = "keyed linear"

    output: int
    mean: float
    factors: Factors | None
    slopes: Slopes

    @property
    def nbytes(self) -> int:
        factors = self.factors.values.nbytes + 32 * len(self.factors.keys) if self.factors else 0
        return factors + 6 * self.slopes.low.nbytes

    @property
    def n_features(self) -> int:
        return (self.factors.values.shape[1] - 1 if self.factors else 0) + len(self.slopes.columns)

    @property
    def feature_columns(self) -> list[int]:
        return [*self.slopes.columns.tolist(), *([self.factors.column] if self.factors else [])]

    def width(self, n_outputs: int) -> int:
        return linear.moments_width(self.n_features, 1)

    def features(self, X: Floats2) -> tuple[Floats2, Floats1]:
        """The features, and the part of the target that is common to all cells."""
        x = self.slopes(X)
        common = self.mean + np.einsum("ij,j->i", x, self.slopes.common)
        if self.factors:
            factors = self.factors(X)
            x, common = np.hstack([factors[:, 1:], x]), common + factors[:, 0]
        return np.ascontiguousarray(x), common

    def add(self, sums: Floats2, rows: Rows1, X: Floats2, targets: Targets) -> None:
        x, common = self.features(X)
        y = targets.y[:, 0] == self.output if targets.classify else targets.y[:, 0]
        order, left = np.arange(len(rows), dtype=np.int32), (y - common)[:, None]
        linear.accumulate(sums, rows[None], order, x, left, targets.weight, False)

    def signals(
        self,
        sums: Floats2,
        rows: Rows1,
        X: Floats2,
        response: Response,
        prior: Floats1,
        shrinkage: float,
    ) -> Floats2:
        """The second column is on the scale of the target: the blend finds the factor."""
        x, penalty, out = self.features(X)[0], np.array([shrinkage]), np.zeros((len(X), 1))
        order = np.argsort(rows).astype(np.int32)  # A cell is solved once for each run of rows.
        linear.estimate(sums, rows[None], order, x, penalty, penalty, 1.0, False, out)
        weight = np.where(rows >= 0, sums[rows, 0], 0.0).clip(0) if len(sums) else np.zeros(len(X))
        return np.column_stack([weight / (weight + shrinkage), out])
