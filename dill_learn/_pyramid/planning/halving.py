"""The greedy search for a lattice's steps: try a few cuts, take the best, repeat."""

import math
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
    OutFloats2,
    OutKeys1,
    OutRows1,
    OutRows2,
    Rows1,
    inline,
    kernel,
    reducing_kernel,
)
from dill_learn._pyramid.encoding.bins import N_BINS
from dill_learn._pyramid.lattices.nested.geometry import MOST_STEPS

_FEW_ROWS = 24  # Fewer in impure cells say nothing about which cut is best.
_BLIND_SHARE = 0.4  # Of the rows, that a cut is then taken to part.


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


@kernel
def _propose_cuts(
    bits: Keys2, mass: Floats2, odds: OutFloats1, state: OutKeys1, axes: OutKeys1, sides: OutFloats2
) -> int:
    """Draw axes by their `odds`, and cut each of their intervals near its median. An axis with no
    interval left to cut loses its odds. Returns how many candidates there are.

    bits, mass : (all axes, bins), each axis's path so far, and its rows. Equal bits make an
        interval.
    axes, sides : (candidates,) and (candidates, bins); a side is set to 1 above a cut.
    """
    n_found = 0
    while n_found < len(axes):
        all_odds = 0.0
        for a in range(len(odds)):
            all_odds += odds[a]
        if all_odds <= 0:
            break
        left, axis = _uniform(state) * all_odds, 0
        for a in range(len(odds)):
            if odds[a] > 0 and left > 0:
                left, axis = left - odds[a], a
        cut_any, start = False, 0
        while start < N_BINS:
            stop, total, last = start, 0.0, start
            while stop < N_BINS and bits[axis, stop] == bits[axis, start]:
                total += mass[axis, stop]
                last = stop if mass[axis, stop] > 0 else last
                stop += 1
            reach = 0.8 if stop - start == N_BINS else 0.5
            wanted = total * (0.5 + reach * (_uniform(state) - 0.5))
            below = 0.0
            upper = False
            for b in range(start, stop):
                rows = mass[axis, b]
                upper |= below > 0 and rows > 0 and (below + rows / 2 > wanted or b == last)
                sides[n_found, b] = upper
                below += rows
            cut_any |= upper
            start = stop
        if cut_any:
            axes[n_found] = axis
            n_found += 1
        else:
            odds[axis] = 0.0
    return n_found


@reducing_kernel
def _score_cuts(
    bins: Bytes2,
    label: Ints1,
    value: Floats1,
    weight: Floats1,
    order: Rows1,
    ends: Rows1,
    axes: Keys1,
    sides: Floats2,
    work: OutFloats2,
) -> None:
    """For each candidate: the fall in squared error beyond chance, and the rows parted from a mate.

    Rows come by cell and, within one, by label. A class is a run of rows with value 1.

    With S a label's sum of w v and W the sum of w, a cell's fall is the sum of S² / W over its
    halves and labels, less that of the whole. Chance is the cell's squared error / (rows - 1).

    bins : (n, all axes).
    order, ends : the rows by cell, and where each cell's run ends.
    axes, sides : (candidates,) and (candidates, bins), as from `_propose_cuts`.
    work : (7, candidates), zeros. Its first two rows become the two results.
    """
    m = len(axes)
    gain, parted, side, run, upper = work[0], work[1], work[2], work[3], work[4]
    upper_squares, lower_squares = work[5], work[6]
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
                    upper_squares[c] += run[c] * run[c]
                    lower_squares[c] += (run_total - run[c]) * (run_total - run[c])
                    run[c] = 0.0
                squares, run_total = squares + run_total * run_total, 0.0
        n, whole, tiny = end - start, squares / total, 1e-9 * total
        chance = (second - whole) / (n - 1)
        pairs = 2 * n * n / ((n - 1) * total * total)
        for c in range(m):
            lower = total - upper[c]
            fall = upper_squares[c] / (upper[c] + tiny) + lower_squares[c] / (lower + tiny) - whole
            gain[c] += fall - chance if (lower > tiny) & (upper[c] > tiny) else 0.0
            parted[c] += pairs * lower * upper[c]
        for c in range(m):
            upper[c] = upper_squares[c] = lower_squares[c] = 0.0
        start = end


