"""Trees on what the rows of one time share: a holiday, a promotion, the weekday.

The forecast's other trees compare rows within a tick. These compare ticks, each of which is one
observation however many rows it has, and they are counted on stretches of time that are held out.
"""

from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Bytes2, Floats2
from dill_learn._pyramid.losses import loss_named
from dill_learn._pyramid.planning.boosting import Examples, Schedule, boost
from dill_learn._pyramid.planning.random_effects import RandomEffects
from dill_learn._pyramid.planning.time.columns import STRETCH, DatedRows
from dill_learn._pyramid.trees import Trees

_ROWS_A_TICK = 4  # That stand for it, since a column may be only mostly the same within a tick.
SCHEDULE = Schedule(
    100,
    n_leaves=8,
    rate=0.2,
    ridge=5.0 * _ROWS_A_TICK,
    least_rows=3.0 * _ROWS_A_TICK,
    row_share=1.0,
    axis_share=0.6,
    patience=10,
)
_N_FOLDS = 4
_SHARED = 0.2  # The correlation between rows of one tick, at which an axis says something of it.


def between_trees(
    dated: DatedRows, bins: Bytes2, scores: Floats2, schedule: Schedule, seed: int
) -> Trees:
    """For what the `scores` leave unexplained in the learned rows."""
    n = dated.n_train
    y, weight = (values[:n] for values in dated.targets)
    effects = RandomEffects(dated.ticks[:n], dated.response.loss, scores[:n], y, weight)
    values, reliability = effects.unshrunk(scores[:n])
    rows = _first_rows(effects.groups)
    groups = effects.groups[rows]
    recency = np.bincount(effects.groups, weight) / np.bincount(effects.groups)
    shares = (reliability * recency / np.bincount(groups))[groups] + 1e-300
    directions = dated.axes.directions(dated.directions)
    shared = _shared_axes(bins[:, rows], groups)
    squared = loss_named("squared", values.shape[1])

    def boosted(held: np.ndarray, schedule: Schedule) -> Trees:
        order = np.argsort(held, kind="stable")
        targets, n_train = values[groups[order]], int(np.count_nonzero(~held))
        examples = Examples(
            np.ascontiguousarray(shared[:, order]),
            targets,
            shares[order] / shares.mean(),
            np.zeros_like(targets),
            n_train,
            directions,
        )
        return boost(examples, squared, schedule, seed).trees

    folds = dated.ticks[rows] // STRETCH % _N_FOLDS
    counts = [0]
    if len(np.unique(folds)) > 1:
        counts = [len(boosted(folds == fold, schedule)) for fold in np.unique(folds)]
    final = replace(schedule, n_trees=int(np.median(counts)), stops_early=False)
    return boosted(np.zeros(len(rows), bool), final)


def _first_rows(groups: np.ndarray) -> np.ndarray:
    """The first few of each group, group by group."""
    order = np.argsort(groups, kind="stable")
    places = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return order[places < _ROWS_A_TICK]


def _shared_axes(bins: Bytes2, groups: np.ndarray) -> Bytes2:
    """The bins of rows that lie group by group, with zeros for axes that tell nothing of groups."""
    centred = bins - bins.mean(axis=1, keepdims=True)
    pairs = np.flatnonzero(groups[1:] == groups[:-1])
    covariance = (centred[:, pairs] * centred[:, pairs + 1]).sum(axis=1)
    return bins * (covariance > _SHARED * len(pairs) * centred.var(axis=1))[:, None]
