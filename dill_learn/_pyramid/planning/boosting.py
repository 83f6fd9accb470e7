"""Gradient boosting on binned rows, stopped by held-out loss."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import (
    Bytes2,
    Floats1,
    Floats2,
    Floats3,
    Ints1,
    Ints2,
    OutFloats3,
    Rows1,
    kernel,
)
from dill_learn._pyramid.losses import Loss
from dill_learn._pyramid.planning.growing import grow_by_leaf, grow_by_level
from dill_learn._pyramid.planning.rarity import JUDGING_EVENTS, RARE_SHARE, count_events
from dill_learn._pyramid.planning.running import RunningScores, RunningWithinGroups, running_scores
from dill_learn._pyramid.trees import AXIS, NONE, PARENT, Trees

# A rare class among several has next to no curvature, and one of its rows would throw a leaf far
# out. So its leaves are held back by no less than so many of its own rows.
_CLASS_RIDGE_EVENTS = 3.0
# Where rare events are all there is to learn, a leaf is held back by so many of them, but by no
# more than this share. Trees get a leaf for every so many.
_RIDGE_EVENTS, _RIDGE_SHARE, _LEAF_EVENTS, _LEAST_LEAVES = 20.0, 0.25, 40, 4
# Earlier trees have seen the rows that are out of a tree's bag, so those call a halt too soon.
_OUT_OF_BAG_STRETCH = 2.5
_MOST_STEP = 4.0  # On the scale of a logarithm, beyond which a Newton step overshoots.


@dataclass(frozen=True)
class Schedule:
    """How trees are grown.

    n_trees, n_leaves : the most of each.
    oblivious : whether every leaf of a level has the same cut. `n_leaves` is then a power of 2.
    rate : the share of its Newton step that a tree takes.
    ridge, least_rows : a leaf's prior weight and least size, in rows of average curvature.
    row_share, axis_share, most_axes : what each tree is grown on, drawn at random.
    patience : how many trees without a better held-out loss end the search.
    stops_early : if False, all `n_trees` are kept, and no rows need be held out.
    """

    n_trees: int
    n_leaves: int = 32
    oblivious: bool = False
    rate: float = 0.1
    ridge: float = 20.0
    least_rows: float = 10.0
    row_share: float = 0.5
    axis_share: float = 0.5
    most_axes: int = 48
    patience: int = 30
    stops_early: bool = True

    @property
    def n_splits(self) -> int:
        return self.n_leaves.bit_length() - 1 if self.oblivious else self.n_leaves - 1


class Examples(NamedTuple):
    """Rows whose first `n_train` are learned from, and the rest held out.

    bins : (axes, n). y : (n, outputs). scores : (n, scores), what the trees are to add to.
    directions : for each of the first axes, 1 if scores may only rise along it, -1 if they may only
        fall, and otherwise 0. Oblivious trees can keep none.
    groups : a label for each row, if trees are to leave alone what the rows of a group share.
    """

    bins: Bytes2
    y: Floats2
    weight: Floats1
    scores: Floats2
    n_train: int
    directions: Ints1 | None = None
    groups: np.ndarray | None = None


class Boosted(NamedTuple):
    """The trees, each axis's gain, and the held-out loss with them."""

    trees: Trees
    gains: Floats1
    loss: float


def _leaf_sums(leaves: Bytes2, gradient: Floats2, curvature: Floats2, n_leaves: int) -> Floats3:
    """[G, H] for each leaf and score, from the rows that have a gradient."""
    sums = np.zeros((n_leaves, gradient.shape[1], 2))
    _add_by_leaf(leaves, gradient, curvature, sums)
    return sums


@kernel
def _add_by_leaf(leaves: Bytes2, gradient: Floats2, curvature: Floats2, sums: OutFloats3) -> None:
    leaf = leaves[0]
    for i in range(len(gradient)):
        for k in range(gradient.shape[1]):
            sums[leaf[i], k, 0] += gradient[i, k]
            sums[leaf[i], k, 1] += curvature[i, k]


