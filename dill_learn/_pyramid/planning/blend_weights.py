"""How much say the nested lattices have in a blend, beside its terms and trees."""

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.planning_log import Gain
from dill_learn._pyramid.blend import pooled
from dill_learn._pyramid.losses import Loss
from dill_learn._pyramid.planning.blend_sample import BlendSample
from dill_learn._pyramid.planning.terms import (
    TermRows,
    fit_linear,
)

_LEAST_POOLING_GAIN = 0.002  # Of the loss. For less, the nested lattices are not consulted.


def pooling_weights(sample: BlendSample, nested: Floats2, boosted: Floats2) -> Floats1:
    """Those of `pooled`. The nested lattices get none if they add next to nothing."""
    loss, (y, weight) = sample.response.loss, sample.held_targets
    if sample.split.context.directions:
        return np.array([0.0, 1.0])
    if sample.split.tiny:
        return np.array([0.5, 0.5])
    options = [np.array([share, 1 - share]) for share in np.linspace(0, 1, 21)]
    if loss.classify and not sample.n_events:  # With rare events, their sum would set the rate.
        options.append(_free_weights(loss, loss.link(nested), boosted, y, weight))
    losses = np.array([sample.held_loss(pooled(loss, nested, boosted, w[None])) for w in options])
    worth = losses[0] - losses.min() > _LEAST_POOLING_GAIN * min(
        losses[0], sample.spread - losses[0]
    )
    best = options[int(losses.round(12).argmin()) if worth else 0]
    if sample.n_events:  # Then the gain may well be luck.
        alone, both = (pooled(loss, nested, boosted, w[None]) for w in (options[0], best))
        gain = Gain.of(loss.deviances(alone, y) - loss.deviances(both, y), weight, errors=2.0)
        return best if gain.value > gain.noise else options[0]
    return best


def _free_weights(
    loss: Loss, nested: Floats2, boosted: Floats2, y: Floats2, weight: Floats1
) -> Floats1:
    """Two weights that need not sum to 1, if both come out positive."""
    rows = TermRows(y, weight, (nested + boosted) / 2)
    weights = 0.5 + fit_linear(loss, rows, np.array([nested, boosted]), intercept=False)[0]
    return weights.round(4) if (weights > 0).all() else np.array([0.0, 1.0])
