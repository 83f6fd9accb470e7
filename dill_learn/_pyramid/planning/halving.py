"""The greedy search for a lattice's steps: try a few cuts, take the best, repeat."""

from typing import NamedTuple

import numpy as np

from dill_learn._core.hashing import chain
from dill_learn._core.jit import (
    Bytes2,
    Floats1,
    Floats2,
    Ints1,
    Keys1,
    Keys2,
    OutFloats1,
    OutKeys1,
    Rows1,
    inline,
    reducing_kernel,
)
from dill_learn._pyramid.encoding.bins import N_BINS
from dill_learn._pyramid.lattices.nested.geometry import MOST_STEPS

_FEW_ROWS = 24  # Fewer in impure cells say nothing about which cut is best.


class Steps(NamedTuple):
    """axes, bits : as in `Geometry`; depths : after each step; gains : for each of all axes."""

    axes: Ints1
    bits: Keys2
    depths: Floats1
    gains: Floats1


@inline
def _uniform(state: OutKeys1) -> float:
    """A number in [0, 1), which advances `state`, (1,)."""
    state[0] = chain(state[0], 1)
    return (state[0] >> np.uint64(11)) / 2.0**53


@inline
def _draw(odds: Floats1, state: OutKeys1) -> int:
    """An index, with probability odds[a] / sum of odds."""
    left, last = _uniform(state) * odds.sum(), 0
    for a in range(len(odds)):
        if odds[a] > 0:
            left, last = left - odds[a], a
            if left <= 0:
                break
    return last


@inline
def _propose(bits: Keys1, mass: Floats1, state: OutKeys1, side: OutFloats1) -> bool:
    """Cut each interval of an axis near its median. False if none holds two bins with rows.

    bits, mass : (bins,), the axis's path so far, and its rows. Equal bits make an interval.
    side : (bins,), set to 1 for the bins above a cut.
    """
    cut_any, start = False, 0
    while start < N_BINS:
        stop, total, last = start, 0.0, start
        while stop < N_BINS and bits[stop] == bits[start]:
            total += mass[stop]
            last = stop if mass[stop] > 0 else last
            stop += 1
        reach = 0.8 if stop - start == N_BINS else 0.5
        wanted, below, upper = total * (0.5 + reach * (_uniform(state) - 0.5)), 0.0, False
        for b in range(start, stop):
            upper |= below > 0 and mass[b] > 0 and (below + mass[b] / 2 > wanted or b == last)
            side[b] = upper
            below += mass[b]
        cut_any |= upper
        start = stop
    return cut_any


@inline
def _score_cuts(
    bins: Bytes2,
    label: Ints1,
    value: Floats1,
    weight: Floats1,
    order: Rows1,
    ends: Rows1,
    axes: Keys1,
    sides: Floats2,
    gain: OutFloats1,
    parted: OutFloats1,
) -> None:
    """For each candidate: the fall in squared error beyond chance, and the rows parted from a mate.

    Rows come by cell and, within one, by label. A class is a run of rows with value 1.

    With S a label's sum of w v and W the sum of w, a cell's fall is the sum of S² / W over its
    halves and labels, less that of the whole. Chance is the cell's squared error / (rows - 1).

    bins : (n, all axes).
    order, ends : the rows by cell, and where each cell's run ends.
    axes, sides : (candidates,) and (candidates, bins), as from `_propose`.
    gain, parted : (candidates,), overwritten.
    """
    m = len(axes)
    side, run, upper = np.empty(m), np.zeros(m), np.zeros(m)
    upper_squares, lower_squares = np.zeros(m), np.zeros(m)
    gain[:], parted[:] = 0.0, 0.0
    start = 0
    for end in ends:
        total = run_total = squares = second = 0.0
        for position in range(start, end):
            i = np.uint32(order[position])
            w, v = weight[i], weight[i] * value[i]
            for c in range(m):
                side[c] = sides[c, bins[i, axes[c]]]
            for c in range(m):
                run[c] += v * side[c]
                upper[c] += w * side[c]
            total, run_total, second = total + w, run_total + v, second + v * value[i]
            if position + 1 == end or label[order[position + 1]] != label[i]:
                for c in range(m):
                    upper_squares[c] += run[c] ** 2
                    lower_squares[c] += (run_total - run[c]) ** 2
                    run[c] = 0.0
                squares, run_total = squares + run_total**2, 0.0
        n, whole, tiny = end - start, squares / total, 1e-9 * total
        chance, pairs = (second - whole) / (n - 1), 2 * n * n / ((n - 1) * total**2)
        for c in range(m):
            lower = total - upper[c]
            fall = upper_squares[c] / (upper[c] + tiny) + lower_squares[c] / (lower + tiny) - whole
            gain[c] += fall - chance if min(lower, upper[c]) > tiny else 0.0
            parted[c] += pairs * lower * upper[c]
        for c in range(m):
            upper[c] = upper_squares[c] = lower_squares[c] = 0.0
        start = end


