"""Each cell's parent in a nested lattice, worked out from the keys.

A key is a reversible hash of a path, less the four bits that hold the level. Of the 16 values that
it may have come from, the right one is a path of that level, and leads to a parent that exists.
A cell that a new category has set apart holds that category's hash too, and is not found.
"""

import numpy as np

from dill_learn._core.hashing import chain, hash_coordinates, mix
from dill_learn._core.jit import Ints1, Keys1, inline, kernel
from dill_learn._core.table import SumTable
from dill_learn._pyramid.lattices.nested.geometry import (
    LEVEL_BITS,
    LEVEL_SHIFT,
    MOST_LEVELS,
    Geometry,
    levels_of,
)

_EPOCHS = 256  # Before the sample's, and after it, that are looked for.
_FIRST, _SECOND = (np.uint64(pow(m, -1, 2**64)) for m in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


@inline
def _unmix(z: np.uint64) -> np.uint64:
    z = (z ^ z >> np.uint64(31) ^ z >> np.uint64(62)) * _SECOND
    z = (z ^ z >> np.uint64(27) ^ z >> np.uint64(54)) * _FIRST
    return z ^ z >> np.uint64(30) ^ z >> np.uint64(60)


@kernel
def _candidates(
    keys: Keys1, level: int, salt: int, masks: Keys1, epochs: Keys1, guess: int
) -> tuple[Ints1, Keys1, Ints1]:
    """If the level took the place of the bits `guess`: which keys can be of this level, the key of
    the parent of each, and its place in `epochs`.

    masks : (levels,), the bits of a path that each reads.
    """
    cells = np.empty(len(keys), np.int64)
    parents = np.empty(len(keys), np.uint64)
    places, n = np.empty(len(keys), np.int64), 0
    seed = chain(np.uint64(salt), level)
    above = chain(np.uint64(salt), level - 1)
    for c in range(len(keys)):
        mixed = keys[c] & ~LEVEL_BITS | np.uint64(guess) << LEVEL_SHIFT
        value = _unmix(mixed) - seed
        for e in range(len(epochs)):
            path = value - epochs[e]
            if not path & ~masks[level]:
                parent = mix((path & masks[level - 1]) + above + epochs[e] * np.uint64(level > 1))
                parents[n] = parent & ~LEVEL_BITS | np.uint64(level - 1) << LEVEL_SHIFT
                cells[n], places[n], n = c, e, n + 1
                break
    return cells[:n], parents[:n], places[:n]


def parents_of(geometry: Geometry, table: SumTable) -> Ints1:
    """The row of each cell's parent, or -1 for the root and where it is not found."""
    levels, parents = levels_of(table.keys), np.full(len(table), -1)
    masks = np.array([geometry.mask(level) for level in range(len(geometry))])
    epochs = np.zeros(1, np.uint64)
    if geometry.dated:
        epochs = hash_coordinates(np.arange(-_EPOCHS, _EPOCHS).reshape(-1, 1))
    for level in range(1, len(geometry)):
        rows, used = np.flatnonzero(levels == level), np.zeros(len(epochs), bool)
        keys = table.keys[rows]
        for guess in range(MOST_LEVELS):
            cells, wanted, places = _candidates(keys, level, geometry.salt, masks, epochs, guess)
            found = table.find(wanted)
            known = (found >= 0) & ((parents[found] >= 0) | (level == 1))
            parents[rows[cells[known]]], used[places[known]] = found[known], True
        epochs = epochs[used]
    return parents
