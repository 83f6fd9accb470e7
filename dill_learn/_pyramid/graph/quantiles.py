"""A regressor's quantiles and intervals: its prediction, plus quantiles of its errors."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dill_learn._core.jit import Floats2, Floats3
from dill_learn._engine.requests import Interval, Quantiles
from dill_learn._pyramid.graph.base import Rows
from dill_learn._pyramid.graph.boosting import Expand
from dill_learn._pyramid.graph.fading import FadingAnswer
from dill_learn._pyramid.graph.nested import Encode, mixtures_in
from dill_learn._pyramid.graph.stage import Formula
from dill_learn._pyramid.intervals import Intervals, allowed_range


@dataclass(frozen=True)
class QuantileReader:
    """`intervals` and `limits` are the plan's."""

    graph: Formula
    rows: Rows
    intervals: Intervals | None
    limits: Floats2 | None

    def __call__(self, request: Interval | Quantiles) -> Floats2:
        predicted = self.rows[self.graph.output]
        n_rows, n_targets = predicted.shape
        quantiles = predicted[:, :, None] + self._offsets(predicted, request)
        low, high = self._range(predicted)
        low, high = (self._rounded(np.ceil, low), self._rounded(np.floor, high))
        quantiles = quantiles.clip(low[..., None], high[..., None]).swapaxes(1, 2)
        quantiles = self._rounded(np.rint, quantiles).swapaxes(1, 2)
        if isinstance(request, Quantiles):
            return quantiles.reshape(n_rows, n_targets * len(request.levels))
        quantiles[:, :, 0] = np.minimum(quantiles[:, :, 0], self._rounded(np.floor, predicted))
        quantiles[:, :, 1] = np.maximum(quantiles[:, :, 1], self._rounded(np.ceil, predicted))
        further = [] if request.quantiles is None else [self(request.quantiles)]
        return np.hstack([quantiles.reshape(n_rows, 2 * n_targets), predicted, *further])

    def _rounded(self, rounding: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Only the targets that are whole numbers, along the last axis. Adding 0 mends a -0."""
        if self.intervals is None or self.intervals.whole is None:
            return values
        return np.where(self.intervals.whole, rounding(values) + 0.0, values)

    def _offsets(self, predicted: Floats2, request: Interval | Quantiles) -> Floats3:
        """As `Intervals.offsets`. Without those, the lattices know their own errors."""
        rows, first, levels = self.rows, self.graph.first, request.levels
        if self.intervals:
            return self.intervals.offsets(rows.X, predicted, request)
        if isinstance(first, FadingAnswer):
            sizes = np.sqrt(rows[first.cells].errors) * first.cells.fading.scale
            return sizes[:, :, None] * [NormalDist().inv_cdf(level) for level in levels]
        assert first is not None
        total = np.zeros((*predicted.shape, len(levels)))
        for node, share in mixtures_in(first, rows):
            assert node.mixture.intervals is not None
            offsets = node.mixture.intervals.offsets(rows.X, rows[node], request)
            total += share[:, None, None] * node.ensemble.scale[:, None] * offsets
        return total

    def _range(self, predicted: Floats2) -> tuple[Floats2, Floats2]:
        """Quantiles keep within the targets so far, but for rows that may be setting a record:
        those whose prediction does, and those of later dates."""
        moving = isinstance(self.graph.first, FadingAnswer)
        least, most = allowed_range(self.limits, predicted.shape[1], moving)
        if self.limits is None or moving:
            return least, most
        (low, high), later = self.limits, self._later()[:, None]
        return (
            np.where(later | (predicted < low), least, low),
            np.where(later | (predicted > high), most, high),
        )

    def _later(self) -> np.ndarray:
        """Which rows are from after a sample that the plan was made on."""
        later = np.zeros(len(self.rows), bool)
        for node in self.graph.output.walk():
            if isinstance(node, Encode | Expand):
                clock = (node.encoding if isinstance(node, Encode) else node).signals.clock
                if clock:
                    later |= self.rows.X[:, clock.column] >= clock.start + clock.span
        return later
