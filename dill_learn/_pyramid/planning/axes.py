"""The first part of planning: fit the encoding, and the features that cells may read."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dill_learn._core.extremes import magnitude
from dill_learn._core.jit import Floats1, Floats2
from dill_learn._core.threads import in_threads
from dill_learn._pyramid.encoding.bins import QUANTILE_ROWS, Bins, bin_mass, quantile_edges
from dill_learn._pyramid.encoding.scores import (
    MOST_LINEAR_COLUMNS,
    Scores,
    additive_score,
    linear_scores,
)
from dill_learn._pyramid.encoding.signals import Signals, date_edges, fit_signals
from dill_learn._pyramid.encoding.view import Encoding, Features, View
from dill_learn._pyramid.lattices.nested.base import Targets
from dill_learn._pyramid.planning.holdout import ranges

_SCORE_VALUES = 600_000  # Rows times axes that scores are fitted on, which bounds the time.
_SCORE_ROWS = 10_000  # What that bound leaves to wide tables.
_LEAST_SCORE_ROWS = 50  # A score fitted on fewer would be noise.
_MOST_ADDITIVE_OUTPUTS = 10  # Each output's additive score is a fit of its own.
_MOST_ADDITIVE_COLUMNS = 200  # And each such fit sweeps every column.
_LEAST_RANK_DEVIATION = 0.05  # Keeps a nearly constant column from being blown up.
_N_KNOTS = 9  # Of a feature's piecewise linear scaling. Each costs every row a comparison.
_SCALE_ROWS = 8_000  # Enough to place those knots, and to find means and deviations.
_MOST_DEVIATIONS = 20  # In a feature's range, lest a rare value swamp the other features.
_RARE_SHARE = 1 / 16


def fit_bins(
    kinds: tuple[str, ...], X: Floats2, y: Floats2, weight: Floats1
) -> tuple[Signals, Bins, Floats2]:
    """The signals, an axis for each, and their values. `y` is as for `fit_signals`."""
    signals = fit_signals(kinds, X, y, weight)
    values = signals.expand(X).values
    edges = quantile_edges(_with_rare_rows(values, weight), *ranges(values))
    if signals.clock:
        edges[signals.clock.column] = date_edges()
    return signals, Bins.of(np.arange(len(edges)), edges), values


def _with_rare_rows(values: Floats2, weight: Floats1) -> Floats2:
    """Rows to place bins by. Rare rows, which a sample gives little weight, are repeated until they
    are enough to get bins of their own where they lie apart."""
    rare = np.flatnonzero(weight < np.median(weight) / 2)
    count = int(_RARE_SHARE * min(len(values), QUANTILE_ROWS))
    if not 0 < len(rare) < _RARE_SHARE * len(values):
        return values
    return np.vstack([values[np.resize(rare, count)], values[: QUANTILE_ROWS - count]])


def fit_encoding(
    kinds: tuple[str, ...], X: Floats2, targets: Targets, threads: int = 1, room: float = np.inf
) -> Encoding:
    """An encoding with an axis for every signal and every score, in their order.

    Scores cannot be coarsened later, so they are left out if they take more than `room` bytes.
    """
    dense = targets.sketch() if "category" in kinds else targets.y
    signals, bins, values = fit_bins(kinds, X, dense, targets.weight)
    varied = np.array([len(bins.edges_of(axis)) > 0 for axis in range(len(bins))])
    usable = np.flatnonzero(~signals.dated & varied)
    n_rows = max(_SCORE_ROWS, _SCORE_VALUES // max(len(usable), 1))
    n_rows = min(n_rows, 8 * _SCORE_VALUES // targets.n_outputs)
    binned = bins(values[:n_rows])
    scores = _fit_scores(binned, usable, targets.slice(0, n_rows), threads)
    if scores is None or scores.nbytes > room:
        return Encoding(signals, bins, None, Bins.of(np.arange(0), []))
    totals = scores(binned)
    score_bins = Bins.of(np.arange(len(scores)), quantile_edges(totals, *ranges(totals)))
    return Encoding(signals, bins, scores, score_bins)


def _fit_scores(
    bins: np.ndarray, axes: np.ndarray, targets: Targets, threads: int
) -> Scores | None:
    dense, weight = targets.dense(), targets.weight / targets.weight.mean()
    dense = dense[:, dense.any(axis=0)] if targets.classify else dense
    if len(axes) < 2 or len(weight) < _LEAST_SCORE_ROWS or dense.shape[1] < 1 + targets.classify:
        return None
    if dense.shape[1] == 1 + targets.classify:
        return additive_score(bins, axes, dense[:, -1], weight, targets.classify, paired=True)
    if len(axes) > MOST_LINEAR_COLUMNS:
        return None
    shares = bin_mass(bins) / len(weight)
    ranks = np.cumsum(shares, axis=1) - shares / 2 - 0.5
    deviations = np.sqrt((shares * ranks**2).sum(axis=1, keepdims=True))
    standard = ranks / np.maximum(deviations, _LEAST_RANK_DEVIATION)
    parts = [linear_scores(bins, axes, standard, dense, weight)]
    if dense.shape[1] <= _MOST_ADDITIVE_OUTPUTS and len(axes) <= _MOST_ADDITIVE_COLUMNS:
        parts += in_threads(
            lambda y: additive_score(bins, axes, y, weight, targets.classify), dense.T, threads
        )
    found = [part for part in parts if part]
    return Scores.joined(found) if found else None


@dataclass(frozen=True)
class Scalings:
    """Ways to turn the signals and scores of these rows into features."""

    view: View

    @cached_property
    def _bounds(self) -> Floats2:
        return np.hstack([ranges(self.view.values), ranges(self.view.scores)])

    @cached_property
    def _rows(self) -> View:
        return self.view.slice(0, _SCALE_ROWS)

    def centred(self, sources: np.ndarray, scaling: str) -> Features:
        """Features of mean 0: "raw" in their own units, by their "root", or by "rank"."""
        low, high = self._bounds[:, sources, None]
        if scaling == "raw":
            knots = np.hstack([low, high])
            levels = knots - low
        elif scaling == "root":
            steps = np.linspace(0, 1, _N_KNOTS) ** 2
            knots, levels = low + (high - low) * steps**2, np.sqrt(high - low) * steps
        else:
            ordered = np.hstack([self._rows.values, self._rows.scores])[:, sources].T
            np.fmin(np.fmax(ordered, low, out=ordered), high, out=ordered).sort(axis=1)
            knots = ordered[:, np.linspace(0, ordered.shape[1] - 1, _N_KNOTS).astype(int)]
            knots[:, :1], knots[:, -1:] = low, high
            # Tied knots share their middle rank, so that the map has no jumps.
            levels = (
                (knots[:, :, None] > knots[:, None]) + 0.5 * (knots[:, :, None] == knots[:, None])
            ).sum(2)
        features = Features(sources, np.ascontiguousarray(knots), np.ascontiguousarray(levels))
        return replace(features, levels=features.levels - self._mean(features)[:, None])

    def _mean(self, features: Features) -> Floats1:
        marked = features(self._rows)
        present = ~np.isnan(np.hstack([self._rows.values, self._rows.scores])[:, features.sources])
        return marked.sum(axis=0) / np.maximum(present.sum(axis=0), 1)

    def deviations(self, features: Features) -> Floats1:
        """Never below a set share of the range, lest a rare value swamp the other features."""
        spans = np.ptp(features.levels, axis=1)
        unit, floor = magnitude(spans), spans / _MOST_DEVIATIONS
        deviations = unit * features.times(1 / unit)(self._rows).std(axis=0)
        return np.maximum(deviations, np.where(floor > 0, floor, 1.0))

    def standard(self, sources: np.ndarray, scaling: str) -> Features:
        """As `centred`, with standard deviation 1."""
        features = self.centred(sources, scaling)
        return features.times(1 / self.deviations(features))