@kernel
def _monotone_steps(splits: Ints2, directions: Ints1, sums: Floats3, ridge: Floats1) -> Floats2:
    """Each leaf's G / (H + ridge), bounded so that the tree never steps against `directions`.

    A cut on a constrained axis sets a level between its two sides, which no leaf below either may
    pass. Sides that have come to be the wrong way round meet at the level of the whole.
    """
    n_splits = np.count_nonzero(splits[:, PARENT] != NONE)
    steps = np.empty(sums.shape[:2])
    for k in range(sums.shape[1]):
        below, levels = sums[:, k].copy(), np.empty((n_splits, 3))
        for s in range(n_splits - 1, -1, -1):
            stays, leaves = below[splits[s, PARENT]], below[s + 1]
            levels[s, 0] = stays[0] / (stays[1] + ridge[k])
            levels[s, 1] = leaves[0] / (leaves[1] + ridge[k])
            stays[0], stays[1] = stays[0] + leaves[0], stays[1] + leaves[1]
            levels[s, 2] = stays[0] / (stays[1] + ridge[k])
        low, high = np.full(len(sums), -np.inf), np.full(len(sums), np.inf)
        for s in range(n_splits):
            parent, child, sign = splits[s, PARENT], s + 1, directions[splits[s, AXIS]]
            low[child], high[child] = low[parent], high[parent]
            if sign:
                level = (levels[s, 0] + levels[s, 1]) / 2
                if sign * (levels[s, 1] - levels[s, 0]) < 0:
                    level = levels[s, 2]
                lower, upper = (parent, child) if sign > 0 else (child, parent)
                high[lower] = low[upper] = min(max(level, low[parent]), high[parent])
        for leaf in range(len(sums)):
            newton = sums[leaf, k, 0] / (sums[leaf, k, 1] + ridge[k])
            steps[leaf, k] = min(max(newton, low[leaf]), high[leaf])
    return steps


def _running(examples: Examples, loss: Loss, n_rows: int) -> RunningScores | RunningWithinGroups:
    rows = loss, examples.scores, examples.y, examples.weight, n_rows
    if examples.groups is None:
        return running_scores(*rows)
    return RunningWithinGroups(*rows, examples.groups)


class _Fitter:
    """Gives trees their values, one after another, on the first `n_rows` of the examples."""

    def __init__(self, examples: Examples, loss: Loss, schedule: Schedule, n_rows: int) -> None:
        self.examples, self.loss, self.schedule, self.n_rows = examples, loss, schedule, n_rows
        self.scores = _running(examples, loss, n_rows)
        self.directions = np.zeros(len(examples.bins), np.int64)
        if examples.directions is not None:
            self.directions[: len(examples.directions)] = examples.directions
        self.is_constrained = bool(self.directions.any())
        assert not (self.is_constrained and schedule.oblivious)
        self.ridge = np.full(loss.n_scores, schedule.ridge * self.curvature.mean() + 1e-300)
        if loss.classify and not loss.binary:
            by_event = (self.gradient**2).sum(axis=0) / (self.curvature.sum(axis=0) + 1e-300)
            rare = (
                examples.weight[:n_rows] @ examples.y[:n_rows] < RARE_SHARE * examples.weight.sum()
            )
            self.ridge = np.maximum(self.ridge, _CLASS_RIDGE_EVENTS * by_event * rare)

    @property
    def gradient(self) -> Floats2:
        return self.scores.gradient

    @property
    def curvature(self) -> Floats2:
        return self.scores.curvature

    def add(self, splits: np.ndarray) -> Floats2:
        leaves = Trees(splits[None], np.empty((1, 0, 0))).leaves(self.examples.bins)
        sums = _leaf_sums(leaves, self.gradient, self.curvature, self.schedule.n_leaves)
        if self.is_constrained:
            steps = _monotone_steps(splits, self.directions, sums, self.ridge)
        else:
            steps = sums[:, :, 0] / (sums[:, :, 1] + self.ridge)
        most = np.inf if self.loss.name == "squared" else _MOST_STEP
        values = self.schedule.rate * steps.clip(-most, most)
        self.scores.add(leaves, values)
        return values

    def change_out_of_bag(self, splits: np.ndarray, drawn: Rows1) -> float:
        """By how much a tree that had only seen the rows `drawn` would move the others' loss."""
        leaves = Trees(splits[None], np.empty((1, 0, 0))).leaves(self.examples.bins)
        n_leaves = self.schedule.n_leaves
        bag = _leaf_sums(
            leaves.take(drawn, axis=1), self.gradient[drawn], self.curvature[drawn], n_leaves
        )
        rest = _leaf_sums(leaves, self.gradient, self.curvature, n_leaves) - bag
        values = self.schedule.rate * bag[:, :, 0] / (bag[:, :, 1] + self.ridge)
        return float((values * (values * rest[:, :, 1] / 2 - rest[:, :, 0])).sum())

    def held_loss(self) -> float:
        return self.scores.held_loss() if self.schedule.stops_early else np.nan


