"""Growing one tree from histograms of gradients: best leaf first, or a whole level at a time.

A row's gradient and curvature are rounded to 32 bits each and packed into one integer. A histogram
then takes one addition for each row and axis, and its sums are exact.
"""

import numpy as np

from dill_learn._core.jit import (
    Bytes2,
    Floats1,
    Ints1,
    Ints2,
    OutFloats1,
    OutInts1,
    OutInts2,
    OutInts3,
    OutRows1,
    Rows1,
    inline,
    kernel,
    within_kernel,
)
from dill_learn._pyramid.encoding.bins import N_BINS
from dill_learn._pyramid.trees import AXIS, EVERY, NONE, PARENT, SHIFT, THRESHOLD

_TOTAL = 2.0**30  # What the sizes of all gradients, and of all curvatures, are scaled to.
_LOW = 2**32 - 1
# A growing leaf has the four columns of the split that it offers, then the run of its rows, and
# where its histograms are.
_START, _STOP, _HOME = 4, 5, 6


@kernel
def _pack(
    drawn: Rows1, gradient: Floats1, curvature: Floats1, packed: OutInts1
) -> tuple[float, float]:
    """Fill in the integer for each drawn row. Returns what gradients and curvatures were multiplied
    by."""
    g_total = h_total = 1e-300
    for p in range(len(drawn)):
        i = np.uint32(drawn[p])
        g_total, h_total = g_total + abs(gradient[i]), h_total + curvature[i]
    g_scale, h_scale = _TOTAL / g_total, _TOTAL / h_total
    for p in range(len(drawn)):
        i = np.uint32(drawn[p])
        packed[p] = (round(gradient[i] * g_scale) << 32) + round(curvature[i] * h_scale)
    return g_scale, h_scale


_pack_within = within_kernel(_pack)


@inline
def _histogram(bins: Bytes2, axes: Ints1, rows: Rows1, packed: Ints1, out: np.ndarray) -> None:
    """Four axes a pass, so that additions to one bin need not wait for each other."""
    for a in range(len(axes)):
        for b in range(N_BINS):
            out[a, b] = 0
    for a in range(0, len(axes) - 3, 4):
        b0 = bins[axes[a]]
        b1 = bins[axes[a + 1]]
        b2 = bins[axes[a + 2]]
        b3 = bins[axes[a + 3]]
        h0, h1, h2, h3 = out[a], out[a + 1], out[a + 2], out[a + 3]
        for p in range(len(rows)):
            i, value = np.uint32(rows[p]), packed[p]
            h0[b0[i]] += value
            h1[b1[i]] += value
            h2[b2[i]] += value
            h3[b3[i]] += value
    for a in range(len(axes) - len(axes) % 4, len(axes)):
        b0, h0 = bins[axes[a]], out[a]
        for p in range(len(rows)):
            h0[b0[np.uint32(rows[p])]] += packed[p]


@inline
def _best_split(
    histograms: Ints2, n_bins: Ints1, signs: Ints1, ridge: float, least: float, split: np.ndarray
) -> float:
    """Fill `split` with the cut of most gain, G²/(H + ridge) on both sides less that of the whole.

    Each side must have a curvature of `least`. Along an axis, G/(H + ridge) may not step against
    its sign.
    """
    total = 0
    for b in range(n_bins[0]):
        total += histograms[0, b]
    g, h = float(total >> 32), float(total & _LOW)
    whole = best = g * g / (h + ridge)
    if h < 2 * least:
        return 0.0
    for a in range(len(histograms)):
        counts = histograms[a]
        for shift in range(2 if counts[0] else 1):
            below = 0
            for b in range(np.uint64(shift), np.uint64(n_bins[a])):
                below += counts[b]
                low_g, low_h = float(below >> 32), float(below & _LOW)
                left, right = low_h + ridge, h - low_h + ridge
                score = low_g * low_g * right + (g - low_g) * (g - low_g) * left
                if score > best * left * right and least <= low_h <= h - least:
                    if signs[a] * ((g - low_g) * left - low_g * right) < 0:
                        continue
                    best = score / (left * right) * (1 + 1e-12)
                    split[AXIS], split[THRESHOLD], split[SHIFT] = a, np.int64(b) - shift, shift
    return best - whole


