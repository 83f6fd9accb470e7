"""A regressor's quantiles and intervals: quantiles of errors on rows that were not learned, each
error in units of the size that its row led one to expect. This is normalised conformal prediction.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Floats3
from dill_learn._engine.batch import Batch
from dill_learn._engine.requests import Interval, Quantiles
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.encoding.signals import Clock
from dill_learn._pyramid.trees import Trees

#: The shares at which quantiles are kept. They crowd into the tails, where intervals end.
SHARES = (1 - np.cos(np.linspace(0, np.pi, 201))) / 2
#: The shares at which the shape of a row's errors can differ from that of all rows' errors.
ANCHORS = np.array([0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975])
#: Trees read the predictions of at most this many targets.
READ_OUTPUTS = 8
# How far predictions may pass the targets so far, in multiples of their range. A trend that doubles
# that range before the next update is still followed.
_MARGIN = 1.0
_ENDS = ANCHORS[[0, -1]]
_SLID_ROWS = 4096  # At a time, since each takes a whole curve.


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
    """Trees that tell of the errors, from the columns that `with_predictions` gives."""

    axes: ColumnAxes
    trees: Trees

    @property
    def nbytes(self) -> int:
        return self.axes.nbytes + self.trees.nbytes

    def __call__(self, inputs: Floats2) -> Floats2:
        return self.trees(self.axes(inputs))


@dataclass(frozen=True)
class Intervals:
    """Each array has a row per target. Predictions and errors are in multiples of `unit`.

        size     = interp(prediction, knots, sizes) * exp(the sum of `noise`)
        quantile = prediction + size * that quantile of error / size

    quantiles : of error / size over all rows, at `shares`.
    later : how many times larger errors are outside the stretch of time that `clock` spans.
    shapes : for each target, or for none, trees that give a row's own quantiles at `ANCHORS`.
        Between and beyond those, its curve follows `quantiles`.
    whole : which targets were whole numbers. None if that is not known.
    """

    unit: Floats1
    knots: Floats2
    sizes: Floats2
    noise: tuple[NoiseTrees, ...]
    quantiles: Floats2
    clock: Clock | None = None
    later: Floats1 | None = None
    shares: Floats1 = field(default_factory=lambda: SHARES)
    shapes: tuple[NoiseTrees | None, ...] = ()
    whole: np.ndarray | None = None

    @cached_property
    def nbytes(self) -> int:
        trees = sum(each.nbytes for each in (*self.noise, *self.shapes) if each)
        return trees + self.knots.nbytes + self.sizes.nbytes + self.quantiles.nbytes

    def offsets(self, X: Floats2, predicted: Floats2, request: Interval | Quantiles) -> Floats3:
        """How far the quantile at each level lies from the prediction, (n, targets, levels)."""
        scaled = (predicted / self.unit).round(9)
        size = sizes_at(scaled, self.knots, self.sizes) * self.unit
        inputs = with_predictions(X, scaled) if self.noise or self.shapes else X
        if self.noise:
            size *= np.exp(sum(trees(inputs) for trees in self.noise))
        if self.clock and self.later is not None:
            since = X[:, self.clock.column] - self.clock.start
            size[(since < 0) | (since >= self.clock.span)] *= self.later
        offsets = np.empty((*size.shape, len(request.levels)))
        for k, (quantiles, shape) in enumerate(zip_longest(self.quantiles, self.shapes)):
            curves = _Curves(self.shares, quantiles, shape(inputs) if shape else None)
            if isinstance(request, Interval):
                offsets[:, k] = size[:, k, None] * curves.around_zero(request.levels)
            else:
                offsets[:, k] = size[:, k, None] * curves.at(request.levels)
        return offsets


class _Curves(NamedTuple):
    """One target's quantile function, for each row.

    anchors : each row's quantiles at `ANCHORS`, or None if one curve serves all rows.
    """

    shares: Floats1
    quantiles: Floats1
    anchors: Floats2 | None

    def at(self, levels: Any) -> Floats2:
        """(n, levels), or (1, levels). It never falls as the level rises."""
        usual = np.interp(levels, self.shares, self.quantiles)
        if self.anchors is None:
            return usual[None]
        marks = np.interp(ANCHORS, self.shares, self.quantiles)
        inside = np.clip(levels, *_ENDS)
        left = np.searchsorted(ANCHORS[1:-1], inside, "right")
        usual_inside = np.interp(inside, self.shares, self.quantiles)
        gap = np.diff(marks)[left]
        share = (inside - ANCHORS[left]) / np.diff(ANCHORS)[left]  # Where the usual curve is flat.
        np.divide(usual_inside - marks[left], gap, out=share, where=gap > 0)
        low, high = self.anchors[:, left], self.anchors[:, left + 1]
        return np.minimum(low + share * (high - low), high) + (usual - usual_inside)

    def around_zero(self, levels: tuple[float, float]) -> Floats2:
        """The two ends or, where they would leave 0 out, the nearest that hold it and as much."""
        ends = self.at(levels)
        apart = np.flatnonzero((ends[:, 0] > 0) | (ends[:, 1] < 0))
        for start in range(0, len(apart), _SLID_ROWS):
            rows = apart[start : start + _SLID_ROWS]
            anchors = None if self.anchors is None else self.anchors[rows]
            curves = self._replace(anchors=anchors).at(self.shares)
            shares = np.broadcast_to(self.shares, curves.shape)
            zero = _interp_rows(np.zeros(len(rows)), curves, shares)
            shift = zero - np.where(ends[rows, 1] < 0, levels[1], levels[0])
            for side, level in enumerate(levels):
                ends[rows, side] = _interp_rows(level + shift, shares, curves)
        return ends


def _interp_rows(x: Floats1, xs: Floats2, ys: Floats2) -> Floats1:
    """np.interp(x[i], xs[i], ys[i]) for each i."""
    rows, left = np.arange(len(x)), (xs[:, 1:-1] <= x[:, None]).sum(axis=1)
    run = xs[rows, left + 1] - xs[rows, left]
    share = np.divide(x - xs[rows, left], run, out=np.zeros(len(x)), where=run > 0).clip(0, 1)
    return ys[rows, left] + share * (ys[rows, left + 1] - ys[rows, left])


def sizes_at(predicted: Floats2, knots: Floats2, sizes: Floats2) -> Floats2:
    curves = zip(predicted.T, knots, sizes, strict=True)
    return np.column_stack([np.interp(*curve) for curve in curves])