def _events_in(examples: Examples, loss: Loss) -> float | None:
    """Among the learned rows, if rare events are all there is to learn."""
    n = examples.n_train
    return count_events(examples.y[:n], examples.weight[:n]) if loss.n_scores == 1 else None


def _suited(schedule: Schedule, n_events: float | None, n_rows: int) -> Schedule:
    """A few events carry only small trees, whose leaves are held back firmly."""
    if n_events is None:
        return schedule
    n_leaves = 2 ** int(np.log2(max(n_events / _LEAF_EVENTS, _LEAST_LEAVES)))
    ridge = min(_RIDGE_EVENTS / n_events, _RIDGE_SHARE) * n_rows
    return replace(schedule, n_leaves=min(schedule.n_leaves, n_leaves), ridge=ridge)


def boost(examples: Examples, loss: Loss, schedule: Schedule, seed: int) -> Boosted:
    """With several scores, a tree is grown for one of them, in turn, and has values for all.

    Where few events are held out, each tree is judged by the learned rows that it was not grown on.
    """
    random = np.random.default_rng(seed)
    n = examples.n_train
    bins = examples.bins
    n_events = _events_in(examples, loss)
    schedule = _suited(schedule, n_events, n)
    out_of_bag = n_events is not None and n_events * (len(examples.y) - n) < JUDGING_EVENTS * n
    out_of_bag = out_of_bag and schedule.row_share < 1
    fitter = _Fitter(examples, loss, schedule, n)
    n_bins = bins.max(axis=1, initial=0).astype(np.int64) + 1
    varied = np.flatnonzero(n_bins > bins.min(axis=1, initial=255).astype(np.int64) + 1)
    n_axes = min(max(int(schedule.axis_share * len(varied)), 8), schedule.most_axes, len(varied))
    # Drawing rows afresh for each tree would take as long as growing it.
    draws = [
        np.flatnonzero(random.random(n) < schedule.row_share).astype(np.int32) for _ in range(17)
    ]
    grown, losses, gains = [], [fitter.held_loss()], np.zeros(len(bins))
    judged, stretch = ([0.0], _OUT_OF_BAG_STRETCH) if out_of_bag else (losses, 1.0)
    for t in range(schedule.n_trees if n_axes else 0):
        k = t % loss.n_scores
        gradient, curvature = (
            np.ascontiguousarray(values[:, k]) for values in (fitter.gradient, fitter.curvature)
        )
        axes = np.sort(random.choice(varied, n_axes, replace=False))
        rows = (bins, axes, n_bins[axes], draws[t % 17], gradient, curvature)
        ridge = fitter.ridge[k]
        if schedule.oblivious:
            splits, split_gains = grow_by_level(*rows, schedule.n_splits, ridge)
        else:
            least = schedule.least_rows * curvature.mean()
            splits, split_gains = grow_by_leaf(
                *rows, schedule.n_leaves, ridge, least, fitter.directions[axes]
            )
        if out_of_bag:
            judged.append(judged[-1] + fitter.change_out_of_bag(splits, draws[t % 17]))
        grown.append((splits, fitter.add(splits), split_gains))
        losses.append(fitter.held_loss())
        if schedule.stops_early and len(grown) - stretch * np.argmin(judged) >= schedule.patience:
            break
    count = len(grown)
    if schedule.stops_early:
        count = min(count, int(stretch * np.argmin(judged)))
    trees = Trees(
        np.empty((count, schedule.n_splits, 4), np.int64),
        np.empty((count, schedule.n_leaves, loss.n_scores)),
    )
    for t in range(count):
        trees.splits[t], trees.values[t], split_gains = grown[t]
        np.add.at(gains, trees.splits[t, :, AXIS], split_gains)
    # A tree takes only part of its step, and its gain was measured on part of the rows.
    gains *= schedule.rate * (2 - schedule.rate) / schedule.row_share
    return Boosted(trees, gains, losses[count])


def refit(trees: Trees, examples: Examples, loss: Loss, schedule: Schedule) -> Trees:
    """The same splits, with values from the held-out rows too."""
    schedule = _suited(schedule, _events_in(examples, loss), examples.n_train)
    fitter = _Fitter(examples, loss, schedule, len(examples.y))
    values = [fitter.add(splits) for splits in trees.splits]
    return Trees(trees.splits, np.array(values).reshape(trees.values.shape))