@inline
def _split(
    bins: Bytes2, label: Ints1, value: Floats1, order: Rows1, ends: Rows1, axis: int, side: Floats1
) -> tuple[Rows1, Rows1]:
    """Halve every cell, keeping the order within it. Pure cells have no more to tell, and go.

    `side`, (bins,), is 1 for the upper half of `axis`. Returns the new `order` and `ends`.
    """
    new_order, new_ends = np.empty(len(order), np.int32), np.empty(2 * len(ends), np.int32)
    halves = np.empty((2, len(order)), np.int32)
    start = kept = n_cells = 0
    for end in ends:
        n_lower = n_upper = 0
        for position in range(start, end):
            i = order[position]
            upper = side[bins[np.uint32(i), axis]] > 0
            halves[0, n_lower] = halves[1, n_upper] = i
            n_lower, n_upper = n_lower + (not upper), n_upper + upper
        for half in range(2):
            size, mixed = n_upper if half else n_lower, False
            for k in range(size - 1, 0, -1):
                i, first = halves[half, k], halves[half, 0]
                if label[i] != label[first] or value[i] != value[first]:
                    mixed = True
                    break
            if mixed:
                for k in range(size):
                    new_order[kept + k] = halves[half, k]
                kept += size
                new_ends[n_cells] = kept
                n_cells += 1
        start = end
    return new_order[:kept], new_ends[:n_cells]


@reducing_kernel
def _grow(
    bins: Bytes2,
    mass: Floats2,
    label: Ints1,
    value: Floats1,
    weight: Floats1,
    rows: Rows1,
    odds: Floats1,
    n_candidates: int,
    depth: float,
    seed: int,
) -> tuple[Keys2, Floats1, Floats1]:
    """Grow an oblivious tree: each step cuts every cell by the best of `n_candidates` cuts.

    A step that parts a share p of the rows from a cell mate adds -log2(1 - p) to the depth. The
    arrays are those of `SearchData`, with `rows` in order of label and `odds` by axis. Returns
    bits, depths and gains, as in `Steps`: (all axes, bins), (steps,) and (all axes,).
    """
    state, odds = np.full(1, seed, np.uint64), odds.copy()
    bits, gains = np.zeros((len(odds), N_BINS), np.uint64), np.zeros(len(odds))
    depths, reached, n_steps = np.empty(MOST_STEPS), 0.0, 0
    axes, sides = np.empty(n_candidates, np.uint64), np.empty((n_candidates, N_BINS))
    gain, parted = np.empty(n_candidates), np.empty(n_candidates)
    order, ends = rows.copy(), np.full(int(len(rows) > 1), len(rows), np.int32)
    while n_steps < MOST_STEPS and reached < depth:
        m = 0
        while m < n_candidates and odds.sum() > 0:
            axis = _draw(odds, state)
            if _propose(bits[axis], mass[axis], state, sides[m]):
                axes[m] = axis
                m += 1
            else:
                odds[axis] = 0.0
        if not m:
            break
        _score_cuts(bins, label, value, weight, order, ends, axes[:m], sides, gain, parted)
        best, best_merit, share = 0, -np.inf, 0.4
        # A step costs more, the more depth the steps that are left have to cover.
        step_cost = 0.03 + 0.5 * max(0.0, (depth - reached) / (MOST_STEPS - n_steps) - 0.25)
        for c in range(m if len(order) >= min(_FEW_ROWS, len(rows)) and len(order) else 0):
            # Gain for the fragmentation it costs, as in C4.5's gain ratio.
            merit = gain[c] / (parted[c] / len(order) + (step_cost if gain[c] > 0 else 1e-9))
            if parted[c] > 1e-6 and merit > best_merit:
                best, best_merit, share = c, merit, min(parted[c] / len(order), 0.5)
        axis = int(axes[best])
        gains[axis] += max(gain[best], 0.0)
        for b in range(N_BINS):
            bits[axis, b] |= np.uint64(sides[best, b]) << np.uint64(MOST_STEPS - 1 - n_steps)
        reached -= np.log2(1 - share)
        depths[n_steps] = reached
        n_steps += 1
        order, ends = _split(bins, label, value, order, ends, axis, sides[best])
    return bits, depths[:n_steps].copy(), gains


class SearchData(NamedTuple):
    """What a search runs on. Classes are labels with value 1; a regression has one label.

    bins : (n, axes). mass : (axes, bins), the rows in each bin.
    """

    bins: Bytes2
    mass: Floats2
    label: Ints1
    value: Floats1
    weight: Floats1

    def grow(
        self, rows: np.ndarray, odds: Floats1, n_candidates: int, depth: float, seed: int
    ) -> Steps:
        """Steps down to `depth`, scored on `rows`, trying axes in proportion to `odds`."""
        by_label = rows[np.argsort(self.label[rows].astype(np.int16), kind="stable")]
        bits, *rest = _grow(*self, by_label.astype(np.int32), odds, n_candidates, depth, seed)
        axes = np.flatnonzero(bits.any(axis=1))
        return Steps(axes, bits[axes], *rest)