@inline
def _partition(
    binned: np.ndarray, split: Ints1, rows: np.ndarray, packed: np.ndarray, spare: np.ndarray
) -> int:
    """Put the rows that stay ahead of those that leave, in order. Returns how many stay."""
    threshold, shift = np.uint8(split[THRESHOLD]), np.uint8(split[SHIFT])
    stay = gone = np.uint64(0)
    for p in range(len(rows)):
        i, value = rows[p], packed[p]
        moves = np.uint8(binned[np.uint32(i)] - shift) > threshold
        rows[stay], packed[stay], spare[gone, 0], spare[gone, 1] = i, value, i, value
        stay, gone = stay + np.uint64(not moves), gone + np.uint64(moves)
    for p in range(gone):
        rows[stay + p], packed[stay + p] = spare[p, 0], spare[p, 1]
    return int(np.int64(stay))


def grow_by_leaf(
    bins: Bytes2,
    axes: Ints1,
    n_bins: Ints1,
    drawn: Rows1,
    gradient: Floats1,
    curvature: Floats1,
    n_leaves: int,
    ridge: float,
    least: float,
    directions: Ints1,
) -> tuple[Ints2, Floats1]:
    """The splits of a tree on rows `drawn`, as in `Trees`, and the gain of each.

    bins : (all axes, n). Only `axes` are cut, which have `n_bins` bins.
    gradient, curvature : (n,). `ridge` and `least` are curvatures, as in `_best_split`.
    directions : for each of `axes`, 1 or -1 if its cuts may only step up or down, and otherwise 0.
    """
    packed = np.empty(len(drawn), np.int64)
    g_scale, h_scale = _pack(drawn, gradient, curvature, packed)
    splits = np.zeros((n_leaves - 1, 4), np.int64)
    gains = np.zeros(n_leaves - 1)
    splits[:, PARENT] = NONE
    leaves = np.zeros((n_leaves, 7), np.int64)
    leaves[:, _HOME], leaves[0, _STOP] = np.arange(n_leaves), len(drawn)
    histograms = np.empty((n_leaves, len(axes), N_BINS), np.int64)
    spare = np.empty((len(drawn) + 1, 2), np.int64)
    _grow_by_leaf(
        bins, axes, n_bins, directions, ridge * h_scale + 1.0, least * h_scale + 1.0,
        drawn.copy(), packed, splits, gains, leaves, np.zeros(n_leaves), histograms, spare,
    )  # fmt: skip
    return splits, gains * h_scale / g_scale**2


@kernel
def _grow_by_leaf(
    bins: Bytes2,
    axes: Ints1,
    n_bins: Ints1,
    directions: Ints1,
    ridge: float,
    least: float,
    rows: OutRows1,
    packed: OutInts1,
    splits: OutInts2,
    gains: OutFloats1,
    leaves: OutInts2,
    offered: OutFloats1,
    histograms: OutInts3,
    spare: OutInts2,
) -> None:
    """Each leaf offers its best split, with a gain in `offered`, and the best offer is taken."""
    for child in range(len(leaves)):
        parent = 0
        for leaf in range(child):
            parent = leaf if offered[leaf] > offered[parent] else parent
        small, large = child, parent
        if child:
            if offered[parent] <= 0:
                break
            split = splits[child - 1]
            start = leaves[parent, _START]
            stop = leaves[parent, _STOP]
            split[PARENT], split[AXIS] = parent, axes[leaves[parent, AXIS]]
            split[THRESHOLD], split[SHIFT] = leaves[parent, THRESHOLD], leaves[parent, SHIFT]
            gains[child - 1] = offered[parent]
            if child == len(splits):
                break
            binned = bins[split[AXIS]]
            middle = start + _partition(binned, split, rows[start:stop], packed[start:stop], spare)
            leaves[parent, _STOP], leaves[child, _START], leaves[child, _STOP] = (
                middle,
                middle,
                stop,
            )
            if middle - start < stop - middle:
                small, large = parent, child
                leaves[parent, _HOME], leaves[child, _HOME] = child, leaves[parent, _HOME]
        start = leaves[small, _START]
        stop = leaves[small, _STOP]
        home = leaves[small, _HOME]
        _histogram(bins, axes, rows[start:stop], packed[start:stop], histograms[home])
        for a in range(len(axes) if child else 0):  # The larger half is the whole less the smaller.
            rest, known = histograms[leaves[large, _HOME], a], histograms[home, a]
            for b in range(n_bins[a]):
                rest[b] -= known[b]
        for k in range(2 if child else 1):
            leaf = large if k else small
            offered[leaf] = _best_split(
                histograms[leaves[leaf, _HOME]], n_bins, directions, ridge, least, leaves[leaf]
            )


