"""Shallow trees on binned axes, whose outputs add up."""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import (
    Bytes2,
    Floats1,
    Floats2,
    Floats3,
    Ints3,
    OutBytes2,
    OutFloats3,
    inline,
    kernel,
)
from dill_learn._core.simd import add_pair

#: The columns of a split. The rows of leaf PARENT whose bin, less SHIFT and modulo 256, is above
#: THRESHOLD leave it. So a SHIFT of 1 sends the missing values, which are bin 0, with the highest.
PARENT, AXIS, THRESHOLD, SHIFT = range(4)
NONE, EVERY = -1, -2  # As a PARENT: there is no such split; and every leaf is split alike.
BLOCK = 1024  # Rows that go through every tree before the next do: their bins stay in the cache.


@inline
def locate(bins: Bytes2, start: int, splits: np.ndarray, leaves: np.ndarray) -> None:
    """Fill `leaves`, (rows,), for the rows from `start` on, by one tree's `splits`, (splits, 4).

    Split s makes leaf s + 1 or, in an oblivious tree, bit s of the leaf. Each is put to every row,
    without a branch, so that 32 or more rows take one instruction.
    """
    for i in range(len(leaves)):
        leaves[i] = 0
    for s in range(len(splits)):
        if splits[s, PARENT] == NONE:
            break
        parent, child = np.uint8(splits[s, PARENT]), np.uint8(s + 1)
        threshold = np.uint8(splits[s, THRESHOLD])
        shift = np.uint8(splits[s, SHIFT])
        axis_bins = bins[splits[s, AXIS], start : start + len(leaves)]
        if splits[s, PARENT] == EVERY:
            bit = np.uint8(1 << s)
            for i in range(len(leaves)):
                leaves[i] |= bit if np.uint8(axis_bins[i] - shift) > threshold else np.uint8(0)
            continue
        for i in range(len(leaves)):
            moves = (leaves[i] == parent) & (np.uint8(axis_bins[i] - shift) > threshold)
            leaves[i] = child if moves else leaves[i]


@kernel
def _leaves(bins: Bytes2, splits: Ints3, out: OutBytes2) -> None:
    for start in range(0, bins.shape[1], BLOCK):
        for t in range(len(splits)):
            locate(bins, start, splits[t], out[t, start : start + BLOCK])


@kernel
def _scores(bins: Bytes2, splits: Ints3, values: Floats3) -> Floats2:
    """out[i] = the sum over trees t of values[t, row i's leaf in t]."""
    n, width = bins.shape[1], values.shape[2]
    out, room = np.zeros((n, width)), np.empty(BLOCK, np.uint8)
    for start in range(0, n, BLOCK):
        block = out[start : start + BLOCK]
        leaves, flat = room[: len(block)], block.reshape(-1)
        for t in range(len(splits)):
            locate(bins, start, splits[t], leaves)
            leaf_values = values[t].reshape(-1)
            if width == 1:
                for i in range(len(leaves)):
                    flat[i] += leaf_values[leaves[i]]
            else:
                for i in range(len(leaves)):
                    to, at = i * width, np.int64(leaves[i]) * width
                    for k in range(0, width - 1, 2):
                        add_pair(flat, to + k, leaf_values, at + k)
                    if width % 2:
                        flat[np.uint64(to + width - 1)] += leaf_values[np.uint64(at + width - 1)]
    return out


@kernel
def _add_by_leaf(bins: Bytes2, splits: Ints3, rows: Floats2, out: OutFloats3) -> None:
    """out[t, leaf] += the sum of rows[i] over the rows i in that leaf of tree t."""
    width, room = rows.shape[1], np.empty(BLOCK, np.uint8)
    for start in range(0, len(rows), BLOCK):
        flat = rows[start : start + BLOCK].reshape(-1)
        leaves = room[: len(flat) // width]
        for t in range(len(splits)):
            locate(bins, start, splits[t], leaves)
            tree_sums = out[t].reshape(-1)
            if width == 1:
                for i in range(len(leaves)):
                    tree_sums[leaves[i]] += flat[i]
            elif width == 2:
                for i in range(len(leaves)):
                    add_pair(tree_sums, 2 * np.int64(leaves[i]), flat, 2 * i)
            else:
                for i in range(len(leaves)):
                    to, at = np.int64(leaves[i]) * width, i * width
                    for k in range(0, width - 1, 2):
                        add_pair(tree_sums, to + k, flat, at + k)
                    if width % 2:
                        tree_sums[np.uint64(to + width - 1)] += flat[np.uint64(at + width - 1)]


@dataclass(frozen=True)
class Trees:
    """splits : (trees, splits, 4), in the order made.
    values : (trees, leaves, scores).
    """

    splits: Ints3
    values: Floats3

    def __len__(self) -> int:
        return len(self.splits)

    @property
    def nbytes(self) -> int:
        return self.splits.nbytes + self.values.nbytes

    def leaves(self, bins: Bytes2) -> Bytes2:
        """(axes, n) -> each row's leaf in each tree, (trees, n)."""
        out = np.empty((len(self), bins.shape[1]), np.uint8)
        _leaves(bins, self.splits, out)
        return out

    def __call__(self, bins: Bytes2) -> Floats2:
        """(axes, n) -> (n, scores)."""
        return _scores(bins, self.splits, self.values)

    def add_by_leaf(self, bins: Bytes2, rows: Floats2, out: Floats3) -> Floats3:
        """Add `rows`, (n, width), to their leaves in `out`, (trees, leaves, width)."""
        _add_by_leaf(bins, self.splits, np.ascontiguousarray(rows), out)
        return out

    def leaf_weights(self, bins: Bytes2, weight: Floats1) -> Floats2:
        """The weight of these rows in each leaf, (trees, leaves)."""
        sums = np.zeros((*self.values.shape[:2], 1))
        return self.add_by_leaf(bins, weight[:, None], sums).reshape(sums.shape[:2])

    @property
    def axes(self) -> np.ndarray:
        """The axes that some split reads."""
        return np.unique(self.splits[self.splits[:, :, PARENT] != NONE, AXIS])

    def compacted(self) -> "Trees":
        """The same trees, for bins that have only `axes`, in that order."""
        splits = self.splits.copy()
        splits[:, :, AXIS] = np.searchsorted(self.axes, splits[:, :, AXIS])
        return Trees(splits, self.values)
