"""The shape of one lattice: nested levels of cells over a few axes.

Each step halves every interval of one axis, and gives a row one bit: which half it is in. The
bits of all steps, first step highest, are the row's path. A level's coordinates are the
leading bits of the path, and a cell's key is their hash.
"""

from dataclasses import dataclass, replace

import numpy as np

from dill_learn._core.hashing import chain, mix
from dill_learn._core.jit import Bytes2, Floats1, Ints1, Keys1, Keys2, kernel
from dill_learn._pyramid.encoding.bins import N_BINS
from dill_learn._pyramid.encoding.view import View

MOST_STEPS = 64
MOST_LEVELS = 16
# Bits 48-51 of a key hold its level: below its bucket, and above its slot in an index.
LEVEL_SHIFT = np.uint64(48)
LEVEL_BITS = np.uint64(MOST_LEVELS - 1) << LEVEL_SHIFT
_NONE = np.empty(0, np.uint64)


@kernel
def _keys(
    bins: Bytes2,
    axes: Ints1,
    bits: Keys2,
    steps: Ints1,
    salt: int,
    newcomers: Keys1,
    newcomer_level: int,
    epochs: Keys1,
) -> Keys2:
    """The key of each row's cell at each level, (levels, n).

    A row's path is the OR over a of bits[a, bins[axes[a], i]]: one bit for each step. Its key is
    mix(the path's first steps[level] bits + the level's seed), with the level written into it.

    bins : (all axes, n).
    bits : (axes, bins).
    newcomers : (n,) or empty; added before mixing, from `newcomer_level` on.
    epochs : (n,) or empty; likewise, below the root.
    """
    n = bins.shape[1]
    paths = np.zeros(n, np.uint64)
    for a in range(0, len(axes), 3):  # Three axes a pass, for a third of the loads and stores.
        b, c = min(a + 1, len(axes) - 1), min(a + 2, len(axes) - 1)
        first, second, third = bins[axes[a]], bins[axes[b]], bins[axes[c]]
        for i in range(n):
            paths[i] |= bits[a, first[i]] | bits[b, second[i]] | bits[c, third[i]]
    keys = np.empty((len(steps), n), np.uint64)
    for level in range(len(steps)):
        out, seed = keys[level], chain(np.uint64(salt), level)
        mask = ~np.uint64(0) << np.uint64(MOST_STEPS - steps[level]) if steps[level] else 0
        for i in range(n):
            out[i] = (paths[i] & np.uint64(mask)) + seed
        if level >= newcomer_level:
            for i in range(len(newcomers)):
                out[i] += newcomers[i]
        if level:
            for i in range(len(epochs)):
                out[i] += epochs[i]
        tag = np.uint64(level) << LEVEL_SHIFT
        for i in range(n):
            out[i] = (mix(out[i]) & ~LEVEL_BITS) | tag
    return keys


def levels_of(keys: Keys1) -> np.ndarray:
    return ((keys & LEVEL_BITS) >> LEVEL_SHIFT).view(np.int64)


@dataclass(frozen=True)
class Geometry:
    """Level 0 is the root, which every row is in.

    bits : (len(axes), bins), the bits of the path that each bin of each axis sets.
    steps : how many steps down each level is.
    depths : how fine each level is: about log2 of how many cells the rows spread over.
    newcomer_level : from here on, rows with a category that the plan never saw have own cells.
    dated : whether each epoch of the clock has its own cells.
    """

    axes: Ints1
    bits: Keys2
    steps: Ints1
    depths: Floats1
    salt: int
    newcomer_level: int
    dated: bool

    @classmethod
    def root(cls, salt: int) -> "Geometry":
        """A lattice of one cell."""
        axes, bits = np.empty(0, np.int64), np.empty((0, N_BINS), np.uint64)
        return cls(axes, bits, np.zeros(1, np.int64), np.zeros(1), salt, MOST_LEVELS, False)

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def nbytes(self) -> int:
        return self.axes.nbytes + self.bits.nbytes + self.steps.nbytes + self.depths.nbytes

    def keys(self, view: View) -> Keys2:
        """Each row's cell at each level, (levels, n)."""
        epochs = view.epochs if self.dated else _NONE
        return _keys(
            view.bins,
            self.axes,
            self.bits,
            self.steps,
            self.salt,
            view.newcomers,
            self.newcomer_level,
            epochs,
        )

    def mask(self, level: int) -> np.uint64:
        """The bits of a path that a level reads."""
        return np.uint64(2**MOST_STEPS - 2 ** (MOST_STEPS - int(self.steps[level])))

    def first(self, n_levels: int) -> "Geometry":
        """The coarsest levels, with the same keys."""
        bits = self.bits & self.mask(min(n_levels, len(self)) - 1)
        used = bits.any(axis=1)
        return replace(
            self,
            axes=self.axes[used],
            bits=bits[used],
            steps=self.steps[:n_levels],
            depths=self.depths[:n_levels],
        )
