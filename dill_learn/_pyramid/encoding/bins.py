"""Axes: signals cut into at most 256 quantile bins. Bin 0 holds the missing values."""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import (
    Bytes2,
    Floats1,
    Floats2,
    Ints1,
    OutBytes2,
    OutFloats1,
    inline,
    kernel,
)

N_BINS = 256
_BLOCK = 64
_SLOTS = 1024
QUANTILE_ROWS = 20_000


@inline
def _slot(x: float, low: float, scale: float, n_slots: int) -> int:
    """Never lower for a greater x.

    It is floor((x - low) * scale), clipped to [0, n_slots). NaN gives 0.
    """
    place = (x - low) * scale
    return int(min(place, n_slots - 1.0)) if place > 0 else 0


@kernel
def _bin(
    values: Floats2,
    sources: Ints1,
    edges: Floats1,
    starts: Ints1,
    guides: OutBytes2,
    scales: OutFloats1,
    out: OutBytes2,
) -> None:
    """out[a, i] = how many of axis a's edges lie below values[i, sources[a]].

    A binary search is a chain of eight loads. Instead the range is cut into even slots, and a
    guide says how many edges come before each, which mostly leaves one edge to compare with.

    values : (n, signals). NaN goes to bin 0.
    edges, starts : axis a has edges[starts[a] : starts[a + 1]].
    guides, scales : (axes, slots + 1) and (axes,) of zeros, for working space.
    out : (axes, n).
    """
    n_slots = guides.shape[1] - 1
    for a in range(len(sources)):
        cuts = edges[starts[a] : starts[a + 1]]
        n_edges = len(cuts)
        while cuts[n_edges - 1] == np.inf:
            n_edges -= 1
        if len(cuts) > 3:
            scales[a] = min((n_slots - 1) / (cuts[n_edges - 1] - cuts[1]), 1e300)
            for b in range(1, n_edges):
                guides[a, _slot(cuts[b], cuts[1], scales[a], n_slots) + 1] += 1
            guides[a, 0] = 1
            for k in range(n_slots):
                guides[a, k + 1] += guides[a, k]
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        for a in range(len(sources)):
            cuts, source = edges[starts[a] : starts[a + 1]], np.uint64(sources[a])
            result = out[a, start : start + len(block)]
            low, scale, guide, last = cuts[1], scales[a], guides[a], np.uint64(len(cuts) - 1)
            if len(cuts) == 3:
                high = cuts[2]
                for i in range(len(block)):
                    x = block[i, source]
                    result[i] = (x == x) + (x > low) + (x > high)
                continue
            for i in range(len(block)):
                x = block[i, source]
                slot = np.uint64(_slot(x, low, scale, n_slots))
                found, stop = np.uint64(guide[slot]), np.uint64(guide[slot + np.uint64(1)])
                while stop > found + np.uint64(1):
                    middle = (found + stop) >> np.uint64(1)
                    found, stop = (middle, stop) if x > cuts[middle] else (found, middle)
                above = (x > cuts[found if found < last else last]) & (found < stop)
                result[i] = found + np.uint64(above) if x == x else 0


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
        starts = np.cumsum([0, *(max(4, 1 << (len(cuts) + 1).bit_length()) - 1 for cuts in edges)])
        padded = np.full(starts[-1], np.inf)
        for start, cuts in zip(starts, edges, strict=False):
            padded[start], padded[start + 1 : start + 1 + len(cuts)] = -np.inf, cuts
        return cls(np.asarray(sources, np.int64), padded, starts)

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def nbytes(self) -> int:
        return self.sources.nbytes + self.edges.nbytes + self.starts.nbytes

    def edges_of(self, axis: int) -> Floats1:
        """The finite edges. Bin b, from 1 on, ends at edge b - 1."""
        cuts = self.edges[self.starts[axis] : self.starts[axis + 1]]
        return cuts[np.isfinite(cuts)]

    def only(self, axes: np.ndarray) -> "Bins":
        return Bins.of(self.sources[axes], [self.edges_of(axis) for axis in axes])

    def fill(self, values: Floats2, out: np.ndarray) -> None:
        guides = np.zeros((len(self), min(_SLOTS, len(values)) + 1), np.uint8)
        _bin(values, self.sources, self.edges, self.starts, guides, np.zeros(len(self)), out)

    def __call__(self, values: Floats2) -> Bytes2:
        """(n, signals) -> (axes, n)."""
        out = np.empty((len(self), len(values)), np.uint8)
        self.fill(values, out)
        return out


def quantile_edges(values: Floats2, low: Floats1, high: Floats1) -> list[Floats1]:
    """Edges for each column of rows in random order, which spans `low` to `high`."""
    columns = np.vstack([low, high, values[:QUANTILE_ROWS]]).T.copy()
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
    mass = np.empty((len(bins), N_BINS))
    for counts, binned in zip(mass, bins, strict=True):
        counts[:] = np.bincount(binned, minlength=N_BINS)
    return mass
