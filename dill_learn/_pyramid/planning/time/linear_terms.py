"""Fitting the forecast's linear terms: those of keys within each time, and the level between
times."""

from collections.abc import Sequence

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Floats3, Ints1
from dill_learn._pyramid.forecast import N_INPUTS, linear_inputs
from dill_learn._pyramid.losses import Loss
from dill_learn._pyramid.planning.random_effects import generalized_step
from dill_learn._pyramid.planning.terms import TermRows, fit_intercept, fit_linear
from dill_learn._pyramid.planning.time.columns import STRETCH, DatedRows

# In rows' worth of noise, on each coefficient. It is not in proportion to the term's size, or one
# that hardly varies would be blown up to fit a few days.
_KEY_RIDGE, _LEVEL_RIDGE = 40.0, 10.0
# The level's coefficients until the rows show otherwise. The first, of the mean of all time, stays:
# rows that all move alike must move the answer as far.
_LEVEL = np.array([1.0, 0.25, 0.0, 0.0, 0.0, 0.0])
_MOST_VALUES = 2**21  # Rows times terms times scores, which bounds the time.


def inputs_of(features: Floats2, when: Floats2) -> Floats3:
    """A lattice's `linear_inputs`, as (N_INPUTS, n, scores)."""
    return linear_inputs(features, when).reshape(len(features), N_INPUTS, -1).transpose(1, 0, 2)


def _noise(gradient: Floats2, curvature: Floats2) -> float:
    return float((gradient**2).sum() / curvature.sum())


def _fitted(
    loss: Loss, rows: TermRows, features: Floats3, ridge: Floats1, levels: Sequence[Floats1]
) -> Floats1:
    """Coefficients for independent rows, and then corrected for the luck that groups share."""
    found, intercept = fit_linear(loss, rows, features, True, 0.0, ridge)
    scores = rows.start + intercept + np.tensordot(found, features, 1)
    derivatives = loss.derivatives(scores, rows.y, rows.weight)
    return found + generalized_step(features, *derivatives, levels, found, ridge)


def key_terms(
    dated: DatedRows, first: Floats2, features: list[Floats2], when: Floats2
) -> tuple[float, Floats2]:
    """The factor on what the `first` trees say, and the coefficients of each lattice's features.
    The root's, which come first, only stand in for the level here, and get none."""
    loss = dated.response.loss
    n = min(dated.n_train, _MOST_VALUES // ((len(features) * N_INPUTS + 1) * loss.n_scores))
    y, weight = (values[:n] for values in dated.targets)
    columns = np.vstack([first[None, :n], *(inputs_of(said[:n], when[:n]) for said in features)])
    ticks, start = dated.ticks[:n], loss.link(dated.prior[None]) + first[:n]
    ridge = np.full(len(columns), _KEY_RIDGE * _noise(*loss.derivatives(start, y, weight)))
    found = _fitted(loss, TermRows(y, weight, start), columns, ridge, (ticks, ticks // STRETCH))
    return max(1 + float(found[0]), 0.0), found[1:].reshape(len(features), N_INPUTS)[1:]


def level_terms(
    dated: DatedRows, scores: Floats2, inputs: Floats3, cutoffs: Ints1
) -> tuple[Floats1, Floats1]:
    """The coefficients of the root's `inputs` and the intercept, for what `scores` leave."""
    loss = dated.response.loss
    n = min(dated.n_train, _MOST_VALUES // (N_INPUTS * loss.n_scores))
    y, weight = (values[:n] for values in dated.targets)
    free = np.ascontiguousarray(inputs[1:, :n])
    start = scores[:n] + np.tensordot(_LEVEL, inputs[:, :n], 1)
    noise = _noise(*loss.derivatives(start, y, weight))
    ridge = np.full(len(free), _LEVEL_RIDGE * noise)
    # Rows of one time but other cutoffs are kept apart. They saw other levels and have the same
    # targets, which would seem to show that levels tell nothing.
    levels = [
        dated.ticks[:n] // length * (cutoffs.max() + 2) + cutoffs[:n] for length in (1, STRETCH)
    ]
    found = _fitted(loss, TermRows(y, weight, start), free, ridge, levels)
    rows = TermRows(y, weight, start + np.tensordot(found, free, 1))
    return _LEVEL + np.append(0.0, found), fit_intercept(loss, rows)
