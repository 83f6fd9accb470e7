"""A forest: the lattices that were planned together, for one stretch of the columns' ranges."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dill_learn._core.hashing import mix
from dill_learn._core.jit import Bytes2, Floats1, Floats2, Ints1, Ints2, Keys1, Keys2, kernel
from dill_learn._pyramid.encoding.view import Encoding
from dill_learn._pyramid.lattices.fading.cells import FIRST, N_CUTS, N_FAMILIES, STOP
from dill_learn._pyramid.lattices.nested.geometry import MOST_LEVELS, Geometry

MOST_LATTICES = 128
# All lattices share a table. Bits 41-51 of a key, below the bucket and above the slot, hold its
# place: lattice * MOST_LEVELS + level.
_PLACE_SHIFT = np.uint64(41)
_PLACE_BITS = np.uint64(MOST_LATTICES * MOST_LEVELS - 1) << _PLACE_SHIFT
_GATED_LATTICES = 2  # In each family.
_GATED_LEVELS = 4


@kernel
def _outside(X: Floats2, low: Floats1, high: Floats1) -> Ints1:
    """How many of each row's values are outside [low, high]: (n, d) -> (n,). NaN is inside."""
    counts = np.zeros(len(X), np.int64)
    for i in range(len(X)):
        for j in range(X.shape[1]):
            counts[i] += X[i, j] < low[j] or X[i, j] > high[j]
    return counts


@kernel
def _keys(
    bins: Bytes2, newcomers: Keys1, axes: Ints2, bits: Keys2, owners: Ints1, columns: Keys2
) -> Keys2:
    """`Geometry.keys` for many lattices in one call, which is what a single row needs.

    key = mix((path & mask) + seed + newcomer), with the place written into it. `bins` is (all
    axes, n), the other arrays are those of `_Stacked`, and the result is (n, columns).
    """
    keys = np.empty((bins.shape[1], len(columns)), np.uint64)
    paths = np.empty(owners[-1] + 1, np.uint64)
    for i in range(len(keys)):
        paths[:] = 0
        for a in range(len(axes)):
            paths[axes[a, 0]] |= bits[a, bins[axes[a, 1], i]]
        newcomer = newcomers[i] if len(newcomers) else np.uint64(0)
        for c in range(len(columns)):
            mask = columns[c, 0]
            seed = columns[c, 1]
            apart = columns[c, 2]
            place = columns[c, 3]
            key = mix((paths[owners[c]] & mask) + seed + apart * newcomer)
            keys[i, c] = (key & ~_PLACE_BITS) | place
    return keys


class _Stacked(NamedTuple):
    """Geometries, end to end.

    axes, bits : (lattice, axis) and its bits, for every axis of every lattice.
    owners, columns : for every level, its lattice, and (mask, seed, parts newcomers, place).
    """

    axes: Ints2
    bits: Keys2
    owners: Ints1
    columns: Keys2

    @classmethod
    def of(cls, geometries: tuple[Geometry, ...]) -> Self:
        axes = [(number, axis) for number, g in enumerate(geometries) for axis in g.axes]
        columns = [
            (
                int(g.mask(level)),
                g.salt + level,
                level >= g.newcomer_level,
                (number * MOST_LEVELS + level) << int(_PLACE_SHIFT),
            )
            for number, g in enumerate(geometries)
            for level in range(len(g))
        ]
        return cls(
            np.array(axes, np.int64).reshape(-1, 2),
            np.concatenate([g.bits for g in geometries]),
            np.repeat(np.arange(len(geometries)), [len(g) for g in geometries]),
            np.array(columns, np.uint64),
        )


def places_of(keys: Keys1) -> np.ndarray:
    return ((keys & _PLACE_BITS) >> _PLACE_SHIFT).view(np.int64)


@dataclass(frozen=True)
class Forest:
    """`geometries` holds one family after the other, of equal sizes.

    low, high : the range of each column among the rows that it was planned on.
    chance : the share of further such rows that would be beyond it all the same.
    expected_rows : how many rows it was planned for.
    """

    encoding: Encoding
    geometries: tuple[Geometry, ...]
    low: Floats1
    high: Floats1
    chance: float
    expected_rows: int

    @cached_property
    def nbytes(self) -> int:
        arrays = sum(array.nbytes for array in (*self._stacked, self.lattices, self.low, self.high))
        return self.encoding.nbytes + arrays + sum(g.nbytes for g in self.geometries)

    @cached_property
    def lattices(self) -> Ints2:
        """The lattices as kernels read them: see `cells`."""
        size, first, rows = len(self.geometries) // N_FAMILIES, 0, []
        for number, n_levels in enumerate(map(len, self.geometries)):
            cuts = [round((n_levels - 1) * (cut + 1) / N_CUTS) for cut in range(N_CUTS)]
            rows.append([first, first + n_levels, number // size, *cuts])
            first += n_levels
        return np.array(rows, np.int64)

    @cached_property
    def gated(self) -> Ints1:
        """The columns of `keys` whose cells also have a gate."""
        families = np.split(self.lattices, N_FAMILIES)
        gating = np.concatenate([family[:_GATED_LATTICES] for family in families])
        return np.concatenate([np.arange(j[FIRST], j[STOP])[:_GATED_LEVELS] for j in gating])

    @cached_property
    def _stacked(self) -> _Stacked:
        return _Stacked.of(self.geometries)

    def keys(self, X: Floats2) -> Keys2:
        """Each row's cell at each level of each lattice, (n, columns)."""
        view = self.encoding.view(X)
        return _keys(view.bins, view.newcomers, *self._stacked)

    def outside(self, X: Floats2, margin: float = 0.0) -> Ints1:
        """For each row, how many columns are beyond their range by more than this share of it."""
        if X.shape[1] > (n := len(self.low)):  # Any value is beyond a column that came later.
            later = np.count_nonzero(~np.isnan(X[:, n:]), axis=1)
            return later + self.outside(np.ascontiguousarray(X[:, :n]), margin)
        if not margin:
            return _outside(X, self.low, self.high)
        reach = np.nan_to_num(margin * (self.high - self.low), posinf=0.0, neginf=0.0)
        return _outside(X, self.low - reach, self.high + reach)

    def columns_near(self, depth: float) -> Ints1:
        """The column of `keys`, in each lattice, whose level is nearest this depth."""
        levels = [np.abs(geometry.depths - depth).argmin() for geometry in self.geometries]
        return self.lattices[:, FIRST] + np.array(levels)

    def first(self, n_levels: list[int]) -> "Forest":
        """Only so many levels of each lattice, with the same keys."""
        pairs = zip(self.geometries, n_levels, strict=True)
        return replace(self, geometries=tuple(g if n >= len(g) else g.first(n) for g, n in pairs))

    def has(self, keys: Keys1) -> np.ndarray:
        """Which of its keys are of levels that it still has."""
        lattice, level = np.divmod(places_of(keys), MOST_LEVELS)
        return level < np.array([len(geometry) for geometry in self.geometries])[lattice]