@kernel
def _halve(
    bins: Bytes2,
    label: Ints1,
    value: Floats1,
    axis: int,
    side: Floats1,
    order: OutRows1,
    ends: Rows1,
    new_ends: OutRows1,
    halves: OutRows2,
) -> tuple[int, int]:
    """Halve every cell of `order` in place. Pure cells have no more to tell, and go.

    side : (bins,), 1 for the upper half of `axis`. halves : (2, rows), working space.
    Returns how much is left of `order`, and how much of `new_ends` is filled.
    """
    start = kept = n_cells = 0
    for end in ends:
        n_lower = n_upper = 0
        for position in range(start, end):
            i = order[position]
            upper = side[bins[np.uint32(i), axis]] > 0
            halves[0, n_lower] = halves[1, n_upper] = i
            n_lower, n_upper = n_lower + (not upper), n_upper + upper
        for half in range(2):
            size = n_upper if half else n_lower
            mixed = False
            for k in range(size - 1, 0, -1):
                i, first = halves[half, k], halves[half, 0]
                if label[i] != label[first] or value[i] != value[first]:
                    mixed = True
                    break
            if mixed:
                for k in range(size):
                    order[kept + k] = halves[half, k]
                kept += size
                new_ends[n_cells] = kept
                n_cells += 1
        start = end
    return kept, n_cells


def _best_cut(gain: Floats1, parted: Floats1, step_cost: float) -> tuple[int, float]:
    """The candidate with most gain for the fragmentation it costs, as in C4.5's gain ratio, and the
    share of rows that it parts from a cell mate."""
    merit = gain / (parted + np.where(gain > 0, step_cost, 1e-9))
    parts_any = parted > 1e-10
    if not parts_any.any():
        return 0, _BLIND_SHARE
    best = int(np.where(parts_any, merit, -np.inf).argmax())
    return best, min(parted[best], 0.5)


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
        """Grow an oblivious tree on `rows`, down to `depth`. Each step cuts every cell by the best
        of `n_candidates` cuts, whose axes are drawn by their `odds`.

        A step that parts a share p of the rows from a cell mate adds -log2(1 - p) to the depth.
        """
        bins, mass, label, value, weight = self
        order = rows[np.argsort(label[rows].astype(np.int16), kind="stable")].astype(np.int32)
        ends = np.full(int(len(rows) > 1), len(rows), np.int32)
        state, odds = np.full(1, seed, np.uint64), odds.astype(np.float64)
        bits, gains = np.zeros((len(odds), N_BINS), np.uint64), np.zeros(len(odds))
        axes = np.empty(n_candidates, np.uint64)
        sides = np.empty((n_candidates, N_BINS))
        halves = np.empty((2, len(rows)), np.int32)
        depths: list[float] = []
        reached = 0.0
        while len(depths) < MOST_STEPS and reached < depth:
            n_found = _propose_cuts(bits, mass, odds, state, axes, sides)
            if not n_found:
                break
            work, steps_left = np.zeros((7, n_found)), MOST_STEPS - len(depths)
            _score_cuts(bins, label, value, weight, order, ends, axes[:n_found], sides, work)
            best, share = 0, _BLIND_SHARE
            if len(order) and len(order) >= min(_FEW_ROWS, len(rows)):
                # A step costs more, the more depth the steps that are left have to cover.
                step_cost = 0.03 + 0.5 * max(0.0, (depth - reached) / steps_left - 0.25)
                best, share = _best_cut(work[0], work[1] / len(order), step_cost)
            axis, side = int(axes[best]), sides[best]
            gains[axis] += max(work[0, best], 0.0)
            bits[axis] |= side.astype(np.uint64) << np.uint64(steps_left - 1)
            reached -= math.log2(1 - share)
            depths.append(reached)
            new_ends = np.empty(2 * len(ends), np.int32)
            kept, n_cells = _halve(bins, label, value, axis, side, order, ends, new_ends, halves)
            order, ends = order[:kept], new_ends[:n_cells]
        used = np.flatnonzero(bits.any(axis=1))
        return Steps(used, bits[used], np.array(depths), gains)
