"""An atlas: the lattices that were planned together, for one stretch of the columns' ranges."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dill_learn._lattice.jit import Floats1, Floats2, Ints1, Ints2, Keys1, Keys2, kernel
from dill_learn._lattice.stored import stored
from dill_learn._pyramid.encoding import Encoding
from dill_learn._pyramid.fading.cells import FIRST, JUDGED, N_CUTS, N_FAMILIES
from dill_learn._pyramid.geometry import MOST_LEVELS, Geometry, levels_of

# All lattices share a table. Bits 41-47 of a key, just below its level, say which it is from.
MOST_LATTICES = 128
_LATTICE_SHIFT = np.uint64(41)
_LATTICE_BITS = np.uint64(MOST_LATTICES - 1) << _LATTICE_SHIFT
_JUDGING_LATTICES = 2  # In each family.
_JUDGING_LEVELS = 4


@kernel
def _outside(X: Floats2, low: Floats1, high: Floats1) -> Ints1:
    counts = np.zeros(len(X), np.int64)
    for i in range(len(X)):
        for j in range(X.shape[1]):
            counts[i] += X[i, j] < low[j] or X[i, j] > high[j]
    return counts


def places_of(keys: Keys1) -> np.ndarray:
    """Each key's lattice * MOST_LEVELS + its level."""
    return ((keys & _LATTICE_BITS) >> _LATTICE_SHIFT).view(np.int64) * MOST_LEVELS + levels_of(keys)


@stored("fading.atlas")
@dataclass(frozen=True)
class Atlas:
    """`geometries` holds one family after the other, of equal sizes.

    low, high : the range of each column among the rows that it was planned on.
    expected_rows : how many rows it was planned for.
    """

    encoding: Encoding
    geometries: tuple[Geometry, ...]
    low: Floats1
    high: Floats1
    expected_rows: int

    @cached_property
    def nbytes(self) -> int:
        lattices = sum(geometry.nbytes for geometry in self.geometries)
        return self.encoding.nbytes + lattices + self.low.nbytes + self.high.nbytes

    @cached_property
    def lattices(self) -> Ints2:
        """The lattices as kernels read them: see `cells`."""
        size, first, rows = len(self.geometries) // N_FAMILIES, 0, []
        for number, n_levels in enumerate(map(len, self.geometries)):
            family, rank = divmod(number, size)
            judged = min(n_levels, _JUDGING_LEVELS) if rank < _JUDGING_LATTICES else 0
            cuts = [round((n_levels - 1) * (cut + 1) / N_CUTS) for cut in range(N_CUTS)]
            rows.append([first, first + n_levels, family, judged, *cuts])
            first += n_levels
        return np.array(rows, np.int64)

    @cached_property
    def judged(self) -> Ints1:
        """The columns of `keys` whose cells also have a judge."""
        return np.concatenate([own[FIRST] + np.arange(own[JUDGED]) for own in self.lattices])

    @cached_property
    def _tags(self) -> Keys1:
        numbers = np.arange(len(self.geometries), dtype=np.uint64) << _LATTICE_SHIFT
        return np.repeat(numbers, [len(geometry) for geometry in self.geometries])

    def keys(self, X: Floats2) -> Keys2:
        """Each row's cell at each level of each lattice, (n, columns)."""
        view = self.encoding.view(X)
        keys = np.concatenate([geometry.keys(view) for geometry in self.geometries])
        keys = np.bitwise_and(keys.T, ~_LATTICE_BITS, order="C")
        keys |= self._tags
        return keys

    def outside(self, X: Floats2, margin: float = 0.0) -> Ints1:
        """For each row, how many columns are beyond their range by more than this share of it."""
        if not margin:
            return _outside(X, self.low, self.high)
        reach = np.nan_to_num(margin * (self.high - self.low), posinf=0.0, neginf=0.0)
        return _outside(X, self.low - reach, self.high + reach)

    def columns_near(self, depth: float) -> Ints1:
        """The column of `keys`, in each lattice, whose level is nearest this depth."""
        levels = [np.abs(geometry.depths - depth).argmin() for geometry in self.geometries]
        return self.lattices[:, FIRST] + np.array(levels)

    def first(self, n_levels: list[int]) -> "Atlas":
        """Only so many levels of each lattice, with the same keys."""
        pairs = zip(self.geometries, n_levels, strict=True)
        return replace(self, geometries=tuple(g if n >= len(g) else g.first(n) for g, n in pairs))

    def has(self, keys: Keys1) -> np.ndarray:
        """Which of its keys are of levels that it still has."""
        lattice, level = np.divmod(places_of(keys), MOST_LEVELS)
        return level < np.array([len(geometry) for geometry in self.geometries])[lattice]
