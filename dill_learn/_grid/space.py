"""From rows to the cells that they reach."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dill_learn._core.hashing import hash_coordinates, mix
from dill_learn._core.jit import Floats1, Floats2, Ints1, Ints2, Keys1, kernel
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._grid.features import GridFeatures
from dill_learn._grid.rules import Rules
from dill_learn.projections import Columns
from dill_learn.projections.base import LinearMap

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _keys(points: Ints2) -> Keys1:
    """The key of each grid point. Checkpoints hold keys, so this may never change.

    (n, d) -> (n,): from 0, key = mix(key + stride + coordinate) for each coordinate in turn.
    """
    keys, (n, d) = np.zeros(len(points), np.uint64), points.shape
    flat = points.reshape(-1)
    if d == 2:  # With a known stride, the loop is compiled to vector instructions.
        for i in range(n):
            first = mix(_STRIDE + np.uint64(flat[2 * i]))
            keys[i] = mix(first + _STRIDE + np.uint64(flat[2 * i + 1]))
        return keys
    for i in range(n):
        key = np.uint64(0)
        for j in range(d):
            key = mix(key + _STRIDE + np.uint64(points[i, j]))
        keys[i] = key
    return keys


class Sites(NamedTuple):
    """Row i of `features` reaches cells `keys[starts[i]:starts[i + 1]]`. Each such is an item."""

    starts: Ints1
    keys: Keys1
    similarity: Floats1
    features: Floats2

    def owners(self) -> Ints1:
        """The row of each item."""
        return np.arange(len(self.starts) - 1).repeat(self.starts[1:] - self.starts[:-1])


@dataclass(frozen=True)
class Space:
    """Where rows lie: either along some `columns`, or under a `transformer` of all features.

    Of those columns the numbers are axes. A category has no neighbours, so each combination of
    categories has a grid of its own.
    """

    features: GridFeatures
    columns: Ints1
    transformer: Any

    @classmethod
    def of(cls, rules: Rules, rows: Batch, context: FitContext) -> "Space":
        schema, projection = context.schema, rules.projection
        features = GridFeatures.of(schema.kinds, rows, rules.scale)
        if projection is None:
            return cls(features, np.arange(len(schema.kinds)), None)
        if isinstance(projection, Columns):
            chosen = projection._positions(schema.names, len(schema.kinds))
            return cls(features, np.array(chosen), None)
        rows = rows.slice(0, projection.n_rows)
        X = np.array(features.encode(rows.X))
        y = rows.y[:, 0].astype(np.int64) if context.classify else rows.y.copy()
        frozen = projection.freeze(X, y, rows.weight.copy(), rules.seed)
        if not hasattr(frozen, "transform"):
            if np.ndim(frozen) != 2 or len(frozen) != features.width:
                raise ValueError(
                    f"{type(projection).__name__}.freeze must return a matrix of shape "
                    f"({features.width}, dimensions), or an object with a transform method."
                )
            frozen = LinearMap.of(np.asarray(frozen))
        return cls(features, np.arange(0), frozen)

    def locate(self, X: Floats2, rules: Rules) -> Sites:
        features = self.features.encode(X)
        with self.features.blaming(ValueError, X):
            positions = self._positions(features)
            starts, points, squared = rules.neighborhood._find(positions, rules.spacing)
        keys = _keys(points)
        if len(self.features.categories):
            keys ^= np.repeat(self._salts(X), np.diff(starts))
        return Sites(
            starts, keys, rules.similarity._weights(starts, squared, rules.spacing), features
        )

    def _positions(self, features: Floats2) -> Floats2:
        if self.transformer is None:
            if len(self.features.wide):
                return features[:, self.columns[~np.isin(self.columns, self.features.wide)]]
            whole = np.array_equal(self.columns, np.arange(features.shape[1]))
            return features if whole else features[:, self.columns]
        if isinstance(self.transformer, LinearMap):
            return self.transformer.transform(features)
        found = self.transformer.transform(features.copy())
        positions = np.asarray(found.toarray() if sparse.issparse(found) else found, np.float64)
        if positions.ndim != 2 or len(positions) != len(features) or np.isnan(positions).any():
            raise ValueError(
                f"The projection {self.transformer!r} must give a row of numbers, without NaN, "
                f"for each of {len(features)} rows. It gave shape {positions.shape}."
            )
        return positions

    def _salts(self, X: Floats2) -> Keys1:
        """A hash of each row's categories, to which a missing one adds nothing."""
        salts = np.zeros(len(X), np.uint64)
        for j in np.intersect1d(self.columns, self.features.categories):
            known = ~np.isnan(X[:, j])
            pairs = np.full((known.sum(), 2), j)
            pairs[:, 1] = X[known, j]
            salts[known] += hash_coordinates(pairs)
        return salts
