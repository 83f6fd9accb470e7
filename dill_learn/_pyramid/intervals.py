"""A regressor's intervals: quantiles of errors on rows that were not learned, each error in units
of the size that its row led one to expect. This is normalised conformal prediction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.encoding.signals import Clock
from dill_learn._pyramid.trees import Trees

#: The shares at which quantiles are kept. They crowd into the tails, where intervals end.
SHARES = (1 - np.cos(np.linspace(0, np.pi, 201))) / 2
#: Trees read the predictions of at most this many targets.
READ_OUTPUTS = 8


def limits_of(*batches: Batch) -> Floats2:
    """The least and the greatest of each target, (2, targets)."""
    y = np.vstack([batch.y for batch in batches])
    return np.array([y.min(axis=0), y.max(axis=0)])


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

    quantiles : of error / size, at `SHARES`.
    later : how many times larger errors are outside the stretch of time that `clock` spans.
    """

    unit: Floats1
    knots: Floats2
    sizes: Floats2
    noise: tuple[NoiseTrees, ...]
    quantiles: Floats2
    clock: Clock | None = None
    later: Floats1 | None = None

    @cached_property
    def nbytes(self) -> int:
        noise = sum(own.axes.nbytes + own.trees.nbytes for own in self.noise)
        return noise + self.knots.nbytes + self.sizes.nbytes + self.quantiles.nbytes

    def __call__(self, X: Floats2, predicted: Floats2, coverage: float) -> Floats2:
        """(n, 2 * targets): the lower and the upper bound of each target in turn."""
        scaled = (predicted / self.unit).round(9)
        size = sizes_at(scaled, self.knots, self.sizes) * self.unit
        if self.noise:
            inputs = with_predictions(X, scaled)
            size *= np.exp(sum(own(inputs) for own in self.noise))
        if self.clock and self.later is not None:
            since = X[:, self.clock.column] - self.clock.start
            size[(since < 0) | (since >= self.clock.span)] *= self.later
        reach = np.array([_reach(own, coverage) for own in self.quantiles])
        return (predicted[:, :, None] + size[:, :, None] * reach).reshape(len(X), -1)


def sizes_at(predicted: Floats2, knots: Floats2, sizes: Floats2) -> Floats2:
    return np.column_stack([np.interp(*own) for own in zip(predicted.T, knots, sizes, strict=True)])


def _reach(quantiles: Floats1, coverage: float) -> Floats1:
    """Equal tails or, if those would leave the prediction out, the nearest that do not."""
    ends = np.array([1 - coverage, 1 + coverage]) / 2
    low, high = np.interp(ends, SHARES, quantiles)
    if low > 0 or high < 0:
        ends += np.interp(0.0, quantiles, SHARES) - ends[int(high < 0)]
        low, high = np.interp(ends, SHARES, quantiles)
    return np.array([min(low, 0.0), max(high, 0.0)])
