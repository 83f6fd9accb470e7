"""Keyed lattices: the values of one or two columns are themselves the coordinates.

A cell comes into being when its value is first learned, whether or not the plan ever saw it.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from dill_learn._core.hashing import chain, mix
from dill_learn._core.index import AHEAD, prefetch
from dill_learn._core.jit import Floats1, Floats2, Ints1, Keys1, Rows1, inline, kernel
from dill_learn._core.table import SumTable
from dill_learn._pyramid.lattices.nested import vector
from dill_learn._pyramid.lattices.nested.base import Targets
from dill_learn._pyramid.losses import Loss
from dill_learn._pyramid.losses.response import Response

KEY_BITS = 64
IDENTITY, LOGARITHM, LOG_ODDS = range(3)


@inline
def _fold(key: np.uint64, bits: int) -> np.uint64:
    """The top bits stay, and with them the key's owner. The rest are made from those."""
    top = key >> np.uint64(KEY_BITS - bits) << np.uint64(KEY_BITS - bits)
    return top | (mix(top) >> np.uint64(bits))


@kernel
def folded(keys: Keys1, bits: int) -> Keys1:
    """Keys that are equal if their top `bits` are, for 0 < bits < 64."""
    out = np.empty_like(keys)
    for i in range(len(keys)):
        out[i] = _fold(keys[i], bits)
    return out


@kernel
def value_keys(X: Floats2, columns: Ints1) -> Keys1:
    """A hash of each row's values in `columns`. Checkpoints hold these, so it may never change.

    All NaNs count as one value, and so do 0.0 and -0.0.
    """
    keys = np.empty(len(X), np.uint64)
    for i in range(len(X)):
        key = np.uint64(0)
        for j in columns:
            value: Any = np.float64(X[i, j]).view(np.int64) if X[i, j] != 0.0 else 0
            key = chain(key, value if X[i, j] == X[i, j] else 1)
        keys[i] = key
    return keys


@kernel
def _signals(
    sums: Floats2, rows: Rows1, outputs: Ints1, prior: Floats1, shrinkage: float, link: int
) -> Floats2:
    """[w / (w + s), link(mean) - link(prior)], where mean = (sum of w y + s prior) / (w + s)."""
    out = np.zeros((len(rows), 1 + len(outputs) - (link == LOG_ODDS)))
    for i in range(len(rows)):
        if i + AHEAD < len(rows):
            prefetch(sums, rows[i + AHEAD] * sums.shape[1])
        if rows[i] < 0 or sums[rows[i], 0] <= 0:
            continue
        row = rows[i]
        share = 1 / (sums[row, 0] + shrinkage)
        out[i, 0] = sums[row, 0] * share
        if link == LOG_ODDS:
            first = max(sums[row, 1 + outputs[0]], 0.0) / prior[0] + shrinkage
            out[i, 1] = np.log((max(sums[row, 1 + outputs[1]], 0.0) / prior[1] + shrinkage) / first)
            continue
        for k in range(len(outputs)):
            total = sums[row, 1 + outputs[k]]
            if link == IDENTITY:
                out[i, 1 + k] = (total - sums[row, 0] * prior[k]) * share
            else:
                out[i, 1 + k] = np.log((max(total, 0.0) / prior[k] + shrinkage) * share)
    return out


def link_of(loss: Loss) -> int:
    if loss.binary:
        return LOG_ODDS
    return LOGARITHM if loss.classify or loss.positive else IDENTITY


@dataclass(frozen=True)
class KeyedLattice:
    """A cell is [sum of w, sum of w y], as a vector cell is.

    bits : how many bits of a key tell cells apart. With fewer than 64, values share cells; with 0
        the lattice has been given up.
    """

    kind: ClassVar[str] = "keyed"

    columns: Ints1
    bits: int

    @property
    def name(self) -> str:
        """Of its table."""
        return "-".join([self.kind.replace(" ", "-"), *map(str, self.columns)])

    @property
    def nbytes(self) -> int:
        return self.columns.nbytes

    @property
    def feature_columns(self) -> list[int]:
        """The columns that a cell reads, besides those of its key."""
        return []

    def with_bits(self, bits: int) -> Self:
        return self if bits >= self.bits else replace(self, bits=bits)

    def width(self, n_outputs: int) -> int:
        return 1 + n_outputs

    def keys(self, X: Floats2) -> Keys1:
        """Each row's cell, (n,)."""
        keys = value_keys(X, self.columns)
        return folded(keys, self.bits) if 0 < self.bits < KEY_BITS else keys

    def learn(self, table: SumTable, X: Floats2, targets: Targets) -> None:
        rows = table.insert(self.keys(X))
        self.add(table.sums, rows, X, targets)

    def add(self, sums: Floats2, rows: Rows1, X: Floats2, targets: Targets) -> None:
        """Add row i to `sums[rows[i]]`."""
        vector.accumulate(sums, rows[None], targets.y, targets.weight, targets.classify)

    def signals(
        self,
        sums: Floats2,
        rows: Rows1,
        X: Floats2,
        response: Response,
        prior: Floats1,
        shrinkage: float,
    ) -> Floats2:
        """What `sums[rows[i]]` says of row i, (n, 1 + scores): how far it is trusted, from 0 to 1,
        and how far it moves each score from the `prior` mean's. A row of -1 gives zeros."""
        return _signals(sums, rows, response.outputs, prior, shrinkage, link_of(response.loss))