@inline
def _score_cuts(histogram: Ints1, ridge: float, below: np.ndarray, scores: np.ndarray) -> None:
    """scores[shift, b] += one leaf's G²/(H + ridge) on both sides of a cut after bin b."""
    total = 0
    for b in range(len(histogram)):
        total += histogram[b]
        below[b] = total
    g, h = float(total >> 32), float(total & _LOW)
    for shift in range(len(scores) if total else 0):
        by_bin, missing = scores[shift], histogram[0] * shift
        for b in range(len(histogram)):
            low_g = float((below[b] - missing) >> 32)
            low_h = float((below[b] - missing) & _LOW)
            left, right = low_h + ridge, h - low_h + ridge
            by_bin[b] += (low_g * low_g * right + (g - low_g) * (g - low_g) * left) / (left * right)


@kernel
def grow_by_level(
    bins: Bytes2,
    axes: Ints1,
    n_bins: Ints1,
    drawn: Rows1,
    gradient: Floats1,
    curvature: Floats1,
    depth: int,
    ridge: float,
) -> tuple[Ints2, Floats1]:
    """As `grow_by_leaf`, for an oblivious tree: one cut halves every leaf of a level."""
    packed = np.empty(len(drawn), np.int64)
    g_scale, h_scale = _pack_within(drawn, gradient, curvature, packed)
    ridge = ridge * h_scale + 1.0
    drawn_bins = np.empty((len(axes), len(drawn)), np.uint8)
    for a in range(len(axes)):
        source, target = bins[axes[a]], drawn_bins[a]
        for p in range(len(drawn)):
            target[p] = source[np.uint32(drawn[p])]
    splits, gains = np.zeros((depth, 4), np.int64), np.zeros(depth)
    histogram = np.empty(N_BINS << depth, np.int64)
    starts = np.zeros(len(drawn), np.uint16)
    below, scores = np.empty(N_BINS, np.int64), np.empty((2, N_BINS))
    splits[:, PARENT] = NONE
    for level in range(depth):
        split = splits[level]
        for a in range(len(axes)):
            axis, size, n_shifts = drawn_bins[a], n_bins[a], 1
            for leaf in range(1 << level):
                histogram[leaf * N_BINS : leaf * N_BINS + size] = 0
            for p in range(len(axis)):
                histogram[np.uint32(starts[p] | axis[p])] += packed[p]
            for leaf in range(1 << level):
                n_shifts = 2 if histogram[leaf * N_BINS] else n_shifts
            scores[:] = 0.0
            for leaf in range(1 << level):
                leaf_bins = histogram[leaf * N_BINS : leaf * N_BINS + size]
                _score_cuts(leaf_bins, ridge, below, scores[:n_shifts])
            for shift in range(n_shifts):
                b = shift + np.argmax(scores[shift, shift:size])
                gain = scores[shift, b] - scores[0, size - 1]
                if gain > gains[level]:
                    gains[level], split[AXIS] = gain, a
                    split[THRESHOLD], split[SHIFT] = b - shift, shift
        if gains[level] == 0:
            break
        axis = drawn_bins[split[AXIS]]
        threshold = np.uint8(split[THRESHOLD])
        lag = np.uint8(split[SHIFT])
        bit = np.uint16(N_BINS << level)
        for p in range(len(axis)):
            starts[p] |= bit if np.uint8(axis[p] - lag) > threshold else np.uint16(0)
        split[PARENT], split[AXIS] = EVERY, axes[split[AXIS]]
        gains[level] *= h_scale / g_scale**2
    return splits, gains
