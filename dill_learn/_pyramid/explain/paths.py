"""Kernels that follow a row down a lattice or a tree, and credit each change to what caused it.

`outputs`, (n,), says which output is explained for each row.
"""

import numpy as np

from dill_learn._core.index import AHEAD, prefetch
from dill_learn._core.jit import (
    Bytes2,
    Floats1,
    Floats2,
    Ints1,
    Ints3,
    OutFloats2,
    Rows1,
    Rows2,
    inline,
    kernel,
    reducing_kernel,
)
from dill_learn._pyramid.lattices.nested.linear import shared_levels, solve
from dill_learn._pyramid.trees import AXIS, EVERY, NONE, PARENT, locate

_BLOCK = 2048


@kernel
def vector_jumps(sums: Floats2, rows: Rows2, shrinkage: Floats1, outputs: Ints1) -> Floats2:
    """Each level's estimate less its parent's, (levels, n). The first is the root's estimate."""
    width, n = sums.shape[1], rows.shape[1]
    jumps, estimate = np.zeros(rows.shape), np.zeros(n)
    for level in range(len(rows)):
        cells = rows[level]
        for i in range(n):
            if i + AHEAD < n:
                prefetch(sums, cells[i + AHEAD] * width)
                prefetch(sums, cells[i + AHEAD] * width + width - 1)
            if cells[i] >= 0 and sums[cells[i], 0] > 0:
                weight, total = sums[cells[i], 0], sums[cells[i], 1 + outputs[i]]
                jumps[level, i] = (total - weight * estimate[i]) / (weight + shrinkage[level])
                estimate[i] += jumps[level, i]
    return jumps


@reducing_kernel
def linear_jumps(
    sums: Floats2,
    rows: Rows2,
    order: Rows1,
    x: Floats2,
    shrinkage: Floats1,
    ridge: Floats1,
    outputs: Ints1,
    n_outputs: int,
) -> tuple[Floats2, Floats2, Floats2]:
    """The path goes from one cell's mean row to the next, by the coarser cell's slopes, and ends
    at the row. Arguments are as for `linear.estimate`.

    Returns how far each cell's value at its mean is from its parent's there, (levels, n); what
    each feature adds along the path, (n, d); and the finest cell's slopes, (n, d).
    """
    d = x.shape[1]
    solved = np.zeros((len(rows) + 1, d + 1, n_outputs))
    means = np.zeros((len(rows) + 1, d))
    jumps = np.zeros(rows.shape)
    moves = np.zeros(x.shape)
    slopes = np.zeros(x.shape)
    factor, depth = np.empty((d, d)), 0
    for position in range(len(order)):
        i, k = order[position], outputs[order[position]]
        depth = min(depth, shared_levels(rows, i, order[position - 1]) if position else 0)
        while depth < len(rows) and rows[depth, i] >= 0:
            cell = sums[rows[depth, i]]
            if cell[0] <= 1e-9 * ridge[depth]:
                break
            parent, child = solved[depth], solved[depth + 1]
            solve(cell, parent, shrinkage[depth], ridge[depth], means[depth + 1], factor, child)
            depth += 1
        for level in range(depth):
            parent, child, mean = solved[level], solved[level + 1], means[level + 1]
            jump = child[0, k] - parent[0, k]
            for j in range(d):
                jump += (child[j + 1, k] - parent[j + 1, k]) * mean[j]
                moves[i, j] += parent[j + 1, k] * (mean[j] - means[level, j])
            jumps[level, i] = jump
        for j in range(d):
            slopes[i, j] = solved[depth, j + 1, k]
            moves[i, j] += slopes[i, j] * (x[i, j] - means[depth, j])
    return jumps, moves, slopes


@inline
def _splits_of(splits: np.ndarray, out: np.ndarray) -> int:
    """Write each split of a leaf as (leaf, new leaf, axis), and return how many there are."""
    count = 0
    for s in range(len(splits)):
        if splits[s, PARENT] == NONE:
            break
        every = splits[s, PARENT] == EVERY
        for leaf in range(1 << s if every else 1):
            out[count, 0] = leaf if every else splits[s, PARENT]
            out[count, 1] = leaf + (1 << s) if every else s + 1
            out[count, 2] = splits[s, AXIS]
            count += 1
    return count


@kernel
def add_tree_moves(
    bins: Bytes2, splits: Ints3, values: Floats2, weights: Floats2, groups: Ints1, out: OutFloats2
) -> float:
    """out[i, groups[axis]] += the change in the node's mean, at each split on row i's paths. This
    is Saabas's method. Returns the sum of the trees' means.

    values, weights : (trees, leaves). out : (n, groups).
    """
    n_leaves, width = values.shape[1], out.shape[1]
    steps, changes = np.empty((n_leaves, 3), np.int64), np.empty((n_leaves, 2))
    # For each leaf: how many groups are on its path, which they are, and what each has moved.
    counts = np.zeros(n_leaves, np.uint32)
    met = np.empty((n_leaves, n_leaves), np.uint32)
    moved = np.empty((n_leaves, n_leaves))
    room, base = np.empty(_BLOCK, np.uint8), 0.0
    mean, mass = np.empty(n_leaves), np.empty(n_leaves)
    for start in range(0, len(out), _BLOCK):
        flat = out[start : start + _BLOCK].reshape(-1)
        leaves, base = room[: len(flat) // width], 0.0
        for t in range(len(splits)):
            n_steps = _splits_of(splits[t], steps)
            for leaf in range(n_leaves):
                mean[leaf], mass[leaf] = values[t, leaf], max(weights[t, leaf], 1e-300)
            for s in range(n_steps - 1, -1, -1):
                old, new = steps[s, 0], steps[s, 1]
                both = mean[old] + (mean[new] - mean[old]) * (mass[new] / (mass[old] + mass[new]))
                changes[s, 0], changes[s, 1] = mean[old] - both, mean[new] - both
                mean[old], mass[old] = both, mass[old] + mass[new]
            base, counts[0] = base + mean[0], 0
            for s in range(n_steps):
                old, new, group = steps[s, 0], steps[s, 1], groups[steps[s, 2]]
                slot = count = np.int64(counts[old])
                for at in range(count):
                    met[new, at], moved[new, at] = met[old, at], moved[old, at]
                    slot = np.int64(at) if met[old, at] == group else slot
                if slot == count:
                    met[old, slot] = met[new, slot] = group
                    moved[old, slot] = moved[new, slot] = 0.0
                counts[old] = counts[new] = max(count, slot + 1)
                moved[old, slot] += changes[s, 0]
                moved[new, slot] += changes[s, 1]
            locate(bins, start, splits[t], leaves)
            for i in range(len(leaves)):
                leaf, first = leaves[i], np.uint64(i * width)
                for at in range(counts[leaf]):
                    flat[first + met[leaf, at]] += moved[leaf, at]
    return base
