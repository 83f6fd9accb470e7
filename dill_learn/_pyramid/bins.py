"""Axes: signals cut into at most 256 quantile bins. Bin 0 holds the missing values."""

from dataclasses import dataclass

import numpy as np

from dill_learn._lattice.jit import Bytes2, Floats1, Floats2, Ints1, OutBytes2, kernel
from dill_learn._lattice.stored import stored

N_BINS = 256
_BLOCK = 128
_QUANTILE_ROWS = 20_000


@kernel
def _bin(
    values: Floats2, sources: Ints1, edges: Floats1, starts: Ints1, out: OutBytes2, first: int
) -> None:
    """out[a, first + i] = how many of axis a's edges lie below values[i, sources[a]].

    An axis has 2^k - 1 edges. A block of rows takes each step of the search together, with no
    branches, so that their loads overlap.
    """
    x = np.empty(_BLOCK)
    found = np.empty(_BLOCK, np.uint64)
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        n = len(block)
        for a in range(len(sources)):
            own, source = edges[starts[a] : starts[a + 1]], np.uint64(sources[a])
            result = out[a, first + start : first + start + n]
            if len(own) == 3:
                low, middle, high = own[0], own[1], own[2]
                for i in range(n):
                    value = block[i, source]
                    result[i] = (value > low) + (value > middle) + (value > high)
                continue
            for i in range(n):
                x[i], found[i] = block[i, source], 0
            step = np.uint64((len(own) + 1) // 2)
            while step:
                for i in range(n):
                    found[i] += step * np.uint64(x[i] > own[found[i] + step - np.uint64(1)])
                step >>= np.uint64(1)
            for i in range(n):
                result[i] = found[i]


@stored("pyramid.bins")
@dataclass(frozen=True)
class Bins:
    """Axis a cuts signal `sources[a]` at `edges[starts[a]:starts[a + 1]]`.

    The edges begin with -inf, which only NaN is not above, and are padded with +inf.
    """

    sources: Ints1
    edges: Floats1
    starts: Ints1

    @classmethod
    def of(cls, sources: np.ndarray, edges: list[Floats1]) -> "Bins":
        """From each axis's finite edges."""
        padded = [np.full(max(4, 1 << (len(own) + 1).bit_length()) - 1, np.inf) for own in edges]
        for whole, own in zip(padded, edges, strict=True):
            whole[0], whole[1 : len(own) + 1] = -np.inf, own
        starts = np.cumsum([0, *map(len, padded)])
        return cls(np.asarray(sources, np.int64), np.concatenate([np.empty(0), *padded]), starts)

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def nbytes(self) -> int:
        return self.sources.nbytes + self.edges.nbytes + self.starts.nbytes

    def edges_of(self, axis: int) -> Floats1:
        """The finite edges. Bin b, from 1 on, ends at edge b - 1."""
        own = self.edges[self.starts[axis] : self.starts[axis + 1]]
        return own[np.isfinite(own)]

    def only(self, axes: np.ndarray) -> "Bins":
        return Bins.of(self.sources[axes], [self.edges_of(axis) for axis in axes])

    def fill(self, values: Floats2, out: np.ndarray, first: int = 0) -> None:
        _bin(values, self.sources, self.edges, self.starts, out, first)

    def __call__(self, values: Floats2) -> Bytes2:
        """(n, signals) -> (axes, n)."""
        out = np.empty((len(self), len(values)), np.uint8)
        self.fill(values, out)
        return out


def quantile_edges(values: Floats2, low: Floats1, high: Floats1) -> list[Floats1]:
    """Edges for each column of rows in random order, which spans `low` to `high`."""
    columns = np.vstack([low, high, values[:_QUANTILE_ROWS]]).T.copy()
    columns.sort(axis=1)
    return [_edges(column[: np.searchsorted(column, np.inf)]) for column in columns]


def _edges(ordered: Floats1) -> Floats1:
    jumps = np.flatnonzero(ordered[1:] > ordered[:-1])
    if len(jumps) > N_BINS - 2:
        # Half by rows and half by distinct values, so that heavy ties do not starve the rest.
        rank = jumps / len(ordered) + np.arange(len(jumps)) / len(jumps)
        wanted = np.linspace(rank[0], rank[-1], N_BINS)[1:-1]
        jumps = jumps[np.unique(np.searchsorted(rank, wanted))]
    # Just short of the midpoint, where a later value could fall on either side by rounding.
    return 0.5001 * ordered[jumps] + 0.4999 * ordered[jumps + 1]


def bin_mass(bins: np.ndarray) -> Floats2:
    """The rows in each bin of each axis, (axes, bins)."""
    counts = [np.bincount(own, minlength=N_BINS) for own in bins]
    return np.array(counts, np.float64).reshape(len(bins), N_BINS)
