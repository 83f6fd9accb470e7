"""A regressor's intervals: quantiles of errors on rows that were not learned, each error in units
of the size that its row led one to expect. This is normalised conformal prediction."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Floats3
from dill_learn._engine.batch import Batch
from dill_learn._engine.requests import Interval, Quantiles
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.encoding.signals import Clock
from dill_learn._pyramid.trees import Trees

#: The shares at which quantiles are kept. They crowd into the tails, where intervals end.
SHARES = (1 - np.cos(np.linspace(0, np.pi, 201))) / 2
#: Trees read the predictions of at most this many targets.
READ_OUTPUTS = 8
# How far predictions may pass the targets so far, in multiples of their range. A trend that doubles
# that range before the next update is still followed.
_MARGIN = 1.0


def limits_of(*batches: Batch) -> Floats2:
    """The least and the greatest of each target, (2, targets)."""
    y = np.vstack([batch.y for batch in batches])
    return np.array([y.min(axis=0), y.max(axis=0)])


def allowed_range(limits: Floats2 | None, n_targets: int, moving: bool = False) -> Floats2:
    """What targets that have kept within `limits` may be expected to reach, (2, targets).

    They keep their sign, and if they were never 0, at least half their distance from it. A model
    that forgets expects `moving` targets, which are held only to their sign.
    """
    if limits is None:
        return np.full((2, n_targets), np.inf) * [[-1], [1]]
    low, high = limits
    with np.errstate(over="ignore"):
        margin, share = (np.inf, 0.0) if moving else (_MARGIN * (high - low), 0.5)
        least = np.maximum(low - margin, np.where(low >= 0, share * low, -np.inf))
        most = np.minimum(high + margin, np.where(high <= 0, share * high, np.inf))
    return np.array([least, most])


def with_predictions(X: Floats2, predicted: Floats2) -> Floats2:
    """The columns that `NoiseTrees` read: predictions first, since a table may gain columns."""
    return np.hstack([predicted[:, :READ_OUTPUTS], np.asarray(X)])


@dataclass(frozen=True)
class NoiseTrees:
    """Trees whose sum is the logarithm of a factor on the size of each target's error."""

    axes: ColumnAxes
    trees: Trees

    def __call__(self, inputs: Floats2) -> Floats2:
        return self.trees(self.axes(inputs))


@dataclass(frozen=True)
class Intervals:
    """Each array has a row per target. Predictions and errors are in multiples of `unit`.

        size  = interp(prediction, knots, sizes) * exp(the sum of `noise`)
        bound = prediction + size * a quantile

    quantiles : of error / size, at `shares`.
    later : how many times larger errors are outside the stretch of time that `clock` spans.
    """

    unit: Floats1
    knots: Floats2
    sizes: Floats2
    noise: tuple[NoiseTrees, ...]
    quantiles: Floats2
    clock: Clock | None = None
    later: Floats1 | None = None
    shares: Floats1 = field(default_factory=lambda: SHARES)

    @cached_property
    def nbytes(self) -> int:
        noise = sum(own.axes.nbytes + own.trees.nbytes for own in self.noise)
        return noise + self.knots.nbytes + self.sizes.nbytes + self.quantiles.nbytes

    def offsets(self, X: Floats2, predicted: Floats2, request: Interval | Quantiles) -> Floats3:
        """How far the quantile at each level lies from the prediction, (n, targets, levels)."""
        scaled = (predicted / self.unit).round(9)
        size = sizes_at(scaled, self.knots, self.sizes) * self.unit
        if self.noise:
            inputs = with_predictions(X, scaled)
            size *= np.exp(sum(own(inputs) for own in self.noise))
        if self.clock and self.later is not None:
            since = X[:, self.clock.column] - self.clock.start
            size[(since < 0) | (since >= self.clock.span)] *= self.later
        reach = np.array([_reach(self.shares, curve, request) for curve in self.quantiles])
        return size[:, :, None] * reach


def sizes_at(predicted: Floats2, knots: Floats2, sizes: Floats2) -> Floats2:
    return np.column_stack([np.interp(*own) for own in zip(predicted.T, knots, sizes, strict=True)])


def _reach(shares: Floats1, curve: Floats1, request: Interval | Quantiles) -> Floats1:
    """An interval has equal tails or, if those would leave the prediction out, the nearest that do
    not."""
    levels = np.array(request.levels)
    reach = np.interp(levels, shares, curve)
    if isinstance(request, Interval) and (reach[0] > 0 or reach[1] < 0):
        levels += np.interp(0.0, curve, shares) - levels[int(reach[1] < 0)]
        return np.interp(levels, shares, curve)
    return reach
